//! The work that an estimate is about: a few examples, or a workload that is watched or was saved.

use anyhow::{Context, Result};

use super::calibrate::{Speed, Timings};
use super::examples::{self, EXAMPLES};
use super::exposure;
use super::profile::Profile;
use super::watch::{Request, watch};
use crate::base::error::Interrupted;
use crate::state::State;
use crate::state::quota::Quotas;

pub enum Work {
    Examples {
        /// Each comes with the CPU seconds of one operation.
        profiles: Vec<(Profile, f64)>,
        /// Sentences on those that could not be run.
        notes: Vec<String>,
    },
    One {
        profile: Box<Profile>,
        /// Its cgroups or processes, if they are to be ranked.
        parts: Vec<Profile>,
        /// True if the watched command failed.
        failed: bool,
    },
}

impl Work {
    pub fn examples(here: &State) -> Result<Self> {
        let timings = Timings::take()?;
        let of = |name: &str, activity, timings| {
            Profile::new(name.into(), activity, here.clone(), timings)
        };
        let empty_call = timings.empty_call.context("no system call was timed")? * 1e-9;
        let first = of(examples::EMPTY_CALL, examples::empty_calls(empty_call), timings.clone());
        let (mut profiles, mut notes) = (vec![(first, empty_call)], Vec::new());
        let (quotas, mut throttled) = (Quotas::own(), None);
        for example in EXAMPLES {
            let mut speed = Speed::starting_now();
            let (ran, reached) = quotas.during(|| example.run(&mut speed));
            throttled = throttled.or(reached);
            match ran {
                Ok((activity, each)) => {
                    profiles
                        .push((of(example.name, activity, timings.clone().for_work(&speed)), each));
                }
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

    /// Watches a workload, and then asks for the machine's `timings`. They come afterwards so that
    /// they are neither counted nor in the workload's way.
    pub fn watch(
        request: Request,
        here: &State,
        saved: bool,
        timings: impl FnOnce() -> Result<Timings>,
    ) -> Result<Self> {
        // A profile that is saved may be priced on a CPU whose microcode slows the sampled code.
        let sample = request.exact || saved || exposure::may_be_slowed(here);
        let name = request.name.clone();
        let (watched, throttled) = Quotas::own().during(|| watch(request, sample));
        let mut watched = watched?;
        watched.notes.extend(throttled.map(|start| {
            format!("{start} spectax and all that shares its cgroup, so rates may be too low: raise the quota.")
        }));
        let timings = timings()?.for_work(&watched.speed);
        let profile = |(name, activity, thread)| {
            Profile::new(name, activity, State { thread, ..here.clone() }, timings.clone())
        };
        let parts = watched.parts.into_iter().map(profile).collect();
        let failed = |status| format!("{name} failed with {status}: the figures are of that run.");
        let warnings = watched.failure.map(failed).into_iter().chain(watched.notes).collect();
        let mut whole = profile((name, watched.activity, watched.thread));
        whole.warnings = warnings;
        Ok(Self::One { profile: whole.into(), parts, failed: watched.failure.is_some() })
    }

    pub fn saved(profile: Profile) -> Self {
        Self::One { profile: profile.into(), parts: Vec::new(), failed: false }
    }
}
