//! Checks a process configuration by starting a process with it and reading back that process's
//! state.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use super::Runner;
use crate::launch::Launcher;
use crate::rpc::{Client, Server};
use crate::state::{State, ThreadState};

/// The hidden subcommand that runs [`serve`].
pub const VERB: &str = "__inspect";

#[derive(Debug, Serialize, Deserialize)]
pub struct ProcessState {
    pub thread: ThreadState,
    /// The names of the environment variables that were set but did not reach the process
    /// unchanged.
    pub lost_env: Vec<String>,
    /// The state inside its container, if that runs on a kernel other than the machine's.
    pub other_kernel: Option<Box<State>>,
}

pub fn inspect(launcher: &Launcher) -> Result<ProcessState> {
    let inherited = launcher.try_switches()?;
    if launcher.env.is_empty() && launcher.wrap.is_empty() {
        return Ok(ProcessState { thread: inherited, lost_env: Vec::new(), other_kernel: None });
    }
    let mut command = launcher.own_command()?;
    command.arg(VERB);
    let name =
        launcher.wrap.first().map_or("the worker".to_owned(), |program| format!("`{program}`"));
    let mut child = Client::spawn(&name, launcher, command, Signal::KILL)?;
    // A command prefix may still have work to finish after the program under it has exited.
    child.grace = Duration::from_secs(2);
    child.send(&launcher.env);
    child
        .receive(Duration::from_secs(60))
        .context("no program could be started in this configuration")
}

/// Reads a configuration back inside a container. Kata, gVisor and Docker Desktop give a container
/// a kernel of its own, whose mitigations are not the machine's.
pub fn inspect_container(runner: &mut Client, launcher: &Launcher) -> Result<ProcessState> {
    let (inside, outside) = (runner.observe()?, State::observe());
    let is_same = inside.kernel == outside.kernel
        && inside.cmdline == outside.cmdline
        && inside.vulnerabilities == outside.vulnerabilities;
    // The container's own host name is a new one in every run.
    let other_kernel = (!is_same).then(|| State { hostname: outside.hostname, ..inside }.into());
    Ok(ProcessState { other_kernel, ..runner.inspect(launcher.inside())?? })
}

/// Reports this process's state once and exits, even if a command prefix has closed its input. The
/// report has only the names of environment variables, never their values.
pub fn serve() -> Result<()> {
    let mut server = Server::on_stdio()?;
    let wanted: BTreeMap<String, String> = server.receive()?.unwrap_or_default();
    let lost = wanted.into_iter().filter(|(name, value)| std::env::var(name).as_ref() != Ok(value));
    let seen = ProcessState {
        thread: crate::launch::read_back(),
        lost_env: lost.map(|(name, _)| name).collect(),
        other_kernel: None,
    };
    server.send(&seen)
}
