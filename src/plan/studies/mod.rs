//! The five studies of 2018 that `spectax run study-N` repeats.
//!
//! Each study's plan is its file in `examples/`, which has the original size. The entries here
//! make it short enough for a first run, and say how it differs from what the authors did.

mod published;

pub use published::Published;

pub struct Study {
    pub name: &'static str,
    pub title: &'static str,
    /// Who made the study, and on which machine.
    pub credit: &'static str,
    /// What is not as it was in the study, on any machine.
    pub differences: &'static [&'static str],
    pub(super) plan: &'static str,
    /// True if it reboots a real machine. The user must then name that machine with `--on`.
    pub(super) needs_a_host: bool,
    /// The number of blocks at the default size.
    pub(super) blocks: u32,
    /// The workload, parameter and values that the default size has in place of the plan's.
    pub(super) shorter: &'static [(&'static str, &'static str, &'static [&'static str])],
}

const LATER_MITIGATIONS: &str = "Mitigations that came after 2018 stay at the kernel's defaults \
    in every configuration, so the baseline is not free of mitigations.";

pub static STUDIES: [Study; 5] = [
    Study {
        name: "study-1",
        title: "System calls and pipes",
        credit: "Open Telekom Cloud, January and February 2018, with Linux 4.14.19 on two Xeon \
                 E5-2667 v4",
        differences: &[
            LATER_MITIGATIONS,
            "PTI and retpolines are forced on, even if this CPU does not need them.",
        ],
        plan: include_str!("../../../examples/study-1-syscalls-and-pipes.toml"),
        needs_a_host: false,
        blocks: 8,
        shorter: &[],
    },
    Study {
        name: "study-2",
        title: "Before and after a patch",
        credit: "fG!, January 2018, with macOS 10.13.0 and 10.13.2 on a MacBook Pro and a Mac Pro",
        differences: &[
            "The study's patch was the Meltdown fix of macOS. On Linux, `off` and `default` stand \
             for before and after, and they differ in every mitigation that can be switched off.",
            "The study ran Geekbench 4, built the macOS kernel and unpacked a 5 GB archive. Here \
             the compute tasks, the source code and the archive are spectax's own.",
        ],
        plan: include_str!("../../../examples/study-2-before-and-after.toml"),
        needs_a_host: false,
        blocks: 5,
        shorter: &[("build", "files", &["200"]), ("unpack", "files", &["5000"])],
    },
    Study {
        name: "study-3",
        title: "PostgreSQL",
        credit: "Strahinja Kustudic, Nordeus, March 2018, with PostgreSQL 9.5 and CentOS 7.4 on \
                 20 cores",
        differences: &[
            LATER_MITIGATIONS,
            "The study ran each test for an hour, on 15 GB and on 140 GB of data. Only reads from \
             the page cache moved much, so only their figures are shown.",
            "The study switched IBPB alone. Today's kernels offer it only together with a kernel \
             mitigation, so `ibpb` includes retpolines.",
        ],
        plan: include_str!("../../../examples/study-3-postgresql.toml"),
        needs_a_host: false,
        blocks: 3,
        shorter: &[
            ("pgbench", "scale", &["12", "64"]),
            ("pgbench", "clients", &["4"]),
            ("pgbench", "duration", &["5s"]),
            ("pgbench", "vacuum-full", &["off"]),
            // A short trial would spend most of its time filling the cache again.
            ("pgbench", "drop-caches", &["off"]),
        ],
    },
    Study {
        name: "study-4",
        title: "HAProxy on a host and in its guest",
        credit: "Willy Tarreau, Linux kernel mailing list, 7 January 2018, with Linux 4.9.75",
        differences: &[
            LATER_MITIGATIONS,
            "Here the client, the proxy and the origin share one machine and talk over loopback, \
             and so do the sender and the receiver of `packets`.",
        ],
        plan: include_str!("../../../examples/study-4-haproxy.toml"),
        needs_a_host: true,
        // Each block takes six reboots.
        blocks: 2,
        shorter: &[("haproxy", "duration", &["10s"])],
    },
    Study {
        name: "study-5",
        title: "Reading hardware counters",
        credit: "Thomas Roehl, LIKWID wiki, March 2018, with two unpatched cluster nodes and a \
                 patched one",
        differences: &[
            "The study compared machines before and after the fixes of January 2018. Here `off` \
             and `default` differ in every mitigation that can be switched off.",
            "The study timed LIKWID's access daemon. Here a small helper process stands in for it.",
        ],
        plan: include_str!("../../../examples/study-5-counters.toml"),
        needs_a_host: false,
        blocks: 8,
        shorter: &[],
    },
];

impl Study {
    pub fn find(name: &str) -> Option<&'static Self> {
        STUDIES.iter().find(|study| study.name == name)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        STUDIES.iter().map(|study| study.name)
    }
}
