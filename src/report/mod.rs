//! One file per output format. No statistics happen here.

pub mod number;
pub mod table;
