//! A running process with its descendants and their threads, from `/proc`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Seek;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use procfs_core::FromRead;
use procfs_core::process::{Io, Stat};
use schemars::JsonSchema;
use serde::Serialize;

use super::ThreadState;
use crate::base::error::usage;
use crate::base::input::read_value;

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    pub name: String,
    #[serde(flatten)]
    pub state: ThreadState,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Process {
    pub id: u32,
    pub name: String,
    pub parent: u32,
    pub group: i32,
    /// False for a zombie: a process that has exited, but that its parent has not yet waited for.
    pub alive: bool,
    /// The CPU time of the process and of the children that it has waited for.
    pub cpu_time: Duration,
}

impl Process {
    pub fn of(id: u32) -> Option<Self> {
        let stat = Stat::from_file(format!("/proc/{id}/stat")).ok()?;
        let ticks = (stat.utime + stat.stime).saturating_add_signed(stat.cutime + stat.cstime);
        let seconds = ticks as f64 / rustix::param::clock_ticks_per_second() as f64;
        Some(Self {
            id,
            name: stat.comm,
            parent: stat.ppid.unsigned_abs(),
            group: stat.pgrp,
            alive: !matches!(stat.state, 'Z' | 'X'),
            cpu_time: Duration::from_secs_f64(seconds),
        })
    }

    /// Like [`family`], but scans every process. The kernel's lists of children are quicker to
    /// read, but can miss a child while its siblings exit.
    pub fn family(root: u32) -> Vec<Self> {
        let all = numbered("/proc").into_iter().filter_map(Self::of);
        let (mut family, mut others): (Vec<_>, Vec<_>) = all.partition(|found| found.id == root);
        others.retain(|found| found.id != std::process::id());
        let mut next = 0;
        while let Some(parent) = family.get(next).map(|found| found.id) {
            family.extend(others.extract_if(.., |found| found.parent == parent));
            next += 1;
        }
        family
    }

    pub fn threads(&self) -> Vec<u32> {
        threads_in(self.id)
    }
}

/// Reads which CPU a thread last ran on. It holds the thread's `stat` file open, so it never reads
/// another thread that reuses the id.
pub struct LastCpu(File);

impl LastCpu {
    pub fn of(thread: u32) -> Option<Self> {
        File::open(format!("/proc/{thread}/task/{thread}/stat")).ok().map(Self)
    }

    pub fn read(&self) -> Option<usize> {
        (&self.0).rewind().ok()?;
        Stat::from_read(&self.0).ok()?.processor?.try_into().ok()
    }
}

/// Reads what a process has read and written so far, together with the children that it has waited
/// for. Like [`LastCpu`], it holds the file open.
pub struct IoCounts(File);

impl IoCounts {
    pub fn of(id: u32) -> Option<Self> {
        File::open(format!("/proc/{id}/io")).ok().map(Self)
    }

    pub fn read(&self) -> Option<Io> {
        (&self.0).rewind().ok()?;
        Io::from_read(&self.0).ok()
    }
}

/// The CPU time that `root` and its descendants have used so far.
pub fn family_cpu_time(root: u32) -> Option<Duration> {
    // A child's CPU time moves to its parent when the parent waits for it, so a scan during which
    // that happens can miss it. Scan until two in a row find the same processes.
    let ids = |family: &[Process]| family.iter().map(|process| process.id).collect::<Vec<_>>();
    let mut members = Process::family(root);
    for _ in 0..10 {
        let earlier = std::mem::replace(&mut members, Process::family(root));
        if ids(&earlier) == ids(&members) {
            break;
        }
    }
    members.iter().map(|process| process.cpu_time).reduce(|a, b| a + b)
}

/// The live processes whose soft `RLIMIT_LOCKS` is one of `values`.
pub fn with_lock_limit(values: &RangeInclusive<u64>) -> Vec<u32> {
    let limit = |id: u32| {
        let limits = read_value(format!("/proc/{id}/limits"))?;
        proc_number(&limits, "Max file locks")
            .filter(|_| Process::of(id).is_some_and(|it| it.alive))
    };
    let has_one = |id: &u32| limit(*id).is_some_and(|limit| values.contains(&limit));
    numbered("/proc").into_iter().filter(has_one).collect()
}

/// Opens the memory of a process for reading, which needs permission to trace it.
#[cfg(linux)]
pub fn memory(pid: u32) -> Option<File> {
    File::open(format!("/proc/{pid}/mem")).ok()
}

/// Finds the line `key: value` or `key value` in `text`, and returns the value.
pub fn proc_field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix([':', ' '])).map(str::trim)
}

/// Like [`proc_field`], but returns the number that the value starts with.
pub fn proc_number(text: &str, key: &str) -> Option<u64> {
    proc_field(text, key)?.split(' ').next()?.parse().ok()
}

/// The entries of a folder whose names are numbers, in ascending order.
pub fn numbered(folder: &str) -> Vec<u32> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut ids: Vec<u32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    ids.sort_unstable();
    ids
}

/// The ids of a process's threads.
pub fn threads_in(pid: u32) -> Vec<u32> {
    numbered(&format!("/proc/{pid}/task"))
}

/// The id of the process that a process or thread id belongs to. The error says why that process
/// cannot be inspected.
pub fn find_process(id: u32) -> Result<u32> {
    if !cfg!(linux) {
        return Err(usage("--pid needs Linux's /proc"));
    }
    let path = format!("/proc/{id}/status");
    File::open(&path).map_err(|error| match error.kind() {
        std::io::ErrorKind::PermissionDenied => {
            usage(format!("process {id} belongs to someone else: run as its owner or as root"))
        }
        _ => usage(format!("no process {id} is running, or /proc hides it: `ps` lists them")),
    })?;
    let leader = read_value(path).and_then(|status| proc_field(&status, "Tgid")?.parse().ok());
    Ok(leader.unwrap_or(id))
}

/// `root` and all its descendants, each after its parent. spectax itself is left out.
pub fn family(root: u32) -> Vec<u32> {
    // Use the kernel's lists of children if it has them, to avoid reading every process on the
    // machine.
    if !Path::new(&format!("/proc/{root}/task/{root}/children")).exists() {
        return Process::family(root).iter().map(|process| process.id).collect();
    }
    // A child can move to another thread, and so be listed twice.
    let mut seen = BTreeSet::from([root, std::process::id()]);
    let (mut found, mut waiting) = (Vec::new(), vec![root]);
    while let Some(pid) = waiting.pop() {
        found.push(pid);
        waiting.extend(children(pid).into_iter().rev().filter(|child| seen.insert(*child)));
    }
    found
}

fn children(pid: u32) -> Vec<u32> {
    let of_thread = |tid| read_value(format!("/proc/{pid}/task/{tid}/children"));
    let lists = threads_in(pid).into_iter().filter_map(of_thread);
    let text = lists.collect::<Vec<_>>().join(" ");
    let mut children: Vec<u32> = text.split(' ').filter_map(|word| word.parse().ok()).collect();
    children.sort_unstable();
    children
}

/// The process and thread id of every thread of a process and of its descendants.
pub fn thread_ids(root: u32) -> impl Iterator<Item = (u32, u32)> {
    let of_process = |pid| threads_in(pid).into_iter().map(move |tid| (pid, tid));
    family(root).into_iter().flat_map(of_process)
}

/// The state of every thread of a process and its descendants. Threads that exit meanwhile are left
/// out.
pub fn threads(root: u32) -> Vec<Thread> {
    let read = |(pid, tid)| {
        let status = read_value(format!("/proc/{pid}/task/{tid}/status"))?;
        let name = proc_field(&status, "Name").unwrap_or_default().to_owned();
        Some(Thread { pid, tid, name, state: ThreadState::parse(&status) })
    };
    thread_ids(root).filter_map(read).collect()
}

#[cfg(all(test, linux))]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn both_ways_find_a_grandchild() {
        let mut shell = Command::new("sh");
        shell.args(["-c", "(sh -c 'echo $PPID $$; read _'; :); :"]);
        let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(shell.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let below = line.split(' ').map(|word| word.parse().unwrap());
        let expected: Vec<u32> = [shell.id()].into_iter().chain(below).collect();
        let scanned = Process::family(shell.id()).iter().map(|process| process.id).collect();
        assert_eq!([family(shell.id()), scanned], [expected.clone(), expected]);
        shell.wait().unwrap();
    }
}
