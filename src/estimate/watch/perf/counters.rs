//! The counters of one window, and the tally of their counts and samples.

use std::collections::BTreeMap;
use std::time::Instant;

use super::event::{ANY, Attach, Events, Reading};
use super::overhead::Overhead;
use crate::estimate::watch::members::{Members, PartId, REST, Scope};
use crate::estimate::watch::mix::{Key, Mix};
use crate::estimate::watch::pace::Lesson;
use crate::estimate::watch::tally::{Measure, Window};

/// A subject that uses less than this share of a CPU may lose as much time as one that uses this.
const FEWEST_CPUS: f64 = 0.25;
/// The overhead is an estimate, and is never believed to be more of the time than this.
const MOST_LOST: f64 = 0.75;

/// How densely a window samples.
#[derive(Debug, Clone, Copy)]
pub struct Periods {
    /// One call in this many is sampled.
    pub calls: u64,
    /// The nanoseconds between two samples of who is on a CPU.
    pub clock: u64,
}

impl Periods {
    pub fn of(self, measure: Measure) -> u64 {
        match measure {
            Measure::Calls => self.calls,
            Measure::Cpu => self.clock,
            // Faults and context switches are rarer than calls.
            _ => self.calls.div_ceil(9),
        }
    }
}

/// The events of one kind.
pub struct Stream {
    measure: Measure,
    events: Events,
    is_sampled: bool,
    readings: BTreeMap<i32, Reading>,
    /// By CPU and by part, with `None` outside the subject: the number of samples, and their mix.
    samples: BTreeMap<i32, BTreeMap<Option<PartId>, (f64, Mix)>>,
}

impl Stream {
    pub fn new(measure: Measure, events: Events, is_sampled: bool) -> Self {
        Self { measure, events, is_sampled, readings: BTreeMap::new(), samples: BTreeMap::new() }
    }

    fn count(&self) -> f64 {
        self.readings.values().map(|reading| reading.count).sum()
    }
}

pub struct Counters {
    streams: Vec<Stream>,
    follows_threads: bool,
    starts_at_exec: bool,
    periods: Periods,
    overhead: Overhead,
    pub started: Instant,
    /// The seconds from the start to the last reading.
    seconds: f64,
}

impl Counters {
    pub fn new(
        streams: Vec<Stream>,
        attach: &Attach,
        periods: Periods,
        overhead: Overhead,
    ) -> Self {
        let (follows_threads, starts_at_exec) =
            (*attach != Attach::EveryCpu, *attach == Attach::Children);
        let (started, seconds) = (Instant::now(), 0.0);
        Self { streams, follows_threads, starts_at_exec, periods, overhead, started, seconds }
    }

    pub fn is_empty(&self) -> bool {
        self.streams.is_empty()
    }

    pub fn start(&mut self) {
        if !self.starts_at_exec {
            self.streams.iter().for_each(|stream| stream.events.switch(true));
        }
        self.started = Instant::now();
    }

    pub fn read(&mut self) {
        self.seconds = self.started.elapsed().as_secs_f64();
        self.streams.iter_mut().for_each(|stream| stream.readings = stream.events.read());
    }

    /// Stops and reads the counters, and gives up their events for the caller to close.
    pub fn stop(&mut self) -> Vec<Events> {
        self.streams.iter().for_each(|stream| stream.events.switch(false));
        self.read();
        self.streams.iter_mut().map(|stream| std::mem::take(&mut stream.events)).collect()
    }

    /// The part that a sampled process is in. Counters that follow threads see only the subject.
    pub fn part_of(&self, pid: u32, members: &mut Members) -> Option<PartId> {
        match self.follows_threads {
            true if !members.is_divided() => Some(REST),
            true => members.part_of(pid).or(Some(REST)),
            false => members.part_of(pid),
        }
    }

    /// `call` is the kind of a sampled system call, with the bytes that it moved.
    pub fn add_sample(
        &mut self,
        measure: Measure,
        cpu: i32,
        part: Option<PartId>,
        call: Option<(Key, u64)>,
    ) {
        if let Some(stream) = self.streams.iter_mut().find(|stream| stream.measure == measure) {
            let (count, mix) = stream.samples.entry(cpu).or_default().entry(part).or_default();
            *count += 1.0;
            call.into_iter().for_each(|(key, bytes)| mix.add_sample(key, bytes));
        }
    }

    fn stream(&self, measure: Measure) -> Option<&Stream> {
        self.streams.iter().find(|stream| stream.measure == measure)
    }

    /// The readings of the CPUs on which calls were made.
    fn calls(&self) -> impl Iterator<Item = &Reading> {
        let readings = self.stream(Measure::Calls).into_iter().flat_map(|it| it.readings.values());
        readings.filter(|reading| reading.count > 0.0 && reading.seconds > 0.0)
    }

    /// The seconds that counting adds to each event of a stream.
    fn cost_of_each(&self, stream: &Stream) -> f64 {
        let counting = match stream.measure {
            Measure::Calls => self.overhead.count,
            Measure::Switches => self.overhead.of_switch(self.follows_threads),
            Measure::Faults => self.overhead.of_fault(),
            _ => return 0.0,
        };
        let sampled = f64::from(stream.is_sampled) / self.periods.of(stream.measure) as f64;
        counting + sampled * self.overhead.sample
    }

    fn cost(&self) -> f64 {
        self.streams.iter().map(|stream| stream.count() * self.cost_of_each(stream)).sum()
    }

    /// What the pace of counting depends on, as of the last reading.
    pub fn lesson(&self) -> Lesson {
        // The cost is spread over the CPUs in use, but over no more of them than share the calls.
        let calls: f64 = self.calls().map(|it| it.count).sum();
        let mut cpus = self.calls().map(|it| it.seconds).sum::<f64>() / self.seconds;
        if self.stream(Measure::Calls).is_some_and(|it| !it.readings.contains_key(&ANY)) {
            cpus = cpus.min(calls / self.calls().map(|it| it.count).fold(1.0, f64::max));
        }
        Lesson { seconds: self.seconds, cpus: cpus.max(FEWEST_CPUS), cost: self.cost(), calls }
    }

    /// The highest rate of calls on one CPU, while they were counted there.
    pub fn peak_rate(&self) -> f64 {
        self.calls().map(|it| it.count / it.seconds).fold(0.0, f64::max)
    }

    /// The timer interrupts that sampling the clock caused.
    pub fn interrupts(&self) -> u64 {
        self.stream(Measure::Cpu).map_or(0, |clock| clock.count() as u64 / self.periods.clock)
    }

    /// Shares the last reading out among the parts, by the samples that have been added.
    pub fn window(&self, members: &Members) -> Window {
        let Self { follows_threads, seconds, .. } = *self;
        let all_calls: f64 = self.calls().map(|it| it.count).sum();
        let cost_per_call = self.cost() / all_calls;
        let lost = |it: &Reading| (it.count * cost_per_call / it.seconds).min(MOST_LOST);
        let lost: f64 = self.calls().map(|it| lost(it) * it.count / all_calls).sum();
        let slowdown = 1.0 / (1.0 - lost);
        let mut window =
            Window { seconds, slowdown, follows_threads, all_calls, ..Window::default() };
        // The kernel's own timing of the window is not upset if the watcher is preempted.
        if let Some(Stream { readings, .. }) = self.streams.last().filter(|_| !follows_threads) {
            let all: f64 = readings.values().map(|reading| reading.seconds).sum();
            window.seconds = (all / readings.len() as f64).max(f64::MIN_POSITIVE);
        }
        let is_all_inside = follows_threads || matches!(members.scope, Scope::Machine);
        for stream in &self.streams {
            self.share_out(stream, is_all_inside, &mut window);
        }
        if let Some(faults) = self.stream(Measure::Faults).filter(|_| follows_threads) {
            let running = faults.readings.values().map(|reading| reading.seconds).sum();
            window.parts.entry(REST).or_default().add(Measure::Cpu, running);
            window.of_whole.push(Measure::Cpu);
        }
        let mut derived = vec![Measure::Overhead];
        derived
            .extend(window.of_parts.contains(&Measure::Calls).then_some(Measure::ReadsAndWrites));
        window.of_whole.extend(&derived);
        window.of_parts.extend(derived);
        window
    }

    /// Each CPU's count goes to the parts in proportion to their samples on that CPU.
    fn share_out(&self, stream: &Stream, is_all_inside: bool, window: &mut Window) {
        let (measure, each) = (stream.measure, self.cost_of_each(stream));
        let needs_no_samples = is_all_inside && measure != Measure::Cpu;
        let mut add = |part, samples: f64, mix: &Mix, weight: f64| {
            let tally = window.parts.entry(part).or_default();
            tally.add(measure, samples * weight);
            tally.add(Measure::Overhead, samples * weight * each);
            tally.add(Measure::ReadsAndWrites, mix.reads_and_writes() * weight);
            tally.mix.add_scaled(mix, weight);
        };
        for (cpu, reading) in &stream.readings {
            let samples = || stream.samples.get(cpu).into_iter().flatten();
            let taken: f64 = samples().map(|(_, (count, _))| count).sum();
            let weight = match measure {
                // An idle CPU gives no samples of the clock, so those that were due are counted.
                Measure::Cpu => {
                    reading.seconds / (reading.count / self.periods.clock as f64).floor().max(taken)
                }
                _ => reading.count / taken,
            };
            for (part, (count, mix)) in samples() {
                part.iter().for_each(|part| add(*part, *count, mix, weight));
            }
            if taken == 0.0 && needs_no_samples {
                add(REST, 1.0, &Mix::default(), reading.count);
            }
        }
        window.of_parts.extend(stream.is_sampled.then_some(measure));
        window.of_whole.extend((stream.is_sampled || needs_no_samples).then_some(measure));
    }
}
