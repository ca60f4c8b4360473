//! Microbenchmarks. Each file holds one family of probes, with their entries in the registry.

mod cpus;
mod cycles;
mod pair;
mod partner;
mod pipes;
mod repeat;
mod suites;
mod syscalls;

pub use cpus::{allowed_cpus, pin};
pub use cycles::clock;
pub use suites::SUITES;

use super::{Args, Entry};

pub fn entries() -> impl Iterator<Item = &'static Entry> {
    [syscalls::ENTRIES, pipes::ENTRIES].into_iter().flatten()
}

/// Whether a guest needs the host's programs or its kernel's modules to run this probe.
pub fn needs_host_root(name: &str, args: &Args) -> bool {
    name == "counters" && args.optional("source") == Some("msr")
}
