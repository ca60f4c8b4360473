//! Whether a machine can run guests, and whether a guest's mitigations match its host's.

use super::State;
use super::catalog::{Arch, Protection};

/// These vulnerabilities concern running guests, so their files read differently inside a guest.
const HOSTS_ONLY: [&str; 2] = ["vmscape", "itlb_multihit"];

impl State {
    /// Whether this is an x86 CPU without VMX or SVM. Some virtual machines have `/dev/kvm` all the
    /// same, but cannot run a stock kernel on it.
    pub fn lacks_virtualization(&self) -> bool {
        let lacks = |flag| self.flag(flag) == Some(false);
        self.family() == Some(Arch::X86) && lacks("vmx") && lacks("svm")
    }

    /// Describes how this guest differs from `host`, if it does. Their mechanisms are compared only
    /// if both were booted without mitigation parameters.
    pub fn unlike_host(&self, host: &Self) -> Option<String> {
        let by_default = self.mitigation_params().is_empty() && host.mitigation_params().is_empty();
        let differs = |file: &&String| {
            let [ours, theirs] = [self, host].map(|state| {
                let applies = state.protection(file) != Protection::NotAffected;
                let mut paid = state.mechanisms_of(file);
                paid.retain(|id| by_default && state.active().contains(id));
                (applies, paid)
            });
            host.vulnerabilities.contains_key(*file)
                && !HOSTS_ONLY.contains(&file.as_str())
                // A guest reports `Unknown` for a mitigation in the host's microcode, which applies
                // to it all the same.
                && self.protection(file) != Protection::Unknown
                && ours != theirs
        };
        let files = Vec::from_iter(self.vulnerabilities.keys().filter(differs).cloned()).join(", ");
        (!files.is_empty()).then(|| {
            format!("the guest differs from its host in {files}: it sees another CPU, or chose other mitigations")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guest_differs_by_what_it_sees_or_chooses_and_not_by_what_it_was_told() {
        let state = |spectre_v2, meltdown, vmscape, cmdline: &str| State {
            cmdline: Some(cmdline.into()),
            ..State::from_pairs([
                ("spectre_v2", spectre_v2),
                ("meltdown", meltdown),
                ("vmscape", vmscape),
            ])
        };
        let (eibrs, spared) = ("Mitigation: Enhanced / Automatic IBRS", "Not affected");
        let host = state(eibrs, spared, "Mitigation: IBPB before exit to userspace", "");
        let unlike = |guest: State| guest.unlike_host(&host).unwrap_or_default();
        assert_eq!(unlike(state(eibrs, spared, spared, "")), "");
        assert_eq!(unlike(state("Vulnerable", spared, spared, "mitigations=off")), "");
        assert!(
            unlike(state("Mitigation: Retpolines", spared, spared, "")).contains("in spectre_v2:")
        );
        assert!(unlike(state(eibrs, "Vulnerable", spared, "pti=off")).contains("in meltdown:"));
    }
}
