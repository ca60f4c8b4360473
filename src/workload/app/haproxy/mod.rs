//! Connections forwarded by HAProxy, from wrk to a second HAProxy that is the origin.

mod ports;

use std::fs;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use rustix::process::{Resource, Signal, getrlimit};

use super::support;
use super::support::load::{self, Apply, Length, Load};
use super::support::server::Server;
use crate::base::error::unavailable;
use crate::base::scratch::Scratch;
use crate::launch::{Counter, Launcher, Program, SERVER_SLICE};
use crate::state::KernelFiles;
use crate::state::conntrack::ConnectionTable;
use crate::workload::tools::{ToolRun, wrk};
use crate::workload::{
    App, Args, Better, Builtin, Context, Kind, Measured, ProcessConfig, Series, Type, param,
};

pub const BUILTIN: Builtin = Builtin {
    name: "haproxy",
    summary: "Connections a second forwarded by HAProxy on loopback",
    moved_by: crate::workload::micro::PROGRAM,
    params: &[
        param("connections", Type::Count(1, 10_000), "32", "Connections open at once"),
        load::DURATION,
        param("keep-alive", Type::Flag, "off", "Send many requests on a connection, and not one"),
        param("size", Type::Size(1, 12 << 10), "64", "Bytes in the body of a response"),
        param("threads", Type::Count(1, 64), "1", "The proxy's threads"),
        param(
            "client-threads",
            Type::Count(1, 64),
            "",
            "The threads of wrk, and of the origin (as many as the proxy's)",
        ),
        load::APPLY,
        support::INTERLEAVE,
    ],
    check: |_| Ok(()),
    kind: Kind::App { open, seconds: |args| Length::of(args).alone() as f64 + 0.5 },
};

/// wrk counts in whole seconds, but ends its load and reports on SIGINT.
const END_EARLY: &str = "function setup() os.execute('(sleep 0.18; kill -INT $PPID) &') end";
/// An interleaving slice grows by this much for each connection, so that every connection is served
/// during the slice's warm-up.
const SLICE_FOR_A_CONNECTION: Duration = Duration::from_micros(375);
const MOST_INTERLEAVED_CONNECTIONS: u64 = 256;

/// The proxy and the origin of one trial.
struct Servers {
    proxy: Server,
    origin: Server,
    addresses: [SocketAddr; 2],
    origin_cpu: Option<Duration>,
}

struct Haproxy {
    haproxy: PathBuf,
    wrk: PathBuf,
    version: String,
    connections: u64,
    length: Length,
    keep_alive: bool,
    threads: u64,
    client_threads: u64,
    apply: Apply,
    timeout: Duration,
    scratch: Scratch,
}

fn open(args: &Args, context: &Context) -> Result<Box<dyn App>> {
    let haproxy = support::program("haproxy", "haproxy")?;
    let wrk = support::program("wrk", "wrk")?;
    let (connections, threads) = (args.count("connections")?, args.count("threads")?);
    // wrk does not raise its own limit.
    if getrlimit(Resource::Nofile).current.is_some_and(|limit| limit < connections + 32) {
        return Err(unavailable(format!("{connections} connections need a higher `ulimit -n`")));
    }
    let client_threads = args.count("client-threads").unwrap_or(threads);
    let scratch = Scratch::new()?;
    fs::write(scratch.path().join("body"), "x".repeat(args.size("size")? as usize))?;
    fs::write(scratch.path().join("summary.lua"), wrk::EXACT_LATENCIES)?;
    fs::write(scratch.path().join("brief.lua"), [wrk::EXACT_LATENCIES, END_EARLY].concat())?;
    let mut version = Command::new(&haproxy);
    version.arg("-v");
    let version = support::first_line(version);
    Ok(Box::new(Haproxy {
        version: version.split(' ').nth(2).unwrap_or(&version).to_owned(),
        haproxy,
        wrk,
        connections,
        length: Length::of(args),
        keep_alive: args.flag("keep-alive")?,
        threads,
        client_threads: client_threads.min(connections),
        apply: Apply::of(args)?,
        timeout: context.timeout,
        scratch,
    }))
}

impl App for Haproxy {
    fn trial(&mut self, process: &ProcessConfig) -> Result<Measured> {
        let mut servers = self.start_both(process, 0)?;
        ports::await_room_in_firewall(KernelFiles::live(), self.keep_alive)?;
        let wrk = self.wrk(process, &servers, "summary.lua", self.length.alone());
        let load = Load::capture(&mut servers.proxy, self.apply, wrk);
        servers.origin.check_alive()?;
        let load = load?;
        self.measured(process, &servers, &load, &summary(&load)?, servers.origin.cpu_time())
    }

    fn interleaved(&mut self, processes: &[ProcessConfig]) -> Result<Option<Vec<Measured>>> {
        let firewall = KernelFiles::live().connection_table().filter(|_| !self.keep_alive);
        let count = processes.len() as u64;
        if self.connections > MOST_INTERLEAVED_CONNECTIONS
            || firewall.is_some_and(|table| {
                !ConnectionTable { ports: count * table.ports, ..table }.has_room()
            })
        {
            return Ok(None);
        }
        let all = processes.iter().enumerate().map(|(slot, it)| self.start_both(it, slot));
        let mut all = all.collect::<Result<Vec<_>>>()?;
        let client = |(process, servers): (_, &Servers)| Program {
            servers: vec![servers.origin.id()],
            counter: Some(Counter::ClientWrites),
            ..self.wrk(process, servers, "summary.lua", self.length.shared(count))
        };
        let clients = processes.iter().zip(&all).map(client).collect();
        let proxies = all.iter_mut().map(|servers| &mut servers.proxy).collect();
        let slice = SERVER_SLICE + SLICE_FOR_A_CONNECTION * self.connections as u32;
        let loads = Load::interleave(proxies, self.apply, clients, slice)?;
        // wrk's latencies include the pauses, so they come from a short load that has none.
        let measured = |((process, servers), load): ((_, &mut Servers), _)| {
            let (origin_cpu, wrk) =
                (servers.origin.cpu_time(), self.wrk(process, servers, "brief.lua", 1));
            let brief = Load::capture(&mut servers.proxy, self.apply, wrk)?;
            self.measured(process, servers, load, &summary(&brief)?, origin_cpu)
        };
        processes.iter().zip(&mut all).zip(&loads).map(measured).collect::<Result<_>>().map(Some)
    }
}

/// Reads wrk's summary of a load. It fails if wrk counted errors or got no answer.
fn summary(load: &Load) -> Result<ToolRun> {
    let summary = wrk::read(&load.output)?.pop().context("wrk printed no summary")?;
    ensure!(
        summary.errors == 0.0,
        "wrk met errors{}, so its rate is not throughput: try fewer `connections`",
        summary.error_kinds
    );
    ensure!(summary.operations > Some(0.0), "no request was answered: raise `duration`");
    Ok(summary)
}

impl Haproxy {
    /// Assembles the result of a trial. `origin_cpu` is the origin's total CPU time at the end of
    /// `load`.
    fn measured(
        &self,
        process: &ProcessConfig,
        servers: &Servers,
        load: &Load,
        latencies: &ToolRun,
        origin_cpu: Option<Duration>,
    ) -> Result<Measured> {
        let summary = summary(load)?;
        let requests = summary.operations.unwrap_or_default();
        ports::check_exhaustion(servers.addresses, requests)?;
        let value =
            |run: &ToolRun, name| run.value(name).with_context(|| format!("wrk printed no {name}"));

        let (rate, each) =
            if self.keep_alive { ("req/s", "µs/req") } else { ("conn/s", "µs/conn") };
        let pace = load.pace(value(&summary, "rate")?, requests)?;
        let scale = 1e6 * pace.useful / requests;
        let metrics = vec![
            Series::single("rate", rate, Better::Higher, pace.rate),
            Series::single("latency", "ms", Better::Lower, value(latencies, "latency")?),
            Series::single("latency-p99", "ms", Better::Lower, value(latencies, "latency-p99")?),
        ];
        let mut measured = load.measured(metrics, each, scale);
        let remedy = "raise `client-threads` on a machine with CPUs to spare";
        measured.warnings.extend(load.bottleneck("wrk", self.client_threads, remedy));
        if let Some((after, before)) = origin_cpu.zip(servers.origin_cpu) {
            let used = after.saturating_sub(before);
            let value = scale * used.as_secs_f64();
            measured.metrics.push(Series::single("origin-cpu", each, Better::Lower, value));
            if load.saturates(used, self.client_threads) {
                measured.warnings.push(format!("The origin server was the bottleneck: {remedy}."));
            }
        }
        measured.warnings.extend(support::unused_compiler(process, "haproxy"));
        measured.facts.insert("haproxy".into(), self.version.clone());
        Ok(measured)
    }

    /// Starts the origin and the proxy. `slot` keeps apart the files of trials that are
    /// interleaved.
    fn start_both(&self, process: &ProcessConfig, slot: usize) -> Result<Servers> {
        let answer = "http-request return status 200 content-type text/plain file body";
        let (mut origin, origin_address) =
            self.start("the origin", slot, &Launcher::default(), self.client_threads, answer)?;
        let option = if self.keep_alive { "http-keep-alive" } else { "http-server-close" };
        let forward = format!("option {option}\n  server origin {origin_address}");
        let (mut proxy, address) =
            self.start("HAProxy", slot, &self.apply.server(process), self.threads, &forward)?;
        let patience = self.timeout.min(Duration::from_secs(120));
        origin.wait_until(patience, || ports::answers(origin_address))?;
        proxy.wait_until(patience, || ports::answers(address))?;
        Ok(Servers {
            origin_cpu: origin.cpu_time(),
            proxy,
            origin,
            addresses: [address, origin_address],
        })
    }

    /// An HAProxy that listens on its standard input, and handles requests by `rules`.
    fn start(
        &self,
        name: &str,
        slot: usize,
        launcher: &Launcher,
        threads: u64,
        rules: &str,
    ) -> Result<(Server, SocketAddr)> {
        let listener = ports::listen()?;
        let address = listener.local_addr()?;
        // Retries are off, so that a failed connection is counted as an error.
        let config = format!(
            "global\n  nbthread {threads}\n  maxconn {most}\n\
             listen main\n  mode http\n  bind fd@0\n  maxconn {most}\n  retries 0\n  \
             timeout connect 60s\n  timeout client 60s\n  timeout server 60s\n  {rules}\n",
            most = 2 * self.connections + 16
        );
        let file = self.scratch.path().join(format!("{}-{slot}.cfg", name.replace(' ', "-")));
        fs::write(&file, config)?;
        let mut command = launcher.command(&self.haproxy);
        command.args(["-db", "-f"]).arg(&file).current_dir(self.scratch.path());
        command.stdin(OwnedFd::from(listener));
        let log = file.with_extension("log");
        Ok((Server::start(name, launcher, command, &log, Signal::TERM)?, address))
    }

    fn wrk(
        &self,
        process: &ProcessConfig,
        servers: &Servers,
        script: &str,
        seconds: u64,
    ) -> Program<'static> {
        let launcher = self.apply.client(process);
        let mut command = launcher.command(&self.wrk);
        command.current_dir(self.scratch.path()).env("LC_ALL", "C");
        command.args(["--timeout", "10s", "-s", script]);
        command.arg(format!("-t{}", self.client_threads)).arg(format!("-c{}", self.connections));
        if !self.keep_alive {
            command.args(["-H", "Connection: close"]);
        }
        command.arg(format!("-d{seconds}s")).arg(format!("http://{}/", servers.addresses[0]));
        Program::new(&launcher, command, self.timeout + Duration::from_secs(seconds))
    }
}
