//! Which mitigation costs what, as reports show it.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Caveat, Figure, Verdict};
use crate::record::Source;
use crate::state::{Exposure, MechanismSet};

/// Each list is by machine, then workload. The costliest part comes first, and the safest variant.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct Breakdown {
    /// One row for each workload and mitigation.
    #[serde(rename = "breakdown")]
    pub parts: Vec<Part>,
    /// Other ways to mitigate the same things.
    pub variants: Vec<Variant>,
    /// One row for each workload that also ran with every mitigation off.
    pub totals: Vec<Total>,
}

/// Where a row comes from.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Origin {
    pub machine: String,
    pub workload: String,
    pub config: String,
    /// The configuration's boot parameters and switches, as one would type them.
    pub how: String,
    pub source: Source,
    /// What qualifies the figures: rare stalls, or something else that changed too.
    pub notes: Vec<Caveat>,
}

impl Origin {
    /// Whether both rows are of one workload on one machine.
    pub fn same_workload(&self, other: &Self) -> bool {
        (&self.machine, &self.workload) == (&other.machine, &other.workload)
    }
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Part {
    #[serde(flatten)]
    pub origin: Origin,
    /// The ids of the mechanisms that were seen to go (or come), joined by `+`.
    pub mechanism: MechanismSet,
    /// The names of those mechanisms, for people to read.
    pub name: String,
    /// False for one that the baseline does not have: the row says what it would cost.
    pub active: bool,
    /// The slowdown that it causes: time with it ÷ time without − 1, for throughputs too.
    #[serde(flatten)]
    pub slowdown: Figure,
    /// `faster` means that the workload is faster with the mitigation.
    pub verdict: Verdict,
    /// The share of the baseline's time that removing it gives back. These can be added up.
    pub saving: Option<Figure>,
    /// The slowdown that it causes with every other mitigation off.
    pub alone: Option<Figure>,
    /// The `mechanism` of another row that includes this one.
    pub within: Option<MechanismSet>,
    /// Further rows that include this one. The remainder counts it once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also_within: Vec<MechanismSet>,
    /// Mechanisms that the kernel put in its place.
    pub replaced_by: Vec<&'static str>,
    pub gives_up: Vec<Exposure>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Variant {
    #[serde(flatten)]
    pub origin: Origin,
    /// Time with it ÷ the baseline's time − 1: below zero, it is the cheaper way.
    #[serde(flatten)]
    pub slowdown: Figure,
    pub verdict: Verdict,
    pub removes: Vec<&'static str>,
    pub adds: Vec<&'static str>,
    /// Empty only when it is known to cover every attack vector that the baseline covers.
    pub gives_up: Vec<Exposure>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Total {
    #[serde(flatten)]
    pub origin: Origin,
    /// The slowdown that all the mitigations cause together.
    #[serde(flatten)]
    pub slowdown: Figure,
    pub verdict: Verdict,
    /// The share of the baseline's time that removing them all gives back.
    pub saving: Figure,
    /// `saving`, less that of every part that is not within another. Below zero, the parts add up
    /// to more than the whole.
    pub remainder: Figure,
    /// Mitigations that stayed on, and so are not in this total, as the kernel names them.
    pub still_on: Vec<String>,
    pub gives_up: Vec<Exposure>,
}
