use serde_json::json;

use super::super::agent::{Agent, HostAgent, Lease};
use super::super::fake::{FakeHost, HEADER};
use super::*;
use crate::base::error::Usage;
use crate::target::check::Status;

pub fn check(machine: &FakeHost, name: &str) -> Check {
    let asked = Examination { topics: vec![Topic::Noise, Topic::Reboots], ..Default::default() };
    let checks = examine(&machine.system(), &asked, false);
    checks.into_iter().find(|check| check.name == name).unwrap()
}

/// Asserts that the doctor blocks reboots and names a fix, and that a run is refused for the same
/// reason.
#[track_caller]
pub fn assert_blocked(machine: &FakeHost, name: &str, why: &str) {
    let before = machine.contents();
    let found = check(machine, name);
    assert!(found.status == Status::Blocked && found.fix.is_some(), "{found:?}");
    assert!(found.detail.contains(why), "{found:?}");
    let mut agent = Agent::new(machine.system());
    let error =
        agent.preflight(Lease { max_boots: 1, ..Lease::default() }, Vec::new()).unwrap_err();
    assert!(error.is::<Usage>() && error.to_string().contains(&found.to_string()), "{error}");
    agent.preflight(Lease::default(), Vec::new()).expect("run-time switches need no reboot");
    assert_eq!(machine.contents(), before);
}

fn encrypted(crypttab: &str, mounted_at: &str, token: serde_json::Value) -> FakeHost {
    let machine = FakeHost::with_grub();
    machine.put("/etc/crypttab", format!("# name device key options\n\n{crypttab}\n"));
    machine.put("/etc/fstab", "/dev/a /srv ext4 defaults\n/dev/b /media ext4 nofail\n");
    machine.put("/sys/block/dm-0/dm/uuid", "CRYPT-LUKS2-abc-vault");
    machine.put("/sys/block/dm-0/dm/name", "vault");
    machine.put("/sys/block/dm-0/slaves/sda2", "");
    machine.put("/run/says/lsblk -nro", format!("\n{mounted_at}\n"));
    machine.put("/run/says/cryptsetup luksDump", json!({"tokens": {"0": token}}).to_string());
    machine
}

#[test]
fn a_volume_that_may_not_open_by_itself_blocks_reboots() {
    let tpm = |key: &str, value| json!({"type": "systemd-tpm2", key: value});
    let by_tpm = "vault UUID=1 - tpm2-device=auto";
    for (crypttab, mounted_at, token, why) in [
        ("vault UUID=1 none luks,discard", "/", json!({}), "passphrase"),
        ("vault UUID=1", "", json!({}), "passphrase"),
        ("", "/", json!({}), "passphrase"),
        ("", "/srv", json!({}), "passphrase"),
        ("vault UUID=1 none noauto", "/", json!({}), "passphrase"),
        ("vault UUID=1 /key keyscript=/bin/ask", "/", json!({}), "keyscript"),
        ("vault UUID=1 none _netdev", "/", json!({"type": "clevis"}), "network"),
        ("vault UUID=1 none", "/", tpm("tpm2-pcrs", json!([7])), "passphrase"),
        (by_tpm, "/", tpm("tpm2-pcrs", json!([7, 12])), "PCR 12"),
        (by_tpm, "/", tpm("tpm2_pubkey_pcrs", json!([11])), "PCR 11"),
        (by_tpm, "/", tpm("tpm2-pin", json!(true)), "PIN"),
        (by_tpm, "/", tpm("tpm2_pcrlock", json!(true)), "pcrlock"),
    ] {
        assert_blocked(&encrypted(crypttab, mounted_at, token), "encryption", why);
    }
    for (crypttab, mounted_at, status) in [
        ("vault UUID=1 /etc/key luks\nswap /dev/sda3 /dev/urandom swap", "/srv", Status::Ok),
        ("vault UUID=1 none nofail", "/media", Status::Ok),
        ("", "/mnt/by-hand", Status::Ok),
        (by_tpm, "/", Status::Warning),
    ] {
        let machine = encrypted(crypttab, mounted_at, tpm("tpm2-pcrs", json!([0, 7])));
        assert_eq!(check(&machine, "encryption").status, status, "{crypttab}");
    }
}

#[test]
fn whatever_else_makes_a_reboot_unsafe_blocks_it() {
    let inhibitors = "WHO UID USER PID COMM WHAT WHY MODE\n\
                      Upgrades 0 root 7 python shutdown Finishing delay\n\
                      Player 0 root 8 mpv sleep:idle Playing block\n\
                      APT 0 root 9 apt shutdown:sleep Installing block\n";
    let sealed = format!("{HEADER}menuentry a {{\n\tcryptomount -u abc\n}}");
    for (path, text, name, why) in [
        ("/run/says/systemd-inhibit --list", inhibitors, "inhibitors", "APT"),
        (
            "/etc/default/kexec",
            "#LOAD_KEXEC=false\nLOAD_KEXEC=\"true\"",
            "kexec-on-reboot",
            "kexec",
        ),
        ("/boot/grub/grub.cfg", &sealed, "encryption", "GRUB asks"),
        ("/boot/loader/entries/a.conf", "options spectax.once=1", "boot-entries", "a.conf"),
        ("/run/says/grub-probe --target=fs", "btrfs", "boot-loader", "btrfs"),
        ("/proc/cmdline", "spectax.once=1", "experiment", "not finished"),
    ] {
        let machine = FakeHost::with_grub();
        machine.put(path, text);
        match name {
            "experiment" => assert!(check(&machine, name).detail.contains(why)),
            _ => assert_blocked(&machine, name, why),
        }
    }
    let machine = FakeHost::with_grub();
    machine.put("/usr/sbin/zfs", "");
    machine.put("/run/says/zfs get", "rpool\n");
    assert_blocked(&machine, "encryption", "ZFS dataset rpool");
}

#[test]
fn warnings_reach_the_consent_and_block_nothing() {
    let machine = FakeHost::with_grub();
    machine.put("/sys/fs/selinux/enforce", "1");
    machine.put("/run/says/systemctl list-units", "tuned.service loaded active running");
    let lease = Lease { max_boots: 1, ..Lease::default() };
    let warnings = Agent::new(machine.system()).preflight(lease, Vec::new()).unwrap().warnings;
    assert_eq!(Vec::from_iter(warnings.iter().map(|check| &check.name)), ["tuning", "selinux"]);
    assert_eq!(warnings[0].fix.as_deref(), Some("sudo systemctl disable --now tuned.service"));
}
