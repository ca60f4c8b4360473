//! Puts runs in the order of their dates, and their values into series.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use regex::Regex;

use crate::analysis::{
    DatedValue, Options, Report, Subject, TimeSeries, Warning, comparison, series,
};
use crate::base::collections::grouped;
use crate::base::error::{unknown_name, usage};
use crate::record::{Machine, Run};
use crate::stats::{Estimate, SHORTEST_SEGMENT};
use crate::workload::metrics::CPU_TIME;

/// Finding steps takes time quadratic in the runs.
const MOST_RUNS: usize = 5000;

pub struct DatedRun<'a> {
    /// RFC 3339, in UTC.
    pub at: String,
    pub run: &'a Run,
    /// The name of the machine whose series the run joins. It is empty if all runs join the same.
    pub machine: &'a str,
}

/// Most other tools record no date, so one in the file's name serves too.
pub fn date_by_name(runs: &mut [Run]) -> Result<()> {
    let date = Regex::new(r"^(?:.*\D)?(\d{4})[-_.]?(\d\d)[-_.]?(\d\d)(?:\D|$)")?;
    for run in runs.iter_mut().filter(|run| run.started.is_none()) {
        let found = date.captures(&run.origin).map(|found| found.extract().1);
        run.started = found.map(|[year, month, day]| format!("{year}-{month}-{day}T00:00:00Z"));
    }
    Ok(())
}

/// The runs with their dates, from the oldest.
pub fn sorted(runs: Vec<&Run>) -> Result<Vec<DatedRun<'_>>> {
    if runs.len() > MOST_RUNS {
        return Err(usage(format!(
            "a history takes at most {MOST_RUNS} runs: leave out the oldest"
        )));
    }
    let dated = |run: &Run| {
        let time = humantime::parse_rfc3339_weak(run.started.as_ref()?).ok()?;
        Some(humantime::format_rfc3339_seconds(time).to_string())
    };
    let mut all = Vec::new();
    for run in runs {
        let at = dated(run).ok_or_else(|| {
            usage(format!("{} records no date: put one in its name, as 2018-01-31", run.origin))
        })?;
        all.push(DatedRun { at, run, machine: "" });
    }
    all.sort_by(|a, b| a.at.cmp(&b.at));
    machine_labels(&all).into_iter().zip(&mut all).for_each(|(label, run)| run.machine = label);
    Ok(all)
}

/// For each run, the name of the machine whose series it joins. A machine that replaces another,
/// and CI runners that have a new name each day, continue one series. Machines whose runs
/// alternate would make a sawtooth of it, so they are taken apart by name or else by CPU.
fn machine_labels<'a>(runs: &[DatedRun<'a>]) -> Vec<&'a str> {
    let labels = |of: fn(&'a Machine) -> Option<&'a str>, least_runs: usize| {
        let label = |dated: &DatedRun<'a>| dated.run.machines.first().and_then(of).unwrap_or("");
        let labels: Vec<&str> = runs.iter().map(label).collect();
        let distinct = HashSet::<&&str>::from_iter(&labels).len();
        let alternate = labels.chunk_by(|a, b| a == b).count() > 2 * distinct;
        (alternate && labels.len() >= least_runs * distinct).then_some(labels)
    };
    labels(|machine| Some(&machine.name), 2 * SHORTEST_SEGMENT)
        .or_else(|| labels(|machine| machine.state.as_ref()?.cpu.name.as_deref(), 1))
        .unwrap_or_else(|| vec![""; runs.len()])
}

/// A series for each metric that a gate would judge in any of the runs, under each configuration.
pub fn series(
    runs: &[DatedRun],
    options: &Options,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<TimeSeries>> {
    let (mut values, mut metrics, mut failed) = (Vec::new(), BTreeSet::new(), Vec::new());
    for (index, DatedRun { at, run, machine }) in runs.iter().enumerate() {
        let groups = series::by_machine(&[run], options);
        metrics.extend(groups.iter().flat_map(|group| &group.metrics).map(|metric| metric.name));
        let mut report = Report::default();
        comparison::add_to(&mut report, &groups, options);
        // CPU time is gated only in runs on a busy machine, and then needs the others' values too.
        for m in report.measurements.into_iter().filter(|m| m.gated || m.metric == CPU_TIME) {
            let logs = Vec::from_iter(m.points.iter().map(|point| point.value.ln()));
            let error = Some(Estimate::trimmed(&logs).error).filter(|it| it.is_finite());
            let (at, file, error) = (at.clone(), run.origin.clone(), error.unwrap_or(0.0));
            let value =
                DatedValue { at, file, value: m.value, mean: m.mean, level: None, error, index };
            let machine = if groups.len() > 1 { m.machine } else { (*machine).to_owned() };
            let (workload, metric, config, unit) = (m.workload, m.metric, m.config, m.unit);
            let (better, source) = (m.better, m.source);
            let subject = Subject { machine, workload, metric, config, unit, better, source };
            values.push((subject, value, m.gated));
        }
        failed.extend((!run.failures.is_empty()).then(|| run.origin.clone()));
    }
    if let Some(name) = options.main.as_deref().filter(|name| !metrics.contains(name)) {
        return Err(unknown_name("metric", name, metrics));
    }
    warnings.extend((!failed.is_empty()).then_some(Warning::FailedRuns { files: failed }));
    let series = |same: Vec<&(Subject, DatedValue, bool)>| {
        let runs = same.iter().map(|(_, value, _)| value.clone()).collect();
        same.iter()
            .any(|(.., gated)| *gated)
            .then(|| TimeSeries { subject: same[0].0.clone(), runs })
    };
    Ok(grouped(&values, |(subject, ..)| subject).into_iter().filter_map(series).collect())
}
