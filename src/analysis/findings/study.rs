//! Finds the published figure for each row of a run that repeats a study.

use crate::analysis::series::{Group, Metric};
use crate::analysis::{Comparison, RepeatedStudy, Report, StudyRow};
use crate::plan::studies::{Published, Study};
use crate::record::Run;

/// The study that all of `runs` repeat, if there is one.
pub fn repeated(report: &Report, runs: &[&Run], groups: &[Group]) -> Option<RepeatedStudy> {
    let of_run = |run: &&Run| Study::find(run.plan.as_ref()?.study.as_deref()?);
    let study = of_run(runs.first()?)?;
    if !runs.iter().all(|run| of_run(run).is_some_and(|its| its.name == study.name)) {
        return None;
    }
    let mut rows = Vec::new();
    for group in groups {
        // In a `compare`, a study corresponds to the sides, and to no configuration inside them.
        for metric in group.metrics.iter().filter(|metric| metric.under.is_none()) {
            let figures = study.published().filter(|figure| corresponds(figure, group, metric));
            rows.extend(rows_of(report, group, metric, &Vec::from_iter(figures)));
        }
    }
    let mut differences = Vec::from_iter(study.differences.iter().map(|&it| it.to_owned()));
    if runs.iter().filter_map(|run| run.plan.as_ref()).any(|plan| plan.on.place.is_guest) {
        let guests = "These figures are from guests, whose host keeps its own mitigations. \
                      `--on reboot` or `--on ssh://HOST` measures a real machine.";
        differences.push(guests.to_owned());
    }
    Some(RepeatedStudy {
        name: study.name.to_owned(),
        title: study.title.to_owned(),
        credit: study.credit.to_owned(),
        rows,
        differences,
    })
}

/// Whether `metric` measures the same thing as the study's `figure`.
fn corresponds(figure: &Published, group: &Group, metric: &Metric) -> bool {
    let spec = group.specs.get(metric.workload).filter(|spec| spec.copies.is_none());
    let Some((entry, args)) = spec.and_then(|spec| spec.builtin()) else { return false };
    let holds = |(key, value): (&str, &str)| match group.facts.get(key) {
        Some(by_workload) => by_workload
            .get(metric.workload)
            .is_some_and(|facts| facts.values().flatten().all(|found| *found == value)),
        None => args.optional(key) == Some(value),
    };
    // `--main` can make any metric the main one, so this goes by the order in which they were recorded.
    let first = group.metrics.iter().find(|other| other.workload == metric.workload);
    entry.name == figure.workload
        && figure.metric.or(first.map(|it| it.name)) == Some(metric.name)
        && figure.conditions().all(holds)
}

fn rows_of(
    report: &Report,
    group: &Group,
    metric: &Metric,
    figures: &[Published],
) -> Vec<StudyRow> {
    let row = |[baseline, config]: [&str; 2], here, source, [from, to]: [&Published; 2]| StudyRow {
        machine: group.name.clone(),
        workload: metric.workload.to_owned(),
        metric: metric.name.to_owned(),
        baseline: baseline.to_owned(),
        config: config.to_owned(),
        here,
        source,
        published: to.change_from(from),
    };
    // Two separate runs can stand only for a study that compared a machine before and after a patch.
    let before_and_after = match figures {
        [before, after] if before.config == "off" => Some([before, after]),
        _ => None,
    };
    if group.configs.len() == 1 {
        let source = metric.by_config.values().find_map(|trials| trials.sources.first());
        let alone = before_and_after.zip(source);
        return Vec::from_iter(alone.map(|(pair, &it)| row(["before", "after"], None, it, pair)));
    }
    let named = |name: &str| figures.iter().find(|figure| figure.config == name);
    let beside = |ours: &Comparison| {
        let pair = match report.method.across_runs {
            true => before_and_after?,
            false => [named(&ours.baseline)?, named(&ours.config)?],
        };
        Some(row([&ours.baseline, &ours.config], Some(ours.figure()), ours.source, pair))
    };
    let is_ours = |it: &&Comparison| {
        it.machine == group.name && it.workload == metric.workload && it.metric == metric.name
    };
    report.comparisons.iter().filter(is_ours).filter_map(beside).collect()
}
