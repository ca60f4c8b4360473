//! Counts what a running workload asks of the kernel.
