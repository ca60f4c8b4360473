//! Real reboots, switches and fleets, always inside guests. The slow ones are ignored, and
//! `scripts/test --machines` runs those.

mod encryption;
mod faults;
mod fleet;
mod guest;
mod hazards;
mod hypervisor;
mod kubernetes;
mod random_faults;
mod secure_boot;
mod services;
mod siblings;
mod stranding;
mod studies;
mod switches;

use serde_json::Value;

use crate::support::{Ran, kernel, row};
use guest::{Guest, SIBLINGS, UEFI};

/// Emulated machines are slow to fall idle, and nobody uses these figures.
const PTI: &str = "getppid --configs pti-off,pti-on --settle 1s --format json -o r.jsonl";

const ONE_BOOT: &str = "run --configs off --blocks 1 --settle 1s --yes -o r.jsonl";

/// What `spectax doctor` finds for one check.
#[track_caller]
fn doctors_check(guest: &Guest, name: &str) -> Value {
    let report = guest.sandbox.run(&format!("doctor --format json {}", guest.on())).exits(0).json();
    row(&report, "checks", &[("name", name)]).clone()
}

#[track_caller]
fn assert_refused_unchanged(guest: &Guest, why: &str) {
    let boot = guest.boot_id();
    guest.sandbox.run(&format!("{ONE_BOOT} {} -- true", guest.on())).exits(2).says(why);
    assert_eq!(guest.boot_id(), boot);
    guest.assert_as_found();
}

#[track_caller]
fn assert_measured(report: &Value, configs: &[&str], trials: u64) {
    for config in configs {
        assert_eq!(row(report, "configs", &[("name", config)])["check"], "verified", "{report:#}");
        assert_eq!(row(report, "measurements", &[("config", config)])["trials"], trials);
    }
}

#[track_caller]
fn assert_pti_measured(report: &Value, trials: u64) {
    assert_measured(report, &["pti-off", "pti-on"], trials);
    assert_eq!(row(report, "comparisons", &[("config", "pti-on")])["source"], "emulated");
}

fn over_ssh(guest: &Guest, more: &str) -> Ran {
    let ran = guest.sandbox.run(&format!("run {PTI} {} --blocks 1 --yes {more}", guest.on()));
    let ran = ran.exits(0).says("3 reboots").says("back as it was found");
    assert_pti_measured(&ran.json(), 1);
    guest.assert_as_found();
    ran
}

fn on_the_machine(guest: &Guest, more: &str) {
    guest.install_spectax();
    let started = guest.shell(&format!("spectax run {PTI} --on reboot --blocks 1 --yes {more}"));
    // The reboot may cut the connection before the exit status is through.
    assert!(matches!(started.code, Some(0 | 255)), "{started:?}");
    started.says("Rebooting");
    guest.await_restored();
    assert_pti_measured(&guest.shell("spectax report r.jsonl --format json").exits(0).json(), 1);
    guest.assert_as_found();
}

#[test]
fn grub_over_ssh_changes_nothing_without_consent_and_is_restored_with_it() {
    // Meltdown applies to this CPU, so `pti-off` really takes protection away.
    let guest = Guest::with("-cpu Nehalem -m 512");
    let boot = guest.boot_id();
    let asked = guest.sandbox.run(&format!("run {PTI} {} --blocks 1", guest.on()));
    asked.exits(2).says("3 reboots").says("Meltdown").says("pti=auto").says("--yes");
    assert_eq!(guest.boot_id(), boot);
    guest.assert_as_found();
    let _ = std::fs::remove_file(guest.sandbox.path("r.jsonl"));
    over_ssh(&guest, "").says("GRUB");
}

#[test]
#[ignore = "reboots a guest"]
fn smt_stays_off_unless_a_configuration_is_about_it() {
    let mut guest = Guest::with(SIBLINGS);
    guest.shell("sed -i 's/pti=auto/& nosmt/' /boot/grub/grub.cfg").exits(0);
    guest.reboot();
    let configs = "--configs pti-off,off,both --config both:smt=on";
    let line = format!("run {configs} --blocks 1 --settle 1s --yes --format json {}", guest.on());
    let ran = guest.sandbox.run(&format!("{line} --metric 'cpus=(\\d+)' -- nproc"));
    let report = ran.exits(0).json();
    assert_measured(&report, &["pti-off", "off", "both"], 1);
    for (config, cpus) in [("pti-off", 1.0), ("off", 1.0), ("both", 2.0)] {
        assert_eq!(
            row(&report, "measurements", &[("config", config), ("metric", "cpus")])["value"],
            cpus
        );
    }
    guest.assert_as_found();
}

#[test]
#[ignore = "reboots a guest"]
fn grub_on_the_machine() {
    on_the_machine(&Guest::new(), "");
}

#[test]
#[ignore = "reboots a guest"]
fn kexec_over_ssh_and_on_the_machine() {
    let guest = Guest::new();
    over_ssh(&guest, "--boot-method kexec").says("by kexec");
    on_the_machine(&guest, "--boot-method kexec");
}

#[test]
#[ignore = "reboots a guest"]
fn systemd_boot_over_ssh_and_on_the_machine() {
    let guest = Guest::with(UEFI);
    over_ssh(&guest, "").says("systemd-boot");
    on_the_machine(&guest, "");
}

#[test]
#[ignore = "reboots a guest"]
fn another_installed_kernel_is_booted_and_a_missing_one_refused() {
    let mut guest = Guest::new();
    guest.shell("printf '# mine' >/boot/grub/custom.cfg").exits(0);
    guest.note_as_found();
    let image = kernel("6.12");
    let release = image.rsplit_once("vmlinuz-").unwrap().1;
    let configs = format!("--config new:kernel={release} --config gone:kernel=4.9.0");
    let line = format!("run getppid --configs default,new,gone {configs} --blocks 1 --settle 1s");
    let ran = guest.sandbox.run(&format!("{line} {} --yes --format json -o r.jsonl", guest.on()));
    let report = ran.exits(1).json();
    assert_measured(&report, &["new"], 1);
    assert_eq!(row(&report, "configs", &[("name", "gone")])["check"], "refused");
    let records = std::fs::read_to_string(guest.sandbox.path("r.jsonl")).unwrap();
    assert!(records.contains(&format!("BOOT_IMAGE=/boot/vmlinuz-{release} ")));
    guest.assert_as_found();
}

#[test]
#[ignore = "reboots a guest"]
fn host_by_guest_gives_six_rows_against_both_references() {
    let guest = Guest::with("-cpu EPYC -m 1536");
    guest.shell("echo 'modprobe kvm_amd' >>/usr/local/sbin/devices").exits(0);
    let plan = crate::support::repository("docs/plans/host-or-guest.toml");
    let line = format!("run getppid --plan {} --blocks 1 --settle 1s --yes", plan.display());
    let ran = guest.sandbox.run(&format!("{line} {} -o r.jsonl", guest.on())).exits(0);
    println!("{}", ran.stdout);
    let report = guest.sandbox.run("report r.jsonl --format json").exits(0).json();
    for host in ["host-off", "host-on"] {
        let names = ["", "/guest-off", "/guest-on"].map(|guest| format!("{host}{guest}"));
        assert_measured(&report, &[&names[0], &names[1], &names[2]], 1);
    }
    for baseline in ["host-off", "host-off/guest-off"] {
        row(&report, "comparisons", &[("baseline", baseline), ("config", "host-on/guest-on")]);
    }
    guest.assert_as_found();
}
