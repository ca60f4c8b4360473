//! The host agent, which runs as root on the machine that is being changed. It writes every step to
//! the journal before taking it.

mod journal;
mod locks;
mod restore;
mod settle;
#[cfg(test)]
mod tests;
mod unit;
pub mod watchdog;

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

pub use journal::{FILE as JOURNAL, FOLDER, Lease, RebootBy, ResumeInfo};
pub use restore::Restored;
pub use unit::{NAME as UNIT, can_outlast_a_boot};

use super::doctor::{self, Examination};
use super::loader::{BootEntry, Loader};
use super::switches::{self, Snapshot, Values};
use super::system::System;
use super::{cmdline, kernel_updates, ostree, reboot};
use crate::base::error::{BootFailed, Taken, usage};
use crate::base::text::regex;
use crate::plan::{Boot, MachineConfig};
use crate::rpc;
use crate::state::cmdline::mitigation_params;
use crate::target::check::{Check, Status, Topic};
use journal::{Attempt, Journal, OriginalState};

pub struct Agent {
    system: System,
    controller_lock: Option<File>,
}

/// What the agent can tell the controller before anything is changed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Preflight {
    /// For each configuration, the reason why the machine cannot run it, if there is one.
    pub refusals: Vec<Option<String>>,
    /// A description of the boot method that would be used.
    pub method: Option<String>,
    /// The machine's own mitigation parameters.
    pub inherited: Vec<String>,
    /// True if an earlier controller left this experiment unfinished.
    pub underway: bool,
    /// The warnings from the checks of `spectax doctor`.
    pub warnings: Vec<Check>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum BootStatus {
    /// The running boot is not a new one that was requested for this configuration.
    NotRequested,
    Idle,
    Busy,
}

rpc::service! {
    /// The calls that a controller makes to the machine that it changes.
    pub trait HostAgent {
        /// Runs the checks of `spectax doctor`, and changes nothing.
        fn examine(&mut self, asked: Examination) -> Result<Vec<Check>>;
        /// Checks whether the machine can run these configurations, and changes nothing. Fails if
        /// the experiment needs reboots and they are not safe.
        fn preflight(&mut self, lease: Lease, machines: Vec<MachineConfig>) -> Result<Preflight>;
        /// Starts an experiment, or continues the same one after its controller was lost.
        fn claim(&mut self, lease: Lease) -> Result<()>;
        /// Takes the controller lock again after a reboot.
        fn attach(&mut self, id: String) -> Result<()>;
        /// Arranges for the next boot, and only that one, to be `boot`.
        fn arm(&mut self, boot: Boot) -> Result<()>;
        /// Reboots into the armed boot, or else into the default entry, without waiting for the
        /// reboot.
        fn reboot(&mut self) -> Result<()>;
        /// Checks that the running boot is the one armed for `boot`, and waits up to `settle` for
        /// the machine to become idle.
        fn confirm_boot(&mut self, boot: Boot, settle: Duration) -> Result<BootStatus>;
        /// Sets the run-time switches in `wanted`, and returns all others to their earlier values
        /// in this boot.
        fn switch(&mut self, wanted: Values) -> Result<()>;
        /// Undoes the experiment `id`, and leaves any other alone.
        fn release(&mut self, id: String, by: RebootBy) -> Result<Restored>;
        /// Undoes any experiment. Its controller is stopped first, so that it does not measure a
        /// machine that is half restored.
        fn force_restore(&mut self, by: RebootBy) -> Result<Restored>;
    }
}

impl HostAgent for Agent {
    fn examine(&mut self, asked: Examination) -> Result<Vec<Check>> {
        Ok(doctor::examine(&self.system, &asked, self.system.has(JOURNAL)))
    }

    fn preflight(&mut self, lease: Lease, machines: Vec<MachineConfig>) -> Result<Preflight> {
        let underway = self.system.has(JOURNAL);
        let warnings = if underway { Vec::new() } else { self.check_before(&lease)? };
        let journal = self.journal_for(&lease)?;
        let switches = Snapshot::take(&self.system);
        let refusal = |machine: &MachineConfig| {
            let booted = journal.loader.as_ref().map(|_| self.prepare(&journal, &machine.boot));
            match booted {
                Some(Err(error)) => Some(format!("{error:#}")),
                // The switches cannot be checked yet, because another boot may have different ones.
                _ if machine.boot != Boot::default() => None,
                Some(_) => journal.original.switches.refusal(&machine.switches),
                None => switches.refusal(&machine.switches),
            }
        };
        Ok(Preflight {
            refusals: machines.iter().map(refusal).collect(),
            method: journal.loader.as_ref().map(|loader| loader.describe()),
            underway,
            warnings,
            inherited: mitigation_params(&cmdline::words(&journal.original.cmdline)),
        })
    }

    fn claim(&mut self, lease: Lease) -> Result<()> {
        if lease.remote && self.journal()?.is_some_and(|journal| journal.lease.id == lease.id) {
            // The agent of a dropped connection may still be running, and holding the lock.
            locks::stop_controller(&self.system)?;
        }
        let _step = locks::step(&self.system)?;
        let old = self.journal_for(&lease)?;
        self.controller_lock = Some(locks::take_controller(&self.system)?);
        let copy = own_copy().filter(|_| lease.remote);
        let reboots = lease.max_boots > 0;
        let journal = Journal::new(lease, old.original, old.loader);
        let saved = Journal { switched: old.switched, copy, ..journal }.save(&self.system);
        saved.and_then(|()| unit::install(&self.system, reboots)).or_else(|error| {
            self.restore_locked(RebootBy::User)?;
            Err(error)
        })
    }

    fn attach(&mut self, id: String) -> Result<()> {
        let _step = locks::step(&self.system)?;
        let ours = self.journal()?.is_some_and(|journal| journal.lease.id == id);
        ensure!(ours, "the machine was restored while the experiment was running");
        self.controller_lock = Some(locks::take_controller(&self.system)?);
        Ok(())
    }

    fn arm(&mut self, boot: Boot) -> Result<()> {
        self.step(|journal| {
            if let Some((_, why)) = journal.failed.iter().find(|failed| failed.0 == boot) {
                return Err(BootFailed(why.clone()).into());
            }
            let most = journal.lease.max_boots;
            ensure!(
                journal.boots < most,
                "the run is not done, but has reached its limit of {most} boots"
            );
            let (entry, words) = self.prepare(journal, &boot)?;
            ostree::check(&self.system, &words)?;
            let (release, from) = (entry.release.clone(), self.system.kernel().boot_id()?);
            // Unless the configuration names a kernel, the original one must come up.
            let release = if boot.kernel.is_some() {
                release
            } else {
                Some(journal.original.release.clone())
            };
            journal.rebooting_from = Some(from.clone());
            journal.attempt = Some(Attempt { boot, release, from, unreached: false });
            journal.boots += 1;
            journal.save(&self.system)?;
            // Undo the switches first, or kexec would leave their settings in the CPUs for the next
            // kernel.
            self.undo_switches(journal)?;
            kernel_updates::pin(&self.system, &journal.original.cmdline)?;
            loader(journal)?.arm(&self.system, &entry, &words)
        })
    }

    fn reboot(&mut self) -> Result<()> {
        reboot::await_no_inhibitor(&self.system)?;
        let _step = locks::step(&self.system)?;
        let mut verb = "reboot";
        if let Some(mut journal) = self.journal()? {
            journal.rebooting_from = Some(self.system.kernel().boot_id()?);
            // A full disk must not keep the machine in an unprotected boot.
            let _ = journal.save(&self.system);
            if let Some(loader) = journal.loader.filter(|loader| loader.is_armed(&self.system)) {
                verb = loader.verb();
            }
        }
        reboot::start(&self.system, verb)
    }

    fn confirm_boot(&mut self, boot: Boot, settle: Duration) -> Result<BootStatus> {
        let now = self.system.kernel().boot_id()?;
        let arrived = self.step(|journal| {
            let Some(attempt) = journal.attempt.take_if(|attempt| attempt.from != now) else {
                return Ok(false);
            };
            self.disarm_after_boot(journal)?;
            let fault = self.boot_failure(&attempt)?;
            journal.failed.extend(fault.clone().map(|why| (attempt.boot.clone(), why)));
            journal.save(&self.system)?;
            match fault {
                _ if attempt.boot != boot => Ok(false),
                Some(why) => Err(BootFailed(why).into()),
                None => Ok(true),
            }
        })?;
        Ok(match arrived {
            false => BootStatus::NotRequested,
            true if settle::wait(&self.system, settle)? => BootStatus::Idle,
            true => BootStatus::Busy,
        })
    }

    fn switch(&mut self, wanted: Values) -> Result<()> {
        self.step(|journal| {
            self.undo_switches(journal)?;
            let now = self.system.kernel().boot_id()?;
            if !wanted.is_empty() && journal.switched.as_ref().is_none_or(|at| at.0 != now) {
                journal.switched = Some((now, Snapshot::take(&self.system)));
                journal.save(&self.system)?;
            }
            switches::write(&self.system, &wanted).or_else(|refusal| {
                self.undo_switches(journal)?;
                Err(refusal)
            })
        })
    }

    fn release(&mut self, id: String, by: RebootBy) -> Result<Restored> {
        self.restore_if_ours(&id, by)
    }

    fn force_restore(&mut self, by: RebootBy) -> Result<Restored> {
        self.stop_and_restore(by)
    }
}

impl Agent {
    pub fn new(system: System) -> Self {
        Self { system, controller_lock: None }
    }

    fn journal(&self) -> Result<Option<Journal>> {
        Journal::load(&self.system)
    }

    /// Loads the journal of this experiment, or builds a new one without saving it. Fails if
    /// another experiment has the machine.
    fn journal_for(&self, lease: &Lease) -> Result<Journal> {
        match self.journal()? {
            Some(journal) if journal.lease.id == lease.id => Ok(journal),
            Some(other) => bail!(Taken(format!(
                "the machine is taken by another experiment, whose results go to {}: wait for it, \
                 or end it with `spectax restore`",
                other.lease.results
            ))),
            None => {
                let original = OriginalState::now(&self.system)?;
                ensure!(
                    !cmdline::is_experiment(&original.cmdline),
                    Taken("the machine still runs an earlier experiment's boot: `spectax restore` ends it".into())
                );
                let find = || Loader::find(&self.system, lease.method);
                let loader = (lease.max_boots > 0).then(find).transpose()?;
                Ok(Journal::new(lease.clone(), original, loader))
            }
        }
    }

    /// Runs the checks of `spectax doctor`. Fails if any is blocked, and otherwise returns the
    /// warnings.
    fn check_before(&mut self, lease: &Lease) -> Result<Vec<Check>> {
        let topics =
            [Topic::Noise].into_iter().chain((lease.max_boots > 0).then_some(Topic::Reboots));
        let asked =
            Examination { topics: topics.collect(), method: lease.method, ..Default::default() };
        let mut checks = self.examine(asked)?;
        let blocked = checks.iter().filter(|check| check.status == Status::Blocked);
        let reasons: String = blocked.map(|check| format!("\n  - {check}")).collect();
        if !reasons.is_empty() {
            return Err(usage(format!(
                "nothing was changed, since a reboot is not safe:{reasons}"
            )));
        }
        checks.retain(|check| check.status == Status::Warning);
        Ok(checks)
    }

    /// Calls `act` on the journal while holding the step lock. Fails if the experiment has been
    /// undone, or is being undone.
    fn step<T>(&self, act: impl FnOnce(&mut Journal) -> Result<T>) -> Result<T> {
        let _step = locks::step(&self.system)?;
        let journal =
            self.journal()?.filter(|j| j.restoring.is_none() && self.controller_lock.is_some());
        act(&mut journal.context("the machine was restored while the experiment was running")?)
    }

    fn prepare(&self, journal: &Journal, boot: &Boot) -> Result<(BootEntry, Vec<String>)> {
        let original = cmdline::words(&journal.original.cmdline);
        let mut params = boot.params.clone();
        // Keep SMT off if it was off. It may have been turned off at run time, or by a mitigation
        // that this boot drops.
        if journal.original.switches.values.get("smt").is_some_and(|smt| smt == "off")
            && !original.iter().chain(&params).any(|word| word.starts_with("nosmt"))
            && !cmdline::asks_for_smt(&original, &params)
        {
            params.push("nosmt".into());
        }
        let words = cmdline::for_experiment(&original, &params, self.has_dracut())?;
        Ok((self.entry(journal, boot.kernel.as_deref())?, words))
    }

    fn has_dracut(&self) -> bool {
        self.system.program(&["dracut"]).is_some()
    }

    fn entry(&self, journal: &Journal, kernel: Option<&str>) -> Result<BootEntry> {
        let entries = loader(journal)?.entries(&self.system)?;
        let original = &journal.original;
        match (kernel, cmdline::image(&original.cmdline)) {
            (Some(kernel), _) => BootEntry::choose(&entries, kernel),
            (None, None) => BootEntry::choose(&entries, &original.release),
            (None, Some(image)) => BootEntry::choose(&entries, &original.release)
                .or_else(|error| BootEntry::choose(&entries, &image).map_err(|_| error)),
        }
    }

    fn disarm_after_boot(&self, journal: &Journal) -> Result<()> {
        let loader = loader(journal)?;
        let stuck = loader.is_armed(&self.system);
        loader.disarm(&self.system)?;
        ensure!(
            !stuck,
            "the boot loader did not clear its one-shot entry: try --boot-method kexec"
        );
        Ok(())
    }

    fn boot_failure(&self, attempt: &Attempt) -> Result<Option<String>> {
        let running = self.system.kernel().release()?;
        Ok(if attempt.unreached {
            Some("it booted, but could not be reached, and went back to its default entry".into())
        } else if !cmdline::is_experiment(&self.system.kernel().cmdline()?) {
            Some("it did not boot, and the machine came back on its default entry".into())
        } else {
            let other = attempt.release.as_ref().filter(|release| **release != running);
            other.map(|release| format!("kernel {running} came up in place of {release}"))
        })
    }

    fn undo_switches(&self, journal: &Journal) -> Result<()> {
        match &journal.switched {
            Some((boot, before)) if *boot == self.system.kernel().boot_id()? => {
                before.put_back(&self.system)
            }
            _ => Ok(()),
        }
    }
}

fn loader(journal: &Journal) -> Result<&Loader> {
    journal.loader.as_ref().context("this experiment was not allowed to reboot")
}

/// The folder on this host that a remote controller copied spectax into, if this process was
/// started from there.
fn own_copy() -> Option<PathBuf> {
    let folder = crate::base::dirs::own_program().ok()?.parent()?.to_owned();
    regex!(r"^spectax\.[[:alnum:]]{8}$").is_match(folder.file_name()?.to_str()?).then_some(folder)
}
