//! `spectax estimate`, which is also what `spectax` alone does.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::status::read_with_notes;
use super::watching::Watching;
use super::{Ending, exporter, output};
use crate::base::error::usage;
use crate::base::{interrupt, units};
use crate::estimate::next;
use crate::estimate::{Answer, CostFile, Request, SavedProfile, SymbolShares, Work, exposure};
use crate::record;
use crate::report::estimate::Format;
use crate::state::State;
use crate::target::route::Route;

#[derive(clap::Args, Default)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("subject"))]
#[command(after_help = "With nothing to watch, it estimates for a few common kinds of work.")]
pub struct Args {
    #[command(flatten)]
    watching: Watching,
    /// With --system: watch again and again, and serve the latest to Prometheus, as on 127.0.0.1:9753
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = ["output", "format", "from"])]
    listen: Option<SocketAddr>,
    /// Watch nothing, and take the profile that -o saved
    #[arg(long, value_name = "FILE", group = "subject", conflicts_with_all = ["duration", "exact"])]
    profile: Option<PathBuf>,
    /// Price the work on another machine, whose state is in this dump (see `status --from`)
    #[arg(long, value_name = "DUMP")]
    from: Option<PathBuf>,
    /// Take costs from a result file with probes that ran with and without mitigations
    #[arg(long, value_name = "FILE")]
    costs: Option<PathBuf>,
    /// Use a cost file that is from another CPU, or emulated
    #[arg(long, requires = "costs")]
    force: bool,
    /// Also save the workload's profile, or the estimate if FILE ends in .html, .md or .prom
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How to print it
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

pub fn run(args: Args) -> Result<Ending> {
    // Every file is read or checked first, so that no watch is made in vain.
    let here = State::observe();
    let read = |path: &Path| read_with_notes(path).with_context(|| path.display().to_string());
    let (dump, dump_notes) = args.from.as_deref().map(read).transpose()?.unzip();
    let state = dump.as_ref().unwrap_or(&here);
    let read = |path: &PathBuf| CostFile::new(&record::read(path)?, state, args.force);
    let file = args.costs.as_ref().map(read).transpose()?;
    let request = args.request()?;
    if let Some(address) = args.listen {
        return args.export(address, file.as_ref()).map(|()| Ending::Done);
    }
    args.check_output(request.is_some() || args.profile.is_some())?;
    interrupt::install()?;

    let work = match (request, &args.profile) {
        (Some(request), _) => args.watch(request, &here)?,
        (None, Some(path)) => match SavedProfile::read(path)? {
            SavedProfile::Own(profile) => Work::saved(*profile),
            SavedProfile::Sampled(shares) => return args.show_sampled(&shares),
        },
        (None, None) => Work::examples(&here)?,
    };
    let mut answer = work.price(state, dump.is_none(), file.as_ref());
    answer.setting().warnings.extend(dump_notes.into_iter().flatten());
    if dump.is_none() {
        let next = match &work {
            Work::One { profile, .. } if profile.activity.counts.runs_guests() => {
                next::measuring_exits(&Route::for_host())
            }
            _ => next::measuring(&here, &Route::here(), &args.to_measure(&work)),
        };
        answer.setting().next = Some(next);
        if let Answer::Workload(estimation) = &mut answer {
            estimation.next_for_user_code = exposure::measuring(&here);
        }
    }

    output::print(&args.format.render(&answer)?)?;
    if args.format == Format::Prometheus {
        answer.setting().warnings.iter().for_each(|text| output::note(&format!("Note: {text}")));
    }
    match (args.output.as_deref().map(|path| (path, Format::of_file(path))), &work) {
        (Some((path, Some(format))), _) => output::save_estimate(path, &format.render(&answer)?)?,
        (Some((path, None)), Work::One { profile, .. }) => {
            output::save(path, &crate::report::json(profile)?)?;
        }
        _ => {}
    }
    Ok(if matches!(work, Work::One { failed: true, .. }) { Ending::Failed } else { Ending::Done })
}

impl Args {
    fn request(&self) -> Result<Option<Request>> {
        let repeated = self.listen.is_some();
        if repeated && !self.watching.system {
            return Err(usage("--listen serves estimates of the whole machine: add --system"));
        }
        Ok(self.watching.request()?.map(|request| Request { repeated, ..request }))
    }

    /// Prints the share of the mitigations' functions in another profiler's output.
    fn show_sampled(&self, shares: &SymbolShares) -> Result<Ending> {
        if self.from.is_some() || self.costs.is_some() || self.output.is_some() {
            return Err(usage(
                "this profile has samples but no counts of system calls, so it cannot be priced or \
                 saved: give only --profile and --format, or use `spectax estimate --pid PID`",
            ));
        }
        let format = match self.format {
            Format::Text => crate::report::Format::Text,
            Format::Json => crate::report::Format::Json,
            Format::Html => crate::report::Format::Html,
            Format::Markdown => crate::report::Format::Markdown,
            Format::Prometheus => crate::report::Format::Prometheus,
        };
        output::print(&format.render(shares, false)?).map(|()| Ending::Done)
    }

    fn check_output(&self, has_workload: bool) -> Result<()> {
        let Some(path) = &self.output else { return Ok(()) };
        if !has_workload && Format::of_file(path).is_none() {
            return Err(usage(
                "there is no workload whose profile -o could save: name one, or end the file's \
                 name in .html or .md",
            ));
        }
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        if !folder.is_dir() || path.is_dir() || path == "-" {
            return Err(usage(format!(
                "cannot write {}: -o takes a file in a folder that exists",
                path.display()
            )));
        }
        let inputs = [&self.costs, &self.from, &self.profile].map(Clone::clone);
        output::refuse_unless_estimate(path, &inputs.into_iter().flatten().collect::<Vec<_>>())
    }

    fn watch(&self, request: Request, here: &State) -> Result<Work> {
        if let Some(limit) =
            request.limit.filter(|_| self.listen.is_none() && std::io::stderr().is_terminal())
        {
            let (name, length) = (&request.name, units::rough_duration(limit.as_secs_f64()));
            output::note(&format!("Watching {name} for {length}; Ctrl-C ends it sooner."));
        }
        Work::watch(request, here, self.output.is_some())
    }

    fn export(&self, address: SocketAddr, file: Option<&CostFile>) -> Result<()> {
        let mut said = BTreeSet::new();
        exporter::serve(address, || {
            // A mitigation can be switched between two watches.
            let here = State::observe();
            let request = self.request()?.context("there is nothing to watch")?;
            let mut answer = self.watch(request, &here)?.price(&here, true, file);
            for text in &answer.setting().warnings {
                // Once each, though the figures in it change.
                if said.insert(text.replace(char::is_numeric, "")) {
                    output::note(&format!("Note: {text}"));
                }
            }
            Ok(answer)
        })
    }

    /// The arguments with which `spectax run` measures the same work, or else its costs.
    fn to_measure(&self, work: &Work) -> Vec<String> {
        match work {
            Work::Examples { .. } => Vec::new(),
            Work::One { .. } if self.watching.command.is_empty() => {
                ["kernel", "working-set", "-o", "costs.jsonl"].map(str::to_owned).into()
            }
            // Its arguments can hold secrets, and an estimate gets sent to others.
            Work::One { .. } => ["--", "COMMAND"].map(str::to_owned).into(),
        }
    }
}
