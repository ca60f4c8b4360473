//! Run-time switches: write, read everything back, and put back.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::system::System;
use crate::base::error::unavailable;
use crate::plan::machine::SWITCH_KEYS;
use crate::state::switch_file;

const CPUS: &str = "/sys/devices/system/cpu";
/// Writing one of RHEL 7's switches moves others, so one pass may not be enough.
const PASSES: usize = 3;

pub type Values = BTreeMap<String, String>;

fn file(key: &str) -> &'static str {
    switch_file(key).unwrap_or_default()
}

/// Every switch that the running kernel has.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub values: Values,
    /// Switching SMT on brings up every sibling, also one that somebody had taken offline.
    offline: Vec<String>,
}

impl Snapshot {
    pub fn take(system: &System) -> Self {
        let value = |key: &str| Some((key.to_owned(), system.value(file(key))?));
        let mut offline = system.list(CPUS);
        offline.retain(|cpu| system.value(&online(cpu)).as_deref() == Some("0"));
        Self { values: SWITCH_KEYS.into_iter().filter_map(value).collect(), offline }
    }

    /// Makes the switches read like this again. One whose module has gone is left out.
    pub fn put_back(&self, system: &System) -> Result<()> {
        let smt_moved = self.moved(system).iter().any(|(key, _)| *key == "smt");
        for pass in 1..=PASSES {
            for (key, value) in self.moved(system) {
                // Where Retbleed applies, 1 selects IBRS, and only 2 brings retpolines back.
                let forced = (key, value, pass) == ("retp_enabled", "1", PASSES);
                // Some only follow the others and refuse writes: reading back is the test.
                let _ = system.poke(file(key), if forced { "2" } else { value });
            }
        }
        for cpu in self.offline.iter().filter(|_| smt_moved) {
            let _ = system.poke(&online(cpu), "0");
        }
        if let Some((key, value)) = self.moved(system).first() {
            bail!("{} does not go back to {value}: a reboot resets it", file(key));
        }
        Ok(())
    }

    fn moved(&self, system: &System) -> Vec<(&str, &str)> {
        let all = self.values.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        all.filter(|(key, value)| system.value(file(key)).is_some_and(|now| now != *value))
            .collect()
    }

    /// Why a kernel with these switches cannot take `wanted`, if that shows without writing.
    pub fn refusal(&self, wanted: &Values) -> Option<String> {
        wanted.iter().find_map(|(key, value)| match self.values.get(key).map(String::as_str) {
            None => Some(format!("there is no {}: {}", file(key), who_has(key))),
            Some(now) if now == value => None,
            Some(
                now @ ("forceoff" | "notsupported" | "notimplemented" | "not required"
                | "EPT disabled" | "never"),
            ) if (key.as_str(), now) != ("vmentry_l1d_flush", "never") => {
                Some(format!("{key} cannot be switched on this machine: it reads `{now}`"))
            }
            Some(_) => None,
        })
    }
}

fn online(cpu: &str) -> String {
    format!("{CPUS}/{cpu}/online")
}

fn who_has(key: &str) -> &'static str {
    match key {
        "smt" => "this kernel has no SMT control",
        "vmentry_l1d_flush" => "it needs the kvm_intel module",
        "nx_huge_pages" => "it needs the kvm module",
        _ => "only RHEL and CentOS 7 have it, with debugfs mounted",
    }
}

/// Writes `wanted`. Whether the values hold is for the caller to observe.
pub fn write(system: &System, wanted: &Values) -> Result<()> {
    if let Some(reason) = Snapshot::take(system).refusal(wanted) {
        return Err(unavailable(reason));
    }
    let mut refused = None;
    for _ in 0..PASSES {
        refused = None;
        for (key, value) in wanted {
            if system.value(file(key)).as_ref() != Some(value)
                && let Err(error) = system.poke(file(key), value)
            {
                refused = Some(format!("the kernel refuses {key}={value}: {error}"));
            }
        }
    }
    refused.map_or(Ok(()), |reason| Err(unavailable(reason)))
}
