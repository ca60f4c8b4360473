//! Hosts that an experiment could leave unable to boot, or unable to be restored.

use super::guest::{Guest, SIBLINGS};
use super::{ONE_BOOT, assert_measured, assert_refused_unchanged, doctors_check};
use crate::support::Ran;

#[test]
#[ignore = "takes minutes in a guest"]
fn with_read_only_units_switches_are_restored_and_reboots_are_refused() {
    let guest = Guest::with(SIBLINGS);
    guest.shell("mount --bind -o ro /etc/systemd/system /etc/systemd/system").exits(0);
    assert_refused_unchanged(&guest, "/etc/systemd/system is read-only");

    let line = "run getppid --config one:smt=off --blocks 1 --yes --format json";
    let report = guest.sandbox.run(&format!("{line} {}", guest.on())).exits(0).json();
    assert_measured(&report, &["default", "one"], 1);
    guest.assert_as_found();

    // The watchdog works from /run as well.
    guest.install_spectax();
    guest.shell(
        "spectax run --configs one --config one:smt=off --blocks 1 --yes -- sleep 800 >log 2>&1 & run=$!; \
         until grep -q off /sys/devices/system/cpu/smt/control; do kill -0 $run || exit 1; sleep 1; done; \
         kill -9 $run",
    ).exits(0);
    guest.await_restored();
    guest.assert_as_found();
    guest.shell("test ! -e /run/systemd/system/spectax-experiment.service").exits(0);
    assert!(guest.shell("spectax restore").exits(0).stdout.contains("Nothing to restore"));
}

/// Packs an initrd that mounts the root file system, from this machine's programs.
const INITRD: &str = r#"mkdir -p tree/dev tree/new; programs="/bin/sh /bin/mount /sbin/switch_root"
    cp -L --parents $programs $(ldd $programs | grep -o '/[^ ]*\.so[^ ]*' | sort -u) tree
    printf '%s\n' '#!/bin/sh' '/bin/mount -t devtmpfs dev /dev' \
        'until /bin/mount -t ext4 /dev/nvme0n1p3 /new; do :; done' \
        'exec /sbin/switch_root /new /sbin/init' >tree/init
    chmod 755 tree/init; cd tree; find . | cpio --quiet -o -H newc >../initrd"#;

#[test]
#[ignore = "reboots a guest"]
fn kexec_is_refused_when_it_finds_no_initrd_and_the_root_needs_one() {
    let mut guest = Guest::new();
    Ran::from(guest.sandbox.program("sh").args(["-ec", INITRD]).output().unwrap()).exits(0);
    // As on ostree systems, only the boot loader knows where the initrd is.
    guest.copy_in(guest.sandbox.path("initrd").to_str().unwrap(), "/boot/elsewhere");
    guest.shell(
        "rm /boot/initrd.img-*; \
         sed -i 's,/boot/initrd.img-.*,/boot/elsewhere,; s,root=/dev/nvme0n1p3,root=LABEL=root,' /boot/grub/grub.cfg",
    ).exits(0);
    guest.reboot();
    guest.shell("grep -q root=LABEL /proc/cmdline").exits(0);

    let boot = guest.boot_id();
    let run = |more| guest.sandbox.run(&format!("{ONE_BOOT} {} {more} -- true", guest.on()));
    run("--boot-method kexec").exits(2).says("finds no initrd").says("drop --boot-method");
    assert_eq!(guest.boot_id(), boot);
    guest.assert_as_found();
    assert_eq!(doctors_check(&guest, "boot-loader")["status"], "ok");
    run("").exits(0).says("back as it was found");
    guest.assert_as_found();
}

/// A guest that runs with `init=/root/init`, which its default entry does not have. Only a one-shot
/// boot can bring that command line back.
fn unlike_its_default_entry() -> Guest {
    let mut guest = Guest::new();
    guest.shell("ln -s /sbin/init /root/init; sed -i 's,pti=auto,& init=/root/init,' /boot/grub/grub.cfg").exits(0);
    guest.reboot();
    guest.shell("sed -i 's, init=/root/init,,' /boot/grub/grub.cfg; sync").exits(0);
    guest
}

#[test]
#[ignore = "reboots a guest"]
fn a_restoring_boot_that_panics_ends_in_the_default_entry() {
    let guest = unlike_its_default_entry();
    let ran = guest.sandbox.run(&format!("{ONE_BOOT} {} -- rm -f /root/init", guest.on()));
    ran.exits(1).says("everything is undone");
    let console = std::fs::read(guest.sandbox.path("console")).unwrap();
    assert_eq!(String::from_utf8_lossy(&console).matches("Kernel panic - not syncing").count(), 1);
    guest
        .shell("! grep -E 'spectax|init=|panic' /proc/cmdline && test ! -e /var/lib/spectax")
        .exits(0);
    guest.shell("! grep -rs spectax /boot/grub/*.cfg /boot/grub/grubenv /etc/systemd").exits(0);
}

#[test]
#[ignore = "reboots a guest"]
fn a_restoring_boot_that_works_gets_its_panic_timeout_back() {
    let guest = unlike_its_default_entry();
    let ran = guest.sandbox.run(&format!("{ONE_BOOT} {} -- true", guest.on()));
    ran.exits(0).says("back on its original kernel").says("panic=10");
    let now = guest.shell("cat /proc/cmdline /proc/sys/kernel/panic").exits(0).stdout;
    assert!(now.ends_with("init=/root/init panic=10\n0\n") && !now.contains("spectax"), "{now}");
}
