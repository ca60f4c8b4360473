//! The user's own command: one run is one trial.

use std::time::Duration;

use anyhow::{Context as _, Result};

use crate::launch::Finished;
use crate::workload::rule::{Rule, Scanner};
use crate::workload::{App, Arm, Better, Context, Measured, Series};

pub struct UserCommand {
    argv: Vec<String>,
    rules: Vec<Rule>,
    timeout: Duration,
}

pub fn open(argv: &[String], rules: &[Rule], context: &Context) -> Result<Box<dyn App>> {
    Ok(Box::new(UserCommand {
        argv: argv.to_vec(),
        rules: rules.to_vec(),
        timeout: context.timeout,
    }))
}

impl App for UserCommand {
    fn prepare(&mut self, arm: &Arm) -> Result<()> {
        self.trial(arm).map(drop)
    }

    fn trial(&mut self, arm: &Arm) -> Result<Measured> {
        let (program, arguments) = self.argv.split_first().context("the command is empty")?;
        let mut command = arm.launcher.command(program);
        // Any change makes std copy the environment inside the timed start: have every
        // configuration pay that, not only those with `env`.
        command.args(arguments).env("SPECTAX", "1");
        let mut scanner = Scanner::new(&self.rules)?;
        let mut read = |stream, line: &[u8]| scanner.line(stream, line);
        let reader = (!self.rules.is_empty()).then_some(&mut read as _);
        let finished = arm.launcher.run(command, self.timeout, reader)?;
        let mut metrics = process_metrics(&finished);
        metrics.splice(1..1, scanner.take()?);
        Ok(Measured { thread: Some(finished.inherited), ..Measured::of(metrics) })
    }
}

/// The names of [`process_metrics`], which a user's metric may not take.
pub const PROCESS_METRICS: [&str; 6] =
    ["wall", "user", "system", "peak-memory", "context-switches", "page-faults"];

/// Wall time first, then what the kernel accounted to the process.
pub fn process_metrics(finished: &Finished) -> Vec<Series> {
    let Finished { wall, usage, .. } = finished;
    let values = [
        ("s", wall.as_secs_f64()),
        ("s", usage.user.as_secs_f64()),
        ("s", usage.system.as_secs_f64()),
        ("B", usage.peak_bytes as f64),
        ("count", usage.context_switches as f64),
        ("count", usage.page_faults as f64),
    ];
    let series = |(name, (unit, value))| Series::single(name, unit, Better::Lower, value);
    PROCESS_METRICS.into_iter().zip(values).map(series).collect()
}
