//! Redis under redis-benchmark, with a new server for every trial.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use rustix::process::Signal;

use super::support::load::{self, Apply, Load};
use super::support::server::Server;
use super::support::{self, program};
use crate::base::error::unavailable;
use crate::base::scratch::Scratch;
use crate::launch::{Counter, Launcher, Program, SERVER_SLICE};
use crate::state::memory;
use crate::workload::tools::redis::TOOL;
use crate::workload::{App, Args, Builtin, Context, Kind, Measured, ProcessConfig, Type, param};

pub const BUILTIN: Builtin = Builtin {
    name: "redis",
    summary: "Redis requests a second, on a private server",
    moved_by: crate::workload::micro::PROGRAM,
    params: &[
        param("test", Type::Choice(&["get", "set", "incr"]), "get", "The command that is sent"),
        param(
            "requests",
            Type::Count(1000, 1_000_000_000),
            "",
            "Requests in each trial (200000, or 40000 when interleaved)",
        ),
        param("clients", Type::Count(1, 1000), "50", "Connections"),
        param("pipeline", Type::Count(1, 1000), "1", "Requests that a client sends at once"),
        param("keys", Type::Count(1, 100_000_000), "10000", "Keys, which are chosen at random"),
        param("size", Type::Size(1, 1 << 20), "64", "Bytes in a value"),
        load::APPLY,
        support::INTERLEAVE,
    ],
    check: |_| Ok(()),
    kind: Kind::App {
        open,
        seconds: |args| 0.2 + args.count("requests").unwrap_or(REQUESTS) as f64 / 1e5,
    },
};

const REQUESTS: u64 = 200_000;
/// The number of round trips in an interleaved trial, unless `requests` is given.
const INTERLEAVED: u64 = 40_000;
/// The fewest round trips for which trials are interleaved. A shorter trial would have too few
/// slices.
const FEWEST_INTERLEAVED: u64 = 20_000;
/// Redis's own memory for each key, roughly.
const BYTES_PER_KEY: u64 = 100;
/// Stores the keys that redis-benchmark asks for, so that no `get` misses.
const FILL: &str = "local value = string.rep('x', ARGV[2]) \
    for n = 0, ARGV[1] - 1 do redis.call('set', string.format('key:%012d', n), value) end \
    return redis.call('dbsize')";

struct Redis {
    server: PathBuf,
    cli: PathBuf,
    benchmark: PathBuf,
    version: String,
    args: Args,
    timeout: Duration,
    scratch: Scratch,
}

fn bytes(args: &Args) -> Result<u64> {
    Ok(args.count("keys")? * (args.size("size")? + BYTES_PER_KEY))
}

/// The name of a server's socket. It is relative to the scratch folder, where every program runs,
/// since a full path could be too long.
fn socket(slot: usize) -> String {
    format!("redis-{slot}.sock")
}

fn open(args: &Args, context: &Context) -> Result<Box<dyn App>> {
    if bytes(args)? > memory::usable() / 2 {
        return Err(unavailable(
            "the values would take over half the memory: lower `keys` or `size`",
        ));
    }
    let server = program("redis-server", "redis-server")?;
    let mut version = Command::new(&server);
    version.arg("--version");
    let version = support::first_line(version);
    let number = version.split(' ').find_map(|word| word.strip_prefix("v="));
    Ok(Box::new(Redis {
        version: number.unwrap_or(&version).to_owned(),
        server,
        cli: program("redis-cli", "redis-tools")?,
        benchmark: program("redis-benchmark", "redis-tools")?,
        args: args.clone(),
        timeout: context.timeout,
        scratch: Scratch::new()?,
    }))
}

impl App for Redis {
    fn trial(&mut self, process: &ProcessConfig) -> Result<Measured> {
        let apply = Apply::of(&self.args)?;
        let requests = self.args.count("requests").unwrap_or(REQUESTS);
        let mut server = self.start(&apply.server(process), 0)?;
        let load = Load::capture(&mut server, apply, self.client(process, 0, requests)?)?;
        self.measured(process, requests, &load, &load)
    }

    fn interleaved(&mut self, processes: &[ProcessConfig]) -> Result<Option<Vec<Measured>>> {
        let (apply, pipeline) = (Apply::of(&self.args)?, self.args.count("pipeline")?);
        let requests = self.args.count("requests").unwrap_or(REQUESTS.min(INTERLEAVED * pipeline));
        if requests / pipeline < FEWEST_INTERLEAVED
            || processes.len() as u64 * bytes(&self.args)? > memory::usable() / 4
        {
            return Ok(None);
        }
        let slots = || processes.iter().enumerate();
        let servers = slots().map(|(slot, process)| self.start(&apply.server(process), slot));
        let mut servers = servers.collect::<Result<Vec<_>>>()?;
        let clients = slots().map(|(slot, process)| self.client(process, slot, requests));
        let clients = clients.collect::<Result<_>>()?;
        let loads = Load::interleave(servers.iter_mut().collect(), apply, clients, SERVER_SLICE)?;
        // The client's latencies include the pauses, so they come from a load that has none. Each
        // connection's first request is slow, and those must stay well under the slowest 1%.
        let measured = |(slot, process)| {
            let client = self.client(process, slot, requests / 2)?;
            let brief = Load::capture(&mut servers[slot], apply, client)?;
            self.measured(process, requests, &loads[slot], &brief)
        };
        slots().map(measured).collect::<Result<_>>().map(Some)
    }
}

impl Redis {
    fn measured(
        &self,
        process: &ProcessConfig,
        requests: u64,
        load: &Load,
        latencies: &Load,
    ) -> Result<Measured> {
        // The CSV rows start with a quote, and redis-benchmark's warnings do not.
        let read = |load: &Load| -> Result<_> {
            let table: String =
                load.output.split_inclusive('\n').filter(|line| line.starts_with('"')).collect();
            Ok(TOOL.measure(&TOOL.runs(&table)?)?.metrics)
        };
        let (requests, mut metrics) = (requests as f64, read(load)?);
        metrics.truncate(1);
        let rate = metrics.first_mut().and_then(|rate| rate.samples.first_mut());
        let rate = rate.context("redis-benchmark printed no rate")?;
        let pace = load.pace(*rate, requests)?;
        *rate = pace.rate;
        metrics.extend(read(latencies)?.into_iter().skip(1));
        let mut measured = load.measured(metrics, "µs/req", 1e6 * pace.useful / requests);
        measured.warnings.extend(load.bottleneck(TOOL.name, 1, "raise `pipeline`"));
        measured.warnings.extend(support::unused_compiler(process, "redis"));
        measured.facts.insert("redis".into(), self.version.clone());
        Ok(measured)
    }

    fn client(
        &self,
        process: &ProcessConfig,
        slot: usize,
        requests: u64,
    ) -> Result<Program<'static>> {
        let (args, launcher) = (&self.args, Apply::of(&self.args)?.client(process));
        let mut command = self.command(&launcher, &self.benchmark);
        command.args(["-s", &socket(slot), "--csv", "-t", args.text("test")?]);
        command.args(["-d", &args.size("size")?.to_string(), "-n", &requests.to_string()]);
        for (flag, name) in [("-c", "clients"), ("-P", "pipeline"), ("-r", "keys")] {
            command.args([flag, &args.count(name)?.to_string()]);
        }
        let counter = Some(Counter::ServerBytesRead);
        Ok(Program { counter, ..Program::new(&launcher, command, self.timeout) })
    }

    fn command(&self, launcher: &Launcher, program: &Path) -> Command {
        let mut command = launcher.command(program);
        command.current_dir(self.scratch.path());
        command
    }

    /// A server with its keys, which has no TCP port and saves nothing.
    fn start(&self, launcher: &Launcher, slot: usize) -> Result<Server> {
        let mut command = self.command(launcher, &self.server);
        command.args(["--port", "0", "--unixsocket", &socket(slot), "--save", ""]);
        let log = self.scratch.path().join(format!("redis-{slot}.log"));
        let mut server = Server::start("Redis", launcher, command, &log, Signal::TERM)?;
        let patience = self.timeout.min(Duration::from_secs(120));
        server.wait_until(patience, || self.ask(slot, &["ping"]).map(drop))?;
        let (keys, size) = (self.args.count("keys")?.to_string(), self.args.size("size")?);
        let stored = self.ask(slot, &["eval", FILL, "0", &keys, &size.to_string()]);
        let stored = stored.context("cannot store the keys")?;
        ensure!(stored.trim() == keys, "cannot store the keys: {stored}{}", server.log_tail());
        Ok(server)
    }

    fn ask(&self, slot: usize, words: &[&str]) -> Result<String> {
        let plain = Launcher::default();
        let mut command = self.command(&plain, &self.cli);
        // REDISCLI_AUTH is meant for the user's own server, not for this one.
        command.env_remove("REDISCLI_AUTH").args(["-s", &socket(slot)]).args(words);
        Ok(plain.capture(command, self.timeout)?.1)
    }
}
