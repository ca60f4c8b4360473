//! The attacks that sample data which is left behind in a core's caches and buffers.

use super::*;

const TAA: &str = "tsx_async_abort";
const MMIO: &str = "mmio_stale_data";
const GDS: &str = "gather_data_sampling";
const CLEARS: &str = "Clear CPU buffers";
const L1TF_GUESTS: &[&str] = &["guest_host", "cross_thread"];

/// Buffer clearing is switched off for all its vulnerabilities together. If any one of MDS, TAA,
/// MMIO Stale Data and RFDS still uses VERW, the kernel turns the others' mitigations back on.
const VERW: Unit = unit("verw", &["verw", "verw-vm"])
    .means("Turns off buffer clearing (VERW) against MDS, TAA, MMIO Stale Data, RFDS and TSA");

const CLEARED: &str = "Mitigation: Clear CPU buffers";
const ATTEMPTED: &str = "Vulnerable: Clear CPU buffers attempted, no microcode";
const NO_MICROCODE: &str = "Vulnerable: No microcode";
const STAYS_OFF: Choice = OFF.provided(|boot| !clears_buffers(boot));
const IN_GUEST: Choice = given(|boot| boot.has("hypervisor"), "SMT Host state unknown");
const WITH_SMT: Choice = given(|boot| boot.has("smt"), "SMT vulnerable");
const WITHOUT_SMT: Choice = otherwise("SMT disabled");

const BUFFERS: Vulnerability = Vulnerability {
    attack: "a process or guest can sample data of the kernel, other processes or guests",
    vectors: ALL_DOMAINS,
    siblings: true,
    fields: &[SMT_GAP, mitigated("SMT Host state unknown", &[]).opens(CROSS_THREAD)],
    ..EMPTY
};

#[rustfmt::skip]
pub const ENTRIES: &[Vulnerability] = &[
    Vulnerability {
        file: "l1tf", name: "L1TF", cves: &["CVE-2018-3615", "CVE-2018-3620", "CVE-2018-3646"],
        attack: "a guest can read host memory that is in the L1 cache", vectors: INTO_KERNEL, siblings: true,
        mechanisms: &[mechanism("l1d-flush", "L1D flush", VmExit, "entries to a guest")],
        statuses: &[
            mitigated("^Mitigation: PTE Inversion", &[]),
            mitigated("^Mitigation: Page Table Inversion", &[]),
            mitigated("^Mitigation: RFI Flush", &["rfi-flush"]),
        ],
        fields: &[
            mitigated("cache flushes", &["l1d-flush"]),
            mitigated("VMX: cache flushes", &[]).against("leaks from a VM exit's own code", GUEST_HOST),
            partial("VMX: vulnerable", &[]).opens(L1TF_GUESTS),
            partial("L1D vulnerable", &[]).opens(L1TF_GUESTS),
            // Sysfs does not show the state of the L1D flush until kvm_intel is loaded.
            mitigated("PTE Inversion$", &[]).opens(L1TF_GUESTS)
                .provided(|state| state.flag("vmx") != Some(false) && state.was_told_to_end("l1tf")),
            SMT_GAP,
        ],
        parameters: &[
            parameter(&["l1tf=off"], &[Off]),
            parameter(&["l1tf=flush", "l1tf=flush,nowarn"], &[Says("!VMX: vulnerable & !VMX: cache")]),
            parameter(&["l1tf=flush,nosmt", "l1tf=full", "l1tf=full,force"], &[Says("!vulnerable")]),
            parameter(&["l1d_flush=on"], &[Offers("l1d-flush")]),
            parameter(&["nosmt", "nosmt=force"], &[SmtOff]),
        ],
        off: &[unit("l1tf", &["l1d-flush"])
            .means("Turns off the flush of the L1 data cache before each entry to a guest")
            .switch("vmentry_l1d_flush=never").off(ALWAYS, "l1tf=off")],
        affects: UP_TO_SKYLAKE,
        boot: &[
            status("l1tf", &[otherwise("Mitigation: PTE Inversion")]),
            field("VMX", "l1tf", &[
                given(|boot| !boot.was("l1tf", "VMX"), ""),
                given(|boot| boot.was("l1tf", "EPT disabled"), "VMX: EPT disabled"),
                given(|boot| boot.was("l1tf", "not necessary"), "VMX: flush not necessary"),
                asked("off", "VMX: vulnerable"),
                asked("full full,force", "VMX: cache flushes"),
                otherwise("VMX: conditional cache flushes"),
            ]),
            field("SMT", "", &[
                given(|boot| !boot.shows("VMX", "VMX & !EPT"), ""),
                given(|boot| !boot.has("smt"), "SMT disabled"),
                given(|boot| !boot.shows("VMX", "vulnerable"), "SMT vulnerable"),
            ]),
            decision(Shows::Switch("vmentry_l1d_flush"), "", &[
                given(|boot| boot.shows("VMX", "vulnerable"), "never"),
                given(|boot| boot.shows("VMX", "VMX: cache"), "always"),
                otherwise("cond"),
            ]),
        ],
        symbols: &[("l1d-flush", &["vmx_l1d_flush"])],
        ..EMPTY
    },
    Vulnerability {
        file: "mds", name: "MDS",
        cves: &["CVE-2018-12126", "CVE-2018-12127", "CVE-2018-12130", "CVE-2019-11091"],
        mechanisms: &[
            mechanism("verw", "buffer clearing (VERW)", KernelEntry, "every return to user space").priced(&[
                pays(Figure::Verw, Per::Entry).provided(|state| !is_amd(state)),
                pays(Figure::VerwForTsa, Per::Entry).provided(is_amd),
                pays(Figure::Verw, Per::Exit).provided(|state| !is_amd(state) && !runs(state, "verw-vm")),
            ]),
            mechanism("verw-vm", "VERW for guests", VmExit, "entries to a guest, and idle").priced(&[
                pays(Figure::Verw, Per::Exit).provided(|state| !is_amd(state) && clears_buffers_for_every_guest(state)),
                pays(Figure::Verw, Per::Exit).sometimes().provided(|state| !is_amd(state) && !clears_buffers_for_every_guest(state)),
                pays(Figure::VerwForTsa, Per::Exit).provided(is_amd),
            ]),
        ],
        statuses: &[
            mitigated("^Mitigation: Clear CPU buffers", &["verw"]),
            vulnerable("^Vulnerable: Clear CPU buffers attempted", &["verw"]),
        ],
        parameters: &[
            parameter(&["mds=off"], &[Off]),
            parameter(&["mds=full"], &[Says(CLEARS)]),
            parameter(&["mds=full,nosmt"], &[Says(CLEARS), Says("!SMT vulnerable")]),
        ],
        off: &[VERW.off(AFFECTED, "mds=off")],
        affects: UP_TO_SKYLAKE,
        boot: &[
            status("mds", &[STAYS_OFF, given(|boot| boot.has("md_clear"), CLEARED), otherwise(ATTEMPTED)]),
            field("SMT", "", &[
                given(|boot| boot.was("mds", "SMT mitigated") && boot.has("smt") && clears_buffers(boot), "SMT mitigated"),
                IN_GUEST, WITH_SMT, WITHOUT_SMT,
            ]),
        ],
        ..BUFFERS
    },
    Vulnerability {
        file: TAA, name: "TAA", cves: &["CVE-2019-11135"],
        statuses: &[
            mitigated("^Mitigation: Clear CPU buffers", &["verw"]),
            vulnerable("^Vulnerable: Clear CPU buffers attempted", &["verw"]),
            mitigated("^Mitigation: TSX disabled", &[]),
        ],
        parameters: &[
            parameter(&["tsx_async_abort=off"], &[Off]),
            parameter(&["tsx_async_abort=full"], &[Says("!^Vulnerable$")]),
            parameter(&["tsx_async_abort=full,nosmt"], &[Says("!^Vulnerable$ & !SMT vulnerable")]),
            parameter(&["tsx=off"], &[NoFlag("rtm")]),
            parameter(&["tsx=on"], &[Says("!TSX disabled")]).lowers(&[(TAA, "TSX disabled"), ("srbds", "TSX")]),
            parameter(&["tsx=auto"], &[Says("TSX disabled")]),
        ],
        off: &[VERW.off(AFFECTED, "tsx_async_abort=off")],
        affects: &["Broadwell", "Skylake", "Cascade Lake"],
        boot: &[
            status("tsx_async_abort", &[
                given(|boot| !boot.has("rtm"), "Mitigation: TSX disabled"),
                STAYS_OFF,
                given(|boot| has_microcode(boot, TAA), CLEARED),
                otherwise(ATTEMPTED),
            ]),
            field("SMT", "", &[given(|boot| !boot.shows(TAA, CLEARS), ""), IN_GUEST, WITH_SMT, WITHOUT_SMT]),
        ],
        ..BUFFERS
    },
    Vulnerability {
        file: "mmio_stale_data", name: "MMIO Stale Data",
        cves: &["CVE-2022-21123", "CVE-2022-21125", "CVE-2022-21166"],
        // This mitigation alone clears buffers only for guests. Clearing on the return to user
        // space comes with MDS or TAA.
        statuses: &[
            mitigated("^Mitigation: Clear CPU buffers", &["verw-vm"]),
            vulnerable("^Vulnerable: Clear CPU buffers attempted", &["verw-vm"]),
        ],
        parameters: &[
            parameter(&["mmio_stale_data=off"], &[Off]),
            parameter(&["mmio_stale_data=full"], &[Says(CLEARS)]),
            parameter(&["mmio_stale_data=full,nosmt"], &[Says(CLEARS), Says("!SMT vulnerable")]),
        ],
        off: &[VERW.off(AFFECTED, "mmio_stale_data=off")],
        affects: UP_TO_ICE_LAKE,
        boot: &[
            status("mmio_stale_data", &[STAYS_OFF, given(|boot| has_microcode(boot, MMIO), CLEARED), otherwise(ATTEMPTED)]),
            field("SMT", "", &[given(|boot| !boot.shows(MMIO, CLEARS), ""), IN_GUEST, WITH_SMT, WITHOUT_SMT]),
        ],
        ..BUFFERS
    },
    Vulnerability {
        file: "reg_file_data_sampling", name: "RFDS", cves: &["CVE-2023-28746"], siblings: false,
        statuses: &[mitigated("^Mitigation: Clear Register File", &["verw"])],
        parameters: &[
            parameter(&["reg_file_data_sampling=off"], &[Off]),
            parameter(&["reg_file_data_sampling=on"], &[Says("^Mitigation")]),
        ],
        off: &[VERW.off(AFFECTED, "reg_file_data_sampling=off")],
        boot: &[status("reg_file_data_sampling", &[
            STAYS_OFF,
            given(|boot| boot.has("rfds_clear"), "Mitigation: Clear Register File"),
            otherwise(NO_MICROCODE),
        ])],
        ..BUFFERS
    },
    Vulnerability {
        file: "tsa", name: "TSA", cves: &["CVE-2024-36350", "CVE-2024-36357"], siblings: false,
        statuses: &[
            partial("^Mitigation: Clear CPU buffers: VM", &["verw-vm"]).covers(&["guest_host", "guest_guest"]),
            partial("^Mitigation: Clear CPU buffers: user/kernel", &["verw"]).covers(&["user_kernel", "user_user"]),
            mitigated("^Mitigation: Clear CPU buffers", &["verw", "verw-vm"]),
            // Only a guest's kernel attempts the clearing, in case its host has the microcode.
            vulnerable("^Vulnerable: Clear CPU buffers attempted", &["verw", "verw-vm"])
                .provided(|state| state.hypervisor.is_some() || state.flag("hypervisor") != Some(false)),
        ],
        parameters: &[
            parameter(&["tsa=off"], &[Off]),
            parameter(&["tsa=on"], &[Says("Clear CPU buffers & !boundary & !VM$")]),
            parameter(&["tsa=user"], &[Says("user/kernel boundary")]).lowers(&[("tsa", "!boundary")]),
            parameter(&["tsa=vm"], &[Says("buffers: VM")]).lowers(&[("tsa", "!VM$")]),
        ],
        off: &[VERW.off(AFFECTED, "tsa=off")],
        variants: &[
            variant("tsa-vm-only", "verw", "^Mitigation", &["tsa=vm"])
                .means("Buffers are cleared against TSA for guests, but no longer for processes"),
        ],
        affects: &["Zen 3", "Zen 4", "Zen 5"],
        boot: &[status("tsa", &[
            OFF,
            given(|boot| !boot.has("verw_clear") && boot.has_attack_vectors(), NO_MICROCODE),
            given(|boot| !boot.has("verw_clear"), ATTEMPTED),
            asked("user", "Mitigation: Clear CPU buffers: user/kernel boundary"),
            asked("vm", "Mitigation: Clear CPU buffers: VM"),
            asked("auto", "Mitigation: Clear CPU buffers: user/kernel boundary")
                .provided(|boot| boot.trusts(&["guest_host", "guest_guest"])),
            asked("auto", "Mitigation: Clear CPU buffers: VM")
                .provided(|boot| boot.trusts(&["user_kernel", "user_user"])),
            otherwise(CLEARED),
        ])],
        ..BUFFERS
    },
    Vulnerability {
        file: "srbds", name: "SRBDS", cves: &["CVE-2020-0543"],
        attack: "a process or guest can read random numbers drawn on any core", vectors: ALL_DOMAINS,
        mechanisms: &[mechanism("srbds", "RDRAND microcode", UserCode, "RDRAND and RDSEED")],
        statuses: &[
            mitigated("^Mitigation: Microcode", &["srbds"]),
            mitigated("^Mitigation: TSX disabled", &[]),
        ],
        parameters: &[parameter(&["srbds=off"], &[Off])],
        off: &[unit("srbds", &["srbds"])
            .means("Turns off the microcode's protection of RDRAND and RDSEED")
            .off(ALWAYS, "srbds=off")],
        boot: &[status("srbds", &[
            given(|boot| boot.was("srbds", "TSX disabled"), "Mitigation: TSX disabled"),
            given(|boot| boot.was("srbds", "No microcode"), NO_MICROCODE),
            OFF,
            otherwise("Mitigation: Microcode"),
        ])],
        ..EMPTY
    },
    Vulnerability {
        file: "gather_data_sampling", name: "GDS (Downfall)", cves: &["CVE-2022-40982"],
        attack: "a process or guest can sample the vector registers of others on its core",
        vectors: VECTORS,
        mechanisms: &[
            mechanism("gds", "gather microcode", UserCode, "vector gather instructions"),
            mechanism("avx-off", "AVX disabled", UserCode, "code that would use AVX"),
        ],
        statuses: &[
            mitigated("^Mitigation: Microcode", &["gds"]),
            mitigated("^Mitigation: AVX disabled", &["avx-off"]),
        ],
        parameters: &[
            parameter(&["gather_data_sampling=off"], &[Off]),
            parameter(&["gather_data_sampling=force"], &[Says("^Mitigation")]),
        ],
        off: &[unit("gds", &["gds", "avx-off"])
            .means("Turns off the microcode's protection of vector gathers against Downfall")
            .off("!locked", "gather_data_sampling=off")],
        affects: &["Skylake", "Cascade Lake", "Ice Lake"],
        boot: &[status("gather_data_sampling", &[
            given(|boot| boot.was(GDS, "^$") && boot.has("hypervisor"), "Unknown: Dependent on hypervisor status"),
            asked("force", "Mitigation: AVX disabled, no microcode").provided(|boot| boot.was(GDS, "no microcode")),
            given(|boot| boot.was(GDS, "no microcode"), NO_MICROCODE),
            given(|boot| boot.was(GDS, "locked"), "Mitigation: Microcode (locked)"),
            OFF,
            otherwise("Mitigation: Microcode"),
        ])],
        ..EMPTY
    },
];

/// Whether any of Intel's four vulnerabilities asks for VERW on the way to user space.
fn clears_buffers(boot: &dyn Boot) -> bool {
    let is_on = |file| boot.affected(file) && !boot.asks(file, "off");
    let has_taa = || boot.affected(TAA) && boot.has("rtm");
    is_on("mds")
        || (is_on(TAA) && has_taa())
        || (is_on(MMIO) && (boot.affected("mds") || has_taa()))
        || (is_on("reg_file_data_sampling") && boot.has("rfds_clear"))
}

/// TAA and MMIO Stale Data may need later microcode than MDS does, which only their files show.
fn has_microcode(boot: &dyn Boot, file: &str) -> bool {
    let needs_flush = file == MMIO && boot.affected("mds");
    let has_flags = || boot.has("md_clear") && (!needs_flush || boot.has("flush_l1d"));
    !boot.was(file, "no microcode") && (boot.was(file, "^Mitigation") || has_flags())
}
