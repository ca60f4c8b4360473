//! Turns runs into a [`Report`] in four steps. It reads no file and no clock.
//!
//! 1. `records`: the runs, each counted once.
//! 2. `groups`: the trials that may be pooled, sorted by metric and configuration.
//! 3. `comparisons`: each configuration's value, its change from the baseline, and a verdict.
//! 4. `findings`: what those mean, as a breakdown, warnings, a gate and a summary.

mod comparisons;
mod findings;
mod groups;
mod history;
mod model;
mod records;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use anyhow::Result;

pub use findings::{breakdown, next::repeatable};
pub use history::{date_by_name, history};
pub use model::*;
pub use records::Side;

use crate::base::error::{unknown_name, usage};
use crate::record::Run;
use groups::Group;

/// Compares the configurations inside `runs`.
pub fn report(runs: &[Run], options: &Options) -> Result<Report> {
    let mut notes = Vec::new();
    let runs = records::without_duplicates(runs, &mut notes);
    let mut options = options.clone();
    if let Some(plan) = runs.first().and_then(|run| run.plan.as_ref())
        && options.baselines.is_empty()
    {
        options.baselines.clone_from(&plan.baselines);
    }
    let groups = groups::by_machine(&runs, options.main.as_deref());
    let mut report = Report { configs: records::checks(&runs), ..records::describe(&runs, false) };
    analyse(&mut report, &runs, &groups, &options)?;
    report.warnings.extend(notes);
    Ok(report)
}

/// Compares runs that were made apart, each side being one configuration.
pub fn compare(mut sides: Vec<Side>, options: &Options) -> Result<Report> {
    records::match_workload_names(&mut sides);
    let mut notes = Vec::new();
    let sides: Vec<(&str, Vec<&Run>)> = sides
        .iter()
        .map(|side| (side.name.as_str(), records::without_duplicates(&side.runs, &mut notes)))
        .collect();
    let runs: Vec<&Run> = sides.iter().flat_map(|(_, runs)| runs).copied().collect();
    let group = groups::by_side(&sides, options.main.as_deref(), &mut notes);
    let has_failures = runs.iter().any(|run| !run.failures.is_empty());
    if !has_failures
        && !group.mixes_sources()
        && group.metrics.iter().all(|metric| metric.by_config.len() < 2)
    {
        return Err(usage(
            "the sides have no workload and metric in common: `spectax report FILE` shows what each holds",
        ));
    }
    let configs = findings::states::side_checks(&group);
    let mut report = Report { configs, warnings: notes, ..records::describe(&runs, true) };
    analyse(&mut report, &runs, &[group], options)?;
    Ok(report)
}

/// Steps 3 and 4.
fn analyse(report: &mut Report, runs: &[&Run], groups: &[Group], options: &Options) -> Result<()> {
    let names = || report.configs.iter().map(|config| config.name.as_str());
    if let Some(name) = options.baselines.iter().find(|name| names().all(|known| known != *name)) {
        return Err(unknown_name("baseline", name, names()));
    }
    let metrics = || groups.iter().flat_map(|group| &group.metrics).map(|metric| metric.name);
    if let Some(name) = &options.main
        && metrics().next().is_some()
        && metrics().all(|known| known != name)
    {
        return Err(unknown_name("metric", name, BTreeSet::from_iter(metrics())));
    }
    report.show_all = options.show_all;
    report.method.threshold = options.threshold;
    comparisons::add_to(report, groups, options);
    findings::add_to(report, runs, groups, options);
    Ok(())
}
