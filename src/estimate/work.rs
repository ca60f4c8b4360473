//! Profiles some work, and prices it on this machine or on another.

use anyhow::Result;

use super::cost_file::CostFile;
use super::costs::Machine;
use super::examples::EXAMPLES;
use super::profile::Profile;
use super::result::{Answer, Estimation, Overview};
use super::timing::Speed;
use super::watch::{Request, watch};
use super::{exposure, timing};
use crate::base::error::Interrupted;
use crate::state::State;
use crate::state::quota::Quotas;

pub enum Work {
    Examples {
        /// Each with the CPU seconds of one operation.
        profiles: Vec<(Profile, f64)>,
        /// On those that could not be run.
        notes: Vec<String>,
    },
    One {
        profile: Box<Profile>,
        cgroups: Vec<Profile>,
        /// Its command did.
        failed: bool,
    },
}

impl Work {
    pub fn examples(here: &State) -> Result<Self> {
        let timings = timing::measure(here, false);
        let (mut profiles, mut notes) = (Vec::new(), Vec::new());
        let (quotas, mut throttled) = (Quotas::own(), None);
        for example in EXAMPLES {
            let mut speed = Speed::starting_now();
            let (ran, reached) = quotas.during(|| example.run(&mut speed));
            let timings = timings.clone().at(&speed);
            let profile = |it| Profile::new(example.name.into(), it, here.clone(), timings);
            throttled = throttled.or(reached);
            match ran {
                Ok((activity, each)) => profiles.push((profile(activity), each)),
                Err(error) if error.is::<Interrupted>() => return Err(error),
                Err(error) => notes.push(format!("Could not try {}: {error:#}.", example.name)),
            }
        }
        notes.extend(
            throttled.map(|start| {
                format!("{start} the work: its shares are of the CPU time that it got.")
            }),
        );
        Ok(Self::Examples { profiles, notes })
    }

    /// A profile that will be `saved` also gets the timings that this estimate does not need.
    pub fn watch(request: Request, here: &State, saved: bool) -> Result<Self> {
        let sample = request.exact || saved || exposure::may_be_slowed(here);
        let name = request.name.clone();
        let (watched, throttled) = Quotas::own().during(|| watch(request, sample));
        let mut watched = watched?;
        watched.notes.extend(throttled.map(|start| {
            format!("{start} spectax and all that shares its cgroup, so rates may be too low: raise the quota.")
        }));
        // Afterwards, so that the timing is neither counted nor in the subject's way.
        let timings = timing::measure(here, saved || watched.has_filter()).at(&watched.speed);
        let profile = |(name, activity, thread)| {
            Profile::new(name, activity, State { thread, ..here.clone() }, timings.clone())
        };
        let cgroups = watched.parts.into_iter().map(profile).collect();
        let failed = |status| format!("{name} failed with {status}: the figures are of that run.");
        let warnings = watched.failure.map(failed).into_iter().chain(watched.notes).collect();
        let mut whole = profile((name, watched.activity, watched.thread));
        whole.warnings = warnings;
        Ok(Self::One { profile: whole.into(), cgroups, failed: watched.failure.is_some() })
    }

    pub fn saved(profile: Profile) -> Self {
        Self::One { profile: profile.into(), cgroups: Vec::new(), failed: false }
    }

    /// On the machine in `state`, which `is_here` or else is known from a dump.
    pub fn price(&self, state: &State, is_here: bool, file: Option<&CostFile>) -> Answer {
        let origin = match self {
            Self::Examples { profiles, .. } => profiles.first().map(|(profile, _)| profile),
            Self::One { profile, .. } => Some(&**profile),
        };
        // The workload takes its own controls along.
        let thread = origin.map(|profile| profile.machine.thread.clone()).unwrap_or_default();
        let state = State { thread, ..state.clone() };
        let same_cpu = origin.filter(|profile| profile.is_from(&state, is_here));
        let fresh = (is_here && same_cpu.is_none()).then(|| timing::measure(&state, true));
        let timings = same_cpu.map(|profile| &profile.timings).or(fresh.as_ref());
        let machine = Machine { state: &state, timings, file };
        let mut answer = match self {
            Self::Examples { profiles, notes } => {
                let mut overview = Overview::new(profiles, machine);
                overview.setting.warnings.extend(notes.iter().cloned());
                Answer::Overview(overview.into())
            }
            Self::One { profile, cgroups, .. } => {
                let mut estimation = Estimation::new(profile, machine);
                if !cgroups.is_empty() {
                    estimation.rank(cgroups, machine);
                }
                Answer::Workload(estimation.into())
            }
        };
        answer.setting().warnings.extend(origin.filter(|_| same_cpu.is_none()).map(Profile::moved));
        answer
    }
}
