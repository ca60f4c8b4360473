//! What was counted in each window of a watch.
#![cfg_attr(not(linux), allow(dead_code, reason = "only Linux has perf events"))]

use std::collections::BTreeMap;

use super::members::PartId;
use super::mix::Mix;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Calls,
    /// The calls that `/proc/PID/io` counts too.
    ReadsAndWrites,
    /// Page faults in user code.
    Faults,
    Switches,
    /// Seconds on a CPU, including the overhead.
    Cpu,
    /// The CPU seconds that counting added.
    Overhead,
}

/// What one part of the subject did in one window.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    amounts: [f64; Measure::Overhead as usize + 1],
    pub mix: Mix,
}

impl Tally {
    pub fn get(&self, measure: Measure) -> f64 {
        self.amounts[measure as usize]
    }

    pub fn add(&mut self, measure: Measure, amount: f64) {
        self.amounts[measure as usize] += amount;
    }
}

/// A stretch of time in which the counters ran.
#[derive(Debug, Clone, Default)]
pub struct Window {
    /// In seconds since the watch began.
    pub start: f64,
    pub seconds: f64,
    /// How many times as many calls the subject would have made in this time, had they not been
    /// slowed by counting.
    pub slowdown: f64,
    /// Whether the counters followed the subject's threads. Otherwise they were on every CPU, and
    /// the subject's share was found by sampling.
    pub follows_threads: bool,
    /// Every call that the counters saw, the subject's or not.
    pub all_calls: f64,
    /// The measures that are known for the whole subject, and those known for each part.
    pub of_whole: Vec<Measure>,
    pub of_parts: Vec<Measure>,
    pub parts: BTreeMap<PartId, Tally>,
}

impl Window {
    /// The tally of one part, or those of all parts.
    pub fn tallies(&self, part: Option<PartId>) -> impl Iterator<Item = &Tally> {
        self.parts.range(part.map_or(0..=PartId::MAX, |id| id..=id)).map(|(_, tally)| tally)
    }

    /// The amount for one part or for the whole subject, if it was counted.
    pub fn get(&self, part: Option<PartId>, measure: Measure) -> Option<f64> {
        let known = if part.is_some() { &self.of_parts } else { &self.of_whole };
        known.contains(&measure).then(|| self.tallies(part).map(|it| it.get(measure)).sum())
    }
}

/// All that the perf events gave.
#[derive(Debug, Default)]
pub struct Counted {
    pub windows: Vec<Window>,
    /// Whether the counters ever stopped before the watch did.
    pub has_gaps: bool,
    /// The function names of each sampled stack, outermost first.
    pub stacks: Vec<Vec<String>>,
    /// The timer interrupts that sampling caused.
    pub interrupts: u64,
    /// Whole sentences on what is missing, and what would supply it.
    pub notes: Vec<String>,
}
