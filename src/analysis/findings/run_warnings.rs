//! Warnings about how the runs went: their machines, their configurations and their noise.

use std::collections::BTreeSet;

use super::distinct;
use crate::analysis::series::noise;
use crate::analysis::{FilterCost, Report, Warning};
use crate::plan::Config;
use crate::record::{Check, Run, Source};
use crate::workload::SpecKind;

/// Each run's warnings, with the name of its machine.
pub fn by_machine<'a>(runs: &[&'a Run]) -> Vec<(&'a str, Vec<Warning>)> {
    runs.iter().map(|run| (machine_name(run), about(run))).collect()
}

fn machine_name(run: &Run) -> &str {
    run.machines.first().map_or(&run.origin, |machine| &machine.name)
}

fn about(run: &Run) -> Vec<Warning> {
    let is_emulated = run.machines.iter().any(|machine| machine.source == Source::Emulated);
    let mut warnings = Vec::from_iter(is_emulated.then_some(Warning::Emulated));
    warnings.extend(recorded(run).into_iter().map(Warning::Recorded));
    let Some(plan) = &run.plan else { return warnings };
    warnings.extend(plan.is_breakdown_of_host().then_some(Warning::HostBreakdown));
    if !run.complete && !run.gave_up {
        let (file, can_resume) = (run.origin.clone(), run.resumes_in.is_some());
        warnings.push(Warning::Unfinished { file, trials: run.trials.len(), can_resume });
    }
    let has_trials = |config: &Config| run.trials.iter().any(|t| t.config == config.name);
    for (check, config) in run.configs.iter().zip(&plan.configs).filter(|c| has_trials(c.1)) {
        let (name, reason) = (check.name.clone(), check.reason.clone().unwrap_or_default());
        warnings.extend(match check.check {
            Check::Same if !config.control => Some(Warning::ChangedNothing { config: name }),
            Check::Unverified => Some(Warning::Unverified { config: name, reason }),
            _ => None,
        });
        let cost = filter_cost(run, config, &plan.configs[0]);
        warnings.extend(cost.map(|cost| Warning::Seccomp { config: config.name.clone(), cost }));
    }
    warnings
}

/// The warnings that the run's reader, its workloads and its machines' states have worded.
fn recorded(run: &Run) -> Vec<String> {
    let mut texts = run.warnings.clone();
    let of_trials = run.trials.iter().flat_map(|trial| &trial.measured.warnings);
    texts.extend(BTreeSet::from_iter(of_trials).into_iter().cloned());
    let Some(plan) = &run.plan else { return texts };
    texts.extend(run.machines.iter().find_map(|on| on.state.as_ref()?.unreported()));
    let guests = run.machines.iter().filter(|on| on.source == Source::Measured);
    let unlike = guests.filter_map(|on| on.state.as_ref()?.unlike_host(on.host.as_ref()?));
    texts.extend(unlike.max_by_key(String::len).map(|how| format!("Here {how}.")));
    if plan.configs.windows(2).any(|pair| pair[0].process.launcher != pair[1].process.launcher) {
        let commands = plan.workloads.iter().filter_map(|spec| {
            if let SpecKind::Command { argv, .. } = &spec.kind { Some(argv) } else { None }
        });
        texts.extend(commands.filter_map(|argv| crate::workload::app::client_warning(argv)));
    }
    texts
}

/// The rows of a finished run that are wider than its `--precision`.
pub fn imprecise(run: &Run, report: &Report) -> Option<Warning> {
    let asked = run.plan.as_ref()?.precision.filter(|_| run.complete)?;
    let main = report.comparisons.iter().filter(|row| row.main);
    let wide = main.filter(|row| row.estimate().margin(0.05).is_none_or(|margin| margin > asked));
    let rows = Vec::from_iter(wide.cloned());
    let settled = rows.iter().all(|row| run.has_settled(&row.workload, &row.config));
    (!rows.is_empty()).then_some(Warning::Imprecise { asked, rows, settled })
}

/// A seccomp filter costs time of its own, which must not be mistaken for a CPU mitigation's.
fn filter_cost(run: &Run, config: &Config, baseline: &Config) -> Option<FilterCost> {
    let kind = config.process.launcher.switches.get("seccomp");
    let kind = kind.filter(|_| baseline.process.launcher.switches.get("seccomp").is_none())?;
    let thread = |config: &Config| {
        Some(&run.machines.get(*run.seen.get(&config.name)?)?.state.as_ref()?.thread)
    };
    let controls = |config| thread(config).map(|it| (it.ssbd(), it.indirect_branch_restricted()));
    let mut unfiltered = config.process.clone();
    unfiltered.launcher.switches.remove("seccomp");
    let only_filter = unfiltered == baseline.process && config.machine == baseline.machine;
    Some(match controls(config) == controls(baseline) {
        _ if thread(baseline).is_some_and(|it| it.seccomp == Some(2)) => FilterCost::SecondFilter,
        true if only_filter => FilterCost::FilterAlone,
        false if only_filter && kind == "on" => FilterCost::WithTiedMitigations,
        _ => FilterCost::WithOtherChanges,
    })
}

pub fn noise(runs: &[&Run]) -> Vec<Warning> {
    let is_fleet = runs.iter().any(|run| machine_name(run) != machine_name(runs[0]));
    let disturbed = |share: fn(&Run) -> Option<f64>| {
        let largest = runs.iter().filter_map(|run| share(run)).reduce(f64::max)?;
        let affected = runs.iter().filter(|run| is_fleet && share(run).is_some());
        Some((largest, distinct(affected.map(|run| machine_name(run)))))
    };
    let steal = disturbed(noise::steal).map(|(share, machines)| Warning::Steal { share, machines });
    let busy = disturbed(noise::foreign).map(|(share, machines)| Warning::Busy { share, machines });
    steal.into_iter().chain(busy).collect()
}
