//! How each mitigation's cost is measured, or why it cannot be.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Measuring {
    /// `--configs auto` measures it, by switching off the unit that it belongs to.
    ByUnit,
    /// These arguments of `spectax run` measure it.
    With(&'static str),
    Never(&'static str),
}

/// A mitigation that is not a [`super::Mechanism`], because the kernel's files do not show any
/// process paying for it.
#[derive(Debug)]
pub struct Other {
    pub id: &'static str,
    pub name: &'static str,
    /// The vulnerabilities that it mitigates, by their sysfs file names.
    pub against: &'static [&'static str],
    pub measuring: Measuring,
}

const ACROSS_THREADS: &[&str] = &["l1tf", "mds", "tsx_async_abort", "mmio_stale_data", "retbleed"];
const COMPILED_IN: Measuring = Measuring::Never("it is compiled in, and no parameter removes it");

#[rustfmt::skip]
pub const OTHERS: &[Other] = &[
    Other {
        id: "nosmt", name: "nosmt (SMT off)", against: ACROSS_THREADS,
        measuring: Measuring::With("--copies all --configs smt-on,smt-off"),
    },
    Other {
        id: "one-thread-per-core", name: "one thread of each core (approximates SMT off)", against: &[],
        measuring: Measuring::With("--copies all --configs default,one-thread-per-core"),
    },
    Other {
        id: "core-sched", name: "core scheduling", against: ACROSS_THREADS,
        measuring: Measuring::With("--copies all --configs default,core-sched"),
    },
    Other {
        id: "l1d-flush-opt-in", name: "L1D flush on request", against: &["l1tf"],
        measuring: Measuring::With("--configs smt-off,smt-off+l1d-flush"),
    },
    Other {
        id: "tsx-off", name: "TSX disabled", against: &["tsx_async_abort", "srbds"],
        measuring: Measuring::With("--on reboot --config tsx:boot=tsx=on"),
    },
    Other { id: "pte-inversion", name: "PTE inversion", against: &["l1tf"], measuring: COMPILED_IN },
    Other {
        id: "pointer-masking", name: "pointer sanitization and load fences", against: &["spectre_v1"],
        measuring: COMPILED_IN,
    },
    Other {
        id: "in-hardware", name: "CSV2, etokens and other fixes in the CPU", against: &["spectre_v2"],
        measuring: Measuring::Never("it is part of the CPU, and has no switch"),
    },
    Other {
        id: "microcode", name: "microcode updates", against: &["spec_rstack_overflow", "old_microcode"],
        measuring: Measuring::Never("no parameter undoes an update: use `spectax compare` on runs from before and after it"),
    },
];
