//! Compares the newest run of each series with the best level that the series held before it.
//!
//! A slower level does not become the new normal by lasting: that takes leaving out the old runs.

use super::by_date::DatedRun;
use crate::analysis::comparison::ratios::Change;
use crate::analysis::gate::gaps_in_run;
use crate::analysis::{Comparison, DatedValue, Reason, Subject, TimeSeries, day};
use crate::stats::{BestLevel, Estimate, Ratio};
use crate::workload::Better;

/// Fewer earlier runs say too little about how much identical runs differ.
const FEWEST_EARLIER: usize = 3;

/// The comparisons, which have no verdicts yet, and the reasons why a gate with this `limit`
/// cannot rely on those alone.
pub fn compare(
    all: &[TimeSeries],
    runs: &[DatedRun],
    limit: f64,
) -> (Vec<Comparison>, Vec<Reason>) {
    let mut rows = Vec::new();
    let mut gaps = runs.last().map(|newest| gaps_in_run(newest.run)).unwrap_or_default();
    for series in all {
        let Some((last, earlier)) = series.runs.split_last() else { continue };
        let Subject { workload, metric, config, better, .. } = series.subject.clone();
        let machine = runs[last.index].machine;
        if let Some(newer) = runs[last.index + 1..].iter().rfind(|it| it.machine == machine) {
            let workload = format!("{workload} under {config}");
            gaps.push(Reason::Lacks { side: newer.run.origin.clone(), workload, metric });
        } else if better.is_none() {
            gaps.push(Reason::UnknownDirection { workload, metric });
        } else if earlier.len() < FEWEST_EARLIER {
            let (earlier, needed) = (earlier.len(), FEWEST_EARLIER);
            gaps.push(Reason::TooFewRuns { workload, metric, earlier, needed });
        } else if let Some((row, lone)) = against_best(&series.subject, last, earlier, limit) {
            rows.push(row);
            gaps.extend(lone.map(|file| Reason::LoneFirstRun { file, workload, metric }));
        } else if series.runs.iter().any(|run| run.value != 0.0) {
            gaps.push(Reason::NoRatio { config, workload, metric });
        }
    }
    gaps.extend(all.is_empty().then_some(Reason::NothingCompared));
    (rows, gaps)
}

/// Compares `newest` with the best level, unless too few earlier values are above zero. It also names
/// any lone run at the start of the series that is better than `newest` by more than `limit`.
fn against_best(
    subject: &Subject,
    newest: &DatedValue,
    earlier: &[DatedValue],
    limit: f64,
) -> Option<(Comparison, Option<String>)> {
    let better: Better = subject.better?;
    let earlier = Vec::from_iter(earlier.iter().filter(|run| run.value > 0.0 && run.mean > 0.0));
    let ratio = |of: fn(&DatedValue) -> f64| {
        let losses = Vec::from_iter(earlier.iter().map(|run| better.loss(of(run).ln())));
        let level = BestLevel::of(&losses).filter(|_| losses.len() >= FEWEST_EARLIER)?;
        let loss = level.difference_to(better.loss(of(newest).ln()), newest.error);
        let change = loss.scaled(better.loss(1.0));
        // A value of zero has no logarithm, but it is a change all the same.
        let plain = Estimate { center: of(newest) / better.loss(level.mean).exp() - 1.0, ..change };
        let logarithmic = of(newest) > 0.0;
        Some((Ratio { estimate: if logarithmic { change } else { plain }, logarithmic }, level))
    };
    let ((typical, level), (mean, _)) = (ratio(|run| run.value)?, ratio(|run| run.mean)?);
    let mut lone = earlier[..level.leading_outliers].iter();
    let lone = lone.find(|run| better.loss(newest.value / run.value - 1.0) > limit);
    let baseline = format!("the runs from {}", day(&earlier[level.first].at));
    let change = Change { typical, mean, paired: false, lasting_error: 0.0 };
    let row =
        Comparison { main: true, gated: true, ..change.into_row(subject.clone(), baseline, 1.0) };
    Some((row, lone.map(|run| run.file.clone())))
}
