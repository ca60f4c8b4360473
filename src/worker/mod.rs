//! The same binary where the measuring happens: here, as a guest's init, or on a remote host.

pub mod agent;
mod bench;
mod channel;
pub mod init;
pub mod inspect;
mod noise;
mod portable;
pub mod probe;
pub mod protocol;
mod remote;
mod slices;

use anyhow::{Result, bail};

pub use bench::Bench;
pub use channel::{Channel, Silence};
pub use portable::portable;
use protocol::{Reply, Request};
pub use remote::Remote;

use crate::state::State;

/// A running machine that takes trials. An error means that the machine is lost; a trial that
/// fails is part of the reply.
pub trait Site {
    fn call(&mut self, request: Request) -> Result<Reply>;
}

pub fn observe(site: &mut dyn Site) -> Result<State> {
    match site.call(Request::Observe)? {
        Reply::State(state) => Ok(*state),
        _ => bail!(protocol::OUT_OF_STEP),
    }
}
