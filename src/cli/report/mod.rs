//! `spectax report` and `spectax compare`.

pub(super) mod files;
mod presentation;

use std::path::PathBuf;

use anyhow::Result;

pub use presentation::Presentation;

use super::{Ending, output};
use crate::analysis::{self, Side, Warning};
use crate::base::error::usage;
use crate::base::secrets;
use crate::estimate::{Profile, SymbolShares};
use crate::record::import::{self, ImportOptions, Loaded, SampledProfile, TableOptions};
use crate::report::Format;
use crate::report::pages::results::Results;
use crate::{plan, record};

/// Past this many files, a report keeps no raw samples, so that a fleet fits in memory.
const MOST_WHOLE_RUNS: usize = 100;

#[derive(clap::Args)]
#[command(after_help = crate::cli::help::SEE_MORE)]
#[command(after_long_help = crate::cli::help::REPORT)]
pub struct ReportArgs {
    /// Result files, folders of them, tables, or the output of other benchmark tools. Give - for
    /// standard input [default: the latest run]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Show each workload by date, and find the runs at which it changed
    #[arg(long, requires = "files")]
    history: bool,
    /// Print the JSON Schema of a report or of a plan file, and exit
    #[arg(long, value_enum, value_name = "OF", exclusive = true)]
    schema: Option<Schema>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[command(after_help = crate::cli::help::SEE_MORE)]
#[command(after_long_help = crate::cli::help::COMPARE)]
pub struct CompareArgs {
    /// The sides to compare, baseline first. Each is a list of files or folders that `report` can
    /// read, with an optional name
    #[arg(value_name = "[NAME=]FILE[,FILE...]", required = true)]
    sides: Vec<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Common {
    #[arg(short, long, value_name = "FILE", help = format!(
        "Write the report to this file, in the format that its extension names: {}", Format::extensions_of::<Results>()
    ))]
    output: Option<PathBuf>,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    table: TableOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Schema {
    Report,
    Plan,
}

impl Common {
    /// Loads each of `paths`. If `one_side` is true, each file belongs to one side of a `compare`.
    fn load(&self, paths: &[PathBuf], one_side: bool) -> Vec<Result<Loaded>> {
        let (better, table) = (self.presentation.better(), self.table.clone());
        let has_baseline = !self.presentation.baselines.is_empty();
        let is_profile = Some(SymbolShares::recognises as fn(&str) -> bool);
        let request = ImportOptions {
            one_side,
            better,
            has_baseline,
            table,
            is_profile,
            ..Default::default()
        };
        let load_one = |path: &PathBuf| {
            let mut loaded = import::load(path, &request)?;
            if !one_side && paths.len() > MOST_WHOLE_RUNS {
                loaded.run.condense();
            }
            Ok(loaded)
        };
        let load = |batch: &[PathBuf]| Vec::from_iter(batch.iter().map(load_one));
        // A fleet's files are read on every CPU.
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        std::thread::scope(|scope| {
            let batches = paths.chunks(paths.len().div_ceil(threads).max(16));
            let readers: Vec<_> = batches.map(|batch| scope.spawn(|| load(batch))).collect();
            let done = readers.into_iter().map(|reader| reader.join());
            done.flat_map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        })
    }
}

/// Returns the files that could be read. If `forgives` is true and at most half are broken, those
/// become warnings instead of an error.
fn readable(files: Vec<Result<Loaded>>, forgives: bool) -> Result<(Vec<Loaded>, Vec<String>)> {
    let broken = files.iter().filter_map(|file| file.as_ref().err());
    let warnings = Vec::from_iter(broken.map(|error| format!("A file was left out: {error:#}")));
    if !forgives || 2 * warnings.len() > files.len() {
        return Ok((files.into_iter().collect::<Result<_>>()?, Vec::new()));
    }
    Ok((files.into_iter().flatten().collect(), warnings))
}

pub fn report(args: ReportArgs) -> Result<Ending> {
    if let Some(schema) = args.schema {
        output::print_json(&match schema {
            Schema::Report => {
                let settings = schemars::generate::SchemaSettings::default().for_serialize();
                settings.into_generator().into_root_schema_for::<Results>()
            }
            Schema::Plan => plan::schema(),
        })?;
        return Ok(Ending::Done);
    }
    let common = args.common;
    let paths =
        if args.files.is_empty() { vec![record::latest()?] } else { files::listed(&args.files)? };
    let destination = common.presentation.destination(common.output.as_deref(), &paths)?;
    // With a gate, a broken file is an error, since the gate must not pass on the other files
    // alone.
    let forgives = args.files.iter().any(|path| path.is_dir()) && !common.presentation.has_gate();
    let files = common.load(&paths, false);
    if let [Err(error)] = &files[..]
        && let Some(SampledProfile(text)) = error.downcast_ref()
    {
        let shares = SymbolShares::parse(text, &paths[0].display().to_string())?;
        return common.presentation.deliver_profile(&shares, &destination);
    }
    let (files, mut left_out) = readable(files, forgives)?;
    if common.presentation.redact {
        left_out.drain(..).for_each(|warning| output::note(&warning));
    }
    let mut runs = import::align(files, false)?;
    if args.history {
        // The dates are read before --redact takes the names away.
        analysis::date_by_name(&mut runs)?;
    }
    let options = common.presentation.prepare(runs.iter_mut().collect(), Vec::new())?;
    let left_out = left_out.into_iter().map(Warning::Recorded);
    if args.history {
        let mut history = analysis::history(&runs, &options)?;
        history.warnings.extend(left_out);
        return common.presentation.deliver_history(history, &destination);
    }
    let mut report = analysis::report(&runs, &options)?;
    report.warnings.extend(left_out);
    if report.comparisons.is_empty() && paths.len() > 1 {
        output::note("To compare these files with each other, use `spectax compare`.");
    }
    common.presentation.deliver(report, &destination)
}

pub fn compare(args: CompareArgs) -> Result<Ending> {
    let (named, common) = (files::sides(&args.sides)?, args.common);
    if named.len() < 2 {
        return Err(usage(
            "compare needs two sides or more, such as `before.jsonl after.jsonl`; \
             `spectax report` compares the configurations inside one file",
        ));
    }
    let paths: Vec<PathBuf> = named.iter().flat_map(|(_, paths)| paths).cloned().collect();
    let destination = common.presentation.destination(common.output.as_deref(), &paths)?;
    if paths.iter().any(|path| Profile::is_at(path)) {
        return common.presentation.compare_profiles(named, &destination);
    }
    let mut runs = import::align(readable(common.load(&paths, true), false)?.0, true)?.into_iter();
    let side = |(name, paths): (String, Vec<PathBuf>)| Side {
        name,
        runs: runs.by_ref().take(paths.len()).collect(),
    };
    let mut report = common.presentation.compare(named.into_iter().map(side).collect())?;
    // The command is mostly file names, which --redact hides.
    if !common.presentation.redact {
        let command = analysis::repeatable(&super::arguments());
        report.method.command = command.map(|line| secrets::of_this_process().mask(&line));
    }
    common.presentation.deliver(report, &destination)
}
