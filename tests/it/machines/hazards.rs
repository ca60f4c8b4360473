//! What could strand a machine or leave it unprotected, and current releases of its programs.

use std::path::Path;

use super::ONE_BOOT;
use super::guest::{Guest, PLAIN, UEFI, image};
use crate::support::{BINARY, Ran, Sandbox, kernel, row};

/// Installs a kernel with the real kernel-install, and another as a hook of the user's might.
const UPDATE: &str = r#"#!/bin/sh -e
test ! -e /efi/loader/entries/hook.conf || exit 0
grep -q mitigations=off /proc/cmdline
image=$(echo /boot/vmlinuz-6.12*)
printf 'layout=bls\nBOOT_ROOT=/efi\n' >/etc/kernel/install.conf
KERNEL_INSTALL_PLUGINS=/usr/lib/kernel/install.d/90-loaderentry.install \
    kernel-install add "${image#*-}" "$image"
cp /efi/loader/entries/*6.12*.conf /root/as-installed
printf 'linux /debian/linux\noptions %s\n' "$(cut -d' ' -f2- /proc/cmdline)" >/efi/loader/entries/hook.conf
sync
"#;

#[test]
#[ignore = "reboots a guest"]
fn a_kernel_update_in_an_experiments_boot_keeps_none_of_its_parameters() {
    let guest = Guest::of("trixie", UEFI);
    guest.copy_in(guest.sandbox.write("update", UPDATE).to_str().unwrap(), "/root/update");
    let running = || guest.shell("uname -r; cat /proc/cmdline").exits(0).stdout;
    let before = running();
    let ran = guest.sandbox.run(&format!("{ONE_BOOT} {} -- /root/update", guest.on()));
    ran.exits(0).says("hook.conf had copied");
    // The update has become the default entry, so a restoring boot brings the old kernel back.
    assert_eq!(
        running(),
        before.replace("auto\n", "auto panic=10 rd.shell=0 rd.emergency=reboot\n")
    );
    let options = guest.shell("grep -h ^options /root/as-installed /efi/loader/entries/*").stdout;
    assert_eq!(options.lines().count(), 4, "{options}");
    for line in options.lines() {
        assert!(
            line.contains("pti=auto") && !line.contains("mitigations") && !line.contains("panic"),
            "{line}"
        );
    }
    guest.shell("test ! -L /etc/kernel/cmdline").exits(0);
}

/// systemd's own inhibitor lock.
const BACKUP: &str = "set -e; systemctl -q unmask dbus.service dbus.socket systemd-logind.service; \
    systemctl start dbus.socket systemd-logind.service; \
    systemd-run -q -u backup systemd-inhibit --what=shutdown --who=backup sleep 800; \
    until systemd-inhibit --list | grep -q backup; do sleep 1; done";
/// The lock outlasts the trial, and leaves a file only if the reboot has waited for it.
const HOLD: &str = "test -e /root/held || { touch /root/held; systemd-run -q systemd-inhibit \
    --what=shutdown sh -c \"sleep 25; touch /root/waited; sync\"; \
    until systemd-inhibit --list | grep -q waited; do sleep 1; done; }";

#[test]
#[ignore = "reboots a guest"]
fn an_inhibitor_refuses_a_run_and_holds_off_its_reboot() {
    let mut guest = Guest::of("trixie", PLAIN);
    guest.shell(BACKUP).exits(0);
    guest.note_as_found();
    let boot = guest.boot_id();
    let run = || guest.sandbox.run(&format!("{ONE_BOOT} {} -- sh -c '{HOLD}'", guest.on()));
    run().exits(2).says("backup");
    assert_eq!(guest.boot_id(), boot);

    guest.shell("systemctl stop backup").exits(0);
    run().exits(0).says("back as it was found");
    guest.shell("test -e /root/waited").exits(0);
    guest.assert_as_found();
}

#[test]
#[ignore = "builds Debian 13"]
fn qemu_10_and_the_rust_virtiofsd_show_a_guest_the_hosts_submounts() {
    // The mounts live and die in a namespace of their own.
    let script = r#"cd "$1"; mount --bind . .; cd "$PWD"
        mount -t proc proc proc; mount --rbind /dev dev; mount --bind "$2" opt
        for folder in tmp var/tmp mnt; do mount -t tmpfs tmpfs $folder; done
        cp "$3" tmp/spectax; echo answer=42 >mnt/file
        exec env -i HOME=/tmp PATH=/usr/sbin:/usr/bin chroot . sh -c '/tmp/spectax run --on vm \
            --accel tcg --cpu qemu64 --kernel /opt/boot/vmlinuz-* --configs default --blocks 1 \
            --metric "answer==(\d+)" --format json -- cat /mnt/file'"#;
    // This kernel's modules need no `xz`, which that root lacks.
    let (sandbox, kernel) = (Sandbox::new(), kernel("6.1"));
    let mut unshare = sandbox.program("unshare");
    unshare.args(["--mount", "sh", "-ec", script, "sh"]).arg(image("trixie").join("packages"));
    unshare.arg(Path::new(&kernel).ancestors().nth(2).unwrap()).arg(BINARY);
    let report = Ran::from(unshare.output().unwrap()).exits(0).json();
    assert_eq!(row(&report, "measurements", &[("metric", "answer")])["value"], 42.0);
}

#[test]
fn the_doctor_tells_an_ordinary_user_what_is_missing_and_how_to_mend_it() {
    let sandbox = Sandbox::new();
    let doctor = |line| Ran::from(sandbox.as_ordinary_user(line).output().unwrap()).exits(0);
    let report = doctor("doctor --format json").json();
    for check in report["checks"].as_array().unwrap() {
        assert_eq!(check["fix"].is_null(), check["status"] == "ok", "{check}");
    }
    row(&report, "checks", &[("topic", "reboots"), ("status", "blocked")]);
    let closed = sandbox.write("closed", "a kernel");
    std::fs::set_permissions(closed, std::os::unix::fs::PermissionsExt::from_mode(0o000)).unwrap();
    let text = doctor("doctor --on vm --kernel closed").stdout;
    assert!(text.contains("Guests are blocked") && text.contains("sudo install -m 644"), "{text}");
    assert!(!text.contains("Reboots"), "{text}");
}
