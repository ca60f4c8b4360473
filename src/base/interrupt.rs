//! Handles Ctrl-C, SIGTERM and SIGHUP. The handler only sets a flag. Every wait checks that flag
//! and returns an error, so destructors still run.

use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use super::error::Interrupted;

static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
static CONTINUED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// How often a wait checks the flag, since a signal that is delivered to another thread does not
/// interrupt `poll`.
const LOOK_EVERY: Duration = Duration::from_millis(500);

pub fn install() -> Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // `nohup` ignores SIGHUP so that a long run outlives its terminal.
        if signal != SIGHUP || !is_ignored(signal) {
            signal_hook::flag::register_usize(signal, Arc::clone(&SIGNAL), signal as usize)?;
        }
    }
    signal_hook::flag::register(SIGCONT, Arc::clone(&CONTINUED))?;
    report_size_limits()
}

/// Whether this process has been stopped and continued, as by Ctrl-Z and `fg`, since the last call.
pub fn was_suspended() -> bool {
    CONTINUED.swap(false, Ordering::Relaxed)
}

/// Turns a file-size limit (`ulimit -f`) from a fatal signal into a write error. Unlike an ignored
/// signal, a handler does not pass to the programs that we start.
pub fn report_size_limits() -> Result<()> {
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    Ok(())
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with a null new action the call only fills it.
    unsafe {
        let mut old: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut old) == 0
            && old.sa_sigaction == libc::SIG_IGN
    }
}

/// Fails with [`Interrupted`] if a signal has arrived.
pub fn check() -> Result<()> {
    match SIGNAL.load(Ordering::Relaxed) {
        0 => Ok(()),
        signal => Err(Interrupted(signal as i32).into()),
    }
}

/// Clears the flag, so that the cleanup after a signal is not itself interrupted at its first wait.
pub fn clear() {
    SIGNAL.store(0, Ordering::Relaxed);
}

pub fn sleep(length: Duration) -> Result<()> {
    readable(&[], Instant::now() + length).map(drop)
}

/// Calls `holds` at intervals of `every`, and returns whether it became true within `longest`.
pub fn wait_until(
    longest: Duration,
    every: Duration,
    mut holds: impl FnMut() -> bool,
) -> Result<bool> {
    let deadline = Instant::now() + longest;
    while !holds() {
        if Instant::now() >= deadline {
            return Ok(false);
        }
        sleep(every)?;
    }
    Ok(true)
}

/// Waits until some of `fds` are readable or closed, and returns their indices. The list is empty
/// if `deadline` passes first.
pub fn readable(fds: &[BorrowedFd<'_>], deadline: Instant) -> Result<Vec<usize>> {
    let mut polled: Vec<PollFd> = fds.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    loop {
        check()?;
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Ok(Vec::new());
        }
        match poll(&mut polled, Some(&Timespec::try_from(left.min(LOOK_EVERY))?)) {
            Ok(0) | Err(rustix::io::Errno::INTR) => {}
            Ok(_) => {
                return Ok((0..fds.len()).filter(|&i| !polled[i].revents().is_empty()).collect());
            }
            Err(error) => return Err(error.into()),
        }
    }
}
