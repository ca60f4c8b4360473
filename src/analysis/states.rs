//! The state of each configuration, side by side.

use std::collections::BTreeSet;

use super::population::Population;
use super::{StateRow, StateTable};
use crate::base::text::listed;
use crate::record::{Check, ConfigCheck, Machine};
use crate::state::State;
use crate::workload::What;

type Read = fn(&State) -> Option<String>;

fn on_off(on: Option<bool>) -> Option<String> {
    on.map(|on| if on { "on" } else { "off" }.to_owned())
}

const MITIGATION_ITEMS: [(&str, Read); 4] = [
    ("active mitigations", |state| {
        let active = state.active();
        (!state.vulnerabilities.is_empty())
            .then(|| if active.is_empty() { "none".to_owned() } else { active.join(", ") })
    }),
    ("microcode", |state| state.cpu.microcode.clone()),
    ("kernel", |state| state.kernel.clone()),
    ("boot parameters", |state| state.cmdline.clone()),
];

const OTHER_ITEMS: [(&str, Read); 7] = [
    ("CPU", |state| state.cpu.title()),
    ("CPUs", |state| state.cpu.count.map(|count| count.to_string())),
    ("SMT", |state| on_off(state.smt_active).or(state.smt.clone())),
    ("PCID", |state| {
        on_off(state.flag("pcid").filter(|_| state.arch.as_deref() == Some("x86_64")))
    }),
    ("governor", |state| state.governor.clone()),
    ("hypervisor", |state| state.hypervisor.clone()),
    ("seccomp filters", |state| {
        state.thread.seccomp_filters.or(state.thread.seccomp).map(|count| count.to_string())
    }),
];

pub fn table(population: &Population) -> Option<StateTable> {
    let measured: Vec<usize> = (0..population.configs.len())
        .filter(|&config| !population.machines[config].is_empty())
        .collect();
    let mut rows = Vec::new();
    let mut add = |item: String, mitigation: bool, of: &dyn Fn(usize) -> BTreeSet<String>| {
        let cell = |&config: &usize| {
            Some(Vec::from_iter(of(config)))
                .filter(|found| !found.is_empty())
                .map(|found| listed(&found, 3))
        };
        let values: Vec<Option<String>> = measured.iter().map(cell).collect();
        if values.iter().any(Option::is_some) {
            rows.push(StateRow {
                item,
                mitigation,
                differs: values.iter().any(|value| *value != values[0]),
                values,
            });
        }
    };
    let each = |config: usize, read: &dyn Fn(&Machine) -> Option<String>| {
        population.machines[config].iter().filter_map(|machine| read(machine)).collect()
    };
    let states =
        || population.machines.iter().flatten().filter_map(|machine| machine.state.as_ref());
    for (item, read) in MITIGATION_ITEMS {
        add(item.to_owned(), true, &|config| {
            each(config, &|machine| read(machine.state.as_ref()?))
        });
    }
    for file in states().flat_map(|state| state.vulnerabilities.keys()).collect::<BTreeSet<_>>() {
        add(file.clone(), true, &|config| {
            each(config, &|machine| machine.state.as_ref()?.vulnerabilities.get(file).cloned())
        });
    }
    for key in states()
        .flat_map(|state| state.switches.keys())
        .filter(|key| *key != "smt")
        .collect::<BTreeSet<_>>()
    {
        add(key.clone(), true, &|config| {
            each(config, &|machine| machine.state.as_ref()?.switches.get(key).cloned())
        });
    }
    for (item, read) in [MITIGATION_ITEMS[0], MITIGATION_ITEMS[2]] {
        add(format!("host's {item}"), true, &|config| {
            each(config, &|machine| read(machine.host.as_ref()?))
        });
    }
    for (item, read) in OTHER_ITEMS {
        add(item.to_owned(), false, &|config| {
            each(config, &|machine| read(machine.state.as_ref()?))
        });
    }
    for (item, found) in &population.rows.facts {
        add(item.clone(), false, &|config| {
            found.get(&config).into_iter().flatten().map(|value| (*value).to_owned()).collect()
        });
    }
    if population.unit == super::population::Unit::Run {
        let plans = |side: usize| {
            population
                .members
                .iter()
                .filter(move |m| m.side == side)
                .filter_map(|m| m.run.plan.as_ref())
        };
        let typed = |side| {
            plans(side).flat_map(|plan| &plan.workloads).map(|spec| (&spec.name, &spec.what))
        };
        add("workloads".to_owned(), false, &|side| {
            plans(side)
                .map(|plan| {
                    listed(&Vec::from_iter(plan.workloads.iter().map(|spec| &spec.name)), 12)
                })
                .collect()
        });
        for name in measured
            .iter()
            .flat_map(|&side| typed(side))
            .map(|(name, _)| name)
            .collect::<BTreeSet<_>>()
        {
            add(format!("{name}: parameters"), false, &|side| {
                typed(side)
                    .filter(|(own, _)| *own == name)
                    .filter_map(|(_, what)| parameters(what))
                    .collect()
            });
        }
    }
    let configs = measured.iter().map(|&config| population.configs[config].to_owned()).collect();
    (!rows.is_empty()).then(|| StateTable { machine: population.name.clone(), configs, rows })
}

fn parameters(what: &What) -> Option<String> {
    match what {
        What::Builtin { params, .. } => (!params.is_empty()).then(|| {
            params.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
        }),
        What::Command { argv, .. } => Some(crate::base::text::shell_join(argv)),
        What::Service(service) => serde_json::to_string(service).ok(),
    }
}

/// For the sides of a `compare`: whether the recorded mitigation state tells each from the first.
pub fn checks(population: &Population) -> Vec<ConfigCheck> {
    let states =
        |side: usize| population.machines[side].iter().filter_map(|machine| machine.state.as_ref());
    let check = |(side, name): (usize, &&str)| {
        let (check, reason) = match (states(0).next(), states(side).next()) {
            (_, None) => (Check::Unverified, Some("its files record no state".to_owned())),
            (Some(first), Some(_))
                if side > 0
                    && states(side).all(|state| {
                        state.differences(first).is_empty() && state.active() == first.active()
                    }) =>
            {
                (
                    Check::Same,
                    Some(format!("no difference from {} was observed", population.configs[0])),
                )
            }
            _ => (Check::Verified, None),
        };
        ConfigCheck { name: (*name).to_owned(), check, reason }
    };
    population.configs.iter().enumerate().map(check).collect()
}
