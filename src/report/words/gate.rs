//! The sentences for a gate's result and its reasons.

use std::fmt::{self, Display, Formatter};

use super::change;
use crate::analysis::{Comparison, CostChange, Gate, GateResult, Reason};
use crate::base::number::percent;
use crate::base::text::counted;
use crate::report::document::{Banner, Note};

pub fn banner(gate: &Gate) -> Banner {
    let (is_good, result) = match gate.result {
        GateResult::Passed => (Some(true), "passed"),
        GateResult::Failed => (Some(false), "failed"),
        GateResult::Inconclusive => (None, "could not tell"),
    };
    let lists = [
        ("Crossed the limit", &gate.crossed),
        ("Missing", &gate.missing),
        ("Undecided", &gate.undecided),
    ];
    let notes = |(kind, list): (_, &Vec<Reason>)| {
        Vec::from_iter(list.iter().map(|reason| Note::new(kind, reason.to_string())))
    };
    let headline = format!("The gate at {}% {result}.", (gate.limit * 1e8).round() / 1e6);
    Banner { is_good, headline, reasons: lists.map(notes).concat() }
}

fn compared(row: &Comparison) -> String {
    let Comparison { workload, config, baseline, machine, .. } = row;
    let on = if machine.is_empty() { "" } else { " on the machine " };
    // Commands that are compared with each other are the configurations of one workload.
    let of = if workload == "command" { String::new() } else { format!("{workload} with ") };
    format!("{of}{config} against {baseline}{on}{machine}: {}", change(row))
}

impl Display for Reason {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(&match self {
            Self::Worse(row) => compared(row),
            Self::MayBeWorse(row) => format!(
                "{}. With the outliers included, the change is {}. More trials are needed to rule \
                 out a change above the limit.",
                compared(row),
                percent(row.mean_change)
            ),
            Self::NotYetSure(row) => format!(
                "{}. That is within the limit, but it rests on too few trials, because a pass must \
                 rule out twice the limit with 99.9% confidence. Run more trials.",
                compared(row)
            ),
            Self::SingleTrial(row) => format!(
                "{}. One trial cannot tell a change from noise: run 5 blocks or more.",
                compared(row)
            ),
            Self::CostRose(cost) | Self::CostMayHaveRisen(cost) => {
                let CostChange { workload, of, over, baseline, config, .. } = &**cost;
                let (before, after) = (percent(cost.before), percent(cost.after));
                format!("{of} costs {workload} {after} over {over} in {config}, and {before} in {baseline}.")
            }
            Self::Failed { name, file } => format!("{name} failed in {file}."),
            Self::NothingMeasured { file } => format!("The run in {file} measured nothing."),
            Self::Unfinished { file } => format!("The run in {file} did not finish."),
            Self::NothingCompared => "There is no comparison to judge, which is not a pass.".into(),
            Self::Lacks { side, workload, metric }
            | Self::NotInTable { config: side, workload, metric } => {
                format!("{side} has no {metric} for {workload}.")
            }
            Self::LacksConfig { side, config } => format!("{side} lacks the configuration {config}."),
            Self::UnknownDirection { workload, metric } => format!(
                "It is unknown whether a higher or a lower {metric} is better for {workload}. Say \
                 which with `--better higher` or `--better lower`."
            ),
            Self::NoRatio { config, workload, metric } => {
                format!("The {metric} of {workload} with {config} has no ratio to its baseline's.")
            }
            Self::TooFewRuns { workload, metric, earlier, needed } => format!(
                "The {metric} of {workload} needs {} to compare with, and has {earlier}.",
                counted(*needed, "earlier run")
            ),
            Self::LoneFirstRun { file, workload, metric } => format!(
                "The {metric} of {workload} was much better in {file}, at the start of the \
                 history, and no other run confirms that. If it was an outlier, leave that file out."
            ),
        })
    }
}
