//! One finding of `spectax doctor`.

use serde::{Deserialize, Serialize};

use crate::base::error::{Usage, error_kind};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub topic: Topic,
    pub status: Status,
    pub detail: String,
    /// The command or the step that mends it.
    pub fix: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    /// What can be measured.
    Measuring,
    /// What would disturb the figures.
    Noise,
    Guests,
    /// What would make a reboot unsafe.
    Reboots,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Blocked,
}

/// A check's result, before it has a name.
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
    /// The next step, as the cause of a [`refusal`].
    Fix
}

/// An error that reads `why: fix`, and that a check can take apart again.
pub fn with_fix(why: String, fix: String) -> anyhow::Error {
    anyhow::Error::new(Fix(fix)).context(why)
}

/// The same as a usage error.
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
    /// The checks that have an outcome. Those without do not apply to the machine.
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
        self.fix.iter().try_for_each(|fix| write!(f, ". To mend it: {fix}"))
    }
}

/// Those of `checks` that block something.
pub fn blocking(checks: &[Check]) -> Vec<&Check> {
    checks.iter().filter(|check| check.status == Status::Blocked).collect()
}

/// The command that installs `packages` here.
pub fn install(packages: &str) -> String {
    match ["apt-get", "dnf", "yum", "zypper"].into_iter().find(|tool| which::which(tool).is_ok()) {
        // Proxmox, and Debian with a root password, have no sudo.
        Some(tool) if which::which("sudo").is_err() => format!("{tool} install {packages}"),
        Some(tool) => format!("sudo {tool} install {packages}"),
        None => format!("install {packages}"),
    }
}
