//! Imports pytest-benchmark's JSON and CSV. Each round is one trial, if the file holds the rounds.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::Value;

use super::collect::{Collector, ONLY_CONFIG, SeriesKey, UNKNOWN_MACHINE};
use super::{ImportOptions, Importer, Loaded, ParseError, error_at, quoted};
use crate::base::parse::{csv, json};
use crate::state::State;
use crate::workload::Better;

pub const IMPORTER: Importer = Importer { name: "pytest-benchmark", detect, read };

const HEADER: [&str; 5] = ["name", "mean", "iqr", "outliers", "rounds"];
const ONLY_MEANS: &str =
    "a mean gives no interval: --benchmark-json and --benchmark-save-data keep the rounds.";

#[derive(Deserialize)]
struct Results {
    machine_info: Value,
    benchmarks: Vec<Benchmark>,
}

#[derive(Deserialize)]
struct Benchmark {
    name: String,
    fullname: Option<String>,
    stats: Stats,
}

/// A benchmark's times, in seconds per iteration.
#[derive(Deserialize)]
struct Stats {
    mean: f64,
    #[serde(default)]
    data: Vec<f64>,
}

fn is_json(text: &str) -> bool {
    json::has_keys(text, &["machine_info", "benchmarks"])
}

fn detect(head: &str) -> bool {
    is_json(head) || csv::header(head, &HEADER).is_some()
}

fn key(name: &str) -> SeriesKey<'_> {
    SeriesKey::new(name, "time", "s", Better::Lower)
}

fn read(text: &str, _: &ImportOptions) -> Result<Loaded, ParseError> {
    let (mut collector, mut only_means) = (Collector::new(false), !is_json(text));
    if is_json(text) {
        for (line, results) in json::documents::<Results>(text)? {
            only_means |= results.benchmarks.iter().any(|one| one.stats.data.is_empty());
            add(&mut collector, &results).map_err(|cause| error_at(line, cause))?;
        }
    } else {
        let mut seen = HashSet::new();
        csv::read(text, &HEADER, |row| {
            let params = row.cells().filter(|(column, _)| column.starts_with("param:"));
            let params: Vec<&str> = params.map(|(_, value)| value).collect();
            let name = match row.text("name") {
                name if params.is_empty() || name.ends_with(']') => name.to_owned(),
                name => format!("{name}[{}]", params.join("-")),
            };
            if !seen.insert(name.clone()) {
                return Err(format!(
                    "{} comes twice, and pytest-benchmark's CSV does not say from which run: give \
                     its saved JSON files to `spectax compare`",
                    quoted(&name)
                ));
            }
            collector.add(&key(&name), [row.number("mean")?])
        })?;
    }
    collector.warnings.extend(only_means.then(|| ONLY_MEANS.to_owned()));
    Ok(collector.finish(None).into())
}

fn add(collector: &mut Collector, results: &Results) -> Result<(), String> {
    let info = |pointer| Some(results.machine_info.pointer(pointer)?.as_str()?.to_owned());
    let mut state = State { kernel: info("/release"), arch: info("/machine"), ..State::default() };
    state.cpu.name = info("/cpu/brand_raw");
    collector.describe(UNKNOWN_MACHINE, ONLY_CONFIG, state)?;

    let mut uses: HashMap<&str, usize> = HashMap::new();
    results.benchmarks.iter().for_each(|one| *uses.entry(&one.name).or_default() += 1);
    for Benchmark { name, fullname, stats } in &results.benchmarks {
        let name = fullname.as_ref().filter(|_| uses[&**name] > 1).unwrap_or(name);
        let mean = stats.data.is_empty().then_some(stats.mean);
        collector.add(&key(name), stats.data.iter().copied().chain(mean))?;
    }
    Ok(())
}
