//! One-shot boots with kexec. The running kernel starts the next one directly, and any reset leads
//! to the boot loader's default entry.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::super::cmdline;
use super::super::system::System;
use super::{BootEntry, OneShot};
use crate::target::check::{install, refusal};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Kexec {}

impl Kexec {
    /// An error has a fix only if installing the program is all that it takes.
    pub fn find(system: &System) -> Result<Self> {
        ensure!(system.kernel().allows_kexec(), "this kernel does not allow kexec");
        let release = system.kernel().release()?;
        let running = installed(system, release.clone());
        ensure!(running.is_some(), "kexec finds no image of the running kernel, {release}");
        ensure!(
            running.is_some_and(|entry| can_mount_root(system, &entry)),
            "kexec finds no initrd for {release}, and this machine needs one to mount its root"
        );
        if system.program(&["kexec"]).is_none() {
            return Err(refusal("kexec is not installed", install("kexec-tools")));
        }
        Ok(Self {})
    }
}

/// The image and initrd of a kernel release, at the places where distributions keep them.
fn installed(system: &System, release: String) -> Option<BootEntry> {
    let first = |paths: &[String]| paths.iter().find(|path| system.has(path)).cloned();
    // Arch names its files after the package, whose name is kept beside the modules.
    let name = system.value(&format!("/lib/modules/{release}/pkgbase"));
    let name = name.as_ref().unwrap_or(&release);
    let image = first(&[
        format!("/boot/vmlinuz-{name}"),
        format!("/boot/Image-{name}"),
        format!("/lib/modules/{release}/vmlinuz"),
    ])?;
    let initrd = first(&[
        format!("/boot/initrd.img-{name}"),
        format!("/boot/initramfs-{name}.img"),
        format!("/boot/initrd-{name}"),
    ]);
    let after = initrd.map(|path| format!("--initrd={path}")).into_iter().collect();
    Some(BootEntry { image, release: Some(release), after, ..BootEntry::default() })
}

/// Without the initrd that it needs, a kernel panics, or waits for ever under `rootwait`.
fn can_mount_root(system: &System, entry: &BootEntry) -> bool {
    !entry.after.is_empty() || system.kernel().mounted_root_itself()
}

impl OneShot for Kexec {
    fn describe(&self) -> String {
        "kexec (no boot file is changed)".into()
    }

    fn entries(&self, system: &System) -> Result<Vec<BootEntry>> {
        let releases = system.list("/lib/modules").into_iter();
        let entries = releases.filter_map(|release| installed(system, release));
        Ok(entries.filter(|entry| can_mount_root(system, entry)).collect())
    }

    fn arm(&self, system: &System, entry: &BootEntry, words: &[String]) -> Result<()> {
        let line = format!("--command-line={}", cmdline::join(words));
        let mut load = vec!["kexec", "-l", &entry.image, &line];
        load.extend(entry.after.iter().map(String::as_str));
        // Try `kexec_file_load` first, since lockdown allows nothing else. Old kernels have only
        // `kexec_load`.
        system.run(&[&load[..], &["-s"]].concat()).or_else(|_| system.run(&load)).map(drop)
    }

    fn is_armed(&self, system: &System) -> bool {
        system.kernel().has_kexec_loaded()
    }

    fn disarm(&self, system: &System) -> Result<()> {
        if self.is_armed(system) {
            system.run(&["kexec", "-u", "-s"]).or_else(|_| system.run(&["kexec", "-u"]))?;
        }
        Ok(())
    }

    fn verb(&self) -> &'static str {
        "kexec"
    }
}
