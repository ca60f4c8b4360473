//! Checks of a real machine that change nothing: for `spectax doctor`, and before every consent.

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

/// What to check.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Examination {
    pub topics: Vec<Topic>,
    pub method: Option<BootMethod>,
    pub guest: GuestOptions,
    pub boots_guest: bool,
}

/// `unfinished`: an experiment's journal is on the machine.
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
