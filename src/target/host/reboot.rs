//! Reboots through systemd, after waiting for programs that hold an inhibitor lock.

use std::time::Duration;

use anyhow::Result;

use super::system::System;
use crate::base::interrupt;

/// How long to wait for an inhibitor lock, which is enough for a package manager to finish. After
/// that, getting the machine protected again comes first.
const PATIENCE: Duration = Duration::from_secs(10 * 60);

/// The first lock that blocks a shutdown, as `systemd-inhibit` lists it.
pub fn inhibitor(system: &System) -> Option<String> {
    let locks = system.run(&["systemd-inhibit", "--list", "--no-pager"]).ok()?;
    let mut locks = locks.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let blocks = |lock: &Vec<&str>| {
        lock.last().is_some_and(|mode| mode.starts_with("block"))
            && lock.iter().any(|word| word.split(':').any(|what| what == "shutdown"))
    };
    Some(locks.find(blocks)?.join(" "))
}

pub fn await_no_inhibitor(system: &System) -> Result<()> {
    interrupt::wait_until(PATIENCE, Duration::from_secs(5), || inhibitor(system).is_none())
        .map(drop)
}

/// Starts `systemctl reboot` or `systemctl kexec`, and returns at once.
pub fn start(system: &System, verb: &str) -> Result<()> {
    // Since systemd 257, inhibitor locks apply to root too.
    system.run(&["systemctl", verb, "--ignore-inhibitors"]).map(drop).or_else(|error| {
        // The shutdown may signal systemctl and this process before systemctl has answered. If that
        // were reported as a failure, the controller would disarm the boot.
        std::thread::sleep(Duration::from_millis(500));
        if interrupt::check().is_err() { Ok(()) } else { Err(error) }
    })
}
