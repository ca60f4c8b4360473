//! Throws seeded steps, ramps, outliers, gaps and broken runs at the gate, by each way to it.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use super::history::dated;
use super::*;

const CASES: u32 = 600;

#[derive(Debug, Clone, Copy)]
enum Way {
    Run,
    Compare,
    History,
}

/// What is wrong with the newest run.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Damage {
    MeasuredNothing,
    CutShort,
    Failed,
}

#[derive(Debug, Clone)]
struct Case {
    seed: u64,
    way: Way,
    better: Better,
    limit: f64,
    /// The standard deviation of a trial and of a run, as a share of the limit.
    noise: f64,
    blocks: u32,
    runs: usize,
    /// Where in a history the regression begins, from 0 to 1, and whether it then grows steadily.
    start: f64,
    is_ramp: bool,
    /// Where an outlier lies among the earlier runs or the blocks, from 0 to 1, and its factor.
    outlier: Option<(f64, f64)>,
    /// Where an earlier run measured nothing, or a block lacks a trial.
    gap: Option<f64>,
    damage: Option<Damage>,
}

fn cases() -> impl Strategy<Value = Case> {
    use prop::option::weighted;
    use prop::sample::select;
    let kind = (
        any::<u64>(),
        select(&[Way::Run, Way::Compare, Way::History, Way::History][..]),
        select(&[Better::Lower, Better::Higher][..]),
        select(&[0.02, 0.05, 0.1, 0.2][..]),
    );
    let size = (0.02..0.8, 1..12_u32, 4..30_usize);
    let shape = (0.0..1.0, any::<bool>());
    let faults = (
        weighted(0.4, (0.0..1.0, select(&[0.5, 0.8, 1.3, 3.0][..]))),
        weighted(0.3, 0.0..1.0),
        weighted(0.15, select(&[Damage::MeasuredNothing, Damage::CutShort, Damage::Failed][..])),
    );
    (kind, size, shape, faults).prop_map(|(kind, size, (start, is_ramp), faults)| {
        let ((seed, way, better, limit), (noise, blocks, runs)) = (kind, size);
        let (outlier, gap, damage) = faults;
        Case { seed, way, better, limit, noise, blocks, runs, start, is_ramp, outlier, gap, damage }
    })
}

impl Case {
    /// The gate's result when the newest run, or the configuration `b`, is truly worse by `loss`.
    fn result(&self, loss: f64) -> GateResult {
        let options = Options { fail_above: Some(self.limit), ..OPTIONS };
        let mut runs = self.runs(1.0 + self.better.loss(loss));
        let newest = runs.last_mut().unwrap();
        match self.damage {
            Some(Damage::MeasuredNothing) => newest.trials.clear(),
            Some(Damage::CutShort) => newest.trials.truncate(newest.trials.len().div_ceil(2)),
            Some(Damage::Failed) => {
                newest.failures.push(Skip { name: "w0".into(), reason: "".into() })
            }
            None => {}
        }
        newest.complete = self.damage.is_none();
        let gate = match self.way {
            Way::Run => report(&runs, &options).unwrap().gate,
            Way::History => history(&runs, &options).unwrap().gate,
            Way::Compare => {
                let new = Side { name: "new".into(), runs: runs.split_off(runs.len() - 1) };
                compare(vec![Side { name: "old".into(), runs }, new], &options).unwrap().gate
            }
        };
        gate.unwrap().result
    }

    fn runs(&self, factor: f64) -> Vec<Run> {
        let mut random = Simulation::new(self.seed);
        let mut noise = || (self.noise * self.limit * random.normal()).exp();
        let is_at =
            |place: f64, index: usize, count: usize| (place * count as f64) as usize == index;
        let outlier = |index, count| {
            self.outlier.filter(|it| is_at(it.0, index, count)).map_or(1.0, |it| it.1)
        };
        let is_gap = |index, count| self.gap.is_some_and(|place| is_at(place, index, count));
        let blocks = self.blocks as usize;
        let mut runs = Vec::new();
        if let Way::Run = self.way {
            let of_b = |block: u32| factor * outlier(block as usize, blocks);
            let mut run =
                run(1, self.blocks, |_, config, block| noise() * [1.0, of_b(block)][config]);
            run.trials.retain(|it| {
                it.config == "a" || blocks == 1 || !is_gap(it.block.unwrap() as usize, blocks)
            });
            runs.push(run);
        } else {
            let last = self.runs - 1;
            // Even after a gap and an outlier, some run shows what the level was before.
            let first_bad = match self.way {
                Way::History => 3 + (self.start * (last - 2) as f64) as usize,
                _ => last,
            };
            for day in 0..=last {
                let grown =
                    (day + 1).saturating_sub(first_bad) as f64 / (last + 1 - first_bad) as f64;
                let share = if self.is_ramp { grown } else { grown.ceil() };
                let level = factor.powf(share) * outlier(day, last) * noise();
                let mut run = dated(run(1, self.blocks, |_, _, _| level * noise()), day);
                run.trials.retain(|_| !is_gap(day, last));
                runs.push(run);
            }
        }
        let trials = runs.iter_mut().flat_map(|run| &mut run.trials);
        trials.for_each(|trial| trial.measured.metrics[0].better = Some(self.better));
        runs
    }
}

/// How often the gate passed, failed and could not tell. `check` sees each result.
fn tally(
    cases: impl Strategy<Value = Case>,
    loss: fn(&Case) -> f64,
    check: fn(&Case, GateResult) -> bool,
) -> [u32; 3] {
    let counts: [Cell<u32>; 3] = Default::default();
    let mut runner = TestRunner::new(crate::base::testing::seeded(CASES));
    let outcome = runner.run(&cases, |case| {
        let result = case.result(loss(&case));
        counts[result as usize].update(|count| count + 1);
        prop_assert!(check(&case, result), "the gate's result is {result:?}");
        Ok(())
    });
    outcome.unwrap();
    let counts = counts.map(Cell::into_inner);
    println!("passed, failed and could not tell: {counts:?}");
    counts
}

#[test]
fn a_regression_of_twice_the_limit_never_passes() {
    let [_, failed, _] =
        tally(cases(), |case| 2.0 * case.limit, |_, result| result != GateResult::Passed);
    assert!(failed > CASES / 2, "a gate that can never tell is of no use: {failed}");
}

#[test]
fn identical_runs_fail_at_most_one_time_in_twenty() {
    let whole = cases().prop_map(|case| Case { damage: None, ..case });
    let [passed, failed, _] = tally(whole, |_| 0.0, |_, _| true);
    assert!(failed <= CASES / 20, "{failed} of {CASES}");
    assert!(passed > CASES / 4, "a gate that never passes is of no use: {passed}");
}

#[test]
fn a_broken_run_never_passes_however_good_its_figures() {
    let broken = cases().prop_map(|case| {
        let damage =
            [Damage::MeasuredNothing, Damage::CutShort, Damage::Failed][case.seed as usize % 3];
        Case { damage: Some(damage), runs: case.runs.min(6), ..case }
    });
    tally(
        broken,
        |_| 0.0,
        |case, result| match case.damage {
            Some(Damage::CutShort) => result != GateResult::Passed,
            _ => result == GateResult::Failed,
        },
    );
}
