//! The catalog's entries, in one file for each family, and the names and constants that they share.

mod branches;
mod conditions;
mod others;
mod sampling;
mod spectre;

pub use super::choices::*;
pub use super::cpus::*;
use super::pricing::{FUNCTIONS_AFTER_A_SWITCH, Figure, IN_GUEST_CODE, Per, pays};
pub use super::schema::Expect::{
    Field, Forced, ForcedSsbd, NoFlag, Off, Offers, Pti, Says, SmtOff, Switch,
};
pub use super::schema::Paid::{
    ContextSwitch, KernelCode, KernelEntry, OnRequest, UserCode, VmExit,
};
pub use super::schema::*;
use crate::state::State;
use Level::{Attempted, Full};
use conditions::*;

pub const ALL: &[&[Vulnerability]] =
    &[spectre::ENTRIES, sampling::ENTRIES, branches::ENTRIES, others::ENTRIES];

const V2: &str = "spectre_v2";
const ITS: &str = "indirect_target_selection";
const VULNERABLE: &str = "Vulnerable";
/// The choice that most mitigations start with.
const OFF: Choice = asked("off", VULNERABLE);
const OTHER_ARCHITECTURE: &str = "spectax switches only those of x86-64 and arm64";
