//! The raw facts about a machine, as result files store them. What they mean is worked out when
//! they are read, and is never stored.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ThreadState;

/// The raw facts about a machine and its mitigations. A value that is missing or empty is unknown.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct State {
    pub hostname: Option<String>,
    pub arch: Option<String>,
    pub kernel: Option<String>,
    /// The output of `uname -v`, which tells two builds of one kernel release apart.
    pub kernel_build: Option<String>,
    /// The kernel command line, with any values that look like secrets masked.
    pub cmdline: Option<String>,
    pub cpu: Cpu,
    /// The contents of `/sys/devices/system/cpu/smt/control`.
    pub smt: Option<String>,
    pub smt_active: Option<bool>,
    /// The hypervisor that the machine runs under.
    pub hypervisor: Option<String>,
    /// The kind of container that spectax ran in.
    pub container: Option<String>,
    pub governor: Option<String>,
    /// Whether the CPU may run above its base frequency.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turbo: Option<bool>,
    /// The bytes of RAM that the kernel has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<u64>,
    /// The text of each sysfs vulnerability file, by file name.
    pub vulnerabilities: BTreeMap<String, String>,
    /// The value of each run-time switch that could be read, by its key, such as `pti_enabled`.
    pub switches: BTreeMap<String, String>,
    /// Whether the kernel log shows that KPTI is on. On arm64, nothing else shows it when KASLR has
    /// forced it on.
    pub kpti_logged: Option<bool>,
    /// The speculation controls and seccomp filters of the thread that read this state.
    pub thread: ThreadState,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cpu {
    pub vendor: Option<String>,
    pub name: Option<String>,
    pub family: Option<String>,
    pub model: Option<String>,
    pub stepping: Option<String>,
    pub microcode: Option<String>,
    pub count: Option<u32>,
    /// The threads that are offline while SMT is switched off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offline: Option<u32>,
    pub flags: BTreeSet<String>,
    pub bugs: BTreeSet<String>,
}
