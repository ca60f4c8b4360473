//! Who pays for the mitigations: which cgroups or processes, which system calls, and which callers.

use serde::Serialize;

use super::Range;
use super::exposure::wilson;
use super::model::{Draws, Events};
use super::placed::Placed;
use super::priced::Priced;
use super::profile::{Call, Profile};
use crate::state::pods::{PodContainer, Pods};

/// A cgroup or a process.
#[derive(Debug, Serialize)]
pub struct Group {
    pub name: String,
    #[serde(flatten)]
    pub in_pod: Option<PodContainer>,
    /// The CPUs' worth of time that it spends on mitigations: the best figure of `cores_range`.
    pub cores: f64,
    pub cores_range: Range,
    /// The CPUs' worth of time that it uses in all.
    pub cores_used: f64,
    /// It used so little that its share of that is mostly chance.
    pub nearly_idle: bool,
    #[serde(flatten)]
    pub priced: Priced,
}

/// The system calls of one name, on one kind of descriptor.
#[derive(Debug, Clone, Serialize)]
pub struct CallCost {
    pub name: String,
    /// What they act on, such as `file` or `tcp`, where that was seen.
    pub descriptor: Option<String>,
    /// What one of them moves, on average. It is 0 for a call that moves no data.
    pub bytes: u64,
    pub per_second: f64,
    /// The fraction of the workload's CPU time that goes to the mitigations of these calls.
    pub total: Range,
}

#[derive(Debug, Serialize)]
pub struct CallerCost {
    /// Function names, outermost first.
    pub stack: Vec<String>,
    pub call: String,
    /// The fraction of the workload's CPU time that goes to the mitigations of these calls.
    pub total: Range,
    /// The same as a fraction of the mitigation time of all its calls.
    pub share: Range,
}

/// The parts of a watch that used any CPU time, with those that spend the most first.
pub(super) fn groups(whole: &Placed, parts: &[Profile]) -> Vec<Group> {
    let pods = Pods::on_this_node();
    let group = |part: &Profile| {
        let (priced, counts) =
            (Priced::new(&whole.part(&part.activity, &part.machine.thread)), &part.activity.counts);
        let cores_range = priced.cores(counts.seconds).unwrap_or_default();
        Group {
            name: part.subject.clone(),
            in_pod: pods.in_cgroup(&part.subject),
            cores: cores_range.best,
            cores_range,
            cores_used: counts.cpu_seconds / counts.seconds,
            nearly_idle: counts.is_brief(),
            priced,
        }
    };
    let mut groups =
        Vec::from_iter(parts.iter().filter(|it| it.activity.counts.cpu_seconds > 0.0).map(group));
    groups.sort_by(|a, b| b.cores.total_cmp(&a.cores).then(b.cores_used.total_cmp(&a.cores_used)));
    groups
}

impl Placed<'_> {
    /// How many calls like `call` the workload made, if `call` is part of a sample of `samples`.
    pub(super) fn count_of(&self, call: &Call, samples: u64, name: impl std::hash::Hash) -> Draws {
        self.load.events.calls * Draws::of(wilson(call.samples, samples), name)
    }

    /// The seconds that the mitigations take from so many calls like `call`.
    pub(super) fn cost_of(&self, call: &Call, count: Draws) -> Draws {
        self.load.total(&Events::of_calls(count, self.branches.of_call(call)), &self.there.tariff)
    }

    pub(super) fn samples(&self) -> u64 {
        self.activity.calls.iter().map(|call| call.samples).sum()
    }
}

/// The kinds of call that were sampled, with the dearest first.
pub(super) fn calls(placed: &Placed) -> Vec<CallCost> {
    let (samples, cpu_seconds) = (placed.samples(), placed.bill().cpu_seconds);
    let cost = |call: &Call| {
        let count = placed.count_of(call, samples, (&call.name, &call.kind));
        CallCost {
            name: call.name.clone(),
            descriptor: call.kind.clone(),
            bytes: call.bytes,
            per_second: count.best / placed.activity.counts.seconds,
            total: (placed.cost_of(call, count) / cpu_seconds).range(),
        }
    };
    let mut calls = Vec::from_iter(placed.activity.calls.iter().map(cost));
    calls.sort_by(|a, b| {
        b.total.best.total_cmp(&a.total.best).then(b.per_second.total_cmp(&a.per_second))
    });
    calls
}

/// The call stacks that were sampled, with the dearest first.
pub(super) fn callers(placed: &Placed) -> Vec<CallerCost> {
    let (all, cpu_seconds) = (&placed.activity.callers, placed.bill().cpu_seconds);
    let samples = all.iter().map(|caller| caller.call.samples).sum();
    let seconds =
        |at: usize| placed.cost_of(&all[at].call, placed.count_of(&all[at].call, samples, at));
    // The calls' number is known better than their division, so this sum has no sampling error.
    let share = |call: &Call| placed.load.events.calls * (call.samples as f64 / samples as f64);
    let of_all: Draws = all.iter().map(|it| placed.cost_of(&it.call, share(&it.call))).sum();
    let cost = |(at, caller): (usize, &super::profile::Caller)| {
        let seconds = seconds(at);
        CallerCost {
            stack: caller.stack.clone(),
            call: caller.call.name.clone(),
            total: (seconds / cpu_seconds).range(),
            share: (seconds / of_all).at_most(1.0).range(),
        }
    };
    let mut callers = Vec::from_iter(all.iter().enumerate().map(cost));
    callers.sort_by(|a, b| b.total.best.total_cmp(&a.total.best));
    callers
}
