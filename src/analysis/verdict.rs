//! Verdicts, corrected for the number of rows.

use super::contrast::Contrast;
use super::{Comparison, Verdict};
use crate::stats::holm;
use crate::workload::Better;

/// The chance that a report on configurations that do not differ calls any row slower or faster.
const ALPHA: f64 = 0.05;
/// The part of it that goes to side metrics, so that they take little power from the main ones.
const SIDE_ALPHA: f64 = 0.01;

/// `seconds` is how long the measuring took.
pub fn judge(
    mut contrasts: Vec<Contrast>,
    threshold: f64,
    seconds: Option<f64>,
) -> Vec<Comparison> {
    let has_side = contrasts.iter().any(|contrast| !contrast.comparison.main);
    for (main, alpha) in
        [(true, if has_side { ALPHA - SIDE_ALPHA } else { ALPHA }), (false, SIDE_ALPHA)]
    {
        let mut family: Vec<&mut Contrast> = contrasts
            .iter_mut()
            .filter(|c| c.comparison.main == main && c.comparison.interval.is_some())
            .collect();
        let p_values: Vec<f64> =
            family.iter().map(|c| c.ratio.estimate.p_value().unwrap_or(1.0)).collect();
        let stands = holm(&p_values, alpha);
        let strictest = alpha / stands.iter().filter(|stands| !**stands).count().max(1) as f64;
        for (contrast, stands) in family.iter_mut().zip(stands) {
            let row = &contrast.comparison;
            let verdict = match row.interval {
                Some([low, high]) if -threshold < low && high < threshold => Verdict::Negligible,
                _ if !stands => Verdict::Inconclusive,
                _ if (row.change > 0.0) == (row.better == Better::Lower) => Verdict::Slower,
                _ => Verdict::Faster,
            };
            contrast.comparison.verdict = verdict;
            if verdict == Verdict::Inconclusive && contrast.comparison.paired {
                let more = seconds.zip(growth_needed(contrast, threshold, strictest));
                contrast.comparison.more_seconds = more
                    .map(|(seconds, growth)| (seconds * growth).ceil())
                    .filter(|more| more.is_finite());
            }
        }
    }
    contrasts.into_iter().map(|contrast| contrast.comparison).collect()
}

/// How many more trials, as a multiple of those taken, would settle a row if its change held:
/// either by clearing zero or by fitting inside the threshold.
fn growth_needed(contrast: &Contrast, threshold: f64, alpha: f64) -> Option<f64> {
    let estimate = contrast.ratio.estimate;
    // With more trials, t comes close to this.
    let later = crate::stats::Estimate { freedom: estimate.freedom.max(15.0), ..estimate };
    let size = estimate.center.abs();
    let shrink = (size / later.margin(alpha)?).max((threshold - size) / later.margin(ALPHA)?);
    Some((shrink.powi(-2) - 1.0).max(1.0))
}
