//! The value of each cell, and its ratio to the baseline's.

use std::collections::BTreeMap;

use super::gather::{Cell, Observation, Row};
use super::population::{Population, Unit};
use super::{Comparison, Measurement, Options, Point, Report, Spread, Verdict, across};
use crate::record::Source;
use crate::stats::{Estimate, Ratio, counted_percentiles, mean, percentiles, typical};
use crate::workload::Better;

/// A comparison that still lacks its verdict.
pub struct Contrast {
    pub comparison: Comparison,
    pub ratio: Ratio,
    /// The same change, from plain means.
    pub by_means: f64,
}

/// Adds the population's measurements to `report`, and gives its comparisons.
pub fn rows(population: &Population, options: &Options, report: &mut Report) -> Vec<Contrast> {
    let mut contrasts = Vec::new();
    let drift = across::placebo_drift(population);
    for row in population.rows.sorted() {
        let better = row.better.or(options.better).unwrap_or_else(|| assumed(row));
        // One zero anywhere rules out logarithms, and a row's values must be of one kind.
        let has_zero =
            row.cells.values().flat_map(|cell| &cell.observations).any(|o| o.value <= 0.0);
        let value = |cell| if has_zero { mean } else { typical }(&unit_values(population, cell));
        let mut values: BTreeMap<usize, f64> =
            row.cells.iter().map(|(&config, cell)| (config, value(cell))).collect();
        for (rank, base) in baselines(population, row, options).into_iter().enumerate() {
            let Some(base_cell) = row.cells.get(&base) else { continue };
            for (&config, cell) in row.cells.iter().filter(|(config, _)| **config != base) {
                let Some(source) = common_source(population, base_cell, cell) else { continue };
                let Some((ratio, paired)) = ratio(population, row, base_cell, cell, drift) else {
                    if row.main {
                        let Row { workload, metric, .. } = row;
                        let baseline = population.configs[base];
                        report.warnings.push(format!("{workload} has no change in {metric}: it is not clearly above zero under {baseline}."));
                    }
                    continue;
                };
                // Pairing takes the drift out of the change. Take it out of the value too.
                if paired && rank == 0 {
                    values.insert(config, values[&base] * (1.0 + ratio.change()));
                }
                let comparison = Comparison {
                    machine: population.name.clone(),
                    workload: row.workload.to_owned(),
                    metric: row.metric.to_owned(),
                    better,
                    baseline: population.configs[base].to_owned(),
                    config: population.configs[config].to_owned(),
                    change: tidy(ratio.change()),
                    interval: ratio.interval().map(|ends| ends.map(tidy)),
                    verdict: Verdict::Inconclusive,
                    source,
                    main: row.main,
                    paired,
                    more_seconds: None,
                };
                let by_means = mean(&cell.values()) / mean(&base_cell.values()) - 1.0;
                contrasts.push(Contrast { comparison, ratio, by_means });
            }
        }
        for (&config, cell) in row.cells.iter().filter(|(_, cell)| cell.sources.len() == 1) {
            report.measurements.push(measurement(
                population,
                row,
                config,
                cell,
                tidy(values[&config]),
                better,
            ));
        }
    }
    contrasts
}

/// Rates and scores are better high; times, sizes and anything else are taken to be better low.
pub fn assumed(row: &Row) -> Better {
    // A table with no unit often says what it holds in its name.
    let name = if row.main && row.unit.is_empty() { row.workload } else { "" };
    let words = format!("{name} {} {}", row.metric, row.unit).to_lowercase();
    let rates = [
        "tps",
        "qps",
        "rps",
        "iops",
        "ops",
        "fps",
        "throughput",
        "bandwidth",
        "score",
        "points",
        "rate",
    ];
    let is_rate =
        |word: &str| rates.contains(&word) || word.ends_with("/s") || word.ends_with("/sec");
    let has = |test: &dyn Fn(&str) -> bool| words.split([' ', '-', '_']).any(test);
    if has(&is_rate)
        && !has(&|word| ["error", "errors", "miss", "latency", "time", "seconds"].contains(&word))
    {
        Better::Higher
    } else {
        Better::Lower
    }
}

/// Without the last digits, which logarithms leave behind: 45, not 45.00000000000001.
fn tidy(value: f64) -> f64 {
    format!("{value:.11e}").parse().unwrap_or(value)
}

fn baselines(population: &Population, row: &Row, options: &Options) -> Vec<usize> {
    let index = |name: &String| population.configs.iter().position(|config| config == name);
    let is_import = population.unit != Unit::Run
        && population.members.iter().all(|member| member.run.plan.is_none());
    match options.baselines.as_slice() {
        // A table may lack its first configuration for some machines or workloads.
        [] if is_import => row.cells.keys().copied().take(1).collect(),
        [] => vec![0],
        names => names.iter().filter_map(index).collect(),
    }
}

/// Kinds of figure are never pooled, and only those of one experiment are set side by side.
fn common_source(population: &Population, base: &Cell, cell: &Cell) -> Option<Source> {
    match (base.sources.as_slice(), cell.sources.as_slice()) {
        ([a], [b]) if a == b => Some(*a),
        ([a], [b]) if population.unit != Unit::Run => {
            Some(if *a == Source::Measured { *b } else { *a })
        }
        _ => None,
    }
}

/// A cell's observations, by the machine or run that counts as one.
pub fn by_unit<'p>(
    population: &Population<'p>,
    cell: &Cell,
) -> BTreeMap<(&'p str, u32), Vec<Observation>> {
    let mut units: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for observations in cell.observations.chunk_by(|a, b| a.member == b.member) {
        let member = observations[0].member;
        let key = (
            population.members[member as usize].machine,
            if population.unit == Unit::Run { member } else { 0 },
        );
        units.entry(key).or_default().extend(observations);
    }
    units
}

pub fn values(observations: &[Observation]) -> Vec<f64> {
    observations.iter().map(|observation| observation.value).collect()
}

fn unit_values(population: &Population, cell: &Cell) -> Vec<f64> {
    match population.unit {
        Unit::Trial => cell.values(),
        _ => by_unit(population, cell).values().map(|unit| typical(&values(unit))).collect(),
    }
}

/// The ratio, and whether it was taken block by block.
fn ratio(
    population: &Population,
    row: &Row,
    base: &Cell,
    cell: &Cell,
    drift: f64,
) -> Option<(Ratio, bool)> {
    let (mut ratio, paired) = match population.unit {
        Unit::Trial => of_trials(&base.observations, &cell.observations)?,
        Unit::Machine => of_machines(population, base, cell)?,
        Unit::Run => (across::ratio(population, row, base, cell, drift)?, false),
    };
    // Small whole numbers agree by chance: rounding alone leaves this much doubt.
    if row.unit == "count" {
        let rounding = (6.0 * (ratio.estimate.freedom + 1.0)).sqrt().recip()
            / typical(&base.values()).max(1.0);
        ratio.estimate.error = ratio.estimate.error.max(rounding);
    }
    ratio.change().is_finite().then_some((ratio, paired))
}

fn of_trials(base: &[Observation], other: &[Observation]) -> Option<(Ratio, bool)> {
    let blocks = |observations: &[Observation]| {
        let mut keyed: Vec<_> =
            observations.iter().filter_map(|o| Some(((o.member, o.block?), o.value))).collect();
        keyed.sort_by_key(|(key, _)| *key);
        // Several values in one block are samples of one trial.
        let trial = |samples: &[((u32, u32), f64)]| {
            (
                samples[0].0,
                crate::stats::trimmed_mean(&samples.iter().map(|s| s.1).collect::<Vec<_>>()),
            )
        };
        keyed.chunk_by(|a, b| a.0 == b.0).map(trial).collect::<Vec<_>>()
    };
    let bases = blocks(base);
    let partner = |(key, value)| {
        Some((bases[bases.binary_search_by_key(&key, |(key, _)| *key).ok()?].1, value))
    };
    let pairs: Vec<(f64, f64)> = blocks(other).into_iter().filter_map(partner).collect();
    if pairs.is_empty() {
        Some((Ratio::unpaired(&values(base), &values(other))?, false))
    } else {
        Some((Ratio::paired(&pairs)?, true))
    }
}

/// Each machine gives one ratio, and those are the trials.
fn of_machines(population: &Population, base: &Cell, cell: &Cell) -> Option<(Ratio, bool)> {
    let found = per_machine(population, base, cell);
    if let [(_, only, paired)] = found.as_slice() {
        // One machine says nothing of how machines differ.
        return Some((
            Ratio { estimate: Estimate { freedom: 0.0, ..only.estimate }, ..*only },
            *paired,
        ));
    }
    let pairs: Vec<_> = found.iter().map(|(_, ratio, _)| (1.0, 1.0 + ratio.change())).collect();
    Some((Ratio::paired(&pairs)?, found.iter().all(|(.., paired)| *paired)))
}

pub fn per_machine<'p>(
    population: &Population<'p>,
    base: &Cell,
    cell: &Cell,
) -> Vec<(&'p str, Ratio, bool)> {
    let bases = by_unit(population, base);
    let one = |(key, own): ((&'p str, u32), Vec<Observation>)| {
        of_trials(bases.get(&key)?, &own).map(|(ratio, paired)| (key.0, ratio, paired))
    };
    by_unit(population, cell).into_iter().filter_map(one).collect()
}

fn measurement(
    population: &Population,
    row: &Row,
    config: usize,
    cell: &Cell,
    value: f64,
    better: Better,
) -> Measurement {
    let clock = cell.clock.filter(|_| row.unit == "ns" && population.unit != Unit::Machine);
    let point =
        |o: &Observation| Point { at: o.at.is_finite().then_some(o.at.into()), value: o.value };
    Measurement {
        machine: population.name.clone(),
        workload: row.workload.to_owned(),
        metric: row.metric.to_owned(),
        config: population.configs[config].to_owned(),
        value,
        unit: row.unit.to_owned(),
        trials: if population.unit == Unit::Machine {
            by_unit(population, cell).len()
        } else {
            cell.observations.len()
        },
        better,
        main: row.main,
        source: cell.sources[0],
        cycles: clock.map(|clock| tidy(value * clock.hertz / 1e9)),
        clock: clock.cloned(),
        points: match population.unit {
            Unit::Machine => unit_values(population, cell)
                .into_iter()
                .map(|value| Point { at: None, value })
                .collect(),
            _ => cell.observations.iter().map(point).collect(),
        },
        spread: spread(cell),
    }
}

fn spread(cell: &Cell) -> Spread {
    let counted: Vec<(f64, u64)> =
        cell.series.iter().flat_map(|series| series.histogram.iter().copied()).collect();
    if counted.is_empty() {
        let samples = cell.samples();
        return Spread { samples: samples.len() as u64, percentiles: percentiles(samples) };
    }
    let samples = counted.iter().fold(0, |sum: u64, (_, count)| sum.saturating_add(*count));
    Spread { samples, percentiles: counted_percentiles(counted) }
}
