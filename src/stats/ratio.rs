//! The change from a baseline, with its uncertainty.

use super::Estimate;
use super::location::mean;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ratio {
    /// The estimate of the ratio's logarithm, or of the change itself if a value of zero rules out
    /// logarithms.
    pub estimate: Estimate,
    pub logarithmic: bool,
}

fn logs(values: impl Iterator<Item = f64>) -> Option<Vec<f64>> {
    values.map(|value| (value > 0.0).then(|| value.ln())).collect()
}

impl Ratio {
    /// Estimates the ratio from pairs of a baseline and a value that were measured side by side.
    /// Returns `None` unless the baseline is clearly above zero.
    pub fn paired(pairs: &[(f64, f64)]) -> Option<Self> {
        let (bases, values): (Vec<f64>, Vec<f64>) = pairs.iter().copied().unzip();
        if let Some((bases, values)) = logs(bases.iter().copied()).zip(logs(values.iter().copied()))
        {
            let differences: Vec<f64> =
                values.iter().zip(bases).map(|(value, base)| value - base).collect();
            return (!pairs.is_empty()).then(|| Self::of_log(Estimate::trimmed(&differences)));
        }
        let base = clearly_positive(&bases)?.center;
        let ratio = mean(&values) / base;
        let residuals: Vec<f64> =
            pairs.iter().map(|(b, value)| (value - ratio * b) / base).collect();
        Some(Self {
            estimate: Estimate { center: ratio - 1.0, ..Estimate::untrimmed(&residuals) },
            logarithmic: false,
        })
    }

    /// Estimates the ratio from two independent sets of trials.
    pub fn unpaired(bases: &[f64], values: &[f64]) -> Option<Self> {
        if bases.is_empty() || values.is_empty() {
            return None;
        }
        if let Some((bases, values)) = logs(bases.iter().copied()).zip(logs(values.iter().copied()))
        {
            return Some(Self::of_log(Estimate::trimmed(&values).minus(Estimate::trimmed(&bases))));
        }
        let (base, value) = (clearly_positive(bases)?, Estimate::untrimmed(values));
        let ratio = value.center / base.center;
        let residual = value.minus(base.scaled(ratio)).scaled(1.0 / base.center);
        Some(Self { estimate: Estimate { center: ratio - 1.0, ..residual }, logarithmic: false })
    }

    /// The ratio of the arithmetic means, which counts the stalls that trimming leaves out.
    /// `typical` is the ratio without them. `None` unless it and both means are above zero.
    ///
    /// The error is that of Student's test of the means against `typical`, carried over to the
    /// logarithm. The delta method would let two or three huge stalls pass for a certain change.
    pub fn of_means(bases: &[f64], values: &[f64], paired: bool, typical: f64) -> Option<Self> {
        let (base, value) = (mean(bases), mean(values));
        if !(base > 0.0 && value > 0.0 && typical > 0.0) {
            return None;
        }
        let excess = if paired {
            let excesses = values.iter().zip(bases).map(|(value, base)| value - typical * base);
            Estimate::untrimmed(&excesses.collect::<Vec<_>>())
        } else {
            Estimate::untrimmed(values).minus(Estimate::untrimmed(bases).scaled(typical))
        };
        let log_excess = (value / (typical * base)).ln();
        let scale = if log_excess.abs() < 1e-6 { 1.0 / value } else { log_excess / excess.center };
        Some(Self::of_log(Estimate { center: (value / base).ln(), ..excess.scaled(scale) }))
    }

    pub fn of_log(estimate: Estimate) -> Self {
        Self { estimate, logarithmic: true }
    }

    fn as_change(&self, value: f64) -> f64 {
        if self.logarithmic { value.exp_m1() } else { value }
    }

    /// The relative change, which is value ÷ baseline − 1.
    pub fn change(&self) -> f64 {
        self.as_change(self.estimate.center)
    }

    /// The 95% confidence interval of [`Ratio::change`].
    pub fn interval(&self) -> Option<[f64; 2]> {
        self.interval_at(0.05).filter(|[_, high]| *high < f64::MAX)
    }

    /// The interval of [`Ratio::change`] that misses with probability `alpha`.
    pub fn interval_at(&self, alpha: f64) -> Option<[f64; 2]> {
        let margin = self.estimate.margin(alpha)?;
        let [low, high] = [-margin, margin].map(|end| self.as_change(self.estimate.center + end));
        // A time or a count cannot fall by more than all of it, though a symmetric interval can.
        let floor = if self.change() >= -1.0 { -1.0 } else { f64::MIN };
        (low.is_finite() && !high.is_nan()).then_some([low.max(floor), high.min(f64::MAX)])
    }
}

/// The mean, unless it may be zero: a ratio to it would then be unbounded.
fn clearly_positive(values: &[f64]) -> Option<Estimate> {
    let estimate = Estimate::untrimmed(values);
    let positive =
        values.iter().all(|&value| value > 0.0) || estimate.center > estimate.margin(0.05)?;
    (positive && !values.is_empty()).then_some(estimate)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::simulate::Simulation;

    const REPEATS: usize = 2000;

    fn coverage(truth: f64, mut ratio: impl FnMut() -> Option<Ratio>) -> f64 {
        let covers = |_: &usize| {
            ratio()
                .and_then(|ratio| ratio.interval())
                .is_none_or(|[low, high]| (low..=high).contains(&truth))
        };
        (0..REPEATS).filter(covers).count() as f64 / REPEATS as f64
    }

    #[test]
    fn intervals_cover_the_truth_under_drift_outliers_and_trial_variance() {
        for blocks in [3, 5, 8, 12, 20, 60] {
            for truth in [0.0, 0.03, 2.0] {
                let mut simulation = Simulation::new(blocks as u64);
                let covered = coverage(truth, || Ratio::paired(&simulation.pairs(blocks, truth)));
                assert!(
                    (0.93..0.99).contains(&covered),
                    "{covered} of {truth} with {blocks} blocks"
                );
            }
        }
    }

    #[test]
    fn unpaired_intervals_cover_the_truth_with_unequal_sizes_and_spreads() {
        for (few, many) in [(4, 4), (5, 12), (10, 40)] {
            let mut simulation = Simulation::new(9);
            let covered = coverage(0.1, || {
                let mut draw = |count, level: f64, spread: f64| -> Vec<f64> {
                    (0..count).map(|_| level * (spread * simulation.normal()).exp()).collect()
                };
                Ratio::unpaired(&draw(few, 100.0, 0.06), &draw(many, 110.0, 0.02))
            });
            assert!((0.93..0.99).contains(&covered), "{covered} with {few} and {many}");
        }
    }

    #[test]
    fn values_that_are_often_zero_still_get_an_honest_interval() {
        let mut simulation = Simulation::new(3);
        let mut tick = |chance| f64::from(simulation.uniform() < chance);
        let covered = coverage(0.5, || {
            Ratio::paired(&(0..100).map(|_| (tick(0.4), tick(0.6))).collect::<Vec<_>>())
        });
        assert!((0.93..0.99).contains(&covered), "{covered}");
        assert_eq!(Ratio::paired(&[(0.0, 1.0), (0.0, 2.0)]), None);
        assert_eq!(Ratio::unpaired(&[-1.0], &[2.0]), None);
    }

    #[test]
    fn no_interval_reaches_below_minus_100_percent() {
        let ratio = Ratio::paired(&[(1.0, 0.0), (1.1, 0.0), (0.9, 0.8)]).unwrap();
        assert!(ratio.estimate.interval().unwrap()[0] < -1.0);
        assert_eq!(ratio.interval().unwrap()[0], -1.0);
    }

    #[test]
    fn the_interval_of_the_means_covers_the_cost_of_stalls() {
        for (chance, paired) in [(0.0, true), (0.1, true), (0.3, true), (0.1, false)] {
            let mut simulation = Simulation::new(5);
            let covered = coverage(6.0 * chance, || {
                let mut draw = |chance| -> Vec<f64> {
                    let stall = |luck: f64| if luck < chance { 7.0 } else { 1.0 };
                    let trial = |_| stall(simulation.uniform()) + 0.02 * simulation.normal();
                    (0..100).map(trial).collect()
                };
                Ratio::of_means(&draw(0.0), &draw(chance), paired, 1.0)
            });
            assert!(covered > 0.93, "{covered} with stalls in {chance}");
        }
    }

    #[test]
    fn swapping_the_sides_inverts_the_ratio() {
        let pairs = Simulation::new(4).pairs(30, 0.2);
        let swapped: Vec<_> = pairs.iter().map(|&(base, value)| (value, base)).collect();
        let factor = |pairs| 1.0 + Ratio::paired(pairs).unwrap().change();
        assert!((factor(&pairs) * factor(&swapped) - 1.0).abs() < 1e-12);
    }
}
