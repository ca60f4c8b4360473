//! What `hyperfine --export-json` writes.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use super::collect::{Collector, ONLY_CONFIG, SeriesKey};
use super::{ImportOptions, Importer, Loaded, ParseError, error_at, quoted, units};
use crate::base::parse::json;
use crate::record::Skip;
use crate::workload::Better;

pub const IMPORTER: Importer = Importer { name: "hyperfine", detect, read };

const NEWEST_SCHEMA: u64 = 2;

#[derive(Deserialize)]
struct Export {
    schema_version: Option<u64>,
    results: Vec<Benchmark>,
}

#[derive(Deserialize)]
struct Benchmark {
    command: String,
    name: Option<String>,
    #[serde(default)]
    parameters: BTreeMap<String, serde_json::Value>,
    /// hyperfine 1 writes `times`, `mean` and `exit_codes`. hyperfine 2 writes `measurements`.
    times: Option<Vec<f64>>,
    mean: Option<f64>,
    #[serde(default)]
    exit_codes: Vec<Option<i32>>,
    #[serde(default)]
    measurements: Vec<TimedRun>,
}

#[derive(Deserialize)]
struct TimedRun {
    time_wall_clock: Quantity,
    exit_code: Option<i32>,
}

#[derive(Deserialize)]
struct Quantity {
    value: f64,
    unit: String,
}

fn detect(head: &str) -> bool {
    json::has_keys(head, &["results"])
        && ["command", "schema_version"].iter().any(|key| json::has_keys(head, &[key]))
}

fn read(text: &str, options: &ImportOptions) -> Result<Loaded, ParseError> {
    let benchmarks = benchmarks(text)?;
    let mut collector = Collector::new(false);
    for (benchmark, name) in benchmarks.iter().zip(names(&benchmarks)) {
        let (workload, config) = match (options.one_side, benchmarks.len()) {
            (true, _) | (false, 1) => (name.as_str(), ONLY_CONFIG),
            (false, _) => (options.stem.as_str(), name.as_str()),
        };
        let better = Some(Better::Lower);
        let key = SeriesKey {
            workload,
            config,
            metric: "time",
            unit: "s",
            better,
            ..SeriesKey::default()
        };
        add(&mut collector, &key, benchmark)
            .map_err(|cause| error_at(line_of(text, &benchmark.command), cause))?;
    }
    collector.guard_baselines(options);
    Ok(Loaded { generic_name: Some("command"), ..collector.finish(None).into() })
}

fn benchmarks(text: &str) -> Result<Vec<Benchmark>, ParseError> {
    let mut benchmarks = Vec::new();
    for (line, export) in json::documents::<Export>(text)? {
        if let Some(version) = export.schema_version.filter(|version| *version > NEWEST_SCHEMA) {
            let cause = format!(
                "format version {version} is newer than this spectax reads: update spectax"
            );
            return Err(error_at(line, cause));
        }
        benchmarks.extend(export.results);
    }
    Ok(benchmarks)
}

/// Benchmarks of one command are told apart by their parameters, or else by a number.
fn names(benchmarks: &[Benchmark]) -> Vec<String> {
    let plain =
        |benchmark: &Benchmark| benchmark.name.as_ref().unwrap_or(&benchmark.command).clone();
    let mut uses: HashMap<String, usize> = HashMap::new();
    benchmarks.iter().for_each(|benchmark| *uses.entry(plain(benchmark)).or_default() += 1);
    let mut seen: HashMap<String, usize> = HashMap::new();
    let name = |benchmark: &Benchmark| {
        let mut name = plain(benchmark);
        for (key, value) in benchmark.parameters.iter().filter(|_| uses[&plain(benchmark)] > 1) {
            let value = value.get("value").unwrap_or(value);
            name += &format!(" {key}={}", value.as_str().map_or(value.to_string(), str::to_owned));
        }
        let count = seen.entry(name.clone()).or_default();
        *count += 1;
        if *count > 1 { format!("{name} #{count}") } else { name }
    };
    benchmarks.iter().map(name).collect()
}

fn add(collector: &mut Collector, key: &SeriesKey, benchmark: &Benchmark) -> Result<(), String> {
    let command = quoted(&benchmark.command);
    let seconds = |TimedRun { time_wall_clock: time, .. }: &TimedRun| {
        let known = units::factor(&time.unit, "s");
        Ok(time.value * known.ok_or(format!("{} is not a unit of time", quoted(&time.unit)))?)
    };
    let measured: Vec<f64> =
        benchmark.measurements.iter().map(seconds).collect::<Result<_, String>>()?;
    let times = match (&benchmark.times, &benchmark.mean) {
        (Some(times), _) if !times.is_empty() => times.as_slice(),
        _ if !measured.is_empty() => &measured,
        (_, Some(mean)) => std::slice::from_ref(mean),
        _ => return Err(format!("{command} has no times")),
    };

    // A command that fails often fails at once, so its time would pass for a speed-up.
    let newer = benchmark.measurements.iter().map(|measurement| &measurement.exit_code);
    let codes = benchmark.exit_codes.iter().chain(newer).chain(std::iter::repeat(&Some(0)));
    let good = times.iter().zip(codes).filter(|(_, code)| **code == Some(0));
    let good: Vec<f64> = good.map(|(time, _)| *time).collect();
    if good.len() < times.len() {
        let (failed, runs) = (times.len() - good.len(), times.len());
        let name = if key.config == ONLY_CONFIG { key.workload } else { key.config }.to_owned();
        let reason =
            format!("the command failed in {failed} of {runs} runs, whose times are left out");
        collector.failures.push(Skip { name, reason });
    }
    if good.is_empty() && key.config == ONLY_CONFIG {
        return Ok(());
    }
    let values = collector.values(key)?;
    if key.config == ONLY_CONFIG {
        values.facts.insert("command".to_owned(), benchmark.command.clone());
    }
    good.into_iter().try_for_each(|time| values.push(time, None))
}

fn line_of(text: &str, piece: &str) -> usize {
    text.lines().position(|line| line.contains(piece)).unwrap_or(0) + 1
}
