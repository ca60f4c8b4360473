//! Answers what the user asks of some work: on which machine, by whom, and what if.

use anyhow::{Context, Result};

use super::answer::{Answer, Estimation, Overview, Workload};
use super::calibrate::Timings;
use super::cost_file::CostFile;
use super::machines::{self, MachineCost};
use super::placed::{Placed, Target};
use super::priced::Priced;
use super::profile::Profile;
use super::published::Table;
use super::setting::{Options, Setting};
use super::watch::By;
use super::what_if::Outcome;
use super::work::Work;
use super::{advice, examples, payers};
use crate::plan::WhatIf;
use crate::state::State;

#[derive(Clone, Copy)]
pub struct Question<'a> {
    /// The machine that spectax runs on, and so can time.
    pub here: &'a State,
    /// Other machines, each with a name. The whole estimate is about one that stands alone, and
    /// several are compared in a table.
    pub machines: &'a [(String, State)],
    /// The seconds of an empty system call on that one machine, if the user gave them.
    pub empty_call: Option<f64>,
    pub file: Option<&'a CostFile>,
    pub by: Option<By>,
    /// Gives the configurations to predict for a state, and for whether the work runs guests.
    /// Without it there is no advice either, which an exporter has no use for.
    pub what_if: Option<&'a Configs<'a>>,
}

pub type Configs<'a> = dyn Fn(&State, bool) -> Result<Vec<WhatIf>> + 'a;

impl<'a> Question<'a> {
    /// Asks only what the work pays on this machine.
    pub fn about(here: &'a State) -> Self {
        Self { here, machines: &[], empty_call: None, file: None, by: None, what_if: None }
    }

    /// The machine that the estimate is about.
    pub fn state(&self) -> &'a State {
        if let [(_, only)] = self.machines { only } else { self.here }
    }

    pub fn is_about_here(&self) -> bool {
        self.machines.len() != 1
    }

    pub fn answer(&self, work: &Work) -> Result<Answer> {
        let origin = match work {
            Work::Examples { profiles, .. } => &profiles.first().context("no work could be run")?.0,
            Work::One { profile, .. } => profile,
        };
        let (timings, table) = (self.other_timings(origin)?, Table::whole());
        let target = Target { state: self.state(), timings: timings.as_ref(), file: self.file };
        let mut answer = match work {
            Work::Examples { profiles, notes } => {
                let mut overview = self.overview(profiles, target, &table)?;
                overview.setting.warnings.extend(notes.iter().cloned());
                Answer::Overview(overview.into())
            }
            Work::One { profile, parts, .. } => {
                let placed = Placed::new(profile, target, &table);
                let groups = (!parts.is_empty()).then(|| payers::groups(&placed, parts));
                let mut estimation =
                    Estimation { groups, by: self.by, ..Estimation::new(profile, &placed) };
                estimation.setting.options = self.options(profile, &placed, &table, true)?;
                Answer::Workload(estimation.into())
            }
        };
        let is_moved = !origin.is_from(self.state(), self.is_about_here());
        answer.setting().warnings.extend(is_moved.then(|| origin.moved()));
        Ok(answer)
    }

    /// The timings of the machine that is asked about, or `None` if those of `profile` hold for it.
    fn other_timings(&self, profile: &Profile) -> Result<Option<Timings>> {
        let same_cpu = profile.is_from(self.state(), self.is_about_here());
        let state = State { thread: profile.machine.thread.clone(), ..self.state().clone() };
        Ok(match self.empty_call {
            Some(seconds) => {
                Some(Timings { empty_call: Some(seconds * 1e9), ..Timings::default() })
            }
            None if same_cpu && state.active() == profile.machine.active() => None,
            None if self.is_about_here() => Some(Timings::take()?),
            None => (!same_cpu).then(Timings::default),
        })
    }

    fn options(
        &self,
        profile: &Profile,
        placed: &Placed,
        table: &Table,
        with_calls: bool,
    ) -> Result<Options> {
        let Some(what_if) = self.what_if else { return Ok(Options::default()) };
        let configs = what_if(&placed.there.state, profile.activity.counts.runs_guests())?;
        let (dump, machines) = match self.machines {
            [(name, state)] => (Some(MachineCost::new(name, state, profile, table)), Vec::new()),
            several => (None, machines::ranked(several, profile, table)),
        };
        Ok(Options {
            advice: advice::options(profile, placed, table, with_calls)?,
            what_if: configs.into_iter().map(|config| Outcome::new(config, placed)).collect(),
            machines,
            dump: dump.filter(|it| !it.predates.is_empty() || it.doubt.is_some()),
        })
    }

    fn overview(
        &self,
        examples: &[(Profile, f64)],
        target: Target,
        table: &Table,
    ) -> Result<Overview> {
        // An empty call that the user timed on the target is itself the first example.
        let given = self.empty_call.zip(target.timings).map(|(seconds, timings)| {
            let (name, activity) = (examples::EMPTY_CALL.into(), examples::empty_calls(seconds));
            (Profile::new(name, activity, target.state.clone(), timings.clone()), seconds)
        });
        let own = given.iter().map(|it| (it, Target { timings: None, ..target }));
        let all = own.chain(examples.iter().skip(given.iter().len()).map(|it| (it, target)));
        let all = Vec::from_iter(all.map(|((profile, each), target)| {
            (profile, *each, Placed::new(profile, target, table))
        }));
        let workload = |(profile, seconds_each, placed): &(&Profile, f64, Placed)| Workload {
            name: profile.subject.clone(),
            seconds_each: *seconds_each,
            priced: Priced::new(placed),
        };
        let workloads = Vec::from_iter(all.iter().map(workload));
        let typical = all.iter().find(|it| it.0.subject == examples::TCP_REQUEST).or(all.first());
        let (profile, _, placed) = typical.context("no work could be run")?;
        let rows = Vec::from_iter(workloads.iter().flat_map(|it| &it.priced.estimates));
        let setting = Setting {
            options: self.options(profile, placed, table, false)?,
            ..Setting::new(placed, &rows)
        };
        Ok(Overview { workloads, options_for: profile.subject.clone(), setting })
    }
}
