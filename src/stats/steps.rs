//! Finds where a series of values moves from one level to another.
//!
//! Every value starts as a segment of its own, and the two neighbours that differ least are merged
//! until every boundary that is left passes a t-test (bottom-up segmentation). Splitting from the
//! top instead would miss a step that is later undone, which there counts as noise.

use std::ops::Range;

use super::Estimate;

/// The fewest values for which a new level must hold. A shorter stretch counts as outliers.
pub const SHORTEST_SEGMENT: usize = 3;
/// The most noise that is put down to rounding, however few different values there are.
const MOST_ROUNDING: f64 = 0.03;
/// The least correlation that is assumed between neighbouring values. Runs on consecutive days are
/// seldom independent, and a false step hides the correlation that caused it.
pub(super) const LEAST_CORRELATION: f64 = 0.3;

#[derive(Debug, Default)]
pub struct Segmentation {
    /// The indices of the values at each level, in order. Outliers are in none.
    pub segments: Vec<Vec<usize>>,
    /// Each segment's mean.
    pub means: Vec<f64>,
    noise: Noise,
}

#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Noise {
    /// The standard deviation of a value around its level.
    pub deviation: f64,
    /// The correlation between one value's residual and the next one's.
    pub correlation: f64,
    pub df: f64,
}

impl Noise {
    /// The variance of the mean of `count` values in a row.
    pub fn variance(self, count: usize) -> f64 {
        let inflation = (1.0 + self.correlation) / (1.0 - self.correlation);
        self.deviation.powi(2) * (inflation / count as f64).min(1.0)
    }

    /// The difference between two levels, each given as a mean and the number of values in it.
    fn difference(self, before: (f64, usize), after: (f64, usize)) -> Estimate {
        let error = (self.variance(before.1) + self.variance(after.1)).sqrt();
        Estimate { center: after.0 - before.0, error, df: self.df }
    }
}

impl Segmentation {
    /// Finds the levels in `values`, which are logarithms or else of about size 1. `alpha` bounds
    /// the probability of a false step in normal noise. A step smaller than `least` is ignored.
    pub fn of(values: &[f64], alpha: f64, least: f64) -> Self {
        let mut kept: Vec<usize> = (0..values.len()).collect();
        loop {
            let series = Series::new(kept.iter().map(|&index| values[index]).collect());
            let (ranges, noise) = series.segment(alpha, least);
            let long = ranges.iter().filter(|range| range.len() >= SHORTEST_SEGMENT);
            let segments: Vec<Vec<usize>> = long.map(|range| kept[range.clone()].into()).collect();
            if segments.len() == ranges.len() || segments.is_empty() {
                let means = ranges.iter().map(|range| series.mean(range)).collect();
                let segments = ranges.into_iter().map(|range| kept[range].into()).collect();
                return Self { segments, means, noise };
            }
            kept = segments.concat();
        }
    }

    /// The difference in level from one segment to another.
    pub fn between(&self, before: usize, after: usize) -> Estimate {
        self.noise.difference(self.level(before), self.level(after))
    }

    fn level(&self, segment: usize) -> (f64, usize) {
        (self.means[segment], self.segments[segment].len())
    }
}

struct Series {
    values: Vec<f64>,
    /// The sum of the values before each index.
    sums: Vec<f64>,
    /// Rounded values can agree exactly, so their noise is at least that of the rounding.
    rounding: f64,
}

impl Series {
    fn new(values: Vec<f64>) -> Self {
        let mut sums = vec![0.0];
        values.iter().for_each(|value| sums.push(sums[sums.len() - 1] + value));
        let mut sorted = values.clone();
        sorted.sort_by(f64::total_cmp);
        let gaps = sorted.windows(2).map(|pair| pair[1] - pair[0]).filter(|gap| *gap > 1e-9);
        let rounding = gaps.reduce(f64::min).map_or(0.0, |gap| gap / 12f64.sqrt());
        Self { values, sums, rounding: rounding.min(MOST_ROUNDING) }
    }

    fn mean(&self, range: &Range<usize>) -> f64 {
        (self.sums[range.end] - self.sums[range.start]) / range.len() as f64
    }

    /// The two sides of the middle one of three boundaries, each as a mean and a count.
    fn sides(&self, [start, at, end]: [usize; 3]) -> [(f64, usize); 2] {
        [start..at, at..end].map(|range| (self.mean(&range), range.len()))
    }

    /// How much of the sum of squares the middle boundary explains.
    fn gain(&self, bounds: [usize; 3]) -> f64 {
        let [(before, few), (after, more)] = self.sides(bounds);
        (after - before).powi(2) * (few * more) as f64 / (few + more) as f64
    }

    fn segment(&self, alpha: f64, least: f64) -> (Vec<Range<usize>>, Noise) {
        let count = self.values.len();
        let mut bounds: Vec<usize> = (0..=count).collect();
        let around = |bounds: &[usize], at: usize| [bounds[at - 1], bounds[at], bounds[at + 1]];
        while bounds.len() > 2 {
            let gains = (1..bounds.len() - 1).map(|at| (at, self.gain(around(&bounds, at))));
            let mut weakest = gains.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(1, |(at, _)| at);
            // With more boundaries than this, too little is left over to show the noise.
            if bounds.len() - 2 <= count / 4 {
                let noise = self.noise(&bounds);
                let is_step = |at: usize| {
                    let [before, after] = self.sides(around(&bounds, at));
                    let step = noise.difference(before, after);
                    // Bonferroni: the boundary was chosen from every place that it could have had.
                    let is_clear = |p: f64| p * ((count - 1) as f64) < alpha;
                    step.center.abs() >= least && step.p_value().is_some_and(is_clear)
                };
                match [weakest].into_iter().chain(1..bounds.len() - 1).find(|at| !is_step(*at)) {
                    Some(at) => weakest = at,
                    None => break,
                }
            }
            bounds.remove(weakest);
            // An early merge may have put a value on the wrong side of a neighbouring boundary.
            for at in (weakest - 1).max(1)..(weakest + 1).min(bounds.len() - 1) {
                let [start, now, end] = around(&bounds, at);
                let gain = |at: &usize| self.gain([start, *at, end]);
                let best = (start + 1..end).max_by(|a, b| gain(a).total_cmp(&gain(b)));
                bounds[at] = best.unwrap_or(now);
            }
        }
        (bounds.windows(2).map(|pair| pair[0]..pair[1]).collect(), self.noise(&bounds))
    }

    fn noise(&self, bounds: &[usize]) -> Noise {
        let (mut squares, mut products) = (0.0, 0.0);
        for range in bounds.windows(2).map(|pair| pair[0]..pair[1]) {
            let (level, values) = (self.mean(&range), &self.values[range]);
            squares += values.iter().map(|value| (value - level).powi(2)).sum::<f64>();
            products += values.windows(2).map(|it| (it[0] - level) * (it[1] - level)).sum::<f64>();
        }
        // Each step takes two degrees of freedom: its size and its place.
        let (count, segments) = (self.values.len() as f64, bounds.len() as f64 - 1.0);
        let df = (count + 1.0 - 2.0 * segments).max(0.0);
        // Taking a mean out of each segment lowers the correlation by about this much.
        let correlation = products / squares.max(f64::MIN_POSITIVE) + segments / count;
        Noise {
            deviation: (squares / df.max(1.0)).sqrt().max(self.rounding),
            correlation: correlation.clamp(LEAST_CORRELATION, 0.9),
            df,
        }
    }
}
