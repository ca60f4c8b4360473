//! Takes a service through its steps.

use std::collections::BTreeMap;
use std::collections::VecDeque;
use std::fs::Permissions;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};

use super::Service;
use super::builds::Builds;
use crate::base::error::usage;
use crate::base::reaper::Cleanup;
use crate::base::scratch::Scratch;
use crate::base::user::is_root;
use crate::launch::{Finished, Launcher};
use crate::state::system;
use crate::workload::app::daemons::script_warning;
use crate::workload::app::support::account::{self, Account};
use crate::workload::app::support::load::{Apply, Load};
use crate::workload::app::support::server::Server;
use crate::workload::app::support::{self, disk, shell};
use crate::workload::metrics::{self, TimedPart};
use crate::workload::rule::Scanner;
use crate::workload::{App, Better, Context, Measured, ProcessConfig, Series};

/// The time limit for `stop` when it runs after Ctrl-C, when nobody wants to wait long.
const STOP_AFTER_INTERRUPT: Duration = Duration::from_secs(10);

/// How long a `start` such as `systemctl start` is given to return, before `ready` is tried.
const CLIENT_RETURNS_WITHIN: Duration = Duration::from_secs(5);

type Variables = BTreeMap<String, String>;

pub struct ServiceApp {
    service: Service,
    timeout: Duration,
    builds: Builds,
    account: Option<Account>,
    /// Holds the builds, the server's log, and `data`, which is the user's `$SPECTAX_SCRATCH`.
    scratch: Scratch,
}

impl ServiceApp {
    pub fn new(service: Service, context: &Context) -> Result<Self> {
        if !service.folder.is_dir() {
            let folder = service.folder.display();
            return Err(usage(format!(
                "the steps run in {folder}, which is no folder: set `folder`"
            )));
        }
        let parent = disk::default_parent();
        let account = other_account(&service, &parent)?;
        let scratch = Scratch::inside(&parent)?;
        if account.is_some() {
            std::fs::set_permissions(scratch.path(), Permissions::from_mode(0o711))?;
        }
        account::private_folder(&scratch.path().join("data"), account.as_ref())?;
        let (timeout, builds) = (context.timeout, Builds::default());
        let app = Self { service, timeout, builds, account, scratch };
        let variables = app.variables(&ProcessConfig::default(), None);
        app.step("setup", &app.service.setup, &Launcher::default(), &variables)?;
        Ok(app)
    }

    fn variables(&self, process: &ProcessConfig, build: Option<&Path>) -> Variables {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let mut variables = Variables::new();
        variables.insert("SPECTAX_SCRATCH".into(), text(&self.scratch.path().join("data")));
        if let Some(Account { name, home, .. }) = &self.account {
            let login = [("HOME", home), ("USER", name), ("LOGNAME", name)];
            let unset =
                login.into_iter().filter(|(key, _)| !process.launcher.env.contains_key(*key));
            variables.extend(unset.map(|(key, value)| (key.into(), value.clone())));
        }
        variables.extend(build.map(|folder| ("SPECTAX_BUILD".into(), text(folder))));
        variables.extend(support::compiler_variables(process).map(|(k, v)| (k.into(), v.into())));
        variables
    }

    fn shell(&self, script: &str, launcher: &Launcher, variables: &Variables) -> Command {
        let mut command = launcher.command("/bin/sh");
        command.args(["-ec", script]);
        self.in_place(command, variables)
    }

    /// Makes `command` run in the service's folder and as the service's user.
    fn in_place(&self, mut command: Command, variables: &Variables) -> Command {
        command.current_dir(&self.service.folder).envs(variables);
        if let Some(account) = &self.account {
            command.uid(account.uid).gid(account.gid);
        }
        command
    }

    /// Runs an untimed step, if the service has it.
    fn step(
        &self,
        name: &str,
        script: &Option<String>,
        launcher: &Launcher,
        variables: &Variables,
    ) -> Result<()> {
        let Some(script) = script else { return Ok(()) };
        let command = self.shell(script, launcher, variables);
        launcher.run(command, self.timeout, None).map(drop).with_context(|| format!("`{name}`"))
    }

    /// Runs the timed step, and reads the user's metrics from its output.
    fn run(&self, launcher: &Launcher, variables: &Variables) -> Result<(Finished, Measured)> {
        let argv = ["sh", "-c", &self.service.run].map(String::from);
        let mut scanner =
            Scanner::new(&self.service.metrics, self.service.parse.as_deref(), &argv)?;
        let wanted = !scanner.is_idle();
        let mut read = |stream, line: &[u8]| scanner.line(stream, line);
        let reader = wanted.then_some(&mut read as _);
        let command = self.in_place(shell::command(launcher, "-ec", &self.service.run), variables);
        let finished = launcher.run(command, self.timeout, reader).context("`run`")?;
        Ok((finished, scanner.take()?))
    }

    fn alone(&self, process: &ProcessConfig, variables: &Variables) -> Result<Measured> {
        self.step("warmup", &self.service.warmup, &process.launcher, variables)?;
        let timed = TimedPart::start();
        let (finished, mut measured) = self.run(&process.launcher, variables)?;
        timed.stop(Some(&finished));
        measured.metrics.extend(metrics::of_finished(&finished).metrics);
        measured.thread = Some(finished.inherited);
        measured.warnings.extend(finished.warning);
        if process.launcher != Launcher::default() {
            measured.warnings.extend(script_warning(&self.service.run));
        }
        Ok(measured)
    }

    fn served(
        &self,
        start: &str,
        process: &ProcessConfig,
        variables: &Variables,
    ) -> Result<Measured> {
        let Service { stop, folder, apply, .. } = &self.service;
        let (launcher, untimed) = (apply.server(process), untimed(process));
        let log = self.scratch.path().join("server.log");
        let command = self.shell(start, &launcher, variables);
        let user = self.account.as_ref().map(Account::ids);
        let env: Variables = untimed.env.clone().into_iter().chain(variables.clone()).collect();
        let cleanup =
            stop.clone().map(|script| Cleanup::Shell { script, folder: folder.clone(), env, user });
        let (mut server, _cleanup) =
            Server::start_supervised("the server", &launcher, &command, user, &log, cleanup)?;

        let measured = self.measure(&mut server, process, variables);
        // A server that died may have found its port taken: `stop` would reach the one that has it.
        let stop = if server.check_alive().is_ok() { stop } else { &None };
        let stopped = self.step("stop", stop, &untimed, variables);
        if let (Some(script), Err(_)) = (stop, crate::base::interrupt::check()) {
            // Ctrl-C has cut the `stop` above short, so run it with a wait that ignores signals.
            let mut command = self.shell(script, &untimed, variables);
            let quiet = std::process::Stdio::null;
            command.stdin(quiet()).stdout(quiet()).stderr(quiet());
            untimed
                .spawn(&mut command, rustix::process::Signal::KILL)?
                .wait_for(STOP_AFTER_INTERRUPT);
        }
        let mut measured = measured?;
        stopped?;
        if launcher != Launcher::default() {
            measured.warnings.extend(script_warning(start));
        }
        Ok(measured)
    }

    fn measure(
        &self,
        server: &mut Server,
        process: &ProcessConfig,
        variables: &Variables,
    ) -> Result<Measured> {
        let Service { ready, warmup, apply, .. } = &self.service;
        let (client, untimed, timeout) =
            (apply.client(process), untimed(process), self.service.ready_timeout()?);
        if self.service.start.as_deref().and_then(script_warning).is_some() {
            server.let_start_return(CLIENT_RETURNS_WITHIN)?;
        }
        server.wait_until(timeout, || {
            let command = self.shell(ready.as_deref().unwrap_or_default(), &untimed, variables);
            untimed.run(command, timeout, None).map(drop).context("`ready`")
        })?;
        self.step("warmup", warmup, &client, variables)?;
        let mut own = Measured::default();
        let load = Load::run(server, *apply, || {
            let finished;
            (finished, own) = self.run(&client, variables)?;
            Ok(finished)
        })?;
        let switched = *apply != Apply::Client && !process.launcher.switches.is_empty();
        if switched && load.thread.is_none() {
            bail!(
                "`start` left no process of its own, so the process configuration did not reach \
                 the server: start the server itself, or use boot configurations"
            );
        }
        own.metrics.push(Series::single(
            "wall",
            "s",
            Better::Lower,
            load.client.wall.as_secs_f64(),
        ));
        let mut measured = load.measured(own.metrics, "s", 1.0);
        measured.warnings.extend(own.warnings);
        // The client's thread count is unknown. If the server has idle time, a client that keeps
        // one CPU busy is taken to be the bottleneck.
        let server_rests = load.server_cpu.is_some_and(|used| !load.saturates(used, 1));
        let threads = if server_rests { 1 } else { support::cpus() };
        measured.warnings.extend(load.bottleneck("`run`", threads, "give it more threads"));
        Ok(measured)
    }
}

/// The service's `user`, unless that is who runs spectax.
fn other_account(service: &Service, scratch_parent: &Path) -> Result<Option<Account>> {
    let Some(user) = &service.user else { return Ok(None) };
    let refuse = |why: String| Err(usage(format!("user: `{user}` {why}")));
    let Some(account) = Account::find(user) else {
        return refuse("does not exist on the machine that runs the steps".into());
    };
    if account.uid == rustix::process::geteuid().as_raw() {
        return Ok(None);
    } else if !is_root() {
        return refuse("is someone else: run spectax as root or as that user".into());
    }
    for (folder, remedy) in [(&*service.folder, "`folder`"), (scratch_parent, "TMPDIR")] {
        if !account.can_enter(folder) {
            return refuse(format!("cannot enter {}: set {remedy} to another", folder.display()));
        }
    }
    Ok(Some(account))
}

/// The launcher for untimed steps, which applies only the configuration's environment variables.
fn untimed(process: &ProcessConfig) -> Launcher {
    Launcher { env: process.launcher.env.clone(), ..Launcher::default() }
}

impl App for ServiceApp {
    fn prepare(&mut self, process: &ProcessConfig) -> Result<()> {
        if self.service.build.is_none() {
            return Ok(());
        }
        let mut builds = std::mem::take(&mut self.builds);
        let built = builds.ensure(process, self.scratch.path(), |folder| {
            account::hand_over(folder, self.account.as_ref())?;
            let mut variables = self.variables(process, Some(folder));
            if std::env::var_os("CC").is_none() && !process.launcher.env.contains_key("CC") {
                variables.entry("CC".into()).or_insert_with(|| "cc".into());
            }
            self.step("build", &self.service.build, &untimed(process), &variables)
        });
        self.builds = builds;
        built
    }

    fn trial(&mut self, process: &ProcessConfig) -> Result<Measured> {
        let mut variables = self.variables(process, self.builds.folder(process));
        let hint = "the server is not running yet: what needs it belongs in `warmup`";
        let reset = self.step("reset", &self.service.reset, &untimed(process), &variables);
        let mut measured = match &self.service.start {
            Some(start) => {
                reset.context(hint)?;
                variables.insert("SPECTAX_PORT".into(), free_port()?.to_string());
                self.served(start, process, &variables)?
            }
            None => reset.and_then(|()| self.alone(process, &variables))?,
        };
        if self.service.build.is_none() {
            measured
                .warnings
                .extend(support::unused_compiler(process, "a service without `build`"));
        }
        measured.facts.insert("file-system".into(), system::file_system(self.scratch.path()));
        Ok(measured)
    }
}

/// Finds a free port. It avoids the ports that it returned recently, since their servers may not
/// have bound them yet.
fn free_port() -> Result<u16> {
    const REMEMBERED: usize = 1024;
    static LATEST: Mutex<VecDeque<u16>> = Mutex::new(VecDeque::new());
    let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    let mut port = 0;
    // A narrow range of local ports may have no other to give.
    for _ in 0..16 {
        port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        if !latest.contains(&port) {
            break;
        }
    }
    latest.push_front(port);
    latest.truncate(REMEMBERED);
    Ok(port)
}
