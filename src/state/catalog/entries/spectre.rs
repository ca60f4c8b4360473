//! Meltdown and the first Spectre variants.

use super::*;

const SSB: &str = "spec_store_bypass";
const SSBD_ON_REQUEST: &str = "Mitigation: Speculative Store Bypass disabled via prctl";
const SSBD_UNDER_SECCOMP: &str =
    "Mitigation: Speculative Store Bypass disabled via prctl and seccomp";
const EIBRS: &str = "^Mitigation: Enhanced | ^Vulnerable: eIBRS";

#[rustfmt::skip]
pub const ENTRIES: &[Vulnerability] = &[
    Vulnerability {
        file: "meltdown", name: "Meltdown", cves: &["CVE-2017-5754"],
        attack: "a process can read kernel memory", vectors: &["user_kernel"],
        mechanisms: &[
            mechanism("pti", "page-table isolation", KernelEntry, "every entry and exit, and TLB misses after").priced(&[
                pays(Figure::Pti, Per::Entry).provided(|state| !lacks_pcid(state)),
                pays(Figure::PtiWithoutPcid, Per::Entry).provided(lacks_pcid),
            ]),
            mechanism("rfi-flush", "RFI flush", KernelEntry, "every return to user space")
                .unmeasured(OTHER_ARCHITECTURE),
        ],
        statuses: &[
            mitigated("^Mitigation: PTI", &["pti"]),
            mitigated("^Mitigation: RFI Flush", &["rfi-flush"]),
        ],
        parameters: &[
            parameter(&["pti=off", "nopti", "kpti=0", "kpti=off"], &[Pti(false)]).lowers(&[("meltdown", "")]),
            parameter(&["pti=on", "kpti=1", "kpti=on"], &[Pti(true)]),
            parameter(&["pti=auto"], &[Says("^Mitigation")]),
            parameter(&["nopcid"], &[NoFlag("pcid")]),
            parameter(&["noinvpcid"], &[NoFlag("invpcid")]),
        ],
        off: &[
            unit("pti", &["pti"]).debugfs(&["pti_enabled"]).off(ALWAYS, "pti=off"),
            unit("pti", &["pti"]).arm64().off(ALWAYS, "kpti=0"),
        ],
        affects: UP_TO_SKYLAKE,
        boot: &[
            decision(Shows::Pti, "pti nopti", &[
                given(|boot| boot.was("meltdown", "XEN PV"), "off"),
                asked("off", "off"),
                asked("on", "on"),
                given(|boot| boot.affected("meltdown"), "on"),
                otherwise("off"),
            ]).outranks_off(|boot, value| !boot.since([6, 7]) || (value == "on" && boot.has_attack_vectors())),
            decision(Shows::Pti, "kpti", &[
                asked("0 off", "off").provided(|boot| boot.names("pti")),
                given(|boot| !boot.names("pti") && boot.has("kaslr_kpti"), "on"),
                asked("1 on", "on"),
                asked("auto", "on").provided(|boot| boot.affected("meltdown")),
                otherwise("off"),
            ]).arm64().outranks_off(|_, _| true),
            status("", &[given(|boot| boot.shows("pti", "on"), "Mitigation: PTI"), otherwise(VULNERABLE)])
                .on_both_architectures(),
            decision(Shows::Switch("pti_enabled"), "", &[given(|boot| boot.shows("pti", "on"), "1"), otherwise("0")]),
        ],
        symbols: &[("pti", &["__pti_set_user_pgtbl", "tramp_vectors", "tramp_exit"])],
        ..EMPTY
    },
    Vulnerability {
        file: "spectre_v1", name: "Spectre v1", cves: &["CVE-2017-5753", "CVE-2019-1125"],
        attack: "a process can bypass a bounds check and read kernel memory", vectors: &["user_kernel"],
        mechanisms: &[mechanism("swapgs", "swapgs fences", KernelEntry, "interrupts and exceptions").priced(&[
                pays(Figure::Fence, Per::KernelTrap),
                // From user mode, AMD's SWAPGS is not speculated, and PTI's switch of page tables is a fence.
                pays(Figure::Fence, Per::Trap).provided(|state| !is_amd(state) && state.pti() != Some(true)),
            ])],
        statuses: &[
            mitigated("^Mitigation & usercopy/swapgs barriers", &["swapgs"]),
            mitigated("^Mitigation: __user pointer sanitization", &[]),
            mitigated("^Mitigation: Load fences", &[]),
            mitigated("^Mitigation: OSB", &[]),
        ],
        parameters: &[parameter(&["nospectre_v1"], &[Off])],
        off: &[unit("swapgs", &["swapgs"]).off(ALWAYS, "nospectre_v1")],
        affects: EVERY_CPU,
        boot: &[
            status("nospectre_v1", &[
                asked("off", "Vulnerable: __user pointer sanitization and usercopy barriers only; no swapgs barriers")
                    .provided(has_swapgs_fences),
                given(has_swapgs_fences, "Mitigation: usercopy/swapgs barriers and __user pointer sanitization"),
                otherwise("Mitigation: __user pointer sanitization"),
            ]),
            status("", &[otherwise("Mitigation: __user pointer sanitization")]).arm64(),
        ],
        ..EMPTY
    },
    Vulnerability {
        file: V2, name: "Spectre v2",
        cves: &["CVE-2017-5715", "CVE-2022-0001", "CVE-2024-2201", "CVE-2022-26373"],
        attack: "a process or guest can steer the branches of the kernel, another process or another guest, and read its memory",
        vectors: INTO_KERNEL, siblings: true,
        mechanisms: &[
            mechanism("ibrs", "IBRS", KernelEntry, "an MSR write at every entry and exit").priced(&[
                pays(Figure::Ibrs, Per::Entry),
                pays(Figure::IbrsCall, Per::IndirectCall).provided(predicts_calls),
                // The register is written on the way out of a guest, and on the way in if the guest's differs.
                pays(Figure::Ibrs, Per::Exit).times(0.5, 1.0),
            ]),
            mechanism("eibrs", "enhanced IBRS", KernelCode, "indirect branches in the kernel").priced(&[
                pays(Figure::Eibrs, Per::Entry).provided(|state| !is_amd(state)),
                pays(Figure::EibrsCall, Per::IndirectCall).provided(|state| !is_amd(state) && predicts_calls(state)),
                // AMD's automatic IBRS ends speculation on the kernel's indirect branches, as plain IBRS does.
                pays(Figure::IbrsCall, Per::IndirectCall).provided(|state| is_amd(state) && predicts_calls(state)),
            ]),
            mechanism("retpoline", "retpolines", KernelCode, "every indirect call in the kernel")
                .priced(&[pays(Figure::Retpoline, Per::IndirectCall)]).gives_way_to("lfence"),
            mechanism("lfence", "fenced indirect calls", KernelCode, "every indirect call in the kernel")
                .priced(&[pays(Figure::FencedCall, Per::IndirectCall)]),
            mechanism("bhb-clear", "branch-history clearing", KernelEntry, "every system call; on arm64, every entry").priced(&[
                pays(Figure::BhbLoop, Per::Call).provided(|state| !is_arm(state)),
                pays(Figure::BhbLoop, Per::Entry).provided(|state| is_arm(state) && !state.cpu.needs_no_bhb_loop()),
                // Such a core runs the loop all the same in a guest from which the host hides ECBHB.
                pays(Figure::BhbLoop, Per::Entry).times(0.0, 0.0).provided(|state| state.cpu.needs_no_bhb_loop()),
            ]),
            mechanism("bhi-hidden", "a BHI mitigation", KernelEntry, "unknown: unprivileged eBPF hides which")
                .priced(&[pays(Figure::BhbLoop, Per::Call).sometimes()])
                .unmeasured("it cannot be read back until the sysctl kernel.unprivileged_bpf_disabled is 2"),
            mechanism("bhi-dis", "BHI_DIS_S", KernelCode, "indirect branches in the kernel")
                .priced(&[pays(Figure::BhiDisCall, Per::IndirectCall).provided(predicts_calls)]),
            mechanism("rsb-fill", "RSB filling", ContextSwitch, "every context switch").priced(&[
                pays(Figure::RsbFill, Per::Switch),
                // Safe RET makes every return mispredict in any case.
                pays(Figure::MissesAfterRsbFill, Per::Switch).provided(|state| !runs(state, "safe-ret")),
                pays(Figure::RsbFill, Per::Exit).provided(|state| !runs(state, "eibrs")),
            ]),
            mechanism("ibpb", "IBPB", ContextSwitch, "switches between address spaces").priced(&[
                // A switch within one address space, or to the idle task and back, has no barrier.
                pays(Figure::Ibpb, Per::Switch).sometimes(),
                // The program's own functions miss too, and may be as many as the kernel's.
                pays(Figure::MissesAfterIbpb, Per::ReturnAfterSwitch).times(0.0, 2.0).provided(State::ibpb_flushes_all_branches),
            ]),
            mechanism("bp-harden", "predictor hardening", ContextSwitch, "switches between address spaces")
                .priced(&[pays(Figure::PredictorHardening, Per::Switch).sometimes()]),
            mechanism("stibp", "STIBP", UserCode, "indirect branches on cores with SMT"),
            mechanism("count-cache-flush", "count-cache flush", ContextSwitch, "every context switch")
                .unmeasured(OTHER_ARCHITECTURE),
            mechanism("expoline", "execute trampolines", KernelCode, "every indirect branch in the kernel")
                .unmeasured(OTHER_ARCHITECTURE),
            mechanism("limited-prediction", "limited branch prediction", KernelCode, "branches in the kernel")
                .unmeasured(OTHER_ARCHITECTURE),
            mechanism("bhb-clear-vm", "history clearing for guests", VmExit, "every exit from a guest")
                .priced(&[pays(Figure::BhbLoop, Per::Exit)]),
            mechanism("pbrsb", "PBRSB sequence", VmExit, "every exit from a guest")
                .priced(&[pays(Figure::Fence, Per::Exit)]),
            mechanism("ibpb-opt-in", "IBPB on request", OnRequest, "threads that ask through prctl")
                .measured("--configs default,indirect-branch"),
            mechanism("stibp-opt-in", "STIBP on request", OnRequest, "threads that ask through prctl")
                .measured("--configs default,indirect-branch"),
        ],
        statuses: &[
            mitigated("^Mitigation: Enhanced & IBRS + Retpolines", &["eibrs", "retpoline"]),
            mitigated("^Mitigation: Enhanced & IBRS + LFENCE", &["eibrs", "lfence"]),
            mitigated("^Mitigation: Enhanced", &["eibrs"]),
            mitigated("^Mitigation: IBRS", &["ibrs"]),
            mitigated("^Mitigation: Retpoline", &["retpoline"]),
            mitigated("^Mitigation: Full AMD retpoline", &["retpoline", "lfence"]).level(Attempted),
            mitigated("^Mitigation: Full & retpoline", &["retpoline"]),
            mitigated("^Mitigation: LFENCE", &["lfence"]).level(Attempted),
            vulnerable("^Vulnerable: LFENCE", &["lfence"]),
            vulnerable("^Vulnerable: eIBRS+LFENCE", &["eibrs", "lfence"]),
            vulnerable("^Vulnerable: eIBRS with", &["eibrs"]),
            vulnerable("^Vulnerable: Retpoline", &["retpoline"]),
            vulnerable("^Vulnerable: Minimal & retpoline", &["retpoline"]),
            vulnerable("^Vulnerable: Unprivileged eBPF enabled", &["bhb-clear"]),
            mitigated("^Mitigation: CSV2", &[]),
            mitigated("^Mitigation: Branch predictor hardening", &["bp-harden"]),
            mitigated("^Mitigation: Software count cache flush", &["count-cache-flush"]),
            mitigated("^Mitigation: Indirect branch", &[]),
            mitigated("^Mitigation: etokens", &[]),
            mitigated("^Mitigation: execute trampolines", &["expoline"]),
            mitigated("^Mitigation: limited branch prediction", &["limited-prediction"]),
        ],
        fields: &[
            // The status describes only the kernel's own protection. Processes and guests are
            // protected from each other by IBPB and STIBP.
            mitigated(ALWAYS, &[]).opens(CROSS_THREAD),
            // Unlike retpolines, enhanced IBRS also covers returns, and code that was built without
            // retpolines.
            mitigated(EIBRS, &[]).against("branches without retpolines", INTO_KERNEL),
            // Intel's enhanced IBRS includes STIBP, so the kernel prints no STIBP field.
            mitigated("^Mitigation: Enhanced & !STIBP | ^Vulnerable: eIBRS", &[]).covers(CROSS_THREAD),
            mitigated("IBPB: conditional", &["ibpb-opt-in"]).covers(USER_USER).level(Level::OnRequest),
            mitigated("IBPB: conditional", &[]).covers(USER_USER).provided(State::is_restricted),
            mitigated("IBPB: conditional", &[]).covers(GUEST_GUEST),
            mitigated("IBPB & !IBPB: conditional & !IBPB: disabled & !without IBPB", &["ibpb"])
                .covers(BETWEEN_PEERS),
            mitigated("STIBP: conditional", &["stibp-opt-in"]).covers(CROSS_THREAD).level(Level::OnRequest),
            mitigated("STIBP: conditional", &[]).covers(CROSS_THREAD).provided(State::is_restricted),
            mitigated("STIBP & !STIBP: conditional & !STIBP: disabled", &["stibp"]).covers(CROSS_THREAD),
            mitigated("STIBP: disabled", &[]),
            mitigated("RSB filling", &["rsb-fill"]),
            mitigated("PBRSB-eIBRS: SW sequence", &["pbrsb"]).against("PBRSB", GUEST_HOST),
            mitigated("BHI: BHI_DIS_S", &["bhi-dis"]).against("BHI", INTO_KERNEL),
            mitigated("BHI: SW loop", &["bhb-clear"]).against("BHI", INTO_KERNEL),
            mitigated("KVM: SW loop", &["bhb-clear-vm"]).against("BHI", GUEST_HOST),
            mitigated("BHI: Retpoline | IBRS + Retpolines & !BHI", &[]).against("BHI", INTO_KERNEL),
            mitigated("BHB$ & !but not BHB", &["bhb-clear"]).against("BHB", INTO_KERNEL),
            mitigated("Unprivileged eBPF enabled", &[]).against("BHB", INTO_KERNEL),
            mitigated(UNPRIVILEGED_EBPF, &["bhi-hidden"]).against("BHI", INTO_KERNEL).provided(State::mitigates_bhi),
            mitigated(UNPRIVILEGED_EBPF, &["ibpb-opt-in"]).covers(BETWEEN_PEERS).level(Level::OnRequest)
                .provided(|state| state.thread.branches_are("conditional")),
            mitigated(UNPRIVILEGED_EBPF, &["ibpb"]).covers(BETWEEN_PEERS)
                .provided(|state| state.thread.branches_are("always disabled")),
            partial("BHI: Vulnerable", &[]),
            partial("BHI: Syscall hardening", &[]),
            partial("PBRSB-eIBRS: Vulnerable", &[]),
            partial("but not BHB", &[]),
            partial("vulnerable module", &[]),
        ],
        parameters: &[
            parameter(&["spectre_v2=off", "nospectre_v2"], &[Off])
                .lowers(&[("retbleed", "IBRS"), ("retbleed", "Stuffing"), (ITS, "")]),
            parameter(&["spectre_v2=on"], &[Says("^Mitigation & !conditional | ^Vulnerable: eIBRS")]),
            parameter(&["spectre_v2=auto"], &[Says("!^Vulnerable$ & !^Vulnerable; IBPB & !^Vulnerable; STIBP")]),
            parameter(&["spectre_v2=retpoline", "spectre_v2=retpoline,generic"],
                &[Says("retpoline & !^Mitigation: Enhanced & !^Mitigation: IBRS & !^Vulnerable")])
                .lowers(&[(V2, EIBRS), ("retbleed", "IBRS")]),
            parameter(&["spectre_v2=retpoline,lfence", "spectre_v2=retpoline,amd"],
                &[Says("!^Mitigation: Retpolines & !generic & !^Mitigation: Enhanced & !^Mitigation: IBRS \
                        & !^Vulnerable$ & !^Vulnerable; IBPB & !^Vulnerable; STIBP")])
                .lowers(&[(V2, ""), ("retbleed", "IBRS"), (ITS, "")]),
            parameter(&["spectre_v2=ibrs"], &[Says("^Mitigation: IBRS")]),
            parameter(&["spectre_v2=eibrs"],
                &[Says("^Mitigation: Enhanced & !IBRS + Retpolines & !LFENCE | ^Vulnerable: eIBRS with")]),
            parameter(&["spectre_v2=eibrs,retpoline"], &[Says("^Mitigation: Enhanced & IBRS + Retpolines")]),
            parameter(&["spectre_v2=eibrs,lfence"], &[Says("IBRS + LFENCE")]).lowers(&[(ITS, "")]),
            parameter(&["spectre_v2_user=off"], &[Field("!conditional & !always-on & !forced")])
                .lowers(&[(V2, "IBPB"), (V2, UNPRIVILEGED_EBPF), ("retbleed", "STIBP")]),
            parameter(&["spectre_v2_user=on"], &[Field("IBPB: always-on")]),
            parameter(&["spectre_v2_user=auto", "spectre_v2_user=prctl", "spectre_v2_user=seccomp"],
                &[Field("conditional & !IBPB: always-on & !IBPB: disabled & !STIBP: forced")])
                .lowers(&[(V2, "IBPB: always-on"), (V2, "STIBP: forced")]),
            parameter(&["spectre_v2_user=prctl,ibpb", "spectre_v2_user=seccomp,ibpb"],
                &[Field("IBPB: always-on & !STIBP: forced")]).lowers(&[(V2, "STIBP: forced")]),
            parameter(&["spectre_bhi=off"], &[Field("!SW loop & !BHI_DIS_S")])
                .lowers(&[(V2, "SW loop | BHI_DIS_S | unprivileged eBPF")]),
            parameter(&["spectre_bhi=on"], &[Field("BHI & !BHI: Vulnerable")]),
            parameter(&["spectre_bhi=vmexit"], &[Field("!BHI: SW loop & !BHI: Vulnerable$")])
                .lowers(&[(V2, "BHI: SW loop | BHI_DIS_S | unprivileged eBPF")]),
            parameter(&["nospectre_bhb"], &[Says("!CSV2, BHB & !hardening, BHB & !eBPF")]).lowers(&[(V2, "")]),
        ],
        off: &[
            unit("spectre-v2", &["ibrs", "eibrs", "retpoline", "lfence", "rsb-fill", "pbrsb"])
                .means("Turns off IBRS or retpolines, and on x86 also the BHI and ITS mitigations, IBPB and STIBP")
                .debugfs(&["ibrs_enabled", "retp_enabled"]).off(ALWAYS, "spectre_v2=off"),
            unit("bhi", &["bhb-clear", "bhi-dis", "bhi-hidden", "bhb-clear-vm"])
                .means("Turns off x86's mitigation of Branch History Injection (BHI)")
                .within("spectre-v2")
                .off(ALWAYS, "spectre_bhi=off"),
            unit("spectre-v2-user", &["ibpb", "stibp"])
                .means("Turns off IBPB and STIBP, which protect processes from each other, for the whole machine")
                .within("spectre-v2")
                .debugfs(&["ibpb_enabled"]).off(ALWAYS, "spectre_v2_user=off"),
            unit("spectre-v2", &["bp-harden"]).arm64().off(ALWAYS, "nospectre_v2"),
            unit("bhb", &["bhb-clear"])
                .means("Turns off arm64's clearing of branch history (Spectre-BHB)")
                .arm64().off(ALWAYS, "nospectre_bhb"),
        ],
        variants: &[
            variant("bhi-vm-only", "bhb-clear", "BHI: SW loop", &["spectre_bhi=vmexit"])
                .means("Branch history is cleared after a guest, but no longer on system calls"),
            variant("bhi-retpoline", "bhb-clear", "^Mitigation: Enhanced & !IBRS + Retpolines",
                &["spectre_v2=eibrs,retpoline"])
                .means("Retpolines join enhanced IBRS, so that many CPUs need not clear branch history"),
            variant("retpoline", "eibrs", "^Mitigation: Enhanced", &["spectre_v2=retpoline"])
                .means("Retpolines take the place of enhanced IBRS against Spectre v2"),
            variant("ibpb-on-request", "ibpb", "IBPB: always-on", &["spectre_v2_user=prctl"])
                .means("IBPB and STIBP apply only to the threads that ask for them"),
        ],
        affects: EVERY_CPU,
        boot: &[
            status("spectre_v2 nospectre_v2", &[
                OFF,
                asked("retpoline retpoline,generic", "Mitigation: Retpolines"),
                asked("retpoline,lfence retpoline,amd", "Vulnerable: LFENCE"),
                asked("ibrs", "Mitigation: IBRS").provided(|boot| boot.has("intel") && boot.has("ibrs")),
                asked("eibrs,retpoline", "Mitigation: Enhanced / Automatic IBRS + Retpolines")
                    .provided(|boot| boot.has("ibrs_enhanced")),
                asked("eibrs,lfence", "Mitigation: Enhanced / Automatic IBRS + LFENCE")
                    .provided(|boot| boot.has("ibrs_enhanced")),
                given(|boot| boot.was(V2, UNPRIVILEGED_EBPF), "Vulnerable: eIBRS with unprivileged eBPF"),
                given(|boot| boot.has("ibrs_enhanced"), "Mitigation: Enhanced / Automatic IBRS"),
                given(needs_ibrs_for_retbleed, "Mitigation: IBRS"),
                otherwise("Mitigation: Retpolines"),
            ]),
            field("IBPB", "spectre_v2_user", &[
                given(|boot| !boot.has("ibpb"), ""),
                given(is_switched_off, "IBPB: disabled"),
                asked("off", "IBPB: disabled").provided(|boot| !boot.asks(V2, "on")),
                // The first kernels had no other mode.
                given(|boot| !boot.prints(V2, "IBPB: conditional | IBPB: always-on | IBPB: disabled"), "IBPB"),
                asked("prctl,ibpb seccomp,ibpb on", "IBPB: always-on"),
                given(|boot| boot.asks(V2, "on"), "IBPB: always-on"),
                otherwise("IBPB: conditional"),
            ]).vectors(BETWEEN_PEERS),
            field("IBRS_FW", "", &[given(needs_ibrs_for_firmware, "IBRS_FW")]),
            field("STIBP", "spectre_v2_user", &[
                given(|boot| boot.shows(V2, EIBRS) && boot.has("intel"), ""),
                given(|boot| !uses_stibp(boot), "STIBP: disabled"),
                asked("on", "STIBP: forced"),
                given(|boot| boot.asks(V2, "on"), "STIBP: forced"),
                given(|boot| boot.shows("retbleed", "untrained | IBPB") || boot.has("stibp_always_on"), "STIBP: always-on"),
                given(|boot| boot.has("smt"), "STIBP: conditional"),
            ]).vectors(BETWEEN_PEERS),
            field("RSB", "", &[given(fills_rsb, "RSB filling")]),
            field("PBRSB", "", &[
                given(|boot| !boot.prints(V2, "PBRSB"), ""),
                given(|boot| !boot.has("eibrs_pbrsb"), "PBRSB-eIBRS: Not affected"),
                given(|boot| boot.asks(V2, "off"), "PBRSB-eIBRS: Vulnerable"),
                otherwise("PBRSB-eIBRS: SW sequence"),
            ]),
            field("BHI", "spectre_bhi", &[
                given(|boot| !boot.prints(V2, "BHI"), ""),
                given(|boot| !boot.has("bhi"), "BHI: Not affected"),
                given(retpolines_stop_bhi, "BHI: Retpoline"),
                asked("off", "BHI: Vulnerable"),
                given(is_switched_off, "BHI: Vulnerable"),
                given(|boot| boot.has("bhi_ctrl"), "BHI: BHI_DIS_S"),
                asked("vmexit", "BHI: Vulnerable, KVM: SW loop").provided(|boot| boot.since([6, 11])),
                asked("auto", "BHI: Vulnerable, KVM: SW loop").provided(|boot| boot.trusts(USER_KERNEL)),
                otherwise("BHI: SW loop, KVM: SW loop"),
            ]),
            field("module", "", &[
                given(|boot| boot.was(V2, "vulnerable module") && !boot.asks(V2, "off"), "vulnerable module loaded"),
            ]),
            decision(Shows::IndirectBranch, "", &[
                given(|boot| !boot.affected(V2), "not affected"),
                given(|boot| is_on_request(boot) && is_forced_by_seccomp(boot), "conditional force disabled"),
                given(|boot| is_on_request(boot) && boot.observed().thread.branches_are("conditional disabled"),
                    "conditional disabled"),
                given(is_on_request, "conditional enabled"),
                given(|boot| boot.shows("IBPB", "always-on") || boot.shows("STIBP", "always-on | forced"), "always disabled"),
                otherwise("always enabled"),
            ]),
            status("nospectre_v2", &[
                given(|boot| boot.was(V2, "eBPF") && boot.shows("BHB", "^BHB"), "Vulnerable: Unprivileged eBPF enabled"),
                given(|boot| boot.has("csv2"), "Mitigation: CSV2"),
                OFF,
                otherwise("Mitigation: Branch predictor hardening"),
            ]).arm64(),
            field("BHB", "nospectre_bhb", &[
                given(|boot| !boot.has("bhb") || (boot.asks(V2, "off") && !boot.has("csv2")), ""),
                asked("off", "but not BHB"),
                otherwise("BHB"),
            ]).arm64(),
        ],
        symbols: &[
            ("retpoline", &["__x86_indirect_thunk_*"]),
            ("bhb-clear", &["clear_bhb_loop*", "__bp_harden_el1_vectors"]),
        ],
        ..EMPTY
    },
    Vulnerability {
        file: SSB, name: "Speculative Store Bypass", cves: &["CVE-2018-3639"],
        attack: "sandboxed code can read the memory of its own process", vectors: &["user_user"],
        mechanisms: &[
            mechanism("ssbd", "SSBD", UserCode, "loads that follow stores"),
            mechanism("ssbd-kernel", "SSBD in the kernel", KernelCode, "the kernel's loads that follow stores"),
            mechanism("stf-barrier", "store-forwarding barrier", KernelEntry, "every entry and exit")
                .unmeasured(OTHER_ARCHITECTURE),
            mechanism("ssbd-opt-in", "SSBD on request", OnRequest, "threads that ask through prctl")
                .measured("--configs default,ssbd"),
            mechanism("ssbd-seccomp", "SSBD under seccomp", OnRequest, "threads with a seccomp filter")
                .measured("--configs seccomp-spec-allow,seccomp"),
        ],
        statuses: &[
            mitigated("^Mitigation: SSB disabled via prctl", &["ssbd"]).provided(State::forces_ssbd),
            partial("^Mitigation: SSB disabled & seccomp", &["ssbd-opt-in", "ssbd-seccomp"]).level(Level::Seccomp),
            partial("^Mitigation: SSB disabled via prctl", &["ssbd-opt-in"]).level(Level::OnRequest),
            mitigated("^Mitigation: SSB disabled$", &["ssbd"]),
            mitigated("^Mitigation: Kernel entry/exit barrier", &["stf-barrier"]),
        ],
        fields: &[
            mitigated("^Mitigation: SSB", &["ssbd-kernel"]).covers(USER_KERNEL)
                .provided(is_arm),
            mitigated("via prctl", &[]).covers(USER_USER).provided(|state| state.thread.ssbd() == Some(true)),
        ],
        parameters: &[
            parameter(&["spec_store_bypass_disable=off", "nospec_store_bypass_disable", "ssbd=force-off"], &[Off]),
            parameter(&["spec_store_bypass_disable=on"], &[Says("^Mitigation: SSB disabled$")]),
            parameter(&["ssbd=force-on"], &[Says("^Mitigation"), ForcedSsbd]),
            parameter(&["spec_store_bypass_disable=auto"], &[Says("via prctl")]).lowers(&[(SSB, "disabled$")]),
            parameter(&["spec_store_bypass_disable=prctl", "ssbd=kernel"], &[Says("via prctl$")])
                .lowers(&[(SSB, "!via prctl$")]),
            parameter(&["spec_store_bypass_disable=seccomp"], &[Says("seccomp")]).lowers(&[(SSB, "disabled$")]),
        ],
        off: &[
            unit("ssbd", &["ssbd", "ssbd-seccomp"])
                .means("Turns off the Speculative Store Bypass mitigation (SSBD)")
                .debugfs(&["ssbd_enabled"])
                .off(ALWAYS, "spec_store_bypass_disable=off"),
            unit("ssbd", &["ssbd", "ssbd-kernel"]).arm64().off(ALWAYS, "ssbd=force-off"),
        ],
        variants: &[
            variant("ssbd-on-request", "ssbd", "disabled$", &["spec_store_bypass_disable=prctl"])
                .means("SSBD applies only to the threads that ask for it"),
        ],
        affects: EVERY_CPU,
        boot: &[
            status("spec_store_bypass_disable nospec_store_bypass_disable", &[
                OFF,
                given(|boot| !boot.has("ssbd"), VULNERABLE),
                asked("on", "Mitigation: Speculative Store Bypass disabled"),
                asked("seccomp", SSBD_UNDER_SECCOMP),
                asked("auto", SSBD_UNDER_SECCOMP).provided(|boot| !boot.since([5, 16])),
                asked("prctl", SSBD_ON_REQUEST),
                otherwise(SSBD_ON_REQUEST),
            ]),
            status("ssbd", &[
                asked("force-off off", VULNERABLE),
                given(|boot| boot.has("ssbs"), SSBD_ON_REQUEST),
                otherwise(VULNERABLE),
            ]).arm64(),
            decision(Shows::StoreBypass, "ssbd", &[
                given(|boot| !boot.affected(SSB), "not vulnerable"),
                given(|boot| boot.shows(SSB, "^Vulnerable"), "vulnerable"),
                asked("force-on", "not vulnerable").provided(|boot| is_arm(boot.observed())),
                given(|boot| boot.shows(SSB, "disabled$"), "globally mitigated"),
                given(|boot| boot.shows(SSB, "seccomp") && has_filter(boot), "thread force mitigated"),
                given(|boot| boot.observed().thread.store_bypass.as_deref() == Some("thread mitigated"), "thread mitigated"),
                otherwise("thread vulnerable"),
            ]).on_both_architectures(),
        ],
        ..EMPTY
    },
];

/// A kernel from before the swapgs fences has nothing to switch.
fn has_swapgs_fences(boot: &dyn Boot) -> bool {
    boot.prints("spectre_v1", "swapgs")
}

/// Whether Spectre v2 is switched off in a way that takes IBPB, STIBP and BHI along. Attack-vector
/// controls leave each of those to its own vectors.
fn is_switched_off(boot: &dyn Boot) -> bool {
    boot.asks(V2, "off") && (boot.names(V2) || !boot.has_attack_vectors())
}

fn needs_ibrs_for_retbleed(boot: &dyn Boot) -> bool {
    let prefers_retpolines = boot.asks("retbleed", "off")
        || (boot.asks("retbleed", "stuff") && boot.since([6, 2]))
        || (boot.asks(V2, "on") && boot.has_attack_vectors());
    boot.affected("retbleed") && !prefers_retpolines && boot.has("intel") && boot.has("ibrs")
}

/// On the AMD CPUs that Retbleed affects, calls to the firmware get an IBPB in its place.
fn needs_ibrs_for_firmware(boot: &dyn Boot) -> bool {
    boot.shows(V2, "^Mitigation: Retpolines | ^Vulnerable: LFENCE")
        && boot.has("ibrs")
        && !(boot.affected("retbleed") && !boot.has("intel") && boot.has("ibpb"))
}

fn uses_stibp(boot: &dyn Boot) -> bool {
    let is_unwanted =
        boot.asks("STIBP", "off") || (boot.asks("STIBP", "auto") && boot.trusts(CROSS_THREAD));
    !is_switched_off(boot)
        && (!is_unwanted || boot.asks(V2, "on"))
        && boot.has("stibp")
        && boot.has("smt_possible")
}

/// Older kernels fill the return stack buffer under enhanced IBRS too.
fn fills_rsb(boot: &dyn Boot) -> bool {
    let fills_with_eibrs = boot.was(V2, "Enhanced & RSB filling") && !boot.since([6, 15]);
    !boot.asks(V2, "off") && (!boot.shows(V2, EIBRS) || fills_with_eibrs)
}

/// Retpolines are enough unless the CPU has RRSBA and no control to turn that off. The CPUs with
/// BHI_DIS_S have the control.
fn retpolines_stop_bhi(boot: &dyn Boot) -> bool {
    boot.shows(V2, "Retpolines")
        && (!boot.has("ibrs_enhanced") || boot.has("bhi_ctrl") || !boot.has("rrsba"))
}

fn is_on_request(boot: &dyn Boot) -> bool {
    boot.shows("IBPB", "conditional") || boot.shows("STIBP", "conditional")
}

fn has_filter(boot: &dyn Boot) -> bool {
    boot.observed().thread.seccomp.is_some_and(|mode| mode > 0)
}

fn is_forced_by_seccomp(boot: &dyn Boot) -> bool {
    has_filter(boot)
        && (boot.asks("IBPB", "seccomp seccomp,ibpb")
            || (boot.asks("IBPB", "auto") && !boot.since([5, 16])))
}
