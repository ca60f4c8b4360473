//! Where spectax keeps its files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::error::usage;

/// The folder for result files that the user did not name with `-o`.
pub fn state() -> Result<PathBuf> {
    let from = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    from("XDG_STATE_HOME")
        .or_else(|| from("HOME").map(|home| home.join(".local/state")))
        .map(|root| root.join("spectax"))
        .ok_or_else(|| usage("neither XDG_STATE_HOME nor HOME is set: name a file with -o"))
}

/// The program to run in order to start spectax again. On a host whose C library is too old,
/// spectax runs through a dynamic loader of its own, and `SPECTAX_SELF` names the script that does
/// so.
pub fn own_program() -> std::io::Result<PathBuf> {
    std::env::var_os("SPECTAX_SELF").map_or_else(std::env::current_exe, |path| Ok(path.into()))
}

/// The words that start spectax again. In a container, which may have no shell for a script, the
/// running program is the loader itself, and the binary and its libraries lie beside it.
pub fn own_words() -> std::io::Result<Vec<PathBuf>> {
    let program = own_program()?;
    Ok(match program.parent().filter(|_| program.ends_with("lib/loader")) {
        Some(lib) => through_loader(lib),
        None => vec![program],
    })
}

/// The words that start the `spectax` in the folder `lib` with the loader and libraries there.
pub fn through_loader(lib: &Path) -> Vec<PathBuf> {
    vec![lib.join("loader"), "--library-path".into(), lib.into(), lib.join("spectax")]
}

/// A command that starts spectax again.
pub fn own_command() -> std::io::Result<Command> {
    let words = own_words()?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    Ok(command)
}

/// Removes a folder and its contents, even if it holds read-only folders, as unpacked archives do.
pub fn remove_tree(folder: &Path) {
    fn unlock(folder: &Path) {
        let _ = fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .for_each(|entry| unlock(&entry.path()));
    }
    // Root can remove read-only folders as they are, and must not change the mode of paths that
    // another user could swap for links.
    if fs::remove_dir_all(folder).is_err() && !super::user::is_root() {
        unlock(folder);
        let _ = fs::remove_dir_all(folder);
    }
}

/// Creates a temporary file with no name. It is kept in memory where possible, so that it works
/// when the disk is full.
pub fn unlinked_file() -> std::io::Result<fs::File> {
    #[cfg(linux)]
    if let Ok(fd) = rustix::fs::memfd_create("spectax", rustix::fs::MemfdFlags::CLOEXEC) {
        return Ok(fd.into());
    }
    tempfile::tempfile()
}
