//! The part of a change's error that more blocks do not remove.
//!
//! A neighbour on the same core slows some instructions more than others, so it changes a cost as
//! well as the speed. It stays for seconds, which makes all the blocks of a run err together.

use super::{Estimate, Ratio, percentiles};

/// The fewest trials for which the error is added. Fewer say little about their spread, and their
/// confidence interval is wide already.
const FEWEST_TRIALS: usize = 8;
/// Blocks that are this many seconds apart meet different neighbours, and so are independent, as
/// the ordinary standard error assumes.
const INDEPENDENT_AFTER: f64 = 1.0;
/// The largest spread that is put down to neighbours. More than this comes from preemption, which
/// hits each trial separately.
const LARGEST_SPREAD: f64 = 0.1;
/// From the 10th to the 90th percentile of a normal distribution, in standard deviations.
const INTERDECILE: f64 = 2.563;

/// The standard error to add to `change`. Its cost is assumed to vary as much as the baseline's
/// trials do, so the error is zero if nothing differs or if the machine is steady. `seconds` is the
/// time that the trials span, or NaN if that is unknown.
pub fn neighbour_error(change: &Ratio, bases: Vec<f64>, seconds: f64) -> f64 {
    let close_together = seconds / (bases.len() as f64) < INDEPENDENT_AFTER;
    if !change.logarithmic || bases.len() < FEWEST_TRIALS || !close_together {
        return 0.0;
    }
    let bases = percentiles(bases);
    let share_of_the_slower_side = -(-change.estimate.center.abs()).exp_m1();
    share_of_the_slower_side * ((bases[90] / bases[10]).ln() / INTERDECILE).min(LARGEST_SPREAD)
}

impl Ratio {
    pub fn widened_by(self, error: f64) -> Self {
        Self {
            estimate: Estimate { error: self.estimate.error.hypot(error), ..self.estimate },
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::simulate::Simulation;

    /// How many of 1,000 runs' intervals hold the mean of all, without and with the widening. The
    /// neighbour stays for ten blocks on average. It slows the work by 15%, and the cost by 35%.
    fn held(cost: f64) -> [usize; 2] {
        let (mut simulation, mut busy) = (Simulation::new(7), false);
        let mut block = |_| {
            busy ^= simulation.uniform() < 0.1;
            let (work, cost) = if busy { (1.15, 1.35 * cost) } else { (1.0, cost) };
            let mut trial = |time: f64| time * (0.025 * simulation.normal()).exp();
            (trial(work), trial(work + cost))
        };
        let run = |_| {
            let pairs: Vec<_> = (0..40).map(&mut block).collect();
            let plain = Ratio::paired(&pairs).unwrap();
            let error = neighbour_error(&plain, pairs.iter().map(|pair| pair.0).collect(), 1.0);
            [plain, plain.widened_by(error)]
        };
        let runs: Vec<_> = (0..1000).map(run).collect();
        let mean = runs.iter().map(|run| run[0].change()).sum::<f64>() / 1000.0;
        let holds = |ratio: Ratio| ratio.interval().is_some_and(|[a, b]| (a..=b).contains(&mean));
        [0, 1].map(|which| runs.iter().filter(|run| holds(run[which])).count())
    }

    #[test]
    fn intervals_hold_under_a_neighbour_that_stays() {
        let [plain, widened] = held(0.2);
        assert!(plain < 900 && widened >= 930, "{plain} and {widened}");
    }

    #[test]
    fn a_change_of_nothing_is_not_widened() {
        let [plain, widened] = held(0.0);
        assert!(widened - plain <= 5, "{plain} and {widened}");
    }
}
