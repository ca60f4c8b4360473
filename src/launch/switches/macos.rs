//! The mitigations that macOS 11 and later let a process turn on with `proc_set_csm`.
//!
//! They belong to a whole process and cannot be turned off again, so they are set in the child,
//! between `fork` and `exec`. XNU has no call that reads them back. It does say whether the CPU can
//! have them, which matters because it accepts the request on any CPU.

use std::process::Command;

use anyhow::Result;

use super::{ProcessSwitch, Switches};
use crate::base::error::unavailable;
use crate::state::State;

pub const VERW: ProcessSwitch = ProcessSwitch {
    key: "macos-verw",
    help: "on or off: on macOS, clear the CPU's buffers on every return from the kernel",
    effect: "clears the CPU's buffers on every return from the kernel",
    offered_with: &[],
    presets: &[("macos-verw", "on", "macOS clears the CPU's buffers (never run on a Mac)")],
    modes: &[("on", "on")],
    check_file: None,
    apply: |_| {
        require(|mac| mac.flag("tcsm") == Some(true), "macOS does not clear this CPU's buffers")
    },
    observe: |_| {},
    is_on: |_| None,
};

pub const NO_SMT: ProcessSwitch = ProcessSwitch {
    key: "macos-no-smt",
    help: "on or off: on macOS, leave the sibling thread idle while the program runs",
    effect: "leaves the sibling thread idle while it runs",
    offered_with: &[],
    presets: &[("macos-no-smt", "on", "macOS leaves the sibling thread idle (never run on a Mac)")],
    modes: &[("on", "on")],
    check_file: None,
    apply: |_| require(|mac| mac.smt_active == Some(true), "this Mac has no sibling threads"),
    observe: |_| {},
    is_on: |_| None,
};

/// The key of each switch, and its flag in `<libproc.h>`.
pub const FLAGS: [(&str, u32); 2] = [(NO_SMT.key, 0x2), (VERW.key, 0x4)];

fn require(is_offered: fn(&State) -> bool, otherwise: &str) -> Result<()> {
    static MAC: std::sync::LazyLock<State> = std::sync::LazyLock::new(State::observe);
    if is_offered(&MAC) { Ok(()) } else { Err(unavailable(otherwise)) }
}

impl Switches {
    /// Makes `command` set the switches that belong to a whole process. Linux has none.
    #[cfg(linux)]
    pub(in crate::launch) fn apply_in_child(&self, _command: &mut Command) {}

    /// Makes `command` set the switches that belong to a whole process. A command gets the hook
    /// even if there are none, because a hook makes its start slower.
    #[cfg(not(linux))]
    pub(in crate::launch) fn apply_in_child(&self, command: &mut Command) {
        unsafe extern "C" {
            safe fn proc_set_csm(flags: u32) -> libc::c_int;
        }
        let flags = FLAGS.iter().filter_map(|(key, flag)| self.get(key).and(Some(flag))).sum();
        let set = move || match flags == 0 || proc_set_csm(flags) == 0 {
            true => Ok(()),
            false => Err(std::io::Error::last_os_error()),
        };
        // SAFETY: the hook only makes system calls, so it neither allocates nor takes a lock.
        unsafe { std::os::unix::process::CommandExt::pre_exec(command, set) };
    }
}
