//! Writes the guest's root: this binary as `/init`, and the libraries that it needs.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cpio::newc::{Builder, ModeFileType, trailer};

use crate::runner;

/// Writes the initramfs to `path`. `extra` holds further files, each with its path in the guest.
pub fn write(path: &Path, extra: &[(String, Vec<u8>)]) -> Result<()> {
    let own = runner::own_files()?;
    let mut archive = Archive {
        output: BufWriter::new(File::create(path)?),
        folders: BTreeSet::new(),
        entries: 0,
    };
    let read = |path: &Path| {
        std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
    };
    archive.file(Path::new("init"), &read(&own.binary)?)?;
    // The loader needs its cache to find libraries outside its default folders.
    let cache = own
        .loader
        .as_ref()
        .map(|_| PathBuf::from("/etc/ld.so.cache"))
        .filter(|cache| cache.exists());
    for library in own.loader.iter().chain(&own.libraries).chain(&cache) {
        archive.file(library, &read(library)?)?;
    }
    extra.iter().try_for_each(|(name, content)| archive.file(Path::new(name), content))?;
    Ok(trailer(archive.output)?.flush()?)
}

struct Archive {
    output: BufWriter<File>,
    folders: BTreeSet<PathBuf>,
    entries: u32,
}

impl Archive {
    /// Adds a file after its parent folders, since the kernel creates only the folders that the
    /// archive lists.
    fn file(&mut self, path: &Path, content: &[u8]) -> Result<()> {
        let path = path.strip_prefix("/").unwrap_or(path);
        let folders: Vec<&Path> =
            path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()).collect();
        for folder in folders.into_iter().rev() {
            if self.folders.insert(folder.to_owned()) {
                self.entry(folder, ModeFileType::Directory, &[])?;
            }
        }
        self.entry(path, ModeFileType::Regular, content)
    }

    fn entry(&mut self, path: &Path, kind: ModeFileType, content: &[u8]) -> Result<()> {
        self.entries += 1;
        let header = Builder::new(&path.to_string_lossy())
            .ino(self.entries)
            .mode(0o755)
            .set_mode_file_type(kind);
        let mut writer = header.write(&mut self.output, content.len().try_into()?);
        writer.write_all(content)?;
        writer.finish()?;
        Ok(())
    }
}
