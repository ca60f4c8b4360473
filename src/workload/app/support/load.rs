//! Runs a load generator against a server, and accounts for the two apart.

use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::server::Server;
use crate::base::interrupt;
use crate::launch::{
    Finished, Interleaved, Launcher, Pace, Program, Progress, Slices, interleave, text_reader,
};
use crate::state::ThreadState;
use crate::workload::metrics::TimedPart;
use crate::workload::{Args, Better, Measured, Param, ProcessConfig, Series, Type, param};

/// The server's processes are checked this long into the load, when its workers exist.
const CHECK_AFTER: Duration = Duration::from_millis(400);
/// The share of the available CPU time at which a program counts as saturated.
const SATURATED: f64 = 0.9;

pub const APPLY: Param = param(
    "apply",
    Type::Choice(&["both", "server", "client"]),
    "both",
    "Which side gets a process configuration",
);

pub const DURATION: Param = param(
    "duration",
    Type::Duration,
    "",
    "Length of each trial's load, rounded up to seconds (2s, or 0.5s when interleaved)",
);

/// How long a trial's load lasts, for a load generator that counts in whole seconds.
#[derive(Clone, Copy)]
pub struct Length(Option<u64>);

impl Length {
    pub fn of(args: &Args) -> Self {
        Self(super::whole_seconds(args, DURATION.name).ok())
    }

    pub fn alone(self) -> u64 {
        self.0.unwrap_or(2)
    }

    /// The total seconds for `count` interleaved trials. They are short by default, since a few
    /// long trials give a much wider confidence interval than many short ones in the same time.
    pub fn shared(self, count: u64) -> u64 {
        self.0.map_or(count.div_ceil(2), |each| count * each)
    }
}

/// Which side gets a process configuration.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Apply {
    #[default]
    Both,
    Server,
    Client,
}

impl Apply {
    pub fn of(args: &Args) -> Result<Self> {
        Ok(serde_json::from_value(args.text(APPLY.name)?.into())?)
    }

    pub fn server(self, process: &ProcessConfig) -> Launcher {
        if self == Self::Client { Launcher::default() } else { process.launcher.clone() }
    }

    pub fn client(self, process: &ProcessConfig) -> Launcher {
        if self == Self::Server { Launcher::default() } else { process.launcher.clone() }
    }
}

/// One run of a load generator.
pub struct Load {
    pub client: Finished,
    pub server_cpu: Option<Duration>,
    /// The thread state of the side that has the configuration, or `None` if the server's processes
    /// cannot be seen.
    pub thread: Option<ThreadState>,
    /// What the client printed.
    pub output: String,
    /// The slices in which the load ran, if it was interleaved with others.
    pub slices: Option<Slices>,
    /// How far an interleaved load had come at various times.
    pub progress: Vec<Progress>,
}

impl Load {
    /// Runs a load by calling `client`. If the server dies meanwhile, its death is the error that
    /// is reported.
    pub fn run(
        server: &mut Server,
        apply: Apply,
        client: impl FnOnce() -> Result<Finished>,
    ) -> Result<Self> {
        let before = server.cpu_time();
        let (finishing, finished) = mpsc::channel::<()>();
        let watched = &*server;
        let timed = TimedPart::start();
        let (client, verified) = std::thread::scope(|scope| {
            let verifier = scope.spawn(move || {
                let _ = finished.recv_timeout(CHECK_AFTER);
                watched.verify()
            });
            let client = client();
            drop(finishing);
            (client, verifier.join())
        });
        timed.stop(None);
        interrupt::check()?;
        server.check_alive()?;
        let client = client.map_err(|error| anyhow!("{error:#}{}", server.log_tail()))?;
        let during = verified.map_err(|_| anyhow!("the thread that checks the server died"))??;
        Self::ended(server, apply, client, before, during)
    }

    /// Runs `client`, and keeps what it prints.
    pub fn capture(server: &mut Server, apply: Apply, client: Program) -> Result<Self> {
        let (Program { launcher, command, options, .. }, mut output) = (client, String::new());
        let run = || launcher.run(command, options, Some(&mut text_reader(&mut output, None)));
        let load = Self::run(server, apply, run)?;
        Ok(Self { output, ..load })
    }

    /// Runs each client against its server, interleaved in slices, and keeps what the clients
    /// print.
    pub fn interleave(
        servers: Vec<&mut Server>,
        apply: Apply,
        mut clients: Vec<Program>,
        slice: Duration,
    ) -> Result<Vec<Self>> {
        for (client, server) in clients.iter_mut().zip(&servers) {
            (client.capture, client.is_steady) = (true, true);
            client.servers.push(server.id());
        }
        let before: Vec<_> = servers.iter().map(|server| server.cpu_time()).collect();
        let mut during = vec![None; servers.len()];
        let ran = interleave(clients, slice, |index| {
            servers[index].verify().map(|state| during[index] = state)
        })?;
        let load = |((server, ran), (before, during)): ((&mut Server, Interleaved), _)| {
            server.check_alive()?;
            let load = Self::ended(server, apply, ran.finished, before, during)?;
            Ok(Self {
                output: ran.output,
                slices: Some(ran.slices),
                progress: ran.progress,
                ..load
            })
        };
        servers.into_iter().zip(ran).zip(before.into_iter().zip(during)).map(load).collect()
    }

    fn ended(
        server: &Server,
        apply: Apply,
        client: Finished,
        before: Option<Duration>,
        during: Option<ThreadState>,
    ) -> Result<Self> {
        let server_cpu = server.cpu_time().zip(before).map(|(now, then)| now.saturating_sub(then));
        let during = during.or(server.verify()?);
        let thread = if apply == Apply::Client { Some(client.inherited.clone()) } else { during };
        let (output, slices, progress) = Default::default();
        Ok(Self { client, server_cpu, thread, output, slices, progress })
    }

    /// The pace of a load that completed `operations`. The rate that the client `reported` holds
    /// only if the load was never paused.
    pub fn pace(&self, reported: f64, operations: f64) -> Result<Pace> {
        let unpaused = Ok(Pace { rate: reported, useful: 1.0 });
        self.slices.as_ref().map_or(unpaused, |slices| slices.pace(&self.progress, operations))
    }

    pub fn client_cpu(&self) -> Duration {
        self.client.usage.user + self.client.usage.system
    }

    /// Builds a trial's result from `metrics` and each side's CPU seconds. Multiplying those by
    /// `scale` converts them to `unit`.
    pub fn measured(&self, mut metrics: Vec<Series>, unit: &str, scale: f64) -> Measured {
        let sides = [("server-cpu", self.server_cpu), ("client-cpu", Some(self.client_cpu()))];
        metrics.extend(sides.into_iter().filter_map(|(name, time)| {
            Some(Series::single(name, unit, Better::Lower, time?.as_secs_f64() * scale))
        }));
        let warnings = self.client.warning.iter().cloned().collect();
        Measured { thread: self.thread.clone(), warnings, ..Measured::of(metrics) }
    }

    /// Whether the CPU time `used` is enough to have kept `threads` threads busy for the whole
    /// load.
    pub fn saturates(&self, used: Duration, threads: u64) -> bool {
        used >= self.client.wall.mul_f64(SATURATED * threads as f64)
    }

    /// A warning if a client with this many `threads` set the pace, and not the server.
    pub fn bottleneck(&self, client: &str, threads: u64, remedy: &str) -> Option<String> {
        let share = |time: Duration| time.as_secs_f64() / self.client.wall.as_secs_f64();
        let server = self.server_cpu.map_or(0.0, share);
        client_limits(share(self.client_cpu()), server, threads, super::cpus()).then(|| {
            format!(
                "The load generator ({client}) was the bottleneck, which hides part of the \
                 server's cost: compare server-cpu, or {remedy}."
            )
        })
    }
}

/// Whether the client was the bottleneck. It was if its threads were never idle, or if the machine
/// was full and the client used more of it than the server. `client` and `server` are numbers of
/// busy CPUs.
fn client_limits(client: f64, server: f64, threads: u64, cpus: u64) -> bool {
    client >= SATURATED * threads.min(cpus) as f64
        || (client + server >= SATURATED * cpus as f64 && client > server)
}

#[cfg(test)]
mod tests {
    use super::client_limits;

    #[test]
    fn only_a_client_that_sets_the_pace_is_a_bottleneck() {
        assert!(client_limits(0.98, 3.0, 1, 16));
        assert!(client_limits(1.2, 0.7, 2, 2));
        assert!(!client_limits(0.98, 3.0, 4, 16));
        assert!(!client_limits(0.6, 1.4, 2, 2));
    }
}
