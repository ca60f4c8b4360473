//! Two locks, which the kernel gives up when their holder dies: one for a step on the journal,
//! and the controller's seat, held for as long as a controller is there.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};

use super::super::system::System;

const STEP: &str = "/run/spectax-step.lock";
const SEAT: &str = "/run/spectax-controller.lock";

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

/// Take it during a step, so that [`sitter`] never sees it without its process ID.
pub fn take_seat(system: &System) -> Result<File> {
    let seat = open(system, SEAT)?;
    // The guard holds it for a moment whenever it finds it empty.
    if !within(Duration::from_secs(2), || seat.try_lock().is_ok()) {
        bail!("an experiment is running on this machine: wait, or end it with `spectax restore`");
    }
    seat.set_len(0)?;
    seat.write_all_at(std::process::id().to_string().as_bytes(), 0)?;
    Ok(seat)
}

/// The controller that is there now. Call it during a step.
pub fn sitter(system: &System) -> Result<Option<Pid>> {
    let taken = open(system, SEAT)?.try_lock_shared().is_err();
    Ok(last_sitter(system).filter(|_| taken))
}

pub fn last_sitter(system: &System) -> Option<Pid> {
    Pid::from_raw(system.value(SEAT)?.parse().ok()?)
}

/// Sleeps in the kernel, so that nothing wakes up beside a trial.
pub fn await_empty_seat(system: &System) -> Result<()> {
    Ok(open(system, SEAT)?.lock_shared()?)
}

/// Ends the controller, if there is one, with time to stop its workloads first.
pub fn unseat(system: &System) -> Result<()> {
    for signal in [Signal::TERM, Signal::KILL] {
        let step = step(system)?;
        let Some(pid) = sitter(system)? else { return Ok(()) };
        kill_process(pid, signal).context("cannot stop the experiment's controller")?;
        drop(step);
        let seat = open(system, SEAT)?;
        if within(Duration::from_secs(30), || seat.try_lock_shared().is_ok()) {
            return Ok(());
        }
    }
    bail!("the experiment's controller does not stop")
}

fn within(patience: Duration, mut done: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + patience;
    while !done() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    true
}
