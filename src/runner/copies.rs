//! Takes one trial of many copies of a microbenchmark, which all run at once in separate workers.

use std::time::Duration;

use anyhow::{Context as _, Result};

use super::Job;
use super::container::Containers;
use super::probe::{self, ProbeWorker};
use super::slices::{calibrate, start_worker};
use crate::base::interrupt;
use crate::launch::{Launcher, one_of_each_core};
use crate::state::KernelFiles;
use crate::workload::copies::{THROUGHPUT, add_load, allow_descriptors, at_once, combined};
use crate::workload::{Better, Context, Measured, Series};

/// The target length of a batch of operations. A worker reads the clock between batches.
const BATCH: Duration = Duration::from_millis(2);
/// The workers run this long before they are timed, so that all of them are under way.
const LEAD_IN: Duration = Duration::from_millis(100);
/// The length of the timed window. It spans many scheduler time slices, since copies may have to
/// share a CPU.
const WINDOW: Duration = Duration::from_millis(400);
/// A trial is timed for one [`WINDOW`] for every so many slices that the job asks for. Jobs ask for
/// more slices where each trial costs a boot.
const SLICES_A_WINDOW: usize = 20;

/// Takes one trial of each configuration. They run one after another, since each needs the whole
/// machine.
pub fn measure(
    job: &Job,
    copies: u32,
    context: &Context,
    containers: &Containers,
) -> Vec<Result<Measured>> {
    allow_descriptors(copies);
    let trial = |launcher| trial(job, copies as usize, launcher, context, containers);
    job.processes.iter().map(|process| trial(&process.launcher)).collect()
}

fn trial(
    job: &Job,
    copies: usize,
    launcher: &Launcher,
    context: &Context,
    containers: &Containers,
) -> Result<Measured> {
    let cpus = cores_first(launcher.usable_cpus(&context.allowed_cpus));
    let start = |index: usize| {
        let cpu = cpus.iter().copied().cycle().nth(index);
        start_worker(job, launcher, &Context { cpu, ..context.clone() }, containers)
    };
    let mut workers = (0..copies).map(start).collect::<Result<Vec<_>>>()?;
    let first = workers.first_mut().context("there are no copies")?;
    let batch = calibrate(BATCH, |count| first.warm_up(count).map(|it| it.timed.max(it.busy)))?;

    let from = probe::now() + LEAD_IN;
    let until = from + WINDOW * job.slices.div_ceil(SLICES_A_WINDOW) as u32;
    let times_at = |moment: Duration| {
        interrupt::sleep(moment.saturating_sub(probe::now())).ok()?;
        KernelFiles::live().cpu_times()
    };
    let (operations, busy) = std::thread::scope(|scope| {
        let busy = scope.spawn(|| times_at(from).zip(times_at(until)));
        let operations = at_once(&mut workers, |worker| worker.run_between(batch, from, until));
        (operations, busy.join().ok().flatten().map(|(before, after)| after.busy_since(&before)))
    });
    let rate = operations?.iter().sum::<f64>() / (until - from).as_secs_f64();
    let mut all = combined(at_once(workers, super::slices::finish)?);
    // Only the total throughput is kept, because a probe's own timings would include the time in
    // which another copy had its CPU.
    all.metrics = vec![Series::single(THROUGHPUT, "op/s", Better::Higher, rate)];
    add_load(&mut all, busy, copies.min(cpus.len()), launcher);
    Ok(all)
}

/// Orders the CPUs so that every core gets one copy before any gets two, as the scheduler would.
fn cores_first(mut cpus: Vec<usize>) -> Vec<usize> {
    let mut ordered = Vec::new();
    while !cpus.is_empty() {
        ordered.extend(one_of_each_core(&cpus));
        cpus.retain(|cpu| !ordered.contains(cpu));
    }
    ordered
}
