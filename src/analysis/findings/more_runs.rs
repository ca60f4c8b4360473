//! How many runs a side would make a `compare` precise, and the commands that take them.

use std::path::Path;

use super::next::rewritten;
use crate::analysis::series::Group;
use crate::analysis::{Options, Report, Suggestion, Verdict, Warning};
use crate::base::text::counted;
use crate::record::Run;
use crate::stats::{Estimate, median};

/// The half-widths that are worth naming.
const GOALS: [f64; 6] = [0.2, 0.1, 0.05, 0.02, 0.01, 0.005];
const MOST_RUNS: usize = 1000;

/// Says so if a main row is inconclusive. `group` holds the sides.
pub fn add_to(report: &mut Report, group: &Group, options: &Options) {
    let count = |name: &str| {
        group.members.iter().filter(|member| member.side == group.position(name)).count()
    };
    let (mut margins, mut spreads) = (Vec::new(), Vec::new());
    for row in report.comparisons.iter().filter(|it| it.main && it.verdict == Verdict::Inconclusive)
    {
        let Some(margin) = row.estimate().margin(0.05) else { continue };
        let weight: f64 =
            [&row.baseline, &row.config].map(|it| 1.0 / count(it) as f64).iter().sum();
        margins.push(margin);
        spreads.push(row.estimate().error / weight.sqrt());
    }
    let (margin, spread) = (median(&margins), median(&spreads));
    let fewest = group.configs.iter().map(|name| count(name)).min().unwrap_or(0);
    let limit = options.fail_above.filter(|limit| *limit < margin);
    let finer = GOALS.into_iter().filter(|goal| *goal < 0.75 * limit.unwrap_or(margin));
    let with_runs = |goal| Some((goal, runs_needed(spread, goal, fewest + 1)?));
    let mut goals = limit.into_iter().chain(finer).map_while(with_runs);
    let Some((goal, runs)) = goals.next() else { return };
    let further = goals.next().filter(|(_, more)| *more > runs);
    let goals = [(goal, runs)].into_iter().chain(further).collect();
    report.warnings.push(Warning::MoreRuns { margin, goals });
    let sides = group.configs.iter().zip(&group.sides);
    report.next.extend(sides.filter_map(|(name, has)| suggestion(name, has, runs)));
}

/// The fewest runs a side, from `least` up, that give ±`goal` if runs differ by `spread`.
fn runs_needed(spread: f64, goal: f64, least: usize) -> Option<usize> {
    (least.max(3)..=MOST_RUNS).find(|&runs| {
        // Trimming and unequal spreads cost about a tenth, and half the degrees of freedom.
        let (error, df) = (1.1 * spread * (2.0 / runs as f64).sqrt(), runs as f64);
        // The quantile is slow to find, and never below 1.96.
        1.96 * error <= goal
            && Estimate { center: 0.0, error, df }.margin(0.05).is_some_and(|it| it <= goal)
    })
}

/// A side that is a folder is filled up. Any other gets a new folder, beside its file.
fn suggestion(side: &str, has: &[&Run], wanted: usize) -> Option<Suggestion> {
    let last = has.last()?;
    let file = Path::new(&last.origin);
    let (folder, runs) = match file.parent().filter(|folder| folder.ends_with(side)) {
        Some(folder) => (folder.to_owned(), wanted.checked_sub(has.len()).filter(|it| *it > 0)?),
        None => (file.with_extension(if file.extension().is_some() { "" } else { "d" }), wanted),
    };
    let add = ["--runs", &runs.to_string(), "-o", &folder.to_string_lossy()];
    Some(Suggestion {
        what: format!("For {} of {side}, with the machine as it was then", counted(runs, "run")),
        command: rewritten(&last.command, &["--seed"], &add).filter(|_| last.plan.is_some())?,
    })
}
