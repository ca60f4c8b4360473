//! Two file locks, which the kernel releases when their holder dies. The step lock covers one
//! change of the journal. The controller lock is held for as long as a controller is connected.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};

use super::super::system::System;
use crate::base::error::Taken;

const STEP: &str = "/run/spectax-step.lock";
const CONTROLLER: &str = "/run/spectax-controller.lock";

fn open(system: &System, path: &str) -> Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600);
    options.open(system.path(path)).with_context(|| format!("cannot open {path}"))
}

pub fn step(system: &System) -> Result<File> {
    let file = open(system, STEP)?;
    file.lock()?;
    Ok(file)
}

/// Takes the controller lock, and writes this process's ID into it. Call this while holding the
/// step lock, so that [`controller`] never sees the lock without the ID.
pub fn take_controller(system: &System) -> Result<File> {
    let lock = open(system, CONTROLLER)?;
    // Retry for a while, since the watchdog briefly takes the lock whenever it becomes free.
    if !within(Duration::from_secs(2), || lock.try_lock().is_ok()) {
        let why =
            "an experiment is running on this machine: wait, or end it with `spectax restore`";
        bail!(Taken(why.into()));
    }
    lock.set_len(0)?;
    lock.write_all_at(std::process::id().to_string().as_bytes(), 0)?;
    Ok(lock)
}

/// The process that holds the controller lock, if any. Call this while holding the step lock.
pub fn controller(system: &System) -> Result<Option<Pid>> {
    let taken = open(system, CONTROLLER)?.try_lock_shared().is_err();
    Ok(last_controller(system).filter(|_| taken))
}

pub fn last_controller(system: &System) -> Option<Pid> {
    Pid::from_raw(system.value(CONTROLLER)?.parse().ok()?)
}

/// Blocks until the controller lock is free. It does not poll, so nothing wakes up during a trial.
pub fn await_no_controller(system: &System) -> Result<()> {
    Ok(open(system, CONTROLLER)?.lock_shared()?)
}

/// Ends the controller, if there is one. It gets SIGTERM first, and time to stop its workloads.
pub fn stop_controller(system: &System) -> Result<()> {
    for signal in [Signal::TERM, Signal::KILL] {
        let step = step(system)?;
        let Some(pid) = controller(system)? else { return Ok(()) };
        // The holder may seem to be this process, because a child that it has forked keeps an
        // earlier lock until it calls `exec`.
        if pid != rustix::process::getpid() {
            kill_process(pid, signal).context("cannot stop the experiment's controller")?;
        }
        drop(step);
        let lock = open(system, CONTROLLER)?;
        if within(Duration::from_secs(30), || lock.try_lock_shared().is_ok()) {
            return Ok(());
        }
    }
    bail!("the experiment's controller does not stop")
}

fn within(timeout: Duration, mut done: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + timeout;
    while !done() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    true
}
