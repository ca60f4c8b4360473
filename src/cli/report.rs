//! `spectax report` and `spectax compare`.

use anyhow::{Result, bail};

use super::Ending;
use crate::base::units::parse_percent;
use crate::record::Run;
use crate::workload::Better;

/// How results are judged and shown, for every verb that makes a report.
#[derive(clap::Args)]
#[command(next_help_heading = "Report")]
pub struct Presentation {
    /// The form of the report [default: text]
    #[arg(long, value_parser = ["text", "json"])]
    format: Option<String>,
    /// The configuration that the others are compared with; repeat for several [default: the first]
    #[arg(long = "baseline", value_name = "NAME")]
    pub baselines: Vec<String>,
    /// Which way is good, for metrics that do not say
    #[arg(long, value_enum)]
    better: Option<Better>,
    /// Changes smaller than this are negligible
    #[arg(long, value_name = "PERCENT", default_value = "1%", value_parser = parse_percent)]
    threshold: f64,
    /// Exit with status 3 when a workload is worse than the baseline by more than this
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,
    /// Leave out host names, user names and paths
    #[arg(long)]
    redact: bool,
}

impl Presentation {
    /// Prints the report on `runs`.
    pub fn present(&self, runs: &[Run]) -> Result<Ending> {
        let options = crate::analysis::Options {
            baselines: self.baselines.clone(),
            better: self.better,
            threshold: self.threshold,
        };
        let report = crate::analysis::report(runs, &options)?;
        if self.is_json() {
            super::output::print_json(&report)
        } else {
            super::output::print(&crate::report::text::render(&report))
        }?;
        Ok(Ending::Done)
    }

    pub fn is_json(&self) -> bool {
        self.format.as_deref() == Some("json")
    }
}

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
