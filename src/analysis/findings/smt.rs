//! What qualifies a figure about sibling threads.

use super::if_any;
use crate::analysis::Warning;
use crate::analysis::series::Group;
use crate::plan::Config;
use crate::workload::Spec;

const APPROXIMATION: &str = "one-thread-per-core";

pub fn about(group: &Group) -> Vec<Warning> {
    let plans = || group.members.iter().filter(|it| it.side.is_none()).flat_map(|it| &it.run.plan);
    let measured = group.configs.iter().enumerate().filter_map(|(index, name)| {
        let config = plans().find_map(|plan| plan.config(name))?;
        Some((config, group.states(index).next()?.smt_active))
    });
    let measured: Vec<(&Config, Option<bool>)> = measured.collect();
    let has = |config: &Config, key| config.process.launcher.switches.get(key).is_some();

    let mut warnings = Vec::new();
    for (config, _) in measured.iter().filter(|(config, _)| has(config, APPROXIMATION)) {
        warnings.push(Warning::ApproximatesSmtOff { config: config.name.clone() });
    }
    let sharing = |(config, active): &(&Config, Option<bool>)| {
        let is_guest = config.machine.guest.is_some();
        (*active, has(config, APPROXIMATION), has(config, "core-sched"), is_guest)
    };
    // A guest has no siblings whatever its host has, and is compared with it for other reasons.
    let differs = |other| {
        let (first, other) = (sharing(&measured[0]), sharing(other));
        first != other && first.3 == other.3
    };
    let is_alone = |spec: &&&Spec| {
        let uses_all =
            spec.builtin().is_some_and(|(_, args)| args.optional("cores") == Some("all"));
        spec.copies.is_none() && !uses_all
    };
    let mut alone = Vec::from_iter(group.specs.values().filter(is_alone).map(|spec| &spec.name));
    alone.sort_unstable();
    if measured.iter().any(differs) {
        warnings.extend(if_any(alone, |workloads| Warning::NotSaturated { workloads }));
    }
    warnings
}
