//! The programs on a real machine that act at a reboot, after it, or on the traffic of a trial.

use super::guest::{Guest, PLAIN, image};
use super::{ONE_BOOT, assert_refused_unchanged, doctors_check, on_the_machine};

fn follow_the_doctor(guest: &Guest, name: &str) {
    guest.shell(doctors_check(guest, name)["fix"].as_str().unwrap()).exits(0);
}

/// What installing Debian 12's kexec-tools with `LOAD_KEXEC=true` sets up.
const LOAD_KEXEC: &str = r#"set -e
    printf '%s\n' LOAD_KEXEC=true "KERNEL_IMAGE=/boot/vmlinuz-$(uname -r)" \
        "APPEND='$(cat /proc/cmdline) by.kexec=1'" >/etc/default/kexec
    mkdir -p /etc/rc2.d; ln -s ../init.d/kexec /etc/rc2.d/S01kexec
    ln -s ../init.d/kexec-load /etc/rc2.d/S02kexec-load"#;

/// A guest whose systemd runs the init scripts of kexec-tools, after the script `first`.
fn with_kexec_tools(first: &str) -> Guest {
    let mut guest = Guest::new();
    // The image goes without it, to boot faster.
    let generator = "/lib/systemd/system-generators/systemd-sysv-generator";
    guest.copy_in(&format!("{}/packages{generator}", image("bookworm").display()), generator);
    guest.shell(&format!("{LOAD_KEXEC}; {first}")).exits(0);
    guest.reboot();
    guest.await_shell("systemctl is-active kexec-load");
    guest
}

#[test]
#[ignore = "reboots a guest"]
fn a_plain_debian_host_with_load_kexec_is_rebooted_and_restored() {
    let guest = with_kexec_tools("true");
    let ran = guest.sandbox.run(&format!("{ONE_BOOT} {} -- true", guest.on()));
    ran.exits(0).says("back as it was found");
    guest.assert_as_found();
}

#[test]
#[ignore = "reboots a guest"]
fn a_reboot_that_would_be_a_kexec_is_refused_until_the_doctors_fix() {
    // Debian 12 masks the unit that starts the loaded kernel.
    let mut guest = with_kexec_tools("rm /lib/systemd/system/kexec.service");
    guest.shell("systemctl reboot");
    guest.await_shell("grep -q by.kexec /proc/cmdline");
    guest.reboot();
    assert_refused_unchanged(&guest, "LOAD_KEXEC");
    follow_the_doctor(&guest, "kexec-on-reboot");
    guest.sandbox.run(&format!("{ONE_BOOT} {} -- true", guest.on())).exits(0);
    guest.assert_as_found();
}

const TUNED: &str = "set -e; systemctl -q unmask dbus.service dbus.socket; \
    echo throughput-performance >/etc/tuned/active_profile; echo manual >/etc/tuned/profile_mode; \
    systemctl start dbus.socket; systemctl -q enable --now tuned";
const SWAPPINESS: &str = "cat /proc/sys/vm/swappiness";

#[test]
#[ignore = "reboots a guest"]
fn tuned_is_named_and_has_made_its_changes_before_the_first_trial() {
    let guest = Guest::of("trixie", PLAIN);
    assert_eq!(guest.shell(SWAPPINESS).stdout, "60\n");
    guest.shell(TUNED).exits(0);
    guest.await_shell(&format!("test $({SWAPPINESS}) = 10"));
    let run = r"run --configs off --blocks 1 --warmup 0 --yes --metric 'n=(\d+)' --format json";
    let ran = guest.sandbox.run(&format!("{run} {} -- {SWAPPINESS}", guest.on()));
    let report = ran.exits(0).says("tuned.service may change").json();
    assert_eq!(crate::support::row(&report, "measurements", &[("metric", "n")])["value"], 10.0);
    follow_the_doctor(&guest, "tuning");
    guest.shell("! systemctl -q is-active tuned && ! systemctl -q is-enabled tuned").exits(0);
}

/// A table that a second of load would fill.
const FIREWALL: &str = "set -e; modprobe -a nf_tables nft_ct nf_conntrack; \
    nft 'table inet firewall { chain input { type filter hook input priority 0; \
        ct state established accept; }; }'; \
    echo 64 >/proc/sys/net/netfilter/nf_conntrack_max";

#[test]
#[ignore = "takes minutes in a guest"]
fn haproxy_never_fills_a_firewalls_table() {
    let guest = Guest::of("trixie", PLAIN);
    guest.install_spectax();
    guest.shell(FIREWALL).exits(0);
    let run = "spectax run haproxy:duration=2s,connections=4 --configs default,control --blocks 1";
    guest.shell(run).exits(1).says("could fill the firewall's table of 64");
    follow_the_doctor(&guest, "connection-tracking");
    guest.shell(run).exits(0);
    let tracked = guest.shell("cat /proc/sys/net/netfilter/nf_conntrack_count").exits(0).stdout;
    assert!(tracked.trim().parse::<u32>().unwrap() > 64, "{tracked}");
    guest.shell("! dmesg | grep 'table full'").exits(0);
}

#[test]
#[ignore = "reboots a guest"]
fn under_selinux_a_run_on_the_machine_resumes_after_each_boot() {
    let mut guest = Guest::of("trixie", PLAIN);
    guest.shell("sed -i 's/pti=auto/& security=selinux/' /boot/grub/grub.cfg").exits(0);
    // What the guest has made for itself has no label yet.
    guest
        .shell(
            "setfiles -F /etc/selinux/default/contexts/files/file_contexts /boot /etc /root /var",
        )
        .exits(0);
    guest.reboot();
    assert_eq!(guest.shell("cat /sys/fs/selinux/enforce").exits(0).stdout, "1");
    assert_eq!(doctors_check(&guest, "selinux")["status"], "warning");
    on_the_machine(&guest, "");
}
