//! Counts what a running workload asks of the kernel, and changes nothing about it.
//!
//! `members.rs` knows which processes are the subject's, and `accounts.rs` adds up their totals
//! from `/proc`. `perf/` counts and samples system calls, in windows that `pace.rs` times, and
//! `scale.rs` works out the whole from both. `docs/how-it-works/watching.md` describes the method.

mod accounts;
mod guests;
mod members;
mod mix;
mod pace;
#[cfg(linux)]
mod perf;
#[cfg(not(linux))]
#[path = "no_perf.rs"]
mod perf;
mod request;
mod scale;
mod tally;

use std::collections::BTreeSet;
use std::os::fd::AsFd;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, test_kill_process};

use super::calibrate::Speed;
use super::profile::{Activity, Counts};
use crate::base::error::usage;
use crate::base::units::rough_duration;
use crate::base::{interrupt, reaper};
use crate::launch::{Launcher, ResourceUsage, exit_of};
use crate::state::cgroup::Hierarchies;
use crate::state::usage::{Io, Usage, is_running};
use crate::state::{ThreadState, process};
use accounts::Accounts;
use guests::Guests;
use members::{Members, Part, Scope, Split};
use perf::{CodeSampler, Counting};
pub use request::{By, Request, Subject};
use scale::Observed;

/// An exit wakes the watch at once, except before Linux 5.3 and on macOS.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);
const SLEEP_WITHOUT_EXIT: Duration = Duration::from_millis(25);
/// A smaller sampling error adds little to the range of an estimate.
const WORTH_A_NOTE: f64 = 0.1;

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

/// Watches until the subject ends, the limit is up, or the user interrupts. A command's code is
/// always sampled, and that of any other subject with `sample_code`.
pub fn watch(request: Request, sample_code: bool) -> Result<Watched> {
    let split = |otherwise| {
        Ok::<_, anyhow::Error>(match request.by {
            Some(By::Cgroup) => Split::ByCgroup(Hierarchies::mounted()?),
            Some(By::Process) => Split::ByProcess,
            _ => otherwise,
        })
    };
    let members = |scope| split(Split::None).map(|split| Members::new(scope, split));
    match &request.subject {
        Subject::Command(argv) => command(argv, members(Scope::Families(Vec::new()))?, &request),
        Subject::Processes(ids) => {
            let pids = ids.iter().map(|id| find_running(*id)).collect::<Result<BTreeSet<_>>>()?;
            let split = split(if pids.len() > 1 { Split::ByFamily } else { Split::None })?;
            let pids = Vec::from_iter(pids);
            let members = Members::new(Scope::Families(pids.clone()), split);
            Ok(processes(&pids, Watch::start(members, &request, sample_code)))
        }
        Subject::Cgroup(cgroup) => {
            let mut watch =
                Watch::start(members(Scope::Cgroup(cgroup.clone()))?, &request, sample_code);
            watch.wait(&[], |_| false);
            let thread = watch.accounts.busiest(None).and_then(ThreadState::of);
            Ok(watch.finish(thread.unwrap_or_default(), |_| None))
        }
        Subject::Machine => {
            Usage::of_machine().ok_or_else(|| usage("--system needs Linux's /proc"))?;
            let mut watch = Watch::start(members(Scope::Machine)?, &request, sample_code);
            watch.wait(&[], |_| false);
            Ok(watch.finish(ThreadState::default(), |machine| machine))
        }
    }
}

/// One watch in progress.
struct Watch {
    members: Members,
    accounts: Accounts,
    counting: Counting,
    code: Option<CodeSampler>,
    guests: Guests,
    speed: Speed,
    machine: Option<Usage>,
    started: Instant,
    limit: Option<Duration>,
    notes: Vec<String>,
}

impl Watch {
    fn start(mut members: Members, request: &Request, sample_code: bool) -> Self {
        let is_command = matches!(request.subject, Subject::Command(_));
        let mut counting = Counting::prepare(request, &members);
        // Reading every thread of the machine would be most of the watcher's work.
        let reads_switches =
            !(matches!(members.scope, Scope::Machine) && counting.counts_switches());
        let mut accounts = Accounts::new(reads_switches);
        members.list();
        let code = sample_code.then(|| CodeSampler::open(&members, is_command)).flatten();
        // Starting the counters can take a while, and the totals must begin at about the same time.
        let started = counting.start(&mut members, |members| {
            if !is_command {
                accounts.set_baseline(members);
            }
        });
        let (guests, speed, machine) =
            (Guests::starting_now(), Speed::starting_now(), Usage::of_machine());
        let (limit, notes) = (request.limit, Vec::new());
        Self { members, accounts, counting, code, guests, speed, machine, started, limit, notes }
    }

    /// Gives whether all of `pids` ended before the limit and before any signal.
    fn wait(&mut self, pids: &[u32], mut has_ended: impl FnMut(u32) -> bool) -> bool {
        let mut running = Vec::from_iter(pids.iter().map(|pid| (*pid, exit_of(*pid))));
        let is_told = running.iter().all(|(_, exit)| exit.is_some());
        let deadline = self.limit.map(|limit| self.started + limit);
        loop {
            let latest = Instant::now() + if is_told { LONGEST_SLEEP } else { SLEEP_WITHOUT_EXIT };
            let chores = [self.accounts.due(&self.members), self.guests.due()];
            let chores = chores.into_iter().filter(|_| !self.counting.wants_quiet());
            let wake =
                chores.chain([self.counting.due(), deadline]).flatten().fold(latest, Instant::min);
            let exits = running.iter().filter_map(|(_, exit)| exit.as_ref().map(AsFd::as_fd));
            let Ok(exits) = interrupt::readable(&Vec::from_iter(exits), wake) else {
                interrupt::clear();
                let note = "The watch was interrupted: the figures are of the time until then.";
                self.notes.push(note.into());
                return false;
            };
            if !exits.is_empty() {
                // The totals of a process can be read until its parent has waited for it.
                self.accounts.read_known(&self.members);
            }
            if !exits.is_empty() || !is_told {
                running.retain(|(pid, _)| !has_ended(*pid));
                if running.is_empty() {
                    return true;
                }
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return false;
            }
            self.counting.tick(&mut self.members);
            if !self.counting.wants_quiet() {
                self.code.iter_mut().for_each(|code| code.tick(&mut self.members));
                self.guests.tick(&mut self.members);
                self.speed.sample_busiest_cpu();
                self.accounts.tick(&mut self.members);
            }
        }
    }

    /// `exact_totals` is given what the machine used, once the counters have been read. It gives
    /// the subject's totals where there are better ones than the sum of its processes' accounts.
    fn finish(
        mut self,
        thread: ThreadState,
        exact_totals: impl FnOnce(Option<Usage>) -> Option<Usage>,
    ) -> Watched {
        let seconds = self.started.elapsed().as_secs_f64();
        let machine = Usage::of_machine().zip(self.machine).map(|(now, then)| now.since(then));
        let mut counted = self.counting.finish(&mut self.members, |members| {
            self.accounts.read_all(members);
            self.guests.update(members);
            self.code.iter_mut().for_each(|code| code.tick(members));
        });
        self.notes.append(&mut counted.notes);
        let own = counted.interrupts + self.code.as_ref().map_or(0, CodeSampler::interrupts);
        let machine =
            machine.map(|all| Usage { interrupts: all.interrupts.saturating_sub(own), ..all });

        let (observed, exact) = (Observed::new(seconds, counted, machine), exact_totals(machine));
        let used = exact.unwrap_or_else(|| self.accounts.used(None));
        let has_all_switches = exact.is_some() || self.accounts.has_all_switches;
        let mut activity = observed.activity(None, used, has_all_switches);
        activity.code = self.code.as_ref().map(|code| code.samples);
        activity.counts.vm_exits = self.guests.all();
        let parts = self.parts(&observed, &activity.counts);

        let ran_guests = used.guest > 0.0 || self.accounts.used(None).guest > 0.0;
        let uncounted = (ran_guests && !activity.counts.runs_guests()).then_some(guests::UNCOUNTED);
        self.notes.extend(uncounted.or(self.guests.note()).map(str::to_owned));
        if observed.were_detached(None, used) {
            let note = "System calls were not counted, because the kernel takes counters off a \
                        set-user-ID or set-group-ID program. Watch its cgroup instead, or start it \
                        first and give its --pid.";
            self.notes.push(note.into());
        }
        if observed.counted.has_gaps && activity.syscall_error > WORTH_A_NOTE {
            self.notes.push(format!(
                "Counting slows system calls down, so they were counted in short windows, and \
                 their number is only known to ±{:.0}%: watch for longer, or count them all with \
                 --exact.",
                100.0 * activity.syscall_error
            ));
        }
        Watched { activity, thread, parts, speed: self.speed, notes: self.notes, failure: None }
    }

    /// The name, activity and controls of each cgroup or process, of a subject with these counts.
    fn parts(&self, observed: &Observed, whole: &Counts) -> Vec<(String, Activity, ThreadState)> {
        let parts = self.members.parts().filter_map(|(part, id)| {
            let name = match part {
                Part::Rest => return None,
                Part::Process(pid) => format!("{} ({pid})", self.accounts.name_of(id, *pid)?),
                Part::Cgroup(cgroup) => cgroup.name.clone(),
            };
            let used = self.accounts.used(Some(id));
            let mut activity = observed.activity(Some(id), used, self.accounts.has_all_switches);
            activity.counts.split_faults_like(whole);
            activity.counts.vm_exits = self.guests.of(id);
            let thread = self.accounts.busiest(Some(id)).and_then(ThreadState::of);
            Some((name, activity, thread.unwrap_or_default()))
        });
        parts.collect()
    }
}

/// The CPU time of the calling thread. Unlike the time on the clock, it is the same on a busy machine.
fn own_cpu_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    Duration::try_from(time).unwrap_or_default()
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

fn command(argv: &[String], members: Members, request: &Request) -> Result<Watched> {
    let (program, arguments) = argv.split_first().context("no command was given")?;
    let mut command = Command::new(program);
    // Standard output is for the result.
    command.args(arguments).stdin(Stdio::null()).stdout(std::io::stderr());
    // The reaper is started first, so that it is not counted.
    reaper::start()?;
    let collected = || Usage { io: Io::of_own_children(), ..own_usage(libc::RUSAGE_CHILDREN) };
    let before = collected();
    let mut watch = Watch::start(members, request, true);
    let mut running = Launcher::default().spawn(&mut command, Signal::TERM)?;
    let (pid, thread) = (running.child.id(), running.inherited.clone());
    watch.members.scope = Scope::Families(vec![pid]);
    watch.members.part_of(pid);
    let mut status = None;
    let ended = watch.wait(&[pid], |_| {
        status = running.child.try_wait().ok().flatten();
        status.is_some()
    });
    let watched = watch.finish(thread, |_| {
        (ended || !cfg!(linux)).then(|| {
            drop(running);
            collected().since(before)
        })
    });
    Ok(Watched { failure: status.filter(|status| !status.success()), ..watched })
}

/// The process that a process or thread id belongs to, if it still runs.
fn find_running(id: u32) -> Result<u32> {
    let pid = process::find_process(id)?;
    let ended = || usage(format!("process {pid} has already ended: give one that is running"));
    is_running(pid).then_some(pid).ok_or_else(ended)
}

fn processes(pids: &[u32], mut watch: Watch) -> Watched {
    let thread = pids.iter().find_map(|pid| ThreadState::of(*pid)).unwrap_or_default();
    let is_foreign = |pid: &&u32| {
        Pid::from_raw(**pid as i32).is_some_and(|pid| test_kill_process(pid) == Err(Errno::PERM))
    };
    let mut notes = Vec::from_iter(pids.iter().filter(is_foreign).map(|pid| {
        format!(
            "Process {pid} belongs to someone else, so only what /proc shows to everybody is \
             sure to be counted: run as root for the rest."
        )
    }));
    let started = watch.started;
    watch.wait(pids, |pid| {
        let (has_ended, after) =
            (!is_running(pid), rough_duration(started.elapsed().as_secs_f64()));
        let note = || format!("Process {pid} exited after {after}: its figures end there.");
        notes.extend(has_ended.then(note));
        has_ended
    });
    watch.notes.extend(notes);
    watch.finish(thread, |_| None)
}
