//! Brings each metric of measured runs to one unit. A command may print `800us` in one trial and
//! `1.2ms` in the next, and the file holds what it printed.

use std::collections::{BTreeSet, HashMap};

use super::Run;
use crate::base::parse::units::conversion;

/// Converts each metric to the first unit that it has. Values in a unit that cannot be converted
/// keep it, and so are never compared with the others.
pub fn unify(runs: &mut [Run]) {
    let mut units: HashMap<(&str, &str), &str> = HashMap::new();
    let mut mixed = HashMap::new();
    for trial in runs.iter().flat_map(|run| &run.trials) {
        for series in &trial.measured.metrics {
            let chosen = units.entry((&trial.workload, &series.name)).or_insert(&series.unit);
            if *chosen != series.unit {
                *chosen = if chosen.is_empty() { &series.unit } else { chosen };
                mixed.insert((trial.workload.clone(), series.name.clone()), chosen.to_string());
            }
        }
    }
    for run in runs.iter_mut().filter(|_| !mixed.is_empty()) {
        let mut warnings = BTreeSet::new();
        for trial in &mut run.trials {
            for series in &mut trial.measured.metrics {
                let Some(unit) = mixed.get(&(trial.workload.clone(), series.name.clone())) else {
                    continue;
                };
                let (name, own) = (&series.name, &series.unit);
                if let Some(factor) = conversion(own, unit) {
                    series.samples.iter_mut().for_each(|sample| *sample *= factor);
                } else if own.is_empty() {
                    warnings.insert(format!("Some values of {name} have no unit, and are taken to be in {unit} like the others."));
                } else {
                    warnings.insert(format!("The unit of {name} changes from {unit} to {own}, so those values are not compared."));
                    continue;
                }
                series.unit.clone_from(unit);
            }
        }
        run.warnings.extend(warnings);
    }
}
