//! One-shot boots with systemd-boot. spectax adds an entry file, and selects it with
//! `bootctl set-oneshot`.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::super::cmdline;
use super::super::system::System;
use super::{BootEntry, OneShot, loader_variable, unsafe_here};
use crate::target::check::refusal;

/// The name of spectax's entry file, which is chosen so that it does not become the default. With
/// no default set, the loader takes the highest name, and digits rank above letters.
pub const FILE: &str = "a-spectax-once.conf";
const TITLE: &str = "spectax (one boot)";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SystemdBoot {
    /// The mount points of the EFI system partition and of any extended boot loader partition.
    partitions: Vec<String>,
    /// The entry that the machine was started from.
    selected: Option<String>,
    /// The release of the running kernel. This is the only way to know the release of a unified
    /// kernel image.
    release: String,
}

pub fn in_use(system: &System) -> bool {
    loader_variable(system, "LoaderInfo").is_some_and(|info| info.starts_with("systemd-boot"))
}

fn one_shot(system: &System) -> Option<String> {
    loader_variable(system, "LoaderEntryOneShot")
}

impl SystemdBoot {
    pub fn find(system: &System) -> Result<Self> {
        if system.program(&["bootctl"]).is_none() {
            return Err(unsafe_here("bootctl is not installed"));
        }
        if let Some(other) = one_shot(system) {
            let why = format!("systemd-boot is already set to boot `{other}` next");
            return Err(refusal(why, "sudo bootctl set-oneshot ''"));
        }
        let ask = |flag| system.run(&["bootctl", flag]).map(|path| path.trim().to_owned());
        let mut partitions = vec![ask("--print-esp-path")?, ask("--print-boot-path")?];
        partitions.dedup();
        let selected = loader_variable(system, "LoaderEntrySelected");
        Ok(Self { partitions, selected, release: system.kernel().release()? })
    }

    fn folders(&self) -> impl Iterator<Item = String> {
        self.partitions.iter().map(|partition| format!("{partition}/loader/entries"))
    }

    /// Whether `file` is the entry that the machine was started from. The loader's name for an
    /// entry leaves out any count of boot attempts, such as the `+3-1` in `a+3-1.conf`.
    fn is_selected(&self, file: &str) -> bool {
        let stem = |name: &str| {
            let name = name.to_lowercase();
            let name = name.trim_end_matches(".conf").trim_end_matches(".efi");
            let counted = |count: &str| count.chars().all(|c| c.is_ascii_digit() || c == '-');
            name.rsplit_once('+').filter(|end| counted(end.1)).map_or(name, |end| end.0).to_owned()
        };
        self.selected.as_deref().is_some_and(|id| stem(id) == stem(file))
    }
}

impl OneShot for SystemdBoot {
    fn describe(&self) -> String {
        format!("systemd-boot (the entry loader/entries/{FILE}, and LoaderEntryOneShot)")
    }

    fn entries(&self, system: &System) -> Result<Vec<BootEntry>> {
        let mut entries = Vec::new();
        for (partition, folder) in self.partitions.iter().zip(self.folders()) {
            // The loader stops at its menu if a file of an entry is missing.
            let exists = |path: &str| system.has(&format!("{partition}/{path}"));
            let is_whole = |entry: &BootEntry| {
                let mut others = entry.after.iter().flat_map(|line| line.split(' ').skip(1));
                exists(&entry.image) && others.all(|path| path.starts_with('$') || exists(path))
            };
            entries.extend(BootEntry::in_folder(system, &folder).into_iter().filter(is_whole));
            for name in system.list(&format!("{partition}/EFI/Linux")) {
                let image = format!("/EFI/Linux/{name}");
                entries.push(BootEntry {
                    image,
                    source: Some((folder.clone(), name)),
                    ..BootEntry::default()
                });
            }
        }
        let file = |entry: &BootEntry| entry.source.clone().unwrap_or_default().1;
        entries.retain(|entry| file(entry) != FILE);
        entries.sort_by_key(|entry| !self.is_selected(&file(entry)));
        if let Some(first) = entries.first_mut().filter(|entry| self.is_selected(&file(entry))) {
            first.release.get_or_insert_with(|| self.release.clone());
        }
        Ok(entries)
    }

    fn arm(&self, system: &System, entry: &BootEntry, words: &[String]) -> Result<()> {
        let folder = entry.source.clone().unwrap_or_default().0;
        std::fs::create_dir_all(system.path(&folder))?;
        let mut lines = vec![format!("title {TITLE}"), format!("linux {}", entry.image)];
        lines.extend(entry.after.iter().cloned());
        lines.push(format!("options {}\n", cmdline::join(words)));
        system.replace(&format!("{folder}/{FILE}"), lines.join("\n").as_bytes(), 0o600)?;
        let menu = system.run(&["bootctl", "--no-pager", "list"])?;
        ensure!(
            !menu.lines().any(|line| line.contains(TITLE) && line.contains("(default)")),
            "spectax's entry would become systemd-boot's default: name yours with \
             `bootctl set-default`"
        );
        system.run(&["bootctl", "set-oneshot", FILE]).map(drop)
    }

    fn is_armed(&self, system: &System) -> bool {
        one_shot(system).as_deref() == Some(FILE)
    }

    fn disarm(&self, system: &System) -> Result<()> {
        if self.is_armed(system) {
            system.run(&["bootctl", "set-oneshot", ""])?;
        }
        for partition in &self.partitions {
            ensure!(!system.list(partition).is_empty(), "{partition} is not mounted");
        }
        self.folders().try_for_each(|folder| system.remove(&format!("{folder}/{FILE}")))
    }
}
