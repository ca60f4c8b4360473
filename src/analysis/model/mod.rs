//! The options of an analysis, and its result. With a summary, a serialized [`Report`] is the JSON
//! output.

mod breakdown;
mod comparison;
mod figure;
mod gate;
mod history;
mod study;
mod warning;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

pub use breakdown::{Breakdown, Origin, Part, Total, Variant};
pub use comparison::{Caveat, Comparison, CostChange, Stalls, Subject, Verdict};
pub use figure::Figure;
pub use gate::{Gate, GateResult, Reason};
pub use history::{DatedValue, History, Step, TimeSeries, day};
pub use study::{RepeatedStudy, StudyRow};
pub use warning::{FilterCost, Warning};

use crate::record::{ConfigCheck, Skip, Source};
use crate::state::State;
use crate::stats::percentiles;
use crate::workload::{Better, Clock};

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The configurations to compare with. If there are none, the plan's are taken, or else the first.
    pub baselines: Vec<String>,
    /// The direction of the metrics whose files give none.
    pub better: Option<Better>,
    /// Changes inside ± this are negligible.
    pub threshold: f64,
    /// The metric that leads and is gated, in every workload that has it.
    pub main: Option<String>,
    /// The gate's limit, if there is to be a gate.
    pub fail_above: Option<f64>,
    /// How the machine of a single run can be booted, if it is the one that makes the report.
    pub route: Option<crate::target::route::Route>,
}

#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct Report {
    /// What `--fail-above` found. Null without it.
    pub gate: Option<Gate>,
    pub configs: Vec<ConfigCheck>,
    /// What each workload is, where that is known.
    pub workloads: Vec<WorkloadInfo>,
    /// By machine, then workload, then metric in the order recorded, then configuration.
    pub measurements: Vec<Measurement>,
    pub comparisons: Vec<Comparison>,
    /// In a `compare` of runs with several configurations: what each one costs, before and after.
    pub costs: Vec<CostChange>,
    pub skipped: Vec<Skip>,
    /// Measurements that failed.
    pub failures: Vec<Skip>,
    pub warnings: Vec<Warning>,
    /// The state of each configuration, side by side.
    pub states: Vec<StateTable>,
    /// Workloads that were measured over a list of one parameter's values.
    pub sweeps: Vec<Sweep>,
    /// Machines that were taken together because they are alike.
    pub fleets: Vec<Fleet>,
    /// What was not measured, and how to measure it.
    pub next: Vec<Suggestion>,
    /// The published figures of the study that the run repeats, beside the measured ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub study: Option<RepeatedStudy>,
    pub method: Method,
    #[serde(flatten)]
    pub breakdown: Breakdown,
}

impl Report {
    /// Whether some run of a `compare` holds no trials at all.
    pub fn has_empty_run(&self) -> bool {
        self.warnings.iter().any(|warning| matches!(warning, Warning::NoTrials { .. }))
    }

    pub fn workload(&self, name: &str) -> Option<&WorkloadInfo> {
        self.workloads.iter().find(|info| info.name == name)
    }
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct WorkloadInfo {
    pub name: String,
    /// One line on what it measures.
    pub description: String,
    pub microbenchmark: bool,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Measurement {
    pub machine: String,
    pub workload: String,
    pub metric: String,
    pub config: String,
    /// The value of a typical trial.
    pub value: f64,
    /// The mean of all trials and samples, stalls included.
    pub mean: f64,
    pub unit: String,
    pub trials: usize,
    /// Null if neither the file, the user nor the name and unit say which way is better.
    pub better: Option<Better>,
    /// This is the workload's main metric.
    pub main: bool,
    #[serde(skip)]
    pub gated: bool,
    pub source: Source,
    /// `value` in cycles of `clock`.
    pub cycles: Option<f64>,
    pub clock: Option<Clock>,
    /// Where alike machines were taken together: each one's value, by its name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub by_machine: BTreeMap<String, f64>,
    /// Each trial, in the order taken.
    #[serde(skip)]
    pub points: Vec<Point>,
    /// The distribution of the raw samples, or of the machines' values.
    #[serde(skip)]
    pub distribution: Distribution,
}

#[derive(Debug, Clone, Copy)]
pub struct Point {
    /// Seconds into the run.
    pub at: Option<f64>,
    pub value: f64,
}

#[derive(Debug, Clone, Default)]
pub struct Distribution {
    pub samples: u64,
    /// The minimum, the percentiles from 1 to 99, and the maximum: 101 values.
    pub percentiles: Vec<f64>,
}

impl Distribution {
    pub fn of(samples: Vec<f64>) -> Self {
        Self { samples: samples.len() as u64, percentiles: percentiles(samples) }
    }
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct StateTable {
    pub machine: String,
    pub configs: Vec<String>,
    pub rows: Vec<StateRow>,
    /// The first state that was observed under each configuration.
    #[serde(skip)]
    pub states: Vec<Option<State>>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct StateRow {
    pub item: String,
    /// Mitigations, microcode, kernel and boot parameters, as opposed to other possible causes.
    pub mitigation: bool,
    /// One for each configuration; null is unknown.
    pub values: Vec<Option<String>>,
    pub differs: bool,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Sweep {
    /// The workload with the parameters that stay fixed.
    pub name: String,
    pub parameter: String,
    /// In rising order.
    pub steps: Vec<SweepStep>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct SweepStep {
    /// The name that measurements and comparisons have.
    pub workload: String,
    /// The parameter's value as typed, and as a number.
    pub label: String,
    pub value: f64,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Fleet {
    /// The `machine` of its measurements and comparisons.
    pub name: String,
    pub machines: Vec<String>,
    /// Machines that stand apart from the others, each with a sentence on how.
    pub outliers: BTreeMap<String, Outlier>,
}

/// The figure in which a machine lies furthest from the others of its group.
#[derive(Debug, Clone)]
pub struct Outlier {
    pub workload: String,
    pub metric: String,
    /// The configuration and its baseline, if the figure is their ratio and not a plain value.
    pub ratio_of: Option<[String; 2]>,
    /// The machine's figure ÷ the group's median − 1.
    pub distance: f64,
    /// A usual machine of the group, and how the outlier's state differs from that one's.
    pub against: Option<(String, Vec<String>)>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Suggestion {
    pub what: String,
    pub command: String,
}

/// How the trials that a report compares were taken.
#[derive(Debug, Clone, Copy, Default)]
pub enum Design {
    #[default]
    Interleaved,
    Imported,
    AcrossRuns,
}

#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct Method {
    /// How the figures were made, in a few sentences.
    pub description: Design,
    /// Changes inside ± this are negligible.
    pub threshold: f64,
    pub files: Vec<String>,
    pub started: Option<String>,
    pub seconds: Option<f64>,
    /// The command that repeats the run.
    pub command: Option<String>,
    /// The report is a `compare` of runs that were not interleaved.
    pub across_runs: bool,
}
