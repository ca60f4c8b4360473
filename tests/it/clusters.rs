//! Under a real Slurm, and as an exporter. Kubernetes is in `machines/`.
#![cfg(target_os = "linux")]

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Ran, Sandbox, captures, lines_of, repository, row, wait_until};

/// A child that ends with the test, also one that fails.
pub struct Daemon(pub Child);

impl Daemon {
    /// `program` ends even if the test is killed.
    pub fn command(sandbox: &Sandbox, program: &str) -> Command {
        let mut command = sandbox.program("setpriv");
        command.args(["--pdeathsig", "KILL", program]).stdin(Stdio::null());
        command
    }

    /// Starts a script of `tests/fixtures/cluster` as the first process of new namespaces.
    pub fn of_fixture(sandbox: &Sandbox, more: &[&str], script: &str, arguments: &[&str]) -> Self {
        let mut unshare = Self::command(sandbox, "unshare");
        unshare.args(["--pid", "--kill-child", "--mount-proc"]).args(more);
        unshare.arg(repository("tests/fixtures/cluster").join(script)).args(arguments);
        Self(unshare.stderr(File::create(sandbox.path("log")).unwrap()).spawn().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The folder of `slurm` or `kubernetes`.
pub fn fetched(what: &str) -> String {
    let output = Command::new(repository("scripts/fetch-cluster")).arg(what).output().unwrap();
    Ran::from(output).exits(0).stdout.trim().to_owned()
}

/// The nodes n1 and n2 in the partition `batch`, which share the sandbox.
struct Slurm {
    daemons: Daemon,
    sandbox: Sandbox,
}

impl Slurm {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        // This gives the sandbox and a copy of spectax to that user.
        drop(sandbox.as_ordinary_user(""));
        for file in ["deploy/slurm/measure.sbatch", "tests/fixtures/cluster/ranks.c"] {
            let name = file.rsplit('/').next().unwrap();
            sandbox.write(name, std::fs::read(repository(file)).unwrap());
        }
        let daemons =
            Daemon::of_fixture(&sandbox, &["--net", "--uts"], "slurm", &[&fetched("slurm")]);
        let slurm = Self { daemons, sandbox };
        wait_until("Slurm is set up", || slurm.sandbox.path("slurm.conf").exists());
        wait_until("both nodes are up", || slurm.sh("sinfo -h -t idle -o %N").stdout == "n[1-2]\n");
        slurm
    }

    /// As an ordinary user on the cluster.
    fn sh(&self, script: &str) -> Ran {
        let (pid, mut enter) = (self.daemons.0.id(), self.sandbox.program("nsenter"));
        enter.args([format!("--target={pid}"), format!("--pid=/proc/{pid}/ns/pid_for_children")]);
        enter.args(["--mount", "--net", "--uts", "--wd", "--setuid=65534", "--setgid=65534"]);
        enter.env("SLURM_CONF", self.sandbox.path("slurm.conf")).env("HOME", self.sandbox.path(""));
        enter.env("PATH", format!("{}:/usr/bin:/bin", self.sandbox.path("").display()));
        enter.args(["sh", "-ec", script]).output().unwrap().into()
    }

    fn await_no_job(&self) {
        wait_until("no job is left", || self.sh("squeue -h").exits(0).stdout.is_empty());
    }

    /// What the jobs printed, in case `file` is missing.
    #[track_caller]
    fn result(&self, file: &str) -> PathBuf {
        assert!(self.sandbox.path(file).exists(), "{:#?}", self.sh("cat *.out"));
        self.sandbox.path(file)
    }
}

#[test]
fn slurm_measures_each_node_on_the_jobs_cpus_and_a_killed_job_leaves_nothing() {
    let slurm = Slurm::new();
    let manual = include_str!("../../docs/guides/slurm.md");
    let each_node = &captures(r"(?s)```sh\n(sinfo.*?)\n[^ ]", manual)[0];
    let short = each_node.replace("deploy/slurm/", "--ntasks 1 ") + " getppid --blocks 2";
    slurm.sh(&short).exits(0);
    slurm.await_no_job();
    for node in ["n1", "n2"] {
        let file = slurm.result(&format!("results/{node}.jsonl"));
        assert_eq!(lines_of(&file, "machine")[0]["name"], node);
        // Left to itself, spectax takes the last CPU.
        assert_eq!(lines_of(&file, "trial")[0]["facts"]["pinned CPU"], "0");
    }
    let report = slurm.sandbox.run("report results --format json").exits(0).json();
    assert_eq!(row(&report, "measurements", &[("config", "default")])["trials"], 2);

    let hang = "sbatch -w n1 --parsable measure.sbatch $1 -c 'echo $PPID >pid; sleep 600'";
    for (folder, end) in [("killed", "kill -9 $(cat pid)"), ("cancelled", "scancel $job")] {
        let started = "timeout 100 sh -c 'until [ -s pid ]; do sleep 0.1; done'";
        slurm.sh(&format!("set -- {folder}; job=$({hang}); {started}; {end}; rm pid")).exits(0);
        slurm.await_no_job();
        assert_eq!(slurm.sh("ls tmp; grep -lx -e sleep -e spectax /proc/*/comm").stdout, "");
    }
}

/// No node with sibling threads is at hand, so the programs that describe one are stand-ins.
#[test]
fn the_slurm_script_takes_a_job_that_is_bound_to_whole_cores() {
    for (slurms_cpus, allowed, starts) in
        [(8, 4, true), (8, 16, false), (16, 2, true), (16, 4, false)]
    {
        let sandbox = Sandbox::new();
        for (program, script) in [
            ("lscpu", "echo 'Thread(s) per core:   2'".to_owned()),
            ("sinfo", format!("echo {slurms_cpus}")),
            ("nproc", format!("[ $# = 0 ] && echo {allowed} || echo 16")),
            ("spectax", "true".to_owned()),
        ] {
            sandbox.write(&format!("{program}.sh"), format!("#!/bin/sh\n{script}"));
            sandbox.program("install").args([&format!("{program}.sh"), program]).status().unwrap();
        }
        let mut job = sandbox.program("bash");
        job.arg(repository("deploy/slurm/measure.sbatch")).arg("results");
        job.env("PATH", format!("{}:/usr/bin:/bin", sandbox.path("").display()));
        job.env("SLURMD_NODENAME", "n1").env("SLURM_CPUS_ON_NODE", "2");
        let ran = Ran::from(job.output().unwrap());
        assert_eq!(
            (ran.code == Some(0), ran.stderr.contains("not bound")),
            (starts, !starts),
            "{ran:?}"
        );
    }
}

#[test]
fn under_slurm_a_switch_reaches_the_ranks_of_an_mpi_job_or_is_said_not_to() {
    let slurm = Slurm::new();
    slurm.sh("cc ranks.c -I /usr/include/*/mpich -lmpich -o ranks").exits(0);
    let options = r"--configs default,seccomp --blocks 2 --warmup 0 --metric 'n=n=(\d+)'";
    let one_node = format!(
        "sbatch -W measure.sbatch mpi {options} -- mpiexec.mpich -launcher fork -n 2 ./ranks"
    );
    let two_nodes =
        format!("salloc -N 2 spectax run {options} -o two.jsonl -- srun --mpi=pmi2 ./ranks");
    let report = |line: &str, file: &str| {
        let ran = slurm.sh(line);
        assert_eq!(ran.code, Some(0), "{ran:#?} {:#?}", slurm.sh("cat *.out"));
        slurm.sandbox.run(&format!("report {file} --format json")).exits(0).json()
    };
    let (forked, spread) = (report(&one_node, "mpi"), report(&two_nodes, "two.jsonl"));
    for (report, filtered) in [(&forked, 2.0), (&spread, 0.0)] {
        assert_eq!(row(report, "comparisons", &[("metric", "n")])["change"], filtered);
        row(report, "comparisons", &[("metric", "wall")]);
        let is_warned = report["warnings"].to_string().contains("only a client of Slurm");
        assert_eq!(is_warned, filtered == 0.0);
    }
}

#[test]
fn the_exporter_serves_past_a_stalled_client_and_ends_on_a_signal() {
    let sandbox = Sandbox::new();
    sandbox.run("estimate --listen 127.0.0.1:0").exits(2).says("add --system");
    let line = "estimate --system --by cgroup --duration 0.3s --listen";
    let mut command = sandbox.command(&format!("{line} 127.0.0.1:0"));
    let mut exporter = Daemon(command.stderr(Stdio::piped()).spawn().unwrap());
    let mut notes = BufReader::new(exporter.0.stderr.take().unwrap()).lines();
    let address = &captures("http://(.*)/", &notes.next().unwrap().unwrap())[0];
    sandbox.run(&format!("{line} {address}")).exits(2).says("cannot listen");

    let _stalled = TcpStream::connect(address).unwrap();
    let get = |path| {
        let (mut server, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
        server.write_all(format!("GET {path} HTTP/1.1\r\n\r\n").as_bytes()).unwrap();
        server.read_to_string(&mut reply).unwrap();
        reply
    };
    wait_until("there is an estimate", || get("/metrics").starts_with("HTTP/1.1 200"));
    let first = get("/metrics");
    assert!(first.contains("spectax_estimate_unknown_mechanisms{cgroup="), "{first}");
    wait_until("there is another", || get("/metrics") != first);
    assert!(get("/").starts_with("HTTP/1.1 404"));
    kill_process(Pid::from_child(&exporter.0), Signal::TERM).unwrap();
    assert!(exporter.0.wait().unwrap().success());
}
