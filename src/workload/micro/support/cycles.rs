//! The counter that cycles are read from. It ticks at a fixed rate, whatever the core's frequency.

pub use arch::Rate;
#[cfg(linux)]
pub use arch::ticks;

use crate::workload::Clock;

/// The cycle counter's name and rate. Finding the rate can take 10 ms.
pub fn clock() -> Option<Clock> {
    Rate::start().clock()
}

impl Rate {
    pub fn clock(&self) -> Option<Clock> {
        let hertz = self.hertz();
        (hertz.is_finite() && hertz > 0.0).then(|| Clock { name: arch::NAME.into(), hertz })
    }
}

#[cfg(target_arch = "x86_64")]
mod arch {
    use std::arch::asm;
    use std::time::{Duration, Instant};

    pub const NAME: &str = "time-stamp counter";

    /// Reads the counter after every earlier instruction has finished and before any later one
    /// starts.
    #[inline(always)]
    pub fn ticks() -> u64 {
        let (low, high): (u32, u32);
        // SAFETY: every x86-64 CPU has these instructions, and they write only the two outputs.
        unsafe {
            asm!("lfence", "rdtsc", "lfence", out("eax") low, out("edx") high, options(nostack))
        };
        u64::from(high) << 32 | u64::from(low)
    }

    /// Finds the counter's rate against the system's clock, while other work goes on.
    pub struct Rate(u64, Instant);

    impl Rate {
        const SPAN: Duration = Duration::from_millis(10);

        pub fn start() -> Self {
            let (ticks, now) = both_clocks();
            Self(ticks, now)
        }

        pub(super) fn hertz(&self) -> f64 {
            std::thread::sleep(Self::SPAN.saturating_sub(self.1.elapsed()));
            let (ticks, now) = both_clocks();
            ticks.wrapping_sub(self.0) as f64 / (now - self.1).as_secs_f64()
        }
    }

    /// Reads both clocks at the same moment. It keeps the quickest of several tries, since any one
    /// can be interrupted.
    fn both_clocks() -> (u64, Instant) {
        let read = || {
            let (before, now, after) = (ticks(), Instant::now(), ticks());
            (after.wrapping_sub(before), before.midpoint(after), now)
        };
        let (_, ticks, now) = (0..16).map(|_| read()).fold(read(), Ord::min);
        (ticks, now)
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    use std::arch::asm;

    pub const NAME: &str = "generic timer";

    /// Reads the counter after every earlier instruction has finished and before any later one
    /// starts.
    #[cfg(linux)]
    #[inline(always)]
    pub fn ticks() -> u64 {
        let ticks;
        // SAFETY: Linux lets user code read this register, and nothing else is written.
        unsafe { asm!("isb", "mrs {}, cntvct_el0", "isb", out(reg) ticks, options(nostack)) };
        ticks
    }

    /// The counter's rate, which a register holds.
    pub struct Rate(u64);

    impl Rate {
        pub fn start() -> Self {
            let hertz;
            // SAFETY: as for the counter itself.
            unsafe { asm!("mrs {}, cntfrq_el0", out(reg) hertz, options(nostack, nomem)) };
            Self(hertz)
        }

        pub(super) fn hertz(&self) -> f64 {
            self.0 as f64
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn the_rate_turns_ticks_into_seconds() {
        let hertz = clock().unwrap().hertz;
        let (outer, first, inner) = (Instant::now(), ticks(), Instant::now());
        std::thread::sleep(Duration::from_millis(30));
        let (least, last, most) = (inner.elapsed(), ticks(), outer.elapsed());
        let seconds = (last - first) as f64 / hertz;
        assert!(seconds > least.as_secs_f64() * 0.98 && seconds < most.as_secs_f64() * 1.02);
    }
}
