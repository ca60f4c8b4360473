//! A program that runs in the background, such as a server, a probe worker or QEMU.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process_group};

use super::{Launcher, cannot_start};
use crate::base::reaper;
use crate::state::ThreadState;

/// A background program that leads its own process group. The group is ended when this is dropped,
/// or when spectax is killed.
#[derive(Debug)]
pub struct Running {
    pub child: Child,
    /// The speculation controls and seccomp filters that the program started with.
    pub inherited: ThreadState,
    signal: Signal,
    cleanup: reaper::Registration,
}

impl Launcher {
    /// Starts `command` in the background. It will be ended with `signal`, followed by SIGKILL
    /// after [`reaper::GRACE`].
    pub fn spawn(&self, command: &mut Command, signal: Signal) -> Result<Running> {
        let cleanup = reaper::starting()?;
        self.switches.apply_in_child(command);
        self.on_switched_thread(|inherited| {
            let child = command.process_group(0).spawn().map_err(|e| cannot_start(command, &e))?;
            let running = Running { child, inherited, signal, cleanup };
            running.cleanup.started(&running.child, signal)?;
            Ok(running)
        })
    }
}

impl Running {
    /// Waits up to `timeout` for the program to exit, and returns its exit status if it does.
    pub fn wait_for(&mut self, timeout: Duration) -> Option<ExitStatus> {
        let started = Instant::now();
        loop {
            match self.child.try_wait() {
                Ok(None) if started.elapsed() < timeout => {
                    std::thread::sleep((started.elapsed() / 8).min(Duration::from_millis(20)));
                }
                outcome => return outcome.ok().flatten(),
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let group = Pid::from_child(&self.child);
        if self.signal != Signal::KILL && kill_process_group(group, self.signal).is_ok() {
            self.wait_for(reaper::GRACE);
        }
        let _ = kill_process_group(group, Signal::KILL);
        let _ = self.child.wait();
    }
}
