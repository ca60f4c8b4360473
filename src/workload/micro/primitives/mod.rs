//! The mitigations' own instruction sequences, run in user space beside the same code without them.
//!
//! Each loop is written out in assembly, so that no compiler can change or remove any of it.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::support::repeat::nanoseconds;
use crate::base::error::unavailable;
use crate::workload::{Builtin, Measured, Probe, probe};

macro_rules! entries {
    ($($name:literal, $moved_by:expr, $summary:literal;)*) => {
        &[$(probe($name, $summary, &$moved_by, &[], |_, _| open($name))),*]
    };
}

pub const BUILTINS: &[Builtin] = entries! {
    "retpoline", ["stibp"], "An indirect call through a retpoline, and a plain one (x86)";
    "lfence-call", ["stibp"], "An indirect call after LFENCE, and a plain one (x86)";
    "return-thunk", [], "A return through a shared thunk, and a plain one (x86)";
    "safe-ret", [], "A return forced to mispredict, and a plain one (x86)";
    "lfence", [], "The speculation barrier LFENCE (x86)";
    "index-mask", [], "A bounds-checked load with its index masked, and without";
    "verw", [], "VERW, which clears CPU buffers if the microcode says so (x86)";
    "rsb-fill", [], "Filling the return stack buffer with 32 calls (x86)";
    "bhb-clear", [], "The loop that clears the branch history";
    "store-forward", ["ssbd"], "A load behind a store whose address is late, and early";
    "gather", ["gds"], "An AVX2 gather of 8 words, and 8 scalar loads (x86)";
    "rdrand", ["srbds"], "RDRAND, which the SRBDS microcode serializes (x86)";
    "cpuid", ["l1d-flush", "verw-vm", "bhb-clear-vm", "pbrsb", "ibpb-vmexit"], "CPUID, which in a guest is one VM exit and entry (x86)";
    "dsb-isb", [], "The speculation barrier DSB NSH, ISB (arm64)";
    "sb", [], "The speculation barrier SB (arm64)";
    "ssbb", [], "The store bypass barrier SSBB (arm64)";
};

/// The primitives that exist for this architecture.
pub fn native() -> impl Iterator<Item = &'static str> {
    BUILTINS.iter().map(|entry| entry.name).filter(|name| arch::loops(name).is_some())
}

/// What the loops read and write, at the offsets that their assembly names.
#[repr(C, align(64))]
struct Data {
    /// At offset 0. These words are zero at the start of every loop.
    zeros: [u32; 16],
    /// At offset 64.
    scratch: [u32; 8],
    /// At offset 96. These are the indices in `ones` that a gather reads.
    indices: [u32; 8],
    /// At offset 128.
    ones: [u32; 32],
}

/// Repeats a sequence `count` times, at least once, and gives a tally that must equal `count`.
///
/// # Safety
/// The CPU must have the instructions that it uses.
type Loop = unsafe fn(count: u64, data: &mut Data) -> u32;

struct LoopPair {
    guarded: Loop,
    plain: Loop,
    /// The feature that this CPU would need and does not have.
    lacks: Option<&'static str>,
}

impl LoopPair {
    fn new(guarded: Loop, plain: Loop) -> Self {
        Self { guarded, plain, lacks: None }
    }

    fn needing(self, feature: &'static str, present: bool) -> Self {
        Self { lacks: (!present).then_some(feature), ..self }
    }
}

struct Primitive {
    loops: LoopPair,
    /// The plain loop's nanoseconds per operation, beside each slice.
    plain: Vec<f64>,
}

fn open(name: &str) -> Result<Box<dyn Probe>> {
    match arch::loops(name) {
        None => Err(unavailable(format!("{} has no such instructions", std::env::consts::ARCH))),
        Some(LoopPair { lacks: Some(feature), .. }) => {
            Err(unavailable(format!("this CPU does not offer {feature}")))
        }
        Some(loops) => Ok(Box::new(Primitive { loops, plain: Vec::new() })),
    }
}

impl Primitive {
    fn time(&self, sequence: Loop, count: u64) -> Result<Duration> {
        let indices = std::array::from_fn(|lane| 4 * lane as u32);
        let mut data = Data { zeros: [0; 16], scratch: [0; 8], indices, ones: [1; 32] };
        let started = Instant::now();
        // SAFETY: `open` has checked the CPU's features.
        let tally = unsafe { sequence(count, &mut data) };
        let took = started.elapsed();
        ensure!(tally == count as u32, "the sequence worked only {tally} times out of {count}");
        Ok(took)
    }
}

impl Probe for Primitive {
    fn run(&mut self, count: u64) -> Result<Duration> {
        if count == 0 {
            return Ok(Duration::ZERO);
        }
        // A few turns of a short loop would take less time than reading the clock does.
        let plain_count = count.max(20_000);
        let plain = self.time(self.loops.plain, plain_count)?;
        self.plain.push(plain.as_nanos() as f64 / plain_count as f64);
        self.time(self.loops.guarded, count)
    }

    fn warm_up(&mut self, count: u64) -> Result<Duration> {
        let kept = self.plain.len();
        self.run(count).inspect(|_| self.plain.truncate(kept))
    }

    fn finish(&mut self, slices: Vec<f64>) -> Result<Measured> {
        let plain = std::mem::take(&mut self.plain);
        let added = slices.iter().zip(&plain).map(|(guarded, plain)| guarded - plain).collect();
        let metrics = [("time", slices), ("plain", plain), ("added", added)];
        Ok(Measured::of(metrics.map(|(name, samples)| nanoseconds(name, samples)).into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_twins_of_every_primitive_do_all_their_work() {
        for name in native().filter(|name| arch::loops(name).unwrap().lacks.is_none()) {
            let mut probe = open(name).unwrap();
            for count in [1, 2, 1000] {
                probe.run(count).unwrap_or_else(|error| panic!("{name}: {error}"));
            }
        }
    }

    #[test]
    fn a_loop_that_skips_work_is_an_error() {
        let loops = LoopPair::new(|count, _| count as u32 - 1, |count, _| count as u32);
        assert!(Primitive { loops, plain: Vec::new() }.run(5).is_err());
    }

    #[test]
    fn what_is_added_is_paired_by_slice() {
        let loops = arch::loops("index-mask").unwrap();
        let mut probe = Primitive { loops, plain: vec![1.0, 4.0] };
        let metrics = probe.finish(vec![3.0, 3.5]).unwrap().metrics;
        let samples: Vec<_> = metrics.into_iter().map(|series| series.samples).collect();
        assert_eq!(samples, [[3.0, 3.5], [1.0, 4.0], [2.0, -0.5]]);
    }
}
