//! The vulnerabilities that sysfs lists but that are not about speculative execution.

use super::*;

const MULTIHIT: &str = "itlb_multihit";

#[rustfmt::skip]
pub const ENTRIES: &[Vulnerability] = &[
    Vulnerability {
        file: "itlb_multihit", name: "iTLB multihit", cves: &["CVE-2018-12207"],
        attack: "a guest can hang the host",
        mechanisms: &[mechanism("nx-huge-pages", "the splitting of huge pages", VmExit, "guests' code, as TLB misses").unpriced(IN_GUEST_CODE)],
        statuses: &[
            mitigated("Mitigation: Split huge pages", &["nx-huge-pages"]).covers(GUEST_HOST),
            // The kernel prints this whenever no guest is running, even if the next guest will not
            // be mitigated.
            partial("Mitigation: VMX disabled", &[]).covers(&[])
                .provided(|state| state.splits_huge_pages() == Some(false)),
            mitigated("Mitigation: VMX disabled", &[]).covers(GUEST_HOST),
            mitigated("Mitigation: VMX unsupported", &[]).covers(GUEST_HOST),
            vulnerable("^KVM: Vulnerable", &[]),
            vulnerable("^Processor vulnerable", &[]),
        ],
        parameters: &[
            parameter(&["kvm.nx_huge_pages=off"], &[Off]),
            parameter(&["kvm.nx_huge_pages=never"], &[Off, Switch("nx_huge_pages", &["never"])]),
            parameter(&["kvm.nx_huge_pages=force"], &[Switch("nx_huge_pages", &["Y", "force"])]),
            parameter(&["kvm.nx_huge_pages=auto"], &[Says("Mitigation")]),
        ],
        off: &[unit("nx-huge-pages", &["nx-huge-pages"]).switch("nx_huge_pages=N")
            .off(ALWAYS, "kvm.nx_huge_pages=off")],
        affects: UP_TO_CASCADE_LAKE,
        boot: &[
            status("kvm.nx_huge_pages", &[
                given(|boot| boot.was(MULTIHIT, "^Processor"), "Processor vulnerable"),
                given(|boot| boot.was(MULTIHIT, "unsupported") || boot.observed().flag("vmx") == Some(false),
                    "KVM: Mitigation: VMX unsupported"),
                given(|boot| !boot.was(MULTIHIT, "Split | KVM: Vulnerable"), "KVM: Mitigation: VMX disabled"),
                asked("off never", "KVM: Vulnerable"),
                otherwise("KVM: Mitigation: Split huge pages"),
            ]).outranks_off(|_, value| value != "auto"),
            decision(Shows::Switch("nx_huge_pages"), "kvm.nx_huge_pages", &[
                asked("never", "never"),
                asked("off", "N"),
                asked("force", "Y"),
                given(|boot| boot.affected(MULTIHIT), "Y"),
                otherwise("N"),
            ]).outranks_off(|_, value| value != "auto"),
        ],
        ..EMPTY
    },
    Vulnerability {
        file: "ghostwrite", name: "GhostWrite", cves: &["CVE-2024-44067"],
        attack: "a process can write to physical memory",
        mechanisms: &[mechanism("xtheadvector-off", "xtheadvector disabled", UserCode, "code that would use it")
                .unmeasured(OTHER_ARCHITECTURE)],
        statuses: &[mitigated("^Mitigation: xtheadvector disabled", &["xtheadvector-off"]).covers(USER_KERNEL)],
        ..EMPTY
    },
    Vulnerability {
        file: "old_microcode", name: "Old microcode", attack: "fixes in newer microcode are missing",
        ..EMPTY
    },
];
