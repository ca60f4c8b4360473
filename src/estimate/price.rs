//! What a mitigation adds to each event, and how that is known.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Range;
use super::model::Draws;
use crate::base::collections::grouped;
use crate::base::text::listed;
pub use crate::state::catalog::pricing::Per;
use crate::state::catalog::pricing::{IN_GUEST_CODE, IN_USER_CODE, Pricing};
use crate::state::{MechanismSet, mechanism};

/// The row for what the running kernel was measured to take, and no mitigation's own figure explains.
pub const UNATTRIBUTED: &str = "unattributed";
pub const SECCOMP: &str = "seccomp";

/// Where the cost of an event comes from.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// It was measured in the running kernel.
    Kernel,
    /// Its instructions were timed in user space.
    Timed,
    Published,
    CostFile,
}

impl Origin {
    pub fn words(self) -> &'static str {
        match self {
            Self::Kernel => "timed in the kernel",
            Self::Timed => "timed in user space",
            Self::Published => "published",
            Self::CostFile => "from the cost file",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Price {
    /// The seconds that it adds to each of these events.
    pub terms: Vec<(Per, Draws)>,
    /// The portion that it takes of what an entry costs the code after it.
    pub aftermath: Draws,
    /// The origin of the first term, which is the main one.
    pub origin: Origin,
    /// How the figures are known.
    pub notes: Vec<String>,
    /// The other microarchitectures whose figures it rests on.
    pub borrowed_from: BTreeSet<&'static str>,
}

impl Price {
    pub fn new(terms: Vec<(Per, Draws)>, origin: Origin, note: impl Into<String>) -> Self {
        let (notes, borrowed_from) = (vec![note.into()], BTreeSet::new());
        Self { terms, aftermath: Draws::ZERO, origin, notes, borrowed_from }
    }

    /// A price from a cost file, whose `terms` are in nanoseconds.
    pub fn measured(mechanisms: &[&str], terms: Vec<(Per, Range)>) -> Self {
        let term = |(per, each): (Per, Range)| (per, Draws::of(each.times(1e-9), mechanisms));
        Self::new(terms.into_iter().map(term).collect(), Origin::CostFile, Origin::CostFile.words())
    }

    pub fn plus(mut self, mut other: Self) -> Self {
        other.notes.retain(|note| !self.notes.contains(note));
        self.terms.extend(other.terms);
        self.aftermath = self.aftermath + other.aftermath;
        self.notes.extend(other.notes);
        self.borrowed_from.extend(other.borrowed_from);
        self
    }

    /// The seconds that its terms for `event` add to one such event.
    pub fn of_each(&self, event: Per) -> Draws {
        self.terms.iter().filter(|(per, _)| *per == event).map(|(_, each)| *each).sum()
    }

    /// Its figures and their sources, for a reader.
    pub fn basis(&self) -> String {
        let events = grouped(&self.terms, |(per, _)| *per).into_iter().map(|terms| terms[0].0);
        let term = |per: Per| {
            let Range { low, best, high } = self.of_each(per).range().times(1e9);
            let digits = usize::from(high < 20.0);
            let figures = format!("{best:.digits$} ns ({low:.digits$} to {high:.digits$})");
            (high > 0.0).then(|| format!("{figures} for each {}", per.words()))
        };
        let terms: Vec<String> = events.filter_map(term).collect();
        let figures = if terms.is_empty() { "nothing".to_owned() } else { listed(&terms, 4) };
        let mut parts = [vec![figures], self.notes.clone()].concat();
        if self.aftermath.range().best > 0.0 {
            parts.push("the share also includes the slower code that follows each entry".into());
        }
        if !self.borrowed_from.is_empty() {
            let cores = listed(&Vec::from_iter(&self.borrowed_from), 8);
            parts.push(format!("from another microarchitecture: {cores}"));
        }
        parts.join("; ")
    }
}

/// What some mechanisms take together, or why that is unknown.
#[derive(Debug, Clone)]
pub struct Cost {
    pub mechanisms: MechanismSet,
    pub price: Result<Price, &'static str>,
    /// False for one that only a cost file knows of.
    pub active: bool,
    /// False too where another row holds it, and for a seccomp filter, which is no mitigation.
    pub in_total: bool,
}

impl Cost {
    pub fn new(mechanisms: MechanismSet, price: Result<Price, &'static str>) -> Self {
        Self { in_total: !mechanisms.contains(SECCOMP), mechanisms, price, active: true }
    }
}

/// Why no count of events can price a mechanism, if a program's or a guest's own code pays for it.
pub fn paid_in_own_code(id: &str) -> Option<&'static str> {
    match mechanism(id)?.pricing {
        Pricing::Unknown(reason @ (IN_USER_CODE | IN_GUEST_CODE)) => Some(reason),
        _ => None,
    }
}
