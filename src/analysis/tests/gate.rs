//! `--fail-above` on simulated runs.

use super::*;

fn gated(limit: f64) -> Options {
    Options { fail_above: Some(limit), ..OPTIONS }
}

/// A run on a machine whose speed differs by `drift` from run to run, and in which `b` costs `cost`.
fn one_run(random: &mut Simulation, workloads: usize, drift: f64, level: f64, cost: f64) -> Run {
    let mut draw = |spread: f64| (spread * random.normal()).exp();
    let levels: Vec<[f64; 2]> = (0..workloads)
        .map(|_| (level * draw(drift), draw(0.005)))
        .map(|(it, own)| [it, it * own * (1.0 + cost)])
        .collect();
    run(workloads, 10, |workload, config, _| levels[workload][config] * draw(0.005))
}

fn compared(old: Vec<Run>, new: Vec<Run>, limit: f64) -> Report {
    let sides = [("old", old), ("new", new)].map(|(name, runs)| Side { name: name.into(), runs });
    compare(sides.into(), &gated(limit)).unwrap()
}

fn result(report: &Report) -> GateResult {
    report.gate.as_ref().unwrap().result
}

#[test]
fn identical_runs_trip_it_at_most_one_time_in_twenty() {
    let mut random = Simulation::new(1);
    // A limit of zero is the hardest case: any clear slowdown trips it.
    for (old, new, workloads, drift) in
        [(1, 1, 1, 0.03), (1, 1, 4, 0.03), (3, 3, 2, 0.1), (20, 1, 1, 0.05)]
    {
        let trips = |_: &usize| {
            let [old, new] = [old, new].map(|count| {
                (0..count).map(|_| one_run(&mut random, workloads, drift, 100.0, 0.1)).collect()
            });
            result(&compared(old, new, 0.0)) == GateResult::Failed
        };
        let tripped = (0..400).filter(trips).count();
        println!("{old} against {new} runs of {workloads} workloads: {tripped} of 400");
        assert!(tripped <= 20, "{tripped} of 400, with {old} against {new} runs");
    }
    let trips = |_: &usize| {
        let report = report(&[simulated(&mut random, 6, 12, 0.0)], &gated(0.0)).unwrap();
        result(&report) == GateResult::Failed
    };
    let tripped = (0..400).filter(trips).count();
    println!("within a run: {tripped} of 400");
    assert!(tripped <= 20, "{tripped} of 400 within a run");
}

#[test]
fn one_new_run_is_judged_against_the_spread_of_the_old_ones() {
    let mut random = Simulation::new(2);
    for (drift, level, expected) in [
        (0.005, 107.0, GateResult::Failed),
        (0.005, 100.0, GateResult::Passed),
        (0.08, 107.0, GateResult::Inconclusive),
    ] {
        let old = (0..20).map(|_| one_run(&mut random, 1, drift, 100.0, 0.0)).collect();
        let new = vec![one_run(&mut random, 1, 0.0, level, 0.0)];
        assert_eq!(result(&compared(old, new, 0.05)), expected, "{level} with a drift of {drift}");
    }
}

#[test]
fn a_cost_that_trebled_trips_it_though_drift_could_explain_the_values() {
    let mut random = Simulation::new(3);
    let mut one = |level, cost| vec![one_run(&mut random, 1, 0.0, level, cost)];
    let report = compared(one(100.0, 0.04), one(100.0, 0.12), 0.05);
    let [cost] = &report.costs[..] else { panic!("{:?}", report.costs) };
    assert!((cost.before - 0.04).abs() < 0.015 && (cost.after - 0.12).abs() < 0.015, "{cost:?}");
    assert_eq!((&*cost.of, &*cost.over, cost.verdict), ("b", "a", Verdict::Slower));
    assert!(report.comparisons.iter().all(|row| row.verdict == Verdict::Inconclusive));
    assert_eq!(result(&report), GateResult::Failed);

    // Here `b` removes a mitigation, so the cost is the baseline's.
    let report = compared(one(104.0, 100.0 / 104.0 - 1.0), one(112.0, 100.0 / 112.0 - 1.0), 0.05);
    assert_eq!((&*report.costs[0].of, result(&report)), ("a", GateResult::Failed));

    // The cost rises here too, but only because the baseline became faster.
    let report = compared(one(100.0, 0.04), one(90.0, 104.0 / 90.0 - 1.0), 0.05);
    assert!(report.costs[0].verdict == Verdict::Slower && result(&report) != GateResult::Failed);
}

#[test]
fn configurations_are_matched_by_name_and_not_by_position() {
    let mut random = Simulation::new(4);
    let [old, mut new] = [(); 2].map(|()| one_run(&mut random, 1, 0.0, 100.0, 1.0));
    new.configs.reverse();
    let report = compared(vec![old], vec![new], 0.5);
    let names: Vec<&str> = report.comparisons.iter().map(|row| &*row.workload).collect();
    assert_eq!(names, ["w0", "w0 under b"]);
    assert_eq!(result(&report), GateResult::Passed);
}

#[test]
fn a_gain_that_rests_on_few_noisy_trials_is_undecided_and_says_why() {
    let noise = [0.35_f64, -0.35, 0.0, 0.18, -0.18];
    let value = |_, config: usize, block: u32| [100.0, 50.0 * noise[block as usize].exp()][config];
    let gate = report(&[run(1, 5, value)], &gated(0.05)).unwrap().gate.unwrap();
    assert_eq!(gate.result, GateResult::Inconclusive);
    let reason = gate.undecided[0].to_string();
    assert!(reason.contains("within the limit, but it rests on too few trials"), "{reason}");
}
