//! Turns runs into a [`Report`] or a [`History`]. It reads no file and no clock, and leaves the
//! wording to `report`.
//!
//! 1. `records`: the runs, each counted once.
//! 2. `series`: the trials that may be pooled, sorted by metric and configuration.
//! 3. `comparison`: each configuration's value, its change from the baseline, and a verdict.
//! 4. `findings`: what those mean, as a breakdown and warnings.
//! 5. `gate`: whether they should stop a pipeline.

mod comparison;
mod findings;
mod gate;
mod history;
mod model;
mod records;
pub mod series;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use anyhow::Result;

pub use comparison::ratios::paired;
#[cfg(test)]
pub use findings::breakdown;
pub use findings::next::{is_about_host, repeatable};
pub use history::{date_by_name, history};
pub use model::*;
pub use records::Side;

use crate::base::error::{unknown_name, usage};
use crate::record::Run;
use series::Group;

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
    let groups = series::by_machine(&runs, &options);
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
    let group = series::by_side(&sides, options, &mut notes);
    // A side that measured nothing is a failed measurement, and not a wrong argument.
    let has_failed =
        group.machines.iter().any(Vec::is_empty) || runs.iter().any(|run| !run.failures.is_empty());
    if !has_failed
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

/// Takes the steps from the comparisons on.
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
    report.method.threshold = options.threshold;
    comparison::add_to(report, groups, options);
    findings::add_to(report, runs, groups, options);
    report.gate = options.fail_above.map(|limit| {
        let rows = gate::gated(&report.comparisons);
        gate::judge(limit, &rows, &report.costs, gate::gaps(runs, groups, &rows, options))
    });
    Ok(())
}
