//! How the controller reaches the machine under test: in this process, or over SSH.

use std::cell::RefCell;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

use super::agent::{Agent, HostAgent};
use super::ssh::SshHost;
use super::system::System;
use crate::base::interrupt;
use crate::plan::{MachineOptions, On};
use crate::rpc::{Call, Client, Disconnected, Server, TimedOut, Transport};
use crate::runner::{self, LocalRunner, Runner};

/// How often the controller sends the host agent a heartbeat. sshd alone can take hours to notice a
/// dead peer.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(15);
/// The timeout of any call to the host agent, in addition to the time that `--settle` allows.
const CALL_TIMEOUT: Duration = Duration::from_secs(15 * 60);

pub trait Connection {
    fn agent(&mut self) -> Result<&mut dyn HostAgent>;

    /// Starts a runner directly on the machine.
    fn runner(&mut self, consent: bool) -> Result<Box<dyn Runner>>;

    /// Starts spectax on the machine with `args`, and returns the runner that it serves.
    fn spawn_runner(&mut self, args: &[String]) -> Result<Box<dyn Runner>>;

    /// Reboots into the armed boot, or else into the default entry. For a remote host, it waits
    /// until the host is back.
    fn reboot(&mut self) -> Result<()>;

    /// Waits until a host whose connection was lost can be reached again.
    fn reconnect(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether a reboot was requested, and the host has not been reached since.
    fn is_rebooting(&self) -> bool {
        false
    }

    /// Whether the host had an experiment's journal when it was last reached.
    fn is_taken(&self) -> bool {
        false
    }

    /// Keeps the copy of spectax on the host, so that this process's next connection can reuse it.
    fn leave_copy(&mut self) {}
}

pub fn open(
    on: &On,
    options: &MachineOptions,
    as_root: bool,
    reboots: bool,
) -> Result<Box<dyn Connection>> {
    let Some(address) = &on.address else {
        return Ok(Box::new(InProcess(Agent::new(System::real()))));
    };
    let (host, options) = (SshHost::new(address, options, reboots)?, options.clone());
    Ok(Box::new(OverSsh { agent: None, host, boot_id: None, rebooting: false, as_root, options }))
}

pub fn is_lost(error: &anyhow::Error) -> bool {
    error.is::<Disconnected>() || error.is::<TimedOut>()
}

/// Serves the host agent on standard input and output. It exits once the controller is gone, which
/// releases the controller lock.
pub fn serve(mut agent: Agent) -> Result<()> {
    interrupt::install()?;
    let mut server = Server::on_stdio()?;
    server.timeout = 4 * HEARTBEAT_INTERVAL;
    server.serve::<dyn HostAgent>(&mut agent)
}

fn connect_runner(command: Command) -> Result<Client> {
    let mut client = Client::connect(command)?;
    // Allow time for the runner to stop its servers and remove its files after its input closes.
    client.grace = Duration::from_secs(15);
    Ok(client)
}

struct InProcess(Agent);

impl Connection for InProcess {
    fn agent(&mut self) -> Result<&mut dyn HostAgent> {
        Ok(&mut self.0)
    }

    fn runner(&mut self, consent: bool) -> Result<Box<dyn Runner>> {
        Ok(Box::new(LocalRunner::new(consent)))
    }

    fn spawn_runner(&mut self, args: &[String]) -> Result<Box<dyn Runner>> {
        let mut command = crate::base::dirs::own_command().context("cannot find spectax")?;
        command.args(args);
        Ok(Box::new(connect_runner(command)?))
    }

    fn reboot(&mut self) -> Result<()> {
        self.0.reboot()
    }
}

struct OverSsh {
    /// This field is declared before `host`, so that the agent ends before its binary is removed.
    agent: Option<SharedClient>,
    host: SshHost,
    /// The ID of the host's boot when it was last reached.
    boot_id: Option<String>,
    rebooting: bool,
    as_root: bool,
    options: MachineOptions,
}

impl OverSsh {
    fn spectax(&mut self, args: &[impl AsRef<str>]) -> Result<Command> {
        if self.boot_id.is_none() {
            self.boot_id = Some(self.host.connect()?);
            if self.as_root {
                self.host.check_sudo()?;
            }
        }
        Ok(self.host.spectax(self.as_root, args))
    }
}

impl Connection for OverSsh {
    fn agent(&mut self) -> Result<&mut dyn HostAgent> {
        let agent = match self.agent.take() {
            Some(agent) => agent,
            None => {
                let mut client = Client::connect(self.spectax(&[super::VERB, super::AGENT])?)?;
                client.timeout = CALL_TIMEOUT + self.options.settle();
                client.send_heartbeats(HEARTBEAT_INTERVAL);
                Rc::new(client.into())
            }
        };
        Ok(self.agent.insert(agent))
    }

    fn runner(&mut self, consent: bool) -> Result<Box<dyn Runner>> {
        let args = [runner::VERB].into_iter().chain(consent.then_some("--yes"));
        self.spawn_runner(&args.map(String::from).collect::<Vec<_>>())
    }

    fn spawn_runner(&mut self, args: &[String]) -> Result<Box<dyn Runner>> {
        let client = connect_runner(self.spectax(args)?)?;
        Ok(Box::new(RemoteRunner { client, agent: self.agent.clone() }))
    }

    fn reboot(&mut self) -> Result<()> {
        match self.agent().and_then(|agent| agent.reboot()) {
            Err(error) if !is_lost(&error) => return Err(error),
            _ => self.rebooting = true,
        }
        self.reconnect()
    }

    fn reconnect(&mut self) -> Result<()> {
        self.agent = None;
        let left = self.boot_id.as_deref().filter(|_| self.rebooting);
        self.boot_id = Some(self.host.await_boot(left, self.options.boot_timeout())?);
        self.rebooting = false;
        Ok(())
    }

    fn is_rebooting(&self) -> bool {
        self.rebooting
    }

    fn is_taken(&self) -> bool {
        self.host.is_taken
    }

    fn leave_copy(&mut self) {
        self.boot_id = None;
        self.host.leave_copy();
    }
}

type SharedClient = Rc<RefCell<Client>>;

impl Transport for SharedClient {
    fn call<Reply: DeserializeOwned>(&mut self, call: Call) -> Result<Reply> {
        self.borrow_mut().call(call)
    }
}

/// A runner on a remote host, which rejects any reply that arrives after the agent's connection has
/// ended. From then on the watchdog may restore the host at any moment, so the trial may have run
/// in another configuration.
struct RemoteRunner {
    client: Client,
    agent: Option<SharedClient>,
}

impl Transport for RemoteRunner {
    fn call<Reply: DeserializeOwned>(&mut self, call: Call) -> Result<Reply> {
        let reply = self.client.call(call)?;
        let locked = self.agent.as_ref().is_none_or(|agent| agent.borrow_mut().is_running());
        ensure!(locked, "the lock on the host was lost, or `spectax restore` was run there");
        Ok(reply)
    }
}
