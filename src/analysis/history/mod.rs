//! `report --history`: each workload's values by date, and the steps in them.

mod by_date;
mod newest;

use anyhow::Result;

pub use by_date::date_by_name;

use super::{
    DatedValue, History, Options, Step, TimeSeries, Verdict, Warning, comparison, findings, gate,
    records, series,
};
use crate::record::Run;
use crate::stats::{Ratio, SHORTEST_SEGMENT, Segmentation};

/// The chance of any false step in a history, shared among its series.
const ALPHA: f64 = 0.04;
/// The chance of any false step among those that only the mean shows.
const STALLS_ALPHA: f64 = 0.01;
/// Means are rough, so a step that only they show must be at least this large.
const LEAST_STALLS: f64 = 0.05;

pub fn history(runs: &[Run], options: &Options) -> Result<History> {
    let mut warnings = Vec::new();
    let runs = by_date::sorted(records::without_duplicates(runs, &mut warnings))?;
    let mut series = by_date::series(&runs, options, &mut warnings)?;
    let share = (series.len() as f64).recip();
    let mut steps: Vec<Step> =
        series.iter_mut().flat_map(|series| find_steps(series, share, &runs, options)).collect();
    steps.sort_by(|a, b| a.at.cmp(&b.at));
    series.sort_by_cached_key(|one| steps.iter().all(|step| step.subject != one.subject));
    warnings.extend(series.iter().filter_map(recent_outliers));
    let (mut newest, gaps) = newest::compare(&series, &runs, options.fail_above.unwrap_or(0.0));
    comparison::verdict::judge(&mut newest, options.threshold, None);
    let gate =
        options.fail_above.map(|limit| gate::judge(limit, &Vec::from_iter(&newest), &[], gaps));
    let dates = runs.into_iter().map(|run| run.at).collect();
    Ok(History { gate, steps, series, newest, warnings, dates })
}

/// `None` if a value is zero or less, which has no ratio to another.
fn logarithms(runs: &[DatedValue], of: fn(&DatedValue) -> f64) -> Option<Vec<f64>> {
    runs.iter().map(|run| Some(of(run).ln()).filter(|log| log.is_finite())).collect()
}

/// Finds a series' steps, and sets each run's level. `share` is the series' share of the false alarms.
fn find_steps(
    series: &mut TimeSeries,
    share: f64,
    runs: &[by_date::DatedRun],
    options: &Options,
) -> Vec<Step> {
    let segment = |of, alpha: f64, least| {
        let logs = logarithms(&series.runs, of)?;
        Some(Segmentation::of(&logs, alpha * share, least))
    };
    let typical = segment(|run| run.value, ALPHA, options.threshold).unwrap_or_default();
    let means = segment(|run| run.mean, STALLS_ALPHA, options.threshold.max(LEAST_STALLS));
    for (segment, mean) in typical.segments.iter().zip(&typical.means) {
        segment.iter().for_each(|&index| series.runs[index].level = Some(mean.exp()));
    }
    let mut steps = Vec::new();
    for (found, stalls) in [(&typical, false), (&means.unwrap_or_default(), true)] {
        for after in 1..found.segments.len() {
            let first = found.segments[after][0];
            let is_near = |segment: &Vec<usize>| segment[0].abs_diff(first) < SHORTEST_SEGMENT;
            if stalls && typical.segments.iter().skip(1).any(is_near) {
                continue;
            }
            let before = found.segments[after - 1].last().copied().unwrap_or(0);
            let [old, new] = [before, first].map(|index| &series.runs[index]);
            let ratio = Ratio::of_log(found.between(after - 1, after));
            steps.push(Step {
                subject: series.subject.clone(),
                at: new.at.clone(),
                file: new.file.clone(),
                change: ratio.change(),
                interval: ratio.interval(),
                verdict: Verdict::of(ratio.change(), series.subject.better),
                stalls,
                changed: changes(runs[old.index].run, runs[new.index].run),
            });
        }
    }
    steps
}

/// What `compare` would show as different between the two runs' states.
fn changes(old: &Run, new: &Run) -> Vec<String> {
    let sides = [("before", vec![old]), ("after", vec![new])];
    let table =
        findings::states::table(&series::by_side(&sides, &Options::default(), &mut Vec::new()));
    let rows = table.into_iter().flat_map(|table| table.rows).filter(|row| row.differs);
    let text = |row: super::StateRow| {
        format!("{}: {}", row.item, Vec::from_iter(row.values.into_iter().flatten()).join(" → "))
    };
    rows.map(text).collect()
}

/// The newest runs may begin a step that is too short to be one yet.
fn recent_outliers(series: &TimeSeries) -> Option<Warning> {
    let (newest, level) =
        (series.runs.last()?, series.runs.iter().rev().find_map(|run| run.level)?);
    let (subject, change) = (series.subject.clone().into(), newest.value / level - 1.0);
    newest.level.is_none().then_some(Warning::NewestIsOutlier { subject, change })
}
