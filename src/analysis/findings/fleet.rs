//! Names the machines of a group, and its outliers.

use std::collections::BTreeMap;

use crate::analysis::series::{Group, Replicate};
use crate::analysis::{Comparison, Fleet, Measurement, Outlier};
use crate::stats::median;

/// `None` for a group of one machine. `values` and `rows` are the group's.
pub fn describe(group: &Group, values: &[Measurement], rows: &[&Comparison]) -> Option<Fleet> {
    (group.replicate == Replicate::Machine).then_some(())?;
    let mut worst: BTreeMap<String, Outlier> = BTreeMap::new();
    let mut check = |logs: Vec<(&str, f64)>, workload: &str, metric: &str, ratio_of: Option<_>| {
        for (name, log) in outliers(&logs) {
            if worst.get(name).is_none_or(|known| known.distance.ln_1p().abs() < log.abs()) {
                let (workload, metric, ratio_of) =
                    (workload.into(), metric.into(), ratio_of.clone());
                let outlier =
                    Outlier { workload, metric, ratio_of, distance: log.exp_m1(), against: None };
                worst.insert(name.to_owned(), outlier);
            }
        }
    };
    for configs in values.chunk_by(|a, b| (&a.workload, &a.metric) == (&b.workload, &b.metric)) {
        let Measurement { workload, metric, by_machine, main: true, .. } = &configs[0] else {
            continue;
        };
        let logs = by_machine.iter().map(|(name, value)| (name.as_str(), value.ln()));
        check(logs.collect(), workload, metric, None);
    }
    for row in rows.iter().filter(|row| row.main) {
        let logs = row.by_machine.iter().map(|(name, it)| (name.as_str(), it.change.ln_1p()));
        let sides = [row.config.clone(), row.baseline.clone()];
        check(logs.collect(), &row.workload, &row.metric, Some(sides));
    }
    let states = group.machines.iter().take(1).flatten();
    let states: BTreeMap<&str, _> =
        states.filter_map(|on| Some((&*on.name, on.state.as_ref()?))).collect();
    let usual = states.iter().find(|(name, _)| !worst.contains_key(**name));
    for (name, outlier) in &mut worst {
        outlier.against = usual.zip(states.get(&**name)).map(|((other, usual), own)| {
            let changes = usual.speed_changes(own).iter().map(ToString::to_string).collect();
            ((*other).to_owned(), changes)
        });
    }
    Some(Fleet {
        name: group.name.clone(),
        machines: group.machine_names().into_iter().map(str::to_owned).collect(),
        outliers: worst,
    })
}

/// Logarithms that lie over five robust standard deviations, and over 10%, from their median.
fn outliers<'n>(logs: &[(&'n str, f64)]) -> Vec<(&'n str, f64)> {
    let finite: Vec<f64> = logs.iter().map(|(_, log)| *log).filter(|log| log.is_finite()).collect();
    let middle = median(&finite);
    let distances: Vec<f64> = finite.iter().map(|log| (log - middle).abs()).collect();
    let limit = (5.0 * 1.4826 * median(&distances)).max(0.1);
    let all = logs.iter().map(|&(name, log)| (name, log - middle));
    all.filter(|(_, far)| finite.len() > 2 && far.is_finite() && far.abs() > limit).collect()
}
