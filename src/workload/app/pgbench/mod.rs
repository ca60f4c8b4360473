//! PostgreSQL under pgbench, with a new server for every trial.

mod cluster;
mod install;
mod log;
mod options;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};

use self::cluster::{Cluster, ClusterSpec};
use self::install::Install;
use self::log::Latencies;
use super::support::load::{Apply, Length, Load};
use super::support::server::Server;
use super::support::{self, disk, tree};
use crate::base::error::{unavailable, usage};
use crate::launch::{Pace, Program, SERVER_SLICE};
use crate::state::{memory, system};
use crate::workload::{
    App, Args, Better, Builtin, Context, Kind, Measured, ProcessConfig, Series, tools,
};

pub fn is_installed() -> bool {
    install::Install::find(None).is_ok()
}

pub const BUILTIN: Builtin = Builtin {
    name: "pgbench",
    summary: "PostgreSQL transactions a second, on a private cluster",
    moved_by: crate::workload::micro::PROGRAM,
    params: options::PARAMS,
    check: |args| options::scale(args, memory::usable()).and(options::settings(args)).map(drop),
    kind: Kind::App { open, seconds },
};

/// About how many transactions a trial logs for its p99. Longer trials log a random sample.
const LOGGED: f64 = 200_000.0;
const LOGGED_AT_A_RATE: f64 = 2_000_000.0;
/// The largest scale that fits in PostgreSQL's default 128 MiB of shared buffers.
const SCALE_IN_BUFFERS: u64 = 8;
const DROP_CACHES: &str = "/proc/sys/vm/drop_caches";

/// The length of an interleaving slice, in transactions per client. A commit that is under way when
/// a slice ends continues during the pause, so a slice must be much longer than one.
const TRANSACTIONS_IN_A_SLICE: f64 = 20.0;
const LONGEST_SLICE: Duration = Duration::from_millis(100);
/// The longest trial, in seconds, that is interleaved if it writes. In longer trials, checkpoints
/// and write-back would fall into another configuration's slices.
const LONGEST_INTERLEAVED_WRITES: u64 = 10;

/// The totals of a load that had no errors.
struct Totals {
    /// Transactions per second by pgbench's own clock, which keeps running during a pause.
    tps: f64,
    processed: f64,
}

struct Pgbench {
    cluster: Arc<Cluster>,
    /// pgbench's arguments, apart from the connection, the length and the log.
    script: Vec<String>,
    clients: u64,
    threads: u64,
    /// Transactions a second, if they come on a schedule.
    rate: Option<u64>,
    length: Length,
    warmup: Option<u64>,
    /// True if trials write, so that each gets a copy of the data.
    copies: bool,
    /// True if the workload runs one of pgbench's own scripts on data that fits the default shared
    /// buffers.
    is_small: bool,
    drop_caches: bool,
    apply: Apply,
    version: String,
    /// The share of transactions that is logged: the same for every configuration.
    sampling: Option<f64>,
    /// How long a slice has to be, once a transaction's length is known.
    slice: Option<Duration>,
}

fn seconds(args: &Args) -> f64 {
    let load = Length::of(args).alone() + support::whole_seconds(args, "warmup").unwrap_or(0);
    let scale = options::scale(args, memory::usable()).unwrap_or(1) as f64;
    let reset = match (args.flag("vacuum-full"), args.optional("mode")) {
        (Ok(true), _) => 1.0 + 0.2 * scale,
        (_, Some("read")) if args.optional("script").is_none() => 0.005 * scale,
        _ => 0.5 + 0.05 * scale,
    };
    load as f64 + 0.3 + reset
}

fn open(args: &Args, context: &Context) -> Result<Box<dyn App>> {
    let drop_caches = args.flag("drop-caches")?;
    if drop_caches {
        may_drop_caches(context)?;
    }
    let clients = args.count("clients")?;
    let threads = match args.optional("threads") {
        Some(_) => args.count("threads")?.min(clients),
        // Before 9.6, the threads had to divide the clients.
        None => (1..=context.threads).rfind(|&n| clients.is_multiple_of(n)).unwrap_or(1),
    };
    let (mode, own_script) = (args.text("mode")?, options::sql(args, "script")?);
    let spec = ClusterSpec {
        install: Install::find(args.optional("bindir"))?,
        parent: disk::parent(args)?,
        scale: options::scale(args, memory::usable())?,
        settings: options::settings(args)?,
        init: options::sql(args, "init")?,
        in_place: args.flag("vacuum-full")?,
        copy: context.copy,
        timeout: context.timeout,
    };
    let copies = (mode != "read" || own_script.is_some()) && !spec.in_place;
    // VACUUM FULL writes each table anew before it removes the old one.
    let spare = if copies || spec.in_place { spec.bytes() } else { 0 };
    let warmup = args.optional("warmup").map(|_| support::whole_seconds(args, "warmup"));
    let rate = args.optional("rate").map(|_| args.count("rate")).transpose()?;
    let is_small = own_script.is_none() && spec.scale <= SCALE_IN_BUFFERS;
    let cluster = Cluster::shared(spec, spare)?;
    let protocol = args.text("protocol")?;
    let mut script =
        vec!["-n".into(), format!("-M{protocol}"), format!("-c{clients}"), format!("-j{threads}")];
    script.extend(rate.map(|rate| format!("-R{rate}")));
    match (own_script, mode) {
        (Some(sql), _) => {
            // pgbench looks the scale up only for its own scripts, and would make `:scale` 1.
            script.push(format!("-Dscale={}", cluster.spec.scale));
            script.push(format!("-f{}", cluster.add_file(&sql)?.display()));
        }
        (None, "read") => script.push("-S".into()),
        (None, "write") => script.push("-N".into()),
        (None, _) => {}
    }
    Ok(Box::new(Pgbench {
        version: cluster.spec.install.version(),
        script,
        rate,
        clients,
        threads,
        length: Length::of(args),
        warmup: warmup.transpose()?,
        copies,
        is_small,
        drop_caches,
        apply: Apply::of(args)?,
        sampling: None,
        slice: None,
        cluster,
    }))
}

fn may_drop_caches(context: &Context) -> Result<()> {
    if !context.consent {
        return Err(usage(
            "drop-caches empties the page cache of the whole machine, which slows everything \
             else on it: add --yes to allow that",
        ));
    }
    rustix::fs::access(DROP_CACHES, rustix::fs::Access::WRITE_OK)
        .map_err(|error| unavailable(format!("drop-caches needs root on Linux: {error}")))
}

impl App for Pgbench {
    /// Runs one short load to find out how many transactions to expect.
    fn prepare(&mut self, _process: &ProcessConfig) -> Result<()> {
        if let Some(rate) = self.rate {
            self.sampling = Some((LOGGED_AT_A_RATE / (rate * self.length.alone()) as f64).min(1.0));
        } else if self.sampling.is_none() {
            let plain = ProcessConfig::default();
            let mut server = self.start(&plain, 0, &self.data(0)?)?;
            let mut load = |time| self.drive(&mut server, self.client(&plain, 0, time));
            // On a slow machine, no transaction may finish in the first second.
            let rate = load(1).or_else(|_| load(self.length.alone()))?.1.tps;
            self.end(server, 0)?;
            self.sampling = Some((LOGGED / (rate * self.length.alone() as f64)).min(1.0));
            let slice = TRANSACTIONS_IN_A_SLICE * self.clients as f64 / rate;
            self.slice =
                Duration::try_from_secs_f64(slice).ok().map(|slice| slice.max(SERVER_SLICE));
        }
        Ok(())
    }

    fn trial(&mut self, process: &ProcessConfig) -> Result<Measured> {
        if self.cluster.spec.in_place {
            self.cluster.vacuum_full()?;
        }
        let (mut server, logs) = self.warmed_up(process, 0, &self.data(0)?)?;
        let before = memory::read_from_disks();
        let (load, totals) =
            self.drive(&mut server, self.logging(process, 0, self.length.alone(), &logs))?;
        // This shows whether the data really came from the page cache.
        let disk_reads = memory::read_from_disks().zip(before).map(|(after, before)| {
            let each = after.saturating_sub(before) as f64 / totals.processed;
            Series::single("disk-reads", "B/tx", Better::Lower, each)
        });
        self.end(server, 0)?;
        let mut measured = self.measured(process, load, totals, &logs)?;
        measured.metrics.extend(disk_reads);
        Ok(measured)
    }

    fn interleaved(&mut self, processes: &[ProcessConfig]) -> Result<Option<Vec<Measured>>> {
        let (spec, count) = (&self.cluster.spec, processes.len() as u64);
        // Settings can make a server take most of the memory.
        let is_valid = !(spec.in_place || self.drop_caches)
            && spec.settings.is_empty()
            && count * spec.bytes() < memory::usable() / 4
            && (!self.copies || self.length.alone() <= LONGEST_INTERLEAVED_WRITES);
        let Some(slice) = self.slice.filter(|slice| is_valid && *slice <= LONGEST_SLICE) else {
            return Ok(None);
        };
        // A short trial would hold few slow transactions, or be dwarfed by its warm-up.
        let may_be_short = self.is_small && slice <= LONGEST_SLICE / 8 && self.warmup.is_none();
        let whole = count * self.length.alone();
        let seconds = if may_be_short { self.length.shared(count) } else { whole };
        let slots = || processes.iter().enumerate();
        let data = slots().map(|(slot, _)| self.data(slot)).collect::<Result<Vec<_>>>()?;
        let started = slots().map(|(slot, process)| self.warmed_up(process, slot, &data[slot]));
        let (mut servers, logs): (Vec<_>, Vec<_>) = started.collect::<Result<_>>()?;
        if seconds < whole {
            slots().try_for_each(|(slot, _)| self.cluster.fill_buffers(slot))?;
        }
        let clients = slots().map(|(slot, it)| self.logging(it, slot, seconds, &logs[slot]));
        let loads =
            Load::interleave(servers.iter_mut().collect(), self.apply, clients.collect(), slice)?;
        let measured = |(slot, (server, load))| {
            let totals = totals(&load, &server)?;
            self.end(server, slot)?;
            self.measured(&processes[slot], load, totals, &logs[slot])
        };
        servers.into_iter().zip(loads).enumerate().map(measured).collect::<Result<_>>().map(Some)
    }
}

impl Pgbench {
    fn measured(
        &self,
        process: &ProcessConfig,
        mut load: Load,
        summary: Totals,
        logs: &Path,
    ) -> Result<Measured> {
        let processed = summary.processed;
        let latencies;
        (latencies, load.progress) = Latencies::read(logs, load.slices.as_ref())?;
        let Pace { rate, useful } = load.pace(summary.tps, processed)?;
        let tps = Series::single("tps", "tx/s", Better::Higher, rate);
        let in_ms = |name, micros: f64| Series::single(name, "ms", Better::Lower, micros / 1e3);
        let p99 = in_ms("latency-p99", latencies.quantile(990));
        let metrics = match self.rate {
            // Each client always has one transaction under way, so the mean latency follows from
            // the rate. pgbench prints the same figure, but rounded.
            None => vec![tps, in_ms("latency", 1e6 * self.clients as f64 / rate), p99],
            Some(_) => vec![
                p99,
                in_ms("latency-p50", latencies.quantile(500)),
                in_ms("latency-p99.9", latencies.quantile(999)),
                in_ms("latency", latencies.mean()),
                in_ms("schedule-lag", latencies.mean_lag),
                tps,
            ],
        };
        let mut measured = load.measured(metrics, "µs/tx", 1e6 * useful / processed);
        measured.warnings.extend(load.bottleneck("pgbench", self.threads, "raise `threads`"));
        if let Some(rate) = self.rate {
            measured
                .warnings
                .extend(latencies.warnings((rate * self.length.alone()) as f64, processed));
        }
        measured.warnings.extend(support::unused_compiler(process, "pgbench"));
        let fits = if self.cluster.spec.fits_in_memory() { "yes" } else { "no" };
        measured.facts.extend([
            ("postgresql".into(), self.version.clone()),
            ("file-system".into(), system::file_system(logs)),
            ("fits-in-memory".into(), fits.into()),
            ("threads".into(), self.threads.to_string()),
        ]);
        Ok(measured)
    }

    /// Puts the data and the page cache in their starting state, and returns the data folder for
    /// the server in `slot`.
    fn data(&self, slot: usize) -> Result<PathBuf> {
        let cluster = &self.cluster;
        let copy = |name: String| {
            let (part, whole) = (cluster.folder("part"), cluster.folder(&name));
            if !whole.exists() {
                disk::need_room(&cluster.spec.parent, cluster.spec.bytes())?;
                tree::remove(&part)?;
                cluster.copy_to(&part)?;
                std::fs::rename(part, &whole)?;
            }
            anyhow::Ok(whole)
        };
        let data = match slot {
            _ if self.copies => {
                self.remove_copy(slot).and_then(|()| copy(format!("copy-{slot}")))?
            }
            0 => cluster.loaded(),
            _ => copy(format!("read-only-{slot}"))?,
        };
        if self.drop_caches {
            rustix::fs::sync();
            std::fs::write(DROP_CACHES, "3").context("cannot drop the page cache")?;
        } else if cluster.spec.fits_in_memory() {
            cluster.warm(&data)?;
        }
        Ok(data)
    }

    fn remove_copy(&self, slot: usize) -> Result<()> {
        tree::remove(&self.cluster.folder(&format!("copy-{slot}")))
    }

    fn start(&self, process: &ProcessConfig, slot: usize, data: &Path) -> Result<Server> {
        let connections = format!("max_connections={}", (self.clients + 10).max(100));
        self.cluster.start(&self.apply.server(process), slot, data, &[connections])
    }

    /// A new server that has had its `warmup`, and a folder for its client's logs.
    fn warmed_up(
        &self,
        process: &ProcessConfig,
        slot: usize,
        data: &Path,
    ) -> Result<(Server, PathBuf)> {
        let mut server = self.start(process, slot, data)?;
        if let Some(seconds) = self.warmup {
            self.drive(&mut server, self.client(process, slot, seconds))?;
        }
        Ok((server, self.cluster.new_log_folder(slot)?))
    }

    fn end(&self, server: Server, slot: usize) -> Result<()> {
        if !self.copies {
            return self.cluster.stop(server);
        }
        drop(server);
        self.remove_copy(slot)
    }

    fn client(&self, process: &ProcessConfig, slot: usize, seconds: u64) -> Program<'static> {
        let launcher = self.apply.client(process);
        let mut command = self.cluster.client(&launcher, slot, "pgbench");
        command.args(&self.script).args(["-T", &seconds.to_string()]);
        Program::new(&launcher, command, self.cluster.spec.timeout + Duration::from_secs(seconds))
    }

    fn logging(
        &self,
        process: &ProcessConfig,
        slot: usize,
        seconds: u64,
        logs: &Path,
    ) -> Program<'static> {
        let mut client = self.client(process, slot, seconds);
        let sampling = self.sampling.filter(|&share| share < 1.0);
        client.command.current_dir(logs).arg("-l");
        client.command.args(sampling.map(|share| format!("--sampling-rate={share}")));
        client
    }

    fn drive(&self, server: &mut Server, client: Program) -> Result<(Load, Totals)> {
        let load = Load::capture(server, self.apply, client)?;
        totals(&load, server).map(|totals| (load, totals))
    }
}

fn totals(load: &Load, server: &Server) -> Result<Totals> {
    // It prints no rate when no transaction has finished.
    let summary = tools::pgbench::read(&load.output)?.pop();
    let summary = summary.context(
        "pgbench printed no rate, so probably no transaction finished: raise `duration`",
    )?;
    let failed = summary.errors;
    ensure!(failed == 0.0, "{failed} transactions failed{}", server.log_tail());
    // Old versions report an aborted client only on standard error, and exit with 0.
    ensure!(!summary.aborted, "a pgbench client aborted{}", server.log_tail());
    let tps = summary.value("tps").filter(|tps| *tps > 0.0);
    let tps = tps.context("no transaction finished: raise `duration`")?;
    let processed = summary.operations.context("pgbench did not count its transactions")?;
    Ok(Totals { tps, processed })
}
