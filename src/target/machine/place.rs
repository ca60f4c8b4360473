//! The machine under test as its controller sees it: this one, or a host over SSH.

use std::cell::RefCell;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

use super::link::{Link, Lost, Order, Session};
use super::ssh::Host;
use super::steward::Steward;
use super::system::System;
use crate::plan::{MachineOptions, On};
use crate::worker::protocol::{Reply, Request};
use crate::worker::{Bench, Remote, Site, agent};

pub struct Place {
    /// Before the host, so that the connection ends before the binary is removed.
    link: Option<Rc<RefCell<Link>>>,
    host: Option<Host>,
    /// The ID of the host's boot when it was last reached.
    boot: Option<String>,
    /// A reboot was ordered from that boot, and the next has not been seen.
    rebooting: bool,
    as_root: bool,
    boot_timeout: Duration,
}

impl Place {
    pub fn new(on: &On, options: &MachineOptions, as_root: bool, reboots: bool) -> Result<Self> {
        let host = match on {
            On::Ssh { user, host, port } => {
                Some(Host::new((user.as_deref(), host, *port), options, reboots)?)
            }
            _ => None,
        };
        let boot_timeout = options.boot_timeout();
        Ok(Self { link: None, host, boot: None, rebooting: false, as_root, boot_timeout })
    }

    pub fn host_name(&self) -> Option<&str> {
        self.host.as_ref().map(|host| host.name.as_str())
    }

    pub fn ask<T: DeserializeOwned>(&mut self, order: Order) -> Result<T> {
        let link = match self.link.clone() {
            Some(link) => link,
            None => {
                let link = match self.host {
                    Some(_) => {
                        Link::There(Session::start(self.spectax(&["__machine", "steward"])?)?)
                    }
                    None => Link::Here(Steward::new(System::real())),
                };
                Rc::clone(self.link.insert(Rc::new(link.into())))
            }
        };
        link.borrow_mut().ask(order)
    }

    /// Starts the boot that is armed, or else the default, and waits for a host to come back.
    pub fn reboot(&mut self) -> Result<()> {
        match self.ask::<()>(Order::Reboot) {
            Err(error) if !error.is::<Lost>() => return Err(error),
            _ => self.rebooting = true,
        }
        self.reconnect()
    }

    /// Waits for a host whose connection has gone.
    pub fn reconnect(&mut self) -> Result<()> {
        let Some(host) = &mut self.host else { return Ok(()) };
        self.link = None;
        let left = self.boot.as_deref().filter(|_| self.rebooting);
        self.boot = Some(host.await_boot(left, self.boot_timeout)?);
        self.rebooting = false;
        Ok(())
    }

    /// Leaves the host's copy of spectax to whoever reaches it next.
    pub fn pass_on(&mut self) {
        self.boot = None;
        self.host.iter_mut().for_each(Host::pass_on);
    }

    pub fn host_is_taken(&self) -> bool {
        self.host.as_ref().is_some_and(|host| host.is_taken)
    }

    pub fn is_rebooting(&self) -> bool {
        self.rebooting
    }

    /// A worker on the machine itself.
    pub fn site(&mut self, consent: bool) -> Result<Box<dyn Site>> {
        if self.host.is_none() {
            return Ok(Box::new(Bench::new(consent)));
        }
        let args: Vec<&str> = [agent::VERB].into_iter().chain(consent.then_some("--yes")).collect();
        self.site_behind(&args)
    }

    /// A worker that spectax leads to, when it is run on the machine with `args`.
    pub fn site_behind(&mut self, args: &[impl AsRef<str>]) -> Result<Box<dyn Site>> {
        let site = Remote::start(self.spectax(args)?)?;
        Ok(Box::new(Watched { site, link: self.link.clone() }))
    }

    fn spectax(&mut self, args: &[impl AsRef<str>]) -> Result<Command> {
        let Some(host) = &mut self.host else {
            let mut command =
                Command::new(crate::base::dirs::own_program().context("cannot find spectax")?);
            command.args(args.iter().map(AsRef::as_ref));
            return Ok(command);
        };
        if self.boot.is_none() {
            self.boot = Some(host.reach()?);
            if self.as_root {
                host.check_sudo()?;
            }
        }
        Ok(host.spectax(self.as_root, args))
    }
}

/// Once the steward's connection has ended, the machine may be restored at any moment, and what
/// the worker measures there is no longer the configuration that it is filed under.
struct Watched {
    site: Remote,
    link: Option<Rc<RefCell<Link>>>,
}

impl Site for Watched {
    fn call(&mut self, request: Request) -> Result<Reply> {
        let reply = self.site.call(request)?;
        let held = self.link.as_ref().is_none_or(|link| link.borrow_mut().is_alive());
        ensure!(held, "the hold on the host was lost, or `spectax restore` was run there");
        Ok(reply)
    }
}
