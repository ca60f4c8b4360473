//! Finds the modules of a kernel image, installed or only unpacked, without `depmod`'s files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::workload::app::program;

#[derive(Default)]
pub struct Modules {
    built_in: BTreeSet<String>,
    /// The path of each loadable module, without any extension for compression.
    loadable: BTreeMap<String, PathBuf>,
}

impl Modules {
    pub fn of(kernel: &Path) -> Self {
        let Some(folder) = folder_of(kernel) else { return Self::default() };
        let listed = |list| {
            let text = fs::read_to_string(folder.join(list)).unwrap_or_default();
            let named = |line: &str| {
                let name = Path::new(line).file_stem()?.to_str()?.replace('-', "_");
                // A build tree lists `.o` files, so the extension is replaced.
                Some((name, folder.join(line).with_extension("ko")))
            };
            text.lines().filter_map(named).collect::<BTreeMap<_, _>>()
        };
        Self {
            built_in: listed("modules.builtin").into_keys().collect(),
            loadable: listed("modules.order"),
        }
    }

    /// Whether the kernel's list of built-in modules was found.
    pub fn known(&self) -> bool {
        !self.built_in.is_empty()
    }

    pub fn may_have(&self, name: &str) -> bool {
        !self.known() || self.built_in.contains(name) || self.file(name).is_some()
    }

    fn file(&self, name: &str) -> Option<PathBuf> {
        let plain = self.loadable.get(name)?;
        let forms = ["ko", "ko.xz", "ko.zst", "ko.gz"].map(|ending| plain.with_extension(ending));
        forms.into_iter().find(|path| path.exists())
    }

    /// Reads and unpacks the loadable modules among `wanted`, and those that they depend on. Each
    /// comes after its dependencies.
    pub fn in_load_order(&self, wanted: &[&str]) -> Result<Vec<(String, Vec<u8>)>> {
        let (mut seen, mut ordered) = (BTreeSet::new(), Vec::new());
        wanted.iter().try_for_each(|name| self.visit(name, &mut seen, &mut ordered))?;
        Ok(ordered)
    }

    fn visit(
        &self,
        name: &str,
        seen: &mut BTreeSet<String>,
        ordered: &mut Vec<(String, Vec<u8>)>,
    ) -> Result<()> {
        let name = name.replace('-', "_");
        if let Some(path) = self.file(&name).filter(|_| seen.insert(name.clone())) {
            let image = read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            needs(&image).try_for_each(|needed| self.visit(needed, seen, ordered))?;
            ordered.push((name, image));
        }
        Ok(())
    }
}

/// Finds the folder with the kernel's `modules.builtin`. It is in `lib/modules` under a folder
/// above the image, or at the top of a build tree.
fn folder_of(kernel: &Path) -> Option<PathBuf> {
    let kernel = kernel.canonicalize().ok()?;
    let named = kernel.file_name()?.to_str()?.split_once('-').map(|(_, rest)| rest.to_owned());
    let release = release_in_header(&kernel).or(named);
    let candidates = kernel.ancestors().skip(1).flat_map(|root| {
        let under = |modules| Some(root.join(modules).join(release.as_ref()?));
        [under("lib/modules"), under("usr/lib/modules"), Some(root.to_owned())]
    });
    candidates.flatten().find(|folder| folder.join("modules.builtin").exists())
}

/// Reads the kernel's release from the version string that an x86 boot header points to.
fn release_in_header(kernel: &Path) -> Option<String> {
    let mut head = Vec::new();
    File::open(kernel).ok()?.take(0x10400).read_to_end(&mut head).ok()?;
    head.get(0x202..0x206).filter(|magic| magic == b"HdrS")?;
    let offset = u16::from_le_bytes(head.get(0x20e..0x210)?.try_into().ok()?);
    let word =
        head.get(0x200 + usize::from(offset)..)?.split(|byte| b" \0".contains(byte)).next()?;
    String::from_utf8(word.to_vec()).ok().filter(|word| word.starts_with(|c: char| c.is_numeric()))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let (name, package) = match path.extension().and_then(|ending| ending.to_str()) {
        Some("xz") => ("xz", "xz-utils"),
        Some("zst") => ("zstd", "zstd"),
        Some("gz") => ("gzip", "gzip"),
        _ => return Ok(fs::read(path)?),
    };
    let output = Command::new(program(name, package)?).arg("-dc").arg(path).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}

/// The modules that a module depends on, from the `depends=` string in its `.modinfo` section.
fn needs(image: &[u8]) -> impl Iterator<Item = &str> {
    let list = image.split(|&byte| byte == 0).find_map(|text| text.strip_prefix(b"depends="));
    let list = list.and_then(|list| str::from_utf8(list).ok()).unwrap_or_default();
    list.split(',').filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modules_beside_an_unpacked_image_come_after_what_they_need() {
        let root = tempfile::tempdir().unwrap();
        for (path, content) in [
            ("boot/vmlinuz-9.9-test", ""),
            ("lib/modules/9.9-test/modules.builtin", "kernel/ext4.ko\n"),
            ("lib/modules/9.9-test/modules.order", "k/kvm-amd.ko\nk/kvm.ko\nk/ccp.ko\nk/9p.ko\n"),
            ("lib/modules/9.9-test/k/kvm-amd.ko", "x\0depends=kvm,ccp\0"),
            ("lib/modules/9.9-test/k/kvm.ko", "x\0depends=ccp\0"),
            ("lib/modules/9.9-test/k/ccp.ko", "x\0depends=\0"),
        ] {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), content).unwrap();
        }
        let modules = Modules::of(&root.path().join("boot/vmlinuz-9.9-test"));
        let order = modules.in_load_order(&["ext4", "kvm-amd", "kvm"]).unwrap();
        assert_eq!(order.iter().map(|m| &m.0).collect::<Vec<_>>(), ["ccp", "kvm", "kvm_amd"]);
        assert!(modules.may_have("ext4") && !modules.may_have("9p"));
    }
}
