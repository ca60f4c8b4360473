//! Whole runs on this machine.

use serde_json::Value;

use crate::support::{BINARY, Ran, Sandbox, lines_of, repository, row};

const ONCE: &str = "--configs default --blocks 1 --format json";

pub fn value(report: &Value, workload: &str, metric: &str) -> f64 {
    let wanted = [("workload", workload), ("metric", metric)];
    row(report, "measurements", &wanted)["value"].as_f64().unwrap()
}

pub fn names(report: &Value, list: &str, key: &str) -> Vec<String> {
    report[list].as_array().unwrap().iter().map(|it| it[key].as_str().unwrap().into()).collect()
}

#[test]
fn the_three_suites_run_whole_under_a_filter_too() {
    let line = "run syscalls kernel primitives --configs default,seccomp --blocks 1 --format json";
    let report = Sandbox::new().run(line).exits(0).json();
    assert_eq!(names(&report, "skipped", "name"), [""; 0], "{:#}", report["skipped"]);
    let rows = report["measurements"].as_array().unwrap().iter();
    let times: Vec<&Value> = rows.filter(|row| row["metric"] == "time").collect();
    assert!(times.len() >= 2 * 60);
    // No CPU does a turn of any loop in a twentieth of a nanosecond: nothing was optimized away.
    assert!(times.iter().all(|row| row["value"].as_f64().unwrap() > 0.05), "{times:#?}");
    assert!(value(&report, "retpoline", "plain") > 0.05);
}

#[test]
fn a_helper_splits_its_time_and_the_distribution_is_kept() {
    let sandbox = Sandbox::new();
    let report = sandbox.run(&format!("run counters:via=helper {ONCE} -o r.jsonl")).exits(0).json();
    let value = |metric| value(&report, "counters:via=helper", metric);
    assert!(["minimum", "median", "p99", "maximum"].map(value).is_sorted());
    assert!(["minimum", "mean", "maximum"].map(value).is_sorted());
    assert!(value("access") > 0.0 && value("access") < value("median"));
    assert!(value("hop") > 0.0 && value("hop") < value("median"));
    let file = std::fs::read_to_string(sandbox.path("r.jsonl")).unwrap();
    assert!(file.contains("\"histogram\":[[") && file.contains("time-stamp counter"));
}

#[test]
fn a_primitive_has_one_plain_sample_for_each_slice() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("run index-mask {ONCE} -o r.jsonl")).exits(0);
    let metrics = &lines_of(&sandbox.path("r.jsonl"), "trial")[0]["metrics"];
    let [time, plain] = [0, 1].map(|index| metrics[index]["samples"].as_array().unwrap().len());
    assert_eq!(plain, time);
}

#[test]
fn a_working_set_gives_its_call_rate() {
    let report =
        Sandbox::new().run(&format!("run working-set:reads=0,100000 {ONCE}")).exits(0).json();
    let rate = |reads| value(&report, &format!("working-set:reads={reads}"), "rate");
    assert!(rate(0) > 10.0 * rate(100_000));
}

/// Why `workload` was skipped, in a run of `suite` under a command prefix.
fn reason(prefix: &str, suite: &str, workload: &str) -> String {
    let sandbox = Sandbox::new();
    let words = shlex::split(&format!("{prefix} {BINARY} run {suite} {ONCE} -o r.jsonl")).unwrap();
    let output = sandbox.program(&words[0]).args(&words[1..]).output();
    let report = Ran::from(output.unwrap()).exits(0).json();
    row(&report, "skipped", &[("name", workload)])["reason"].as_str().unwrap().into()
}

#[test]
fn what_cannot_run_here_is_a_listed_skip_with_its_reason() {
    let failing = |call| {
        format!("strace -f --seccomp-bpf -o /dev/null -e trace={call} -e inject={call}:error=EPERM")
    };
    for (prefix, suite, workload, words) in [
        ("taskset 1", "pipes", "pipe-stream:cpus=sibling", "SMT sibling"),
        ("prlimit --nofile=200", "kernel", "poll:fds=1000", "cannot open 1000 descriptors"),
        (&failing("io_uring_setup"), "kernel", "io-uring", "io_uring is off"),
        (&failing("memfd_create"), "syscalls", "read:via=32bit", "32-bit programs do not run"),
        (
            &failing("perf_event_open"),
            "placebo counter-paths:source=perf",
            "counters:source=perf,access=read,via=direct",
            "perf_event_paranoid",
        ),
    ] {
        let reason = reason(prefix, suite, workload);
        assert!(reason.contains(words), "{workload}: {reason}");
    }
}

#[test]
fn a_low_soft_limit_on_descriptors_is_raised() {
    let line = "run select:fds=3000 --configs default --blocks 1";
    let sandbox = Sandbox::new();
    let mut limited = sandbox.program("prlimit");
    Ran::from(limited.args(["--nofile=100:4000", BINARY]).args(line.split(' ')).output().unwrap())
        .exits(0);
}

#[test]
fn bad_parameters_are_refused_with_the_cause() {
    let sandbox = Sandbox::new();
    for (workload, code, words) in [
        ("working-set:size=1T", 2, "of memory for each configuration"),
        ("mmap:size=1T", 2, "of memory for each configuration"),
        ("working-set:size=2T", 2, "out of range"),
        ("working-set:size=1k", 2, "stride=4160 is longer"),
        ("pipe-stream:cpus=sibbling", 2, "did you mean `sibling`"),
        ("kvm-ipi:cpus=same", 2, "both ends have to run at once"),
        ("virtio-disk", 1, "only spectax's guests have its disk"),
        ("pipe-stream:cpus=0+999", 1, "CPU 999 is absent"),
        ("counters:source=msr,access=write", 1, "needs --yes"),
        ("ssbb", 1, "x86_64 has no such instructions"),
    ] {
        let ran = sandbox.run(&format!("run {workload} {ONCE}")).exits(code);
        assert!(format!("{}{}", ran.stdout, ran.stderr).contains(words), "{ran:?}");
    }
}

#[test]
fn the_plan_of_study_2_runs_twice_and_compares() {
    let sandbox = Sandbox::new();
    let plan = repository("examples/study-2-before-and-after.toml");
    for name in ["before", "after"] {
        let small = "--blocks 1 --set files=2";
        sandbox.run(&format!("run --plan {} {small} -o {name}.jsonl", plan.display())).exits(0);
    }
    let report = sandbox.run("compare before.jsonl after.jsonl --format json").exits(0).json();
    let compared = names(&report, "comparisons", "workload");
    for workload in ["placebo", "lseek:via=32bit", "fwrite", "cpu", "build", "unpack"] {
        assert!(compared.iter().any(|name| name.starts_with(workload)), "{compared:?}");
    }
    let raw_call = [("workload", "getpid:via=raw")];
    let beside = crate::support::row(&report["study"], "rows", &raw_call);
    assert!(beside["here"]["change"].is_f64() && beside["published"][1] == 3.8, "{beside}");
    let half = sandbox.run("report before.jsonl").exits(0).stdout;
    assert!(half.contains("+343% to +380%") && half.contains("spectax compare"), "{half}");
}

#[test]
fn the_cpu_that_a_probe_ran_on_is_recorded() {
    let (sandbox, cpu) = (Sandbox::new(), rustix::thread::sched_getcpu());
    sandbox
        .run(&format!("run getppid --configs default --blocks 1 --pin {cpu} -o r.jsonl"))
        .exits(0);
    let trials = lines_of(&sandbox.path("r.jsonl"), "trial");
    assert_eq!(trials[0]["facts"]["pinned CPU"], cpu.to_string());
}
