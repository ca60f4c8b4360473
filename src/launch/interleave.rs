//! Interleaves several programs in short time slices, by stopping and continuing them with signals.
//!
//! A machine's speed can change within a second, so programs that run one after another see
//! different conditions. Interleaved programs see the same conditions.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process_group};

use super::counter::{Counter, CounterReader};
use super::finish::{conclude, wait};
use super::output::{LineReader, Output, text_reader};
use super::placement::Placement;
use super::slices::{Progress, Slices};
use super::{Finished, Launcher, ResourceUsage, RunOptions, Running, exit_of};
use crate::base::reaper::{self, Cleanup};
use crate::state::process::Process;

/// The usual length of a slice. It is much longer than caches and the scheduler take to settle, and
/// much shorter than a disturbance by a noisy neighbour lasts.
pub const SLICE: Duration = Duration::from_millis(20);
/// The length of a slice for a small program, which refills the caches in a small fraction of this
/// time.
pub const SHORT_SLICE: Duration = Duration::from_millis(4);
/// The shortest slice for a server and its client. They take about a third of it to regain their
/// speed after a pause, and that third is not timed: see [`Slices::pace`].
pub const SERVER_SLICE: Duration = Duration::from_millis(12);

/// The number of rounds after which a client has started its threads, and a server its workers.
const ROUNDS_TO_START: u32 = 2;

pub struct Program<'a> {
    pub launcher: Launcher,
    pub command: Command,
    /// How to run the program. The timeout counts only the program's own slices.
    pub options: RunOptions<'a>,
    /// Whether to keep the program's output.
    pub capture: bool,
    /// The process ids of the servers that spectax started for the program. They and their
    /// descendants are stopped whenever the program is.
    pub servers: Vec<u32>,
    /// True if the program starts no more threads once it is under way. Its threads and those of
    /// its servers can then be moved between CPUs: see [`Placement`].
    pub is_steady: bool,
    /// Where the progress of a load generator can be read, unless it logs that itself.
    pub counter: Option<Counter>,
}

impl Program<'_> {
    pub fn new(launcher: &Launcher, command: Command, timeout: Duration) -> Self {
        let (launcher, options) = (launcher.clone(), timeout.into());
        let (capture, servers, is_steady, counter) = Default::default();
        Self { launcher, command, options, capture, servers, is_steady, counter }
    }
}

pub struct Interleaved {
    /// The program's measurements. The wall time is the sum of its slices.
    pub finished: Finished,
    /// The program's standard output and standard error, if they were captured.
    pub output: String,
    pub slices: Slices,
    /// The readings of the program's [`Counter`], at both ends of each slice's timed part.
    pub progress: Vec<Progress>,
}

/// Runs all of `programs` to completion, interleaved, and fails if any of them fails. From time to
/// time, `inspect` is called with the index of a program that is stopped in the middle of its work.
pub fn interleave(
    programs: Vec<Program>,
    slice: Duration,
    mut inspect: impl FnMut(usize) -> Result<()>,
) -> Result<Vec<Interleaved>> {
    reaper::start()?;
    let mut texts = vec![String::new(); programs.len()];
    let mut readers: Vec<_> = texts.iter_mut().map(|text| text_reader(text, None)).collect();
    let jobs = programs.into_iter().zip(&mut readers).map(|(it, reader)| Job::new(it, reader));
    let mut jobs = jobs.collect::<Result<Vec<_>>>()?;
    let (mut round, mut cpus) = (0_u32, Vec::new());
    while jobs.iter().any(|job| job.ended.is_none()) {
        round += 1;
        // The length varies from round to round, by the golden ratio, so that a periodic timer does
        // not always fire in the same program's slices.
        let length = slice.mul_f64(0.5 + (f64::from(round) * 0.618_034).fract());
        for (index, job) in jobs.iter_mut().enumerate().filter(|(_, job)| job.ended.is_none()) {
            job.run_for(length, slice / 3, &cpus)?;
            // Scanning all processes is slow, and a server starts most of its processes in its
            // first slices. So the scans become rarer over time.
            if job.ended.is_none() && round.is_power_of_two() {
                job.take_in_new_processes()?;
                inspect(index)?;
                if job.program.is_steady && round >= ROUNDS_TO_START {
                    job.list_threads();
                }
            }
            cpus.clone_from(&job.placement.cpus);
        }
        if jobs.iter().all(|job| job.ended.is_none()) {
            jobs.iter_mut().for_each(|job| job.slices.paired += 1);
        }
    }
    let ended = jobs.into_iter().map(Job::conclude).collect::<Result<Vec<_>>>()?;
    drop(readers);
    let whole = |(ran, output)| Interleaved { output, ..ran };
    Ok(ended.into_iter().zip(texts).map(whole).collect())
}

struct Job<'a, 'b> {
    program: Program<'a>,
    output: Output<'b>,
    /// The program once it has started, and the pidfd that becomes readable when it exits.
    running: Option<(Running, OwnedFd)>,
    servers: ServerProcesses,
    placement: Placement,
    slices: Slices,
    counter: Option<CounterReader>,
    progress: Vec<Progress>,
    ended: Option<(ExitStatus, ResourceUsage)>,
}

impl<'a, 'b> Job<'a, 'b> {
    fn new(mut program: Program<'a>, reader: LineReader<'b>) -> Result<Self> {
        let input = program.options.input.take().map_or(Stdio::null(), Stdio::from);
        program.command.stdin(input).process_group(0);
        let output = Output::attach(&mut program.command, program.capture.then_some(reader))?;
        let mut servers = ServerProcesses::default();
        servers.stop_new(&program.servers)?;
        let (placement, slices) = (Placement::default(), Slices::new());
        let counter = program.counter.map(|it| CounterReader::new(it, &program.servers));
        let (running, progress, ended) = Default::default();
        Ok(Self { program, output, running, servers, placement, slices, counter, progress, ended })
    }

    /// Lets the program run until `deadline`, and notes its progress then. Returns that time, and
    /// whether the program has ended.
    fn run_until(&mut self, deadline: Instant) -> Result<(Duration, bool)> {
        let (_, exit) = self.running.as_ref().context(NOT_STARTED)?;
        let has_ended = self.output.read_until(exit.as_fd(), deadline)?;
        let count = self.counter.as_ref().map(CounterReader::read);
        let now = self.slices.since_epoch(Instant::now());
        self.progress.extend(count.map(|count| (now, count)));
        Ok((now, has_ended))
    }

    /// Runs one slice. If the program has servers, the slice begins with `warm_up`.
    fn run_for(
        &mut self,
        length: Duration,
        warm_up: Duration,
        cpus: &[Option<usize>],
    ) -> Result<()> {
        let group = self.running.as_ref().map(|(running, _)| Pid::from_child(&running.child));
        let started = self.placement.starting_on(cpus, || {
            let started = Instant::now();
            // The client is continued last and stopped first, so that it never waits for a stopped
            // server.
            self.servers.signal(Signal::CONT);
            group.map_or(Ok(()), |group| kill_process_group(group, Signal::CONT)).map(|()| started)
        })?;
        let group = match group {
            Some(group) => group,
            None => {
                let running =
                    self.program.launcher.spawn(&mut self.program.command, Signal::KILL)?;
                let exit = exit_of(running.child.id()).context(NO_PIDFD)?;
                Pid::from_child(&self.running.insert((running, exit)).0.child)
            }
        };
        let has_servers = !self.program.servers.is_empty();
        let warm = has_servers.then(|| self.run_until(started + warm_up)).transpose()?;
        let (end, has_ended) = self.run_until(started + length)?;
        let is_late = self.slices.total() > self.program.options.timeout;
        kill_process_group(group, if has_ended || is_late { Signal::KILL } else { Signal::STOP })?;
        self.servers.signal(Signal::STOP);
        self.slices.push(started..Instant::now(), warm.map_or(end, |(start, _)| start)..end);
        self.placement.read();
        if has_ended || is_late {
            self.ended = Some(wait(group)?);
        }
        Ok(())
    }

    /// Stops the processes that have started since the last call, and adds them to the counter.
    fn take_in_new_processes(&mut self) -> Result<()> {
        let leader = self.running.as_ref().context(NOT_STARTED)?.0.child.id();
        ensure!(
            Process::family(leader).iter().all(|process| process.group.unsigned_abs() == leader),
            "a child left its process group, and would run during another configuration's slices"
        );
        if let Some(counter) = &mut self.counter {
            counter.find_processes(&[leader], &self.program.servers);
        }
        self.servers.stop_new(&self.program.servers)
    }

    fn list_threads(&mut self) {
        let client = self.running.iter().map(|(running, _)| running.child.id());
        self.placement.list(client.chain(self.program.servers.iter().copied()));
    }

    fn conclude(self) -> Result<Interleaved> {
        let ((running, _), (status, usage)) =
            self.running.zip(self.ended).context("the program has no exit status")?;
        let (Program { command, options, .. }, wall) = (&self.program, self.slices.total());
        let (started, inherited) = (self.slices.origin(), running.inherited.clone());
        let finished = Finished { started, wall, usage, inherited, warning: None };
        let in_time = wall <= options.timeout;
        let finished = conclude(command, self.output, options, in_time, (status, finished))?;
        Ok(Interleaved {
            finished,
            output: String::new(),
            slices: self.slices,
            progress: self.progress,
        })
    }
}

const NOT_STARTED: &str = "the program has not started";
const NO_PIDFD: &str = "interleaving needs Linux 5.3, and a file descriptor for each process";

/// The processes of a program's servers, which are continued when this is dropped. Each is held by
/// a pidfd, because PostgreSQL's processes leave their process group, and the id of one that has
/// exited may be reused by an unrelated process.
#[derive(Default)]
struct ServerProcesses {
    known: BTreeMap<u32, OwnedFd>,
    _cleanup: Option<reaper::Registration>,
}

impl ServerProcesses {
    fn stop_new(&mut self, roots: &[u32]) -> Result<()> {
        for Process { id, .. } in roots.iter().flat_map(|&root| Process::family(root)) {
            match exit_of(id) {
                Some(process) => _ = self.known.insert(id, process),
                None => ensure!(Process::of(id).is_none(), NO_PIDFD),
            }
        }
        let ids = self.known.keys().map(|&id| id as i32).collect();
        self._cleanup = Some(reaper::register(Cleanup::Continue(ids))?);
        self.signal(Signal::STOP);
        Ok(())
    }

    #[cfg(linux)]
    fn signal(&self, signal: Signal) {
        self.known.values().for_each(|fd| _ = rustix::process::pidfd_send_signal(fd, signal));
    }

    #[cfg(not(linux))]
    fn signal(&self, _: Signal) {}
}

impl Drop for ServerProcesses {
    fn drop(&mut self) {
        self.signal(Signal::CONT);
    }
}

#[cfg(linux)]
#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, timeout: Duration) -> Program<'static> {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        Program { capture: true, ..Program::new(&Launcher::default(), command, timeout) }
    }

    fn is_stopped(id: u32) -> bool {
        std::fs::read_to_string(format!("/proc/{id}/stat")).unwrap().contains(") T ")
    }

    fn comes_true(holds: impl FnMut() -> bool) -> bool {
        crate::base::interrupt::wait_until(Duration::from_secs(30), SLICE / 10, holds).unwrap()
    }

    #[test]
    fn a_server_is_stopped_with_its_client_and_continued_after_a_failure_too() {
        let mut command = Command::new("sleep");
        let server = Launcher::default().spawn(command.arg("600"), Signal::KILL).unwrap();
        let (id, mut inspected) = (server.child.id(), 0);
        let client =
            Program { servers: vec![id], ..shell("sleep 0.5; echo why >&2; exit 3", LONG) };
        let failure = interleave(vec![client, shell("true", LONG)], SLICE, |index| {
            inspected += usize::from(index == 0 && comes_true(|| is_stopped(id)));
            Ok(())
        });
        let failure = failure.err().unwrap().to_string();
        assert!(failure.contains("exit status: 3") && failure.contains("why"), "{failure}");
        assert!(inspected > 0 && comes_true(|| !is_stopped(id)));
    }

    const LONG: Duration = Duration::from_secs(600);

    #[test]
    fn each_program_keeps_its_own_output_and_its_own_time() {
        let count = |to| format!("n=0; while [ $n -lt {to} ]; do n=$((n + 1)); done; echo $n");
        let programs = [100_000, 1].map(|to| shell(&count(to), LONG)).into();
        let started = Instant::now();
        let ran = interleave(programs, SLICE, |_| Ok(())).unwrap();
        assert_eq!([&ran[0].output, &ran[1].output], ["100000\n", "1\n"]);
        assert!(ran[0].finished.wall + ran[1].finished.wall <= started.elapsed());
    }

    #[test]
    fn a_program_that_is_late_or_cannot_be_stopped_whole_is_an_error() {
        let error = |script, timeout| {
            interleave(vec![shell(script, timeout)], SLICE, |_| Ok(())).err().unwrap().to_string()
        };
        assert!(error("sleep 600", SLICE).contains("timed out"));
        assert!(error("setsid sleep 5; :", LONG).contains("left its process group"));
    }
}
