//! Counts what a running workload asks of the kernel, and changes nothing about it.

mod ledger;
#[cfg(target_os = "linux")]
mod perf;
#[cfg(not(target_os = "linux"))]
#[path = "no_perf.rs"]
mod perf;
mod watch;
mod windows;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

pub use watch::{Subject, watch};

/// Totals over the time watched. `None` could not be counted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
pub struct Activity {
    pub seconds: f64,
    /// User and system time, less what counting the system calls added.
    pub cpu_seconds: f64,
    /// The part of that spent in the kernel.
    pub kernel_seconds: Option<f64>,
    pub syscalls: Option<u64>,
    /// The share of the CPU time in which they were counted. Below 1, they are scaled up from it.
    pub counted_share: f64,
    pub context_switches: Option<u64>,
    pub page_faults: Option<u64>,
    /// For a process, the machine's interrupts in proportion to its share of the busy CPU time.
    pub interrupts: Option<u64>,
    /// Calls of the `read` and `write` families: a floor under `syscalls` that needs no privilege.
    pub reads_and_writes: Option<u64>,
    /// The resident memory of the largest process, which bounds its working set.
    pub resident_bytes: Option<u64>,
    /// From a sample, most frequent first.
    #[serde(skip)]
    pub calls: Vec<Call>,
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Call {
    pub name: String,
    /// Of all system calls.
    pub share: f64,
}

/// What perf events counted.
#[derive(Debug, Clone, Default)]
struct Counted {
    syscalls: Option<u64>,
    context_switches: Option<u64>,
    page_faults: Option<u64>,
    cpu_seconds: Option<f64>,
    /// What being counted adds to one system call.
    seconds_per_call: f64,
    /// How often each system call came up in the sample.
    samples: BTreeMap<String, u64>,
    /// What is missing, and what would supply it.
    notes: Vec<String>,
}

/// Whose events are counted.
#[derive(Debug, Clone, Copy)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only perf events attach"))]
enum Attach<'a> {
    /// Programs that the calling thread starts from now on.
    Children,
    /// These threads, and all that they start.
    Threads(&'a [u32]),
    Machine,
}
