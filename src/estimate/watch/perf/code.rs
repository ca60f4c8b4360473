//! Samples where the subject runs in user space, and looks at the instructions there.

use std::collections::HashMap;
use std::os::unix::fs::FileExt;

use perf_event_open_sys::bindings;

use super::event::{self, Attach, Events, sampled, software};
use super::ring::Rings;
use crate::estimate::instructions::{self, LONGEST, Slowed};
use crate::estimate::profile::CodeSamples;
use crate::estimate::watch::members::{Members, Scope};
use crate::state::process;

/// Nanoseconds of CPU time between samples. At 99 Hz it keeps no step with the timer's tick, and is
/// seldom the next timer to expire, which would have to be programmed at each context switch.
const PERIOD: u64 = 1_000_000_000 / 99;
/// Room for a CPU's samples of several seconds, and a whole page on any system.
const RING_BYTES: usize = 64 << 10;
/// Of each batch, only about this many are looked up.
const MOST_LOOKUPS: usize = 16;

pub struct CodeSampler {
    events: Events,
    rings: Rings,
    follows_threads: bool,
    pub samples: CodeSamples,
}

impl CodeSampler {
    /// `None` where sampling is not allowed, or takes too many descriptors.
    pub fn open(members: &Members, is_command: bool) -> Option<Self> {
        if !cfg!(target_arch = "x86_64") {
            return None;
        }
        let (mut clock, cpus) = (software(bindings::PERF_COUNT_SW_CPU_CLOCK), event::cpus());
        clock.sample_type = bindings::PERF_SAMPLE_IP.into();
        clock.set_exclude_kernel(1);
        let open = |attach: Attach| {
            attach.can_be_sampled(cpus.len()).then_some(())?;
            let events = Events::open(sampled(clock, PERIOD), &attach, &cpus).ok()?;
            let rings = Rings::open(clock, &Attach::Own, &cpus, RING_BYTES).ok()?;
            rings.receive(&events).ok()?;
            events.switch(attach != Attach::Children);
            let follows_threads = attach != Attach::EveryCpu;
            Some(Self { events, rings, follows_threads, samples: CodeSamples::default() })
        };
        // An event that follows threads slows every context switch, so it is the second choice.
        open(Attach::EveryCpu).or_else(|| match members.scope {
            Scope::Families(_) if is_command => open(Attach::Children),
            Scope::Families(_) => {
                let threads = members.known().flat_map(|(pid, _)| process::threads_in(pid));
                open(Attach::Threads(threads.collect()))
            }
            _ => None,
        })
    }

    /// Reads the code at the addresses that have come, while their processes still have it.
    pub fn tick(&mut self, members: &mut Members) {
        let mut batch = Vec::new();
        self.rings.drain(|_, kind, mut fields| {
            if kind == bindings::PERF_RECORD_SAMPLE
                && let Some((address, pid)) = fields.u64().zip(fields.u32())
                && (self.follows_threads || members.part_of(pid).is_some())
            {
                batch.push((pid, address));
            }
        });
        let (mut memories, step) = (HashMap::new(), batch.len().div_ceil(MOST_LOOKUPS).max(1));
        for &(pid, address) in batch.iter().step_by(step) {
            let memory = memories.entry(pid).or_insert_with(|| process::memory(pid));
            let (mut code, start) = ([0; 2 * LONGEST], address.saturating_sub(LONGEST as u64));
            let read = memory.as_ref().and_then(|memory| memory.read_at(&mut code, start).ok());
            let Some((before, after)) = read.and_then(|n| code[..n].split_at_checked(LONGEST))
            else {
                continue;
            };
            self.samples.read += 1;
            self.samples.seconds += (step as u64 * PERIOD) as f64 / 1e9;
            match instructions::at(before, after) {
                Some(Slowed::Gather) => self.samples.gather += 1,
                Some(Slowed::Random) => self.samples.random += 1,
                None => {}
            }
        }
    }

    /// The timer interrupts that sampling itself has caused.
    pub fn interrupts(&self) -> u64 {
        self.events.read().values().map(|reading| reading.count as u64 / PERIOD).sum()
    }
}
