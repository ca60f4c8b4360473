//! Waits until a machine that has just booted has finished starting its services and is idle.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::super::system::System;
use crate::base::interrupt;
use crate::state::kernel_files::CpuTimes;

const WINDOW: Duration = Duration::from_secs(2);
/// A machine is idle if it keeps fewer than this many CPUs busy, or less than [`IDLE_SHARE`] of all
/// its CPUs.
const IDLE_CPUS: f64 = 0.1;
const IDLE_SHARE: f64 = 0.02;

/// Waits up to `longest` for the machine to become idle, and returns whether it did.
pub fn wait(system: &System, longest: Duration) -> Result<bool> {
    let deadline = Instant::now() + longest;
    let mut starting = true;
    while Instant::now() < deadline {
        let jobs = || system.run(&["systemctl", "show", "--property=SystemState"]);
        starting =
            starting && jobs().is_ok_and(|s| s.contains("starting") || s.contains("initial"));
        let stat = || system.kernel().cpu_times().unwrap_or_default();
        let before = stat();
        interrupt::sleep(WINDOW.min(longest))?;
        if !starting && is_idle(&before, &stat()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the machine was idle between two readings. Waiting for the disk counts as work, and time
/// stolen by a hypervisor does not.
fn is_idle(before: &CpuTimes, after: &CpuTimes) -> bool {
    let available = (after.total - after.steal) - (before.total - before.steal);
    let share = 1.0 - (after.idle - before.idle) / available;
    share < IDLE_SHARE || share * (after.cpus as f64) < IDLE_CPUS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_busy_cpu_of_four_is_not_idle_and_stolen_time_is() {
        let after =
            |idle, steal| CpuTimes { cpus: 4, total: 8.0, idle, steal, ..Default::default() };
        assert!(is_idle(&CpuTimes::default(), &after(7.9, 0.0)));
        assert!(is_idle(&CpuTimes::default(), &after(6.0, 2.0)));
        assert!(!is_idle(&CpuTimes::default(), &after(6.0, 0.0)));
    }
}
