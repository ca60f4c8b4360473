//! The only reader of a run's trials. It sorts them into series that keep their unit and direction,
//! decides which may be pooled, and says what counts as one replicate among them.

mod arm;
mod main_metric;
mod metrics;
pub mod noise;
mod sides;

use std::collections::{BTreeMap, HashMap, HashSet};

pub use arm::Arm;
pub use metrics::{FactValues, Metric, Observation, Trials, means, values};
pub use sides::by_side;

use super::Options;
use crate::base::collections::grouped;
use crate::base::text::counted;
use crate::plan::Config;
use crate::record::{Check, Column, Machine, Run};
use crate::state::State;
use crate::workload::metrics::direction;
use crate::workload::{Better, Spec};

/// Trials that are analysed together. The report calls a group a `machine`.
#[derive(Default)]
pub struct Group<'a> {
    pub name: String,
    pub replicate: Replicate,
    pub members: Vec<Member<'a>>,
    /// The first is the baseline, unless another is asked for. In a `compare`, the sides.
    pub configs: Vec<&'a str>,
    /// For each configuration, the states that it was measured in.
    pub machines: Vec<Vec<&'a Machine>>,
    /// By workload, and within one in the order recorded.
    pub metrics: Vec<Metric<'a>>,
    pub facts: metrics::Facts<'a>,
    /// The definitions of its workloads, by name. An import has none.
    pub specs: HashMap<&'a str, &'a Spec>,
    /// In a `compare`: each side's runs, even those with no trials.
    pub sides: Vec<Vec<&'a Run>>,
    /// In a `compare`: (side, configuration) for each that no other side has.
    pub unmatched: Vec<(usize, &'a str)>,
}

/// What varies independently, and is therefore what an interval counts.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Replicate {
    #[default]
    Trial,
    /// Several machines that are alike.
    Machine,
    /// Runs that were not interleaved with each other.
    Run,
}

/// One machine's part of one run.
pub struct Member<'a> {
    pub run: &'a Run,
    pub machine: &'a str,
    /// The side that it is on, in a `compare`.
    pub side: Option<usize>,
    /// The (configuration, index into the run's machines) pairs whose trials it contributes.
    selection: Vec<(&'a str, usize)>,
    /// The run's columns that are of this machine. A table can hold thousands of others.
    columns: Vec<&'a Column>,
    /// In a `compare`: the configuration that stands for its side.
    pub primary: Option<&'a str>,
}

impl<'a> Member<'a> {
    /// The machine states that it has for the group's configuration (or side) `name`.
    pub fn machines(&self, name: &str) -> Vec<&'a Machine> {
        let wanted = self.primary.unwrap_or(name);
        let selected = self.selection.iter().filter(move |(config, _)| *config == wanted);
        selected.map(|(_, machine)| &self.run.machines[*machine]).collect()
    }
}

/// A run of spectax is one member, even with a host's and a guest's figures in it. An imported
/// file has one for each machine. A configuration that did not take effect is left out.
fn members(run: &Run) -> Vec<Member<'_>> {
    let usable = run.configs.iter().filter(|config| config.check < Check::Mismatch);
    let ranks: HashMap<&str, usize> = usable.map(|config| &*config.name).zip(0..).collect();
    let of_trials = run.trials.iter().map(|trial| (&*trial.config, trial.machine));
    let ranked: BTreeMap<_, _> = of_trials
        .chain(run.columns.iter().map(|column| (&*column.config, column.machine)))
        .filter_map(|(config, machine)| Some(((ranks.get(config)?, machine), (config, machine))))
        .collect();
    let name = |machine: usize| run.machines[machine].name.as_str();
    let key = |machine: usize| run.plan.is_none().then(|| name(machine));
    let mut columns: HashMap<_, Vec<&Column>> = HashMap::new();
    run.columns.iter().for_each(|it| columns.entry(key(it.machine)).or_default().push(it));
    grouped(ranked.into_values(), |&(_, machine)| key(machine))
        .into_iter()
        .map(|selection| Member {
            run,
            machine: name(selection[0].1),
            side: None,
            columns: columns.remove(&key(selection[0].1)).unwrap_or_default(),
            selection,
            primary: None,
        })
        .collect()
}

/// Equal for machines with the same CPU model and mitigations. Unknown ones match only by name.
fn hardware_key(member: &Member) -> String {
    let Machine { source, name, state, host } = &member.run.machines[member.selection[0].1];
    match state {
        Some(state @ State { cpu, vulnerabilities, .. })
            if cpu.name.is_some() && !vulnerabilities.is_empty() =>
        {
            let model = (&cpu.name, &cpu.family, &cpu.model);
            let host = host.as_ref().map(|host| &host.vulnerabilities);
            format!("{:?}", (source, model, vulnerabilities, state.active(), host))
        }
        _ => format!("{:?}", (source, name)),
    }
}

/// Runs are pooled only if each name means the same configuration or workload in both.
fn names_agree(a: &Run, b: &Run) -> bool {
    let (Some(ours), Some(theirs)) = (&a.plan, &b.plan) else { return true };
    let same = |a: &Config, b: &Config| (&a.machine, &a.process) == (&b.machine, &b.process);
    ours.configs.iter().all(|a| theirs.config(&a.name).is_none_or(|b| same(a, b)))
        && ours
            .workloads
            .iter()
            .all(|a| theirs.workloads.iter().all(|b| a.name != b.name || a.kind == b.kind))
}

/// A table of unnamed figures may say what they are at the end of its row's or its file's name, as in
/// `read latency` or `unpack-seconds`. A name such as `speed test` says nothing of it.
fn direction_of_workload(metric: &Metric) -> Option<Better> {
    let last = metric.workload.rsplit([' ', '-']).next().filter(|_| metric.name == "value")?;
    direction(metric.workload, metric.unit).filter(|it| direction(last, "") == Some(*it))
}

impl<'a> Group<'a> {
    fn new(sides: &[&'a str], members: Vec<Member<'a>>, options: &Options) -> Self {
        let (mut group, mut sorter) = (Self::default(), metrics::Sorter::default());
        for side in sides {
            group.config_index(side);
        }
        for (number, member) in (0..).zip(&members) {
            // A baseline that failed keeps its place, so that no other silently becomes the baseline.
            let plan = member.run.plan.iter().filter(|_| member.side.is_none());
            for config in plan.flat_map(|plan| &plan.configs) {
                group.config_index(&config.name);
            }
            let mut slots = HashMap::new();
            for &(config, machine) in &member.selection {
                let index = member.side.unwrap_or_else(|| group.config_index(config));
                let under =
                    member.primary.is_some_and(|primary| primary != config).then_some(config);
                slots.insert((config, machine), (index, under));
                if under.is_none() {
                    group.machines[index].push(&member.run.machines[machine]);
                }
            }
            sorter.add(member.run, &member.columns, number, &slots);
            let specs = member.run.plan.iter().flat_map(|plan| &plan.workloads);
            group.specs.extend(specs.map(|spec| (spec.name.as_str(), spec)));
        }
        let (mut metrics, facts) = sorter.finish();
        let is_busy =
            members.iter().any(|it| noise::foreign(it.run).or(noise::steal(it.run)).is_some());
        for same in metrics.chunk_by_mut(|a, b| (a.workload, a.under) == (b.workload, b.under)) {
            main_metric::choose(
                same,
                group.specs.get(same[0].workload).copied(),
                options.main.as_deref(),
                is_busy,
            );
        }
        for metric in &mut metrics {
            let by_name = || direction(metric.name, metric.unit);
            metric.better = metric.better.or(options.better).or_else(by_name);
            if metric.better.is_none() && group.specs.is_empty() {
                metric.better = direction_of_workload(metric);
                metric.is_directed_by_workload = metric.better.is_some();
            }
        }
        Self { members, metrics, facts, ..group }
    }

    fn config_index(&mut self, name: &'a str) -> usize {
        self.position(name).unwrap_or_else(|| {
            self.configs.push(name);
            self.machines.push(Vec::new());
            self.configs.len() - 1
        })
    }

    /// The index of a configuration, or in a `compare` of a side.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.configs.iter().position(|known| *known == name)
    }

    /// The names of its machines, each once.
    pub fn machine_names(&self) -> Vec<&'a str> {
        let mut seen = HashSet::new();
        self.members.iter().map(|member| member.machine).filter(|name| seen.insert(*name)).collect()
    }

    /// The states that were observed under a configuration.
    pub fn states(&self, config: usize) -> impl Iterator<Item = &'a State> {
        self.machines[config].iter().filter_map(|machine| machine.state.as_ref())
    }

    pub fn main_metrics(&self) -> impl Iterator<Item = &Metric<'a>> {
        self.metrics.iter().filter(|metric| metric.main)
    }

    /// Whether it holds more than one of measured, emulated and imported figures.
    pub fn mixes_sources(&self) -> bool {
        let mut sources = self.machines.iter().flatten().map(|machine| machine.source);
        sources.next().is_some_and(|first| sources.any(|other| other != first))
    }

    /// Splits `trials` by machine, and in a `compare` also by run. The key is the machine's name
    /// and the run's number.
    pub fn split(&self, trials: &Trials) -> BTreeMap<(&'a str, u32), Vec<Observation>> {
        let mut parts: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for observations in trials.observations.chunk_by(|a, b| a.member == b.member) {
            let member = observations[0].member;
            let run = if self.replicate == Replicate::Run { member } else { 0 };
            let machine = self.members[member as usize].machine;
            parts.entry((machine, run)).or_default().extend(observations);
        }
        parts
    }
}

/// The groups of a report: one for each set of machines that are alike.
pub fn by_machine<'a>(runs: &[&'a Run], options: &Options) -> Vec<Group<'a>> {
    let mut pools: Vec<Vec<Member>> = Vec::new();
    let mut by_hardware: HashMap<String, Vec<usize>> = HashMap::new();
    for member in runs.iter().flat_map(|run| members(run)) {
        let alike = by_hardware.entry(hardware_key(&member)).or_default();
        match alike.iter().find(|&&pool| names_agree(pools[pool][0].run, member.run)) {
            Some(&pool) => pools[pool].push(member),
            None => {
                alike.push(pools.len());
                pools.push(vec![member]);
            }
        }
    }
    let mut uses: HashMap<String, usize> = HashMap::new();
    let group = |members| {
        let group = Group::new(&[], members, options);
        let mut machines = group.machines.iter().flatten();
        let cpu = machines.find_map(|on| on.state.as_ref()?.cpu.name.as_deref()).unwrap_or("");
        let (name, replicate) = match group.machine_names().as_slice() {
            [only] => ((*only).to_owned(), Replicate::Trial),
            names => (format!("{cpu} ({})", counted(names.len(), "machine")), Replicate::Machine),
        };
        let number = *uses.entry(name.clone()).and_modify(|uses| *uses += 1).or_insert(1);
        let name = if number == 1 { name } else { format!("{name}, group {number}") };
        Group { name, replicate, ..group }
    };
    pools.into_iter().map(group).collect()
}
