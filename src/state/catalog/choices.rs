//! How an entry of the catalog says what a kernel chooses at boot.
//!
//! The choices follow `bugs.c` and `proton-pack.c` of Linux 6.1, 6.12 and 7.3.

use super::Arch;
use crate::state::State;

type Text = &'static str;

/// One boot of a machine, as a choice sees it: what the kernel is asked for, and what it finds.
pub trait Boot {
    /// Whether the CPU has one of the catalog's features.
    fn has(&self, name: &str) -> bool;

    /// Whether the kernel has what this release of Linux brought.
    fn since(&self, release: [u32; 2]) -> bool;

    /// Whether the kernel takes `mitigations=auto,no_<vector>`.
    fn has_attack_vectors(&self) -> bool;

    /// Whether the kernel knows of the vulnerability `file`, and it affects the CPU.
    fn affected(&self, file: &str) -> bool;

    /// Whether the observed machine's `file` matched a pattern.
    fn was(&self, file: &str, pattern: &str) -> bool;

    /// Whether the kernel is recent enough to print words in `file` that match a pattern.
    fn prints(&self, file: &str, pattern: &str) -> bool;

    /// The machine as it was observed.
    fn observed(&self) -> &State;

    /// Whether the decision called `name` comes out as a text that matches a pattern. A status has
    /// the name of its file, and page-table isolation is `pti`.
    fn shows(&self, name: &str, pattern: &str) -> bool;

    /// Whether the decision called `name` is asked for one of these values.
    fn asks(&self, name: &str, values: &str) -> bool;

    /// Whether the decision called `name` is set by a parameter of its own.
    fn names(&self, name: &str) -> bool;

    /// Whether `mitigations=` says that none of these attack vectors needs a mitigation.
    fn trusts(&self, vectors: &[&str]) -> bool;
}

/// One thing that a kernel decides at boot, such as the start of a sysfs file or one of its fields.
#[derive(Debug)]
pub struct Decision {
    pub shows: Shows,
    /// The architecture that it belongs to, or `None` for both.
    pub arch: Option<Arch>,
    /// The names of the parameters that set it, separated by spaces. A name that starts with `no`
    /// asks for the value `off`.
    pub parameters: Text,
    /// The attack vectors that keep it on, where they differ from its entry's.
    pub vectors: Option<&'static [Text]>,
    /// Whether this value of its parameter still counts beside `mitigations=off`.
    pub outranks_off: fn(&dyn Boot, &str) -> bool,
    /// The kernel takes the first of these that applies. If none does, it shows nothing.
    pub choices: &'static [Choice],
}

/// Where the outcome of a decision can be read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shows {
    /// At the start of the entry's sysfs file.
    Status,
    /// In the field of that file which has this name.
    Field(Text),
    /// In the run-time switch with this key, on machines that have the switch.
    Switch(Text),
    /// In [`crate::state::State::pti`], as `on` or `off`.
    Pti,
    /// In a thread's `Speculation_Store_Bypass`.
    StoreBypass,
    /// In a thread's `SpeculationIndirectBranch`.
    IndirectBranch,
}

/// One outcome of a decision.
#[derive(Debug)]
pub struct Choice {
    /// The values of the parameter that lead to it, separated by spaces, or [`ANY`]. The value is
    /// `auto` when no parameter is given, and `off` when `mitigations=` ends the mitigation.
    pub values: Text,
    /// What else must hold.
    pub provided: fn(&dyn Boot) -> bool,
    /// What the kernel then shows.
    pub text: Text,
}

pub const ANY: Text = "";

pub const fn decision(shows: Shows, parameters: Text, choices: &'static [Choice]) -> Decision {
    Decision {
        shows,
        arch: Some(Arch::X86),
        parameters,
        vectors: None,
        outranks_off: |boot, value| value != "auto" && boot.has_attack_vectors(),
        choices,
    }
}

pub const fn status(parameters: Text, choices: &'static [Choice]) -> Decision {
    decision(Shows::Status, parameters, choices)
}

pub const fn field(name: Text, parameters: Text, choices: &'static [Choice]) -> Decision {
    decision(Shows::Field(name), parameters, choices)
}

impl Decision {
    pub const fn arm64(self) -> Self {
        Self { arch: Some(Arch::Arm64), ..self }
    }

    pub const fn on_both_architectures(self) -> Self {
        Self { arch: None, ..self }
    }

    pub const fn vectors(self, vectors: &'static [Text]) -> Self {
        Self { vectors: Some(vectors), ..self }
    }

    pub const fn outranks_off(self, outranks_off: fn(&dyn Boot, &str) -> bool) -> Self {
        Self { outranks_off, ..self }
    }
}

/// A choice that these values of the parameter lead to.
pub const fn asked(values: Text, text: Text) -> Choice {
    Choice { values, provided: |_| true, text }
}

/// A choice that a condition leads to, whatever the parameter says.
pub const fn given(provided: fn(&dyn Boot) -> bool, text: Text) -> Choice {
    Choice { values: ANY, provided, text }
}

pub const fn otherwise(text: Text) -> Choice {
    asked(ANY, text)
}

impl Choice {
    pub const fn provided(self, provided: fn(&dyn Boot) -> bool) -> Self {
        Self { provided, ..self }
    }
}
