//! Times each access with the cycle counter, in this process or across a helper.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};

use super::access::Counter;
use super::distribution::Distribution;
use crate::workload::micro::support::cycles::{Rate, ticks};
use crate::workload::micro::support::pair::Pair;
use crate::workload::micro::support::partner::{GONE, Partner};
use crate::workload::micro::support::repeat::nanoseconds;
use crate::workload::{Args, Context, Measured, Probe, time_loop};

/// Timings are gathered this many at a time, so that the loop needs no new memory.
const ROUND: usize = 1024;

trait Accessor {
    /// True if a helper process makes the access, so that the access is only part of the caller's
    /// wait.
    const VIA_HELPER: bool;

    /// Makes one access, and returns the ticks that the caller waited and the ticks of the access
    /// alone.
    fn once(&mut self) -> Result<(u64, u64)>;
}

#[inline(always)]
fn timed<T>(act: impl FnOnce() -> Result<T>) -> Result<(u64, T)> {
    let started = ticks();
    let result = act();
    let took = ticks().saturating_sub(started);
    Ok((took, result?))
}

impl Accessor for Counter {
    const VIA_HELPER: bool = false;

    #[inline(always)]
    fn once(&mut self) -> Result<(u64, u64)> {
        self.prepare()?;
        timed(|| self.access()).map(|(took, ())| (took, took))
    }
}

/// A process that makes the accesses, and answers each with the ticks that it took.
struct Helper {
    socket: UnixStream,
    prepares: bool,
    _process: Partner,
}

impl Helper {
    const PREPARE: u8 = 0;
    const ACCESS: u8 = 1;

    fn start(counter: Counter, pair: Pair, args: &Args, context: &Context) -> Result<Self> {
        let prepares = counter.needs_preparing();
        let (ours, mut theirs) = UnixStream::pair()?;
        let (process, socket) = Partner::start(pair.partner(), ours, move || {
            // A perf event follows the task that opened it, and the counter is really read only
            // while that task runs, so the helper opens its own.
            let mut counter = match counter {
                Counter::PerfRead(_) | Counter::PerfReset(_) => Counter::open(args, context)?.0,
                other => other,
            };
            loop {
                let mut request = [0];
                theirs.read_exact(&mut request)?;
                let (took, ()) = match request {
                    [Self::PREPARE] => (0, counter.prepare()?),
                    _ => timed(|| counter.access())?,
                };
                theirs.write_all(&took.to_ne_bytes())?;
            }
        })?;
        Ok(Self { socket, prepares, _process: process })
    }

    #[inline(always)]
    fn ask(&mut self, request: u8) -> Result<u64> {
        let mut answer = [0; 8];
        self.socket.write_all(&[request]).context(GONE)?;
        self.socket.read_exact(&mut answer).context(GONE)?;
        Ok(u64::from_ne_bytes(answer))
    }
}

impl Accessor for Helper {
    const VIA_HELPER: bool = true;

    #[inline(always)]
    fn once(&mut self) -> Result<(u64, u64)> {
        if self.prepares {
            self.ask(Self::PREPARE)?;
        }
        timed(|| self.ask(Self::ACCESS))
    }
}

#[derive(Default)]
struct Distributions {
    whole: Distribution,
    access: Distribution,
    hop: Distribution,
}

struct Timing<P> {
    accessor: P,
    counter: String,
    rate: Rate,
    distributions: Distributions,
}

pub fn open(args: &Args, context: &Context) -> Result<Box<dyn Probe>> {
    fn probe(accessor: impl Accessor + 'static, counter: String) -> Box<dyn Probe> {
        Box::new(Timing {
            accessor,
            counter,
            rate: Rate::start(),
            distributions: Distributions::default(),
        })
    }
    let pair = Pair::pin(args, context)?;
    let (counter, name) = Counter::open(args, context)?;
    Ok(match args.text("via")? {
        "helper" => probe(Helper::start(counter, pair, args, context)?, name),
        _ => probe(counter, name),
    })
}

impl<P: Accessor> Probe for Timing<P> {
    fn run(&mut self, count: u64) -> Result<Duration> {
        let started = Instant::now();
        let mut timings = [(0, 0); ROUND];
        for done in (0..count).step_by(ROUND) {
            let timings = &mut timings[..ROUND.min((count - done) as usize)];
            for timing in timings.iter_mut() {
                *timing = self.accessor.once()?;
            }
            for &(whole, access) in timings.iter() {
                self.distributions.whole.add(whole);
                if P::VIA_HELPER {
                    self.distributions.access.add(access);
                    self.distributions.hop.add(whole.saturating_sub(access));
                }
            }
        }
        Ok(started.elapsed())
    }

    fn warm_up(&mut self, count: u64) -> Result<Duration> {
        time_loop(count, || self.accessor.once().map(drop))
    }

    fn finish(&mut self, _slices: Vec<f64>) -> Result<Measured> {
        let clock = self.rate.clock().context("the cycle counter does not run")?;
        let Distributions { whole, access, hop } = &self.distributions;
        ensure!(whole.mean().is_finite(), "no access was timed");
        let mut statistics = vec![
            ("median", whole.quantile(0.5)),
            ("minimum", whole.quantile(0.0)),
            ("mean", whole.mean()),
            ("p99", whole.quantile(0.99)),
            ("maximum", whole.quantile(1.0)),
        ];
        if P::VIA_HELPER {
            statistics.extend([("access", access.quantile(0.5)), ("hop", hop.quantile(0.5))]);
        }
        let in_nanoseconds = |ticks: f64| ticks * 1e9 / clock.hertz;
        let series = |(name, ticks)| nanoseconds(name, vec![in_nanoseconds(ticks)]);
        let mut measured = Measured::of(statistics.into_iter().map(series).collect());
        let bucket = |(ticks, times)| ((in_nanoseconds(ticks as f64) * 10.0).round() / 10.0, times);
        measured.metrics[0].histogram = whole.histogram().into_iter().map(bucket).collect();
        measured.facts.insert("counter".into(), self.counter.clone());
        Ok(Measured { clock: Some(clock), ..measured })
    }
}
