//! Microbenchmarks.

use super::{Entry, Suite};

pub const SUITES: &[Suite] = &[];

pub fn entries() -> impl Iterator<Item = &'static Entry> {
    [].iter()
}
