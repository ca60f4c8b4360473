//! The sequences for arm64.

use std::arch::is_aarch64_feature_detected;

use super::{Data, Loop, LoopPair};
use crate::state::State;

pub fn loops(name: &str) -> Option<LoopPair> {
    Some(match name {
        "index-mask" => LoopPair::new(masked_load, checked_load),
        "bhb-clear" => LoopPair::new(bhb_clear(), nothing),
        "store-forward" => LoopPair::new(late_store, early_store),
        "dsb-isb" => LoopPair::new(dsb_isb, nothing),
        "sb" => LoopPair::new(sb, nothing).needing("SB", is_aarch64_feature_detected!("sb")),
        "ssbb" => LoopPair::new(ssbb, nothing),
        _ => return None,
    })
}

/// Defines a `Loop`. `x2` points to the `Data`, `x0` counts down and `x1` is the tally. `x3` and
/// `x4` start as zero, and label 9 ends the loop.
macro_rules! sequence {
    ($(#[$doc:meta])* $name:ident: $($each:literal),*) => {
        $(#[$doc])*
        unsafe fn $name(count: u64, data: &mut Data) -> u32 {
            let tally;
            // SAFETY: every sequence writes only to `data` and to registers that a call may
            // change, and ends. The caller vouches for the instructions.
            unsafe {
                std::arch::asm!(
                    ".p2align 6", "2:", $($each,)* "add w1, w1, 1", "subs x0, x0, 1", "b.ne 2b", "9:",
                    in("x0") count, inout("x1") 0_u32 => tally, in("x2") data,
                    in("x3") 0_u64, in("x4") 0_u64, clobber_abi("C"), options(nostack),
                );
            }
            tally
        }
    };
}

sequence!(nothing:);
sequence!(dsb_isb: "dsb nsh", "isb");
sequence!(ssbb: "ssbb");

sequence! {
    /// SB is given by its encoding, which the assembler accepts whatever the target's features.
    sb: ".inst 0xd50330ff"
}

sequence! {
    /// Each load gives the next index, so whatever is done to the index lengthens the chain.
    checked_load: "cmp x3, 16", "b.hs 9f", "ldr w3, [x2, x3, lsl 2]"
}

sequence! {
    masked_load: "cmp x3, 16", "b.hs 9f", "cmp x3, 16", "sbc x5, xzr, xzr", "csdb",
    "and x3, x3, x5", "ldr w3, [x2, x3, lsl 2]"
}

/// Defines loops that each do a given number of iterations of two taken branches, and then a
/// barrier.
macro_rules! bhb_loops {
    ($($name:ident: $first:literal),*) => {
        $(sequence!($name: $first, "3: b 4f", "4: subs x5, x5, 1", "b.ne 3b", "dsb nsh", "isb");)*
    };
}

bhb_loops!(bhb_8: "mov x5, 8", bhb_11: "mov x5, 11", bhb_24: "mov x5, 24", bhb_32: "mov x5, 32",
    bhb_38: "mov x5, 38", bhb_132: "mov x5, 132");

/// The loop that clears the branch history, with as many iterations as Linux uses for this core.
fn bhb_clear() -> Loop {
    match State::observe().cpu.bhb_turns() {
        Some(8) => bhb_8,
        Some(11) => bhb_11,
        Some(24) => bhb_24,
        Some(38) => bhb_38,
        Some(132) => bhb_132,
        _ => bhb_32,
    }
}

sequence! {
    /// A zero is stored and loaded back. In between stands a store whose address comes late, from
    /// the last turn's load. A CPU that may not bypass that store has to do the turns in series.
    late_store: "add x5, x2, 64", "str w4, [x2]", "mul w3, w3, w3", "mul w3, w3, w3",
    "mul w3, w3, w3", "str w4, [x5, x3]", "ldr w3, [x2]"
}

sequence! {
    /// Like `late_store`, but the store's value comes late instead of its address, which delays no
    /// load.
    early_store: "add x5, x2, 64", "str w4, [x2]", "mul w3, w3, w3", "mul w3, w3, w3",
    "mul w3, w3, w3", "str w3, [x5, x4]", "ldr w3, [x2]"
}
