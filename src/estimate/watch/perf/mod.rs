//! Counts through perf events: system calls with a sample of them, page faults in user code, and
//! the context switches and CPU time of tasks that are too brief for `/proc` to show.
//!
//! While any event holds the tracepoint, even one that is switched off, every system call on the
//! machine takes a slower path. So the counters are not just stopped between windows, but closed.

mod calls;
mod code;
mod counters;
mod event;
mod instruments;
mod overhead;
mod registers;
mod ring;
mod stacks;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::members::{Members, Scope};
use super::own_cpu_time;
use super::pace::{self, Lesson, Limits, Pace};
use super::request::{By, Request, Subject};
use super::tally::{Counted, Measure, Window};
use crate::state::process;
pub use code::CodeSampler;
use counters::{Counters, Periods};
use event::Attach;
use instruments::Instruments;

/// In unbroken counting, one call in 61 is sampled. That is prime, so it keeps no step with a loop.
const UNBROKEN: Periods = Periods { calls: 61, clock: 10_000_000 };
/// In a window, calls are sampled as densely as adds this share to the time of the busiest CPU.
/// Ranking callers takes more samples, and each of them costs more.
const SAMPLING_LOAD: f64 = 0.02;
const STACK_SAMPLING_LOAD: f64 = 0.1;
const LONGEST_PERIOD: f64 = 60.0;
/// The shortest window lasts as long as counting this many calls does, about 1 ms, which scales it
/// to a slow or emulated machine.
const CALLS_IN_SHORTEST_WINDOW: f64 = 4000.0;
/// How often a window samples who is on each CPU. The shortest do so half as often, since each
/// sample is an interrupt.
const CLOCK_SAMPLES: f64 = 13.0;
/// Assumed where the overhead of a call could not be timed, or came out lower.
const LEAST_OVERHEAD: f64 = 100e-9;
/// Assumed where calls cannot be counted: what following threads takes from a subject that does
/// little but switch between them.
const LOAD_OF_FOLLOWING: f64 = 0.2;
/// Following threads gives an exact count and CPU time, but takes an event for each thread and CPU.
/// Past this many events for unbroken counting, or threads in a window, every CPU is counted.
const MOST_UNBROKEN_EVENTS: usize = 1024;
const MOST_THREADS: usize = 8;
/// The overhead is timed again before one window in this many, since a CPU's speed drifts.
const WINDOWS_PER_TIMING: usize = 4;
/// Often enough that the buffers of samples do not fill.
const DRAIN_EVERY: Duration = Duration::from_millis(25);

enum Phase {
    Unbroken(Counters),
    Window { counters: Counters, until: Instant },
    Gap { length: Duration },
}

pub struct Counting {
    instruments: Instruments,
    is_exact: bool,
    is_repeated: bool,
    is_command: bool,
    pace: Pace,
    limits: Limits,
    phase: Phase,
    began: Instant,
    due: Option<Instant>,
    /// In unbroken counting, the last lesson and the seconds that reading the counters took.
    looked: (Lesson, f64),
    /// The watcher's CPU time for opening the present window.
    opening: Duration,
    peak_rate: f64,
    /// The threads that the last window followed. `None` once every CPU is counted instead.
    followed: Option<Vec<u32>>,
    /// The thread that closes the last window. It gives the time that took, and its CPU time.
    closing: Option<JoinHandle<(Duration, Duration)>>,
    counted: Counted,
}

impl Counting {
    /// Finds out what this user may count. Nothing is counted until [`Self::start`].
    pub fn prepare(request: &Request, members: &Members) -> Self {
        let is_command = matches!(request.subject, Subject::Command(_));
        let allowance = if is_command { pace::COMMAND_ALLOWANCE } else { pace::ALLOWANCE };
        let now = Instant::now();
        Self {
            instruments: Instruments::new(members, request.by == Some(By::Caller)),
            is_exact: request.exact,
            is_repeated: request.repeated,
            is_command,
            pace: Pace::new(allowance, request.repeated, RandomState::new().hash_one(0)),
            limits: Limits::default(),
            phase: Phase::Gap { length: Duration::ZERO },
            began: now,
            due: None,
            looked: Default::default(),
            opening: Duration::ZERO,
            peak_rate: 0.0,
            followed: matches!(members.scope, Scope::Families(_)).then(Vec::new),
            closing: None,
            counted: Counted::default(),
        }
    }

    /// Whether the context switches of each part can be counted without reading every thread.
    pub fn counts_switches(&self) -> bool {
        self.instruments.sees_every_cpu && self.instruments.counts(Measure::Switches)
    }

    /// Begins unbroken counting just after it has run `first`, and gives the moment at which it did.
    pub fn start(&mut self, members: &mut Members, first: impl FnOnce(&mut Members)) -> Instant {
        let _held = self.instruments.time_overhead();
        let is_family = self.followed.is_some() && !self.is_command;
        let threads = if is_family { threads_of(members) } else { Vec::new() };
        let is_few = threads.len() * self.instruments.cpus.len() <= MOST_UNBROKEN_EVENTS;
        let may_follow = is_few || self.is_exact || !self.instruments.sees_every_cpu;
        let mut open = |attach| self.instruments.open(&attach, UNBROKEN);
        let mut counters = if self.is_command {
            open(Attach::Children)
        } else if is_family && may_follow {
            attach_to_all(threads, || threads_of(members), |ids| open(Attach::Threads(ids.into())))
        } else {
            open(Attach::EveryCpu)
        };
        self.instruments.drain(None, members);
        first(members);
        counters.start();
        self.began = counters.started;
        self.due = (!counters.is_empty()).then(|| self.began + DRAIN_EVERY / 10);
        self.phase = Phase::Unbroken(counters);
        self.began
    }

    /// When [`Self::tick`] next has something to do.
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Whether a window is about to end, so that other work of the watcher's would disturb it.
    pub fn wants_quiet(&self) -> bool {
        matches!(self.phase, Phase::Window { until, .. } if Some(until) == self.due)
    }

    pub fn tick(&mut self, members: &mut Members) {
        let now = Instant::now();
        if self.due.is_none_or(|due| now < due) {
            return;
        }
        match &mut self.phase {
            Phase::Gap { .. } if self.closing.as_ref().is_some_and(|it| !it.is_finished()) => {
                self.due = Some(now + DRAIN_EVERY / 10);
            }
            &mut Phase::Gap { length } => self.open_window(length, members),
            Phase::Window { counters, until } if now < *until => {
                self.instruments.drain(Some(counters), members);
                self.due = Some((now + DRAIN_EVERY).min(*until));
            }
            Phase::Window { .. } => self.pause(members),
            Phase::Unbroken(counters) => {
                self.instruments.drain(Some(counters), members);
                let longest = match (self.is_repeated, self.instruments.has_stacks()) {
                    (true, _) => DRAIN_EVERY * 4,
                    (_, true) => DRAIN_EVERY / 4,
                    _ => DRAIN_EVERY,
                };
                self.due = Some(now + (self.began.elapsed() / 4).clamp(DRAIN_EVERY / 10, longest));
                if !self.is_exact && !self.can_go_on() {
                    self.pause(members);
                }
            }
        }
    }

    /// Ends the counting, runs `then`, and gives all that was counted. Naming stacks takes a while,
    /// so whatever must be read at the moment of the end belongs in `then`.
    pub fn finish(&mut self, members: &mut Members, then: impl FnOnce(&mut Members)) -> Counted {
        self.stop(members);
        then(members);
        let follows_threads = matches!(members.scope, Scope::Families(_));
        self.instruments.conclude(&mut self.counted, follows_threads);
        std::mem::take(&mut self.counted)
    }

    /// Whether unbroken counting is still cheap enough.
    fn can_go_on(&mut self) -> bool {
        let Phase::Unbroken(counters) = &mut self.phase else { return true };
        let (last, reading) = self.looked;
        // Reading thousands of counters is a load of its own.
        if self.began.elapsed().as_secs_f64() - last.seconds < 100.0 * reading {
            return true;
        }
        let before = own_cpu_time();
        counters.read();
        let (lesson, peak_rate) = (counters.lesson(), counters.peak_rate());
        let lesson = self.or_assumed(lesson);
        (self.looked, self.peak_rate) =
            ((lesson, (own_cpu_time() - before).as_secs_f64()), peak_rate);
        let (seconds, cost) = (lesson.seconds - last.seconds, (lesson.cost - last.cost).max(0.0));
        self.pace.can_afford(Lesson { seconds, cost, ..lesson })
    }

    /// Without the calls, the cost of following a running subject's threads cannot be counted.
    fn or_assumed(&self, lesson: Lesson) -> Lesson {
        let is_unknown = !self.instruments.counts(Measure::Calls) && self.followed.is_some();
        let assumed = LOAD_OF_FOLLOWING * lesson.seconds * lesson.cpus;
        Lesson {
            cost: if is_unknown && !self.is_command { assumed } else { lesson.cost },
            ..lesson
        }
    }

    /// Ends the present stretch of counting, and plans the next window.
    fn pause(&mut self, members: &mut Members) {
        let (before, now) = (own_cpu_time(), Instant::now());
        let last_end = self.counted.windows.last().map(|last| last.start + last.seconds);
        let Some(counters) = self.stop(members) else { return };
        let age = (now - self.began).as_secs_f64();
        if let Some(last_end) = last_end {
            self.pace.learn(self.or_assumed(counters.lesson()), age - last_end);
            // A peak is remembered for some windows, since the next may fall into a burst too.
            self.peak_rate = counters.peak_rate().max(0.9 * self.peak_rate);
            self.opening += own_cpu_time() - before;
        }
        let of_call = self.instruments.overhead().count.max(LEAST_OVERHEAD);
        self.limits.shortest_window = CALLS_IN_SHORTEST_WINDOW * of_call;
        let (gap, length) = self.pace.next(age, self.limits);
        self.phase = Phase::Gap { length: Duration::from_secs_f64(length) };
        self.due = Some(now + Duration::from_secs_f64(gap));
        self.counted.has_gaps = true;
    }

    /// Closes and tallies the counters, if any are open.
    fn stop(&mut self, members: &mut Members) -> Option<Counters> {
        let phase = std::mem::replace(&mut self.phase, Phase::Gap { length: Duration::ZERO });
        let (Phase::Unbroken(mut counters) | Phase::Window { mut counters, .. }) = phase else {
            return None;
        };
        let events = counters.stop();
        // Taking the tracepoint down waits for every CPU, and the watch must go on meanwhile.
        let close = move || {
            let started = Instant::now();
            drop(events);
            (started.elapsed(), own_cpu_time())
        };
        self.closing = std::thread::Builder::new().spawn(close).ok();
        self.instruments.drain(Some(&mut counters), members);
        let start = (counters.started - self.began).as_secs_f64();
        self.counted.windows.push(Window { start, ..counters.window(members) });
        self.counted.interrupts += counters.interrupts();
        Some(counters)
    }

    fn open_window(&mut self, length: Duration, members: &mut Members) {
        let before = own_cpu_time();
        if let Some(Ok((closing, own))) = self.closing.take().map(JoinHandle::join) {
            let blend =
                |mean: &mut f64, latest: Duration| *mean += 0.25 * (latest.as_secs_f64() - *mean);
            blend(&mut self.limits.closing, closing);
            blend(&mut self.limits.own_time, own + self.opening);
        }
        let attach = self.choose_attach(members);
        let overhead = self.instruments.overhead();
        let load = if self.instruments.has_stacks() { STACK_SAMPLING_LOAD } else { SAMPLING_LOAD };
        let least = (overhead.sample * self.peak_rate / load).round().clamp(1.0, LONGEST_PERIOD);
        let clock = length.as_secs_f64().max(2.0 * self.limits.shortest_window) / CLOCK_SAMPLES;
        let clock = ((1e9 * clock) as u64).min(UNBROKEN.clock);
        let periods = Periods { calls: self.pace.vary(least as u64), clock };
        let is_timed = self.counted.windows.len().is_multiple_of(WINDOWS_PER_TIMING);
        let _held = is_timed.then(|| self.instruments.time_overhead());
        self.instruments.drain(None, members);
        let mut counters = self.instruments.open(&attach, periods);
        self.opening = own_cpu_time() - before;
        counters.start();
        let until = counters.started + length;
        self.due = Some(until.min(counters.started + DRAIN_EVERY));
        self.phase = Phase::Window { counters, until };
    }

    /// A window follows the subject's threads while they are few and stay the same. A list of
    /// threads that come and go would be out of date before the window began.
    fn choose_attach(&mut self, members: &mut Members) -> Attach {
        self.followed = self.followed.take().and_then(|last| {
            let threads = threads_of(members);
            let is_steady = threads.len() <= MOST_THREADS && (last.is_empty() || last == threads);
            (is_steady || !self.instruments.sees_every_cpu).then_some(threads)
        });
        self.followed.clone().map_or(Attach::EveryCpu, Attach::Threads)
    }
}

impl Drop for Counting {
    /// Whatever is timed after the watch needs the tracepoint to be down.
    fn drop(&mut self) {
        self.closing.take().map(JoinHandle::join);
    }
}

/// Lists the subject's threads afresh.
fn threads_of(members: &mut Members) -> Vec<u32> {
    members.list();
    let mut threads = Vec::from_iter(members.known().flat_map(|(pid, _)| process::threads_in(pid)));
    threads.sort_unstable();
    threads
}

/// A thread that starts between the listing and the attaching inherits no counter, and would never
/// be counted. So this attaches again while new ones turn up.
fn attach_to_all<T>(
    mut ids: Vec<u32>,
    mut list: impl FnMut() -> Vec<u32>,
    mut attach: impl FnMut(&[u32]) -> T,
) -> T {
    let mut counters = attach(&ids);
    for _ in 0..2 {
        let known: HashSet<u32> = std::mem::replace(&mut ids, list()).into_iter().collect();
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
    fn a_thread_that_starts_while_attaching_is_counted() {
        assert_eq!(super::attach_to_all(vec![1], || vec![1, 2], <[u32]>::to_vec), [1, 2]);
    }
}
