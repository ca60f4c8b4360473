//! Infers what sysfs leaves out from the CPU, the kernel command line and a thread's controls.

use super::catalog::{Arch, Expect, parameter_name};
use super::verify::{ended_by, lookup};
use super::{State, ThreadState, microarchitecture};

impl State {
    /// The value of the mitigation parameter `name` on the kernel command line. The last one
    /// counts.
    pub fn boot_value(&self, name: &str) -> Option<String> {
        let word =
            self.mitigation_params().into_iter().rfind(|word| parameter_name(word) == name)?;
        word.split_once('=').map(|(_, value)| value.to_owned())
    }

    /// Whether the command line switches off the mitigation of `file`.
    pub(super) fn was_told_to_end(&self, file: &str) -> bool {
        let ended = || ended_by(&self.boot_value("mitigations")?);
        match self.boot_value(file).and_then(|value| lookup(&format!("{file}={value}"))) {
            Some((_, parameter)) => parameter.expect.contains(&Expect::Off),
            None => ended().is_some_and(|files| files.contains(&file)),
        }
    }

    /// Whether the kernel chose to mitigate BHI on system calls.
    pub(super) fn mitigates_bhi(&self) -> bool {
        let trusts_users =
            self.boot_value("mitigations").is_some_and(|v| v.contains("no_user_kernel"));
        self.cpu.bugs.contains("bhi")
            && self.boot_value("spectre_bhi").map_or(!trusts_users, |value| value == "on")
    }

    /// Whether an arm64 kernel forces SSBD on for all threads. Under `ssbd=force-on`, sysfs still
    /// says "via prctl", and each thread's status says "not vulnerable".
    pub fn forces_ssbd(&self) -> bool {
        self.family() == Some(Arch::Arm64)
            && self.says("spec_store_bypass", "^Mitigation")
            && (self.thread.store_bypass.as_deref() == Some("not vulnerable")
                || self.boot_value("ssbd").as_deref() == Some("force-on"))
    }

    /// Whether a seccomp filter has forced IBPB and STIBP on for `thread`, on a kernel that does
    /// not show it. Kernels before Linux 5.11 do that by default, and have no line for it in
    /// `/proc`.
    pub fn seccomp_restricts(&self, thread: &ThreadState) -> bool {
        let mode = self.boot_value("spectre_v2_user");
        // The kernel forces SSBD on in the same way, so a thread without it has a filter that opted
        // out.
        let spared = self.says("spec_store_bypass", "via prctl")
            && thread.store_bypass.as_deref() != Some("thread force mitigated");
        thread.indirect_branch.is_none()
            && thread.seccomp.is_some_and(|mode| mode > 0)
            && self.says("spectre_v2", "conditional")
            && mode.is_none_or(|mode| mode == "auto" || mode.starts_with("seccomp"))
            && !spared
    }

    /// Whether the observing thread has IBPB and STIBP.
    pub(super) fn is_restricted(&self) -> bool {
        self.thread.indirect_branch_restricted() == Some(true)
            || self.seccomp_restricts(&self.thread)
    }

    /// Whether KVM splits the huge pages that hold guests' code. This can be turned on for any CPU.
    pub(super) fn splits_huge_pages(&self) -> Option<bool> {
        self.switches.get("nx_huge_pages").map(|value| value == "Y")
    }

    /// Whether the CPU is Zen 5 or later. This is meaningful only for AMD's and Hygon's CPUs, which
    /// are those that SRSO affects.
    pub(super) fn zen_5_or_later(&self) -> Option<bool> {
        Some(self.cpu.family.as_deref()?.parse::<u32>().ok()? >= 0x1a)
    }

    /// Whether IBPB also flushes the predictions of direct branches and returns. It does on Zen 1
    /// and Zen 2, and on later AMD cores once they have the microcode for SRSO.
    pub fn ibpb_flushes_all_branches(&self) -> bool {
        matches!(microarchitecture::name(&self.cpu), Some("Zen" | "Zen 2"))
            || self.says("spec_rstack_overflow", "!^Not affected & !no microcode")
    }

    /// Without the microcode VERW clears nothing and is cheap. A guest cannot always tell whether
    /// its host has it.
    pub fn may_lack_verw_microcode(&self) -> bool {
        ["mds", "tsx_async_abort", "tsa"]
            .iter()
            .any(|file| self.says(file, "attempted, no microcode"))
    }

    pub(super) fn smt_is_off(&self) -> bool {
        let said = || self.vulnerabilities.keys().any(|file| self.says(file, "SMT disabled"));
        self.smt_active.map_or_else(said, |active| !active)
    }
}
