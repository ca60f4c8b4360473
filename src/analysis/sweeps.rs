//! Finds the workloads that differ in one numeric parameter only, so that they can be drawn as a curve.

use std::collections::HashMap;

use super::{Measurement, Sweep, SweepStep};
use crate::base::units::parse_size;

pub fn find(measurements: &[Measurement]) -> Vec<Sweep> {
    let mut sweeps: Vec<Sweep> = Vec::new();
    let mut places = HashMap::new();
    let mut seen = std::collections::HashSet::new();
    for workload in
        measurements.iter().map(|m| &m.workload).filter(|workload| seen.insert(*workload))
    {
        let Some((base, params)) = workload.split_once(':') else { continue };
        for param in params.split(',') {
            let Some((parameter, label)) = param.split_once('=') else { continue };
            let Some(value) = parse_size(label)
                .map(|size| size as f64)
                .ok()
                .or(label.parse().ok().filter(|v: &f64| v.is_finite()))
            else {
                continue;
            };
            let fixed: Vec<&str> = params.split(',').filter(|other| *other != param).collect();
            let name = if fixed.is_empty() {
                base.to_owned()
            } else {
                format!("{base}:{}", fixed.join(","))
            };
            let index = *places.entry((name.clone(), parameter)).or_insert(sweeps.len());
            if index == sweeps.len() {
                sweeps.push(Sweep { name, parameter: parameter.to_owned(), steps: Vec::new() });
            }
            sweeps[index].steps.push(SweepStep {
                workload: workload.clone(),
                label: label.to_owned(),
                value,
            });
        }
    }
    sweeps.retain(|sweep| sweep.steps.len() > 1);
    sweeps.iter_mut().for_each(|sweep| sweep.steps.sort_by(|a, b| a.value.total_cmp(&b.value)));
    sweeps
}
