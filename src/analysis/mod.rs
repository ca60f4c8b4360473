//! Records to comparisons. Pure: it reads no file and no clock.

mod model;

pub use model::*;
