//! `spectax estimate`, and the breakdown of `--configs auto` in real guests.

use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, kernel, repository, row, wait_until};

/// Two children, one after the other, that make 200,000 reads and 200,000 writes between them.
const COPY: &str = "dd if=/dev/zero of=/dev/null bs=1 count=100000 status=none";

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Ends its process when dropped.
struct Started(Child);

impl Drop for Started {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn shell(script: &str) -> Started {
    Started(Command::new("sh").args(["-c", script]).spawn().unwrap())
}

/// Root gets the count within 1%. Anybody else may instead be told what permission it takes.
#[track_caller]
fn assert_calls(found: &Value, expected: f64) {
    match found["counts"]["syscalls"].as_f64() {
        Some(count) => assert!((count / expected - 1.0).abs() < 0.01, "{found:#}"),
        None => assert!(!is_root() && warns(found, "CAP_PERFMON"), "{found:#}"),
    }
}

fn warns(found: &Value, text: &str) -> bool {
    found["warnings"].as_array().unwrap().iter().any(|note| note.as_str().unwrap().contains(text))
}

#[test]
fn with_no_arguments_an_ordinary_user_gets_one_screen() {
    let sandbox = Sandbox::new();
    let run = |line| Ran::from(sandbox.as_ordinary_user(line).output().unwrap()).exits(0);
    let screen = run("").stdout;
    assert!(screen.lines().count() <= 30, "{screen}");
    assert!(screen.lines().all(|line| line.chars().count() <= 100), "{screen}");
    assert!(screen.contains("Share of CPU time") && screen.contains("spectax run"), "{screen}");
    let found = run("estimate --format json").json();
    assert_eq!(found["workloads"].as_array().unwrap().len(), 5, "{found:#}");
    for work in found["workloads"].as_array().unwrap() {
        assert!(screen.contains(work["name"].as_str().unwrap()), "{screen}");
        assert!(work["total"].is_object() || work["not_estimated"] != json!([]), "{work:#}");
    }
    sandbox.expect_nothing_left();
}

#[test]
fn a_saved_profile_is_priced_again_here_and_on_another_machine() {
    let sandbox = Sandbox::new();
    let first = sandbox.run(&format!("estimate -o saved --format json -- {COPY}")).exits(0).json();
    let again = sandbox.run("estimate --profile saved --format json").exits(0).json();
    assert_eq!([&first["total"], &first["estimates"]], [&again["total"], &again["estimates"]]);
    let dump = repository("tests/fixtures/boots/6.12_skylake-server_default.txt");
    let line = format!("estimate --profile saved --from {} --format json", dump.display());
    let moved = sandbox.run(&line).exits(0).json();
    let pti = row(&moved, "estimates", &[("mechanism", "pti"), ("costs", "published")]);
    assert!(
        pti["low"].as_f64() > Some(0.0) && moved["total"]["low"].as_f64() > pti["low"].as_f64()
    );
    assert!(warns(&moved, "was profiled on"), "{moved:#}");
    sandbox.run("estimate --profile saved -o saved").exits(2).says("another name");
}

#[test]
fn a_page_to_send_names_the_program_as_text_and_hides_its_arguments() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink("/bin/true", sandbox.path("<img>")).unwrap();
    let host = sandbox.run("status --format json").json()["state"]["hostname"].take();
    let page = |name| {
        sandbox.run(&format!("estimate -o {name} -- ./<img> --password=hunter2")).exits(0);
        let page = std::fs::read_to_string(sandbox.path(name)).unwrap();
        assert!(page.contains(host.as_str().unwrap()) && !page.contains("hunter2"), "{page}");
        page
    };
    assert!(page("page.html").contains("./&#60;img&#62;"));
    assert!(page("page.md").contains("`'./<img>'`"));
}

/// A cgroup of version 2, with one process in it. Both go when it is dropped.
struct Service(PathBuf, Option<Started>);

impl Service {
    fn start(name: &str, command: &str) -> Self {
        let mounts = Command::new("findmnt").args(["-nft", "cgroup2", "-o", "TARGET"]).output();
        let folder = Path::new(Ran::from(mounts.unwrap()).exits(0).stdout.trim()).join(name);
        std::fs::create_dir(&folder).unwrap();
        let list = folder.join("cgroup.procs");
        let service = Self(folder, Some(shell(&format!("echo $$ >{list:?}; exec {command}"))));
        wait_until("it has joined", || !std::fs::read(&list).unwrap().is_empty());
        service
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.1.take();
        let _ = std::fs::remove_dir(&self.0);
    }
}

#[test]
fn services_are_found_by_name_and_ranked() {
    // Only root can make cgroups. The unit tests cover the look-up for everybody.
    if !is_root() {
        assert!(std::env::var_os("CI").is_none(), "CI must run this test as root");
        return;
    }
    let id = format!("{:064x}", u128::MAX - u128::from(std::process::id()));
    let (unit, scope) = (format!("spectax-test-{id}.service"), format!("spectax-{id}.scope"));
    let _copying = Service::start(&unit, "dd if=/dev/zero of=/dev/null bs=1 count=1000M");
    let _computing = Service::start(&scope, "sh -c 'while :; do :; done'");
    let sandbox = Sandbox::new();
    let watch = |what: &str| sandbox.run(&format!("estimate {what} --duration 1s")).exits(0);
    let calls = |what| {
        watch(&format!("{what} --format json")).json()["counts"]["reads_and_writes"].as_u64()
    };
    assert!(calls(format!("--unit {unit}")) > Some(10_000));
    assert_eq!(calls(format!("--container {id}")), Some(0));

    // A dump, so that there is something to rank whatever this machine has active.
    let dump = repository("tests/fixtures/boots/6.12_skylake-server_default.txt");
    let flags = format!("--system --by cgroup --from {} --format json -o all.prom", dump.display());
    let ranked = watch(&flags).json();
    let cores = |name| row(&ranked, "groups", &[("name", &format!("/{name}"))])["cores"].as_f64();
    assert!(cores(&unit) > cores(&scope), "{ranked:#}");
    let order: Vec<_> =
        ranked["groups"].as_array().unwrap().iter().map(|it| it["cores"].as_f64()).collect();
    assert!(order.is_sorted_by(|a, b| a >= b), "{order:?}");
    let metrics = std::fs::read_to_string(sandbox.path("all.prom")).unwrap();
    assert!(
        metrics.contains(&format!("spectax_estimate_cores{{file=\"all\",cgroup=\"/{unit}\"")),
        "{metrics}"
    );
}

#[test]
fn it_counts_the_calls_of_a_command_and_its_children() {
    let line = format!("estimate --format json -- sh -c 'echo noise; {COPY}; {COPY}'");
    let found = Sandbox::new().run(&line).exits(0).says("noise").json();
    assert_calls(&found, 400_000.0);
    if !found["rates"]["syscalls"].is_null() {
        for name in ["read", "write"] {
            let share = row(&found, "top_syscalls", &[("name", name)])["share"].as_f64().unwrap();
            assert!((share - 0.5).abs() < 0.05, "{found:#}");
        }
    }
    // Every active mitigation is either estimated or listed as not.
    let status = Sandbox::new().run("status --format json").json();
    let rows =
        ["estimates", "not_estimated"].map(|list| found[list].as_array().unwrap().clone()).concat();
    let named: Vec<&str> =
        rows.iter().flat_map(|row| row["mechanism"].as_str().unwrap().split('+')).collect();
    for id in status["active"].as_array().unwrap().iter().map(|id| id.as_str().unwrap()) {
        assert!(named.contains(&id), "{id}: {found:#}");
    }
}

#[test]
fn a_process_that_exits_early_gets_what_was_counted() {
    let sandbox = Sandbox::new();
    // It starts its work once spectax is asleep in its watch, which `poll` on a pidfd shows.
    let gate = sandbox.path("gate");
    assert!(Command::new("mkfifo").arg(&gate).status().unwrap().success());
    let subject = shell(&format!("read line <'{}'; {COPY}; {COPY}", gate.display()));
    let mut command = sandbox
        .command(&format!("estimate --pid {} --exact --duration 2m --format json", subject.0.id()));
    let watcher = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let is_pidfd = |fd: std::fs::DirEntry| {
        std::fs::read_link(fd.path()).is_ok_and(|to| to.to_string_lossy().contains("pidfd"))
    };
    let watching = |_| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        std::fs::read_dir(format!("/proc/{}/fd", watcher.id())).unwrap().flatten().any(is_pidfd)
    };
    assert!((0..1500).any(watching));
    std::fs::write(gate, "\n").unwrap();
    let found = Ran::from(watcher.wait_with_output().unwrap()).exits(0).json();
    assert!(warns(&found, "exited after"), "{found:#}");
    assert_calls(&found, 400_000.0);
}

#[test]
fn a_busy_process_is_counted_in_windows_and_scaled_up() {
    let copy = ["if=/dev/zero", "of=/dev/null", "bs=1", "count=1000M"];
    let subject = Started(Command::new("dd").args(copy).spawn().unwrap());
    let line = format!("estimate --pid {} --duration 2s --format json", subject.0.id());
    let found = Sandbox::new().run(&line).exits(0).json();
    // All its calls are reads and writes, which /proc counts exactly.
    let truth = found["counts"]["reads_and_writes"].as_f64().unwrap();
    match found["counts"]["syscalls"].as_f64() {
        Some(count) => assert!((count / truth - 1.0).abs() < 0.02, "{found:#}"),
        None => assert!(!is_root() && truth > 0.0, "{found:#}"),
    }
}

#[test]
fn without_privilege_it_says_what_is_missing() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.as_ordinary_user("estimate --pid 1 --duration 0.2s --format json");
    let found = Ran::from(command.output().unwrap()).exits(0).json();
    assert!(found["rates"]["syscalls"].is_null() && found["rates"]["context_switches"].is_number());
    assert!(warns(&found, "belongs to someone else") && warns(&found, "run as root"), "{found:#}");
}

#[test]
fn the_whole_machine() {
    let found =
        Sandbox::new().run("estimate --system --duration 0.3s --format json").exits(0).json();
    assert!(found["rates"]["context_switches"].as_f64().unwrap() > 0.0);
    assert!(found["rates"]["syscalls"].as_f64().map_or(!is_root(), |rate| rate > 0.0), "{found:#}");
}

#[test]
fn costs_come_from_a_run_with_and_without_the_filter() {
    let sandbox = Sandbox::new();
    sandbox.run("run getppid --configs default,seccomp --budget 1s -o costs").exits(0);
    let found =
        sandbox.run(&format!("estimate --costs costs --format json -- {COPY}")).exits(0).json();
    let filter = row(&found, "estimates", &[("mechanism", "seccomp"), ("costs", "cost-file")]);
    assert_eq!([&filter["active"], &filter["in_total"]], [false, false]);
    sandbox.run("run placebo --configs default,control --blocks 2 -o none").exits(0);
    sandbox.run("estimate --costs none -- true").exits(2).says("holds no probe");
}

#[test]
fn bad_input_is_named() {
    let sandbox = Sandbox::new();
    sandbox.run("estimate --by cgroup").exits(2).says("add --system");
    sandbox.run("estimate --cgroup /no/such").exits(2).says("no cgroup /no/such");
    sandbox.run("estimate --unit no-such").exits(2).says("no unit `no-such`");
    sandbox.run("estimate --container 0123fe").exits(2).says("no container");
    sandbox.run("estimate -o profile").exits(2).says("no workload");
    sandbox.run("estimate -o no/folder -- touch ran").exits(2).says("cannot write no/folder");
    assert!(!sandbox.path("ran").exists());
    sandbox.write("text", "hello");
    sandbox.run("estimate --profile text").exits(2).says("text is no whole profile");
    sandbox.run("estimate --from text -- true").exits(2).says("names no vulnerability");
    sandbox.run("estimate --system --pid 1").exits(2).says("cannot be used with");
    sandbox.run("estimate --pid 4194305").exits(2).says("no process 4194305");
    sandbox.run("estimate --costs missing -- true").exits(2).says("missing");
    sandbox.run("estimate -- no-such-program").exits(1).says("cannot find `no-such-program`");
    let failed = sandbox.run("estimate --format json -- sh -c 'exit 7'").exits(1).json();
    assert!(warns(&failed, "exit status: 7"));
    let cut = sandbox.run("estimate --duration 0.2s --format json -- sleep 600").exits(0).json();
    assert!(cut["counts"]["seconds"].as_f64().unwrap() < 60.0);
}

#[test]
#[ignore = "takes minutes in a guest"]
fn auto_names_pti_in_a_skylake_guest() {
    let sandbox = Sandbox::new();
    let guest = format!("--on vm --accel tcg --cpu Skylake-Server --kernel {}", kernel("6.12"));
    let line = format!("run getppid {guest} --configs auto --blocks 1 --format json -o costs");
    let report = sandbox.run(&line).exits(0).json();
    let pti = row(&report, "breakdown", &[("mechanism", "pti"), ("source", "emulated")]);
    assert_eq!(&report["breakdown"][0], pti);
    assert_eq!(pti["gives_up"][0]["cves"][0], "CVE-2017-5754");
    for compared in report["comparisons"].as_array().unwrap() {
        row(
            &report,
            "configs",
            &[("name", compared["config"].as_str().unwrap()), ("check", "verified")],
        );
    }
    sandbox.run("estimate --costs costs -- true").exits(2).says("emulated");
}
