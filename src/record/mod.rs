//! The result file, and importers that produce the same records.

pub mod import;
mod model;

pub use model::{Check, Column, ConfigCheck, Machine, Noise, Run, Skip, Source, Trial};
