//! `--fail-above`: the one gate for a run, a `compare` and a history. It passes only what it has
//! shown to be within the limit.

use std::collections::HashSet;

use super::comparison::baselines;
use super::comparison::verdict::significant;
use super::series::{Group, Replicate, Trials};
use super::{Comparison, CostChange, Gate, Options, Reason, Stalls};
use crate::base::collections::grouped;
use crate::record::{Check, Run, Source};

/// Two-sided error rates for the changes and for the costs. Only one direction fails the gate, so
/// identical runs fail it at most 4% + 1% of the time, even with a limit of zero.
const CHANGES_ALPHA: f64 = 0.08;
const COSTS_ALPHA: f64 = 0.02;
/// A pass must also rule out twice the limit at this two-sided error rate, which is 1 in 1,000 on
/// the side that matters. With few trials, a 95% interval alone is narrow by luck too often.
const TWICE_ALPHA: f64 = 0.002;
/// 110 against 100 is not above 10%, though the division says so.
const ROUNDING: f64 = 1e-9;

/// The comparisons of a report that the gate judges: those of gated metrics with the first baseline.
pub fn gated(comparisons: &[Comparison]) -> Vec<&Comparison> {
    let gated = comparisons.iter().filter(|row| row.gated);
    let mut rows = Vec::new();
    for same in grouped(gated, |row| (&row.machine, &row.workload, &row.metric)) {
        rows.extend(same.iter().filter(|row| row.baseline == same[0].baseline));
    }
    rows
}

/// Judges changes and costs. `gaps` are the reasons that lie in what could not be compared.
pub fn judge(limit: f64, rows: &[&Comparison], costs: &[CostChange], gaps: Vec<Reason>) -> Gate {
    let is_clear = significant(rows.iter().map(|row| row.estimate()), CHANGES_ALPHA);
    let changes = rows.iter().zip(is_clear).filter_map(|(it, clear)| change(it, clear, limit));
    let is_clear = significant(costs.iter().map(|cost| cost.estimate), COSTS_ALPHA);
    let costs = costs.iter().zip(is_clear).filter_map(|(it, clear)| cost(it, clear, limit));
    Gate::new(limit, changes.chain(costs).chain(gaps).collect())
}

/// `None` if the change is within the limit. `is_clear` says that it differs from zero.
fn change(row: &Comparison, is_clear: bool, limit: f64) -> Option<Reason> {
    let Some(better) = row.better else {
        let (workload, metric) = (row.workload.clone(), row.metric.clone());
        return Some(Reason::UnknownDirection { workload, metric });
    };
    let is_above = |change: f64, limit: f64| better.loss(change) > limit + ROUNDING;
    let reaches = |alpha, limit| {
        row.ratio().interval_at(alpha).is_some_and(|it| it.iter().any(|end| is_above(*end, limit)))
    };
    let figure = row.figure();
    let is_sure = match figure.interval {
        Some(ends) => is_clear && ends.iter().all(|end| is_above(*end, 0.0)),
        // Another tool's single figure sums up a whole benchmark, and there is no more to be had.
        None if row.source == Source::Imported => true,
        None => return Some(Reason::SingleTrial(row.clone().into())),
    };
    if is_sure && is_above(figure.change, limit) && row.stalls != Some(Stalls::Possible) {
        return Some(Reason::Worse(row.clone().into()));
    }
    if reaches(0.05, limit) || is_above(row.mean_change, limit) {
        return Some(Reason::MayBeWorse(row.clone().into()));
    }
    reaches(TWICE_ALPHA, 2.0 * limit).then(|| Reason::NotYetSure(row.clone().into()))
}

fn cost(cost: &CostChange, is_clear: bool, limit: f64) -> Option<Reason> {
    let reason = if is_clear { Reason::CostRose } else { Reason::CostMayHaveRisen };
    // A cost also grows when the other configuration gets faster, which is no regression.
    let is_above = cost.change > limit && cost.own_slowdown > cost.change / 2.0;
    is_above.then(|| reason(cost.clone().into()))
}

/// What went wrong in a run that is being judged.
pub fn gaps_in_run(run: &Run) -> Vec<Reason> {
    let file = || run.origin.clone();
    let ignored = run.configs.iter().filter(|config| config.check == Check::Mismatch);
    let names = run.failures.iter().map(|it| &it.name).chain(ignored.map(|it| &it.name));
    let failed = |same: &Vec<&String>| Reason::Failed { name: same[0].clone(), file: file() };
    match Vec::from_iter(grouped(names, |name| *name).iter().map(failed)) {
        failures if !failures.is_empty() => failures,
        _ if run.trials.is_empty() && run.columns.is_empty() => {
            vec![Reason::NothingMeasured { file: file() }]
        }
        _ => Vec::from_iter((!run.complete).then(|| Reason::Unfinished { file: file() })),
    }
}

/// What a report or a `compare` should have compared, and could not.
pub fn gaps(
    runs: &[&Run],
    groups: &[Group],
    rows: &[&Comparison],
    options: &Options,
) -> Vec<Reason> {
    let judged = rows.iter().map(|row| [&*row.machine, &row.workload, &row.metric, &row.config]);
    let judged = HashSet::from_iter(judged);
    let mut gaps = Vec::from_iter(groups.iter().flat_map(|it| uncompared(it, &judged, options)));
    gaps.extend(rows.is_empty().then_some(Reason::NothingCompared));
    let [group @ Group { replicate: Replicate::Run, .. }] = groups else {
        return gaps.into_iter().chain(runs.iter().flat_map(|run| gaps_in_run(run))).collect();
    };
    // In a `compare`, a failure among the old runs says nothing against the new ones.
    let baseline = options.baselines.first().and_then(|name| group.position(name)).unwrap_or(0);
    for (side, runs) in group.sides.iter().enumerate().filter(|(side, _)| *side != baseline) {
        let lacking = group.unmatched.iter().filter(|(owner, _)| *owner == baseline);
        gaps.extend(lacking.map(|(_, config)| Reason::LacksConfig {
            side: group.configs[side].to_owned(),
            config: (*config).to_owned(),
        }));
        gaps.extend(runs.iter().flat_map(|run| gaps_in_run(run)));
    }
    gaps
}

/// The gated metrics that the baseline has, and that gave no comparison.
fn uncompared(group: &Group, judged: &HashSet<[&str; 4]>, options: &Options) -> Vec<Reason> {
    let is_zero = |trials: &Trials| trials.observations.iter().all(|o| o.value == 0.0);
    let mut gaps = Vec::new();
    for series in group.metrics.iter().filter(|metric| metric.gated) {
        let baseline = baselines(group, series, options).first().copied().unwrap_or(0);
        let Some(base) = series.by_config.get(&baseline) else { continue };
        for (index, &config) in group.configs.iter().enumerate().filter(|it| it.0 != baseline) {
            let (config, workload, metric) = (config.into(), series.label(), series.name.into());
            gaps.push(match series.by_config.get(&index) {
                _ if judged.contains(&[
                    &*group.name,
                    &workload,
                    series.name,
                    group.configs[index],
                ]) =>
                {
                    continue;
                }
                Some(trials) if is_zero(base) && is_zero(trials) => continue,
                Some(_) => Reason::NoRatio { config, workload, metric },
                None if group.replicate == Replicate::Run => {
                    Reason::Lacks { side: config, workload, metric }
                }
                None if group.specs.is_empty() => Reason::NotInTable { config, workload, metric },
                // A run says for itself whether such a gap is a failure or a skip.
                None => continue,
            });
        }
    }
    gaps
}
