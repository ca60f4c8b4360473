//! Histories whose steps are known.

use super::*;

/// `run` with configuration `a` alone, started so many days after 1 January.
pub fn dated(mut run: Run, day: usize) -> Run {
    run.trials.retain(|trial| trial.config == "a");
    let start = std::time::UNIX_EPOCH + std::time::Duration::from_secs(86_400 * day as u64);
    run.started = Some(humantime::format_rfc3339_seconds(start).to_string());
    Run { origin: format!("day-{}", day + 1), ..run }
}

/// One run a day from 1 January, at the given levels.
fn daily(workloads: usize, days: usize, mut level: impl FnMut(usize, usize) -> f64) -> Vec<Run> {
    let one = |day: usize| {
        let levels: Vec<f64> = (0..workloads).map(|workload| level(workload, day)).collect();
        dated(run(workloads, 1, |workload, _, _| levels[workload]), day)
    };
    (0..days).map(one).collect()
}

fn gated(runs: &[Run], limit: f64) -> GateResult {
    history(runs, &Options { fail_above: Some(limit), ..OPTIONS }).unwrap().gate.unwrap().result
}

#[test]
fn a_step_of_five_percent_in_one_percent_of_noise_is_found_on_its_day() {
    let mut simulation = Simulation::new(30);
    let found = |_: &_| {
        let level =
            |_, day| if day < 20 { 100.0 } else { 105.0 } * (1.0 + 0.01 * simulation.normal());
        let steps = history(&daily(1, 30, level), &OPTIONS).unwrap().steps;
        matches!(&steps[..], [step] if step.at == "1970-01-21T00:00:00Z" && (step.change - 0.05).abs() < 0.015)
    };
    let right = (0..400).filter(found).count();
    println!("the right day in {right} of 400");
    assert!(right >= 372, "{right} of 400");
}

#[test]
fn steady_runs_rarely_show_a_step_or_fail_the_gate() {
    type Noise = fn(&mut Simulation, f64) -> f64;
    let kinds: [(&str, Noise, usize); 3] = [
        ("normal", |it, _| 0.03 * it.normal(), 20),
        ("spikes", |it, _| 0.01 * it.normal() + if it.uniform() < 0.05 { 0.3 } else { 0.0 }, 20),
        ("correlated", |it, last| 0.3 * last + 0.02 * it.normal(), 20),
    ];
    let mut simulation = Simulation::new(31);
    for (name, noise, most) in kinds {
        let (mut stepped, mut failed) = (0, 0);
        for _ in 0..400 {
            let mut last = [0.0; 3];
            let runs = daily(3, 30, |workload, _| {
                last[workload] = noise(&mut simulation, last[workload]);
                last[workload].exp()
            });
            let found = history(&runs, &Options { fail_above: Some(0.05), ..OPTIONS }).unwrap();
            stepped += usize::from(!found.steps.is_empty());
            failed += usize::from(found.gate.unwrap().result == GateResult::Failed);
        }
        println!("{name}: a step in {stepped} of 400, the gate failed in {failed}");
        // A spike in the newest run is a slow run, and nothing can tell it from a regression yet.
        assert!(
            stepped <= most && (failed <= most || name == "spikes"),
            "{name}: {stepped}, {failed}"
        );
    }
}

#[test]
fn a_step_that_is_undone_is_two_and_one_bad_day_is_none() {
    let mut simulation = Simulation::new(32);
    let level = |day| match day {
        4 => 180.0,
        10..16 => 120.0,
        _ => 100.0,
    };
    let runs = daily(1, 30, |_, day| level(day) + simulation.normal());
    let found = history(&runs, &OPTIONS).unwrap();
    let steps: Vec<_> = found.steps.iter().map(|step| (&*step.file, step.verdict)).collect();
    assert_eq!(steps, [("day-11", Verdict::Slower), ("day-17", Verdict::Faster)]);
    assert_eq!(found.series[0].runs[4].level, None);
    assert_eq!(gated(&runs, 0.05), GateResult::Passed);
    for newest in [11, 12, 16] {
        assert_eq!(gated(&runs[..newest], 0.05), GateResult::Failed, "{newest}");
    }
    assert_eq!(gated(&runs[..2], 0.05), GateResult::Inconclusive);
}

#[test]
fn stalls_that_begin_on_a_day_are_a_step_in_the_mean() {
    let mut simulation = Simulation::new(33);
    let mut runs = daily(1, 20, |_, _| 100.0 + simulation.normal());
    for run in &mut runs[12..] {
        let samples = &mut run.trials[0].measured.metrics[0].samples;
        *samples = [vec![samples[0]; 7], vec![700.0]].concat();
    }
    let steps = history(&runs, &OPTIONS).unwrap().steps;
    assert!(matches!(&steps[..], [step] if step.stalls && step.file == "day-13"), "{steps:?}");
    assert_eq!(gated(&runs, 0.05), GateResult::Failed);
}

#[test]
fn machines_that_alternate_are_apart_and_a_new_name_each_day_is_one_series() {
    let mut simulation = Simulation::new(34);
    let mut runs = daily(1, 30, |_, day| [100.0, 150.0][day % 2] + simulation.normal());
    (0..).zip(&mut runs).for_each(|(day, run)| run.machines[0].name = format!("m{}", day % 2));
    let found = history(&runs, &OPTIONS).unwrap();
    assert_eq!((found.series.len(), found.steps.len()), (2, 0));
    assert_eq!(gated(&runs, 0.05), GateResult::Passed);
    (0..).zip(&mut runs).for_each(|(day, run)| run.machines[0].name = format!("runner-{day}"));
    assert_eq!(history(&runs, &OPTIONS).unwrap().series.len(), 1);
}

#[test]
fn a_workload_that_the_newest_run_lacks_fails_the_gate() {
    let mut simulation = Simulation::new(35);
    let mut runs = daily(2, 10, |_, _| 100.0 + 0.1 * simulation.normal());
    assert_eq!(gated(&runs, 0.05), GateResult::Passed);
    runs[9].trials.pop();
    assert_eq!(gated(&runs, 0.05), GateResult::Failed);
}

#[test]
fn figures_with_no_noise_or_of_zero_are_judged_too() {
    let mut flat = daily(1, 10, |_, day| if day < 2 { 100.0 } else { 150.0 });
    for series in flat.iter_mut().flat_map(|run| &mut run.trials[0].measured.metrics) {
        series.samples = vec![series.samples[0]; 10];
    }
    assert_eq!(gated(&flat, 0.05), GateResult::Failed);

    let mut stopped = daily(1, 10, |_, day| if day < 9 { 100.0 + (day % 2) as f64 } else { 0.0 });
    for series in stopped.iter_mut().flat_map(|run| &mut run.trials[0].measured.metrics) {
        series.better = Some(Better::Higher);
    }
    assert_eq!(gated(&stopped, 0.05), GateResult::Failed);
    assert_eq!(gated(&daily(1, 10, |_, _| 0.0), 0.05), GateResult::Passed);
    assert_eq!(gated(&daily(1, 10, |_, day| (day / 9) as f64), 0.05), GateResult::Inconclusive);
}
