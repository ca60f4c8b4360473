//! A simulated noisy machine for tests, whose true costs are known.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::trimmed_mean;

pub struct Simulation {
    random: ChaCha8Rng,
    /// The logarithm of the machine's present slowness.
    drift: f64,
}

impl Simulation {
    pub fn new(seed: u64) -> Self {
        Self { random: ChaCha8Rng::seed_from_u64(seed), drift: 0.0 }
    }

    pub fn uniform(&mut self) -> f64 {
        self.random.random()
    }

    pub fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.uniform()).ln()).sqrt() * (std::f64::consts::TAU * self.uniform()).cos()
    }

    /// One trial of something that costs `level`. The machine wanders and trends, each process has
    /// a speed of its own, and some samples and some whole trials are hit hard.
    pub fn trial(&mut self, level: f64) -> f64 {
        self.drift = 0.99 * self.drift + 0.003 + 0.01 * self.normal();
        let own = 0.02 * self.normal() + if self.uniform() < 0.05 { self.uniform() } else { 0.0 };
        let sample = |_| {
            let spike = if self.uniform() < 0.1 { 5.0 * self.uniform() } else { 0.0 };
            level * (self.drift + own + 0.01 * self.normal()).exp() * (1.0 + spike)
        };
        trimmed_mean(&(0..8).map(sample).collect::<Vec<_>>())
    }

    /// A pair of a baseline and a value for each block, measured in random order.
    pub fn pairs(&mut self, blocks: usize, change: f64) -> Vec<(f64, f64)> {
        let pair = |_| {
            if self.uniform() < 0.5 {
                return (self.trial(1.0), self.trial(1.0 + change));
            }
            let value = self.trial(1.0 + change);
            (self.trial(1.0), value)
        };
        (0..blocks).map(pair).collect()
    }
}
