//! `spectax report` and `spectax compare`.

use anyhow::{Result, bail};

use super::Ending;

#[derive(clap::Args)]
pub struct ReportArgs {}

#[derive(clap::Args)]
pub struct CompareArgs {}

pub fn report(_args: ReportArgs) -> Result<Ending> {
    bail!("this build has no `report`")
}

pub fn compare(_args: CompareArgs) -> Result<Ending> {
    bail!("this build has no `compare`")
}
