//! Counts times costs: what the mitigations of any state take from a workload. It reads nothing.
//!
//! `figures.rs` and `calibration.rs` find what each figure is worth on a CPU, `tariff.rs` what the
//! mechanisms of a state add to each event, and `events.rs` how many events a workload had. Every
//! quantity carries its error along, as `draws.rs` explains.

mod calibration;
mod draws;
mod events;
mod figures;
mod tariff;

pub use calibration::{Calibration, EmptyCall};
pub use draws::Draws;
pub use events::Events;
pub use figures::Cycle;
pub use tariff::{Machine, Tariff};

use super::branches::Table;
use super::price::{Cost, Per, Price};
use super::profile::Activity;
use crate::state::catalog::pricing::{Figure, Pricing, Term};
use crate::state::{MechanismSet, State, mechanism};

/// Mechanisms that are one sequence, the one whose price holds, and its terms or why it has none.
type Sequence = (MechanismSet, &'static str, Result<Vec<&'static Term>, &'static str>);

/// What a process pays for on a machine in `state`.
fn mechanisms_in(state: &State, runs_guests: bool) -> Vec<Sequence> {
    let active: Vec<_> = state.active_for(runs_guests).into_iter().filter_map(mechanism).collect();
    let is_active = |id: &str| active.iter().any(|other| other.id == id);
    let priced = active.iter().filter(|known| !known.gives_way_to.is_some_and(is_active));
    let sequences = priced.map(|known| {
        let merged =
            active.iter().filter(|it| it.id == known.id || it.gives_way_to == Some(known.id));
        let applies =
            |term: &&Term| (runs_guests || !term.per.is_of_guests()) && (term.provided)(state);
        let terms = match known.pricing {
            Pricing::Terms(terms) => Ok(terms.iter().filter(applies).collect()),
            Pricing::Unknown(reason) => Err(reason),
        };
        (merged.map(|it| it.id).collect(), known.id, terms)
    });
    sequences.collect()
}

/// A workload as it would be with no mitigations, ready to be priced in any state.
#[derive(Debug, Clone)]
pub struct Load {
    pub events: Events,
    /// The CPU time that is left of it without its own machine's mitigations.
    unmitigated: Draws,
    /// What each entry cost the code after it, on its own machine.
    aftermath: Draws,
    /// The factor, at most 1, that keeps its own machine's costs within its CPU time.
    fit: Draws,
}

impl Load {
    /// `tariff` and `calibration` are those of the machine that it ran on.
    pub fn new(
        activity: &Activity,
        table: &Table,
        tariff: &Tariff,
        calibration: &Calibration,
    ) -> Self {
        let (events, cpu) =
            (Events::new(activity, table, tariff, calibration), activity.counts.cpu_seconds);
        let aftermath = events.aftermath(&activity.counts, calibration);
        let mut load = Self { events, unmitigated: Draws::ZERO, aftermath, fit: 1.0.into() };
        let total = load.total(&events, tariff);
        let fastest = calibration.figures.get(Figure::EmptyCall).map_or(0.0, |it| it.range().low);
        let least = (events.count(Per::Entry) * fastest).at_most(cpu / 2.0);
        load.unmitigated = (Draws::exactly(cpu) - total).at_least(least);
        load.fit = if total.best > 0.0 {
            (Draws::exactly(cpu) - load.unmitigated) / total
        } else {
            1.0.into()
        };
        load
    }

    /// The same work on another CPU, where it is taken to last as long apart from mitigations.
    pub fn moved(&self, counts: &super::profile::Counts, there: &Calibration) -> Self {
        Self { aftermath: self.events.aftermath(counts, there), fit: 1.0.into(), ..self.clone() }
    }

    fn seconds(&self, events: &Events, price: &Price) -> Draws {
        let terms: Draws = price.terms.iter().map(|(per, each)| events.count(*per) * *each).sum();
        (terms + events.count(Per::Entry) * self.aftermath * price.aftermath) * self.fit
    }

    /// The seconds that the mitigations take from `events`, which may be only some of its own.
    pub fn total(&self, events: &Events, tariff: &Tariff) -> Draws {
        tariff.prices().map(|price| self.seconds(events, price)).sum()
    }

    pub fn bill<'a>(&self, tariff: &'a Tariff) -> Bill<'a> {
        let seconds = |cost: &Cost| {
            cost.price.as_ref().map_or(Draws::ZERO, |it| self.seconds(&self.events, it))
        };
        let rows = tariff.costs.iter().map(|cost| (cost, seconds(cost))).collect();
        let total = self.total(&self.events, tariff);
        Bill { rows, total, cpu_seconds: self.unmitigated + total }
    }
}

/// What a workload pays in one state, in seconds.
#[derive(Debug)]
pub struct Bill<'a> {
    pub rows: Vec<(&'a Cost, Draws)>,
    pub total: Draws,
    /// The workload's CPU time in that state.
    pub cpu_seconds: Draws,
}
