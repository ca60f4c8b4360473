//! One file per output format. No statistics happen here.

pub mod breakdown;
pub mod estimate;
pub mod list;
pub mod number;
pub mod schedule;
pub mod status;
pub mod table;
pub mod text;
