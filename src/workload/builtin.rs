//! The definition of a built-in workload or suite, from which `spectax list` also comes.

use anyhow::Result;

use super::{App, Args, Context, Param, Probe};

#[derive(Debug)]
pub struct Builtin {
    pub name: &'static str,
    /// One line that says what the workload measures.
    pub summary: &'static str,
    /// The ids of the mechanisms that slow the workload.
    pub moved_by: &'static [&'static str],
    pub params: &'static [Param],
    /// Refuses bad parameters before anything runs. It may not assume that this is the machine
    /// where the workload will run.
    pub check: fn(&Args) -> Result<()>,
    pub kind: Kind,
}

pub type OpenProbe = fn(&Args, &Context) -> Result<Box<dyn Probe>>;

/// A microbenchmark whose parameters need no check beyond their types.
pub const fn probe(
    name: &'static str,
    summary: &'static str,
    moved_by: &'static [&'static str],
    params: &'static [Param],
    open: OpenProbe,
) -> Builtin {
    Builtin { name, summary, moved_by, params, check: |_| Ok(()), kind: Kind::Probe(open) }
}

/// The kind of a built-in workload, with the function that opens it. Opening fails with
/// `Unavailable` if this machine cannot run the workload.
#[derive(Debug)]
pub enum Kind {
    Probe(OpenProbe),
    App {
        open: fn(&Args, &Context) -> Result<Box<dyn App>>,
        /// About how many seconds one trial takes, for `--dry-run` and default budgets.
        seconds: fn(&Args) -> f64,
    },
}

#[derive(Debug)]
pub struct Suite {
    pub name: &'static str,
    pub summary: &'static str,
    /// Returns the suite's workloads as a user would type them, given the ids of the active
    /// mechanisms.
    pub members: fn(active: &[&str]) -> Vec<String>,
}
