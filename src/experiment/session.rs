//! One session on a machine: enter it, read the configurations back, take trials.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, bail};

use super::{Experiment, verify};
use crate::base::error::{BootFailed, Interrupted, Unavailable};
use crate::base::interrupt;
use crate::plan::schedule::Round;
use crate::record::{Check, ConfigCheck, Dropped, Line, Machine, Source, Trial};
use crate::rpc::Fault;
use crate::runner::{Job, Measurements};
use crate::state::State;
use crate::target::{Session, Target};

/// The number of slices in a trial of a microbenchmark. Where a fresh process is cheap, many short
/// trials are more precise than a few long ones. Where a block also costs boots or trials of
/// applications, a longer trial makes better use of it.
const SLICES: usize = 8;
const SLICES_IN_A_LONG_BLOCK: usize = 100;
const MOST_SUSPENSIONS: usize = 10;

pub struct VerifiedSession {
    session: Session,
    /// The machine record of each configuration that was read back here.
    machines: BTreeMap<usize, usize>,
    /// (workload, configuration) pairs whose untimed work is done.
    prepared: HashSet<(usize, usize)>,
    slices: usize,
}

impl Experiment<'_> {
    /// Starts a session for `configs`. If the machine did not reach the state that they share, this
    /// records the reason and returns `None`.
    pub(super) fn enter(
        &mut self,
        target: &mut dyn Target,
        configs: &[usize],
    ) -> Result<Option<VerifiedSession>> {
        interrupt::check()?;
        // The file is synced first, because entering a session may reboot this very machine.
        self.recorder.sync()?;
        self.listener.progress(&self.pace.progress());
        match self.read_back(target, configs) {
            Ok(open) => Ok(Some(open)),
            Err(error) if error.is::<Unavailable>() => {
                for &config in configs {
                    self.drop_config(config, Some(Check::Refused), &format!("{error:#}"))?;
                }
                Ok(None)
            }
            Err(error) => self.record_lost_machine(error, None, configs).map(|()| None),
        }
    }

    fn read_back(&mut self, target: &mut dyn Target, configs: &[usize]) -> Result<VerifiedSession> {
        let mut session = target.enter(&self.plan.configs[configs[0]].machine)?;
        let state = session.runner.observe()?;
        let mut machines = BTreeMap::new();
        for &index in configs {
            let config = &self.plan.configs[index];
            let inspection = match session.runner.inspect(config.process.launcher.clone())? {
                Ok(inspection) => inspection,
                Err(fault) => {
                    let reason = anyhow::Error::from(fault).to_string();
                    self.drop_config(index, Some(Check::Refused), &reason)?;
                    continue;
                }
            };
            let kernel = inspection.other_kernel.as_deref();
            let is_emulated = kernel.is_some_and(State::is_emulated);
            let state =
                Some(State { thread: inspection.thread, ..kernel.unwrap_or(&state).clone() });
            let machine = Machine {
                name: self.plan.machine.name.clone().unwrap_or_else(|| session.name.clone()),
                source: if is_emulated { Source::Emulated } else { session.source },
                state,
                host: session.host.clone(),
            };
            let contradiction = verify::contradiction(config, &machine, &inspection.lost_env);
            machines.insert(index, self.record_machine(&config.name, machine)?);
            if let Some(reason) = contradiction {
                self.drop_config(index, Some(Check::Mismatch), &reason)?;
            }
        }
        for check in verify::changed_checks(self.plan, self.recorder.run()) {
            self.recorder.append(Line::Check(check))?;
        }
        let is_long =
            target.boots() || self.plan.workloads.iter().any(|spec| spec.seconds() >= 1.0);
        let slices = if is_long { SLICES_IN_A_LONG_BLOCK } else { SLICES };
        Ok(VerifiedSession { session, machines, prepared: HashSet::new(), slices })
    }

    fn record_machine(&mut self, config: &str, machine: Machine) -> Result<usize> {
        let known = &self.recorder.run().machines;
        let index = known.iter().position(|other| *other == machine).unwrap_or(known.len());
        if index == known.len() {
            self.recorder.append(Line::Machine(Box::new(machine)))?;
        }
        if self.recorder.run().seen.get(config) != Some(&index) {
            self.recorder.append(Line::Seen { config: config.to_owned(), machine: index })?;
        }
        Ok(index)
    }

    /// A failed boot or a dead guest drops only its own configurations. Any other error ends the run.
    pub(super) fn record_lost_machine(
        &mut self,
        error: anyhow::Error,
        workload: Option<usize>,
        configs: &[usize],
    ) -> Result<()> {
        if !error.is::<BootFailed>() || error.is::<Interrupted>() {
            return Err(error);
        }
        interrupt::check()?;
        let reason = format!("{error:#}");
        for &config in configs {
            if !self.recorder.run().seen.contains_key(&self.plan.configs[config].name) {
                self.record_check(config, Check::Refused, reason.lines().next())?;
            }
            self.record_drop(workload, config, true, &reason)?;
        }
        Ok(())
    }

    pub(super) fn take_trials(
        &mut self,
        open: &mut VerifiedSession,
        block: u32,
        round: &Round,
    ) -> Result<()> {
        let (plan, workload, slices) = (self.plan, round.workload, open.slices);
        let overhead = plan.launch_overhead();
        let one_machine = plan.configs.iter().all(|it| it.machine == plan.configs[0].machine);
        let job = |configs: &[usize]| Job {
            workload: plan.workloads[workload].clone(),
            processes: configs.iter().map(|&config| plan.configs[config].process.clone()).collect(),
            seed: round.seed,
            slices,
            timeout: plan.timeout,
            pin: plan.pin,
            cpus: plan.cpus,
            overhead,
            one_machine,
        };
        let is_probe = plan.workloads[workload].is_probe();
        for &config in &round.configs {
            if !is_probe
                && self.is_live(Some(workload), config)
                && open.prepared.insert((workload, config))
                && let Err(fault) = open.session.runner.prepare(job(&[config]))?
            {
                self.record_fault(workload, config, fault)?;
            }
        }
        let mut live = round.configs.clone();
        live.retain(|&config| self.is_live(Some(workload), config));
        // Interleaved trials are taken in one call. Others are run and recorded one by one.
        let together = is_probe || plan.workloads[workload].interleaves();
        for configs in live.chunks(if together { live.len().max(1) } else { 1 }) {
            let Measurements { results, mut noise } =
                self.measure_unsuspended(&mut open.session, &job(configs))?;
            for (&config, result) in configs.iter().zip(results) {
                let measured = match result {
                    Ok(measured) => measured,
                    Err(fault) => {
                        self.record_fault(workload, config, fault)?;
                        continue;
                    }
                };
                let trial = Trial {
                    workload: plan.workloads[workload].name.clone(),
                    config: plan.configs[config].name.clone(),
                    machine: *open.machines.get(&config).context("a state was not read back")?,
                    block: Some(block),
                    at: Some((self.pace.elapsed() * 1e4).round() / 1e4),
                    measured,
                    noise: noise.take(),
                };
                self.record_trial(config, trial)?;
            }
            self.pace.count_trials(configs.len());
            self.listener.progress(&self.pace.progress());
        }
        Ok(())
    }

    /// Repeats trials during which spectax was suspended, since their times include the pause. The
    /// time that is lost in this way does not count towards the budget.
    fn measure_unsuspended(&mut self, session: &mut Session, job: &Job) -> Result<Measurements> {
        for _ in 0..MOST_SUSPENSIONS {
            interrupt::check()?;
            interrupt::was_suspended();
            let started = self.pace.elapsed();
            let measurements = session.runner.measure(job.clone())?;
            if !interrupt::was_suspended() {
                return Ok(measurements);
            }
            self.pace.rewind_to(started);
        }
        bail!(
            "spectax was suspended during {MOST_SUSPENSIONS} tries of one trial: stop whatever \
             sends it SIGSTOP, such as cpulimit, and continue the run with --resume"
        )
    }

    fn record_trial(&mut self, config: usize, mut trial: Trial) -> Result<()> {
        let switches = &self.plan.configs[config].process.launcher.switches;
        if let Some(reason) = trial.measured.thread.as_ref().and_then(|t| switches.lacking(t)) {
            let reason = format!("in {}, {reason}", trial.workload);
            return self.drop_config(config, Some(Check::Mismatch), &reason);
        }
        let state = self.recorder.run().machines[trial.machine].state.as_ref();
        trial.measured.thread.take_if(|thread| state.is_some_and(|state| state.thread == *thread));
        self.recorder.append(Line::Trial(Box::new(trial)))
    }

    fn record_fault(&mut self, workload: usize, config: usize, fault: Fault) -> Result<()> {
        let spec = &self.plan.workloads[workload];
        match fault {
            Fault::Usage(_) => Err(anyhow::Error::from(fault).context(spec.name.clone())),
            Fault::Taken(reason) | Fault::Failed(reason) | Fault::BootFailed(reason) => {
                self.record_drop(Some(workload), config, true, &reason)
            }
            Fault::Unavailable(reason) => {
                // A program that was asked for by name and is missing is a failure.
                let failed = !spec.optional && !spec.is_probe();
                self.record_drop(Some(workload), config, failed, &reason)
            }
        }
    }

    /// Stops measuring a configuration. If `check` is given, it records what was wrong with the
    /// configuration. Otherwise the configuration is just not worth measuring.
    pub(super) fn drop_config(
        &mut self,
        index: usize,
        check: Option<Check>,
        reason: &str,
    ) -> Result<()> {
        if let Some(check) = check {
            self.record_check(index, check, Some(reason))?;
        }
        self.record_drop(None, index, !self.plan.configs[index].optional, reason)
    }

    fn record_check(&mut self, config: usize, check: Check, reason: Option<&str>) -> Result<()> {
        let (name, reason) = (self.plan.configs[config].name.clone(), reason.map(str::to_owned));
        self.recorder.append(Line::Check(ConfigCheck { name, check, reason }))
    }

    pub(super) fn record_drop(
        &mut self,
        workload: Option<usize>,
        config: usize,
        failed: bool,
        reason: &str,
    ) -> Result<()> {
        let dropped = Dropped {
            workload: workload.map(|index| self.plan.workloads[index].name.clone()),
            config: Some(self.plan.configs[config].name.clone()),
            failed,
            reason: reason.to_owned(),
        };
        if failed && !self.recorder.run().failures.iter().any(|failure| failure.reason == reason) {
            self.listener.failure(&format!("{}: {reason}", dropped.name()));
        }
        self.recorder.append(Line::Drop(dropped))
    }
}
