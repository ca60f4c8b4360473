//! Probes under real kernels, in emulated guests.

use serde_json::Value;

use super::runs::{names, value};
use crate::support::{Sandbox, kernel, repository, row};

fn in_guests(series: &str, what: &str) -> Value {
    on_cpu("Skylake-Server", series, what)
}

fn on_cpu(cpu: &str, series: &str, what: &str) -> Value {
    let guest = format!("--on vm --accel tcg --cpu {cpu} --kernel {}", kernel(series));
    let run = || Sandbox::new().run(&format!("run {what} {guest} --blocks 1 --format json"));
    // While the kernel patches its own code, a second emulated CPU can still see the breakpoint that
    // stood there, and the guest then panics. That is the emulator's fault, so it gets one more try.
    let first = run();
    if first.stderr.contains("Oops: int3") { run() } else { first }.exits(0).json()
}

fn plan(name: &str) -> String {
    format!("--plan {}", repository("examples").join(name).display())
}

fn change(report: &Value, workload: &str, config: &str) -> f64 {
    let wanted = [("workload", workload), ("config", config)];
    row(report, "comparisons", &wanted)["change"].as_f64().unwrap()
}

/// Emulated PTI makes a kernel entry over ten times dearer, far beyond a busy machine's noise.
#[test]
fn pti_moves_what_enters_the_kernel_and_nothing_else() {
    let entering = ["getppid", "getpid:via=raw", "lseek:via=32bit", "working-set:reads=16"];
    let what = format!("placebo {} --configs pti-off,pti-on", entering.join(" "));
    let report = in_guests("6.12", &what);
    let placebo = change(&report, "placebo", "pti-on");
    for workload in entering {
        let change = change(&report, workload, "pti-on");
        assert!(change > 1.0 && change > placebo, "{workload}: {report:#}");
    }
}

#[test]
#[ignore = "takes minutes in a guest"]
fn every_probe_runs_in_a_bare_guest() {
    let report = in_guests("6.1", "syscalls kernel primitives --configs default");
    assert_eq!(names(&report, "skipped", "name"), [""; 0], "{:#}", report["skipped"]);
    assert!(names(&report, "measurements", "workload").len() > 60);
}

/// This CPU is emulated with its virtualization, so the guest has a KVM that works.
#[test]
fn every_probe_of_a_hosts_work_runs_under_kvm() {
    let report = on_cpu("EPYC", "6.12", "exits virtio --vcpus 2 --configs default,seccomp");
    assert_eq!(names(&report, "skipped", "name"), [""; 0], "{:#}", report["skipped"]);
    for probe in "kvm-exit kvm-monitor-exit kvm-halt kvm-ipi virtio-disk virtio-net".split(' ') {
        assert!(value(&report, probe, "time") > 0.0);
    }
}

#[test]
fn without_vmx_or_svm_no_guest_is_started() {
    let report = in_guests("6.1", "placebo exits --configs default");
    let reasons = names(&report, "skipped", "reason");
    assert_eq!(reasons, ["KVM cannot run a guest: this CPU shows neither vmx nor svm"; 4]);
}

#[test]
#[ignore = "takes minutes in a guest"]
fn the_plan_of_study_1_runs() {
    let report = in_guests("6.1", &plan("study-1-syscalls-and-pipes.toml"));
    assert!(change(&report, "getppid", "both") > 1.0, "{report:#}");
    assert!(value(&report, "pipe-pingpong:size=512,cpus=same", "time") > 0.0);
    assert_eq!(names(&report, "configs", "name").len(), 5);
}

#[test]
#[ignore = "takes minutes in a guest"]
fn the_plan_of_study_5_reads_and_writes_msrs() {
    let report = in_guests("6.12", &plan("study-5-counters.toml"));
    assert_eq!(names(&report, "skipped", "name"), [""; 0], "{:#}", report["skipped"]);
    for access in ["read", "write"] {
        let name = |via| format!("counters:source=msr,access={access},via={via}");
        assert!(value(&report, &name("direct"), "minimum") > 0.0);
        assert!(
            value(&report, &name("helper"), "access") < value(&report, &name("helper"), "median")
        );
    }
}
