//! One page for each verb, which turns that verb's result into a document.

pub mod doctor;
pub mod dry_run;
mod estimate;
pub mod history;
pub mod mitigations;
pub mod results;
pub mod status;
mod symbols;
