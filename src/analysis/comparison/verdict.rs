//! Verdicts, corrected for the number of comparisons.

use super::stalls;
use crate::analysis::{Comparison, CostChange, Figure, Stalls, Verdict};
use crate::stats::{Estimate, holm};
use crate::workload::Better;

/// The chance that a report on configurations that do not differ calls any row slower or faster.
const ALPHA: f64 = 0.05;
/// The part of it that goes to side metrics, so that they take little power from the main ones.
const SIDE_ALPHA: f64 = 0.01;
/// The share of either part that goes to the test for stalls, where there are any.
const STALLS_SHARE: f64 = 0.2;

/// Sets each row's `stalls`, `verdict` and `more_seconds`. `seconds` is how long measuring took.
pub fn judge(rows: &mut [Comparison], threshold: f64, seconds: Option<f64>) {
    let main_alpha = if rows.iter().all(|row| row.gated) { ALPHA } else { ALPHA - SIDE_ALPHA };
    for (gated, mut alpha) in [(true, main_alpha), (false, SIDE_ALPHA)] {
        let mut family: Vec<&mut Comparison> =
            rows.iter_mut().filter(|row| row.gated == gated && row.interval.is_some()).collect();
        if family.iter().any(|row| stalls::matters(row, threshold)) {
            stalls::confirm(&mut family, threshold, alpha * STALLS_SHARE);
            alpha *= 1.0 - STALLS_SHARE;
        }
        let significant = significant(family.iter().map(|row| row.estimate()), alpha);
        let next_alpha = alpha / significant.iter().filter(|is| !**is).count().max(1) as f64;
        for (row, significant) in family.into_iter().zip(significant) {
            row.verdict = verdict(row.figure(), row.better, significant, threshold);
            if mean_contradicts(row, threshold) {
                row.verdict = Verdict::Inconclusive;
                row.stalls = row.stalls.or(Some(Stalls::Possible));
            }
            if row.verdict == Verdict::Inconclusive && row.paired {
                let estimate = row.ratios[usize::from(row.stalls.is_some())].estimate;
                let more = seconds.zip(growth_needed(estimate, threshold, next_alpha));
                let more = more.map(|(seconds, growth)| (seconds * growth).ceil());
                row.more_seconds = more.filter(|more| more.is_finite());
            }
        }
    }
}

pub fn judge_costs(costs: &mut [CostChange], threshold: f64) {
    let significant = significant(costs.iter().map(|cost| cost.estimate), ALPHA);
    for (cost, significant) in costs.iter_mut().zip(significant) {
        let figure = Figure { change: cost.change, interval: cost.interval };
        cost.verdict = verdict(figure, Some(Better::Lower), significant, threshold);
    }
}

/// Which estimates differ from zero, with a chance of `alpha` that any does so wrongly.
pub fn significant(estimates: impl Iterator<Item = Estimate>, alpha: f64) -> Vec<bool> {
    holm(&estimates.map(|estimate| estimate.p_value().unwrap_or(1.0)).collect::<Vec<_>>(), alpha)
}

fn verdict(figure: Figure, better: Option<Better>, significant: bool, threshold: f64) -> Verdict {
    match figure.interval {
        Some([low, high]) if -threshold < low && high < threshold => Verdict::Negligible,
        _ if !significant => Verdict::Inconclusive,
        _ => Verdict::of(figure.change, better),
    }
}

/// A few stalls cannot prove a cost, but they are enough to forbid the opposite claim.
fn mean_contradicts(row: &Comparison, threshold: f64) -> bool {
    match row.verdict {
        Verdict::Negligible => row.follows_mean() || row.mean_change.abs() >= threshold,
        Verdict::Inconclusive => false,
        _ => {
            !row.follows_mean()
                && row.change * row.mean_change < 0.0
                && row.one_sided.p_value().is_some_and(|p| p < ALPHA)
        }
    }
}

/// How many more trials, as a multiple of those taken, would settle a row if its change held:
/// either by excluding zero or by fitting inside the threshold.
fn growth_needed(estimate: Estimate, threshold: f64, alpha: f64) -> Option<f64> {
    // More trials also bring more degrees of freedom.
    let later = Estimate { df: estimate.df.max(15.0), ..estimate };
    let size = estimate.center.abs();
    let shrink = (size / later.margin(alpha)?).max((threshold - size) / later.margin(ALPHA)?);
    Some((shrink.powi(-2) - 1.0).max(1.0))
}
