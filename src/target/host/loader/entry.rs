//! Describes an installed kernel as its boot loader sees it, and reads Boot Loader Specification
//! (BLS) entry files.

use anyhow::Result;

use super::super::system::System;
use crate::base::error::unavailable;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct BootEntry {
    /// The kernel's path, as the loader names it.
    pub image: String,
    /// The release that `uname -r` will print, if the entry or the image's name shows it.
    pub release: Option<String>,
    /// The loader's lines before the one that loads the kernel, which find the disk. `after` has
    /// those that follow it, which load the initrd.
    pub before: Vec<String>,
    pub after: Vec<String>,
    /// The folder and the name of the file that the entry came from.
    pub source: Option<(String, String)>,
}

impl BootEntry {
    pub fn of_image(image: &str) -> Self {
        let release = file_name(image).split_once('-').map(|(_, release)| release);
        // Arch's `vmlinuz-linux` names a package rather than a release.
        let release = release.filter(|name| name.starts_with(|c: char| c.is_ascii_digit()));
        Self { image: image.into(), release: release.map(String::from), ..Self::default() }
    }

    /// Finds the first of `entries` whose kernel release or image file is `name`.
    pub fn choose(entries: &[Self], name: &str) -> Result<Self> {
        let by = |test: &dyn Fn(&Self) -> bool| entries.iter().find(|entry| test(entry)).cloned();
        let found = by(&|entry| entry.release.as_deref() == Some(name))
            .or_else(|| by(&|entry| name.strip_suffix(&entry.image).is_some_and(is_partition)))
            .or_else(|| by(&|entry| entry.image.ends_with(&format!("/{name}"))));
        found.ok_or_else(|| {
            let mut known: Vec<&str> =
                entries.iter().map(|e| e.release.as_deref().unwrap_or(&e.image)).collect();
            known.sort_unstable();
            known.dedup();
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            unavailable(format!("no installed kernel `{name}` can be booted (found: {known})"))
        })
    }

    /// Reads the entries in a `loader/entries` folder. Their initrds and device trees go into
    /// `after`.
    pub fn in_folder(system: &System, folder: &str) -> Vec<Self> {
        let read = |name: String| {
            let text = system.value(&format!("{folder}/{name}"))?;
            let lines = text.lines().filter_map(|line| line.trim().split_once([' ', '\t']));
            let fields: Vec<_> = lines.map(|(key, value)| (key, value.trim())).collect();
            let field = |key| fields.iter().find(|field| field.0 == key).map(|field| field.1);
            let mut entry = Self::of_image(field("linux")?);
            // Distributions put all sorts of things in `version`, so it is taken as the release
            // only if modules are installed under that name.
            let version = field("version").filter(|v| system.has(&format!("/lib/modules/{v}")));
            entry.release = version.map(String::from).or(entry.release);
            let extras = fields.iter().filter(|f| f.0 == "initrd" || f.0.starts_with("devicetree"));
            entry.after = extras.map(|(key, value)| format!("{key} {value}")).collect();
            Some(Self { source: Some((folder.into(), name)), ..entry })
        };
        let names = system.list(folder).into_iter();
        names.filter(|name| name.ends_with(".conf")).filter_map(read).collect()
    }
}

/// Whether `path` is the root of a boot partition: a mount point, or a GRUB device such as
/// `(hd0,gpt2)`. A loader's paths start there, so a file of the same name anywhere else is another
/// kernel.
fn is_partition(path: &str) -> bool {
    ["", "/boot", "/efi", "/boot/efi"].contains(&path) || path.ends_with(')')
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
