//! The calling side of the protocol. It talks to a child process: a probe worker, QEMU or ssh.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::wire::{self, Disconnected, Receiver};
use super::{Call, Fault, Transport, VERSION};
use crate::launch::{Launcher, Running};
use crate::state::ThreadState;

/// A connection to a child process. The child is ended when this is dropped.
pub struct Client {
    input: Option<Arc<Mutex<File>>>,
    output: Receiver,
    process: Running,
    /// True if a call got no reply. No more calls can be made, since the next reply might belong to
    /// that call.
    broken: bool,
    /// The longest wait for a message or a heartbeat.
    pub timeout: Duration,
    /// How long the child gets to clean up once its input has closed.
    pub grace: Duration,
}

impl Client {
    /// Starts `command` as the child, which error messages call `name`. Call [`Client::handshake`]
    /// next.
    pub fn spawn(
        name: &str,
        launcher: &Launcher,
        mut command: Command,
        ended_by: Signal,
    ) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = launcher.spawn(&mut command, ended_by)?;
        let child = &mut process.child;
        let stdout = child.stdout.take().context("the child has no output pipe")?;
        Ok(Self {
            input: child.stdin.take().map(|pipe| Arc::new(Mutex::new(OwnedFd::from(pipe).into()))),
            output: Receiver::new(name, stdout.into(), child.stderr.take().map(OwnedFd::from)),
            process,
            broken: false,
            // This is far longer than the time between a busy server's heartbeats.
            timeout: Duration::from_secs(120),
            grace: Duration::ZERO,
        })
    }

    /// Runs a `command` that connects to a server, such as `ssh`, and waits until the server is
    /// ready.
    pub fn connect(command: Command) -> Result<Self> {
        let name = format!("`{}`", command.get_program().to_string_lossy());
        let mut client = Self::spawn(&name, &Launcher::default(), command, Signal::TERM)?;
        client.handshake(client.timeout)?;
        Ok(client)
    }

    /// Waits for the server's version, and checks that it is the same as this one. This can be
    /// called again after a timeout.
    pub fn handshake(&mut self, timeout: Duration) -> Result<()> {
        let version: String = self.receive(timeout)?;
        ensure!(
            version == VERSION,
            "the other side runs spectax {version} and this is {VERSION}: use one release on both"
        );
        Ok(())
    }

    /// From now on, tells the server every `interval` that this client is still there.
    pub fn send_heartbeats(&self, interval: Duration) {
        let input = self.input.as_ref().map(Arc::downgrade).unwrap_or_default();
        std::thread::spawn(move || {
            let beat = || input.upgrade()?.lock().ok()?.write_all(wire::HEARTBEAT).ok();
            while beat().is_some() {
                std::thread::sleep(interval);
            }
        });
    }

    /// Sends a message. A failed write is ignored, because the next [`Client::receive`] reports why
    /// the child is gone.
    pub fn send(&mut self, message: &impl Serialize) {
        if let Some(Ok(input)) = self.input.as_ref().map(|input| input.lock()) {
            let _ = wire::send(&input, message);
        }
    }

    pub fn receive<T: DeserializeOwned>(&mut self, timeout: Duration) -> Result<T> {
        if let Some(message) = self.output.receive(timeout)? {
            return Ok(message);
        }
        self.output.drain_stderr();
        let status = self.process.wait_for(Duration::from_secs(1));
        let status = status.map_or(String::new(), |status| format!(" with {status}"));
        Err(Disconnected(format!("{} ended{status}{}", self.output.name, self.other_output()))
            .into())
    }

    /// The last lines that the child has printed, other than protocol messages.
    pub fn other_output(&self) -> String {
        self.output.other_output.text()
    }

    pub fn id(&self) -> u32 {
        self.process.child.id()
    }

    /// The speculation controls and filters that the child started with.
    pub fn inherited(&self) -> &ThreadState {
        &self.process.inherited
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.process.child.try_wait(), Ok(None))
    }
}

impl Transport for Client {
    fn call<Reply: DeserializeOwned>(&mut self, call: Call) -> Result<Reply> {
        if std::mem::replace(&mut self.broken, true) {
            return Err(Disconnected(format!("{} left a call unanswered", self.output.name)).into());
        }
        self.send(&call);
        let reply: Result<Reply, Fault> = self.receive(self.timeout)?;
        self.broken = false;
        Ok(reply?)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.input = None;
        self.process.wait_for(if self.broken { Duration::ZERO } else { self.grace });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::Usage;
    use crate::rpc::TimedOut;

    #[test]
    fn noise_is_skipped_errors_keep_their_kind_and_a_late_reply_is_never_used() {
        let script = format!(
            r#"echo Welcome; echo '@spectax "{VERSION}"'; read -r _; echo '@spectax '
            echo 'x@spectax {{"Ok":7}}'; read -r _; echo '@spectax {{"Err":{{"Usage":"no"}}}}'
            read -r _; read -r _; echo '@spectax {{"Ok":8}}'"#
        );
        let mut shell = Command::new("sh");
        shell.args(["-c", &script]);
        let mut client = Client::connect(shell).unwrap();
        let call =
            |client: &mut Client| client.call::<u8>(Call { method: "m".into(), args: ().into() });
        assert_eq!(call(&mut client).unwrap(), 7);
        assert!(call(&mut client).unwrap_err().is::<Usage>());
        client.timeout = Duration::from_millis(10);
        let error = call(&mut client).unwrap_err();
        assert!(error.is::<TimedOut>() && error.to_string().contains("Welcome"), "{error}");
        assert!(call(&mut client).unwrap_err().is::<Disconnected>());
    }
}
