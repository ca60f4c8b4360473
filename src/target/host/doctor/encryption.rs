//! Checks whether the machine's encrypted volumes unlock at boot without a person at the console.

use serde_json::Value;

use super::super::system::System;
use crate::state::kernel_files::EncryptedVolume;
use crate::target::check::{Outcome, blocked, ok, warning};
use crate::target::vm::doctor::instead_of_reboots;

/// The TPM registers that measure the firmware and the Secure Boot keys. The others can change with
/// the kernel, its command line or the boot loader's files.
const STEADY_PCRS: [u64; 5] = [0, 1, 2, 3, 7];

enum Unlock {
    Unattended,
    ByTpm,
    /// The volume may not unlock by itself. The text completes "The encrypted volume NAME ...".
    Unsafe(String),
}

pub fn check(system: &System) -> Outcome {
    if let Some(why) = outside_cryptsetup(system) {
        return blocked(why, instead_of_reboots());
    }
    let crypttab = system.value("/etc/crypttab").unwrap_or_default();
    let (open, mut lines) = (system.kernel().encrypted_volumes(), table(&crypttab));
    // The initramfs can open a volume that only the command line or the partition table names.
    let unlisted = open.iter().filter(|volume| lines.iter().all(|line| line[0] != volume.name));
    let unlisted: Vec<_> = unlisted.filter(|volume| is_mounted_at_boot(system, volume)).collect();
    lines.extend(unlisted.into_iter().map(|volume| vec![volume.name.as_str()]));
    let mut outcome = ok("no volume asks for a key at boot");
    for line in lines {
        let (name, volume) = (line[0], open.iter().find(|volume| volume.name == line[0]));
        let options: Vec<&str> = line.get(3).map_or(Vec::new(), |all| all.split(',').collect());
        let is_optional = options.iter().any(|option| matches!(*option, "noauto" | "nofail"));
        if is_optional && !volume.is_some_and(|volume| is_mounted_at_boot(system, volume)) {
            continue;
        }
        match unlock(system, volume, line.get(2).copied(), &options) {
            Unlock::Unattended => {}
            Unlock::ByTpm => {
                let detail = format!("{name} relies on the TPM, with PCRs that should not change");
                outcome = warning(detail, "keep its recovery key and a console at hand");
            }
            Unlock::Unsafe(why) => {
                return blocked(format!("the encrypted volume {name} {why}"), instead_of_reboots());
            }
        }
    }
    outcome
}

/// The fields of each line of `crypttab` or `fstab`.
fn table(text: &str) -> Vec<Vec<&str>> {
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    lines.filter(|fields| fields.first().is_some_and(|first| !first.starts_with('#'))).collect()
}

/// Whether booting waits for a file system on the volume. If that cannot be determined, it is
/// assumed to.
fn is_mounted_at_boot(system: &System, volume: &EncryptedVolume) -> bool {
    let Ok(points) = system.run(&["lsblk", "-nro", "MOUNTPOINT", &volume.device]) else {
        return true;
    };
    let fstab = system.value("/etc/fstab").unwrap_or_default();
    let mut required = table(&fstab);
    required
        .retain(|line| !line.get(3).is_some_and(|o| o.contains("noauto") || o.contains("nofail")));
    points.lines().any(|point| {
        ["/", "/usr", "/var", "/sysroot"].contains(&point)
            || required.iter().any(|line| line.get(1) == Some(&point))
    })
}

fn unlock(
    system: &System,
    volume: Option<&EncryptedVolume>,
    key: Option<&str>,
    options: &[&str],
) -> Unlock {
    let option = |prefix| options.iter().find(|option| option.starts_with(prefix));
    if let Some(script) = option("keyscript=") {
        return Unlock::Unsafe(format!("has a {script}, which may wait for a person or a network"));
    }
    if key.is_some_and(|key| key.starts_with('/')) {
        return Unlock::Unattended;
    }
    let dump = |device: &String| {
        system.run(&["cryptsetup", "luksDump", "--dump-json-metadata", device]).ok()
    };
    let header = volume.and_then(|volume| dump(volume.backing.as_ref()?));
    let header: Value = serde_json::from_str(&header.unwrap_or_default()).unwrap_or_default();
    let tokens = header["tokens"].as_object().into_iter().flat_map(|tokens| tokens.values());
    let token = |kind: &str| tokens.clone().find(|token| token["type"] == kind);
    let tries_tpm = option("tpm2-device=").is_some()
        || system.kernel().cmdline().is_ok_and(|line| line.contains("tpm2-device="));
    match token("systemd-tpm2").filter(|_| tries_tpm) {
        Some(token) => by_tpm(token),
        None if token("clevis").is_some() => Unlock::Unsafe(
            "is unlocked by Clevis, through a network or a TPM that another boot may not satisfy"
                .into(),
        ),
        None => Unlock::Unsafe("asks for a passphrase at boot".into()),
    }
}

fn by_tpm(token: &Value) -> Unlock {
    let pcrs =
        ["tpm2-pcrs", "tpm2_pubkey_pcrs"].into_iter().filter_map(|key| token[key].as_array());
    let moving = pcrs.flatten().filter_map(Value::as_u64).find(|pcr| !STEADY_PCRS.contains(pcr));
    Unlock::Unsafe(match moving {
        _ if token["tpm2-pin"] == true => "asks for the TPM's PIN at boot".into(),
        _ if token["tpm2_pcrlock"] == true => {
            "is sealed to the usual boot by systemd-pcrlock".into()
        }
        Some(pcr) => {
            format!("is sealed to TPM PCR {pcr}, which another kernel or command line can change")
        }
        None => return Unlock::ByTpm,
    })
}

/// Describes any passphrase that GRUB or ZFS asks for at boot, since neither uses `crypttab`.
fn outside_cryptsetup(system: &System) -> Option<String> {
    let menus = ["/boot/grub/grub.cfg", "/boot/grub2/grub.cfg"].map(|path| system.value(path));
    let mut lines = menus.iter().flatten().flat_map(|menu| menu.lines());
    if lines.any(|line| line.trim().starts_with("cryptomount ")) {
        return Some("GRUB asks for the passphrase of the encrypted /boot".into());
    }
    let zfs = system.program(&["zfs"])?;
    let keys = system.run(&[zfs, "get", "-Ho", "value", "encryptionroot", "/"]).ok()?;
    let root = Some(keys.trim()).filter(|root| !matches!(*root, "" | "-"))?;
    let location = system.run(&[zfs, "get", "-Ho", "value", "keylocation", root]).ok()?;
    (!location.starts_with("file:"))
        .then(|| format!("the ZFS dataset {root} asks for its key at boot"))
}
