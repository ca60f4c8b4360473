//! The switches that a thread can set for itself and its children, with no privilege.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::state::ThreadState;

/// `Some(true)` turns a mitigation on, `Some(false)` off, and `None` leaves it as inherited.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Switches {
    pub ssbd: Option<bool>,
    pub indirect_branch: Option<bool>,
    pub seccomp: Option<Seccomp>,
}

/// A seccomp filter that allows every call.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Seccomp {
    /// A kernel in `seccomp` mode also forces mitigations on for the thread.
    Filter,
    /// With `SECCOMP_FILTER_FLAG_SPEC_ALLOW`: the filter alone.
    SpecAllow,
}

impl Switches {
    /// Sets them on the calling thread, for good, and reads the thread's state back.
    pub(super) fn apply(self) -> Result<ThreadState> {
        #[cfg(target_os = "linux")]
        return linux::apply(self);
        #[cfg(not(target_os = "linux"))]
        if self == Self::default() {
            Ok(ThreadState::default())
        } else {
            Err(crate::base::error::unavailable("speculation controls and seccomp need Linux"))
        }
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::io;

    use anyhow::Result;
    use libc::{c_int, c_ulong};

    use super::{Seccomp, Switches};
    use crate::base::error::unavailable;
    use crate::state::ThreadState;

    // From <linux/prctl.h>: libc lacks them on most targets.
    const GET_SPECULATION_CTRL: c_int = 52;
    const SET_SPECULATION_CTRL: c_int = 53;
    const PER_THREAD: c_ulong = 1;
    const ENABLE: c_ulong = 2;
    const DISABLE: c_ulong = 4;
    const FORCE_DISABLE: c_ulong = 8;

    struct Control {
        selector: c_ulong,
        name: &'static str,
        parameter: &'static str,
    }

    const STORE_BYPASS: Control =
        Control { selector: 0, name: "store-bypass", parameter: "spec_store_bypass_disable=prctl" };
    const INDIRECT_BRANCH: Control =
        Control { selector: 1, name: "indirect-branch", parameter: "spectre_v2_user=prctl" };

    pub fn apply(switches: Switches) -> Result<ThreadState> {
        if let Some(on) = switches.ssbd {
            STORE_BYPASS.set(on)?;
        }
        if let Some(on) = switches.indirect_branch {
            INDIRECT_BRANCH.set(on)?;
        }
        if let Some(kind) = switches.seccomp {
            install_filter(kind).map_err(|error| {
                unavailable(format!("the kernel refused a seccomp filter: {error}"))
            })?;
        }
        let mut state = ThreadState::current();
        // Linux 5.10 and older have the control but no line for it in /proc.
        if state.indirect_branch.is_none() {
            let words = match INDIRECT_BRANCH.get() {
                Ok(3) => Some("conditional enabled"),
                Ok(5) => Some("conditional disabled"),
                Ok(9) => Some("conditional force disabled"),
                _ => None,
            };
            state.indirect_branch = words.map(str::to_owned);
        }
        Ok(state)
    }

    fn prctl(option: c_int, first: c_ulong, second: c_ulong) -> io::Result<c_ulong> {
        // SAFETY: the options used here take integers only.
        let result = unsafe { libc::prctl(option, first, second, 0 as c_ulong, 0 as c_ulong) };
        c_ulong::try_from(result).map_err(|_| io::Error::last_os_error())
    }

    impl Control {
        fn get(&self) -> io::Result<c_ulong> {
            prctl(GET_SPECULATION_CTRL, self.selector, 0)
        }

        /// Disabling speculation is what turns the mitigation on.
        fn set(&self, mitigate: bool) -> Result<()> {
            let Self { name, parameter, .. } = self;
            let mitigated = |bits: c_ulong| bits & (DISABLE | FORCE_DISABLE) != 0;
            let refuse = |why: String| Err(unavailable(format!("no {name} control here: {why}")));
            match self.get() {
                Err(error) => return refuse(format!("this kernel does not have it ({error})")),
                Ok(0) => return refuse("the kernel says that this CPU is not affected".into()),
                Ok(bits) if bits & PER_THREAD != 0 && mitigated(bits) == mitigate => return Ok(()),
                Ok(bits) if bits & PER_THREAD != 0 => {}
                Ok(bits) if mitigated(bits) => {
                    return refuse(format!("it is on for every process; boot with {parameter}"));
                }
                Ok(_) => {
                    return refuse(format!(
                        "the kernel keeps it off for every process (the CPU, the hypervisor or \
                         the boot parameters; it takes {parameter})"
                    ));
                }
            }
            let request = if mitigate { DISABLE } else { ENABLE };
            if let Err(error) = prctl(SET_SPECULATION_CTRL, self.selector, request) {
                return refuse(format!("a parent process or container has forced it ({error})"));
            }
            // Some modes accept the request and change nothing.
            match self.get() {
                Ok(bits) if mitigated(bits) == mitigate => Ok(()),
                _ => refuse("the kernel accepted the request and changed nothing".into()),
            }
        }
    }

    fn install_filter(kind: Seccomp) -> io::Result<()> {
        let code = (libc::BPF_RET | libc::BPF_K) as u16;
        let mut allow = [libc::sock_filter { code, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW }];
        let program = libc::sock_fprog { len: 1, filter: allow.as_mut_ptr() };
        let flags = match kind {
            Seccomp::Filter => 0,
            Seccomp::SpecAllow => libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW,
        };
        let install = || {
            // SAFETY: `program` and the instruction it points to outlive the call, which copies them.
            let result = unsafe {
                libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
            };
            if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
        };
        // An ordinary user must first give up set-user-ID programs; root need not.
        install().or_else(|_| {
            prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0)?;
            install()
        })
    }
}
