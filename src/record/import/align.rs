//! Makes files that were written apart fit together.

use std::collections::HashMap;

use anyhow::Result;

use super::{Loaded, quoted, units};
use crate::base::error::usage;
use crate::record::Run;

/// The runs with each metric in one unit. With `one_thing`, files that each hold a single command
/// or column are taken to be about the same thing, whatever they call it.
pub fn align(mut files: Vec<Loaded>, one_thing: bool) -> Result<Vec<Run>> {
    if one_thing {
        name_alike(&mut files);
    }
    let mut runs: Vec<Run> = files.into_iter().map(|file| file.run).collect();
    if runs.len() > 1 && runs.iter().any(|run| run.plan.is_none()) {
        convert_units(&mut runs)?;
    }
    Ok(runs)
}

fn name_alike(files: &mut [Loaded]) {
    fn only_workload(file: &Loaded) -> Option<&str> {
        let first = &file.run.trials.first()?.workload;
        file.generic_name?;
        file.run.trials.iter().all(|trial| trial.workload == *first).then_some(first)
    }
    let names: Option<Vec<&str>> = files.iter().map(only_workload).collect();
    if names.is_none_or(|names| names.windows(2).all(|pair| pair[0] == pair[1])) {
        return;
    }
    let common = files[0].generic_name.unwrap_or_default();
    for trial in files.iter_mut().flat_map(|file| &mut file.run.trials) {
        trial.workload = common.to_owned();
    }
}

fn convert_units(runs: &mut [Run]) -> Result<()> {
    let mut chosen: HashMap<(String, String), (String, String)> = HashMap::new();
    // Our own runs go first, so that only imports are ever converted.
    let (ours, imports): (Vec<_>, Vec<_>) = runs.iter_mut().partition(|run| run.plan.is_some());
    for run in ours.into_iter().chain(imports) {
        for trial in &mut run.trials {
            for series in trial.measured.metrics.iter_mut().filter(|one| !one.unit.is_empty()) {
                let key = (trial.workload.clone(), series.name.clone());
                let (unit, file) =
                    chosen.entry(key).or_insert_with(|| (series.unit.clone(), run.origin.clone()));
                if *unit == series.unit || run.plan.is_some() {
                    continue;
                }
                let factor = units::factor(&series.unit, unit).ok_or_else(|| {
                    let [name, here, there] =
                        [&trial.workload, &series.unit, &*unit].map(|text| quoted(text));
                    let origin = &run.origin;
                    usage(format!("{name} is in {there} in {file} and in {here} in {origin}"))
                })?;
                series.samples.iter_mut().for_each(|sample| *sample *= factor);
                series.unit.clone_from(unit);
            }
        }
    }
    Ok(())
}
