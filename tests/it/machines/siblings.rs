//! SMT, core scheduling and the L1D flush, in emulated guests with sibling threads.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use super::assert_measured;
use super::guest::{Guest, SIBLINGS};
use crate::support::{Ran, Sandbox, kernel, repository, row};

/// A `PATH` whose QEMU makes a guest's two CPUs threads of one core.
pub fn path_with_siblings(sandbox: &Sandbox) -> String {
    let script =
        "#!/bin/sh\nPATH=${PATH#*:} exec qemu-system-x86_64 \"$@\" -smp 2,cores=1,threads=2\n";
    let qemu = sandbox.write("qemu-system-x86_64", script);
    std::fs::set_permissions(qemu, PermissionsExt::from_mode(0o755)).unwrap();
    format!("{}:{}", sandbox.path("").display(), std::env::var("PATH").unwrap())
}

/// `spectax run --on vm`, in a guest that has sibling threads.
fn in_guest_with_siblings(series: &str, arguments: &str) -> Ran {
    let sandbox = Sandbox::new();
    let path = path_with_siblings(&sandbox);
    // With two CPUs, QEMU 7.2 has corrupted the flags at a CMPXCHG16B.
    let guest =
        format!("--on vm --accel tcg --cpu Nehalem,-cx16 --vcpus 2 --kernel {}", kernel(series));
    let line = format!("run {guest} --blocks 1 --format json {arguments}");
    sandbox.command(&line).env("PATH", path).output().unwrap().into()
}

/// Rounded, so that it holds on a busy host too.
fn busy_cpus(report: &Value, config: &str) -> f64 {
    let busy = row(report, "measurements", &[("config", config), ("metric", "busy-cpus")]);
    busy["value"].as_f64().unwrap().round()
}

#[track_caller]
fn assert_refused(report: &Value, config: &str, why: &str) {
    let config = row(report, "configs", &[("name", config)]);
    assert!(config["check"] == "refused" && config["reason"].to_string().contains(why), "{config}");
}

#[test]
fn copies_fill_both_threads_of_a_guest_and_one_thread_per_core_leaves_one_idle() {
    let configs = "--configs default,one-thread-per-core,core-sched,l1d-flush";
    let ran = in_guest_with_siblings("6.12", &format!("getppid --copies all {configs}"));
    let report = ran.exits(1).json();
    assert_measured(&report, &["default", "one-thread-per-core"], 1);
    assert_eq!(["default", "one-thread-per-core"].map(|it| busy_cpus(&report, it)), [2.0, 1.0]);
    assert!(report["warnings"].to_string().contains("only approximates SMT off"), "{report:#}");
    assert_refused(&report, "core-sched", "CONFIG_SCHED_CORE");
    assert_refused(&report, "l1d-flush", "active sibling");
}

#[test]
#[ignore = "fetches Linux 7.3"]
fn the_l1d_flush_is_refused_beside_a_sibling_and_read_back_without_one() {
    // The emulator lacks the flag, and ignores the write that flushes.
    let configs = "--config 'offered:boot=setcpuid=flush_l1d l1d_flush=on' \
                   --configs offered+nosmt,offered+nosmt+l1d-flush,offered+l1d-flush,nosmt+l1d-flush";
    let report = in_guest_with_siblings("7.3", &format!("pipe-pingpong {configs}")).exits(1).json();
    // A trial counts only if the worker, after its `exec`, still reads the switch as on.
    assert_eq!(row(&report, "comparisons", &[])["config"], "offered+nosmt+l1d-flush");
    assert_refused(&report, "offered+l1d-flush", "active sibling");
    assert_refused(&report, "nosmt+l1d-flush", "l1d_flush=on");
}

#[test]
#[ignore = "builds a kernel"]
fn smt_and_core_scheduling_are_switched_verified_and_restored() {
    let built = Ran::from(Command::new(repository("scripts/build-kernel")).output().unwrap());
    let mut guest = Guest::with(&format!(
        "{SIBLINGS} -kernel {} -append 'root=/dev/nvme0n1p3 rootwait rw console=ttyS0 quiet no_timer_check pti=off'",
        built.exits(0).stdout.trim()
    ));
    guest.install_spectax();
    let run = |guest: &Guest, arguments: &str| {
        let line = format!("spectax run --copies all --blocks 1 --yes --format json {arguments}");
        let report = guest.shell(&line).exits(0).json();
        guest.assert_as_found();
        assert_eq!(row(&report, "comparisons", &[])["source"], "emulated");
        report
    };
    let configs = ["default", "smt-off", "core-sched"];
    for workload in ["getppid", "-- sh -c 'i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done'"] {
        let report = run(&guest, &format!("--configs {} {workload}", configs.join(",")));
        assert_measured(&report, &configs, 1);
        // Copies with different cookies never share the core.
        assert_eq!(configs.map(|config| busy_cpus(&report, config)), [2.0, 1.0, 1.0], "{report:#}");
    }

    guest.shell("echo off >/sys/devices/system/cpu/smt/control").exits(0);
    guest.note_as_found();
    let report = run(&guest, "--configs auto getppid");
    let part = row(&report, "breakdown", &[("mechanism", "nosmt"), ("config", "smt-on")]);
    assert!(part["workload"] == "getppid:copies=2" && part["gives_up"][0].is_object(), "{part:#}");
    assert_eq!(["default", "smt-on"].map(|config| busy_cpus(&report, config)), [1.0, 2.0]);
    assert_measured(&report, &["smt-on", "core-sched"], 1);
}
