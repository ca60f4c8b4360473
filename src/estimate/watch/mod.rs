//! Counts what a running workload asks of the kernel, and changes nothing about it.

mod counted;
mod groups;
mod guests;
#[cfg(target_os = "linux")]
mod perf;
#[cfg(not(target_os = "linux"))]
#[path = "no_perf.rs"]
mod perf;
mod request;
mod samples;
mod scale;
mod windows;

use std::os::fd::{AsFd, OwnedFd};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::Signal;

use super::calibrate::Speed;
use super::profile::Activity;
use crate::base::error::usage;
use crate::base::units::rough_duration;
use crate::base::{interrupt, reaper};
use crate::launch::{Launcher, ResourceUsage, exit_of};
use crate::state::cgroup::Hierarchies;
use crate::state::usage::{Io, Usage, is_running};
use crate::state::{ThreadState, process};
use counted::Attach;
use groups::{Accounts, Grouping};
use guests::Guests;
use perf::CodeSampler;
pub use request::{By, Request, Subject};
use scale::Observed;
use windows::{Pausing, Windows};

/// Often enough that the buffers of sampled calls do not fill.
const TICK: Duration = Duration::from_millis(25);
/// In a pause. An exit wakes the watch at once, except before Linux 5.3.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);
/// Reading `/proc` may take one part in this many of a CPU.
const PROC_BUDGET: u32 = 1000;

#[derive(Debug)]
pub struct Watched {
    pub activity: Activity,
    /// The controls of the subject's main thread.
    pub thread: ThreadState,
    /// The name, figures and controls of each cgroup or process, where a ranking was asked for.
    pub parts: Vec<(String, Activity, ThreadState)>,
    pub speed: Speed,
    /// Whole sentences on what is missing from the figures.
    pub notes: Vec<String>,
    /// How the command ended, if that was not well.
    pub failure: Option<ExitStatus>,
}

/// Until the subject ends, `limit` is up, or the user interrupts. `exact` counts every system
/// call, whatever that costs the subject. A command's code is always sampled, and any other's with
/// `sample`.
pub fn watch(request: Request, sample: bool) -> Result<Watched> {
    let Request { subject, by, limit, exact, .. } = request;
    let or_never = |pausing| if exact { Pausing::Never } else { pausing };
    let pausing = or_never(Pausing::ToSpareIt);
    match subject {
        Subject::Command(argv) => command(&argv, limit, or_never(Pausing::ToKeepItsTime)),
        Subject::Processes(ids) => match ids[..] {
            [id] => running(id, limit, pausing, sample),
            _ => Err(usage("several processes cannot be watched together yet: give one --pid")),
        },
        Subject::Machine if by == Some(By::Cgroup) => {
            machine(Grouping::EveryCgroup(Hierarchies::mounted()?), limit, pausing, sample)
        }
        Subject::Machine => machine(Grouping::None, limit, pausing, sample),
        Subject::Cgroup(cgroup) => {
            let mut watched = machine(Grouping::Cgroup(cgroup), limit, pausing, sample)?;
            let (_, activity, thread) = watched.parts.pop().context("the cgroup was lost")?;
            let activity = Activity { code: watched.activity.code, ..activity };
            Ok(Watched { activity, thread, ..watched })
        }
    }
}

/// One watch in progress.
struct Watch {
    windows: Windows,
    accounts: Accounts,
    code: Option<CodeSampler>,
    guests: Guests,
    speed: Speed,
    machine: Option<Usage>,
    started: Instant,
    notes: Vec<String>,
}

impl Watch {
    fn start(windows: Windows, accounts: Accounts, code: Option<CodeSampler>) -> Self {
        let (guests, speed) = (Guests::starting_now(), Speed::starting_now());
        let (machine, started) = (Usage::of_machine(), Instant::now());
        Self { windows, accounts, code, guests, speed, machine, started, notes: Vec::new() }
    }

    /// Gives whether `ended` came true before the limit and before any signal.
    fn wait(
        &mut self,
        limit: Option<Duration>,
        exit: Option<OwnedFd>,
        mut ended: impl FnMut() -> bool,
    ) -> bool {
        let exit: Vec<_> = exit.iter().map(AsFd::as_fd).collect();
        let mut next_reading = self.started + 4 * TICK;
        loop {
            let now = Instant::now();
            let tick = self.windows.paused_until().unwrap_or(now + TICK).min(now + LONGEST_SLEEP);
            let wake = limit.map_or(tick, |limit| (self.started + limit).min(tick));
            if interrupt::readable(&exit, wake).is_err() {
                interrupt::clear();
                self.notes
                    .push("It was interrupted: the figures are of the time until then.".into());
                return false;
            } else if ended() {
                return true;
            } else if limit.is_some_and(|limit| self.started.elapsed() >= limit) {
                return false;
            }
            self.windows.tick(&self.accounts.grouping);
            self.code.iter_mut().for_each(|code| code.tick(&self.accounts.grouping));
            self.guests.tick(&self.accounts.grouping);
            self.speed.sample_busiest_cpu();
            if Instant::now() >= next_reading {
                let before = Instant::now();
                self.accounts.update();
                next_reading =
                    before + (before.elapsed() * PROC_BUDGET).min(Duration::from_secs(10));
            }
        }
    }

    /// `used` gives the subject's totals, once the counters have been read.
    fn finish(mut self, thread: ThreadState, used: impl FnOnce(&Accounts) -> Usage) -> Watched {
        let seconds = self.started.elapsed().as_secs_f64();
        let machine = Usage::of_machine().zip(self.machine).map(|(now, then)| now.since(then));
        let own = self.code.as_ref().map_or(0, CodeSampler::interrupts);
        let machine =
            machine.map(|all| Usage { interrupts: all.interrupts.saturating_sub(own), ..all });
        self.guests.update(&self.accounts.grouping);
        let (counted, whole) = self.windows.read(&self.accounts.grouping);
        self.accounts.update();
        self.notes.extend(counted.notes.iter().cloned());
        let (observed, samples) =
            (Observed { seconds, counted, whole, machine }, &self.windows.samples);
        self.code.iter_mut().for_each(|code| code.tick(&self.accounts.grouping));
        let mut activity = observed.activity(&samples.all, used(&self.accounts));
        activity.code = self.code.map(|code| code.samples);
        activity.counts.vm_exits = self.guests.all();
        let of_machine = machine.filter(|_| matches!(self.accounts.grouping, Grouping::None));
        let mut totals = self.accounts.used().map(|(_, used)| used).chain(of_machine);
        let uncounted = totals.any(|used| used.guest > 0.0) && !activity.counts.runs_guests();
        let on_guests = uncounted.then_some(guests::UNCOUNTED).or(self.guests.note());
        self.notes.extend(on_guests.map(str::to_owned));
        let cgroups = self.accounts.used().filter_map(|(group, used)| {
            let mix = samples.by_group.get(group).cloned().unwrap_or_default();
            let thread = self.accounts.busiest(group).and_then(ThreadState::of).unwrap_or_default();
            let mut part = observed.part(&activity, &mix, used);
            part.counts.vm_exits = self.guests.of(group);
            Some((group.as_ref()?.name.clone(), part, thread))
        });
        let cgroups = cgroups.collect();
        if !whole {
            self.notes.push(format!(
                "Counting slows system calls down, so {:.0}% of them were counted and the rest \
                 scaled up: --exact counts them all.",
                100.0 * activity.counts.counted_share
            ));
        }
        Watched {
            activity,
            thread,
            parts: cgroups,
            speed: self.speed,
            notes: self.notes,
            failure: None,
        }
    }
}

fn of_family(accounts: &Accounts) -> Usage {
    accounts.used().next().map(|(_, used)| used).unwrap_or_default()
}

/// The totals of this process (`RUSAGE_SELF`), or of the children that it has waited for.
pub(super) fn own_usage(who: libc::c_int) -> Usage {
    // SAFETY: `rusage` is plain integers, for which zeroes are valid, and the call only fills it.
    let used = unsafe {
        let mut used: libc::rusage = std::mem::zeroed();
        libc::getrusage(who, &mut used);
        ResourceUsage::from(used)
    };
    Usage {
        user: used.user.as_secs_f64(),
        system: used.system.as_secs_f64(),
        switches: used.context_switches,
        faults: used.page_faults,
        resident: used.peak_bytes,
        ..Usage::default()
    }
}

fn command(argv: &[String], limit: Option<Duration>, pausing: Pausing) -> Result<Watched> {
    let (program, arguments) = argv.split_first().context("no command was given")?;
    let mut command = Command::new(program);
    // Standard output is for the result.
    command.args(arguments).stdin(Stdio::null()).stdout(std::io::stderr());
    // Started first, so that it is not counted.
    reaper::start()?;
    let collected = || Usage { io: Io::of_own_children(), ..own_usage(libc::RUSAGE_CHILDREN) };
    let before = collected();
    let (windows, code) = (Windows::for_children(pausing), CodeSampler::open(Attach::Children));
    let mut watch = Watch::start(windows, Accounts::empty(Grouping::None), code);
    let mut running = Launcher::default().spawn(&mut command, Signal::TERM)?;
    let (pid, thread) = (running.child.id(), running.inherited.clone());
    watch.accounts.grouping = Grouping::Family(pid);
    let mut status = None;
    let ended = watch.wait(limit, exit_of(pid), || {
        status = running.child.try_wait().ok().flatten();
        status.is_some()
    });
    let watched = watch.finish(thread, |accounts| {
        if !ended && cfg!(target_os = "linux") {
            return of_family(accounts);
        }
        drop(running);
        collected().since(before)
    });
    Ok(Watched { failure: status.filter(|status| !status.success()), ..watched })
}

fn running(id: u32, limit: Option<Duration>, pausing: Pausing, sample: bool) -> Result<Watched> {
    let pid = process::find_process(id)?;
    let thread = ThreadState::of(pid).unwrap_or_default();
    if !is_running(pid) {
        return Err(usage(format!("process {pid} has already ended: give one that is running")));
    }
    let family = Grouping::Family(pid);
    let threads = || Vec::from_iter(process::thread_ids(pid).map(|(_, tid)| tid));
    let code = sample.then(|| CodeSampler::open(Attach::Threads(&threads()))).flatten();
    let mut watch =
        Watch::start(Windows::open(&family, pausing), Accounts::starting_now(family), code);
    let foreign = rustix::process::Pid::from_raw(pid as i32)
        .is_some_and(|pid| rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::PERM));
    if foreign {
        watch.notes.push(format!(
            "Process {pid} belongs to someone else, so only what /proc shows to everybody is \
             sure to be counted: run as root for the rest."
        ));
    }
    if watch.wait(limit, exit_of(pid), || !is_running(pid)) {
        let after = rough_duration(watch.started.elapsed().as_secs_f64());
        watch.notes.push(format!("Process {pid} exited after {after}: the figures end there."));
    }
    Ok(watch.finish(thread, of_family))
}

fn machine(
    grouping: Grouping,
    limit: Option<Duration>,
    pausing: Pausing,
    sample: bool,
) -> Result<Watched> {
    // Reading every process is slow, and would lengthen the first window.
    let accounts = Accounts::starting_now(grouping);
    let code = sample.then(|| CodeSampler::open(Attach::Machine)).flatten();
    let mut watch = Watch::start(Windows::open(&accounts.grouping, pausing), accounts, code);
    let before = watch.machine.ok_or_else(|| usage("--system needs Linux's /proc"))?;
    watch.wait(limit, None, || false);
    let used = Usage::of_machine().unwrap_or(before).since(before);
    Ok(watch.finish(ThreadState::default(), |_| used))
}
