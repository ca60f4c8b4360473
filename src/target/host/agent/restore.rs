//! Undoes an experiment from any point. Every step can safely be repeated.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use super::super::{cmdline, kernel_updates, ostree};
use super::journal::{Journal, OriginalState, RebootBy};
use super::{Agent, loader, locks, unit};
use crate::state::kernel_files::PANIC_TIMEOUT;

/// The most reboots that restoring may take: one into the default entry, and then a one-shot boot
/// of the original kernel.
const MAX_RESTORE_BOOTS: usize = 2;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Restored {
    /// There was no experiment.
    Untouched,
    /// The machine runs its original kernel and parameters. `notes` lists anything else that
    /// differs.
    Done { notes: Vec<String> },
    /// Everything that can be undone without a reboot has been undone.
    NeedsReboot,
    /// A reboot is still needed, and the user has chosen to do it themselves.
    LeftToUser,
}

impl Restored {
    pub fn message(&self) -> String {
        match self {
            Self::Untouched => "Nothing to restore: no experiment has changed this machine.".into(),
            Self::Done { notes } if notes.is_empty() => {
                "The machine is back as it was found.".into()
            }
            Self::Done { notes } => format!(
                "The machine is back on its original kernel and parameters, but:\n  {}",
                notes.join("\n  ")
            ),
            Self::NeedsReboot => "Rebooting into the original kernel and parameters.".into(),
            Self::LeftToUser => "The boot files are restored, but the machine runs with the \
                           experiment's\nparameters, and may be unprotected, until you reboot it."
                .into(),
        }
    }
}

impl Agent {
    pub(super) fn stop_and_restore(&self, by: RebootBy) -> Result<Restored> {
        if !self.system.has(super::JOURNAL) {
            return self.restore(by);
        }
        let step = locks::step(&self.system)?;
        if let Some(journal) = self.journal()? {
            // A failure to save is ignored, so that a full disk does not prevent restoring.
            let _ = Journal { restoring: Some(by), ..journal }.save(&self.system);
        }
        drop(step);
        locks::stop_controller(&self.system)?;
        Ok(match self.restore(by)? {
            // The controller restored the machine itself while it was stopping.
            Restored::Untouched => Restored::Done { notes: Vec::new() },
            restored => restored,
        })
    }

    pub fn restore(&self, by: RebootBy) -> Result<Restored> {
        let _step = locks::step(&self.system)?;
        self.restore_locked(by)
    }

    /// Restores the machine unless it belongs to an experiment other than `id`. A controller that
    /// reconnects may find that another experiment has begun.
    pub(super) fn restore_if_ours(&self, id: &str, by: RebootBy) -> Result<Restored> {
        let _step = locks::step(&self.system)?;
        match self.journal()? {
            Some(journal) if journal.lease.id != id => Ok(Restored::Untouched),
            Some(journal) => self.restore_locked(match journal.restoring {
                Some(RebootBy::User) => RebootBy::User,
                _ => by,
            }),
            None => self.restore_locked(by),
        }
    }

    pub(super) fn restore_locked(&self, by: RebootBy) -> Result<Restored> {
        let system = &self.system;
        let now = OriginalState::now(system)?;
        let reboot =
            if by == RebootBy::User { Restored::LeftToUser } else { Restored::NeedsReboot };
        let Some(mut journal) = self.journal()? else {
            let needs_reboot = cmdline::is_experiment(&now.cmdline);
            self.uninstall()?;
            self.check_entries()?;
            return Ok(if needs_reboot { reboot } else { Restored::Untouched });
        };
        (journal.restoring, journal.attempt, journal.rebooting_from) = (Some(by), None, None);
        let saved = journal.save(system);
        let switched = self.undo_switches(&journal);
        let Some(loader) = &journal.loader else {
            switched?;
            return self.uninstall().map(|()| Restored::Done { notes: Vec::new() });
        };
        let (boot, ours) = (system.kernel().boot_id()?, cmdline::is_experiment(&now.cmdline));
        journal.restore_boots.retain(|earlier| *earlier != boot);
        match loader.disarm(system) {
            // Getting the machine protected again comes first. What is left of the one-shot entry
            // is removed after the reboot.
            Err(_) if ours && journal.restore_boots.is_empty() && !loader.is_armed(system) => {}
            disarmed => disarmed?,
        }
        journal.mended.extend(kernel_updates::mend(system, &journal.original.cmdline));
        let Some(difference) = journal.original.boot_difference(&now) else {
            switched?;
            // Switches that were set by hand before the experiment did not survive its reboots.
            let put_back = journal.original.switches.put_back(system);
            let mut notes = changed_protection(&journal.original, &OriginalState::now(system)?);
            notes.extend(put_back.err().map(|error| error.to_string()));
            notes.extend(self.leave_failsafe(&journal.original, &now));
            let mended =
                |file| format!("{file} had copied the experiment's parameters, and was repaired");
            notes.extend(journal.mended.iter().map(mended));
            self.uninstall()?;
            return self.check_entries().map(|()| Restored::Done { notes });
        };
        if ours && (by == RebootBy::User || journal.restore_boots.is_empty()) {
            journal.restore_boots.push(boot);
            // Even on a full disk, the machine must reboot into its default entry.
            let _ = journal.save(system);
            return Ok(reboot);
        }
        if by == RebootBy::User || journal.restore_boots.len() >= MAX_RESTORE_BOOTS {
            self.uninstall()?;
            self.check_entries()?;
            bail!("everything is undone, but the machine is not as it was found: {difference}");
        }
        saved?;
        journal.restore_boots.push(boot);
        journal.save(system)?;
        self.arm_original(&journal).map(|()| Restored::NeedsReboot)
    }

    /// Arms a boot of the original kernel and parameters, for when the default entry has others:
    /// a newer kernel was installed, say. If that boot fails, it ends in the default entry.
    fn arm_original(&self, journal: &Journal) -> Result<()> {
        let original = cmdline::words(&journal.original.cmdline);
        let entry = match ostree::check(&self.system, &original) {
            Ok(()) => self.entry(journal, None).context("the original kernel is gone"),
            Err(_) => Err(anyhow!("an ostree update has replaced the original deployment")),
        };
        match entry {
            Ok(entry) => {
                let words = cmdline::for_restoring(&original, self.has_dracut());
                loader(journal)?.arm(&self.system, &entry, &words)
            }
            Err(error) => {
                self.uninstall()?;
                bail!("everything is undone and the machine runs its default entry, but {error:#}")
            }
        }
    }

    /// After the boot of [`Self::arm_original`]: takes back what its added parameters changed, and
    /// gives a note that names them.
    fn leave_failsafe(&self, original: &OriginalState, now: &OriginalState) -> Option<String> {
        let before = cmdline::words(&original.cmdline);
        if cmdline::words(&now.cmdline) == before {
            return None;
        }
        if let Some(seconds) = &original.panic_timeout {
            // At worst, a panic reboots the machine where it would have halted it.
            let _ = self.system.write_kernel_file(PANIC_TIMEOUT, seconds);
        }
        Some(
            "its default entry is a different one, so this is a one-shot boot, whose command line \
             also has `panic=10`"
                .into(),
        )
    }

    /// Fails if a boot entry has an experiment's parameters. The running boot may be fine while the
    /// next one would be unprotected.
    fn check_entries(&self) -> Result<()> {
        let copies = kernel_updates::copies(&self.system);
        let (detail, fix) = kernel_updates::describe(&copies);
        ensure!(copies.is_empty(), "the machine is NOT restored: {detail}: {fix}");
        Ok(())
    }

    fn uninstall(&self) -> Result<()> {
        kernel_updates::unpin(&self.system)?;
        unit::remove(&self.system)?;
        Journal::remove(&self.system)
    }
}

/// Describes the vulnerability files that read differently than before the experiment. These are
/// notes and not errors, since new microcode or a module that is not loaded yet also changes them.
fn changed_protection(original: &OriginalState, now: &OriginalState) -> Vec<String> {
    let changed = original.vulnerabilities.iter().filter_map(|(name, before)| {
        let after = now.vulnerabilities.get(name).filter(|after| *after != before)?;
        Some(format!("{name} read `{before}` before the experiment, and now reads `{after}`"))
    });
    changed.collect()
}
