//! The counters themselves: a perf event, or a register behind the MSR device.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;

use anyhow::{Context as _, Result};
use perf_event::events::{Event, Hardware, Software};

use crate::base::error::unavailable;
use crate::workload::{Args, Context};

pub enum Counter {
    Nothing,
    PerfRead(perf_event::Counter),
    /// Resets a perf event to zero, which is the only write that perf offers.
    PerfReset(perf_event::Counter),
    MsrRead(Register),
    MsrWrite(Register),
}

impl Counter {
    /// The counter for the calling thread, and what it counts.
    pub fn open(args: &Args, context: &Context) -> Result<(Self, String)> {
        let write = match args.text("access")? {
            "none" => return Ok((Self::Nothing, "none".into())),
            access => access == "write",
        };
        if args.text("source")? == "perf" {
            let (counter, name) = perf()?;
            return Ok((
                if write { Self::PerfReset(counter) } else { Self::PerfRead(counter) },
                name,
            ));
        }
        if write && !context.consent {
            return Err(unavailable(
                "writing an MSR needs --yes: it puts back the value just read from an idle \
                 counter, and Linux marks itself tainted until the next boot",
            ));
        }
        let register = Register::open(rustix::thread::sched_getcpu(), write)?;
        let name = format!("MSR {:#x}", register.number);
        Ok((if write { Self::MsrWrite(register) } else { Self::MsrRead(register) }, name))
    }

    pub fn needs_preparing(&self) -> bool {
        matches!(self, Self::MsrWrite(_))
    }

    /// Fetches the value that a write will put back. It is called before each access, and is not
    /// timed.
    #[inline(always)]
    pub fn prepare(&mut self) -> Result<()> {
        match self {
            Self::MsrWrite(register) => register.read(),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    pub fn access(&mut self) -> Result<()> {
        match self {
            Self::Nothing => Ok(()),
            Self::PerfRead(counter) => counter.read().map(drop).context("cannot read the event"),
            Self::PerfReset(counter) => counter.reset().context("cannot reset the event"),
            Self::MsrRead(register) => register.read(),
            Self::MsrWrite(register) => register.put_back(),
        }
    }
}

fn perf() -> Result<(perf_event::Counter, String)> {
    let open = |event: Event, name: &str| {
        let mut counter = perf_event::Builder::new().kind(event).build()?;
        counter.enable().map(|()| (counter, name.to_owned()))
    };
    open(Hardware::INSTRUCTIONS.into(), "instructions (hardware)")
        // QEMU's arm64 CPUs count cycles, but instructions only if it runs with `-icount`.
        .or_else(|_| open(Hardware::CPU_CYCLES.into(), "cycles (hardware)"))
        .or_else(|_| open(Software::TASK_CLOCK.into(), "task-clock (software)"))
        .map_err(|error| {
            unavailable(format!(
                "cannot open a perf event: {error}; see kernel.perf_event_paranoid"
            ))
        })
}

/// A general-purpose performance counter of one CPU.
pub struct Register {
    device: File,
    number: u64,
    /// The value just read, until it is put back.
    value: Option<[u8; 8]>,
}

impl Register {
    /// The bit of an event selector that makes its counter count.
    const ENABLED: u64 = 1 << 22;

    fn open(cpu: usize, write: bool) -> Result<Self> {
        let (first_selector, first_counter) = first_registers()?;
        let path = format!("/dev/cpu/{cpu}/msr");
        let device = File::options().read(true).write(write).open(&path).map_err(|error| {
            unavailable(match error.kind() {
                ErrorKind::NotFound => format!("there is no {path}: `modprobe msr` makes it"),
                _ => format!("cannot open {path}: {error}; it needs root"),
            })
        })?;
        let idle = |index: &u64| {
            let mut selector = [0; 8];
            device.read_exact_at(&mut selector, first_selector + index).is_ok()
                && u64::from_ne_bytes(selector) & Self::ENABLED == 0
        };
        // Putting an old value back into a running counter would falsify somebody's count.
        let index = (0..4).rev().find(idle).or((!write).then_some(0));
        let index = index.ok_or_else(|| unavailable("no counter register is idle"))?;
        let mut register = Self { device, number: first_counter + index, value: None };
        let tried = register.read().and_then(|()| if write { register.put_back() } else { Ok(()) });
        tried
            .map_err(|error| unavailable(format!("the kernel or hypervisor refuses: {error:#}")))?;
        Ok(register)
    }

    #[inline(always)]
    fn read(&mut self) -> Result<()> {
        let mut value = [0; 8];
        self.device.read_exact_at(&mut value, self.number).context("cannot read the MSR")?;
        self.value = Some(value);
        Ok(())
    }

    #[inline(always)]
    fn put_back(&mut self) -> Result<()> {
        let value = self.value.take().context("no value was read to put back")?;
        self.device.write_all_at(&value, self.number).context("cannot write the MSR")
    }
}

/// The numbers of the first event selector and of its counter.
fn first_registers() -> Result<(u64, u64)> {
    #[cfg(target_arch = "x86_64")]
    {
        let id = std::arch::x86_64::__cpuid(0);
        match [id.ebx, id.edx, id.ecx].map(u32::to_le_bytes).as_flattened() {
            b"GenuineIntel" => return Ok((0x186, 0xc1)),
            b"AuthenticAMD" | b"HygonGenuine" => return Ok((0xc001_0000, 0xc001_0004)),
            _ => {}
        }
    }
    Err(unavailable("counter MSRs are known only for Intel and AMD processors"))
}
