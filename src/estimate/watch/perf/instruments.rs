//! Finds out which perf events this user may open, and keeps what lasts from window to window.

use std::io;

use perf_event_open_sys::bindings::{self, perf_event_attr};

use super::calls::CallReader;
use super::counters::{Counters, Periods, Stream};
use super::event::{self, ANY, Attach, Events, sampled, software};
use super::overhead::Overhead;
use super::ring::Rings;
use super::stacks::Stacks;
use crate::estimate::watch::members::{Members, Scope};
use crate::estimate::watch::tally::{Counted, Measure};

/// With the buffer of the code sampler, these fit in the 516 KiB for each CPU that a user may lock
/// whatever the `memlock` limit is.
const CALL_BUFFER: usize = 256 << 10;
const FORK_BUFFER: usize = 64 << 10;
const OTHER_BUFFER: usize = 16 << 10;
/// Samples with stacks are 300 times as large, and get up to this for each CPU and for all of them.
const STACK_BUFFER: usize = 4 << 20;
const ALL_STACK_BUFFERS: usize = 128 << 20;

/// One kind of event that this user may count.
struct Source {
    measure: Measure,
    attributes: perf_event_attr,
    rings: Option<Rings>,
}

pub struct Instruments {
    pub cpus: Vec<i32>,
    /// Whether this user may count on whole CPUs.
    pub sees_every_cpu: bool,
    sources: Vec<Source>,
    forks: Option<Rings>,
    reader: Option<CallReader>,
    timings: Vec<Overhead>,
    /// The first reason why calls could not be counted, and why they could not be sampled.
    not_counted: Option<io::Error>,
    not_sampled: Option<io::Error>,
}

impl Instruments {
    pub fn new(members: &Members, with_stacks: bool) -> Self {
        let cpus = event::cpus();
        event::make_room(event::EVENTS_PER_CPU * cpus.len());
        let mut faults = software(bindings::PERF_COUNT_SW_PAGE_FAULTS);
        faults.set_exclude_kernel(1);
        let mut clock = software(bindings::PERF_COUNT_SW_CPU_CLOCK);
        clock.set_exclude_idle(1);
        let sees_every_cpu = Events::open(clock, &Attach::EveryCpu, &cpus).is_ok();
        let owner = if sees_every_cpu { Attach::EveryCpu } else { Attach::Own };
        let rings = |attributes, bytes| Rings::open(attributes, &owner, &cpus, bytes);

        let mut others = vec![(Measure::Faults, faults)];
        others.extend(sees_every_cpu.then_some((Measure::Cpu, clock)));
        // The machine's own count of context switches is exact.
        if !members.is_everything() {
            others.push((Measure::Switches, software(bindings::PERF_COUNT_SW_CONTEXT_SWITCHES)));
        }
        let mut sources = Vec::from_iter(others.into_iter().filter_map(|(measure, attributes)| {
            // An owner of the same kind spares the kernel patching its code for each window.
            let rings = rings(attributes, OTHER_BUFFER).ok();
            let is_allowed =
                rings.is_some() || Events::open(attributes, &Attach::Own, &[ANY]).is_ok();
            is_allowed.then_some(Source { measure, attributes, rings })
        }));

        // An event that counts nothing can own a buffer, and can report forks.
        let nothing = software(bindings::PERF_COUNT_SW_DUMMY);
        let mut of_forks = nothing;
        of_forks.set_task(1);
        of_forks.set_disabled(0);
        let wants_forks = sees_every_cpu && !members.is_everything();
        let forks = wants_forks.then(|| rings(of_forks, FORK_BUFFER).ok()).flatten();

        // The calls come last, so that the tracepoint is up for no longer than it must be, and so
        // that theirs is the buffer that shrinks where memory is short.
        let stacks = with_stacks.then(|| Stacks::new(matches!(members.scope, Scope::Machine)));
        let for_stacks = STACK_BUFFER.min(ALL_STACK_BUFFERS / cpus.len().next_power_of_two());
        let (mut not_counted, mut not_sampled) = (None, None);
        let reader = CallReader::new(stacks).map_err(|error| not_counted = Some(error)).ok();
        if let Some(reader) = &reader {
            let rings = rings(nothing, if with_stacks { for_stacks } else { CALL_BUFFER });
            let rings = rings.map_err(|error| not_sampled = Some(error)).ok();
            sources.push(Source { measure: Measure::Calls, attributes: reader.sampling(), rings });
        }
        let timings = Vec::new();
        Self { cpus, sees_every_cpu, sources, forks, reader, timings, not_counted, not_sampled }
    }

    pub fn counts(&self, measure: Measure) -> bool {
        let is_refused = measure == Measure::Calls && self.not_counted.is_some();
        !is_refused && self.sources.iter().any(|source| source.measure == measure)
    }

    pub fn has_stacks(&self) -> bool {
        self.reader.as_ref().is_some_and(|reader| reader.stacks.is_some())
    }

    pub fn overhead(&self) -> Overhead {
        Overhead::typical(&self.timings)
    }

    /// Times the overhead once more. Hold the result until the next window is open.
    pub fn time_overhead(&mut self) -> Option<Events> {
        let calls = self.sources.iter().find(|source| source.measure == Measure::Calls)?;
        let open = |period| {
            let events = Events::open(sampled(calls.attributes, period), &Attach::Own, &self.cpus)?;
            calls.rings.iter().try_for_each(|rings| rings.receive(&events))?;
            Ok(events)
        };
        // A refusal comes again when a window opens, and is noted then.
        let (timing, held) = Overhead::measure(open).ok()?;
        self.timings.push(timing);
        Some(held)
    }

    /// Opens whatever counters are allowed. They have yet to be started.
    pub fn open(&mut self, attach: &Attach, periods: Periods) -> Counters {
        let follows_threads = *attach != Attach::EveryCpu;
        let can_be_sampled = attach.can_be_sampled(self.cpus.len());
        let mut streams = Vec::new();
        for Source { measure, attributes, rings } in &self.sources {
            let reader = self.reader.as_ref().filter(|_| *measure == Measure::Calls);
            // Every counter that follows a thread also tells its CPU time.
            if *measure == Measure::Cpu && follows_threads {
                continue;
            }
            let sample = |rings: &Rings| {
                if !can_be_sampled {
                    return Err(io::Error::from_raw_os_error(libc::EMFILE));
                }
                let events =
                    Events::open(sampled(*attributes, periods.of(*measure)), attach, &self.cpus)?;
                rings.receive(&events).map(|()| events)
            };
            let count = || {
                let cpus = if follows_threads { &[ANY][..] } else { &self.cpus };
                Events::open(reader.map_or(*attributes, CallReader::counting), attach, cpus)
            };
            let or_note = |opened: io::Result<Events>, first: &mut Option<io::Error>| {
                let note = |error| reader.map(|_| _ = first.get_or_insert(error));
                opened.map_err(note).ok()
            };
            // Sampling threads takes an event on every CPU, which only the calls are worth.
            let rings = rings.as_ref().filter(|_| reader.is_some() || !follows_threads);
            let sampling = rings.and_then(|rings| or_note(sample(rings), &mut self.not_sampled));
            let is_sampled = sampling.is_some();
            let events = sampling.or_else(|| or_note(count(), &mut self.not_counted));
            streams.extend(events.map(|events| Stream::new(*measure, events, is_sampled)));
        }
        Counters::new(streams, attach, periods, self.overhead())
    }

    /// Reads the records that have come. Samples go to `counters`, or else are thrown away.
    pub fn drain(&mut self, mut counters: Option<&mut Counters>, members: &mut Members) {
        // Forks come first, since they tell whose the processes were that have ended since.
        if let Some(forks) = &mut self.forks {
            forks.drain(|_, kind, mut fields| {
                if kind == bindings::PERF_RECORD_FORK
                    && let Some((pid, parent)) = fields.u32().zip(fields.u32())
                    && pid != parent
                {
                    members.forked(pid, parent);
                }
            });
        }
        self.reader.iter_mut().for_each(CallReader::begin_batch);
        for Source { measure, rings, .. } in &mut self.sources {
            let mut reader = self.reader.as_mut().filter(|_| *measure == Measure::Calls);
            let Some(rings) = rings else { continue };
            rings.drain(|cpu, kind, mut fields| {
                if kind == bindings::PERF_RECORD_SAMPLE
                    && let Some(counters) = &mut counters
                    && let Some((pid, _thread)) = fields.u32().zip(fields.u32())
                {
                    // The calls of other processes are counted, and never looked at.
                    let part = counters.part_of(pid, members);
                    let call = part.and(reader.as_mut()).and_then(|it| it.read(pid, fields));
                    counters.add_sample(*measure, cpu, part, call);
                }
            });
        }
    }

    /// Adds the names of the stacks, and the notes on all that is missing.
    pub fn conclude(&mut self, counted: &mut Counted, follows_threads: bool) {
        counted.notes.extend(self.note(follows_threads));
        if let Some(stacks) = self.reader.take().and_then(|reader| reader.stacks) {
            let (names, notes) = stacks.names();
            counted.stacks = names;
            counted.notes.extend(notes);
        }
    }

    /// A sentence on what could not be counted, and on what would allow it.
    fn note(&self, follows_threads: bool) -> Option<String> {
        let (error, what) = match (&self.not_counted, &self.not_sampled) {
            (Some(error), _) => (error, "counted"),
            (None, Some(error)) => (error, "sampled"),
            (None, None) => return None,
        };
        let remedy = match error.raw_os_error() {
            // Events on whole CPUs take a level of 0, and a tracepoint's data from them takes -1.
            Some(libc::EACCES | libc::EPERM) => format!(
                "run as root, or with read access to tracefs and either CAP_PERFMON or \
                 kernel.perf_event_paranoid={} (above 2, Debian and Ubuntu ignore CAP_PERFMON; a \
                 container must also allow perf_event_open)",
                if follows_threads { 1 } else { -1 }
            ),
            Some(libc::EMFILE) => {
                "raise the limit on open files (ulimit -Hn), or run as root without --exact".into()
            }
            Some(libc::ENOMEM) => "raise the limit on locked memory (ulimit -l)".into(),
            _ => "that takes a kernel with perf events, tracefs and CONFIG_FTRACE_SYSCALLS".into(),
        };
        Some(format!("System calls were not {what} ({error}), so the ranges are wider: {remedy}."))
    }
}
