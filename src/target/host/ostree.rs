//! Image-based systems that ostree manages, such as CoreOS, Silverblue and bootc.
//!
//! Their `ostree=` kernel parameter is a path under `/ostree/boot.0` or `/ostree/boot.1`. Applying
//! an update replaces one folder by the other, so the old command line then leads nowhere. A staged
//! update is applied during the next shutdown, after we have armed a boot.

use anyhow::Result;

use super::system::System;
use crate::target::check::refusal;

const STAGED: &str = "/run/ostree/staged-deployment";

/// Fails if a boot with these kernel parameters would not find its root file system.
pub fn check(system: &System, words: &[String]) -> Result<()> {
    let Some(path) = words.iter().find_map(|word| word.strip_prefix("ostree=")) else {
        return Ok(());
    };
    let why = if system.has(STAGED) {
        "an ostree update is staged, and the next shutdown makes this boot's command line invalid"
    } else if path.starts_with('/') && !system.has(&format!("/sysroot{path}")) {
        "an ostree update has made this boot's command line invalid"
    } else {
        return Ok(());
    };
    Err(refusal(why, "reboot into the update first, and pause automatic updates during the run"))
}
