//! The command line: one thin file per verb.

mod doctor;
mod estimate;
mod exporter;
#[cfg(test)]
mod fuzz;
mod help;
mod hidden;
mod list;
mod manual;
mod output;
mod progress;
mod report;
mod restore;
mod run;
mod status;
mod watching;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::base::error::{Interrupted, Usage};

/// Measures what CPU-vulnerability mitigations cost this machine and your workload
#[derive(Parser)]
#[command(name = "spectax", version, max_term_width = 100)]
#[command(after_help = help::MAIN_SHORT, after_long_help = help::MAIN)]
pub struct Cli {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(Subcommand)]
enum Verb {
    /// Show this machine's active mitigations, and which of them can be switched
    Status(status::Args),
    /// List the workloads, suites and configurations
    List(list::Args),
    /// Measure workloads under several configurations, and report the differences.
    ///
    /// A configuration is a named set of settings, such as kernel parameters or a per-process
    /// mitigation. A trial is one measurement of one workload under one configuration. A block is
    /// one trial of every workload under every configuration, in random order. A run repeats blocks
    /// and compares the trials within each, so that slow drift in the machine's speed cancels out.
    /// Each change is reported with its 95% confidence interval.
    ///
    /// The workload `placebo` is an empty function call that never enters the kernel. Any change in
    /// it shows how much the machine's own speed varied.
    Run(Box<run::Args>),
    /// Report on result files, or on other tools' results.
    ///
    /// A report compares each configuration in the files with the baseline, and gives each change
    /// with its 95% confidence interval. To compare one file with another, use `spectax compare`.
    Report(report::ReportArgs),
    /// Compare runs: before and after an update, or one machine with another.
    ///
    /// Each argument is one side of the comparison, and the first is the baseline. A machine's
    /// speed drifts from run to run, so several runs on each side give a more reliable answer than
    /// one. Two profiles saved by `spectax estimate -o` can also be compared.
    Compare(report::CompareArgs),
    /// Estimate what mitigations cost a service, a command or this machine, without a reboot.
    ///
    /// It watches the workload, counts operations such as system calls and context switches, and
    /// multiplies each count by the overhead that the active mitigations add to that operation. It
    /// switches no mitigation. The result is an estimate, which `spectax run` can check by
    /// measuring.
    Estimate(Box<estimate::Args>),
    /// Check what can be measured, what would disturb it, and whether a reboot is safe
    Doctor(doctor::Args),
    /// Undo whatever an unfinished experiment changed on this machine
    Restore(restore::Args),
}

/// The exit status of a verb that got as far as printing its result.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Done = 0,
    /// A measurement or a requested configuration failed.
    Failed = 1,
    /// `--fail-above` was crossed.
    Crossed = 3,
}

pub fn main() -> ExitCode {
    crate::base::reaper::enable();
    let hidden = hidden::run().map(|served| served.map(|()| Ending::Done));
    match hidden.unwrap_or_else(|| dispatch(Cli::parse().verb)) {
        Ok(ending) => ExitCode::from(ending as u8),
        Err(error) => {
            output::note(&format!("spectax: {error:#}"));
            ExitCode::from(match error.downcast_ref::<Interrupted>() {
                Some(Interrupted(signal)) => 128 + *signal as u8,
                None if error.is::<Usage>() => 2,
                None => 1,
            })
        }
    }
}

/// The words after the program's name.
fn arguments() -> Vec<String> {
    std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect()
}

fn dispatch(verb: Option<Verb>) -> Result<Ending> {
    crate::base::interrupt::report_size_limits()?;
    match verb.unwrap_or_else(|| Verb::Estimate(Box::default())) {
        Verb::Status(args) => status::run(args),
        Verb::List(args) => list::run(args),
        Verb::Run(args) => run::run(*args),
        Verb::Report(args) => report::report(args),
        Verb::Compare(args) => report::compare(args),
        Verb::Estimate(args) => estimate::run(*args),
        Verb::Doctor(args) => doctor::run(args),
        Verb::Restore(args) => restore::run(args),
    }
}
