//! Imports JMH's JSON and CSV. Each fork is one trial, because its iterations share one JVM and its
//! compiled code.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{ImportOptions, Importer, Loaded, ParseError, error_at, quoted, tools, units};
use crate::base::parse::{csv, json};
use crate::stats::mean;
use crate::workload::tools::{ToolRun, with_settings};
use crate::workload::{Better, Series};

pub const IMPORTER: Importer = Importer { name: "JMH", detect, read };

const HEADER: [&str; 5] = ["benchmark", "mode", "samples", "score", "unit"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Benchmark {
    benchmark: String,
    mode: String,
    threads: Option<u64>,
    jdk_version: Option<String>,
    #[serde(default)]
    params: BTreeMap<String, String>,
    primary_metric: Score,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Score {
    score: f64,
    score_unit: String,
    /// The scores by fork and iteration, without the warm-up.
    #[serde(default)]
    raw_data: Vec<Vec<f64>>,
    /// Replaces `raw_data` in the mode `sample`, where each iteration is a list of times and their
    /// counts.
    #[serde(default)]
    raw_data_histogram: Vec<Vec<Vec<(f64, f64)>>>,
}

fn is_json(text: &str) -> bool {
    json::has_keys(text, &["benchmark", "primaryMetric"])
}

fn detect(head: &str) -> bool {
    is_json(head) || csv::header(head, &HEADER).is_some()
}

fn read(text: &str, _: &ImportOptions) -> Result<Loaded, ParseError> {
    let mut runs = Vec::new();
    if is_json(text) {
        for (line, benchmarks) in json::documents::<Vec<Benchmark>>(text)? {
            for benchmark in benchmarks {
                runs.push(benchmark.into_run().map_err(|cause| error_at(line, cause))?);
            }
        }
    } else {
        csv::read(text, &HEADER, |row| {
            // Percentiles and profilers' counts follow a benchmark's name and a colon.
            if row.text("benchmark").contains(':') {
                return Ok(());
            }
            let params = row.cells().filter_map(|(name, value)| {
                let (word, name) = name.split_once(':')?;
                word.eq_ignore_ascii_case("param").then(|| (name.trim().into(), value.into()))
            });
            let (score, score_unit) = (row.number("score")?, row.text("unit").to_owned());
            let benchmark = Benchmark {
                benchmark: row.text("benchmark").to_owned(),
                mode: row.text("mode").to_lowercase(),
                threads: row.optional("threads")?.map(|count| count as u64),
                jdk_version: None,
                params: params.collect(),
                primary_metric: Score { score, score_unit, ..Score::default() },
            };
            runs.push(benchmark.into_run()?);
            Ok(())
        })?;
    }
    tools::gather(IMPORTER.name, runs, text)
}

impl Benchmark {
    fn into_run(self) -> Result<ToolRun, String> {
        let (metric, better) = match &*self.mode {
            "thrpt" => ("throughput", Better::Higher),
            "avgt" => ("time", Better::Lower),
            "sample" => ("sampled-time", Better::Lower),
            "ss" => ("single-shot-time", Better::Lower),
            other => return Err(format!("{} is not a JMH benchmark mode", quoted(other))),
        };
        let params: Vec<_> =
            self.params.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let mut run = ToolRun::named(&with_settings(&self.benchmark, &params));
        run.settings.extend(self.threads.map(|count| ("threads".into(), count.to_string())));
        run.settings.extend(self.jdk_version.map(|version| ("jdk".into(), version)));
        let (forks, unit) = (self.primary_metric.forks(), &self.primary_metric.score_unit);
        if forks.len() == 1 {
            run.warnings
                .push("one score gives no interval: run JMH with -rf json and several forks.");
        }
        let unit = units::canonical(unit.trim_end_matches("/op"));
        run.metrics.push(Series::new(metric, unit, better, forks));
        Ok(run)
    }
}

impl Score {
    /// The mean of each fork, or else the overall score.
    fn forks(&self) -> Vec<f64> {
        let weighted = |fork: &Vec<Vec<(f64, f64)>>| {
            let bins = || fork.iter().flatten();
            bins().map(|(time, count)| time * count).sum::<f64>()
                / bins().map(|bin| bin.1).sum::<f64>()
        };
        let plain = self.raw_data.iter().map(|fork| mean(fork));
        let forks: Vec<f64> = plain.chain(self.raw_data_histogram.iter().map(weighted)).collect();
        if forks.is_empty() { vec![self.score] } else { forks }
    }
}
