//! Runs on the machine for as long as it is changed, and brings it home if nobody else does.

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};

use super::super::cmdline;
use super::journal::{Carry, Journal, Return};
use super::{Restored, Steward, locks, unit};
use crate::base::user::note;

/// Set for the runs that the guard starts, which may go on with an experiment but not begin one.
pub const CARRIED: &str = "SPECTAX_CARRIED";

pub fn serve(steward: &Steward) -> Result<()> {
    // Whatever goes wrong before the watch, the watch puts right.
    if let Err(error) = steward.wake().and_then(|carry| carry.map_or(Ok(()), carry_on)) {
        note(&format!("{error:#}"));
    }
    loop {
        locks::await_empty_seat(&steward.system)?;
        let last = locks::last_sitter(&steward.system);
        let Some(journal) = steward.journal()? else { return Ok(()) };
        std::thread::sleep(steward.patience(&journal)?);
        let step = locks::step(&steward.system)?;
        if locks::sitter(&steward.system)?.is_some() || locks::last_sitter(&steward.system) != last
        {
            continue;
        }
        let reboot = steward.take_over()?;
        drop(step);
        if !reboot {
            return Ok(());
        }
        steward.reboot()?;
    }
}

fn carry_on(carry: Carry) -> Result<()> {
    let mut run = Command::new(unit::BINARY);
    run.arg("run").arg("--resume").arg(&carry.file).arg("--yes");
    run.env_clear().envs(&carry.env).env(CARRIED, "1").current_dir(&carry.folder);
    let started = run.stdin(Stdio::null()).status();
    started.map(drop).with_context(|| format!("cannot go on in {}", carry.folder.display()))
}

impl Steward {
    /// After a boot that was asked for: takes its entry away, and says how the run goes on.
    /// After any other, such as a power cut, the run does not go on, or a crash would loop.
    pub(super) fn wake(&self) -> Result<Option<Carry>> {
        let _step = locks::step(&self.system)?;
        let now = self.system.boot_id()?;
        let Some(mut journal) = self.journal()? else { return Ok(None) };
        if journal.attempt.as_ref().is_none_or(|attempt| attempt.from == now) {
            return Ok(None);
        }
        if let Err(error) = self.disarm_after_boot(&journal) {
            journal.returning = Some(Return::Guard);
            journal.save(&self.system)?;
            return Err(error);
        }
        Ok(journal.terms.carry.filter(|_| journal.returning.is_none()))
    }

    /// How long an empty seat may stay empty.
    pub(super) fn patience(&self, journal: &Journal) -> Result<Duration> {
        let rebooting = journal.leaving == Some(self.system.boot_id()?);
        let awaited =
            journal.terms.remote && matches!(journal.returning, None | Some(Return::Controller));
        Ok(match (rebooting, awaited) {
            (true, _) => journal.terms.restore_after.max(Duration::from_secs(120)),
            (_, true) => journal.terms.restore_after,
            _ => Duration::ZERO,
        })
    }

    /// Acts for a controller that is gone, and says whether to reboot.
    pub(super) fn take_over(&self) -> Result<bool> {
        let Some(mut journal) = self.journal()? else { return Ok(false) };
        let now = self.system.boot_id()?;
        if journal.terms.remote
            && cmdline::is_experiment(&self.system.cmdline()?)
            && let Some(attempt) =
                journal.attempt.as_mut().filter(|a| a.from != now && !a.unreached)
        {
            // These parameters may have broken the network, with the controller still waiting.
            attempt.unreached = true;
            if journal.returning.is_none() && journal.save(&self.system).is_ok() {
                note("No controller has reached this boot: rebooting into the default.");
                return Ok(true);
            }
        }
        let by = journal.returning.filter(|by| *by == Return::User).unwrap_or(Return::Guard);
        let restored = self.restore_in_step(by)?;
        note(&restored.words());
        Ok(restored == Restored::Away)
    }
}

impl Restored {
    pub fn words(&self) -> String {
        match self {
            Self::Untouched => "Nothing to restore: no experiment has changed this machine.".into(),
            Self::Home { notes } if notes.is_empty() => {
                "The machine is back as it was found.".into()
            }
            Self::Home { notes } => format!(
                "The machine is back on its original kernel and parameters, but:\n  {}",
                notes.join("\n  ")
            ),
            Self::Away => "Rebooting into the original kernel and parameters.".into(),
            Self::Held => "The boot files are restored, but the machine runs with the \
                           experiment's\nparameters, and may be unprotected, until you reboot it."
                .into(),
        }
    }
}
