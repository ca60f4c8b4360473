//! Everything that spectax knows about mitigations, as data.
//!
//! Each vulnerability is one entry in a file of `entries/`, and `tests.rs` has a short example to
//! copy. [`super::wording`] describes the patterns that match the kernel's status strings.

mod choices;
mod cpus;
mod entries;
mod features;
mod measuring;
pub mod pricing;
mod schema;
mod switches;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::LazyLock;

pub use super::microarchitecture::Arch;
pub use choices::{ANY, Boot, Decision, Shows};
pub use cpus::{CpuId, EVERY_CPU, SERVER_CPUS, ServerCpu};
pub use features::FEATURES;
pub use measuring::{Measuring, OTHERS};
pub use schema::{Expect, Level, Mechanism, Paid, Parameter, Protection, Unit, VECTORS};
pub use schema::{Reading, UNPRIVILEGED_EBPF, Variant, Vulnerability};
pub use switches::{SWITCHES, Switch, switch};

/// Reports list these mechanisms first, in this order. Any others follow.
const MECHANISM_ORDER: &str = "pti ibrs eibrs retpoline lfence verw bhb-clear bhi-dis bhi-hidden return-thunk \
    safe-ret call-depth its-thunk ibpb-entry swapgs rsb-fill ibpb bp-harden stibp ssbd ssbd-kernel gds avx-off \
    srbds xtheadvector-off rfi-flush stf-barrier count-cache-flush expoline limited-prediction \
    l1d-flush verw-vm bhb-clear-vm pbrsb ibpb-vmexit ibpb-vmm reduced-speculation nx-huge-pages \
    ssbd-opt-in ssbd-seccomp";

/// Plans list these units and variants first, in this order. Any others follow.
const PLAN_ORDER: &str = "pti spectre-v2 retbleed bhi bhb its spectre-v2-user verw returns swapgs \
    ssbd gds srbds l1tf nx-huge-pages retbleed-stuff its-stuff its-vm-only bhi-vm-only \
    bhi-retpoline retpoline retbleed-ibpb retbleed-unret srso-ibpb srso-vm-only srso-microcode \
    srso-safe-ret tsa-vm-only";

fn sorted<T>(items: impl Iterator<Item = T>, order: &str, name: fn(&T) -> &str) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    items.sort_by_cached_key(|item| order.split(' ').take_while(|id| *id != name(item)).count());
    items
}

pub fn vulnerabilities() -> impl Iterator<Item = &'static Vulnerability> + Clone {
    let all = entries::ALL.iter().copied().flatten();
    #[cfg(test)]
    let all = all.chain([&tests::MADE_UP]);
    all
}

pub fn vulnerability(file: &str) -> Option<&'static Vulnerability> {
    vulnerabilities().find(|entry| entry.file == file)
}

pub static MECHANISMS: LazyLock<Vec<&Mechanism>> = LazyLock::new(|| {
    sorted(vulnerabilities().flat_map(|entry| entry.mechanisms), MECHANISM_ORDER, |found| found.id)
});

pub fn mechanism(id: &str) -> Option<&'static Mechanism> {
    MECHANISMS.iter().copied().find(|mechanism| mechanism.id == id)
}

pub fn units() -> Vec<&'static Unit> {
    let mut units = Vec::new();
    for off in vulnerabilities().flat_map(|entry| entry.off) {
        if !units.contains(&&off.unit) {
            units.push(&off.unit);
        }
    }
    sorted(units.into_iter(), PLAN_ORDER, |unit| unit.name)
}

impl Unit {
    /// The boot parameters that switch this unit off. Each item is a sysfs file name, a pattern,
    /// and the parameter that is needed when that file matches the pattern.
    pub fn off_parameters(&self) -> impl Iterator<Item = [&'static str; 3]> {
        vulnerabilities().flat_map(move |entry| {
            let own = entry.off.iter().filter(move |off| off.unit == *self);
            own.map(|off| [entry.file, off.when, off.word])
        })
    }
}

/// Every variant, with the name of the sysfs file that its pattern applies to.
pub fn variants() -> Vec<(&'static str, &'static Variant)> {
    let all = vulnerabilities().flat_map(|entry| entry.variants.iter().map(|v| (entry.file, v)));
    sorted(all, PLAN_ORDER, |(_, variant)| variant.name)
}

/// Every known boot parameter, with the name of the sysfs file that shows its effect.
/// `mitigations=` is not included, because its meaning follows from the entries' attack vectors.
pub fn parameters() -> impl Iterator<Item = (&'static str, &'static Parameter)> {
    vulnerabilities().flat_map(|entry| entry.parameters.iter().map(|found| (entry.file, found)))
}

/// The name of a boot parameter: `mds=off` gives `mds`. As in the kernel, `-` in a name is the same
/// as `_`, and the word may be in quotes.
pub fn parameter_name(word: &str) -> String {
    word.split('=').next().unwrap_or_default().trim_matches('"').replace('-', "_")
}

/// Whether a word of a kernel command line sets a mitigation, or something that spectax switches
/// along with them (SMT, PCID, TSX), whatever its value.
pub fn is_mitigation_param(word: &str) -> bool {
    static NAMES: LazyLock<HashSet<String>> = LazyLock::new(|| {
        let words = parameters().flat_map(|(_, parameter)| parameter.words.iter().copied());
        words.chain(["mitigations"]).map(parameter_name).collect()
    });
    NAMES.contains(&parameter_name(word))
}
