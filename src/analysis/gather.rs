//! Sorts trials into rows: one for each workload and metric, with a cell for each configuration.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::record::{Run, Source};
use crate::stats::trimmed_mean;
use crate::workload::{Better, Clock, Series};

/// One trial's value.
#[derive(Debug, Clone, Copy)]
pub struct Observation {
    pub value: f64,
    /// NaN when unknown.
    pub at: f32,
    pub block: Option<u32>,
    /// An index into the population's members.
    pub member: u32,
}

#[derive(Default)]
pub struct Cell<'a> {
    pub observations: Vec<Observation>,
    pub series: Vec<&'a Series>,
    pub clock: Option<&'a Clock>,
    /// More than one when a side of a `compare` mixes kinds of figure.
    pub sources: Vec<Source>,
}

impl Cell<'_> {
    pub fn samples(&self) -> Vec<f64> {
        self.series.iter().flat_map(|series| &series.samples).copied().collect()
    }

    pub fn values(&self) -> Vec<f64> {
        self.observations.iter().map(|observation| observation.value).collect()
    }
}

pub struct Row<'a> {
    pub workload: &'a str,
    pub metric: &'a str,
    pub unit: &'a str,
    pub better: Option<Better>,
    pub main: bool,
    /// By the configuration's index in the population.
    pub cells: BTreeMap<usize, Cell<'a>>,
}

#[derive(Default)]
pub struct Rows<'a> {
    rows: Vec<Row<'a>>,
    places: HashMap<(&'a str, &'a str, &'a str), usize>,
    /// Each workload's rank in the report, and whether it has a row yet.
    ranks: HashMap<&'a str, (usize, bool)>,
    /// What else could explain a difference: by the fact's name, then by workload.
    pub facts: BTreeMap<&'a str, BTreeMap<&'a str, Facts<'a>>>,
}

/// The values that a fact had under each configuration.
pub type Facts<'a> = BTreeMap<usize, BTreeSet<&'a str>>;

impl<'a> Rows<'a> {
    /// Takes the trials of `run` for which `place(configuration, machine)` gives a cell.
    pub fn add(
        &mut self,
        run: &'a Run,
        member: usize,
        place: impl Fn(&str, usize) -> Option<usize>,
    ) {
        let member = member as u32;
        // Trials come in random order, and the report is in the plan's.
        for spec in run.plan.iter().flat_map(|plan| &plan.workloads) {
            self.rank(&spec.name);
        }
        for trial in &run.trials {
            let Some(config) = place(&trial.config, trial.machine) else { continue };
            self.note_facts(&trial.workload, &trial.measured.facts, config);
            for series in trial.measured.metrics.iter().filter(|series| !series.samples.is_empty())
            {
                let cell =
                    self.cell(&trial.workload, series, config, run.machines[trial.machine].source);
                let at = trial.at.map_or(f32::NAN, |at| at as f32);
                cell.observations.push(Observation {
                    value: trimmed_mean(&series.samples),
                    at,
                    block: trial.block,
                    member,
                });
                cell.clock = cell.clock.or(trial.measured.clock.as_ref());
            }
        }
        for column in run.columns.iter().filter(|column| !column.series.samples.is_empty()) {
            let Some(config) = place(&column.config, column.machine) else { continue };
            self.note_facts(&column.workload, &column.facts, config);
            let cell = self.cell(
                &column.workload,
                &column.series,
                config,
                run.machines[column.machine].source,
            );
            let observation = |(index, &value)| Observation {
                value,
                at: f32::NAN,
                block: column.blocks.get::<usize>(index).copied(),
                member,
            };
            cell.observations.extend(column.series.samples.iter().enumerate().map(observation));
        }
    }

    fn rank(&mut self, workload: &'a str) -> &mut (usize, bool) {
        let next = self.ranks.len();
        self.ranks.entry(workload).or_insert((next, false))
    }

    fn cell(
        &mut self,
        workload: &'a str,
        series: &'a Series,
        config: usize,
        source: Source,
    ) -> &mut Cell<'a> {
        let next = self.rows.len();
        let index = *self.places.entry((workload, &series.name, &series.unit)).or_insert(next);
        if index == next {
            let main = !std::mem::replace(&mut self.rank(workload).1, true);
            self.rows.push(Row {
                workload,
                metric: &series.name,
                unit: &series.unit,
                better: None,
                main,
                cells: BTreeMap::new(),
            });
        }
        let row = &mut self.rows[index];
        row.better = row.better.or(series.better);
        let cell = row.cells.entry(config).or_default();
        cell.series.push(series);
        if !cell.sources.contains(&source) {
            cell.sources.push(source);
        }
        cell
    }

    fn note_facts(
        &mut self,
        workload: &'a str,
        facts: &'a BTreeMap<String, String>,
        config: usize,
    ) {
        for (name, value) in facts {
            self.facts
                .entry(name)
                .or_default()
                .entry(workload)
                .or_default()
                .entry(config)
                .or_default()
                .insert(value);
        }
    }

    /// By workload, and within one in the order that its metrics came.
    pub fn sorted(&self) -> Vec<&Row<'a>> {
        let mut rows: Vec<&Row> = self.rows.iter().collect();
        rows.sort_by_key(|row| self.ranks.get(row.workload).map(|(rank, _)| *rank));
        rows
    }
}
