//! Readers of what benchmarks and load generators print, for live runs and for imported files alike.

mod described;
mod fio;
mod iperf3;
pub mod pgbench;
pub mod redis;
mod sysbench;
pub mod wrk;

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};
use regex::Regex;

use super::{Better, Measured, Series};
use crate::base::error::unknown_name;
use crate::base::parse::{ParseError, error_at, line_of, number, quoted, undecorated, units};

/// The tools whose output takes code to read. The others are in `described/entries.rs`.
const CODED: &[Tool] =
    &[wrk::TOOL, fio::TOOL, sysbench::TOOL, pgbench::TOOL, redis::TOOL, iperf3::TOOL];

pub fn all() -> impl Iterator<Item = &'static Tool> {
    CODED.iter().chain(described::TOOLS)
}

/// The largest share of operations that may fail. With more failures, a rate only says how fast a
/// server refuses work.
const MOST_ERRORS: f64 = 0.01;

pub struct Tool {
    /// The name that `--parse` takes.
    pub name: &'static str,
    /// A regular expression for the names of the tool's programs, with any subcommand. It may be
    /// empty.
    programs: &'static str,
    reader: Reader,
}

enum Reader {
    Described(&'static described::Format),
    Coded {
        /// Whether a file that starts like this is the tool's output.
        detect: fn(&str) -> bool,
        read: fn(&str) -> Result<Vec<ToolRun>, ParseError>,
    },
}

/// One run of one test.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ToolRun {
    /// The test or the job, or else the tool's name.
    pub name: String,
    /// The settings of the run. Runs with different settings count as different workloads.
    pub settings: Vec<(String, String)>,
    /// The run's metrics, with throughput first.
    pub metrics: Vec<Series>,
    /// True if the user fixed the rate, so that only latency can change.
    pub fixed_rate: bool,
    pub operations: Option<f64>,
    /// How many operations failed.
    pub errors: f64,
    /// The errors by kind, if the tool distinguishes them, such as ` (3 connect, 40 HTTP status)`.
    pub error_kinds: String,
    /// The line in which the tool said that the run failed.
    pub reported_failure: Option<String>,
    /// True if the run did not reach its end.
    pub aborted: bool,
    /// The run's warnings, each a whole sentence without figures.
    pub warnings: Vec<&'static str>,
}

impl ToolRun {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    fn add_rate(&mut self, name: &str, unit: &str, rate: Option<f64>) {
        self.metrics.extend(rate.map(|rate| Series::single(name, unit, Better::Higher, rate)));
    }

    /// Adds a time in milliseconds, unless the tool rounded it to zero.
    fn add_millis(&mut self, name: &str, millis: Option<f64>) {
        let millis = millis.filter(|millis| *millis > 0.0);
        self.metrics.extend(millis.map(|time| Series::single(name, "ms", Better::Lower, time)));
    }

    fn add_setting(&mut self, key: &'static str, pattern: &Regex, text: &str) {
        let value = pattern.captures_iter(text).last().map(|found| found[1].trim().to_owned());
        self.settings.extend(value.map(|value| (key.to_owned(), value)));
    }

    /// Why the figures of this run of `tool` must not be used, if it failed.
    pub fn failure(&self, tool: &str) -> Option<String> {
        if let Some(line) = &self.reported_failure {
            return Some(format!("{tool} reported a failure: {line}"));
        }
        let (errors, kinds) = (self.errors, &self.error_kinds);
        let operations = self.operations.unwrap_or(0.0);
        (errors > MOST_ERRORS * operations).then(|| {
            format!(
                "{tool} counted {operations} operations and {errors} errors{kinds}, so its rate is \
                 not throughput"
            )
        })
    }

    /// The workload of each of `runs`: its test, and any settings that differ between that test's runs.
    pub fn workload_names(runs: &[Self]) -> Vec<String> {
        let (mut first, mut varying) = (HashMap::new(), BTreeSet::new());
        for run in runs {
            for (key, value) in &run.settings {
                if *first.entry((&run.name, key)).or_insert(value) != value {
                    varying.insert((&run.name, key));
                }
            }
        }
        let name = |run: &Self| {
            let settings =
                run.settings.iter().filter(|(key, _)| varying.contains(&(&run.name, key)));
            let settings: Vec<_> = settings.map(|(key, value)| format!("{key}={value}")).collect();
            with_settings(&run.name, &settings)
        };
        runs.iter().map(name).collect()
    }

    pub fn value(&self, metric: &str) -> Option<f64> {
        self.metrics.iter().find(|series| series.name == metric)?.samples.first().copied()
    }
}

/// Joins a name and its settings as `name:a=1,b=2`, which is how workloads with parameters are
/// named everywhere.
pub fn with_settings(name: &str, settings: &[String]) -> String {
    match settings {
        [] => name.to_owned(),
        _ => format!("{name}{}{}", if name.contains('=') { ',' } else { ':' }, settings.join(",")),
    }
}

/// The tools whose output is in `head`, the start of a file.
pub fn recognise(head: &str) -> Vec<&'static Tool> {
    let (tidy, _) = described::tidied(head);
    let is_in_head = |tool: &&Tool| match tool.reader {
        Reader::Described(format) => format.recognises(head, &tidy),
        Reader::Coded { detect, .. } => detect(head),
    };
    all().filter(is_in_head).collect()
}

/// Looks up the tool that `--parse` names. The name `none` gives `None`.
pub fn named(name: &str) -> Result<Option<&'static Tool>> {
    match all().find(|tool| tool.name == name) {
        None if name != "none" => {
            Err(unknown_name("tool", name, all().map(|tool| tool.name).chain(["none"])))
        }
        found => Ok(found),
    }
}

/// The tool that a command starts: itself, behind a prefix such as `taskset`, or in a script.
pub fn started_by(argv: &[String]) -> Option<&'static Tool> {
    const PREFIXES: &str =
        "chrt env exec ionice mpiexec mpirun nice numactl runuser srun stdbuf sudo taskset timeout";
    fn program(word: &str) -> &str {
        word.rsplit('/').next().unwrap_or(word)
    }
    let in_words = |words: Vec<&str>| {
        let words: Vec<&str> = words.into_iter().map(program).collect();
        let first = words.iter().position(|word| !word.contains('='))?;
        let is_prefix = PREFIXES.split(' ').any(|prefix| prefix == words[first]);
        let mut places = first..if is_prefix { words.len() } else { first + 1 };
        places.find_map(|at| all().find(|tool| tool.is_program(&words[at..])))
    };
    match argv {
        [shell, flags, script, ..] if program(shell).ends_with("sh") && flags.ends_with('c') => {
            // What goes into a pipe does not reach us as the tool printed it.
            let commands = script.rsplit(['\n', ';', '&']).filter(|command| !command.contains('|'));
            commands.map(|command| command.split_whitespace().collect()).find_map(in_words)
        }
        _ => in_words(argv.iter().map(String::as_str).collect()),
    }
}

impl Tool {
    /// Whether a command that starts with these words runs this tool.
    fn is_program(&self, words: &[&str]) -> bool {
        let command = words[..words.len().min(2)].join(" ") + " ";
        let pattern = || Regex::new(&format!("^(?:{}) ", self.programs));
        !self.programs.is_empty() && pattern().is_ok_and(|pattern| pattern.is_match(&command))
    }

    /// Every run in the tool's output, in order.
    pub fn read(&self, text: &str) -> Result<Vec<ToolRun>, ParseError> {
        match self.reader {
            Reader::Described(format) => format.read(self.name, text),
            Reader::Coded { read, .. } => read(text),
        }
    }

    /// The end of a message that says that no result was found: what to do about it, if that is known.
    pub fn advice(&self) -> String {
        match self.reader {
            Reader::Described(format) if !format.advice.is_empty() => {
                format!(": {}", format.advice)
            }
            _ => String::new(),
        }
    }

    pub fn is_load_generator(&self) -> bool {
        matches!(self.reader, Reader::Coded { .. })
    }

    /// Whether only the name of a file of its output tells which test it ran.
    pub fn is_named_by_file(&self) -> bool {
        matches!(self.reader, Reader::Described(format) if format.is_named_by_file)
    }

    /// The runs in a program's raw output. Progress lines end in a carriage return.
    pub fn runs(&self, output: &str) -> Result<Vec<ToolRun>> {
        let runs = self.read(&undecorated(&output.replace('\r', "\n")))?;
        // A benchmark that printed no figure was most often not asked to, and did not fail.
        let is_result = |run: &ToolRun| !run.aborted || self.is_load_generator();
        let (name, advice) = (self.name, self.advice());
        ensure!(runs.iter().any(is_result), "the output holds no result of {name}{advice}");
        Ok(runs)
    }

    /// A trial's metrics, from the last run of each test. With several tests, their names go
    /// before those of the metrics: `set-rate`.
    pub fn measure(&self, runs: &[ToolRun]) -> Result<Measured> {
        let mut last: Vec<&ToolRun> = Vec::new();
        for run in runs {
            last.retain(|earlier| earlier.name != run.name);
            last.push(run);
        }
        let mut measured = Measured::default();
        for run in &last {
            let name = self.name;
            ensure!(!run.aborted, "{name} did not finish its run");
            if let Some(reason) = run.failure(name) {
                bail!("{reason}. Remove the cause, or use --parse none to time the command anyway");
            } else if run.errors > 0.0 {
                measured.warnings.push(format!("{name} counted a few errors."));
            }
            measured.warnings.extend(run.warnings.iter().map(|text| (*text).to_owned()));
            // What is in brackets is left out, unless only that tells two tests apart.
            let short = |name: &'_ str| name.split(" (").next().unwrap_or_default().to_owned();
            let alike = last.iter().filter(|other| short(&other.name) == short(&run.name)).count();
            let test = if alike > 1 { run.name.replace(['(', ')'], "") } else { short(&run.name) };
            let test = test.to_lowercase().replace([' ', ':', '=', ','], "-");
            let prefix = if last.len() > 1 { format!("{test}-") } else { String::new() };
            let prefixed =
                |series: &Series| Series { name: prefix.clone() + &series.name, ..series.clone() };
            measured.metrics.extend(run.metrics.iter().map(prefixed));
        }
        let lead =
            if last.iter().any(|run| run.fixed_rate) { Better::Lower } else { Better::Higher };
        measured.metrics.sort_by_key(|series| series.better != Some(lead));
        Ok(measured)
    }
}

/// Reads the runs of a text one by one. Once a run has its `result` line, the next begins at a
/// `start` line or at another `result` line.
fn each_run(
    text: &str,
    [start, result]: [&Regex; 2],
    read: impl Fn(&str) -> Result<Vec<ToolRun>, String>,
) -> Result<Vec<ToolRun>, ParseError> {
    let (mut runs, mut rest) = (Vec::new(), text);
    while let Some(found) = result.find(rest) {
        let next_result = result.find_at(rest, found.end()).map_or(rest.len(), |next| next.start());
        let end = start
            .find_at(&rest[..next_result], found.end())
            .map_or(next_result, |next| next.start());
        let at = |cause| error_at(line_of(text, found.as_str().trim_start()), cause);
        runs.extend(read(&rest[..end]).map_err(at)?);
        rest = &rest[end..];
    }
    Ok(runs)
}

/// The parts of `text` that each begin with a match.
fn sections<'a>(start: &Regex, text: &'a str) -> Vec<&'a str> {
    let starts: Vec<usize> =
        start.find_iter(text).map(|found| found.start()).chain([text.len()]).collect();
    starts.windows(2).map(|ends| &text[ends[0]..ends[1]]).collect()
}

/// The number in the first group of the last match.
fn last_number(pattern: &Regex, text: &str) -> Result<Option<f64>, String> {
    pattern.captures_iter(text).last().map(|found| number(&found[1])).transpose()
}

/// Converts a number from `unit` to the unit `wanted`. wrk writes minutes as `m`.
fn converted(digits: &str, unit: &str, wanted: &str) -> Result<f64, String> {
    let factor = units::conversion(if unit == "m" { "min" } else { unit }, wanted);
    Ok(number(digits)? * factor.ok_or_else(|| format!("{} is not a known unit", quoted(unit)))?)
}
