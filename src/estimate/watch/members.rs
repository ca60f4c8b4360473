//! Decides which processes belong to the subject, and to which part of it, while they come and go.

use std::collections::{BTreeMap, HashMap};

use crate::state::cgroup::{Cgroup, Hierarchies};
use crate::state::process::{self, Process};
use crate::state::usage::all_processes;

/// The processes that make up the subject.
#[derive(Debug)]
pub enum Scope {
    /// These processes and their descendants.
    Families(Vec<u32>),
    Cgroup(Cgroup),
    Machine,
}

/// How the subject is divided for a ranking.
#[derive(Debug)]
pub enum Split {
    None,
    ByFamily,
    ByProcess,
    ByCgroup(Hierarchies),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// Whatever is in no other part, which is everything if the subject is not divided.
    Rest,
    /// A process, or the family that it heads.
    Process(u32),
    Cgroup(Cgroup),
}

/// A small stand-in for a [`Part`].
pub type PartId = usize;
pub const REST: PartId = 0;

#[derive(Debug)]
pub struct Members {
    pub scope: Scope,
    pub split: Split,
    ids: BTreeMap<Part, PartId>,
    /// The processes that were met since the last listing. `None` is outside the subject.
    known: HashMap<u32, Option<PartId>>,
    /// Those of the listing before. A process is often gone by the time its samples are read.
    earlier: HashMap<u32, Option<PartId>>,
    /// The parent of each process that was seen to start since the last listing.
    parents: HashMap<u32, u32>,
    own: u32,
}

impl Members {
    pub fn new(scope: Scope, split: Split) -> Self {
        let (known, earlier, parents) = Default::default();
        let (ids, own) = ([(Part::Rest, REST)].into(), std::process::id());
        Self { scope, split, ids, known, earlier, parents, own }
    }

    pub fn parts(&self) -> impl Iterator<Item = (&Part, PartId)> {
        self.ids.iter().map(|(part, id)| (part, *id))
    }

    pub fn is_divided(&self) -> bool {
        !matches!(self.split, Split::None)
    }

    /// Whether the subject is the whole machine in one part, so that no process has to be followed.
    pub fn is_everything(&self) -> bool {
        matches!(self.scope, Scope::Machine) && !self.is_divided()
    }

    /// The subject's processes, as far as they are known. Some may have ended.
    pub fn known(&self) -> impl Iterator<Item = (u32, PartId)> {
        self.known.iter().filter_map(|(pid, part)| Some((*pid, (*part)?)))
    }

    /// Lists the subject's processes afresh, since some will have started, ended or moved.
    pub fn list(&mut self) {
        let mut pids = match &self.scope {
            _ if self.is_everything() => return,
            Scope::Families(roots) => families(roots.iter().copied()),
            Scope::Cgroup(cgroup) => cgroup.processes(),
            Scope::Machine => all_processes(),
        };
        // A daemon stays in its family after it has left its parent.
        if matches!(self.scope, Scope::Families(_)) {
            pids.sort_unstable();
            let strays = self.known().map(|(pid, _)| pid);
            pids.extend(families(strays.filter(|pid| pids.binary_search(pid).is_err())));
        }
        self.earlier = std::mem::take(&mut self.known);
        for pid in pids {
            self.part_of(pid);
        }
        self.parents.clear();
    }

    /// Notes the parent of a new process, whose id one outside the subject may have had before.
    #[cfg(linux)]
    pub fn forked(&mut self, pid: u32, parent: u32) {
        for table in [&mut self.known, &mut self.earlier] {
            if table.get(&pid) == Some(&None) {
                table.remove(&pid);
            }
        }
        self.parents.insert(pid, parent);
    }

    /// The part that a process is in, or `None` if it is outside the subject, as spectax is. A
    /// process that has ended unseen is taken to have been where its parent is.
    pub fn part_of(&mut self, pid: u32) -> Option<PartId> {
        if pid == self.own {
            return None;
        } else if self.is_everything() {
            return Some(REST);
        } else if let Some(part) = self.known.get(&pid) {
            return *part;
        }
        // Reused ids could make a circle of parents, which this entry ends.
        self.known.insert(pid, None);
        let part = self.look_up(pid).or_else(|| self.earlier.get(&pid).copied());
        let part = part.or_else(|| Some(self.part_of(*self.parents.get(&pid)?)));
        let part = part.unwrap_or(matches!(self.scope, Scope::Machine).then_some(REST));
        self.known.insert(pid, part);
        part
    }

    /// As [`Self::part_of`], from `/proc`. The outer `None` means that the process has ended.
    fn look_up(&mut self, pid: u32) -> Option<Option<PartId>> {
        let family = match &self.scope {
            Scope::Machine => Some(REST),
            Scope::Cgroup(cgroup) => cgroup.holds(pid)?.then_some(REST),
            Scope::Families(roots) if roots.contains(&pid) => Some(match self.split {
                Split::None => REST,
                _ => self.id_of(Part::Process(pid)),
            }),
            Scope::Families(_) => match self.earlier.get(&pid).copied().flatten() {
                Some(part) => Some(part),
                None => {
                    let forked_by = self.parents.get(&pid).copied();
                    self.part_of(forked_by.or_else(|| Some(Process::of(pid)?.parent))?)
                }
            },
        };
        let part = match &self.split {
            Split::ByProcess if family.is_some() => Part::Process(Process::of(pid)?.id),
            Split::ByCgroup(all) => Part::Cgroup(all.of_process(pid)?),
            _ => return Some(family),
        };
        Some(Some(self.id_of(part)))
    }

    fn id_of(&mut self, part: Part) -> PartId {
        let next = self.ids.len();
        *self.ids.entry(part).or_insert(next)
    }
}

/// Those of `roots` that still exist, with their descendants.
fn families(roots: impl Iterator<Item = u32>) -> Vec<u32> {
    roots.filter(|root| Process::of(*root).is_some()).flat_map(process::family).collect()
}
