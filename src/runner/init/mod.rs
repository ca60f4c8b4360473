//! spectax as the first process of a guest.

#[cfg(linux)]
mod first;
pub mod share;

#[cfg(linux)]
pub use first::{is_init, run};
