//! The options of `spectax estimate` that choose what to watch, and how.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use crate::base::error::usage;
use crate::base::text::{listed, shell_join};
use crate::base::units;
use crate::estimate::{By, Request, Subject};
use crate::state::cgroup::Hierarchies;
use crate::state::process::Process;

const USUAL_DURATION: Duration = Duration::from_secs(10);

/// Every option that names a workload is in the group `subject`, of which one may be given.
#[derive(clap::Args, Default)]
#[group(skip)]
#[command(next_help_heading = "What to watch")]
pub struct Watching {
    /// Watch this running process and its descendants.
    ///
    /// Repeat this option to watch several processes and rank them.
    #[arg(long, value_name = "PID", group = "subject", value_delimiter = ',')]
    pid: Vec<u32>,
    /// Watch this cgroup and those below it, given by its folder or name
    #[arg(long, value_name = "PATH", group = "subject")]
    cgroup: Option<PathBuf>,
    /// Watch this systemd unit, such as a service
    #[arg(long, value_name = "NAME", group = "subject")]
    unit: Option<String>,
    /// Watch this container.
    ///
    /// Give its name in Docker or Podman, or the start of its id.
    #[arg(long, value_name = "NAME|ID", group = "subject")]
    container: Option<String>,
    /// Watch the whole machine
    #[arg(long, group = "subject")]
    pub system: bool,
    /// Break the cost down, and rank the parts.
    ///
    /// The parts are ranked by the CPU time that they spend on mitigations. Use `caller` to find
    /// the functions in your program that pay the most.
    #[arg(long, value_name = "WHAT", value_enum, ignore_case = true)]
    #[arg(requires_ifs = [("process", "subject"), ("call", "subject"), ("caller", "subject")])]
    #[arg(help_heading = "How to watch")]
    pub by: Option<By>,
    /// How long to watch [default: 10s, or until the command ends]
    ///
    /// A command that is still running after this time is stopped.
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration, requires = "subject")]
    #[arg(help_heading = "How to watch")]
    duration: Option<Duration>,
    /// Count every system call instead of sampling, which slows a busy workload
    #[arg(long, requires = "subject")]
    #[arg(help_heading = "How to watch")]
    exact: bool,
    /// Run this command once and watch it. Its output goes to standard error
    #[arg(last = true, value_name = "COMMAND", group = "subject")]
    #[arg(help_heading = None)]
    pub command: Vec<String>,
}

impl Watching {
    /// The watch that these options ask for, or `None` if they name no workload.
    pub fn request(&self) -> Result<Option<Request>> {
        if self.by == Some(By::Cgroup) && !self.system {
            return Err(usage("--by cgroup ranks the cgroups of the whole machine: add --system"));
        }
        let limit = self.duration.or(self.command.is_empty().then_some(USUAL_DURATION));
        Ok(self.subject()?.map(|(name, subject)| Request {
            name,
            subject,
            by: self.by,
            limit,
            exact: self.exact,
            repeated: false,
        }))
    }

    /// The workload's name for a reader, and the workload.
    fn subject(&self) -> Result<Option<(String, Subject)>> {
        let all = Hierarchies::mounted;
        Ok(Some(if !self.pid.is_empty() {
            (name_of_processes(&self.pid), Subject::Processes(self.pid.clone()))
        } else if let Some(path) = &self.cgroup {
            let cgroup = all()?.by_path(path)?;
            (format!("cgroup {}", cgroup.name), Subject::Cgroup(cgroup))
        } else if let Some(name) = &self.unit {
            (format!("unit {name}"), Subject::Cgroup(all()?.by_unit(name)?))
        } else if let Some(id) = &self.container {
            (format!("container {id}"), Subject::Cgroup(all()?.by_container(id)?))
        } else if self.system {
            ("this machine".to_owned(), Subject::Machine)
        } else if !self.command.is_empty() {
            // The arguments are left out of the name, since they can hold secrets.
            let name = format!("`{}`", shell_join(self.command.first()));
            (name, Subject::Command(self.command.clone()))
        } else {
            return Ok(None);
        }))
    }
}

fn name_of_processes(pids: &[u32]) -> String {
    let named = |pid: &u32| match Process::of(*pid) {
        Some(process) => format!("{pid} ({})", process.name),
        None => pid.to_string(),
    };
    let noun = if pids.len() == 1 { "process" } else { "processes" };
    format!("{noun} {}", listed(&Vec::from_iter(pids.iter().map(named)), 4))
}
