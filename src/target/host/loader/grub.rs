//! One-shot boots with GRUB, whether its entries are in `grub.cfg` or in BLS files. spectax adds an
//! entry to `custom.cfg`, and selects it with `next_entry`.
//!
//! `custom.cfg` is read last, so no other entry's number changes. A BLS file is not used, because
//! it could sort first and become the default.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::super::system::System;
use super::{BootEntry, OneShot, unsafe_here};
use crate::base::interrupt;
use crate::target::check::refusal;

const ID: &str = "spectax-once";
/// The line that opens spectax's part of `custom.cfg`. It starts with a line break, so that
/// removing the part also restores a file that ended without one.
const BEGIN: &str = "\n### BEGIN spectax: `spectax restore` removes this ###\n";
const END: &str = "### END spectax ###\n";
/// The kinds of storage on which GRUB cannot clear `next_entry`. GRUB writes its environment in
/// place, and refuses to do so on these.
const UNWRITABLE: [&str; 8] =
    ["lvm", "diskfilter", "raid", "cryptodisk", "luks", "zfs", "btrfs", "f2fs"];
/// SUSE's GRUB, and GRUB 2.14, keep `next_entry` in a block of btrfs's header, which they can
/// write. `env_block` in `grubenv` points to that block, and `grub.cfg` has this line.
const SAVES_TO_BLOCK: &str = r#"save_env -f "${env_block}" next_entry"#;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grub {
    folder: String,
    editenv: String,
    had_custom: bool,
    /// True if `grubenv` had an empty `next_entry=`, which an earlier one-shot boot leaves behind.
    had_next_entry: bool,
}

impl Grub {
    pub fn find(system: &System) -> Result<Self> {
        let (folder, config) = configuration(system)
            .context("this machine boots with neither GRUB nor systemd-boot")?;
        if !config.contains("save_env next_entry") || !config.contains("custom.cfg") {
            return Err(unsafe_here(&format!(
                "{folder}/grub.cfg does not clear next_entry, or does not read custom.cfg"
            )));
        }
        let tool = |name: &str| {
            let names = [format!("grub-{name}"), format!("grub2-{name}")];
            let found = system.program(&[&names[0], &names[1]]).map(String::from);
            found.ok_or_else(|| unsafe_here(&format!("grub-{name} is not installed")))
        };
        let had_custom = system.has(&format!("{folder}/custom.cfg"));
        let grub = Self { folder, editenv: tool("editenv")?, had_custom, had_next_entry: false };
        let env = grub.env();
        if !system.has(&env) {
            let create = format!("sudo {} {env} create", grub.editenv);
            return Err(refusal(format!("there is no {env}"), create));
        }
        let is_unwritable = |kind: &&&str| **kind != "btrfs" || !config.contains(SAVES_TO_BLOCK);
        for target in ["--target=abstraction", "--target=fs"] {
            let found = system.run(&[&tool("probe")?, target, &env])?;
            let mut kinds = UNWRITABLE.iter().filter(is_unwritable);
            if let Some(kind) = kinds.find(|kind| found.contains(**kind)) {
                let kind = if *kind == "diskfilter" { "raid" } else { kind };
                return Err(unsafe_here(&format!(
                    "GRUB cannot write {env} on {kind}, so it would boot spectax's entry every time"
                )));
            }
        }
        match grub.next_entry(system) {
            Some(other) if !other.is_empty() => Err(refusal(
                format!("GRUB is already set to boot `{other}` next"),
                format!("sudo {} {env} unset next_entry", grub.editenv),
            )),
            left => Ok(Self { had_next_entry: left.is_some(), ..grub }),
        }
    }

    fn env(&self) -> String {
        format!("{}/grubenv", self.folder)
    }

    fn custom(&self) -> String {
        format!("{}/custom.cfg", self.folder)
    }

    fn config(&self, system: &System) -> Result<String> {
        let path = format!("{}/grub.cfg", self.folder);
        system.value(&path).with_context(|| format!("cannot read {path}"))
    }

    fn has_env_block(&self, system: &System) -> bool {
        system.value(&self.env()).is_some_and(|text| variable(&text, "env_block").is_some())
    }

    fn next_entry(&self, system: &System) -> Option<String> {
        let text = match self.has_env_block(system) {
            true => system.run(&[&self.editenv, &self.env(), "list"]).ok()?,
            false => system.value(&self.env())?,
        };
        variable(&text, "next_entry").map(String::from)
    }

    /// Fails if `grub-editenv` has put `next_entry` where GRUB cannot clear it.
    fn check_block_is_used(&self, system: &System) -> Result<()> {
        let probe = self.editenv.replace("editenv", "probe");
        let is_needed = self.config(system)?.contains(SAVES_TO_BLOCK)
            && system.run(&[&probe, "--target=fs", &self.env()])?.contains("btrfs");
        let in_file =
            variable(&system.value(&self.env()).unwrap_or_default(), "next_entry") == Some(ID);
        ensure!(
            !(is_needed && in_file),
            "GRUB could not clear next_entry on this btrfs volume: use --boot-method kexec"
        );
        Ok(())
    }

    fn edit_env(&self, system: &System, verb: &str, what: &str) -> Result<()> {
        // Wait for Ubuntu's GRUB units, which rewrite the whole file after a boot and would undo
        // this change.
        let jobs = || system.run(&["systemctl", "list-jobs", "--no-legend", "grub*"]);
        let is_quiet = || !jobs().is_ok_and(|jobs| jobs.contains("grub"));
        // A signal ends the wait, but must not keep the entry from being removed.
        let _ = interrupt::wait_until(Duration::from_secs(120), Duration::from_secs(1), is_quiet);
        system.run(&[&self.editenv, &self.env(), verb, what])?;
        system.sync(&self.env())
    }

    /// The text of `custom.cfg` without spectax's entry. Any other edits made meanwhile are kept.
    fn others(&self, system: &System) -> Result<String> {
        let text = system.text(&self.custom())?.unwrap_or_default();
        let around =
            text.split_once(BEGIN).and_then(|(a, rest)| Some((a, rest.split_once(END)?.1)));
        Ok(around.map_or(text.clone(), |(before, after)| format!("{before}{after}")))
    }
}

impl OneShot for Grub {
    fn describe(&self) -> String {
        format!("GRUB (an entry in {}, and next_entry in grubenv)", self.custom())
    }

    fn entries(&self, system: &System) -> Result<Vec<BootEntry>> {
        let config = self.config(system)?;
        let mut entries = Vec::new();
        if config.lines().any(|line| line.trim() == "blscfg") {
            entries = BootEntry::in_folder(system, "/boot/loader/entries");
            entries.iter_mut().for_each(join_initrds);
        }
        entries.extend(menu_entries(&config));
        Ok(entries)
    }

    fn arm(&self, system: &System, entry: &BootEntry, words: &[String]) -> Result<()> {
        let script = script(entry, kernel_command(&self.config(system)?, entry), words);
        let text = format!("{}{BEGIN}{script}{END}", self.others(system)?);
        system.replace(&self.custom(), text.as_bytes(), 0o600)?;
        self.edit_env(system, "set", &format!("next_entry={ID}"))?;
        self.check_block_is_used(system)
    }

    fn is_armed(&self, system: &System) -> bool {
        self.next_entry(system).as_deref() == Some(ID)
            && system.value(&self.custom()).is_some_and(|text| text.contains(ID))
    }

    fn disarm(&self, system: &System) -> Result<()> {
        // Fail if /boot is not mounted, since there would then seem to be nothing to undo.
        self.config(system)?;
        let unselected = match (self.next_entry(system).as_deref(), self.had_next_entry) {
            (Some(ID), true) => self.edit_env(system, "set", "next_entry="),
            (Some(ID | ""), false) => self.edit_env(system, "unset", "next_entry"),
            _ => Ok(()),
        };
        // Remove the entry even if clearing `next_entry` failed, as it can on a full disk.
        let others = self.others(system)?;
        if others.is_empty() && !self.had_custom {
            system.remove(&self.custom())?;
        } else if system.text(&self.custom())?.is_some_and(|text| text != others) {
            system.replace(&self.custom(), others.as_bytes(), 0o600)?;
        }
        unselected
    }
}

/// The value of a variable in GRUB's environment. A later line overrides an earlier one.
fn variable<'a>(environment: &'a str, name: &str) -> Option<&'a str> {
    environment.lines().rev().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
}

/// The folder and text of the `grub.cfg` that has the menu. The one on the EFI system partition
/// often only points to another.
fn configuration(system: &System) -> Option<(String, String)> {
    let vendors = system.list("/boot/efi/EFI").into_iter();
    let on_esp = vendors.filter(|_| system.kernel().has_efi());
    let folders = on_esp.map(|vendor| format!("/boot/efi/EFI/{vendor}"));
    folders.chain(["/boot/grub2".into(), "/boot/grub".into()]).find_map(|folder| {
        let text = system.value(&format!("{folder}/grub.cfg"))?;
        (text.contains("menuentry") || text.contains("blscfg")).then_some((folder, text))
    })
}

/// The entries that `grub-mkconfig` wrote, each with only the lines that find and load a kernel.
fn menu_entries(config: &str) -> Vec<BootEntry> {
    let mut entries: Vec<BootEntry> = Vec::new();
    let (mut before, mut has_kernel) = (Vec::<String>::new(), false);
    for line in config.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        let last = entries.last_mut().filter(|_| has_kernel);
        match (words.as_slice(), last) {
            (["menuentry", ..], _) => (before, has_kernel) = (Vec::new(), false),
            (["linux" | "linux16" | "linuxefi", image, ..], None) => {
                let before = std::mem::take(&mut before);
                entries.push(BootEntry { before, ..BootEntry::of_image(image) });
                has_kernel = true;
            }
            (["search", ..], None) => {
                // An entry has a `search` line with hints, and then one without for older GRUB.
                // Keep the last.
                before.retain(|line| !line.starts_with("search "));
                before.push(words.join(" "));
            }
            (["insmod" | "cryptomount", ..], None) => before.push(words.join(" ")),
            (["set", root], None) if root.starts_with("root=") => before.push(words.join(" ")),
            ([verb @ ("initrd" | "initrd16" | "initrdefi" | "devicetree"), ..], Some(entry))
                if !entry.after.iter().any(|line| line.starts_with(verb)) =>
            {
                entry.after.push(words.join(" "));
            }
            _ => {}
        }
    }
    entries
}

/// Joins an entry's `initrd` lines into one. A BLS file may have several, but in a menu entry GRUB
/// would keep only the last.
fn join_initrds(entry: &mut BootEntry) {
    let (initrds, mut others): (Vec<_>, Vec<_>) =
        entry.after.drain(..).partition(|line| line.starts_with("initrd "));
    if !initrds.is_empty() {
        let files: Vec<&str> = initrds.iter().map(|line| &line["initrd ".len()..]).collect();
        others.push(format!("initrd {}", files.join(" ")));
    }
    entry.after = others;
}

/// The GRUB command that loads this entry's kernel. It is usually `linux`, but RHEL 7 uses
/// `linux16` or `linuxefi`.
fn kernel_command<'a>(config: &'a str, entry: &BootEntry) -> &'a str {
    let loads = |line: &'a str| {
        let mut words = line.split_whitespace();
        let verb = words.next().filter(|verb| verb.starts_with("linux"))?;
        (words.next()? == entry.image).then_some(verb)
    };
    config.lines().find_map(loads).unwrap_or("linux")
}

fn script(entry: &BootEntry, command: &str, words: &[String]) -> String {
    let quoted = words.iter().map(|word| format!(" '{}'", word.replace('\'', r"'\''")));
    let kernel = format!("{command} {}{}", entry.image, quoted.collect::<String>());
    // Reboot if a file does not load, since GRUB would otherwise wait at its menu.
    let loads = [kernel].into_iter().chain(entry.after.iter().cloned());
    let loads = loads.map(|line| format!("if {line}; then set loaded=1; else reboot; fi"));
    let body: String =
        entry.before.iter().cloned().chain(loads).map(|line| format!("\t{line}\n")).collect();
    format!("menuentry 'spectax (one boot)' --unrestricted --id {ID} {{\n{body}}}\n")
}
