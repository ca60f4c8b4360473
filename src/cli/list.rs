//! `spectax list`.

use anyhow::Result;

use super::{Ending, output};
use crate::report;
use crate::report::list::Listing;
use crate::report::mitigations::Mitigations;
use crate::state::State;

#[derive(clap::Args)]
pub struct Args {
    /// Show only these workloads, suites or configurations, with their parameters or members;
    /// `mitigations` shows how each mitigation is measured
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// How to print the list
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
}

pub fn run(args: Args) -> Result<Ending> {
    if args.names == ["mitigations"] {
        match args.format {
            Format::Text => output::print(&Mitigations::all().text()),
            Format::Json => output::print_json(&Mitigations::all()),
            Format::Markdown => output::print(&Mitigations::all().markdown()),
        }?;
        return Ok(Ending::Done);
    }
    let listing = |active: &[&str]| Listing::new(active).only(&args.names);
    output::print(&match args.format {
        Format::Text => report::Format::Text.render(&listing(&State::observe().active())?, false),
        Format::Json => report::Format::Json.render(&listing(&State::observe().active())?, false),
        // The reference page is the same on every machine.
        Format::Markdown => report::Format::Markdown.render(&listing(&[])?.for_reference(), false),
    }?)?;
    Ok(Ending::Done)
}
