//! Has the real probe worker run an exact number of operations, so that a tracer can count them.

use std::io::{Seek, Write};
use std::process::Command;

use serde_json::json;

use crate::support::{BINARY, Ran, Sandbox};

/// Makes `command` start the worker, with the calls for `count` operations of `workload` waiting on
/// its standard input. `command` is a tracer with its options, or else `env`.
pub fn add_to<'a>(command: &'a mut Command, workload: &str, count: u64) -> &'a mut Command {
    let line = format!("run {workload} --configs default --dry-run --format json");
    let spec = Sandbox::new().run(&line).exits(0).json()["plan"]["workloads"][0].take();
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpus =
        Vec::from_iter((0..rustix::thread::CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)));
    let context = json!({"cpu": cpus.last(), "allowed_cpus": cpus, "threads": 1, "consent": false,
        "timeout": {"secs": 600, "nanos": 0}, "overhead": {"switches": false, "env": false}, "copy": 0});
    let mut calls = tempfile::tempfile().unwrap();
    for (method, args) in [("open", json!([spec, context])), ("slice", json!([0, count, 1]))] {
        writeln!(calls, "@spectax {}", json!({"method": method, "args": args})).unwrap();
    }
    calls.rewind().unwrap();
    command.args([BINARY, "__probe"]).stdin(calls)
}

/// Runs the worker under `command`, and checks that both of its calls succeeded.
#[track_caller]
pub fn run(command: &mut Command, workload: &str, count: u64) -> Ran {
    let ran = Ran::from(add_to(command, workload, count).output().unwrap()).exits(0);
    assert_eq!(ran.stdout.matches("{\"Ok\":").count(), 2, "{workload}: {ran:?}");
    ran
}
