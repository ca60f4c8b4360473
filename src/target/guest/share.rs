//! The host's programs, for a guest.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail};

pub struct Share {
    pub qemu_args: Vec<OsString>,
    pub files: Vec<(String, Vec<u8>)>,
}

impl Share {
    pub fn start(_kernel: &Path, _memory_mib: u64, _modules: &[&str]) -> Result<Self> {
        bail!("this build cannot run programs in guests")
    }

    pub fn modules_only(_kernel: &Path, _modules: &[&str]) -> Result<Self> {
        bail!("this build cannot load modules in guests")
    }
}
