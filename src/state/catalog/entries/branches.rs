//! The attacks on branch and return prediction that came after the first Spectre variants.

use super::*;

const SRSO: &str = "spec_rstack_overflow";
const STEERS_RETURNS: &str =
    "a process or guest can steer the kernel's returns and read its memory";
const NOT_USER_KERNEL: &[&str] = &["user_user", "guest_host", "guest_guest"];

/// On Intel, turning Retbleed's mitigation off swaps one mechanism for another, because the kernel
/// then picks retpolines instead of IBRS.
const INTEL_RETBLEED: Unit = unit("retbleed", &["ibrs", "call-depth"])
    .means("Turns off Intel's Retbleed mitigation, so that retpolines take the place of IBRS")
    .within("spectre-v2");
/// On Zen 1 and 2, the mitigations of Retbleed and SRSO both use the return thunk, so turning off
/// only one of them leaves much of the cost.
const RETURNS: Unit = unit("returns", &["return-thunk", "safe-ret", "ibpb-entry"])
    .means("Turns off AMD's mitigations of Retbleed and SRSO: the return thunk and Safe RET");
/// The IBPB on every VM exit stays on as long as the mitigation of Retbleed or of SRSO asks for it.
const VM_BARRIERS: Unit = unit("vm-barriers", &["ibpb-vmexit", "reduced-speculation"])
    .means("Turns off the barriers against SRSO and VMScape after each exit from a guest");

#[rustfmt::skip]
pub const ENTRIES: &[Vulnerability] = &[
    Vulnerability {
        file: "retbleed", name: "Retbleed", cves: &["CVE-2022-29900", "CVE-2022-29901"],
        attack: STEERS_RETURNS, vectors: INTO_KERNEL, siblings: true,
        mechanisms: &[
            mechanism("return-thunk", "untrained return thunk", KernelCode, "every entry and kernel return").priced(&[
                pays(Figure::ReturnThunk, Per::Return),
                // The thunk is untrained behind a fence on each way into the kernel.
                pays(Figure::Fence, Per::Entry),
                pays(Figure::Fence, Per::Exit),
            ]).gives_way_to("safe-ret"),
            mechanism("call-depth", "call-depth tracking", KernelCode, "every call and return in the kernel")
                .priced(&[pays(Figure::CallDepth, Per::Return)]),
            mechanism("ibpb-entry", "IBPB on entry", KernelEntry, "every entry from user space").priced(&[
                pays(Figure::Ibpb, Per::Entry),
                pays(Figure::MissesAfterIbpb, Per::Return).provided(State::ibpb_flushes_all_branches),
                // The kernel turns the barrier at VM exits on with it, and sysfs does not always say so.
                pays(Figure::Ibpb, Per::Exit).provided(|state| !runs(state, "ibpb-vmexit")),
            ]),
        ],
        statuses: &[
            mitigated("^Mitigation: IBRS", &["ibrs"]),
            // Enhanced IBRS is the Spectre v2 mitigation, and covers Retbleed whatever `retbleed=`
            // says.
            mitigated("^Mitigation: Enhanced IBRS", &[]),
            mitigated("^Mitigation: Stuffing", &["call-depth"]),
            mitigated("^Mitigation: untrained return thunk", &["return-thunk"]),
            mitigated("^Mitigation: IBPB", &["ibpb-entry"]),
            vulnerable("^Vulnerable: untrained return thunk", &["return-thunk"]),
        ],
        fields: &[SMT_GAP, mitigated("with STIBP protection", &[])],
        parameters: &[
            parameter(&["retbleed=off"], &[Off]),
            parameter(&["retbleed=auto", "retbleed=auto,nosmt"], &[Says("^Mitigation")]),
            parameter(&["retbleed=unret", "retbleed=unret,nosmt"], &[Says("untrained return thunk")])
                .lowers(&[("retbleed", "!untrained")]),
            parameter(&["retbleed=ibpb", "retbleed=ibpb,nosmt"], &[Says("^Mitigation: IBPB")])
                .lowers(&[("retbleed", "IBRS")]),
            parameter(&["retbleed=stuff", "retbleed=stuff,nosmt"], &[Says("Stuffing")])
                .lowers(&[("retbleed", "IBRS")]),
            parameter(&["retbleed=force"], &[Forced("!Not affected")]),
        ],
        off: &[
            INTEL_RETBLEED.off("^Mitigation", "retbleed=off"),
            RETURNS.off(AFFECTED, "retbleed=off"),
            VM_BARRIERS.off("^Mitigation: IBPB", "retbleed=off"),
        ],
        variants: &[
            variant("retbleed-stuff", "ibrs", "IBRS", &["spectre_v2=retpoline", "retbleed=stuff"])
                .means("Retpolines and call-depth tracking take the place of IBRS against Retbleed"),
            variant("its-stuff", "its-thunk", "^Vulnerable$",
                &["spectre_v2=retpoline", "retbleed=stuff", "indirect_target_selection=stuff"])
                .means("Retpolines and call-depth tracking take the place of the aligned thunks against ITS"),
            variant("retbleed-ibpb", "return-thunk", ALWAYS, &["retbleed=ibpb"]).needs("ibpb")
                .means("An IBPB on each kernel entry takes the place of the return thunk against Retbleed"),
            variant("retbleed-unret", "ibpb-entry", "IBPB", &["retbleed=unret"])
                .means("The return thunk takes the place of an IBPB on each kernel entry against Retbleed"),
        ],
        affects: &["Skylake", "Cascade Lake", "Zen 1", "Zen 2"],
        boot: &[
            status("retbleed", &[
                given(|boot| boot.asks("retbleed", "off") && !boot.has_attack_vectors() && !its_stuffs(boot), VULNERABLE),
                given(|boot| boot.shows(V2, "^Mitigation: IBRS"), "Mitigation: IBRS"),
                given(|boot| boot.shows(V2, "Enhanced | eIBRS") && boot.has("intel"), "Mitigation: Enhanced IBRS"),
                asked("stuff", "Mitigation: Stuffing").provided(can_stuff),
                given(its_stuffs, "Mitigation: Stuffing"),
                given(|boot| boot.has("intel"), VULNERABLE),
                asked("ibpb", "Mitigation: IBPB").provided(|boot| boot.has("ibpb")),
                given(|boot| boot.asks(SRSO, "ibpb") && has_srso_microcode(boot) && boot.has_attack_vectors(),
                    "Mitigation: IBPB"),
                OFF,
                otherwise("Mitigation: untrained return thunk"),
            ]),
            field("SMT", "", &[
                given(|boot| !boot.shows("retbleed", "untrained | IBPB"), ""),
                given(|boot| !boot.has("smt"), "SMT disabled"),
                given(|boot| boot.shows("STIBP", "always-on | forced"), "SMT enabled with STIBP protection"),
                otherwise("SMT vulnerable"),
            ]),
        ],
        symbols: &[
            ("return-thunk", &["retbleed_return_thunk", "retbleed_untrain_ret", "zen_untrain_ret", "entry_untrain_ret",
                "__x86_return_thunk"]),
            ("call-depth", &["call_depth_return_thunk", "__x86_return_skl", "__x86_indirect_call_thunk_*",
                "__x86_indirect_jump_thunk_*"]),
            ("ibpb-entry", &["entry_ibpb", "write_ibpb"]),
        ],
        ..EMPTY
    },
    Vulnerability {
        file: SRSO, name: "SRSO", cves: &["CVE-2023-20569"],
        attack: STEERS_RETURNS, vectors: ALL_DOMAINS, siblings: false,
        mechanisms: &[
            mechanism("safe-ret", "Safe RET", KernelCode, "every entry and kernel return").priced(&[
                pays(Figure::SafeRet, Per::Return),
                // The thunk is untrained behind a fence on each way into the kernel.
                pays(Figure::Fence, Per::Entry),
                pays(Figure::Fence, Per::Exit),
            ]),
            mechanism("ibpb-vmexit", "IBPB on VM exit", VmExit, "every exit from a guest").priced(&[
                pays(Figure::Ibpb, Per::Exit),
                pays(Figure::MissesAfterIbpb, Per::Exit).times(0.0, FUNCTIONS_AFTER_A_SWITCH).provided(State::ibpb_flushes_all_branches),
            ]),
            mechanism("reduced-speculation", "reduced speculation", VmExit, "all code, while guests exist").unpriced(IN_GUEST_CODE),
        ],
        statuses: &[
            partial("Safe RET, no microcode", &["safe-ret"]).covers(INTO_KERNEL),
            mitigated("^Mitigation: Safe RET", &["safe-ret"]),
            partial("^Mitigation: IBPB on VMEXIT only", &["ibpb-vmexit"]).covers(NOT_USER_KERNEL)
                .provided(|state| state.zen_5_or_later() == Some(false)),
            mitigated("^Mitigation: IBPB on VMEXIT only", &["ibpb-vmexit"]).covers(NOT_USER_KERNEL),
            mitigated("^Mitigation: IBPB on context switch", &[]),
            mitigated("^Mitigation: IBPB", &["ibpb-entry"]),
            mitigated("^Mitigation: Reduced Speculation", &["reduced-speculation"]).covers(NOT_USER_KERNEL),
            mitigated("^Mitigation: SMT disabled", &[]),
            partial("^Mitigation: microcode", &[]).covers(BETWEEN_PEERS),
            partial("^Vulnerable: Microcode, no safe RET", &[]).covers(BETWEEN_PEERS),
        ],
        fields: &[
            partial("no microcode", &[]).opens(BETWEEN_PEERS),
            // Zen 5 and later keep a process from steering the kernel's returns in hardware.
            mitigated(AFFECTED, &[]).covers(USER_KERNEL).provided(|state| state.zen_5_or_later() == Some(true)),
        ],
        parameters: &[
            parameter(&["spec_rstack_overflow=off"], &[Off]),
            parameter(&["spec_rstack_overflow=microcode"], &[Off, Says("microcode & !no microcode")]),
            parameter(&["spec_rstack_overflow=safe-ret"], &[Says("Safe RET & !no safe RET")]),
            parameter(&["spec_rstack_overflow=ibpb"], &[Says("^Mitigation: IBPB & !IBPB on")]),
            parameter(&["spec_rstack_overflow=ibpb-vmexit"],
                &[Says("^Mitigation & !Safe RET & !microcode$ & !IBPB$")]).lowers(&[(SRSO, "!VMEXIT")]),
        ],
        off: &[
            RETURNS.off(AFFECTED, "spec_rstack_overflow=off"),
            VM_BARRIERS.off(AFFECTED, "spec_rstack_overflow=off"),
        ],
        variants: &[
            variant("srso-ibpb", "safe-ret", "!no microcode", &["spec_rstack_overflow=ibpb"]).needs("ibpb")
                .means("An IBPB on each kernel entry takes the place of Safe RET against SRSO"),
            variant("srso-vm-only", "safe-ret", "!no microcode", &["spec_rstack_overflow=ibpb-vmexit"])
                .needs("ibpb")
                .means("The kernel is protected against SRSO from guests, but no longer from processes"),
            variant("srso-microcode", "safe-ret", "!no microcode", &["spec_rstack_overflow=microcode"])
                .means("Only the microcode acts against SRSO, which leaves the kernel unprotected"),
            variant("srso-safe-ret", "ibpb-entry", "IBPB$", &["spec_rstack_overflow=safe-ret"])
                .means("Safe RET takes the place of an IBPB on each kernel entry against SRSO"),
        ],
        affects: &["Zen"],
        boot: &[status("spec_rstack_overflow", &[
            asked("off", "Vulnerable, no microcode").provided(|boot| !boot.since([6, 6]) && !has_srso_microcode(boot)),
            OFF.provided(|boot| !(retbleed_has_ibpb(boot) && boot.has_attack_vectors())),
            given(srso_needs_smt, "Mitigation: SMT disabled"),
            asked("ibpb", "Mitigation: IBPB").provided(has_srso_microcode),
            given(retbleed_has_ibpb, "Mitigation: IBPB"),
            asked("microcode", "Vulnerable: Microcode, no safe RET").provided(has_srso_microcode),
            given(|boot| srso_trusts_kernel_entry(boot) && has_srso_microcode(boot), "Vulnerable: Microcode, no safe RET"),
            given(|boot| srso_is_for_guests(boot) && boot.has("srso_bp_spec_reduce"), "Mitigation: Reduced Speculation"),
            asked("ibpb-vmexit", "Mitigation: IBPB on VMEXIT only").provided(has_srso_microcode),
            given(|boot| srso_is_for_guests(boot) && has_srso_microcode(boot), "Mitigation: IBPB on VMEXIT only"),
            given(|boot| !boot.asks(SRSO, "auto safe-ret") || srso_trusts_kernel_entry(boot), "Vulnerable: No microcode"),
            given(has_srso_microcode, "Mitigation: Safe RET"),
            given(|boot| boot.since([6, 6]), "Vulnerable: Safe RET, no microcode"),
            otherwise("Mitigation: safe RET, no microcode"),
        ])],
        symbols: &[("safe-ret", &["srso_alias_safe_ret", "srso_alias_return_thunk", "srso_alias_untrain_ret",
            "srso_safe_ret", "srso_return_thunk", "srso_untrain_ret", "srso_safe_ret_alias", "srso_untrain_ret_alias"])],
        ..EMPTY
    },
    Vulnerability {
        file: ITS, name: "ITS", cves: &["CVE-2024-28956"],
        attack: "a process or guest can steer the kernel's branches and read its memory", vectors: INTO_KERNEL,
        mechanisms: &[mechanism("its-thunk", "aligned thunks", KernelCode, "half of the kernel's returns and indirect calls").priced(&[
                // Only a branch in the lower half of a cache line needs one. `bench/estimate-branches` counts them.
                pays(Figure::ReturnThunk, Per::Return).times(0.45, 0.55),
                pays(Figure::ReturnThunk, Per::IndirectCall).times(0.45, 0.55).provided(predicts_calls),
            ])],
        statuses: &[
            mitigated("^Mitigation: Aligned branch/return thunks", &["its-thunk"]),
            mitigated("^Mitigation: Retpolines, Stuffing RSB", &["call-depth"]),
            vulnerable("^Mitigation: Vulnerable", &[]).covers(GUEST_HOST).level(Full),
        ],
        parameters: &[
            parameter(&["indirect_target_selection=off"], &[Off]),
            parameter(&["indirect_target_selection=on"], &[Says("^Mitigation & !Vulnerable")]),
            parameter(&["indirect_target_selection=vmexit"], &[Says("^Mitigation")]).lowers(&[(ITS, "")]),
            parameter(&["indirect_target_selection=stuff"], &[Says("Stuffing")]),
            parameter(&["indirect_target_selection=force"], &[Forced("^Mitigation")]),
        ],
        off: &[
            unit("its", &["its-thunk"])
                .means("Turns off the aligned thunks against Indirect Target Selection (ITS)")
                .within("spectre-v2").off(ALWAYS, "indirect_target_selection=off"),
            INTEL_RETBLEED.off("Stuffing", "indirect_target_selection=off"),
        ],
        variants: &[
            variant("its-vm-only", "its-thunk", ALWAYS, &["indirect_target_selection=vmexit"])
                .means("ITS is mitigated only if guests could use it, which they cannot on Ice Lake"),
        ],
        affects: &["Cascade Lake", "Ice Lake"], affects_guests: Some(UP_TO_ICE_LAKE),
        boot: &[status("indirect_target_selection", &[
            asked("stuff", "Mitigation: Retpolines, Stuffing RSB").provided(can_stuff),
            given(|boot| boot.shows("retbleed", "Stuffing"), "Mitigation: Retpolines, Stuffing RSB"),
            OFF,
            given(|boot| boot.asks(V2, "off") || boot.shows(V2, "LFENCE"), VULNERABLE),
            asked("vmexit", "Mitigation: Vulnerable, KVM: Not affected").provided(|boot| boot.has("its_native_only")),
            otherwise("Mitigation: Aligned branch/return thunks"),
        ])],
        symbols: &[("its-thunk", &["its_return_thunk", "__x86_indirect_its_thunk_*", "__x86_indirect_paranoid_thunk_*"])],
        ..EMPTY
    },
    Vulnerability {
        file: "vmscape", name: "VMScape", cves: &["CVE-2025-40300"],
        attack: "a guest can read the memory of its monitor, such as QEMU", vectors: &["guest_host"],
        mechanisms: &[mechanism("ibpb-vmm", "IBPB for the monitor", VmExit, "returns from a guest to its monitor").priced(&[
                pays(Figure::Ibpb, Per::MonitorExit),
                pays(Figure::MissesAfterIbpb, Per::MonitorExit).times(0.0, FUNCTIONS_AFTER_A_SWITCH).provided(State::ibpb_flushes_all_branches),
            ])],
        statuses: &[
            mitigated("^Mitigation: IBPB before exit to userspace", &["ibpb-vmm"]),
            mitigated("^Mitigation: IBPB on VMEXIT", &["ibpb-vmexit"]),
        ],
        parameters: &[
            parameter(&["vmscape=off"], &[Off]),
            parameter(&["vmscape=ibpb"], &[Says("^Mitigation")]),
            parameter(&["vmscape=force"], &[Forced("^Mitigation")]),
        ],
        off: &[unit("vmscape", &["ibpb-vmm"])
            .means("Turns off the IBPB that protects a monitor such as QEMU from its guest")
            .off(ALWAYS, "vmscape=off"), VM_BARRIERS.off(AFFECTED, "vmscape=off")],
        affects: &["Haswell", "Broadwell", "Skylake", "Cascade Lake", "Sapphire Rapids", "Emerald Rapids",
            "Granite Rapids", "Sierra Forest", "Zen"],
        affects_guests: Some(&[]),
        boot: &[status("vmscape", &[
            given(|boot| !boot.has("ibpb"), VULNERABLE),
            given(|boot| boot.shows("retbleed", "IBPB") || boot.shows(SRSO, "VMEXIT"), "Mitigation: IBPB on VMEXIT"),
            OFF,
            otherwise("Mitigation: IBPB before exit to userspace"),
        ])],
        ..EMPTY
    },
];

/// Call-depth tracking came with Linux 6.2, and works only together with retpolines.
fn can_stuff(boot: &dyn Boot) -> bool {
    boot.shows(V2, "Retpolines") && boot.has("intel") && boot.since([6, 2])
}

fn its_stuffs(boot: &dyn Boot) -> bool {
    boot.affected(ITS) && boot.asks(ITS, "stuff") && can_stuff(boot)
}

fn has_srso_microcode(boot: &dyn Boot) -> bool {
    boot.affected(SRSO) && boot.has("ibpb") && boot.has("ibpb_brtype")
}

/// One IBPB on entry serves against both Retbleed and SRSO.
fn retbleed_has_ibpb(boot: &dyn Boot) -> bool {
    boot.shows("retbleed", "IBPB") && has_srso_microcode(boot)
}

/// On Zen 1 and 2, which Retbleed affects too, SRSO needs a sibling thread.
fn srso_needs_smt(boot: &dyn Boot) -> bool {
    boot.affected("retbleed")
        && !boot.has("smt_possible")
        && (has_srso_microcode(boot) || boot.has_attack_vectors())
}

/// Whether the attack vectors leave SRSO to be mitigated only between processes or between guests.
fn srso_trusts_kernel_entry(boot: &dyn Boot) -> bool {
    boot.asks(SRSO, "auto")
        && boot.trusts(GUEST_HOST)
        && (boot.trusts(USER_KERNEL) || boot.has("srso_user_kernel_no"))
}

fn srso_is_for_guests(boot: &dyn Boot) -> bool {
    boot.asks(SRSO, "ibpb-vmexit")
        || (boot.asks(SRSO, "auto safe-ret") && boot.has("srso_user_kernel_no"))
}
