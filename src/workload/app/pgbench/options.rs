//! The parameters of `pgbench`, and what they mean.

use anyhow::Result;

use super::cluster::BYTES_PER_SCALE;
use crate::base::error::usage;
use crate::base::units;
use crate::workload::app::support::{INTERLEAVE, disk, load};
use crate::workload::{Args, Param, Type, param};

const LARGEST_SCALE: u64 = 10_000_000;

/// Settings that would open the server to others, or point it at somebody's own files.
const RESERVED: [&str; 10] = [
    "listen_addresses",
    "port",
    "unix_socket_directories",
    "data_directory",
    "config_file",
    "hba_file",
    "ident_file",
    "external_pid_file",
    "logging_collector",
    "stats_temp_directory",
];

pub const PARAMS: &[Param] = &[
    param(
        "mode",
        Type::Choice(&["read", "read-write", "write"]),
        "read",
        "The script: select-only, TPC-B-like or simple-update",
    ),
    param("script", Type::Text, "", "Your own pgbench script, in place of `mode`"),
    param(
        "init",
        Type::Text,
        "",
        "An SQL file that psql runs once, after pgbench's tables are loaded",
    ),
    param(
        "rate",
        Type::Count(1, 10_000_000),
        "",
        "Transactions a second to offer; the main metric is then p99",
    ),
    param("scale", Type::Word, "5", "Units of 15 MiB, or a share of memory such as 400%"),
    param("clients", Type::Count(1, 10_000), "4", "Connections"),
    param("threads", Type::Count(1, 1024), "", "Threads of pgbench (one a client, up to the CPUs)"),
    load::DURATION,
    param("warmup", Type::Duration, "", "An untimed load before each trial"),
    param(
        "protocol",
        Type::Choice(&["simple", "extended", "prepared"]),
        "simple",
        "How queries are sent",
    ),
    param("settings", Type::Text, "", "Server settings: shared_buffers=4GB jit=off"),
    param("vacuum-full", Type::Flag, "off", "Reset with VACUUM FULL, and not with a fresh copy"),
    param("drop-caches", Type::Flag, "off", "Empty the page cache first (needs root and --yes)"),
    load::APPLY,
    INTERLEAVE,
    disk::DIR,
    param("bindir", Type::Text, "", "The folder of PostgreSQL's programs"),
];

/// The scale on a machine with `memory` bytes.
pub fn scale(args: &Args, memory: u64) -> Result<u64> {
    let text = args.text("scale")?;
    let scale = match text.ends_with('%') {
        true => units::parse_percent(text)
            .ok()
            .map(|share| (share * memory as f64 / BYTES_PER_SCALE as f64).ceil() as u64),
        false => args.count("scale").ok(),
    };
    scale.filter(|scale| (1..=LARGEST_SCALE).contains(scale)).ok_or_else(|| {
        usage(format!(
            "scale: `{text}` is neither a number from 1 to {LARGEST_SCALE} nor a share of memory \
             such as 400%"
        ))
    })
}

/// The content of the SQL file that the parameter `name` gives, if it is set.
pub fn sql(args: &Args, name: &str) -> Result<Option<Vec<u8>>> {
    let read = |path| {
        std::fs::read(path).map_err(|error| usage(format!("{name}: cannot read {path}: {error}")))
    };
    args.optional(name).map(read).transpose()
}

/// The user's server settings, each as `name=value`.
pub fn settings(args: &Args) -> Result<Vec<String>> {
    // A semicolon separates two settings, unless it is quoted.
    let quoted_or_semicolon = regex::Regex::new(r#"(?s)('[^']*'|"(?:\\.|[^"\\])*"|\\.)|;"#)?;
    let text = quoted_or_semicolon
        .replace_all(args.optional("settings").unwrap_or_default(), |found: &regex::Captures| {
            found.get(1).map_or(" ", |quoted| quoted.as_str()).to_owned()
        });
    let words = shlex::split(&text).ok_or_else(|| usage("settings: a quote is not closed"))?;
    for word in &words {
        let Some((name, _)) = word.split_once('=').filter(|(name, _)| !name.is_empty()) else {
            return Err(usage(format!("settings: `{word}` is not NAME=VALUE, with no spaces")));
        };
        if RESERVED.contains(&name.to_lowercase().replace('-', "_").as_str()) {
            return Err(usage(format!(
                "settings: spectax sets `{name}` itself, to keep the cluster private"
            )));
        }
    }
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn args(name: &str, value: &str) -> Args {
        Args::new(PARAMS, &[(name.to_owned(), value.to_owned())].into())
    }

    #[test]
    fn a_scale_may_be_a_share_of_memory() {
        let of = |text| scale(&args("scale", text), 15 << 30).ok();
        assert_eq!([of("9000"), of("50%"), of("400%")], [Some(9000), Some(512), Some(4096)]);
        assert_eq!([of("0"), of("0%"), of("big"), of("1e99%")], [None; 4]);
    }

    #[test]
    fn settings_cannot_open_the_server() {
        let of = |text| settings(&args("settings", text)).ok();
        assert_eq!(of("jit=off; search_path='a, b'").unwrap(), ["jit=off", "search_path=a, b"]);
        assert_eq!(of(r#"a='x; y';b="\";";c=\;"#).unwrap(), ["a=x; y", "b=\";", "c=;"]);
        for text in ["Listen-Addresses=*", "data_directory=/srv", "jit = off", "a='"] {
            assert_eq!(of(text), None, "{text}");
        }
    }
}
