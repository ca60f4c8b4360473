//! The facts about a machine on which the prices in the entries depend.

use crate::state::State;
use crate::state::microarchitecture::{Arch, Vendor, vendor};

pub fn is_amd(state: &State) -> bool {
    vendor(state) == Some(Vendor::Amd)
}

pub fn is_arm(state: &State) -> bool {
    state.family() == Some(Arch::Arm64)
}

pub fn runs(state: &State, mechanism: &str) -> bool {
    state.active_for(true).contains(&mechanism)
}

pub fn lacks_pcid(state: &State) -> bool {
    !is_arm(state) && state.flag("pcid") == Some(false)
}

/// False where a retpoline or a fence already keeps the kernel's indirect calls from being
/// predicted, so that nothing else can slow them further.
pub fn predicts_calls(state: &State) -> bool {
    !runs(state, "retpoline") && !runs(state, "lfence")
}

/// MDS and TAA clear the buffers for every guest. MMIO Stale Data alone clears them only for
/// a guest that has been given a device.
pub fn clears_buffers_for_every_guest(state: &State) -> bool {
    runs(state, "verw") && !state.may_lack_verw_microcode()
}
