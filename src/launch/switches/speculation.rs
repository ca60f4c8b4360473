//! The speculation controls of `prctl`: store bypass, indirect branches and the L1D flush.

use std::io;

use anyhow::Result;
use libc::{c_int, c_ulong};

use super::ProcessSwitch;
use super::prctl::prctl;
use super::siblings::has_siblings;
use crate::base::error::unavailable;
use crate::launch::affinity::allowed_cpus;
use crate::state::{State, ThreadState};

pub const SSBD: ProcessSwitch = ProcessSwitch {
    key: "ssbd",
    help: "on or off: speculative store bypass disable",
    effect: "turns SSBD on",
    offered_with: &["ssbd-opt-in"],
    presets: &[
        ("ssbd", "on", "Speculative store bypass disabled (SSBD)"),
        ("ssbd-off", "off", "SSBD off, where it was inherited"),
    ],
    modes: &[],
    check_file: None,
    apply: |value| STORE_BYPASS.set(value == "on"),
    observe: |_| {},
    is_on: ThreadState::ssbd,
};

pub const INDIRECT_BRANCH: ProcessSwitch = ProcessSwitch {
    key: "indirect-branch",
    help: "on or off: STIBP and IBPB",
    effect: "turns IBPB on, and STIBP where there is SMT",
    offered_with: &["ibpb-opt-in", "stibp-opt-in"],
    presets: &[
        ("indirect-branch", "on", "Indirect branches restricted (STIBP, IBPB)"),
        ("indirect-branch-off", "off", "STIBP and IBPB off, where they were inherited"),
    ],
    modes: &[],
    check_file: None,
    apply: |value| BRANCHES.set(value == "on"),
    observe: observe_branches,
    is_on: ThreadState::indirect_branch_restricted,
};

pub const L1D_FLUSH: ProcessSwitch = ProcessSwitch {
    key: "l1d-flush",
    help: "on or off: flush the L1 data cache whenever it leaves a CPU",
    effect: "flushes the L1 data cache whenever it leaves a CPU",
    offered_with: &[],
    presets: &[("l1d-flush", "on", "L1 data cache flushed when the program leaves a CPU")],
    modes: &[],
    check_file: None,
    apply: |value| set_flush(value == "on"),
    observe: |thread| thread.note(L1D_FLUSH.key, flushes() == Some(true)),
    is_on: |thread| Some(thread.has(L1D_FLUSH.key)),
};

// These constants are from <linux/prctl.h>. The libc crate lacks them on most targets.
const GET_SPECULATION_CTRL: c_int = 52;
const SET_SPECULATION_CTRL: c_int = 53;
const FLUSH_SELECTOR: c_ulong = 2;
const PER_THREAD: c_ulong = 1;
const ENABLE: c_ulong = 2;
const DISABLE: c_ulong = 4;
const FORCE_DISABLE: c_ulong = 8;

struct Control {
    selector: c_ulong,
    name: &'static str,
    /// The boot parameter that leaves the choice to each thread.
    parameter: &'static str,
}

const STORE_BYPASS: Control =
    Control { selector: 0, name: "store-bypass", parameter: "spec_store_bypass_disable=prctl" };
const BRANCHES: Control =
    Control { selector: 1, name: "indirect-branch", parameter: "spectre_v2_user=prctl" };

/// Reads the indirect-branch control through `prctl` if `/proc` did not show it. Linux 5.10 and
/// older have the control, but no line for it in `/proc`.
fn observe_branches(state: &mut ThreadState) {
    let words = || match BRANCHES.get().ok()? ^ PER_THREAD {
        ENABLE => Some("conditional enabled".to_owned()),
        DISABLE => Some("conditional disabled".to_owned()),
        FORCE_DISABLE => Some("conditional force disabled".to_owned()),
        _ => None,
    };
    state.indirect_branch = state.indirect_branch.take().or_else(words);
}

/// Whether the calling thread has the L1D flush on, or `None` if the kernel does not offer it.
/// Unlike for the other controls, `ENABLE` here means that the mitigation is on.
fn flushes() -> Option<bool> {
    let bits = prctl(GET_SPECULATION_CTRL, [FLUSH_SELECTOR, 0, 0, 0]).ok()?;
    (bits & PER_THREAD != 0).then_some(bits & ENABLE != 0)
}

fn set_flush(on: bool) -> Result<()> {
    let refuse = |why: &str| Err(unavailable(format!("no L1D flush here: {why}")));
    // The kernel would accept the request, and then kill this thread, and spectax with it.
    if on && has_siblings(&allowed_cpus()) {
        return refuse(
            "the kernel kills a task that asks for it beside an active sibling thread; turn SMT \
             off for both sides, with smt-off or nosmt",
        );
    }
    if flushes().is_none() {
        return refuse("it needs Linux 5.15, the CPU flag flush_l1d, and a boot with l1d_flush=on");
    }
    match prctl(SET_SPECULATION_CTRL, [FLUSH_SELECTOR, if on { ENABLE } else { DISABLE }, 0, 0]) {
        Err(error) => refuse(&error.to_string()),
        Ok(_) if flushes() == Some(on) => Ok(()),
        Ok(_) => refuse("the kernel accepted the request and changed nothing"),
    }
}

impl Control {
    fn get(&self) -> io::Result<c_ulong> {
        prctl(GET_SPECULATION_CTRL, [self.selector, 0, 0, 0])
    }

    /// Turns the mitigation on or off for the calling thread. In `prctl`'s terms, turning it on is
    /// disabling speculation.
    fn set(&self, mitigate: bool) -> Result<()> {
        let Self { name, parameter, .. } = self;
        let mitigated = |bits: c_ulong| bits & (DISABLE | FORCE_DISABLE) != 0;
        let refuse = |why: String| Err(unavailable(format!("no {name} control here: {why}")));
        match self.get() {
            Err(error) => return refuse(format!("this kernel does not have it ({error})")),
            Ok(0) if State::observe().forces_ssbd() => {
                return refuse("ssbd=force-on has it on for every process".into());
            }
            Ok(0) => return refuse("the kernel says that this CPU is not affected".into()),
            Ok(bits) if bits & PER_THREAD != 0 && mitigated(bits) == mitigate => return Ok(()),
            Ok(bits) if bits & PER_THREAD != 0 => {}
            Ok(bits) if mitigated(bits) => {
                return refuse(format!("it is on for every process; boot with {parameter}"));
            }
            Ok(_) => {
                return refuse(format!(
                    "the kernel keeps it off for every process (the CPU, the hypervisor or the \
                     boot parameters; it needs {parameter})"
                ));
            }
        }
        let request = if mitigate { DISABLE } else { ENABLE };
        if let Err(error) = prctl(SET_SPECULATION_CTRL, [self.selector, request, 0, 0]) {
            return refuse(format!("a parent process or container has forced it ({error})"));
        }
        // Read the control back, because in some modes the kernel accepts the request and changes
        // nothing.
        match self.get() {
            Ok(bits) if mitigated(bits) == mitigate => Ok(()),
            _ => refuse("the kernel accepted the request and changed nothing".into()),
        }
    }
}
