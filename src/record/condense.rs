//! Drops the detail of a run that a report on very many runs does not need, to save memory.

use std::collections::HashMap;

use super::{Column, Run, Trial};
use crate::stats::{mean, trimmed_mean};
use crate::workload::Series;

impl Run {
    /// Keeps the first trial of each workload and configuration whole, for its facts, and reduces
    /// the others to their value and their mean. Every change and confidence interval stays the
    /// same.
    pub fn condense(&mut self) {
        // A breakdown needs whole trials, and the message about an unfinished run counts them.
        if !self.complete || self.plan.as_ref().is_none_or(|plan| plan.is_breakdown()) {
            return;
        }
        let all = std::mem::take(&mut self.trials);
        let (mut firsts, mut columns) = (HashMap::new(), HashMap::new());
        for (index, trial) in all.iter().enumerate() {
            let key = (&trial.workload, &trial.config, trial.machine);
            let first = *firsts.entry(key).or_insert(self.trials.len());
            let adds_nothing = |first: &&mut Trial| {
                let [first, own] = [&first.measured, &trial.measured];
                // The last trial says how long the run took.
                (&first.facts, &first.warnings) == (&own.facts, &own.warnings)
                    && index + 1 < all.len()
            };
            let (Some(first), Some(block)) =
                (self.trials.get_mut(first).filter(adds_nothing), trial.block)
            else {
                self.trials.push(trial.clone());
                continue;
            };
            if let Some(noise) = trial.noise {
                let sum = first.noise.get_or_insert_default();
                (sum.total, sum.steal, sum.foreign) =
                    (sum.total + noise.total, sum.steal + noise.steal, sum.foreign + noise.foreign);
            }
            for series in trial.measured.metrics.iter().filter(|it| !it.samples.is_empty()) {
                let place =
                    *columns.entry((key, &series.name, &series.unit)).or_insert(self.columns.len());
                if place == self.columns.len() {
                    self.columns.push(empty_column(trial, series));
                }
                let column = &mut self.columns[place];
                column.series.samples.push(trimmed_mean(&series.samples));
                column.means.push(mean(&series.samples));
                column.times.push(trial.at.map_or(f32::NAN, |at| at as f32));
                column.blocks.push(block);
            }
        }
        self.trials.shrink_to_fit();
        // A clone has no spare capacity, and leaves none of it between other allocations.
        self.columns = self.columns.clone();
    }
}

fn empty_column(trial: &Trial, series: &Series) -> Column {
    let Series { name, unit, better, .. } = series;
    Column {
        workload: trial.workload.clone(),
        config: trial.config.clone(),
        machine: trial.machine,
        series: Series {
            name: name.clone(),
            unit: unit.clone(),
            better: *better,
            samples: Vec::new(),
            histogram: Vec::new(),
        },
        blocks: Vec::new(),
        means: Vec::new(),
        times: Vec::new(),
        facts: Default::default(),
    }
}
