//! An estimate for other programs to read.

pub mod prometheus;
