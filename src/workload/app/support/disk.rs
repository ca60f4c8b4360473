//! Where working data goes, and whether there is room.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{Access, access};

use crate::base::error::{unavailable, usage};
use crate::base::scratch::Scratch;
use crate::base::units::rough_size;
use crate::workload::{Args, Param, Type, param};

pub const DIR: Param = param(
    "dir",
    Type::Text,
    "",
    "The folder in which working data is made and removed (TMPDIR, else /var/tmp)",
);

/// The folder that [`DIR`] chooses.
pub fn parent(args: &Args) -> Result<PathBuf> {
    match args.optional(DIR.name) {
        Some(dir) if Path::new(dir).is_dir() => Ok(std::fs::canonicalize(dir)?),
        Some(dir) => Err(usage(format!("dir: `{dir}` is not a folder: create it first"))),
        None => Ok(default_parent()),
    }
}

/// The default folder for working data. Without TMPDIR it is `/var/tmp` if that is writable, since
/// `/tmp` is often a small tmpfs.
pub fn default_parent() -> PathBuf {
    match std::env::var_os("TMPDIR") {
        None if access("/var/tmp", Access::WRITE_OK).is_ok() => "/var/tmp".into(),
        _ => std::env::temp_dir(),
    }
}

/// A scratch folder inside `parent`, if `bytes` fit there.
pub fn scratch(parent: &Path, bytes: u64) -> Result<Scratch> {
    // The folder is made before the space is checked, because making it removes what a killed run
    // left behind.
    let scratch = Scratch::inside(parent)?;
    need_room(parent, bytes)?;
    Ok(scratch)
}

pub fn need_room(folder: &Path, bytes: u64) -> Result<()> {
    let volume = rustix::fs::statvfs(folder)
        .with_context(|| format!("cannot see the free space in {}", folder.display()))?;
    let free = volume.f_bavail.saturating_mul(volume.f_frsize);
    // ramfs and an unlimited tmpfs report no size at all.
    if volume.f_blocks > 0 && free < bytes {
        return Err(unavailable(format!(
            "not enough disk space: it needs {} and {} has {} free; choose another folder with \
             `dir`, or a smaller size",
            rough_size(bytes),
            folder.display(),
            rough_size(free)
        )));
    }
    Ok(())
}
