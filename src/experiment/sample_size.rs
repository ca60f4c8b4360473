//! Decides which rows need no more trials, because they are known to within `--precision` or well
//! enough for a breakdown.
//!
//! Only the width of an interval counts, never whether it holds zero. Stopping on a narrow one
//! still favours a spread that was small by luck, which [`Estimate::after_stopping`] makes up for.

use std::collections::BTreeSet;

use crate::analysis::series::{self, Group, Metric};
use crate::analysis::{Options, paired};
use crate::plan::{Plan, Role, Stop, schedule};
use crate::record::{Row, Run};
use crate::stats::Estimate;
use crate::workload::Better;

/// The fewest blocks before a row may settle, with and without boots. Fewer blocks say too little
/// about their spread.
const FEWEST_WITH_BOOTS: u32 = 5;
const FEWEST: u32 = 10;

/// A part of a breakdown is precise enough when it is known to within `FINEST`, or to within
/// `SHARE_OF_TOTAL` of the total cost.
const FINEST: f64 = 0.005;
const SHARE_OF_TOTAL: f64 = 0.02;

#[derive(Debug, Default)]
pub struct Review {
    /// The rows that have just become precise enough.
    pub settled: Vec<Row>,
    /// About how many more trials the others need.
    pub trials_left: f64,
}

/// Whether the rows are to be reviewed after `done` blocks. A review reads every trial, so reviews
/// become rarer in a long run.
pub fn is_review_due(plan: &Plan, done: u32) -> bool {
    let stops_early =
        plan.precision.is_some() || plan.is_breakdown() && !matches!(plan.stop, Stop::Blocks(_));
    let fewest = if plan.boots() { FEWEST_WITH_BOOTS } else { FEWEST };
    stops_early && done >= fewest && done.is_multiple_of((done / 16).next_power_of_two())
}

/// Finds the rows that are precise enough after `done` blocks. Configurations that share a boot
/// settle together, since one more costs little in a boot that happens anyway.
pub fn review(plan: &Plan, run: &Run, done: u32) -> Review {
    let (mut review, baselines) = (Review::default(), baselines(plan));
    let groups = series::by_machine(&[run], &Options::default());
    for workload in 0..plan.workloads.len() {
        let values = Values::of(&groups, &plan.workloads[workload].name);
        let (target, mut longest) = (values.target(plan), 0.0_f64);
        for group in schedule::groups(plan) {
            let rows = group.iter().map(|&config| Row { workload, config });
            let open = Vec::from_iter(rows.filter(|row| is_open(plan, run, *row)));
            let pairs = open.iter().flat_map(|row| baselines.iter().map(|&b| [b, row.config]));
            let growth = pairs.filter_map(|pair| values.growth(plan, pair, target));
            let growth = growth.fold(0.0, f64::max);
            if growth == 0.0 {
                review.settled.extend(open);
                continue;
            }
            let more = (f64::from(done) * (growth - 1.0)).max(1.0);
            review.trials_left += more * open.len() as f64;
            longest = longest.max(more);
        }
        // The baseline goes on for as long as any other.
        review.trials_left += longest;
    }
    review
}

/// The rows that get no more trials. They are the settled rows, and the baselines of a workload
/// that has nothing left to compare with them.
pub fn finished(plan: &Plan, run: &Run) -> BTreeSet<Row> {
    let (mut finished, baselines) = (BTreeSet::new(), baselines(plan));
    for workload in 0..plan.workloads.len() {
        let rows = (0..plan.configs.len()).map(|config| Row { workload, config });
        let goes_on = rows.clone().any(|row| is_open(plan, run, row));
        let is_needed =
            |row: &Row| is_open(plan, run, *row) || goes_on && baselines.contains(&row.config);
        finished.extend(rows.filter(|row| !is_needed(row)));
    }
    finished
}

fn baselines(plan: &Plan) -> Vec<usize> {
    let index = |name: &String| plan.configs.iter().position(|config| config.name == *name);
    let named = Vec::from_iter(plan.baselines.iter().filter_map(index));
    if named.is_empty() { vec![0] } else { named }
}

/// Whether a row is compared with a baseline, and has neither failed nor settled.
fn is_open(plan: &Plan, run: &Run, row: Row) -> bool {
    let (workload, config) = (&plan.workloads[row.workload].name, &plan.configs[row.config].name);
    baselines(plan) != [row.config]
        && !run.settled.contains(&row)
        && !run.dropped.iter().any(|dropped| dropped.covers(workload, config))
}

/// One workload's main metric, if it has any trials yet.
struct Values<'a>(Option<(&'a Group<'a>, &'a Metric<'a>)>);

impl<'a> Values<'a> {
    fn of(groups: &'a [Group], workload: &str) -> Self {
        let main = |group: &'a Group<'a>| {
            Some((group, group.main_metrics().find(|metric| metric.workload == workload)?))
        };
        Self(groups.iter().find_map(main))
    }

    /// Returns the change with only the part of its error that more blocks shrink, and separately
    /// the part that they do not.
    fn change(&self, plan: &Plan, pair: [usize; 2]) -> Option<(Estimate, f64)> {
        let (group, metric) = self.0.filter(|_| pair[0] != pair[1])?;
        let trials =
            |config: usize| metric.by_config.get(&group.position(&plan.configs[config].name)?);
        let change = paired(&trials(pair[0])?.observations, &trials(pair[1])?.observations)?;
        let (whole, lasting) = (change.typical.estimate, change.lasting_error);
        let error = (whole.error.powi(2) - lasting.powi(2)).max(0.0).sqrt();
        Some((Estimate { error, ..whole }, lasting))
    }

    /// The half-width of the confidence interval to reach, on the logarithmic scale.
    fn target(&self, plan: &Plan) -> f64 {
        let bare = plan.configs.iter().position(|config| config.role == Some(Role::Bare));
        let total = bare.and_then(|bare| self.change(plan, [0, bare]));
        let total = total.map_or(0.0, |(total, _)| total.center.abs());
        plan.precision.map_or(FINEST.max(SHARE_OF_TOTAL * total), f64::ln_1p)
    }

    /// The factor by which the number of blocks must grow to reach `target`, or `None` if it is
    /// reached already or cannot be computed.
    fn growth(&self, plan: &Plan, pair: [usize; 2], mut target: f64) -> Option<f64> {
        let (change, lasting) = self.change(plan, pair)?;
        if plan.precision.is_none() {
            // A breakdown gives shares. A part of 90% is known to ±1% when the rest is to ±10%.
            let better = self.0?.1.better.unwrap_or(Better::Lower);
            target *= (-better.loss(change.center)).exp().max(1.0);
        }
        let growth = |df: f64| {
            let margin = |error| Estimate { error, df, ..change }.after_stopping().margin(0.05);
            // If the error that blocks do not shrink nearly fills the target, a long run would gain
            // next to nothing, so the room is kept at a minimum.
            let room = (target.powi(2) - margin(lasting)?.powi(2)).max(target.powi(2) / 4.0);
            Some(margin(change.error)?.powi(2) / room)
        };
        let at_first = growth(change.df).filter(|growth| *growth > 1.0)?;
        // More blocks also bring more degrees of freedom.
        Some(growth(change.df * at_first)?.max(1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{Config, On};
    use crate::record::{Check, ConfigCheck, Machine, Source, Trial};
    use crate::stats::simulate::Simulation;
    use crate::workload::{Measured, Series, Spec, SpecKind};

    /// A baseline and `parts` configurations, each with a boot of its own.
    fn plan(parts: usize, precision: Option<f64>) -> Plan {
        let (argv, metrics, options) = Default::default();
        let kind = SpecKind::Command { argv, metrics, options };
        let config = |index: usize| {
            let role = (index > 0).then(|| Role::Without(index.to_string().into()));
            let mut config = Config { name: index.to_string(), role, ..Config::default() };
            config.machine.boot.params.push(index.to_string());
            config
        };
        Plan {
            workloads: vec![Spec { name: "w".into(), kind, optional: false, copies: None }],
            configs: (0..=parts).map(config).collect(),
            on: On::parse("vm").unwrap(),
            stop: Stop::Budget { time: std::time::Duration::MAX, least: 1 },
            precision,
            ..Plan::default()
        }
    }

    /// Runs until every row has settled. Also gives the first forecast of the number of trials.
    fn simulated(plan: &Plan, mut value: impl FnMut(usize) -> f64) -> (Run, f64) {
        let check = |it: &Config| ConfigCheck {
            name: it.name.clone(),
            check: Check::Verified,
            reason: None,
        };
        let machine =
            Machine { name: "m".into(), source: Source::Measured, state: None, host: None };
        let configs = plan.configs.iter().map(check).collect();
        let (mut run, mut forecast) =
            (Run { configs, machines: vec![machine], ..Run::default() }, None);
        for block in 0.. {
            if is_review_due(plan, block) {
                let review = review(plan, &run, block);
                forecast.get_or_insert(run.trials.len() as f64 + review.trials_left);
                run.settled.extend(review.settled);
            }
            let finished = finished(plan, &run);
            if finished.len() == plan.configs.len() {
                break;
            }
            let is_due = |&config: &usize| !finished.contains(&Row { workload: 0, config });
            run.trials.extend((0..plan.configs.len()).filter(is_due).map(|config| Trial {
                workload: "w".into(),
                config: config.to_string(),
                block: Some(block),
                measured: Measured::of(vec![Series::single(
                    "t",
                    "s",
                    Better::Lower,
                    value(config),
                )]),
                ..Trial::default()
            }));
        }
        (run, forecast.unwrap())
    }

    /// Simulates `repeats` runs of one part. Returns the shares of runs whose plain and whose
    /// reported confidence interval holds the truth, and the widest margin that was reported.
    fn coverage(precision: Option<f64>, truth: f64, spread: f64, repeats: u32) -> [f64; 3] {
        let (plan, mut simulation) = (plan(1, precision), Simulation::new(2));
        let mut found = [0.0; 3];
        for _ in 0..repeats {
            let value = |config| (config as f64 * (truth + spread * simulation.normal())).exp();
            let run = simulated(&plan, value).0;
            let groups = series::by_machine(&[&run], &Options::default());
            let change = Values::of(&groups, "w").change(&plan, [0, 1]).unwrap().0;
            let margins = [change, change.after_stopping()].map(|it| it.margin(0.05).unwrap());
            for (share, margin) in found.iter_mut().zip(margins) {
                *share += f64::from((change.center - truth).abs() <= margin) / f64::from(repeats);
            }
            found[2] = found[2].max(margins[1]);
        }
        found
    }

    #[test]
    fn stopping_on_precision_keeps_the_coverage_and_reaches_the_precision() {
        let found = [0.004, 0.008, 0.012, 0.018].map(|it| coverage(Some(0.01), 0.0, it, 1000));
        println!("plain, reported and widest: {found:.4?}");
        assert!(
            found.iter().all(|[_, held, widest]| *held >= 0.945 && *widest < 0.01),
            "{found:?}"
        );
        assert!(found.iter().any(|[plain, ..]| *plain < 0.93), "{found:?}");
    }

    #[test]
    fn a_large_part_of_a_breakdown_keeps_its_coverage_though_it_stops_sooner() {
        let found = [0.02, 0.06].map(|spread| coverage(None, -2.0, spread, 1000));
        println!("plain, reported and widest: {found:.4?}");
        assert!(found.iter().all(|[_, held, _]| *held >= 0.945), "{found:?}");
    }

    #[test]
    fn boots_go_to_the_parts_in_doubt_and_to_the_baseline() {
        let (plan, mut simulation) = (plan(3, None), Simulation::new(1));
        let parts = [(1.0, 0.0), (1.0, 0.001), (0.05, 0.02), (1.0, 0.02)];
        let value = |it: usize| parts[it].0 * (parts[it].1 * simulation.normal()).exp();
        let run = simulated(&plan, value).0;
        let trials = |config| run.trials.iter().filter(|trial| trial.config == config).count();
        let [baseline, steady, large, noisy] = ["0", "1", "2", "3"].map(trials);
        assert!(steady == 5 && large == 5 && noisy > 40 && baseline == noisy, "{noisy} {large}");
    }

    #[test]
    fn the_first_forecast_is_typically_right() {
        let (plan, mut simulation) = (plan(1, Some(0.01)), Simulation::new(3));
        let ratio = |_| {
            let (run, forecast) = simulated(&plan, |_| (0.02 * simulation.normal()).exp());
            forecast / run.trials.len() as f64
        };
        let ratio = crate::stats::median(&Vec::from_iter((0..100).map(ratio)));
        assert!((0.65..1.35).contains(&ratio), "{ratio}");
    }
}
