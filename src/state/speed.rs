//! Finds the differences between states that affect speed, other than the mitigation being
//! measured.

use std::fmt;

use super::{State, catalog};
use crate::base::text::on_off;
use crate::base::units::rough_size;

/// The relative difference in memory that is ignored, since a kernel reserves a little more or less
/// from boot to boot.
const MEMORY_TOLERANCE: f64 = 0.05;

struct Factor {
    name: &'static str,
    read: fn(&State) -> Option<String>,
    /// A setting that contains one of these strings changes the factor on purpose.
    set_by: &'static [&'static str],
}

const FACTORS: [Factor; 10] = [
    Factor { name: "CPU", read: |state| state.cpu.name.clone(), set_by: &[] },
    Factor {
        name: "SMT",
        read: |state| on_off(state.smt_active),
        set_by: &["smt", "=full,force", "l1tf=full"],
    },
    Factor {
        name: "CPU count",
        read: |state| state.cpu.count.map(|count| count.to_string()),
        set_by: &["smt", "=full,force", "l1tf=full", "cpus="],
    },
    Factor {
        name: "microcode",
        read: |state| state.cpu.microcode.clone(),
        set_by: &["ucode", "microcode"],
    },
    Factor {
        name: "governor",
        read: |state| state.governor.clone(),
        set_by: &["governor", "pstate"],
    },
    Factor { name: "turbo", read: |state| on_off(state.turbo), set_by: &["pstate"] },
    Factor { name: "kernel", read: |state| state.kernel.clone(), set_by: &["kernel="] },
    Factor { name: "TSX", read: |state| on_off(state.flag("rtm")), set_by: &["tsx", "cpuid"] },
    Factor { name: "PCID", read: |state| on_off(state.flag("pcid")), set_by: &["pcid", "cpuid"] },
    Factor { name: "memory", read: |state| state.memory.map(rough_size), set_by: &["mem="] },
];

pub struct SpeedChange {
    factor: &'static Factor,
    before: String,
    after: String,
}

impl SpeedChange {
    /// Whether any of a configuration's settings or boot parameters is meant to change this.
    pub fn is_asked_for(&self, settings: &[String]) -> bool {
        settings.iter().any(|word| self.factor.set_by.iter().any(|part| word.contains(part)))
    }
}

impl fmt::Display for SpeedChange {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {} → {}", self.factor.name, self.before, self.after)
    }
}

impl State {
    /// The factors that differ between this state and `other`. One that either does not know is
    /// left out.
    pub fn speed_changes(&self, other: &Self) -> Vec<SpeedChange> {
        let same_memory = (self.memory.zip(other.memory)).is_some_and(|(ours, theirs)| {
            (ours.abs_diff(theirs) as f64) < MEMORY_TOLERANCE * ours as f64
        });
        let change = |factor: &'static Factor| {
            let (before, after) = ((factor.read)(self)?, (factor.read)(other)?);
            let is_same = before == after || (factor.name == "memory" && same_memory);
            (!is_same).then_some(SpeedChange { factor, before, after })
        };
        FACTORS.iter().filter_map(change).collect()
    }

    /// The mitigations that are on, whether or not the catalog knows them, each as
    /// `file (its text)`.
    pub fn still_on(&self) -> Vec<String> {
        let active = self.active();
        let mut unnamed = active.clone();
        let mut found = Vec::new();
        for (file, text) in &self.vulnerabilities {
            let shown = self.mechanisms_of(file);
            let is_paid = active.iter().any(|id| shown.contains(id));
            // A file that the catalog does not know may not start with the word, as in
            // `KVM: Mitigation`.
            let pattern =
                if catalog::vulnerability(file).is_some() { "^Mitigation" } else { "Mitigation" };
            if is_paid || self.says(file, pattern) {
                found.push(format!("{file} ({text})"));
                unnamed.retain(|id| !shown.contains(id));
            }
        }
        // No file shows PTI on a CPU that Meltdown does not affect, or the controls that a thread
        // inherited.
        found.extend(unnamed.into_iter().map(str::to_owned));
        let is_nosmt = matches!(self.smt.as_deref(), Some("off" | "forceoff"));
        found.extend(is_nosmt.then(|| "nosmt".to_owned()));
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_and_turbo_count_but_not_what_a_kernel_reserves() {
        let state = |mebibytes: u64, turbo| State {
            memory: Some(mebibytes << 20),
            turbo,
            ..State::default()
        };
        let changes = |other| {
            Vec::from_iter(
                state(1030, Some(true)).speed_changes(&other).iter().map(|it| it.factor.name),
            )
        };
        assert!(changes(state(1010, None)).is_empty());
        assert_eq!(changes(state(512, Some(false))), ["turbo", "memory"]);
    }

    #[test]
    fn what_no_file_shows_is_still_on_too() {
        let mut state =
            State::from_pairs([("new", "KVM: Mitigation: Flush"), ("mds", "Vulnerable")]);
        state.switches.insert("pti_enabled".into(), "1".into());
        assert_eq!(state.still_on(), ["new (KVM: Mitigation: Flush)", "pti"]);
    }
}
