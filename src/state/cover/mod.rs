//! Works out which attack vectors a state covers, and which of them are lost in another state.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::State;
use super::catalog::{Level, Protection, VECTORS, Vulnerability, vulnerabilities, vulnerability};
use crate::base::text::listed;

/// Protection that one state has and another lacks.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Exposure {
    /// The name of the vulnerability's sysfs file.
    pub vulnerability: String,
    pub name: String,
    pub cves: &'static [&'static str],
    /// What an attacker can do without the protection.
    pub attack: &'static str,
    pub before: Protection,
    pub after: Protection,
    /// The attack vectors that are less covered, as `mitigations=` names them.
    pub vectors: Vec<&'static str>,
    /// A description of the lost protection, for people to read.
    pub lost: String,
    /// False when the states differ in a way that spectax cannot judge.
    pub certain: bool,
}

/// The level of protection for each attack vector. Where one sysfs file reports on several attacks,
/// the key also names the attack.
type Cover = BTreeMap<(&'static str, Option<&'static str>), Level>;

const CROSS_THREAD: &str = "cross_thread";

impl State {
    /// The protection that is lost, or may be lost, in going from this state to `other`. A
    /// mitigation that is turned off counts even if the kernel called it insufficient.
    pub fn given_up(&self, other: &Self) -> Vec<Exposure> {
        let files = self.vulnerabilities.keys().map(String::as_str);
        let unknown = files.filter(|file| vulnerability(file).is_none());
        let files = vulnerabilities().map(|entry| entry.file).chain(unknown);
        files.filter_map(|file| self.exposure(other, file)).collect()
    }

    fn exposure(&self, other: &Self, file: &str) -> Option<Exposure> {
        let (ours, entry) = (self.vulnerabilities.get(file)?, vulnerability(file));
        let (before, after) = (self.protection(file), other.protection(file));
        if after == Protection::NotAffected {
            return None;
        }
        let [had, has] =
            [self, other].map(|state| entry.map(|e| state.cover(e)).unwrap_or_default());
        let losses = VECTORS.iter().filter_map(|vector| Some((*vector, loss(vector, &had, &has)?)));
        let (mut vectors, words): (Vec<_>, Vec<_>) = losses.unzip();
        let certain = !vectors.is_empty() && after != Protection::Unknown;
        let lost = if certain {
            listed(&words, words.len())
        } else if self.may_lose(other, file, &had) {
            vectors.clear();
            let theirs = other.vulnerabilities.get(file).map_or("nothing", String::as_str);
            format!("the kernel's report goes from `{ours}` to `{theirs}`")
        } else {
            return None;
        };
        Some(Exposure {
            vulnerability: file.to_owned(),
            name: entry.map_or(file, |entry| entry.name).to_owned(),
            cves: entry.map_or(&[], |entry| entry.cves),
            attack: entry.map_or("", |entry| entry.attack),
            before,
            after,
            vectors,
            lost,
            certain,
        })
    }

    fn cover(&self, entry: &Vulnerability) -> Cover {
        let all = [entry.vectors, if entry.siblings { &[CROSS_THREAD] } else { &[] }].concat();
        let full = |vector: &&'static str| ((*vector, None), Level::Full);
        if self.protection(entry.file) == Protection::NotAffected {
            return all.iter().map(full).collect();
        }
        let status = self.status(entry.file).map(|status| (status, &all[..]));
        let fields = self.fields(entry.file).map(|field| (field, &[][..]));
        let mut cover = Cover::new();
        for (reading, unless_it_says) in status.into_iter().chain(fields) {
            cover.retain(|(vector, _), _| !reading.opens.contains(vector));
            for vector in reading.covers.unwrap_or(unless_it_says) {
                let level = cover.entry((vector, reading.against)).or_insert(reading.level);
                *level = reading.level.max(*level);
            }
        }
        if all.contains(&CROSS_THREAD) && self.smt_is_off() {
            cover.extend([full(&CROSS_THREAD)]);
        }
        cover
    }

    /// Whether `file` changed in a way that the catalog does not explain.
    fn may_lose(&self, other: &Self, file: &str, had: &Cover) -> bool {
        let nothing_to_lose = self.protection(file) == Protection::Vulnerable
            && self.mechanisms_of(file).is_empty()
            && had.keys().all(|(vector, _)| *vector == CROSS_THREAD);
        if self.wording(file) == other.wording(file) || nothing_to_lose {
            return false;
        }
        let readings = |state: &Self| -> Vec<_> {
            state
                .status(file)
                .into_iter()
                .chain(state.fields(file))
                .map(std::ptr::from_ref)
                .collect()
        };
        let [mut ours, theirs] = [self, other].map(|state| state.mechanisms_of(file));
        ours.retain(|id| !(id.starts_with("stibp") && other.smt_is_off()));
        let only_fewer =
            (1..ours.len()).contains(&theirs.len()) && theirs.iter().all(|id| ours.contains(id));
        [self, other].iter().any(|state| state.protection(file) == Protection::Unknown)
            || readings(self) == readings(other)
            || only_fewer
    }
}

/// Describes the protection that `vector` has lost, if any, as in `user to kernel (BHI)`.
fn loss(vector: &str, had: &Cover, has: &Cover) -> Option<String> {
    let lost = had.iter().filter(|(key, level)| key.0 == vector && has.get(key) < Some(level));
    let lost: Vec<_> = lost.map(|(key, _)| key).collect();
    let words = match vector {
        CROSS_THREAD => "across threads".to_owned(),
        _ => vector.replace('_', " to "),
    };
    // The file's main attack sorts first. If protection against it is lost, the others are not
    // named.
    let detail = match (lost.first()?.1, has.get(lost[0])) {
        (None, None) => return Some(words),
        (None, Some(Level::OnRequest)) => "now only on request".to_owned(),
        (None, Some(Level::Seccomp)) => "now only on request or under seccomp".to_owned(),
        (None, Some(_)) => "now only attempted".to_owned(),
        (Some(_), _) => lost.iter().filter_map(|key| key.1).collect::<Vec<_>>().join(", "),
    };
    Some(format!("{words} ({detail})"))
}
