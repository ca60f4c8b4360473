//! Everything that `spectax status` shows. Serialized, it is the JSON output.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use crate::estimate::next::Next;
use crate::plan::auto::{Scope, propose};
use crate::plan::{Config, Role};
use crate::state::catalog::{Mechanism, UNPRIVILEGED_EBPF, switch, vulnerability};
use crate::state::process::Thread;
use crate::state::{Protection, State};

#[derive(Debug, Serialize, JsonSchema)]
pub struct Status {
    /// By sysfs file name.
    pub vulnerabilities: BTreeMap<String, FileStatus>,
    /// The mechanisms that an ordinary process pays for now, or with `--pid` that process.
    pub active: Vec<&'static str>,
    /// Those, and the ones that only guests or threads that ask pay for.
    pub mechanisms: Vec<&'static Mechanism>,
    pub switches: Vec<SwitchOffer>,
    /// With `--pid`: the threads of that process and of its descendants.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<Thread>,
    pub warnings: Vec<String>,
    /// How to measure the mitigations, if the status is of the machine that spectax runs on.
    #[serde(skip)]
    pub next: Option<Next>,
    /// The raw facts. `--from` reads them back.
    pub state: State,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct FileStatus {
    pub raw: String,
    pub protection: Protection,
    pub cves: &'static [&'static str],
    pub mechanisms: Vec<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SwitchLevel {
    Process,
    Runtime,
    Boot,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct SwitchOffer {
    pub name: String,
    pub level: SwitchLevel,
    /// A preset, a run-time switch with its present value, or boot parameters.
    pub how: String,
    /// Why it is not on offer here, or null.
    pub refused: Option<String>,
}

impl Status {
    /// `process` are the switches of a process: only a live kernel can tell which it offers.
    pub fn new(state: State, process: Vec<SwitchOffer>, threads: Vec<Thread>) -> Self {
        let entry = |(file, raw): (&String, &String)| {
            let entry = FileStatus {
                raw: raw.clone(),
                protection: state.protection(file),
                cves: vulnerability(file).map_or(&[], |known| known.cves),
                mechanisms: state.mechanisms_of(file),
            };
            (file.clone(), entry)
        };
        Self {
            vulnerabilities: state.vulnerabilities.iter().map(entry).collect(),
            active: state.active(),
            mechanisms: state.mechanisms(),
            switches: process.into_iter().chain(runtime(&state)).chain(boot(&state)).collect(),
            threads,
            warnings: warnings(&state),
            next: None,
            state,
        }
    }
}

fn runtime(state: &State) -> impl Iterator<Item = SwitchOffer> {
    let can_change =
        |(key, value): &(&String, &String)| switch(key).is_some_and(|s| !s.is_stuck(value));
    state.switches.iter().filter(can_change).map(|(key, value)| SwitchOffer {
        name: key.clone(),
        level: SwitchLevel::Runtime,
        how: format!("{key}={value}"),
        refused: None,
    })
}

fn boot(state: &State) -> Vec<SwitchOffer> {
    let switch = |config: Config| {
        let words = config.machine.boot.params;
        (!words.is_empty() && config.role != Some(Role::Bare)).then(|| SwitchOffer {
            name: config.name,
            level: SwitchLevel::Boot,
            how: words.join(" "),
            refused: None,
        })
    };
    propose(state, Scope::Boot, false).into_iter().filter_map(switch).collect()
}

fn warnings(state: &State) -> Vec<String> {
    let mut found = Vec::from_iter(state.unreported().into_iter().chain(state.borrowed_kernel()));
    let unknown = state.vulnerabilities.keys().filter(|file| {
        vulnerability(file).is_none()
            || (state.protection(file) == Protection::Unknown && !state.says(file, "^Unknown"))
    });
    let unknown: Vec<&str> = unknown.map(String::as_str).collect();
    if !unknown.is_empty() {
        let files = unknown.join(", ");
        found.push(format!("spectax does not know what this means or costs: {files}."));
    }
    if state.says("spectre_v2", UNPRIVILEGED_EBPF) {
        found.push(
            "While unprivileged eBPF is allowed, spectre_v2 leaves out BHI, IBPB, STIBP and PBRSB, \
             which may still run. `sysctl kernel.unprivileged_bpf_disabled=2` shows them."
                .to_owned(),
        );
    }
    if state.is_emulated() {
        found.push("The CPU is emulated, so timings here show no real costs.".to_owned());
    } else if state.hypervisor.is_some() {
        found.push("This is a guest: it also pays for its host's mitigations, unseen.".to_owned());
    }
    found
}
