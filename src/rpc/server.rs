//! Answers calls until the client closes the connection.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::wire::{self, Receiver};
use super::{Fault, Service, VERSION};
use crate::base::error::Interrupted;

/// The time between heartbeats. It is long, since each one takes a little CPU time from the
/// workload.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);

pub struct Server {
    input: Receiver,
    output: File,
    /// Send heartbeats during each call, so that the client can tell a long trial from a hang.
    pub heartbeats: bool,
    /// The server assumes that the client is gone if it is silent for this long.
    pub timeout: Duration,
}

impl Server {
    pub fn new(input: OwnedFd, output: OwnedFd) -> Self {
        let (input, never) = (Receiver::new("the client", input, None), u32::MAX.into());
        Self {
            input,
            output: output.into(),
            heartbeats: false,
            timeout: Duration::from_secs(never),
        }
    }

    pub fn on_stdio() -> Result<Self> {
        let input = std::io::stdin().as_fd().try_clone_to_owned()?;
        Ok(Self::new(input, std::io::stdout().as_fd().try_clone_to_owned()?))
    }

    pub fn serve<S: Service + ?Sized>(mut self, service: &mut S) -> Result<()> {
        self.send(&VERSION)?;
        while let Some(call) = self.receive()? {
            let work = || service.dispatch(call);
            match if self.heartbeats { self.with_heartbeats(work) } else { work() } {
                Err(error) if error.is::<Interrupted>() => return Err(error),
                reply => self.send(&reply.map_err(Fault::from))?,
            }
        }
        Ok(())
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        self.input.receive(self.timeout)
    }

    pub fn send(&self, message: &impl Serialize) -> Result<()> {
        Ok(wire::send(&self.output, message)?)
    }

    /// Runs `work` while sending heartbeats. If the client goes away meanwhile, this process exits,
    /// and the reaper ends whatever `work` had started.
    pub fn with_heartbeats<T>(&self, work: impl FnOnce() -> T) -> T {
        let (working, done) = mpsc::channel::<()>();
        let mut output = &self.output;
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while done.recv_timeout(HEARTBEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    if output.write_all(wire::HEARTBEAT).is_err() {
                        std::process::exit(1);
                    }
                }
            });
            let _working = working;
            work()
        })
    }
}
