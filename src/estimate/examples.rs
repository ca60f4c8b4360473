//! A few kinds of work that people recognise, run here for a moment. Their calls are known, so
//! they need no privilege to count.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::calibrate::Speed;
use super::profile::{Activity, Call, Counts};
use super::watch::own_usage;
use crate::base::interrupt;
use crate::base::scratch::Scratch;
use crate::state::usage::Usage;

/// For each. The kernel's share of it is sampled at about a hundred ticks.
const LENGTH: Duration = Duration::from_millis(400);

type Operation = Box<dyn FnMut() -> Result<()>>;

pub struct Example {
    pub name: &'static str,
    /// The calls of one operation: the name, what it acts on, and how many.
    calls: &'static [(&'static str, Option<&'static str>, u64)],
    prepare: fn() -> Result<Operation>,
}

pub const EMPTY_CALL: &str = "an empty system call";
pub const PURE_COMPUTE: &str = "pure compute";
/// The example that is most like a server's work.
pub const TCP_REQUEST: &str = "a TCP request";

/// The examples that follow the empty call, which the calibration has timed already.
pub const EXAMPLES: [Example; 4] = [
    Example {
        name: "small file reads",
        calls: &[("openat", None, 1), ("read", Some("file"), 1), ("close", None, 1)],
        prepare: small_file,
    },
    Example {
        name: TCP_REQUEST,
        calls: &[("sendto", Some("tcp"), 2), ("recvfrom", Some("tcp"), 2)],
        prepare: tcp_request,
    },
    Example {
        name: "process start",
        // As strace shows them with glibc's loader.
        calls: &[
            ("vfork", None, 1),
            ("execve", None, 1),
            ("mmap", None, 9),
            ("munmap", None, 2),
            ("mprotect", None, 3),
            ("openat", None, 2),
            ("stat", None, 3),
            ("read", Some("file"), 3),
            ("close", None, 2),
            ("getpid", None, 9),
        ],
        prepare: process_start,
    },
    Example { name: PURE_COMPUTE, calls: &[], prepare: compute },
];

/// A million calls of `getppid`, each of which takes `seconds`.
pub fn empty_calls(seconds: f64) -> Activity {
    const COUNT: u64 = 1_000_000;
    let (seconds, syscalls) = (seconds * COUNT as f64, Some(COUNT));
    let counts =
        Counts { seconds, cpu_seconds: seconds, syscalls, counted_share: 1.0, ..Counts::default() };
    let call = Call { name: "getppid".into(), samples: COUNT, ..Call::default() };
    Activity { counts, calls: vec![call], ..Activity::default() }
}

/// Opens, reads and closes a file of 4 KiB that is in the page cache.
fn small_file() -> Result<Operation> {
    let (scratch, mut block) = (Scratch::new()?, [1; 4096]);
    let path = scratch.path().join("file");
    std::fs::write(&path, block)?;
    Ok(Box::new(move || {
        let _kept = &scratch;
        Ok(File::open(&path)?.read_exact(&mut block)?)
    }))
}

/// Both ends of a request and its reply, over loopback.
fn tcp_request() -> Result<Operation> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let patience = Duration::from_secs(2);
    let client = TcpStream::connect_timeout(&listener.local_addr()?, patience)?;
    let ends = [client, listener.accept()?.0];
    for end in &ends {
        end.set_nodelay(true)?;
        end.set_read_timeout(Some(patience))?;
    }
    let mut message = [1; 128];
    Ok(Box::new(move || {
        for (mut from, mut to) in [(&ends[0], &ends[1]), (&ends[1], &ends[0])] {
            from.write_all(&message)?;
            to.read_exact(&mut message)?;
        }
        Ok(())
    }))
}

fn process_start() -> Result<Operation> {
    let mut command = Command::new(which::which("true").context("there is no `true` to start")?);
    Ok(Box::new(move || Ok(command.status().map(drop)?)))
}

fn compute() -> Result<Operation> {
    let step = |value: u64, _| std::hint::black_box(value).rotate_left(5).wrapping_mul(31);
    Ok(Box::new(move || {
        std::hint::black_box((0..1000).fold(1, step));
        Ok(())
    }))
}

impl Example {
    /// What it did, and the CPU seconds of one operation.
    pub fn run(&self, speed: &mut Speed) -> Result<(Activity, f64)> {
        let mut operation = (self.prepare)()?;
        let used = || own_usage(libc::RUSAGE_SELF).plus(own_usage(libc::RUSAGE_CHILDREN));
        let (before, machine, started) = (used(), Usage::of_machine(), Instant::now());
        let (mut done, mut batch) = (0, 1);
        while started.elapsed() < LENGTH {
            interrupt::check()?;
            (0..batch).try_for_each(|_| operation())?;
            done += batch;
            speed.sample_here();
            // Batches grow, so that reading the clock costs next to nothing.
            batch = 1 + done / 20;
        }
        let (used, seconds) = (used().since(before), started.elapsed().as_secs_f64());
        let machine = Usage::of_machine().zip(machine).map(|(now, then)| now.since(then));
        let calls = self.calls.iter().map(|(name, kind, count)| Call {
            name: (*name).to_owned(),
            kind: kind.map(str::to_owned),
            samples: count * done,
            bytes: 0,
        });
        let calls: Vec<Call> = calls.collect();
        let syscalls = Some(calls.iter().map(|call| call.samples).sum());
        let counts = Counts { syscalls, ..Counts::of(seconds, used, machine) };
        Ok((Activity { counts, calls, ..Activity::default() }, used.cpu() / done as f64))
    }
}
