//! Sorts a group's trials by workload, metric and configuration.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::record::{Column, Run, Source, Trial};
use crate::stats::{mean, trimmed_mean};
use crate::workload::{Better, Clock, Series};

/// One trial's value.
#[derive(Debug, Clone, Copy)]
pub struct Observation {
    /// The mean of the middle half of its samples.
    pub value: f64,
    /// The mean of all its samples, stalls included.
    pub mean: f64,
    /// Seconds into the run, or NaN when unknown. An import can have millions of these.
    pub at: f32,
    pub block: Option<u32>,
    /// An index into the group's members.
    pub member: u32,
}

pub fn values(observations: &[Observation]) -> Vec<f64> {
    observations.iter().map(|observation| observation.value).collect()
}

pub fn means(observations: &[Observation]) -> Vec<f64> {
    observations.iter().map(|observation| observation.mean).collect()
}

/// The trials of one metric under one configuration.
#[derive(Default)]
pub struct Trials<'a> {
    pub observations: Vec<Observation>,
    pub series: Vec<&'a Series>,
    pub clock: Option<&'a Clock>,
    /// More than one when a side of a `compare` mixes kinds of figure.
    pub sources: Vec<Source>,
    /// The last of these trials, and its run. An import has none.
    pub last: Option<(&'a Run, &'a Trial)>,
}

impl Trials<'_> {
    pub fn samples(&self) -> Vec<f64> {
        self.series.iter().flat_map(|series| &series.samples).copied().collect()
    }

    pub fn values(&self) -> Vec<f64> {
        values(&self.observations)
    }
}

/// One metric of one workload.
#[derive(Default)]
pub struct Metric<'a> {
    pub workload: &'a str,
    /// In a `compare`: the configuration inside the runs, unless it is their baseline.
    pub under: Option<&'a str>,
    pub name: &'a str,
    pub unit: &'a str,
    /// `None` if neither the file, the user nor the name and unit say which way is better.
    pub better: Option<Better>,
    /// Only the workload's name says which way is better.
    pub is_directed_by_workload: bool,
    /// This metric leads the report on its workload.
    pub main: bool,
    /// `--fail-above` judges this metric, as it does every main one.
    pub gated: bool,
    /// By the configuration's index in the group.
    pub by_config: BTreeMap<usize, Trials<'a>>,
}

impl Metric<'_> {
    /// The workload's name in the report.
    pub fn label(&self) -> String {
        match self.under {
            Some(config) => format!("{} under {config}", self.workload),
            None => self.workload.to_owned(),
        }
    }
}

/// The values that a fact, such as a program's version, had under each configuration.
pub type FactValues<'a> = BTreeMap<usize, BTreeSet<&'a str>>;
/// By the fact's name, then by workload.
pub type Facts<'a> = BTreeMap<&'a str, BTreeMap<&'a str, FactValues<'a>>>;

/// Where a trial goes: the index of a configuration in the group, and [`Metric::under`].
pub type Slot<'a> = (usize, Option<&'a str>);

#[derive(Default)]
pub struct Sorter<'a> {
    /// Each workload's metrics, in the order of the report.
    workloads: Vec<Vec<Metric<'a>>>,
    workload_index: HashMap<&'a str, usize>,
    metric_index: HashMap<(usize, Option<&'a str>, &'a str, &'a str), usize>,
    facts: Facts<'a>,
}

impl<'a> Sorter<'a> {
    /// Adds the trials of `run`, and its `columns`, whose (configuration, machine) has a slot.
    pub fn add(
        &mut self,
        run: &'a Run,
        columns: &[&'a Column],
        member: u32,
        slots: &HashMap<(&str, usize), Slot<'a>>,
    ) {
        // Trials come in random order, and the report is in the plan's.
        for spec in run.plan.iter().flat_map(|plan| &plan.workloads) {
            self.workload(&spec.name);
        }
        for trial in &run.trials {
            let Some(&slot) = slots.get(&(&trial.config, trial.machine)) else { continue };
            let (measured, source) = (&trial.measured, run.machines[trial.machine].source);
            let (at, block) = (trial.at.map_or(f32::NAN, |at| at as f32), trial.block);
            self.add_facts(&trial.workload, &measured.facts, slot);
            for series in measured.metrics.iter().filter(|series| !series.samples.is_empty()) {
                let trials = self.add_series(&trial.workload, series, slot, source);
                let (value, mean) = (trimmed_mean(&series.samples), mean(&series.samples));
                trials.observations.push(Observation { value, mean, at, block, member });
                trials.last = Some((run, trial));
                trials.clock = trials.clock.or(measured.clock.as_ref());
            }
        }
        for column in columns.iter().filter(|column| !column.series.samples.is_empty()) {
            let Some(&slot) = slots.get(&(&column.config, column.machine)) else { continue };
            let source = run.machines[column.machine].source;
            self.add_facts(&column.workload, &column.facts, slot);
            let trials = self.add_series(&column.workload, &column.series, slot, source);
            for (index, &value) in column.series.samples.iter().enumerate() {
                let at = column.times.get(index).copied().unwrap_or(f32::NAN);
                let block = column.blocks.get(index).copied();
                let mean = column.means.get(index).copied().unwrap_or(value);
                trials.observations.push(Observation { value, mean, at, block, member });
            }
        }
    }

    pub fn finish(mut self) -> (Vec<Metric<'a>>, Facts<'a>) {
        self.workloads.iter_mut().for_each(|metrics| metrics.sort_by_key(|metric| metric.under));
        (self.workloads.into_iter().flatten().collect(), self.facts)
    }

    fn workload(&mut self, name: &'a str) -> usize {
        let index = *self.workload_index.entry(name).or_insert(self.workloads.len());
        self.workloads.resize_with(self.workload_index.len(), Vec::new);
        index
    }

    fn add_series(
        &mut self,
        workload: &'a str,
        series: &'a Series,
        (config, under): Slot<'a>,
        source: Source,
    ) -> &mut Trials<'a> {
        let (position, name, unit) = (self.workload(workload), &*series.name, &*series.unit);
        let metrics = &mut self.workloads[position];
        let key = (position, under, name, unit);
        let index = *self.metric_index.entry(key).or_insert(metrics.len());
        if index == metrics.len() {
            metrics.push(Metric { workload, under, name, unit, ..Metric::default() });
        }
        let metric = &mut metrics[index];
        metric.better = metric.better.or(series.better);
        let trials = metric.by_config.entry(config).or_default();
        trials.series.push(series);
        if !trials.sources.contains(&source) {
            trials.sources.push(source);
        }
        trials
    }

    fn add_facts(&mut self, workload: &'a str, facts: &'a BTreeMap<String, String>, slot: Slot) {
        let (config, None) = slot else { return };
        for (name, value) in facts {
            let by_config = self.facts.entry(name).or_default().entry(workload).or_default();
            by_config.entry(config).or_default().insert(value);
        }
    }
}
