//! Trials that are under way at once, and take turns.

use super::*;
use crate::support::lines_of;

const TWO: &str = "--configs default,seccomp --blocks 1 --format json -o r.jsonl";
const LOOP: &str = "n=0; while [ $n -lt 100000 ]; do n=$((n + 1)); done";

/// The report, and how many of its trials were interleaved.
fn run(line: &str) -> (Value, usize) {
    let sandbox = Sandbox::new();
    let report = sandbox.run(&format!("run {TWO} {line}")).exits(0).json();
    assert_verified(&report, "seccomp");
    sandbox.expect_nothing_left();
    let trials = lines_of(&sandbox.path("r.jsonl"), "trial");
    (report, trials.iter().filter(|trial| trial["facts"]["interleaved"] == "yes").count())
}

#[test]
fn servers_and_builds_take_turns_unless_told_not_to() {
    let small = "--set duration=1s --set scale=1 --set files=5 --set requests=50000";
    let (report, interleaved) = run(&format!("pgbench haproxy redis build unpack {small}"));
    assert_eq!(interleaved, 10, "{:#}", report["warnings"]);
    for (workload, metric) in
        [("pgbench", "latency-p99"), ("haproxy", "latency-p99"), ("redis", "server-cpu")]
    {
        assert!(value(&report, workload, metric, "seccomp") > 0.0);
    }
    assert_eq!(run("unpack:files=5,interleave=off").1, 0);
}

#[test]
fn servers_take_turns_in_their_default_short_trials() {
    let (report, interleaved) = run("pgbench haproxy redis --set scale=1");
    assert_eq!(interleaved, 6, "{:#}", report["warnings"]);
    assert!(value(&report, "pgbench", "tps", "seccomp") > 0.0);
}

#[test]
fn a_command_that_waits_or_times_itself_is_run_whole_with_the_reason() {
    for (command, why) in [
        ("-- sleep 0.2", "a wait would go unmeasured"),
        // It waits only in its warm-up, as it would seem to if its waits fell in the pauses.
        (&format!("-- sh -c 'test -e warm || sleep 1; touch warm; {LOOP}'"), "the command waits"),
        (r"--metric 'n=(\d+)' -- echo 7", "would include the pauses"),
        (&format!("--prepare true -- sh -c '{LOOP}'"), "would share their files"),
    ] {
        let (report, interleaved) = run(&format!("--interleave {command}"));
        assert!(interleaved == 0 && report["warnings"].to_string().contains(why), "{report:#}");
    }
}

#[test]
fn no_stopped_server_outlives_a_killed_run() {
    for signal in [Signal::INT, Signal::KILL] {
        let line = "run haproxy:duration=60s --configs default,control --blocks 1";
        assert_cleans_up_after(signal, &Sandbox::new(), line, "wrk");
    }
}

#[test]
fn a_trial_during_which_spectax_was_suspended_is_taken_again() {
    let sandbox = Sandbox::new();
    // The first run suspends spectax, as Ctrl-Z and `fg` would. Each run prints its own number.
    let script = "echo >>runs; n=$(wc -l <runs); echo run=$n
                  if [ $n = 1 ]; then kill -STOP $PPID; sleep 0.1; kill -CONT $PPID; fi";
    let line = "run --configs default --warmup 0 --blocks 2 -o r.jsonl --metric 'run=run=(.*)'";
    sandbox.run(&format!("{line} -- sh -c '{script}'")).exits(0);
    let number = |trial: &Value| row(trial, "metrics", &[("name", "run")])["samples"][0].as_f64();
    let trials = lines_of(&sandbox.path("r.jsonl"), "trial");
    assert_eq!(Vec::from_iter(trials.iter().map(number)), [Some(2.0), Some(3.0)]);
}
