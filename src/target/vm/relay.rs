//! Boots a guest on a remote or rebooted host, and relays the controller's calls to it.

use anyhow::{Context, Result};

use super::{GuestSpec, VmTarget};
use crate::plan::{Boot, Plan};
use crate::rpc::Server;

/// The hidden subcommand that runs [`relay`].
pub const VERB: &str = "__guest";

/// The arguments that make spectax boot a guest for `boot`, and serve its runner on standard input
/// and output.
pub fn relay_args(plan: &Plan, boot: &Boot) -> Result<[String; 2]> {
    Ok([VERB.to_owned(), serde_json::to_string(&(GuestSpec::of(plan), boot))?])
}

pub fn relay(argument: &str) -> Result<()> {
    let (spec, boot) =
        serde_json::from_str(argument).context("the guest's description is damaged")?;
    let (mut target, server) = (VmTarget::new(spec, &[&boot])?, Server::on_stdio()?);
    let mut guest = server.with_heartbeats(|| target.boot(&boot))?;
    crate::runner::serve(server, &mut guest)
}
