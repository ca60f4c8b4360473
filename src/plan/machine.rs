//! How real machines are reached and rebooted: flags of `run`, a plan's `[machine]` table, and
//! the values that run-time switches take.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::usage;
use crate::base::units::parse_duration;
use crate::state::catalog::Switch;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[command(next_help_heading = "Real machines")]
pub struct MachineOptions {
    /// The machine's name in reports [default: its host name]
    #[arg(long = "machine-name", id = "machine_name", value_name = "NAME")]
    #[arg(hide_short_help = true)]
    pub name: Option<String>,
    /// How to boot once with other kernel parameters [default: the boot loader in use]
    #[arg(long, value_enum, value_name = "METHOD")]
    #[arg(hide_short_help = true)]
    pub boot_method: Option<BootMethod>,
    /// The longest that a host may take to come back from a reboot [default: 15m]
    #[arg(long, value_name = "TIME")]
    #[arg(hide_short_help = true)]
    pub boot_timeout: Option<Wait>,
    /// The longest to wait for a machine to become idle after a boot [default: 2m]
    #[arg(long, value_name = "TIME")]
    #[arg(hide_short_help = true)]
    pub settle: Option<Wait>,
    /// How long a changed machine waits before it restores itself, once it has lost contact with
    /// the spectax that runs the experiment [default: 10m]
    #[arg(long, value_name = "TIME")]
    #[arg(hide_short_help = true)]
    pub restore_after: Option<Wait>,
    /// The configuration file for ssh [default: ssh's own]
    #[arg(long, value_name = "FILE")]
    #[arg(hide_short_help = true)]
    pub ssh_config: Option<PathBuf>,
    /// The spectax binary to copy to the host [default: this one]
    #[arg(long, value_name = "FILE")]
    #[arg(hide_short_help = true)]
    pub remote_binary: Option<PathBuf>,
}

impl MachineOptions {
    /// Fills the options that are not set from those of a plan file.
    pub fn or(self, file: Self) -> Self {
        Self {
            name: self.name.or(file.name),
            boot_method: self.boot_method.or(file.boot_method),
            boot_timeout: self.boot_timeout.or(file.boot_timeout),
            settle: self.settle.or(file.settle),
            restore_after: self.restore_after.or(file.restore_after),
            ssh_config: self.ssh_config.or(file.ssh_config),
            remote_binary: self.remote_binary.or(file.remote_binary),
        }
    }

    pub fn boot_timeout(&self) -> Duration {
        self.boot_timeout.map_or(Duration::from_secs(15 * 60), |wait| wait.0)
    }

    pub fn settle(&self) -> Duration {
        self.settle.map_or(Duration::from_secs(2 * 60), |wait| wait.0)
    }

    pub fn restore_after(&self) -> Duration {
        self.restore_after.map_or(Duration::from_secs(10 * 60), |wait| wait.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum BootMethod {
    Grub,
    SystemdBoot,
    Kexec,
}

/// A length of time, such as `90s` or `10m`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Wait(Duration);

impl std::str::FromStr for Wait {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        parse_duration(text).map(Self)
    }
}

impl TryFrom<String> for Wait {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Wait> for String {
    fn from(wait: Wait) -> Self {
        humantime::format_duration(wait.0).to_string()
    }
}

/// Returns `value` as the switch's file shows it once it is written. A value that could not be
/// undone or read back is refused.
pub fn check_switch(switch: &Switch, value: &str) -> Result<String> {
    let (Switch { key, values, .. }, value) = (switch, value.trim().to_lowercase());
    match (*key, value.as_str()) {
        ("smt", "forceoff") | ("nx_huge_pages", "never") => {
            Err(usage(format!("{key}={value} cannot be undone without a reboot: use {key}=off")))
        }
        // The kernel takes a number for `smt` as threads per core, and one thread is no SMT.
        ("smt", "1") => Err(usage("smt=1 could mean on, or one thread a core: use on or off")),
        (_, "0" | "off" | "n" | "no" | "false") => Ok(values[0].into()),
        (_, "1" | "on" | "y" | "yes" | "true") | ("nx_huge_pages", "force") => Ok(values[1].into()),
        (_, other) if values.contains(&other) => Ok(value),
        _ => {
            let choices = values.join(", ");
            Err(usage(format!("{key} cannot be set to `{value}`: choose from {choices}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::catalog::switch;

    #[test]
    fn values_become_what_the_kernel_shows() {
        for (key, given, shown) in [
            ("smt", "OFF", "off"),
            ("pti_enabled", "on", "1"),
            ("ibrs_enabled", "3", "3"),
            ("nx_huge_pages", "force", "Y"),
            ("nx_huge_pages", "N", "N"),
            ("vmentry_l1d_flush", "off", "never"),
            ("vmentry_l1d_flush", "always", "always"),
        ] {
            assert_eq!(check_switch(switch(key).unwrap(), given).unwrap(), shown);
        }
    }

    #[test]
    fn what_cannot_be_undone_or_seen_is_refused() {
        for (key, given) in [
            ("smt", "forceoff"),
            ("smt", "1"),
            ("nx_huge_pages", "never"),
            ("nx_huge_pages", "auto"),
            ("pti_enabled", "2"),
        ] {
            assert!(check_switch(switch(key).unwrap(), given).is_err(), "{key}={given}");
        }
    }

    #[test]
    fn options_survive_the_result_file() {
        let options: MachineOptions =
            toml::from_str("settle = '1.5m'\nboot-method = 'systemd-boot'").unwrap();
        let again: MachineOptions =
            serde_json::from_str(&serde_json::to_string(&options).unwrap()).unwrap();
        assert_eq!((again.settle(), again), (Duration::from_secs(90), options));
        for length in [Duration::from_millis(1140), Duration::new(366 * 86_400 - 1, 999_999_999)] {
            assert_eq!(Wait::try_from(String::from(Wait(length))).unwrap(), Wait(length));
        }
    }
}
