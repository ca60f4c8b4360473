//! `spectax status` over many dumps: the machines that are alike, and how the odd ones differ.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::Status;
use crate::base::text::{counted, listed};
use crate::report::Page;
use crate::report::document::{Document, Note, Section, Table};
use crate::state::{Exposure, Protection, State};

/// The page shows this many groups, and names this many machines of each.
const MOST_GROUPS: usize = 20;
const MOST_NAMES: usize = 6;

/// Serialized, it is the JSON output.
#[derive(Debug, Default, Serialize)]
pub struct Fleet {
    /// The largest first.
    pub groups: Vec<Group>,
    pub unreadable: Vec<Unreadable>,
    #[serde(skip)]
    index: HashMap<String, usize>,
}

/// Machines with one kind of CPU, whose mitigations are in one state.
#[derive(Debug, Serialize)]
pub struct Group {
    pub machines: Vec<String>,
    /// How many of them run each release.
    pub kernels: BTreeMap<String, usize>,
    /// A machine of the largest group with this CPU, unless this is that group.
    pub compared_with: Option<String>,
    /// Each as `what: that machine's → this group's`.
    pub differences: Vec<String>,
    pub gives_up: Vec<Exposure>,
    /// Of the first machine.
    #[serde(flatten)]
    pub status: Status,
}

#[derive(Debug, Serialize)]
pub struct Unreadable {
    pub file: String,
    pub reason: String,
}

impl Fleet {
    /// Only the first state of each group is kept, and `status` is called for that one.
    pub fn add(&mut self, name: String, state: State, status: impl FnOnce(State) -> Status) {
        let kernel = state.kernel.clone();
        let at = *self.index.entry(state.likeness()).or_insert_with(|| {
            self.groups.push(Group {
                machines: Vec::new(),
                kernels: BTreeMap::new(),
                compared_with: None,
                differences: Vec::new(),
                gives_up: Vec::new(),
                status: status(state),
            });
            self.groups.len() - 1
        });
        self.groups[at].machines.push(name);
        if let Some(kernel) = kernel {
            *self.groups[at].kernels.entry(kernel).or_default() += 1;
        }
    }

    /// Sorts the groups, and compares each with the largest that has its CPU.
    pub fn compared(mut self) -> Self {
        self.groups.sort_by_key(|group| std::cmp::Reverse(group.machines.len()));
        let mut largest = HashMap::new();
        for at in 0..self.groups.len() {
            let first = *largest.entry(cpu_kind(&self.groups[at].status)).or_insert(at);
            if let Ok([usual, odd]) = self.groups.get_disjoint_mut([first, at]) {
                odd.compared_with = usual.machines.first().cloned();
                odd.differences = usual.status.state.differences(&odd.status.state);
                odd.gives_up = usual.status.state.given_up(&odd.status.state);
            }
        }
        self
    }

    fn answer(&self) -> String {
        let names = |wanted: fn(&&Group) -> bool| -> Vec<&String> {
            self.groups.iter().filter(wanted).flat_map(|group| &group.machines).collect()
        };
        let all = counted(names(|_| true).len(), "machine");
        let mut text = format!("{all} in {}.", counted(self.groups.len(), "state"));
        let weaker = names(|group| group.gives_up.iter().any(|lost| lost.certain));
        if !weaker.is_empty() {
            let weaker = listed(&weaker, MOST_NAMES);
            text += &format!(" Less protected than others with the same CPU: {weaker}.");
        }
        if !self.unreadable.is_empty() {
            text += &format!(" {} could not be read.", counted(self.unreadable.len(), "file"));
        }
        text
    }
}

impl Page for Fleet {
    fn document(&self) -> Document {
        let more = self.groups.len().saturating_sub(MOST_GROUPS);
        let more =
            (more > 0).then(|| format!("`--format json` has {} more.", counted(more, "group")));
        let unread = self
            .unreadable
            .iter()
            .map(|it| Note::new("Not read", format!("{}: {}", it.file, it.reason)));
        Document {
            verb: "status",
            answer: vec![self.answer()],
            sections: self.groups.iter().take(MOST_GROUPS).map(Group::section).collect(),
            notes: more.map(|text| Note::new("Note", text)).into_iter().chain(unread).collect(),
            ..Document::default()
        }
    }
}

/// A dump of sysfs alone names no CPU, which then shows only in what affects it.
fn cpu_kind(status: &Status) -> String {
    let affected =
        status.vulnerabilities.iter().filter(|it| it.1.protection != Protection::NotAffected);
    status.state.cpu.title().unwrap_or_else(|| affected.map(|it| format!("{} ", it.0)).collect())
}

impl Group {
    fn section(&self) -> Section {
        let Status { active, vulnerabilities, state, .. } = &self.status;
        let open = vulnerabilities.iter().filter(|(_, it)| it.protection == Protection::Vulnerable);
        let open: Vec<&str> = open.map(|(file, _)| file.as_str()).collect();
        let lost: Vec<&str> =
            self.gives_up.iter().filter(|it| it.certain).map(|it| &*it.name).collect();
        let pays = if active.is_empty() { "none reported".to_owned() } else { active.join(", ") };
        let rows = [
            ("CPU", state.cpu.title().unwrap_or_default()),
            ("Kernel", listed(&Vec::from_iter(self.kernels.keys()), MOST_NAMES)),
            ("Pays for", pays),
            ("Vulnerable", open.join(", ")),
            ("Compared with", self.compared_with.clone().unwrap_or_default()),
            ("Less protected", lost.join(", ")),
        ];
        let differences = self.differences.iter().map(|text| ("Differs in", text.clone()));
        let notes = self.status.warnings.iter().map(|text| ("Note", text.clone()));
        let rows =
            rows.into_iter().chain(differences).chain(notes).filter(|(_, text)| !text.is_empty());
        let count = counted(self.machines.len(), "machine");
        let title = format!("{count}: {}", listed(&self.machines, MOST_NAMES));
        Section::new(title, [Table::of_pairs(rows).into()])
    }
}
