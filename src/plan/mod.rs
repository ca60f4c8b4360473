//! Workloads × configurations: what is to be measured, where, and for how long.

mod config;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use config::{Boot, Config, Role, Setting};

use crate::workload::Spec;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub workloads: Vec<Spec>,
    /// The first is the baseline.
    pub configs: Vec<Config>,
    pub on: On,
    pub guest: GuestOptions,
    pub machine: crate::plan::MachineOptions,
    pub stop: Stop,
    pub seed: u64,
    pub timeout: Duration,
    /// The CPU that microbenchmarks are pinned to, when the user chose one.
    pub pin: Option<usize>,
    /// Further configurations that every other is also compared with.
    pub baselines: Vec<String>,
}

/// Where the measuring happens.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum On {
    #[default]
    Local,
    Vm,
    Reboot,
    Ssh {
        user: Option<String>,
        host: String,
        port: Option<u16>,
    },
}

/// When a run ends. Never on significance.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stop {
    Blocks(u32),
    /// After the last block that fits, but not before `least` blocks.
    Budget {
        time: Duration,
        least: u32,
    },
}

impl Default for Stop {
    fn default() -> Self {
        Self::Blocks(0)
    }
}

/// How guests are run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Guests")]
pub struct GuestOptions {
    /// The kernel image to boot [default: the running kernel's]
    #[arg(long, value_name = "FILE")]
    pub kernel: Option<PathBuf>,
    /// kvm runs guests on the real CPU; tcg emulates one, which shows no real costs [default: kvm]
    #[arg(long, value_enum)]
    pub accel: Option<Accel>,
    /// QEMU's CPU model [default: host under kvm, max under tcg]
    #[arg(long, value_name = "MODEL")]
    pub cpu: Option<String>,
    /// The guest's CPUs [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=255))]
    pub vcpus: Option<u32>,
    /// The guest's memory [default: 512M, or 2G when it runs programs]
    #[arg(long, value_name = "SIZE", value_parser = crate::base::units::parse_size)]
    pub memory: Option<u64>,
}

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Accel {
    #[default]
    Kvm,
    Tcg,
}

pub mod machine;
pub use machine::MachineOptions;
