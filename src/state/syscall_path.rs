//! What slows a system call on this machine, other than the mitigations and seccomp.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};

use super::kernel_files::{CPUS, cpu_list};
use super::process::proc_number;
use super::{State, cmdline};
use crate::base::input::read_value;

/// Work that the kernel does at each system call, and that is no mitigation.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OtherWork {
    Audit,
    /// The accounting that a CPU in `nohz_full` does at each entry.
    ContextTracking,
    StackRandomization,
    /// A debugger, or ftrace's system-call events. Those of perf and BPF cannot be seen.
    Tracing,
    /// The calls are served by gVisor or a hypervisor, and not by the usual path.
    Sandbox,
}

impl OtherWork {
    pub fn words(self) -> &'static str {
        match self {
            Self::Audit => "auditing",
            Self::ContextTracking => "nohz_full",
            Self::StackRandomization => "stack randomization",
            Self::Tracing => "system-call tracing",
            Self::Sandbox => "a sandbox (gVisor or Xen PV)",
        }
    }

    /// What the calling thread meets when it runs on `cpu`.
    pub fn find(state: &State, cpu: Option<usize>) -> Vec<Self> {
        let words = cmdline::unquoted(state.cmdline.as_deref().unwrap_or_default());
        let flag = |name: &str| {
            let value = words.iter().rev().find_map(|word| word.strip_prefix(name))?;
            Some(matches!(value, "1" | "on" | "y" | "Y"))
        };
        let has_auditd = || {
            ["/run/auditd.pid", "/run/audit/auditd.pid"].iter().any(|file| Path::new(file).exists())
        };
        let randomizes = || is_built_with("CONFIG_RANDOMIZE_KSTACK_OFFSET_DEFAULT=y", state);
        let found = [
            (Self::Audit, flag("audit=").unwrap_or_else(has_auditd)),
            (Self::ContextTracking, cpu.is_some_and(|cpu| tickless_cpus().contains(&(cpu as u32)))),
            (Self::StackRandomization, flag("randomize_kstack_offset=").unwrap_or_else(randomizes)),
            (Self::Tracing, is_traced()),
            (Self::Sandbox, is_sandboxed(state)),
        ];
        found.into_iter().filter_map(|(work, is_there)| is_there.then_some(work)).collect()
    }
}

/// The CPUs in `nohz_full`.
pub fn tickless_cpus() -> Vec<u32> {
    cpu_list(&read_value(format!("{CPUS}/nohz_full")).unwrap_or_default())
}

fn is_built_with(option: &str, state: &State) -> bool {
    let packed = || {
        let mut text = String::new();
        GzDecoder::new(File::open("/proc/config.gz").ok()?).read_to_string(&mut text).ok()?;
        Some(text)
    };
    let installed =
        || std::fs::read_to_string(format!("/boot/config-{}", state.kernel.as_ref()?)).ok();
    packed().or_else(installed).is_some_and(|config| config.lines().any(|line| line == option))
}

fn is_traced() -> bool {
    let tracer = read_value("/proc/self/status").and_then(|text| proc_number(&text, "TracerPid"));
    let is_enabled = |events| {
        read_value(format!("/sys/kernel/tracing/events/{events}/enable"))
            .is_some_and(|it| it != "0")
    };
    tracer.is_some_and(|id| id != 0) || ["raw_syscalls", "syscalls"].into_iter().any(is_enabled)
}

fn is_sandboxed(state: &State) -> bool {
    // gVisor gives every kernel that it imitates this date.
    let is_gvisor = |build: &String| build.ends_with("Sun Jan 10 15:06:54 PST 2016");
    state.kernel_build.as_ref().is_some_and(is_gvisor)
        || read_value("/sys/hypervisor/guest_type").is_some_and(|kind| kind == "PV")
}

#[test]
fn boot_parameters_and_the_kernels_date_give_away_other_work() {
    let find = |cmdline: &str, build: &str| {
        let [cmdline, kernel_build] = [cmdline, build].map(|text| Some(text.to_owned()));
        let mut found = OtherWork::find(&State { cmdline, kernel_build, ..State::default() }, None);
        found.retain(|work| *work != OtherWork::Tracing);
        found
    };
    assert_eq!(find("audit=1 audit=0 randomize_kstack_offset=off", "#1 SMP"), []);
    assert_eq!(
        find("audit=1 randomize_kstack_offset=on", "#1 SMP Sun Jan 10 15:06:54 PST 2016"),
        [OtherWork::Audit, OtherWork::StackRandomization, OtherWork::Sandbox]
    );
}
