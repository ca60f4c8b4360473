//! Counts for only part of the time when counting would slow the subject down.
//!
//! Being counted adds about as much to a system call as an empty one costs. That is too much to
//! ask of a busy server, so its calls are counted in windows, and scaled up.

use std::time::{Duration, Instant};

use super::counted::{Attach, Counted};
use super::groups::Grouping;
use super::perf::Counters;
use super::samples::Samples;
use crate::state::process;
use crate::state::usage::Usage;

/// The least that a window lasts. The machine's CPU time is only known in ticks, and needs twice that.
const WINDOW: Duration = Duration::from_millis(20);
/// Counting goes on without a pause while it takes less than this of the subject's CPUs. What is
/// reckoned is the subject's own calls in a warm loop: with cold caches, and its clients' calls on
/// the same machine, the whole is about three times as much.
const BEARABLE: f64 = 0.005;
/// Otherwise the pauses bring it down to this, but last no more than so many windows.
const AIM: f64 = 0.0005;
const LONGEST_PAUSE: f64 = 107.0;

/// Slowing a command down harms nobody, but taking that out again blurs its CPU time. So it too is
/// counted in windows, once it has made this many calls and counting takes this much of its time.
const COMMAND_CALLS: u64 = 250_000;
const COMMAND_BEARABLE: f64 = 0.1;
const COMMAND_PAUSE: f64 = 24.0;
/// With this share of reads and writes among the calls, `/proc`'s count of those scales the rest.
pub const ENOUGH_SEEN_BY_PROC: f64 = 0.25;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pausing {
    Never,
    ToSpareIt,
    ToKeepItsTime,
}

struct Window {
    counters: Counters,
    machine: Option<Usage>,
    /// When it was last looked at, and what counting had cost by then.
    looked: (Instant, Counted),
}

pub struct Windows {
    pausing: Pausing,
    open: Option<Window>,
    next: Instant,
    /// The windows that have closed, added up.
    closed: Option<Counted>,
    pub samples: Samples,
}

impl Windows {
    /// For programs that are yet to start.
    pub fn for_children(pausing: Pausing) -> Self {
        Self::with(Window::new(Counters::open(Attach::Children, None), None), pausing)
    }

    pub fn open(grouping: &Grouping, pausing: Pausing) -> Self {
        Self::with(Window::open(grouping, None), pausing)
    }

    fn with(window: Window, pausing: Pausing) -> Self {
        let (next, samples) = (Instant::now() + window.length(), Samples::default());
        Self { pausing, open: Some(window), next, closed: None, samples }
    }

    /// The end of the present pause, before which [`Windows::tick`] has nothing to do.
    pub fn paused_until(&self) -> Option<Instant> {
        self.open.is_none().then_some(self.next)
    }

    /// To be called every few milliseconds.
    pub fn tick(&mut self, grouping: &Grouping) {
        let now = Instant::now();
        let Some(window) = &mut self.open else {
            if now >= self.next {
                let known = self.closed.as_ref().map(|closed| closed.seconds_per_call);
                let window = self.open.insert(Window::open(grouping, known));
                self.next = Instant::now() + window.length();
            }
            return;
        };
        self.samples.add(&window.counters.drain(), grouping);
        if self.pausing == Pausing::Never || now < self.next {
            return;
        }
        let reading = Instant::now();
        let counted = window.read();
        // Reading thousands of counters is a load of its own.
        self.next = now + window.length().max(reading.elapsed() * 500);
        let (then, before) = std::mem::replace(&mut window.looked, (now, counted.clone()));
        let cpu = counted.cpu_seconds.unwrap_or(0.0) - before.cpu_seconds.unwrap_or(0.0);
        let load =
            (assumed_cost(&counted) - assumed_cost(&before)) / cpu.max((now - then).as_secs_f64());
        let all = counted.plus(self.closed.clone());
        if let Some(windows) = self.pause(&all, load) {
            self.next = now + (now - then).min(4 * WINDOW).mul_f64(windows);
            (self.closed, self.open) = (Some(all), None);
        }
    }

    /// How many windows long a pause should be, when counting takes `load` of the time.
    fn pause(&self, so_far: &Counted, load: f64) -> Option<f64> {
        if self.pausing == Pausing::ToSpareIt {
            return (load > BEARABLE).then(|| (load / AIM).min(LONGEST_PAUSE));
        }
        let can_be_scaled = self.samples.all.share_seen_by_proc() >= ENOUGH_SEEN_BY_PROC;
        (load > COMMAND_BEARABLE && so_far.syscalls? > COMMAND_CALLS && can_be_scaled)
            .then_some(COMMAND_PAUSE)
    }

    /// All that was counted, and whether that was all the time.
    pub fn read(&mut self, grouping: &Grouping) -> (Counted, bool) {
        let whole = self.closed.is_none();
        let last = self.open.as_mut().map(|window| {
            self.samples.add(&window.counters.drain(), grouping);
            window.read()
        });
        (last.unwrap_or_default().plus(self.closed.take()), whole)
    }
}

/// The CPU seconds of counting, for deciding on a pause. The timing of a counted call comes out far
/// too low in some processes, and a subject would then be slowed down for the whole watch.
fn assumed_cost(counted: &Counted) -> f64 {
    Counted { seconds_per_call: counted.seconds_per_call.max(150e-9), ..counted.clone() }.overhead()
}

impl Window {
    fn new(counters: Counters, machine: Option<Usage>) -> Self {
        Self { counters, machine, looked: (Instant::now(), Counted::default()) }
    }

    /// A cgroup's calls are picked from the machine's, which works on every kind of hierarchy.
    fn open(grouping: &Grouping, overhead: Option<f64>) -> Self {
        let Grouping::Family(pid) = *grouping else {
            return Self::new(Counters::open(Attach::Machine, overhead), Usage::of_machine());
        };
        let counters = attach_to_all(
            || process::thread_ids(pid).map(|(_, tid)| tid).collect(),
            |ids| Counters::open(Attach::Threads(ids), overhead),
        );
        Self::new(counters, None)
    }

    fn length(&self) -> Duration {
        if self.machine.is_some() { 2 * WINDOW } else { WINDOW }
    }

    fn read(&self) -> Counted {
        let mut counted = self.counters.read();
        if let Some((now, then)) = self.machine.and_then(|then| Some((Usage::of_machine()?, then)))
        {
            counted.cpu_seconds = Some(now.since(then).cpu());
        }
        counted
    }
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

#[cfg(test)]
mod tests {
    #[test]
    fn a_busy_subject_gets_pauses_even_if_counting_was_timed_as_free() {
        let second = super::Counted { syscalls: Some(1_000_000), ..Default::default() };
        assert!(second.overhead() == 0.0 && super::assumed_cost(&second) > super::COMMAND_BEARABLE);
    }

    #[test]
    fn a_thread_that_starts_while_attaching_is_counted() {
        let mut listings = [vec![1], vec![1, 2], vec![1, 2]].into_iter();
        assert_eq!(super::attach_to_all(|| listings.next().unwrap(), <[u32]>::to_vec), [1, 2]);
    }
}
