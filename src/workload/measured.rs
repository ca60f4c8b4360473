//! What one trial yields. Result files store these types as they are.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::state::ThreadState;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    Lower,
    Higher,
}

impl Better {
    /// A change with its sign turned so that more is worse.
    pub fn loss(self, change: f64) -> f64 {
        if self == Self::Lower { change } else { -change }
    }
}

/// The samples of one metric in one trial. The trial's value is their trimmed mean.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub name: String,
    pub unit: String,
    /// Whether higher or lower is better, or `None` if that is unknown, as in an imported table.
    pub better: Option<Better>,
    pub samples: Vec<f64>,
    /// Values and how often each came, where a sample sums up many single operations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub histogram: Vec<(f64, u64)>,
}

impl Series {
    pub fn new(name: &str, unit: &str, better: Better, samples: Vec<f64>) -> Self {
        Self {
            name: name.into(),
            unit: unit.into(),
            better: Some(better),
            samples,
            histogram: Vec::new(),
        }
    }

    pub fn single(name: &str, unit: &str, better: Better, value: f64) -> Self {
        Self::new(name, unit, better, vec![value])
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Measured {
    /// The main metric comes first.
    pub metrics: Vec<Series>,
    /// The thread state read back from the process that did the work, which for a service is the
    /// server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<ThreadState>,
    /// What else could explain a difference between runs: file system, program versions.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub facts: BTreeMap<String, String>,
    /// The clock that turns this trial's nanoseconds into cycles.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock: Option<Clock>,
    /// The trial's warnings. Each is a whole sentence without figures, so that the report can merge
    /// repeats.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Clock {
    pub name: String,
    pub hertz: f64,
}

impl Measured {
    pub fn of(metrics: Vec<Series>) -> Self {
        Self { metrics, ..Self::default() }
    }
}
