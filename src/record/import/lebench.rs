//! LEBench's CSV: a row for each test and statistic, a column of seconds for each kernel.

use super::collect::{Collector, Key, ONLY_CONFIG, UNKNOWN_MACHINE};
use super::{Fault, Loaded, Request, fault, quoted};
use crate::state::State;
use crate::workload::Better;

const HEADER: &str = "Test Name:";

pub fn detect(head: &str) -> bool {
    let mut lines = head.lines().take(8);
    lines.any(|line| line.starts_with(HEADER)) && lines.any(|line| line.contains("kbest:"))
}

/// The cells after the first, without the empty ones that end a row.
fn cells(line: &str) -> Vec<&str> {
    line.trim_end_matches([',', ' ']).split(',').skip(1).map(str::trim).collect()
}

pub fn read(text: &str, _: &Request) -> Result<Loaded, Fault> {
    let mut all: Vec<&str> =
        text.lines().filter(|l| l.starts_with(HEADER)).flat_map(cells).collect();
    all.dedup();
    let config = |kernel| if all.len() > 1 { kernel } else { ONLY_CONFIG };

    let mut collector = Collector::new(false);
    let mut kernels = Vec::new();
    let mut add = |line| -> Result<(), String> {
        if str::starts_with(line, HEADER) {
            kernels = cells(line);
            return kernels.iter().try_for_each(|kernel| {
                let state = State { kernel: Some((*kernel).to_owned()), ..State::default() };
                collector.describe(UNKNOWN_MACHINE, config(kernel), state)
            });
        }
        if line.trim().is_empty() || line.starts_with("OS Benchmark experiment") {
            return Ok(());
        }
        let (workload, metric) =
            label(line).ok_or(format!("{} is no LEBench row", quoted(line)))?;
        let values = cells(line);
        if values.len() != kernels.len() || values.is_empty() {
            return Err(format!("{} values stand under {} kernels", values.len(), kernels.len()));
        }
        for (cell, kernel) in values.into_iter().zip(&kernels) {
            let value = cell.parse().map_err(|_| format!("{} is not a number", quoted(cell)))?;
            let (config, better) = (config(kernel), Some(Better::Lower));
            let key =
                Key { workload: &workload, metric, config, unit: "s", better, ..Key::default() };
            collector.values(&key)?.push(value, None)?;
        }
        Ok(())
    };
    for (index, line) in text.lines().enumerate() {
        add(line).map_err(|cause| fault(index + 1, cause))?;
    }
    Ok(collector.finish(None).into())
}

/// `  big fork    Child kbest:,…` gives `big fork child` and `kbest`.
fn label(line: &str) -> Option<(String, &str)> {
    let (name, statistic) = line.split_once(":,")?.0.rsplit_once(' ')?;
    let name = name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    // Some copies of LEBench have corrected this name, and their files should line up with the rest.
    Some((name.replace("siwtch", "switch"), statistic))
}
