//! Records when an interleaved program was running, so that the pauses and the cold start after
//! each pause can be left out of what the program measured itself.

use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};

/// A time since the Unix epoch, and how much work a program had done by then, in any unit.
pub type Progress = (Duration, u64);

/// The time slices of one program. Times count from the Unix epoch, as they do in programs' logs.
pub struct Slices {
    origin: (Instant, Duration),
    all: Vec<Slice>,
    /// How many of the slices ran in rounds in which no program had finished yet.
    pub(super) paired: usize,
}

struct Slice {
    running: Range<Duration>,
    /// The part of the slice that follows its warm-up. It is empty if the slice had none.
    warm: Range<Duration>,
    /// The total length of the earlier slices.
    before: Duration,
}

/// How fast an interleaved program works.
pub struct Pace {
    /// The operations per second after each slice's warm-up.
    pub rate: f64,
    /// The share of the running time that the work would have needed without the cold starts.
    pub useful: f64,
}

impl Slices {
    pub(super) fn new() -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { origin: (Instant::now(), now), all: Vec::new(), paired: 0 }
    }

    /// Builds slices from ranges of milliseconds since the epoch. Each warms up for `warm_up` ms.
    #[cfg(test)]
    pub fn of(all: impl Iterator<Item = Range<u64>>, warm_up: u64) -> Self {
        let (origin, ms) = (Instant::now(), Duration::from_millis);
        let mut slices = Self { origin: (origin, Duration::ZERO), ..Self::new() };
        for Range { start, end } in all {
            slices.push(origin + ms(start)..origin + ms(end), ms(start + warm_up)..ms(end));
        }
        Self { paired: slices.all.len(), ..slices }
    }

    pub(super) fn push(&mut self, running: Range<Instant>, warm: Range<Duration>) {
        let running = self.since_epoch(running.start)..self.since_epoch(running.end);
        self.all.push(Slice { running, warm, before: self.total() });
    }

    pub(super) fn since_epoch(&self, time: Instant) -> Duration {
        self.origin.1 + (time - self.origin.0)
    }

    pub(super) fn origin(&self) -> Instant {
        self.origin.0
    }

    pub fn total(&self) -> Duration {
        self.running_until(Duration::MAX)
    }

    fn last_begun(&self, time: Duration) -> Option<&Slice> {
        self.all[..self.all.partition_point(|slice| slice.running.start <= time)].last()
    }

    fn running_until(&self, time: Duration) -> Duration {
        let sum = |it: &Slice| it.before + (time.min(it.running.end) - it.running.start);
        self.last_begun(time).map_or(Duration::ZERO, sum)
    }

    /// How long the program was running during the period of `length` that finishes at `end`.
    pub fn running(&self, length: Duration, end: Duration) -> Duration {
        self.running_until(end) - self.running_until(end.saturating_sub(length))
    }

    /// Whether the program was running at `time`, and had finished the warm-up of that slice.
    pub fn is_warm(&self, time: Duration) -> bool {
        self.last_begun(time).is_some_and(|slice| slice.warm.contains(&time))
    }

    /// The pace of a load that completed `operations` in all, from its `progress` in order of time.
    ///
    /// The first twentieth of the work is left out, because connections open and servers fill their
    /// caches in it, and so is the very end, in which the client disconnects. The rate comes only
    /// from rounds in which every configuration ran, so that all of them met the same conditions.
    pub fn pace(&self, progress: &[Progress], operations: f64) -> Result<Pace> {
        let done = |time: Duration| {
            let earlier = &progress[..progress.partition_point(|(at, _)| *at <= time)];
            earlier.last().map_or(0, |(_, count)| *count)
        };
        let speed = |parts: &mut dyn Iterator<Item = &Range<Duration>>| {
            let add = |(work, time), part: &Range<Duration>| {
                (
                    work + done(part.end).saturating_sub(done(part.start)),
                    time + part.end - part.start,
                )
            };
            let (work, time): (u64, Duration) = parts.fold((0, Duration::ZERO), add);
            work as f64 / time.as_secs_f64()
        };
        let total = done(Duration::MAX);
        let first = self.all.partition_point(|slice| done(slice.running.start) == 0);
        let end = self.all.partition_point(|it| done(it.running.end) < total - total / 200);
        let paired = end.min(self.paired);
        let first = first + paired.saturating_sub(first) / 20;
        let warm_speed = |end| speed(&mut self.all[first..end].iter().map(|slice| &slice.warm));
        ensure!(
            first < paired && warm_speed(paired) > 0.0,
            "the load was too short to be timed in slices, or its progress could not be read"
        );
        let whole_speed = speed(&mut self.all[first..end].iter().map(|slice| &slice.running));
        let rate = warm_speed(paired) * operations / total as f64;
        Ok(Pace { rate, useful: whole_speed / warm_speed(end) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_are_taken_out_of_a_latency() {
        let slices = Slices::of([0..20, 50..70, 100..120].into_iter(), 5);
        let ms = Duration::from_millis;
        let running = |(length, end)| slices.running(ms(length), ms(end)).as_millis();
        assert_eq!([(5, 10), (35, 52), (10, 40), (95, 110)].map(running), [5, 5, 0, 35]);
        assert_eq!(slices.total(), ms(60));
        assert_eq!([52, 55, 69, 80].map(|at| slices.is_warm(ms(at))), [false, true, true, false]);
    }

    /// Ten slices of 12 ms, of which the first goes to connecting and the last to disconnecting.
    /// In the others, `each_ms` gives the work of a slice's millisecond.
    fn load(each_ms: impl Fn(u64, u64) -> u64) -> (Slices, Vec<Progress>) {
        let mut total = 0;
        let steps = (1..9).flat_map(|slice| (0..12).map(move |ms| (slice, ms)));
        let progress = steps.map(|(slice, ms)| {
            total += each_ms(slice, ms);
            (Duration::from_millis(24 * slice + ms + 1), total)
        });
        (Slices::of((0..10).map(|slice| 24 * slice..24 * slice + 12), 4), progress.collect())
    }

    #[test]
    fn a_rate_leaves_out_the_pauses_the_cold_starts_and_both_ends() {
        let (slices, progress) = load(|_, ms| if ms < 3 { 40 } else { 100 });
        let Pace { rate, useful } = slices.pace(&progress, 8160.0).unwrap();
        assert_eq!((rate.round(), (useful * 100.0).round()), (100_000.0, 85.0));
        // Progress may be counted in another unit than operations, or in a sample of them.
        assert_eq!(slices.pace(&progress, 816.0).unwrap().rate.round(), 10_000.0);
        assert!(slices.pace(&[], 8160.0).is_err());
    }

    #[test]
    fn a_rate_leaves_out_the_slices_after_another_configuration_has_finished() {
        let (mut slices, progress) = load(|slice, _| if slice < 5 { 100 } else { 150 });
        slices.paired = 5;
        assert_eq!(slices.pace(&progress, 12_000.0).unwrap().rate.round(), 100_000.0);
        slices.paired = 1;
        assert!(slices.pace(&progress, 12_000.0).is_err());
    }
}
