//! Records to comparisons. Pure: it reads no file and no clock.

mod across;
pub mod breakdown;
mod contrast;
pub mod estimate;
mod fleet;
mod gather;
mod model;
mod next;
mod population;
mod states;
mod summary;
mod sweeps;
#[cfg(test)]
mod tests;
mod verdict;
mod warnings;

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;

pub use model::*;
pub use next::repeatable;

use crate::base::error::{unknown_name, usage};
use crate::record::{ConfigCheck, Run, Skip};
use crate::workload::Better;
use population::Population;

#[derive(Debug, Clone)]
pub struct Options {
    /// Empty for the plan's own, or else the first configuration.
    pub baselines: Vec<String>,
    /// For metrics that do not say.
    pub better: Option<Better>,
    /// Changes inside ± this are negligible.
    pub threshold: f64,
}

/// One argument of `compare`.
pub struct Side {
    pub name: String,
    pub runs: Vec<Run>,
}

/// Compares the configurations inside `runs`.
pub fn report(runs: &[Run], options: &Options) -> Result<Report> {
    let (runs, duplicates) = without_duplicates(runs.iter());
    let mut configs: Vec<ConfigCheck> = Vec::new();
    for check in runs.iter().flat_map(|run| &run.configs) {
        match configs.iter_mut().find(|known| known.name == check.name) {
            // Among many machines, one that has it is enough for it to be compared.
            Some(known) if check.check < known.check => known.clone_from(check),
            Some(_) => {}
            None => configs.push(check.clone()),
        }
    }
    let planned = runs.first().and_then(|run| run.plan.as_ref()).map(|plan| plan.baselines.clone());
    let baselines = if options.baselines.is_empty() {
        planned.unwrap_or_default()
    } else {
        options.baselines.clone()
    };
    let populations = population::within(&runs);
    let mut report =
        build(&runs, &populations, configs, &Options { baselines, ..options.clone() })?;
    report.warnings.extend(duplicates);
    report.breakdown = breakdown::of(&populations, &report.comparisons);
    if let [run] = runs.as_slice() {
        report.next = next::suggestions(run, &report);
        report.method.command = next::repeat(run);
    }
    summary::add_to(&mut report, &runs);
    Ok(report)
}

/// Compares runs that were made apart, each side being one configuration.
pub fn compare(mut sides: Vec<Side>, options: &Options) -> Result<Report> {
    if let Some((_, side)) = sides
        .iter()
        .enumerate()
        .find(|(i, side)| sides[..*i].iter().any(|other| other.name == side.name))
    {
        return Err(usage(format!(
            "two sides are named `{}`: name them, as in before=FILE after=FILE",
            side.name
        )));
    }
    across::line_up(&mut sides);
    let (mut kept, mut notes) = (Vec::new(), Vec::new());
    for side in &sides {
        let (runs, duplicates) = without_duplicates(side.runs.iter());
        kept.push((side.name.as_str(), runs));
        notes.extend(duplicates);
    }
    let population = population::across(&kept, &mut notes);
    let runs: Vec<&Run> = kept.iter().flat_map(|(_, runs)| runs.iter().copied()).collect();
    let checks = states::checks(&population);
    let mut report = build(&runs, std::slice::from_ref(&population), checks, options)?;
    if report.comparisons.is_empty() && !population.is_mixed() && !population.shares_a_metric() {
        return Err(usage(
            "the sides have no workload and metric in common: `spectax report FILE` shows what each holds",
        ));
    }
    report.warnings.splice(0..0, notes.into_iter().chain(across::warnings(&population)));
    report.method.across_runs = true;
    report.method.description = across::METHOD.to_owned();
    summary::add_to(&mut report, &runs);
    Ok(report)
}

/// A file that is given twice must not count as twice the evidence.
fn without_duplicates<'a>(runs: impl Iterator<Item = &'a Run>) -> (Vec<&'a Run>, Vec<String>) {
    let mut seen = std::collections::HashMap::new();
    let (mut kept, mut notes) = (Vec::new(), Vec::new());
    for run in runs {
        let mut digest = DefaultHasher::new();
        let mut samples = 0;
        let of_trials = run.trials.iter().flat_map(|t| {
            t.measured.metrics.iter().map(move |series| (&t.workload, &t.config, t.machine, series))
        });
        let of_columns = run.columns.iter().map(|c| (&c.workload, &c.config, c.machine, &c.series));
        for (workload, config, machine, series) in of_trials.chain(of_columns) {
            (workload, config, &run.machines[machine].name, &series.name).hash(&mut digest);
            series.samples.iter().for_each(|sample| sample.to_bits().hash(&mut digest));
            samples += series.samples.len();
        }
        // A few round figures can agree by chance.
        match seen.insert((digest.finish(), (samples < 8).then_some(&run.origin)), &run.origin) {
            Some(first) => notes.push(format!(
                "{} holds the same samples as {first}, and was counted once.",
                run.origin
            )),
            None => kept.push(run),
        }
    }
    (kept, notes)
}

const METHOD: &str = "Every configuration ran once per block, in random order. A trial is a fresh process or boot, \
    and its value is the mean of the middle half of its samples. A change is the trimmed mean of the blocks' log \
    ratios, with a 95% interval from Student's t. Verdicts are corrected for the number of rows (Holm).";
const IMPORTED_METHOD: &str = "Each imported value counts as one trial. A change is the difference between trimmed \
    means of logarithms, block by block where the file has blocks, with a 95% interval from Student's t. Verdicts are \
    corrected for the number of rows (Holm).";

fn build(
    runs: &[&Run],
    populations: &[Population],
    configs: Vec<ConfigCheck>,
    options: &Options,
) -> Result<Report> {
    let names = || configs.iter().map(|config| config.name.as_str());
    if let Some(name) = options.baselines.iter().find(|name| names().all(|known| known != *name)) {
        return Err(unknown_name("baseline", name, names()));
    }
    let ends = runs.iter().filter_map(|run| run.trials.last()?.at);
    let method = Method {
        description: if runs.iter().any(|run| run.plan.is_some()) {
            METHOD
        } else {
            IMPORTED_METHOD
        }
        .to_owned(),
        threshold: options.threshold,
        files: runs.iter().map(|run| run.origin.clone()).collect(),
        started: runs.iter().filter_map(|run| run.started.clone()).min(),
        seconds: ends.reduce(|a, b| a + b),
        ..Method::default()
    };
    let (skipped, failures) = (merged(runs, false), merged(runs, true));
    let mut report = Report { configs, method, skipped, failures, ..Report::default() };
    let mut contrasts = Vec::new();
    for population in populations {
        let found = contrast::rows(population, options, &mut report);
        report.warnings.extend(warnings::about(population, &found, options));
        report.fleets.extend(fleet::describe(population));
        report.states.extend(states::table(population));
        contrasts.extend(found);
    }
    report.comparisons = verdict::judge(contrasts, options.threshold, report.method.seconds);
    report.sweeps = sweeps::find(&report.measurements);
    report.warnings.extend(warnings::about_runs(runs));
    let mut said = std::collections::HashSet::new();
    report.warnings.retain(|warning| said.insert(warning.clone()));
    Ok(report)
}

/// The runs' skips or failures, with a workload named once when it fared alike under every configuration.
fn merged(runs: &[&Run], failed: bool) -> Vec<Skip> {
    let mut said = std::collections::HashSet::new();
    let of_run = |run: &&Run| {
        let mut skips = if failed { run.failures.clone() } else { run.skipped.clone() };
        for dropped in &run.dropped {
            let Some(workload) = &dropped.workload else { continue };
            let elsewhere = run
                .dropped
                .iter()
                .any(|other| other.workload == dropped.workload && other.reason != dropped.reason);
            if !elsewhere && run.trials.iter().all(|trial| trial.workload != *workload) {
                skips
                    .iter_mut()
                    .filter(|skip| skip.name == dropped.name())
                    .for_each(|skip| skip.name.clone_from(workload));
            }
        }
        if failed && runs.len() > 1 {
            skips.iter_mut().for_each(|skip| skip.name = format!("{} ({})", skip.name, run.origin));
        }
        skips
    };
    runs.iter()
        .flat_map(of_run)
        .filter(|skip| said.insert((skip.name.clone(), skip.reason.clone())))
        .collect()
}
