//! A process that runs a server and, on SIGTERM, ends everything that descends from it.
//!
//! A daemon leaves its process group, so a signal to the group misses it. The supervisor is a child
//! subreaper: every orphaned descendant becomes its child, and so can still be found.

use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use signal_hook::consts::{SIGCHLD, SIGTERM};

use super::cannot_start;
use crate::base::{dirs, reaper};
use crate::state::process::Process;

/// The hidden subcommand that runs [`serve`].
pub const VERB: &str = "__supervise";

/// How long the supervisor waits after spectax has gone before it ends the server. This is longer
/// than the reaper takes to run a service's `stop` command, which needs the server alive.
const AFTER_SPECTAX: Duration = Duration::from_secs(30);

/// Builds the command that runs `server` under a supervisor, which writes the server's exit status
/// to the file `status`. The supervisor starts nothing until it reads one byte of input, so that it
/// can be registered with the reaper first.
pub fn command(server: &Command, user: Option<(u32, u32)>, status: &Path) -> Result<Command> {
    let mut command = dirs::own_command()?;
    command.arg(VERB).arg(status).arg(serde_json::to_string(&user)?).stdin(Stdio::piped());
    command.arg(server.get_program()).args(server.get_args());
    command.envs(server.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.current_dir(server.get_current_dir().unwrap_or(Path::new(".")));
    Ok(command)
}

/// The exit status of the server's first process, or `None` if it has not exited.
pub fn exit_status(status: &Path) -> Option<ExitStatus> {
    std::fs::read_to_string(status).ok()?.parse().ok().map(ExitStatus::from_raw)
}

pub fn serve(status: &str, user: &str, argv: &[String]) -> Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGCHLD, SIGTERM])?;
    #[cfg(linux)]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    std::io::stdin().read_exact(&mut [0])?;
    let mut server =
        Command::new(argv.first().context("the supervisor was given no program to run")?);
    server.args(&argv[1..]).stdin(Stdio::null());
    if let Some((uid, gid)) = serde_json::from_str(user)? {
        server.uid(uid).gid(gid);
    }
    let first = Pid::from_child(&server.spawn().map_err(|error| cannot_start(&server, &error))?);
    // End the server some time after spectax has gone, in case the reaper was killed too.
    std::thread::spawn(|| {
        let _ = std::io::stdin().read_to_end(&mut Vec::new());
        std::thread::sleep(AFTER_SPECTAX);
        kill_process(rustix::process::getpid(), Signal::TERM)
    });
    while signals.forever().next() == Some(SIGCHLD) {
        while let Ok(Some((child, ended))) = wait(WaitOptions::NOHANG) {
            if child == first {
                // A full disk must not make the supervisor leave its daemons behind.
                let _ = std::fs::write(status, ended.as_raw().to_string());
            }
        }
    }
    end_descendants();
    Ok(())
}

/// Sends SIGTERM to all descendants. Those that remain get SIGKILL after half the grace period,
/// well before the supervisor would be killed itself.
fn end_descendants() {
    let started = Instant::now();
    signal_descendants(Signal::TERM);
    // `wait` fails once no child is left, which for a subreaper means that no descendant is left.
    while let Ok(collected) = wait(WaitOptions::NOHANG) {
        if collected.is_none() {
            std::thread::sleep(Duration::from_millis(5));
            if started.elapsed() > reaper::GRACE / 2 {
                signal_descendants(Signal::KILL);
            }
        }
    }
}

fn signal_descendants(signal: Signal) {
    for process in Process::family(std::process::id()).iter().skip(1) {
        let _ = Pid::from_raw(process.id as i32).map(|id| kill_process(id, signal));
    }
}
