//! Warnings that a figure is not what it seems: stalls, a second change, or a total with gaps.

use std::collections::BTreeSet;

use super::if_any;
use crate::analysis::series::Group;
use crate::analysis::{Breakdown, Comparison, Stalls, Verdict, Warning};
use crate::base::collections::grouped;
use crate::plan::{Config, Role};
use crate::stats::typical;
use crate::workload::SpecKind;

/// Options that tell a benchmark how many seconds to run.
const DURATION_OPTIONS: [&str; 8] =
    ["--time", "--runtime", "--duration", "--timeout", "-T", "-t", "-d", "timeout"];

/// The warnings about a group, whose comparisons are `rows`.
pub fn about(group: &Group, rows: &[&Comparison]) -> Vec<Warning> {
    [stalls(rows), second_changes(rows), still_on(group), fixed_wall_time(group, rows)].concat()
}

fn stalls(rows: &[&Comparison]) -> Vec<Warning> {
    let with = |stalls| rows.iter().filter(move |row| row.gated && row.stalls == Some(stalls));
    let confirmed = with(Stalls::Confirmed).map(|row| Warning::Stalls((*row).clone().into()));
    let possible = Vec::from_iter(with(Stalls::Possible).map(|row| (*row).clone()));
    let possible = (!possible.is_empty()).then_some(Warning::PossibleStalls(possible));
    confirmed.chain(possible).collect()
}

fn second_changes(rows: &[&Comparison]) -> Vec<Warning> {
    let changed = rows.iter().filter(|row| !row.also_changed.is_empty());
    let warning = |same: Vec<&&Comparison>| {
        let Comparison { baseline, config, also_changed, .. } = (*same[0]).clone();
        Warning::SecondChange { baseline, config, changes: also_changed }
    };
    grouped(changed, |row| (&row.baseline, &row.config)).into_iter().map(warning).collect()
}

/// What stayed on under each configuration that is meant to switch every mitigation off.
fn still_on(group: &Group) -> Vec<Warning> {
    let is_total = |config: &Config| {
        let boot = config.machine.guest.as_ref().unwrap_or(&config.machine.boot);
        config.role == Some(Role::Bare)
            || boot.params.iter().any(|param| param == "mitigations=off")
    };
    let plans = || group.members.iter().filter(|it| it.side.is_none()).flat_map(|it| &it.run.plan);
    let warning = |(index, name): (usize, &&str)| {
        plans().find_map(|plan| plan.config(name)).filter(|config| is_total(config))?;
        let left = group.states(index).flat_map(|state| state.still_on());
        let left = BTreeSet::from_iter(left);
        if_any(left, |mitigations| Warning::StillOn { config: (*name).to_owned(), mitigations })
    };
    group.configs.iter().enumerate().filter_map(warning).collect()
}

/// A benchmark that runs for a set time takes that long however slow it has become.
fn fixed_wall_time(group: &Group, rows: &[&Comparison]) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for wall in group.metrics.iter().filter(|it| it.name == "wall" && it.under.is_none()) {
        let workload = wall.workload;
        let Some(SpecKind::Command { argv, .. }) = group.specs.get(workload).map(|spec| &spec.kind)
        else {
            continue;
        };
        let levels: Vec<f64> = wall.by_config.values().map(|it| typical(&it.values())).collect();
        let lasts = |seconds: f64| {
            levels.iter().all(|level| (seconds..seconds * 1.1 + 0.2).contains(level))
        };
        let own = || rows.iter().filter(|row| row.workload == workload);
        let is_flat = own().filter(|row| row.metric == "wall").all(|row| row.change.abs() < 0.02);
        let rate_moved = own().any(|row| {
            row.main && row.metric != "wall" && row.verdict.is_change() && row.change.abs() > 0.1
        });
        if (is_flat && rate_moved) || durations(argv).into_iter().any(lasts) {
            warnings.push(Warning::FixedWallTime { workload: workload.into(), is_main: wall.main });
        }
    }
    warnings
}

/// The seconds given to any of [`DURATION_OPTIONS`], as `-T 10`, `-d10s` or `--time=1`.
fn durations(argv: &[String]) -> Vec<f64> {
    let words: Vec<&str> = argv.iter().flat_map(|word| word.split([' ', '='])).collect();
    let seconds =
        |text: &str| text.trim_end_matches('s').parse::<f64>().ok().filter(|it| *it > 0.0);
    let after = |index: usize, option: &str| match words[index].strip_prefix(option)? {
        "" => seconds(words.get(index + 1)?),
        attached => seconds(attached),
    };
    (0..words.len())
        .flat_map(|index| DURATION_OPTIONS.map(|it| after(index, it)))
        .flatten()
        .collect()
}

/// Workloads whose parts explain less of the total than is left over.
pub fn unexplained(breakdown: &Breakdown) -> Option<Warning> {
    let mostly = breakdown.totals.iter().filter(|total| {
        let parts = breakdown.parts.iter().filter(|it| it.origin.same_workload(&total.origin));
        let largest = parts.filter_map(|part| part.saving).map(|it| it.change).fold(0.0, f64::max);
        let is_clear = total.remainder.interval.is_none_or(|[low, _]| low > 0.0);
        total.verdict == Verdict::Slower && is_clear && total.remainder.change > largest
    });
    if_any(mostly.map(|it| &it.origin.workload), |workloads| Warning::Unexplained { workloads })
}
