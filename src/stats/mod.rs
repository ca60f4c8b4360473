//! Estimators and confidence intervals, as pure functions. `docs/how-it-works/method.md` explains why these were
//! chosen.

mod drift;
mod estimate;
mod holm;
mod levels;
mod location;
mod neighbours;
mod ratio;
#[cfg(test)]
pub mod simulate;
mod steps;

pub use drift::drift_error;
pub use estimate::{Estimate, influences, log_deviation};
pub use holm::holm;
pub use levels::BestLevel;
pub use location::{
    counted_percentiles, mean, median, percentiles, trimmed_mean, trimming_loss, typical,
};
pub use neighbours::neighbour_error;
pub use ratio::Ratio;
pub use steps::{SHORTEST_SEGMENT, Segmentation};
