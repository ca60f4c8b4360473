//! A CPU-bound workload on one core or on all, which yields a score as a benchmark suite does.

mod tasks;

use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use self::tasks::{Inputs, TASKS};
use super::support;
use crate::workload::{
    Args, Better, Builtin, Context, Measured, Probe, Series, Type, param, probe,
};

pub const BUILTIN: Builtin = probe(
    "cpu",
    "Compression, hashing, sorting, floating point, an interpreter",
    &["ssbd", "stibp"],
    &[param("cores", Type::Choice(&["one", "all"]), "one", "One thread, or one on every CPU")],
    open,
);

/// The number of rounds in one operation on all cores. It is large enough that waking the threads
/// takes little of the time.
const ROUNDS_TOGETHER: u64 = 8;

type Times = [Duration; TASKS.len()];

/// The inputs and results of one thread.
struct Core {
    cpu: Option<usize>,
    inputs: Inputs,
    /// The result of each task's first run, which every later run must match.
    answers: [Option<u64>; TASKS.len()],
}

impl Core {
    fn rounds(&mut self, count: u64) -> Result<Times> {
        let mut times = Times::default();
        for _ in 0..count {
            for ((task, time), first) in TASKS.iter().zip(&mut times).zip(&mut self.answers) {
                let started = Instant::now();
                let answer = (task.run)(black_box(&mut self.inputs))?;
                *time += started.elapsed();
                ensure!(
                    answer == *first.get_or_insert(answer),
                    "`{}` changed its result",
                    task.name
                );
            }
        }
        Ok(times)
    }
}

struct Compute {
    cores: Vec<Core>,
    /// Each slice's rate for each task, summed over the cores.
    rates: Vec<[f64; TASKS.len()]>,
}

fn open(args: &Args, context: &Context) -> Result<Box<dyn Probe>> {
    let cpus = match (args.text("cores")?, &context.allowed_cpus[..]) {
        ("one", _) => vec![None],
        (_, []) => vec![None; support::cpus() as usize],
        // A CPU quota can cover fewer CPUs than the affinity mask allows.
        (_, allowed) => {
            allowed.iter().copied().take(context.threads.max(1) as usize).map(Some).collect()
        }
    };
    let core = |cpu| Ok(Core { cpu, inputs: Inputs::new()?, answers: Default::default() });
    let cores = cpus.into_iter().map(core).collect::<Result<_>>()?;
    Ok(Box::new(Compute { cores, rates: Vec::new() }))
}

fn together(cores: &mut [Core], rounds: u64) -> Result<Vec<Times>> {
    let start = &Barrier::new(cores.len());
    std::thread::scope(|scope| {
        let threads: Vec<_> = (cores.iter_mut())
            .map(|core| {
                scope.spawn(move || {
                    let pinned = core.cpu.map_or(Ok(()), crate::workload::micro::pin);
                    start.wait();
                    pinned.and_then(|()| core.rounds(rounds))
                })
            })
            .collect();
        threads
            .into_iter()
            .map(|t| t.join().map_err(|_| anyhow!("a compute thread died"))?)
            .collect()
    })
}

impl Probe for Compute {
    fn run(&mut self, count: u64) -> Result<Duration> {
        let (rounds, times) = match &mut self.cores[..] {
            [core] => (count, vec![core.rounds(count)?]),
            cores => (count * ROUNDS_TOGETHER, together(cores, count * ROUNDS_TOGETHER)?),
        };
        if !times.iter().flatten().any(Duration::is_zero) {
            self.rates.push(std::array::from_fn(|task| {
                let millions = rounds as f64 * TASKS[task].work as f64 / 1e6;
                times.iter().map(|core| millions / core[task].as_secs_f64()).sum()
            }));
        }
        Ok(times.iter().map(|core| core.iter().sum()).max().unwrap_or_default())
    }

    fn warm_up(&mut self, count: u64) -> Result<Duration> {
        let kept = self.rates.len();
        self.run(count).inspect(|_| self.rates.truncate(kept))
    }

    /// The score is the geometric mean of the rates, so each task has the same weight in a change.
    fn finish(&mut self, _: Vec<f64>) -> Result<Measured> {
        ensure!(!self.rates.is_empty(), "the clock is too coarse to time a task");
        let root = 1.0 / TASKS.len() as f64;
        let scores = self.rates.iter().map(|rates| rates.iter().product::<f64>().powf(root));
        let mut metrics = vec![Series::new("score", "points", Better::Higher, scores.collect())];
        metrics.extend(TASKS.iter().enumerate().map(|(index, task)| {
            let samples = self.rates.iter().map(|rates| rates[index]).collect();
            Series::new(task.name, task.unit, Better::Higher, samples)
        }));
        let mut measured = Measured::of(metrics);
        measured.facts.insert("threads".into(), self.cores.len().to_string());
        Ok(measured)
    }
}
