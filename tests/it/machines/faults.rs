//! The faults that `random_faults` does not draw. Each ends with the default boot and every
//! finished trial kept.

use std::fs::File;
use std::process::{Child, Stdio};

use super::assert_measured;
use super::guest::Guest;
use crate::support::row;

/// The first boot's trial ends. The second's says that it has begun, and never ends.
const WORKLOAD: &str = "#!/bin/sh\n\
    boot=$(cat /proc/sys/kernel/random/boot_id)\n\
    test -e /root/first || { echo $boot >/root/first; sync; }\n\
    if test $boot != $(cat /root/first) && mkdir /root/stalled; then sync; sleep 800; fi\n";
const RUN: &str = "run --configs pti-off,pti-on --blocks 1 --settle 1s --yes -o r.jsonl";

fn with_workload() -> Guest {
    let guest = Guest::new();
    guest.copy_in(guest.sandbox.write("work", WORKLOAD).to_str().unwrap(), "/root/work");
    guest
}

/// A controller whose run is in the middle of its second trial.
fn in_mid_trial(guest: &Guest, more: &str) -> Child {
    let mut run = guest.sandbox.command(&format!("{RUN} {} {more} -- /root/work", guest.on()));
    let log = File::create(guest.sandbox.path("log")).unwrap();
    let mut controller = run.stdout(Stdio::null()).stderr(log).spawn().unwrap();
    super::guest::await_that("the second trial", || {
        assert!(controller.try_wait().unwrap().is_none(), "{}", log_of(guest));
        guest.shell(&format!("timeout 20 sh -c '{UNTIL_STALLED}'")).code == Some(0)
    });
    controller
}

const UNTIL_STALLED: &str = "until test -e /root/stalled; do sleep 1; done; sync";

fn log_of(guest: &Guest) -> String {
    std::fs::read_to_string(guest.sandbox.path("log")).unwrap()
}

fn trials(records: &str) -> Vec<&str> {
    records.lines().filter(|line| line.starts_with("{\"trial\":")).collect()
}

#[track_caller]
fn assert_did_not_boot(report: &serde_json::Value, config: &str) {
    let reason = &row(report, "failures", &[("name", config)])["reason"];
    assert!(reason.as_str().unwrap().contains("did not boot"), "{reason}");
}

fn assert_restored_and_resumes(guest: &Guest) {
    guest.assert_as_found();
    let read = || std::fs::read_to_string(guest.sandbox.path("r.jsonl")).unwrap();
    let before = read();
    assert_eq!(trials(&before).len(), 1);
    let resumed = guest.sandbox.run("run --resume r.jsonl --yes --format json");
    assert_measured(&resumed.exits(0).json(), &["pti-off", "pti-on"], 1);
    assert!(read().starts_with(&before));
    guest.assert_as_found();
}

#[test]
#[ignore = "reboots a guest"]
fn the_connection_drops_and_stays_down() {
    let mut guest = with_workload();
    let mut controller = in_mid_trial(&guest, "--restore-after 40s");
    let console = guest.sandbox.path("console");
    let reboots = || {
        let bytes = std::fs::read(&console).unwrap();
        String::from_utf8_lossy(&bytes).matches("reboot: Restarting").count()
    };
    let before = reboots();
    guest.plug_cable(false);
    super::guest::await_that("a reboot with the cable out", || reboots() > before);
    guest.plug_cable(true);
    assert_eq!(controller.wait().unwrap().code(), Some(1), "{}", log_of(&guest));
    guest.await_restored();
    assert_restored_and_resumes(&guest);
}

#[test]
#[ignore = "reboots a guest"]
fn a_configuration_panics_at_boot() {
    let guest = Guest::new();
    let configs = "--configs pti-off,bad,pti-on --config bad:boot=init=/bin/false";
    let line = format!("run getppid {configs} --blocks 1 --settle 1s -o r.jsonl {}", guest.on());
    for line in [line.as_str(), "run --resume r.jsonl"] {
        let report = guest.sandbox.run(&format!("{line} --yes --format json")).exits(1).json();
        assert_measured(&report, &["pti-off", "pti-on"], 1);
        assert_did_not_boot(&report, "bad");
        guest.assert_as_found();
    }
    let console = std::fs::read(guest.sandbox.path("console")).unwrap();
    assert_eq!(String::from_utf8_lossy(&console).matches("Kernel panic - not syncing").count(), 1);
}

#[test]
#[ignore = "reboots a guest"]
fn restore_ends_a_run_that_is_still_going() {
    let guest = with_workload();
    guest.install_spectax();
    let mut controller = in_mid_trial(&guest, "");
    let status = guest.shell("spectax status").exits(0);
    assert!((status.stdout + &status.stderr).contains("spectax restore"));
    let second = format!("run getppid --configs default,off --yes -o 2.jsonl {}", guest.on());
    guest.sandbox.run(&second).exits(1).says("another experiment");
    assert!(!guest.sandbox.path("2.jsonl").exists());
    let held = guest.shell("spectax restore --no-reboot").exits(0);
    assert!(held.stdout.contains("until you reboot"), "{held:?}");
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&controller),
        rustix::process::Signal::INT,
    )
    .unwrap();
    assert_ne!(controller.wait().unwrap().code(), Some(0));
    for expected in ["back as it was found", "Nothing to restore"] {
        let restored = guest.sandbox.run(&format!("restore {}", guest.on())).exits(0);
        assert!(restored.stdout.contains(expected), "{restored:?}");
    }
    guest.assert_as_found();
}

#[test]
#[ignore = "reboots a guest"]
fn grub_cannot_load_a_kernel_in_a_run_on_the_machine() {
    let guest = Guest::new();
    guest.install_spectax();
    let started = guest.shell(
        "image=$(echo /boot/vmlinuz-6.12*); echo damaged >$image; \
         spectax run getppid --configs pti-off,bad,pti-on --config bad:kernel=$image \
           --on reboot --blocks 1 --settle 1s --yes -o r.jsonl",
    );
    started.says("Rebooting");
    guest.await_restored();
    let report = guest.shell("spectax report r.jsonl --format json").json();
    assert_measured(&report, &["pti-off", "pti-on"], 1);
    assert_did_not_boot(&report, "bad");
    guest.assert_as_found();
}
