//! What an experiment has changed, or is about to, in a place that only root can write.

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

/// A later release has to undo what an earlier one began, so the stored names never change.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Journal {
    #[serde(rename = "terms")]
    pub lease: Lease,
    #[serde(rename = "home")]
    pub original: OriginalState,
    /// `None` in an experiment that never reboots.
    pub loader: Option<Loader>,
    /// The switches before the first write, and the ID of the boot that they were written in.
    pub switched: Option<(String, Snapshot)>,
    /// The boot that was asked for, until the controller has seen how it went.
    pub attempt: Option<Attempt>,
    pub boots: usize,
    pub failed: Vec<(Boot, String)>,
    /// The ID of the last boot that was told to reboot.
    #[serde(rename = "leaving")]
    pub rebooting_from: Option<String>,
    /// Set once the experiment is being undone.
    #[serde(rename = "returning")]
    pub restoring: Option<RebootBy>,
    /// The IDs of the boots from which a reboot into the original state was tried.
    #[serde(rename = "returns")]
    pub restore_boots: Vec<String>,
    /// The boot entries that had copied an experiment's parameters, and were put right.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mended: Vec<String>,
    /// The folder that a remote controller has copied spectax into.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<PathBuf>,
}

/// What the user agreed to.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Lease {
    /// A digest of the plan and of where its results go.
    pub id: String,
    /// Where the results go, in words.
    pub results: String,
    /// The most boots that it may ask for. 0: it does not reboot.
    #[serde(rename = "most_boots")]
    pub max_boots: usize,
    pub method: Option<BootMethod>,
    /// The controller is on another machine, so losing it may be only a pause.
    pub remote: bool,
    pub restore_after: Duration,
    #[serde(rename = "carry")]
    pub resume: Option<ResumeInfo>,
}

/// How `--on reboot` goes on after each boot.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ResumeInfo {
    pub file: PathBuf,
    pub folder: PathBuf,
    pub env: BTreeMap<String, String>,
    /// The user gave `--yes`. Agreeing at the prompt covers only what the prompt showed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub yes: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Attempt {
    pub boot: Boot,
    pub release: Option<String>,
    /// The ID of the boot that asked for it.
    pub from: String,
    /// It came up, but no controller reached it, so the watchdog rebooted.
    pub unreached: bool,
}

/// Who reboots the machine into its original state.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RebootBy {
    Controller,
    #[serde(rename = "guard")]
    Watchdog,
    /// The user, at a time of their choosing.
    User,
}

/// The machine as it was found.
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

    /// How the boot of `now` differs from this one.
    pub fn boot_difference(&self, now: &Self) -> Option<String> {
        if now.release != self.release {
            Some(format!("it runs {} and not {}", now.release, self.release))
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
            // Anybody may see that there is a journal, so that `status` can warn.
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
        // Stays if anybody keeps other things there.
        let _ = fs::remove_dir(system.path(PARENT));
        Ok(())
    }
}

/// Root runs what is in the folder, so nobody else may be able to put anything there.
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
