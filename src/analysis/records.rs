//! The runs to analyse, and what they say about themselves.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Design, Method, Report, Warning};
use crate::record::{ConfigCheck, Run, Skip};
use crate::workload::{Spec, SpecKind};

/// One argument of `compare`. No two have the same name.
pub struct Side {
    pub name: String,
    pub runs: Vec<Run>,
}

/// A copy of a file must not count as more evidence. Each copy gets a line in `notes`.
pub fn without_duplicates<'a>(runs: &'a [Run], notes: &mut Vec<Warning>) -> Vec<&'a Run> {
    let mut seen = HashMap::new();
    let is_new = |run: &&'a Run| {
        let mut digest = DefaultHasher::new();
        // Our own runs that began at different times are no copies, even if their figures agree.
        run.plan.as_ref().and(run.started.as_ref()).hash(&mut digest);
        let mut samples = 0;
        let of_trials = run.trials.iter().flat_map(|t| {
            t.measured.metrics.iter().map(move |series| (&t.workload, &t.config, t.machine, series))
        });
        let of_columns = run.columns.iter().map(|c| (&c.workload, &c.config, c.machine, &c.series));
        for (workload, config, machine, series) in of_trials.chain(of_columns) {
            (workload, config, &run.machines[machine].name, &series.name).hash(&mut digest);
            series.samples.iter().for_each(|sample| sample.to_bits().hash(&mut digest));
            samples += series.samples.len();
        }
        // A few round figures can agree by chance, so such runs are copies only if the name agrees.
        let origin = &run.origin;
        let first = seen.insert((digest.finish(), (samples < 8).then_some(origin)), origin);
        notes
            .extend(first.map(|it| Warning::Duplicate { file: origin.clone(), first: it.clone() }));
        first.is_none()
    };
    runs.iter().filter(is_new).collect()
}

/// When every run has exactly one command, or one instance of a built-in workload, they are
/// compared even if they were typed differently. The state table then shows the difference.
pub fn match_workload_names(sides: &mut [Side]) {
    fn family(spec: &Spec) -> &str {
        match &spec.kind {
            SpecKind::Builtin { workload, .. } => workload,
            SpecKind::Command { .. } => "command",
            SpecKind::Service(_) => &spec.name,
        }
    }
    let only = |run: &Run, wanted: &str| {
        let mut specs = run.plan.as_ref()?.workloads.iter().filter(|spec| family(spec) == wanted);
        specs.next().filter(|_| specs.next().is_none()).map(|spec| spec.name.clone())
    };
    let mut runs: Vec<&mut Run> = sides.iter_mut().flat_map(|side| &mut side.runs).collect();
    let Some(first) = runs.first().and_then(|run| run.plan.clone()) else { return };
    for common in first.workloads.iter().map(family) {
        let names: Option<Vec<String>> = runs.iter().map(|run| only(run, common)).collect();
        let Some(names) = names.filter(|names| names.iter().any(|name| *name != names[0])) else {
            continue;
        };
        for (run, old) in runs.iter_mut().zip(names) {
            let specs = run.plan.iter_mut().flat_map(|plan| &mut plan.workloads);
            let in_trials = run.trials.iter_mut().map(|trial| &mut trial.workload);
            let all = specs.map(|spec| &mut spec.name).chain(in_trials);
            all.filter(|name| **name == old).for_each(|name| common.clone_into(name));
        }
    }
}

/// Each configuration's best check: it is compared if it took effect on any machine.
pub fn checks(runs: &[&Run]) -> Vec<ConfigCheck> {
    let mut configs: Vec<ConfigCheck> = Vec::new();
    for check in runs.iter().flat_map(|run| &run.configs) {
        match configs.iter_mut().find(|known| known.name == check.name) {
            Some(known) if check.check < known.check => known.clone_from(check),
            Some(_) => {}
            None => configs.push(check.clone()),
        }
    }
    configs
}

/// A report with no figures yet: the method, and what was skipped or failed.
pub fn describe(runs: &[&Run], across_runs: bool) -> Report {
    let description = match runs.iter().any(|run| run.plan.is_some()) {
        _ if across_runs => Design::AcrossRuns,
        true => Design::Interleaved,
        false => Design::Imported,
    };
    let method = Method {
        description,
        files: runs.iter().map(|run| run.origin.clone()).collect(),
        started: runs.iter().filter_map(|run| run.started.clone()).min(),
        seconds: runs.iter().filter_map(|run| run.trials.last()?.at).reduce(|a, b| a + b),
        across_runs,
        ..Method::default()
    };
    let (mut skipped, mut failures) = (Vec::new(), Vec::new());
    for run in runs {
        let file = if runs.len() > 1 { format!(" ({})", run.origin) } else { String::new() };
        skipped.extend(run.skipped.iter().map(|skip| by_workload(run, skip, "")));
        failures.extend(run.failures.iter().map(|failure| by_workload(run, failure, &file)));
    }
    for skips in [&mut skipped, &mut failures] {
        let mut seen = HashSet::new();
        skips.retain(|skip| seen.insert((skip.name.clone(), skip.reason.clone())));
    }
    Report { method, skipped, failures, ..Report::default() }
}

/// Names just the workload when it was dropped for one reason under every configuration.
fn by_workload(run: &Run, skip: &Skip, suffix: &str) -> Skip {
    let dropped = run.dropped.iter().find(|dropped| dropped.name() == skip.name);
    let workload = dropped.and_then(|dropped| {
        let mut others = run.dropped.iter().filter(|other| other.workload == dropped.workload);
        let workload = dropped.workload.as_ref()?;
        let never_ran = run.trials.iter().all(|trial| trial.workload != *workload);
        (never_ran && others.all(|other| other.reason == dropped.reason)).then_some(workload)
    });
    Skip {
        name: format!("{}{suffix}", workload.unwrap_or(&skip.name)),
        reason: skip.reason.clone(),
    }
}
