//! Messages to and from a child process, with deadlines.

use std::io::Read;
use std::os::fd::AsFd;
use std::process::{ChildStderr, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::Signal;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol;
use crate::base::error::error_kind;
use crate::base::text::Tail;
use crate::base::{interrupt, units};
use crate::launch::{Launcher, Running};

const LONGEST_MESSAGE: usize = 64 << 20;

/// The child ends when this is dropped.
pub struct Channel {
    /// What error messages call the child.
    name: String,
    input: Option<ChildStdin>,
    output: ChildStdout,
    errors: Option<ChildStderr>,
    unread: Vec<u8>,
    tail: Tail,
    process: Running,
    /// How long the child gets to clean up once its input has closed.
    pub grace: Duration,
}

error_kind! {
    /// The child is alive and did not answer in time.
    Silence
}

impl Channel {
    pub fn open(
        name: &str,
        launcher: &Launcher,
        mut command: Command,
        ended_by: Signal,
    ) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = launcher.spawn(&mut command, ended_by)?;
        Ok(Self {
            name: name.to_owned(),
            input: process.child.stdin.take(),
            output: process.child.stdout.take().context("the child has no output pipe")?,
            errors: process.child.stderr.take(),
            unread: Vec::new(),
            tail: Tail::default(),
            process,
            grace: Duration::ZERO,
        })
    }

    /// If the child is gone, the next [`Channel::receive`] says so, and why.
    pub fn send(&mut self, message: &impl Serialize) {
        if let Some(input) = &mut self.input {
            let _ = protocol::send(input, message);
        }
    }

    pub fn receive<T: DeserializeOwned>(&mut self, patience: Duration) -> Result<T> {
        let deadline = Instant::now() + patience;
        let mut searched = 0;
        loop {
            while let Some(end) = self.unread[searched..].iter().position(|&byte| byte == b'\n') {
                let line: Vec<u8> = self.unread.drain(..=searched + end).collect();
                searched = 0;
                match protocol::decode(&line)
                    .with_context(|| format!("{} sent a damaged message", self.name))?
                {
                    Some(message) => return Ok(message),
                    None => self.tail.push(&line),
                }
            }
            searched = self.unread.len();
            if searched > LONGEST_MESSAGE {
                bail!("{} sent a line of over 64 MiB", self.name);
            }
            let fds: Vec<_> = [self.output.as_fd()]
                .into_iter()
                .chain(self.errors.as_ref().map(AsFd::as_fd))
                .collect();
            let ready = interrupt::readable(&fds, deadline)?;
            if ready.is_empty() {
                let limit = units::rough_duration(patience.as_secs_f64());
                return Err(Silence(format!(
                    "{} timed out: no answer in {limit}{}",
                    self.name,
                    self.tail.text()
                ))
                .into());
            }
            if ready.contains(&1) {
                self.read_errors();
            }
            if ready.contains(&0) {
                let mut buffer = [0; 8192];
                match self.output.read(&mut buffer)? {
                    0 => return Err(self.ended()),
                    count => self.unread.extend_from_slice(&buffer[..count]),
                }
            }
        }
    }

    /// The end of what the child has said apart from its messages.
    pub fn complaints(&self) -> String {
        self.tail.text()
    }

    fn read_errors(&mut self) {
        let mut buffer = [0; 8192];
        match self.errors.as_mut().map(|errors| errors.read(&mut buffer)) {
            Some(Ok(count)) if count > 0 => self.tail.push(&buffer[..count]),
            _ => self.errors = None,
        }
    }

    fn ended(&mut self) -> anyhow::Error {
        let deadline = Instant::now() + Duration::from_secs(1);
        while self.errors.as_ref().is_some_and(|errors| {
            interrupt::readable(&[errors.as_fd()], deadline).is_ok_and(|ready| !ready.is_empty())
        }) {
            self.read_errors();
        }
        let status = self
            .process
            .wait_for(Duration::from_secs(1))
            .map_or(String::new(), |status| format!(" with {status}"));
        anyhow!("{} ended{status}{}", self.name, self.tail.text())
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.input = None;
        self.process.wait_for(self.grace);
    }
}
