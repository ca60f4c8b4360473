//! Helpers that are shared by the unit tests of several folders.

use proptest::test_runner::{Config, RngSeed};

/// The settings for a property test that tries the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(2018), failure_persistence: None, ..Config::default() }
}
