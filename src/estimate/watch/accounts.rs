//! Adds up what `/proc` says that each part of the subject has used during the watch.
//!
//! A process takes its totals with it when it ends, so they are read often, and each reading adds
//! its growth to an account.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use super::members::{Members, Part, PartId, Scope};
use super::own_cpu_time;
use crate::state::cgroup::Cgroup;
use crate::state::usage::{ProcessUsage, Usage, seconds_since_boot, switches_by_thread};

/// A quick reading is of the totals of the known processes. They are at least this many times as
/// far apart as they take, and otherwise so close that an exit loses little of the time so far.
const QUICK_SPACING: u32 = 200;
const MOST_LOST_AT_EXIT: f64 = 0.025;
/// A full reading also looks for new processes, and reads every thread. They are about this many
/// times as far apart as they take, but closer early in a watch.
const FULL_SPACING: u32 = 1000;
const CLOSEST: Duration = Duration::from_millis(10);

#[derive(Debug, Default)]
struct Account {
    used: Usage,
    /// What the last reading added to that.
    latest: Usage,
    /// The name of each of its processes, and the CPU time that each has used.
    processes: HashMap<u32, (String, f64)>,
}

/// A thread's context switches at the last full reading, and their rate since the one before.
#[derive(Debug, Clone, Copy)]
struct Thread {
    part: PartId,
    switches: u64,
    per_second: f64,
}

/// The user and system seconds that a cgroup has counted for itself, at first and at last.
type CgroupTime = [(f64, f64); 2];

#[derive(Debug)]
pub struct Accounts {
    /// When the watch began, in seconds since the boot. An older process brings earlier totals.
    began: f64,
    started: Instant,
    accounts: BTreeMap<PartId, Account>,
    processes: BTreeMap<u32, ProcessUsage>,
    /// The totals of children that have just ended, each with the process that should take them over.
    unclaimed: Vec<(u32, Usage)>,
    /// `None` if context switches are not read, since that takes a file for each thread.
    threads: Option<HashMap<u32, Thread>>,
    /// False once a thread or a process may have come and gone between two readings.
    pub has_all_switches: bool,
    /// By part, and under `None` for a cgroup that is the whole subject.
    cgroups: BTreeMap<Option<PartId>, (Cgroup, CgroupTime)>,
    /// The last quick reading, and the time from the one before it.
    last_quick: (Instant, Duration),
    last_full: Instant,
    next_full: Instant,
    next_quick: Instant,
}

impl Accounts {
    /// Until a baseline is set, all that a process has ever used counts.
    pub fn new(reads_switches: bool) -> Self {
        let now = Instant::now();
        Self {
            began: 0.0,
            started: now,
            accounts: BTreeMap::new(),
            processes: BTreeMap::new(),
            unclaimed: Vec::new(),
            threads: reads_switches.then(HashMap::new),
            has_all_switches: reads_switches,
            cgroups: BTreeMap::new(),
            last_quick: (now, Duration::MAX),
            last_full: now,
            next_full: now + CLOSEST,
            next_quick: now + CLOSEST,
        }
    }

    /// What the subject has used so far will not count.
    pub fn set_baseline(&mut self, members: &mut Members) {
        (self.began, self.started) = (f64::INFINITY, Instant::now());
        self.read_all(members);
        self.began = seconds_since_boot().unwrap_or(0.0);
        // A cgroup's own time includes that of the cgroups below it, which a ranking lists apart.
        let leaves = members.parts().filter_map(|(part, id)| match part {
            Part::Cgroup(cgroup) if !cgroup.holds_others() => Some((Some(id), cgroup)),
            _ => None,
        });
        let whole = if let Scope::Cgroup(it) = &members.scope { Some((None, it)) } else { None };
        let timed = |(id, it): (_, &Cgroup)| Some((id, (it.clone(), [it.cpu_seconds()?; 2])));
        self.cgroups = leaves.chain(whole).filter_map(timed).collect();
    }

    /// When [`Self::tick`] next has something to read.
    pub fn due(&self, members: &Members) -> Option<Instant> {
        match members.scope {
            _ if members.is_everything() => None,
            // On a whole machine, the parent of a process that ends is there to take over its totals.
            Scope::Machine => Some(self.next_full),
            _ => Some(self.next_quick.min(self.next_full)),
        }
    }

    pub fn tick(&mut self, members: &mut Members) {
        match Instant::now() {
            now if self.due(members).is_none_or(|due| now < due) => {}
            now if now < self.next_full => self.read_known(members),
            _ => self.read_all(members),
        }
    }

    /// Takes a full reading.
    pub fn read_all(&mut self, members: &mut Members) {
        let before = own_cpu_time();
        members.list();
        self.read_known(members);
        self.read_threads(members);
        let (took, age) = (own_cpu_time() - before, self.started.elapsed());
        let is_machine = matches!(members.scope, Scope::Machine);
        let closest = took * if is_machine { FULL_SPACING } else { FULL_SPACING / 10 };
        self.next_full = Instant::now() + (took * FULL_SPACING).min(age).max(closest).max(CLOSEST);
    }

    /// Takes a quick reading.
    pub fn read_known(&mut self, members: &Members) {
        let before = own_cpu_time();
        // By rising id, so that a parent is nearly always read before its children.
        let known = BTreeMap::from_iter(members.known()).into_iter();
        let found = known.filter_map(|(pid, id)| Some((pid, (id, ProcessUsage::of(pid)?))));
        let (found, since) = (BTreeMap::from_iter(found), self.last_quick.0.elapsed());
        // The exit of a process ends its watch at once, so it has lived until now.
        if found.is_empty() && matches!(members.scope, Scope::Families(_)) {
            self.repeat_latest(since.div_duration_f64(self.last_quick.1).min(2.0));
        }
        self.last_quick = (Instant::now(), since);
        self.add(found);
        for (cgroup, [_, last]) in self.cgroups.values_mut() {
            *last = cgroup.cpu_seconds().unwrap_or(*last);
        }
        let spacing = (own_cpu_time() - before) * QUICK_SPACING;
        let often_enough = self.started.elapsed().mul_f64(MOST_LOST_AT_EXIT);
        self.next_quick = Instant::now() + spacing.max(often_enough).max(CLOSEST);
    }

    /// Takes processes that have just ended to have kept their pace, for `share` of the time that the
    /// last reading covered.
    fn repeat_latest(&mut self, share: f64) {
        for account in self.accounts.values_mut() {
            account.used = account.used.plus(account.latest.times(share));
        }
    }

    /// Adds each process's growth since the last reading to the account of its part.
    fn add(&mut self, now: BTreeMap<u32, (PartId, ProcessUsage)>) {
        let earlier = std::mem::take(&mut self.processes);
        self.accounts.values_mut().for_each(|account| account.latest = Usage::default());
        let lives = |pid: &u32| {
            now.get(pid).zip(earlier.get(pid)).is_some_and(|(a, b)| a.1.started == b.started)
        };
        // A parent that waits for a child takes over the child's totals, which were added already.
        // It may do so only after this reading, or never, so each claim stands for two readings.
        let heir = |child: &ProcessUsage| {
            let ancestors = std::iter::successors(Some(child), |it| earlier.get(&it.parent));
            Some((ancestors.take(64).map(|it| it.parent).find(lives)?, child.usage))
        };
        let ended = earlier.iter().filter(|(pid, _)| !lives(pid)).filter_map(|(_, it)| heir(it));
        let mut lapsing = std::mem::replace(&mut self.unclaimed, ended.collect());
        for (&pid, (part, process)) in &now {
            let is_old = process.started < self.began;
            let before = earlier.get(&pid).filter(|_| lives(&pid)).or(is_old.then_some(process));
            let mut growth = before.map_or(process.usage, |it| process.usage.since(it.usage));
            // Every process takes faults, so the children's faults show who was waited for.
            let mut taken_over =
                process.children_faults.saturating_sub(before.map_or(0, |it| it.children_faults));
            self.has_all_switches &= taken_over == 0;
            for claims in [&mut lapsing, &mut self.unclaimed] {
                claims.retain(|(heir, child)| {
                    let is_met = *heir == pid && child.faults <= taken_over;
                    if is_met {
                        (growth, taken_over) = (growth.since(*child), taken_over - child.faults);
                    }
                    !is_met
                });
            }
            let account = self.accounts.entry(*part).or_default();
            account.used = account.used.plus(growth);
            account.latest = account.latest.plus(growth);
            let (name, cpu) = account.processes.entry(pid).or_default();
            name.clone_from(&process.name);
            *cpu += growth.cpu();
        }
        self.processes = now.into_iter().map(|(pid, (_, process))| (pid, process)).collect();
    }

    fn read_threads(&mut self, members: &Members) {
        let seconds =
            std::mem::replace(&mut self.last_full, Instant::now()).elapsed().as_secs_f64();
        let Some(threads) = &mut self.threads else { return };
        let mut earlier = std::mem::take(threads);
        let mut add =
            |part, switches| self.accounts.entry(part).or_default().used.switches += switches;
        for (pid, part) in members.known() {
            let found = switches_by_thread(pid);
            let is_old = self.processes.get(&pid).is_some_and(|it| it.started < self.began);
            let is_moved_in = is_old && !found.iter().any(|(tid, _)| earlier.contains_key(tid));
            for (tid, switches) in found {
                let before = earlier.remove(&tid).map_or(0, |thread| thread.switches);
                let growth = if is_moved_in { 0 } else { switches.saturating_sub(before) };
                add(part, growth);
                threads.insert(tid, Thread { part, switches, per_second: growth as f64 / seconds });
            }
        }
        // Threads that have ended are taken to have kept their rate: until now if the subject has
        // just ended with them, and otherwise for half of the time since they were read.
        let lived = if threads.is_empty() { seconds } else { seconds / 2.0 };
        let has_rates = earlier.values().any(|thread| thread.per_second > 0.0);
        for thread in earlier.values() {
            // Where threads come and go, some are never seen at all.
            self.has_all_switches &= threads.is_empty() && has_rates;
            add(thread.part, (thread.per_second * lived) as u64);
        }
    }

    pub fn name_of(&self, part: PartId, pid: u32) -> Option<&str> {
        Some(&self.accounts.get(&part)?.processes.get(&pid)?.0)
    }

    /// The living process of one part, or of all, that has used the most CPU time. Its controls
    /// stand for those of the others.
    pub fn busiest(&self, part: Option<PartId>) -> Option<u32> {
        let accounts = self.accounts.iter().filter(|(id, _)| part.is_none_or(|part| part == **id));
        let all = accounts.flat_map(|(_, account)| &account.processes);
        let living = all.filter(|(pid, _)| self.processes.contains_key(pid));
        living.max_by(|(_, (_, a)), (_, (_, b))| a.total_cmp(b)).map(|(pid, _)| *pid)
    }

    /// What one part has used, or all of them together.
    pub fn used(&self, part: Option<PartId>) -> Usage {
        let used = match part {
            Some(part) => self.accounts.get(&part).map(|it| it.used),
            None => self.accounts.values().map(|it| it.used).reduce(Usage::plus),
        };
        let used = used.unwrap_or_default();
        self.cgroups.get(&part).map_or(used, |(_, [first, last])| Usage {
            user: (last.0 - first.0).max(0.0),
            system: (last.1 - first.1).max(0.0),
            ..used
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A process, its parent, when it started, its own faults, and those of its ended children.
    type Row = (u32, u32, f64, u64, u64);

    /// Each process is a part of its own.
    fn faults_after(accounts: &mut Accounts, rows: &[Row]) -> u64 {
        let process = |&(pid, parent, started, own, children_faults): &Row| {
            let usage = Usage { faults: own + children_faults, ..Usage::default() };
            let name = String::new();
            (pid, (pid as usize, ProcessUsage { name, parent, started, children_faults, usage }))
        };
        accounts.add(rows.iter().map(process).collect());
        accounts.used(None).faults
    }

    fn began_at_10() -> Accounts {
        Accounts { began: 10.0, ..Accounts::new(false) }
    }

    #[test]
    fn every_fault_during_the_watch_counts_once() {
        let accounts = &mut began_at_10();
        assert_eq!(faults_after(accounts, &[(5, 1, 2.0, 100, 0), (6, 5, 3.0, 50, 0)]), 0);
        // A grandchild is born, and an old process is moved in.
        let (old, new) = ([(5, 1, 2.0, 101, 0), (6, 5, 3.0, 52, 0)], (7, 6, 11.0, 4, 0));
        assert_eq!(faults_after(accounts, &[old[0], old[1], new, (8, 1, 1.0, 900, 0)]), 7);
        // The child and the grandchild end, with one more fault, and are waited for.
        assert_eq!(faults_after(accounts, &[(5, 1, 2.0, 101, 57), (8, 1, 1.0, 908, 0)]), 16);
        assert_eq!(faults_after(accounts, &[]), 16);
        assert_eq!([5, 6, 7].map(|pid| accounts.used(Some(pid)).faults), [2, 2, 4]);
    }

    #[test]
    fn a_process_that_ends_keeps_its_pace_until_then() {
        let accounts = &mut began_at_10();
        for faults in [100, 150, 170] {
            faults_after(accounts, &[(5, 1, 2.0, faults, 0)]);
        }
        for _ in 0..2 {
            accounts.repeat_latest(0.5);
            assert_eq!(faults_after(accounts, &[]), 80);
        }
    }

    #[test]
    fn a_child_counts_once_whether_it_is_waited_for_late_or_never() {
        for taken_over in [30, 0] {
            let accounts = &mut began_at_10();
            faults_after(accounts, &[(5, 1, 2.0, 100, 0), (6, 5, 11.0, 30, 0)]);
            assert_eq!(faults_after(accounts, &[(5, 1, 2.0, 140, 0)]), 70);
            assert_eq!(faults_after(accounts, &[(5, 1, 2.0, 180, taken_over)]), 110);
        }
    }
}
