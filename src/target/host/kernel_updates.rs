//! Keeps a kernel update from making an experiment's parameters permanent.
//!
//! kernel-install, and the hooks of systemd-boot and of Red Hat's GRUB, copy the running command
//! line into a new boot entry unless a file such as `/etc/kernel/cmdline` gives another.

use anyhow::{Context, Result};

use super::cmdline;
use super::loader::OWN_ENTRY;
use super::system::System;

const FOLDER: &str = "/etc/kernel";
const CMDLINE: &str = "/etc/kernel/cmdline";
/// The file with the original command line. [`CMDLINE`] is made a link to it, which shows later
/// that spectax created that link and may remove it.
const PINNED: &str = "/var/lib/spectax/experiment/cmdline";
/// The usual mount points of boot loaders' partitions.
const PARTITIONS: [&str; 3] = ["/boot", "/efi", "/boot/efi"];

/// Makes new boot entries take the `original` command line, unless the machine already has a file
/// that gives them one.
pub fn pin(system: &System, original: &str) -> Result<()> {
    if system.path(CMDLINE).is_symlink()
        || [CMDLINE, "/usr/lib/kernel/cmdline"].iter().any(|file| system.has(file))
    {
        return Ok(());
    }
    let line = cmdline::join(&cmdline::words(original)) + "\n";
    system.replace(PINNED, line.as_bytes(), 0o644)?;
    std::fs::create_dir_all(system.path(FOLDER))?;
    system.link(PINNED, CMDLINE).with_context(|| format!("cannot make {CMDLINE}"))
}

pub fn unpin(system: &System) -> Result<()> {
    let is_ours = system.path(CMDLINE).read_link().is_ok_and(|to| to == system.path(PINNED));
    if is_ours { system.remove(CMDLINE) } else { Ok(()) }
}

/// Puts the `original` parameters back in each of [`plain_files`] that has an experiment's, and
/// returns the names of those files. A file that cannot be repaired is left for [`copies`] to
/// report.
pub fn mend(system: &System, original: &str) -> Vec<String> {
    let mend = |file: &String| {
        let text = cmdline::without_experiment(&system.text(file).ok()??, original)?;
        system.replace(file, text.as_bytes(), 0o644).ok()
    };
    plain_files(system).into_iter().filter(|file| mend(file).is_some()).collect()
}

/// The files that have an experiment's parameters, among boot entries and the files that entries
/// are generated from.
pub fn copies(system: &System) -> Vec<String> {
    let mut found = copies_in_text(system);
    found.extend(marked(system, on_partitions(system, "EFI/Linux")));
    found
}

/// Like [`copies`], but skips unified kernel images, which are slow to read.
pub fn copies_in_text(system: &System) -> Vec<String> {
    let grub = ["/boot/grub".into(), "/boot/grub2".into()].into_iter();
    let grub = grub.chain(on_partitions(system, "EFI"));
    let grub =
        grub.flat_map(|folder| ["grub.cfg", "grubenv"].map(|name| format!("{folder}/{name}")));
    let others = ["/etc/default/grub", "/boot/refind_linux.conf", "/boot/extlinux/extlinux.conf"];
    marked(system, plain_files(system).into_iter().chain(grub).chain(others.map(String::from)))
}

/// Says what [`copies`] found, and what to do about it.
pub fn describe(copies: &[String]) -> (String, String) {
    let detail = format!(
        "an experiment's kernel parameters were copied into {}, so a boot may be unprotected",
        copies.join(", ")
    );
    let fix = format!(
        "replace the words from `{}` to `panic=10` by the usual ones, or reinstall that kernel \
         from an ordinary boot",
        cmdline::MARKER
    );
    (detail, fix)
}

/// The files that hold a command line without any extra quoting, and so can be repaired in place.
fn plain_files(system: &System) -> Vec<String> {
    let mut files = on_partitions(system, "loader/entries");
    files.retain(|file| file.ends_with(".conf") && !file.ends_with(OWN_ENTRY));
    files.push(CMDLINE.into());
    files
}

fn on_partitions(system: &System, folder: &str) -> Vec<String> {
    let files = |partition| {
        let folder = format!("{partition}/{folder}");
        system.list(&folder).into_iter().map(move |name| format!("{folder}/{name}"))
    };
    PARTITIONS.into_iter().flat_map(files).collect()
}

fn marked(system: &System, files: impl IntoIterator<Item = String>) -> Vec<String> {
    let has_marker = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).contains(cmdline::MARKER);
    files
        .into_iter()
        .filter(|file| std::fs::read(system.path(file)).is_ok_and(has_marker))
        .collect()
}
