//! Targets: the places where an experiment runs. A target puts a machine into a configuration,
//! starts a runner there, and undoes its changes at the end.

pub mod check;
#[cfg(test)]
pub mod fake;
pub mod host;
mod local;
pub mod route;
pub mod vm;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::plan::{Accel, Boots, GuestOptions, MachineConfig, MachineOptions, On, Plan};
use crate::record::Source;
use crate::runner::Runner;
use crate::state::State;
use check::{Check, Topic};

type Constructor = fn(&Plan) -> Result<Box<dyn Target>>;

/// The target for each of the names in [`crate::plan::place::PLACES`].
const TARGETS: &[(&str, Constructor)] =
    &[("local", local::open), ("vm", vm::open), ("reboot", host::open), ("ssh", host::open)];

/// The target that `plan` names. Nothing is changed yet.
pub fn open(plan: &Plan) -> Result<Box<dyn Target>> {
    let found = TARGETS.iter().find(|(name, _)| *name == plan.on.place.name);
    found.with_context(|| format!("nothing runs on {}", plan.on))?.1(plan)
}

/// The [`Target::session_overhead`] of the plan's target, or a guess if it cannot be opened from
/// here.
pub fn session_overhead(plan: &Plan) -> Duration {
    let guess = if plan.on.place.is_guest { 5 } else { 120 * u64::from(plan.boots()) };
    open(plan).map_or(Duration::from_secs(guess), |target| target.session_overhead())
}

/// Runs the checks of `spectax doctor` that apply to the place `on`. Nothing is changed.
pub fn examine(on: &On, machine: &MachineOptions, guest: &GuestOptions) -> Result<Vec<Check>> {
    let mut topics = vec![Topic::Measuring, Topic::Noise, Topic::Guests, Topic::Reboots];
    if on.place.boots == Boots::Always {
        topics.retain(|topic| {
            *topic != if on.place.is_guest { Topic::Reboots } else { Topic::Guests }
        });
    }
    host::examine(
        on,
        machine,
        &host::Examination {
            topics,
            method: machine.boot_method,
            guest: guest.clone(),
            boots_guest: on.place.is_guest,
        },
    )
}

fn host_name() -> String {
    crate::state::system::host_name().unwrap_or_else(|| "(none)".into())
}

/// Whether results from a machine in `state`, or from its guest under `accel`, are measured on real
/// hardware or emulated.
fn source(state: &State, accel: Option<Accel>) -> Source {
    if state.is_emulated() || accel == Some(Accel::Tcg) {
        Source::Emulated
    } else {
        Source::Measured
    }
}

/// A place where an experiment runs. The experiment calls `begin`, then `enter` for every session,
/// and finally `end`, even after a failure.
pub trait Target {
    /// Whether [`Target::enter`] boots a machine each time, so that each block needs new sessions.
    fn boots(&self) -> bool;

    /// The approximate time that a session takes apart from its workloads, for `--dry-run`.
    fn session_overhead(&self) -> Duration;

    /// Whether the target's reboots end this process, so that a later process has to resume the
    /// run.
    fn restarts_controller(&self) -> bool {
        false
    }

    /// Reads the machine's state without changing anything. A guest is booted with its defaults for
    /// this.
    fn observe(&mut self) -> Result<State>;

    /// Refuses a run that is not safe, shows what will change, and gets the user's consent. This is
    /// called before the first change.
    fn begin(&mut self, pending: &PendingRun) -> Result<()>;

    /// Announces the sessions that will follow the next one, so that the target can prepare them
    /// together.
    fn expect(&mut self, _later: &[&MachineConfig]) {}

    /// Puts the machine into a configuration, and starts a runner there. `Unavailable` means that
    /// the configuration is refused, and `BootFailed` that only this configuration failed. Any
    /// other error ends the run.
    fn enter(&mut self, machine: &MachineConfig) -> Result<Session>;

    /// Restores the machine, and checks that it is as it was found. This is called after errors and
    /// Ctrl-C too.
    fn end(&mut self) -> Result<()>;
}

/// What the run is about to do.
pub struct PendingRun<'a> {
    pub plan: &'a Plan,
    /// The result file, from which `--resume` can continue the run.
    pub file: &'a Path,
    /// The number of sessions still to come. `length` is about how long they will take in all.
    pub sessions: usize,
    pub length: Duration,
    /// True if the user gave `--yes`.
    pub yes: bool,
}

/// A machine in one configuration. Dropping it ends the runner there.
pub struct Session {
    pub runner: Box<dyn Runner>,
    /// The name of the machine in reports.
    pub name: String,
    pub source: Source,
    /// The state of the host, when the runner is a guest.
    pub host: Option<State>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_emulator_at_either_level_makes_figures_emulated() {
        let under = |name: &str| State { hypervisor: Some(name.into()), ..State::default() };
        assert_eq!(source(&under("KVM"), None), Source::Measured);
        assert_eq!(source(&under("KVM"), Some(Accel::Tcg)), Source::Emulated);
        assert_eq!(source(&under("QEMU TCG"), Some(Accel::Kvm)), Source::Emulated);
        assert_eq!(source(&under("Rosetta"), None), Source::Emulated);
    }
}
