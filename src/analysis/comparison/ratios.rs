//! The ratio of one configuration to another, counting trials, machines or runs.

use super::drift;
use crate::analysis::series::{Group, Metric, Observation, Replicate, Trials, means, values};
use crate::stats::{Estimate, Ratio, mean, neighbour_error, trimmed_mean, typical};

#[derive(Clone, Copy)]
pub struct Change {
    pub typical: Ratio,
    pub mean: Ratio,
    /// The change was taken block by block.
    pub paired: bool,
    /// The part of the ratios' errors that more blocks would not remove.
    pub lasting_error: f64,
}

/// The change from `base` to `other`. `placebo` is the drift that [`drift::of_placebo`] found.
pub fn between(
    group: &Group,
    metric: &Metric,
    [base, other]: [&Trials; 2],
    placebo: f64,
) -> Option<Change> {
    let mut change = match group.replicate {
        Replicate::Trial => of_trials(&base.observations, &other.observations)?,
        Replicate::Machine => of_machines(group, base, other)?,
        Replicate::Run => of_runs(group, metric, [base, other], placebo)?,
    };
    // Small counts can agree exactly by chance, so the error is at least that of rounding.
    if metric.unit == "count" {
        let level = typical(&base.values()).max(1.0);
        for Ratio { estimate, .. } in [&mut change.typical, &mut change.mean] {
            estimate.error = estimate.error.max((6.0 * (estimate.df + 1.0)).sqrt().recip() / level);
        }
    }
    (change.typical.change().is_finite() && change.mean.change().is_finite()).then_some(change)
}

/// The trials of the blocks that both sides have: the baseline's, and the other side's.
pub fn pairs(base: &[Observation], other: &[Observation]) -> [Vec<Observation>; 2] {
    let bases = by_block(base);
    let with_base = |own: Observation| {
        Some((bases[bases.binary_search_by_key(&block_key(&own), block_key).ok()?], own))
    };
    let pairs: (Vec<_>, Vec<_>) = by_block(other).into_iter().filter_map(with_base).unzip();
    pairs.into()
}

/// The change from `base` to `other`, block by block. `None` if they share no block.
pub fn paired(base: &[Observation], other: &[Observation]) -> Option<Change> {
    let [base, other] = pairs(base, other);
    let span = base.last()?.at - base.first()?.at;
    let typical = Ratio::paired(&Vec::from_iter(values(&base).into_iter().zip(values(&other))))?;
    let Change { typical, mean, .. } = with_mean(typical, &base, &other, true);
    let lasting_error = neighbour_error(&typical, values(&base), span.into());
    let [typical, mean] = [typical, mean].map(|ratio| ratio.widened_by(lasting_error));
    Some(Change { typical, mean, paired: true, lasting_error })
}

fn of_trials(base: &[Observation], other: &[Observation]) -> Option<Change> {
    paired(base, other).or_else(|| {
        let typical = Ratio::unpaired(&values(base), &values(other))?;
        pairs(base, other)[0].is_empty().then(|| with_mean(typical, base, other, false))
    })
}

/// Where a mean is zero or less, `typical` is a ratio of plain means already.
fn with_mean(typical: Ratio, base: &[Observation], other: &[Observation], paired: bool) -> Change {
    let mean = Ratio::of_means(&means(base), &means(other), paired, 1.0 + typical.change());
    Change { typical, mean: mean.unwrap_or(typical), paired, lasting_error: 0.0 }
}

fn block_key(observation: &Observation) -> (u32, Option<u32>) {
    (observation.member, observation.block)
}

/// One observation for each block, in order. Several in one block are samples of one trial.
fn by_block(observations: &[Observation]) -> Vec<Observation> {
    let mut sorted: Vec<_> = observations.iter().filter(|o| o.block.is_some()).copied().collect();
    sorted.sort_by_key(block_key);
    let merge = |block: &[Observation]| match block {
        [only] => *only,
        _ => Observation {
            value: trimmed_mean(&values(block)),
            mean: mean(&means(block)),
            ..block[0]
        },
    };
    sorted.chunk_by(|a, b| block_key(a) == block_key(b)).map(merge).collect()
}

/// Each machine gives one ratio, and those are the replicates.
fn of_machines(group: &Group, base: &Trials, other: &Trials) -> Option<Change> {
    let changes = per_machine(group, base, other);
    let pooled = |ratio: fn(&Change) -> Ratio| match &changes[..] {
        // One machine says nothing of how machines differ.
        [(_, only)] => {
            Some(Ratio { estimate: Estimate { df: 0.0, ..ratio(only).estimate }, ..ratio(only) })
        }
        all => {
            let pairs = all.iter().map(|(_, change)| (1.0, 1.0 + ratio(change).change()));
            Ratio::paired(&pairs.collect::<Vec<_>>())
        }
    };
    let paired = changes.iter().all(|(_, change)| change.paired);
    // A few machines' means can agree by chance, better than their own errors allow.
    let mut mean = pooled(|it| it.mean)?;
    let errors = changes.iter().map(|(_, it)| it.mean.estimate.error).filter(|it| it.is_finite());
    mean.estimate.error =
        mean.estimate.error.max(errors.fold(0.0, f64::hypot) / changes.len() as f64);
    Some(Change { typical: pooled(|it| it.typical)?, mean, paired, lasting_error: 0.0 })
}

/// Each run gives one value, and those are the replicates.
fn of_runs(group: &Group, metric: &Metric, sides: [&Trials; 2], placebo: f64) -> Option<Change> {
    let [base, other] = sides;
    let pooled = Ratio::unpaired(&base.values(), &other.values())?;
    let pooled = with_mean(pooled, &base.observations, &other.observations, false);
    let runs = sides.map(|trials| group.split(trials).into_values().collect::<Vec<_>>());
    let seen = drift::seen(metric, sides, &runs).max(placebo);
    let ratio = |level: fn(&[Observation]) -> f64, within| {
        let levels = runs.each_ref().map(|runs| runs.iter().map(|run| level(run)).collect());
        drift::ratio(&levels, within, seen, drift::LEAST_DRIFT)
    };
    let typical = ratio(|run| typical(&values(run)), pooled.typical)?;
    let mean = ratio(|run| mean(&means(run)), pooled.mean).unwrap_or(typical);
    Some(Change { typical, mean, paired: false, lasting_error: 0.0 })
}

/// Each machine's name and change. In a `compare`, each run's.
pub fn per_machine<'a>(group: &Group<'a>, base: &Trials, other: &Trials) -> Vec<(&'a str, Change)> {
    let bases = group.split(base);
    let one = |(key, own): ((&'a str, u32), Vec<Observation>)| {
        Some((key.0, of_trials(bases.get(&key)?, &own)?))
    };
    group.split(other).into_iter().filter_map(one).collect()
}
