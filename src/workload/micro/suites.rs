//! The named groups of probes.

use crate::workload::Suite;

pub const SUITES: &[Suite] = &[Suite {
    name: "quick",
    summary: "A system call, a pipe and a context switch",
    members: |_| ["placebo", "getppid", "pipe-stream", "pipe-pingpong"].map(String::from).into(),
}];
