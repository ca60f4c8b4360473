//! What the comparisons mean, and what qualifies them.

pub mod breakdown;
mod fleet;
mod more_runs;
pub mod next;
mod qualifications;
mod run_warnings;
mod smt;
pub mod states;
mod study;
mod sweeps;
mod warnings;

use std::collections::{HashMap, HashSet};

use super::series::Group;
use super::{Options, Report, Warning, WorkloadInfo};
use crate::base::collections::grouped;
use crate::record::Run;
use crate::workload::{Spec, SpecKind};

/// Fills in the rest of a report that has its comparisons.
pub fn add_to(report: &mut Report, runs: &[&Run], groups: &[Group], options: &Options) {
    let rows: HashMap<_, _> = report
        .comparisons
        .chunk_by(|a, b| a.machine == b.machine)
        .map(|it| (&it[0].machine, it))
        .collect();
    let values: HashMap<_, _> = report
        .measurements
        .chunk_by(|a, b| a.machine == b.machine)
        .map(|it| (&it[0].machine, it))
        .collect();
    let mut of_groups = Vec::new();
    for group in groups {
        let rows = Vec::from_iter(rows.get(&group.name).copied().unwrap_or_default());
        let found =
            [qualifications::about(group, &rows), smt::about(group), warnings::about(group, &rows)];
        of_groups.push((group.name.as_str(), found.concat()));
        let values = values.get(&group.name).copied().unwrap_or_default();
        report.fleets.extend(fleet::describe(group, values, &rows));
        report.states.extend(states::table(group));
        if !report.method.across_runs {
            breakdown::add_to(&mut report.breakdown, group, &rows);
        }
    }
    report.warnings.extend(with_machines(&of_groups));
    report.warnings.extend(qualifications::unexplained(&report.breakdown));
    report.warnings.extend(with_machines(&run_warnings::by_machine(runs)));
    report.warnings.extend(run_warnings::noise(runs));
    let mut seen = HashSet::new();
    report.warnings.retain(|warning| seen.insert(format!("{warning:?}")));
    report.sweeps = sweeps::find(&report.measurements);
    if let [run] = runs {
        report.next = next::suggestions(run, report, options.route.as_ref());
        report.method.command = next::repeat(run);
        let unreached = options.main.is_none().then(|| run_warnings::imprecise(run, report));
        report.warnings.extend(unreached.flatten());
    }
    if let ([sides], true) = (groups, report.method.across_runs) {
        more_runs::add_to(report, sides, options);
    }
    report.workloads = descriptions(groups);
    report.study = study::repeated(report, runs, groups);
}

/// What a built-in workload measures, with any chosen parameters that its name does not show.
fn builtin_description(spec: &Spec) -> Option<String> {
    let (entry, args) = spec.builtin()?;
    let hidden = entry.params.iter().filter(|it| !spec.name.contains(&format!("{}=", it.name)));
    let chosen = hidden.filter_map(|it| {
        let value = args.optional(it.name).filter(|value| *value != it.default)?;
        Some(format!("{}={value}", it.name))
    });
    Some(match Vec::from_iter(chosen).as_slice() {
        [] => entry.summary.to_owned(),
        chosen => format!("{}, with {}", entry.summary, chosen.join(", ")),
    })
}

/// Whether the group's configurations have commands of their own, as when two are compared.
fn replaces_commands(group: &Group) -> bool {
    let plans = group.members.iter().filter_map(|member| member.run.plan.as_ref());
    plans.flat_map(|plan| &plan.configs).any(|config| config.process.command.is_some())
}

/// Each warning once. One that is not about all of the machines names those that it is about.
fn with_machines(by_machine: &[(&str, Vec<Warning>)]) -> Vec<Warning> {
    let count = grouped(by_machine, |(name, _)| *name).len();
    let pairs = by_machine.iter().flat_map(|(name, all)| all.iter().map(move |it| (*name, it)));
    let named = |same: Vec<(&str, &Warning)>| {
        let (names, warning) = (distinct(same.iter().map(|(name, _)| *name)), same[0].1.clone());
        if names.len() == count { warning } else { Warning::OnMachines(names, warning.into()) }
    };
    grouped(pairs, |(_, warning)| format!("{warning:?}")).into_iter().map(named).collect()
}

/// Each name once, in the order in which they first come.
fn distinct(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    let mut seen = HashSet::new();
    names.into_iter().map(Into::into).filter(|name| seen.insert(name.clone())).collect()
}

/// The warning about these names, if there are any.
fn if_any(
    names: impl IntoIterator<Item = impl Into<String>>,
    warning: impl FnOnce(Vec<String>) -> Warning,
) -> Option<Warning> {
    Some(distinct(names)).filter(|names| !names.is_empty()).map(warning)
}

fn descriptions(groups: &[Group]) -> Vec<WorkloadInfo> {
    let mut seen = HashSet::new();
    let mut all = Vec::new();
    for group in groups {
        for metric in group.main_metrics() {
            let Some(spec) = group.specs.get(metric.workload) else { continue };
            let description = match &spec.kind {
                SpecKind::Builtin { .. } => builtin_description(spec),
                SpecKind::Command { .. } if replaces_commands(group) => None,
                // A command that was given no name is named after itself.
                SpecKind::Command { argv, options, .. } => Some(options.line(argv))
                    .filter(|it| *it != spec.name)
                    .map(|it| format!("Runs `{it}`")),
                SpecKind::Service(service) => Some(format!("Times `{}`", service.run.trim())),
            };
            let name = metric.label();
            if let Some(description) = description.filter(|_| seen.insert(name.clone())) {
                let microbenchmark = spec.is_probe();
                all.push(WorkloadInfo { name, description, microbenchmark });
            }
        }
    }
    all
}
