//! Where the measuring happens, and how guests are run.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::base::error::{unknown_name, usage};
use crate::workload::Spec;

/// What planning has to know about a place to run. `target/mod.rs` names the code that runs it.
#[derive(Debug, PartialEq)]
pub struct Place {
    pub name: &'static str,
    pub boots: Boots,
    /// True if the machine is a guest that spectax creates and throws away.
    pub is_guest: bool,
    /// True if the place is written as `NAME://[USER@]HOST[:PORT]`.
    pub is_remote: bool,
}

/// When a place boots its machine.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Boots {
    Never,
    /// Only if some configuration has a kernel or kernel parameters.
    IfNeeded,
    Always,
}

/// The places that `--on` accepts. The first is the default.
pub static PLACES: &[Place] = &[
    Place { name: "local", boots: Boots::Never, is_guest: false, is_remote: false },
    Place { name: "vm", boots: Boots::Always, is_guest: true, is_remote: false },
    Place { name: "reboot", boots: Boots::Always, is_guest: false, is_remote: false },
    Place { name: "ssh", boots: Boots::IfNeeded, is_guest: false, is_remote: true },
];

/// The value of `--on`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredOn", into = "StoredOn")]
pub struct On {
    pub place: &'static Place,
    /// The machine's address, which is set if and only if the place is remote.
    pub address: Option<Address>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub user: Option<String>,
    pub host: String,
    pub port: Option<u16>,
}

impl Default for On {
    fn default() -> Self {
        Self { place: &PLACES[0], address: None }
    }
}

impl On {
    pub fn parse(text: &str) -> Result<Self> {
        let (name, address) =
            text.split_once("://").map_or((text, None), |(name, rest)| (name, Some(rest)));
        let place = find(name, address.is_some())?;
        let malformed =
            || usage(format!("`{text}` is not of the form {name}://[USER@]HOST[:PORT]"));
        let parse =
            |address: &str| parse_address(address.trim_end_matches('/')).ok_or_else(malformed);
        Ok(Self { place, address: address.map(parse).transpose()? })
    }

    /// Whether the place is this machine in its present boot.
    pub fn is_local(&self) -> bool {
        *self == Self::default()
    }
}

fn find(name: &str, is_remote: bool) -> Result<&'static Place> {
    let usual = |name, is_remote| format!("{name}{}", if is_remote { "://HOST" } else { "" });
    PLACES.iter().find(|place| (place.name, place.is_remote) == (name, is_remote)).ok_or_else(
        || {
            let known: Vec<_> =
                PLACES.iter().map(|place| usual(place.name, place.is_remote)).collect();
            unknown_name("place", &usual(name, is_remote), known.iter().map(String::as_str))
        },
    )
}

/// [`On`] as result files store it, such as `"vm"` or `{"ssh": {"host": ...}}`.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredOn {
    Name(String),
    Remote(BTreeMap<String, Address>),
}

impl TryFrom<StoredOn> for On {
    type Error = anyhow::Error;

    fn try_from(stored: StoredOn) -> Result<Self> {
        let (name, address) = match stored {
            StoredOn::Name(name) => (Some(name), None),
            StoredOn::Remote(mut one) => one.pop_first().unzip(),
        };
        Ok(Self { place: find(&name.unwrap_or_default(), address.is_some())?, address })
    }
}

impl From<On> for StoredOn {
    fn from(On { place, address }: On) -> Self {
        let name = || place.name.to_owned();
        address.map_or(Self::Name(name()), |address| Self::Remote([(name(), address)].into()))
    }
}

fn parse_address(address: &str) -> Option<Address> {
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
    (sound(host, ":%") && user.is_none_or(|user| sound(user, "@"))).then(|| Address {
        user: user.map(str::to_owned),
        host: host.to_owned(),
        port,
    })
}

impl fmt::Display for On {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.place.name)?;
        let Some(Address { user, host, port }) = &self.address else { return Ok(()) };
        let user = user.as_ref().map_or(String::new(), |user| format!("{user}@"));
        let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
        write!(f, "://{user}{host}{}", port.map_or(String::new(), |port| format!(":{port}")))
    }
}

/// How guests are run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Guests")]
pub struct GuestOptions {
    /// The kernel image that guests boot [default: the running kernel's]
    #[arg(long, value_name = "FILE")]
    #[arg(hide_short_help = true)]
    pub kernel: Option<PathBuf>,
    /// How guests are run. `kvm` uses the real CPU. `tcg` emulates one, so its timings are not real
    /// costs [default: kvm]
    #[arg(long, value_enum)]
    #[arg(hide_short_help = true)]
    pub accel: Option<Accel>,
    /// QEMU's CPU model [default: host under kvm, max under tcg]
    #[arg(long, value_name = "MODEL")]
    #[arg(hide_short_help = true)]
    pub cpu: Option<String>,
    /// The number of CPUs in a guest [default: 1, or 2 for a server and its client]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=255))]
    #[arg(hide_short_help = true)]
    pub vcpus: Option<u32>,
    /// The guest's memory [default: 512M, or 2G when it runs programs]
    #[arg(long, value_name = "SIZE", value_parser = crate::base::units::parse_size)]
    #[arg(hide_short_help = true)]
    pub memory: Option<u64>,
}

impl GuestOptions {
    pub fn cpus(&self, workloads: &[Spec]) -> u32 {
        // A client that shares its server's CPU pays for a switch of tasks with every request.
        self.vcpus.unwrap_or(if workloads.iter().any(Spec::has_server) { 2 } else { 1 })
    }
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

    #[test]
    fn places_are_stored_as_in_version_1_files() {
        let remote = r#"{"ssh":{"user":null,"host":"db1","port":22}}"#;
        for (text, stored) in [("vm", r#""vm""#), ("ssh://db1:22", remote)] {
            let on = On::parse(text).unwrap();
            assert_eq!(serde_json::to_string(&on).unwrap(), stored);
            assert_eq!(serde_json::from_str::<On>(stored).unwrap(), on);
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::base::testing::seeded(1000))]

        #[test]
        fn an_address_is_refused_or_reads_back_and_holds_no_option(
            text in r"ssh://([-aé@ ]{0,2}@)?(\[[-a:%]{0,3}\]|[-aé;.]{0,3})(:[0-9]{0,6})?/?",
        ) {
            if let Ok(on) = On::parse(&text) {
                let Some(Address { user, host, .. }) = &on.address else { panic!("{on}") };
                let unfit = |word: &String| word.starts_with('-') || word.contains([' ', ';']);
                assert!(!user.iter().chain([host]).any(unfit));
                assert_eq!(On::parse(&on.to_string()).unwrap(), on);
            }
        }
    }
}
