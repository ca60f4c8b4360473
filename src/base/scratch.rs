//! Scratch folders that remove themselves.

use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

use super::dirs::remove_tree;
use super::reaper::{self, Cleanup};

const SCRATCH_PREFIX: &str = "spectax-scratch-";
/// The file that marks a folder as spectax's. It stays locked for as long as the folder is in use.
const SCRATCH_LOCK: &str = ".spectax-lock";

/// A private folder that is removed on drop, by the reaper after `kill -9`, or by the next run
/// after a power cut.
#[derive(Debug)]
pub struct Scratch {
    folder: PathBuf,
    _lock: fs::File,
    _cleanup: reaper::Registration,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        Self::inside(&std::env::temp_dir())
    }

    pub fn inside(parent: &Path) -> Result<Self> {
        sweep(parent);
        let make = |path: &Path| {
            let cleanup =
                reaper::register(Cleanup::Remove(path.into())).map_err(io::Error::other)?;
            fs::DirBuilder::new().mode(0o700).create(path).map(|()| cleanup)
        };
        let (cleanup, folder) = tempfile::Builder::new()
            .prefix(SCRATCH_PREFIX)
            .make_in(std::path::absolute(parent)?, make)
            .with_context(|| format!("cannot make a scratch folder in {}", parent.display()))?
            .keep()?;
        let lock = lock(&folder).inspect_err(|_| remove_tree(&folder))?;
        Ok(Self { folder, _lock: lock, _cleanup: cleanup })
    }

    pub fn path(&self) -> &Path {
        &self.folder
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove_tree(self.path());
    }
}

/// Creates and locks the folder's lock file. The file gets its final name only once it is locked,
/// so that another run's [`sweep`] never mistakes the folder for an abandoned one.
fn lock(folder: &Path) -> io::Result<fs::File> {
    let unnamed = folder.join(".spectax-new");
    let lock = fs::File::create(&unnamed)?;
    lock.lock()?;
    fs::rename(unnamed, folder.join(SCRATCH_LOCK))?;
    Ok(lock)
}

/// Removes the scratch folders that dead runs of this user left in `parent`.
fn sweep(parent: &Path) {
    let me = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let ours = entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX)
            && entry.metadata().is_ok_and(|meta| meta.is_dir() && meta.uid() == me);
        let lock = || fs::File::open(entry.path().join(SCRATCH_LOCK));
        if ours && lock().is_ok_and(|lock| lock.try_lock().is_ok()) {
            remove_tree(&entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_run_removes_only_abandoned_scratch() {
        let parent = tempfile::tempdir().unwrap();
        let (dead, users) = ("spectax-scratch-dead", "spectax-scratch-mine");
        fs::create_dir(parent.path().join(dead)).unwrap();
        fs::write(parent.path().join(dead).join(SCRATCH_LOCK), "").unwrap();
        fs::create_dir(parent.path().join(users)).unwrap();
        let live = Scratch::inside(parent.path()).unwrap();
        let _next = Scratch::inside(parent.path()).unwrap();
        assert!(!parent.path().join(dead).exists());
        assert!(parent.path().join(users).exists() && live.path().exists());
    }
}
