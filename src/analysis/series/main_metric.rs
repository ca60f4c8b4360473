//! Chooses the metric that leads each workload's report, and those that the gate judges.

use super::Metric;
use crate::stats::{log_deviation, typical};
use crate::workload::metrics::{CPU_TIME, WALL};
use crate::workload::{Spec, SpecKind};

/// CPU time says little about a command that computes for less than this share of its wall time.
const LEAST_CPU_SHARE: f64 = 0.1;
/// Wall time is disturbed if it varies by this much, and by several times as much as CPU time.
const DISTURBED_SPREAD: f64 = 0.03;
const DISTURBED_FACTOR: f64 = 3.0;

/// `metrics` are one workload's, in the order recorded, and `chosen` is `--main`. `is_busy` says
/// that other processes or guests competed for the CPUs.
pub fn choose(metrics: &mut [Metric], spec: Option<&Spec>, chosen: Option<&str>, is_busy: bool) {
    if let Some(metric) = metrics.iter_mut().find(|metric| Some(metric.name) == chosen) {
        (metric.main, metric.gated) = (true, true);
        return;
    }
    let rules = match spec.map(|spec| &spec.kind) {
        Some(SpecKind::Command { metrics, .. }) => metrics.as_slice(),
        Some(SpecKind::Service(service)) => service.metrics.as_slice(),
        _ => &[],
    };
    let is_named = |metric: &Metric| rules.iter().any(|rule| rule.name == metric.name);
    let main = spec.map_or(0, |spec| spec.main_metric(metrics.iter().map(|metric| metric.name)));
    let cpu_time = metrics.iter().position(|metric| metric.name == CPU_TIME).filter(|&cpu_time| {
        metrics[main].name == WALL && is_steadier(&metrics[cpu_time], &metrics[main], is_busy)
    });
    for (index, metric) in metrics.iter_mut().enumerate() {
        metric.main = index == main;
        metric.gated = index == 0 || index == main || is_named(metric) || Some(index) == cpu_time;
    }
}

/// Whether a command's CPU time shows a change in its speed better than its wall time does. Waiting
/// for a CPU adds to the wall time alone, and can hide a regression there.
fn is_steadier(cpu_time: &Metric, wall: &Metric, is_busy: bool) -> bool {
    let largest = |metric: &Metric, of: fn(&[f64]) -> f64| {
        metric.by_config.values().map(|trials| of(&trials.values())).fold(0.0, f64::max)
    };
    let computes = largest(cpu_time, typical) >= LEAST_CPU_SHARE * largest(wall, typical);
    let usual = DISTURBED_SPREAD.max(DISTURBED_FACTOR * largest(cpu_time, log_deviation));
    computes && (is_busy || largest(wall, log_deviation) > usual)
}
