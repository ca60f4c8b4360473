//! The transaction logs of `pgbench -l`.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::launch::Slices;
use crate::workload::app::support::tree;

/// The latencies of a trial's transactions, in microseconds. With `--rate`, pgbench counts each
/// from when it was due and not from when it was sent, so a stall shows in every transaction that
/// had to wait for it.
pub struct Latencies {
    sorted: Vec<u64>,
    /// The mean time that a transaction spent waiting to be sent.
    pub mean_lag: f64,
    /// When each transaction ended, since the epoch and in order. It is filled only for an
    /// interleaved trial.
    ends: Vec<Duration>,
}

impl Latencies {
    /// Reads the logs in `folder`. Each line holds the client, transaction, latency, script,
    /// seconds and microseconds, and with `--rate` also the lag.
    pub fn read(folder: &Path, slices: Option<&Slices>) -> Result<Self> {
        let (mut sorted, mut ends, mut lag) = (Vec::new(), Vec::new(), 0.0);
        for (path, _) in tree::list(folder)?.iter().filter(|(_, meta)| meta.is_file()) {
            for line in BufReader::new(std::fs::File::open(path)?).lines() {
                let line = line?;
                let field = |index| line.split(' ').nth(index)?.parse::<u64>().ok();
                let without_pauses = |slices: &Slices| {
                    let end = Duration::from_secs(field(4)?) + Duration::from_micros(field(5)?);
                    ends.push(end);
                    Some(slices.running(Duration::from_micros(field(2)?), end).as_micros() as u64)
                };
                sorted.extend(slices.map_or(field(2), without_pauses));
                lag += field(6).unwrap_or(0) as f64;
            }
        }
        ensure!(!sorted.is_empty(), "pgbench logged no transaction");
        sorted.sort_unstable();
        ends.sort_unstable();
        Ok(Self { mean_lag: lag / sorted.len() as f64, sorted, ends })
    }

    /// The rate of an interleaved trial that completed `processed` transactions, of which the log
    /// may be a sample. It leaves out the first twentieth, in which the backends fill their caches,
    /// and the last few, which end while pgbench disconnects.
    pub fn rate(&self, slices: &Slices, processed: f64) -> Option<f64> {
        let all = self.ends.len();
        let steady = &self.ends[all / 20..all - all / 200];
        let (first, last) = (*steady.first()?, *steady.last()?);
        let seconds = slices.running(last - first, last).as_secs_f64();
        (seconds > 0.0).then(|| processed * (steady.len() - 1) as f64 / all as f64 / seconds)
    }

    /// A quantile of the latencies, by the nearest-rank method.
    pub fn quantile(&self, thousandths: usize) -> f64 {
        self.sorted[(self.sorted.len() * thousandths).div_ceil(1000) - 1] as f64
    }

    pub fn mean(&self) -> f64 {
        self.sorted.iter().sum::<u64>() as f64 / self.sorted.len() as f64
    }

    /// The warnings about the tail latencies of a trial in which `offered` transactions were due on
    /// average.
    pub fn warnings(&self, offered: f64, processed: f64) -> Vec<String> {
        // Arrivals are a Poisson process, so their number varies by its square root.
        let fell_behind = processed < 0.98 * offered - 4.0 * offered.sqrt();
        let warnings = [
            (
                fell_behind,
                "PostgreSQL did not keep up with `rate`, so latency is time in a queue, and grows with `duration`: lower `rate`, or raise `clients`.",
            ),
            (
                self.sorted.len() < 1000,
                "A trial has under a thousand transactions, so its p99.9 is its slowest one: raise `duration`.",
            ),
        ];
        warnings.into_iter().filter(|(raised, _)| *raised).map(|(_, text)| text.into()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_cover_the_logs_of_every_thread() {
        let folder = tempfile::tempdir().unwrap();
        assert!(Latencies::read(folder.path(), None).is_err());
        for (name, times) in [("pgbench_log.7", 501..=2000), ("pgbench_log.7.1", 1..=500)] {
            let lines: String =
                times.map(|time| format!("0 1 {time} 0 1700000000 5 3\n")).collect();
            std::fs::write(folder.path().join(name), lines).unwrap();
        }
        let latencies = Latencies::read(folder.path(), None).unwrap();
        assert_eq!([500, 990, 999].map(|rank| latencies.quantile(rank)), [1000.0, 1980.0, 1998.0]);
        assert_eq!((latencies.mean(), latencies.mean_lag), (1000.5, 3.0));
        assert!(latencies.warnings(2100.0, 2000.0).is_empty());
        assert!(latencies.warnings(2400.0, 2000.0)[0].contains("did not keep up"));
    }

    #[test]
    fn a_rate_by_turns_leaves_out_pauses_and_both_ends() {
        // Ten slices of 4 ms, of which the first goes to connecting and the last to disconnecting.
        let slices = Slices::of((0..10).map(|slice| 8 * slice..8 * slice + 4));
        let ends = (1..9).flat_map(|slice| (0..100).map(move |n| 8000 * slice + 40 * n));
        let lines: String = ends.map(|end| format!("0 1 160 0 0 {end}\n")).collect();
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("pgbench_log.7"), lines).unwrap();
        let log = Latencies::read(folder.path(), Some(&slices)).unwrap();
        let rates = [800.0, 1600.0].map(|processed| log.rate(&slices, processed).unwrap().round());
        assert_eq!(rates, [25_000.0, 50_000.0]);
    }
}
