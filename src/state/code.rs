//! Where a running process's code comes from: its mapped files, and the perf map of a runtime.
//!
//! The process may be in a container, and its owner is not trusted. Files are therefore reached
//! through the process's own root, and only regular files are opened.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use procfs_core::FromBufRead;
use procfs_core::process::{MMPermissions, MMapPath, MemoryMap, MemoryMaps};
use rustix::fs::{CWD, Mode, OFlags, openat};

use super::process::proc_field;
use crate::base::input::read_value;

const LARGEST_PERF_MAP: u64 = 256 << 20;

/// A file's device and inode.
pub type FileId = ((i32, i32), u64);

/// A range of executable memory.
#[derive(Debug)]
pub struct Mapping {
    pub range: Range<u64>,
    /// `None` for code that the process generated.
    pub file: Option<PathBuf>,
    pub id: FileId,
    /// Where the range begins in the file.
    pub offset: u64,
}

/// In order of address.
pub fn executable_mappings(pid: u32) -> Option<Vec<Mapping>> {
    let text = read_value(format!("/proc/{pid}/maps"))?;
    let mapping = |map: MemoryMap| {
        let file = match map.pathname {
            // Some runtimes put the code that they generate in a file that exists only in memory.
            MMapPath::Path(path) if !path.to_string_lossy().starts_with("/memfd:") => Some(path),
            MMapPath::Vdso => Some("vdso".into()),
            _ => None,
        };
        let (range, id) = (map.address.0..map.address.1, (map.dev, map.inode));
        Mapping { range, file, id, offset: map.offset }
    };
    let all = MemoryMaps::from_buf_read(text.as_bytes()).ok()?.into_iter();
    Some(all.filter(|map| map.perms.contains(MMPermissions::EXECUTE)).map(mapping).collect())
}

impl Mapping {
    /// Root gets the very file that is mapped, even if it has been replaced since. Other users get
    /// the file at its path, if that is still the same one.
    pub fn open(&self, pid: u32) -> Option<File> {
        let Range { start, end } = self.range;
        let open = |path: String| open_regular(CWD, path.as_ref(), OFlags::empty());
        open(format!("/proc/{pid}/map_files/{start:x}-{end:x}")).or_else(|| {
            let file = open(format!("/proc/{pid}/root/{}", self.file.as_ref()?.display()))?;
            (file.metadata().ok()?.ino() == self.id.1).then_some(file)
        })
    }
}

/// The place of a process's perf map, which can still be read after the process has ended.
pub struct GeneratedCode {
    folder: OwnedFd,
    name: String,
    owner: u32,
}

impl GeneratedCode {
    pub fn of(pid: u32) -> Option<Self> {
        let status = read_value(format!("/proc/{pid}/status"))?;
        // The map is named after the id that the process has in its own namespace.
        let ids = proc_field(&status, "NStgid").or(proc_field(&status, "Tgid"))?;
        let name = format!("perf-{}.map", ids.split_whitespace().last()?);
        let owner = proc_field(&status, "Uid")?.split_whitespace().last()?.parse().ok()?;
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let folder = openat(CWD, format!("/proc/{pid}/root/tmp"), flags, Mode::empty()).ok()?;
        Some(Self { folder, name, owner })
    }

    /// Anybody can write to `/tmp`, so a link there is not followed, and a map counts only if it
    /// belongs to the process's user.
    pub fn perf_map(&self) -> Option<String> {
        let file = open_regular(&self.folder, self.name.as_ref(), OFlags::NOFOLLOW)?;
        let mut bytes = Vec::new();
        file.metadata().ok().filter(|metadata| metadata.uid() == self.owner)?;
        file.take(LARGEST_PERF_MAP).read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// Looks at what `path` is before it opens it, since opening a device or a FIFO has effects.
fn open_regular(folder: impl std::os::fd::AsFd, path: &Path, flags: OFlags) -> Option<File> {
    let flags = flags | OFlags::PATH | OFlags::CLOEXEC;
    let place = File::from(openat(folder, path, flags, Mode::empty()).ok()?);
    place.metadata().ok().filter(|metadata| metadata.is_file())?;
    File::open(format!("/proc/self/fd/{}", place.as_raw_fd())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_perf_map_is_read_only_if_it_is_a_plain_file_of_the_right_user() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("plain"), "1000 10 f").unwrap();
        std::os::unix::fs::symlink("plain", folder.path().join("link")).unwrap();
        rustix::fs::mkfifoat(CWD, folder.path().join("fifo"), Mode::RWXU).unwrap();
        let read = |name: &str, owner| {
            let folder = File::open(folder.path()).unwrap().into();
            GeneratedCode { folder, name: name.into(), owner }.perf_map()
        };
        let own = rustix::process::geteuid().as_raw();
        assert_eq!(read("plain", own).as_deref(), Some("1000 10 f"));
        assert_eq!(
            [read("plain", own + 1), read("link", own), read("fifo", own)],
            [None, None, None]
        );
    }
}
