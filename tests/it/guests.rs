//! `--on vm`, with real kernels on an emulated CPU.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Ran, Sandbox, kernel, lines_of, repository, row, wait_until};

fn guest(series: &str, cpu: &str) -> String {
    format!("--on vm --accel tcg --cpu {cpu} --kernel '{}' --format json", kernel(series))
}

fn check(report: &serde_json::Value, name: &str) -> String {
    row(report, "configs", &[("name", name)])["check"].as_str().unwrap().to_owned()
}

#[test]
fn pti_is_verified_in_the_guest_and_labelled_emulated() {
    for series in ["6.1", "6.12"] {
        let line = format!(
            "run getppid --configs pti-off,pti-on --blocks 2 {}",
            guest(series, "Skylake-Server")
        );
        let sandbox = Sandbox::new();
        let report = sandbox.run(&line).exits(0).json();
        assert_eq!([check(&report, "pti-off"), check(&report, "pti-on")], ["verified"; 2]);
        let comparison =
            row(&report, "comparisons", &[("config", "pti-on"), ("source", "emulated")]);
        // Emulated, PTI makes the call many times slower: far beyond any noise.
        assert!(
            comparison["change"].as_f64().unwrap() > 0.5 && comparison["interval"].is_array(),
            "{comparison}"
        );
        assert!(sandbox.run("report").exits(0).stdout.contains("(emulated)"));
        sandbox.expect_nothing_left();
    }
}

#[test]
fn requests_that_the_kernel_ignores_are_never_verified() {
    let configs = "--configs default,both,ibrs,typo --config 'both:boot=mitigations=off pti=on' \
                   --config ibrs:boot=spectre_v2=ibrs --config typo:boot=pit=off";
    let line = format!("run getppid --blocks 1 {configs} {}", guest("6.12", "Skylake-Server"));
    let report = Sandbox::new().run(&line).exits(1).json();
    assert_eq!(
        ["both", "ibrs", "typo"].map(|name| check(&report, name)),
        ["mismatch", "mismatch", "unverified"]
    );
    let compared: Vec<_> =
        report["comparisons"].as_array().unwrap().iter().map(|row| &row["config"]).collect();
    assert_eq!(compared, ["typo"]);
}

#[test]
fn ssbd_is_switched_by_a_real_kernel_and_refused_where_it_is_off() {
    let configs = "--configs default,ssbd,off+ssbd,tied+seccomp,tied+seccomp-spec-allow --config tied:boot=spec_store_bypass_disable=seccomp";
    let sandbox = Sandbox::new();
    let line = format!("run getppid --blocks 1 -o r.jsonl {configs} {}", guest("6.12", "EPYC"));
    let report = sandbox.run(&line).exits(1).says("no store-bypass control").json();
    assert_eq!([check(&report, "ssbd"), check(&report, "off+ssbd")], ["verified", "refused"]);
    let (machines, trials) = (
        lines_of(&sandbox.path("r.jsonl"), "machine"),
        lines_of(&sandbox.path("r.jsonl"), "trial"),
    );
    let store_bypass = |config: &str| {
        let trial = trials.iter().find(|trial| trial["config"] == config).unwrap();
        let state = &machines[trial["machine"].as_u64().unwrap() as usize]["state"];
        trial.get("thread").unwrap_or(&state["thread"])["store_bypass"].clone()
    };
    assert_eq!(
        ["default", "ssbd", "tied+seccomp", "tied+seccomp-spec-allow"].map(store_bypass),
        ["thread vulnerable", "thread mitigated", "thread force mitigated", "thread vulnerable"]
    );
}

#[test]
#[ignore = "boots a dozen guests"]
fn a_threat_model_gives_its_saving_and_what_it_gives_up() {
    let gives_up = |report: &serde_json::Value, name: &str| -> Vec<String> {
        assert_eq!(check(report, name), "verified");
        let lost = row(report, "variants", &[("config", name)])["gives_up"].as_array().unwrap();
        lost.iter().map(|lost| lost["vulnerability"].as_str().unwrap().to_owned()).collect()
    };
    // The first has attack-vector controls, and the second is told each mitigation.
    for series in ["7.3", "6.12"] {
        let (users, both) = ("trusted-users", "trusted-users+trusted-guests");
        let guest = guest(series, "Skylake-Server");
        let line = format!(
            "run getppid --configs default,{users},{both},trusted-guests --blocks 1 {guest}"
        );
        let report = Sandbox::new().run(&line).exits(0).json();
        assert_eq!(gives_up(&report, users), ["meltdown", "spectre_v1"]);
        assert_eq!(
            check(&report, "trusted-guests"),
            "same",
            "this CPU needs nothing for guests alone"
        );
        let its = "indirect_target_selection";
        let all = ["meltdown", "spectre_v1", "spectre_v2", "mds", "mmio_stale_data", its];
        assert_eq!(gives_up(&report, both), all);
        let trusting = row(&report, "variants", &[("config", users)]);
        assert_eq!(trusting["how"].as_str().unwrap().contains("no_user_kernel"), series == "7.3");
        // Emulated, PTI makes the call many times slower: far beyond any noise.
        assert!(trusting["change"].as_f64().unwrap() < -0.3, "{trusting}");
    }
}

#[test]
#[ignore = "builds spectax for arm64"]
fn an_arm64_guest_is_broken_down_and_has_its_hardware_counters_read() {
    let check =
        std::process::Command::new(repository("scripts/check-arm64")).arg("--auto").output();
    let printed = Ran::from(check.unwrap()).exits(0).stdout;
    assert!(printed.contains("ok: auto measured") && printed.contains("ok: a hardware counter"));
}

#[test]
fn a_panic_shows_the_console_and_a_hang_times_out() {
    let run = |boot, more| {
        Sandbox::new().run(&format!(
            "run getppid --configs x --config 'x:boot={boot}' {more} {}",
            guest("6.12", "EPYC")
        ))
    };
    run("rdinit=/nowhere", "").exits(1).says("Kernel panic");
    run("rdinit=/nowhere panic=0", "--timeout 8s").exits(1).says("timed out").says("console");
}

/// Whatever this machine's KVM can do, the QEMU of this test fails as one does without it.
#[test]
fn without_a_working_kvm_the_run_fails_and_names_emulation_but_never_falls_back_to_it() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = Sandbox::new();
    let script = format!(
        "#!/bin/sh\necho \"$*\" >> '{}'\necho 'failed to initialize kvm' >&2\nexit 1\n",
        sandbox.write("started", "").display()
    );
    let qemu = sandbox.write(&format!("qemu-system-{}", std::env::consts::ARCH), script);
    std::fs::set_permissions(qemu, std::fs::Permissions::from_mode(0o755)).unwrap();
    let line = format!("run getppid --on vm --blocks 1 --kernel '{}'", kernel("6.12"));
    let path = format!("{}:/usr/bin:/bin", sandbox.path("").display());
    let ran = Ran::from(sandbox.command(&line).env("PATH", path).output().unwrap());
    assert_eq!(ran.exits(1).says("--accel tcg").stdout, "");
    assert!(!std::fs::read_to_string(sandbox.path("started")).unwrap().contains("tcg"));
    sandbox.expect_nothing_left();
}

#[test]
fn an_ordinary_users_guest_dies_with_spectax_and_the_run_resumes() {
    let sandbox = Sandbox::new();
    std::fs::copy(kernel("6.12"), sandbox.path("vmlinuz")).unwrap();
    let line = "run getppid --on vm --accel tcg --kernel vmlinuz --blocks 2 -o r.jsonl";
    let mut child = sandbox.as_ordinary_user(line).spawn().unwrap();
    let second_block_runs = || {
        sandbox.path("r.jsonl").exists()
            && lines_of(&sandbox.path("r.jsonl"), "trial").len() == 2
            && sandbox.processes().iter().any(|line| line.contains("qemu"))
    };
    wait_until("the second block runs", second_block_runs);
    kill_process(Pid::from_child(&child), Signal::KILL).unwrap();
    child.wait().unwrap();
    sandbox.expect_nothing_left();
    let resumed = sandbox.as_ordinary_user("run --resume r.jsonl --format json").output().unwrap();
    row(
        &Ran::from(resumed).exits(0).json(),
        "comparisons",
        &[("baseline", "off"), ("config", "default")],
    );
}
