//! Watches a command, a process or the machine for a while.

use std::os::fd::{AsFd, OwnedFd};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::Signal;

use super::ledger::{self, Family, Tally};
use super::perf::Counters;
use super::{Activity, Attach, Counted};
use crate::base::error::usage;
use crate::base::units::rough_duration;
use crate::base::{interrupt, keeper};
use crate::launch::Launcher;
use crate::state::{ThreadState, process};

/// Often enough that the buffers of sampled calls do not fill.
const TICK: Duration = Duration::from_millis(25);
/// Reading `/proc` may take one part in this many of a CPU.
const THRIFT: u32 = 500;

#[derive(Debug, Clone)]
pub enum Subject {
    Command(Vec<String>),
    Process(u32),
    Machine,
}

#[derive(Debug)]
pub struct Watched {
    pub activity: Activity,
    /// The controls of the subject's main thread.
    pub thread: ThreadState,
    /// Whole sentences on what is missing from the figures.
    pub notes: Vec<String>,
    /// How the command ended, if that was not well.
    pub failure: Option<ExitStatus>,
}

/// Until the subject ends, `limit` is up, or the user interrupts.
pub fn watch(subject: &Subject, limit: Option<Duration>) -> Result<Watched> {
    match subject {
        Subject::Command(argv) => command(argv, limit),
        Subject::Process(id) => running(*id, limit),
        Subject::Machine => machine(limit),
    }
}

/// One watch in progress.
struct Watch {
    counters: Counters,
    machine: Option<Tally>,
    started: Instant,
    notes: Vec<String>,
}

impl Watch {
    fn start(counters: Counters) -> Self {
        Self { counters, machine: ledger::machine(), started: Instant::now(), notes: Vec::new() }
    }

    /// Gives whether `ended` came true before the limit and before any signal.
    fn wait(
        &mut self,
        limit: Option<Duration>,
        mut family: Option<(&mut Family, Option<OwnedFd>)>,
        mut ended: impl FnMut(Option<&Family>) -> bool,
    ) -> bool {
        let mut next_reading = self.started + TICK;
        loop {
            let now = Instant::now();
            let wake = limit.map_or(now + TICK, |limit| (self.started + limit).min(now + TICK));
            let exit = family.iter().filter_map(|(_, exit)| exit.as_ref().map(AsFd::as_fd));
            if interrupt::readable(&exit.collect::<Vec<_>>(), wake).is_err() {
                interrupt::clear();
                self.notes
                    .push("It was interrupted: the figures are of the time until then.".into());
                return false;
            }
            self.counters.drain();
            if ended(family.as_ref().map(|(family, _)| &**family)) {
                return true;
            } else if limit.is_some_and(|limit| self.started.elapsed() >= limit) {
                return false;
            }
            if let Some((family, _)) = family.as_mut().filter(|_| now >= next_reading) {
                let before = Instant::now();
                family.update();
                next_reading = now + (before.elapsed() * THRIFT).min(Duration::from_secs(5));
            }
        }
    }

    /// `used` is asked for once the counters have been read.
    fn finish(mut self, thread: ThreadState, used: impl FnOnce() -> Tally) -> Watched {
        let seconds = self.started.elapsed().as_secs_f64();
        let machine = ledger::machine().zip(self.machine).map(|(now, then)| now.since(then));
        let counted = self.counters.read();
        let activity = combine(seconds, &counted, used(), machine);
        self.notes.extend(counted.notes);
        Watched { activity, thread, notes: self.notes, failure: None }
    }
}

fn combine(seconds: f64, counted: &Counted, used: Tally, machine: Option<Tally>) -> Activity {
    let gross = counted.cpu_seconds.unwrap_or(used.cpu());
    let kernel = (used.cpu() > 0.0).then(|| gross * used.system / used.cpu());
    // The cost of counting is itself an estimate, so it may not take everything away.
    let overhead = counted.overhead_seconds.min(0.75 * gross);
    let share = |all: Tally| if all.cpu() > gross { gross / all.cpu() } else { 1.0 };
    Activity {
        seconds,
        cpu_seconds: gross - overhead,
        kernel_seconds: kernel
            .map(|kernel| (kernel - overhead).max(0.25 * kernel).min(gross - overhead)),
        syscalls: counted.syscalls,
        context_switches: counted.context_switches.or(Some(used.switches)),
        page_faults: counted.page_faults.or(Some(used.faults)),
        interrupts: machine.map(|all| (all.interrupts as f64 * share(all)).round() as u64),
        reads_and_writes: used.reads_and_writes,
        resident_bytes: Some(used.resident).filter(|bytes| *bytes > 0),
        calls: counted.calls.clone(),
    }
}

/// Becomes readable when the process ends, on Linux 5.3 and later.
fn exit_of(pid: u32) -> Option<OwnedFd> {
    #[cfg(target_os = "linux")]
    let exit = |pid| rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()).ok();
    #[cfg(not(target_os = "linux"))]
    let exit = |_| None;
    rustix::process::Pid::from_raw(i32::try_from(pid).ok()?).and_then(exit)
}

fn command(argv: &[String], limit: Option<Duration>) -> Result<Watched> {
    let (program, arguments) = argv.split_first().context("no command was given")?;
    let mut command = Command::new(program);
    // Standard output is for the result.
    command.args(arguments).stdin(Stdio::null()).stdout(std::io::stderr());
    // Started first, so that it is not counted.
    keeper::start()?;
    let counters = Counters::open(Attach::Children);
    let (with_switches, before) = (!counters.count_switches(), ledger::reaped());
    let mut watch = Watch::start(counters);
    let mut running = Launcher::default().spawn(&mut command, Signal::TERM)?;
    let (pid, thread) = (running.child.id(), running.inherited.clone());
    let mut family = Family::new(pid, with_switches);
    let mut status = None;
    let ended = watch.wait(limit, Some((&mut family, exit_of(pid))), |_| {
        status = running.child.try_wait().ok().flatten();
        status.is_some()
    });
    let mut watched = watch.finish(thread, || {
        if !ended && cfg!(target_os = "linux") {
            family.update();
            return family.tally;
        }
        drop(running);
        ledger::reaped().since(before)
    });
    watched.failure = status.filter(|status| !status.success());
    Ok(watched)
}

fn running(id: u32, limit: Option<Duration>) -> Result<Watched> {
    let pid = process::find_process(id)?;
    let threads = process::threads(pid);
    let ids: Vec<u32> = threads.iter().map(|thread| thread.tid).collect();
    if !Family::new(pid, false).alive() {
        return Err(usage(format!("process {pid} has already ended: give one that is running")));
    }
    let counters = Counters::open(Attach::Threads(&ids));
    let mut family = Family::new(pid, !counters.count_switches());
    family.update();
    let before = family.tally;
    let mut watch = Watch::start(counters);
    let foreign = rustix::process::Pid::from_raw(pid as i32)
        .is_some_and(|pid| rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::PERM));
    if foreign {
        watch.notes.push(format!(
            "Process {pid} belongs to someone else, so only what /proc shows to everybody is \
             sure to be counted: run as root for the rest."
        ));
    }
    if watch
        .wait(limit, Some((&mut family, exit_of(pid))), |family| !family.is_some_and(Family::alive))
    {
        let after = rough_duration(watch.started.elapsed().as_secs_f64());
        watch.notes.push(format!("Process {pid} exited after {after}: the figures end there."));
    }
    let thread = threads.into_iter().next().map(|main| main.state).unwrap_or_default();
    Ok(watch.finish(thread, || {
        family.update();
        family.tally.since(before)
    }))
}

fn machine(limit: Option<Duration>) -> Result<Watched> {
    let mut watch = Watch::start(Counters::open(Attach::Machine));
    let before = watch.machine.ok_or_else(|| usage("--system needs Linux's /proc"))?;
    watch.wait(limit, None, |_| false);
    let used = || ledger::machine().unwrap_or(before).since(before);
    Ok(watch.finish(ThreadState::default(), used))
}
