//! What the unit tests of several folders share.

use proptest::test_runner::{Config, RngSeed};

/// A property test that tries the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(2018), failure_persistence: None, ..Config::default() }
}
