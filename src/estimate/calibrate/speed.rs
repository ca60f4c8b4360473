//! How fast a CPU runs, during the calibration and while a workload is watched.
//!
//! Published costs are in cycles, so the calibration needs the length of one. It also comes after
//! the watch, when the CPU may have another clock speed, a busier or an idler sibling thread, or be
//! a core of another kind. So the same short code is timed in both periods.

use std::arch::asm;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::stopwatch::{clock_read, nanoseconds_of};
use crate::estimate::Range;
use crate::launch::affinity;
use crate::state::usage::busy_ticks;
use crate::stats::median;

const SHORTEST_GAP: Duration = Duration::from_millis(20);
/// Samples grow rarer, to this many in the time gone by, so a long watch needs few more than a short one.
const SAMPLES: u32 = 10;
/// A call and its return in a loop take 4.6 cycles on Broadwell and 5.0 on Zen 4, by the XDP
/// project's timings.
const CYCLES_OF_A_CALL: f64 = 5.0;

/// The speed of a CPU at one time, in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    /// One cycle of the clock.
    pub cycle: f64,
    /// A function call and its return, which a busy sibling thread or an emulator also slows.
    pub call: f64,
}

impl Pace {
    pub fn now() -> Self {
        let overhead = clock_read();
        // A median leaves out a cold start, and a preemption.
        let of = |code: fn(), times: f64| {
            (median(&[(); 5].map(|()| nanoseconds_of(code) - overhead)) / times).max(1e-3)
        };
        Self { cycle: of(add_10_000_times, 1e4), call: of(call_1000_times, 1e3) }
    }

    /// How many times longer than its cycles the kernel's code takes: between as long as they say,
    /// and as slow as calls are.
    pub fn slowness(self) -> Range {
        Range::geometric(1.0, (self.call / self.cycle / CYCLES_OF_A_CALL).max(1.0))
    }

    /// By what factor a timing that was taken at this pace grows at the `other`. Microcode follows
    /// the clock, and ordinary code follows the calls.
    pub fn change_to(self, other: Self) -> Range {
        Range::geometric(other.cycle / self.cycle, other.call / self.call)
    }
}

/// Each addition waits for the last, and takes one cycle on every CPU.
fn add_10_000_times() {
    // SAFETY: it changes only its two registers and the flags, and ends.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("2:", ".rept 200", "add {0}, {0}", ".endr", "dec {1}; jnz 2b",
             inout(reg) 1_u64 => _, inout(reg) 50_u64 => _, options(nomem, nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("2:", ".rept 200", "add {0}, {0}, {0}", ".endr", "subs {1}, {1}, 1", "b.ne 2b",
             inout(reg) 1_u64 => _, inout(reg) 50_u64 => _, options(nomem, nostack));
    }
}

fn call_1000_times() {
    // SAFETY: each call returns at once, and the loop changes only the registers that it names.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(".p2align 6", "2: call 3f; dec {0}; jnz 2b; jmp 4f", ".p2align 6", "3: ret", "4:",
             inout(reg) 1000_u64 => _);
        #[cfg(target_arch = "aarch64")]
        asm!(".p2align 6", "2: bl 3f", "subs x0, x0, 1", "b.ne 2b", "b 4f", "3: ret", "4:",
             inout("x0") 1000_u64 => _, out("lr") _, options(nostack));
    }
}

/// Samples of the pace at which some work runs.
#[derive(Debug)]
pub struct Speed {
    started: Instant,
    sampled: Instant,
    busy: BTreeMap<usize, u64>,
    /// Each with how much work it stands for.
    samples: Vec<(Pace, f64)>,
}

impl Speed {
    pub fn starting_now() -> Self {
        let now = Instant::now();
        Self { started: now, sampled: now, busy: busy_ticks(), samples: Vec::new() }
    }

    /// The seconds since the last sample, if it is time for another.
    fn due(&mut self) -> Option<f64> {
        let gap = self.sampled.elapsed();
        (gap >= SHORTEST_GAP.max(self.started.elapsed() / SAMPLES)).then(|| {
            self.sampled += gap;
            gap.as_secs_f64()
        })
    }

    /// Samples this thread's CPU, for work that this thread does itself.
    pub fn sample_here(&mut self) {
        let sample = self.due().map(|seconds| (Pace::now(), seconds));
        self.samples.extend(sample);
    }

    /// Samples the busiest CPU, for other threads' work. An idle CPU would tell nothing of it.
    pub fn sample_busiest_cpu(&mut self) {
        if self.due().is_none() {
            return;
        }
        let before = std::mem::replace(&mut self.busy, busy_ticks());
        if let Some((ticks, cpu)) = busiest(&before, &self.busy, &affinity::allowed_cpus())
            && affinity::move_to(cpu).is_ok()
        {
            self.samples.push((Pace::now(), ticks as f64));
        }
    }

    /// The average pace of the work. More work gets done in the fast periods, so the mean is
    /// harmonic.
    pub fn mean(&self) -> Option<Pace> {
        let length: f64 = self.samples.iter().map(|(_, length)| length).sum();
        let mean = |of: fn(&Pace) -> f64| {
            length / self.samples.iter().map(|(pace, length)| length / of(pace)).sum::<f64>()
        };
        (length > 0.0).then(|| Pace { cycle: mean(|it| it.cycle), call: mean(|it| it.call) })
    }
}

/// The ticks and the number of the CPU that worked the most between two readings, if any worked.
fn busiest(
    before: &BTreeMap<usize, u64>,
    after: &BTreeMap<usize, u64>,
    allowed: &[usize],
) -> Option<(u64, usize)> {
    let worked = |cpu: &usize| Some((after.get(cpu)?.checked_sub(*before.get(cpu)?)?, *cpu));
    allowed.iter().filter_map(worked).max().filter(|(ticks, _)| *ticks > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_pace_weighs_each_period_by_the_work_done_in_it() {
        let mean = |samples: &[(f64, f64)]| {
            let sample = |&(call, length)| (Pace { cycle: 0.25, call }, length);
            Speed { samples: samples.iter().map(sample).collect(), ..Speed::starting_now() }.mean()
        };
        // As much work at 2 ns as at 8 ns, which took four times as long.
        assert_eq!(mean(&[(2.0, 1.0), (8.0, 4.0)]), Some(Pace { cycle: 0.25, call: 5.0 }));
        assert_eq!(mean(&[]), None);
    }

    #[test]
    fn a_busy_sibling_slows_timings_by_up_to_what_it_slows_calls() {
        let (quiet, busy) = (Pace { cycle: 0.25, call: 1.0 }, Pace { cycle: 0.25, call: 4.0 });
        assert_eq!(quiet.change_to(busy), Range::around(1.0, 2.0, 4.0));
        assert_eq!((quiet.slowness().high, busy.slowness().high), (1.0, 3.2));
    }

    #[test]
    fn the_busiest_cpu_is_one_that_is_allowed_online_and_not_idle() {
        let before = [(0, 900), (1, 10), (2, 10), (3, 10)].into();
        let after = [(0, 900), (1, 12), (2, 19), (4, 50)].into();
        assert_eq!(busiest(&before, &after, &[0, 1, 2, 3, 4]), Some((9, 2)));
        assert_eq!(busiest(&before, &after, &[0, 1]), Some((2, 1)));
        assert_eq!(busiest(&before, &after, &[0, 3]), None);
    }
}
