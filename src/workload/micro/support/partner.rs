//! The second process of a two-process probe. It is a fork of the worker, and so has the worker's
//! configuration.

use std::io;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use crate::launch::affinity::pin_task;

pub const GONE: &str = "the partner stopped answering";

/// A process that is ended on drop.
#[derive(Debug)]
pub struct Partner(Pid);

impl Partner {
    /// Runs `serve` in a new process. That process drops `ours` and this one drops `serve`, so
    /// each holds only its own ends of their channels, and sees the other die.
    pub fn start<T>(
        cpu: Option<usize>,
        ours: T,
        serve: impl FnOnce() -> Result<()>,
    ) -> Result<(Self, T)> {
        let Some(child) = fork().context("cannot start a partner process")? else {
            drop(ours);
            #[cfg(linux)]
            let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
            exit(serve().is_err().into())
        };
        let partner = Self(child);
        if let Some(cpu) = cpu {
            pin_task(Some(child), cpu)?;
        }
        Ok((partner, ours))
    }
}

impl Drop for Partner {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::KILL);
        let _ = rustix::io::retry_on_intr(|| waitpid(Some(self.0), WaitOptions::empty()));
    }
}

/// Forks, and returns the child's id in the parent and `None` in the child. The child must end with
/// [`exit`].
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: a worker has one thread, so the child inherits no lock that another thread holds.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

/// Ends a forked child without running the parent's destructors or flushing its buffers.
pub fn exit(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}
