//! Kernel parameters, and what each must leave to be seen once the kernel has obeyed it.

/// One thing to be seen after a boot.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Expect {
    /// This file shows no mechanism.
    Off(&'static str),
    /// This file matches the pattern, unless the CPU is not affected.
    Says(&'static str, &'static str),
    /// This file matches the pattern on any CPU.
    Forced(&'static str, &'static str),
    Pti(bool),
    NoFlag(&'static str),
    SmtOff,
    /// A run-time switch has one of these values.
    Switch(&'static str, &'static [&'static str]),
    /// The observing thread has SSBD.
    ThreadSsbd,
    /// The effect shows nowhere that spectax reads.
    Hidden,
}

/// Spellings of one request.
#[derive(Debug)]
pub struct Parameter {
    pub words: &'static [&'static str],
    pub expect: &'static [Expect],
    /// Files whose protection it can lower, besides those of an `Off`, each with the pattern
    /// that the file has to match beforehand.
    pub lowers: &'static [(&'static str, &'static str)],
}

/// `mds` of `mds=off`. The kernel takes `-` in a name for `_`, and a word may be in quotes.
pub fn parameter_name(word: &str) -> String {
    word.split('=').next().unwrap_or_default().trim_matches('"').replace('-', "_")
}

/// Whether a word of a kernel command line sets a mitigation, or something that spectax switches
/// along with them (SMT, PCID, TSX), whatever its value.
pub fn is_mitigation_param(word: &str) -> bool {
    let name = parameter_name(word);
    let mut known = PARAMETERS.iter().flat_map(|parameter| parameter.words);
    name == "mitigations" || known.any(|word| parameter_name(word) == name)
}

const fn row(words: &'static [&'static str], expect: &'static [Expect]) -> Parameter {
    Parameter { words, expect, lowers: &[] }
}

impl Parameter {
    const fn lowers(self, lowers: &'static [(&'static str, &'static str)]) -> Self {
        Self { lowers, ..self }
    }
}

use Expect::{Forced, Hidden, NoFlag, Off, Pti, Says, SmtOff, Switch, ThreadSsbd};

const V2: &str = "spectre_v2";
const SSB: &str = "spec_store_bypass";
const SRSO: &str = "spec_rstack_overflow";
const ITS: &str = "indirect_target_selection";
const GDS: &str = "gather_data_sampling";
const TAA: &str = "tsx_async_abort";
const MMIO: &str = "mmio_stale_data";
const RFDS: &str = "reg_file_data_sampling";
const CLEARS: &str = "Clear CPU buffers";
const PER_THREAD: &str = "!IBPB: always-on & !IBPB: disabled & !STIBP: forced";

/// `mitigations=` is not here: its meaning follows from the vulnerabilities and their vectors.
#[rustfmt::skip]
pub const PARAMETERS: &[Parameter] = &[
    row(&["pti=off", "nopti", "kpti=0", "kpti=off"], &[Pti(false)]).lowers(&[("meltdown", "")]),
    row(&["pti=on", "kpti=1", "kpti=on"], &[Pti(true)]),
    row(&["pti=auto"], &[Says("meltdown", "^Mitigation")]),
    row(&["nopcid"], &[NoFlag("pcid")]),
    row(&["noinvpcid"], &[NoFlag("invpcid")]),
    row(&["nosmt", "nosmt=force"], &[SmtOff]),
    row(&["nospectre_v1"], &[Off("spectre_v1")]),

    row(&["spectre_v2=off", "nospectre_v2"], &[Off(V2)])
        .lowers(&[("retbleed", "IBRS"), ("retbleed", "Stuffing"), (ITS, "")]),
    row(&["spectre_v2=on"], &[Says(V2, "^Mitigation & !conditional")]),
    row(&["spectre_v2=auto"], &[Says(V2, "!^Vulnerable$ & !^Vulnerable; IBPB & !^Vulnerable; STIBP")]),
    row(&["spectre_v2=retpoline", "spectre_v2=retpoline,generic"],
        &[Says(V2, "retpoline & !^Mitigation: Enhanced & !^Mitigation: IBRS & !^Vulnerable")])
        .lowers(&[("retbleed", "IBRS")]),
    row(&["spectre_v2=retpoline,lfence", "spectre_v2=retpoline,amd"],
        &[Says(V2, "!^Mitigation: Retpolines & !generic & !^Mitigation: Enhanced & !^Mitigation: IBRS \
                    & !^Vulnerable$ & !^Vulnerable; IBPB & !^Vulnerable; STIBP")])
        .lowers(&[(V2, ""), ("retbleed", "IBRS"), (ITS, "")]),
    row(&["spectre_v2=ibrs"], &[Says(V2, "^Mitigation: IBRS")]),
    row(&["spectre_v2=eibrs"], &[Says(V2, "^Mitigation: Enhanced & !IBRS + Retpolines & !LFENCE")]),
    row(&["spectre_v2=eibrs,retpoline"], &[Says(V2, "^Mitigation: Enhanced & IBRS + Retpolines")]),
    row(&["spectre_v2=eibrs,lfence"], &[Says(V2, "IBRS + LFENCE")]).lowers(&[(ITS, "")]),
    row(&["spectre_v2_user=off"],
        &[Says(V2, "!conditional & !always-on & !forced")]).lowers(&[(V2, "IBPB"), ("retbleed", "STIBP")]),
    row(&["spectre_v2_user=on"], &[Says(V2, "IBPB: always-on")]),
    row(&["spectre_v2_user=auto", "spectre_v2_user=prctl", "spectre_v2_user=seccomp"],
        &[Says(V2, PER_THREAD), Says(V2, "conditional")])
        .lowers(&[(V2, "IBPB: always-on"), (V2, "STIBP: forced")]),
    row(&["spectre_v2_user=prctl,ibpb", "spectre_v2_user=seccomp,ibpb"],
        &[Says(V2, "IBPB: always-on & !STIBP: forced")]).lowers(&[(V2, "STIBP: forced")]),
    row(&["spectre_bhi=off"], &[Says(V2, "!SW loop & !BHI_DIS_S")])
        .lowers(&[(V2, "SW loop"), (V2, "BHI_DIS_S")]),
    row(&["spectre_bhi=on"], &[Says(V2, "BHI & !BHI: Vulnerable")]),
    row(&["spectre_bhi=vmexit"], &[Says(V2, "!BHI: SW loop & !BHI: Vulnerable$")])
        .lowers(&[(V2, "BHI: SW loop"), (V2, "BHI_DIS_S")]),
    row(&["nospectre_bhb"], &[Says(V2, "!CSV2, BHB & !hardening, BHB & !eBPF")]).lowers(&[(V2, "")]),

    row(&["spec_store_bypass_disable=off", "nospec_store_bypass_disable", "ssbd=force-off"],
        &[Off(SSB)]),
    row(&["spec_store_bypass_disable=on"], &[Says(SSB, "^Mitigation: SSB disabled$")]),
    row(&["ssbd=force-on"], &[Says(SSB, "^Mitigation"), ThreadSsbd]),
    row(&["spec_store_bypass_disable=auto"], &[Says(SSB, "via prctl")]).lowers(&[(SSB, "disabled$")]),
    row(&["spec_store_bypass_disable=prctl", "ssbd=kernel"], &[Says(SSB, "via prctl$")])
        .lowers(&[(SSB, "!via prctl$")]),
    row(&["spec_store_bypass_disable=seccomp"], &[Says(SSB, "seccomp")]).lowers(&[(SSB, "disabled$")]),

    row(&["l1tf=off"], &[Off("l1tf")]),
    row(&["l1tf=flush", "l1tf=flush,nowarn"], &[Says("l1tf", "!VMX: vulnerable & !VMX: cache")]),
    row(&["l1tf=flush,nosmt", "l1tf=full", "l1tf=full,force"], &[Says("l1tf", "!vulnerable")]),
    row(&["l1d_flush=on"], &[Hidden]),
    row(&["kvm.nx_huge_pages=off"], &[Off("itlb_multihit")]),
    row(&["kvm.nx_huge_pages=force"], &[Switch("nx_huge_pages", &["Y", "force"])]),
    row(&["kvm.nx_huge_pages=auto"], &[Says("itlb_multihit", "Mitigation")]),

    row(&["mds=off"], &[Off("mds")]),
    row(&["mds=full"], &[Says("mds", CLEARS)]),
    row(&["mds=full,nosmt"], &[Says("mds", CLEARS), Says("mds", "!SMT vulnerable")]),
    row(&["tsx_async_abort=off"], &[Off(TAA)]),
    row(&["tsx_async_abort=full"], &[Says(TAA, "!^Vulnerable$")]),
    row(&["tsx_async_abort=full,nosmt"], &[Says(TAA, "!^Vulnerable$ & !SMT vulnerable")]),
    row(&["mmio_stale_data=off"], &[Off(MMIO)]),
    row(&["mmio_stale_data=full"], &[Says(MMIO, CLEARS)]),
    row(&["mmio_stale_data=full,nosmt"], &[Says(MMIO, CLEARS), Says(MMIO, "!SMT vulnerable")]),
    row(&["reg_file_data_sampling=off"], &[Off(RFDS)]),
    row(&["reg_file_data_sampling=on"], &[Says(RFDS, "^Mitigation")]),
    row(&["tsx=off"], &[NoFlag("rtm")]),
    row(&["tsx=on"], &[Says(TAA, "!TSX disabled")]).lowers(&[(TAA, "TSX disabled"), ("srbds", "TSX")]),
    row(&["tsx=auto"], &[Says(TAA, "TSX disabled")]),
    row(&["tsa=off"], &[Off("tsa")]),
    row(&["tsa=on"], &[Says("tsa", "Clear CPU buffers & !boundary & !VM$")]),
    row(&["tsa=user"], &[Says("tsa", "user/kernel boundary")]).lowers(&[("tsa", "!boundary")]),
    row(&["tsa=vm"], &[Says("tsa", "buffers: VM")]).lowers(&[("tsa", "!VM$")]),

    row(&["srbds=off"], &[Off("srbds")]),
    row(&["gather_data_sampling=off"], &[Off(GDS)]),
    row(&["gather_data_sampling=force"], &[Says(GDS, "^Mitigation")]),

    row(&["retbleed=off"], &[Off("retbleed")]),
    row(&["retbleed=auto", "retbleed=auto,nosmt"], &[Says("retbleed", "^Mitigation")]),
    row(&["retbleed=unret", "retbleed=unret,nosmt"], &[Says("retbleed", "untrained return thunk")])
        .lowers(&[("retbleed", "!untrained")]),
    row(&["retbleed=ibpb", "retbleed=ibpb,nosmt"], &[Says("retbleed", "^Mitigation: IBPB")])
        .lowers(&[("retbleed", "IBRS")]),
    row(&["retbleed=stuff", "retbleed=stuff,nosmt"], &[Says("retbleed", "Stuffing")])
        .lowers(&[("retbleed", "IBRS")]),
    row(&["retbleed=force"], &[Forced("retbleed", "!Not affected")]),

    row(&["spec_rstack_overflow=off"], &[Off(SRSO)]),
    row(&["spec_rstack_overflow=microcode"], &[Off(SRSO), Says(SRSO, "microcode & !no microcode")]),
    row(&["spec_rstack_overflow=safe-ret"], &[Says(SRSO, "Safe RET & !no safe RET")]),
    row(&["spec_rstack_overflow=ibpb"], &[Says(SRSO, "^Mitigation: IBPB & !IBPB on")]),
    row(&["spec_rstack_overflow=ibpb-vmexit"],
        &[Says(SRSO, "^Mitigation & !Safe RET & !microcode$ & !IBPB$")]).lowers(&[(SRSO, "!VMEXIT")]),

    row(&["indirect_target_selection=off"], &[Off(ITS)]),
    row(&["indirect_target_selection=on"], &[Says(ITS, "^Mitigation & !Vulnerable")]),
    row(&["indirect_target_selection=vmexit"], &[Says(ITS, "^Mitigation")]).lowers(&[(ITS, "")]),
    row(&["indirect_target_selection=stuff"], &[Says(ITS, "Stuffing")]),
    row(&["indirect_target_selection=force"], &[Forced(ITS, "^Mitigation")]),
    row(&["vmscape=off"], &[Off("vmscape")]),
    row(&["vmscape=ibpb"], &[Says("vmscape", "^Mitigation")]),
    row(&["vmscape=force"], &[Forced("vmscape", "^Mitigation")]),
];
