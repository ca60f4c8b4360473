//! The probe worker: a process that times one microbenchmark in one configuration, a slice at a
//! time.

use std::fs::File;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, Result};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::launch::Launcher;
use crate::rpc::{self, Server};
use crate::workload::{Context, Measured, Probe, Spec, micro};

/// The hidden subcommand that runs [`serve`].
pub const VERB: &str = "__probe";
/// The hidden subcommand that runs [`launch`].
pub const LAUNCH_VERB: &str = "__launch_probe";

rpc::service! {
    pub trait ProbeWorker {
        fn open(&mut self, spec: Spec, context: Context) -> Result<()>;
        /// Runs `count` operations that are not part of the trial.
        fn warm_up(&mut self, count: u64) -> Result<SliceTime>;
        /// Times `count` operations, straight after `lead_in` untimed ones. If the probe is
        /// uniform, they are split into at most `parts` parts, which are timed separately.
        fn slice(&mut self, lead_in: u64, count: u64, parts: u64) -> Result<SliceTime>;
        /// Runs batches of `count` operations from now on, and returns how many operations were
        /// done between the times `from` and `until` on the clock of [`now`].
        fn run_between(&mut self, count: u64, from: Duration, until: Duration) -> Result<f64>;
        fn finish(&mut self) -> Result<Measured>;
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct SliceTime {
    pub timed: Duration,
    /// The worker's CPU time, which includes any work that the probe does outside its timed part.
    pub busy: Duration,
}

/// The environment variable that injects a known slowdown, for checking spectax's accuracy. Its
/// value is the percentage of extra operations that a worker does without counting them.
const EXTRA_WORK: &str = "SPECTAX_EXTRA_WORK";

pub fn command(launcher: &Launcher) -> Result<Command> {
    let mut command = launcher.own_command()?;
    command.arg(VERB);
    Ok(command)
}

/// Reads a configuration from standard input, applies it, and replaces this process with a worker.
/// Containers need this step, because a container engine does not pass the configuration on.
pub fn launch() -> Result<()> {
    let launcher: Launcher =
        Server::on_stdio()?.receive()?.context("the worker received no configuration")?;
    launcher.exec(command(&launcher)?)
}

pub fn serve() -> Result<()> {
    let server = Server::on_stdio()?;
    // Redirect standard input and output, so that a program that a probe starts cannot read the
    // calls or write into the replies.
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
    /// The time of each slice so far, in nanoseconds per operation.
    slices: Vec<f64>,
    extra: f64,
    /// The switches that `/proc` does not show, as read before the worker was pinned. Afterwards,
    /// being pinned would look like `one-thread-per-core`.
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
            // Six significant digits are more than any slice is accurate to, and keep the result
            // file small.
            self.slices.push(format!("{:.5e}", time.as_nanos() as f64 / each as f64).parse()?);
        }
        Ok(took)
    }

    fn run_between(&mut self, count: u64, from: Duration, until: Duration) -> Result<f64> {
        let (mut operations, mut end) = (0.0, now());
        while end < until || self.slices.is_empty() {
            self.slice(0, count, 1)?;
            let start = std::mem::replace(&mut end, now());
            // A batch that is only partly inside the window counts in proportion.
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

/// The time on the monotonic clock, which is the same in all processes.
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

    /// A fake probe whose operation takes 100 ns, and where an interrupt hits every eighth batch.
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
