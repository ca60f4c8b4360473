//! A system call, then a walk over memory: what entering the kernel costs the code that follows.
//!
//! Without PCID, each switch of page tables empties the TLB, and the walk pays to fill it again.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::support::memory::{self, Mapping};
use super::support::repeat::nanoseconds;
use super::support::size;
use crate::base::error::{unavailable, usage};
use crate::workload::{
    Args, Better, Builtin, Context, Kind, Measured, Probe, Series, Type, param, time_loop,
};

pub const BUILTINS: &[Builtin] = &[Builtin {
    name: "working-set",
    summary: "A system call, then strided reads that need the TLB again",
    moved_by: &["pti"],
    params: &[
        size(1 << 40, "1M", "Bytes in the working set"),
        param(
            "reads",
            Type::Count(0, 100_000_000),
            "256",
            "Reads after each call, which set the call rate",
        ),
        param(
            "stride",
            Type::Size(1, 1 << 40),
            "4160",
            "Bytes from one read to the next; the default is a page and a cache line",
        ),
        param("huge", Type::Flag, "off", "Put the set in transparent huge pages"),
    ],
    check,
    kind: Kind::Probe(open),
}];

fn check(args: &Args) -> Result<()> {
    if args.size("stride")? > args.size("size")? {
        let (stride, size) = (args.text("stride")?, args.text("size")?);
        return Err(usage(format!("stride={stride} is longer than size={size}: shorten it")));
    }
    Ok(())
}

struct Walk {
    _memory: Mapping,
    start: *const u8,
    size: usize,
    stride: usize,
    reads: u64,
    offset: usize,
}

fn open(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    check(args)?;
    let (size, stride) = (args.size("size")? as usize, args.size("stride")? as usize);
    let (memory, start) = if args.flag("huge")? { huge_pages(size) } else { small_pages(size) }?;
    let reads = args.count("reads")?;
    Ok(Box::new(Walk { _memory: memory, start, size, stride, reads, offset: 0 }))
}

fn small_pages(size: usize) -> Result<(Mapping, *const u8)> {
    memory::check_free(size as u64)?;
    let memory = Mapping::of_small_pages(size, None)?;
    memory.write_pages();
    let start = memory.start();
    Ok((memory, start))
}

/// Maps memory in transparent huge pages. The kernel may ignore the advice, so this counts the huge
/// pages that it gave.
#[cfg(linux)]
fn huge_pages(size: usize) -> Result<(Mapping, *const u8)> {
    use crate::state::memory::{huge_page_size, own_huge_pages};
    let none =
        || unavailable("the kernel gave no huge pages: see /sys/kernel/mm/transparent_hugepage");
    let held = || own_huge_pages().unwrap_or(0);
    let (page, before) = (huge_page_size().ok_or_else(none)?.get(), held());
    let length = size.next_multiple_of(page);
    memory::check_free(length as u64)?;
    let memory = Mapping::new(length + page, None)?;
    memory.advise(rustix::mm::Advice::LinuxHugepage).map_err(|_| none())?;
    let start = memory.start().map_addr(|address| address.next_multiple_of(page));
    for offset in (0..length).step_by(page) {
        // SAFETY: aligning moved `start` by less than the spare page.
        unsafe { start.add(offset).write_volatile(0) };
    }
    if held().saturating_sub(before) < length as u64 {
        return Err(none());
    }
    Ok((memory, start))
}

#[cfg(not(linux))]
fn huge_pages(_size: usize) -> Result<(Mapping, *const u8)> {
    Err(unavailable("transparent huge pages need Linux"))
}

impl Probe for Walk {
    fn run(&mut self, count: u64) -> Result<Duration> {
        let Self { start, size, stride, reads, mut offset, .. } = *self;
        let took = time_loop(count, || {
            // SAFETY: it takes no arguments.
            ensure!(unsafe { libc::getppid() } >= 0, "`getppid` failed");
            for _ in 0..reads {
                // SAFETY: every byte is zero and `stride <= size`, so `offset` stays below `size`.
                let zero = unsafe { start.add(offset).read_volatile() };
                // Each address depends on the last read, so that misses cannot overlap.
                offset += stride + usize::from(zero);
                if offset >= size {
                    offset -= size;
                }
            }
            Ok(())
        });
        self.offset = offset;
        took
    }

    fn finish(&mut self, slices: Vec<f64>) -> Result<Measured> {
        let rates = slices.iter().filter(|time| **time > 0.0).map(|time| 1e9 / time).collect();
        let rate = Series::new("rate", "calls/s", Better::Higher, rates);
        Ok(Measured::of(vec![nanoseconds("time", slices), rate]))
    }
}
