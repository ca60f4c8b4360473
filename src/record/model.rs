//! A run in memory, whether it was measured by spectax or imported.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::plan::Plan;
use crate::state::{State, ThreadState};
use crate::workload::{Clock, Measured, Series};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Run {
    /// The file that the run came from, as the user named it.
    pub origin: String,
    /// When the run started, in RFC 3339 format and UTC.
    pub started: Option<String>,
    /// The command line that started the run.
    pub command: Vec<String>,
    /// The folder in which the run can be carried on. `None` if another release of spectax started
    /// it, whose workloads may differ from this one's.
    pub resumes_in: Option<String>,
    /// The plan of the run, or `None` if the run was imported.
    pub plan: Option<Plan>,
    /// The configurations, in the order of the plan or the imported file. The first is the
    /// baseline.
    pub configs: Vec<ConfigCheck>,
    pub machines: Vec<Machine>,
    pub trials: Vec<Trial>,
    /// The trials that consist of a single number each, as imported ones do.
    pub columns: Vec<Column>,
    pub skipped: Vec<Skip>,
    /// What went wrong while measuring.
    pub failures: Vec<Skip>,
    /// What the reader had to leave out or assume.
    pub warnings: Vec<String>,
    /// True if the run reached its time budget or its number of blocks.
    pub complete: bool,
    /// True if the run ended early because failures left nothing to compare.
    pub gave_up: bool,
    /// For each configuration, the machine on which it was last read back.
    pub seen: BTreeMap<String, usize>,
    /// The workloads and configurations that `skipped` and `failures` refer to.
    pub dropped: Vec<Dropped>,
    /// The rows that got no more trials because their result was already precise enough.
    pub settled: BTreeSet<Row>,
}

impl Run {
    pub fn has_settled(&self, workload: &str, config: &str) -> bool {
        let is_it = |plan: &Plan, row: &Row| {
            plan.workloads.get(row.workload).is_some_and(|spec| spec.name == workload)
                && plan.configs.get(row.config).is_some_and(|it| it.name == config)
        };
        self.plan.as_ref().is_some_and(|plan| self.settled.iter().any(|row| is_it(plan, row)))
    }
}

/// A workload under a configuration, as indices into the plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Row {
    pub workload: usize,
    pub config: usize,
}

/// A machine in one state. Trials point at it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// The machine's name in reports, which is the same under all its configurations.
    pub name: String,
    pub source: Source,
    /// The state observed where the workload ran, or `None` for an import that does not describe
    /// it.
    pub state: Option<State>,
    /// The state of the host, if the workload ran in a guest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<State>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Measured,
    Emulated,
    Estimated,
    Imported,
}

/// One measurement of one workload under a freshly applied configuration.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "FlatTrial")]
pub struct Trial {
    pub workload: String,
    pub config: String,
    /// An index into [`Run::machines`].
    pub machine: usize,
    /// The trial's block, or `None` if the trials were not interleaved. The trials of one block are
    /// compared in pairs.
    pub block: Option<u32>,
    /// Seconds that the run had taken when this trial ended.
    pub at: Option<f64>,
    #[serde(flatten)]
    pub measured: Measured,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub noise: Option<Noise>,
}

/// The form in which a [`Trial`] is deserialized. It avoids serde's `flatten`, which buffers every
/// sample and adds a fifth to the time for a fleet's files.
#[derive(Deserialize)]
struct FlatTrial {
    workload: String,
    config: String,
    machine: usize,
    block: Option<u32>,
    at: Option<f64>,
    #[serde(default)]
    metrics: Vec<Series>,
    thread: Option<ThreadState>,
    #[serde(default)]
    facts: BTreeMap<String, String>,
    clock: Option<Clock>,
    #[serde(default)]
    warnings: Vec<String>,
    noise: Option<Noise>,
}

impl From<FlatTrial> for Trial {
    fn from(flat: FlatTrial) -> Self {
        let FlatTrial { workload, config, machine, block, at, noise, .. } = flat;
        let FlatTrial { metrics, thread, facts, clock, warnings, .. } = flat;
        let measured = Measured { metrics, thread, facts, clock, warnings };
        Self { workload, config, machine, block, at, measured, noise }
    }
}

/// One metric of one configuration, in which every sample is a trial of its own.
#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    pub workload: String,
    pub config: String,
    /// An index into [`Run::machines`].
    pub machine: usize,
    /// A workload's first column holds its main metric.
    pub series: Series,
    /// The block of each sample, or empty when they were not interleaved.
    pub blocks: Vec<u32>,
    /// Each trial's mean, where it had samples of its own. Otherwise empty.
    pub means: Vec<f64>,
    /// Each trial's [`Trial::at`], or NaN if that is unknown. It is empty whenever `means` is.
    pub times: Vec<f32>,
    pub facts: BTreeMap<String, String>,
}

/// CPU seconds of the whole machine since the last trial that has these figures.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Noise {
    /// The CPU seconds that were available, which is wall time × CPUs.
    pub total: f64,
    /// The CPU seconds that the hypervisor took.
    pub steal: f64,
    /// The CPU seconds used by processes that spectax did not start.
    pub foreign: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigCheck {
    pub name: String,
    pub check: Check,
    pub reason: Option<String>,
}

/// What reading a configuration back showed, from best to worst.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    Verified,
    Same,
    Unverified,
    Mismatch,
    Refused,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skip {
    pub name: String,
    pub reason: String,
}

/// Records that a workload, a configuration, or one workload under one configuration gets no more
/// trials.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    pub workload: Option<String>,
    pub config: Option<String>,
    /// True if it was dropped because it failed, and false if it was skipped.
    pub failed: bool,
    pub reason: String,
}

impl Dropped {
    pub fn covers(&self, workload: &str, config: &str) -> bool {
        self.workload.as_deref().is_none_or(|name| name == workload)
            && self.config.as_deref().is_none_or(|name| name == config)
    }

    pub fn name(&self) -> String {
        self.workload.iter().chain(&self.config).cloned().collect::<Vec<_>>().join(" under ")
    }
}
