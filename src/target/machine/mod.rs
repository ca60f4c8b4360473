//! Real machines: over SSH, across reboots, and through run-time switches.
//!
//! The controller decides. The steward, on the machine and as root, makes each change and keeps
//! the journal. The guard, a unit on the machine, restores it when the controller is gone.

mod cmdline;
mod consent;
mod controller;
mod link;
mod loader;
mod place;
mod ssh;
#[cfg(test)]
mod standin;
mod steward;
mod switches;
mod system;

use std::io::IsTerminal;

use anyhow::{Result, bail, ensure};

use super::Target;
use crate::base::error::usage;
use crate::base::interrupt;
use crate::base::user::is_root;
use crate::plan::{MachineOptions, On, Plan};
use link::Order;
#[cfg(test)]
pub use standin::rehearse;
use steward::{Restored, Return, Steward};
use system::System;

const LINUX_ONLY: &str = "reboots and run-time switches work only on Linux";

pub fn open(plan: &Plan) -> Result<Box<dyn Target>> {
    Ok(Box::new(controller::Controller::new(plan)?))
}

/// A warning, if an experiment has changed this machine and not yet undone it.
pub fn unfinished() -> Option<String> {
    let system = System::real();
    let booted = system.cmdline().is_ok_and(|line| cmdline::is_experiment(&line));
    let what = match (booted, system.has(steward::JOURNAL)) {
        (true, _) => "this machine runs an experiment's boot, and may have protection switched off",
        (_, true) => "an unfinished experiment may have changed this machine's protection",
        _ => return None,
    };
    Some(format!("{what}: `spectax restore` ends it"))
}

/// Undoes everything, and says how the machine now stands. False: it still needs a reboot.
pub fn restore(
    on: &On,
    options: &MachineOptions,
    reboot: bool,
    yes: bool,
) -> Result<(String, bool)> {
    let mut place = place::Place::new(on, options, true, true)?;
    if place.host_name().is_none() {
        if unfinished().is_none() && !System::real().has(steward::FOLDER) {
            return Ok((Restored::Untouched.words(), true));
        }
        if !is_root() {
            return Err(usage("an experiment has changed this machine, and undoing it needs root"));
        }
    }
    // The experiment's consent covered its last reboot, but somebody at a terminal can choose.
    let asks = reboot && !yes && std::io::stdin().is_terminal();
    let by = if place.host_name().is_some() { Return::Controller } else { Return::Guard };
    let mut restored = place.ask(Order::Evict(if reboot && !asks { by } else { Return::User }))?;
    if asks && restored == Restored::Held && consent::ask("Reboot now, to finish?").is_ok() {
        restored = place.ask(Order::Evict(by))?;
    }
    for _ in 0..3 {
        if restored != Restored::Away {
            break;
        }
        place.reboot()?;
        if place.host_name().is_none() {
            break;
        }
        restored = match place.ask(Order::Evict(by))? {
            Restored::Untouched => Restored::Home { notes: Vec::new() },
            other => other,
        };
    }
    Ok((restored.words(), restored != Restored::Held))
}

/// The hidden verb `__machine`.
pub fn serve(args: Vec<String>) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), LINUX_ONLY);
    let steward = Steward::new(System::real());
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["steward"] => interrupt::install().and_then(|()| link::serve(steward)),
        ["guard"] => steward::guard::serve(&steward),
        _ => bail!("this verb is for spectax's own use"),
    }
}
