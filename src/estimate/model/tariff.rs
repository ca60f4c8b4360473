//! What each of the mechanisms in one state adds to each event.

use super::calibration::{Calibration, Suspect};
use super::{Draws, mechanisms_in};
use crate::base::text::listed;
use crate::estimate::Range;
use crate::estimate::cost_file::CostFile;
use crate::estimate::price::{Cost, Origin, Per, Price, SECCOMP, UNATTRIBUTED};
use crate::estimate::profile::Counts;
use crate::state::catalog::pricing::Term;
use crate::state::{MechanismSet, State};

const NOT_PUBLISHED: &str =
    "no published figure is known for this kind of CPU: run spectax on that machine";

/// A machine to price a workload on.
#[derive(Debug, Clone, Copy)]
pub struct Machine<'a> {
    /// The state to price, with the controls of the workload's thread. It may be a predicted one.
    pub state: &'a State,
    pub calibration: &'a Calibration,
    pub file: Option<&'a CostFile>,
}

#[derive(Debug, Clone)]
pub struct Tariff {
    pub costs: Vec<Cost>,
    /// The mechanisms that the `unattributed` row may be due to, the likeliest first.
    pub likely_causes: Vec<&'static str>,
}

impl Tariff {
    /// It has a cost for each row of the cost file, and for each active mechanism that the file lacks.
    pub fn new(Machine { state, calibration, file }: Machine, counts: &Counts) -> Self {
        let mut active = state.active_for(counts.runs_guests());
        active.extend((state.thread.filters() > 0).then_some(SECCOMP));
        let mut costs = file.map(|file| file.costs(counts, &active)).unwrap_or_default();
        costs.retain(|cost| cost.price.is_ok() || !cost.active);
        let in_file =
            |id: &str| costs.iter().any(|cost| cost.active && cost.mechanisms.contains(id));
        active.retain(|id| !in_file(id));

        let mut tariff = Self { costs: Vec::new(), likely_causes: Vec::new() };
        for (mechanisms, id, terms) in mechanisms_in(state, counts.runs_guests()) {
            if active.contains(&id) {
                let price = terms.and_then(|terms| price(&terms, calibration));
                tariff.costs.push(Cost::new(mechanisms, price));
            }
        }
        let (filters, mut suspects): (Vec<&Suspect>, Vec<_>) = calibration
            .suspects
            .iter()
            .filter(|suspect| active.contains(&suspect.id))
            .partition(|suspect| suspect.id == SECCOMP);
        suspects.sort_by(|a, b| b.portion.best.total_cmp(&a.portion.best));
        tariff.likely_causes = suspects.iter().map(|suspect| suspect.id).collect();
        if let Some(mut price) = unexplained(&suspects, calibration) {
            let names = Vec::from_iter(suspects.iter().map(|it| MechanismSet::from(it.id).names()));
            price.notes.push(format!(
                "it may be due to {}, or to a tracer of system calls that spectax cannot see",
                listed(&names, 5)
            ));
            tariff.costs.push(Cost::new(UNATTRIBUTED.into(), Ok(price)));
        }
        if active.contains(&SECCOMP) {
            let price = tariff.seccomp(state, calibration).ok_or(NOT_PUBLISHED);
            let more = unexplained(&filters, calibration);
            tariff.costs.push(Cost::new(
                SECCOMP.into(),
                price.map(|it| more.into_iter().fold(it, Price::plus)),
            ));
        }
        let terms =
            tariff.costs.iter_mut().flat_map(|cost| &mut cost.price).flat_map(|it| &mut it.terms);
        terms.for_each(|(_, seconds)| *seconds = *seconds * calibration.speed);
        tariff.costs.splice(0..0, costs);
        tariff
    }

    /// The prices of the rows that are in the total.
    pub fn prices(&self) -> impl Iterator<Item = &Price> {
        self.costs.iter().filter(|cost| cost.in_total).flat_map(|cost| &cost.price)
    }

    /// What the total's terms for `event` add to one such event.
    pub fn of_each(&self, event: Per) -> Draws {
        self.prices().map(|price| price.of_each(event)).sum()
    }

    /// The kernel runs a thread's filters only for calls whose arguments they look at. Filters that
    /// the workload shares with spectax were seen to run or not, and any others may.
    fn seccomp(&self, state: &State, calibration: &Calibration) -> Option<Price> {
        let [lookup, each] = calibration.filter(
            state,
            self.of_each(Per::Return),
            self.of_each(Per::IndirectCall),
        )?;
        let [all, run] = [state.thread.filters(), calibration.filters_run].map(f64::from);
        let count = Draws::of(Range::around(run.min(all), run.min(all), all), SECCOMP);
        let origin =
            if calibration.timings.kernel.is_some() { Origin::Kernel } else { Origin::Published };
        let note = "the high end is for filters that run at every call";
        Some(Price::new(vec![(Per::Call, lookup + each * count)], origin, note))
    }
}

fn price(terms: &[&Term], calibration: &Calibration) -> Result<Price, &'static str> {
    let prices: Option<Vec<Price>> =
        terms.iter().map(|term| calibration.figures.price(term)).collect();
    let free = || Price::new(Vec::new(), Origin::Published, "it does no work on this CPU");
    Ok(prices.ok_or(NOT_PUBLISHED)?.into_iter().reduce(Price::plus).unwrap_or_else(free))
}

/// The portions of the unexplained time that fall to `suspects`.
fn unexplained(suspects: &[&Suspect], calibration: &Calibration) -> Option<Price> {
    let [call, fault, switch] = calibration.unexplained;
    let price = |suspect: &&Suspect| {
        let terms = [(suspect.per, call), (Per::Trap, fault), (Per::Switch, switch)];
        let terms = terms.map(|(per, seconds)| (per, seconds * suspect.portion)).into();
        let note =
            "this is what the kernel's timings leave after the other rows and the unmitigated work";
        Price { aftermath: suspect.aftermath, ..Price::new(terms, Origin::Kernel, note) }
    };
    suspects.iter().map(price).reduce(Price::plus)
}
