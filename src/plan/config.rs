//! One configuration: a name for a set of changes to a machine and a process.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::state::MechanismSet;
use crate::workload::ProcessConfig;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Config {
    pub name: String,
    /// What the target has to boot or switch.
    pub machine: MachineConfig,
    /// What the workload's processes are started with.
    pub process: ProcessConfig,
    /// True if the configuration repeats the baseline under another name.
    pub control: bool,
    /// True if the user did not name the configuration, so that it is skipped on a machine that
    /// cannot apply it.
    pub optional: bool,
    /// The configuration's role in a breakdown.
    pub role: Option<Role>,
}

/// The part of a configuration that belongs to a whole machine.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MachineConfig {
    /// How the target itself boots: the guest of `--on vm`, or the real machine.
    pub boot: Boot,
    /// Run-time switches by key: `smt`, `pti_enabled`.
    pub switches: BTreeMap<String, String>,
    /// Run the workload in a guest of the target, booted like this.
    pub guest: Option<Boot>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Boot {
    /// The kernel parameters, one per element.
    pub params: Vec<String>,
    /// An image file, or on a real machine also the release of an installed kernel.
    pub kernel: Option<String>,
}

/// What a configuration shows in a breakdown. A role names one mechanism, or several that are
/// switched together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Everything that can be switched is off.
    Bare,
    /// The baseline with these mechanisms turned off.
    Without(MechanismSet),
    /// The baseline with these mechanisms, which it does not have, turned on.
    With(MechanismSet),
    /// Only these mechanisms are on.
    Only(MechanismSet),
    /// The baseline with another way to the same protection.
    Variant(MechanismSet),
}
