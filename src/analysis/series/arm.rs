//! One metric under one configuration, with the state that it was measured in.

use super::{Metric, Trials};
use crate::plan::Plan;
use crate::state::State;

pub struct Arm<'a> {
    pub trials: &'a Trials<'a>,
    /// The state of the machine whose mitigations are compared, with the controls of the thread
    /// that did the work there.
    pub state: State,
    /// The state of the guest that did the work, when that machine is its host.
    pub guest: Option<State>,
    runs_guests: bool,
}

impl<'a> Arm<'a> {
    /// `config` is an index into the group's configurations. `None` unless it has trials with a
    /// state. The machines of a group are alike, so the last trial's state stands for all.
    pub fn of(metric: &'a Metric<'a>, config: usize) -> Option<Self> {
        let trials = metric.by_config.get(&config)?;
        let (run, last) = trials.last?;
        let machine = run.machines.get(last.machine)?;
        let mut state = machine.state.clone()?;
        state.thread = last.measured.thread.clone().unwrap_or(state.thread);
        let host = machine.host.clone().filter(|_| run.plan.iter().any(Plan::is_breakdown_of_host));
        let mut specs = run.plan.iter().flat_map(|plan| &plan.workloads);
        let runs_guests =
            host.is_some() || specs.any(|spec| spec.name == metric.workload && spec.runs_a_guest());
        let guest = host.map(|host| std::mem::replace(&mut state, host));
        Some(Self { trials, state, guest, runs_guests })
    }

    /// The mechanisms that are active here and not in `other`.
    pub fn mechanisms_not_in(&self, other: &Self) -> Vec<&'static str> {
        let theirs = other.state.active_for(other.runs_guests);
        let mut own = self.state.active_for(self.runs_guests);
        own.retain(|id| !theirs.contains(id));
        own
    }
}
