//! The metrics that spectax takes itself of every program that it runs.

mod direction;

use std::time::Instant;

use anyhow::Result;

pub use direction::direction;

use super::{Better, Measured, Series, barrier};
use crate::launch::Finished;
use crate::state::memory::own_peak;

pub const WALL: &str = "wall";
pub const PEAK_MEMORY: &str = "peak-memory";
/// A command's user and system time together. The kernel knows the sum exactly, and only samples
/// the split. A user's metric of this name takes its place.
pub const CPU_TIME: &str = "cpu-time";

/// Reads a metric from a program that has ended. `None` leaves the metric out.
type Read = fn(&Finished) -> Option<f64>;

/// Each metric's name, its unit, and how it is read. Wall time comes first, and so leads a report.
const METRICS: [(&str, &str, Read); 6] = [
    (WALL, "s", |run| Some(run.wall.as_secs_f64())),
    ("user", "s", |run| Some(run.usage.user.as_secs_f64())),
    ("system", "s", |run| Some(run.usage.system.as_secs_f64())),
    (PEAK_MEMORY, "B", peak_memory),
    ("context-switches", "count", |run| Some(run.usage.context_switches as f64)),
    ("page-faults", "count", |run| Some(run.usage.page_faults as f64)),
];

/// Linux counts the memory that a process had before `exec`, and after `vfork` that is all of
/// ours. So a peak that is not above our own says nothing.
fn peak_memory(run: &Finished) -> Option<f64> {
    let peak = run.usage.peak_bytes;
    (peak > own_peak().unwrap_or(0) + (1 << 20)).then_some(peak as f64)
}

/// The names that a user's own metric may not take.
pub fn names() -> Vec<&'static str> {
    METRICS.map(|(name, ..)| name).into()
}

/// Whether spectax takes this metric itself, and does not read it from what a program prints.
pub fn is_process_metric(name: &str) -> bool {
    name == CPU_TIME || METRICS.iter().any(|(own, ..)| *own == name)
}

/// The metrics of a program that has ended.
pub fn of_finished(finished: &Finished) -> Measured {
    let series = |(name, unit, read): &(&str, &str, Read)| {
        Some(Series::single(name, unit, Better::Lower, read(finished)?))
    };
    let metrics = METRICS.iter().filter_map(series).collect();
    Measured { thread: Some(finished.inherited.clone()), ..Measured::of(metrics) }
}

/// A trial that is one run of a program.
pub fn of_program(run: impl FnOnce() -> Result<Finished>) -> Result<Measured> {
    let timed = TimedPart::start();
    let finished = run()?;
    timed.stop(Some(&finished));
    Ok(of_finished(&finished))
}

/// The timed part of a trial. Under `--copies`, the timed parts of all copies begin together.
pub struct TimedPart(Option<Instant>);

impl TimedPart {
    pub fn start() -> Self {
        Self(barrier::line_up())
    }

    /// `program` is given if the timed part was one run of a program.
    pub fn stop(self, program: Option<&Finished>) {
        self.0.inspect(|&began| barrier::finish(began, program));
    }
}
