//! In a `compare`: what one configuration costs over another, before and after.
//!
//! Each cost was measured by interleaving, so the machine's drift between the runs cancels.

use super::drift;
use super::ratios::per_machine;
use crate::analysis::series::{Group, Metric};
use crate::analysis::{CostChange, Verdict};
use crate::stats::{Estimate, Ratio, typical};

/// How much a cost differs between identical runs, where they are too few to tell: this much of
/// the time, or this share of the cost if that is more.
const LEAST_DRIFT: f64 = 0.01;
const SHARE_OF_COST: f64 = 0.1;

/// How the cost of `metric`'s configuration changed from `baseline` to `side`, with no verdict yet.
pub fn change(group: &Group, metric: &Metric, [baseline, side]: [usize; 2]) -> Option<CostChange> {
    let config = metric.under.filter(|_| metric.main)?;
    let key = (metric.workload, None, metric.name);
    let primary = group.metrics.iter().find(|it| (it.workload, it.under, it.name) == key)?;
    let as_time = metric.better?.loss(1.0);
    // For each run of a side, the log ratio of the time under `config` to the primary's.
    let runs = |side| -> Option<Vec<Estimate>> {
        let runs = per_machine(group, primary.by_config.get(&side)?, metric.by_config.get(&side)?);
        let usable = runs.iter().filter(|(_, change)| change.paired && change.typical.logarithmic);
        let logs: Vec<_> = usable.map(|(_, it)| it.typical.estimate.scaled(as_time)).collect();
        (!logs.is_empty()).then_some(logs)
    };
    let runs = [runs(baseline)?, runs(side)?];
    // A configuration that removes a mitigation is the faster one: then the cost is the primary's.
    let is_slower = runs.iter().map(|runs| runs[0].center).sum::<f64>() >= 0.0;
    let sign = if is_slower { 1.0 } else { -1.0 };
    let levels: [Vec<f64>; 2] =
        runs.each_ref().map(|runs| runs.iter().map(|run| (sign * run.center).exp()).collect());
    let [before, after] = levels.each_ref().map(|levels| typical(levels));
    let [old, new] = runs.each_ref().map(|runs| runs[0].scaled((runs.len() as f64).sqrt().recip()));
    let allowance = LEAST_DRIFT.max(SHARE_OF_COST * before.ln().abs());
    let ratio = drift::ratio(&levels, Ratio::of_log(new.minus(old)), 0.0, allowance)?;

    let reference = group.members.iter().find_map(|member| member.primary)?;
    let (of, over, slower) =
        if is_slower { (config, reference, metric) } else { (reference, config, primary) };
    let [was, is] = [baseline, side].map(|side| typical(&slower.by_config[&side].values()));
    Some(CostChange {
        workload: metric.workload.to_owned(),
        metric: metric.name.to_owned(),
        of: of.to_owned(),
        over: over.to_owned(),
        baseline: group.configs[baseline].to_owned(),
        config: group.configs[side].to_owned(),
        before: before - 1.0,
        after: after - 1.0,
        change: ratio.change(),
        interval: ratio.interval(),
        verdict: Verdict::Inconclusive,
        estimate: ratio.estimate,
        own_slowdown: (is / was).powf(as_time) - 1.0,
    })
}
