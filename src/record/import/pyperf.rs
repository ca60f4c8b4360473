//! The JSON of pyperf and pyperformance. A worker process is a trial.

use serde::Deserialize;
use serde_json::Value;

use super::collect::{Collector, ONLY_CONFIG, SeriesKey, UNKNOWN_MACHINE};
use super::{ImportOptions, Importer, Loaded, ParseError, error_at};
use crate::base::parse::json;
use crate::base::text::regex;
use crate::state::State;
use crate::stats::mean;
use crate::workload::Better;

pub const IMPORTER: Importer = Importer { name: "pyperf", detect, read };

/// A whole file. pyperf stores each item of metadata at the outermost level on which it is the same
/// throughout.
#[derive(Deserialize)]
struct Suite {
    #[serde(default)]
    metadata: Value,
    benchmarks: Vec<Benchmark>,
}

#[derive(Deserialize)]
struct Benchmark {
    #[serde(default)]
    metadata: Value,
    runs: Vec<Process>,
}

#[derive(Deserialize)]
struct Process {
    /// The values for one loop, without the warm-up. A process that only calibrates has none.
    #[serde(default)]
    values: Vec<f64>,
}

fn detect(head: &str) -> bool {
    json::has_keys(head, &["benchmarks", "runs", "values"])
}

fn read(text: &str, _: &ImportOptions) -> Result<Loaded, ParseError> {
    let mut collector = Collector::new(false);
    for (line, suite) in json::documents::<Suite>(text)? {
        for benchmark in &suite.benchmarks {
            add(&mut collector, &suite, benchmark).map_err(|cause| error_at(line, cause))?;
        }
    }
    Ok(collector.finish(None).into())
}

fn add(collector: &mut Collector, suite: &Suite, benchmark: &Benchmark) -> Result<(), String> {
    let get = |key| benchmark.metadata[key].as_str().or(suite.metadata[key].as_str());
    let platform =
        regex!("^Linux-(.+?)-(x86_64|aarch64)").captures(get("platform").unwrap_or_default());
    let (kernel, arch) = platform.map(|found| (found[1].to_owned(), found[2].to_owned())).unzip();
    let mut state = State { kernel, arch, ..State::default() };
    state.cpu.name = get("cpu_model_name").map(str::to_owned);
    collector.describe(UNKNOWN_MACHINE, ONLY_CONFIG, state)?;

    let (metric, unit) = match get("unit") {
        None | Some("second") => ("time", "s"),
        Some("byte") => ("memory", "B"),
        Some(_) => ("count", "count"),
    };
    let name = get("name").ok_or("a benchmark has no name")?;
    let measuring = benchmark.runs.iter().filter(|process| !process.values.is_empty());
    let means = measuring.map(|process| mean(&process.values));
    collector.add(&SeriesKey::new(name, metric, unit, Better::Lower), means)
}
