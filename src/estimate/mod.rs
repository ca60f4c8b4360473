//! What mitigations take from a workload, with no reboot: a profile of its kernel work, times what
//! each mitigation adds to each event.
//!
//! `watch/` and `examples.rs` make profiles, and `events.rs` finds the entries, returns and indirect
//! calls in one. `costs.rs` takes each mitigation's cost from `cost_file.rs`, `timing/` or
//! `published.rs`. `bill.rs` multiplies the two, and `result.rs` is what gets printed.
//! `work.rs` takes those steps in turn.

mod bill;
mod branches;
mod cost_file;
mod costs;
mod events;
mod examples;
pub mod exposure;
#[cfg(target_os = "linux")]
mod instructions;
mod microarchitecture;
pub mod next;
mod price;
mod profile;
mod published;
mod range;
mod result;
mod setting;
mod shares;
mod symbols;
#[cfg(test)]
mod tests;
mod timing;
mod watch;
mod work;

pub use cost_file::CostFile;
pub use profile::Profile;
pub use range::Range;
pub use result::{Answer, Estimation, Group, Overview};
pub use setting::Setting;
pub use shares::{Priced, Share};
pub use symbols::{SavedProfile, SymbolShares};
pub use watch::{By, Request, Subject};
pub use work::Work;
