//! `spectax restore`.

use std::path::PathBuf;

use anyhow::Result;

use super::{Ending, output};
use crate::base::error::usage;
use crate::base::text::plain_lines;
use crate::plan::{MachineOptions, On};
use crate::target::host;

#[derive(clap::Args)]
#[command(after_long_help = super::help::RESTORE)]
pub struct Args {
    /// The machine to restore: local, or ssh://[USER@]HOST[:PORT]
    #[arg(long, value_name = "WHERE", default_value = "local", value_parser = On::parse)]
    on: On,
    /// Restore the boot files and run-time switches, but leave the reboot to you
    #[arg(long)]
    no_reboot: bool,
    /// Reboot without asking, if the machine is still booted with an experiment's settings
    #[arg(long, short, conflicts_with = "no_reboot")]
    yes: bool,
    /// The configuration file for ssh [default: ssh's own]
    #[arg(long, value_name = "FILE")]
    #[arg(help_heading = "Remote machines")]
    ssh_config: Option<PathBuf>,
    /// The spectax binary to copy to the host [default: this one]
    #[arg(long, value_name = "FILE")]
    #[arg(help_heading = "Remote machines")]
    remote_binary: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Ending> {
    if args.on.place.is_guest {
        return Err(usage("guests leave nothing to restore: --on takes local or ssh://HOST"));
    }
    let Args { ssh_config, remote_binary, .. } = args;
    let options = MachineOptions { ssh_config, remote_binary, ..MachineOptions::default() };
    let (message, done) = host::restore(&args.on, &options, !args.no_reboot, args.yes)?;
    output::print(&format!("{}\n", plain_lines(&message)))?;
    Ok(if done || args.no_reboot { Ending::Done } else { Ending::Failed })
}
