//! Tells stalls that a configuration causes from those that are noise.
//!
//! Trimming leaves both out. Noise hits the two sides alike, so it leaves the mean's change near
//! the typical one; a real cost hits one side, and moves it.

use super::ratios::Change;
use crate::analysis::{Comparison, Stalls};
use crate::stats::{Estimate, holm};

/// A disagreement below this share of the change itself is not worth a second figure.
const SHARE_OF_CHANGE: f64 = 0.1;

/// The logarithm of how far the mean's change lies from what noise alone would give.
///
/// Noise that grows with the work leaves the change as it is. Noise that adds the same time to both
/// sides dilutes it. Anything from the one to the other is therefore no sign of a cost.
pub fn one_sided(change: &Change, clean_share: f64) -> Estimate {
    let undiluted = change.typical.change();
    let diluted = undiluted * clean_share.min(clean_share.recip());
    let by_mean = change.mean.change();
    let nearest = by_mean.max(undiluted.min(diluted)).min(undiluted.max(diluted));
    let center = by_mean.ln_1p() - nearest.ln_1p();
    Estimate { center: if center.is_finite() { center } else { 0.0 }, ..change.mean.estimate }
}

/// Whether the mean and the typical trial are far enough apart to matter, if that is real.
pub fn matters(row: &Comparison, threshold: f64) -> bool {
    row.one_sided.center.abs() > threshold.max(SHARE_OF_CHANGE * row.change.ln_1p().abs())
}

/// Marks the rows whose stalls are one-sided, with a chance of `alpha` that any is marked wrongly.
pub fn confirm(rows: &mut [&mut Comparison], threshold: f64, alpha: f64) {
    let p_value = |row: &&mut Comparison| {
        let testable = matters(row, threshold) && row.mean_interval.is_some();
        row.one_sided.p_value().filter(|_| testable).unwrap_or(1.0)
    };
    let confirmed = holm(&rows.iter().map(p_value).collect::<Vec<_>>(), alpha);
    for (row, confirmed) in rows.iter_mut().zip(confirmed) {
        row.stalls = confirmed.then_some(Stalls::Confirmed);
    }
}
