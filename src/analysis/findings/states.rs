//! The state of each configuration, side by side.

use std::collections::BTreeSet;

use crate::analysis::series::{FactValues, Group, Replicate};
use crate::analysis::{StateRow, StateTable};
use crate::base::text::{listed, on_off};
use crate::record::{Check, ConfigCheck, Machine};
use crate::state::State;
use crate::target::vm::UNUSED_BY_PROBES;
use crate::workload::SpecKind;

type ReadItem = fn(&State) -> Option<String>;

const MITIGATION_ITEMS: [(&str, ReadItem); 4] = [
    ("active mitigations", |state| active(state, false)),
    ("microcode", |state| state.cpu.microcode.clone()),
    ("kernel", |state| state.kernel.clone()),
    ("boot parameters", |state| {
        Some(state.cmdline.as_ref()?.replace(UNUSED_BY_PROBES, "initcall_blacklist=..."))
    }),
];

const OTHER_ITEMS: [(&str, ReadItem); 8] = [
    ("CPU", |state| state.cpu.title()),
    ("CPUs", |state| state.cpu.count.map(|count| count.to_string())),
    ("SMT", |state| on_off(state.smt_active).or(state.smt.clone())),
    ("PCID", |state| {
        on_off(state.flag("pcid").filter(|_| state.arch.as_deref() == Some("x86_64")))
    }),
    ("governor", |state| state.governor.clone()),
    ("turbo", |state| on_off(state.turbo)),
    ("hypervisor", |state| state.hypervisor.clone()),
    ("seccomp filters", |state| {
        state.thread.seccomp_filters.or(state.thread.seccomp).map(|count| count.to_string())
    }),
];

fn active(state: &State, runs_guests: bool) -> Option<String> {
    let active = state.active_for(runs_guests);
    (!state.vulnerabilities.is_empty())
        .then(|| if active.is_empty() { "none".to_owned() } else { active.join(", ") })
}

struct TableBuilder<'a> {
    group: &'a Group<'a>,
    /// The configurations that have trials.
    measured: Vec<usize>,
    rows: Vec<StateRow>,
}

pub fn table(group: &Group) -> Option<StateTable> {
    let measured = (0..group.configs.len()).filter(|&config| !group.machines[config].is_empty());
    let mut table = TableBuilder { group, measured: measured.collect(), rows: Vec::new() };
    table.add_states();
    table.add_facts();
    if group.replicate == Replicate::Run {
        table.add_parameters();
    }
    let configs = table.measured.iter().map(|&config| group.configs[config].to_owned()).collect();
    (!table.rows.is_empty()).then(|| StateTable {
        machine: group.name.clone(),
        configs,
        rows: table.rows,
        states: table.measured.iter().map(|&config| group.states(config).next().cloned()).collect(),
    })
}

impl TableBuilder<'_> {
    /// `of` gives the values found under a configuration. An unknown value is not a difference.
    fn add(&mut self, item: &str, mitigation: bool, of: impl Fn(usize) -> BTreeSet<String>) {
        let found: Vec<Vec<String>> =
            self.measured.iter().map(|&config| Vec::from_iter(of(config))).collect();
        let mut known = found.iter().filter(|values| !values.is_empty());
        let Some(first) = known.next() else { return };
        let differs = known.any(|values| values != first);
        let values =
            found.iter().map(|values| (!values.is_empty()).then(|| listed(values, 3))).collect();
        self.rows.push(StateRow { item: item.to_owned(), mitigation, values, differs });
    }

    fn add_of_machines(
        &mut self,
        item: &str,
        mitigation: bool,
        read: impl Fn(&Machine) -> Option<String>,
    ) {
        let machines = &self.group.machines;
        self.add(item, mitigation, |config| {
            machines[config].iter().filter_map(|machine| read(machine)).collect()
        });
    }

    fn add_states(&mut self) {
        let machines = &self.group.machines;
        let states = || machines.iter().flatten().filter_map(|machine| machine.state.as_ref());
        for (item, read) in MITIGATION_ITEMS {
            self.add_of_machines(item, true, |machine| read(machine.state.as_ref()?));
        }
        for file in BTreeSet::from_iter(states().flat_map(|state| state.vulnerabilities.keys())) {
            self.add_of_machines(file, true, |machine| {
                let files = &machine.state.as_ref()?.vulnerabilities;
                let text = files.get(file).map_or("not known to this kernel", String::as_str);
                (!files.is_empty()).then(|| text.to_owned())
            });
        }
        let keys = states().flat_map(|state| state.switches.keys()).filter(|key| *key != "smt");
        for key in BTreeSet::from_iter(keys) {
            self.add_of_machines(key, true, |on| on.state.as_ref()?.switches.get(key).cloned());
        }
        let for_guests: ReadItem = |host| active(host, true);
        for (item, read) in [(MITIGATION_ITEMS[0].0, for_guests), MITIGATION_ITEMS[2]] {
            self.add_of_machines(&format!("host's {item}"), true, |machine| {
                read(machine.host.as_ref()?)
            });
        }
        for (item, read) in OTHER_ITEMS {
            self.add_of_machines(item, false, |machine| read(machine.state.as_ref()?));
        }
    }

    /// A fact on which all workloads agree is one row.
    fn add_facts(&mut self) {
        for (name, workloads) in &self.group.facts {
            let texts = |found: &FactValues, config| -> BTreeSet<String> {
                found.get(&config).into_iter().flatten().map(|text| (*text).to_owned()).collect()
            };
            let of_all = |config| -> BTreeSet<String> {
                workloads.values().flat_map(|found| texts(found, config)).collect()
            };
            if self.measured.iter().all(|&config| of_all(config).len() <= 1) {
                self.add(name, false, of_all);
                continue;
            }
            for (workload, found) in workloads {
                self.add(&format!("{workload}: {name}"), false, |config| texts(found, config));
            }
        }
    }

    fn add_parameters(&mut self) {
        let members = &self.group.members;
        let specs = |side: usize| {
            let members = members.iter().filter(move |member| member.side == Some(side));
            members.flat_map(|member| &member.run.plan).flat_map(|plan| &plan.workloads)
        };
        let names = self.measured.iter().flat_map(|&side| specs(side)).map(|spec| &spec.name);
        for name in BTreeSet::from_iter(names) {
            self.add(&format!("{name}: parameters"), false, |side| {
                let specs = specs(side).filter(|spec| spec.name == *name);
                specs.filter_map(|spec| parameters(&spec.kind)).collect()
            });
            if self.measured.iter().flat_map(|&side| specs(side)).any(|it| it.copies.is_some()) {
                self.add(&format!("{name}: copies"), false, |side| {
                    let specs = specs(side).filter(|spec| spec.name == *name);
                    specs.map(|spec| spec.copies.unwrap_or(1).to_string()).collect()
                });
            }
        }
    }
}

fn parameters(what: &SpecKind) -> Option<String> {
    match what {
        SpecKind::Builtin { params, .. } => (!params.is_empty()).then(|| {
            params.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
        }),
        SpecKind::Command { argv, .. } => Some(crate::base::text::shell_join(argv)),
        SpecKind::Service(service) => serde_json::to_string(service).ok(),
    }
}

/// For the sides of a `compare`: whether each one's recorded state differs from the first's.
pub fn side_checks(group: &Group) -> Vec<ConfigCheck> {
    let same_as_first = |state: &State| {
        let same =
            |first: &State| state.differences(first).is_empty() && state.active() == first.active();
        group.states(0).next().is_some_and(same)
    };
    let check = |(side, name): (usize, &&str)| {
        let (check, reason) = if group.states(side).next().is_none() {
            (Check::Unverified, Some("its files record no state".to_owned()))
        } else if side > 0 && group.states(side).all(same_as_first) {
            (Check::Same, Some(format!("no difference from {} was observed", group.configs[0])))
        } else {
            (Check::Verified, None)
        };
        ConfigCheck { name: (*name).to_owned(), check, reason }
    };
    group.configs.iter().enumerate().map(check).collect()
}
