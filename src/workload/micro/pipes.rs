//! Two processes that talk through pipes.

use std::io::{Read, Write, pipe};
use std::time::Instant;

use anyhow::{Context as _, Result};

use super::pair::{self, CPUS, Pair};
use super::partner::Partner;
use super::repeat::{batches, repeat};
use crate::workload::{Args, Context, Entry, Kind, Param, Probe, Type, time_loop};

const PARAMS: &[Param] = &[
    Param { name: "size", kind: Type::Size(1, 16 << 20), default: "512", help: "Bytes in a block" },
    CPUS,
];

pub const ENTRIES: &[Entry] = &[
    Entry {
        name: "pipe-stream",
        summary: "One block from a writer process to a reader process",
        moved_by: &["pti"],
        params: PARAMS,
        check: pair::check,
        kind: Kind::Probe(stream),
    },
    Entry {
        name: "pipe-pingpong",
        summary: "One block to another process and back, in strict turns",
        moved_by: &["pti"],
        params: PARAMS,
        check: pair::check,
        kind: Kind::Probe(pingpong),
    },
];

const GONE: &str = "the partner process stopped answering";

fn stream(args: &Args, context: &Context) -> Result<Box<dyn Probe>> {
    let pair = Pair::take(args, context)?;
    let block = vec![1; args.size("size")? as usize];
    let mut received = block.clone();
    let ((mut source, sink), (done, mut tell_done)) = (pipe()?, pipe()?);
    let (partner, (mut sink, mut done)) =
        Partner::start(pair.partner(), (sink, done), move || {
            loop {
                let mut count = [0; 8];
                source.read_exact(&mut count)?;
                (0..u64::from_ne_bytes(count))
                    .try_for_each(|_| source.read_exact(&mut received))?;
                tell_done.write_all(&[1])?;
            }
        })?;
    // A batch ends when the reader has it all, so that none of its work falls into another's slice.
    let probe = batches(move |count| {
        let _alive = &partner;
        sink.write_all(&count.to_ne_bytes()).context(GONE)?;
        let started = Instant::now();
        time_loop(count, || sink.write_all(&block)).context(GONE)?;
        done.read_exact(&mut [0]).context(GONE)?;
        Ok(started.elapsed())
    });
    probe.fact("cpus", pair.fact()).warning(pair.warning()).ready()
}

fn pingpong(args: &Args, context: &Context) -> Result<Box<dyn Probe>> {
    let pair = Pair::take(args, context)?;
    let mut block = vec![1; args.size("size")? as usize];
    let mut echo = block.clone();
    let ((mut pinged, ping), (ponged, mut pong)) = (pipe()?, pipe()?);
    let (partner, (mut ping, mut ponged)) =
        Partner::start(pair.partner(), (ping, ponged), move || {
            loop {
                pinged.read_exact(&mut echo)?;
                pong.write_all(&echo)?;
            }
        })?;
    let probe = repeat(move || {
        let _alive = &partner;
        ping.write_all(&block).and_then(|()| ponged.read_exact(&mut block)).context(GONE)
    });
    probe.fact("cpus", pair.fact()).warning(pair.warning()).ready()
}
