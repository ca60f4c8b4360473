//! The verbs that spectax runs for itself. They skip the argument parser, to start sooner.

use std::hint::black_box;

use anyhow::{Context as _, Result};

use super::manual;
use crate::base::{interrupt, reaper};
use crate::estimate::calibrate;
use crate::launch::{cleanup, supervisor};
use crate::plan::{self, WorkloadRequest};
use crate::rpc::Server;
use crate::runner::{self, LocalRunner, inspect, probe};
use crate::target::{host, vm};
use crate::workload::{Context, micro};

/// `None` when the command line is a user's.
pub fn run() -> Option<Result<()>> {
    #[cfg(target_os = "linux")]
    if runner::init::is_init() {
        return Some(runner::init::run());
    }
    let mut words = super::arguments().into_iter();
    let verb = words.next().filter(|verb| verb.starts_with("__"))?;
    let args: Vec<String> = words.collect();
    Some(match (verb.as_str(), args.as_slice()) {
        ("__nothing", _) => Ok(()),
        (probe::VERB, _) => probe::serve(),
        (probe::LAUNCH_VERB, _) => probe::launch(),
        (calibrate::VERB, _) => calibrate::serve(),
        (inspect::VERB, _) => inspect::serve(),
        (supervisor::VERB, [status, user, argv @ ..]) => supervisor::serve(status, user, argv),
        (reaper::VERB, _) => cleanup::serve(),
        (runner::VERB, _) => serve_runner(args.iter().any(|arg| arg == "--yes")),
        (vm::VERB, [order, ..]) => interrupt::install().and_then(|()| vm::relay(order)),
        (host::VERB, [role]) => host::serve(role),
        ("__count", [workload, count]) => count_operations(workload, count),
        (manual::VERB, [share]) => manual::write(share.as_ref()),
        _ => return None,
    })
}

/// Signals keep their default action here, since the reaper cleans up and nothing is recorded.
fn serve_runner(consent: bool) -> Result<()> {
    runner::serve(Server::on_stdio()?, &mut LocalRunner::new(consent))
}

/// Runs a probe's operation exactly `count` times, so that a tracer can count what it really does.
fn count_operations(workload: &str, count: &str) -> Result<()> {
    let specs = plan::expand(&[WorkloadRequest::parse(workload)?], &Vec::new(), &[])?;
    let allowed_cpus = micro::allowed_cpus();
    let timeout = std::time::Duration::from_secs(600);
    let context =
        Context { cpu: allowed_cpus.last().copied(), allowed_cpus, timeout, ..Context::default() };
    black_box(probe::open(specs.first().context("no workload")?, &context)?.run(count.parse()?)?);
    Ok(())
}
