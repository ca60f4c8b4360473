//! Times the running kernel: an empty system call, a fault, a context switch, its thunks, and what
//! an entry costs the code after it. It needs no privilege, and changes nothing outside its process.
//!
//! It runs in a process of its own, which has one thread and stays on one CPU. All the operations
//! take turns, so that a change in the machine's speed falls on all of them alike.

mod aftermath;
mod speed;
mod stopwatch;
#[cfg(linux)]
mod thunks;

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use crate::launch::{Launcher, Switches, affinity};
use crate::rpc::{Client, Server};
use crate::state::State;
use crate::state::catalog::pricing::Figure;
use crate::state::syscall_path::{OtherWork, tickless_cpus};
pub use aftermath::Aftermath;
use aftermath::Piece;
pub use speed::{Pace, Speed};
use stopwatch::Stopwatch;
pub use stopwatch::Timing;

/// The hidden verb that runs [`serve`].
pub const VERB: &str = "__calibrate";

const BUDGET: Duration = Duration::from_millis(500);
const FEWEST_ROUNDS: usize = 15;

/// The figures whose instructions user space can run too, each with the probe that times them.
pub const SEQUENCES: [(Figure, &str); 8] = [
    (Figure::Retpoline, "retpoline"),
    (Figure::FencedCall, "lfence-call"),
    (Figure::ReturnThunk, "return-thunk"),
    (Figure::SafeRet, "safe-ret"),
    (Figure::Fence, "lfence"),
    (Figure::Verw, "verw"),
    (Figure::RsbFill, "rsb-fill"),
    (Figure::BhbLoop, "bhb-clear"),
];

/// All that was timed on one machine. A profile stores it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Timings {
    /// The nanoseconds of `getppid`.
    pub empty_call: Option<f64>,
    /// What each of [`SEQUENCES`] adds in user space, by the name of its probe.
    pub sequences: BTreeMap<String, Timing>,
    /// A profile of the first release lacks these, and so does a machine that is known from a dump.
    pub kernel: Option<KernelTimings>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KernelTimings {
    pub pace: Pace,
    /// The pace at which the profiled work ran.
    pub pace_of_work: Option<Pace>,
    pub empty_call_error: f64,
    /// The nanoseconds from making a system call until its own code runs.
    pub way_in: f64,
    pub fault: Timing,
    /// A write to a pipe and a read from it, with no context switch.
    pub pipe: Timing,
    /// The same between two processes, with the switch.
    pub pipe_switch: Timing,
    /// What IBPB adds to that, where a thread may ask for it.
    pub barrier: Option<Timing>,
    /// A function call with its return, and an indirect call with its return: see `thunks.rs`.
    pub calls: Option<[Timing; 2]>,
    pub aftermath: Aftermath,
    pub other_work: Vec<OtherWork>,
    /// The seccomp filters that spectax itself ran under.
    pub filters: u32,
}

impl Timings {
    pub fn take() -> Result<Self> {
        let mut command = crate::base::dirs::own_command()?;
        command.arg(VERB);
        let mut child =
            Client::spawn("the calibration", &Launcher::default(), command, Signal::KILL)?;
        child.receive(Duration::from_secs(300)).context("cannot time this machine's system calls")
    }

    /// The same timings, for work that ran at this speed.
    pub fn for_work(mut self, speed: &Speed) -> Self {
        self.kernel.iter_mut().for_each(|kernel| kernel.pace_of_work = speed.mean());
        self
    }
}

pub fn serve() -> Result<()> {
    Server::on_stdio()?.send(&measure()?)
}

/// The timings of every round so far, by name.
#[derive(Default)]
struct Rounds(BTreeMap<(&'static str, usize), Vec<f64>>);

impl Rounds {
    fn add(&mut self, name: &'static str, index: usize, nanoseconds: f64) {
        self.0.entry((name, index)).or_default().push(nanoseconds);
    }

    fn timing(&mut self, name: &'static str, index: usize) -> Option<Timing> {
        self.0.remove(&(name, index)).map(Timing::of)
    }
}

fn measure() -> Result<Timings> {
    let (cpu, state) = (settle(), State::observe());
    let [mut call, mut fault, mut switch] = [
        Stopwatch::of_probe("getppid")?,
        Stopwatch::of_probe("page-fault")?,
        Stopwatch::of_probe("context-switch")?,
    ];
    let (mut pipe, mut pieces) = (pipe_to_itself()?, aftermath::pieces()?);
    // An architecture has only some of them.
    let open =
        |(_, name): &(_, &'static str)| Some((*name, Stopwatch::of_probe(name).ok()?, Vec::new()));
    let mut sequences: Vec<_> = SEQUENCES.iter().filter_map(open).collect();
    #[cfg(linux)]
    let mut lists = thunks::lists()?;
    let restrict = |on| Switches::of("indirect-branch", on).apply();
    let may_restrict = state.thread.indirect_branch.as_deref() == Some("conditional enabled");

    let (mut rounds, mut done, started) = (Rounds::default(), 0, Instant::now());
    while done < FEWEST_ROUNDS || started.elapsed() < BUDGET {
        let Pace { cycle, call: function } = Pace::now();
        rounds.add("pace", 0, cycle);
        rounds.add("pace", 1, function);
        for (index, [alone, with_call]) in pieces.iter_mut().enumerate() {
            // Other code has just run, and a large piece takes several runs to get warm again. What
            // is left of that trend cancels, since it is timed alone both before and after.
            alone.round()?;
            let [before, with_call, after] = [alone.round()?, with_call.round()?, alone.round()?];
            let (alone, empty) = (before.midpoint(after), call.round()?);
            rounds.add("call", 0, empty);
            rounds.add("alone", index, alone);
            rounds.add("added", index, with_call - alone - empty);
        }
        #[cfg(linux)]
        {
            let [none, closed, open] = lists.each_mut().map(Stopwatch::round);
            let (none, closed, open) = (none?, closed?, open?);
            rounds.add("calls", 0, (closed - none) / thunks::ENTRIES as f64);
            rounds.add("calls", 1, (open - closed) / thunks::ENTRIES as f64);
            rounds.add("way in", 0, way_in());
        }
        for (_, stopwatch, times) in &mut sequences {
            times.push(stopwatch.round()?);
        }
        rounds.add("fault", 0, fault.round()?);
        rounds.add("pipe", 0, pipe.round()?);
        let plain = switch.round()?;
        rounds.add("switch", 0, plain);
        if may_restrict && restrict(true).is_ok() {
            rounds.add("barrier", 0, switch.round()? - plain);
            restrict(false)?;
        }
        done += 1;
    }

    let added = |(name, stopwatch, times): (&str, Stopwatch, _)| {
        Ok((name.to_owned(), Timing::of(stopwatch.added(times)?)))
    };
    let sequences = sequences.into_iter().map(added).collect::<Result<_>>()?;
    let (barrier, calls) =
        (rounds.timing("barrier", 0), rounds.timing("calls", 0).zip(rounds.timing("calls", 1)));
    let mut timing = |name, index| rounds.timing(name, index).unwrap_or_default();
    let piece =
        |index| Piece { alone: timing("alone", index).nanoseconds, added: timing("added", index) };
    let mut code: Vec<Piece> = (0..pieces.len()).map(piece).collect();
    let (walk, call) = (code.pop().context("no code was timed")?, timing("call", 0));
    let kernel = KernelTimings {
        pace: Pace { cycle: timing("pace", 0).nanoseconds, call: timing("pace", 1).nanoseconds },
        pace_of_work: None,
        empty_call_error: call.error,
        way_in: timing("way in", 0).nanoseconds,
        fault: timing("fault", 0),
        pipe: timing("pipe", 0),
        pipe_switch: timing("switch", 0),
        barrier,
        calls: calls.map(Into::into),
        aftermath: Aftermath { code, walk },
        other_work: OtherWork::find(&state, cpu),
        filters: state.thread.filters(),
    };
    Ok(Timings { empty_call: Some(call.nanoseconds), sequences, kernel: Some(kernel) })
}

/// Pins this process to the CPU that it is on, or to one outside `nohz_full` if there is any.
fn settle() -> Option<usize> {
    let (tickless, here) = (tickless_cpus(), affinity::current_cpu());
    let mut candidates = here.into_iter().chain(affinity::allowed_cpus());
    let cpu = candidates.find(|cpu| !tickless.contains(&(*cpu as u32))).or(here)?;
    affinity::pin(cpu).map_or(here, |()| Some(cpu))
}

fn pipe_to_itself() -> Result<Stopwatch> {
    let (mut reader, mut writer) = std::io::pipe()?;
    Stopwatch::of(move || {
        writer.write_all(&[1])?;
        Ok(reader.read_exact(&mut [0])?)
    })
}

/// The nanoseconds between a reading of the clock in user space and one in a system call.
#[cfg(linux)]
fn way_in() -> f64 {
    let once = |()| {
        let mut inside = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        let outside = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
        // SAFETY: it writes only to `inside`. The C library's function would not enter the kernel.
        unsafe { libc::syscall(libc::SYS_clock_gettime, libc::CLOCK_MONOTONIC, &raw mut inside) };
        ((inside.tv_sec - outside.tv_sec) * 1_000_000_000 + inside.tv_nsec - outside.tv_nsec) as f64
    };
    crate::stats::median(&[(); 5].map(once))
}
