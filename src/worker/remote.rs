//! A site at the far end of a child process: QEMU, or ssh.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};
use rustix::process::Signal;

use super::protocol::{OUT_OF_STEP, Reply, Request};
use super::{Channel, Site};
use crate::launch::Launcher;

/// An agent at work beats far more often than this, so this much silence is a hang.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Remote(Channel);

impl Remote {
    /// Runs `command`, which leads to `spectax __agent`, and waits for its greeting.
    pub fn start(command: Command) -> Result<Self> {
        let name = format!("`{}`", command.get_program().to_string_lossy());
        let mut channel = Channel::open(&name, &Launcher::default(), command, Signal::TERM)?;
        loop {
            match channel.receive(PATIENCE)? {
                Reply::Beat => {}
                hello => {
                    // Closing its input has the agent stop its servers and remove its files.
                    channel.grace = Duration::from_secs(15);
                    return Self::greeted(channel, &hello);
                }
            }
        }
    }

    /// For a channel whose first message has been read.
    pub fn greeted(channel: Channel, hello: &Reply) -> Result<Self> {
        const OURS: &str = env!("CARGO_PKG_VERSION");
        match hello {
            Reply::Hello { version } if version == OURS => Ok(Self(channel)),
            Reply::Hello { version } => bail!(
                "the other side runs spectax {version} and this is {OURS}: use one release on both"
            ),
            _ => bail!(OUT_OF_STEP),
        }
    }
}

impl Site for Remote {
    fn call(&mut self, request: Request) -> Result<Reply> {
        self.0.send(&request);
        loop {
            match self.0.receive(PATIENCE) {
                Ok(Reply::Beat) => {}
                Ok(reply) => return Ok(reply),
                Err(error) => {
                    self.0.grace = Duration::ZERO;
                    return Err(error);
                }
            }
        }
    }
}
