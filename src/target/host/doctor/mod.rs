//! Checks a real machine without changing it. The checks run for `spectax doctor`, and before the
//! user is asked to agree to an experiment.

#[cfg(test)]
mod distribution_tests;
mod encryption;
mod measuring;
mod noise;
mod reboots;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use super::system::System;
use crate::plan::GuestOptions;
use crate::plan::machine::BootMethod;
use crate::target::check::{Check, Topic};
use crate::target::vm;

/// The topics to check, and the options that the checks depend on.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Examination {
    pub topics: Vec<Topic>,
    pub method: Option<BootMethod>,
    pub guest: GuestOptions,
    pub boots_guest: bool,
}

/// Runs the checks that are `asked` for. `unfinished` says whether the machine has an experiment's
/// journal.
pub fn examine(system: &System, asked: &Examination, unfinished: bool) -> Vec<Check> {
    let state = system.state();
    let checks = |topic: &Topic| match topic {
        Topic::Measuring => measuring::checks(&state),
        Topic::Noise => noise::checks(system, &state),
        Topic::Guests => vm::doctor::checks(&asked.guest, asked.boots_guest),
        Topic::Reboots => reboots::checks(system, &state, asked.method, unfinished),
    };
    asked.topics.iter().flat_map(checks).collect()
}
