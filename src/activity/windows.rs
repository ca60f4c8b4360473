//! Counts for only part of the time when counting would slow the subject down.
//!
//! Being counted adds about as much to a system call as an empty one costs. That is too much to
//! ask of a busy server, so its calls are counted in windows, and scaled by CPU time.

use std::time::{Duration, Instant};

use super::ledger::{self, Tally};
use super::perf::Counters;
use super::{Attach, Counted};
use crate::state::process;

/// The least that a window lasts. The machine's CPU time is only known in ticks, and needs twice that.
const WINDOW: Duration = Duration::from_millis(20);
/// Counting goes on without a pause while it takes less than this of the subject's CPUs. What is
/// reckoned is the subject's own calls in a warm loop: with cold caches, and its clients' calls on
/// the same machine, the whole is about three times as much.
const BEARABLE: f64 = 0.005;
/// Otherwise the pauses bring it down to this, but last no more than so many windows.
const AIM: f64 = 0.0005;
const LONGEST_PAUSE: f64 = 43.0;
/// Moving a task's counters at a context switch takes about as long as counting this many calls.
const CALLS_PER_SWITCH: f64 = 2.5;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Whose {
    Children,
    Family(u32),
    Machine,
}

struct Window {
    counters: Counters,
    machine: Option<Tally>,
    /// When it was last looked at, and what counting had cost by then.
    looked: (Instant, Counted),
}

pub struct Windows {
    whose: Whose,
    exact: bool,
    open: Option<Window>,
    next: Instant,
    /// The windows that have closed, added up.
    closed: Option<Counted>,
}

impl Windows {
    /// `exact` never pauses.
    pub fn open(whose: Whose, exact: bool) -> Self {
        let mut windows = Self { whose, exact, open: None, next: Instant::now(), closed: None };
        windows.resume();
        windows
    }

    fn resume(&mut self) {
        let known = self.closed.as_ref().map(|closed| closed.seconds_per_call);
        let counters = match self.whose {
            Whose::Children => Counters::open(Attach::Children, known),
            Whose::Machine => Counters::open(Attach::Machine, known),
            Whose::Family(pid) => attach_to_all(
                || process::thread_ids(pid).map(|(_, tid)| tid).collect(),
                |ids| Counters::open(Attach::Threads(ids), known),
            ),
        };
        let machine = (self.whose == Whose::Machine).then(ledger::machine).flatten();
        self.open =
            Some(Window { counters, machine, looked: (Instant::now(), Counted::default()) });
        self.next = Instant::now() + self.window();
    }

    fn window(&self) -> Duration {
        if self.whose == Whose::Machine { 2 * WINDOW } else { WINDOW }
    }

    /// The end of the present pause, before which [`Windows::tick`] has nothing to do.
    pub fn paused_until(&self) -> Option<Instant> {
        self.open.is_none().then_some(self.next)
    }

    /// To be called every few milliseconds.
    pub fn tick(&mut self) {
        let now = Instant::now();
        let Some(window) = &mut self.open else {
            return if now >= self.next {
                self.resume()
            };
        };
        window.counters.drain();
        if self.exact || now < self.next {
            return;
        }
        let counted = window.read();
        let (then, before) = std::mem::replace(&mut window.looked, (now, counted.clone()));
        let cpu = counted.cpu_seconds.unwrap_or(0.0) - before.cpu_seconds.unwrap_or(0.0);
        let load = (counted.overhead() - before.overhead()) / cpu.max((now - then).as_secs_f64());
        // Reading thousands of counters is a load of its own.
        self.next = now + self.window().max(now.elapsed() * 500);
        if load > BEARABLE {
            self.next = now + pause(now - then, load);
            self.closed = Some(counted.plus(self.closed.take()));
            self.open = None;
        }
    }

    /// All that was counted, and whether that was all the time.
    pub fn read(&mut self) -> (Counted, bool) {
        let whole = self.closed.is_none();
        let last = self.open.as_mut().map(Window::read).unwrap_or_default();
        (last.plus(self.closed.take()), whole)
    }
}

/// After a window of this `length`, in which counting took `load` of the time.
fn pause(length: Duration, load: f64) -> Duration {
    length.min(4 * WINDOW).mul_f64((load / AIM).min(LONGEST_PAUSE))
}

/// A thread that starts between the listing and the attaching inherits no counter, and would never
/// be counted. So attach again while new ones turn up. The first time is by far the slowest, and
/// its counters stay open meanwhile, which keeps the tracepoint up.
fn attach_to_all<T>(mut list: impl FnMut() -> Vec<u32>, mut attach: impl FnMut(&[u32]) -> T) -> T {
    let mut ids = list();
    let mut counters = attach(&ids);
    for _ in 0..2 {
        let known: std::collections::HashSet<u32> =
            std::mem::replace(&mut ids, list()).into_iter().collect();
        if ids.iter().all(|id| known.contains(id)) {
            break;
        }
        counters = attach(&ids);
    }
    counters
}

impl Window {
    fn read(&mut self) -> Counted {
        let mut counted = self.counters.read();
        if let Some((now, then)) = self.machine.and_then(|then| Some((ledger::machine()?, then))) {
            counted.cpu_seconds = Some(now.since(then).cpu());
        }
        counted
    }
}

impl Counted {
    /// The CPU seconds that counting added.
    pub(super) fn overhead(&self) -> f64 {
        let switches = self.context_switches.unwrap_or(0) as f64;
        self.seconds_per_call * (self.syscalls.unwrap_or(0) as f64 + CALLS_PER_SWITCH * switches)
    }

    fn plus(self, earlier: Option<Self>) -> Self {
        fn sum<T: std::ops::Add<Output = T>>(a: Option<T>, b: Option<T>) -> Option<T> {
            a.into_iter().chain(b).reduce(|a, b| a + b)
        }
        let Some(mut all) = earlier else { return self };
        all.syscalls = sum(all.syscalls, self.syscalls);
        all.context_switches = sum(all.context_switches, self.context_switches);
        all.page_faults = sum(all.page_faults, self.page_faults);
        all.cpu_seconds = sum(all.cpu_seconds, self.cpu_seconds);
        for (name, samples) in self.samples {
            *all.samples.entry(name).or_default() += samples;
        }
        all
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_thread_that_starts_while_attaching_is_counted() {
        let mut listings = [vec![1], vec![1, 2], vec![1, 2]].into_iter();
        assert_eq!(super::attach_to_all(|| listings.next().unwrap(), <[u32]>::to_vec), [1, 2]);
    }
}
