//! Measures what else the machine was doing, from the kernel's CPU time counters.

use std::time::{Duration, Instant};

use crate::record::Noise;
use crate::state::KernelFiles;
use crate::state::process::Process;

/// The shortest time between readings. The counters advance in ticks of 10 ms, which is too coarse
/// for shorter spans.
const SHORTEST: Duration = Duration::from_millis(250);

pub struct NoiseMeter {
    since: Instant,
    last: Option<Noise>,
}

impl NoiseMeter {
    pub fn new() -> Self {
        Self { since: Instant::now(), last: totals() }
    }

    /// The noise since the last reading, or `None` if that was too recent. A child's CPU time is
    /// counted only when it ends, so one reading can be off, but the sum of all readings is exact.
    pub fn read(&mut self) -> Option<Noise> {
        if self.since.elapsed() < SHORTEST {
            return None;
        }
        let before = std::mem::replace(self, Self::new()).last?;
        let now = self.last?;
        let gone = |of: fn(&Noise) -> f64| ((of(&now) - of(&before)) * 1e3).round() / 1e3;
        Some(Noise {
            total: gone(|n| n.total),
            steal: gone(|n| n.steal),
            foreign: gone(|n| n.foreign),
        })
    }
}

fn totals() -> Option<Noise> {
    let own = Process::of(std::process::id())?.cpu_time.as_secs_f64();
    let all = KernelFiles::live().cpu_times()?;
    Some(Noise { total: all.total, steal: all.steal, foreign: all.processes - own })
}
