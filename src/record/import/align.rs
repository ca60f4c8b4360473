//! Aligns the names and units of files that were written separately, so that they can be compared.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::{Loaded, cpu_counts, quoted, units};
use crate::base::error::usage;
use crate::record::Run;
use crate::workload::Series;

/// Returns the files' runs, with each metric converted to one unit. If `one_thing` is true, files
/// that each hold a single command or column are taken to measure the same workload, whatever they
/// call it.
pub fn align(mut files: Vec<Loaded>, one_thing: bool) -> Result<Vec<Run>> {
    cpu_counts::pair(&mut files, one_thing);
    if one_thing {
        name_alike(&mut files);
        name_by_tool(&mut files);
    }
    let mut runs: Vec<Run> = files.into_iter().map(|file| file.run).collect();
    crate::record::units::unify(&mut runs);
    if runs.len() > 1 && runs.iter().any(|run| !run.columns.is_empty()) {
        convert_units(&mut runs)?;
    }
    Ok(runs)
}

fn name_alike(files: &mut [Loaded]) {
    fn only_workload(file: &Loaded) -> Option<&str> {
        let first = &file.run.columns.first()?.workload;
        file.generic_name?;
        file.run.columns.iter().all(|column| column.workload == *first).then_some(first)
    }
    let names: Option<Vec<&str>> = files.iter().map(only_workload).collect();
    if names.is_none_or(|names| names.windows(2).all(|pair| pair[0] == pair[1])) {
        return;
    }
    let common = files[0].generic_name.unwrap_or_default();
    for column in files.iter_mut().flat_map(|file| &mut file.run.columns) {
        column.workload = common.to_owned();
    }
}

/// Files such as `before.csv` and `after.csv` hold one test, which then takes the name of its tool.
/// If file names repeat, as in `old/read1.csv` and `new/read1.csv`, they name the tests and stay.
fn name_by_tool(files: &mut [Loaded]) {
    let mut stems = HashSet::new();
    if !files.iter().flat_map(|file| &file.named_by_file).all(|(stem, _)| stems.insert(stem)) {
        return;
    }
    for Loaded { run, named_by_file, .. } in files {
        let Some((stem, tool)) = named_by_file else { continue };
        for column in &mut run.columns {
            column.workload = column.workload.replacen(stem.as_str(), tool, 1);
        }
    }
}

/// Converts each imported metric to the unit that spectax's own runs use for it, or else to the
/// unit of the first imported file that gives one.
fn convert_units(runs: &mut [Run]) -> Result<()> {
    let mut chosen: HashMap<(String, String), (String, String)> = HashMap::new();
    let mut choose = |workload: &str, series: &Series, origin: &str| {
        let entry = chosen.entry((workload.to_owned(), series.name.clone()));
        entry.or_insert_with(|| (series.unit.clone(), origin.to_owned())).clone()
    };
    for run in runs.iter() {
        for trial in &run.trials {
            for series in &trial.measured.metrics {
                choose(&trial.workload, series, &run.origin);
            }
        }
    }
    for run in runs.iter() {
        for column in run.columns.iter().filter(|column| !column.series.unit.is_empty()) {
            choose(&column.workload, &column.series, &run.origin);
        }
    }
    for Run { columns, origin, warnings, .. } in runs {
        for column in columns {
            let (unit, file) = choose(&column.workload, &column.series, origin);
            let factor = units::factor(&column.series.unit, &unit).ok_or_else(|| {
                let [name, here, there] =
                    [&column.workload, &column.series.unit, &unit].map(|text| quoted(text));
                usage(format!(
                    "{name} is in {there} in {file} and in {here} in {origin}: convert one of the files"
                ))
            })?;
            if column.series.unit.is_empty() && !unit.is_empty() {
                warnings.push(format!(
                    "{origin} gives no unit, and is taken to be in {unit} like {file}."
                ));
            }
            column.series.samples.iter_mut().for_each(|sample| *sample *= factor);
            column.series.unit = unit;
        }
    }
    Ok(())
}
