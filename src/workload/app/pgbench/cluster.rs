//! A private PostgreSQL cluster with pgbench's tables, which is loaded once.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use super::install::Install;
use crate::base::error::unavailable;
use crate::base::interrupt;
use crate::base::scratch::Scratch;
use crate::launch::Launcher;
use crate::state::memory;
use crate::workload::app::support::server::Server;
use crate::workload::app::support::{account, disk, tree};

/// The size of the tables and indexes for one unit of pgbench's scale.
pub const BYTES_PER_SCALE: u64 = 15 << 20;
const ACCOUNTS_PER_SCALE: u64 = 100_000;
/// The size of an empty cluster, with its catalogs and the first segment of its write-ahead log.
const EMPTY_BYTES: u64 = 64 << 20;
/// PostgreSQL's default `max_wal_size`.
const LOG_BYTES: u64 = 1 << 30;
/// The longest path of a folder that can hold the sockets. A socket's path may have about a hundred
/// bytes, and spectax adds about half of that.
const LONGEST_SOCKET_PARENT: usize = 50;
/// The base port, to which each concurrent server adds its slot number. The servers have no TCP
/// address, so the port only names the socket.
const PORT: usize = 5432;
const USER: &str = "spectax";

/// The description of a cluster. Workloads with equal descriptions share one cluster.
#[derive(Debug, Clone, PartialEq)]
pub struct ClusterSpec {
    pub install: Install,
    pub parent: PathBuf,
    pub scale: u64,
    pub settings: Vec<String>,
    /// The user's SQL, run after loading.
    pub init: Option<Vec<u8>>,
    /// True if trials change the loaded data itself instead of a copy.
    pub in_place: bool,
    /// The index of the workload's copy. Copies run at the same time, so each needs its own data.
    pub copy: u32,
    pub timeout: Duration,
}

impl ClusterSpec {
    /// The disk space that one copy of the cluster may come to.
    pub fn bytes(&self) -> u64 {
        let tables = self.scale * BYTES_PER_SCALE;
        EMPTY_BYTES + tables + (4 * tables).min(LOG_BYTES)
    }

    pub fn fits_in_memory(&self) -> bool {
        self.scale * BYTES_PER_SCALE < memory::usable() / 4 * 3
    }
}

pub struct Cluster {
    pub spec: ClusterSpec,
    data: Scratch,
    sockets: Scratch,
}

thread_local! {
    static LOADED: RefCell<Vec<Weak<Cluster>>> = const { RefCell::new(Vec::new()) };
}

impl Cluster {
    /// The cluster of this spec, with room for `spare` more bytes beside it.
    pub fn shared(spec: ClusterSpec, spare: u64) -> Result<Arc<Self>> {
        let same = |known: &Weak<Self>| known.upgrade().filter(|cluster| cluster.spec == spec);
        if let Some(cluster) = LOADED.with_borrow(|loaded| loaded.iter().find_map(same)) {
            disk::need_room(&spec.parent, spare)?;
            return Ok(cluster);
        }
        let cluster = Arc::new(Self::create(spec, spare)?);
        cluster.load().context("cannot load pgbench's tables")?;
        LOADED.with_borrow_mut(|loaded| loaded.push(Arc::downgrade(&cluster)));
        Ok(cluster)
    }

    fn create(spec: ClusterSpec, spare: u64) -> Result<Self> {
        let ClusterSpec { install, parent, .. } = &spec;
        if install.account.as_ref().is_some_and(|account| !account.can_enter(parent)) {
            return Err(unavailable(format!(
                "PostgreSQL runs as an unprivileged user, who cannot enter {}: choose another \
                 folder with `dir`",
                parent.display()
            )));
        }
        let data = disk::scratch(parent, spec.bytes() + spare)?;
        // Both the server and libpq take a path with a comma for a list of paths.
        let usable = |path: &str| path.len() <= LONGEST_SOCKET_PARENT && !path.contains([',', '"']);
        let near = parent.to_str().filter(|path| path.starts_with('/') && usable(path));
        let sockets = Scratch::inside(Path::new(near.unwrap_or("/tmp")))?;
        for scratch in [&data, &sockets] {
            fs::set_permissions(scratch.path(), Permissions::from_mode(0o711))?;
            account::private_folder(&scratch.path().join("pg"), install.account.as_ref())?;
        }
        Ok(Self { spec, data, sockets })
    }

    fn load(&self) -> Result<()> {
        let plain = Launcher::default();
        let mut initdb = self.spec.install.command(&plain, "initdb");
        // Trust is safe: only the account can reach the socket.
        initdb.args(["-N", "-A", "trust", "-U", USER, "--locale=C", "-E", "UTF8", "-D"]);
        initdb.arg(self.loaded());
        self.run(initdb)?;
        let server = self.start(&plain, 0, &self.loaded(), &["fsync=off".into()])?;
        let mut fill = self.client(&plain, 0, "pgbench");
        fill.args(["-i", "-q", "-s", &self.spec.scale.to_string()]);
        self.run(fill)?;
        if let Some(sql) = &self.spec.init {
            let mut psql = self.client(&plain, 0, "psql");
            psql.args(["-X", "-q", "-v", "ON_ERROR_STOP=1", "-f"]).arg(self.add_file(sql)?);
            self.run(psql).context("`init`")?;
        }
        self.stop(server)?;
        self.flush(&self.loaded())
    }

    /// The path of a folder that belongs to PostgreSQL's account.
    pub fn folder(&self, name: &str) -> PathBuf {
        self.data.path().join("pg").join(name)
    }

    /// A copy of one of the user's files, which the account may not be able to read where it is.
    pub fn add_file(&self, content: &[u8]) -> Result<PathBuf> {
        let (mut file, path) =
            tempfile::NamedTempFile::with_suffix_in(".sql", self.data.path())?.keep()?;
        file.write_all(content)?;
        account::hand_over(&path, self.spec.install.account.as_ref()).map(|()| path)
    }

    /// An empty folder for pgbench's logs. It is made where the account cannot swap it for a link.
    pub fn new_log_folder(&self, slot: usize) -> Result<PathBuf> {
        let logs = self.data.path().join(format!("latencies-{slot}"));
        tree::remove(&logs)?;
        account::private_folder(&logs, self.spec.install.account.as_ref()).map(|()| logs)
    }

    /// The data directory as it was loaded.
    pub fn loaded(&self) -> PathBuf {
        self.folder("data")
    }

    /// Copies the loaded data to the new folder `to`, and leaves nothing to be written back.
    pub fn copy_to(&self, to: &Path) -> Result<()> {
        let mut copy = self.spec.install.as_account(&Launcher::default(), Path::new("cp"));
        copy.arg("-Rp").arg(self.loaded()).arg(to);
        self.run(copy)?;
        self.flush(to)
    }

    fn flush(&self, data: &Path) -> Result<()> {
        let mut sync = self.spec.install.command(&Launcher::default(), "initdb");
        sync.arg("--sync-only").arg("-D").arg(data);
        self.run(sync)
    }

    /// Reads the tables into the page cache, from which other workloads may have pushed them. That
    /// includes the small catalogs beside them, which each connection reads, but not the templates.
    pub fn warm(&self, data: &Path) -> Result<()> {
        let large = |meta: &fs::Metadata| meta.is_file() && meta.len() > 1 << 20;
        let files = tree::list(&data.join("base"))?;
        let in_use = files.iter().filter(|(_, meta)| large(meta)).map(|(path, _)| path.parent());
        let in_use = BTreeSet::from_iter(in_use);
        for (path, _) in
            files.iter().filter(|(at, it)| it.is_file() && in_use.contains(&at.parent()))
        {
            interrupt::check()?;
            let mut file = std::io::BufReader::with_capacity(1 << 20, File::open(path)?);
            std::io::copy(&mut file, &mut std::io::sink())?;
        }
        Ok(())
    }

    /// Reads pgbench's accounts into the shared buffers of the server in `slot`. A page holds 61 of
    /// them, and a sequential scan would keep to a few buffers of its own.
    pub fn fill_buffers(&self, slot: usize) -> Result<()> {
        let last = self.spec.scale * ACCOUNTS_PER_SCALE;
        let mut psql = self.client(&Launcher::default(), slot, "psql");
        psql.args(["-X", "-q", "-c"]).arg(format!(
            "SET enable_seqscan = off; SELECT sum(abalance) FROM pgbench_accounts \
             WHERE aid = ANY (ARRAY(SELECT generate_series(1, {last}, 60)))"
        ));
        self.run(psql)
    }

    /// Resets the tables in place, with a server of its own so that the trial's starts fresh.
    pub fn vacuum_full(&self) -> Result<()> {
        let plain = Launcher::default();
        let server = self.start(&plain, 0, &self.loaded(), &[])?;
        for statement in ["TRUNCATE pgbench_history", "VACUUM FULL"] {
            let mut psql = self.client(&plain, 0, "psql");
            psql.args(["-X", "-q", "-c", statement]);
            self.run(psql)?;
        }
        self.stop(server)
    }

    /// Starts a server on `data` and waits for it. The user's settings win over `defaults`.
    pub fn start(
        &self,
        launcher: &Launcher,
        slot: usize,
        data: &Path,
        defaults: &[String],
    ) -> Result<Server> {
        let (sockets, port) = (self.sockets.path().join("pg"), PORT + slot);
        let private = [
            "listen_addresses=".to_owned(),
            format!("port={port}"),
            format!("unix_socket_directories=\"{}\"", sockets.display()),
            "logging_collector=off".to_owned(),
        ];
        let mut command = self.spec.install.command(launcher, "postgres");
        command.arg("-D").arg(data);
        for setting in defaults.iter().chain(&self.spec.settings).chain(&private) {
            command.arg("-c").arg(setting);
        }
        // SIGQUIT is the immediate shutdown, which also ends the backends and frees shared memory.
        let log = self.data.path().join(format!("postgres-{slot}.log"));
        let mut server = Server::start("PostgreSQL", launcher, command, &log, Signal::QUIT)?;
        server.wait_until(self.spec.timeout, || {
            ensure!(sockets.join(format!(".s.PGSQL.{port}")).exists(), "it has no socket");
            self.run(self.client(&Launcher::default(), slot, "pg_isready"))
        })?;
        Ok(server)
    }

    /// Stops the server with a fast shutdown, after which the next start needs no recovery.
    pub fn stop(&self, server: Server) -> Result<()> {
        server.stop(Signal::INT, self.spec.timeout)
    }

    /// A program that connects to this cluster and no other.
    pub fn client(&self, launcher: &Launcher, slot: usize, name: &str) -> Command {
        let mut command = self.spec.install.command(launcher, name);
        command.arg("-h").arg(self.sockets.path().join("pg")).args([
            "-p",
            &(PORT + slot).to_string(),
            "-U",
            USER,
        ]);
        command.env("PGDATABASE", "postgres");
        command
    }

    fn run(&self, command: Command) -> Result<()> {
        Launcher::default().run(command, self.spec.timeout, None).map(drop)
    }
}
