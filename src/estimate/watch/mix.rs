//! The sample of system calls: how often each kind came up, and how many bytes it moved.
#![cfg_attr(not(linux), allow(dead_code, reason = "only Linux has perf events"))]

use std::collections::BTreeMap;

use crate::estimate::profile::{Call, Caller};

/// How often `/proc/PID/io` counts a call. A copy inside the kernel is both a read and a write.
fn times_counted_by_proc(name: &str) -> f64 {
    match name {
        "read" | "pread64" | "readv" | "preadv" | "preadv2" => 1.0,
        "write" | "pwrite64" | "writev" | "pwritev" | "pwritev2" => 1.0,
        "sendfile" | "sendfile64" | "copy_file_range" => 2.0,
        _ => 0.0,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub name: &'static str,
    pub kind: Option<&'static str>,
    /// An index into the list of stacks, where they are sampled.
    pub stack: Option<usize>,
}

/// Samples stand for different numbers of calls, since windows differ in length and in period.
#[derive(Debug, Clone, Copy, Default)]
struct Weight {
    calls: f64,
    bytes: f64,
    /// The sum of the squares of the calls that each sample stands for.
    squares: f64,
}

#[derive(Debug, Clone, Default)]
pub struct Mix(BTreeMap<Key, Weight>);

impl Mix {
    pub fn add_sample(&mut self, key: Key, bytes: u64) {
        self.add(key, Weight { calls: 1.0, bytes: bytes as f64, squares: 1.0 }, 1.0);
    }

    /// Adds the samples of `other`, each with its weight multiplied by `factor`.
    pub fn add_scaled(&mut self, other: &Self, factor: f64) {
        other.0.iter().for_each(|(key, weight)| self.add(*key, *weight, factor));
    }

    fn add(&mut self, key: Key, more: Weight, factor: f64) {
        let weight = self.0.entry(key).or_default();
        weight.calls += more.calls * factor;
        weight.bytes += more.bytes * factor;
        weight.squares += more.squares * factor * factor;
    }

    fn total(&self) -> f64 {
        self.0.values().map(|weight| weight.calls).sum()
    }

    /// What these calls add to the reads and writes that `/proc` counts.
    pub fn reads_and_writes(&self) -> f64 {
        self.0.iter().map(|(key, weight)| weight.calls * times_counted_by_proc(key.name)).sum()
    }

    /// Kish's effective sample size: the number of equal samples that would be as precise.
    pub fn samples(&self) -> f64 {
        let squares: f64 = self.0.values().map(|weight| weight.squares).sum();
        if squares > 0.0 { self.total().powi(2) / squares } else { 0.0 }
    }

    pub fn calls(&self) -> Vec<Call> {
        self.shared_out(|_| Some(())).into_iter().map(|((), call)| call).collect()
    }

    /// Stacks with the same function names count as one.
    pub fn callers(&self, stacks: &[Vec<String>]) -> Vec<Caller> {
        let callers = self.shared_out(|key| stacks.get(key.stack?)).into_iter();
        callers.map(|(stack, call)| Caller { stack: stack.clone(), call }).collect()
    }

    /// Shares the effective sample size out in whole samples, by call and by `label`. Each
    /// remainder is carried to the next, so that many rare entries keep their weight together.
    fn shared_out<L: Ord>(&self, label: impl Fn(&Key) -> Option<L>) -> Vec<(L, Call)> {
        let mut merged = BTreeMap::<_, (f64, f64)>::new();
        for (key, weight) in &self.0 {
            let Some(label) = label(key) else { continue };
            let (calls, bytes) = merged.entry((label, key.name, key.kind)).or_default();
            (*calls, *bytes) = (*calls + weight.calls, *bytes + weight.bytes);
        }
        let (per_call, mut carried) = (self.samples() / self.total(), 0.0);
        let entries = merged.into_iter().map(|((label, name, kind), (calls, bytes))| {
            let exact: f64 = carried + calls * per_call;
            let samples = (exact + 0.5).floor();
            carried = exact - samples;
            let (name, kind) = (name.to_owned(), kind.map(str::to_owned));
            let (samples, bytes) = (samples as u64, (bytes / calls).round() as u64);
            (label, Call { name, kind, samples, bytes })
        });
        entries.filter(|(_, call)| call.samples > 0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sampled(name: &'static str, samples: u64, bytes: u64) -> Mix {
        let mut mix = Mix::default();
        (0..samples).for_each(|_| mix.add_sample(Key { name, kind: None, stack: None }, bytes));
        mix
    }

    #[test]
    fn shares_follow_the_calls_that_samples_stand_for() {
        let mut mix = sampled("stat", 900, 0);
        mix.add_scaled(&sampled("read", 50, 10), 9.0);
        mix.add_scaled(&sampled("read", 50, 30), 9.0);
        // 1,800 calls in all, and 900 + 100 × 81 = 9,000 as the sum of squares.
        assert_eq!(mix.samples(), 360.0);
        let found = Vec::from_iter(mix.calls().into_iter().map(|it| (it.samples, it.bytes)));
        assert_eq!((found, mix.reads_and_writes()), (vec![(180, 20), (180, 0)], 900.0));
    }
}
