//! The error that comes from a cost that does not stay at one level.
//!
//! A cost can move between levels while the baseline stays where it is. Another run then meets
//! another mixture of those levels, and the scatter of the middle blocks does not show that.

use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::location::middle;
use super::{Estimate, Ratio, mean, trimmed_mean};

/// A run is cut into this many consecutive stretches, or into fewer if it has few blocks.
const STRETCHES: usize = 8;
const FEWEST_BLOCKS_IN_A_STRETCH: usize = 4;
const FEWEST_BLOCKS: usize = 20;
/// The largest error as a share of the change. Drift scales a cost and cannot create one, so it must
/// not hide that there is a cost.
const LARGEST_DRIFT: f64 = 0.2;

/// The standard error to add to `change`, given the log ratios of its blocks in the order of time.
pub fn drift_error(change: &Ratio, log_ratios: &[f64]) -> f64 {
    if !change.logarithmic || log_ratios.len() < FEWEST_BLOCKS {
        return 0.0;
    }
    let Estimate { center, error, .. } = change.estimate;
    // If some blocks are at a second level, the result depends on how many of them are trimmed.
    let lightly_trimmed = mean(middle(&mut log_ratios.to_vec(), log_ratios.len() / 10));
    let of_trimming = (lightly_trimmed - center).abs();
    between_stretches(log_ratios, error).max(of_trimming).min(center.abs() * LARGEST_DRIFT)
}

/// How much the stretches of a run differ, if that is significantly more than the standard `error`
/// explains. The cost is taken to differ as much between runs, so this is not divided by the number
/// of stretches.
fn between_stretches(values: &[f64], error: f64) -> f64 {
    let count = (values.len() / FEWEST_BLOCKS_IN_A_STRETCH).min(STRETCHES);
    let start = |stretch: usize| stretch * values.len() / count;
    let levels = (0..count).map(|at| trimmed_mean(&values[start(at)..start(at + 1)]));
    let Estimate { error: seen, df, .. } = Estimate::untrimmed(&Vec::from_iter(levels));
    let chance =
        ChiSquared::new(df).map_or(1.0, |it| it.sf((df * (seen / error).powi(2)).min(1e9)));
    if chance < 0.05 { ((seen.powi(2) - error.powi(2)) * count as f64).sqrt() } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::simulate::Simulation;

    /// For 1,000 runs without and with the drift's error: how many intervals hold the true change,
    /// and their mean margin. The cost wanders by `wander`, and takes some 50 blocks to forget where
    /// it was. The baseline is steady.
    fn held(cost: f64, wander: f64) -> [(usize, f64); 2] {
        let (mut simulation, mut offset) = (Simulation::new(7), 0.0);
        let mut block = |_| {
            offset = 0.98 * offset + 0.2 * wander * simulation.normal();
            cost + offset + 0.005 * simulation.normal()
        };
        let run = |_| {
            let log_ratios = Vec::from_iter((0..200).map(&mut block));
            let plain = Ratio::of_log(Estimate::trimmed(&log_ratios));
            [plain, plain.widened_by(drift_error(&plain, &log_ratios))].map(|it| it.estimate)
        };
        let runs = Vec::from_iter((0..1000).map(run));
        [0, 1].map(|which| {
            let margin = |run: &[Estimate; 2]| run[which].margin(0.05).unwrap();
            let holds = |run: &&[Estimate; 2]| (run[which].center - cost).abs() <= margin(run);
            (runs.iter().filter(holds).count(), runs.iter().map(margin).sum::<f64>() / 1000.0)
        })
    }

    #[test]
    fn intervals_hold_a_cost_that_drifts_while_the_baseline_does_not() {
        let [(plain, _), (widened, _)] = held(0.1, 0.01);
        assert!(plain < 500 && widened >= 900, "{plain} and {widened}");
    }

    #[test]
    fn a_second_level_that_is_only_just_trimmed_away_widens_the_interval() {
        let log_ratios = Vec::from_iter((0..60).map(|at| if at % 5 == 0 { 0.04 } else { 0.1 }));
        let change = Ratio::of_log(Estimate::trimmed(&log_ratios));
        assert!(change.estimate.error < 1e-12);
        // Six of the 48 blocks that are left by trimming a tenth at each end are 0.06 lower.
        assert!((drift_error(&change, &log_ratios) - 0.0075).abs() < 1e-9);
    }

    #[test]
    fn a_change_of_nothing_is_hardly_widened() {
        let [(_, plain), (_, widened)] = held(0.0, 0.0);
        assert!(widened < 1.1 * plain, "{plain} and {widened}");
    }
}
