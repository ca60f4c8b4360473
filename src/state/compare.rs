//! How two states differ.

use std::collections::BTreeSet;

use super::State;
use super::wording::Wording;
use crate::base::text::on_off;

impl State {
    /// A key for grouping machines. It is equal for those with the same kind of CPU and the same
    /// state of mitigations.
    pub fn likeness(&self) -> String {
        let files = self.vulnerabilities.iter().map(|(file, text)| (file, Wording::new(text)));
        let pti = self.pti() == Some(true);
        format!("{:?}", (self.cpu.title(), self.smt_active, pti, Vec::from_iter(files)))
    }

    /// Lists the differences that have an effect, each as `what: ours → theirs`. A fact that either
    /// state does not know is not counted as a difference.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let mut found = Vec::new();
        let mut compare = |what: &str, read: &dyn Fn(&Self) -> Option<String>| {
            if let (Some(ours), Some(theirs)) = (read(self), read(other))
                && ours != theirs
            {
                found.push(format!("{what}: {ours} → {theirs}"));
            }
        };
        compare("kernel", &|state| state.kernel.clone());
        if self.kernel == other.kernel {
            compare("kernel build", &|state| state.kernel_build.clone());
        }
        compare("microcode", &|state| state.cpu.microcode.clone());
        compare("PTI", &|state| on_off(state.pti()));
        for flag in ["pcid", "invpcid", "rtm", "avx"] {
            compare(flag, &|state| on_off(state.flag(flag)));
        }
        compare("SMT", &|state| on_off(state.smt_active));
        // On a CPU without SMT siblings, `on` and `off` have the same effect.
        let no_siblings = self.smt_active == Some(false) || self.smt_active != other.smt_active;
        for key in self.switches.keys().filter(|key| *key != "smt" || !no_siblings) {
            compare(key, &|state| state.switches.get(key).cloned());
        }
        if self.vulnerabilities.is_empty() || other.vulnerabilities.is_empty() {
            return found;
        }
        let files = self.vulnerabilities.keys().chain(other.vulnerabilities.keys());
        for file in files.collect::<BTreeSet<_>>() {
            let [ours, theirs] = [self, other]
                .map(|state| state.vulnerabilities.get(file).map_or("absent", String::as_str));
            if Wording::new(ours) != Wording::new(theirs) {
                found.push(format!("{file}: {ours} → {theirs}"));
            } else if self.mechanisms_of(file) != other.mechanisms_of(file) {
                // The text is the same but the mechanisms differ, since the kernel prints one
                // string for several states.
                let [ours, theirs] = [self, other].map(|state| state.mechanisms_of(file).join("+"));
                found.push(format!("{file} runs: {ours} → {theirs}"));
            }
        }
        found
    }
}
