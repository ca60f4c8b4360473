//! The counter that cycles are read from. It ticks at a fixed rate, whatever the core's frequency.

use std::sync::OnceLock;

use crate::workload::Clock;

/// The counter's name and rate. The first call can take 10 ms.
pub fn clock() -> Option<Clock> {
    static HERTZ: OnceLock<f64> = OnceLock::new();
    let hertz = *HERTZ.get_or_init(arch::hertz);
    (hertz.is_finite() && hertz > 0.0).then(|| Clock { name: arch::NAME.into(), hertz })
}

#[cfg(target_arch = "x86_64")]
mod arch {
    use std::arch::asm;
    use std::time::{Duration, Instant};

    pub const NAME: &str = "time-stamp counter";

    /// The counter, after everything before it has finished and before anything after it starts.
    #[inline(always)]
    pub fn ticks() -> u64 {
        let (low, high): (u32, u32);
        // SAFETY: every x86-64 CPU has these instructions, and they write only the two outputs.
        unsafe {
            asm!("lfence", "rdtsc", "lfence", out("eax") low, out("edx") high, options(nostack))
        };
        u64::from(high) << 32 | u64::from(low)
    }

    pub fn hertz() -> f64 {
        let first = both_clocks();
        std::thread::sleep(Duration::from_millis(10));
        let last = both_clocks();
        last.0.wrapping_sub(first.0) as f64 / (last.1 - first.1).as_secs_f64()
    }

    /// One moment on both clocks: the tightest of some tries, since any one can be interrupted.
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

    /// The counter, after everything before it has finished and before anything after it starts.
    #[inline(always)]
    pub fn ticks() -> u64 {
        let ticks;
        // SAFETY: Linux and macOS let user code read this register, and nothing else is written.
        unsafe { asm!("isb", "mrs {}, cntvct_el0", "isb", out(reg) ticks, options(nostack)) };
        ticks
    }

    pub fn hertz() -> f64 {
        let hertz: u64;
        // SAFETY: as above.
        unsafe { asm!("mrs {}, cntfrq_el0", out(reg) hertz, options(nostack, nomem)) };
        hertz as f64
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn the_rate_turns_ticks_into_seconds() {
        let hertz = clock().unwrap().hertz;
        let (outer, first, inner) = (Instant::now(), arch::ticks(), Instant::now());
        std::thread::sleep(Duration::from_millis(30));
        let (least, last, most) = (inner.elapsed(), arch::ticks(), outer.elapsed());
        let seconds = (last - first) as f64 / hertz;
        assert!(seconds > least.as_secs_f64() * 0.98 && seconds < most.as_secs_f64() * 1.02);
    }
}
