//! Runs a program to its end, timed, in bounded time and memory.

use std::io::{BufRead, PipeReader, Read};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rustix::process::{Pid, Signal, kill_process_group};

use super::{Launcher, cannot_start, join};
use crate::base::keeper::{self, Duty};
use crate::base::text::Tail;
use crate::base::{interrupt, units};
use crate::state::ThreadState;

/// A line longer than this reaches the reader in pieces.
const LONGEST_LINE: usize = 1 << 20;

/// A run that ended with status 0.
#[derive(Debug, Clone)]
pub struct Finished {
    pub wall: Duration,
    pub usage: Usage,
    pub inherited: ThreadState,
}

/// What a program and the children that it waited for used.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub user: Duration,
    pub system: Duration,
    pub peak_bytes: u64,
    pub context_switches: u64,
    pub page_faults: u64,
}

/// Takes each line of a program's output.
pub type LineReader<'a> = &'a mut dyn FnMut(Stream, &[u8]);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

impl Launcher {
    /// Runs `command` with no input, and ends whatever it leaves in its process group. Any status
    /// but 0, and a timeout, is an error that ends with the tail of its standard error. Without a
    /// `reader`, standard output is thrown away.
    pub fn run(
        &self,
        mut command: Command,
        timeout: Duration,
        reader: Option<LineReader>,
    ) -> Result<Finished> {
        keeper::start()?;
        let name = command.get_program().to_string_lossy().into_owned();
        let mut output = Output::attach(&mut command, reader)?;
        let (ended, ending) = std::io::pipe()?;
        let (tell_group, group) = mpsc::channel();
        let deadline = Instant::now() + timeout;
        let (in_time, ran) = std::thread::scope(|scope| {
            let waiter = scope.spawn(move || {
                let _ending = ending;
                time(command, self.switches.apply()?, &tell_group)
            });
            let in_time = output.read_until(&ended, deadline);
            if !matches!(in_time, Ok(true))
                && let Ok(group) = group.recv()
            {
                let _ = kill_process_group(group, Signal::KILL);
            }
            (in_time, join(waiter))
        });
        let (in_time, (status, finished)) = (in_time?, ran?);
        output.read_rest();
        if !in_time {
            let limit = units::rough_duration(timeout.as_secs_f64());
            bail!(
                "`{name}` timed out after {limit} and was killed (--timeout sets the limit){}",
                output.tail.text()
            );
        }
        if !status.success() {
            bail!("`{name}` failed with {status}{}", output.tail.text());
        }
        Ok(finished)
    }

    /// Like [`Launcher::run`], keeping up to 16 MiB of standard output.
    pub fn capture(&self, command: Command, timeout: Duration) -> Result<(Finished, String)> {
        let mut text = String::new();
        let mut keep = |stream, line: &[u8]| {
            if stream == Stream::Out && text.len() < 16 << 20 {
                text.push_str(&String::from_utf8_lossy(line));
                text.push('\n');
            }
        };
        let finished = self.run(command, timeout, Some(&mut keep))?;
        Ok((finished, text))
    }
}

fn time(
    mut command: Command,
    inherited: ThreadState,
    tell_group: &mpsc::Sender<Pid>,
) -> Result<(ExitStatus, Finished)> {
    command.process_group(0).stdin(Stdio::null());
    let started = Instant::now();
    let child = command.spawn().map_err(|error| cannot_start(&command, &error))?;
    let group = Pid::from_child(&child);
    let _ = tell_group.send(group);
    let duty = keeper::entrust(Duty::End { group: group.as_raw_pid(), signal: libc::SIGKILL });
    let waited = wait(group);
    let wall = started.elapsed();
    let _ = kill_process_group(group, Signal::KILL);
    drop(duty?);
    let (status, usage) = waited?;
    Ok((status, Finished { wall, usage, inherited }))
}

fn wait(child: Pid) -> std::io::Result<(ExitStatus, Usage)> {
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
    let length =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    let usage = Usage {
        user: length(used.ru_utime),
        system: length(used.ru_stime),
        peak_bytes: used.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 },
        context_switches: (used.ru_nvcsw + used.ru_nivcsw) as u64,
        page_faults: (used.ru_minflt + used.ru_majflt) as u64,
    };
    Ok((ExitStatus::from_raw(status), usage))
}

struct Pipe {
    stream: Stream,
    end: PipeReader,
    line: Vec<u8>,
    open: bool,
}

struct Output<'a> {
    pipes: Vec<Pipe>,
    reader: Option<LineReader<'a>>,
    tail: Tail,
}

impl<'a> Output<'a> {
    fn attach(command: &mut Command, reader: Option<LineReader<'a>>) -> Result<Self> {
        let mut pipes = Vec::new();
        let mut pipe = |stream| -> Result<Stdio> {
            let (end, far_end) = std::io::pipe()?;
            rustix::io::ioctl_fionbio(&end, true)?;
            pipes.push(Pipe { stream, end, line: Vec::new(), open: true });
            Ok(far_end.into())
        };
        command.stdout(if reader.is_some() { pipe(Stream::Out)? } else { Stdio::null() });
        command.stderr(pipe(Stream::Err)?);
        Ok(Self { pipes, reader, tail: Tail::default() })
    }

    /// Whether `ended` closed before the deadline.
    fn read_until(&mut self, ended: &PipeReader, deadline: Instant) -> Result<bool> {
        loop {
            let open: Vec<usize> = (0..self.pipes.len()).filter(|&i| self.pipes[i].open).collect();
            let fds = open.iter().map(|&i| self.pipes[i].end.as_fd()).chain([ended.as_fd()]);
            let ready = interrupt::readable(&fds.collect::<Vec<_>>(), deadline)?;
            if ready.is_empty() || ready.contains(&open.len()) {
                return Ok(!ready.is_empty());
            }
            ready.into_iter().for_each(|i| _ = self.read_once(open[i]));
        }
    }

    /// What the pipes still hold. Bounded, since a daemon may have kept one and go on writing.
    fn read_rest(&mut self) {
        for i in 0..self.pipes.len() {
            let _ = (0..64).find(|_| !self.read_once(i));
            let Pipe { stream, line, .. } = &self.pipes[i];
            if let Some(reader) = self.reader.as_mut().filter(|_| !line.is_empty()) {
                reader(*stream, line);
            }
        }
    }

    fn read_once(&mut self, index: usize) -> bool {
        let pipe = &mut self.pipes[index];
        let mut buffer = [0; 1 << 16];
        let Ok(count) = pipe.end.read(&mut buffer) else { return false };
        pipe.open = count > 0;
        if pipe.stream == Stream::Err {
            self.tail.push(&buffer[..count]);
        }
        if let Some(reader) = &mut self.reader {
            let mut fresh = &buffer[..count];
            while fresh.read_until(b'\n', &mut pipe.line).is_ok_and(|taken| taken > 0) {
                if pipe.line.pop_if(|last| *last == b'\n').is_some()
                    || pipe.line.len() >= LONGEST_LINE
                {
                    reader(pipe.stream, &pipe.line);
                    pipe.line.clear();
                }
            }
        }
        pipe.open
    }
}
