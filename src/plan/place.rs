//! Where the measuring happens, and how guests are run.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::base::error::{unknown_name, usage};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum On {
    #[default]
    Local,
    Vm,
    Reboot,
    Ssh {
        user: Option<String>,
        host: String,
        port: Option<u16>,
    },
}

impl On {
    pub fn parse(text: &str) -> Result<Self> {
        match text {
            "local" => Ok(Self::Local),
            "vm" => Ok(Self::Vm),
            "reboot" => Ok(Self::Reboot),
            _ => match text.strip_prefix("ssh://") {
                Some(address) => parse_ssh(address.trim_end_matches('/')).ok_or_else(|| {
                    usage(format!("`{text}` is not of the form ssh://[USER@]HOST[:PORT]"))
                }),
                None => Err(unknown_name("place", text, ["local", "vm", "reboot", "ssh://HOST"])),
            },
        }
    }
}

impl std::str::FromStr for On {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

fn parse_ssh(address: &str) -> Option<On> {
    let (user, rest) =
        address.rsplit_once('@').map_or((None, address), |(user, rest)| (Some(user), rest));
    let (host, port) = match rest.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?,
        None => rest.split_at(rest.find(':').unwrap_or(rest.len())),
    };
    let port = if port.is_empty() {
        None
    } else {
        Some(port.strip_prefix(':')?.parse().ok().filter(|&port| port > 0)?)
    };
    // A leading dash would reach ssh as an option.
    let sound = |word: &str, more: &str| {
        !word.is_empty()
            && !word.starts_with('-')
            && word.chars().all(|c| c.is_alphanumeric() || "._-".contains(c) || more.contains(c))
    };
    (sound(host, ":%") && user.is_none_or(|user| sound(user, "@"))).then(|| On::Ssh {
        user: user.map(str::to_owned),
        host: host.to_owned(),
        port,
    })
}

impl fmt::Display for On {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => f.write_str("local"),
            Self::Vm => f.write_str("vm"),
            Self::Reboot => f.write_str("reboot"),
            Self::Ssh { user, host, port } => {
                let user = user.as_ref().map_or(String::new(), |user| format!("{user}@"));
                let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
                write!(
                    f,
                    "ssh://{user}{host}{}",
                    port.map_or(String::new(), |port| format!(":{port}"))
                )
            }
        }
    }
}

/// How guests are run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Guests")]
pub struct GuestOptions {
    /// The kernel image to boot [default: the running kernel's]
    #[arg(long, value_name = "FILE")]
    pub kernel: Option<PathBuf>,
    /// kvm runs guests on the real CPU; tcg emulates one, which shows no real costs [default: kvm]
    #[arg(long, value_enum)]
    pub accel: Option<Accel>,
    /// QEMU's CPU model [default: host under kvm, max under tcg]
    #[arg(long, value_name = "MODEL")]
    pub cpu: Option<String>,
    /// The guest's CPUs [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=255))]
    pub vcpus: Option<u32>,
    /// The guest's memory [default: 512M, or 2G when it runs programs]
    #[arg(long, value_name = "SIZE", value_parser = crate::base::units::parse_size)]
    pub memory: Option<u64>,
}

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Accel {
    #[default]
    Kvm,
    Tcg,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_come_back_as_typed_and_options_are_refused() {
        for text in ["ssh://db1", "ssh://me@db1.example:2222", "ssh://[::1]:22"] {
            assert_eq!(On::parse(text).unwrap().to_string(), text);
        }
        for text in [
            "ssh://",
            "ssh://-oProxyCommand=x",
            "ssh://-l@h",
            "ssh://h:0",
            "ssh://u:secret@h",
            "db1",
        ] {
            assert!(On::parse(text).is_err(), "{text}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::base::testing::seeded(1000))]

        #[test]
        fn an_address_is_refused_or_reads_back_and_holds_no_option(
            text in r"ssh://([-aé@ ]{0,2}@)?(\[[-a:%]{0,3}\]|[-aé;.]{0,3})(:[0-9]{0,6})?/?",
        ) {
            if let Ok(on) = On::parse(&text) {
                let On::Ssh { user, host, .. } = &on else { panic!("{on}") };
                let unfit = |word: &String| word.starts_with('-') || word.contains([' ', ';']);
                assert!(!user.iter().chain([host]).any(unfit));
                assert_eq!(On::parse(&on.to_string()).unwrap(), on);
            }
        }
    }
}
