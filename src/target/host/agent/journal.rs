//! The journal, which records what an experiment has changed on a machine or is about to change.
//! Only root can write to it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::super::cmdline;
use super::super::loader::Loader;
use super::super::switches::Snapshot;
use super::super::system::System;
use crate::plan::Boot;
use crate::plan::machine::BootMethod;

const PARENT: &str = "/var/lib/spectax";
pub const FOLDER: &str = "/var/lib/spectax/experiment";
pub const FILE: &str = "/var/lib/spectax/experiment/journal.json";

/// The state of an unfinished experiment. The stored field names must never change, because a later
/// release has to be able to undo what an earlier one began.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Journal {
    #[serde(rename = "terms")]
    pub lease: Lease,
    #[serde(rename = "home")]
    pub original: OriginalState,
    /// The way to boot the machine, or `None` in an experiment that never reboots.
    pub loader: Option<Loader>,
    /// The ID of the boot in which run-time switches were written, and their values before the
    /// first write.
    pub switched: Option<(String, Snapshot)>,
    /// The boot that was requested. It is cleared once the controller has checked how it went.
    pub attempt: Option<Attempt>,
    pub boots: usize,
    pub failed: Vec<(Boot, String)>,
    /// The ID of the most recent boot from which a reboot was requested.
    #[serde(rename = "leaving")]
    pub rebooting_from: Option<String>,
    /// Who will reboot the machine. This is set once restoring has begun.
    #[serde(rename = "returning")]
    pub restoring: Option<RebootBy>,
    /// The IDs of the boots from which a reboot into the original state was tried.
    #[serde(rename = "returns")]
    pub restore_boots: Vec<String>,
    /// The boot entries that a kernel update gave the experiment's parameters, and that have been
    /// repaired.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mended: Vec<String>,
    /// The folder that a remote controller has copied spectax into.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<PathBuf>,
}

/// The terms of the experiment that the user agreed to.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Lease {
    /// The experiment's ID, which is a digest of the plan and of the result file's location.
    pub id: String,
    /// The location of the result file, for messages.
    pub results: String,
    /// The most boots that the experiment may request, or 0 if it does not reboot.
    #[serde(rename = "most_boots")]
    pub max_boots: usize,
    pub method: Option<BootMethod>,
    /// True if the controller is on another machine, so that it may come back after its connection
    /// is lost.
    pub remote: bool,
    pub restore_after: Duration,
    #[serde(rename = "carry")]
    pub resume: Option<ResumeInfo>,
}

/// What is needed to resume an `--on reboot` run after each boot.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ResumeInfo {
    pub file: PathBuf,
    pub folder: PathBuf,
    pub env: BTreeMap<String, String>,
    /// True if the user gave `--yes`. Agreeing at the prompt covers only what the prompt showed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub yes: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Attempt {
    pub boot: Boot,
    pub release: Option<String>,
    /// The ID of the boot that was running when this one was requested.
    pub from: String,
    /// True if the machine booted but no controller reached it, so the watchdog rebooted it.
    pub unreached: bool,
}

/// Who reboots the machine into its original state.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RebootBy {
    Controller,
    #[serde(rename = "guard")]
    Watchdog,
    /// The user reboots it, at a time of their choosing.
    User,
}

/// The state of the machine before the experiment changed anything.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct OriginalState {
    pub release: String,
    pub cmdline: String,
    pub switches: Snapshot,
    pub vulnerabilities: BTreeMap<String, String>,
    /// The `kernel.panic` sysctl, which the restoring boot's `panic=10` changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub panic_timeout: Option<String>,
}

impl OriginalState {
    pub fn now(system: &System) -> Result<Self> {
        Ok(Self {
            release: system.kernel().release()?,
            cmdline: system.kernel().cmdline()?,
            switches: Snapshot::take(system),
            vulnerabilities: system.kernel().vulnerabilities(),
            panic_timeout: system.kernel().panic_timeout(),
        })
    }

    /// Describes how the kernel or the boot parameters of `now` differ from these, if they do.
    pub fn boot_difference(&self, now: &Self) -> Option<String> {
        if now.release != self.release {
            Some(format!("it runs kernel {} instead of {}", now.release, self.release))
        } else if !cmdline::is_restored(
            &cmdline::words(&now.cmdline),
            &cmdline::words(&self.cmdline),
        ) {
            Some("its kernel parameters are not the original ones".into())
        } else {
            None
        }
    }
}

impl Journal {
    pub fn new(lease: Lease, original: OriginalState, loader: Option<Loader>) -> Self {
        Self { lease, original, loader, ..Self::default() }
    }

    pub fn load(system: &System) -> Result<Option<Self>> {
        let Some(text) = system.text(FILE)? else { return Ok(None) };
        check_owner(system)?;
        serde_json::from_str(&text).map(Some).with_context(|| {
            format!("cannot understand {FILE}: run `{FOLDER}/spectax restore`, which wrote it")
        })
    }

    pub fn save(&self, system: &System) -> Result<()> {
        for folder in [PARENT, FOLDER].into_iter().filter(|folder| !system.has(folder)) {
            fs::create_dir_all(system.path(folder))
                .with_context(|| format!("cannot make {folder}"))?;
            // Any user may see that a journal exists, so that `spectax status` can warn of it.
            fs::set_permissions(system.path(folder), fs::Permissions::from_mode(0o755))?;
            system.sync(folder)?;
        }
        check_owner(system)?;
        system.replace(FILE, &serde_json::to_vec_pretty(self)?, 0o600)
    }

    pub fn remove(system: &System) -> Result<()> {
        system.remove(FILE)?;
        if system.has(FOLDER) {
            check_owner(system)?;
            fs::remove_dir_all(system.path(FOLDER))?;
        }
        // The parent folder is left in place if it holds anything else.
        let _ = fs::remove_dir(system.path(PARENT));
        Ok(())
    }
}

/// Fails unless only root can write to the journal's folders, because root runs the copy of spectax
/// that is kept there.
fn check_owner(system: &System) -> Result<()> {
    for folder in [PARENT, FOLDER] {
        let meta = fs::metadata(system.path(folder))?;
        ensure!(
            meta.uid() == rustix::process::geteuid().as_raw() && meta.mode() & 0o022 == 0,
            "{folder} must belong to root, and be writable by nobody else"
        );
    }
    Ok(())
}
