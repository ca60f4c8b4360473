//! A change from a baseline, and the verdict on it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::Figure;
use crate::record::Source;
use crate::state::MechanismSet;
use crate::stats::{Estimate, Ratio};
use crate::workload::Better;

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Comparison {
    pub machine: String,
    /// In a `compare`, `NAME under CONFIG` for a configuration other than the runs' baseline.
    pub workload: String,
    pub metric: String,
    /// Null if neither the file, the user nor the name and unit say which way is better.
    pub better: Option<Better>,
    pub baseline: String,
    pub config: String,
    /// Value ÷ baseline value − 1, for typical trials.
    pub change: f64,
    /// The 95% interval of `change`, when the data can give one.
    pub interval: Option<[f64; 2]>,
    /// The same change in the arithmetic mean, which counts rare stalls.
    pub mean_change: f64,
    pub mean_interval: Option<[f64; 2]>,
    /// Null unless the mean disagrees with the typical trial.
    pub stalls: Option<Stalls>,
    pub verdict: Verdict,
    /// What else affects speed and differs between the two states, as `SMT: off → on`.
    pub also_changed: Vec<String>,
    pub source: Source,
    /// This is the workload's main metric.
    pub main: bool,
    /// `--fail-above` judges this metric.
    pub gated: bool,
    /// The trials were interleaved and compared block by block.
    pub paired: bool,
    /// For an inconclusive row: about how many more seconds of running would settle it.
    pub more_seconds: Option<f64>,
    /// Where alike machines were taken together: each one's change, by its name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub by_machine: BTreeMap<String, Figure>,
    /// What `change` and `mean_change` were made from.
    #[serde(skip)]
    pub ratios: [Ratio; 2],
    /// The logarithm of how far the mean lies from where noise on both sides could put it.
    #[serde(skip)]
    pub one_sided: Estimate,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stalls {
    /// Stalls clearly hit one side more, so the verdict follows the mean.
    Confirmed,
    /// The stalls may be noise, so the verdict is inconclusive.
    Possible,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Slower,
    Faster,
    /// The value clearly rose, and it is unknown whether that is good.
    Higher,
    /// The value clearly fell, and it is unknown whether that is good.
    Lower,
    Negligible,
    Inconclusive,
}

impl Verdict {
    pub fn is_change(self) -> bool {
        !matches!(self, Self::Negligible | Self::Inconclusive)
    }

    /// The verdict on a clear change.
    pub fn of(change: f64, better: Option<Better>) -> Self {
        match better {
            Some(better) if better.loss(change) > 0.0 => Self::Slower,
            Some(_) => Self::Faster,
            None if change > 0.0 => Self::Higher,
            None => Self::Lower,
        }
    }
}

impl Comparison {
    pub fn follows_mean(&self) -> bool {
        self.stalls == Some(Stalls::Confirmed)
    }

    /// The change that the verdict and the gate go by.
    pub fn figure(&self) -> Figure {
        match self.follows_mean() {
            true => Figure { change: self.mean_change, interval: self.mean_interval },
            false => Figure { change: self.change, interval: self.interval },
        }
    }

    /// The ratio that [`Self::figure`] was made from.
    pub fn ratio(&self) -> Ratio {
        self.ratios[usize::from(self.follows_mean())]
    }

    pub fn estimate(&self) -> Estimate {
        self.ratio().estimate
    }

    /// What must stand beside [`Self::figure`] wherever it is shown.
    pub fn caveats(&self) -> Vec<Caveat> {
        let stalls = self.stalls.map(|stalls| match stalls {
            Stalls::Confirmed => Caveat::ByMean(Some(self.change)),
            Stalls::Possible => Caveat::MayStall(Some(self.mean_change)),
        });
        let changes = Some(self.also_changed.clone()).filter(|changes| !changes.is_empty());
        stalls.into_iter().chain(changes.map(Caveat::AlsoChanged)).collect()
    }
}

/// What must stand beside one figure wherever it is shown.
#[derive(Debug, Clone)]
pub enum Caveat {
    /// The figure is the mean's, because of rare stalls. A typical trial changed by this much.
    ByMean(Option<f64>),
    /// Rare stalls may change the figure. The mean changed by this much.
    MayStall(Option<f64>),
    AlsoChanged(Vec<String>),
    GuestChanged(MechanismSet),
}

/// What a series of values is a measurement of.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Subject {
    /// In a history, this is empty unless the runs of several machines alternate.
    pub machine: String,
    pub workload: String,
    pub metric: String,
    pub config: String,
    pub unit: String,
    pub better: Option<Better>,
    pub source: Source,
}

/// How much one configuration costs over another, on two sides of a `compare`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct CostChange {
    pub workload: String,
    pub metric: String,
    /// The slower of the two configurations.
    pub of: String,
    pub over: String,
    /// The two sides.
    pub baseline: String,
    pub config: String,
    /// On the baseline side: time under `of` ÷ time under `over` − 1, for throughputs too.
    pub before: f64,
    /// The same ratio on the other side.
    pub after: f64,
    /// (1 + `after`) ÷ (1 + `before`) − 1.
    pub change: f64,
    pub interval: Option<[f64; 2]>,
    /// `slower` means that it costs more than it did.
    pub verdict: Verdict,
    #[serde(skip)]
    pub estimate: Estimate,
    /// How much the time under `of` itself grew between the sides.
    #[serde(skip)]
    pub own_slowdown: f64,
}
