//! The distribution of many single timings, kept whole in little memory.

use std::collections::BTreeMap;

/// The number of timings that took each number of ticks.
#[derive(Debug, Default)]
pub struct Distribution(BTreeMap<u64, u64>);

impl Distribution {
    pub fn add(&mut self, ticks: u64) {
        *self.0.entry(ticks).or_default() += 1;
    }

    fn count(&self) -> f64 {
        self.0.values().sum::<u64>() as f64
    }

    pub fn mean(&self) -> f64 {
        self.0.iter().map(|(&ticks, &times)| ticks as f64 * times as f64).sum::<f64>()
            / self.count()
    }

    /// The value that `share` of the timings lie below: 0 gives the least and 1 the greatest.
    ///
    /// Many counters tick in steps of tens of cycles, and a plain median would jump by whole steps
    /// or not move at all. So this interpolates between the mid-ranks of tied values.
    pub fn quantile(&self, share: f64) -> f64 {
        let rank = share * self.count();
        let (mut below, mut last) = (0.0, None);
        for (&ticks, &times) in &self.0 {
            let (middle, value) = (below + times as f64 / 2.0, ticks as f64);
            if middle >= rank {
                let between =
                    |(from, low): (f64, f64)| low + (value - low) * (rank - from) / (middle - from);
                return last.map_or(value, between);
            }
            (below, last) = (below + times as f64, Some((middle, value)));
        }
        last.map_or(f64::NAN, |(_, value)| value)
    }

    /// Values and counts, with values that are within about 3% of each other put together.
    pub fn histogram(&self) -> Vec<(u64, u64)> {
        let mut buckets = BTreeMap::new();
        for (&ticks, &times) in &self.0 {
            let step = 1 << ticks.max(1).ilog2().saturating_sub(5);
            *buckets.entry(ticks / step * step + step / 2).or_default() += times;
        }
        buckets.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn distribution(values: impl IntoIterator<Item = u64>) -> Distribution {
        let mut distribution = Distribution::default();
        values.into_iter().for_each(|value| distribution.add(value));
        distribution
    }

    #[test]
    fn without_ties_the_statistics_are_the_usual_ones() {
        let all = distribution((1..=1000).rev());
        assert_eq!(
            [0.0, 0.5, 0.99, 1.0].map(|share| all.quantile(share)),
            [1.0, 500.5, 990.5, 1000.0]
        );
        assert_eq!(all.mean(), 500.5);
        assert_eq!(distribution([7]).quantile(0.5), 7.0);
    }

    #[test]
    fn the_median_of_a_coarse_clock_moves_by_less_than_a_step() {
        let median =
            |slow| distribution((0..100).map(|i| if i < slow { 125 } else { 100 })).quantile(0.5);
        assert_eq!((median(20), median(40)), (105.0, 110.0));
    }

    #[test]
    fn a_histogram_is_small_and_loses_no_timing() {
        let buckets = distribution(0..100_000).histogram();
        assert!(buckets.len() < 420);
        assert_eq!(buckets.iter().map(|(_, times)| times).sum::<u64>(), 100_000);
        assert_eq!(distribution([3, 1000, 1001]).histogram(), [(3, 1), (1000, 2)]);
    }
}
