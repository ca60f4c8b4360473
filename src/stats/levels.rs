//! Finds the best level that a series of values has held, for a new value to be compared with.
//!
//! Unlike the search for steps, this assumes nothing about the shape of the series, so a ramp or a
//! short good start is found as well as a step.

use super::steps::{LEAST_CORRELATION, Noise};
use super::{Estimate, median};

/// A jump that is this many times the median jump is a step or an outlier, and not noise.
const FAR_JUMP: f64 = 6.0;
/// Two values agree if they are within this many standard deviations of each other.
const AGREEMENT: f64 = 4.0;
/// A value is an outlier unless another that is at most this many places away agrees with it.
const NEIGHBOURS: usize = 2;

#[derive(Debug)]
pub struct BestLevel {
    /// The index of the first value at this level.
    pub first: usize,
    /// How many outliers the series starts with. They may be an earlier level that ended too soon
    /// to show as one.
    pub leading_outliers: usize,
    pub mean: f64,
    count: usize,
    /// How many standard errors too low `mean` may be for having been chosen as the lowest.
    luck: f64,
    noise: Noise,
}

impl BestLevel {
    /// `values` are logarithms in the order of time, and lower is better. `None` if there are fewer
    /// than two.
    pub fn of(values: &[f64]) -> Option<Self> {
        let noise = noise(values)?;
        let agree = |a: usize, b: usize| {
            a != b && (values[a] - values[b]).abs() <= AGREEMENT * noise.deviation + 1e-9
        };
        let nearby =
            |at: usize| at.saturating_sub(NEIGHBOURS)..values.len().min(at + NEIGHBOURS + 1);
        let kept = (0..values.len()).filter(|&at| nearby(at).any(|other| agree(at, other)));
        let (places, kept): (Vec<usize>, Vec<f64>) = kept.map(|at| (at, values[at])).unzip();

        // Some stretch of a long series is low by luck. Each is therefore ranked by an upper bound
        // of its level, so that a short one wins only if it is clearly lower than the long ones.
        let caution = luck(kept.len() as f64);
        let bound = |it: &Self| it.mean + caution * noise.variance(it.count).sqrt();
        let lengths = std::iter::successors(Some(2), |length| Some(length + length / 2));
        let lengths = lengths.take_while(|length| *length < kept.len()).chain([kept.len()]);
        let stretches = lengths.filter(|length| *length > 1).flat_map(|count| {
            (0..=kept.len() - count).step_by(count.div_ceil(8)).map(move |start| (start, count))
        });
        let level = |(start, count): (usize, usize)| Self {
            first: places[start],
            leading_outliers: places[0],
            mean: Estimate::trimmed(&kept[start..start + count]).center,
            count,
            luck: luck(kept.len() as f64 / count as f64),
            noise,
        };
        stretches.map(level).min_by(|a, b| bound(a).total_cmp(&bound(b)))
    }

    /// The difference from this level to a new value, which is at least as uncertain as the others
    /// were, and has the standard error `own_error` if that is more.
    pub fn difference_to(&self, value: f64, own_error: f64) -> Estimate {
        let of_level = self.noise.variance(self.count) * (1.0 + self.luck.powi(2));
        let variance = of_level + self.noise.variance(1).max(own_error.powi(2));
        Estimate { center: value - self.mean, error: variance.sqrt(), df: self.noise.df }
    }
}

/// About how many standard deviations the lowest of `count` normal values lies below their mean.
fn luck(count: f64) -> f64 {
    (2.0 * count.ln()).sqrt()
}

/// The noise is taken from the jumps between neighbours, which a change of level hardly affects.
fn noise(values: &[f64]) -> Option<Noise> {
    let mut jumps = Vec::from_iter(values.windows(2).map(|pair| (pair[1] - pair[0]).abs()));
    jumps.sort_by(f64::total_cmp);
    let mut usual = *jumps.get(jumps.len() / 2)?;
    // Rounded values often agree exactly. A step is one jump and an outlier two, so more are noise.
    let moves = &jumps[jumps.partition_point(|jump| *jump == 0.0)..];
    if usual == 0.0 && moves.len() > 2 {
        usual = median(moves);
    }
    jumps.retain(|jump| *jump <= FAR_JUMP * usual);
    let count = jumps.len() as f64;
    let mean_square = jumps.iter().map(|jump| jump * jump).sum::<f64>() / count;
    Some(Noise {
        deviation: (mean_square / (2.0 * (1.0 - LEAST_CORRELATION))).sqrt(),
        correlation: LEAST_CORRELATION,
        // Neighbouring jumps share a value, which leaves about two thirds of the degrees of freedom.
        df: 2.0 * count * count / (3.0 * count - 1.0),
    })
}
