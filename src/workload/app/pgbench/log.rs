//! The transaction logs of `pgbench -l`.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::launch::{Progress, Slices};
use crate::workload::app::support::tree;

/// The latencies of a trial's transactions, in microseconds. With `--rate`, pgbench counts each
/// from when it was due and not from when it was sent, so a stall shows in every transaction that
/// had to wait for it.
pub struct Latencies {
    sorted: Vec<u64>,
    /// The mean time that a transaction spent waiting to be sent.
    pub mean_lag: f64,
}

impl Latencies {
    /// Reads the logs in `folder`. Each line holds the client, transaction, latency, script,
    /// seconds and microseconds, and with `--rate` also the lag.
    ///
    /// For an interleaved trial, it also returns when each transaction ended. The latencies then
    /// leave out the pauses, and the transactions that ended during a slice's warm-up.
    pub fn read(folder: &Path, slices: Option<&Slices>) -> Result<(Self, Vec<Progress>)> {
        let (mut sorted, mut ends, mut lag) = (Vec::new(), Vec::new(), 0.0);
        for (path, _) in tree::list(folder)?.iter().filter(|(_, meta)| meta.is_file()) {
            for line in BufReader::new(std::fs::File::open(path)?).lines() {
                let line = line?;
                let field = |index| line.split(' ').nth(index)?.parse::<u64>().ok();
                let without_pauses = |slices: &Slices| {
                    let end = Duration::from_secs(field(4)?) + Duration::from_micros(field(5)?);
                    ends.push(end);
                    let running = slices.running(Duration::from_micros(field(2)?), end);
                    slices.is_warm(end).then_some(running.as_micros() as u64)
                };
                sorted.extend(slices.map_or(field(2), without_pauses));
                lag += field(6).unwrap_or(0) as f64;
            }
        }
        ensure!(!sorted.is_empty(), "pgbench logged no transaction");
        sorted.sort_unstable();
        ends.sort_unstable();
        let latencies = Self { mean_lag: lag / sorted.len() as f64, sorted };
        Ok((latencies, ends.into_iter().zip(1..).collect()))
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
        let (latencies, _) = Latencies::read(folder.path(), None).unwrap();
        assert_eq!([500, 990, 999].map(|rank| latencies.quantile(rank)), [1000.0, 1980.0, 1998.0]);
        assert_eq!((latencies.mean(), latencies.mean_lag), (1000.5, 3.0));
        assert!(latencies.warnings(2100.0, 2000.0).is_empty());
        assert!(latencies.warnings(2400.0, 2000.0)[0].contains("did not keep up"));
    }

    #[test]
    fn an_interleaved_trial_has_only_the_latencies_that_end_after_a_warm_up_and_no_pauses() {
        let slices = Slices::of([0..12, 24..36].into_iter(), 4);
        let transactions = [(900, 1000), (200, 5000), (13_000, 24_500), (18_000, 29_000)];
        let lines = transactions.map(|(time, end)| format!("0 1 {time} 0 0 {end}\n")).concat();
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("pgbench_log.7"), lines).unwrap();
        let (latencies, progress) = Latencies::read(folder.path(), Some(&slices)).unwrap();
        assert_eq!(latencies.sorted, [200, 6000]);
        assert_eq!(progress.last(), Some(&(Duration::from_millis(29), 4)));
    }
}
