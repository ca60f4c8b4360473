//! Records when an interleaved program was running, so that the pauses can be subtracted from the
//! times that the program measured itself.

use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

/// The time slices of one program. Times count from the Unix epoch, as they do in programs' logs.
pub struct Slices {
    origin: (Instant, Duration),
    /// The start and end of each slice, in order, with the total length of the slices before it.
    all: Vec<(Range<Duration>, Duration)>,
}

impl Slices {
    pub(super) fn new() -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { origin: (Instant::now(), now), all: Vec::new() }
    }

    /// Builds slices from ranges of milliseconds since the epoch.
    #[cfg(test)]
    pub fn of(all: impl Iterator<Item = Range<u64>>) -> Self {
        let (start, ms) = (Instant::now(), Duration::from_millis);
        let mut slices = Self { origin: (start, Duration::ZERO), all: Vec::new() };
        all.for_each(|slice| slices.push(start + ms(slice.start), start + ms(slice.end)));
        slices
    }

    pub(super) fn push(&mut self, start: Instant, end: Instant) {
        let [start, end] = [start, end].map(|time| self.origin.1 + (time - self.origin.0));
        self.all.push((start..end, self.total()));
    }

    pub(super) fn origin(&self) -> Instant {
        self.origin.0
    }

    pub fn total(&self) -> Duration {
        self.running_until(Duration::MAX)
    }

    fn running_until(&self, time: Duration) -> Duration {
        let begun = &self.all[..self.all.partition_point(|(slice, _)| slice.start <= time)];
        let sum = |(slice, before): &(Range<Duration>, Duration)| {
            *before + (time.min(slice.end) - slice.start)
        };
        begun.last().map_or(Duration::ZERO, sum)
    }

    /// How long the program was running during the period of `length` that finishes at `end`.
    pub fn running(&self, length: Duration, end: Duration) -> Duration {
        self.running_until(end) - self.running_until(end.saturating_sub(length))
    }

    /// Corrects the `rate` that a load generator reported for `operations`, by leaving out the
    /// pauses. The generator's own timing leaves out connecting, and is taken to stop at the end of
    /// its last slice. The error is at most one slice.
    pub fn rate(&self, rate: f64, operations: f64) -> f64 {
        let end = self.all.last().map_or(Duration::ZERO, |(slice, _)| slice.end);
        let length = Duration::try_from_secs_f64(operations / rate).unwrap_or(Duration::MAX);
        operations / self.running(length, end).as_secs_f64()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_are_taken_out_of_a_latency_and_of_a_rate() {
        let slices = Slices::of([0..20, 50..70, 100..120].into_iter());
        let ms = Duration::from_millis;
        let running = |(length, end)| slices.running(ms(length), ms(end)).as_millis();
        assert_eq!([(5, 10), (35, 52), (10, 40), (95, 110)].map(running), [5, 5, 0, 35]);
        assert_eq!(slices.total(), ms(60));
        // The program took 10 ms to connect, and then ran for 110 ms by its own clock.
        assert_eq!(slices.rate(500.0 / 0.11, 500.0).round(), 10_000.0);
    }
}
