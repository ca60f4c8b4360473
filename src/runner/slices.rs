//! Takes one trial of a microbenchmark in each configuration. Every configuration gets a new
//! worker, and the workers are interleaved in short slices on one CPU.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rustix::process::Signal;

use super::Job;
use super::container::Containers;
use super::probe::{self, ProbeWorker, SliceTime};
use crate::launch::Launcher;
use crate::rpc::Client;
use crate::state::ThreadState;
use crate::workload::{Context, Measured};

const SLICE: Duration = Duration::from_millis(1);
/// A slice lasts at least as long as this many readings of the clock, so that the clock's overhead
/// is under 0.1%.
const READINGS: u32 = 1000;
/// A trial with few slices splits them, so that it has up to this many timed parts in all.
/// Interrupts come about once a slice, and trimming can then discard the parts that they hit.
const PARTS: usize = 64;
static CLOCK_STEP: LazyLock<Duration> = LazyLock::new(clock_step);
const FEWEST_SLICES: usize = 3;
const MOST_TRIES: u32 = 6;

/// Takes one trial in each of the job's configurations. `count` is the number of operations in a
/// slice. It is the same for every configuration, is kept from trial to trial, and must be 0 before
/// the first trial so that it gets calibrated.
pub fn measure(
    job: &Job,
    context: &Context,
    containers: &Containers,
    count: &mut u64,
) -> Vec<Result<Measured>> {
    let target = SLICE.max(*CLOCK_STEP * READINGS);
    let mut tries = 0;
    loop {
        let (results, length) = take_turns(job, context, containers, count, target);
        let Some(length) = length.filter(|&length| length < target / 2 || length > target * 2)
        else {
            return results;
        };
        // The slices had the wrong length, so the calibration was disturbed. If they were far too
        // short, they measured mostly the clock, and the trial is repeated.
        *count = scaled(*count, length, target);
        tries += 1;
        if length > target / 8 {
            return results;
        } else if tries == MOST_TRIES {
            return results
                .iter()
                .map(|_| Err(anyhow!("no slice was long enough to be timed")))
                .collect();
        }
    }
}

/// Runs the workers' slices in a shuffled order. Returns each worker's result, and the median
/// length of a slice of the slowest worker.
fn take_turns(
    job: &Job,
    context: &Context,
    containers: &Containers,
    count: &mut u64,
    target: Duration,
) -> (Vec<Result<Measured>>, Option<Duration>) {
    let mut workers: Vec<Result<Client>> = job
        .processes
        .iter()
        .map(|process| start_worker(job, &process.launcher, context, containers))
        .collect();
    if *count == 0 {
        let size =
            |worker: &mut Client| calibrate(target, |count| worker.warm_up(count).map(length_of));
        *count = workers.iter_mut().filter_map(|worker| attempt(worker, size)).min().unwrap_or(0);
    }
    for worker in &mut workers {
        attempt(worker, |worker| worker.warm_up(count.div_ceil(2)));
    }
    // In a container, a whole slice is run untimed first. The engine relays each call through its
    // own processes, and may force IBPB on.
    let lead_in = match containers.is_empty() {
        true => lead_in(*count, workers.iter().flatten().map(Client::inherited)),
        false => *count,
    };
    let clock_allows = target.div_duration_f64(*CLOCK_STEP * READINGS) as u64;
    let parts = clock_allows.min((PARTS / job.slices.max(1)) as u64);
    let mut random = ChaCha8Rng::seed_from_u64(job.seed);
    let mut turns: Vec<usize> = (0..workers.len()).collect();
    let mut lengths = vec![Vec::new(); workers.len()];
    let started = Instant::now();
    for slice in 0..job.slices {
        // If one operation takes far longer than a slice should, the trial stops after fewer
        // slices.
        if slice >= FEWEST_SLICES
            && started.elapsed() > target * 4 * (job.slices * turns.len()) as u32
        {
            break;
        }
        turns.shuffle(&mut random);
        for &turn in &turns {
            lengths[turn].extend(attempt(&mut workers[turn], |worker| {
                worker.slice(lead_in, *count, parts).map(length_of)
            }));
        }
    }
    let median = |mut lengths: Vec<Duration>| {
        lengths.sort_unstable();
        lengths.get(lengths.len() / 2).copied()
    };
    let length = lengths.into_iter().filter_map(median).max();
    (workers.into_iter().map(|worker| finish(worker?)).collect(), length)
}

/// The number of untimed operations before a slice. They refill the caches and branch predictors
/// that another worker has just used. Linux issues an IBPB if either side of a context switch asked
/// for it, so one such worker flushes the others' predictors too. In that case every worker gets a
/// whole slice to recover.
fn lead_in<'a>(count: u64, mut workers: impl Iterator<Item = &'a ThreadState>) -> u64 {
    let restricted = workers.any(|thread| thread.indirect_branch_restricted() == Some(true));
    if restricted { count } else { count / 16 }
}

/// Calls `act` on a worker that has not failed. If the call fails, the error replaces the worker,
/// which takes no further part in the trial.
fn attempt<T>(
    worker: &mut Result<Client>,
    act: impl FnOnce(&mut Client) -> Result<T>,
) -> Option<T> {
    act(worker.as_mut().ok()?).map_err(|error| *worker = Err(error)).ok()
}

/// Finds how many operations take about `target`. The final count is timed twice, since the first
/// run has cold caches.
pub(super) fn calibrate(
    target: Duration,
    mut time: impl FnMut(u64) -> Result<Duration>,
) -> Result<u64> {
    let mut count = 1;
    loop {
        let first = time(count)?;
        let took = if first < target / 4 { first } else { first.min(time(count)?) };
        if took >= target / 4 {
            return Ok(scaled(count, took, target));
        }
        if count >= 1 << 40 {
            bail!("the operation is too fast for the clock to measure");
        }
        count = scaled(count, took, target / 2).clamp(count * 2, count * 16);
    }
}

fn scaled(count: u64, took: Duration, target: Duration) -> u64 {
    (count as f64 * target.as_secs_f64() / took.as_secs_f64().max(1e-9))
        .clamp(1.0, count as f64 * 64.0) as u64
}

/// The smallest nonzero difference between two readings of the clock, which is either its overhead
/// or its resolution.
fn clock_step() -> Duration {
    let step = |_| {
        let start = Instant::now();
        std::iter::repeat_with(|| start.elapsed()).find(|step| !step.is_zero())
    };
    (0..8).filter_map(step).min().unwrap_or_default().min(Duration::from_micros(100))
}

pub(super) fn start_worker(
    job: &Job,
    launcher: &Launcher,
    context: &Context,
    containers: &Containers,
) -> Result<Client> {
    let spawn = |launcher, command| Client::spawn("the worker", launcher, command, Signal::KILL);
    let plain = Launcher::default();
    let mut worker = match containers.get(&launcher.container) {
        Some(container) => {
            let mut worker = spawn(&plain, container.exec(probe::LAUNCH_VERB))?;
            worker.send(&launcher.inside());
            worker
        }
        None => spawn(launcher, probe::command(launcher)?)?,
    };
    worker.timeout = job.timeout;
    worker.handshake(job.timeout)?;
    let allowed_cpus = launcher.usable_cpus(&context.allowed_cpus);
    worker.open(job.workload.clone(), Context { allowed_cpus, ..context.clone() })?;
    Ok(worker)
}

/// The length of a slice for the purpose of calibration. This is the timed part, unless the probe's
/// untimed work takes far longer.
fn length_of(slice: SliceTime) -> Duration {
    slice.timed.max(slice.busy / 8)
}

pub(super) fn finish(mut worker: Client) -> Result<Measured> {
    let measured = worker.finish()?;
    worker.grace = Duration::from_secs(2);
    Ok(measured)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_is_sized_to_a_millisecond_despite_a_cold_start() {
        for (nanos, expected) in [(2, 500_000), (170, 5882), (40_000, 25), (9_000_000, 1)] {
            let mut cold = Some(Duration::from_millis(3));
            let fake_clock =
                |count| Ok(Duration::from_nanos(nanos * count) + cold.take().unwrap_or_default());
            assert!(calibrate(SLICE, fake_clock).unwrap().abs_diff(expected) <= 1, "{nanos} ns");
        }
    }

    #[test]
    fn beside_a_worker_with_ibpb_even_one_slow_operation_has_a_lead_in() {
        let [plain, restricted] = ["enabled", "disabled"].map(|word| {
            ThreadState::parse(&format!("SpeculationIndirectBranch: conditional {word}"))
        });
        let of = |other| [1, 1600].map(|count| lead_in(count, [&plain, other].into_iter()));
        assert_eq!((of(&plain), of(&restricted)), ([0, 100], [1, 1600]));
    }

    #[test]
    fn an_operation_that_was_optimized_away_is_an_error() {
        assert!(calibrate(SLICE, |_| Ok(Duration::from_nanos(30))).is_err());
    }
}
