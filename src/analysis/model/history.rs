//! The result of `report --history`. With a summary, a serialized [`History`] is the JSON output.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Comparison, Gate, Subject, Verdict, Warning};

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct History {
    /// What `--fail-above` found. Null without it.
    pub gate: Option<Gate>,
    /// The oldest first.
    pub steps: Vec<Step>,
    /// The series that have a step come first.
    pub series: Vec<TimeSeries>,
    /// The newest run of each series, against the best level that the series held before it.
    pub newest: Vec<Comparison>,
    pub warnings: Vec<Warning>,
    /// The start of each run, from the oldest.
    #[serde(skip)]
    pub dates: Vec<String>,
}

impl History {
    pub fn steps_of<'a>(&'a self, series: &'a TimeSeries) -> impl Iterator<Item = &'a Step> {
        self.steps.iter().filter(|step| step.subject == series.subject)
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct TimeSeries {
    #[serde(flatten)]
    pub subject: Subject,
    /// The oldest first.
    pub runs: Vec<DatedValue>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct DatedValue {
    /// When the run started, in RFC 3339.
    pub at: String,
    pub file: String,
    /// The value of a typical trial.
    pub value: f64,
    /// The mean of all trials, stalls included.
    pub mean: f64,
    /// The level of the runs between two steps. Null for a run that stands apart from them.
    pub level: Option<f64>,
    /// The standard error of the logarithm of `value`, from the run's own trials.
    #[serde(skip)]
    pub error: f64,
    /// The run's place among all the runs, from the oldest.
    #[serde(skip)]
    pub index: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Step {
    #[serde(flatten)]
    pub subject: Subject,
    /// The start of the first run after the step, in RFC 3339.
    pub at: String,
    pub file: String,
    /// The level after ÷ the level before − 1.
    pub change: f64,
    pub interval: Option<[f64; 2]>,
    pub verdict: Verdict,
    /// Only the mean moved, so it is rare stalls that came or went.
    pub stalls: bool,
    /// How the recorded state differs from that of the run before, as `kernel: 6.1 → 6.12`.
    pub changed: Vec<String>,
}

/// The day of a time in RFC 3339.
pub fn day(at: &str) -> &str {
    at.split('T').next().unwrap_or(at)
}
