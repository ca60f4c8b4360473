//! `spectax doctor`.

use std::path::PathBuf;

use anyhow::Result;

use super::{Ending, output};
use crate::base::interrupt;
use crate::plan::machine::BootMethod;
use crate::plan::{GuestOptions, MachineOptions, On};
use crate::report::Format;
use crate::report::pages::doctor::Examination;
use crate::target;

#[derive(clap::Args)]
#[command(after_long_help = super::help::DOCTOR)]
pub struct Args {
    /// The place to check: local, vm, reboot or ssh://[USER@]HOST[:PORT]
    #[arg(long, value_name = "PLACE", default_value = "local", value_parser = On::parse)]
    on: On,
    /// The format to print the checks in
    #[arg(long, default_value = "text", value_parser = Format::parser::<Examination>())]
    format: Format,
    /// The boot method to check [default: the boot loader in use]
    #[arg(long, value_enum, value_name = "METHOD")]
    #[arg(help_heading = "Real machines")]
    boot_method: Option<BootMethod>,
    /// The configuration file for ssh [default: ssh's own]
    #[arg(long, value_name = "FILE")]
    #[arg(help_heading = "Real machines")]
    ssh_config: Option<PathBuf>,
    /// The spectax binary to copy to the host [default: this one]
    #[arg(long, value_name = "FILE")]
    #[arg(help_heading = "Real machines")]
    remote_binary: Option<PathBuf>,
    #[command(flatten)]
    guest: GuestOptions,
}

pub fn run(args: Args) -> Result<Ending> {
    interrupt::install()?;
    let Args { on, format, boot_method, ssh_config, remote_binary, guest } = args;
    let machine = MachineOptions { boot_method, ssh_config, remote_binary, ..Default::default() };
    let checks = target::examine(&on, &machine, &guest)?;
    interrupt::check()?;
    output::print(&format.render(&Examination { checks }, true)?)?;
    Ok(Ending::Done)
}
