//! A profile, set on the machine that it is to be priced on. That may be its own machine, this one,
//! or one that is known from a dump.

use std::rc::Rc;

use super::branches;
use super::calibrate::Timings;
use super::cost_file::CostFile;
use super::model::{Bill, Calibration, Cycle, Load, Machine, Tariff};
use super::profile::{Activity, Profile};
use super::published::Table;
use crate::state::{State, ThreadState};

/// A machine to price work on.
#[derive(Debug, Clone, Copy)]
pub struct Target<'a> {
    pub state: &'a State,
    /// What was timed there, unless the profile's own timings hold for it.
    pub timings: Option<&'a Timings>,
    pub file: Option<&'a CostFile>,
}

/// The prices of one machine, for a thread with certain controls.
#[derive(Debug, Clone)]
pub struct Side<'a> {
    pub state: State,
    pub calibration: Rc<Calibration>,
    pub file: Option<&'a CostFile>,
    pub tariff: Tariff,
}

impl<'a> Side<'a> {
    fn new(
        state: State,
        calibration: Rc<Calibration>,
        file: Option<&'a CostFile>,
        activity: &Activity,
    ) -> Self {
        let tariff = Tariff::new(
            Machine { state: &state, calibration: &calibration, file },
            &activity.counts,
        );
        Self { state, calibration, file, tariff }
    }

    /// The same machine in another state.
    pub fn in_state(&self, state: State, activity: &Activity) -> Self {
        Self::new(state, Rc::clone(&self.calibration), self.file, activity)
    }
}

#[derive(Debug, Clone)]
pub struct Placed<'a> {
    pub activity: &'a Activity,
    pub branches: Rc<branches::Table>,
    /// The machine that it ran on.
    own: Side<'a>,
    /// The machine that it is priced on.
    pub there: Side<'a>,
    pub load: Load,
}

impl<'a> Placed<'a> {
    pub fn new(profile: &'a Profile, target: Target<'a>, table: &Table) -> Self {
        let Profile { activity, machine, timings, .. } = profile;
        let cycle = Cycle::of(machine, timings);
        let calibration = Rc::new(Calibration::new(machine, timings, cycle, table));
        // The workload takes its own controls along.
        let state = State { thread: machine.thread.clone(), ..target.state.clone() };
        let of_target = |timings: &Timings| {
            // With nothing timed there, it is taken to run at the same clock, as the work is.
            let cycle =
                if timings.empty_call.is_some() { Cycle::of(&state, timings) } else { cycle };
            Rc::new(Calibration::new(&state, timings, cycle, table))
        };
        let theirs = target.timings.map_or_else(|| Rc::clone(&calibration), of_target);
        let own_file = target.file.filter(|_| target.timings.is_none());
        let own = Side::new(machine.clone(), calibration, own_file, activity);
        let there = Side::new(state, theirs, target.file, activity);
        Self::between(activity, Rc::new(branches::Table::for_kernel(machine)), own, there)
    }

    fn between(
        activity: &'a Activity,
        branches: Rc<branches::Table>,
        own: Side<'a>,
        there: Side<'a>,
    ) -> Self {
        let mut load = Load::new(activity, &branches, &own.tariff, &own.calibration);
        if !Rc::ptr_eq(&own.calibration, &there.calibration) {
            load = load.moved(&activity.counts, &there.calibration);
        }
        Self { activity, branches, own, there, load }
    }

    /// One of the cgroups or processes of the same watch, whose threads have these controls.
    pub fn part(&self, activity: &'a Activity, thread: &ThreadState) -> Self {
        let side = |whole: &Side<'a>| {
            let is_alike = whole.state.thread == *thread
                && whole.file.is_none()
                && activity.counts.runs_guests() == self.activity.counts.runs_guests();
            let state = || State { thread: thread.clone(), ..whole.state.clone() };
            if is_alike { whole.clone() } else { whole.in_state(state(), activity) }
        };
        Self::between(activity, Rc::clone(&self.branches), side(&self.own), side(&self.there))
    }

    pub fn bill(&self) -> Bill<'_> {
        self.load.bill(&self.there.tariff)
    }
}
