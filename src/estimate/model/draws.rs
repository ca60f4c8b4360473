//! Arithmetic on uncertain quantities, by carrying a fixed set of draws from each one through it.
//!
//! The same quantity always gets the same draws. So an error that enters a result twice, such as
//! the cost of a return in both of two states that are compared, cancels as it should.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::{Add, Div, Mul, Sub};
use std::sync::LazyLock;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use statrs::distribution::{ContinuousCDF, Normal};

use crate::estimate::Range;

const COUNT: usize = 200;
/// A range leaves out this many draws at each end, which is 2.5% of them.
const TAIL: usize = COUNT / 40;

/// Evenly spaced quantiles of a normal distribution, scaled so that the ends of a range are ±1.
static QUANTILES: LazyLock<[f64; COUNT]> = LazyLock::new(|| {
    let quantile = |at: usize| Normal::standard().inverse_cdf((at as f64 + 0.5) / COUNT as f64);
    std::array::from_fn(|at| -quantile(at) / quantile(TAIL))
});

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Draws {
    /// The result of the same arithmetic on the best figures.
    pub best: f64,
    all: [f64; COUNT],
}

/// The positions 0 to `COUNT`, in an order that depends only on `name`.
fn shuffled(name: impl Hash) -> [usize; COUNT] {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    let mut order = std::array::from_fn(|at| at);
    order.shuffle(&mut ChaCha8Rng::seed_from_u64(hasher.finish()));
    order
}

impl Draws {
    pub const ZERO: Self = Self::exactly(0.0);

    pub const fn exactly(value: f64) -> Self {
        Self { best: value, all: [value; COUNT] }
    }

    /// Draws of a quantity that is never negative. Quantities with the same `name` err together,
    /// and all others independently.
    pub fn of(Range { low, best, high }: Range, name: impl Hash) -> Self {
        if low == high {
            return Self::exactly(best);
        }
        let draw = |at: usize| {
            let (distance, end) =
                (QUANTILES[at].abs(), if QUANTILES[at] < 0.0 { low } else { high });
            match low > 0.0 {
                true => best * (end / best).powf(distance),
                false => (best + (end - best) * distance).max(0.0),
            }
        };
        Self { best, all: shuffled(name).map(draw) }
    }

    /// Splits a whole that may belong to any one of some owners. The best figures are in
    /// proportion to `weights`, and each draw gives it all to one owner, with those odds.
    pub fn portions(weights: &[f64], name: impl Hash) -> Vec<Self> {
        let (order, sum, mut from) = (shuffled(name), weights.iter().sum::<f64>(), 0.0);
        if sum == 0.0 {
            return vec![Self::ZERO; weights.len()];
        }
        let portion = |weight: &f64| {
            let own = from..from + weight / sum;
            from = own.end;
            let is_own = |at: usize| f64::from(own.contains(&((at as f64 + 0.5) / COUNT as f64)));
            Self { best: weight / sum, all: order.map(is_own) }
        };
        weights.iter().map(portion).collect()
    }

    pub fn range(mut self) -> Range {
        self.all.sort_unstable_by(f64::total_cmp);
        let (low, high) = (self.all[TAIL], self.all[COUNT - 1 - TAIL]);
        Range { low: low.min(self.best), best: self.best, high: high.max(self.best) }
    }

    fn with(self, other: impl Into<Self>, combine: impl Fn(f64, f64) -> f64) -> Self {
        let other = other.into();
        let all = std::array::from_fn(|at| combine(self.all[at], other.all[at]));
        Self { best: combine(self.best, other.best), all }
    }

    pub fn at_least(self, other: impl Into<Self>) -> Self {
        self.with(other, f64::max)
    }

    pub fn at_most(self, other: impl Into<Self>) -> Self {
        self.with(other, f64::min)
    }
}

impl From<f64> for Draws {
    fn from(value: f64) -> Self {
        Self::exactly(value)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $combine:expr;)+) => {$(
        impl<T: Into<Draws>> $name<T> for Draws {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.with(other, $combine)
            }
        }
    )+};
}

operators! {
    Add add f64::add;
    Sub sub f64::sub;
    Mul mul f64::mul;
    // A share of nothing is nothing.
    Div div |part, whole| if whole == 0.0 { 0.0 } else { f64::div(part, whole) };
}

impl std::iter::Sum for Draws {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::ZERO, Self::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_near(found: Draws, expected: [f64; 3], tolerance: f64) {
        let Range { low, best, high } = found.range();
        let errors = [low, best, high].into_iter().zip(expected).map(|(a, b)| (a - b).abs());
        assert!(errors.fold(0.0, f64::max) <= tolerance, "{:?}", found.range());
    }

    #[test]
    fn a_range_comes_back_from_its_draws() {
        assert_near(Draws::of(Range::around(2.0, 3.0, 9.0), "a"), [2.0, 3.0, 9.0], 1e-9);
        assert_near(Draws::of(Range::around(0.0, 0.0, 5.0), "a"), [0.0, 0.0, 5.0], 1e-9);
    }

    #[test]
    fn independent_errors_add_in_quadrature_and_a_shared_one_cancels() {
        let [a, b] = ["a", "b"].map(|name| Draws::of(Range::new(97.0, 103.0), name));
        assert_near(a + b, [200.0 - 4.24, 200.0, 200.0 + 4.24], 0.7);
        assert_near(a + b - a, [97.0, 100.0, 103.0], 1e-9);
    }

    #[test]
    fn portions_add_up_in_every_draw_and_any_likely_owner_may_have_all_or_none() {
        let portions = Draws::portions(&[3.0, 1.0], "whole");
        assert_near(portions.iter().copied().sum(), [1.0; 3], 1e-9);
        assert_near(portions[1], [0.0, 0.25, 1.0], 1e-9);
    }
}
