//! The types of a catalog entry, and the constructors that keep entries short.

use schemars::JsonSchema;
use serde::Serialize;

use super::pricing::{IN_USER_CODE, NO_FIGURE, Pricing, Term};
use super::{Arch, Decision, Measuring};
use crate::state::State;

/// A catalog entry, which describes one file in `/sys/devices/system/cpu/vulnerabilities`.
#[derive(Debug)]
pub struct Vulnerability {
    pub file: &'static str,
    pub name: &'static str,
    pub cves: &'static [&'static str],
    /// What an attacker can do when the vulnerability is not mitigated.
    pub attack: &'static str,
    /// The attack vectors of the vulnerability. `mitigations=auto,no_<vector>` turns its mitigation
    /// off when it names all of them.
    pub vectors: &'static [&'static str],
    /// True if the attack also works between the SMT siblings of a core.
    pub siblings: bool,
    /// The mechanisms that were introduced for this vulnerability. Any entry may refer to them.
    pub mechanisms: &'static [Mechanism],
    /// The statuses that the sysfs file can start with. Only the first one that matches applies.
    pub statuses: &'static [Reading],
    /// The fields that can follow the status. Every one that matches applies, and a partial one
    /// makes the whole mitigation partial.
    pub fields: &'static [Reading],
    pub parameters: &'static [Parameter],
    pub off: &'static [OffParameter],
    pub variants: &'static [Variant],
    /// The server CPUs that it affects, by the start of their names.
    pub affects: List,
    /// The server CPUs on which a guest's kernel takes it to be present, where those are others.
    pub affects_guests: Option<List>,
    /// What a kernel decides about it at boot. The status comes before its fields.
    pub boot: &'static [Decision],
    /// The kernel's functions that exist only for a mechanism, after that mechanism's id. A name
    /// that ends in `*` stands for all that start with it.
    pub symbols: &'static [(Text, List)],
}

impl Vulnerability {
    /// Whether the kernel turns this mitigation off when the attack vectors in `trusted` are not to
    /// be mitigated.
    pub fn ends_without(&self, trusted: &[&str]) -> bool {
        !self.vectors.is_empty() && self.vectors.iter().all(|vector| trusted.contains(vector))
    }
}

pub const VECTORS: &[&str] =
    &["user_kernel", "user_user", "guest_host", "guest_guest", "cross_thread"];
pub const ALL_DOMAINS: &[&str] = &["user_kernel", "user_user", "guest_host", "guest_guest"];
pub const INTO_KERNEL: &[&str] = &["user_kernel", "guest_host"];
pub const BETWEEN_PEERS: &[&str] = &["user_user", "guest_guest"];
pub const USER_KERNEL: &[&str] = &["user_kernel"];
pub const USER_USER: &[&str] = &["user_user"];
pub const GUEST_HOST: &[&str] = &["guest_host"];
pub const GUEST_GUEST: &[&str] = &["guest_guest"];
pub const CROSS_THREAD: &[&str] = &["cross_thread"];

/// The defaults for the fields that an entry leaves out.
#[rustfmt::skip]
pub const EMPTY: Vulnerability = Vulnerability {
    file: "", name: "", cves: &[], attack: "", vectors: &[], siblings: false, mechanisms: &[],
    statuses: &[], fields: &[], parameters: &[], off: &[], variants: &[],
    affects: &[], affects_guests: None, boot: &[], symbols: &[],
};

/// A technique by which a kernel or a CPU mitigates a vulnerability, such as retpolines.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Mechanism {
    pub id: &'static str,
    pub name: &'static str,
    pub paid: Paid,
    /// The events that pay for it, in words.
    pub when: &'static str,
    #[serde(skip)]
    pub measuring: Measuring,
    #[serde(skip)]
    pub pricing: Pricing,
    /// Where this other mechanism runs too, the two are one sequence, at the other's price.
    #[serde(skip)]
    pub gives_way_to: Option<&'static str>,
}

impl PartialEq for Mechanism {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

type Text = &'static str;
type List = &'static [&'static str];

pub const fn mechanism(id: Text, name: Text, paid: Paid, when: Text) -> Mechanism {
    let reason = if matches!(paid, Paid::UserCode) { IN_USER_CODE } else { NO_FIGURE };
    let (measuring, pricing) = (Measuring::ByUnit, Pricing::Unknown(reason));
    Mechanism { id, name, paid, when, measuring, pricing, gives_way_to: None }
}

impl Mechanism {
    pub const fn priced(self, terms: &'static [Term]) -> Self {
        Self { pricing: Pricing::Terms(terms), ..self }
    }

    pub const fn unpriced(self, reason: Text) -> Self {
        Self { pricing: Pricing::Unknown(reason), ..self }
    }

    pub const fn gives_way_to(self, other: Text) -> Self {
        Self { gives_way_to: Some(other), ..self }
    }

    /// Names the arguments of `spectax run` that measure this mechanism.
    pub const fn measured(self, arguments: Text) -> Self {
        Self { measuring: Measuring::With(arguments), ..self }
    }

    pub const fn unmeasured(self, reason: Text) -> Self {
        Self { measuring: Measuring::Never(reason), ..self }
    }
}

/// Where the overhead of a mechanism is incurred.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Paid {
    KernelEntry,
    KernelCode,
    ContextSwitch,
    UserCode,
    /// The overhead is incurred only while the machine runs guests.
    VmExit,
    /// The overhead is incurred only by threads that ask for the mitigation.
    OnRequest,
}

impl Paid {
    pub fn words(self) -> &'static str {
        match self {
            Self::KernelEntry => "kernel entry",
            Self::KernelCode => "kernel code",
            Self::ContextSwitch => "context switch",
            Self::UserCode => "user code",
            Self::VmExit => "VM exit",
            Self::OnRequest => "on request",
        }
    }

    pub fn by_every_process(self) -> bool {
        !matches!(self, Self::VmExit | Self::OnRequest)
    }

    /// Whether a process incurs this overhead. `runs_guests` says whether the process runs KVM
    /// guests.
    pub fn by_process(self, runs_guests: bool) -> bool {
        self.by_every_process() || (runs_guests && self == Self::VmExit)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Protection {
    Mitigated,
    Partial,
    Vulnerable,
    NotAffected,
    Unknown,
}

/// How well an attack vector is covered, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// A mitigation runs, but the kernel or the CPU's vendor calls it insufficient.
    Attempted,
    OnRequest,
    /// Threads are covered if they ask for it, or if they have a seccomp filter.
    Seccomp,
    Full,
}

/// What a vulnerability's sysfs file means when it matches a pattern.
#[derive(Debug)]
pub struct Reading {
    pub pattern: Text,
    /// A further condition, for when the kernel prints the same string in several states.
    pub provided: fn(&State) -> bool,
    pub protection: Protection,
    /// The ids of the mechanisms that run.
    pub runs: List,
    /// The attack vectors that are covered. If this is `None`, a status covers all the vectors of
    /// its entry, and a field covers none.
    pub covers: Option<List>,
    /// The attack that the vectors are covered against, such as BHI, if it is not the file's main
    /// one.
    pub against: Option<Text>,
    pub level: Level,
    /// The attack vectors that this reading shows to be open, even if the status covers them.
    pub opens: List,
}

pub const fn mitigated(pattern: Text, runs: List) -> Reading {
    Reading {
        pattern,
        provided: |_| true,
        protection: Protection::Mitigated,
        runs,
        covers: None,
        against: None,
        level: Level::Full,
        opens: &[],
    }
}

pub const fn partial(pattern: Text, runs: List) -> Reading {
    Reading { protection: Protection::Partial, ..mitigated(pattern, runs) }
}

pub const fn vulnerable(pattern: Text, runs: List) -> Reading {
    let reading = Reading { protection: Protection::Vulnerable, ..mitigated(pattern, runs) };
    if runs.is_empty() { reading.covers(&[]) } else { reading.level(Level::Attempted) }
}

impl Reading {
    pub const fn provided(self, provided: fn(&State) -> bool) -> Self {
        Self { provided, ..self }
    }

    pub const fn covers(self, vectors: List) -> Self {
        Self { covers: Some(vectors), ..self }
    }

    pub const fn against(self, attack: Text, vectors: List) -> Self {
        Self { against: Some(attack), ..self.covers(vectors) }
    }

    pub const fn level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    pub const fn opens(self, opens: List) -> Self {
        Self { opens, ..self }
    }
}

/// Matches the x86 statuses of `spectre_v2` that the kernel prints without any of the usual fields.
pub const UNPRIVILEGED_EBPF: &str = "^Vulnerable: eIBRS & unprivileged eBPF";

pub const SMT_GAP: Reading = partial("SMT vulnerable", &[]).opens(CROSS_THREAD);

/// A boot parameter with its value, and the effect that it should have.
#[derive(Debug)]
pub struct Parameter {
    /// The equivalent ways to write the parameter, such as `pti=off` and `nopti`.
    pub words: List,
    pub expect: &'static [Expect],
    /// The sysfs files whose protection the parameter can lower, each with the pattern that the
    /// file has to match beforehand. [`Expect::Off`] already implies the parameter's own file.
    pub lowers: &'static [(Text, Text)],
}

pub const fn parameter(words: List, expect: &'static [Expect]) -> Parameter {
    Parameter { words, expect, lowers: &[] }
}

impl Parameter {
    pub const fn lowers(self, lowers: &'static [(Text, Text)]) -> Self {
        Self { lowers, ..self }
    }
}

/// What the machine's state must show if the kernel has obeyed a parameter.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Expect {
    /// The file shows no mechanism.
    Off,
    /// The file matches the pattern, unless the CPU is not affected.
    Says(Text),
    /// Like `Says`, but for a field that the kernel hides while unprivileged eBPF is enabled.
    Field(Text),
    /// The file matches the pattern on any CPU.
    Forced(Text),
    Pti(bool),
    NoFlag(Text),
    SmtOff,
    /// A run-time switch has one of these values.
    Switch(Text, List),
    /// arm64 runs every thread under SSBD.
    ForcedSsbd,
    /// The effect shows only in a thread that has turned on the process switch with this key.
    Offers(Text),
}

/// Mechanisms that can only be switched off together. Several entries may share one.
#[derive(Debug, PartialEq)]
pub struct Unit {
    /// The name that the names of the unit's configurations are built from.
    pub name: Text,
    pub arch: Arch,
    /// The unit's mechanisms. There is something to switch off if any of them runs.
    pub mechanisms: List,
    /// The name of another unit that must be on for this one to run.
    pub within: Option<Text>,
    /// RHEL 7's run-time switches for the unit. Writing 0 turns them off.
    pub debugfs: List,
    /// The run-time switch that turns the unit off in any kernel that has it, as `KEY=VALUE`.
    pub switch: Option<Text>,
    /// What switching it off does, where the names of its mechanisms do not say enough.
    pub summary: Option<Text>,
}

pub const fn unit(name: Text, mechanisms: List) -> Unit {
    Unit {
        name,
        arch: Arch::X86,
        mechanisms,
        within: None,
        debugfs: &[],
        switch: None,
        summary: None,
    }
}

impl Unit {
    pub const fn arm64(self) -> Self {
        Self { arch: Arch::Arm64, ..self }
    }

    pub const fn within(self, outer: Text) -> Self {
        Self { within: Some(outer), ..self }
    }

    pub const fn debugfs(self, debugfs: List) -> Self {
        Self { debugfs, ..self }
    }

    pub const fn switch(self, off: Text) -> Self {
        Self { switch: Some(off), ..self }
    }

    pub const fn means(self, summary: Text) -> Self {
        Self { summary: Some(summary), ..self }
    }

    pub const fn off(self, when: Text, word: Text) -> OffParameter {
        OffParameter { unit: self, when, word }
    }
}

/// A boot parameter that is needed to switch a unit off when the sysfs file matches `when`.
#[derive(Debug)]
pub struct OffParameter {
    pub unit: Unit,
    pub when: Text,
    pub word: Text,
}

pub const ALWAYS: &str = "";
pub const AFFECTED: &str = "!Not affected";

/// An alternative way to mitigate the same vulnerability, on x86.
#[derive(Debug)]
pub struct Variant {
    pub name: Text,
    /// The id of the mechanism that the variant replaces.
    pub replaces: Text,
    /// The variant applies when the sysfs file matches this pattern.
    pub when: Text,
    pub params: List,
    /// A CPU flag that the variant needs.
    pub flag: Option<Text>,
    /// What it does, as a sentence for `spectax list`.
    pub summary: Text,
}

pub const fn variant(name: Text, replaces: Text, when: Text, params: List) -> Variant {
    Variant { name, replaces, when, params, flag: None, summary: "" }
}

impl Variant {
    pub const fn needs(self, flag: Text) -> Self {
        Self { flag: Some(flag), ..self }
    }

    pub const fn means(self, summary: Text) -> Self {
        Self { summary, ..self }
    }
}
