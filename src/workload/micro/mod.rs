//! Microbenchmarks. Each file holds one family of probes with their entries in the registry, and
//! `kit/` holds what they share.

mod counters;
mod kernel;
mod kit;
mod moved;
mod primitives;
mod suites;
mod syscalls;
mod working_set;

pub use kit::cpus::{allowed_cpus, pin};
pub use kit::cycles::clock;
pub use moved::{PROGRAM, SWITCH};
pub use suites::SUITES;

use super::{Args, Entry};

pub fn entries() -> impl Iterator<Item = &'static Entry> {
    let rest = [working_set::ENTRIES, primitives::ENTRIES, counters::ENTRIES];
    [syscalls::ENTRIES].into_iter().chain(kernel::FAMILIES).chain(rest).flatten()
}

/// Whether a guest needs the host's programs or its kernel's modules to run this probe.
pub fn needs_host_root(name: &str, args: &Args) -> bool {
    name == "counters" && args.optional("source") == Some("msr")
}
