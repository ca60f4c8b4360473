//! The only comparison of configurations: each one's value, its change from the baseline with an
//! interval, and the verdict on that change.

mod also_changed;
mod costs;
pub mod drift;
pub mod ratios;
mod stalls;
pub mod verdict;

use std::collections::{BTreeMap, HashMap};

use super::series::{Group, Member, Metric, Observation, Replicate, Trials, means, values};
use super::{
    Comparison, Distribution, Figure, Measurement, Options, Point, Report, Subject, Warning,
};
use crate::record::Source;
use crate::stats::{counted_percentiles, mean, typical};

/// Fills in the report's `measurements`, `comparisons` and `costs`.
pub fn add_to(report: &mut Report, groups: &[Group], options: &Options) {
    for group in groups {
        let placebo = drift::of_placebo(group);
        let mut comparer = Comparer { group, options, placebo, also_changed: HashMap::new() };
        group.metrics.iter().for_each(|metric| comparer.add(report, metric));
    }
    verdict::judge(&mut report.comparisons, options.threshold, report.method.seconds);
    verdict::judge_costs(&mut report.costs, options.threshold);
}

/// What the metrics of one group share.
struct Comparer<'a> {
    group: &'a Group<'a>,
    options: &'a Options,
    placebo: f64,
    /// By (baseline, configuration).
    also_changed: HashMap<(usize, usize), Vec<String>>,
}

impl Comparer<'_> {
    fn add(&mut self, report: &mut Report, metric: &Metric) {
        let (group, by_config) = (self.group, &metric.by_config);
        // One zero rules out logarithms, and then every configuration gets a plain mean.
        let has_zero = by_config.values().flat_map(|t| &t.observations).any(|o| o.value <= 0.0);
        let value =
            |trials| if has_zero { mean } else { typical }(&replicate_values(group, trials));
        let mut values: BTreeMap<usize, f64> =
            by_config.iter().map(|(&config, trials)| (config, value(trials))).collect();
        let baselines = baselines(group, metric, self.options);
        for &baseline in baselines.iter().filter(|baseline| by_config.contains_key(baseline)) {
            for &config in by_config.keys().filter(|config| **config != baseline) {
                let pair = [baseline, config];
                let Some(row) = self.compare(metric, pair, &mut report.warnings) else {
                    continue;
                };
                if baseline == baselines[0] {
                    report.costs.extend(costs::change(group, metric, pair));
                    // Pairing takes drift out of the change, and the values shown must agree with it.
                    if row.paired {
                        values.insert(config, values[&baseline] * (1.0 + row.change));
                    }
                }
                report.comparisons.push(row);
            }
        }
        for (config, value) in values {
            if by_config[&config].sources.len() == 1 {
                report.measurements.push(measurement(group, metric, config, rounded(value)));
            }
        }
    }

    /// The comparison of two configurations, which has no verdict yet.
    fn compare(
        &mut self,
        metric: &Metric,
        [baseline, config]: [usize; 2],
        warnings: &mut Vec<Warning>,
    ) -> Option<Comparison> {
        let (group, workload) = (self.group, metric.label());
        let [base, other] = [baseline, config].map(|index| &metric.by_config[&index]);
        let source = common_source(group, base, other)?;
        let Some(mut change) = ratios::between(group, metric, [base, other], self.placebo) else {
            let (name, baseline) = (metric.name.to_owned(), group.configs[baseline].to_owned());
            warnings.extend(metric.gated.then_some(Warning::NoRatio {
                workload,
                metric: name,
                baseline,
            }));
            return None;
        };
        let settled = |it: &Member| it.run.has_settled(metric.workload, group.configs[config]);
        if group.replicate == Replicate::Trial && group.members.iter().any(settled) {
            for ratio in [&mut change.typical, &mut change.mean] {
                ratio.estimate = ratio.estimate.after_stopping();
            }
        }
        let also_changed = self.also_changed.entry((baseline, config));
        let also_changed =
            also_changed.or_insert_with(|| also_changed::between(group, baseline, config));
        let machines = (group.replicate == Replicate::Machine && metric.gated)
            .then(|| ratios::per_machine(group, base, other));
        let by_machine = machines.into_iter().flatten();
        let by_machine =
            by_machine.map(|(name, it)| (name.to_owned(), Figure::of(it.typical))).collect();
        let subject = Subject {
            machine: group.name.clone(),
            workload,
            metric: metric.name.to_owned(),
            config: group.configs[config].to_owned(),
            unit: metric.unit.to_owned(),
            better: metric.better,
            source,
        };
        let clean_share = typical(&base.values()) / mean(&means(&base.observations));
        let row = change.into_row(subject, group.configs[baseline].to_owned(), clean_share);
        let (also_changed, main, gated) = (also_changed.clone(), metric.main, metric.gated);
        Some(Comparison { also_changed, main, gated, by_machine, ..row })
    }
}

impl ratios::Change {
    /// The row of a report for this change, with no verdict yet. `clean_share` is the baseline's
    /// typical value over its mean.
    pub fn into_row(self, subject: Subject, baseline: String, clean_share: f64) -> Comparison {
        let Subject { machine, workload, metric, config, better, source, .. } = subject;
        Comparison {
            machine,
            workload,
            metric,
            better,
            baseline,
            config,
            change: rounded(self.typical.change()),
            interval: self.typical.interval().map(|ends| ends.map(rounded)),
            mean_change: rounded(self.mean.change()),
            mean_interval: self.mean.interval().map(|ends| ends.map(rounded)),
            stalls: None,
            verdict: super::Verdict::Inconclusive,
            also_changed: Vec::new(),
            source,
            main: false,
            gated: false,
            paired: self.paired,
            more_seconds: None,
            by_machine: BTreeMap::new(),
            ratios: [self.typical, self.mean],
            one_sided: stalls::one_sided(&self, clean_share),
        }
    }
}

/// Drops the rounding error that logarithms leave: 45, not 45.00000000000001.
fn rounded(value: f64) -> f64 {
    format!("{value:.11e}").parse().unwrap_or(value)
}

pub fn baselines(group: &Group, metric: &Metric, options: &Options) -> Vec<usize> {
    let is_import = group.replicate != Replicate::Run
        && group.members.iter().all(|member| member.run.plan.is_none());
    match options.baselines.as_slice() {
        // A table may lack its first configuration for some machines or workloads.
        [] if is_import => metric.by_config.keys().copied().take(1).collect(),
        [] => vec![0],
        names => names.iter().filter_map(|name| group.position(name)).collect(),
    }
}

/// Figures of different sources are compared only within one experiment, such as host × guest.
fn common_source(group: &Group, base: &Trials, trials: &Trials) -> Option<Source> {
    match (base.sources.as_slice(), trials.sources.as_slice()) {
        ([a], [b]) if a == b => Some(*a),
        ([a], [b]) if group.replicate != Replicate::Run => {
            Some(if *a == Source::Measured { *b } else { *a })
        }
        _ => None,
    }
}

/// One value for each trial, machine or run, whichever the group counts.
fn replicate_values(group: &Group, trials: &Trials) -> Vec<f64> {
    match group.replicate {
        Replicate::Trial => trials.values(),
        _ => group.split(trials).values().map(|part| typical(&values(part))).collect(),
    }
}

fn measurement(group: &Group, metric: &Metric, config: usize, value: f64) -> Measurement {
    let (trials, is_fleet) = (&metric.by_config[&config], group.replicate == Replicate::Machine);
    let clock = trials.clock.filter(|_| metric.unit == "ns" && !is_fleet);
    let machines = is_fleet.then(|| group.split(trials)).into_iter().flatten();
    let by_machine: BTreeMap<String, f64> = machines
        .map(|((name, _), own)| (name.to_owned(), rounded(typical(&values(&own)))))
        .collect();
    let points: Vec<Point> = if is_fleet {
        by_machine.values().map(|&value| Point { at: None, value }).collect()
    } else {
        let at = |o: &Observation| o.at.is_finite().then_some(o.at.into());
        trials.observations.iter().map(|o| Point { at: at(o), value: o.value }).collect()
    };
    Measurement {
        machine: group.name.clone(),
        workload: metric.label(),
        metric: metric.name.to_owned(),
        config: group.configs[config].to_owned(),
        value,
        mean: rounded(mean(&means(&trials.observations))),
        unit: metric.unit.to_owned(),
        trials: points.len(),
        better: metric.better,
        main: metric.main,
        gated: metric.gated,
        source: trials.sources[0],
        cycles: clock.map(|clock| rounded(value * clock.hertz / 1e9)),
        clock: clock.cloned(),
        distribution: match is_fleet {
            true => Distribution::of(by_machine.values().copied().collect()),
            false => distribution(trials),
        },
        by_machine,
        points,
    }
}

fn distribution(trials: &Trials) -> Distribution {
    let counted: Vec<(f64, u64)> =
        trials.series.iter().flat_map(|series| &series.histogram).copied().collect();
    if counted.is_empty() {
        return Distribution::of(trials.samples());
    }
    let samples = counted.iter().fold(0, |sum: u64, (_, count)| sum.saturating_add(*count));
    Distribution { samples, percentiles: counted_percentiles(counted) }
}
