//! The files that this binary needs in order to run on another machine.

use std::path::PathBuf;

use anyhow::Result;

/// A script that starts the binary with its own loader and libraries, for a machine whose C library
/// is too old or of another kind.
pub const STARTER: &str = r#"#!/bin/sh
export SPECTAX_SELF="$0"
exec "${0%/*}/lib/loader" --library-path "${0%/*}/lib" "${0%/*}/lib/spectax" "$@"
"#;

#[derive(Debug)]
pub struct OwnFiles {
    pub binary: PathBuf,
    /// The dynamic loader, at the path that the binary asks for. `None` for a static binary.
    pub loader: Option<PathBuf>,
    /// The shared libraries, under the names that they are looked up by.
    pub libraries: Vec<PathBuf>,
}

pub fn own_files() -> Result<OwnFiles> {
    let is_loader = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("ld-"))
    };
    let (mut loaders, libraries): (Vec<_>, Vec<_>) =
        loaded_objects().into_iter().partition(is_loader);
    Ok(OwnFiles { binary: std::env::current_exe()?, loader: loaders.pop(), libraries })
}

#[cfg(linux)]
fn loaded_objects() -> Vec<PathBuf> {
    use std::ffi::{CStr, OsStr, c_int, c_void};
    use std::os::unix::ffi::OsStrExt;

    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> c_int {
        // SAFETY: the C library passes a valid record, and `list` is the vector given below.
        let (name, list) = unsafe { ((*info).dlpi_name, &mut *list.cast::<Vec<PathBuf>>()) };
        if !name.is_null() {
            // SAFETY: a name is a C string that lives as long as its object is loaded.
            list.push(OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()).into());
        }
        0
    }

    let mut list: Vec<PathBuf> = Vec::new();
    // SAFETY: `note` uses the pointer only during this call, and as the type that it has.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut list).cast()) };
    // The binary itself has no name here, and the vDSO is no file.
    list.retain(|path| path.is_absolute() && path.is_file());
    list
}

#[cfg(not(linux))]
fn loaded_objects() -> Vec<PathBuf> {
    Vec::new()
}
