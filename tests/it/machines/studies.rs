//! Studies 1, 2 and 5, with all of their workloads and configurations, in emulated guests. The HTML reports
//! are left in `target/tmp`.
#![cfg(target_arch = "x86_64")]

use std::path::Path;

use serde_json::Value;

use super::siblings::path_with_siblings;
use crate::support::{BINARY, Ran, Sandbox, kernel, row};

/// Runs a study from a copy of the binary that lies outside the checkout. Returns the text report
/// and the JSON one.
fn run(sandbox: &Sandbox, line: &str, path: Option<String>) -> (String, Value) {
    assert!(sandbox.program("cp").args([BINARY, "spectax"]).status().unwrap().success());
    let spectax = |line: &str| {
        let mut command = sandbox.program(sandbox.path("spectax"));
        command.args(shlex::split(line).unwrap()).envs(path.iter().map(|path| ("PATH", path)));
        Ran::from(command.output().unwrap()).exits(0)
    };
    let text = spectax(&format!("run {line} -o r.jsonl")).stdout;
    println!("{text}");
    let report = spectax("report r.jsonl --format json").json();
    let name = report["study"]["name"].as_str().unwrap();
    let page = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name).with_extension("html");
    std::fs::write(page, spectax("report r.jsonl --format html").stdout).unwrap();
    (text, report)
}

fn in_guests(cpu: &str, series: &str) -> String {
    format!("--accel tcg --cpu {cpu} --kernel {}", kernel(series))
}

fn rows_beside_published(report: &Value) -> usize {
    report["study"]["rows"].as_array().unwrap().len()
}

#[test]
#[ignore = "takes minutes in guests"]
fn study_1_also_runs_its_pipes_on_sibling_threads() {
    let sandbox = Sandbox::new();
    // With two CPUs, QEMU 7.2 has corrupted the flags at a CMPXCHG16B.
    let line = format!("study-1 --blocks 1 --vcpus 2 {}", in_guests("Nehalem,-cx16", "6.12"));
    let (_, report) = run(&sandbox, &line, Some(path_with_siblings(&sandbox)));
    assert_eq!(report["skipped"], Value::Array(Vec::new()));
    // The study has four tests, each under four configurations beside the baseline.
    assert_eq!(rows_beside_published(&report), 16);
    let siblings = [("workload", "pipe-stream:size=512,cpus=sibling"), ("config", "pti")];
    assert_eq!(row(&report["study"], "rows", &siblings)["published"][0], 490.0 / 335.0 - 1.0);
}

#[test]
#[ignore = "takes minutes in guests"]
fn study_2_compares_off_with_default() {
    let line = format!("study-2 --blocks 1 --set files=2 {}", in_guests("Nehalem", "6.12"));
    let (_, report) = run(&Sandbox::new(), &line, None);
    assert_eq!(report["skipped"], Value::Array(Vec::new()));
    assert_eq!(rows_beside_published(&report), 12);
}

#[test]
#[ignore = "takes minutes in guests"]
fn study_5_runs_every_row_and_begins_with_the_access_through_the_helper() {
    // Meltdown applies to this CPU, so `default` has PTI, whose emulation costs far more than noise.
    let line = format!("study-5 --blocks 3 {}", in_guests("Nehalem", "6.12"));
    let (_, report) = run(&Sandbox::new(), &line, None);
    assert_eq!(report["skipped"], Value::Array(Vec::new()));
    assert_eq!(rows_beside_published(&report), 8);
    for (line, access) in ["read", "write"].into_iter().enumerate() {
        let sentence = report["summary"][line].as_str().unwrap();
        assert!(sentence.contains(&format!("a counter {access} through the helper (emulated)")));
    }
}
