//! PostgreSQL under pgbench.

pub mod output;
