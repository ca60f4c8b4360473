//! What the applications have in common: programs, disks, servers and their clients.

pub mod account;
pub mod disk;
pub mod generator;
pub mod load;
pub mod server;
pub mod shell;
pub mod tree;

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::base::error::unavailable;
use crate::launch::Launcher;
use crate::workload::{Args, Param, ProcessConfig, Type, param};

/// The parameter `interleave`. It has no default value, so that a plan still equals the one that an
/// earlier release stored in its result file.
pub const INTERLEAVE: Param = param(
    "interleave",
    Type::Flag,
    "",
    "Interleave the configurations' trials in time slices (on, where that is valid)",
);

/// Finds a program, also in the `sbin` folders that an ordinary user's PATH leaves out.
pub fn program(name: &str, package: &str) -> Result<PathBuf> {
    which::which(name)
        .or_else(|_| which::which_in(name, Some("/usr/local/sbin:/usr/sbin:/sbin"), "/"))
        .map_err(|_| unavailable(format!("`{name}` is missing: install the package {package}")))
}

/// The first line that `command` prints, which is how programs give their version.
pub fn first_line(command: Command) -> String {
    let mut first = None;
    let mut keep = |_, line: &[u8]| {
        first.get_or_insert_with(|| String::from_utf8_lossy(line).trim().to_owned());
    };
    // Some programs print their version and then fail.
    let _ = Launcher::default().run(command, Duration::from_secs(60), Some(&mut keep));
    first.unwrap_or_else(|| "unknown".into())
}

/// The CPUs that this process may use.
pub fn cpus() -> u64 {
    std::thread::available_parallelism().map_or(1, |count| count.get() as u64)
}

/// A length of time for a load generator that counts in whole seconds, rounded up.
pub fn whole_seconds(args: &Args, name: &str) -> Result<u64> {
    Ok(args.duration(name)?.as_secs_f64().ceil() as u64)
}

/// A warning if `process` changes the compiler of a workload that compiles nothing.
pub fn unused_compiler(process: &ProcessConfig, workload: &str) -> Option<String> {
    (process.cc.is_some() || process.cflags.is_some()).then(|| {
        format!("`cc` and `cflags` change nothing in {workload}, which is not built from source.")
    })
}

/// `CC` and `CFLAGS`, where `process` sets them.
pub fn compiler_variables(process: &ProcessConfig) -> impl Iterator<Item = (&'static str, &str)> {
    [("CC", &process.cc), ("CFLAGS", &process.cflags)]
        .into_iter()
        .filter_map(|(name, value)| Some((name, value.as_deref()?)))
}
