//! Mapping memory, faulting it in and unmapping it.

use std::time::Instant;

use anyhow::Result;
use rustix::param::page_size;

use crate::workload::micro::mechanisms::KERNEL;
use crate::workload::micro::support::memory::Mapping;
use crate::workload::micro::support::repeat::rounds;
use crate::workload::micro::support::{scratch, size};
use crate::workload::{Args, Builtin, Context, Param, Probe, Type, param, probe, time_loop};

const SIZE: &[Param] = &[size(1 << 40, "4k", "Bytes in a mapping")];

pub const BUILTINS: &[Builtin] = &[
    probe("mmap", "Map a cached file, touching none of it", KERNEL, SIZE, map),
    probe("munmap", "Unmap a file whose pages have all been read", KERNEL, SIZE, unmap),
    probe(
        "page-fault",
        "The first write to a page, which enters the kernel by a fault",
        KERNEL,
        &[param(
            "backing",
            Type::Choice(&["anonymous", "file"]),
            "anonymous",
            "Whether the kernel clears an `anonymous` page, or copies one of a cached `file`",
        )],
        fault,
    ),
];

/// The operations in a round. They are enough that reading the clock takes little of the time, and
/// few enough to stay in the caches.
const ROUND: u64 = 64;

fn map(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    let size = args.size("size")? as usize;
    let file = scratch::file(size)?;
    let mut mapped = Vec::with_capacity(ROUND as usize);
    let probe = rounds(ROUND, move |count| {
        let took = time_loop(count, || Mapping::new(size, Some(&file)).map(|new| mapped.push(new)));
        mapped.clear();
        took
    });
    probe.fact("file system", Some(scratch::file_system())).ready()
}

fn unmap(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    let size = args.size("size")? as usize;
    let file = scratch::file(size)?;
    let mut mapped = Vec::with_capacity(ROUND as usize);
    let probe = rounds(((16 << 20) / size as u64).clamp(1, ROUND), move |count| {
        for _ in 0..count {
            mapped.push(Mapping::of_small_pages(size, Some(&file))?);
        }
        mapped.iter().for_each(Mapping::read_pages);
        let started = Instant::now();
        mapped.drain(..).try_for_each(Mapping::unmap)?;
        Ok(started.elapsed())
    });
    probe.fact("file system", Some(scratch::file_system())).ready()
}

fn fault(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    let from_file = args.text("backing")? == "file";
    let file = from_file.then(|| scratch::file(ROUND as usize * page_size())).transpose()?;
    let probe = rounds(ROUND, move |count| {
        let fresh = Mapping::of_small_pages(count as usize * page_size(), file.as_ref())?;
        let started = Instant::now();
        fresh.write_pages();
        Ok(started.elapsed())
    });
    probe.fact("file system", from_file.then(scratch::file_system)).ready()
}
