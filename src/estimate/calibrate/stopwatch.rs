//! Times short operations in batches, and sums up the rounds.

use std::time::Instant;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::estimate::Range;
use crate::stats::median;
use crate::workload::{Context, Probe, Spec, SpecKind, time_loop};

/// A batch lasts at least this many nanoseconds. Most such batches meet no interrupt.
const SHORTEST_BATCH: f64 = 20_000.0;

/// A time in nanoseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub nanoseconds: f64,
    /// About half the width of a 95% confidence interval.
    pub error: f64,
}

impl Timing {
    /// The median of the rounds, which an interrupt or a preemption in a few of them does not move.
    pub fn of(mut rounds: Vec<f64>) -> Self {
        rounds.sort_by(f64::total_cmp);
        let quartiles = rounds[rounds.len() * 3 / 4] - rounds[rounds.len() / 4];
        // This is the notch of a box plot.
        let error = 1.57 * quartiles / (rounds.len() as f64).sqrt();
        Self { nanoseconds: median(&rounds).max(0.0), error }
    }

    pub fn seconds(self) -> Range {
        Range::give_or_take(self.nanoseconds, self.error).times(1e-9)
    }
}

pub fn nanoseconds_of(code: impl FnOnce()) -> f64 {
    let started = Instant::now();
    code();
    started.elapsed().as_nanos() as f64
}

/// What reading the clock adds to a timing. Where the vDSO cannot read it, that is a system call.
pub fn clock_read() -> f64 {
    median(&[(); 9].map(|()| nanoseconds_of(|| ())))
}

/// An operation, with the length of batch that suits it.
pub struct Stopwatch {
    probe: Box<dyn Probe>,
    count: u64,
    overhead: f64,
}

struct Repeated<F>(F);

impl<F: FnMut() -> Result<()>> Probe for Repeated<F> {
    fn run(&mut self, count: u64) -> Result<std::time::Duration> {
        time_loop(count, &mut self.0)
    }
}

impl Stopwatch {
    pub fn of(operation: impl FnMut() -> Result<()> + 'static) -> Result<Self> {
        Self::new(Box::new(Repeated(operation)))
    }

    /// Times one of the microbenchmarks of `spectax run`.
    pub fn of_probe(name: &str) -> Result<Self> {
        let kind = SpecKind::Builtin { workload: name.into(), params: Default::default() };
        let spec = Spec { name: name.into(), kind, copies: None, optional: false };
        let cpu = crate::launch::affinity::current_cpu();
        Self::new(spec.open_probe(&Context { cpu, ..Context::default() })?)
    }

    fn new(mut probe: Box<dyn Probe>) -> Result<Self> {
        let (overhead, mut count) = (clock_read(), 1);
        let shortest = SHORTEST_BATCH.max(10.0 * overhead);
        // Both tries have to be long, since the first may be cold and either may be interrupted.
        while (probe.warm_up(count)?.min(probe.warm_up(count)?).as_nanos() as f64) < shortest {
            count *= 2;
        }
        Ok(Self { probe, count, overhead })
    }

    /// The nanoseconds of one operation, in one warm batch.
    pub fn round(&mut self) -> Result<f64> {
        self.probe.warm_up(self.count.div_ceil(4))?;
        Ok((self.probe.run(self.count)?.as_nanos() as f64 - self.overhead) / self.count as f64)
    }

    /// What a probe of a mitigation's sequence says that the sequence added in each of `rounds`.
    pub fn added(mut self, rounds: Vec<f64>) -> Result<Vec<f64>> {
        let mut metrics = self.probe.finish(rounds)?.metrics.into_iter();
        Ok(metrics.find(|series| series.name == "added").map(|it| it.samples).unwrap_or_default())
    }
}

#[test]
fn a_stall_does_not_move_a_timing_and_scatter_gives_it_an_error() {
    let mut rounds = vec![40.0; 20];
    rounds[3] = 4e6;
    assert_eq!(Timing::of(rounds), Timing { nanoseconds: 40.0, error: 0.0 });
    let scattered = Timing::of((0..25).map(|n| f64::from(n * 10)).collect());
    assert_eq!(scattered, Timing { nanoseconds: 120.0, error: 1.57 * 120.0 / 5.0 });
}
