//! Each study with all of its workloads and configurations, in emulated guests. The HTML reports
//! are left in `target/tmp`.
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

/// The guest has 256 MB, which holds the 30 MB of scale 2 and not the 300 MB of scale 20.
fn study_3(configs: &str) -> Value {
    let small = "--blocks 1 --memory 256M --set scale=2,20 --set settings=shared_buffers=16MB";
    let (old, guests) = (kernel("6.1"), in_guests("Nehalem,-cx16", "6.12"));
    let line = format!("study-3:reference={old} {configs} {small} --set duration=3s {guests}");
    let (_, report) = run(&Sandbox::new(), &line, None);
    let all = report["measurements"].as_array().unwrap();
    let of = |metric: &'static str| all.iter().filter(move |it| it["metric"] == metric);
    assert_eq!(of("tps").filter(|it| it["config"] == "old-kernel").count(), 6);
    let name = |it: &Value| it["workload"].as_str().unwrap().to_owned();
    let reads = Vec::from_iter(of("disk-reads").filter(|it| name(it).contains("mode=read,")));
    assert!(reads.len() >= 4, "{all:#?}");
    for reads in reads {
        // One of PostgreSQL's pages has 8 KiB.
        let pages = reads["value"].as_f64().unwrap() / 8192.0;
        println!("{} under {}: {pages:.3} pages from disk", name(reads), reads["config"]);
        assert_eq!(pages > 0.25, name(reads).contains("scale=20,"), "{reads}");
    }
    let kernels = row(&report["states"][0], "rows", &[("item", "kernel")]);
    assert_ne!(kernels["values"][0], kernels["values"][1]);
    let none = row(&report["study"], "rows", &[("baseline", "old-kernel"), ("config", "none")]);
    assert!(name(none).contains("scale=2,") && none["published"][0] == 0.95 - 1.0, "{none}");
    report
}

#[test]
#[ignore = "takes many minutes in guests"]
fn study_3_misses_the_cache_with_its_larger_data_on_an_old_and_a_new_kernel() {
    assert_eq!(rows_beside_published(&study_3("--configs old-kernel,none")), 1);
}

#[test]
#[ignore = "reboots a guest"]
fn study_4_has_six_rows_against_both_references() {
    let host = Guest::with("-cpu EPYC -m 1536");
    host.shell("echo 'modprobe kvm_amd' >>/usr/local/sbin/devices").exits(0);
    // The host is the same Debian release as this machine, and lacks only these two programs.
    let pack = r#"programs=$(PATH=$PATH:/usr/sbin which haproxy wrk)
        tar -chf programs.tar $programs $(ldd $programs | grep -o '=> /[^ ]*' | cut -c4- | sort -u)"#;
    Ran::from(host.sandbox.program("sh").args(["-ec", pack]).output().unwrap()).exits(0);
    host.copy_in(host.sandbox.path("programs.tar").to_str().unwrap(), "programs.tar");
    host.shell("tar -xf programs.tar -C / --skip-old-files && ldconfig && sync").exits(0);

    let small = "--blocks 1 --set duration=2s --memory 384M --settle 1s --yes";
    let (text, report) = run(&host.sandbox, &format!("study-4 {small} {}", host.on()), None);
    for workload in ["haproxy:duration=2s", "packets"] {
        for config in ["host-off", "host-on"] {
            for guest in ["", "/guest-off", "/guest-on"] {
                let config = format!("{config}{guest}");
                row(&report, "measurements", &[("workload", workload), ("config", &config)]);
                assert_eq!(row(&report, "configs", &[("name", &config)])["check"], "verified");
            }
        }
    }
    assert!(text.contains("Of host-off ") && text.contains("Of host-off/guest-off"), "{text}");
    let guest_pti = [("baseline", "host-off/guest-off"), ("config", "host-on/guest-on")];
    assert_eq!(row(&report["study"], "rows", &guest_pti)["published"][0], 13300.0 / 24200.0 - 1.0);
    host.assert_as_found();
}

#[test]
#[ignore = "takes minutes in guests"]
fn study_5_divides_the_increase_between_the_hop_and_the_access() {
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
