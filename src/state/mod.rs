//! What a machine is doing about CPU vulnerabilities.

pub mod catalog;
pub mod cgroup;
pub mod cmdline;
#[cfg(linux)]
pub mod code;
mod compare;
pub mod conntrack;
mod container_names;
mod cover;
mod cpuinfo;
#[cfg(linux)]
pub mod devices;
mod dump;
mod environment;
mod guest;
mod inferred;
pub mod kernel_files;
pub mod kvm;
mod meaning;
mod mechanism_set;
pub mod memory;
pub mod microarchitecture;
mod model;
mod observe;
mod overrides;
pub mod pods;
mod predict;
pub mod process;
pub mod quota;
mod release;
#[cfg(test)]
pub mod samples;
mod speed;
mod stat;
pub mod syscall_path;
pub mod system;
#[cfg(test)]
mod tests;
mod thread;
#[cfg(linux)]
pub mod tracepoint;
pub mod usage;
mod verify;
mod wording;

pub use catalog::{Paid, Protection, is_mitigation_param, mechanism};
pub use cover::Exposure;
#[cfg(test)]
pub use dump::parse_dump;
pub use dump::{read_dump, text_of_folder};
pub use environment::container;
pub use kernel_files::KernelFiles;
pub use mechanism_set::MechanismSet;
pub use model::{Cpu, State};
pub use overrides::overrides;
pub use predict::server_cpus;
pub use release::kernel_version;
pub use speed::SpeedChange;
#[cfg(linux)]
pub use system::online_cpus;
pub use thread::ThreadState;
pub use verify::{protection_lost, unknown_parameter, verify_boot};

/// Whether a requested setting took effect, as shown by reading the state back.
#[derive(Debug, Clone, PartialEq)]
pub enum Finding {
    /// Everything that was asked for can be seen.
    Holds,
    /// Nothing contradicts the request, but part of it cannot be seen.
    Unseen(String),
    /// The state is not the one that was asked for.
    Contradicted(String),
}
