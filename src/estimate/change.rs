//! What changed between two profiles of one program, in time spent on mitigations.
//!
//! A share of CPU time would hide a fix, since the CPU time falls along with the cost. So this
//! compares seconds: those of one run for commands, and otherwise those of one second of wall time.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Range;
use super::model::Draws;
use super::placed::{Placed, Target};
use super::priced::Priced;
use super::profile::Profile;
use super::published::Table;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Run,
    Second,
}

/// Every time and count in it is for one of `per`.
#[derive(Debug, Serialize)]
pub struct Change {
    pub per: Unit,
    pub before: Version,
    pub after: Version,
    /// The change in the time spent on mitigations, as a fraction of the time before. It is null
    /// where either is unknown, or nothing was spent before.
    pub change: Option<Range>,
    /// The kinds of call, with the one whose cost changed most first.
    pub calls: Vec<CallChange>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Version {
    pub name: String,
    pub subject: String,
    pub cpu_seconds: f64,
    pub mitigation_seconds: Option<Range>,
    /// The same as a fraction of the CPU time.
    pub total: Option<Range>,
    pub syscalls: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct CallChange {
    pub name: String,
    pub descriptor: Option<String>,
    pub before: Calls,
    pub after: Calls,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Calls {
    pub count: f64,
    /// What one of them moves, on average.
    pub bytes: u64,
    pub mitigation_seconds: f64,
}

impl Change {
    /// Each profile comes with a name, and is priced on the machine where it was made.
    pub fn between(profiles: &[(String, Profile); 2]) -> Self {
        let [before, after] = profiles.each_ref().map(|(_, profile)| profile);
        let per =
            if before.is_of_command() && after.is_of_command() { Unit::Run } else { Unit::Second };
        let (table, mut calls) = (Table::whole(), BTreeMap::<_, [Calls; 2]>::new());
        let version = |side: usize| -> (Version, Draws) {
            let (name, profile) = &profiles[side];
            let placed = Placed::new(
                profile,
                Target { state: &profile.machine, timings: None, file: None },
                &table,
            );
            let counts = &profile.activity.counts;
            let units = if per == Unit::Run { 1.0 } else { counts.seconds };
            for call in &profile.activity.calls {
                let count = placed.count_of(call, placed.samples(), ()) / units;
                calls.entry((&call.name, &call.kind)).or_default()[side] = Calls {
                    count: count.best,
                    bytes: call.bytes,
                    mitigation_seconds: placed.cost_of(call, count).best,
                };
            }
            let (seconds, priced) = (placed.bill().total / units, Priced::new(&placed));
            let version = Version {
                name: name.clone(),
                subject: profile.subject.clone(),
                cpu_seconds: counts.cpu_seconds / units,
                mitigation_seconds: priced.cores(counts.seconds).map(|_| seconds.range()),
                total: priced.total,
                syscalls: counts.syscalls.map(|calls| calls as f64 / units),
            };
            (version, seconds)
        };
        let [(first, was), (second, is)] = [0, 1].map(version);
        let is_known =
            first.mitigation_seconds.and(second.mitigation_seconds).is_some() && was.best > 0.0;
        let call = |((name, kind), [before, after]): ((&String, &Option<String>), [Calls; 2])| {
            CallChange { name: name.clone(), descriptor: kind.clone(), before, after }
        };
        let mut calls = Vec::from_iter(calls.into_iter().map(call));
        let size =
            |it: &CallChange| (it.after.mitigation_seconds - it.before.mitigation_seconds).abs();
        calls.sort_by(|a, b| size(b).total_cmp(&size(a)));
        Self {
            per,
            before: first,
            after: second,
            change: is_known.then(|| (is / was - 1.0).range()),
            calls,
            warnings: warnings(profiles, per),
        }
    }
}

fn warnings(profiles: &[(String, Profile); 2], per: Unit) -> Vec<String> {
    let [before, after] = profiles.each_ref().map(|(_, profile)| profile);
    let is_alike =
        before.is_from(&after.machine, true) && before.machine.active() == after.machine.active();
    let general = [
        (
            !is_alike,
            "The profiles are from different CPUs or mitigations, so the change is not the program's alone.",
        ),
        (
            per == Unit::Second,
            "The figures are for a second of wall time, so they compare well only under the same load.",
        ),
    ];
    let own = profiles
        .iter()
        .flat_map(|(name, profile)| profile.warnings.iter().map(move |it| format!("{name}: {it}")));
    general.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()).chain(own).collect()
}
