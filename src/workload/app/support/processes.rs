//! A process and its descendants, from `/proc`. Where there is none, every family is empty.

use std::fs;
use std::time::Duration;

#[derive(Debug, Clone, PartialEq)]
pub struct Process {
    pub id: u32,
    pub name: String,
    pub parent: u32,
    pub group: i32,
    /// False once it has ended and only waits to be collected.
    pub alive: bool,
    /// Its own CPU time and that of the children it collected, in clock ticks.
    ticks: u64,
}

impl Process {
    fn parse(id: u32, stat: &str) -> Option<Self> {
        // The name may hold spaces and brackets.
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        let ticks = fields.get(11..15)?.iter().map(|field| field.parse::<u64>().ok());
        Some(Self {
            id,
            name: name.to_owned(),
            parent: fields[1].parse().ok()?,
            group: fields[2].parse().ok()?,
            alive: !matches!(fields[0], "Z" | "X"),
            ticks: ticks.sum::<Option<u64>>()?,
        })
    }

    pub fn threads(&self) -> Vec<u32> {
        numbered(&format!("/proc/{}/task", self.id))
    }
}

fn numbered(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// `root` and its descendants, parents first.
pub fn family(root: u32) -> Vec<Process> {
    let read = |id| {
        let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
        Process::parse(id, &String::from_utf8_lossy(&stat))
    };
    let (mut family, mut others): (Vec<_>, Vec<_>) =
        numbered("/proc").into_iter().filter_map(read).partition(|process| process.id == root);
    let mut next = 0;
    while let Some(parent) = family.get(next).map(|process| process.id) {
        family.extend(others.extract_if(.., |process| process.parent == parent));
        next += 1;
    }
    family
}

/// The CPU time that the family of `root` has used so far.
pub fn cpu_time(root: u32) -> Option<Duration> {
    // A child's time moves to its parent when it is collected, so a scan that crosses that moment
    // loses it. Two scans with the same members did not.
    let ids = |family: &[Process]| family.iter().map(|process| process.id).collect::<Vec<_>>();
    let mut members = family(root);
    for _ in 0..10 {
        let earlier = std::mem::replace(&mut members, family(root));
        if ids(&earlier) == ids(&members) {
            break;
        }
    }
    let ticks = members.iter().map(|process| process.ticks).reduce(|a, b| a + b)?;
    Some(Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_look_like_the_fields_after_it() {
        let stat = "7 (a) Z 1 (b) S 5 6 6 0 -1 4194560 10 20 0 0 100 30 4 1 20 0 1 0 99";
        let process = Process::parse(7, stat).unwrap();
        assert_eq!((process.name.as_str(), process.alive), ("a) Z 1 (b", true));
        assert_eq!((process.parent, process.group, process.ticks), (5, 6, 135));
    }
}
