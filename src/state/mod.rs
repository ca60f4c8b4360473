//! What a machine is doing about CPU vulnerabilities.

mod model;
mod thread;

pub use model::{Cpu, State};
pub use thread::ThreadState;

/// What reading the state back showed about a request.
#[derive(Debug, Clone, PartialEq)]
pub enum Finding {
    /// Everything that was asked for can be seen.
    Holds,
    /// Nothing contradicts the request, but part of it cannot be seen.
    Unseen(String),
    /// The state is not the one asked for.
    Contradicted(String),
}
