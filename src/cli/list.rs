//! `spectax list`.

use anyhow::Result;

use super::{Ending, output};
use crate::report::Format;
use crate::report::list::Listing;
use crate::report::pages::mitigations::Mitigations;
use crate::state::State;

#[derive(clap::Args)]
#[command(after_long_help = super::help::LIST)]
pub struct Args {
    /// Show only these workloads, suites or configurations, with their parameters or members. The
    /// name `mitigations` shows how each mitigation is measured
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// The format to print the list in
    #[arg(long, default_value = "text", value_parser = Format::parser::<Listing>())]
    format: Format,
}

pub fn run(args: Args) -> Result<Ending> {
    let listing = |active: &[&str]| Listing::new(active).only(&args.names);
    output::print(&match args.format {
        format if args.names == ["mitigations"] => format.render(&Mitigations::all(), true),
        // The reference page is the same on every machine.
        Format::Markdown => args.format.render(&listing(&[])?.for_reference(), false),
        format => format.render(&listing(&State::observe().active())?, false),
    }?)?;
    Ok(Ending::Done)
}
