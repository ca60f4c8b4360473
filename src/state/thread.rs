//! The speculation controls that one thread has, from its `status` file in `/proc`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::input::read_value;

/// The speculation controls and seccomp state of a thread, in the kernel's own words. A value is
/// missing if the kernel does not report it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ThreadState {
    pub store_bypass: Option<String>,
    pub indirect_branch: Option<String>,
    pub seccomp: Option<u32>,
    pub seccomp_filters: Option<u32>,
    /// The keys of the process switches that are on, and that `/proc` does not show.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_switches: Vec<String>,
}

impl ThreadState {
    pub fn parse(status: &str) -> Self {
        let mut state = Self::default();
        for (key, value) in status.lines().filter_map(|line| line.split_once(':')) {
            let value = value.trim();
            match key {
                "Speculation_Store_Bypass" => state.store_bypass = Some(value.to_owned()),
                "SpeculationIndirectBranch" => state.indirect_branch = Some(value.to_owned()),
                "Seccomp" => state.seccomp = value.parse().ok(),
                "Seccomp_filters" => state.seccomp_filters = value.parse().ok(),
                _ => {}
            }
        }
        state
    }

    /// Reads the state of the calling thread.
    pub fn current() -> Self {
        let state = read_value("/proc/thread-self/status").as_deref().map(Self::parse);
        // Linux before 3.17 has no `thread-self`.
        #[cfg(linux)]
        let state =
            state.or_else(|| Self::of(rustix::thread::gettid().as_raw_pid().unsigned_abs()));
        state.unwrap_or_default()
    }

    /// Reads the state of the thread `id`. A process id gives the state of its main thread.
    pub fn of(id: u32) -> Option<Self> {
        read_value(format!("/proc/{id}/status")).as_deref().map(Self::parse)
    }

    /// How many seccomp filters the thread has. Linux before 5.9 says only whether it has any.
    pub fn filters(&self) -> u32 {
        self.seccomp_filters.unwrap_or((self.seccomp == Some(2)).into())
    }

    /// Whether one of [`Self::other_switches`] is on.
    pub fn has(&self, key: &str) -> bool {
        self.other_switches.iter().any(|own| own == key)
    }

    pub fn note(&mut self, key: &str, is_on: bool) {
        self.other_switches.extend(is_on.then(|| key.to_owned()));
    }

    /// Whether speculative store bypass is disabled, which is the mitigation being on.
    pub fn ssbd(&self) -> Option<bool> {
        match self.store_bypass.as_deref()? {
            "thread mitigated" | "thread force mitigated" | "globally mitigated" => Some(true),
            "thread vulnerable" | "vulnerable" | "not vulnerable" => Some(false),
            _ => None,
        }
    }

    /// Whether the kernel's words for the indirect-branch control start with `words`.
    pub(super) fn branches_are(&self, words: &str) -> bool {
        self.indirect_branch.as_deref().is_some_and(|own| own.starts_with(words))
    }

    /// Whether indirect-branch speculation is restricted (STIBP, IBPB).
    pub fn indirect_branch_restricted(&self) -> Option<bool> {
        match self.indirect_branch.as_deref()? {
            "conditional disabled" | "conditional force disabled" | "always disabled" => Some(true),
            "conditional enabled" | "always enabled" | "not affected" => Some(false),
            _ => None,
        }
    }
}
