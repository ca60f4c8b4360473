//! Warnings about a group's figures: what should make a reader trust them less.

use super::if_any;
use crate::analysis::comparison::drift::{self, ENOUGH_RUNS, LEAST_DRIFT};
use crate::analysis::series::{Group, Metric, Replicate, Trials, values};
use crate::analysis::{Comparison, Warning};
use crate::stats::{Ratio, mean, median};

const DRIFT: f64 = 0.05;
const MEAN_FROM_MEDIAN: f64 = 0.1;

/// The warnings about a group, whose comparisons are `rows`.
pub fn about(group: &Group, rows: &[&Comparison]) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let workloads_where = |test: fn(&Trials) -> bool| {
        let metrics = group.main_metrics().filter(move |m| m.by_config.values().any(test));
        metrics.map(|metric| metric.workload)
    };
    if group.replicate == Replicate::Run {
        warnings.extend(about_sides(group));
    }
    if group.replicate == Replicate::Trial {
        let drifted = |metric: &Metric| {
            Some((metric.workload.to_owned(), drift_during(metric.by_config.values().next()?)?))
        };
        let workloads = Vec::from_iter(group.main_metrics().filter_map(drifted));
        warnings.extend((!workloads.is_empty()).then_some(Warning::Drifted { workloads }));
        let has_stalls =
            |name: &&str| rows.iter().any(|c| c.workload == *name && c.gated && c.stalls.is_some());
        let skewed = workloads_where(skewed).filter(|name| !has_stalls(name));
        warnings.extend(if_any(skewed, |workloads| Warning::Skewed { workloads }));
        warnings.extend((0..group.configs.len()).filter_map(|config| unsteady(group, config)));
    }
    let with_zero = workloads_where(|trials| trials.observations.iter().any(|o| o.value <= 0.0));
    warnings.extend(if_any(with_zero, |workloads| Warning::NotPositive { workloads }));
    let unknown = rows.iter().filter(|row| row.better.is_none()).map(|row| &row.metric);
    warnings.extend(if_any(unknown, |metrics| Warning::UnknownDirection { metrics }));
    let named = group.metrics.iter().filter(|it| it.is_directed_by_workload).map(|it| it.workload);
    warnings.extend(if_any(named, |workloads| Warning::DirectionFromName { workloads }));
    if rows.iter().any(|c| c.main && c.interval.is_none()) {
        warnings.push(Warning::SingleValues);
    }
    if group.replicate != Replicate::Run && rows.iter().any(|c| !c.paired && c.interval.is_some()) {
        warnings.push(Warning::NotInterleaved);
    }
    warnings
}

fn unsteady(group: &Group, config: usize) -> Option<Warning> {
    let first = group.states(config).next()?;
    let mut changes = group.states(config).skip(1).map(|state| first.differences(state));
    let changes = changes.find(|changes| !changes.is_empty())?;
    Some(Warning::UnsteadyState { config: group.configs[config].to_owned(), changes })
}

/// The change from the first third of the trials to the last, if it is large and clear.
fn drift_during(trials: &Trials) -> Option<f64> {
    let all = trials.observations.as_slice();
    let third = Some(all.len() / 3).filter(|&third| third >= 3 && all[0].at.is_finite())?;
    let ratio = Ratio::unpaired(&values(&all[..third]), &values(&all[all.len() - third..]))?;
    (ratio.change().abs() > DRIFT && ratio.estimate.p_value()? < 0.01).then(|| ratio.change())
}

fn skewed(trials: &Trials) -> bool {
    let values = trials.values();
    values.len() >= 5 && (mean(&values) / median(&values) - 1.0).abs() > MEAN_FROM_MEDIAN
}

/// What limits a `compare`.
fn about_sides(group: &Group) -> Vec<Warning> {
    let runs_of = |side| group.members.iter().filter(|member| member.side == Some(side)).count();
    let counts: Vec<usize> = (0..group.configs.len()).map(runs_of).collect();
    let mut warnings = Vec::new();
    if counts.iter().all(|&count| count < ENOUGH_RUNS) {
        warnings.push(Warning::FewRuns { counts });
    } else if let Some(side) = counts.iter().position(|&count| count < ENOUGH_RUNS) {
        warnings.push(Warning::FewRunsOnOneSide { side: group.configs[side].to_owned() });
    }
    let are_ours = group.members.iter().all(|member| member.run.plan.is_some());
    match drift::of_placebo(group) {
        drift if drift > LEAST_DRIFT => warnings.push(Warning::PlaceboMoved { drift }),
        0.0 if !warnings.is_empty() && are_ours => warnings.push(Warning::NoPlacebo),
        _ => {}
    }
    let unmatched = group.main_metrics().filter(|metric| metric.by_config.len() == 1);
    let unmatched = unmatched.map(Metric::label);
    warnings.extend(if_any(unmatched, |workloads| Warning::UnmatchedWorkloads { workloads }));
    warnings.extend(group.mixes_sources().then_some(Warning::MixedSources));
    warnings
}
