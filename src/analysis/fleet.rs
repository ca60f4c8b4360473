//! Names the machines of a group, and those that stand apart from it.

use std::collections::HashMap;

use super::Fleet;
use super::contrast::{by_unit, per_machine, values};
use super::population::{Population, Unit};
use crate::stats::{median, typical};

/// The machines of a population of several, and those that stand apart.
pub fn describe(population: &Population) -> Option<Fleet> {
    (population.unit == Unit::Machine).then_some(())?;
    let mut worst: HashMap<&str, (f64, String)> = HashMap::new();
    for row in population.rows.sorted().into_iter().filter(|row| row.main) {
        let Some((&first, base)) = row.cells.first_key_value() else { continue };
        let mut note = |logs: Vec<(_, f64)>, what: String| {
            for (name, distance) in outliers(&logs) {
                if worst.get(name).is_none_or(|(known, _)| *known < distance.abs()) {
                    let sentence = format!(
                        "{what} is {:+.0}% from the group's median.",
                        distance.exp_m1() * 100.0
                    );
                    worst.insert(name, (distance.abs(), sentence));
                }
            }
        };
        let levels = by_unit(population, base)
            .into_iter()
            .map(|((name, _), own)| (name, typical(&values(&own)).ln()));
        note(levels.collect(), format!("Its {} in {}", row.metric, row.workload));
        for (&config, cell) in row.cells.iter().skip(1) {
            let ratios = per_machine(population, base, cell)
                .into_iter()
                .map(|(name, ratio, _)| (name, ratio.change().ln_1p()));
            note(
                ratios.collect(),
                format!(
                    "Its ratio of {} to {} in {}",
                    population.configs[config], population.configs[first], row.workload
                ),
            );
        }
    }
    Some(Fleet {
        name: population.name.clone(),
        machines: population.machine_names().into_iter().map(str::to_owned).collect(),
        outliers: worst
            .into_iter()
            .map(|(name, (_, sentence))| (name.to_owned(), sentence))
            .collect(),
    })
}

/// Logarithms that lie over five robust standard deviations, and over 10%, from their median.
fn outliers<'n>(logs: &[(&'n str, f64)]) -> Vec<(&'n str, f64)> {
    let finite: Vec<f64> = logs.iter().map(|(_, log)| *log).filter(|log| log.is_finite()).collect();
    let middle = median(&finite);
    let deviation =
        1.4826 * median(&finite.iter().map(|log| (log - middle).abs()).collect::<Vec<_>>());
    let apart = |distance: f64| {
        finite.len() > 2 && distance.is_finite() && distance.abs() > (5.0 * deviation).max(0.1)
    };
    logs.iter()
        .map(|&(name, log)| (name, log - middle))
        .filter(|(_, distance)| apart(*distance))
        .collect()
}
