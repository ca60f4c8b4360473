//! Metrics that are taken around the timed part of every trial, whatever the workload.

mod resources;

use std::time::Instant;

use anyhow::Result;

pub use resources::PEAK_MEMORY;

use super::{Better, Measured, Series, barrier};
use crate::launch::Finished;

/// The name of the metric for a command's user and system time together. The kernel knows the sum
/// exactly, but only samples the split. A user's metric of this name replaces it.
pub const CPU_TIME: &str = "cpu-time";

static METRICS: &[&[Metric]] = &[resources::METRICS];

/// A cost that adds up. A trial's value is its total after the timed part, less its total before.
pub struct Metric {
    name: &'static str,
    unit: &'static str,
    /// Reads the running total. `program` is given after a trial that is one run of a program. A
    /// result of `None` counts as zero before the timed part, and leaves the metric out after it.
    total: fn(program: Option<&Finished>) -> Option<f64>,
}

fn all() -> impl Iterator<Item = &'static Metric> {
    METRICS.iter().copied().flatten()
}

/// The names that a user's own metric may not take.
pub fn names() -> Vec<&'static str> {
    all().map(|metric| metric.name).collect()
}

/// Whether spectax takes this metric itself, and does not read it from what a program prints.
pub fn is_process_metric(name: &str) -> bool {
    name == CPU_TIME || all().any(|metric| metric.name == name)
}

/// Every metric's total at the start of a timed part.
pub struct Meter {
    before: Vec<f64>,
    /// When the timed part began, if this is one of several copies whose timed parts begin
    /// together.
    lined_up: Option<Instant>,
}

impl Meter {
    pub fn start() -> Self {
        let lined_up = barrier::line_up();
        Self { before: all().map(|metric| (metric.total)(None).unwrap_or(0.0)).collect(), lined_up }
    }

    pub fn stop(self, program: Option<&Finished>) -> Vec<Series> {
        self.lined_up.inspect(|&began| barrier::finish(began, program));
        let series = |(Metric { name, unit, total }, before): (&Metric, f64)| {
            Some(Series::single(name, unit, Better::Lower, total(program)? - before))
        };
        all().zip(self.before).filter_map(series).collect()
    }

    /// Adds each metric's cost for one of a slice's `operations` to the samples of a trial.
    pub fn add_slice(self, operations: u64, trial: &mut Vec<Series>) {
        for mut series in self.stop(None) {
            series.samples[0] /= operations as f64;
            match trial.iter_mut().find(|earlier| earlier.name == series.name) {
                Some(earlier) => earlier.samples.extend(series.samples),
                None => trial.push(Series { unit: format!("{}/op", series.unit), ..series }),
            }
        }
    }
}

/// Measures a trial that is one run of a program. Wall time is its first metric.
pub fn of_program(run: impl FnOnce() -> Result<Finished>) -> Result<Measured> {
    let meter = Meter::start();
    let finished = run()?;
    let metrics = meter.stop(Some(&finished));
    Ok(Measured { thread: Some(finished.inherited), ..Measured::of(metrics) })
}

/// The metrics of a program that was interleaved with others. Running totals are left out, since
/// they would include the other programs.
pub fn of_interleaved(finished: &Finished) -> Measured {
    let own = all().filter(|metric| (metric.total)(None).is_none());
    let series = |Metric { name, unit, total }: &Metric| {
        Some(Series::single(name, unit, Better::Lower, total(Some(finished))?))
    };
    Measured {
        thread: Some(finished.inherited.clone()),
        ..Measured::of(own.filter_map(series).collect())
    }
}
