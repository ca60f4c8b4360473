//! The watchdog, which runs on a machine for as long as an experiment has changed it, and restores
//! the machine if the controller is gone.

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};

use super::super::cmdline;
use super::journal::{Journal, RebootBy, ResumeInfo};
use super::{Agent, HostAgent, JOURNAL, Restored, locks, unit};
use crate::base::user::note;
use crate::base::{dirs, interrupt};

/// The environment variable that marks a run which the watchdog started. Such a run may continue an
/// experiment, but not begin one.
pub const RESUMED: &str = "SPECTAX_CARRIED";

/// How long to wait for a requested reboot. If it has not stopped the watchdog by then, it was
/// never started.
pub(super) const REBOOT_BEGINS: Duration = Duration::from_secs(120);

pub fn serve(mut agent: Agent) -> Result<()> {
    // If resuming fails, the loop below restores the machine.
    if let Err(error) = agent.after_boot().and_then(|resume| resume.map_or(Ok(()), resume_run)) {
        note(&format!("{error:#}"));
    }
    loop {
        locks::await_no_controller(&agent.system)?;
        let last = locks::last_controller(&agent.system);
        let Some(journal) = agent.journal()? else { return Ok(()) };
        // Stop waiting as soon as a controller has restored the machine, so that no process is left
        // behind.
        let is_over =
            || !agent.system.has(JOURNAL) || locks::last_controller(&agent.system) != last;
        interrupt::wait_until(agent.timeout(&journal)?, Duration::from_secs(1), is_over)?;
        let step = locks::step(&agent.system)?;
        if locks::controller(&agent.system)?.is_some()
            || locks::last_controller(&agent.system) != last
        {
            continue;
        }
        let reboot = agent.take_over()?;
        drop(step);
        if !reboot {
            return Ok(());
        }
        agent.reboot()?;
    }
}

pub(super) fn resume_command(resume: &ResumeInfo) -> Command {
    let mut run = Command::new(unit::BINARY);
    run.arg("run").arg("--resume").arg(&resume.file).args(resume.yes.then_some("--yes"));
    run.env_clear().envs(&resume.env).env(RESUMED, "1").current_dir(&resume.folder);
    run
}

fn resume_run(resume: ResumeInfo) -> Result<()> {
    let started = resume_command(&resume).stdin(Stdio::null()).status();
    started
        .map(drop)
        .with_context(|| format!("cannot resume the run in {}", resume.folder.display()))
}

impl Agent {
    /// After a boot that the experiment requested, removes the one-shot entry and returns how to
    /// resume the run. After any other boot, such as one after a power cut, the run is not resumed,
    /// because a crash could otherwise repeat for ever.
    pub fn after_boot(&self) -> Result<Option<ResumeInfo>> {
        let _step = locks::step(&self.system)?;
        let now = self.system.kernel().boot_id()?;
        let Some(mut journal) = self.journal()? else { return Ok(None) };
        if journal.attempt.as_ref().is_none_or(|attempt| attempt.from == now) {
            return Ok(None);
        }
        if let Err(error) = self.disarm_after_boot(&journal) {
            journal.restoring = Some(RebootBy::Watchdog);
            journal.save(&self.system)?;
            return Err(error);
        }
        Ok(journal.lease.resume.filter(|_| journal.restoring.is_none()))
    }

    /// How long to wait for a controller to come back.
    pub(super) fn timeout(&self, journal: &Journal) -> Result<Duration> {
        let rebooting = journal.rebooting_from == Some(self.system.kernel().boot_id()?);
        let awaited =
            journal.lease.remote && matches!(journal.restoring, None | Some(RebootBy::Controller));
        let for_controller = if awaited { journal.lease.restore_after } else { Duration::ZERO };
        Ok(for_controller.max(if rebooting { REBOOT_BEGINS } else { Duration::ZERO }))
    }

    /// Restores the machine in place of a controller that is gone, or sends an unreachable boot
    /// back to the default entry. Returns whether the machine must reboot.
    pub fn take_over(&self) -> Result<bool> {
        let Some(mut journal) = self.journal()? else { return Ok(false) };
        let now = self.system.kernel().boot_id()?;
        if journal.lease.remote
            && cmdline::is_experiment(&self.system.kernel().cmdline()?)
            && let Some(attempt) =
                journal.attempt.as_mut().filter(|a| a.from != now && !a.unreached)
        {
            // This boot's parameters may have broken the network while the controller is still
            // waiting.
            attempt.unreached = true;
            if journal.restoring.is_none() && journal.save(&self.system).is_ok() {
                note("No controller has reached this boot: rebooting into the default.");
                return Ok(true);
            }
        }
        let by = journal.restoring.filter(|by| *by == RebootBy::User).unwrap_or(RebootBy::Watchdog);
        let restored = self.restore_locked(by)?;
        // A controller that died while the machine was down could not remove its copy of spectax.
        if let (Restored::Done { .. }, Some(copy)) = (&restored, &journal.copy) {
            dirs::remove_tree(copy);
        }
        note(&restored.message());
        Ok(restored == Restored::NeedsReboot)
    }
}
