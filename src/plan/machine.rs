//! How real machines are reached and rebooted: flags of `run`, and a plan's `[machine]` table.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[command(next_help_heading = "Real machines")]
pub struct MachineOptions {
    /// The spectax binary to copy to the host [default: this one]
    #[arg(long, value_name = "FILE")]
    pub remote_binary: Option<std::path::PathBuf>,
}

impl MachineOptions {
    /// These, with the gaps filled from a plan file's.
    pub fn or(self, file: Self) -> Self {
        Self { remote_binary: self.remote_binary.or(file.remote_binary) }
    }
}
