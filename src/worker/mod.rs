//! The same binary where the measuring happens: here, as a guest's init, or on a remote host.

pub mod protocol;

use anyhow::Result;

use protocol::{Reply, Request};

/// A running machine that takes trials.
pub trait Site {
    fn call(&mut self, request: Request) -> Result<Reply>;
}
