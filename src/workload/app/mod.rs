//! Real applications.

pub mod command;
pub mod service;

use super::{Entry, Suite};

pub const SUITES: &[Suite] = &[];

pub fn entries() -> impl Iterator<Item = &'static Entry> {
    [].iter()
}
