//! The workloads that spectax measures: microbenchmarks, applications and the user's command.

pub mod app;
mod barrier;
mod builtin;
pub mod copies;
mod measured;
pub mod metrics;
pub mod micro;
mod params;
pub mod rule;
mod spec;
pub mod tools;

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use builtin::{Builtin, Kind, OpenProbe, Suite, probe};
pub use measured::{Better, Clock, Measured, Series};
pub use params::{Args, Param, Type, param};
pub use spec::{Spec, SpecKind};

use crate::launch::Launcher;

pub static SUITES: [&[Suite]; 2] = [micro::SUITES, app::SUITES];

/// Every built-in workload, in the order of `spectax list`.
pub fn all() -> impl Iterator<Item = &'static Builtin> {
    micro::builtins().chain(app::builtins())
}

pub fn find(name: &str) -> Option<&'static Builtin> {
    all().find(|entry| entry.name == name)
}

/// An operation that is timed in batches, inside a worker process that has the configuration and
/// is pinned to [`Context::cpu`]. A new worker is started for every trial, so set-up must be cheap.
pub trait Probe {
    /// Does the operation `count` times, and gives the time that this took.
    fn run(&mut self, count: u64) -> Result<Duration>;

    /// Like `run`, but before the trial. A probe that keeps figures of its own leaves these
    /// operations out of them.
    fn warm_up(&mut self, count: u64) -> Result<Duration> {
        self.run(count)
    }

    /// Whether every operation does the same work, with none put off until later. A slice can then
    /// be timed in parts, most of which no interrupt falls into.
    fn is_uniform(&self) -> bool {
        false
    }

    /// The trial's metrics, given the nanoseconds per operation of each slice, or part of one.
    fn finish(&mut self, slices: Vec<f64>) -> Result<Measured> {
        Ok(Measured::of(vec![Series::new("time", "ns", Better::Lower, slices)]))
    }
}

/// The timed loop. It is generic, so `operation` is compiled into it and is no indirect call.
#[inline(always)]
pub fn time_loop<E: Into<anyhow::Error>>(
    count: u64,
    mut operation: impl FnMut() -> Result<(), E>,
) -> Result<Duration> {
    let started = Instant::now();
    for _ in 0..count {
        operation().map_err(Into::into)?;
    }
    Ok(started.elapsed())
}

/// A workload that starts programs itself. It is opened once per boot, and cleans up when dropped.
pub trait App: Send {
    /// Untimed work for one configuration before its first trial: a build, a warm-up run.
    fn prepare(&mut self, _process: &ProcessConfig) -> Result<()> {
        Ok(())
    }

    /// One trial, from the same starting state as every other.
    fn trial(&mut self, process: &ProcessConfig) -> Result<Measured>;

    /// Takes one trial for each of `processes`, interleaved in time slices. If this returns `None`
    /// or an error, the trials are taken one after another instead.
    fn interleaved(&mut self, _processes: &[ProcessConfig]) -> Result<Option<Vec<Measured>>> {
        Ok(None)
    }
}

/// The part of a configuration that a workload has to apply itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessConfig {
    pub launcher: Launcher,
    /// The compiler, for a workload that is built from source.
    pub cc: Option<String>,
    pub cflags: Option<String>,
    /// A line to run in place of the user's command.
    pub command: Option<String>,
}

/// Where and how a workload runs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Context {
    /// The CPU that a probe's worker is pinned to, where pinning is possible.
    pub cpu: Option<usize>,
    /// The CPUs that spectax was allowed before any pinning.
    pub allowed_cpus: Vec<usize>,
    /// The default number of threads or jobs. The plan fixes it, so that a configuration with fewer
    /// CPUs is offered the same load.
    pub threads: u64,
    /// The longest that any one program may take.
    pub timeout: Duration,
    /// True if the user gave `--yes`, or this is one of spectax's own guests, which nobody else
    /// uses.
    pub consent: bool,
    pub overhead: LaunchOverhead,
    /// Which of several copies this is, from 0.
    pub copy: u32,
}

/// Extra work in starting a program that some configuration of the plan needs. Every configuration
/// does it, or its cost would count as a difference between them.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct LaunchOverhead {
    /// True if each start includes starting a thread that takes on the process switches.
    pub switches: bool,
    /// True if each start includes copying the environment in order to change it.
    pub env: bool,
}

#[cfg(all(test, linux))]
mod tests {
    use super::*;
    use crate::base::error::Unavailable;

    #[test]
    fn a_probes_own_figures_leave_out_the_warm_up() {
        for name in ["packets", "cpu", "index-mask", "counters"] {
            let Some(Builtin { kind: Kind::Probe(open), params, .. }) = find(name) else {
                panic!()
            };
            let opened = open(&Args::new(params, &Default::default()), &Context::default());
            let mut probe = match opened {
                Err(error) if error.is::<Unavailable>() => continue,
                opened => opened.unwrap(),
            };
            probe.warm_up(3).unwrap();
            probe.run(2).unwrap();
            for series in probe.finish(vec![1.0]).unwrap().metrics {
                let timings: u64 = series.histogram.iter().map(|(_, times)| times).sum();
                assert_eq!(series.samples.len(), 1, "{name}: {}", series.name);
                assert!(series.histogram.is_empty() || timings == 2, "{name}: {timings}");
            }
        }
    }
}
