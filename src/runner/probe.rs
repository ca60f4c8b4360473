//! The process that times one microbenchmark under one configuration, a slice at a time.

use std::fs::File;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, Result};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::launch::Launcher;
use crate::rpc::{self, Server};
use crate::workload::{Context, Measured, Probe, Spec, micro};

/// The hidden verb that runs [`serve`].
pub const VERB: &str = "__probe";
/// The hidden verb that runs [`launch`].
pub const LAUNCH_VERB: &str = "__launch_probe";

rpc::service! {
    pub trait ProbeWorker {
        fn open(&mut self, spec: Spec, context: Context) -> Result<()>;
        /// Runs `count` operations that are not part of the trial.
        fn warm_up(&mut self, count: u64) -> Result<SliceTime>;
        /// Times `count` operations, straight after `lead_in` untimed ones. A uniform probe times
        /// them in up to so many `parts`.
        fn slice(&mut self, lead_in: u64, count: u64, parts: u64) -> Result<SliceTime>;
        /// Runs batches of `count` from now on, and gives the operations done between two
        /// readings of [`now`].
        fn run_between(&mut self, count: u64, from: Duration, until: Duration) -> Result<f64>;
        fn finish(&mut self) -> Result<Measured>;
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct SliceTime {
    pub timed: Duration,
    /// The worker's CPU time, with whatever the probe does beside what it times.
    pub busy: Duration,
}

/// A known slowdown, for checking accuracy: a worker that has this variable does that many
/// percent more operations than it counts.
const EXTRA_WORK: &str = "SPECTAX_EXTRA_WORK";

pub fn command(launcher: &Launcher) -> Result<Command> {
    let mut command = launcher.own_command()?;
    command.arg(VERB);
    Ok(command)
}

/// Reads a configuration, and becomes a worker under it. A container's engine passes none on.
pub fn launch() -> Result<()> {
    let launcher: Launcher = Server::on_stdio()?.receive()?.context("no configuration came")?;
    launcher.exec(command(&launcher)?)
}

pub fn serve() -> Result<()> {
    let server = Server::on_stdio()?;
    // Nothing that a probe starts may read our calls or write into our replies.
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(std::io::stderr())?;
    let percent = std::env::var(EXTRA_WORK).ok().and_then(|text| text.parse::<f64>().ok());
    let extra = percent.filter(|percent| (0.0..=1000.0).contains(percent)).unwrap_or(0.0) / 100.0;
    server.serve::<dyn ProbeWorker>(&mut OpenProbe { extra, ..Default::default() })
}

const NOT_OPEN: &str = "no probe is open";

#[derive(Default)]
struct OpenProbe {
    probe: Option<Box<dyn Probe>>,
    /// Nanoseconds per operation.
    slices: Vec<f64>,
    extra: f64,
    /// As they were before the worker was pinned, which would pass for one thread of each core.
    other_switches: Vec<String>,
}

impl ProbeWorker for OpenProbe {
    fn open(&mut self, spec: Spec, context: Context) -> Result<()> {
        self.other_switches = crate::launch::read_back().other_switches;
        self.probe = Some(open(&spec, &context)?);
        Ok(())
    }

    fn warm_up(&mut self, count: u64) -> Result<SliceTime> {
        timed(|| self.probe.as_deref_mut().context(NOT_OPEN)?.warm_up(count))
    }

    fn slice(&mut self, lead_in: u64, count: u64, parts: u64) -> Result<SliceTime> {
        let probe = self.probe.as_deref_mut().context(NOT_OPEN)?;
        if lead_in > 0 {
            probe.warm_up(lead_in)?;
        }
        let parts = if probe.is_uniform() { parts.min(count).max(1) } else { 1 };
        let each = count / parts;
        let with_extra = each + (each as f64 * self.extra).round() as u64;
        let mut times = Vec::with_capacity(parts as usize);
        let mut part = |_| probe.run(with_extra).inspect(|&time| times.push(time));
        let took = timed(|| (0..parts).map(&mut part).sum())?;
        for time in times {
            // Six digits are finer than any slice is timed, and keep the file short.
            self.slices.push(format!("{:.5e}", time.as_nanos() as f64 / each as f64).parse()?);
        }
        Ok(took)
    }

    fn run_between(&mut self, count: u64, from: Duration, until: Duration) -> Result<f64> {
        let (mut operations, mut end) = (0.0, now());
        while end < until || self.slices.is_empty() {
            self.slice(0, count, 1)?;
            let start = std::mem::replace(&mut end, now());
            // A batch that crosses an edge counts in proportion.
            let inside = end.min(until).saturating_sub(start.max(from));
            let length = (end - start).max(Duration::from_nanos(1));
            operations += count as f64 * inside.div_duration_f64(length);
        }
        Ok(operations)
    }

    fn finish(&mut self) -> Result<Measured> {
        let mut probe = self.probe.take().context(NOT_OPEN)?;
        let mut measured = probe.finish(std::mem::take(&mut self.slices))?;
        if self.extra > 0.0 {
            measured.warnings.push(format!("{EXTRA_WORK} added work on purpose."));
        }
        let mut thread = crate::launch::read_back();
        thread.other_switches = std::mem::take(&mut self.other_switches);
        Ok(Measured { thread: Some(thread), ..measured })
    }
}

/// A clock that all processes share.
pub fn now() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default()
}

fn timed(run: impl FnOnce() -> Result<Duration>) -> Result<SliceTime> {
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let before = cpu_time();
    Ok(SliceTime { timed: run()?, busy: cpu_time().saturating_sub(before) })
}

/// Pins this process and opens the probe in it.
pub fn open(spec: &Spec, context: &Context) -> Result<Box<dyn Probe>> {
    context.cpu.map(micro::pin).transpose()?;
    spec.open_probe(context)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An operation takes 100 ns, and an interrupt falls into every eighth batch.
    struct Interrupted {
        is_uniform: bool,
        batches: u64,
    }

    impl Probe for Interrupted {
        fn run(&mut self, count: u64) -> Result<Duration> {
            self.batches += 1;
            Ok(Duration::from_nanos(100 * count + if self.batches % 8 == 1 { 8000 } else { 0 }))
        }

        fn is_uniform(&self) -> bool {
            self.is_uniform
        }
    }

    #[test]
    fn only_a_uniform_probe_is_timed_in_parts_and_no_time_is_lost() {
        let samples = |is_uniform, count| {
            let probe = Box::new(Interrupted { is_uniform, batches: 0 });
            let mut worker = OpenProbe { probe: Some(probe), ..Default::default() };
            let took = worker.slice(0, count, 8).unwrap().timed;
            assert_eq!(took, Duration::from_nanos(100 * count + 8000));
            worker.slices
        };
        assert_eq!(samples(false, 800), [110.0]);
        assert_eq!(samples(true, 800), [180.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0]);
        assert_eq!(samples(true, 2), [8100.0, 100.0]);
    }
}
