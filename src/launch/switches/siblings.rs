//! The process switches that concern SMT siblings, the hardware threads that share a core.

use std::collections::BTreeMap;
use std::io;

use anyhow::Result;

use super::ProcessSwitch;
use crate::base::error::unavailable;
use crate::launch::affinity::{allowed_cpus, restrict};
use crate::state::system::siblings;

pub const CORE_SCHED: ProcessSwitch = ProcessSwitch {
    key: "core-sched",
    help: "on or off: core scheduling, with a cookie for each program",
    effect: "keeps other programs off the sibling threads of its cores",
    offered_with: &[],
    presets: &[("core-sched", "on", "Core scheduling: no two programs share a core")],
    modes: &[("on", "on")],
    check_file: None,
    apply: |_| take_own_cookie(),
    observe: |thread| thread.note(CORE_SCHED.key, cookie().is_ok_and(|cookie| cookie != 0)),
    is_on: |thread| Some(thread.has(CORE_SCHED.key)),
};

pub const ONE_THREAD_PER_CORE: ProcessSwitch = ProcessSwitch {
    key: "one-thread-per-core",
    help: "on or off: an affinity mask that approximates SMT off",
    effect: "approximates SMT off, by CPU affinity",
    offered_with: &[],
    presets: &[("one-thread-per-core", "on", "Approximates SMT off, without root")],
    modes: &[("on", "on")],
    check_file: None,
    apply: |_| leave_siblings_idle(),
    observe: |thread| {
        let cpus = allowed_cpus();
        let is_on = has_siblings(&cpus) && one_of_each_core(&cpus) == cpus;
        thread.note(ONE_THREAD_PER_CORE.key, is_on);
    },
    is_on: |thread| Some(thread.has(ONE_THREAD_PER_CORE.key)),
};

/// Whether any of `cpus` has a sibling that is online.
pub(super) fn has_siblings(cpus: &[usize]) -> bool {
    cpus.iter().any(|&cpu| siblings(cpu).len() > 1)
}

/// Picks one of `cpus` from each core, in order. It picks the last thread of a core, because
/// microbenchmarks run on the last CPU by default.
pub fn one_of_each_core(cpus: &[usize]) -> Vec<usize> {
    let core = |cpu: usize| siblings(cpu).first().copied().unwrap_or(cpu);
    let by_core: BTreeMap<usize, usize> = cpus.iter().map(|&cpu| (core(cpu), cpu)).collect();
    cpus.iter().copied().filter(|&cpu| by_core.get(&core(cpu)) == Some(&cpu)).collect()
}

fn leave_siblings_idle() -> Result<()> {
    let cpus = allowed_cpus();
    if !has_siblings(&cpus) {
        return Err(unavailable("none of the allowed CPUs has a sibling thread online"));
    }
    restrict(None, &one_of_each_core(&cpus))
        .map_err(|error| unavailable(format!("cannot set the CPU affinity: {error}")))
}

fn take_own_cookie() -> Result<()> {
    let refuse = |why: &str| Err(unavailable(format!("no core scheduling here: {why}")));
    let change = || Ok((cookie()?, sched_core(CREATE, None)?, cookie()?));
    match change().map_err(|error: io::Error| (error.raw_os_error(), error)) {
        Ok((before, (), after)) if after != 0 && after != before => Ok(()),
        Ok(_) => refuse("the kernel accepted the request and shows no new cookie"),
        Err((Some(libc::EINVAL), _)) => refuse("it needs a kernel with CONFIG_SCHED_CORE"),
        Err((Some(libc::ENODEV), _)) => refuse("no core has a sibling thread online"),
        Err((_, error)) => refuse(&error.to_string()),
    }
}

/// The calling thread's core scheduling cookie, as hashed by the kernel, or 0 if it has none.
fn cookie() -> io::Result<u64> {
    let mut cookie = 0;
    sched_core(GET, Some(&mut cookie)).map(|()| cookie)
}

// These constants are from <linux/prctl.h>. The libc crate lacks them on some targets.
const GET: libc::c_ulong = 0;
const CREATE: libc::c_ulong = 1;

#[cfg(linux)]
fn sched_core(command: libc::c_ulong, cookie: Option<&mut u64>) -> io::Result<()> {
    const SCHED_CORE: libc::c_int = 62;
    let (caller, thread_only): (libc::c_ulong, libc::c_ulong) = (0, 0);
    let cookie = cookie.map_or(std::ptr::null_mut(), std::ptr::from_mut);
    // SAFETY: the kernel writes at most one `u64`, and only through a pointer that is not null.
    let result = unsafe { libc::prctl(SCHED_CORE, command, caller, thread_only, cookie) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(not(linux))]
fn sched_core(_command: libc::c_ulong, _cookie: Option<&mut u64>) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
