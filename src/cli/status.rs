//! `spectax status`.

use anyhow::{Result, bail};

use super::Ending;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> Result<Ending> {
    bail!("this build has no `status`")
}
