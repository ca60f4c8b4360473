//! The hidden verbs that spectax runs for itself. They skip the argument parser, so that they start
//! sooner.

use anyhow::Result;

use super::manual;
use crate::base::{interrupt, reaper};
use crate::estimate::calibrate;
use crate::launch::{cleanup, supervisor};
use crate::rpc::Server;
use crate::runner::{self, LocalRunner, inspect, probe};
use crate::target::{host, vm};

/// Runs the hidden verb on the command line, or returns `None` if there is none.
pub fn run() -> Option<Result<()>> {
    #[cfg(linux)]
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
        (manual::VERB, [share]) => manual::write(share.as_ref()),
        _ => return None,
    })
}

/// Serves as a runner. Signals keep their default action, since the reaper cleans up and a runner
/// records nothing.
fn serve_runner(consent: bool) -> Result<()> {
    runner::serve(Server::on_stdio()?, &mut LocalRunner::new(consent))
}
