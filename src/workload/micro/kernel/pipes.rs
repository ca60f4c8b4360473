//! Two tasks that talk through pipes.

use std::io::{PipeReader, PipeWriter, Read, Write, pipe};
use std::time::Instant;

use anyhow::{Context as _, Result};

use crate::workload::micro::mechanisms::SWITCH;
use crate::workload::micro::support::memory::Block;
use crate::workload::micro::support::pair::{self, CPUS, Pair};
use crate::workload::micro::support::partner::{GONE, Partner};
use crate::workload::micro::support::repeat::{batches, repeat, repeat_many};
use crate::workload::micro::support::size;
use crate::workload::{Args, Builtin, Context, Kind, Param, Probe, Type, param, probe, time_loop};

const PARAMS: &[Param] = &[size(16 << 20, "512", "Bytes in a block"), CPUS];

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        name: "pipe-stream",
        summary: "One block from a writer process to a reader process",
        moved_by: SWITCH,
        params: PARAMS,
        check: pair::check,
        kind: Kind::Probe(stream),
    },
    Builtin {
        name: "pipe-pingpong",
        summary: "One block to another process and back, in strict turns",
        moved_by: SWITCH,
        params: PARAMS,
        check: pair::check,
        kind: Kind::Probe(pingpong),
    },
    probe(
        "context-switch",
        "One switch on one CPU, with the write and read that cause it",
        SWITCH,
        &[param(
            "between",
            Type::Choice(&["processes", "threads"]),
            "processes",
            "Whether the two tasks are `processes` or `threads`, which share their memory",
        )],
        switch,
    ),
];

fn stream(args: &Args, context: &Context) -> Result<Box<dyn Probe>> {
    let pair = Pair::pin(args, context)?;
    let (ours, mut theirs) = End::both(args.size("size")?)?;
    let (partner, mut ours) = Partner::start(pair.partner(), ours, move || {
        loop {
            let mut count = [0; 8];
            theirs.from.read_exact(&mut count)?;
            (0..u64::from_ne_bytes(count)).try_for_each(|_| theirs.receive())?;
            theirs.to.write_all(&[1])?;
        }
    })?;
    // A batch ends when the reader has received all of it, so that none of its work falls into
    // another configuration's slice.
    let probe = batches(move |count| {
        ours.to.write_all(&count.to_ne_bytes()).context(GONE)?;
        let started = Instant::now();
        time_loop(count, || ours.send())?;
        ours.from.read_exact(&mut [0]).context(GONE)?;
        Ok(started.elapsed())
    });
    pair.into_probe(probe.holding(partner))
}

fn pingpong(args: &Args, context: &Context) -> Result<Box<dyn Probe>> {
    let pair = Pair::pin(args, context)?;
    let (ours, theirs) = End::both(args.size("size")?)?;
    let (partner, mut ours) = Partner::start(pair.partner(), ours, || theirs.echo())?;
    pair.into_probe(repeat(move || ours.round_trip()).holding(partner))
}

fn switch(args: &Args, context: &Context) -> Result<Box<dyn Probe>> {
    let (ours, theirs) = End::both(1)?;
    let (partner, mut ours) = if args.text("between")? == "threads" {
        // The thread ends when our end of the pipe closes.
        std::thread::Builder::new().spawn(|| theirs.echo()).context("cannot start a thread")?;
        (None, ours)
    } else {
        Partner::start(None, ours, || theirs.echo()).map(|(partner, ours)| (Some(partner), ours))?
    };
    Pair::together(context).into_probe(repeat_many(2, move || ours.round_trip()).holding(partner))
}

/// One task's ends of two pipes, and its block.
struct End {
    from: PipeReader,
    to: PipeWriter,
    block: Block,
}

impl End {
    fn both(size: u64) -> Result<(Self, Self)> {
        let end = |from, to| Self { from, to, block: Block::new(size as usize) };
        let (there, back) = (pipe()?, pipe()?);
        Ok((end(back.0, there.1), end(there.0, back.1)))
    }

    #[inline(always)]
    fn send(&mut self) -> Result<()> {
        self.to.write_all(&self.block).context(GONE)
    }

    #[inline(always)]
    fn receive(&mut self) -> Result<()> {
        self.from.read_exact(&mut self.block).context(GONE)
    }

    #[inline(always)]
    fn round_trip(&mut self) -> Result<()> {
        self.send()?;
        self.receive()
    }

    fn echo(mut self) -> Result<()> {
        loop {
            self.receive()?;
            self.send()?;
        }
    }
}
