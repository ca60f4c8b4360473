//! The sentence for each warning.

use std::fmt::{self, Display, Formatter};

use crate::analysis::{Comparison, FilterCost, Warning};
use crate::base::number::{interval, margin, percent};
use crate::base::text::{counted, listed, shell_join};
use crate::stats::SHORTEST_SEGMENT;
use crate::workload::Better;

impl Display for Warning {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(&sentence(self))
    }
}

fn few<T>(items: &[T], name: impl Fn(&T) -> String) -> String {
    listed(&Vec::from_iter(items.iter().map(name)), 4)
}

/// The machines that a share is about, as a prefix, and the share.
fn among(machines: &[String], share: f64) -> (String, String) {
    match machines {
        [] => (String::new(), format!("{:.0}%", share * 100.0)),
        _ => (format!("{}: ", listed(machines, 6)), format!("up to {:.0}%", share * 100.0)),
    }
}

#[rustfmt::skip]
fn sentence(warning: &Warning) -> String {
    use Warning::*;
    match warning {
        Recorded(text) => text.clone(),
        OnMachines(machines, warning) => format!("{}: {warning}", listed(machines, 6)),

        Duplicate { file, first } => format!("{file} holds the same samples as {first}, and was counted once."),
        Unfinished { trials, can_resume: false, .. } => format!("The run is unfinished, with {}.",
            counted(*trials, "trial")),
        Unfinished { file, trials, .. } => format!("The run is unfinished, with {}: `{}` carries it on.",
            counted(*trials, "trial"), shell_join(["spectax", "run", "--resume", file])),
        NoTrials { file } => format!("{file} holds no trials."),
        FailedRuns { files } => format!("Something failed, and is left out, in {}.", listed(files, 4)),

        Emulated => "These figures are emulated: they show that the kernel's code changed, not what \
            that costs on a real CPU.".into(),
        Steal { share, machines } => {
            let (on, share) = among(machines, *share);
            format!("{on}The hypervisor took {share} of the CPU time for others (steal time).")
        }
        Busy { share, machines } => {
            let (on, share) = among(machines, *share);
            format!("{on}The machine was busy: other processes used {share} of its CPU time.")
        }
        Drifted { workloads } => format!("The machine's speed drifted during the run: {}. \
            The configurations took turns, so this affects the absolute values, but not the changes.",
            few(workloads, |(name, change)| format!("{name} ({:+.0}%)", change * 100.0))),

        ChangedNothing { config } => format!("{config} changed nothing that could be observed, so \
            its figures show noise, not what a mitigation costs."),
        Unverified { config, reason } => format!("{config} is unverified: {}.", reason.trim_end_matches('.')),
        UnsteadyState { config, changes } => format!("The state under {config} was not the same in \
            every trial: {}.", changes.join("; ")),
        SecondChange { baseline, config, changes } => format!("From {baseline} to {config}, this \
            changed too: {}. The figures are for all the changes together.", changes.join(", ")),
        StillOn { config, mitigations } => format!("Still on under {config}, and so not in the \
            total cost: {}.", mitigations.join(", ")),
        Seccomp { config, cost: FilterCost::SecondFilter } => format!("The baseline has a seccomp \
            filter already, as containers do, so {config} shows only what a second one adds."),
        Seccomp { config, cost: FilterCost::FilterAlone } => format!("What {config} costs is the \
            filter's own cost, not a CPU mitigation's: it switches none on here."),
        Seccomp { config, cost: FilterCost::WithTiedMitigations } => format!("This kernel ties CPU \
            mitigations to seccomp, so {config} costs the filter and those together. \
            seccomp-spec-allow is the filter alone."),
        Seccomp { config, cost: FilterCost::WithOtherChanges } => format!("What {config} costs \
            includes the seccomp filter's own cost, which is not a CPU mitigation's."),
        ApproximatesSmtOff { config } => format!("{config} only approximates SMT off: the idle \
            siblings stay online, take interrupts and other programs, and protect nothing. As \
            root, smt-off measures the real thing."),
        HostBreakdown => "The breakdown is of the host's mitigations. The guest kept its own, which \
            `--on vm --configs auto` measures.".into(),

        Stalls(row) => stalls(row),
        PossibleStalls(rows) => format!("The mean and the typical trial disagree for {}. There are \
            too few stalls to tell a cost from noise, so that is inconclusive.",
            few(rows, |it| format!("{} with {} (mean {})", it.workload, it.config, percent(it.mean_change)))),
        Skewed { workloads } => format!("The mean and the median disagree for the workload {}, \
            because some trials were far from the rest. These outliers did not clearly affect one \
            configuration more than another, so the figures are for typical trials.", listed(workloads, 4)),
        NotPositive { workloads } => format!("Zero or negative values in {}: plain means are \
            compared there, which outliers can move.", listed(workloads, 4)),
        NoRatio { workload, metric, baseline } => format!("{workload} has no change in {metric}: it \
            is not clearly above zero under {baseline}."),
        DirectionFromName { workloads } => format!("Which way is better was read from the name of \
            {}. If that is wrong, say so with --better.", listed(workloads, 4)),
        UnknownDirection { metrics } => format!("It is unknown whether higher or lower is better \
            for {}. Say which with `--better higher` or `--better lower`.", listed(metrics, 4)),
        FixedWallTime { workload, is_main } => format!("The wall time of {workload} seems fixed by \
            the command, so it says nothing of speed.{}",
            if *is_main { " Name the figure that it prints with --metric." } else { "" }),
        NotSaturated { workloads } => format!("What SMT is worth shows only when every CPU is busy. \
            Unless {} did that by itself, add --copies all.", listed(workloads, 3)),
        Unexplained { workloads } => format!("The largest share of the cost to {} is not explained \
            by any one mitigation: some overlap, or have no row of their own.", listed(workloads, 4)),
        SingleValues => "A single value on a side gives a change but no interval, and so no verdict.".into(),
        NotInterleaved => "These trials were not interleaved, as far as is known: drift between \
            configurations would pass for a change.".into(),
        Imprecise { asked, rows, settled } => imprecise(*asked, rows, *settled),

        FewRuns { counts } => format!("There {}, and the sides were not interleaved: the intervals \
            rest on an allowance for drift, and a larger drift would pass for a change. Three or \
            more runs a side measure it.",
            if counts.iter().all(|count| *count == 1) { "is only one run a side" } else { "are at most two runs a side" }),
        FewRunsOnOneSide { side } => format!("{side} has too few runs to show its own drift, so it \
            is judged against the spread of the other runs."),
        MoreRuns { margin: now, goals } => {
            let goal = |(index, (goal, runs)): (usize, &(f64, usize))| match index {
                0 => format!("About {runs} runs a side would narrow that to {}", margin(*goal)),
                _ => format!(", and {runs} to {}", margin(*goal)),
            };
            let goals: String = goals.iter().enumerate().map(goal).collect();
            format!("A change within {} cannot be seen here. {goals}.", margin(*now))
        }
        PlaceboMoved { drift } => format!("The placebo, which no mitigation moves, varies by {:.0}% \
            between the runs: the machine's own speed has changed.", drift * 100.0),
        NoPlacebo => "Add the workload `placebo` to the runs on both sides, to measure that drift.".into(),
        ComparedUnder { config } => format!("Rows that name no configuration are for {config}, \
            which every side has."),
        UnmatchedConfigs { side, configs } => format!("Not compared, since only {side} has such a \
            configuration: {}.", listed(configs, 6)),
        UnmatchedWorkloads { workloads } => format!("Only one side has {}.", listed(workloads, 6)),
        MixedSources => "Measured, emulated and imported figures are never pooled or set against \
            each other, so such rows have no change.".into(),

        NewestIsOutlier { subject, change } => format!("The newest run of {subject} is {} from the \
            level before. It is a step if {SHORTEST_SEGMENT} runs in a row agree.", percent(*change)),
    }
}

fn stalls(row: &Comparison) -> String {
    let Comparison { workload, metric, config, baseline, .. } = row;
    let is_worse = row.better.unwrap_or(Better::Lower).loss(row.one_sided.center) > 0.0;
    let (more, less) = if is_worse { (config, baseline) } else { (baseline, config) };
    let (mean, typical) = (percent(row.mean_change), percent(row.change));
    format!(
        "The mean and the typical trial disagree for {workload}: rare stalls move it more under \
         {more} than under {less}. Its mean {metric} is {mean} ({}), and a typical trial's \
         {typical}. The verdict follows the mean.",
        interval(row.mean_interval)
    )
}

fn imprecise(asked: f64, rows: &[Comparison], settled: bool) -> String {
    let name = |row: &Comparison| {
        let reached = row.estimate().margin(0.05).map(|it| format!(" ({})", margin(it)));
        format!("{} under {}{}", row.workload, row.config, reached.unwrap_or_default())
    };
    let why = match settled {
        true => "The machine is too unsteady for more blocks to help much",
        false => "The run reached its limit first, which --budget or --blocks raises",
    };
    format!("Not known to {}: {}. {why}.", margin(asked), few(rows, name))
}
