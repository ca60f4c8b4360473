//! The plan as version 1 of the result file spells it, so that `Plan` is free to change.
//!
//! Places, guest and machine options, process switches, services and metric rules are stored
//! through their own types, so a new one needs no edit here. Their keys are the ones that users
//! type, and the tests below hold them. A key added later must be left out while it is unset.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::launch::{Launcher, Switches};
use crate::plan::{
    Boot, Config, GuestOptions, MachineConfig, MachineOptions, On, Plan, Role, Stop,
};
use crate::workload::app::command::CommandOptions;
use crate::workload::app::service::Service;
use crate::workload::rule::Rule;
use crate::workload::{ProcessConfig, Spec, SpecKind};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredPlan {
    workloads: Vec<StoredWorkload>,
    configs: Vec<StoredConfig>,
    on: On,
    guest: GuestOptions,
    machine: MachineOptions,
    stop: Option<StoredStop>,
    seed: u64,
    timeout: Duration,
    pin: Option<usize>,
    baselines: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpus: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    precision: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum StoredStop {
    Blocks(u32),
    Budget { time: Duration, least: u32 },
}

impl From<Plan> for StoredPlan {
    fn from(plan: Plan) -> Self {
        let Plan {
            workloads,
            configs,
            on,
            guest,
            machine,
            stop,
            seed,
            timeout,
            pin,
            cpus,
            baselines,
            precision,
        } = plan;
        let stop = Some(match stop {
            Stop::Blocks(count) => StoredStop::Blocks(count),
            Stop::Budget { time, least } => StoredStop::Budget { time, least },
        });
        let (workloads, configs) = (convert(workloads), convert(configs));
        Self {
            workloads,
            configs,
            on,
            guest,
            machine,
            stop,
            seed,
            timeout,
            pin,
            cpus,
            baselines,
            precision,
        }
    }
}

impl From<StoredPlan> for Plan {
    fn from(stored: StoredPlan) -> Self {
        let StoredPlan {
            on, guest, machine, seed, timeout, pin, cpus, baselines, precision, ..
        } = stored;
        let stop = match stored.stop {
            Some(StoredStop::Blocks(count)) => Stop::Blocks(count),
            Some(StoredStop::Budget { time, least }) => Stop::Budget { time, least },
            None => Stop::default(),
        };
        let (workloads, configs) = (convert(stored.workloads), convert(stored.configs));
        Self {
            workloads,
            configs,
            on,
            guest,
            machine,
            stop,
            seed,
            timeout,
            pin,
            cpus,
            baselines,
            precision,
        }
    }
}

fn convert<A, B: From<A>>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(B::from).collect()
}

#[derive(Debug, Serialize, Deserialize)]
struct StoredWorkload {
    name: String,
    #[serde(flatten)]
    kind: StoredKind,
    #[serde(default)]
    optional: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    copies: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum StoredKind {
    Builtin {
        workload: String,
        params: BTreeMap<String, String>,
    },
    Command {
        argv: Vec<String>,
        metrics: Vec<Rule>,
        #[serde(flatten)]
        options: CommandOptions,
    },
    Service(Box<Service>),
}

impl From<Spec> for StoredWorkload {
    fn from(Spec { name, kind, optional, copies }: Spec) -> Self {
        let kind = match kind {
            SpecKind::Builtin { workload, params } => StoredKind::Builtin { workload, params },
            SpecKind::Command { argv, metrics, options } => {
                StoredKind::Command { argv, metrics, options }
            }
            SpecKind::Service(service) => StoredKind::Service(service),
        };
        Self { name, kind, optional, copies }
    }
}

impl From<StoredWorkload> for Spec {
    fn from(StoredWorkload { name, kind, optional, copies }: StoredWorkload) -> Self {
        let kind = match kind {
            StoredKind::Builtin { workload, params } => SpecKind::Builtin { workload, params },
            StoredKind::Command { argv, metrics, options } => {
                SpecKind::Command { argv, metrics, options }
            }
            StoredKind::Service(service) => SpecKind::Service(service),
        };
        Self { name, kind, optional, copies }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredConfig {
    name: String,
    setting: StoredMachine,
    arm: StoredProcess,
    control: bool,
    optional: bool,
    role: Option<Role>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredMachine {
    boot: StoredBoot,
    switches: BTreeMap<String, String>,
    guest: Option<StoredBoot>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredBoot {
    params: Vec<String>,
    kernel: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredProcess {
    launcher: StoredLauncher,
    cc: Option<String>,
    cflags: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredLauncher {
    #[serde(flatten)]
    switches: Switches,
    env: BTreeMap<String, String>,
    wrap: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    container: Vec<String>,
}

impl From<Config> for StoredConfig {
    fn from(Config { name, machine, process, control, optional, role }: Config) -> Self {
        let store = |Boot { params, kernel }| StoredBoot { params, kernel };
        let MachineConfig { boot, switches, guest } = machine;
        let setting = StoredMachine { boot: store(boot), switches, guest: guest.map(store) };
        let ProcessConfig {
            launcher: Launcher { switches, env, wrap, container },
            cc,
            cflags,
            command,
        } = process;
        let arm = StoredProcess {
            launcher: StoredLauncher { switches, env, wrap, container },
            cc,
            cflags,
            command,
        };
        Self { name, setting, arm, control, optional, role }
    }
}

impl From<StoredConfig> for Config {
    fn from(StoredConfig { name, setting, arm, control, optional, role }: StoredConfig) -> Self {
        let load = |StoredBoot { params, kernel }| Boot { params, kernel };
        let StoredMachine { boot, switches, guest } = setting;
        let machine = MachineConfig { boot: load(boot), switches, guest: guest.map(load) };
        let StoredProcess {
            launcher: StoredLauncher { switches, env, wrap, container },
            cc,
            cflags,
            command,
        } = arm;
        let process = ProcessConfig {
            launcher: Launcher { switches, env, wrap, container },
            cc,
            cflags,
            command,
        };
        Self { name, machine, process, control, optional, role }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The text must match byte for byte, since a host identifies its experiment by a digest of it.
    #[test]
    fn plans_are_written_as_the_first_release_wrote_them() {
        let released = include_str!("../../tests/fixtures/version-1/result.jsonl");
        let header: serde_json::Value =
            serde_json::from_str(released.lines().next().unwrap()).unwrap();
        let every_key = include_str!("../../tests/fixtures/stored-plans.jsonl");
        for text in every_key.lines().chain([header["plan"].to_string().as_str()]) {
            let plan = Plan::from(serde_json::from_str::<StoredPlan>(text).unwrap());
            assert_eq!(serde_json::to_string(&StoredPlan::from(plan)).unwrap(), text);
        }
    }
}
