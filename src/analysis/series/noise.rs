//! How much of a machine's CPU time went to others during a run.

use crate::record::{Noise, Run};

const MOST_STEAL: f64 = 0.02;
/// On a large machine, even this share of the CPUs at work competes for caches and memory.
const MOST_FOREIGN: f64 = 0.15;

/// The share of all CPU time that the hypervisor took, if it is enough to disturb the figures.
pub fn steal(run: &Run) -> Option<f64> {
    Some(share(run, |noise| noise.steal)).filter(|share| *share > MOST_STEAL)
}

/// The share of all CPU time that other processes used, if it is enough to disturb the figures.
pub fn foreign(run: &Run) -> Option<f64> {
    Some(share(run, |noise| noise.foreign)).filter(|share| *share > MOST_FOREIGN)
}

fn share(run: &Run, part: fn(&Noise) -> f64) -> f64 {
    let all = || run.trials.iter().filter_map(|trial| trial.noise.as_ref());
    let total: f64 = all().map(|noise| noise.total).sum();
    if total > 0.0 { all().map(part).sum::<f64>() / total } else { 0.0 }
}
