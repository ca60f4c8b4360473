//! Turns the doctor's checks into the way to measure boot-time mitigations on this machine.
//!
//! Every verb that suggests such a run asks here, so that none suggests what `spectax doctor` blocks.

use super::check::{Check, blocking};
use super::vm::doctor::Readiness;
use super::{host, vm};
use crate::plan::machine::BootMethod;

/// A way to measure the mitigations that can only be switched at boot.
#[derive(Debug, Clone, PartialEq)]
pub enum Route {
    /// KVM guests. `install` is the command that installs QEMU, if only that is missing.
    Guests { install: Option<String> },
    /// Reboots of this machine, through its boot loader or else by kexec.
    Reboots { kexec: bool },
    /// Only root can check whether this machine is safe to reboot.
    NeedsRoot,
    /// This machine is blocked, so another one has to be used.
    SpareMachine,
}

impl Route {
    /// The least disruptive route that works here: guests if possible, and otherwise reboots.
    pub fn here() -> Self {
        match vm::doctor::readiness() {
            Readiness::Ready => Self::Guests { install: None },
            Readiness::After(install) => Self::Guests { install: Some(install) },
            Readiness::Blocked => Self::for_host(),
        }
    }

    /// The route for a host's own mitigations, which a guest cannot switch.
    pub fn for_host() -> Self {
        Self::by_reboots(host::reboot_checks)
    }

    fn by_reboots(examine: impl Fn(Option<BootMethod>) -> Vec<Check>) -> Self {
        match blocking(&examine(None)).as_slice() {
            [] => Self::Reboots { kexec: false },
            [only] if only.name == "root" => Self::NeedsRoot,
            _ if blocking(&examine(Some(BootMethod::Kexec))).is_empty() => {
                Self::Reboots { kexec: true }
            }
            _ => Self::SpareMachine,
        }
    }

    /// The sentence that introduces the route's command. `it` names what would be measured.
    pub fn introduction(&self, it: &str) -> String {
        match self {
            Self::Guests { install: None } => {
                format!("To measure {it} in KVM guests, with no reboot")
            }
            Self::Guests { install: Some(install) } => {
                format!("To measure {it} in KVM guests, with no reboot, first run `{install}`")
            }
            Self::Reboots { .. } => {
                format!("To measure {it} by rebooting this machine (spectax asks first)")
            }
            Self::NeedsRoot => format!("To find out how this machine can measure {it}"),
            Self::SpareMachine => format!(
                "Measuring {it} takes reboots, which spectax cannot do safely here (`spectax \
                 doctor` says why). On a spare machine of the same kind"
            ),
        }
    }

    /// The route's command. `run` makes a `spectax run` line from the options that select the place.
    pub fn command(&self, run: impl FnOnce(&[&str]) -> Option<String>) -> Option<String> {
        run(match self {
            Self::Guests { .. } => &["--on", "vm"],
            Self::Reboots { kexec: false } => &["--on", "reboot"],
            Self::Reboots { kexec: true } => &["--on", "reboot", "--boot-method", "kexec"],
            Self::SpareMachine => &["--on", "ssh://root@HOST"],
            Self::NeedsRoot => return Some("sudo spectax doctor".into()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::check::{self, Topic};
    use super::*;

    fn blocked_by(names: &[&str]) -> Vec<Check> {
        Topic::Reboots.checks(names.iter().map(|name| (*name, Some(check::blocked("why", "fix")))))
    }

    #[test]
    fn no_route_is_one_that_the_doctor_blocks() {
        let reboots = |by_loader: &[&str], by_kexec: &[&str]| {
            Route::by_reboots(|method| blocked_by(method.map_or(by_loader, |_| by_kexec)))
        };
        assert_eq!(reboots(&[], &["boot-loader"]), Route::Reboots { kexec: false });
        assert_eq!(reboots(&["boot-loader"], &[]), Route::Reboots { kexec: true });
        assert_eq!(reboots(&["root"], &["root"]), Route::NeedsRoot);
        assert_eq!(reboots(&["encryption"], &["encryption"]), Route::SpareMachine);
    }
}
