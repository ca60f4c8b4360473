//! Stands in for perf events where there are none.

use super::{Attach, Counted};

pub struct Counters;

impl Counters {
    pub fn open(_: Attach, _: Option<f64>) -> Self {
        Self
    }

    pub fn drain(&mut self) {}

    pub fn read(&mut self) -> Counted {
        let note = "System calls were not counted: that needs Linux's perf events.".to_owned();
        Counted { notes: vec![note], ..Counted::default() }
    }
}
