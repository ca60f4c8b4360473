//! Whole analyses of simulated runs, whose truth is known.

mod gate;
mod gate_property;
mod history;
mod stalls;

use super::*;
use crate::plan::{Config, Plan};
use crate::record::{Check, ConfigCheck, Machine, Noise, Skip, Source, Trial};
use crate::state::State;
use crate::stats::simulate::Simulation;
use crate::workload::{Better, Measured, Series};

const OPTIONS: Options = Options {
    baselines: Vec::new(),
    better: None,
    threshold: 0.01,
    main: None,
    fail_above: None,
    route: None,
};

fn machine(name: &str, meltdown: &str) -> Machine {
    let mut state = State::from_pairs([("meltdown", meltdown)]);
    state.cpu.name = Some("Test CPU".into());
    Machine { name: name.into(), source: Source::Measured, state: Some(state), host: None }
}

/// Configurations `a` and `b`, with `value(workload, configuration, block)` for each trial.
fn run(workloads: usize, blocks: u32, mut value: impl FnMut(usize, usize, u32) -> f64) -> Run {
    let names = ["a", "b"].map(str::to_owned);
    let configs = names.clone().map(|name| Config { name, ..Config::default() }).into();
    let mut run = Run {
        plan: Some(Plan { configs, ..Plan::default() }),
        configs: names
            .clone()
            .map(|name| ConfigCheck { name, check: Check::Verified, reason: None })
            .into(),
        machines: vec![machine("m", "Mitigation: PTI")],
        complete: true,
        ..Run::default()
    };
    for block in 0..blocks {
        for workload in 0..workloads {
            // Each goes first in every other block.
            for config in [block as usize % 2, (block as usize + 1) % 2] {
                let series =
                    Series::single("time", "ns", Better::Lower, value(workload, config, block));
                run.trials.push(Trial {
                    workload: format!("w{workload}"),
                    config: names[config].clone(),
                    block: Some(block),
                    at: Some(run.trials.len() as f64 + 1.0),
                    measured: Measured::of(vec![series]),
                    ..Trial::default()
                });
            }
        }
    }
    run
}

fn simulated(simulation: &mut Simulation, workloads: usize, blocks: u32, change: f64) -> Run {
    run(workloads, blocks, |_, config, _| simulation.trial(100.0 * (1.0 + change * config as f64)))
}

fn analysed(run: Run) -> Report {
    report(&[run], &OPTIONS).unwrap()
}

fn is_claim(row: &Comparison) -> bool {
    row.verdict.is_change()
}

fn warns(report: &Report, text: &str) -> bool {
    report.warnings.iter().any(|warning| warning.to_string().contains(text))
}

#[test]
fn a_suite_of_controls_rarely_has_any_false_row() {
    let mut simulation = Simulation::new(1);
    let wrong = (0..300)
        .filter(|_| {
            analysed(simulated(&mut simulation, 12, 20, 0.0)).comparisons.iter().any(is_claim)
        })
        .count();
    assert!(wrong <= 15, "{wrong} of 300");
}

#[test]
fn each_verdict_is_reached() {
    let mut simulation = Simulation::new(2);
    let mut verdict = |blocks, change| {
        analysed(simulated(&mut simulation, 1, blocks, change)).comparisons[0].verdict
    };
    assert_eq!(verdict(30, 0.2), Verdict::Slower);
    assert_eq!(verdict(30, -0.2), Verdict::Faster);
    assert_eq!(verdict(600, 0.004), Verdict::Negligible);
    assert_eq!(verdict(4, 0.0), Verdict::Inconclusive);
}

#[test]
fn a_rate_that_falls_is_slower() {
    let mut run = run(2, 20, |workload, config, block| {
        f64::from(1000 + block) * [[1.0, 0.9], [1.0, 0.7]][workload][config]
    });
    for series in run.trials.iter_mut().flat_map(|trial| &mut trial.measured.metrics) {
        (series.name, series.better) = ("rate".into(), Some(Better::Higher));
    }
    let report = analysed(run);
    assert_eq!(report.comparisons[0].verdict, Verdict::Slower);
    assert!((report.comparisons[1].change + 0.3).abs() < 1e-9);
}

#[test]
fn the_change_is_the_ratio_of_the_values_shown() {
    let with_a_zero = run(1, 25, |_, config, block| f64::from(block) + config as f64);
    for run in [simulated(&mut Simulation::new(4), 1, 25, 0.1), with_a_zero] {
        let report = analysed(run);
        let [a, b] = &report.measurements[..] else { panic!() };
        assert!((b.value / a.value - 1.0 - report.comparisons[0].change).abs() < 1e-9);
        assert_eq!((a.trials, b.trials), (25, 25));
    }
}

#[test]
fn many_samples_of_one_trial_give_no_interval() {
    let mut run = run(1, 1, |_, _, _| 0.0);
    for (trial, level) in run.trials.iter_mut().zip([100.0, 200.0]) {
        trial.measured.metrics[0].samples = (0..10_000).map(|n| level + f64::from(n % 3)).collect();
    }
    let row = analysed(run).comparisons.remove(0);
    assert_eq!((row.interval, row.verdict), (None, Verdict::Inconclusive));
}

#[test]
fn the_time_that_is_suggested_tends_to_settle_the_row() {
    let mut simulation = Simulation::new(5);
    let (mut asked, mut settled) = (0, 0);
    while asked < 100 {
        let Some(more) =
            analysed(simulated(&mut simulation, 1, 12, 0.015)).comparisons[0].more_seconds
        else {
            continue;
        };
        let blocks = 12 + (more / 2.0) as u32;
        asked += 1;
        settled += usize::from(
            analysed(simulated(&mut simulation, 1, blocks, 0.015)).comparisons[0].verdict
                != Verdict::Inconclusive,
        );
    }
    assert!(settled >= 60, "{settled} of 100");
}

#[test]
fn a_switch_that_failed_has_no_figures_and_no_stand_in_baseline() {
    for faulty in 0..2 {
        let mut run = simulated(&mut Simulation::new(6), 1, 10, 0.0);
        run.configs[faulty].check = Check::Mismatch;
        let report = analysed(run);
        assert!(report.comparisons.is_empty());
        assert_eq!(report.measurements.len(), 1);
    }
}

#[test]
fn each_disturbance_gets_its_warning_and_a_clean_run_none() {
    let jitter = |block: u32| 1.0 + f64::from(block % 5) / 1000.0;
    assert!(analysed(run(1, 30, |_, _, block| 100.0 * jitter(block))).warnings.is_empty());
    assert!(warns(&analysed(run(1, 30, |_, _, block| 100.0 + f64::from(block))), "drifted"));
    let stalls = |_: usize, config, block: u32| {
        if config == 1 && block.is_multiple_of(8) { 900.0 } else { 100.0 * jitter(block) }
    };
    assert!(warns(&analysed(run(1, 30, stalls)), "mean and the typical trial disagree"));
    let noise = |_, _, block| stalls(0, 1, block);
    assert!(warns(&analysed(run(1, 30, noise)), "mean and the median disagree"));
    for (steal, foreign, text) in [(1.0, 0.0, "steal time"), (0.0, 5.0, "was busy")] {
        let mut run = run(1, 5, |_, _, _| 1.0);
        run.trials[0].noise = Some(Noise { total: 10.0, steal, foreign });
        assert!(warns(&analysed(run), text));
    }
}

#[test]
fn a_baseline_of_zero_gives_a_warning_and_no_number() {
    let report = analysed(run(1, 5, |_, config, _| config as f64));
    assert!(report.comparisons.is_empty() && warns(&report, "not clearly above zero"));
    assert!(report.measurements.iter().all(|measurement| measurement.value.is_finite()));
}

#[test]
fn machines_are_the_trials_unlike_ones_stay_apart_and_the_odd_one_is_named() {
    let mut simulation = Simulation::new(7);
    let mut on = |name: &str, meltdown, change| Run {
        machines: vec![machine(name, meltdown)],
        ..simulated(&mut simulation, 1, 40, change)
    };
    let mut runs: Vec<Run> =
        (0..9).map(|n| on(&format!("db{n}"), "Mitigation: PTI", 0.2)).collect();
    runs.extend([on("odd", "Mitigation: PTI", 1.5), on("unpatched", "Vulnerable", 0.0)]);
    runs.push(runs[0].clone());
    let report = report(&runs, &OPTIONS).unwrap();
    let [fleet, alone] = &report.comparisons[..] else { panic!("{:?}", report.comparisons) };
    assert!((fleet.change - 0.2).abs() < 0.02 && alone.machine == "unpatched");
    assert_eq!((report.measurements[0].trials, report.measurements[2].trials), (10, 40));
    assert!(report.fleets[0].outliers["odd"].to_string().contains("ratio of b to a"));
    assert!(warns(&report, "counted once"));
}

#[test]
fn emulated_figures_are_pooled_with_no_others() {
    let mut runs = [1, 2].map(|seed| simulated(&mut Simulation::new(seed), 1, 10, 0.5));
    runs[1].machines[0].source = Source::Emulated;
    let sources: Vec<_> =
        report(&runs, &OPTIONS).unwrap().comparisons.iter().map(|row| row.source).collect();
    assert_eq!(sources, [Source::Measured, Source::Emulated]);
    let sides = runs
        .into_iter()
        .zip(["real", "guest"])
        .map(|(run, name)| Side { name: name.into(), runs: vec![run] });
    assert!(compare(sides.collect(), &OPTIONS).unwrap().comparisons.is_empty());
}

/// Runs that are each very precise, on a machine whose speed moves by `drift` between them.
fn sides(simulation: &mut Simulation, runs_a_side: usize, drift: f64, factor: f64) -> Vec<Side> {
    let mut side = |name: &str, level: f64| {
        let one = |_| {
            let level = level * (drift * simulation.normal()).exp();
            run(1, 30, |_, _, _| level * (1.0 + 0.002 * simulation.normal()))
        };
        Side { name: name.into(), runs: (0..runs_a_side).map(one).collect() }
    };
    vec![side("before", 100.0), side("after", 100.0 * factor)]
}

#[test]
fn compare_says_how_many_runs_would_do_and_that_many_do() {
    let mut simulation = Simulation::new(3);
    let mut compared = |runs| compare(sides(&mut simulation, runs, 0.03, 1.0), &OPTIONS).unwrap();
    let advice = compared(1)
        .warnings
        .iter()
        .map(Warning::to_string)
        .find(|it| it.contains("would narrow"))
        .unwrap();
    assert!(advice.contains("6 runs a side would narrow that to ±5%, and 24 to ±2%"), "{advice}");
    for (runs, goal) in [(6, 0.05), (24, 0.02)] {
        let margin = |_| compared(runs).comparisons[0].estimate().margin(0.05).unwrap();
        let typical = crate::stats::median(&Vec::from_iter((0..40).map(margin)));
        assert!((0.7 * goal..goal).contains(&typical), "{typical} from {runs} runs");
    }
}

#[test]
fn a_row_that_stopped_on_its_precision_is_widened_and_one_that_missed_it_is_named() {
    let mut run = simulated(&mut Simulation::new(5), 1, 12, 0.0);
    let (argv, metrics, options) = Default::default();
    let kind = crate::workload::SpecKind::Command { argv, metrics, options };
    let plan = run.plan.as_mut().unwrap();
    plan.workloads.push(crate::workload::Spec {
        name: "w0".into(),
        kind,
        optional: false,
        copies: None,
    });
    plan.precision = Some(0.001);
    let cut_short = analysed(run.clone());
    assert!(warns(&cut_short, "Not known to ±0.1%: w0 under b") && warns(&cut_short, "--budget"));
    run.settled.insert(crate::record::Row { workload: 0, config: 1 });
    let [plain, settled] = [cut_short, analysed(run)].map(|it| it.comparisons[0].estimate());
    assert_eq!(settled, plain.after_stopping());
}

#[test]
fn compare_does_not_take_drift_for_a_change_and_finds_a_doubling() {
    let mut simulation = Simulation::new(8);
    for (runs, drift) in [(1, 0.03), (2, 0.03), (4, 0.1)] {
        let mut claims = |factor| {
            (0..200)
                .filter(|_| {
                    is_claim(
                        &compare(sides(&mut simulation, runs, drift, factor), &OPTIONS)
                            .unwrap()
                            .comparisons[0],
                    )
                })
                .count()
        };
        let (wrong, found) = (claims(1.0), claims(2.0));
        assert!(
            wrong <= 14 && found >= 198,
            "{wrong} false and {found} found of 200, with {runs} a side"
        );
    }
}

#[test]
fn compare_names_the_state_and_widens_with_the_placebo() {
    let mut sides = sides(&mut Simulation::new(9), 1, 0.0, 1.3);
    sides[1].runs[0].machines[0] = machine("m", "Vulnerable");
    for run in sides.iter_mut().map(|side| &mut side.runs[0]) {
        let placebo: Vec<Trial> = run
            .trials
            .iter()
            .map(|trial| Trial { workload: "placebo".into(), ..trial.clone() })
            .collect();
        run.trials.extend(placebo);
    }
    let report = compare(sides, &OPTIONS).unwrap();
    assert!(
        report.states[0].rows.iter().any(|row| row.item == "meltdown" && row.differs)
            && warns(&report, "only one run a side")
            && warns(&report, "placebo")
    );
    assert_eq!(report.comparisons[0].verdict, Verdict::Inconclusive, "the placebo moved as much");
}

#[test]
fn a_run_that_a_neighbour_slowed_for_most_of_its_time_is_no_change() {
    let jitter = |block: u32| 1.0 + f64::from(block % 5) / 1000.0;
    let crowded =
        run(1, 40, |_, _, block| jitter(block) * if block % 10 == 3 { 100.0 } else { 140.0 });
    let runs = [run(1, 40, |_, _, block| jitter(block) * 100.0), crowded];
    let sides = runs
        .into_iter()
        .zip(["a", "b"])
        .map(|(run, name)| Side { name: name.into(), runs: vec![run] });
    assert_eq!(
        compare(sides.collect(), &OPTIONS).unwrap().comparisons[0].verdict,
        Verdict::Inconclusive
    );
}
