//! Attributes a workload's slowdown to the mitigations that cause it.

mod model;

pub use model::{Breakdown, Figure, Origin, Part, Total, Variant};
