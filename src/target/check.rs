//! One finding of `spectax doctor`.

use serde::{Deserialize, Serialize};

use crate::base::error::{Usage, error_kind};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub topic: Topic,
    pub status: Status,
    pub detail: String,
    /// The command or the step that fixes the problem.
    pub fix: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    /// Checks of what the machine can measure.
    Measuring,
    /// Checks for anything that would disturb the measurements.
    Noise,
    Guests,
    /// Checks for anything that would make a reboot unsafe.
    Reboots,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Blocked,
}

/// The status, detail and fix of a check, before [`Topic::checks`] gives it a name.
#[derive(Debug)]
pub struct Outcome(Status, String, Option<String>);

pub fn ok(detail: impl Into<String>) -> Outcome {
    Outcome(Status::Ok, detail.into(), None)
}

pub fn warning(detail: impl Into<String>, fix: impl Into<String>) -> Outcome {
    Outcome(Status::Warning, detail.into(), Some(fix.into()))
}

pub fn blocked(detail: impl Into<String>, fix: impl Into<String>) -> Outcome {
    Outcome(Status::Blocked, detail.into(), Some(fix.into()))
}

error_kind! {
    /// The step that fixes a problem. It is carried as the cause of an error, such as a
    /// [`refusal`].
    Fix
}

/// Builds an error that prints as `why: fix`, and that can be turned into an [`Outcome`] with both
/// parts.
pub fn with_fix(why: String, fix: String) -> anyhow::Error {
    anyhow::Error::new(Fix(fix)).context(why)
}

/// Like [`with_fix`], but the result is a usage error.
pub fn refusal(why: impl Into<String>, fix: impl Into<String>) -> anyhow::Error {
    anyhow::Error::new(Fix(fix.into())).context(Usage(why.into()))
}

impl From<anyhow::Error> for Outcome {
    fn from(error: anyhow::Error) -> Self {
        match error.downcast_ref::<Fix>() {
            Some(Fix(fix)) => blocked(error.to_string(), fix),
            None => Self(Status::Blocked, format!("{error:#}"), None),
        }
    }
}

impl Topic {
    /// Turns named outcomes into checks of this topic. An outcome of `None` is left out, because
    /// that check does not apply to the machine.
    pub fn checks<'a>(
        self,
        outcomes: impl IntoIterator<Item = (&'a str, Option<Outcome>)>,
    ) -> Vec<Check> {
        let named = |(name, outcome): (&str, Option<Outcome>)| {
            let Outcome(status, detail, fix) = outcome?;
            Some(Check { name: name.into(), topic: self, status, detail, fix })
        };
        outcomes.into_iter().filter_map(named).collect()
    }
}

impl std::fmt::Display for Check {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.detail)?;
        self.fix.iter().try_for_each(|fix| write!(f, ". To fix it: {fix}"))
    }
}

/// Those of `checks` that block something.
pub fn blocking(checks: &[Check]) -> Vec<&Check> {
    checks.iter().filter(|check| check.status == Status::Blocked).collect()
}

/// The command that installs `packages` with this machine's package manager.
pub fn install(packages: &str) -> String {
    match ["apt-get", "dnf", "yum", "zypper"].into_iter().find(|tool| which::which(tool).is_ok()) {
        // Proxmox, and Debian with a root password, have no sudo.
        Some(tool) if which::which("sudo").is_err() => format!("{tool} install {packages}"),
        Some(tool) => format!("sudo {tool} install {packages}"),
        None => format!("install {packages}"),
    }
}
