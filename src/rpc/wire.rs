//! Sends and receives messages as lines of JSON, over a pipe or a serial port.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::error_kind;
use crate::base::text::Tail;
use crate::base::{interrupt, units};

/// The prefix of every message, which lets the receiver skip a login banner or a wrapper's output.
const MARK: &[u8] = b"@spectax ";
/// An empty message. It only restarts the receiver's timeout.
pub const HEARTBEAT: &[u8] = b"@spectax \n";
const LONGEST_MESSAGE: usize = 64 << 20;

error_kind! {
    /// The other side did not answer in time.
    TimedOut
}

error_kind! {
    /// The other side has gone, which is also what a reboot looks like.
    Disconnected
}

pub fn send(mut output: &File, message: &impl Serialize) -> std::io::Result<()> {
    output.write_all(&[MARK, &serde_json::to_vec(message)?, b"\n"].concat())
}

pub struct Receiver {
    /// The name of the sender in error messages.
    pub name: String,
    input: File,
    stderr: Option<File>,
    unread: Vec<u8>,
    /// The last part of the sender's standard error, and of any output that was not a message.
    pub other_output: Tail,
}

impl Receiver {
    pub fn new(name: &str, input: OwnedFd, stderr: Option<OwnedFd>) -> Self {
        let (input, stderr) = (input.into(), stderr.map(File::from));
        Self { name: name.into(), input, stderr, unread: Vec::new(), other_output: Tail::default() }
    }

    /// The next message, or `None` once the sender has closed its end.
    pub fn receive<T: DeserializeOwned>(&mut self, timeout: Duration) -> Result<Option<T>> {
        let mut deadline = Instant::now() + timeout;
        while let Some(line) = self.line(deadline, timeout)? {
            match line.windows(MARK.len()).position(|window| window == MARK) {
                None => self.other_output.push(&line),
                Some(start) if line[start..].trim_ascii() == MARK.trim_ascii() => {
                    deadline = Instant::now() + timeout;
                }
                Some(start) => {
                    return serde_json::from_slice(&line[start + MARK.len()..])
                        .map(Some)
                        .with_context(|| format!("{} sent a damaged message", self.name));
                }
            }
        }
        Ok(None)
    }

    fn line(&mut self, deadline: Instant, timeout: Duration) -> Result<Option<Vec<u8>>> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.unread[searched..].iter().position(|&byte| byte == b'\n') {
                return Ok(Some(self.unread.drain(..=searched + end).collect()));
            }
            searched = self.unread.len();
            ensure!(searched <= LONGEST_MESSAGE, "{} sent a line of over 64 MiB", self.name);
            let fds: Vec<_> =
                [&self.input].into_iter().chain(&self.stderr).map(AsFd::as_fd).collect();
            let ready = interrupt::readable(&fds, deadline)?;
            if ready.is_empty() {
                let (name, said) = (&self.name, self.other_output.text());
                let limit = units::rough_duration(timeout.as_secs_f64());
                return Err(
                    TimedOut(format!("{name} timed out: no answer in {limit}{said}")).into()
                );
            }
            if ready.contains(&1) {
                self.read_stderr();
            }
            if ready.contains(&0) {
                let mut buffer = [0; 8192];
                match self.input.read(&mut buffer)? {
                    0 => return Ok(None),
                    count => self.unread.extend_from_slice(&buffer[..count]),
                }
            }
        }
    }

    /// Reads the rest of the standard error of a sender that has exited.
    pub fn drain_stderr(&mut self) {
        let deadline = Instant::now() + Duration::from_secs(1);
        while self.stderr.as_ref().is_some_and(|stderr| {
            interrupt::readable(&[stderr.as_fd()], deadline).is_ok_and(|ready| !ready.is_empty())
        }) {
            self.read_stderr();
        }
    }

    fn read_stderr(&mut self) {
        let mut buffer = [0; 8192];
        match self.stderr.as_mut().map(|stderr| stderr.read(&mut buffer)) {
            Some(Ok(count)) if count > 0 => self.other_output.push(&buffer[..count]),
            _ => self.stderr = None,
        }
    }
}
