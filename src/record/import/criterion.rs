//! Imports Criterion.rs's `raw.csv`, cargo-criterion's JSON messages, and what `cargo bench`
//! prints. Each sample, divided by its number of iterations, is one trial.

use serde::Deserialize;

use super::collect::{Collector, SeriesKey};
use super::{ImportOptions, Importer, Loaded, ParseError, error_at, quoted};
use crate::base::parse::{csv, json, number};
use crate::base::text::regex;
use crate::workload::Better;

pub const IMPORTER: Importer = Importer { name: "Criterion.rs", detect, read };

/// The name of the column of times, in current versions and in version 0.2.
const TIMES: [&str; 2] = ["sample_measured_value", "sample_time_nanos"];

/// The fields of a `benchmark-complete` message. Other kinds of message leave them empty.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    id: String,
    iteration_count: Vec<f64>,
    measured_values: Vec<f64>,
    unit: String,
}

/// Matches a benchmark's name and the middle one of its three time estimates. Criterion prints
/// changes in the same layout, but as percentages, which do not match.
fn estimate() -> &'static regex::Regex {
    regex!(r"(?m)^(.*?)\s*time:\s+\[\S+ \pL+ (\S+) (\pL+) \S+ \pL+\]")
}

fn is_json(text: &str) -> bool {
    json::has_keys(text, &["benchmark-complete", "measured_values"])
}

fn time_column(text: &str) -> Option<&'static str> {
    TIMES.into_iter().find(|name| csv::header(text, &[name]).is_some())
}

fn detect(head: &str) -> bool {
    is_json(head) || time_column(head).is_some() || estimate().is_match(head)
}

fn key<'a>(name: &'a str, unit: &'a str) -> SeriesKey<'a> {
    SeriesKey::new(name, "time", unit, Better::Lower)
}

fn read(text: &str, _: &ImportOptions) -> Result<Loaded, ParseError> {
    let mut collector = Collector::new(false);
    if is_json(text) {
        for (line, message) in json::documents::<Message>(text)? {
            let samples = message.measured_values.iter().zip(&message.iteration_count);
            let times = samples.map(|(total, count)| total / count);
            collector
                .add(&key(&message.id, &message.unit), times)
                .map_err(|cause| error_at(line, cause))?;
        }
    } else if let Some(times) = time_column(text) {
        csv::read(text, &[times], |row| {
            let parts = ["group", "function", "value"].map(|column| row.text(column));
            let name =
                parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/");
            let unit = if times == TIMES[1] { "ns" } else { row.text("unit") };
            if unit.is_empty() {
                return Err(format!("{} has no unit", quoted(&name)));
            }
            collector.add(&key(&name, unit), [row.number(times)? / row.number("iteration_count")?])
        })?;
    } else {
        // A long name has a line of its own.
        let mut above = "";
        for (index, line) in text.lines().enumerate() {
            if let Some(found) = estimate().captures(line) {
                let name = [found[1].trim(), above].into_iter().find(|name| !name.is_empty());
                let mut add = || {
                    let name = name.ok_or(format!("{} has no name", quoted(line.trim())))?;
                    collector.add(&key(name, &found[3]), [number(&found[2])?])
                };
                add().map_err(|cause| error_at(index + 1, cause))?;
            }
            above = if line.trim().is_empty() { above } else { line.trim() };
        }
        let advice = "its samples are in raw.csv, and in `cargo criterion --message-format=json`";
        collector.warnings.push(format!("Criterion's text has one estimate a run; {advice}."));
    }
    Ok(collector.finish(None).into())
}
