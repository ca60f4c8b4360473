//! How far a run has come, and when it is over.

use std::time::{Duration, Instant, SystemTime};

use crate::plan::schedule::{Forecast, blocks_left, forecast};
use crate::plan::{Plan, Stop};
use crate::record::Run;
use crate::target::Target;

#[derive(Debug, Clone, Copy)]
pub struct Progress {
    /// The current block, counted from 0.
    pub block: u32,
    pub seconds_done: f64,
    pub seconds_left: f64,
}

pub struct Pace<'a> {
    clock: &'a dyn Fn() -> Instant,
    stop: Stop,
    forecast: Forecast,
    trials_per_block: usize,
    /// Seconds that the run had taken before this process resumed it.
    before: f64,
    since: Instant,
    block: u32,
    trials_in_block: usize,
    /// When each block of this process started, the present one included.
    starts: Vec<f64>,
    /// The elapsed seconds at which the precision is expected. `announced_end` is the last such
    /// forecast that the user was shown.
    expected_end: f64,
    announced_end: f64,
}

impl<'a> Pace<'a> {
    pub fn new(
        plan: &Plan,
        run: &Run,
        target: &dyn Target,
        clock: &'a dyn Fn() -> Instant,
    ) -> Self {
        let last = run.trials.last();
        // A run that reboots this machine is resumed after each reboot, and the reboots count
        // towards its budget.
        let since_start =
            run.started.as_ref().filter(|_| target.restarts_controller()).and_then(|started| {
                SystemTime::now().duration_since(humantime::parse_rfc3339(started).ok()?).ok()
            });
        Self {
            clock,
            stop: plan.stop,
            forecast: forecast(plan, target.session_overhead()),
            trials_per_block: (plan.workloads.len() * plan.configs.len()).max(1),
            before: since_start
                .map(|length| length.as_secs_f64())
                .or(last.and_then(|trial| trial.at))
                .unwrap_or(0.0),
            since: clock(),
            block: last.and_then(|trial| trial.block).unwrap_or(0),
            trials_in_block: 0,
            starts: Vec::new(),
            expected_end: f64::INFINITY,
            announced_end: 0.0,
        }
    }

    /// Starts the clock. The time spent waiting for the user's consent does not count towards the
    /// budget.
    pub fn start(&mut self) {
        self.since = (self.clock)();
        self.starts = vec![self.before];
    }

    pub fn elapsed(&self) -> f64 {
        self.before + ((self.clock)() - self.since).as_secs_f64()
    }

    /// Sets the clock back to an earlier reading of [`Pace::elapsed`].
    pub fn rewind_to(&mut self, elapsed: f64) {
        (self.before, self.since) = (elapsed, (self.clock)());
    }

    pub fn block(&self) -> u32 {
        self.block
    }

    pub fn count_trials(&mut self, count: usize) {
        self.trials_in_block += count;
    }

    pub fn finish_block(&mut self) {
        (self.block, self.trials_in_block) = (self.block + 1, 0);
        self.starts.push(self.elapsed());
    }

    /// The expected length of a block. A process's first block includes set-up, so later ones are
    /// used when there are any.
    fn block_seconds(&self) -> f64 {
        match self.starts.as_slice() {
            [_, second, .., last] => (last - second) / (self.starts.len() - 2) as f64,
            [.., last] if self.block > 0 => last / f64::from(self.block),
            _ => self.forecast.seconds / f64::from(self.forecast.blocks.max(1)),
        }
    }

    fn blocks_left(&self) -> u32 {
        blocks_left(
            self.stop,
            self.block,
            self.starts.last().copied().unwrap_or(self.before),
            self.block_seconds(),
        )
    }

    pub fn is_over(&self) -> bool {
        self.blocks_left() == 0
    }

    /// The blocks that are still to come, the present one among them, and their length.
    pub fn remaining(&self) -> (u32, Duration) {
        let blocks = self.blocks_left();
        let length = Duration::try_from_secs_f64(f64::from(blocks) * self.block_seconds());
        (blocks, length.unwrap_or(Duration::MAX))
    }

    /// Records a forecast of `seconds` more, and returns whether it is worth announcing. It is if
    /// it is over a second, and is either the first or doubles the total that was last announced.
    pub fn expect_end_in(&mut self, seconds: f64) -> bool {
        self.expected_end = self.elapsed() + seconds;
        let is_news = seconds > 1.0 && self.expected_end > 2.0 * self.announced_end;
        if is_news {
            self.announced_end = self.expected_end;
        }
        is_news
    }

    pub fn progress(&self) -> Progress {
        let part = self.trials_in_block as f64 / self.trials_per_block as f64;
        let seconds_left = (f64::from(self.blocks_left()) - part).max(0.0) * self.block_seconds();
        let seconds_done = self.elapsed();
        let seconds_left = seconds_left.min(self.expected_end - seconds_done).max(0.0);
        Progress { block: self.block, seconds_done, seconds_left }
    }
}
