//! The command line: one thin file per verb.

mod doctor;
mod estimate;
mod exporter;
#[cfg(test)]
mod fuzz;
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
#[command(after_help = "With no command, it does what `spectax estimate` does.")]
pub struct Cli {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(Subcommand)]
enum Verb {
    /// Show the mitigations that this machine pays for, and what can be switched
    Status(status::Args),
    /// List the workloads, suites and configurations
    List(list::Args),
    /// Measure workloads under several configurations, and report the differences
    Run(Box<run::Args>),
    /// Report on result files, or on other tools' results
    Report(report::ReportArgs),
    /// Compare runs: before and after an update, or one machine with another
    Compare(report::CompareArgs),
    /// Estimate what the active mitigations cost here, or cost one workload, changing nothing
    Estimate(Box<estimate::Args>),
    /// Check what can be measured, what would disturb it, and whether a reboot is safe
    Doctor(doctor::Args),
    /// Undo whatever an unfinished experiment changed on this machine
    Restore(restore::Args),
}

/// How a verb ended when it did print its result.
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
