//! A program's wall time, and what the kernel accounted to it.

use super::Metric;
use crate::launch::Finished;
use crate::state::memory::own_peak;

pub const PEAK_MEMORY: &str = "peak-memory";

pub const METRICS: &[Metric] = &[
    Metric { name: "wall", unit: "s", total: |run| Some(run?.wall.as_secs_f64()) },
    Metric { name: "user", unit: "s", total: |run| Some(run?.usage.user.as_secs_f64()) },
    Metric { name: "system", unit: "s", total: |run| Some(run?.usage.system.as_secs_f64()) },
    Metric { name: PEAK_MEMORY, unit: "B", total: peak_memory },
    Metric { name: "context-switches", unit: "count", total: context_switches },
    Metric { name: "page-faults", unit: "count", total: |run| Some(run?.usage.page_faults as f64) },
];

/// A program's peak memory, if it is clearly above that of spectax. Linux counts the memory that a
/// process had before `exec`, which after `vfork` is all of spectax's, so a lower peak says
/// nothing.
fn peak_memory(run: Option<&Finished>) -> Option<f64> {
    let peak = run?.usage.peak_bytes;
    (peak > own_peak().unwrap_or(0) + (1 << 20)).then_some(peak as f64)
}

fn context_switches(run: Option<&Finished>) -> Option<f64> {
    Some(run?.usage.context_switches as f64)
}
