//! A server for the length of one trial: started, watched, checked and ended.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::base::reaper::{self, Cleanup, Registration};
use crate::base::text::Tail;
use crate::base::{interrupt, units};
use crate::launch::{Launcher, Running, Switches, supervisor};
use crate::state::ThreadState;
use crate::state::process::{self, Process};

pub struct Server {
    name: String,
    running: Running,
    switches: Switches,
    log: PathBuf,
    /// Where the supervisor writes the exit status, for a server that may detach.
    status: Option<PathBuf>,
    /// True if some process of the server was running when it became ready.
    seen: bool,
}

impl Server {
    /// Starts a program that stays in the foreground, and ends on `signal`.
    pub fn start(
        name: &str,
        launcher: &Launcher,
        mut command: Command,
        log: &Path,
        signal: Signal,
    ) -> Result<Self> {
        let file = File::create(log)?;
        command.stdout(file.try_clone()?).stderr(file);
        Ok(Self {
            name: name.to_owned(),
            running: launcher.spawn(&mut command, signal)?,
            switches: launcher.switches.clone(),
            log: log.to_owned(),
            status: None,
            seen: true,
        })
    }

    /// Starts a program that may put itself in the background. If spectax is killed, the reaper does
    /// `stop` before it ends the program.
    pub fn start_supervised(
        name: &str,
        launcher: &Launcher,
        inner: &Command,
        user: Option<(u32, u32)>,
        log: &Path,
        stop: Option<Cleanup>,
    ) -> Result<(Self, Option<Registration>)> {
        let status = log.with_extension("status");
        File::create(&status)?;
        let command = supervisor::command(inner, user, &status)?;
        let mut server = Self::start(name, launcher, command, log, Signal::TERM)?;
        let stop = stop.map(reaper::register).transpose()?;
        server.running.child.stdin.as_mut().map(|input| input.write_all(b"\n")).transpose()?;
        (server.status, server.seen) = (Some(status), false);
        Ok((server, stop))
    }

    /// Calls `ready` until it succeeds, and fails if that takes longer than `timeout`.
    pub fn wait_until(
        &mut self,
        timeout: Duration,
        mut ready: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        let started = Instant::now();
        loop {
            self.check_alive()?;
            let Err(refusal) = ready() else { break };
            if started.elapsed() > timeout {
                let waited = units::rough_duration(timeout.as_secs_f64());
                bail!("{} was not ready after {waited}: {refusal:#}{}", self.name, self.log_tail());
            }
            let pause = started.elapsed() / 4;
            interrupt::sleep(pause.clamp(Duration::from_millis(5), Duration::from_millis(250)))?;
        }
        self.seen |= !self.processes().is_empty();
        self.check_alive()
    }

    /// Waits for a start command such as `systemctl start` to exit, so that it is not taken for
    /// the server itself.
    pub fn let_start_return(&self, timeout: Duration) -> Result<()> {
        let started = Instant::now();
        while self.start_status().is_none() && started.elapsed() < timeout {
            interrupt::sleep(Duration::from_millis(20))?;
        }
        Ok(())
    }

    /// Fails, with the end of the server's log, if the server has ended.
    pub fn check_alive(&mut self) -> Result<()> {
        let how = match (self.running.child.try_wait()?, self.start_status()) {
            (Some(status), _) => status.to_string(),
            (_, Some(status)) if !status.success() => status.to_string(),
            (_, Some(_)) if self.seen && self.processes().is_empty() => "no process is left".into(),
            _ => return Ok(()),
        };
        Err(anyhow!("{} ended too early ({how}){}", self.name, self.log_tail()))
    }

    fn start_status(&self) -> Option<ExitStatus> {
        supervisor::exit_status(self.status.as_ref()?)
    }

    pub fn log_tail(&self) -> String {
        match Tail::of_file(&self.log).text() {
            tail if tail.is_empty() => format!("\nThe log of {} is empty.", self.name),
            tail => format!("\nThe log of {} ends:{tail}", self.name),
        }
    }

    /// The server's live processes, parents first.
    fn processes(&self) -> Vec<Process> {
        let family = Process::family(self.running.child.id()).into_iter();
        family.skip(usize::from(self.status.is_some())).filter(|process| process.alive).collect()
    }

    pub fn id(&self) -> u32 {
        self.running.child.id()
    }

    /// The CPU time that the server has used, or `None` if its processes cannot be seen.
    pub fn cpu_time(&self) -> Option<Duration> {
        self.seen.then(|| process::family_cpu_time(self.running.child.id()))?
    }

    /// Returns the thread state of the server's deepest process, or an error if any of its threads
    /// lacks a process switch.
    pub fn verify(&self) -> Result<Option<ThreadState>> {
        let started_with = &self.running.inherited;
        let mut deepest = None;
        for process in self.processes() {
            for mut state in process.threads().into_iter().filter_map(ThreadState::of) {
                // What `/proc` does not show is known only from the start.
                state.other_switches.clone_from(&started_with.other_switches);
                state.indirect_branch =
                    state.indirect_branch.or_else(|| started_with.indirect_branch.clone());
                if let Some(lacking) = self.switches.lacking(&state) {
                    let Process { name, id, .. } = process;
                    bail!("{lacking} in `{name}` ({id}) of {}", self.name);
                }
                deepest = Some(state);
            }
        }
        Ok(deepest)
    }

    /// Sends the server `signal`, and waits for it to exit.
    pub fn stop(mut self, signal: Signal, timeout: Duration) -> Result<()> {
        self.check_alive()?;
        kill_process_group(Pid::from_child(&self.running.child), signal)?;
        let started = Instant::now();
        while self.running.wait_for(Duration::from_millis(100)).is_none() {
            interrupt::check()?;
            if started.elapsed() > timeout {
                bail!("{} did not stop in time (--timeout){}", self.name, self.log_tail());
            }
        }
        Ok(())
    }
}
