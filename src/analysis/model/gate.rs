//! The result of `--fail-above`.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Comparison, CostChange};

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Gate {
    /// The limit, as a fraction.
    pub limit: f64,
    pub result: GateResult,
    /// Changes that are worse than the limit.
    pub crossed: Vec<Reason>,
    /// What should have been judged, but failed or was not measured.
    pub missing: Vec<Reason>,
    /// What may be on either side of the limit.
    pub undecided: Vec<Reason>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GateResult {
    Passed,
    Failed,
    Inconclusive,
}

/// Why a gate did not pass.
#[derive(Debug, Clone)]
#[rustfmt::skip]
pub enum Reason {
    Worse(Box<Comparison>),
    CostRose(Box<CostChange>),

    Failed { name: String, file: String },
    NothingMeasured { file: String },
    NothingCompared,
    /// A run or a side of a `compare` lacks a metric that it should have.
    Lacks { side: String, workload: String, metric: String },
    LacksConfig { side: String, config: String },
    UnknownDirection { workload: String, metric: String },

    MayBeWorse(Box<Comparison>),
    /// The interval is within the limit, but the trials are too few to rule out twice the limit.
    NotYetSure(Box<Comparison>),
    CostMayHaveRisen(Box<CostChange>),
    SingleTrial(Box<Comparison>),
    Unfinished { file: String },
    /// An imported table has an empty cell, which may or may not be a failure.
    NotInTable { config: String, workload: String, metric: String },
    NoRatio { config: String, workload: String, metric: String },
    TooFewRuns { workload: String, metric: String, earlier: usize, needed: usize },
    /// A history starts with one run that is much better than the newest.
    LoneFirstRun { file: String, workload: String, metric: String },
}

impl Gate {
    /// Sorts `reasons` by what they mean for the result.
    pub fn new(limit: f64, reasons: Vec<Reason>) -> Self {
        use Reason::*;
        let (mut crossed, mut missing, mut undecided) = (Vec::new(), Vec::new(), Vec::new());
        for reason in reasons {
            match reason {
                Worse(_) | CostRose(_) => crossed.push(reason),
                Failed { .. }
                | NothingMeasured { .. }
                | NothingCompared
                | Lacks { .. }
                | LacksConfig { .. }
                | UnknownDirection { .. } => missing.push(reason),
                MayBeWorse(_)
                | NotYetSure(_)
                | CostMayHaveRisen(_)
                | SingleTrial(_)
                | Unfinished { .. }
                | NotInTable { .. }
                | NoRatio { .. }
                | TooFewRuns { .. }
                | LoneFirstRun { .. } => undecided.push(reason),
            }
        }
        let result = match (crossed.len() + missing.len(), undecided.len()) {
            (0, 0) => GateResult::Passed,
            (0, _) => GateResult::Inconclusive,
            _ => GateResult::Failed,
        };
        Self { limit, result, crossed, missing, undecided }
    }

    /// Whether the gate cannot work until the user says which way is better for some metric.
    pub fn needs_direction(&self) -> bool {
        self.missing.iter().any(|reason| matches!(reason, Reason::UnknownDirection { .. }))
    }
}
