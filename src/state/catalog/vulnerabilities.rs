//! The files in `/sys/devices/system/cpu/vulnerabilities`, and what their strings mean.

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Protection {
    Mitigated,
    Partial,
    Vulnerable,
    NotAffected,
    Unknown,
}

#[derive(Debug)]
pub struct Vulnerability {
    pub file: &'static str,
    pub name: &'static str,
    pub cves: &'static [&'static str],
    /// Who can do what to whom when it is not mitigated.
    pub attack: &'static str,
    /// `mitigations=auto,no_<vector>` ends its mitigation when all of these are named.
    pub vectors: &'static [&'static str],
    /// Pattern, protection, mechanisms that run. The first that matches counts.
    pub heads: &'static [(&'static str, Protection, &'static [&'static str])],
    /// Pattern and mechanism, for the fields after the head. All that match count.
    pub fields: &'static [(&'static str, &'static str)],
    /// Patterns that make a mitigation partial.
    pub gaps: &'static [&'static str],
}

pub fn vulnerability(file: &str) -> Option<&'static Vulnerability> {
    VULNERABILITIES.iter().find(|vulnerability| vulnerability.file == file)
}

pub const VECTORS: &[&str] =
    &["user_kernel", "user_user", "guest_host", "guest_guest", "cross_thread"];
const ALL_DOMAINS: &[&str] = &["user_kernel", "user_user", "guest_host", "guest_guest"];
const INTO_KERNEL: &[&str] = &["user_kernel", "guest_host"];

const BRANCHES: &str = "a process or guest can steer the kernel's branches and read its memory";
const BUFFERS: &str = "a process or guest can sample data of the kernel, other processes or guests";

const PLAIN: Vulnerability = Vulnerability {
    file: "",
    name: "",
    cves: &[],
    attack: BUFFERS,
    vectors: ALL_DOMAINS,
    heads: &[],
    fields: &[],
    gaps: &["SMT vulnerable"],
};

use Protection::{Mitigated, Partial, Vulnerable};

#[rustfmt::skip]
pub const VULNERABILITIES: &[Vulnerability] = &[
    Vulnerability {
        file: "meltdown", name: "Meltdown", cves: &["CVE-2017-5754"],
        attack: "a process can read kernel memory", vectors: &["user_kernel"],
        heads: &[
            ("^Mitigation: PTI", Mitigated, &["pti"]),
            ("^Mitigation: RFI Flush", Mitigated, &["rfi-flush"]),
        ],
        ..PLAIN
    },
    Vulnerability {
        file: "spectre_v1", name: "Spectre v1", cves: &["CVE-2017-5753", "CVE-2019-1125"],
        attack: "a process can read kernel memory past a check", vectors: &["user_kernel"],
        heads: &[
            ("^Mitigation & usercopy/swapgs barriers", Mitigated, &["swapgs"]),
            ("^Mitigation: __user pointer sanitization", Mitigated, &[]),
            ("^Mitigation: Load fences", Mitigated, &[]),
            ("^Mitigation: OSB", Mitigated, &[]),
        ],
        ..PLAIN
    },
    Vulnerability {
        file: "spectre_v2", name: "Spectre v2",
        cves: &["CVE-2017-5715", "CVE-2022-0001", "CVE-2024-2201", "CVE-2022-26373"],
        attack: BRANCHES, vectors: INTO_KERNEL,
        heads: &[
            ("^Mitigation: Enhanced & IBRS + Retpolines", Mitigated, &["eibrs", "retpoline"]),
            ("^Mitigation: Enhanced & IBRS + LFENCE", Mitigated, &["eibrs", "lfence"]),
            ("^Mitigation: Enhanced", Mitigated, &["eibrs"]),
            ("^Mitigation: IBRS", Mitigated, &["ibrs"]),
            ("^Mitigation: Retpoline", Mitigated, &["retpoline"]),
            ("^Mitigation: Full AMD retpoline", Mitigated, &["retpoline", "lfence"]),
            ("^Mitigation: Full & retpoline", Mitigated, &["retpoline"]),
            ("^Mitigation: LFENCE", Mitigated, &["lfence"]),
            ("^Vulnerable: LFENCE", Vulnerable, &["lfence"]),
            ("^Vulnerable: eIBRS+LFENCE", Vulnerable, &["eibrs", "lfence"]),
            ("^Vulnerable: eIBRS with", Vulnerable, &["eibrs"]),
            ("^Vulnerable: Retpoline", Vulnerable, &["retpoline"]),
            ("^Vulnerable: Minimal & retpoline", Vulnerable, &["retpoline"]),
            ("^Vulnerable: Unprivileged eBPF enabled", Vulnerable, &["bhb-clear"]),
            ("^Mitigation: CSV2", Mitigated, &[]),
            ("^Mitigation: Branch predictor hardening", Mitigated, &["bp-harden"]),
            ("^Mitigation: Software count cache flush", Mitigated, &["count-cache-flush"]),
            ("^Mitigation: Indirect branch", Mitigated, &[]),
            ("^Mitigation: etokens", Mitigated, &[]),
            ("^Mitigation: execute trampolines", Mitigated, &["expoline"]),
            ("^Mitigation: limited branch prediction", Mitigated, &["limited-prediction"]),
        ],
        fields: &[
            ("IBPB: conditional", "ibpb-opt-in"),
            ("IBPB & !IBPB: conditional & !IBPB: disabled & !without IBPB", "ibpb"),
            ("STIBP: conditional", "stibp-opt-in"),
            ("STIBP & !STIBP: conditional & !STIBP: disabled", "stibp"),
            ("RSB filling", "rsb-fill"),
            ("PBRSB-eIBRS: SW sequence", "pbrsb"),
            ("BHI: BHI_DIS_S", "bhi-dis"),
            ("BHI: SW loop", "bhb-clear"),
            ("KVM: SW loop", "bhb-clear-vm"),
            ("BHB$ & !but not BHB", "bhb-clear"),
        ],
        gaps: &[
            "BHI: Vulnerable", "BHI: Syscall hardening", "PBRSB-eIBRS: Vulnerable", "but not BHB",
            "vulnerable module",
        ],
    },
    Vulnerability {
        file: "spec_store_bypass", name: "Speculative Store Bypass", cves: &["CVE-2018-3639"],
        attack: "sandboxed code can read the memory of its own process", vectors: &["user_user"],
        heads: &[
            ("^Mitigation: SSB disabled & seccomp", Partial, &["ssbd-opt-in", "ssbd-seccomp"]),
            ("^Mitigation: SSB disabled via prctl", Partial, &["ssbd-opt-in"]),
            ("^Mitigation: SSB disabled$", Mitigated, &["ssbd"]),
            ("^Mitigation: Kernel entry/exit barrier", Mitigated, &["stf-barrier"]),
        ],
        ..PLAIN
    },
    Vulnerability {
        file: "l1tf", name: "L1TF", cves: &["CVE-2018-3615", "CVE-2018-3620", "CVE-2018-3646"],
        attack: "a guest can read host memory that is in the L1 cache", vectors: INTO_KERNEL,
        heads: &[
            ("^Mitigation: PTE Inversion", Mitigated, &[]),
            ("^Mitigation: Page Table Inversion", Mitigated, &[]),
            ("^Mitigation: RFI Flush", Mitigated, &["rfi-flush"]),
        ],
        fields: &[("cache flushes", "l1d-flush")],
        gaps: &["VMX: vulnerable", "SMT vulnerable", "L1D vulnerable"],
    },
    Vulnerability {
        file: "mds", name: "MDS",
        cves: &["CVE-2018-12126", "CVE-2018-12127", "CVE-2018-12130", "CVE-2019-11091"],
        heads: &[
            ("^Mitigation: Clear CPU buffers", Mitigated, &["verw"]),
            ("^Vulnerable: Clear CPU buffers attempted", Vulnerable, &["verw"]),
        ],
        ..PLAIN
    },
    Vulnerability {
        file: "tsx_async_abort", name: "TAA", cves: &["CVE-2019-11135"],
        heads: &[
            ("^Mitigation: Clear CPU buffers", Mitigated, &["verw"]),
            ("^Vulnerable: Clear CPU buffers attempted", Vulnerable, &["verw"]),
            ("^Mitigation: TSX disabled", Mitigated, &[]),
        ],
        ..PLAIN
    },
    // By itself it clears buffers only for guests. MDS or TAA bring the rest.
    Vulnerability {
        file: "mmio_stale_data", name: "MMIO Stale Data",
        cves: &["CVE-2022-21123", "CVE-2022-21125", "CVE-2022-21166"],
        heads: &[
            ("^Mitigation: Clear CPU buffers", Mitigated, &["verw-vm"]),
            ("^Vulnerable: Clear CPU buffers attempted", Vulnerable, &["verw-vm"]),
        ],
        ..PLAIN
    },
    Vulnerability {
        file: "reg_file_data_sampling", name: "RFDS", cves: &["CVE-2023-28746"],
        heads: &[("^Mitigation: Clear Register File", Mitigated, &["verw"])],
        ..PLAIN
    },
    Vulnerability {
        file: "tsa", name: "TSA", cves: &["CVE-2024-36350", "CVE-2024-36357"],
        heads: &[
            ("^Mitigation: Clear CPU buffers: VM", Partial, &["verw-vm"]),
            ("^Mitigation: Clear CPU buffers: user/kernel", Partial, &["verw"]),
            ("^Mitigation: Clear CPU buffers", Mitigated, &["verw", "verw-vm"]),
            ("^Vulnerable: Clear CPU buffers attempted", Vulnerable, &["verw"]),
        ],
        ..PLAIN
    },
    Vulnerability {
        file: "itlb_multihit", name: "iTLB multihit", cves: &["CVE-2018-12207"],
        attack: "a guest can hang the host", vectors: &[],
        heads: &[
            ("Mitigation: Split huge pages", Mitigated, &["nx-huge-pages"]),
            ("Mitigation: VMX disabled", Mitigated, &[]),
            ("Mitigation: VMX unsupported", Mitigated, &[]),
            ("^KVM: Vulnerable", Vulnerable, &[]),
            ("^Processor vulnerable", Vulnerable, &[]),
        ],
        ..PLAIN
    },
    Vulnerability {
        file: "srbds", name: "SRBDS", cves: &["CVE-2020-0543"],
        attack: "a process or guest can read random numbers drawn on any core",
        heads: &[
            ("^Mitigation: Microcode", Mitigated, &["srbds"]),
            ("^Mitigation: TSX disabled", Mitigated, &[]),
        ],
        ..PLAIN
    },
    Vulnerability {
        file: "retbleed", name: "Retbleed", cves: &["CVE-2022-29900", "CVE-2022-29901"],
        attack: "a process or guest can steer the kernel's returns and read its memory",
        vectors: INTO_KERNEL,
        heads: &[
            ("^Mitigation: IBRS", Mitigated, &["ibrs"]),
            // The Spectre v2 mitigation covers it, whatever `retbleed=` says.
            ("^Mitigation: Enhanced IBRS", Mitigated, &[]),
            ("^Mitigation: Stuffing", Mitigated, &["call-depth"]),
            ("^Mitigation: untrained return thunk", Mitigated, &["return-thunk"]),
            ("^Mitigation: IBPB", Mitigated, &["ibpb-entry"]),
            ("^Vulnerable: untrained return thunk", Vulnerable, &["return-thunk"]),
        ],
        ..PLAIN
    },
    Vulnerability {
        file: "spec_rstack_overflow", name: "SRSO", cves: &["CVE-2023-20569"],
        attack: "a process or guest can steer the kernel's returns and read its memory",
        heads: &[
            ("Safe RET, no microcode", Partial, &["safe-ret"]),
            ("^Mitigation: Safe RET", Mitigated, &["safe-ret"]),
            ("^Mitigation: IBPB on VMEXIT only", Mitigated, &["ibpb-vmexit"]),
            ("^Mitigation: IBPB on context switch", Mitigated, &[]),
            ("^Mitigation: IBPB", Mitigated, &["ibpb-entry"]),
            ("^Mitigation: Reduced Speculation", Mitigated, &["reduced-speculation"]),
            ("^Mitigation: SMT disabled", Mitigated, &[]),
            ("^Mitigation: microcode", Partial, &[]),
            ("^Vulnerable: Microcode, no safe RET", Partial, &[]),
        ],
        gaps: &["no microcode"],
        ..PLAIN
    },
    Vulnerability {
        file: "gather_data_sampling", name: "GDS (Downfall)", cves: &["CVE-2022-40982"],
        attack: "a process or guest can sample the vector registers of others on its core",
        vectors: VECTORS,
        heads: &[
            ("^Mitigation: Microcode", Mitigated, &["gds"]),
            ("^Mitigation: AVX disabled", Mitigated, &["avx-off"]),
        ],
        ..PLAIN
    },
    Vulnerability {
        file: "indirect_target_selection", name: "ITS", cves: &["CVE-2024-28956"],
        attack: BRANCHES, vectors: INTO_KERNEL,
        heads: &[
            ("^Mitigation: Aligned branch/return thunks", Mitigated, &["its-thunk"]),
            ("^Mitigation: Retpolines, Stuffing RSB", Mitigated, &["call-depth"]),
            ("^Mitigation: Vulnerable", Vulnerable, &[]),
        ],
        ..PLAIN
    },
    Vulnerability {
        file: "vmscape", name: "VMScape", cves: &["CVE-2025-40300"],
        attack: "a guest can read the memory of its monitor, such as QEMU",
        vectors: &["guest_host"],
        heads: &[
            ("^Mitigation: IBPB before exit to userspace", Mitigated, &["ibpb-vmm"]),
            ("^Mitigation: IBPB on VMEXIT", Mitigated, &["ibpb-vmexit"]),
        ],
        ..PLAIN
    },
    Vulnerability {
        file: "ghostwrite", name: "GhostWrite", cves: &["CVE-2024-44067"],
        attack: "a process can write to physical memory", vectors: &[],
        heads: &[("^Mitigation: xtheadvector disabled", Mitigated, &["xtheadvector-off"])],
        ..PLAIN
    },
    Vulnerability {
        file: "old_microcode", name: "Old microcode",
        attack: "fixes in newer microcode are missing", vectors: &[],
        ..PLAIN
    },
];
