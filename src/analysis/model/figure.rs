//! A change with its interval.

use schemars::JsonSchema;
use serde::Serialize;

use crate::stats::Ratio;

/// A fraction, with its 95% interval when the data can give one.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
pub struct Figure {
    pub change: f64,
    pub interval: Option<[f64; 2]>,
}

impl Figure {
    pub fn of(ratio: Ratio) -> Self {
        Self { change: ratio.change(), interval: ratio.interval() }
    }

    /// Applies a decreasing function, which swaps the ends of the interval.
    fn mirrored(self, through: impl Fn(f64) -> f64) -> Self {
        let interval = self.interval.map(|[low, high]| [through(high), through(low)]);
        let interval = interval.filter(|ends| ends.iter().all(|end| end.is_finite()));
        Self { change: through(self.change), interval }
    }

    /// From a ÷ b − 1 to b ÷ a − 1.
    pub fn inverted(self) -> Self {
        self.mirrored(|change| 1.0 / (1.0 + change) - 1.0)
    }

    pub fn negated(self) -> Self {
        self.mirrored(|change| -change)
    }
}
