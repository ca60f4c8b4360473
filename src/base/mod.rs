//! Small things that every other folder may use. Nothing here knows about mitigations.

pub mod collections;
pub mod dirs;
pub mod error;
pub mod input;
pub mod interrupt;
pub mod number;
pub mod parse;
mod pattern;
pub mod reaper;
pub mod scratch;
pub mod secrets;
#[cfg(test)]
pub mod testing;
pub mod text;
pub mod units;
pub mod user;
