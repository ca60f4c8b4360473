//! The five studies, with all of their workloads and configurations, in emulated guests. The HTML
//! reports are left in `target/tmp`.
#![cfg(target_arch = "x86_64")]

use std::path::Path;

use serde_json::Value;

use super::guest::Guest;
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
    let siblings = [("workload", "pipe-stream:cpus=sibling"), ("config", "pti")];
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
#[ignore = "takes a quarter of an hour in guests"]
fn study_3_has_an_older_reference_and_misses_the_cache_with_its_larger_database() {
    // An emulator loads data slowly, so the memory and both databases are a third of the default.
    let small =
        "--memory 192M --set scale=2,20 --set settings=shared_buffers=16MB --set duration=3s";
    let (older, guests) = (kernel("6.1"), in_guests("Nehalem", "6.12"));
    let line = format!("study-3:reference={older} --blocks 1 --vcpus 1 {small} {guests}");
    let (_, report) = run(&Sandbox::new(), &line, None);
    let measurements = report["measurements"].as_array().unwrap();
    let of = |config: &'static str, metric: &'static str| {
        measurements.iter().filter(move |it| it["config"] == config && it["metric"] == metric)
    };
    // QEMU emulates neither IBRS nor IBPB, which leaves out `ibrs`, `ibpb` and `all`.
    for config in ["old-kernel", "none", "pti"] {
        assert_eq!(of(config, "tps").count(), 6, "three scripts on two databases, under {config}");
    }
    let read_from_disk = |scale: &str| {
        let name = format!("pgbench:mode=read,{scale}");
        let found = of("none", "disk-reads").find(|it| it["workload"] == name.as_str());
        found.unwrap()["value"].as_f64().unwrap()
    };
    // A transaction reads one random page of 8 KiB from the table.
    let [cached, uncached] = ["scale=2", "scale=20"].map(read_from_disk);
    assert!(
        uncached > 4096.0 && cached < uncached / 4.0,
        "{cached} and {uncached} bytes a transaction"
    );
    let against_older = [("baseline", "old-kernel"), ("config", "none")];
    let published = row(&report["study"], "rows", &against_older)["published"][0].as_f64().unwrap();
    assert_eq!((100.0 * published).round(), -5.0);
}

#[test]
#[ignore = "reboots a guest that is a KVM host six times"]
fn study_4_shows_six_rows_against_both_references() {
    let host = Guest::of("trixie", "-cpu EPYC -m 2048");
    host.shell("echo 'modprobe kvm_amd' >>/usr/local/sbin/devices && modprobe kvm_amd").exits(0);
    let small = "--set duration=2s --set connections=4";
    let line = format!("study-4 --blocks 1 --settle 1s --yes {small} {}", host.on());
    let (text, report) = run(&host.sandbox, &line, None);
    assert_eq!(report["skipped"], Value::Array(Vec::new()));
    let measurements = report["measurements"].as_array().unwrap();
    // HAProxy and the packet generator, in each of the six rows.
    assert_eq!(measurements.iter().filter(|it| it["main"] == true).count(), 12);
    for baseline in ["host-off", "host-off/guest-off"] {
        row(&report["study"], "rows", &[("baseline", baseline), ("config", "host-on/guest-on")]);
        assert!(text.contains(&format!("Against {baseline} (emulated)\n")), "{text}");
    }
    host.assert_as_found();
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
