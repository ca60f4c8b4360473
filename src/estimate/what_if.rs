//! What a workload would save in another configuration of the same machine.

use serde::Serialize;

use super::Range;
use super::model::{Draws, Tariff};
use super::placed::Placed;
use super::price::SECCOMP;
use crate::plan::WhatIf;
use crate::state::{Exposure, MechanismSet};

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub config: String,
    /// The fraction of today's CPU time that it would save, which is negative if it costs more.
    /// It is null where nothing that changes has a figure.
    pub saving: Option<Range>,
    pub gives_up: Vec<Exposure>,
    /// Its kernel parameters and other settings.
    pub how: Vec<String>,
    /// How many of those are kernel parameters. They come first.
    #[serde(skip)]
    pub boot_parameters: usize,
    /// The mechanisms that it ends, and those that it starts.
    pub ends: MechanismSet,
    pub starts: MechanismSet,
    /// Why there is no saving, or what the saving leaves out.
    pub notes: Vec<String>,
}

impl Outcome {
    pub(super) fn new(config: WhatIf, placed: &Placed) -> Self {
        let WhatIf { name, how, boot_parameters, state, ignored, .. } = config;
        let mut outcome = Self {
            config: name,
            saving: None,
            gives_up: Vec::new(),
            how,
            boot_parameters,
            ends: MechanismSet::default(),
            starts: MechanismSet::default(),
            notes: ignored.into_iter().collect(),
        };
        let (now, then) = match state {
            Ok(state) => (&placed.there, placed.there.in_state(state, placed.activity)),
            Err(reason) => {
                outcome.notes.push(reason);
                return outcome;
            }
        };
        outcome.gives_up = now.state.given_up(&then.state);
        let active =
            [now, &then].map(|it| it.state.active_for(placed.activity.counts.runs_guests()));
        let only_in =
            |own: &[&str], other: &[&str]| own.iter().filter(|id| !other.contains(id)).collect();
        (outcome.ends, outcome.starts) =
            (only_in(&active[0], &active[1]), only_in(&active[1], &active[0]));

        let has_changed = |id: &str| outcome.ends.contains(id) || outcome.starts.contains(id);
        let costs = now.tariff.costs.iter().chain(&then.tariff.costs);
        let unknown =
            costs.filter(|cost| cost.price.is_err() && cost.mechanisms.iter().any(has_changed));
        let unknown: MechanismSet = unknown.flat_map(|cost| cost.mechanisms.iter()).collect();
        let saved = paid(placed, &now.tariff) - paid(placed, &then.tariff);
        let saving = (saved / placed.bill().cpu_seconds).range();
        let is_partial = unknown.iter().len() > 0;
        if is_partial {
            let names = unknown.names();
            outcome
                .notes
                .push(format!("no figure is known for {names}, which `spectax run` can measure"));
        }
        let is_unknown =
            placed.activity.counts.is_idle() || (is_partial && saving == Range::default());
        outcome.saving = (!is_unknown).then_some(saving);
        outcome
    }
}

/// The seconds that go to the mitigations and to seccomp, which a configuration can also change.
fn paid(placed: &Placed, tariff: &Tariff) -> Draws {
    let bill = placed.load.bill(tariff);
    let filters =
        bill.rows.iter().filter(|(cost, _)| cost.active && cost.mechanisms.iter().eq([SECCOMP]));
    bill.total + filters.map(|(_, seconds)| *seconds).sum::<Draws>()
}
