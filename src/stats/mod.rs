//! Estimators and confidence intervals, as pure functions. `docs/method.md` explains why these were
//! chosen.

mod estimate;
mod holm;
mod levels;
mod location;
mod neighbours;
mod ratio;
#[cfg(test)]
pub mod simulate;
mod steps;

pub use estimate::{Estimate, influences, log_deviation};
pub use holm::holm;
pub use levels::BestLevel;
pub use location::{counted_percentiles, mean, median, percentiles, trimmed_mean, typical};
pub use neighbours::neighbour_error;
pub use ratio::Ratio;
pub use steps::{SHORTEST_SEGMENT, Segmentation};
