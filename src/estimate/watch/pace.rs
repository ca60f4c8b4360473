//! Decides when the counters run, so that they cost the subject little.
//!
//! A watch begins with unbroken counting, and a quiet subject is counted like that to the end.
//! Once that has used up an allowance, the rest is counted in short windows at random moments.
//! Their length and spacing follow the load's average over seconds, and never the load of the
//! moment, so a burst is as likely to be seen as a lull.
#![cfg_attr(not(linux), allow(dead_code, reason = "only Linux has perf events"))]

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The share of the subject's CPU time that counting may take.
const BUDGET: f64 = 0.004;
/// The seconds that unbroken counting may cost beyond the budget, for a running subject and for a
/// command. Slowing a command harms nobody, but taking that out again blurs its CPU time.
pub const ALLOWANCE: f64 = 0.004;
pub const COMMAND_ALLOWANCE: f64 = 0.2;
/// The seconds over which the load is averaged.
const MEMORY: f64 = 3.0;
const SHORTEST_GAP: f64 = 0.02;
/// A gap is lengthened by a random share of up to this, so that it keeps no step with the load.
const JITTER: f64 = 0.3;
/// The share of a CPU that opening windows may take: while the count is still uncertain, after
/// that, and in an endless series of watches.
const OWN_SHARE_WHILE_UNCERTAIN: f64 = 0.03;
const OWN_SHARE: f64 = 0.003;
const OWN_SHARE_IF_REPEATED: f64 = 0.001;
/// The count is uncertain with fewer windows than this, or with a larger standard error.
const ENOUGH_WINDOWS: u32 = 20;
const PRECISE_ENOUGH: f64 = 0.025;

/// What a stretch of counting showed.
#[derive(Debug, Clone, Copy, Default)]
pub struct Lesson {
    pub seconds: f64,
    /// The CPUs' worth of time that the subject used.
    pub cpus: f64,
    /// The CPU seconds that counting took from it.
    pub cost: f64,
    pub calls: f64,
}

impl Lesson {
    fn load(self) -> f64 {
        self.cost / (self.seconds * self.cpus)
    }
}

/// What it takes to open a window on this machine, in seconds.
#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    /// In a shorter window, the disturbance of opening it would show in the count.
    pub shortest_window: f64,
    /// The kernel takes this long to close one.
    pub closing: f64,
    /// The watcher's own CPU time for each.
    pub own_time: f64,
}

#[derive(Debug)]
pub struct Pace {
    random: ChaCha8Rng,
    is_repeated: bool,
    allowance: f64,
    left: f64,
    /// The share of its CPU time that the subject loses while it is counted, on average.
    load: f64,
    /// The windows' mean length, which is more than was planned where the watcher wakes late.
    length: f64,
    windows: u32,
    /// Of the windows' rates of calls: the last, their sum, and the sum of their squared steps.
    rates: (f64, f64, f64),
}

impl Pace {
    pub fn new(allowance: f64, is_repeated: bool, seed: u64) -> Self {
        let (random, left) = (ChaCha8Rng::seed_from_u64(seed), allowance);
        let (load, length, windows, rates) = Default::default();
        Self { random, is_repeated, allowance, left, load, length, windows, rates }
    }

    /// Whether unbroken counting can go on after the latest stretch of it.
    pub fn can_afford(&mut self, lesson: Lesson) -> bool {
        self.load = lesson.load();
        self.left =
            (self.left + BUDGET * lesson.seconds * lesson.cpus - lesson.cost).min(self.allowance);
        self.left >= 0.0
    }

    /// Learns from a window that ended `since` seconds after the one before.
    pub fn learn(&mut self, lesson: Lesson, since: f64) {
        self.windows += 1;
        let weight = (since / MEMORY).max(1.0 / f64::from(self.windows + 1)).min(0.5);
        self.load += weight * (lesson.load() - self.load);
        self.length += weight * (lesson.seconds - self.length);
        let (rate, (last, sum, steps)) = (lesson.calls / lesson.seconds, self.rates);
        let step = if self.windows == 1 { 0.0 } else { rate - last };
        self.rates = (rate, sum + rate, steps + step * step);
    }

    /// The seconds until the next window, and its length, when the watch is `age` seconds old.
    pub fn next(&mut self, age: f64, limits: Limits) -> (f64, f64) {
        let (_, sum, steps) = self.rates;
        let is_uncertain =
            self.windows < ENOUGH_WINDOWS || (steps / 2.0).sqrt() > PRECISE_ENOUGH * sum;
        let for_own_time = match (self.is_repeated, is_uncertain) {
            (true, _) => limits.own_time / OWN_SHARE_IF_REPEATED,
            (false, true) => (limits.own_time / OWN_SHARE_WHILE_UNCERTAIN).min(age / 10.0),
            (false, false) => (limits.own_time / OWN_SHARE).min(age / 10.0),
        };
        // The spacing grows in a long watch, which bounds the number of windows to remember.
        let gap = SHORTEST_GAP.max(limits.closing).max(for_own_time).max(age / 400.0);
        let gaps_per_window = (self.load / BUDGET - 1.0).max(1.0);
        let length = (gap / gaps_per_window).max(limits.shortest_window);
        let lateness = (self.length - length).clamp(0.0, 2.0 * length);
        let gap = gap.max((limits.shortest_window + lateness) * gaps_per_window);
        (gap * self.random.random_range(1.0..1.0 + JITTER), length)
    }

    /// A number from `least` to twice that.
    pub fn vary(&mut self, least: u64) -> u64 {
        self.random.random_range(least..2 * least)
    }
}
