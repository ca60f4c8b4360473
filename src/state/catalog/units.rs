//! Couplings: what can only be switched together, and the other ways to the same protection.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Arch {
    X86,
    Arm64,
}

/// Mechanisms that go away together, and how.
#[derive(Debug)]
pub struct Unit {
    /// The stem of its configurations' names.
    pub name: &'static str,
    pub arch: Arch,
    /// It is there to be switched when any of these runs.
    pub mechanisms: &'static [&'static str],
    /// A file, a pattern, and the parameter that is needed when the file matches it.
    pub off: &'static [(&'static str, &'static str, &'static str)],
    /// It runs only while this other unit does.
    pub within: Option<&'static str>,
    /// RHEL 7's run-time switches for it, which 0 turns off.
    pub debugfs: &'static [&'static str],
}

const AFFECTED: &str = "!Not affected";
const V2: &str = "spectre_v2";
const SRSO: &str = "spec_rstack_overflow";
const ITS: &str = "indirect_target_selection";

const X86: Unit =
    Unit { name: "", arch: Arch::X86, mechanisms: &[], off: &[], within: None, debugfs: &[] };
const IN_V2: Unit = Unit { within: Some("spectre-v2"), ..X86 };
const ARM: Unit = Unit { arch: Arch::Arm64, ..X86 };

#[rustfmt::skip]
pub const UNITS: &[Unit] = &[
    Unit {
        name: "pti", mechanisms: &["pti"], off: &[("meltdown", "", "pti=off")],
        debugfs: &["pti_enabled"], ..X86
    },
    Unit {
        name: "spectre-v2", mechanisms: &["ibrs", "eibrs", "retpoline", "lfence", "rsb-fill"],
        off: &[(V2, "", "spectre_v2=off")], debugfs: &["ibrs_enabled", "retp_enabled"], ..X86
    },
    // On Intel this is a swap: without Retbleed to cover, the kernel picks retpolines over IBRS.
    Unit {
        name: "retbleed", mechanisms: &["ibrs", "call-depth"],
        off: &[
            ("retbleed", "^Mitigation", "retbleed=off"),
            (ITS, "Stuffing", "indirect_target_selection=off"),
        ],
        ..IN_V2
    },
    Unit {
        name: "bhi", mechanisms: &["bhb-clear", "bhi-dis"], off: &[(V2, "", "spectre_bhi=off")],
        ..IN_V2
    },
    Unit {
        name: "its", mechanisms: &["its-thunk"], off: &[(ITS, "", "indirect_target_selection=off")],
        ..IN_V2
    },
    Unit {
        name: "spectre-v2-user", mechanisms: &["ibpb", "stibp"],
        off: &[(V2, "", "spectre_v2_user=off")], debugfs: &["ibpb_enabled"], ..IN_V2
    },
    // While any of Intel's four keeps VERW, the kernel switches the others back on.
    Unit {
        name: "verw", mechanisms: &["verw", "verw-vm"],
        off: &[
            ("mds", AFFECTED, "mds=off"),
            ("tsx_async_abort", AFFECTED, "tsx_async_abort=off"),
            ("mmio_stale_data", AFFECTED, "mmio_stale_data=off"),
            ("reg_file_data_sampling", AFFECTED, "reg_file_data_sampling=off"),
            ("tsa", AFFECTED, "tsa=off"),
        ],
        ..X86
    },
    // On Zen 1 and 2 both use the return thunk, so ending one leaves much of the cost.
    Unit {
        name: "returns", mechanisms: &["return-thunk", "safe-ret", "ibpb-entry"],
        off: &[("retbleed", AFFECTED, "retbleed=off"), (SRSO, AFFECTED, "spec_rstack_overflow=off")],
        ..X86
    },
    Unit {
        name: "swapgs", mechanisms: &["swapgs"], off: &[("spectre_v1", "", "nospectre_v1")], ..X86
    },
    Unit {
        name: "ssbd", mechanisms: &["ssbd", "ssbd-seccomp"],
        off: &[("spec_store_bypass", "", "spec_store_bypass_disable=off")],
        debugfs: &["ssbd_enabled"], ..X86
    },
    Unit {
        name: "gds", mechanisms: &["gds", "avx-off"],
        off: &[("gather_data_sampling", "!locked", "gather_data_sampling=off")], ..X86
    },
    Unit { name: "srbds", mechanisms: &["srbds"], off: &[("srbds", "", "srbds=off")], ..X86 },
    Unit { name: "l1tf", mechanisms: &["l1d-flush"], off: &[("l1tf", "", "l1tf=off")], ..X86 },
    Unit {
        name: "nx-huge-pages", mechanisms: &["nx-huge-pages"],
        off: &[("itlb_multihit", "", "kvm.nx_huge_pages=off")], ..X86
    },
    Unit {
        name: "vm-barriers", mechanisms: &["ibpb-vmm", "ibpb-vmexit", "reduced-speculation"],
        off: &[("vmscape", AFFECTED, "vmscape=off"), (SRSO, AFFECTED, "spec_rstack_overflow=off")],
        ..X86
    },
    Unit { name: "pti", mechanisms: &["pti"], off: &[("meltdown", "", "kpti=0")], ..ARM },
    Unit { name: "spectre-v2", mechanisms: &["bp-harden"], off: &[(V2, "", "nospectre_v2")], ..ARM },
    Unit { name: "bhb", mechanisms: &["bhb-clear"], off: &[(V2, "", "nospectre_bhb")], ..ARM },
    Unit {
        name: "ssbd", mechanisms: &["ssbd"], off: &[("spec_store_bypass", "", "ssbd=force-off")],
        ..ARM
    },
];

/// Another way to mitigate the same thing, on x86.
#[derive(Debug)]
pub struct Variant {
    pub name: &'static str,
    /// The mechanism that it stands in for.
    pub replaces: &'static str,
    /// It applies when this file matches this pattern.
    pub when: (&'static str, &'static str),
    pub params: &'static [&'static str],
    /// A CPU flag that it needs.
    pub flag: Option<&'static str>,
}

const fn variant(
    name: &'static str,
    replaces: &'static str,
    when: (&'static str, &'static str),
    params: &'static [&'static str],
) -> Variant {
    Variant { name, replaces, when, params, flag: None }
}

const fn with_ibpb(variant: Variant) -> Variant {
    Variant { flag: Some("ibpb"), ..variant }
}

const HAS_MICROCODE: (&str, &str) = (SRSO, "!no microcode");

#[rustfmt::skip]
pub const VARIANTS: &[Variant] = &[
    variant("retbleed-stuff", "ibrs", ("retbleed", "IBRS"), &["spectre_v2=retpoline", "retbleed=stuff"]),
    variant("its-stuff", "its-thunk", ("retbleed", "^Vulnerable$"),
        &["spectre_v2=retpoline", "retbleed=stuff", "indirect_target_selection=stuff"]),
    variant("its-vm-only", "its-thunk", (ITS, ""), &["indirect_target_selection=vmexit"]),
    variant("bhi-vm-only", "bhb-clear", (V2, "BHI: SW loop"), &["spectre_bhi=vmexit"]),
    variant("bhi-retpoline", "bhb-clear", (V2, "^Mitigation: Enhanced & !IBRS + Retpolines"),
        &["spectre_v2=eibrs,retpoline"]),
    variant("retpoline", "eibrs", (V2, "^Mitigation: Enhanced"), &["spectre_v2=retpoline"]),
    with_ibpb(variant("retbleed-ibpb", "return-thunk", ("retbleed", ""), &["retbleed=ibpb"])),
    variant("retbleed-unret", "ibpb-entry", ("retbleed", "IBPB"), &["retbleed=unret"]),
    with_ibpb(variant("srso-ibpb", "safe-ret", HAS_MICROCODE, &["spec_rstack_overflow=ibpb"])),
    with_ibpb(variant("srso-vm-only", "safe-ret", HAS_MICROCODE, &["spec_rstack_overflow=ibpb-vmexit"])),
    variant("srso-microcode", "safe-ret", HAS_MICROCODE, &["spec_rstack_overflow=microcode"]),
    variant("srso-safe-ret", "ibpb-entry", (SRSO, "IBPB$"), &["spec_rstack_overflow=safe-ret"]),
    variant("tsa-vm-only", "verw", ("tsa", "^Mitigation"), &["tsa=vm"]),
    variant("ibpb-on-request", "ibpb", (V2, "IBPB: always-on"), &["spectre_v2_user=prctl"]),
    variant("ssbd-on-request", "ssbd", ("spec_store_bypass", "disabled$"),
        &["spec_store_bypass_disable=prctl"]),
];

/// Attack-vector controls that fit a common trust model: a name, and what `mitigations=` gains.
pub const VECTOR_VARIANTS: &[(&str, [&str; 2])] = &[
    ("trusted-guests", ["no_guest_host", "no_guest_guest"]),
    ("trusted-users", ["no_user_kernel", "no_user_user"]),
];
