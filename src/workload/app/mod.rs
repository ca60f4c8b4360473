//! Real applications.

pub mod command;
mod daemons;
pub mod pgbench;
pub mod service;

pub use daemons::client_warning;

use super::{Entry, Suite};

pub const SUITES: &[Suite] = &[];

pub fn entries() -> impl Iterator<Item = &'static Entry> {
    [].iter()
}
