//! The returns and indirect calls that the kernel runs for a workload's mix of events.
//!
//! `branches.tsv` has them for single operations, as `bench/estimate-branches` counts them in real
//! kernels. An operation has a row for each kernel and setting.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Range;
use super::profile::{Activity, Call, Counts};
use crate::base::collections::grouped;
use crate::state::State;
use crate::stats::median;

/// Fewer samples than this say nothing of the mix of calls.
pub const FEWEST_SAMPLES: u64 = 5;
pub const READS: &[&str] =
    &["read", "pread64", "readv", "preadv", "preadv2", "recvfrom", "recvmsg", "recvmmsg"];
pub const WRITES: &[&str] =
    &["write", "pwrite64", "writev", "pwritev", "pwritev2", "sendto", "sendmsg", "sendmmsg"];

/// Each operation, and the calls that do about the same work.
const ALIKE: &[(&str, &str)] = &[
    ("getppid", "getpid gettid getuid geteuid getgid getegid getpgrp umask arch_prctl rseq"),
    ("getppid", "set_tid_address set_robust_list rt_sigreturn sigaltstack exit exit_group"),
    ("clock_gettime", "gettimeofday getrusage times prlimit64 setitimer timerfd_settime uname"),
    ("clock_gettime", "nanosleep clock_nanosleep wait4 waitid sched_getaffinity prctl sysinfo"),
    ("stat", "lstat newfstatat fstatat statx access faccessat faccessat2 readlink readlinkat"),
    ("stat", "statfs chdir getxattr lgetxattr"),
    ("fstat", "fstatfs fchdir getcwd fadvise64 fgetxattr"),
    ("open", "openat openat2"),
    ("chmod", "fchmod fchmodat chown fchown fchownat utimensat fsetxattr"),
    ("unlink", "unlinkat rmdir ftruncate"),
    ("rename", "renameat renameat2 link linkat"),
    ("mkdir", "mkdirat symlink symlinkat"),
    ("getdents", "getdents64"),
    ("fsync", "fdatasync"),
    ("fcntl", "flock"),
    ("dup", "dup2 dup3"),
    ("pipe", "pipe2 socketpair"),
    ("poll", "ppoll select pselect6"),
    ("epoll_wait", "epoll_pwait epoll_pwait2"),
    ("setsockopt", "getsockopt getsockname getpeername"),
    ("accept", "accept4"),
    ("kill", "tgkill tkill"),
    ("mprotect", "madvise mremap"),
    ("execve", "execveat"),
];

/// The returns and indirect calls that the kernel ran.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Branches {
    pub returns: Range,
    pub indirect_calls: Range,
}

impl Branches {
    fn with(self, other: Self, combine: impl Fn(Range, Range) -> Range) -> Self {
        Self {
            returns: combine(self.returns, other.returns),
            indirect_calls: combine(self.indirect_calls, other.indirect_calls),
        }
    }

    fn hull(self, other: Self) -> Self {
        self.with(other, Range::hull)
    }

    pub fn plus(self, other: Self) -> Self {
        self.with(other, Range::plus)
    }

    pub fn times(self, count: f64) -> Self {
        self.with(self, |own, _| own.times(count))
    }
}

pub fn release(state: &State) -> Option<(u32, u32)> {
    crate::state::kernel_version(state.kernel.as_ref()?).map(Into::into)
}

/// What the flags among a call's first arguments say about its work.
#[cfg_attr(not(linux), allow(dead_code))]
pub fn kind_from_flags(name: &str, [first, second, third]: [u32; 3]) -> Option<&'static str> {
    // Linux gives these the same values on x86 and arm64.
    const O_CREAT: u32 = 0o100;
    const CLONE_VM: u32 = 0x100;
    const CLONE_THREAD: u32 = 0x10000;
    match name {
        "open" if second & O_CREAT != 0 => Some("creat"),
        "openat" if third & O_CREAT != 0 => Some("creat"),
        "clone" if first & CLONE_THREAD != 0 => Some("thread"),
        "clone" if first & CLONE_VM != 0 => Some("vfork"),
        "clone" => Some("fork"),
        _ => None,
    }
}

/// From the least to the most that each operation came to.
#[derive(Debug)]
pub struct Table(BTreeMap<&'static str, Branches>);

impl Table {
    /// The best figures are those of the nearer of the two kernels that were counted, and the ranges
    /// span both. Linux 6.12 makes a third of the indirect calls of 6.1, since it calls security
    /// modules directly.
    pub fn for_kernel(state: &State) -> Self {
        let nearest = release(state).map(|it| if it < (6, 12) { "6.1" } else { "6.12" });
        let rows = include_str!("branches.tsv").lines().filter_map(|line| {
            let [name, linux, returns, calls] = line.split('\t').collect::<Vec<_>>()[..] else {
                return None;
            };
            let [returns, indirect_calls] =
                [returns, calls].map(|count| Range::exactly(count.parse().unwrap_or_default()));
            Some((name, linux, Branches { returns, indirect_calls }))
        });
        let operation = |rows: Vec<(&'static str, &str, Branches)>| {
            let near = rows.iter().filter(|row| nearest.is_none_or(|linux| linux == row.1));
            let mean = near
                .clone()
                .map(|row| row.2)
                .reduce(Branches::plus)?
                .times(1.0 / near.count() as f64);
            Some((rows[0].0, rows.iter().fold(mean, |all, row| all.with(row.2, Range::holding))))
        };
        let mut table =
            Self(grouped(rows, |row| row.0).into_iter().filter_map(operation).collect());
        // Until the kernel mitigated BHI, in April 2024, it reached each call through a table of pointers.
        if state.says("spectre_v2", "!BHI & !eBPF") && release(state).is_none_or(|it| it < (6, 9)) {
            let is_call = |name: &str| {
                !["fault", "switch", "interrupt"].contains(&name) && !name.ends_with(":page")
            };
            for (_, call) in table.0.iter_mut().filter(|(name, _)| is_call(name)) {
                call.indirect_calls = call.indirect_calls.plus(Range::exactly(1.0));
            }
        }
        table
    }

    /// The returns of the median operation, which stands for a call of which nothing is known.
    pub fn typical_returns(&self) -> f64 {
        let whole = self.0.iter().filter(|(name, _)| !name.ends_with(":page"));
        median(&Vec::from_iter(whole.map(|(_, counted)| counted.returns.best)))
    }

    /// Of one operation of the table.
    pub fn of(&self, operation: &str) -> Branches {
        self.0.get(operation).copied().unwrap_or_default()
    }

    pub fn of_call(&self, call: &Call) -> Branches {
        let (name, kind) = (call.name.as_str(), call.kind.as_deref());
        if READS.contains(&name) || WRITES.contains(&name) {
            let verb = if READS.contains(&name) { "read" } else { "write" };
            let later_pages = (call.bytes as f64 / 4096.0 - 1.0).max(0.0);
            let on = |kind| {
                self.of(&format!("{verb}:{kind}"))
                    .plus(self.of(&format!("{verb}:{kind}:page")).times(later_pages))
            };
            // A descriptor that was closed before it could be looked up is most often one of these.
            return match kind {
                Some(kind) => on(kind),
                None if name.starts_with("send") || name.starts_with("recv") => {
                    on("tcp").hull(on("unix"))
                }
                None if name.starts_with('p') => on("file"),
                None => on("file").hull(on("pipe")),
            };
        }
        let alike = ALIKE.iter().find(|(_, names)| names.split(' ').any(|known| known == name));
        match kind.or(alike.map(|(operation, _)| *operation)).unwrap_or(name) {
            // Which descriptor a `close` ends cannot be looked up afterwards.
            opening @ ("connect" | "accept") => self.of(opening).plus(self.of("close:tcp")),
            "clone3" => self.of("thread").hull(self.of("vfork")),
            known if self.0.contains_key(known) => self.of(known),
            _ => {
                let any = self.of("fstat").hull(self.of("creat"));
                self.of("stat").with(any, Range::holding)
            }
        }
    }

    /// `None` if too few were sampled to tell. Rare, heavy calls make the range wide.
    pub fn of_average_call(&self, activity: &Activity) -> Option<Branches> {
        if activity.counts.syscalls? == 0 {
            return Some(Branches::default());
        }
        let each = || activity.calls.iter().map(|call| (self.of_call(call), call.samples as f64));
        let all: f64 = each().map(|(_, samples)| samples).sum();
        if all < FEWEST_SAMPLES as f64 {
            return None;
        }
        let mean =
            each().map(|(call, samples)| call.times(samples / all)).reduce(Branches::plus)?;
        let deviation = |call: Branches| call.returns.best - mean.returns.best;
        let squares: f64 = each().map(|(call, samples)| samples * deviation(call).powi(2)).sum();
        let error = 1.96 * squares.sqrt() / (all * mean.returns.best).max(1.0);
        // The table's spread and the sampling error are independent.
        Some(mean.with(mean, |Range { low, best, high }, _| {
            let [below, above] = [best - low, high - best].map(|spread| spread.hypot(best * error));
            Range::around(best - below, best, best + above)
        }))
    }

    /// Of all that is not a system call.
    pub fn of_other_events(&self, counts: &Counts) -> Branches {
        let events = [
            ("fault", counts.page_faults),
            ("fault", counts.faults_in_kernel),
            ("switch", counts.context_switches),
            ("interrupt", counts.interrupts),
        ];
        let parts = events.map(|(name, count)| self.of(name).times(count.unwrap_or(0) as f64));
        parts.into_iter().fold(Branches::default(), Branches::plus)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operation_that_is_named_here_has_been_counted() {
        let others = "creat thread vfork fork connect close:tcp fault switch interrupt".split(' ');
        let kinds = ["file", "device", "pipe", "event", "tcp", "udp", "unix"];
        let moves = kinds.map(|kind| [format!("read:{kind}"), format!("write:{kind}")]).concat();
        let names = ALIKE.iter().map(|(name, _)| *name).chain(others);
        for name in names.chain(moves.iter().map(String::as_str)) {
            assert!(Table::for_kernel(&State::default()).of(name).returns.low >= 1.0, "{name}");
        }
    }

    #[test]
    fn a_write_is_billed_by_what_it_goes_to_and_by_its_size() {
        let returns = |kind: &str, bytes| {
            let call = Call { name: "write".into(), kind: Some(kind.into()), samples: 1, bytes };
            Table::for_kernel(&State::default()).of_call(&call).returns
        };
        assert!(returns("tcp", 64).low > 5.0 * returns("device", 64).high);
        assert!(returns("file", 1 << 20).low > 5.0 * returns("file", 64).high);
    }
}
