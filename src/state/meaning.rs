//! Interprets a state's raw facts: how well the machine is protected, and which mechanisms run.

use super::catalog::{
    Arch, MECHANISMS, Mechanism, Protection, Reading, Vulnerability, vulnerability,
};
use super::wording::Wording;
use super::{State, cmdline};

impl State {
    /// Builds a state from pairs of a vulnerability's name and status, as the kernel, `lscpu` or
    /// Phoronix words them.
    pub fn from_pairs<N: AsRef<str>, T: AsRef<str>>(
        pairs: impl IntoIterator<Item = (N, T)>,
    ) -> Self {
        let entry = |(name, text): (N, T)| {
            let file = name.as_ref().trim().to_lowercase().replace([' ', '-'], "_");
            (file, text.as_ref().trim().to_owned())
        };
        Self { vulnerabilities: pairs.into_iter().map(entry).collect(), ..Self::default() }
    }

    /// Whether the vulnerability file `file` exists and matches `pattern`.
    pub fn says(&self, file: &str, pattern: &str) -> bool {
        self.wording(file).is_some_and(|text| text.matches(pattern))
    }

    pub(super) fn wording(&self, file: &str) -> Option<Wording> {
        self.vulnerabilities.get(file).map(|text| Wording::new(text))
    }

    fn matching(
        &self,
        file: &str,
        readings: fn(&Vulnerability) -> &'static [Reading],
    ) -> impl Iterator<Item = &'static Reading> {
        let text = self.wording(file);
        let all = vulnerability(file).map_or(&[][..], readings).iter();
        all.filter(move |reading| {
            text.as_ref().is_some_and(|text| text.matches(reading.pattern))
                && (reading.provided)(self)
        })
    }

    pub(super) fn status(&self, file: &str) -> Option<&'static Reading> {
        self.matching(file, |entry| entry.statuses).next()
    }

    pub(super) fn fields(&self, file: &str) -> impl Iterator<Item = &'static Reading> {
        self.matching(file, |entry| entry.fields)
    }

    /// How well the vulnerability in `file` is mitigated. The result is `Unknown` for a missing
    /// file, and for a status that the catalog does not know, since the word "Mitigation" alone
    /// does not prove that anything is on.
    pub fn protection(&self, file: &str) -> Protection {
        let Some(text) = self.wording(file) else { return Protection::Unknown };
        let has_gap = || self.fields(file).any(|field| field.protection == Protection::Partial);
        match self.status(file).map(|status| status.protection) {
            Some(Protection::Mitigated) if has_gap() => Protection::Partial,
            Some(protection) => protection,
            None if text.matches("^Not affected$") => Protection::NotAffected,
            None if text.matches("^Vulnerable") => Protection::Vulnerable,
            None => Protection::Unknown,
        }
    }

    /// The ids of the mechanisms that one file shows, including those that only some processes pay
    /// for.
    pub fn mechanisms_of(&self, file: &str) -> Vec<&'static str> {
        let readings = self.status(file).into_iter().chain(self.fields(file));
        readings.flat_map(|reading| reading.runs).copied().collect()
    }

    /// Every mechanism that runs, including those that apply only to guests or on request.
    pub fn mechanisms(&self) -> Vec<&'static Mechanism> {
        let shown: Vec<&str> =
            self.vulnerabilities.keys().flat_map(|file| self.mechanisms_of(file)).collect();
        let restricted = self.is_restricted();
        let runs = |id: &str| match id {
            "pti" => self.pti() == Some(true),
            "ssbd" => shown.contains(&id) || self.thread.ssbd() == Some(true),
            "stibp" if self.smt_active == Some(false) => false,
            "stibp" => shown.contains(&id) || (restricted && shown.contains(&"stibp-opt-in")),
            "ibpb" => shown.contains(&id) || (restricted && shown.contains(&"ibpb-opt-in")),
            "nx-huge-pages" => self.splits_huge_pages().unwrap_or(shown.contains(&id)),
            _ => shown.contains(&id),
        };
        MECHANISMS.iter().copied().filter(|mechanism| runs(mechanism.id)).collect()
    }

    /// The mechanisms that the observing process pays for, whether or not they protect it.
    pub fn active(&self) -> Vec<&'static str> {
        self.active_for(false)
    }

    /// Like [`Self::active`], but with `runs_guests` it adds the mechanisms that run at VM exits.
    pub fn active_for(&self, runs_guests: bool) -> Vec<&'static str> {
        let paid = self.mechanisms().into_iter().filter(|found| found.paid.by_process(runs_guests));
        paid.map(|mechanism| mechanism.id).collect()
    }

    /// Whether page-table isolation is on. Sysfs does not say so on a CPU that Meltdown does not
    /// affect.
    pub fn pti(&self) -> Option<bool> {
        if let Some(value) = self.switches.get("pti_enabled") {
            return Some(value != "0");
        }
        if self.says("meltdown", "^Mitigation: PTI") || self.flag("kaiser") == Some(true) {
            return Some(true);
        }
        // macOS isolates page tables too but has no flag for it, so there a missing flag means
        // nothing.
        let flag =
            self.flag("pti").filter(|_| self.family() == Some(Arch::X86) && !self.is_macos());
        flag.or(self.kpti_logged).or(self.says("meltdown", "^Vulnerable").then_some(false))
    }

    /// Whether the CPU is emulated in software, so that timings say nothing about real hardware.
    pub fn is_emulated(&self) -> bool {
        matches!(self.hypervisor.as_deref(), Some("QEMU TCG" | "Rosetta"))
    }

    /// Whether the CPU has the flag `name`, or `None` if its flags are unknown.
    pub fn flag(&self, name: &str) -> Option<bool> {
        (!self.cpu.flags.is_empty()).then(|| self.cpu.flags.contains(name))
    }

    /// The architecture, if the catalog has switches for it. If a dump does not name it, it is
    /// inferred from the flags and the status strings.
    pub fn family(&self) -> Option<Arch> {
        match self.arch.as_deref() {
            Some("x86_64" | "amd64" | "i386" | "i486" | "i586" | "i686") => Some(Arch::X86),
            Some("aarch64" | "arm64") => Some(Arch::Arm64),
            Some(_) => None,
            None => {
                let v2 = |words: &[&str]| words.iter().any(|word| self.says("spectre_v2", word));
                let x86 = self.flag("fpu") == Some(true)
                    || self.says("spectre_v1", "swapgs")
                    || v2(&["retpoline", "IBRS", "IBPB", "STIBP"]);
                let arm = self.flag("asimd") == Some(true)
                    || v2(&["CSV2", "predictor hardening", "Unprivileged eBPF enabled"]);
                x86.then_some(Arch::X86).or(arm.then_some(Arch::Arm64))
            }
        }
    }

    /// The words of the kernel command line that set mitigations.
    pub fn mitigation_params(&self) -> Vec<String> {
        cmdline::mitigation_params(&cmdline::unquoted(self.cmdline.as_deref().unwrap_or_default()))
    }
}
