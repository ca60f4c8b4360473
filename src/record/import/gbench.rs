//! Google Benchmark's JSON and CSV. A repetition is a trial, and an aggregate never is.

use std::collections::HashSet;

use serde::Deserialize;

use super::collect::{Collector, SeriesKey};
use super::{ImportOptions, Importer, Loaded, ParseError, error_at, quoted};
use crate::base::parse::{csv, json};
use crate::record::Skip;
use crate::workload::Better;

pub const IMPORTER: Importer = Importer { name: "Google Benchmark", detect, read };

const HEADER: [&str; 4] = ["name", "iterations", "real_time", "cpu_time"];

#[derive(Deserialize)]
struct Results {
    benchmarks: Vec<Row>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Row {
    name: String,
    /// Either `iteration` or `aggregate`. The CSV lacks this field, and so does the JSON before
    /// version 1.5.
    run_type: Option<String>,
    iterations: Option<f64>,
    real_time: Option<f64>,
    cpu_time: Option<f64>,
    time_unit: Option<String>,
    bytes_per_second: Option<f64>,
    items_per_second: Option<f64>,
    #[serde(alias = "skip_message")]
    error_message: Option<String>,
    #[serde(skip)]
    line: usize,
}

fn is_json(text: &str) -> bool {
    json::has_keys(text, &["benchmarks", "real_time"])
}

fn detect(head: &str) -> bool {
    is_json(head) || csv::header(head, &HEADER).is_some()
}

fn read(text: &str, _: &ImportOptions) -> Result<Loaded, ParseError> {
    let mut rows = if is_json(text) { json_rows(text) } else { csv_rows(text) }?;
    mark_aggregates(&mut rows);
    let is_aggregate = |row: &Row| row.run_type.as_deref() == Some("aggregate");
    let repeated: HashSet<&str> =
        rows.iter().filter(|row| !is_aggregate(row)).map(|row| &*row.name).collect();

    let (mut collector, mut only_means) = (Collector::new(false), false);
    for row in &rows {
        let added = match (&row.error_message, row.name.strip_suffix("_mean")) {
            (Some(message), _) => {
                let reason = format!("it did not run: {message}");
                collector.skipped.push(Skip { name: row.name.clone(), reason });
                continue;
            }
            // These rows hold fits of asymptotic complexity, which are not measurements.
            _ if row.name.ends_with("_BigO") || row.name.ends_with("_RMS") => continue,
            _ if !is_aggregate(row) => add(&mut collector, &row.name, row),
            (_, Some(name)) if !repeated.contains(name) => {
                only_means = true;
                add(&mut collector, name, row)
            }
            _ => continue,
        };
        added.map_err(|cause| error_at(row.line, cause))?;
    }
    if only_means {
        let advice = "leave out --benchmark_report_aggregates_only";
        collector.warnings.push(format!("it holds only means, which give no interval: {advice}."));
    }
    Ok(collector.finish(None).into())
}

fn json_rows(text: &str) -> Result<Vec<Row>, ParseError> {
    let placed = |(line, results): (usize, Results)| {
        results.benchmarks.into_iter().map(move |row| Row { line, ..row })
    };
    Ok(json::documents(text)?.into_iter().flat_map(placed).collect())
}

fn csv_rows(text: &str) -> Result<Vec<Row>, ParseError> {
    let mut rows = Vec::new();
    csv::read(text, &HEADER, |row| {
        let filled = |name| Some(row.text(name).to_owned()).filter(|text| !text.is_empty());
        // The spread of zeroes is printed as `nan`.
        let figure =
            |name| if row.text(name).ends_with("nan") { Ok(None) } else { row.optional(name) };
        rows.push(Row {
            name: row.text("name").to_owned(),
            run_type: None,
            iterations: figure("iterations")?,
            real_time: figure("real_time")?,
            cpu_time: figure("cpu_time")?,
            time_unit: filled("time_unit"),
            bytes_per_second: figure("bytes_per_second")?,
            items_per_second: figure("items_per_second")?,
            error_message: filled("error_message"),
            line: row.line,
        });
        Ok(())
    })?;
    Ok(rows)
}

/// Marks the aggregate rows in a file that has no `run_type`.
///
/// The name alone is not enough: a benchmark may itself be called `BM_mean`, and users add
/// aggregates of any name. But `X_mean`, `X_stddev` and the other aggregates of `X` share one
/// iteration count, which for them is the number of repetitions.
fn mark_aggregates(rows: &mut [Row]) {
    fn base(row: &Row, ending: &str) -> Option<(String, Option<u64>)> {
        Some((row.name.strip_suffix(ending)?.to_owned(), row.iterations.map(f64::to_bits)))
    }
    let means: HashSet<_> = rows.iter().filter_map(|row| base(row, "_mean")).collect();
    let spreads = rows.iter().filter_map(|row| base(row, "_stddev"));
    let summarised: HashSet<_> = spreads.filter(|base| means.contains(base)).collect();
    for row in rows.iter_mut().filter(|row| row.run_type.is_none()) {
        let mut bases =
            row.name.rmatch_indices('_').filter_map(|(at, _)| base(row, &row.name[at..]));
        if bases.any(|base| summarised.contains(&base)) {
            row.run_type = Some("aggregate".to_owned());
        }
    }
}

fn add(collector: &mut Collector, name: &str, row: &Row) -> Result<(), String> {
    let (Some(real_time), Some(time_unit)) = (row.real_time, row.time_unit.as_deref()) else {
        return Err(format!("{} lacks its `real_time` or its `time_unit`", quoted(name)));
    };
    for (metric, unit, better, value) in [
        ("time", time_unit, Better::Lower, Some(real_time)),
        ("cpu-time", time_unit, Better::Lower, row.cpu_time),
        ("throughput", "MB/s", Better::Higher, row.bytes_per_second.map(|bytes| bytes / 1e6)),
        ("items", "items/s", Better::Higher, row.items_per_second),
    ] {
        collector.add(&SeriesKey::new(name, metric, unit, better), value)?;
    }
    Ok(())
}
