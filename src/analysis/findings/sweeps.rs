//! Finds the workloads that differ in one numeric parameter only, to draw them as a curve.

use crate::analysis::{Measurement, Sweep, SweepStep};
use crate::base::collections::grouped;
use crate::base::units::{parse_duration, parse_size};
use crate::workload::{self, Type};

pub fn find(measurements: &[Measurement]) -> Vec<Sweep> {
    let workloads = grouped(measurements, |m| &m.workload);
    let steps = workloads.iter().flat_map(|same| steps(&same[0].workload));
    let sweep = |steps: Vec<(String, &str, SweepStep)>| {
        let (name, parameter) = (steps[0].0.clone(), steps[0].1.to_owned());
        let mut steps: Vec<SweepStep> = steps.into_iter().map(|(.., step)| step).collect();
        let read = if is_duration(&name, &parameter, &steps) { seconds } else { amount };
        steps.retain_mut(|step| read(&step.label).map(|value| step.value = value).is_some());
        steps.sort_by(|a, b| a.value.total_cmp(&b.value));
        (steps.len() > 1).then_some(Sweep { name, parameter, steps })
    };
    let sweeps = grouped(steps, |(name, parameter, _)| (name.clone(), *parameter));
    sweeps.into_iter().filter_map(sweep).collect()
}

/// For each parameter: the workload's name without it, its key, and a step with no value yet.
fn steps(workload: &str) -> impl Iterator<Item = (String, &str, SweepStep)> {
    let (base, params) = workload.split_once(':').unwrap_or_default();
    params.split(',').filter_map(move |param| {
        let (key, label) = param.split_once('=')?;
        let fixed = params.split(',').filter(|other| *other != param).collect::<Vec<_>>().join(",");
        let name = if fixed.is_empty() { base.to_owned() } else { format!("{base}:{fixed}") };
        Some((name, key, SweepStep { workload: workload.into(), label: label.into(), value: 0.0 }))
    })
}

/// `1m` is a minute or a mebibyte. A built-in workload knows which, and for a user's own parameter
/// another of its values, such as `30s`, may show it.
fn is_duration(name: &str, parameter: &str, steps: &[SweepStep]) -> bool {
    let builtin = name.split(':').next().and_then(workload::find);
    match builtin.and_then(|it| it.params.iter().find(|param| param.name == parameter)) {
        Some(param) => matches!(param.kind, Type::Duration),
        None => steps.iter().any(|it| amount(&it.label).is_none() && seconds(&it.label).is_some()),
    }
}

fn seconds(label: &str) -> Option<f64> {
    parse_duration(label).ok().map(|length| length.as_secs_f64())
}

fn amount(label: &str) -> Option<f64> {
    let size = parse_size(label).ok().map(|size| size as f64);
    size.or(label.parse().ok()).filter(|value| value.is_finite())
}
