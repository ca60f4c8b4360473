//! The answer of a report or a history, in a few sentences.

use super::{cause, change, cost_range, label, texts};
use crate::analysis::{
    Breakdown, Comparison, CostChange, Figure, History, Origin, Part, Report, Step, Verdict, day,
};
use crate::base::collections::grouped;
use crate::base::number::{percent, quantity};
use crate::base::text::{counted, listed};
use crate::stats::SHORTEST_SEGMENT;
use crate::workload::metrics::{CPU_TIME, WALL};

/// A summary has at most this many sentences of findings.
const MOST: usize = 6;

/// The sentences, and the index of the headline among them.
pub fn of_report(report: &Report) -> (Vec<String>, usize) {
    let mut sentences = if report.method.across_runs { what_changed(report) } else { Vec::new() };
    let (headline, leading) = (sentences.len(), leading(report));
    sentences.extend(answers(report, &leading));
    if leading.iter().any(|row| !row.main) {
        sentences.push(format!(
            "The machine was busy, and the wall time gave no verdict. The answer therefore rests on \
             {CPU_TIME}, which other processes hardly disturb."
        ));
    }
    let rest = [cost_changes(report), other_losses(report, &leading), microbenchmarks(report)];
    sentences.extend(rest.into_iter().flatten());
    (sentences, headline)
}

/// The rows that the answer is about: each workload's main metric, or its CPU time where a busy
/// machine left the wall time inconclusive and the CPU time clear.
fn leading(report: &Report) -> Vec<&Comparison> {
    let mut leading = Vec::new();
    for rows in
        report.comparisons.chunk_by(|a, b| (&a.machine, &a.workload) == (&b.machine, &b.workload))
    {
        let stand_in = |wall: &Comparison| {
            let mut clear =
                rows.iter().filter(|it| it.gated && it.verdict != Verdict::Inconclusive);
            let sides = (&wall.baseline, &wall.config);
            let cpu_time =
                clear.find(|it| it.metric == CPU_TIME && (&it.baseline, &it.config) == sides);
            cpu_time.filter(|_| wall.metric == WALL && wall.verdict == Verdict::Inconclusive)
        };
        leading.extend(rows.iter().filter(|row| row.main).map(|row| stand_in(row).unwrap_or(row)));
    }
    leading
}

/// In a `compare`, the largest clear change in what a configuration costs.
fn cost_changes(report: &Report) -> Option<String> {
    let clear = || report.costs.iter().filter(|cost| cost.verdict.is_change());
    let largest =
        clear().max_by(|a, b| a.estimate.center.abs().total_cmp(&b.estimate.center.abs()))?;
    let CostChange { workload, of, over, baseline, config, .. } = largest;
    let way = if largest.change > 0.0 { "rose" } else { "fell" };
    let (before, after) = (percent(largest.before), percent(largest.after));
    let more = match clear().count() - 1 {
        0 => String::new(),
        count => format!(" {} changed too.", counted(count, "other cost")),
    };
    Some(format!(
        "The cost of {of} over {over} to {workload} {way} from {before} in {baseline} to {after} in {config}.{more}"
    ))
}

/// Gated metrics that got worse, other than the `leading` ones.
fn other_losses(report: &Report, leading: &[&Comparison]) -> Option<String> {
    let leads = |row| leading.iter().any(|other| std::ptr::eq(*other, row));
    let rows = report.comparisons.iter().filter(|row| row.gated && !row.main && !leads(*row));
    let loss = |row: &Comparison| {
        // Commands that are compared with each other are the configurations of one workload.
        let under = if row.workload == "command" {
            String::new()
        } else {
            format!("{} under ", row.workload)
        };
        format!("{} of {under}{} ({})", row.metric, row.config, percent(row.figure().change))
    };
    let losses: Vec<String> = rows.filter(|row| row.verdict == Verdict::Slower).map(loss).collect();
    (!losses.is_empty()).then(|| format!("Worse in other metrics: {}.", listed(&losses, 3)))
}

/// A microbenchmark's figure is easily quoted as what a machine loses.
fn microbenchmarks(report: &Report) -> Option<String> {
    let clear = report.comparisons.iter().filter(|row| row.main && row.verdict.is_change());
    let workload = &largest(clear)?.workload;
    report
        .workload(workload)?
        .microbenchmark
        .then(|| format!("{workload} is a microbenchmark: applications lose far less."))
}

fn answers(report: &Report, all: &[&Comparison]) -> Vec<String> {
    let mut sentences = Vec::new();
    if !report.failures.is_empty() {
        let names: Vec<&String> = report.failures.iter().map(|failure| &failure.name).collect();
        sentences.push(format!("Failed: {}.", listed(&names, 4)));
    }
    if !report.breakdown.parts.is_empty() {
        sentences.extend(largest_costs(&report.breakdown));
        return sentences;
    }
    let mut groups = Vec::new();
    for rows in all.chunk_by(|a, b| a.machine == b.machine) {
        let against_first = rows.iter().copied().filter(|row| row.baseline == rows[0].baseline);
        groups.extend(grouped(against_first, |row| &row.config));
    }
    if groups.len() > MOST {
        sentences.push(overall(all));
    } else if groups.is_empty() {
        sentences.push(nothing_compared(report));
    } else {
        // The first sentence is the headline, so the largest clear change leads.
        let weight = |group: &[&Comparison]| {
            largest(group.iter().copied().filter(|row| row.verdict.is_change())).map_or(0.0, size)
        };
        groups.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        let several = groups.iter().any(|group| group[0].machine != groups[0][0].machine);
        let place = |row: &Comparison| {
            if several { format!("On {}, ", row.machine) } else { String::new() }
        };
        sentences.extend(groups.iter().map(|group| {
            format!("{}{}{}.", place(group[0]), verdicts(report, group), label(group[0].source))
        }));
    }
    sentences
}

/// For each workload of a breakdown, the mitigation that costs it most. The largest cost leads.
fn largest_costs(breakdown: &Breakdown) -> Vec<String> {
    let all = &breakdown.parts;
    let several = all.iter().any(|part| part.origin.machine != all[0].origin.machine);
    let figure = |figure: Figure, origin: &Origin| {
        let range = figure.interval.map(|_| cost_range(figure));
        let notes: Vec<String> = range.into_iter().chain(texts(&origin.notes)).collect();
        percent(figure.change) + &in_brackets(&notes)
    };
    let subject = |parts: &[Part]| {
        let origin = &parts[0].origin;
        let place = if several { format!(" on {}", origin.machine) } else { String::new() };
        format!("{}{place}{}", origin.workload, label(origin.source))
    };
    let no_cost = |subject| format!("No single mitigation was shown to slow down {subject}.");
    let sentence = |parts: &[Part]| {
        let (origin, subject) = (&parts[0].origin, subject(parts));
        let answer = match parts.iter().find(|part| part.verdict == Verdict::Slower) {
            Some(Part { active: true, name, slowdown, origin, .. }) => {
                format!(
                    "The largest clear cost to {subject} is {name}: {}.",
                    figure(*slowdown, origin)
                )
            }
            Some(Part { name, slowdown, origin, .. }) => {
                format!("Turning on {name} would slow {subject} by {}.", figure(*slowdown, origin))
            }
            None if parts[0].active && parts[0].verdict == Verdict::Inconclusive => format!(
                "The largest figure for {subject} is that of {}, {}, but it is inconclusive.",
                parts[0].name,
                figure(parts[0].slowdown, origin)
            ),
            None => no_cost(subject),
        };
        let mut text = String::new();
        for part in parts.iter().filter(|part| part.verdict == Verdict::Faster) {
            text += &format!(
                " It is faster with {}: {}.",
                part.name,
                figure(part.slowdown, &part.origin)
            );
        }
        let total = breakdown.totals.iter().find(|total| total.origin.same_workload(origin));
        text.extend(total.map(|total| {
            let which = if total.still_on.is_empty() { "" } else { " that were switched off," };
            format!(" All{which} together: {}.", figure(total.slowdown, &total.origin))
        }));
        let cheaper = breakdown.variants.iter().find(|row| {
            row.origin.same_workload(origin)
                && row.gives_up.is_empty()
                && row.verdict == Verdict::Faster
        });
        text.extend(cheaper.map(|row| {
            let (name, time) = (&row.origin.config, figure(row.slowdown, &row.origin));
            format!(" Under {name} the kernel reports no less protection, and the time is {time}.")
        }));
        (answer, text)
    };
    let has_finding = |part: &Part| part.active || part.verdict.is_change();
    let workloads = all.chunk_by(|a, b| a.origin.same_workload(&b.origin));
    let (mut found, unaffected): (Vec<_>, Vec<_>) =
        workloads.partition(|parts| parts.iter().any(has_finding));
    let cost = |parts: &[Part]| {
        let largest = parts.iter().find(|part| part.verdict == Verdict::Slower);
        largest.map_or(0.0, |part| part.slowdown.change)
    };
    found.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
    let more = found.len().saturating_sub(MOST);
    let rest = (more > 0).then(|| format!("The breakdown has {} more.", counted(more, "workload")));
    let unaffected: Vec<String> = unaffected.into_iter().map(subject).collect();
    let unaffected = (!unaffected.is_empty()).then(|| no_cost(listed(&unaffected, MOST)));
    let mut found = found.into_iter().take(MOST).map(sentence);
    // The first sentence is the headline, so its details get a sentence of their own.
    let first =
        found.next().into_iter().flat_map(|(answer, text)| [answer, text.trim().to_owned()]);
    let found =
        first.filter(|text| !text.is_empty()).chain(found.map(|(answer, text)| answer + &text));
    found.chain(rest).chain(unaffected).collect()
}

fn size(row: &Comparison) -> f64 {
    row.figure().change.ln_1p().abs()
}

fn largest<'a>(rows: impl Iterator<Item = &'a Comparison>) -> Option<&'a Comparison> {
    rows.max_by(|a, b| size(a).total_cmp(&size(b)))
}

fn in_brackets(notes: &[String]) -> String {
    if notes.is_empty() { String::new() } else { format!(" ({})", notes.join("; ")) }
}

/// The sentence for one configuration against one baseline.
fn verdicts(report: &Report, rows: &[&Comparison]) -> String {
    let Comparison { config, baseline, .. } = rows[0];
    if let [row] = rows {
        return verdict(report, row);
    }
    let all = counted(rows.len(), "workload");
    let with = |verdict| rows.iter().copied().filter(move |row| row.verdict == verdict);
    let example = |row: &Comparison| {
        let caveats: String = row.caveats().iter().map(|caveat| format!("; {caveat}")).collect();
        format!("{}: {} {}{caveats}", row.workload, row.metric, percent(row.figure().change))
    };
    let part = |verdict| {
        let (most, count) = (example(largest(with(verdict))?), with(verdict).count());
        let which = if count == 1 { "" } else { "most in " };
        Some(format!("{verdict} in {count} of {all} ({which}{most})"))
    };
    let clear = [Verdict::Slower, Verdict::Faster, Verdict::Higher, Verdict::Lower];
    let parts = Vec::from_iter(clear.into_iter().filter_map(part));
    let single = largest(rows.iter().copied().filter(|row| row.interval.is_none()));
    let outcome = match (single, with(Verdict::Inconclusive).count()) {
        _ if !parts.is_empty() => format!("is {}", parts.join(" and ")),
        (Some(row), _) => {
            format!("differs most in {}, from single values with no interval", example(row))
        }
        (None, 0) => format!("makes a negligible difference to all {all}"),
        (None, open) => format!("shows no clear change: {open} of {all} inconclusive"),
    };
    format!("Against {baseline}, {config} {outcome}")
}

fn verdict(report: &Report, row: &Comparison) -> String {
    let (Comparison { workload, config, baseline, verdict, .. }, change) = (row, change(row));
    // Commands that are compared with each other are the configurations of one workload.
    let are_commands = workload == "command" && !report.method.across_runs;
    let factor = size(row).exp();
    match verdict {
        Verdict::Slower | Verdict::Faster if are_commands && factor >= 2.0 => {
            let speed = if *verdict == Verdict::Faster { "fast" } else { "slow" };
            let digits = usize::from(factor < 10.0);
            format!("`{config}` is {factor:.digits$} times as {speed} as `{baseline}`: {change}")
        }
        Verdict::Slower | Verdict::Faster if are_commands => {
            format!("`{config}` is {verdict} than `{baseline}`: {change}")
        }
        Verdict::Negligible if are_commands => {
            format!("`{config}` is as fast as `{baseline}`: {change}")
        }
        Verdict::Inconclusive if are_commands => {
            format!("Whether `{config}` and `{baseline}` differ is inconclusive: {change}")
        }
        Verdict::Negligible => {
            format!("{config} makes a negligible difference to {workload}: {change}")
        }
        Verdict::Inconclusive if row.interval.is_none() => {
            format!("{workload} under {config} against {baseline}: {change}")
        }
        Verdict::Inconclusive => {
            format!("Whether {config} changes {workload} is inconclusive: {change}")
        }
        _ => format!("{workload} is {verdict} under {config} than under {baseline}: {change}"),
    }
}

fn overall(rows: &[&Comparison]) -> String {
    let alike = grouped(rows, |row| row.verdict);
    let tally =
        Vec::from_iter(alike.iter().map(|same| format!("{} {}", same.len(), same[0].verdict)));
    let mut text =
        format!("There are {}: {}.", counted(rows.len(), "comparison"), listed(&tally, 6));
    let clear = largest(rows.iter().copied().filter(|row| row.verdict.is_change()));
    if let Some(row) = clear.or(largest(rows.iter().copied())) {
        let (Comparison { workload, config, machine, .. }, label) = (row, label(row.source));
        let change = change(row);
        text += &format!(
            " The largest change is in {workload} under {config} on {machine}: {change}{label}."
        );
    }
    text
}

fn nothing_compared(report: &Report) -> String {
    let main: Vec<_> = report.measurements.iter().filter(|measurement| measurement.main).collect();
    match main.as_slice() {
        [] => "Nothing was measured.".to_owned(),
        [only] => format!(
            "{} under {}: {} {}{}. There is nothing to compare it with.",
            only.workload,
            only.config,
            only.metric,
            quantity(only.value, &only.unit),
            label(only.source)
        ),
        all => format!(
            "There is nothing to compare: {} of one configuration.",
            counted(all.len(), "figure")
        ),
    }
}

/// For a `compare`: first the mitigation state, then whatever else could explain the result.
fn what_changed(report: &Report) -> Vec<String> {
    let rows = || report.states.iter().flat_map(|table| &table.rows);
    let changed = |mitigation| {
        rows()
            .filter(|row| row.differs && row.mitigation == mitigation)
            .map(|row| &row.item)
            .collect::<Vec<_>>()
    };
    let state = match changed(true) {
        _ if !rows().any(|row| row.mitigation && row.values.iter().flatten().count() > 1) => {
            "The files do not say whether the mitigations differ.".to_owned()
        }
        items if items.is_empty() => {
            "The mitigations, microcode, kernel and boot parameters did not change.".to_owned()
        }
        items => format!("What changed: {}.", listed(&items, 6)),
    };
    let others = Some(changed(false)).filter(|items| !items.is_empty());
    [state]
        .into_iter()
        .chain(others.map(|items| {
            format!("These differ too, and could explain the result: {}.", listed(&items, 6))
        }))
        .collect()
}

/// A sentence for each run at which something moved, the newest first, and one on the whole.
pub fn of_history(history: &History) -> Vec<String> {
    let sentence = |mut same: Vec<&Step>| {
        same.sort_by(|a, b| b.change.ln_1p().abs().total_cmp(&a.change.ln_1p().abs()));
        let step @ Step { subject, verdict, .. } = same[0];
        let stalls = if step.stalls { " in the mean, from rare stalls" } else { "" };
        let others = match same.len() - 1 {
            0 => String::new(),
            more => format!(", with {}", counted(more, "other step")),
        };
        let (day, change, cause) = (day(&step.at), percent(step.change), cause(step, 3));
        format!("On {day}, {subject} became {verdict}: {change}{stalls}{others}. {cause}")
    };
    let by_run = grouped(history.steps.iter().rev(), |step| &step.file);
    let mut sentences = Vec::from_iter(by_run.into_iter().take(MOST).map(sentence));
    // A ramp, or a change too early or too recent to be a step, shows only in the newest run.
    let slower = largest(history.newest.iter().filter(|row| row.verdict == Verdict::Slower));
    let is_explained = |row: &&Comparison| {
        history
            .steps
            .iter()
            .any(|it| it.subject.workload == row.workload && it.verdict == row.verdict)
    };
    if let Some(row) = slower.filter(|row| !is_explained(row)) {
        let (Comparison { workload, config, baseline, .. }, change) = (row, change(row));
        let text = format!(
            "The newest run of {workload} under {config} is slower than {baseline}: {change}."
        );
        sentences.insert(0, text);
    }
    let ends = history.dates.first().zip(history.dates.last());
    let span = ends.map(|(first, last)| format!("from {} to {}", day(first), day(last)));
    let span = format!("{} {}", counted(history.dates.len(), "run"), span.unwrap_or_default());
    let needed = 2 * SHORTEST_SEGMENT;
    sentences.push(match history.steps.len() {
        0 if history.series.iter().all(|series| series.runs.len() < needed) => {
            format!(
                "Finding a step takes {needed} runs of one workload, and the history has {span}."
            )
        }
        0 => format!("No step in {span}."),
        count => format!("{} in {span}.", counted(count, "step")),
    });
    sentences
}
