//! The way home, from any point. Each step can be taken twice.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::super::cmdline;
use super::journal::{Home, Journal, Return};
use super::{Steward, loader, locks, unit};

/// The default entry gets one try, and a one-shot boot of the original kernel another.
const MOST_RETURNS: usize = 2;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Restored {
    /// There was no experiment.
    Untouched,
    /// On the original kernel and parameters, with what else is not as it was.
    Home { notes: Vec<String> },
    /// All is undone that can be without a reboot.
    Away,
    /// The same, and the user has asked for no reboot.
    Held,
}

impl Steward {
    /// For `spectax restore`: stops any controller, so that it measures nothing half undone.
    pub fn evict(&self, by: Return) -> Result<Restored> {
        if !self.system.has(super::JOURNAL) {
            return self.restore(by);
        }
        let step = locks::step(&self.system)?;
        if let Some(journal) = self.journal()? {
            // A full disk must not stand in the way of undoing.
            let _ = Journal { returning: Some(by), ..journal }.save(&self.system);
        }
        drop(step);
        locks::unseat(&self.system)?;
        Ok(match self.restore(by)? {
            // The controller saw to it on its way out.
            Restored::Untouched => Restored::Home { notes: Vec::new() },
            restored => restored,
        })
    }

    pub fn restore(&self, by: Return) -> Result<Restored> {
        let _step = locks::step(&self.system)?;
        self.restore_in_step(by)
    }

    /// For a controller, which may come back to find that another experiment has begun.
    pub fn restore_own(&self, id: &str, by: Return) -> Result<Restored> {
        let _step = locks::step(&self.system)?;
        match self.journal()? {
            Some(journal) if journal.terms.id != id => Ok(Restored::Untouched),
            Some(journal) => self.restore_in_step(match journal.returning {
                Some(Return::User) => Return::User,
                _ => by,
            }),
            None => self.restore_in_step(by),
        }
    }

    pub(super) fn restore_in_step(&self, by: Return) -> Result<Restored> {
        let system = &self.system;
        let now = Home::now(system)?;
        let reboot = if by == Return::User { Restored::Held } else { Restored::Away };
        let Some(mut journal) = self.journal()? else {
            let away = cmdline::is_experiment(&now.cmdline);
            self.forget()?;
            return Ok(if away { reboot } else { Restored::Untouched });
        };
        (journal.returning, journal.attempt, journal.leaving) = (Some(by), None, None);
        let saved = journal.save(system);
        let switched = self.switch_back(&journal);
        let Some(loader) = &journal.loader else {
            switched?;
            return self.forget().map(|()| Restored::Home { notes: Vec::new() });
        };
        loader.disarm(system)?;
        let Some(difference) = journal.home.other_boot(&now) else {
            switched?;
            // Switches that were set by hand before the experiment did not survive its reboots.
            let put_back = journal.home.switches.put_back(system);
            let mut notes = other_protection(&journal.home, &Home::now(system)?);
            notes.extend(put_back.err().map(|error| error.to_string()));
            return self.forget().map(|()| Restored::Home { notes });
        };
        let boot = system.boot_id()?;
        journal.returns.retain(|earlier| *earlier != boot);
        let ours = cmdline::is_experiment(&now.cmdline);
        if ours && (by == Return::User || journal.returns.is_empty()) {
            journal.returns.push(boot);
            // Nor in the way of a reboot into the default, which needs no record.
            let _ = journal.save(system);
            return Ok(reboot);
        }
        if by == Return::User || journal.returns.len() >= MOST_RETURNS {
            self.forget()?;
            bail!("everything is undone, but the machine is not as it was found: {difference}");
        }
        saved?;
        journal.returns.push(boot);
        journal.save(system)?;
        self.arm_home(&journal).map(|()| Restored::Away)
    }

    /// The default entry is not what was running: a newer kernel was installed, say.
    fn arm_home(&self, journal: &Journal) -> Result<()> {
        match self.entry(journal, None) {
            Ok(entry) => {
                loader(journal)?.arm(&self.system, &entry, &cmdline::words(&journal.home.cmdline))
            }
            Err(error) => {
                self.forget()?;
                Err(error.context("everything is undone, but the original kernel is gone"))
            }
        }
    }

    fn forget(&self) -> Result<()> {
        unit::remove(&self.system)?;
        Journal::remove(&self.system)
    }
}

/// New microcode, or a module that is not loaded yet, changes these with nothing being wrong.
fn other_protection(home: &Home, now: &Home) -> Vec<String> {
    let changed = home.vulnerabilities.iter().filter_map(|(name, before)| {
        let after = now.vulnerabilities.get(name).filter(|after| *after != before)?;
        Some(format!("{name} read `{before}` before the experiment, and now reads `{after}`"))
    });
    changed.collect()
}
