//! The features of a CPU that a kernel's choices depend on, and how a dump gives them away.

use crate::state::State;

#[derive(Debug)]
pub struct Feature {
    /// Its name among the flags or bugs of `/proc/cpuinfo`, or in the kernel's source.
    pub name: &'static str,
    /// Completes the words "it is not known whether".
    pub question: &'static str,
    /// True if `/proc/cpuinfo` has it among the flags whenever the CPU has it.
    pub is_flag: bool,
    /// What the rest of a state says about it.
    pub seen: fn(&State) -> Option<bool>,
}

type Text = &'static str;

const fn flag(name: Text, question: Text, seen: fn(&State) -> Option<bool>) -> Feature {
    Feature { name, question, is_flag: true, seen }
}

const fn unlisted(name: Text, question: Text, seen: fn(&State) -> Option<bool>) -> Feature {
    Feature { name, question, is_flag: false, seen }
}

/// True if `file` matches the pattern `yes`, and otherwise false if it matches `no`.
fn shown(state: &State, file: &str, yes: &str, no: &str) -> Option<bool> {
    state.says(file, yes).then_some(true).or_else(|| state.says(file, no).then_some(false))
}

fn in_any_file(state: &State, yes: &str, no: &str) -> Option<bool> {
    state.vulnerabilities.keys().find_map(|file| shown(state, file, yes, no))
}

/// A dump may not name the CPU's maker, and yet show a mitigation that only one maker's CPUs get.
fn is_intel(state: &State) -> Option<bool> {
    let intel = "PTE Inversion | ^Mitigation: IBRS | SW sequence | SW loop | BHI_DIS_S";
    let said = || in_any_file(state, intel, "^Mitigation: untrained return | Safe RET");
    state.cpu.vendor.as_ref().map(|vendor| vendor == "GenuineIntel").or_else(said)
}

const V2: &str = "spectre_v2";
const SRSO: &str = "spec_rstack_overflow";
const SSB: &str = "spec_store_bypass";
/// No text matches this pattern.
const NEVER: &str = "!";

#[rustfmt::skip]
pub const FEATURES: &[Feature] = &[
    flag("hypervisor", "the machine is a guest", |state| {
        let said = || shown(state, "mds", "Host state unknown", "SMT");
        state.hypervisor.as_ref().map(|_| true).or_else(said)
    }),
    unlisted("intel", "the CPU is Intel's", is_intel),
    unlisted("smt", "SMT is on", |state| {
        let yes = "SMT vulnerable | SMT mitigated | SMT enabled | STIBP: conditional";
        let is_off = state.smt.as_deref().is_some_and(|it| it.ends_with("off") || it.starts_with("not"));
        state.smt_active.or(is_off.then_some(false)).or_else(|| in_any_file(state, yes, "SMT disabled"))
    }),
    unlisted("smt_possible", "the kernel can switch SMT on", |state| match state.smt.as_deref() {
        Some(control) => Some(!["forceoff", "notsupported", "notimplemented"].contains(&control)),
        None if state.smt_active == Some(true) => Some(true),
        None => shown(state, V2, "STIBP & !STIBP: disabled", "IBPB: conditional & STIBP: disabled"),
    }),
    flag("ibrs", "the CPU has IBRS", |state| shown(state, V2, "IBRS_FW | ^Mitigation: IBRS | Enhanced", NEVER)),
    flag("ibrs_enhanced", "the CPU has enhanced IBRS", |state| {
        shown(state, V2, "^Mitigation: Enhanced | ^Vulnerable: eIBRS", "^Mitigation: IBRS")
            .or_else(|| state.says("l1tf", "^Mitigation").then_some(false))
    }),
    flag("ibpb", "the CPU has IBPB", |state| shown(state, V2, "IBPB & !without IBPB", "STIBP")),
    flag("stibp", "the CPU has STIBP", |state| shown(state, V2, "STIBP & !STIBP: disabled", NEVER)),
    flag("ssbd", "the CPU has SSBD", |state| shown(state, SSB, "^Mitigation", NEVER)),
    flag("rtm", "TSX is on", |state| shown(state, "tsx_async_abort", "buffers | ^Vulnerable", "TSX disabled")),
    flag("md_clear", "the microcode clears buffers", |state| shown(state, "mds", "^Mitigation", "no microcode")),
    flag("flush_l1d", "the microcode flushes the L1 data cache", |_| None),
    unlisted("rfds_clear", "the microcode clears registers", |state| {
        shown(state, "reg_file_data_sampling", "^Mitigation", "no microcode")
    }),
    unlisted("verw_clear", "the CPU has the microcode against TSA", |state| {
        shown(state, "tsa", "^Mitigation", "no microcode")
    }),
    unlisted("ibpb_brtype", "the CPU has the microcode against SRSO", |state| {
        shown(state, SRSO, "!no microcode & ^Mitigation | Microcode, no safe RET", "no microcode")
    }),
    unlisted("srso_user_kernel_no", "the CPU keeps processes from steering the kernel's returns", |state| {
        shown(state, SRSO, "Reduced Speculation", "^Mitigation: Safe RET | ^Vulnerable: Safe RET")
            .or_else(|| state.zen_5_or_later().filter(|&is_zen_5| !is_zen_5 || state.says(SRSO, "VMEXIT")))
    }),
    unlisted("srso_bp_spec_reduce", "the CPU can reduce speculation for guests", |state| {
        shown(state, SRSO, "Reduced Speculation", "VMEXIT")
    }),
    unlisted("stibp_always_on", "the CPU prefers STIBP to be always on", |state| {
        // The Retbleed mitigation keeps STIBP on by itself.
        shown(state, V2, "STIBP: always-on", "STIBP: conditional")
            .filter(|&on| !on || !state.says("retbleed", "SMT"))
            .or_else(|| is_intel(state)?.then_some(false))
    }),
    unlisted("eibrs_pbrsb", "PBRSB affects the CPU", |state| {
        shown(state, V2, "PBRSB & !PBRSB-eIBRS: Not affected", "PBRSB")
    }),
    unlisted("bhi", "BHI affects the CPU", |state| shown(state, V2, "BHI & !BHI: Not affected", "BHI")),
    unlisted("bhi_ctrl", "the CPU has BHI_DIS_S", |state| shown(state, V2, "BHI_DIS_S", "SW loop")),
    unlisted("rrsba", "the CPU predicts returns like indirect branches (RRSBA)", |state| {
        shown(state, V2, "Retpolines & SW loop", "BHI: Retpoline")
    }),
    unlisted("its_native_only", "ITS spares the CPU's guests", |state| {
        shown(state, "indirect_target_selection", "KVM: Not affected", NEVER)
            .or_else(|| state.cpu.bugs.contains("its").then_some(false))
    }),
    unlisted("csv2", "the CPU has CSV2", |state| shown(state, V2, "CSV2", "hardening | ^Vulnerable$")),
    unlisted("bhb", "BHB affects the CPU", |state| shown(state, V2, "BHB | eBPF", "^Mitigation")),
    unlisted("ssbs", "the CPU or its firmware has SSBD", |state| shown(state, SSB, "^Mitigation", NEVER)),
    unlisted("kaslr_kpti", "KASLR forces page-table isolation", |state| {
        let is_own_choice = state.boot_value("kpti").is_none();
        state.pti().filter(|&on| is_own_choice && (!on || state.says("meltdown", "Not affected")))
    }),
];
