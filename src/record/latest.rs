//! The link in the state folder to the last run's file, which `report` opens by default.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::base::dirs;
use crate::base::error::usage;

const LINK: &str = "latest";

/// The result file that was written last.
pub fn latest() -> Result<PathBuf> {
    let folder = dirs::state()?;
    match fs::read_link(folder.join(LINK)) {
        Ok(path) if path.exists() => Ok(path),
        Ok(path) => {
            Err(usage(format!("the latest run, {}, is gone: name a result file", path.display())))
        }
        Err(_) => {
            let files = fs::read_dir(&folder).into_iter().flatten().flatten().map(|e| e.path());
            let newest = files.filter(|path| path.extension() == Some("jsonl".as_ref())).max();
            newest.ok_or_else(|| {
                usage(format!(
                    "there is no run in {} yet: start with `spectax run`, or name a file",
                    folder.display()
                ))
            })
        }
    }
}

/// Points the link at `path`, or removes it, and returns its previous target. The link is only a
/// convenience, so errors are ignored.
pub fn set_latest(path: Option<&Path>) -> Option<PathBuf> {
    let folder = dirs::state().ok()?;
    let (link, _) = (folder.join(LINK), fs::create_dir_all(&folder));
    let previous = fs::read_link(&link).ok();
    let _ = fs::remove_file(&link);
    let _ = path.map(|path| std::os::unix::fs::symlink(path, link));
    previous
}
