//! Walks, copies and removes trees of files. No symbolic link is ever followed.

use std::fs::{self, File, Metadata, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::base::{dirs, interrupt};

/// Everything below `root`, in name order, each folder before what it holds.
pub fn list(root: &Path) -> Result<Vec<(PathBuf, Metadata)>> {
    interrupt::check()?;
    let read = || -> std::io::Result<Vec<_>> {
        fs::read_dir(root)?.map(|entry| entry.and_then(|e| Ok((e.path(), e.metadata()?)))).collect()
    };
    let mut entries = read().with_context(|| format!("cannot read {}", root.display()))?;
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    let mut all = Vec::new();
    for (path, meta) in entries {
        let below = if meta.is_dir() { list(&path)? } else { Vec::new() };
        all.push((path, meta));
        all.extend(below);
    }
    Ok(all)
}

/// Copies the absolute path `from` to the new folder `to`, with the times that `make` goes by.
/// A link into the original becomes a link into the copy, so that nothing is written through it.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir(to)?;
    for (source, meta) in list(from)? {
        interrupt::check()?;
        let target = to.join(source.strip_prefix(from)?);
        let copy_one = || -> std::io::Result<()> {
            if meta.is_dir() {
                fs::create_dir(&target)?;
            } else if meta.is_symlink() {
                let link = fs::read_link(&source)?;
                symlink(
                    link.strip_prefix(from).map_or(link.clone(), |rest| to.join(rest)),
                    &target,
                )?;
            } else if meta.is_file() {
                let mut file = File::create(&target)?;
                std::io::copy(&mut File::open(&source)?, &mut file)?;
                // The set-user-ID bits are dropped, because the copy may belong to root.
                file.set_permissions(Permissions::from_mode(meta.permissions().mode() & 0o777))?;
                file.set_modified(meta.modified()?)?;
            }
            Ok(())
        };
        copy_one().with_context(|| format!("cannot copy {}", source.display()))?;
    }
    Ok(())
}

/// Removes `root` if it exists, read-only folders included.
pub fn remove(root: &Path) -> Result<()> {
    dirs::remove_tree(root);
    ensure!(!root.exists(), "cannot remove {}", root.display());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_keeps_times_and_links_to_itself() {
        let folder = tempfile::tempdir().unwrap();
        let (from, to) = (folder.path().join("from"), folder.path().join("to"));
        fs::create_dir_all(from.join("src")).unwrap();
        let old = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1000);
        File::create(from.join("src/a.c")).unwrap().set_modified(old).unwrap();
        symlink(from.join("src"), from.join("link")).unwrap();
        copy(&from, &to).unwrap();
        assert_eq!(fs::metadata(to.join("src/a.c")).unwrap().modified().unwrap(), old);
        assert_eq!(fs::read_link(to.join("link")).unwrap(), to.join("src"));
        remove(&to).unwrap();
        assert!(!to.exists() && from.join("src/a.c").exists());
    }
}
