//! Runs experiments on real machines: over SSH, across reboots, and with run-time switches.
//!
//! The controller decides what to do. The host agent runs as root on the machine, makes each change
//! and keeps the journal. The watchdog is a systemd unit on the machine, which restores it when the
//! controller is gone.

mod agent;
mod cmdline;
mod connection;
mod consent;
mod controller;
mod doctor;
#[cfg(test)]
mod fake;
mod kernel_updates;
mod loader;
mod ostree;
mod reboot;
mod ssh;
mod switches;
mod system;
#[cfg(test)]
mod tests;

use std::io::IsTerminal;

use anyhow::{Result, bail, ensure};

use super::Target;
use super::check::{Check, Topic};
use crate::base::error::usage;
use crate::base::user::is_root;
use crate::plan::machine::BootMethod;
use crate::plan::{MachineOptions, On, Plan};
use agent::{Agent, RebootBy, Restored};
pub use doctor::Examination;
#[cfg(test)]
pub use fake::arm_and_restore;
use system::System;

/// The hidden subcommand that runs [`serve`]. Its argument is [`AGENT`] or [`WATCHDOG`], and
/// installed units contain the latter.
pub const VERB: &str = "__machine";
const AGENT: &str = "agent";
const WATCHDOG: &str = "guard";

const LINUX_ONLY: &str = "reboots and run-time switches work only on Linux";

pub fn open(plan: &Plan) -> Result<Box<dyn Target>> {
    if !plan.on.place.is_remote && !cfg!(linux) {
        return Err(usage(format!("{LINUX_ONLY}: try --on ssh://HOST")));
    }
    let reboots = controller::reboots(plan);
    let as_root = reboots || plan.configs.iter().any(|config| config.machine != Default::default());
    let connection = connection::open(&plan.on, &plan.machine, as_root, reboots)?;
    Ok(Box::new(controller::Controller::new(plan, connection)))
}

/// A warning, if an experiment has changed this machine and not yet undone it.
pub fn unfinished() -> Option<String> {
    let system = System::real();
    let booted = system.kernel().cmdline().is_ok_and(|line| cmdline::is_experiment(&line));
    let what = match (booted, system.has(agent::JOURNAL)) {
        (true, _) => "this machine runs an experiment's boot, and may have protection switched off",
        (_, true) => "an unfinished experiment may have changed this machine's protection",
        _ => {
            let copies = Some(kernel_updates::copies_in_text(&system)).filter(|c| !c.is_empty())?;
            let (detail, fix) = kernel_updates::describe(&copies);
            return Some(format!("{detail}: {fix}"));
        }
    };
    Some(format!("{what}. To end the experiment, run `spectax restore`."))
}

/// Runs the doctor's checks on a host: as root if that needs no password, and otherwise as the
/// login user.
pub fn examine(on: &On, options: &MachineOptions, asked: &Examination) -> Result<Vec<Check>> {
    let mut connection = connection::open(on, options, true, false)?;
    if connection.agent().is_err_and(|error| error.is::<ssh::NeedsRoot>()) {
        connection.leave_copy();
        connection = connection::open(on, options, false, false)?;
    }
    connection.agent()?.examine(asked.clone())
}

/// The doctor's checks of whether this machine can be rebooted by `method`.
pub(super) fn reboot_checks(method: Option<BootMethod>) -> Vec<Check> {
    let system = System::real();
    let asked = Examination { topics: vec![Topic::Reboots], method, ..Default::default() };
    doctor::examine(&system, &asked, system.has(agent::JOURNAL))
}

/// Undoes any experiment on the machine. Returns a message for the user, and false if they still
/// have to reboot it.
pub fn restore(
    on: &On,
    options: &MachineOptions,
    reboot: bool,
    yes: bool,
) -> Result<(String, bool)> {
    let mut connection = connection::open(on, options, true, true)?;
    if !on.place.is_remote {
        if unfinished().is_none() && !System::real().has(agent::FOLDER) {
            return Ok((Restored::Untouched.message(), true));
        }
        if !is_root() {
            return Err(usage("an experiment has changed this machine, and undoing it needs root"));
        }
    }
    // Agreeing to the experiment covered its last reboot, but a user at a terminal is still given
    // the choice.
    let asks = reboot && !yes && std::io::stdin().is_terminal();
    let by = if on.place.is_remote { RebootBy::Controller } else { RebootBy::Watchdog };
    let mut restored =
        connection.agent()?.force_restore(if reboot && !asks { by } else { RebootBy::User })?;
    if asks && restored == Restored::LeftToUser && consent::ask("Reboot now, to finish?").is_ok() {
        restored = connection.agent()?.force_restore(by)?;
    }
    for _ in 0..3 {
        if restored != Restored::NeedsReboot {
            break;
        }
        connection.reboot()?;
        if !on.place.is_remote {
            break;
        }
        restored = match connection.agent()?.force_restore(by)? {
            Restored::Untouched => Restored::Done { notes: Vec::new() },
            other => other,
        };
    }
    Ok((restored.message(), restored != Restored::LeftToUser))
}

pub fn serve(role: &str) -> Result<()> {
    ensure!(cfg!(linux), LINUX_ONLY);
    let agent = Agent::new(System::real());
    match role {
        AGENT => connection::serve(agent),
        WATCHDOG => agent::watchdog::serve(agent),
        _ => bail!("this subcommand is for spectax's own use"),
    }
}
