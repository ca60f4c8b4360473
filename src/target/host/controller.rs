//! The controller: takes a real machine through the configurations of a plan, and restores it.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};

use super::agent::{BootStatus, Lease, Preflight, RebootBy, Restored, ResumeInfo, UNIT, watchdog};
use super::connection::{Connection, is_lost};
use super::consent;
use crate::base::error::{BootFailed, Interrupted, Taken, unavailable, usage};
use crate::base::text::shell_join;
use crate::base::user::{is_root, note};
use crate::plan::machine::BootMethod;
use crate::plan::{Boot, Boots, MachineConfig, Plan, Stop};
use crate::record::StoredPlan;
use crate::state::State;
use crate::target::{PendingRun, Session, Target, host_name, vm};

pub struct Controller {
    plan: Plan,
    connection: Box<dyn Connection>,
    /// True if every session needs a new boot of the machine.
    reboots: bool,
    /// The experiment's ID, which is set just before the machine is first changed.
    claimed: Option<String>,
    refused: Vec<(MachineConfig, String)>,
    consent: bool,
    /// The result file, for messages.
    file: String,
}

/// Whether the plan reboots the real machine, rather than only guests or nothing.
pub fn reboots(plan: &Plan) -> bool {
    match plan.on.place.boots {
        Boots::IfNeeded => plan.configs.iter().any(|config| config.machine.boot != Boot::default()),
        boots => boots == Boots::Always,
    }
}

impl Controller {
    pub fn new(plan: &Plan, connection: Box<dyn Connection>) -> Self {
        Self {
            connection,
            plan: plan.clone(),
            reboots: reboots(plan),
            claimed: None,
            refused: Vec::new(),
            consent: false,
            file: String::new(),
        }
    }

    fn is_remote(&self) -> bool {
        self.plan.on.place.is_remote
    }

    fn name(&self) -> String {
        self.plan.on.address.as_ref().map_or("this machine", |address| &address.host).to_owned()
    }

    fn lease(&self, pending: &PendingRun) -> Result<Lease> {
        let file = std::path::absolute(pending.file)?;
        let here = if self.is_remote() { format!(" on {}", host_name()) } else { String::new() };
        // The ID covers the plan, so that a plan which was edited between boots is not run.
        let mut digest = Sha256::new();
        digest.update(serde_json::to_vec(&StoredPlan::from(self.plan.clone()))?);
        digest.update(file.as_os_str().as_bytes());
        digest.update(&here);
        Ok(Lease {
            id: digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect(),
            results: format!("{}{here}", file.display()),
            max_boots: if self.reboots { max_boots(pending) } else { 0 },
            method: self.plan.machine.boot_method,
            remote: self.is_remote(),
            restore_after: self.plan.machine.restore_after(),
            resume: self
                .restarts_controller()
                .then(|| resume_info(&file, pending.yes))
                .transpose()?,
        })
    }

    fn preflight(&mut self, lease: &Lease) -> Result<Preflight> {
        let machines: Vec<MachineConfig> =
            self.plan.configs.iter().map(|c| c.machine.clone()).collect();
        let preflight = if self.is_remote() || is_root() {
            self.connection.agent()?.preflight(lease.clone(), machines.clone())?
        } else if self.reboots {
            return Err(usage("--on reboot needs root"));
        } else {
            let refusal = |machine: &MachineConfig| {
                (!machine.switches.is_empty()).then(|| "run-time switches need root".to_owned())
            };
            Preflight { refusals: machines.iter().map(refusal).collect(), ..Preflight::default() }
        };
        let refusals = machines.into_iter().zip(preflight.refusals.clone());
        self.refused = refusals.filter_map(|(machine, why)| Some((machine, why?))).collect();
        Ok(preflight)
    }

    fn refusal(&self, machine: &MachineConfig) -> Option<&str> {
        self.refused.iter().find(|row| row.0 == *machine).map(|row| row.1.as_str())
    }

    /// Returns once the machine runs a new boot of `boot`. With `--on reboot`, this process exits
    /// instead, and the call returns in the process that resumes the run.
    fn boot(&mut self, id: &str, boot: &Boot) -> Result<()> {
        let settle = self.plan.machine.settle();
        let mut status = self.connection.agent()?.confirm_boot(boot.clone(), settle)?;
        if status == BootStatus::NotRequested {
            self.connection.agent()?.arm(boot.clone())?;
            if !self.is_remote() {
                note(&format!(
                    "Rebooting. The run continues by itself, and `spectax status` shows whether \
                     it is still unfinished.\n  \
                     Progress: journalctl -u {UNIT}\n  Results:  spectax report {}",
                    self.file
                ));
                self.connection.reboot()?;
                std::process::exit(0);
            }
            self.connection.reboot()?;
            self.connection.agent()?.attach(id.into())?;
            status = self.connection.agent()?.confirm_boot(boot.clone(), settle)?;
        }
        if status == BootStatus::NotRequested {
            bail!("{} did not boot the configuration that was requested", self.name());
        }
        if status == BootStatus::Busy {
            note("warning: the machine was not idle in time (--settle), and is measured as it is");
        }
        Ok(())
    }

    fn restore(&mut self, id: &str) -> Result<()> {
        let by = if self.is_remote() { RebootBy::Controller } else { RebootBy::Watchdog };
        let mut lost = self.connection.is_rebooting();
        // Five tries are enough to reconnect, boot the default entry, boot the original kernel and
        // check.
        for _ in 0..5 {
            if std::mem::take(&mut lost) {
                note(&format!(
                    "Waiting for {} in order to restore it. After Ctrl-C, its watchdog restores \
                     it instead.",
                    self.name()
                ));
                self.connection.reconnect()?;
            }
            match self.connection.agent().and_then(|agent| agent.release(id.into(), by)) {
                Err(error) if is_lost(&error) => lost = true,
                Err(error) => return Err(error),
                // The watchdog reboots the machine once this process has printed its report and
                // exited.
                Ok(Restored::NeedsReboot) if !self.is_remote() => return Ok(()),
                Ok(Restored::NeedsReboot) => {
                    note(&Restored::NeedsReboot.message());
                    self.connection.reboot()?;
                }
                Ok(Restored::LeftToUser) => bail!(Restored::LeftToUser.message()),
                Ok(Restored::Untouched) => return Ok(()),
                Ok(done) => {
                    note(&done.message());
                    return Ok(());
                }
            }
        }
        bail!("the machine did not return to its original kernel and parameters")
    }
}

impl Target for Controller {
    fn boots(&self) -> bool {
        self.reboots || self.plan.configs.iter().any(|config| config.machine.guest.is_some())
    }

    fn session_overhead(&self) -> Duration {
        Duration::from_secs(match self.plan.machine.boot_method {
            Some(BootMethod::Kexec) if self.reboots => 45,
            _ if self.reboots => 120,
            _ if self.boots() => 5,
            _ => u64::from(self.is_remote()),
        })
    }

    fn restarts_controller(&self) -> bool {
        self.reboots && !self.is_remote()
    }

    fn observe(&mut self) -> Result<State> {
        let state = self.connection.runner(false)?.observe()?;
        self.connection.leave_copy();
        Ok(state)
    }

    fn begin(&mut self, pending: &PendingRun) -> Result<()> {
        self.consent = pending.yes;
        self.file = shell_join([std::path::absolute(pending.file)?.to_string_lossy()]);
        let switches = self.plan.configs.iter().any(|config| !config.machine.switches.is_empty());
        if !self.reboots && !switches {
            return Ok(());
        }
        let lease = self.lease(pending)?;
        let preflight = self.preflight(&lease)?;
        if self.restarts_controller() && std::env::var_os(watchdog::RESUMED).is_some() {
            self.connection.agent()?.attach(lease.id.clone())?;
            self.claimed = Some(lease.id);
            return Ok(());
        }
        let changes = |machine: &MachineConfig| {
            (self.reboots || !machine.switches.is_empty()) && self.refusal(machine).is_none()
        };
        let any_change = self.plan.configs.iter().any(|config| changes(&config.machine));
        if pending.sessions == 0 || !any_change {
            self.claimed = preflight.underway.then_some(lease.id);
            return Ok(());
        }
        let state = self.connection.runner(false)?.observe()?;
        note(&consent::summary(&self.name(), pending, &lease, &preflight, &state));
        if !pending.yes {
            consent::ask("Go on?")?;
        }
        match self.connection.agent()?.claim(lease.clone()) {
            Ok(()) => self.claimed = Some(lease.id),
            // The claim may have been only partly made, with no watchdog yet to undo it.
            Err(error) if is_lost(&error) => return self.restore(&lease.id).and(Err(error)),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn enter(&mut self, machine: &MachineConfig) -> Result<Session> {
        if let Some(why) = self.refusal(machine) {
            return Err(unavailable(why));
        }
        if let Some(id) = self.claimed.clone() {
            if self.reboots {
                self.boot(&id, &machine.boot)?;
            }
            self.connection.agent()?.switch(machine.switches.clone())?;
        }
        let mut runner = self.connection.runner(self.consent)?;
        if self.claimed.is_none() && self.connection.is_taken() {
            let name = self.name();
            bail!(Taken(format!(
                "another experiment is changing {name}: wait, or end it with `spectax restore`"
            )));
        }
        let state = runner.observe()?;
        if self.plan.machine.boot_method == Some(BootMethod::Kexec)
            && self.reboots
            && may_keep_automatic_ibrs(&state)
        {
            return Err(unavailable(
                "kexec leaves Automatic IBRS on, though this boot's kernel reports it off: drop --boot-method",
            ));
        }
        let name = state.hostname.clone().unwrap_or_else(|| self.name());
        let accel = self.plan.guest.accel.filter(|_| machine.guest.is_some());
        let source = crate::target::source(&state, accel);
        let Some(boot) = &machine.guest else {
            return Ok(Session { runner, name, source, host: None });
        };
        drop(runner);
        let runner =
            self.connection.spawn_runner(&vm::relay_args(&self.plan, boot)?).map_err(|error| {
                // Blame only this configuration. If the host is at fault, the next session will
                // find that out.
                if error.is::<Interrupted>() {
                    error
                } else {
                    BootFailed(format!("{error:#}")).into()
                }
            })?;
        Ok(Session { runner, name, source, host: Some(state) })
    }

    fn end(&mut self) -> Result<()> {
        let Some(id) = self.claimed.take() else { return Ok(()) };
        let name = self.name();
        self.restore(&id).with_context(|| {
            format!("{name} may not be restored yet: `spectax status` there shows whether it is")
        })
    }
}

/// Whether Automatic IBRS may still be on after a kexec, although this kernel reports it off. Linux
/// clears SPEC_CTRL at boot, but Automatic IBRS is a bit in EFER, which it only ever sets.
fn may_keep_automatic_ibrs(state: &State) -> bool {
    let is_amd = matches!(state.cpu.vendor.as_deref(), Some("AuthenticAMD" | "HygonGenuine"));
    is_amd && state.flag("ibrs_enhanced") == Some(true) && !state.active().contains(&"eibrs")
}

/// The limit on the number of boots. It is well above what the run should need, and only stops a
/// run that would otherwise reboot for ever.
fn max_boots(pending: &PendingRun) -> usize {
    let if_boots_are_quick = match pending.plan.stop {
        Stop::Budget { time, .. } => time.as_secs() as usize / 5,
        Stop::Blocks(_) => 0,
    };
    pending.sessions + 2 * pending.plan.configs.len() + if_boots_are_quick
}

/// Collects what the run needs in order to resume after a reboot. Fails if the reboot could erase
/// the result file or the working folder.
fn resume_info(file: &Path, yes: bool) -> Result<ResumeInfo> {
    let folder = std::env::current_dir()?;
    for (path, what) in [(file.parent().unwrap_or(file), "results"), (&folder, "working folder")] {
        if is_volatile(path) {
            let path = path.display();
            return Err(usage(format!("a reboot may empty {path}: put the {what} elsewhere")));
        }
    }
    let text = |(key, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((key.into_string().ok()?, value.into_string().ok()?))
    };
    let of_login = |key: &str| key.starts_with("SSH_") || key == "XDG_RUNTIME_DIR";
    let gone = |key: &str, value: &str| key == "TMPDIR" && is_volatile(Path::new(value));
    let env = std::env::vars_os().filter_map(text);
    let env = env.filter(|(key, value)| !of_login(key) && !gone(key, value)).collect();
    Ok(ResumeInfo { file: file.into(), folder, env, yes })
}

fn is_volatile(path: &Path) -> bool {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    #[cfg(linux)]
    if rustix::fs::statfs(&path).is_ok_and(|fs| fs.f_type == libc::TMPFS_MAGIC) {
        return true;
    }
    path.starts_with("/tmp")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_automatic_ibrs_that_is_reported_off_may_have_outlived_a_kexec() {
        for (vendor, flag, spectre_v2, expected) in [
            ("AuthenticAMD", "ibrs_enhanced", "Vulnerable; IBPB: disabled", true),
            ("AuthenticAMD", "ibrs_enhanced", "Mitigation: Retpolines", true),
            ("AuthenticAMD", "ibrs_enhanced", "Mitigation: Enhanced / Automatic IBRS", false),
            ("AuthenticAMD", "ibrs", "Mitigation: Retpolines", false),
            ("GenuineIntel", "ibrs_enhanced", "Mitigation: Retpolines", false),
        ] {
            let mut state = State::from_pairs([("spectre_v2", spectre_v2)]);
            (state.cpu.vendor, state.cpu.flags) = (Some(vendor.into()), [flag.into()].into());
            assert_eq!(may_keep_automatic_ibrs(&state), expected, "{vendor} {flag} {spectre_v2}");
        }
    }
}
