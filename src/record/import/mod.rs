//! Imports other tools' results as runs. The format is detected from the content, never from the
//! file's name.

mod align;
mod collect;
mod cpu_counts;
mod criterion;
mod gbench;
mod gobench;
mod hyperfine;
mod jmh;
mod lebench;
mod names;
mod perf_stat;
mod phoronix;
mod pyperf;
mod pytest;
mod refusals;
mod table;
mod tools;
mod units;

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::Result;

pub use align::align;
pub use collect::UNKNOWN_MACHINE;
pub use table::TableOptions;

use super::Run;
use crate::base::error::{Usage, usage};
use crate::base::input::decode;
use crate::base::parse::{ParseError, error_at, quoted, undecorated};
use crate::workload::Better;
use crate::workload::tools::{self as known_tools, Tool};

/// The importers, in the order in which they are tried. The readers in `workload::tools` come next,
/// and a file that none of them recognises is read as a table.
const IMPORTERS: &[Importer] = &[
    phoronix::IMPORTER,
    pytest::IMPORTER,
    pyperf::IMPORTER,
    gbench::IMPORTER,
    jmh::IMPORTER,
    criterion::IMPORTER,
    hyperfine::IMPORTER,
    lebench::IMPORTER,
    gobench::IMPORTER,
    perf_stat::IMPORTER,
];

struct Importer {
    name: &'static str,
    /// Whether a file that starts like this is in its format.
    detect: fn(&str) -> bool,
    read: fn(&str, &ImportOptions) -> Result<Loaded, ParseError>,
}

fn known_formats() -> String {
    IMPORTERS
        .iter()
        .map(|importer| importer.name)
        .chain(known_tools::all().map(|tool| tool.name))
        .collect::<Vec<_>>()
        .join(", ")
}

const HEAD_BYTES: u64 = 64 << 10;
const LIMIT_BYTES: u64 = 1 << 30;

/// What a reader knows besides the text.
#[derive(Debug, Clone, Default)]
pub struct ImportOptions {
    /// True if the whole file is one side of a `compare`, so that its commands or columns are
    /// workloads.
    pub one_side: bool,
    /// Whether the user said that higher or lower is better. This overrides what a unit suggests.
    pub better: Option<Better>,
    /// True if the user named the baselines.
    pub has_baseline: bool,
    pub table: TableOptions,
    /// The file's name without folder and extension.
    pub stem: String,
    /// Recognises a profiler's output, which is then handed back as a [`SampledProfile`].
    pub is_profile: Option<fn(&str) -> bool>,
}

/// The error for a file that is a profiler's output. It carries the text, since standard input
/// cannot be read again.
#[derive(Debug)]
pub struct SampledProfile(pub String);

impl std::fmt::Display for SampledProfile {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .write_str("a profile cannot be compared, so give it to `spectax report` by itself")
    }
}

impl std::error::Error for SampledProfile {}

#[derive(Debug)]
pub struct Loaded {
    pub run: Run,
    /// Set if the workloads are named after a file, a column or a command. Two such files may
    /// measure the same workload under different names, which then both become this name.
    pub generic_name: Option<&'static str>,
    /// True if the workloads' names end in the number of CPUs, as Go's do.
    pub names_cpu_count: bool,
    /// The names of the file and of its tool, if the workloads' names start with the file's name.
    pub named_by_file: Option<(String, &'static str)>,
}

impl From<Run> for Loaded {
    fn from(run: Run) -> Self {
        Self { run, generic_name: None, names_cpu_count: false, named_by_file: None }
    }
}

/// Loads a spectax result file, or a file in any format that can be imported. The path `-` is
/// standard input.
pub fn load(path: &Path, options: &ImportOptions) -> Result<Loaded> {
    let origin = path.display().to_string();
    let unreadable = |error| usage(format!("cannot read {origin}: {error}"));
    let too_large = || usage(format!("{origin} is over the limit of 1 GiB: is it the right file?"));
    let stdin = path == Path::new("-");
    let size = path.metadata().ok().filter(|file| file.is_file() && !stdin).map(|file| file.len());
    let mut input: Box<dyn Read> = match stdin {
        true => Box::new(std::io::stdin()),
        false => Box::new(File::open(path).map_err(unreadable)?),
    };

    let mut bytes = Vec::new();
    input.by_ref().take(HEAD_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
    if super::is_result(&bytes) {
        let whole = BufReader::new(bytes.as_slice().chain(input));
        return super::read_from(whole, &origin).map(Loaded::from);
    }
    if let Some(cause) = not_text(&bytes) {
        return Err(usage(format!("{origin}, line 1: {cause}")));
    }
    if size.is_some_and(|size| size > LIMIT_BYTES) {
        return Err(too_large());
    }
    bytes.reserve(size.unwrap_or(0) as usize);
    input.take(LIMIT_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > LIMIT_BYTES {
        return Err(too_large());
    }

    let text = decode(&bytes);
    drop(bytes);
    if options.is_profile.is_some_and(|is_profile| is_profile(&text)) {
        return Err(anyhow::Error::new(SampledProfile(text)).context(Usage(origin)));
    }
    let stem = path.file_stem().filter(|_| size.is_some()).unwrap_or("input".as_ref());
    let options = ImportOptions { stem: stem.to_string_lossy().into(), ..options.clone() };
    let mut loaded = parse(&text, &options)
        .map_err(|ParseError { line, cause }| usage(format!("{origin}, line {line}: {cause}")))?;
    loaded.run.warnings.iter_mut().for_each(|text| *text = format!("{origin}: {text}"));
    loaded.run.origin = origin;
    Ok(loaded)
}

/// Reads the output of a tool that ran under `perf stat`. A load generator runs for a fixed time,
/// so only its own figures are read. A benchmark's figures are read together with perf's, and
/// either may be missing.
fn under_perf_stat(tool: &Tool, text: &str, options: &ImportOptions) -> Result<Loaded, ParseError> {
    let own = tools::read(tool, text, &options.stem);
    if tool.is_load_generator() {
        return own;
    }
    match (own, (perf_stat::IMPORTER.read)(text, options)) {
        (Ok(mut own), Ok(mut counts)) if !own.run.columns.is_empty() => {
            // A command without arguments has the name of its tool.
            for column in counts.run.columns.iter_mut().filter(|it| it.workload == tool.name) {
                column.workload = format!("perf stat {}", tool.name);
            }
            own.run.columns.extend(counts.run.columns);
            own.run.warnings.extend(counts.run.warnings);
            Ok(own)
        }
        (own, counts) => own.or(counts),
    }
}

fn not_text(head: &[u8]) -> Option<&'static str> {
    let text = decode(head);
    let controls = text.chars().filter(|c| c.is_control() && !"\n\t\x1b".contains(*c)).count();
    match head {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            Some("this is a workbook or an archive: save the sheet as CSV, or unpack it")
        }
        _ if head.starts_with(b"PERFILE2") => Some(
            "this is a binary perf recording: give the output of `perf report --stdio` instead",
        ),
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            Some("this is compressed: unpack it first")
        }
        _ if controls > 2 && controls * 20 > text.chars().count() => {
            Some("this is not a text file")
        }
        _ => None,
    }
}

fn parse(text: &str, options: &ImportOptions) -> Result<Loaded, ParseError> {
    if text.trim_start().is_empty() {
        return Err(error_at(1, "the file is empty"));
    }
    let text = &*undecorated(text);
    // A log can have a lot of text before its first result.
    let head = &text[..text.floor_char_boundary(1 << 20)];
    let importer = IMPORTERS.iter().find(|importer| (importer.detect)(head));
    let is_perf_stat = importer.is_some_and(|importer| importer.name == perf_stat::IMPORTER.name);
    let found =
        if importer.is_none() || is_perf_stat { known_tools::recognise(head) } else { Vec::new() };
    let mut loaded = match (found.first(), importer) {
        (Some(tool), Some(_)) => under_perf_stat(tool, text, options),
        (Some(tool), None) => tools::read(tool, text, &options.stem),
        (None, Some(Importer { name, read, .. })) => match read(text, options)? {
            loaded if loaded.run.columns.is_empty() && loaded.run.failures.is_empty() => {
                Err(error_at(1, format!("this file of {name} holds no result")))
            }
            loaded => Ok(loaded),
        },
        (None, None) => refusals::cause(head, text).map_or_else(|| table::read(text, options), Err),
    }?;
    for other in found.iter().skip(1).map(|tool| tool.name) {
        let warning =
            format!("the output of {other} is not read: give each tool a file of its own.");
        loaded.run.warnings.push(warning);
    }
    Ok(loaded)
}
