//! Stands in for perf events where there are none.

use std::time::Instant;

use super::members::Members;
use super::request::Request;
use super::tally::Counted;
use crate::estimate::profile::CodeSamples;

pub struct Counting;

impl Counting {
    pub fn prepare(_: &Request, _: &Members) -> Self {
        Self
    }

    pub fn counts_switches(&self) -> bool {
        false
    }

    pub fn start(&mut self, members: &mut Members, first: impl FnOnce(&mut Members)) -> Instant {
        first(members);
        Instant::now()
    }

    pub fn due(&self) -> Option<Instant> {
        None
    }

    pub fn wants_quiet(&self) -> bool {
        false
    }

    pub fn tick(&mut self, _: &mut Members) {}

    pub fn finish(&mut self, members: &mut Members, then: impl FnOnce(&mut Members)) -> Counted {
        then(members);
        let note = "System calls were not counted: that needs Linux's perf events.".to_owned();
        Counted { notes: vec![note], ..Counted::default() }
    }
}

pub struct CodeSampler {
    pub samples: CodeSamples,
}

impl CodeSampler {
    pub fn open(_: &Members, _: bool) -> Option<Self> {
        None
    }

    pub fn tick(&mut self, _: &mut Members) {}

    pub fn interrupts(&self) -> u64 {
        0
    }
}
