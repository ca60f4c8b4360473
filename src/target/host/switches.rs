//! Writes run-time switches, reads them back, and restores their earlier values.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::system::System;
use crate::base::error::unavailable;
use crate::state::catalog::{Switch, switch};
use crate::state::kernel_files::CPUS;

/// How many times the switches are written. Writing one of RHEL 7's switches can change others, so
/// one pass may not be enough.
const PASSES: usize = 3;

pub type Values = BTreeMap<String, String>;

fn file(key: &str) -> &'static str {
    switch(key).map_or("", |switch| switch.file)
}

/// The values of all the run-time switches that the running kernel has, at one moment.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub values: Values,
    /// The CPUs that were offline. They are recorded because switching SMT on brings up every
    /// sibling, even one that an administrator had taken offline.
    offline: Vec<String>,
}

impl Snapshot {
    pub fn take(system: &System) -> Self {
        Self { values: system.kernel().switches(), offline: system.kernel().offline_cpus() }
    }

    /// Restores the switches to the values in this snapshot. A switch whose module has been
    /// unloaded is skipped.
    pub fn put_back(&self, system: &System) -> Result<()> {
        let smt_moved = self.moved(system).iter().any(|(key, _)| *key == "smt");
        for pass in 1..=PASSES {
            for (key, value) in self.moved(system) {
                // On a CPU that Retbleed affects, writing 1 selects IBRS, and only 2 brings
                // retpolines back.
                let forced = (key, value, pass) == ("retp_enabled", "1", PASSES);
                // Some switches only follow others and refuse writes, so success is judged by
                // reading back.
                let _ = system.write_kernel_file(file(key), if forced { "2" } else { value });
            }
        }
        for cpu in self.offline.iter().filter(|_| smt_moved) {
            let _ = system.write_kernel_file(&format!("{CPUS}/{cpu}/online"), "0");
        }
        if let Some((key, value)) = self.moved(system).first() {
            bail!("{} does not go back to {value}: a reboot resets it", file(key));
        }
        Ok(())
    }

    fn moved(&self, system: &System) -> Vec<(&str, &str)> {
        let now = system.kernel().switches();
        let all = self.values.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        all.filter(|(key, value)| now.get(*key).is_some_and(|now| now != *value)).collect()
    }

    /// The reason why a kernel with these switches cannot be set to `wanted`, if that is known
    /// without writing.
    pub fn refusal(&self, wanted: &Values) -> Option<String> {
        wanted.iter().find_map(|(key, value)| match (switch(key), self.values.get(key)) {
            (None, _) => Some(format!("{key} is not a run-time switch")),
            (Some(Switch { file, needs, .. }), None) => {
                Some(format!("there is no {file}: {needs}"))
            }
            (Some(switch), Some(now)) => (now != value && switch.is_stuck(now))
                .then(|| format!("{key} cannot be switched on this machine: it reads `{now}`")),
        })
    }
}

/// Writes the values in `wanted`. The caller must read the state back to check that they took
/// effect.
pub fn write(system: &System, wanted: &Values) -> Result<()> {
    if let Some(reason) = Snapshot::take(system).refusal(wanted) {
        return Err(unavailable(reason));
    }
    let mut refused = None;
    for _ in 0..PASSES {
        refused = None;
        for (key, value) in wanted {
            if system.kernel().switches().get(key) != Some(value)
                && let Err(error) = system.write_kernel_file(file(key), value)
            {
                refused = Some(format!("the kernel refuses {key}={value}: {error}"));
            }
        }
    }
    refused.map_or(Ok(()), |reason| Err(unavailable(reason)))
}
