//! The user's own command: one run is one trial.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, Result};

use crate::base::units::parse_size;
use crate::launch::Finished;
use crate::workload::rule::{Rule, Scanner};
use crate::workload::{App, Arm, Better, Context, Measured, Series};

pub struct UserCommand {
    argv: Vec<String>,
    rules: Vec<Rule>,
    timeout: Duration,
    /// Its peak memory is hidden by ours, so each configuration has only its warm-up's.
    is_small: bool,
    warm_up_peaks: Vec<(Arm, u64)>,
}

pub fn open(argv: &[String], rules: &[Rule], context: &Context) -> Result<Box<dyn App>> {
    Ok(Box::new(UserCommand {
        argv: argv.to_vec(),
        rules: rules.to_vec(),
        timeout: context.timeout,
        is_small: false,
        warm_up_peaks: Vec::new(),
    }))
}

impl App for UserCommand {
    /// The warm-up is not timed, so it can afford a `fork`, which shows a small program's memory.
    fn prepare(&mut self, arm: &Arm) -> Result<()> {
        let mut command = self.command(arm)?;
        // SAFETY: the closure does nothing. Having one is what makes std fork.
        unsafe { command.pre_exec(|| Ok(())) };
        let peak = self.run(arm, command)?.0.usage.peak_bytes;
        self.is_small |= peak < 2 * own_peak();
        self.warm_up_peaks.push((arm.clone(), peak));
        Ok(())
    }

    fn trial(&mut self, arm: &Arm) -> Result<Measured> {
        let (finished, own) = self.run(arm, self.command(arm)?)?;
        let peak = match self.warm_up_peaks.iter().position(|(warmed, _)| warmed == arm) {
            Some(index) if self.is_small => Some(self.warm_up_peaks.remove(index).1),
            _ if self.is_small => None,
            _ => visible_peak(&finished),
        };
        let mut metrics = accounts(&finished, peak);
        metrics.splice(1..1, own);
        Ok(Measured { thread: Some(finished.inherited), ..Measured::of(metrics) })
    }
}

impl UserCommand {
    fn command(&self, arm: &Arm) -> Result<Command> {
        let (program, arguments) = self.argv.split_first().context("the command is empty")?;
        let mut command = arm.launcher.command(program);
        // Any change makes std copy the environment inside the timed start: have every
        // configuration pay that, not only those with `env`.
        command.args(arguments).env("SPECTAX", "1");
        Ok(command)
    }

    fn run(&self, arm: &Arm, command: Command) -> Result<(Finished, Vec<Series>)> {
        let mut scanner = Scanner::new(&self.rules)?;
        let mut read = |stream, line: &[u8]| scanner.line(stream, line);
        let reader = (!self.rules.is_empty()).then_some(&mut read as _);
        Ok((arm.launcher.run(command, self.timeout, reader)?, scanner.take()?))
    }
}

/// Linux counts the memory that a process had before `exec`, and a program that is started the
/// quick way has all of ours until then. So a peak that is not above our own says nothing.
fn visible_peak(finished: &Finished) -> Option<u64> {
    Some(finished.usage.peak_bytes).filter(|&peak| peak > own_peak() + (1 << 20))
}

fn own_peak() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    line.and_then(|size| parse_size(size).ok()).unwrap_or(0)
}

/// The names of [`process_metrics`], which a user's metric may not take.
pub const PROCESS_METRICS: [&str; 6] =
    ["wall", "user", "system", "peak-memory", "context-switches", "page-faults"];

/// Wall time first, then what the kernel accounted to the process.
pub fn process_metrics(finished: &Finished) -> Vec<Series> {
    accounts(finished, visible_peak(finished))
}

fn accounts(finished: &Finished, peak: Option<u64>) -> Vec<Series> {
    let Finished { wall, usage, .. } = finished;
    let values = [
        ("s", wall.as_secs_f64()),
        ("s", usage.user.as_secs_f64()),
        ("s", usage.system.as_secs_f64()),
        ("B", peak.unwrap_or(0) as f64),
        ("count", usage.context_switches as f64),
        ("count", usage.page_faults as f64),
    ];
    let series = |(name, (unit, value))| Series::single(name, unit, Better::Lower, value);
    PROCESS_METRICS
        .into_iter()
        .zip(values)
        .filter(|(_, (unit, _))| *unit != "B" || peak.is_some())
        .map(series)
        .collect()
}
