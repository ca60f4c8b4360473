//! A best figure with the range that is expected to hold the truth.

use serde::{Deserialize, Serialize};

/// The ends are those of about 95% of the combinations of the known errors. A range is no
/// confidence interval, since some of those errors are the spread of other people's measurements.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Range {
    pub low: f64,
    pub best: f64,
    pub high: f64,
}

impl Range {
    /// For a quantity that cannot be negative. The ends give way to hold `best`.
    pub const fn around(low: f64, best: f64, high: f64) -> Self {
        let best = best.max(0.0);
        Self { low: low.max(0.0).min(best), best, high: high.max(best) }
    }

    /// For a quantity that cannot be negative, and of which only the ends are known.
    pub const fn new(low: f64, high: f64) -> Self {
        let (low, high) = (low.max(0.0), high.max(low).max(0.0));
        Self { low, best: low.midpoint(high), high }
    }

    pub const fn exactly(value: f64) -> Self {
        Self::new(value, value)
    }

    /// For a factor between `a` and `b`, which may come in either order.
    pub fn geometric(a: f64, b: f64) -> Self {
        Self::around(a.min(b), (a * b).sqrt(), a.max(b))
    }

    /// For a figure that may be off by `error` in either direction.
    pub const fn give_or_take(best: f64, error: f64) -> Self {
        Self::around(best - error, best, best + error)
    }

    /// The narrowest range that holds both. Its best figure is halfway between theirs.
    pub fn hull(self, other: Self) -> Self {
        let best = self.best.midpoint(other.best);
        Self::around(self.low.min(other.low), best, self.high.max(other.high))
    }

    /// The same best figure, with ends that also hold `other`.
    pub fn holding(self, other: Self) -> Self {
        Self { best: self.best, ..self.hull(other) }
    }

    /// The sum of two quantities that err in the same direction.
    pub fn plus(self, other: Self) -> Self {
        Self {
            low: self.low + other.low,
            best: self.best + other.best,
            high: self.high + other.high,
        }
    }

    pub const fn times(self, factor: f64) -> Self {
        Self { low: self.low * factor, best: self.best * factor, high: self.high * factor }
    }
}
