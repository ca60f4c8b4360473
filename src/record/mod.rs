//! The result file, and importers that produce the same records.

pub mod import;
mod line;
mod model;
mod read;
mod write;

pub use line::{Dropped, Line};
pub use model::{Check, Column, ConfigCheck, Machine, Noise, Run, Skip, Source, Trial};
pub use read::{is_result, latest, read, read_from};
pub use write::Recorder;
