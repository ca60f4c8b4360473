//! How far a run has come, and when it is over.

use std::time::{Duration, Instant, SystemTime};

use crate::plan::schedule::{Forecast, blocks_left, forecast};
use crate::plan::{On, Plan, Stop};
use crate::record::Run;

#[derive(Debug, Clone, Copy)]
pub struct Progress {
    /// Counted from 0.
    pub block: u32,
    pub seconds_done: f64,
    pub seconds_left: f64,
}

pub struct Pace {
    stop: Stop,
    forecast: Forecast,
    trials_per_block: usize,
    /// Seconds that earlier sittings took.
    before: f64,
    since: Instant,
    block: u32,
    trials_in_block: usize,
    /// When each block of this sitting started, and the present one.
    starts: Vec<f64>,
}

impl Pace {
    pub fn new(plan: &Plan, run: &Run, visit_time: Duration) -> Self {
        let last = run.trials.last();
        // Between the sittings of such a run lie its own reboots, which are part of its time.
        let since_start =
            run.started.as_ref().filter(|_| plan.on == On::Reboot).and_then(|started| {
                SystemTime::now().duration_since(humantime::parse_rfc3339(started).ok()?).ok()
            });
        Self {
            stop: plan.stop,
            forecast: forecast(plan, visit_time),
            trials_per_block: (plan.workloads.len() * plan.configs.len()).max(1),
            before: since_start
                .map(|length| length.as_secs_f64())
                .or(last.and_then(|trial| trial.at))
                .unwrap_or(0.0),
            since: Instant::now(),
            block: last.and_then(|trial| trial.block).unwrap_or(0),
            trials_in_block: 0,
            starts: Vec::new(),
        }
    }

    /// Starts the clock. Waiting for consent is no part of the budget.
    pub fn start(&mut self) {
        self.since = Instant::now();
        self.starts = vec![self.before];
    }

    pub fn elapsed(&self) -> f64 {
        self.before + self.since.elapsed().as_secs_f64()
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

    /// The first block of a sitting holds its set-up, so later ones are the better guide.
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
    pub fn outlook(&self) -> (u32, Duration) {
        let blocks = self.blocks_left();
        let length = Duration::try_from_secs_f64(f64::from(blocks) * self.block_seconds());
        (blocks, length.unwrap_or(Duration::MAX))
    }

    pub fn progress(&self) -> Progress {
        let part = self.trials_in_block as f64 / self.trials_per_block as f64;
        let seconds_left = (f64::from(self.blocks_left()) - part).max(0.0) * self.block_seconds();
        Progress { block: self.block, seconds_done: self.elapsed(), seconds_left }
    }
}
