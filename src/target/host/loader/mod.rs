//! Ways to boot once with other parameters. None of them changes the default entry.

mod entry;
mod grub;
mod kexec;
mod systemd_boot;
#[cfg(test)]
mod tests;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

pub use entry::BootEntry;
pub use systemd_boot::FILE as OWN_ENTRY;

use super::system::System;
use crate::plan::machine::BootMethod;
use crate::target::check::{Fix, refusal};
use crate::target::vm::doctor::instead_of_reboots;
use kexec::Kexec;

/// A boot method, with all the state that is needed to undo its changes. It is saved in the journal
/// before it is first armed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Loader {
    Grub(grub::Grub),
    SystemdBoot(systemd_boot::SystemdBoot),
    Kexec(Kexec),
}

pub trait OneShot {
    /// The method's name and the files that it changes, for the user.
    fn describe(&self) -> String;

    /// The kernels that this method can boot.
    fn entries(&self, system: &System) -> Result<Vec<BootEntry>>;

    /// Makes the next boot, and only that one, start `entry` with the parameters `words`.
    fn arm(&self, system: &System, entry: &BootEntry, words: &[String]) -> Result<()>;

    /// Whether the one-shot boot is still pending. If it is after a boot, the boot loader has
    /// failed to clear it.
    fn is_armed(&self, system: &System) -> bool;

    /// Undoes [`OneShot::arm`]. It is also safe to call if arming was cut short, or never began.
    fn disarm(&self, system: &System) -> Result<()>;

    /// The `systemctl` verb that starts the armed boot.
    fn verb(&self) -> &'static str {
        "reboot"
    }
}

impl Loader {
    /// Changes nothing, and refuses where a one-shot boot is not safe. The fix of a refusal names
    /// another boot method only if that one would work.
    pub fn find(system: &System, method: Option<BootMethod>) -> Result<Self> {
        if !system.has_systemd() {
            let why = "boot configurations need a machine that runs systemd";
            return Err(refusal(why, instead_of_reboots()));
        }
        if system.kernel().is_xen_control_domain() {
            let why = "this is a Xen control domain, which spectax cannot boot";
            return Err(refusal(why, instead_of_reboots()));
        }
        if system.kernel().has_kexec_loaded() {
            return Err(refusal(
                "a kernel is loaded for kexec, and a reboot may start it",
                "sudo kexec -u",
            ));
        }
        let is_kexec = method == Some(BootMethod::Kexec);
        let found = match is_kexec {
            true => Kexec::find(system).map(Self::Kexec),
            false => Self::in_use(system, method),
        };
        found.map_err(|error| match error.is::<Fix>() {
            true => error,
            false => refusal(format!("{error:#}"), Self::other_way(system, is_kexec)),
        })
    }

    /// The boot loader that started this machine, which must be `method` if that is given.
    fn in_use(system: &System, method: Option<BootMethod>) -> Result<Self> {
        let in_use =
            if systemd_boot::in_use(system) { BootMethod::SystemdBoot } else { BootMethod::Grub };
        if method.is_some_and(|method| method != in_use) {
            let why = "the boot loader that --boot-method names did not start this machine";
            return Err(refusal(why, "drop --boot-method"));
        }
        // The loader reads copies of the boot files, on partitions that are not mounted.
        if system.value("/etc/kernel/proxmox-boot-uuids").is_some_and(|ids| !ids.is_empty()) {
            return Err(unsafe_here("proxmox-boot-tool manages the boot loader's files"));
        }
        if is_signed_uki(system) {
            return Err(unsafe_here(
                "a unified kernel image under Secure Boot ignores the parameters it is given",
            ));
        }
        Ok(match in_use {
            BootMethod::SystemdBoot => Self::SystemdBoot(systemd_boot::SystemdBoot::find(system)?),
            _ => Self::Grub(grub::Grub::find(system)?),
        })
    }

    /// What to do when kexec, or else the boot loader, cannot be used.
    fn other_way(system: &System, kexec_failed: bool) -> String {
        let (other, switch) = match kexec_failed {
            true => (Self::in_use(system, None).map(drop), "drop --boot-method"),
            false => (Kexec::find(system).map(drop), "use --boot-method kexec"),
        };
        match other.as_ref().map_err(|error| error.downcast_ref::<Fix>()) {
            Ok(()) => switch.into(),
            Err(Some(first)) => format!("run `{first}`, and {switch}"),
            Err(None) => instead_of_reboots(),
        }
    }
}

impl std::ops::Deref for Loader {
    type Target = dyn OneShot;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Grub(grub) => grub,
            Self::SystemdBoot(loader) => loader,
            Self::Kexec(kexec) => kexec,
        }
    }
}

fn unsafe_here(why: &str) -> anyhow::Error {
    anyhow!("there is no safe one-shot boot, because {why}")
}

/// Reads one of the EFI variables through which systemd's boot loader and kernel stub talk to the
/// system.
fn loader_variable(system: &System, name: &str) -> Option<String> {
    let bytes =
        system.kernel().efi_variable(&format!("{name}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"))?;
    let text = encoding_rs::UTF_16LE.decode_without_bom_handling(&bytes).0;
    Some(text.trim_end_matches('\0').to_owned())
}

fn is_signed_uki(system: &System) -> bool {
    let secure = system.kernel().efi_variable("SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c");
    loader_variable(system, "StubInfo").is_some()
        && secure.is_some_and(|bytes| bytes.starts_with(&[1]))
}
