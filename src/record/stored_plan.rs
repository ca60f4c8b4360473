//! The plan as version 1 of the result file spells it, so that `Plan` is free to change.
//!
//! Places, guest and machine options, process switches, services and metric rules are stored
//! through their own types, so a new one needs no edit here. Their keys are the ones that users
//! type, and the tests below hold them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::launch::{Launcher, Switches};
use crate::plan::{
    Boot, Config, GuestOptions, MachineConfig, MachineOptions, On, Plan, Role, Stop,
};
use crate::workload::app::command::CommandOptions;
use crate::workload::app::service::Service;
use crate::workload::rule::Rule;
use crate::workload::{ProcessConfig, Spec, SpecKind};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StoredPlan(#[serde(with = "PlanKeys")] Plan);

impl From<Plan> for StoredPlan {
    fn from(plan: Plan) -> Self {
        Self(plan)
    }
}

impl From<StoredPlan> for Plan {
    fn from(stored: StoredPlan) -> Self {
        stored.0
    }
}

/// The compiler checks that these are all the fields of [`Plan`].
#[derive(Serialize, Deserialize)]
#[serde(remote = "Plan", default = "Plan::default")]
struct PlanKeys {
    #[serde(serialize_with = "store::<_, _, StoredWorkload>")]
    #[serde(deserialize_with = "load::<_, _, StoredWorkload>")]
    workloads: Vec<Spec>,
    #[serde(serialize_with = "store::<_, _, StoredConfig>")]
    #[serde(deserialize_with = "load::<_, _, StoredConfig>")]
    configs: Vec<Config>,
    on: On,
    guest: GuestOptions,
    machine: MachineOptions,
    #[serde(with = "StopKeys")]
    stop: Stop,
    seed: u64,
    timeout: Duration,
    pin: Option<usize>,
    baselines: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpus: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    precision: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    study: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Stop", rename_all = "lowercase")]
enum StopKeys {
    Blocks(u32),
    Budget { time: Duration, least: u32 },
}

fn store<S: Serializer, T: Clone, Stored: From<T> + Serialize>(
    items: &[T],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(items.iter().cloned().map(Stored::from))
}

fn load<'de, D: Deserializer<'de>, T: From<Stored>, Stored: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Ok(Vec::<Stored>::deserialize(deserializer)?.into_iter().map(T::from).collect())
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

    #[test]
    fn every_value_of_the_first_releases_plans_is_read_and_written_back() {
        let released = include_str!("../../tests/fixtures/version-1/result.jsonl");
        let header: serde_json::Value =
            serde_json::from_str(released.lines().next().unwrap()).unwrap();
        let every_key = include_str!("../../tests/fixtures/stored-plans.jsonl");
        let unset = regex::Regex::new(r#""[\w-]+":null,?"#).unwrap();
        let set = |text: &str| unset.replace_all(text, "").replace(",}", "}");
        for text in every_key.lines().chain([header["plan"].to_string().as_str()]) {
            let plan = Plan::from(serde_json::from_str::<StoredPlan>(text).unwrap());
            assert_eq!(set(&serde_json::to_string(&StoredPlan::from(plan)).unwrap()), set(text));
        }
    }
}
