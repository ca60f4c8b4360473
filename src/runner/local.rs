//! Takes trials on the machine where this process runs.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, btree_map};

use anyhow::{Context as _, Result, ensure};

use super::container::{Container, Containers};
use super::noise::NoiseMeter;
use super::{Job, Measurements, ProcessState, Runner, copies, inspect, slices};
use crate::base::error::usage;
use crate::base::interrupt;
use crate::launch::{Launcher, affinity};
use crate::rpc::{Client, Fault};
use crate::state::quota::Quotas;
use crate::state::{KernelFiles, State};
use crate::workload::{App, Clock, Context, Measured, ProcessConfig, app, micro};

const UNPINNED: &str = "Microbenchmarks cannot be pinned to a CPU here, so the scheduler may have \
    run them on cores of different speeds.";

pub struct LocalRunner {
    consent: bool,
    allowed_cpus: Vec<usize>,
    /// The CPU that microbenchmarks are pinned to by default. It is the last performance core,
    /// since the first CPU tends to take the most interrupts.
    default_cpu: Option<usize>,
    /// The CPU that the runner was on when it was created.
    own_cpu: Option<usize>,
    /// The applications that have been opened, by workload name.
    apps: BTreeMap<String, Box<dyn App>>,
    /// The reason for each workload that could not be interleaved, by workload name.
    not_interleaved: BTreeMap<String, String>,
    /// The names of the workloads that have had interleaved trials.
    interleaved: BTreeSet<String>,
    containers: Containers,
    slice_counts: BTreeMap<String, u64>,
    clock: OnceCell<Option<Clock>>,
    noise: NoiseMeter,
    quotas: Quotas,
}

impl LocalRunner {
    /// With `consent`, workloads may do what affects the whole machine, such as dropping caches.
    pub fn new(consent: bool) -> Self {
        let allowed_cpus = micro::allowed_cpus();
        Self {
            consent,
            default_cpu: KernelFiles::live().performance_cores(&allowed_cpus).pop(),
            allowed_cpus,
            own_cpu: affinity::current_cpu(),
            apps: BTreeMap::new(),
            not_interleaved: BTreeMap::new(),
            interleaved: BTreeSet::new(),
            containers: Containers::new(),
            slice_counts: BTreeMap::new(),
            clock: OnceCell::new(),
            noise: NoiseMeter::new(),
            quotas: Quotas::own(),
        }
    }

    fn context(&self, job: &Job) -> Result<Context> {
        if let Some(cpu) = job.pin.filter(|cpu| !self.allowed_cpus.contains(cpu)) {
            return Err(usage(format!(
                "cannot pin to CPU {cpu}: the allowed CPUs are {:?}",
                self.allowed_cpus
            )));
        }
        Ok(Context {
            copy: 0,
            cpu: job.pin.or(self.default_cpu),
            allowed_cpus: self.allowed_cpus.clone(),
            threads: job.cpus.unwrap_or_else(app::cpus),
            timeout: job.timeout,
            consent: self.consent,
            overhead: job.overhead,
        })
    }

    fn app(&mut self, job: &Job) -> Result<&mut Box<dyn App>> {
        let context = self.context(job)?;
        Ok(match self.apps.entry(job.workload.name.clone()) {
            btree_map::Entry::Occupied(open) => open.into_mut(),
            btree_map::Entry::Vacant(place) => place.insert(job.workload.open_app(&context)?),
        })
    }

    /// The runner inside `launcher`'s container, if it has a container. The first call starts it.
    fn runner_in(&mut self, launcher: &Launcher) -> Result<Option<&mut Client>> {
        let words = &launcher.container;
        if !words.is_empty() && !self.containers.contains_key(words) {
            self.containers.insert(words.clone(), Container::start(words, super::VERB)?);
        }
        Ok(self.containers.get_mut(words).map(|container| &mut container.runner))
    }

    fn prepare_app(&mut self, job: &Job, process: &ProcessConfig) -> Result<()> {
        match self.runner_in(&process.launcher)? {
            Some(runner) => Ok(runner.prepare(job.inside(process))??),
            None => self.app(job)?.prepare(process),
        }
    }

    fn app_trial(&mut self, job: &Job, process: &ProcessConfig) -> Result<Measured> {
        match self.runner_in(&process.launcher)? {
            Some(runner) => Ok(runner
                .measure(job.inside(process))?
                .results
                .pop()
                .context("the container returned no trial")??),
            None => {
                // A child starts on an idle CPU, and its parent later wakes up on that CPU. Unless
                // the runner moves back, the two runs of a pair always get different CPUs, whose
                // speeds can differ.
                self.own_cpu.filter(|_| job.one_machine).map(affinity::move_to).transpose()?;
                self.app(job)?.trial(process)
            }
        }
    }

    /// Takes one trial of an application in each configuration, interleaved if possible. If that
    /// fails, the trials are repeated one after another, which shows whether a configuration is at
    /// fault.
    fn app_trials(&mut self, job: &Job) -> Result<Vec<Result<Measured>>> {
        let name = &job.workload.name;
        let mut failure = self.not_interleaved.get(name).cloned();
        let is_here = job.processes.iter().all(|process| process.launcher.container.is_empty());
        if job.processes.len() > 1 && is_here && failure.is_none() {
            match self.app(job)?.interleaved(&job.processes) {
                Ok(Some(mut all)) => {
                    all.iter_mut()
                        .for_each(|it| _ = it.facts.insert("interleaved".into(), "yes".into()));
                    self.interleaved.insert(name.clone());
                    return Ok(all.into_iter().map(Ok).collect());
                }
                Ok(None) => {}
                Err(error) => failure = format!("{error:#}").lines().next().map(str::to_owned),
            }
            interrupt::check()?;
        }
        let mut results: Vec<_> = job.processes.iter().map(|it| self.app_trial(job, it)).collect();
        if let Some(reason) = failure.filter(|_| results.iter().all(Result::is_ok)) {
            let warning = match self.interleaved.contains(name) {
                true => format!(
                    "The first trials were interleaved, but the rest ran one after another: {reason}."
                ),
                false => format!("Trials ran one after another, and not interleaved: {reason}."),
            };
            results.iter_mut().flatten().for_each(|it| it.warnings.push(warning.clone()));
            self.not_interleaved.insert(name.clone(), reason);
        }
        Ok(results)
    }

    fn take_trials(&mut self, job: &Job) -> Result<Vec<Result<Measured>>> {
        if !job.workload.is_probe() {
            return self.app_trials(job);
        }
        job.processes.iter().try_for_each(|process| self.runner_in(&process.launcher).map(drop))?;
        let context = self.context(job)?;
        if let Some(count) = job.workload.copies {
            return Ok(copies::measure(job, count, &context, &self.containers));
        }
        let clock = self.clock.get_or_init(micro::clock);
        let count = self.slice_counts.entry(job.workload.name.clone()).or_default();
        let mut results = slices::measure(job, &context, &self.containers, count);
        for measured in results.iter_mut().flatten() {
            measured.clock = measured.clock.take().or_else(|| clock.clone());
            measured.facts.extend(context.cpu.map(|cpu| ("pinned CPU".into(), cpu.to_string())));
            measured.warnings.extend(context.cpu.is_none().then(|| UNPINNED.to_owned()));
        }
        Ok(results)
    }

    fn take_trials_within_quota(&mut self, job: &Job) -> Result<Vec<Result<Measured>>> {
        let (mut results, throttled) = self.quotas.clone().during(|| self.take_trials(job));
        let warning = throttled.map(|start| {
            format!(
                "{start} some trials, whose times include waiting for it: raise the quota, or give \
                 whole CPUs with a cpuset."
            )
        });
        for measured in results.iter_mut().flatten().flatten() {
            measured.warnings.extend(warning.clone());
        }
        results
    }
}

impl Runner for LocalRunner {
    fn observe(&mut self) -> Result<State> {
        Ok(State::observe())
    }

    fn inspect(&mut self, launcher: Launcher) -> Result<Result<ProcessState, Fault>> {
        unless_interrupted(self.runner_in(&launcher).and_then(|runner| match runner {
            Some(runner) => inspect::inspect_container(runner, &launcher),
            None => inspect::inspect(&launcher),
        }))
    }

    fn prepare(&mut self, job: Job) -> Result<Result<(), Fault>> {
        unless_interrupted(job.processes.iter().try_for_each(|p| self.prepare_app(&job, p)))
    }

    fn measure(&mut self, job: Job) -> Result<Measurements> {
        let results = match unless_interrupted(self.take_trials_within_quota(&job))? {
            Ok(results) => results
                .into_iter()
                .map(|result| unless_interrupted(result.and_then(finite)))
                .collect::<Result<_>>()?,
            Err(fault) => vec![Err(fault); job.processes.len()],
        };
        // Noise is not reported with containers. Their processes do not descend from this one, and
        // would be counted as other work.
        Ok(Measurements {
            results,
            noise: self.noise.read().filter(|_| self.containers.is_empty()),
        })
    }
}

/// Work that a signal cut short must not be recorded as a failure of the workload.
fn unless_interrupted<T>(result: Result<T>) -> Result<Result<T, Fault>> {
    if result.is_err() {
        interrupt::check()?;
    }
    Ok(result.map_err(Fault::from))
}

/// Rejects a trial with an infinite or NaN value. JSON cannot hold those, so the trial's line in
/// the result file would be unreadable.
fn finite(measured: Measured) -> Result<Measured> {
    for series in &measured.metrics {
        let values = series.samples.iter().chain(series.histogram.iter().map(|(value, _)| value));
        ensure!(
            values.copied().all(f64::is_finite),
            "the metric `{}` has a value that is infinite or not a number",
            series.name
        );
    }
    Ok(measured)
}
