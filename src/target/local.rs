//! The target for this machine without reboots, where configurations differ only in their processes
//! and guests.

use std::time::Duration;

use anyhow::Result;

use super::vm::{GuestSpec, VmTarget};
use super::{PendingRun, Session, Target};
use crate::plan::{MachineConfig, Plan};
use crate::runner::LocalRunner;
use crate::state::State;

struct LocalTarget {
    /// The target for the configurations that run in a guest, if there are any.
    guests: Option<VmTarget>,
    consent: bool,
}

pub fn open(plan: &Plan) -> Result<Box<dyn Target>> {
    // Run-time switches change the whole machine, so they need the journal and the watchdog.
    if plan.configs.iter().any(|config| !config.machine.switches.is_empty()) {
        return super::host::open(plan);
    }
    let boots: Vec<_> =
        plan.configs.iter().filter_map(|config| config.machine.guest.as_ref()).collect();
    let guests = (!boots.is_empty()).then(|| VmTarget::new(GuestSpec::of(plan), &boots));
    Ok(Box::new(LocalTarget { guests: guests.transpose()?, consent: false }))
}

impl Target for LocalTarget {
    fn boots(&self) -> bool {
        self.guests.is_some()
    }

    fn session_overhead(&self) -> Duration {
        self.guests.as_ref().map_or(Duration::ZERO, VmTarget::session_overhead)
    }

    fn observe(&mut self) -> Result<State> {
        Ok(State::observe())
    }

    fn begin(&mut self, pending: &PendingRun) -> Result<()> {
        self.consent = pending.yes;
        Ok(())
    }

    fn enter(&mut self, machine: &MachineConfig) -> Result<Session> {
        let name = super::host_name();
        match machine.guest.as_ref().zip(self.guests.as_mut()) {
            Some((boot, guests)) => Ok(Session { name, ..guests.session(boot)? }),
            None => Ok(Session {
                runner: Box::new(LocalRunner::new(self.consent)),
                name,
                source: super::source(&State::observe(), None),
                host: None,
            }),
        }
    }

    fn end(&mut self) -> Result<()> {
        Ok(())
    }
}
