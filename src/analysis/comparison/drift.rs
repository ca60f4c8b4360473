//! Ratios between runs that were not interleaved, where the machine's drift is part of the error.

use crate::analysis::series::{Group, Metric, Observation, Replicate, Trials, values};
use crate::stats::{self, Estimate, Ratio, percentiles, typical};
use crate::workload::Better;

/// The standard deviation between identical runs that is allowed for where none is measured. Back-to-back runs on
/// a shared virtual machine differ by about this much, and one run a side cannot show less.
pub const LEAST_DRIFT: f64 = 0.03;
/// The allowance's degrees of freedom: few, because drift has heavy tails.
const ALLOWANCE_DF: f64 = 6.0;
/// With this many runs, their spread measures the drift.
pub const ENOUGH_RUNS: usize = 3;

/// The drift between runs that `placebo`, which no mitigation affects, shows. 0 without it.
pub fn of_placebo(group: &Group) -> f64 {
    let placebo = group.metrics.iter().find(|metric| metric.workload == "placebo");
    let Some(placebo) = placebo.filter(|_| group.replicate == Replicate::Run) else { return 0.0 };
    let runs = placebo.by_config.values().flat_map(|trials| group.split(trials).into_values());
    let between_runs = log_deviation(runs.map(|run| typical(&values(&run))));
    // Among many old runs, one new run on a slower machine would hardly show in their spread.
    between_runs.max(log_deviation(placebo.by_config.values().map(|side| typical(&side.values()))))
}

fn log_deviation(values: impl Iterator<Item = f64>) -> f64 {
    stats::log_deviation(&values.collect::<Vec<_>>())
}

/// How far the value moved between the quarters of a run.
fn within_run(run: &[Observation]) -> f64 {
    if run.len() < 16 {
        return 0.0;
    }
    log_deviation(run.chunks(run.len().div_ceil(4)).map(|quarter| typical(&values(quarter))))
}

/// The log ratio of the typical samples to the best ones. A noisy neighbour widens this gap, since
/// it can only slow a machine down; a real change moves both alike.
fn interference(metric: &Metric, trials: &Trials) -> Option<f64> {
    let samples = Some(trials.samples()).filter(|samples| samples.len() >= 20)?;
    let best = percentiles(samples)[if metric.better? == Better::Higher { 98 } else { 2 }];
    Some((typical(&trials.values()) / best).ln()).filter(|gap| gap.is_finite())
}

/// The drift that a metric's own trials show, for sides with too few runs to measure it.
pub fn seen(metric: &Metric, sides: [&Trials; 2], runs: &[Vec<Vec<Observation>>; 2]) -> f64 {
    let [before, after] = sides.map(|trials| interference(metric, trials));
    let uneven = before.zip(after).map_or(0.0, |(before, after)| (before - after).abs() / 2.0);
    let few = runs.iter().filter(|runs| runs.len() < ENOUGH_RUNS);
    few.flatten().map(|run| within_run(run)).fold(uneven, f64::max)
}

/// The ratio between two sides, from `levels`: a value for each of their runs.
///
/// Unless both have enough runs, the error is that of `within`, the ratio with no regard to drift,
/// plus drift. That is the spread of the side that has enough runs, or else `allowance`, and at
/// least `seen`.
pub fn ratio(levels: &[Vec<f64>; 2], within: Ratio, seen: f64, allowance: f64) -> Option<Ratio> {
    let between = Ratio::unpaired(&levels[0], &levels[1])?;
    let (fewest, most) =
        (levels[0].len().min(levels[1].len()), levels[0].len().max(levels[1].len()));
    if fewest >= ENOUGH_RUNS {
        return Some(between);
    }
    let spreads = levels.iter().map(|levels| log_deviation(levels.iter().copied()));
    let spread = spreads.fold(0.0, f64::max);
    let (drift, df) = match most >= ENOUGH_RUNS {
        true => (spread.max(seen), (most - 1) as f64),
        false => (spread.max(seen).max(allowance), ALLOWANCE_DF),
    };
    let error = drift * (1.0 / fewest as f64 + 1.0 / most as f64).sqrt();
    let center =
        if between.logarithmic == within.logarithmic { between } else { within }.estimate.center;
    let estimate =
        Estimate { center, ..within.estimate }.minus(Estimate { center: 0.0, error, df });
    Some(Ratio { estimate, ..within })
}
