//! Ratios between runs that were not interleaved, where the machine's drift is part of the error.

use super::contrast::{by_unit, values};
use super::gather::{Cell, Observation};
use super::population::{Population, Unit};
use crate::stats::{Estimate, Ratio, typical};

pub const METHOD: &str = "The sides were not interleaved, so each run counts as one trial. With three or more runs a \
    side, the 95% interval comes from the spread between runs. With fewer, it allows for drift: the largest of 3% a \
    run, the wander within each run, the change in the placebo, and the spread between runs. Verdicts are corrected \
    for the number of rows (Holm).";

/// The standard deviation between identical runs that is always allowed for. Back-to-back runs on
/// a shared virtual machine differ by about this much, and one run a side cannot show less.
const LEAST_DRIFT: f64 = 0.03;
/// How far that allowance is trusted, as degrees of freedom.
const ALLOWANCE_FREEDOM: f64 = 20.0;
const ENOUGH_RUNS: usize = 3;

/// The standard deviation of one run that the placebo shows, which no mitigation moves.
pub fn placebo_drift(population: &Population) -> f64 {
    let rows = population.rows.sorted();
    let placebo = rows.iter().find(|row| row.workload == "placebo" && population.unit == Unit::Run);
    let runs = placebo
        .iter()
        .flat_map(|row| row.cells.values())
        .flat_map(|cell| by_unit(population, cell).into_values());
    deviation(&runs.map(|run| typical(&values(&run)).ln()).collect::<Vec<_>>())
}

fn deviation(values: &[f64]) -> f64 {
    Some(Estimate::untrimmed(values).error * (values.len() as f64).sqrt())
        .filter(|found| found.is_finite())
        .unwrap_or(0.0)
}

/// How far the level moved between the quarters of a run.
fn wander(run: &[Observation]) -> f64 {
    if run.len() < 16 {
        return 0.0;
    }
    deviation(
        &run.chunks(run.len().div_ceil(4))
            .map(|quarter| typical(&values(quarter)).ln())
            .collect::<Vec<_>>(),
    )
}

pub fn ratio(population: &Population, base: &Cell, cell: &Cell, placebo: f64) -> Option<Ratio> {
    let runs = [base, cell].map(|cell| by_unit(population, cell).into_values().collect::<Vec<_>>());
    let levels = runs
        .each_ref()
        .map(|runs| runs.iter().map(|run| typical(&values(run))).collect::<Vec<_>>());
    let between = Ratio::unpaired(&levels[0], &levels[1])?;
    if levels.iter().all(|levels| levels.len() >= ENOUGH_RUNS) {
        return Some(between);
    }
    let within = Ratio::unpaired(&base.values(), &cell.values())?;
    let spreads = levels
        .iter()
        .map(|levels| deviation(&levels.iter().map(|level| level.ln()).collect::<Vec<_>>()));
    let drift = runs
        .iter()
        .flatten()
        .map(|run| wander(run))
        .chain(spreads)
        .fold(LEAST_DRIFT.max(placebo), f64::max);
    let shares: f64 = levels.iter().map(|levels| 1.0 / levels.len() as f64).sum();
    let allowance =
        Estimate { center: 0.0, error: drift * shares.sqrt(), freedom: ALLOWANCE_FREEDOM };
    let center =
        if between.logarithmic == within.logarithmic { between } else { within }.estimate.center;
    Some(Ratio { estimate: Estimate { center, ..within.estimate }.minus(allowance), ..within })
}

pub fn warnings(population: &Population) -> Vec<String> {
    let runs_of = |side| population.members.iter().filter(|member| member.side == side).count();
    let counts: Vec<usize> = (0..population.configs.len()).map(runs_of).collect();
    let mut warnings = Vec::new();
    if counts.iter().any(|&count| count < ENOUGH_RUNS) {
        let how_many = match counts.iter().position(|&count| count == 1) {
            Some(_) if counts.iter().all(|&count| count == 1) => {
                "There is only one run a side".to_owned()
            }
            Some(side) => format!("There is only one run of {}", population.configs[side]),
            None => "There are only two runs on a side".to_owned(),
        };
        warnings.push(format!(
            "{how_many}, and the sides were not interleaved: the intervals rest on an allowance for drift, and a \
             larger drift would pass for a change. Three or more runs a side measure it."
        ));
    }
    match placebo_drift(population) {
        drift if drift > LEAST_DRIFT => warnings.push(format!(
            "The placebo, which no mitigation moves, varies by {:.0}% between the runs: the machine's own speed has changed.",
            drift * 100.0
        )),
        0.0 if !warnings.is_empty() && population.members.iter().all(|member| member.run.plan.is_some()) => {
            warnings.push("Add the workload `placebo` to the runs on both sides, as a gauge of that drift.".to_owned());
        }
        _ => {}
    }
    if population.is_mixed() {
        warnings.push("Measured, emulated and imported figures are never pooled or set against each other, so such rows have no change.".to_owned());
    }
    warnings
}
