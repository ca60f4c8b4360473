//! A set of mechanisms that are switched together, or whose cost is reported together.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::catalog::{OTHERS, mechanism};

/// Ids of mechanisms, in the order given. Files and JSON hold them joined by `+`, and may name
/// ones that this version does not know.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "String", into = "String")]
#[schemars(inline)]
pub struct MechanismSet(Vec<String>);

impl MechanismSet {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn contains(&self, id: &str) -> bool {
        self.iter().any(|own| own == id)
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.iter().all(|id| other.contains(id))
    }

    /// The names of the mechanisms for display, joined by ` + `.
    pub fn names(&self) -> String {
        let name = |id| match (mechanism(id), id) {
            (Some(known), _) => known.name,
            (None, "all") => "all mitigations",
            (None, "seccomp") => "a seccomp filter (no CPU mitigation)",
            (None, _) => OTHERS.iter().find(|other| other.id == id).map_or(id, |other| other.name),
        };
        self.iter().map(name).collect::<Vec<_>>().join(" + ")
    }
}

impl<T: AsRef<str>> FromIterator<T> for MechanismSet {
    fn from_iter<I: IntoIterator<Item = T>>(ids: I) -> Self {
        Self(ids.into_iter().map(|id| id.as_ref().to_owned()).collect())
    }
}

impl<T: AsRef<str>> From<T> for MechanismSet {
    fn from(joined: T) -> Self {
        joined.as_ref().split_terminator('+').collect()
    }
}

impl From<MechanismSet> for String {
    fn from(set: MechanismSet) -> Self {
        set.to_string()
    }
}

impl fmt::Display for MechanismSet {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.0.join("+"))
    }
}
