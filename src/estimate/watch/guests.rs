//! The exits of the KVM guests that a subject runs, while guests come and go.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::members::{Members, PartId, REST};
use crate::state::kvm::{Exits, Statistics, monitor_of};

/// A guest's statistics end with it, so they are read as often as one part in this many of a CPU
/// allows.
const BUDGET: u32 = 200;
const CLOSEST: Duration = Duration::from_millis(25);

pub const UNCOUNTED: &str = "It ran KVM guests whose exits were not counted: that takes x86, root \
    in the host's PID namespace, and a kernel with debugfs that is not locked down.";
const CUT_SHORT: &str = "A guest ended during the watch, so its last exits are missing.";

#[derive(Default)]
struct Guest {
    last: Exits,
    /// Once it is known to be the subject's.
    part: Option<PartId>,
    is_foreign: bool,
}

pub struct Guests {
    statistics: Statistics,
    running: BTreeMap<String, Guest>,
    totals: BTreeMap<PartId, Exits>,
    next_reading: Instant,
    lost_one: bool,
}

impl Guests {
    pub fn starting_now() -> Self {
        let statistics = Statistics::open();
        let so_far = |name: String| {
            let last = statistics.exits(&name)?;
            Some((name, Guest { last, ..Guest::default() }))
        };
        let running = statistics.guests().into_iter().filter_map(so_far).collect();
        let (totals, next_reading) = (BTreeMap::new(), Instant::now());
        Self { statistics, running, totals, next_reading, lost_one: false }
    }

    /// When a guest of the subject's should be read next, if it has any.
    pub fn due(&self) -> Option<Instant> {
        self.running.values().any(|guest| !guest.is_foreign).then_some(self.next_reading)
    }

    pub fn tick(&mut self, members: &mut Members) {
        let now = Instant::now();
        if now >= self.next_reading {
            self.update(members);
            self.next_reading = now + (now.elapsed() * BUDGET).max(CLOSEST);
        }
    }

    pub fn update(&mut self, members: &mut Members) {
        let mut earlier = std::mem::take(&mut self.running);
        for name in self.statistics.guests() {
            let mut guest = earlier.remove(&name).unwrap_or_default();
            // A new guest is listed just before its monitor has the descriptor.
            if guest.part.is_none()
                && !guest.is_foreign
                && let Some(part) = part_of(&name, members)
            {
                (guest.is_foreign, guest.part) = (part.is_none(), part);
            }
            if let Some(part) = guest.part
                && let Some(now) = self.statistics.exits(&name)
            {
                let total = self.totals.entry(part).or_default();
                *total = total.merge(now.merge(guest.last, growth), u64::saturating_add);
                guest.last = now;
            }
            self.running.insert(name, guest);
        }
        self.lost_one |= earlier.values().any(|guest| guest.part.is_some());
    }

    /// `None` if it ran no guest that could be read.
    pub fn of(&self, part: PartId) -> Option<Exits> {
        self.totals.get(&part).copied()
    }

    pub fn all(&self) -> Option<Exits> {
        self.totals.values().copied().reduce(|sum, more| sum.merge(more, u64::saturating_add))
    }

    pub fn note(&self) -> Option<&'static str> {
        self.lost_one.then_some(CUT_SHORT)
    }
}

/// As [`Members::part_of`], for the process that runs a guest. The outer `None` is not yet known.
fn part_of(guest: &str, members: &mut Members) -> Option<Option<PartId>> {
    match members.is_everything() {
        true => Some(Some(REST)),
        false => Some(members.part_of(monitor_of(guest)?)),
    }
}

/// A count starts again when somebody clears it, or when a new guest gets an old one's name.
fn growth(now: u64, before: u64) -> u64 {
    now.checked_sub(before).unwrap_or(now)
}
