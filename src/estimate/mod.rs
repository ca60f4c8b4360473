//! What mitigations take from a workload, with no reboot: a profile of its kernel work, times what
//! each mitigation adds to each event.
//!
//! | Step | Where |
//! |---|---|
//! | Count what the workload asks of the kernel | `watch/`, `examples.rs` and `branches.rs` |
//! | Find what each event costs | `calibrate/`, `published/` and `cost_file.rs` |
//! | Multiply the two | `model/` |
//! | Find who pays, and what would change it | `payers.rs`, `what_if.rs`, `machines.rs` and `advice.rs` |
//! | Put the answer together | `work.rs` takes the first two steps, and `question.rs` the others |

mod advice;
mod answer;
mod branches;
pub mod calibrate;
pub mod change;
mod cost_file;
mod examples;
pub mod exposure;
#[cfg(linux)]
mod instructions;
mod machines;
mod model;
pub mod next;
mod payers;
mod placed;
mod price;
mod priced;
mod profile;
mod published;
mod question;
mod range;
mod setting;
mod symbols;
#[cfg(test)]
mod tests;
mod watch;
mod what_if;
mod work;

pub use advice::Advice;
pub use answer::{Answer, Estimation, Overview, Workload};
pub use cost_file::CostFile;
pub use examples::PURE_COMPUTE;
pub use machines::MachineCost;
pub use model::EmptyCall;
pub use payers::{CallCost, CallerCost, Group};
pub use priced::{Priced, Share};
pub use profile::Profile;
pub use question::Question;
pub use range::Range;
pub use setting::{Options, Setting};
pub use symbols::{SavedProfile, SymbolShares};
pub use watch::{By, Request, Subject};
pub use what_if::Outcome;
pub use work::Work;
