//! What the same work would pay on each of several machines.

use serde::Serialize;

use super::Range;
use super::calibrate::Timings;
use super::placed::{Placed, Target};
use super::priced::Priced;
use super::profile::Profile;
use super::published::Table;
use crate::state::{MechanismSet, State, microarchitecture};

#[derive(Debug, Serialize)]
pub struct MachineCost {
    /// The name of its dump, or of its CPU.
    pub name: String,
    pub microarchitecture: Option<&'static str>,
    pub total: Option<Range>,
    /// The vulnerabilities that affect its CPU and that its dump lacks.
    pub predates: Vec<&'static str>,
    /// Where it predates any, the total that a current kernel would pay.
    pub total_under_current_kernel: Option<Range>,
    /// The cores that the work would spend on mitigations there, under a current kernel.
    pub cores: Option<Range>,
    /// Why it cannot be told what a current kernel would pay, if it cannot.
    pub doubt: Option<String>,
    /// The active mitigations that the totals leave out, since they have no figure.
    pub not_estimated: MechanismSet,
}

impl MachineCost {
    /// Prices a profile from the table alone, even on its own CPU, so that all machines are
    /// compared by one method.
    pub(super) fn new(name: &str, state: &State, profile: &Profile, table: &Table) -> Self {
        let none = Timings::default();
        let price = |state| {
            Priced::new(&Placed::new(
                profile,
                Target { state, timings: Some(&none), file: None },
                table,
            ))
        };
        let (priced, predates) =
            (price(state), Vec::from_iter(state.predates().iter().map(|it| it.name)));
        let current = state.under_current_kernel();
        let upgraded = current.as_ref().ok().filter(|_| !predates.is_empty());
        let upgraded = upgraded.map(price);
        Self {
            name: name.to_owned(),
            microarchitecture: microarchitecture::name(&state.cpu),
            total: priced.total,
            predates,
            total_under_current_kernel: upgraded.as_ref().and_then(|it| it.total),
            cores: upgraded.as_ref().unwrap_or(&priced).cores(profile.activity.counts.seconds),
            doubt: current.as_ref().err().map(|reason| reason.to_string()),
            not_estimated: priced
                .not_estimated
                .iter()
                .flat_map(|gap| gap.mechanism.iter())
                .collect(),
        }
    }

    /// The total by which it is ranked. An old dump would otherwise win by what its kernel ignored.
    pub fn total_today(&self) -> Option<Range> {
        self.total_under_current_kernel.or(self.total)
    }
}

/// The machines, with the one that pays least first. Those whose totals are in doubt come after the
/// others, because a total that may be too low must not win.
pub(super) fn ranked<'a>(
    machines: impl IntoIterator<Item = &'a (String, State)>,
    profile: &Profile,
    table: &Table,
) -> Vec<MachineCost> {
    let cost = |(name, state): &(String, State)| MachineCost::new(name, state, profile, table);
    let mut costs = Vec::from_iter(machines.into_iter().map(cost));
    let best = |cost: &MachineCost| cost.total_today().map_or(f64::INFINITY, |total| total.best);
    let rank = |cost: &MachineCost| (cost.total.is_none(), cost.doubt.is_some());
    costs.sort_by(|a, b| rank(a).cmp(&rank(b)).then(best(a).total_cmp(&best(b))));
    costs
}
