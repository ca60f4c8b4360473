//! The lines of a result file, and how each adds to a run. `docs/reference/result-format.md` describes them.

use serde::{Deserialize, Serialize};

use super::{Check, ConfigCheck, Dropped, Machine, Row, Run, Skip, StoredPlan, Trial};
use crate::plan::Plan;

pub const FORMAT: &str = "spectax-result";
pub const VERSION: u32 = 1;

/// The first line of a result file.
#[derive(Debug, Serialize, Deserialize)]
pub struct Header {
    pub format: String,
    pub version: u32,
    /// The version of spectax that wrote the file.
    pub spectax: String,
    pub started: String,
    pub command: Vec<String>,
    /// The folder in which the run was started. The first release did not record it.
    pub directory: Option<String>,
    pub plan: StoredPlan,
}

/// Any line of a result file after the first.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Line {
    /// Machines are numbered from 0 in the order of their lines.
    Machine(Box<Machine>),
    /// A configuration was read back on a machine.
    Seen {
        config: String,
        machine: usize,
    },
    /// Replaces any earlier check of the same configuration.
    Check(ConfigCheck),
    Trial(Box<Trial>),
    Drop(Dropped),
    Settled(Row),
    /// The run was resumed. The line before this one may have been cut short by a crash.
    Resume {
        /// True if the workloads and configurations that had failed are tried again.
        retry: bool,
    },
    End {
        /// True if the run reached its time budget or its number of blocks, and false if it ran out
        /// of things to compare.
        complete: bool,
    },
}

impl Header {
    pub fn into_run(self, origin: String) -> Run {
        let unseen = |name: &String| ConfigCheck {
            name: name.clone(),
            check: Check::Unverified,
            reason: Some("it was not read back beside the baseline".to_owned()),
        };
        let plan = Plan::from(self.plan);
        Run {
            origin,
            started: Some(self.started),
            command: self.command,
            resumes_in: self.directory.filter(|_| self.spectax == env!("CARGO_PKG_VERSION")),
            configs: plan.configs.iter().map(|config| unseen(&config.name)).collect(),
            plan: Some(plan),
            ..Run::default()
        }
    }
}

impl Run {
    /// Adds a line to the run, or returns the reason why it does not fit the lines before it.
    pub(super) fn apply(&mut self, line: Line) -> Result<(), String> {
        let known = |config: &str, machine: usize| match self
            .configs
            .iter()
            .position(|check| check.name == config)
        {
            None => Err(format!("the plan has no configuration `{config}`")),
            Some(_) if machine >= self.machines.len() => {
                Err(format!("machine {machine} was never described"))
            }
            Some(_) => Ok(()),
        };
        match line {
            Line::Machine(machine) => self.machines.push(*machine),
            Line::Seen { config, machine } => {
                known(&config, machine)?;
                self.seen.insert(config, machine);
            }
            Line::Check(check) => {
                self.configs
                    .iter_mut()
                    .filter(|old| old.name == check.name)
                    .for_each(|old| *old = check.clone());
            }
            Line::Trial(trial) => {
                known(&trial.config, trial.machine)?;
                self.trials.push(*trial);
            }
            Line::Drop(dropped) => {
                let list = if dropped.failed { &mut self.failures } else { &mut self.skipped };
                list.push(Skip { name: dropped.name(), reason: dropped.reason.clone() });
                self.dropped.push(dropped);
            }
            Line::Settled(row) => _ = self.settled.insert(row),
            Line::Resume { retry } => {
                self.gave_up = false;
                if retry {
                    self.failures.clear();
                    self.dropped.retain(|dropped| !dropped.failed);
                }
            }
            Line::End { complete } => (self.complete, self.gave_up) = (complete, !complete),
        }
        Ok(())
    }
}
