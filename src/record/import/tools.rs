//! Imports the output of the tools in `workload::tools`, whose readers live runs also use. Each run
//! in a file is one trial.

use std::collections::BTreeSet;

use super::collect::{Collector, SeriesKey};
use super::{Loaded, ParseError, error_at};
use crate::base::text::counted;
use crate::record::Skip;
use crate::workload::Better;
use crate::workload::tools::{Tool, ToolRun};

/// Reads a file of `tool`'s output. `stem` is the file's name without folder and extension.
pub fn read(tool: &Tool, text: &str, stem: &str) -> Result<Loaded, ParseError> {
    let mut runs = tool.read(text)?;
    let advice = tool.advice();
    if runs.iter().all(|run| run.aborted) && !advice.is_empty() {
        return Err(error_at(1, format!("this output of {} holds no result{advice}", tool.name)));
    }
    let mut named_by_file = None;
    for run in runs.iter_mut().filter(|_| tool.is_named_by_file()) {
        if let Some(parameters) = run.name.strip_prefix(tool.name) {
            run.name = format!("{stem}{parameters}");
            named_by_file = Some((stem.to_owned(), tool.name));
        }
    }
    Ok(Loaded { named_by_file, ..gather(tool.name, runs, text)? })
}

/// Pools the runs in `text` that have the same name and settings.
pub fn gather(tool: &str, runs: Vec<ToolRun>, text: &str) -> Result<Loaded, ParseError> {
    let (aborted, runs): (Vec<_>, Vec<_>) = runs.into_iter().partition(|run| run.aborted);
    let at_end = |cause| error_at(text.lines().count(), cause);
    if runs.is_empty() {
        return Err(at_end(format!("{tool} did not finish: there is no result of a whole run")));
    }
    let mut collector = Collector::new(false);
    for (run, name) in runs.iter().zip(ToolRun::workload_names(&runs)) {
        match run.failure(tool) {
            Some(reason) => collector.failures.push(Skip { name, reason }),
            None => add(&mut collector, run, &name).map_err(at_end)?,
        }
    }

    let runs: Vec<&ToolRun> = runs.iter().filter(|run| run.failure(tool).is_none()).collect();
    let warnings = &mut collector.warnings;
    warnings.extend(
        BTreeSet::from_iter(runs.iter().flat_map(|run| &run.warnings))
            .into_iter()
            .map(|text| (*text).to_owned()),
    );
    if !aborted.is_empty() {
        warnings.push(format!("left out {}.", counted(aborted.len(), "aborted run")));
    }
    let sum = |count: fn(&ToolRun) -> f64| runs.iter().copied().map(count).sum::<f64>();
    let (errors, all) = (sum(|run| run.errors), sum(|run| run.operations.unwrap_or(0.0)));
    if errors > 0.0 {
        warnings.push(format!(
            "{tool} counted {errors} errors beside {all} operations, and failed operations can inflate the rate."
        ));
    }
    if runs.iter().any(|run| run.fixed_rate) {
        let warning = "these runs had a fixed rate, so latency is their main metric. Keep runs at \
                       different rates in different files.";
        warnings.push(warning.to_owned());
    }
    Ok(collector.finish(None).into())
}

fn add(collector: &mut Collector, run: &ToolRun, workload: &str) -> Result<(), String> {
    let mut metrics: Vec<_> = run.metrics.iter().collect();
    // The first metric is the main one, and at a fixed rate only latency can change.
    metrics.sort_by_key(|series| run.fixed_rate && series.better != Some(Better::Lower));
    for (index, series) in metrics.into_iter().enumerate() {
        let (metric, unit, better) = (&*series.name, &*series.unit, series.better);
        let values = collector.values(&SeriesKey {
            workload,
            metric,
            unit,
            better,
            ..SeriesKey::default()
        })?;
        if index == 0 {
            values.facts.extend(run.settings.iter().cloned());
        }
        series.samples.iter().try_for_each(|sample| values.push(*sample, None))?;
    }
    Ok(())
}
