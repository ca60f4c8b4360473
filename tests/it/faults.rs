//! Commands that misbehave, and runs that are cut short.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{BINARY, Ran, Sandbox, eventually, lines_of, row, wait_until};

#[test]
fn a_failing_command_gives_its_status_and_stderr_and_no_sample() {
    let line = "run --configs default,control --format json -- sh -c 'seq 100000 >&2; echo out of cheese >&2; exit 7'";
    let ran = Sandbox::new().run(line).exits(1).says("exit status: 7").says("out of cheese");
    assert!(ran.stderr.len() < 4000);
    assert_eq!(ran.json()["measurements"], serde_json::json!([]));
    Sandbox::new().run("run -- no-such-program").exits(1).says("cannot find `no-such-program`");
    Sandbox::new().run("run --metric x=y -- true").exits(1).says("no line of the output matches");
}

#[test]
fn a_command_that_fails_later_keeps_its_earlier_trials() {
    let line = "run --configs default --blocks 9 --format json -- sh -c 'echo >> n; test $(wc -l < n) -le 4'";
    let report = Sandbox::new().run(line).exits(1).json();
    assert_eq!(report["measurements"][0]["trials"], 3);
    assert_eq!(report["failures"].as_array().unwrap().len(), 1);
}

#[test]
fn a_hanging_command_is_ended_with_its_children() {
    let sandbox = Sandbox::new();
    let line = "run --configs default --timeout 1s -- sh -c 'echo stuck >&2; sleep 300 & wait'";
    sandbox.run(line).exits(1).says("timed out after 1s").says("stuck");
    sandbox.expect_nothing_left();
}

#[test]
fn gigabytes_of_output_do_not_grow_memory() {
    let sandbox = Sandbox::new();
    sandbox.write("flood", "head -c 1G /dev/zero; head -c 200M /dev/zero >&2; echo; echo kb=$(awk '/VmHWM/ { print $2 }' /proc/$PPID/status)");
    let report = sandbox
        .run(r"run --configs default --blocks 1 --metric 'kb=kb=(\d+)' --format json -- sh flood")
        .exits(0)
        .json();
    let peak = row(&report, "measurements", &[("metric", "kb")])["value"].as_f64().unwrap();
    assert!((1000.0..64_000.0).contains(&peak), "spectax held {peak} kB");
}

/// Resumes `r.jsonl`, and expects each block once for each of two configurations.
fn resume_completes(sandbox: &Sandbox, blocks: usize) {
    let before = std::fs::read(sandbox.path("r.jsonl")).unwrap();
    let report = sandbox.run("run --resume r.jsonl --format json").exits(0).json();
    assert!(
        std::fs::read(sandbox.path("r.jsonl")).unwrap().starts_with(&before),
        "the file is append-only"
    );
    let trials = lines_of(&sandbox.path("r.jsonl"), "trial");
    let distinct: std::collections::BTreeSet<_> =
        trials.iter().map(|t| format!("{} {}", t["block"], t["config"])).collect();
    assert_eq!((trials.len(), distinct.len()), (2 * blocks, 2 * blocks));
    assert_eq!(report["measurements"][0]["trials"], blocks);
    assert_eq!(report, sandbox.run("report r.jsonl --format json").exits(0).json());
}

#[test]
fn after_any_signal_the_trials_are_kept_nothing_is_left_and_resume_completes() {
    for (signal, code) in
        [(Signal::INT, Some(130)), (Signal::TERM, Some(143)), (Signal::KILL, None)]
    {
        let sandbox = Sandbox::new();
        // The sixth run, which is the fourth trial, hangs with a child of its own.
        sandbox.write(
            "job",
            "echo >> n; if [ $(wc -l < n) = 6 ]; then sleep 300 & touch hanging; wait; fi",
        );
        let mut command =
            sandbox.command("run --configs default,seccomp --blocks 4 -o r.jsonl -- sh job");
        let child = command.stderr(Stdio::piped()).spawn().unwrap();
        wait_until("the command hangs", || sandbox.path("hanging").exists());
        sandbox.run("run --resume r.jsonl").exits(2).says("another spectax");
        kill_process(Pid::from_child(&child), signal).unwrap();
        let ran = Ran::from(child.wait_with_output().unwrap());
        assert_eq!(ran.code, code);
        assert!(code.is_none() || ran.stderr.contains("--resume r.jsonl"));
        sandbox.expect_nothing_left();
        assert_eq!(lines_of(&sandbox.path("r.jsonl"), "trial").len(), 3);
        assert!(sandbox.run("report r.jsonl").exits(0).stdout.contains("unfinished"));
        resume_completes(&sandbox, 4);
    }
}

#[test]
fn killing_spectax_ends_its_workers_and_their_partners() {
    let sandbox = Sandbox::new();
    let mut child = sandbox
        .command("run pipe-pingpong --configs default,control --budget 60s -o r.jsonl")
        .spawn()
        .unwrap();
    wait_until("trials are recorded", || {
        sandbox.path("r.jsonl").exists() && lines_of(&sandbox.path("r.jsonl"), "trial").len() > 4
    });
    child.kill().unwrap();
    child.wait().unwrap();
    sandbox.expect_nothing_left();
}

/// Kills spectax the moment that `begun` holds. strace delays each write to the reaper's list, so
/// that whatever is listed only after it exists is not listed yet.
#[track_caller]
fn kill_with_a_slow_list(sandbox: &Sandbox, line: &str, begun: impl FnMut() -> bool) {
    let slowly =
        "-D -f -b execve -o /dev/null -e trace=pwrite64 -e inject=pwrite64:delay_enter=200000";
    let mut strace = sandbox.program("strace");
    strace.args(slowly.split(' ')).arg(BINARY).args(shlex::split(line).unwrap());
    let mut spectax = strace.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let has_begun = eventually(begun);
    spectax.kill().unwrap();
    assert!(!spectax.wait().unwrap().success() && has_begun);
    sandbox.expect_nothing_left();
}

#[test]
fn a_kill_just_as_a_program_starts_leaves_nothing() {
    for verb in ["run --configs default", "run --configs seccomp", "estimate"] {
        let sandbox = Sandbox::new();
        let line = format!("{verb} -- env -i sh -c 'sleep 300 & touch begun; wait'");
        kill_with_a_slow_list(&sandbox, &line, || sandbox.path("begun").exists());
    }
}

#[test]
fn a_kill_just_as_a_service_gets_its_folder_or_starts_leaves_nothing() {
    let sandbox = Sandbox::new();
    let steps = "start = 'touch begun; exec sleep 300'\nready = 'false'\nstop = 'touch stopped'";
    sandbox.write("plan.toml", format!("[[workload]]\nname = 'mine'\nrun = 'true'\n{steps}"));
    let line = "run --plan plan.toml --configs default";
    kill_with_a_slow_list(&sandbox, line, || sandbox.path("tmp").read_dir().unwrap().count() > 0);
    kill_with_a_slow_list(&sandbox, line, || sandbox.path("begun").exists());
    assert!(sandbox.path("stopped").exists());
}

#[test]
fn a_run_that_ends_while_it_copies_spectax_leaves_nothing_on_the_host() {
    // Stands in for a slow line to a host whose /var/tmp is the sandbox's. spectax never runs there.
    let ssh = r#"#!/bin/sh
        for remote; do :; done
        remote=$(printf %s "$remote" | sed "s|in /var/tmp|in $TMPDIR|")
        case $remote in
        *cat\ \>*) { head -c 100000; touch "$TMPDIR/../begun"; sleep 300; } | sh -c "$remote" ;;
        *uname* | *mktemp* | *rmdir*) sh -c "$remote" ;;
        *) exit 255 ;;
        esac"#;
    for signal in [Signal::INT, Signal::KILL] {
        let sandbox = Sandbox::new();
        sandbox.write("script", ssh);
        assert!(sandbox.program("install").args(["script", "ssh"]).status().unwrap().success());
        let mut command = sandbox.command("run getppid --configs default --on ssh://127.0.0.1");
        command.env("PATH", format!("{}:/usr/bin:/bin", sandbox.path("").display()));
        let mut run = command.stderr(Stdio::null()).spawn().unwrap();
        let has_begun = eventually(|| sandbox.path("begun").exists());
        let copies = sandbox.path("tmp").read_dir().unwrap().count();
        kill_process(Pid::from_child(&run), signal).unwrap();
        assert!(!run.wait().unwrap().success() && has_begun && copies == 1);
        sandbox.expect_nothing_left();
    }
}

#[test]
fn a_write_that_fails_in_mid_line_loses_only_that_trial() {
    let sandbox = Sandbox::new();
    // A limit on file size makes a write fail part-way, as a full disk does.
    let mut limited = sandbox.program("prlimit");
    limited.args([
        "--fsize=16000",
        BINARY,
        "run",
        "getppid",
        "--configs",
        "default,control",
        "--blocks",
        "40",
        "-o",
        "r.jsonl",
    ]);
    Ran::from(limited.output().unwrap())
        .exits(1)
        .says("cannot write r.jsonl")
        .says("--resume r.jsonl");
    sandbox.expect_nothing_left();
    let kept = lines_of(&sandbox.path("r.jsonl"), "trial").len();
    assert!((2..80).contains(&kept), "{kept}");
    sandbox.run("report r.jsonl").exits(0);
    let before = std::fs::read(sandbox.path("r.jsonl")).unwrap();
    sandbox.run("run --resume r.jsonl --blocks 41").exits(2).says("was started with other options");
    assert!(
        std::fs::read(sandbox.path("r.jsonl")).unwrap() == before,
        "a refusal changed the file"
    );
    resume_completes(&sandbox, 40);
    sandbox.run("run getppid -o /dev/full").exits(1).says("No space left");
}

#[test]
fn damage_in_the_middle_and_a_newer_format_are_refused_with_their_line() {
    let sandbox = Sandbox::new();
    sandbox.run("run getppid --configs default --blocks 3 -o r.jsonl").exits(0);
    let whole = std::fs::read_to_string(sandbox.path("r.jsonl")).unwrap();
    sandbox.write("newer.jsonl", whole.replacen("\"version\":1", "\"version\":2", 1));
    sandbox.run("report newer.jsonl").exits(2).says("newer.jsonl:1: the file has format version 2");
    sandbox.write("damaged.jsonl", whole.replacen("{\"trial\":", "{\"trial", 1));
    let line = whole.lines().position(|line| line.starts_with("{\"trial\":")).unwrap() + 1;
    sandbox.run("report damaged.jsonl").exits(2).says(&format!("damaged.jsonl:{line}: "));
}
