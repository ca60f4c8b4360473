//! Runs a program to completion and times it, with a timeout and a bound on the output that is
//! kept.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process_group};

use super::output::{LineReader, Output, Stream, text_reader};
use super::{Launcher, cannot_start, join, read_back};
use crate::base::reaper;
use crate::base::units;
use crate::state::ThreadState;

/// How to run a program. Options made from a `Duration` alone give the program no input, and accept
/// only exit status 0.
#[derive(Debug)]
pub struct RunOptions<'a> {
    pub timeout: Duration,
    pub input: Option<File>,
    /// Exit statuses other than 0 that count as success.
    pub accept_exit: &'a [u8],
}

impl From<Duration> for RunOptions<'_> {
    fn from(timeout: Duration) -> Self {
        Self { timeout, input: None, accept_exit: &[] }
    }
}

/// The measurements of a program that ran successfully.
#[derive(Debug, Clone)]
pub struct Finished {
    pub started: Instant,
    pub wall: Duration,
    pub usage: ResourceUsage,
    pub inherited: ThreadState,
    /// A warning for the user, if the measured time may be too long.
    pub warning: Option<String>,
}

/// The resources used by a program and by the children that it waited for.
#[derive(Debug, Clone, Copy, Default)]
pub struct ResourceUsage {
    pub user: Duration,
    pub system: Duration,
    pub peak_bytes: u64,
    pub context_switches: u64,
    pub page_faults: u64,
}

impl Launcher {
    /// Runs `command`, and then kills whatever is left in its process group. If it fails or times
    /// out, the error includes the last lines of its standard error. Without a `reader`, its
    /// standard output is discarded.
    pub fn run<'a>(
        &self,
        mut command: Command,
        options: impl Into<RunOptions<'a>>,
        reader: Option<LineReader>,
    ) -> Result<Finished> {
        let mut options = options.into();
        command.stdin(options.input.take().map_or(Stdio::null(), Stdio::from));
        self.switches.apply_in_child(&mut command);
        reaper::start()?;
        let mut output = Output::attach(&mut command, reader)?;
        let (ended, ending) = std::io::pipe()?;
        let (tell_group, group) = mpsc::channel();
        let deadline = Instant::now() + options.timeout;
        // A separate thread waits for the program and stops the clock, so that reading the output
        // cannot delay that.
        let (in_time, ran) = std::thread::scope(|scope| {
            let command = &mut command;
            let waiter = scope.spawn(move || {
                let _ending = ending;
                time(command, self.switches.apply()?, |group| _ = tell_group.send(group))
            });
            let in_time = output.read_until(ended.as_fd(), deadline);
            if !matches!(in_time, Ok(true))
                && let Ok(group) = group.recv()
            {
                let _ = kill_process_group(group, Signal::KILL);
            }
            (in_time, join(waiter))
        });
        conclude(&command, output, &options, in_time?, ran?)
    }

    /// Like [`Launcher::run`] without a reader, but avoids the extra thread where it can. The
    /// thread affects a short program's time, so configurations that are compared must all use the
    /// same one of the two methods.
    pub fn run_directly(&self, mut command: Command, mut options: RunOptions) -> Result<Finished> {
        static HAS_EXITS: LazyLock<bool> = LazyLock::new(|| exit_of(std::process::id()).is_some());
        thread_local! {
            /// The state of this thread can be cached, because only a thread itself can change its
            /// state, and this one never does.
            static INHERITED: ThreadState = read_back();
        }
        if !self.switches.is_empty() || !*HAS_EXITS {
            return self.run(command, options, None);
        }
        command.stdin(options.input.take().map_or(Stdio::null(), Stdio::from));
        let mut output = Output::attach(&mut command, None)?;
        let (deadline, mut in_time) = (Instant::now() + options.timeout, Ok(true));
        let ran = time(&mut command, INHERITED.with(Clone::clone), |group| {
            let exit = exit_of(group.as_raw_pid().unsigned_abs())
                .context("cannot open a pidfd to wait for the program");
            in_time = exit.and_then(|exit| output.read_until(exit.as_fd(), deadline));
            if !matches!(in_time, Ok(true)) {
                let _ = kill_process_group(group, Signal::KILL);
            }
        });
        conclude(&command, output, &options, in_time?, ran?)
    }

    /// Like [`Launcher::run`], keeping up to 16 MiB of standard output.
    pub fn capture(&self, command: Command, timeout: Duration) -> Result<(Finished, String)> {
        let mut text = String::new();
        let finished =
            self.run(command, timeout, Some(&mut text_reader(&mut text, Some(Stream::Out))))?;
        Ok((finished, text))
    }
}

/// Opens a pidfd, which becomes readable when the process exits. This needs Linux 5.3 or later.
pub fn exit_of(pid: u32) -> Option<OwnedFd> {
    #[cfg(linux)]
    let exit = |pid| rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()).ok();
    #[cfg(not(linux))]
    let exit = |_| None;
    Pid::from_raw(i32::try_from(pid).ok()?).and_then(exit)
}

pub(super) fn conclude(
    command: &Command,
    mut output: Output,
    options: &RunOptions,
    in_time: bool,
    (status, mut finished): (ExitStatus, Finished),
) -> Result<Finished> {
    finished.warning = output.finish()?.then(|| {
        "The output was so large that it had to be matched while the program ran, which slows the \
         program: filter it, as with `| tail`."
            .to_owned()
    });
    let name = command.get_program().to_string_lossy();
    if !in_time {
        bail!(
            "`{name}` timed out after {} and was killed (--timeout sets the limit){}",
            units::rough_duration(options.timeout.as_secs_f64()),
            output.tail.text()
        );
    }
    if !status.success()
        && !options.accept_exit.iter().any(|&code| status.code() == Some(code.into()))
    {
        bail!("`{name}` failed with {status}{}", output.tail.text());
    }
    Ok(finished)
}

/// Starts `command`, waits for it and measures its wall time. `meanwhile` is called with the
/// program's process group. It must return by the time the program exits, or it adds to the time.
fn time(
    command: &mut Command,
    inherited: ThreadState,
    meanwhile: impl FnOnce(Pid),
) -> Result<(ExitStatus, Finished)> {
    command.process_group(0);
    let cleanup = reaper::starting()?;
    let started = Instant::now();
    let child = command.spawn().map_err(|error| cannot_start(command, &error))?;
    let group = Pid::from_child(&child);
    let listed = cleanup.started(&child, Signal::KILL);
    meanwhile(group);
    let waited = wait(group);
    let wall = started.elapsed();
    let _ = kill_process_group(group, Signal::KILL);
    listed?;
    let (status, usage) = waited?;
    Ok((status, Finished { started, wall, usage, inherited, warning: None }))
}

pub(super) fn wait(child: Pid) -> std::io::Result<(ExitStatus, ResourceUsage)> {
    let mut status = 0;
    // SAFETY: `rusage` is plain integers, for which zeroes are valid.
    let mut used: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live locals of the right types.
    while unsafe { libc::wait4(child.as_raw_pid(), &mut status, 0, &mut used) } < 0 {
        let error = std::io::Error::last_os_error();
        if error.kind() != std::io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok((ExitStatus::from_raw(status), used.into()))
}

impl From<libc::rusage> for ResourceUsage {
    fn from(used: libc::rusage) -> Self {
        let length =
            |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        Self {
            user: length(used.ru_utime),
            system: length(used.ru_stime),
            peak_bytes: used.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 },
            context_switches: (used.ru_nvcsw + used.ru_nivcsw) as u64,
            page_faults: (used.ru_minflt + used.ru_majflt) as u64,
        }
    }
}
