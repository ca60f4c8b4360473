//! What a container adds to a process.
#![cfg(target_os = "linux")]

use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{BINARY, Ran, Sandbox, eventually, lines_of, repository, row, wait_until};

const PODMANS_PROFILE: &str = "/usr/share/containers/seccomp.json";

#[test]
fn podmans_profile_reaches_probes_and_commands_and_needs_no_root() {
    // The profile allows only some values of personality(2), and that of `setarch -R` is none.
    let line = format!(
        r"run getppid --config real:seccomp={PODMANS_PROFILE} --blocks 2 --format json
          --metric 'n=n=(\d+)' -c 'setarch x86_64 -R true && echo n=1 || echo n=2'"
    );
    let line = line.replace("x86_64", std::env::consts::ARCH);
    let sandbox = Sandbox::new();
    let report = Ran::from(sandbox.as_ordinary_user(&line).output().unwrap()).exits(0).json();
    assert_eq!(row(&report, "configs", &[("name", "real")])["check"], "verified");
    assert_eq!(row(&report, "comparisons", &[("metric", "n")])["change"], 1.0);
    row(&report, "comparisons", &[("workload", "getppid"), ("config", "real")]);
}

#[test]
fn a_profile_that_is_missing_or_broken_is_bad_input() {
    let sandbox = Sandbox::new();
    sandbox.write("torn.json", "{\n\"defaultAction\": ");
    sandbox.write("strict.json", "\u{feff}{\"defaultAction\": \"SCMP_ACT_KILL\"}");
    for (file, cause) in
        [("no.json", "no.json"), ("torn.json", "line 2"), ("strict.json", "execve")]
    {
        sandbox.run(&format!("run getppid --config x:seccomp={file}")).exits(2).says(cause);
    }
}

/// With no network, and in a control group that goes when the container does.
const CONTAINER: &str =
    "ctr:container=podman --network=none --cgroups=no-conmon --cgroup-parent=/ localhost/tiny";

/// Podman with a store of its own in a sandbox, and an image made of this machine's `sh` and `sleep`.
pub struct Podman(pub Sandbox);

impl Podman {
    pub fn new() -> Self {
        let podman = Self(Sandbox::new());
        let folder = |name| podman.0.path(name).display().to_string();
        let (store, run) = (folder("store"), folder("run"));
        let storage =
            format!("[storage]\ndriver = 'vfs'\ngraphroot = '{store}'\nrunroot = '{run}'");
        podman.0.write("storage.conf", format!("{storage}\nrootless_storage_path = '{store}'"));
        let engine = format!(
            "runtime = 'runc'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\n\
            lock_type = 'file'\ntmp_dir = '{run}/engine'"
        );
        let network = format!("network_config_dir = '{run}/network'");
        podman.0.write(
            "containers.conf",
            format!("[containers]\ndefault_ulimits = []\n[engine]\n{engine}\n[network]\n{network}"),
        );
        podman.sh("mkdir root && echo 7 >root/mark && \
            cp -L --parents /bin/sh /bin/sleep $(ldd /bin/sh /bin/sleep | grep -o '/[^ ]*\\.so[^ ]*') root && \
            tar -C root -c . | podman import --change 'CMD /bin/sleep 3600' - localhost/tiny");
        podman
    }

    fn with_store(&self, mut command: Command) -> Command {
        command.env("CONTAINERS_STORAGE_CONF", self.0.path("storage.conf"));
        command.env("CONTAINERS_CONF", self.0.path("containers.conf"));
        command
    }

    pub fn sh(&self, script: &str) -> String {
        let output = self.with_store(self.0.program("sh")).args(["-c", script]).output();
        Ran::from(output.unwrap()).exits(0).stdout
    }

    /// Packs the binary under test into `spectax.tar`.
    pub fn pack_spectax(&self) {
        let mut script = self.0.program(repository("scripts/image"));
        Ran::from(script.args(["-o", "spectax.tar", BINARY]).output().unwrap()).exits(0);
    }

    fn spectax(&self, line: &str) -> Command {
        self.with_store(self.0.command(line))
    }

    fn expect_nothing_left(&self) {
        wait_until("no container is left", || self.sh("podman ps --all --quiet").is_empty());
        self.0.expect_nothing_left();
    }
}

#[test]
fn probes_and_commands_run_inside_a_real_container() {
    let podman = Podman::new();
    podman.0.write("show", "read mark </mark || mark=1; echo mark=$mark n=${N:-1}");
    let line = format!(
        r"run getppid --config '{CONTAINER}' --config ctr:env=N=3 --config ctr:env=SPECTAX_EXTRA_WORK=1
          --blocks 2 -o r.jsonl --format json --metric 'mark=mark=(\d+)' --metric 'n=n=(\d+)' -- sh show"
    );
    let report = Ran::from(podman.spectax(&line).output().unwrap()).exits(0).json();
    let change = |metric| &row(&report, "comparisons", &[("metric", metric)])["change"];
    assert_eq!([change("mark"), change("n")], [6.0, 2.0]);
    row(&report, "comparisons", &[("workload", "getppid"), ("config", "ctr")]);
    assert!(report["warnings"].to_string().contains("added work"), "the worker has its `env`");
    assert_eq!(row(&report["states"][0], "rows", &[("item", "seccomp filters")])["differs"], true);
    let own_state = |trial: &Value| trial.get("thread").is_some();
    assert!(!lines_of(&podman.0.path("r.jsonl"), "trial").iter().any(own_state));
    podman.expect_nothing_left();

    let absent =
        podman.spectax("run getppid --config 'x:container=podman localhost/absent'").output();
    Ran::from(absent.unwrap()).exits(1).says("cannot run the image localhost/absent");
    podman.expect_nothing_left();
}

#[test]
fn an_image_without_a_shell_is_measured_and_another_kernel_is_observed_inside() {
    let podman = Podman::new();
    podman.sh("rm root/bin/sh && tar -C root -c . | podman import - localhost/tiny");
    // No runtime with a kernel of its own is at hand, so the container is shown other mitigations.
    podman.sh("mkdir other && echo Vulnerable >other/spectre_v2");
    let other = format!(
        "--volume={}:/sys/devices/system/cpu/vulnerabilities",
        podman.0.path("other").display()
    );
    let other = CONTAINER.replace("ctr:", "other:").replace("podman", &format!("podman {other}"));
    let line = format!(
        "run getppid --config '{CONTAINER}' --config '{other}' --blocks 1 -o r.jsonl -- sleep 0"
    );
    Ran::from(podman.spectax(&line).output().unwrap()).exits(0);
    let file = podman.0.path("r.jsonl");
    let (machines, trials) = (lines_of(&file, "machine"), lines_of(&file, "trial"));
    assert_eq!(trials.len(), 4);
    for trial in trials {
        let seen =
            &machines[trial["machine"].as_u64().unwrap() as usize]["state"]["vulnerabilities"];
        assert_eq!(seen.as_object().unwrap().len() == 1, trial["config"] == "other", "{seen}");
    }
    podman.expect_nothing_left();
}

#[test]
fn a_running_container_is_found_by_its_name() {
    let podman = Podman::new();
    podman.sh("podman run --detach --rm --name db --stop-signal KILL --network=none \
        --cgroups=no-conmon --cgroup-parent=/ localhost/tiny sleep 120");
    let estimate = |name: &str| {
        let line = format!("estimate --container {name} --duration 0.1s");
        Ran::from(podman.spectax(&line).output().unwrap())
    };
    let id = podman.sh("podman ps --quiet");
    let (by_name, by_three_digits) = (estimate("db"), estimate(&id[..3]));
    podman.sh("podman rm --force db");
    assert!(by_name.exits(0).stdout.contains("container db"));
    by_three_digits.exits(2).says("no container");
    podman.expect_nothing_left();
}

#[test]
fn no_container_outlives_a_killed_run() {
    let podman = Podman::new();
    for signal in [Signal::INT, Signal::KILL] {
        let line = format!("run --config '{CONTAINER}' --configs ctr -c ': >up; sleep 600'");
        let mut run = podman.spectax(&line).stderr(Stdio::null()).spawn().unwrap();
        let started = eventually(|| std::fs::remove_file(podman.0.path("up")).is_ok());
        kill_process(Pid::from_child(&run), signal).unwrap();
        assert!(!run.wait().unwrap().success() && started);
        podman.expect_nothing_left();
    }
}

#[test]
fn the_image_works_unprivileged_on_a_read_only_root_and_within_its_limits() {
    let podman = Podman::new();
    podman.pack_spectax();
    podman.sh("podman load --input spectax.tar");
    let run = |limits: &str, line: &str| {
        podman.sh(&format!(
            "podman run --rm --network=none --cgroups=no-conmon --cgroup-parent=/ --read-only \
             --cap-drop=all --security-opt=no-new-privileges --env=SPECTAX_HOSTNAME=n1 {limits} \
             localhost/spectax {line}"
        ))
    };
    let json = |limits, line| serde_json::from_str::<Value>(&run(limits, line)).unwrap();
    assert!(run("--cpus=0.5", "status").contains("podman container"));

    let estimate = json("--cpus=0.1", "estimate --format json");
    assert!(row(&estimate, "workloads", &[("name", "small file reads")])["seconds_each"].is_f64());
    assert!(estimate["warnings"].to_string().contains("quota of 0.1 throttled"), "{estimate:#}");

    let report_under = |limits| {
        let line = "run getppid cpu:cores=all --configs default,seccomp --blocks 2 -o -";
        let file = podman.0.write("r.jsonl", run(limits, line));
        assert_eq!(lines_of(&file, "machine")[0]["name"], "n1");
        (podman.0.run("report r.jsonl --format json").exits(0).json(), lines_of(&file, "trial"))
    };
    let (report, trials) = report_under("--cpus=0.1");
    assert!(report["warnings"].to_string().contains("quota of 0.1 throttled"), "{report:#}");
    assert!(report["warnings"].to_string().contains("only what a second one adds"));
    let of_cpu = trials.iter().find(|trial| trial["workload"] != "getppid").unwrap();
    assert_eq!(of_cpu["facts"]["threads"], "1", "{of_cpu:#}");
    // It cannot use more CPUs than there are.
    let ample = format!("--cpus={}", 2 * std::thread::available_parallelism().unwrap().get());
    assert!(!report_under(&ample).0["warnings"].to_string().contains("throttled"));

    assert!(
        run("--memory=200m", "run redis:keys=1000000 2>&1 || true").contains("half the memory")
    );
    podman.expect_nothing_left();
}

#[test]
fn a_missing_engine_is_named() {
    let sandbox = Sandbox::new();
    let ran =
        sandbox.command("run getppid --config x:container=image").env("PATH", "/none").output();
    Ran::from(ran.unwrap()).exits(1).says("needs podman or docker");
}
