//! A seccomp filter: one that allows every call, or a container's own profile.

#[cfg(linux)]
mod filter;
#[cfg(linux)]
mod profile;

use anyhow::Result;

use super::ProcessSwitch;
use crate::base::error::unavailable;

pub const SWITCH: ProcessSwitch = ProcessSwitch {
    key: "seccomp",
    help: "on, off or spec-allow: an allow-all filter; or the file of an OCI profile",
    effect: "adds a filter, as containers do (no CPU mitigation)",
    offered_with: &["ssbd-seccomp"],
    presets: &[
        ("seccomp", "on", "An allow-all seccomp filter, as in a container"),
        ("seccomp-spec-allow", "spec-allow", "The filter, with no mitigation tied to it"),
    ],
    modes: &[("on", "filter"), ("spec-allow", "spec-allow")],
    check_file: Some(check_file),
    apply,
    observe: |_| {},
    is_on: |thread| thread.seccomp.map(|mode| mode == 2),
};

#[cfg(linux)]
fn check_file(path: &str) -> Result<()> {
    filter::Filter::new(path).map(drop)
}

#[cfg(linux)]
fn apply(value: &str) -> Result<()> {
    let mut filter = filter::Filter::new(value).map_err(|error| unavailable(error.to_string()))?;
    filter
        .install()
        .map_err(|error| unavailable(format!("the kernel refused a seccomp filter: {error}")))
}

/// Only the machine that is measured can tell.
#[cfg(not(linux))]
fn check_file(_path: &str) -> Result<()> {
    Ok(())
}

#[cfg(not(linux))]
fn apply(_value: &str) -> Result<()> {
    Err(unavailable("seccomp needs Linux"))
}
