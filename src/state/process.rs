//! A running process with its descendants and their threads, from `/proc`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::ThreadState;
use crate::base::error::usage;

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    pub name: String,
    #[serde(flatten)]
    pub state: ThreadState,
}

/// The text of a file in `/proc`, where names can hold any bytes.
pub fn read_proc(path: impl AsRef<Path>) -> std::io::Result<String> {
    std::fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// The value of the line `key:` in such a file.
pub fn proc_field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).map(str::trim)
}

/// The entries of a folder that are numbers, in order.
pub fn numbered(folder: &str) -> Vec<u32> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut ids: Vec<u32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    ids.sort_unstable();
    ids
}

/// The process that a process or thread id belongs to, or why there is none to look at.
pub fn find_process(id: u32) -> Result<u32> {
    if !cfg!(target_os = "linux") {
        return Err(usage("--pid needs Linux's /proc"));
    }
    let status = read_proc(format!("/proc/{id}/status")).map_err(|error| match error.kind() {
        std::io::ErrorKind::PermissionDenied => {
            usage(format!("process {id} belongs to someone else: run as its owner or as root"))
        }
        _ => usage(format!("no process {id} is running, or /proc hides it: `ps` lists them")),
    })?;
    Ok(proc_field(&status, "Tgid").and_then(|text| text.parse().ok()).unwrap_or(id))
}

/// `root` and all its descendants, each after its parent. spectax itself is left out.
pub fn family(root: u32) -> Vec<u32> {
    // Where the kernel lists children, that spares reading every process of the machine.
    if Path::new(&format!("/proc/{root}/task/{root}/children")).exists() {
        descend(root, listed_children)
    } else {
        let mut children = all_children();
        descend(root, |pid| children.remove(&pid).unwrap_or_default())
    }
}

fn descend(root: u32, mut children: impl FnMut(u32) -> Vec<u32>) -> Vec<u32> {
    // A child can move to another thread, and so be listed twice.
    let mut seen = BTreeSet::from([root, std::process::id()]);
    let (mut found, mut waiting) = (Vec::new(), vec![root]);
    while let Some(pid) = waiting.pop() {
        found.push(pid);
        waiting.extend(children(pid).into_iter().rev().filter(|child| seen.insert(*child)));
    }
    found
}

fn listed_children(pid: u32) -> Vec<u32> {
    let lists = numbered(&format!("/proc/{pid}/task")).into_iter();
    let text: String = lists
        .filter_map(|tid| read_proc(format!("/proc/{pid}/task/{tid}/children")).ok())
        .collect();
    let mut children: Vec<u32> = text.split(' ').filter_map(|word| word.parse().ok()).collect();
    children.sort_unstable();
    children
}

fn all_children() -> BTreeMap<u32, Vec<u32>> {
    let mut children: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
    for pid in numbered("/proc") {
        let stat = read_proc(format!("/proc/{pid}/stat")).unwrap_or_default();
        let parent = stat.rsplit_once(") ").and_then(|(_, rest)| rest.split(' ').nth(1));
        if let Some(parent) = parent.and_then(|text| text.parse().ok()) {
            children.entry(parent).or_default().push(pid);
        }
    }
    children
}

/// The process and thread id of every thread of a process and of its descendants.
pub fn thread_ids(root: u32) -> impl Iterator<Item = (u32, u32)> {
    let of_process =
        |pid| numbered(&format!("/proc/{pid}/task")).into_iter().map(move |tid| (pid, tid));
    family(root).into_iter().flat_map(of_process)
}

/// Those threads with their states. Any that end meanwhile are left out.
pub fn threads(root: u32) -> Vec<Thread> {
    let read = |(pid, tid)| {
        let status = read_proc(format!("/proc/{pid}/task/{tid}/status")).ok()?;
        let name = proc_field(&status, "Name").unwrap_or_default().to_owned();
        Some(Thread { pid, tid, name, state: ThreadState::parse(&status) })
    };
    thread_ids(root).filter_map(read).collect()
}

#[cfg(all(test, target_os = "linux"))]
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
        let mut all = all_children();
        let scanned = descend(shell.id(), |pid| all.remove(&pid).unwrap_or_default());
        assert_eq!([family(shell.id()), scanned], [expected.clone(), expected]);
        shell.wait().unwrap();
    }
}
