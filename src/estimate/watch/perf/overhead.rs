//! What counting adds to the subject's CPU time.

use std::io;
use std::time::Instant;

use super::event::Events;
use crate::stats::median;

/// Counting a context switch costs about as much as counting this many calls: where the counters
/// have to move with the threads, and where they stay on the CPUs. Both were timed on Zen 3 with a
/// byte going back and forth through pipes.
const CALLS_PER_FOLLOWED_SWITCH: f64 = 4.0;
const CALLS_PER_SWITCH: f64 = 0.6;
/// A fault goes through the same code as a switch does on a CPU.
const CALLS_PER_FAULT: f64 = CALLS_PER_SWITCH;

/// In seconds.
#[derive(Debug, Clone, Copy, Default)]
pub struct Overhead {
    /// What being counted adds to a system call.
    pub count: f64,
    /// What being sampled adds to that.
    pub sample: f64,
}

impl Overhead {
    /// Times this thread's calls plain, counted and sampled. `open` opens events for this thread
    /// that sample one call in so many. No other event may hold the tracepoint.
    ///
    /// The events are returned, since closing the last would make the kernel take the tracepoint
    /// down, which takes tens of milliseconds.
    pub fn measure(open: impl Fn(u64) -> io::Result<Events>) -> io::Result<(Self, Events)> {
        let plain = time_a_call();
        let (counting, sampling) = (open(1 << 30)?, open(1)?);
        let [counted, sampled] = [&counting, &sampling].map(|events| {
            events.switch(true);
            let seconds = time_a_call();
            events.switch(false);
            seconds
        });
        Ok((
            Self { count: (counted - plain).max(0.0), sample: (sampled - counted).max(0.0) },
            counting,
        ))
    }

    pub fn typical(timings: &[Self]) -> Self {
        let of = |field: fn(&Self) -> f64| median(&Vec::from_iter(timings.iter().map(field)));
        match timings {
            [] => Self::default(),
            _ => Self { count: of(|it| it.count), sample: of(|it| it.sample) },
        }
    }

    pub fn of_switch(self, follows_threads: bool) -> f64 {
        self.count * if follows_threads { CALLS_PER_FOLLOWED_SWITCH } else { CALLS_PER_SWITCH }
    }

    pub fn of_fault(self) -> f64 {
        self.count * CALLS_PER_FAULT
    }
}

/// The median leaves out the cold first batch, and any that was interrupted.
fn time_a_call() -> f64 {
    const CALLS: u32 = 12;
    let batch = |()| {
        let started = Instant::now();
        (0..CALLS).for_each(|_| _ = rustix::process::getppid());
        started.elapsed().as_secs_f64() / f64::from(CALLS)
    };
    median(&[(); 7].map(batch))
}
