//! Real machines: over SSH, across reboots, and through run-time switches.

use anyhow::{Result, bail};

use super::Target;
use crate::plan::Plan;

pub fn open(_plan: &Plan) -> Result<Box<dyn Target>> {
    bail!("this build cannot change real machines")
}

/// A warning, if an experiment has changed this machine and not yet undone it.
pub fn unfinished() -> Option<String> {
    None
}

/// The hidden verb `__machine`.
pub fn serve(_args: Vec<String>) -> Result<()> {
    bail!("this build cannot change real machines")
}
