//! Runs an experiment. It follows the schedule on a target, verifies each configuration and appends
//! the results to the file.

mod pace;
mod sample_size;
mod session;
#[cfg(test)]
mod tests;
mod verify;

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

pub use pace::Progress;

use crate::base::units::rough_duration;
use crate::base::{interrupt, number};
use crate::plan::Plan;
use crate::plan::schedule::{self, Batch, Round};
use crate::record::{Check, Line, Recorder, Row, Run, Trial};
use crate::target::{PendingRun, Target};
use pace::Pace;

/// Receives news of a run's progress. It is called only between trials, so it cannot disturb one.
pub trait Listener {
    fn progress(&mut self, _progress: &Progress) {}
    /// Reports that a configuration or a workload has failed.
    fn failure(&mut self, _text: &str) {}
    /// Reports how long it will take to reach `--precision`.
    fn forecast(&mut self, _text: &str) {}
}

#[cfg(test)]
impl Listener for () {}

struct Experiment<'a> {
    plan: &'a Plan,
    recorder: &'a mut Recorder,
    listener: &'a mut dyn Listener,
    pace: Pace<'a>,
    /// The block, workload and configuration of each trial that was already in the file at the
    /// start.
    recorded: HashSet<(Option<u32>, String, String)>,
    /// The rows that are known precisely enough and need no more trials.
    finished: BTreeSet<Row>,
}

/// Takes the trials that the recorder's run still lacks, and leaves the target as it was found.
pub fn run(
    recorder: &mut Recorder,
    target: &mut dyn Target,
    yes: bool,
    listener: &mut dyn Listener,
) -> Result<()> {
    run_with_clock(recorder, target, yes, listener, &Instant::now)
}

fn run_with_clock(
    recorder: &mut Recorder,
    target: &mut dyn Target,
    yes: bool,
    listener: &mut dyn Listener,
    clock: &dyn Fn() -> Instant,
) -> Result<()> {
    let plan = recorder.run().plan.clone().context("the run has no plan")?;
    let pace = Pace::new(&plan, recorder.run(), target, clock);
    let file = std::path::absolute(recorder.path())?;
    let key = |trial: &Trial| (trial.block, trial.workload.clone(), trial.config.clone());
    let recorded = recorder.run().trials.iter().map(key).collect();
    let finished = match recorder.run().settled.is_empty() {
        true => BTreeSet::new(),
        false => sample_size::finished(&plan, recorder.run()),
    };
    let mut experiment = Experiment { plan: &plan, recorder, listener, pace, recorded, finished };
    let (sessions, length) = experiment.remaining();
    target.begin(&PendingRun { plan: &plan, file: &file, sessions, length, yes })?;
    let walked = experiment.walk(target);
    let synced = recorder.sync();
    interrupt::clear();
    match (walked.and(synced), target.end()) {
        // A failure to restore the machine matters more than the reason why the run stopped, so it
        // is the main error.
        (Err(cause), Err(error)) => {
            Err(error.context(format!("after the run had stopped ({cause:#})")))
        }
        (walked, ended) => walked.and(ended),
    }
}

impl Experiment<'_> {
    /// The sessions that are still to come, and about how long they will take.
    fn remaining(&self) -> (usize, Duration) {
        if self.recorder.run().complete {
            return (0, Duration::ZERO);
        }
        let sessions_in = |block| {
            schedule::block(self.plan, block).iter().filter(|it| self.has_due(block, it)).count()
        };
        let (block, (blocks, length)) = (self.pace.block(), self.pace.remaining());
        let later = blocks.saturating_sub(1) as usize * sessions_in(block.saturating_add(1));
        (self.unchecked_groups().len() + sessions_in(block) + later, length)
    }

    /// The groups of a breakdown's configurations that have yet to be read back.
    fn unchecked_groups(&self) -> Vec<Vec<usize>> {
        let unseen = |&index: &usize| {
            !self.recorder.run().seen.contains_key(&self.plan.configs[index].name)
                && self.is_live(None, index)
        };
        let groups = schedule::groups(self.plan)
            .into_iter()
            .map(|group| group.into_iter().filter(unseen).collect::<Vec<_>>());
        groups.filter(|group| self.plan.is_breakdown() && !group.is_empty()).collect()
    }

    fn is_due(&self, block: u32, workload: usize, config: usize) -> bool {
        let (spec, name) = (&self.plan.workloads[workload], &self.plan.configs[config].name);
        !self.finished.contains(&Row { workload, config })
            && !self.recorded.contains(&(Some(block), spec.name.clone(), name.clone()))
            && self.is_live(Some(workload), config)
    }

    fn has_due(&self, block: u32, batch: &Batch) -> bool {
        let is_due = |it: &Round| it.configs.iter().any(|&c| self.is_due(block, it.workload, c));
        batch.rounds.iter().any(is_due)
    }

    /// Tells the target which sessions will follow the next one. `later` holds one configuration of
    /// each.
    fn expect(&self, target: &mut dyn Target, later: impl Iterator<Item = usize>) {
        target.expect(&Vec::from_iter(later.map(|config| &self.plan.configs[config].machine)));
    }

    fn walk(&mut self, target: &mut dyn Target) -> Result<()> {
        if self.recorder.run().complete {
            return Ok(());
        }
        if self.plan.is_breakdown() {
            self.drop_redundant(target)?;
        }
        self.pace.start();
        let mut open = None;
        let last_recorded = self.recorder.run().trials.last().and_then(|trial| trial.block);
        let complete = loop {
            let block = self.pace.block();
            let begun = last_recorded == Some(block);
            if !begun && sample_size::is_review_due(self.plan, block) {
                self.review(block)?;
            }
            let rows = self.plan.workloads.len() * self.plan.configs.len();
            let is_precise = self.finished.len() == rows && self.is_worth_continuing();
            if !begun && (self.pace.is_over() || is_precise) {
                break true;
            }
            if !self.is_worth_continuing() {
                break false;
            }
            let batches = schedule::block(self.plan, block);
            let keep_open = batches.len() == 1 && !target.boots();
            for (index, batch) in batches.iter().enumerate() {
                let later = batches[index + 1..].iter().filter(|it| self.has_due(block, it));
                self.expect(target, later.map(|batch| batch.rounds[0].configs[0]));
                self.run_batch(target, &mut open, block, batch.clone())?;
                if !keep_open {
                    open = None;
                }
            }
            self.pace.finish_block();
        };
        drop(open);
        self.recorder.append(Line::End { complete })
    }

    /// Settles the rows that are precise enough after `done` blocks, and forecasts when the others
    /// will be.
    fn review(&mut self, done: u32) -> Result<()> {
        self.recorder.unify_units();
        let review = sample_size::review(self.plan, self.recorder.run(), done);
        review.settled.into_iter().try_for_each(|row| self.recorder.append(Line::Settled(row)))?;
        self.finished = sample_size::finished(self.plan, self.recorder.run());
        let (elapsed, limit) = (self.pace.elapsed(), self.pace.remaining().1.as_secs_f64());
        let left = elapsed * review.trials_left / self.recorder.run().trials.len().max(1) as f64;
        if self.pace.expect_end_in(left)
            && let Some(precision) = self.plan.precision.map(number::margin)
        {
            let [needed, most] = [left, limit].map(|left| rough_duration(elapsed + left));
            let mut text = format!("{precision} will take about {needed} in all");
            if left > limit {
                text += &format!(", and this run ends after {most}: --budget sets that limit");
            }
            self.listener.forecast(&text);
        }
        Ok(())
    }

    /// Reads every derived configuration back once, so that no trial is spent on one that changes
    /// nothing, or the same as another.
    fn drop_redundant(&mut self, target: &mut dyn Target) -> Result<()> {
        let groups = self.unchecked_groups();
        for (index, configs) in groups.iter().enumerate() {
            self.expect(target, groups[index + 1..].iter().map(|group| group[0]));
            self.enter(target, configs)?;
        }
        for (index, reason) in verify::redundant(self.plan, self.recorder.run()) {
            // This is not a failure: that a stated threat model changes nothing is an answer.
            self.record_drop(None, index, false, &reason)?;
        }
        Ok(())
    }

    fn run_batch(
        &mut self,
        target: &mut dyn Target,
        open: &mut Option<session::VerifiedSession>,
        block: u32,
        mut batch: Batch,
    ) -> Result<()> {
        // Every configuration that shares the session is read back, even if it has no trial due,
        // since the session may stay open for later blocks.
        let sharing = batch.rounds.iter().take(1).flat_map(|round| round.configs.iter().copied());
        let mut configs: Vec<usize> =
            sharing.filter(|&config| self.is_live(None, config)).collect();
        configs.sort_unstable();
        for round in &mut batch.rounds {
            round.configs.retain(|&config| self.is_due(block, round.workload, config));
        }
        if batch.rounds.iter().all(|round| round.configs.is_empty()) {
            return Ok(());
        }
        if open.is_none() {
            *open = self.enter(target, &configs)?;
        }
        for round in &batch.rounds {
            if let Some(session) = open
                && let Err(error) = self.take_trials(session, block, round)
            {
                *open = None;
                self.record_lost_machine(error, Some(round.workload), &round.configs)?;
            }
        }
        Ok(())
    }

    /// Whether the configuration is still measured: with this workload, or with any.
    fn is_live(&self, workload: Option<usize>, config: usize) -> bool {
        let (dropped, config) = (&self.recorder.run().dropped, &self.plan.configs[config].name);
        let specs =
            workload.map_or(&self.plan.workloads[..], |index| &self.plan.workloads[index..=index]);
        specs.iter().any(|spec| !dropped.iter().any(|dropped| dropped.covers(&spec.name, config)))
    }

    /// After a failure, the run goes on only if two configurations are left to compare.
    fn is_worth_continuing(&self) -> bool {
        let configs = self.plan.configs.len();
        let needed = if has_failed(self.recorder.run()) { configs.min(2) } else { 1 };
        let live = |workload| (0..configs).filter(|&c| self.is_live(Some(workload), c)).count();
        (0..self.plan.workloads.len()).any(|workload| live(workload) >= needed)
    }
}

/// Whether a measurement failed, or a configuration that the user named could not be applied.
pub fn has_failed(run: &Run) -> bool {
    let named = |name: &str| {
        run.plan.as_ref().and_then(|plan| plan.config(name)).is_some_and(|config| !config.optional)
    };
    !run.failures.is_empty()
        || run.configs.iter().any(|config| config.check >= Check::Mismatch && named(&config.name))
}
