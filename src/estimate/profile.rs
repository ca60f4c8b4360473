//! What a workload asked of the kernel, and the file that keeps it.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Range;
use super::calibrate::Timings;
use crate::base::error::usage;
use crate::base::input::{decode, read_text};
use crate::state::kvm::Exits;
use crate::state::usage::{Io, Usage, timer_tick};
use crate::state::{Cpu, State};

const VERSION: u32 = 1;
/// The call stacks of `--by caller` can take tens of megabytes.
const LARGEST_FILE: u64 = 256 << 20;
/// The split of CPU time into user and kernel is sampled at the timer's ticks.
const TICK: f64 = 0.004;

/// Totals over the time watched. `None` could not be counted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub seconds: f64,
    /// User and system time, less what counting the system calls added.
    pub cpu_seconds: f64,
    /// The part of that spent in the kernel.
    pub kernel_seconds: Option<f64>,
    pub syscalls: Option<u64>,
    /// The share of them that was counted. Below 1, they are scaled up from it.
    pub counted_share: f64,
    pub context_switches: Option<u64>,
    /// The faults in user code. Without `faults_in_kernel`, those are included too.
    pub page_faults: Option<u64>,
    /// Faults that the kernel took on the workload's behalf, as for `MAP_POPULATE` or to copy into
    /// a fresh buffer. They are work for the kernel, but no entries into it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub faults_in_kernel: Option<u64>,
    /// For a process, the machine's interrupts in proportion to its share of the busy CPU time.
    pub interrupts: Option<u64>,
    /// The part of `interrupts` that landed in the workload's user code. Only these cross into the
    /// kernel: one that lands on an idle CPU or in kernel code skips PTI, IBRS and VERW.
    #[serde(default)]
    pub interrupts_from_user: Option<u64>,
    /// Calls of the `read` and `write` families: a floor under `syscalls` that needs no privilege.
    pub reads_and_writes: Option<u64>,
    /// The resident memory of the largest process, which bounds its working set.
    pub resident_bytes: Option<u64>,
    /// Of the KVM guests that it ran, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vm_exits: Option<Exits>,
}

/// Samples of where a workload ran in user space.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct CodeSamples {
    /// Those whose instruction was read, and how many of them were of each kind.
    pub read: u64,
    pub gather: u64,
    pub random: u64,
    /// The CPU time that they stand for.
    pub seconds: f64,
}

impl Counts {
    /// Of something that used `used` while the whole machine used `machine`.
    pub(super) fn of(seconds: f64, used: Usage, machine: Option<Usage>) -> Self {
        let share = |all: Usage| if all.cpu() > used.cpu() { used.cpu() / all.cpu() } else { 1.0 };
        Self {
            seconds,
            cpu_seconds: used.cpu(),
            // Rounding can leave it just below zero, which a saved profile may not hold.
            kernel_seconds: (used.cpu() > 0.0).then_some(used.system.max(0.0)),
            syscalls: None,
            counted_share: 1.0,
            context_switches: Some(used.switches),
            page_faults: Some(used.faults),
            faults_in_kernel: None,
            interrupts: machine.map(|all| (all.interrupts as f64 * share(all)).round() as u64),
            interrupts_from_user: machine.map(|all| interrupts_from_user(seconds, used, all)),
            reads_and_writes: used.io.map(Io::calls),
            resident_bytes: Some(used.resident).filter(|bytes| *bytes > 0),
            vm_exits: None,
        }
    }

    /// Where the faults in user code were not counted for this part of a workload, takes them to be
    /// the same share of all faults as in the `whole`.
    pub(super) fn split_faults_like(&mut self, whole: &Self) {
        if self.faults_in_kernel.is_none()
            && let Some(((own, user), kernel)) =
                self.page_faults.zip(whole.page_faults).zip(whole.faults_in_kernel)
        {
            let in_kernel = (own as f64 * kernel as f64 / (user + kernel).max(1) as f64) as u64;
            (self.page_faults, self.faults_in_kernel) = (Some(own - in_kernel), Some(in_kernel));
        }
    }

    /// Whether the workload did so little that a share of its CPU time would mean nothing: it used
    /// under 50 ms, which is also under 1% of the time for which it was watched.
    pub fn is_idle(&self) -> bool {
        self.is_brief() && self.cpu_seconds < 0.01 * self.seconds
    }

    /// Whether its split between user and kernel time is mostly chance.
    pub(super) fn is_brief(&self) -> bool {
        self.cpu_seconds < 12.0 * TICK
    }

    /// The seconds that it spent in the kernel, with the error of a count of ticks.
    pub(super) fn kernel_time(&self) -> Range {
        match self.kernel_seconds.filter(|_| !self.is_brief()) {
            Some(seconds) => Range::give_or_take(seconds, TICK + 2.0 * (seconds * TICK).sqrt()),
            None => Range::new(0.0, self.cpu_seconds),
        }
    }

    /// The system calls, or a floor under them where they were not counted.
    pub(super) fn least_calls(&self) -> f64 {
        // Most switches are a call that blocks, or the idle task giving way to it again.
        let seen = (self.reads_and_writes.unwrap_or(0) as f64).max(self.switches() / 2.0);
        self.syscalls.map_or(seen, |calls| calls as f64)
    }

    /// The ways into the kernel from user mode, other than system calls.
    pub(super) fn traps(&self) -> f64 {
        self.page_faults.unwrap_or(0) as f64 + self.interrupts_from_user()
    }

    /// A profile of the first release has only the sum, which is divided as its CPU time was.
    pub(super) fn interrupts_from_user(&self) -> f64 {
        let all = self.interrupts.unwrap_or(0) as f64;
        let in_user_code = 1.0 - self.kernel_time().best / self.cpu_seconds.max(f64::MIN_POSITIVE);
        self.interrupts_from_user.map_or(all * in_user_code, |count| count as f64).clamp(0.0, all)
    }

    pub fn runs_guests(&self) -> bool {
        self.vm_exits.is_some()
    }

    pub(super) fn switches(&self) -> f64 {
        self.context_switches.unwrap_or(0) as f64
    }
}

/// The interrupts that landed in the user code of a workload that `used` so much.
///
/// The timer ticks on every busy CPU and stops on an idle one. Other interrupts are taken to land
/// on any CPU at any moment.
fn interrupts_from_user(seconds: f64, used: Usage, machine: Usage) -> u64 {
    let busy = machine.cpu().max(used.cpu());
    let ticks = (busy / timer_tick()).min(machine.interrupts as f64);
    let others = machine.interrupts as f64 - ticks;
    let capacity = (seconds * machine.cpus as f64).max(busy);
    // With no CPU time at all this is NaN, which the cast turns into 0.
    (used.user * (ticks / busy + others / capacity)).round() as u64
}

/// How often a system call came up in the sample.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    /// What it acted on, such as `tcp` or `file`, where that changes its work and was seen.
    pub kind: Option<String>,
    pub samples: u64,
    /// What one read or write moves, on average.
    pub bytes: u64,
}

/// How often one call stack made one kind of system call in the sample.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    /// Function names, outermost first.
    pub stack: Vec<String>,
    pub call: Call,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    pub counts: Counts,
    pub calls: Vec<Call>,
    /// The same sample as `calls`, divided by call stack. Empty unless `--by caller` was given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub callers: Vec<Caller>,
    /// Half the width of the 95% confidence interval of `counts.syscalls`, as a fraction of it.
    pub syscall_error: f64,
    /// Set where its own code was sampled.
    pub code: Option<CodeSamples>,
}

impl Activity {
    /// Each call's share of all, most frequent first. One that came up only once or twice may be
    /// any rare one, and is left out.
    pub(super) fn frequent_calls(&self) -> Vec<(&str, f64)> {
        let mut samples: BTreeMap<&str, f64> = BTreeMap::new();
        for call in &self.calls {
            *samples.entry(&call.name).or_default() += call.samples as f64;
        }
        let all: f64 = samples.values().sum();
        let seen = samples.into_iter().filter(|(_, samples)| *samples > 2.0);
        let mut shares: Vec<_> = seen.map(|(name, samples)| (name, samples / all)).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }
}

/// Serialized, it is the file of `spectax estimate -o`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub(super) spectax_profile: u32,
    /// What was watched.
    pub subject: String,
    /// When, in RFC 3339.
    pub date: String,
    #[serde(flatten)]
    pub activity: Activity,
    /// Where, with the controls of the subject's thread.
    pub machine: State,
    /// What was timed on that machine after the watch.
    pub timings: Timings,
    /// What is missing from the counts.
    pub warnings: Vec<String>,
}

pub(super) fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

impl Profile {
    pub fn new(subject: String, activity: Activity, machine: State, timings: Timings) -> Self {
        let (date, warnings) = (now(), Vec::new());
        Self { spectax_profile: VERSION, subject, date, activity, machine, timings, warnings }
    }

    /// Whether its timings hold for the CPU in `state`, which `is_here` or else is from a dump.
    pub fn is_from(&self, state: &State, is_here: bool) -> bool {
        let model = |cpu: &Cpu| [&cpu.vendor, &cpu.name, &cpu.family, &cpu.model].map(Clone::clone);
        let is_named = is_here || state.cpu.title().is_some();
        is_named && model(&self.machine.cpu) == model(&state.cpu)
    }

    /// Whether it is of one run of a command. Only a command's name is in backticks.
    pub fn is_of_command(&self) -> bool {
        self.subject.starts_with('`')
    }

    /// What to say when it is priced on another CPU.
    pub fn moved(&self) -> String {
        let cpu = self.machine.cpu.title().unwrap_or("another CPU".to_owned());
        let host = self.machine.hostname.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
        format!(
            "The work was profiled on {cpu}{host}. Apart from mitigations, it is taken to last as long."
        )
    }

    /// Whether `path` is a plain file that holds a profile. A pipe could not be read a second time.
    pub fn is_at(path: &Path) -> bool {
        let mut head = Vec::new();
        let file = path.is_file().then(|| std::fs::File::open(path).ok()).flatten();
        file.is_some_and(|file| file.take(256).read_to_end(&mut head).is_ok())
            && decode(&head).contains("\"spectax_profile\"")
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path, LARGEST_FILE)?)
            .map_err(|why| usage(format!("{} {why}", path.display())))
    }

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let remedy = "`spectax estimate -o FILE -- COMMAND` makes one";
        let broken = |error| format!("is no whole profile ({error}): {remedy}");
        let value: serde_json::Value = serde_json::from_str(text).map_err(broken)?;
        match value["spectax_profile"].as_u64() {
            None => return Err(format!("is not a profile: {remedy}")),
            Some(version) if version > VERSION.into() => {
                return Err(format!("is a profile of version {version}: it takes a newer spectax"));
            }
            Some(_) if !is_plausible(&value) => {
                return Err(format!("holds a negative or absurdly large figure: {remedy}"));
            }
            Some(_) => {}
        }
        let profile: Self = serde_json::from_value(value).map_err(broken)?;
        let is_timed = profile.activity.counts.seconds > 1e-9;
        is_timed.then_some(profile).ok_or(format!("is of a watch that took no time: {remedy}"))
    }
}

/// Products of figures within these limits stay finite.
fn is_plausible(value: &serde_json::Value) -> bool {
    match value {
        serde_json::Value::Array(items) => items.iter().all(is_plausible),
        serde_json::Value::Object(fields) => fields.values().all(is_plausible),
        other => other.as_f64().is_none_or(|number| (0.0..1e18).contains(&number)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_of_the_first_release_opens_whole() {
        let text = include_str!("../../tests/fixtures/version-1/dd.profile");
        let Profile { subject, activity, machine, .. } = Profile::parse(text).unwrap();
        assert_eq!((&*subject, activity.counts.syscalls), ("`dd`", Some(200_125)));
        assert_eq!(activity.calls.iter().map(|call| call.samples).sum::<u64>(), 3280);
        assert_eq!((activity.counts.interrupts_from_user, activity.callers), (None, Vec::new()));
        assert_eq!(machine.cpu.family.as_deref(), Some("25"));
    }

    #[test]
    fn interrupts_on_idle_cpus_and_in_the_kernel_are_not_from_user_code() {
        // For 10 s it keeps one of four CPUs busy, three quarters of that in user code.
        let used = Usage { user: 7.5, system: 2.5, ..Usage::default() };
        let ticks = (10.0 / timer_tick()).round();
        let from_user = |others: u64| {
            let machine = Usage { interrupts: ticks as u64 + others, cpus: 4, ..used };
            interrupts_from_user(10.0, used, machine) as f64
        };
        assert!((from_user(0) - 0.75 * ticks).abs() <= 1.0);
        assert!((from_user(40_000) - from_user(0) - 7500.0).abs() <= 1.0);
        assert_eq!(interrupts_from_user(10.0, Usage::default(), Usage::default()), 0);
    }

    #[test]
    fn a_quiet_service_is_idle_and_a_short_command_is_not() {
        let is_idle =
            |seconds, cpu_seconds| Counts { seconds, cpu_seconds, ..Counts::default() }.is_idle();
        assert!(is_idle(10.0, 0.0) && is_idle(10.0, 0.02));
        assert!(!is_idle(0.03, 0.02) && !is_idle(60.0, 0.3));
    }
}
