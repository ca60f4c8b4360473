//! Systems that cannot be booted here, imitated with the files and answers that their sources give.

use super::super::agent::{Agent, HostAgent, Lease, RebootBy, Restored};
use super::super::fake::{CMDLINE, FakeHost, GRUBENV, HEADER};
use super::super::loader::Loader;
use super::tests::{assert_blocked, check};
use crate::plan::Boot;
use crate::plan::machine::BootMethod;
use crate::target::check::Status;

fn claimed(machine: &FakeHost, max_boots: usize) -> Agent {
    let mut agent = Agent::new(machine.system());
    agent.claim(Lease { max_boots, ..Lease::default() }).unwrap();
    agent
}

fn allow_kexec(machine: &FakeHost) {
    machine.put("/sys/kernel/kexec_loaded", "0");
    for file in ["/lib/modules/6.1.0/x", "/boot/vmlinuz-6.1.0", "/boot/initrd.img-6.1.0"] {
        machine.put(file, "");
    }
}

fn remove(machine: &FakeHost, path: &str) {
    std::fs::remove_file(machine.system().path(path)).unwrap();
}

fn refusal(machine: &FakeHost, method: Option<BootMethod>) -> String {
    format!("{:#}", Loader::find(&machine.system(), method).unwrap_err())
}

#[test]
fn load_kexec_blocks_only_where_both_units_exist() {
    for (second_unit, blocks) in [("loaded", true), ("masked", false), ("not-found", false)] {
        let machine = FakeHost::with_grub();
        machine.put("/etc/default/kexec", "LOAD_KEXEC=true");
        machine.put(
            "/run/says/systemctl show",
            format!("LoadState=loaded\n\nLoadState={second_unit}"),
        );
        let lease = Lease { max_boots: 1, ..Lease::default() };
        assert_eq!(Agent::new(machine.system()).preflight(lease, Vec::new()).is_err(), blocks);
    }
}

#[test]
fn a_boot_method_is_advised_only_where_it_would_work() {
    // A Raspberry Pi has no boot loader that we know, and its kernel has no kexec.
    let pi = FakeHost::with_grub();
    remove(&pi, "/boot/grub/grub.cfg");
    for method in [None, Some(BootMethod::Kexec)] {
        assert!(!refusal(&pi, method).contains("--boot-method"), "{}", refusal(&pi, method));
    }

    let proxmox = FakeHost::with_grub();
    proxmox.put("/etc/kernel/proxmox-boot-uuids", "936E-9A3F\n");
    allow_kexec(&proxmox);
    assert!(refusal(&proxmox, None).ends_with(": use --boot-method kexec"));
    Loader::find(&proxmox.system(), Some(BootMethod::Kexec)).unwrap();
    remove(&proxmox, "/usr/sbin/kexec");
    assert!(refusal(&proxmox, None).ends_with("kexec-tools`, and use --boot-method kexec"));
}

#[test]
fn kexec_goes_without_an_initrd_only_where_the_kernel_mounted_the_root_itself() {
    let machine = FakeHost::with_grub();
    allow_kexec(&machine);
    remove(&machine, "/boot/initrd.img-6.1.0");
    machine.put("/proc/mounts", "/dev/sda2 / ext4 rw 0 0");
    assert!(refusal(&machine, Some(BootMethod::Kexec)).contains("no initrd"));
    machine.put("/proc/mounts", "/dev/root / ext4 rw 0 0");
    Loader::find(&machine.system(), Some(BootMethod::Kexec)).unwrap();
}

#[test]
fn no_boot_is_armed_with_a_command_line_that_ostree_has_made_invalid() {
    let (machine, deployment) = (FakeHost::with_grub(), "/sysroot/ostree/boot.1/os/abc/0");
    let staged = "/run/ostree/staged-deployment";
    machine.put("/proc/cmdline", format!("{CMDLINE} ostree=/ostree/boot.1/os/abc/0"));
    machine.put(deployment, "");
    machine.put(staged, "");
    assert_blocked(&machine, "staged-update", "staged");
    remove(&machine, staged);

    let mut agent = claimed(&machine, 9);
    agent.arm(Boot::default()).unwrap();
    machine.boot(false);
    machine.put(staged, "");
    assert!(agent.arm(Boot::default()).is_err());
    assert_eq!(agent.restore(RebootBy::Watchdog).unwrap(), Restored::NeedsReboot);
    // The shutdown applies the update.
    remove(&machine, staged);
    remove(&machine, deployment);
    machine.boot(false);
    assert!(agent.restore(RebootBy::Watchdog).unwrap_err().to_string().contains("ostree update"));
    assert!(!machine.get(GRUBENV).contains("spectax") && !machine.system().has("/var/lib/spectax"));
}

#[test]
fn without_a_lasting_folder_for_units_only_switches_are_allowed() {
    let machine = FakeHost::with_grub();
    std::fs::remove_dir_all(machine.system().path("/etc/systemd")).unwrap();
    assert_blocked(&machine, "watchdog", "read-only");
    let (agent, unit) = (claimed(&machine, 0), "/run/systemd/system/spectax-experiment.service");
    assert!(machine.system().has(unit) && !machine.system().has("/etc/systemd"));
    agent.restore(RebootBy::Watchdog).unwrap();
    assert!(!machine.system().has(unit));
}

#[test]
fn grub_on_btrfs_is_used_only_through_its_environment_block() {
    let machine = FakeHost::with_grub();
    let config = machine.get("/boot/grub/grub.cfg");
    let header = format!("{HEADER}save_env -f \"${{env_block}}\" next_entry\n");
    machine.put("/boot/grub/grub.cfg", config.replace(HEADER, &header));
    machine.put("/run/says/grub-probe --target=fs", "btrfs");
    assert_eq!(check(&machine, "boot-loader").status, Status::Ok);
    // This grub-editenv writes to the file, where GRUB could never clear the variable.
    let mut agent = claimed(&machine, 9);
    assert!(agent.arm(Boot::default()).unwrap_err().to_string().contains("could not clear"));
    agent.restore(RebootBy::Watchdog).unwrap();
    assert!(!machine.get(GRUBENV).contains("next_entry"));

    machine.put(GRUBENV, "env_block=512+1\n");
    machine.put("/run/says/grub-editenv _boot_grub_grubenv", "env_block=512+1\nnext_entry=rescue");
    assert!(refusal(&machine, None).contains("`rescue` next"));
}
