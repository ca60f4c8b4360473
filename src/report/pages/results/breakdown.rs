//! The tables of a breakdown: what each mitigation costs, and what its removal gives up.

use crate::analysis::{Breakdown, Figure, Origin, Part, Report, Total, Variant, Verdict};
use crate::base::collections::grouped;
use crate::base::number::{interval, percent};
use crate::report::document::{Block, Row, Scale, Section, Table};
use crate::report::words::{cost_range, label, texts};
use crate::state::{Exposure, MechanismSet, Protection};

const KEY: &str = "Slowdown is the time with a mitigation over the time without it. Share is how much \
    of the baseline's time its removal gives back; shares add up, and slowdowns do not.";

/// The section is empty for a run that is no breakdown.
pub fn section(report: &Report) -> Section {
    let Breakdown { parts, variants, totals } = &report.breakdown;
    let origins = parts.iter().map(|row| &row.origin).chain(variants.iter().map(|row| &row.origin));
    let groups = grouped(origins, |origin| (&origin.machine, &origin.workload));
    let several = groups.iter().any(|group| group[0].machine != groups[0][0].machine);
    let mut blocks = Vec::new();
    for origin in groups.iter().map(|group| group[0]) {
        let on = if several { format!(" on {}", origin.machine) } else { String::new() };
        let workload = format!("{}{on}{}", origin.workload, label(origin.source));
        let table = |caption, titles: &[&str], rows: Vec<Row>| {
            let scale = Scale::Change { negligible: report.method.threshold };
            Block::Table(Table { caption, scale, ..Table::new(titles, rows) })
        };
        let here = |other: &Origin| other.same_workload(origin);
        let variants = variants.iter().filter(|row| here(&row.origin)).map(variant).collect();
        let titles = ["Configuration", ">Time", ">95% interval", "Verdict"];
        blocks.push(table(format!("Other ways to mitigate {workload}"), &titles, variants));
        let parts = Vec::from_iter(parts.iter().filter(|row| here(&row.origin)));
        let rows = removals(&parts, totals.iter().find(|row| here(&row.origin)));
        let titles = ["Mitigation", ">Share", ">Slowdown", ">95% interval", "Verdict"];
        blocks.push(table(format!("Breakdown of {workload}"), &titles, rows));
    }
    blocks.extend(parts.iter().any(|part| part.active).then(|| Block::Paragraph(KEY.to_owned())));
    Section::new("Which mitigation costs what", blocks)
}

/// The parts with those inside them, the remainder and the total, and then what is off now.
fn removals(parts: &[&Part], total: Option<&Total>) -> Vec<Row> {
    let mut rows = Vec::new();
    for outer in parts.iter().filter(|part| part.active && part.within.is_none()) {
        let inner = parts.iter().filter(|inner| inner.within.as_ref() == Some(&outer.mechanism));
        rows.extend([outer].into_iter().chain(inner).map(|row| part(row)));
    }
    rows.extend(total.into_iter().flat_map(|total| remainder_and_total(total, parts)));
    rows.extend(parts.iter().filter(|part| !part.active).map(|row| part(row)));
    rows
}

fn share(fraction: f64) -> String {
    percent(fraction).replace('+', "")
}

/// A row with a cost, and under it how that was measured and what it gives up.
fn cost_row(names: [String; 2], cost: Figure, verdict: Verdict, notes: Vec<String>) -> Row {
    let cells =
        names.into_iter().chain([percent(cost.change), cost_range(cost), verdict.to_string()]);
    Row { verdict: Some(verdict), notes, ..Row::new(cells).with_bar(cost.change, cost.interval) }
}

/// The clauses on how a row was measured, then its caveats, as one sentence.
fn how(clauses: Vec<String>, origin: &Origin) -> Vec<String> {
    vec![[clauses, texts(&origin.notes)].concat().join("; ") + "."]
}

fn variant(Variant { origin, slowdown, verdict, gives_up, .. }: &Variant) -> Row {
    let Figure { change, interval: ends } = *slowdown;
    let cells = [origin.config.clone(), percent(change), interval(ends), verdict.to_string()];
    let mut notes = how(vec![format!("Set by {}", origin.how)], origin);
    notes.extend(risks("It", gives_up, "The kernel reports no less protection."));
    Row { verdict: Some(*verdict), notes, ..Row::new(cells).with_bar(change, ends) }
}

fn part(part: &Part) -> Row {
    let is_inner = part.within.is_some();
    let mut clauses = vec![match part.active {
        true => format!("Removed by {}", part.origin.how),
        false => "It is off now, so this is what turning it on would cost".to_owned(),
    }];
    if part.active && !part.replaced_by.is_empty() {
        clauses[0] +=
            &format!(", which brings in {}", MechanismSet::from_iter(&part.replaced_by).names());
    }
    clauses.extend(is_inner.then(|| "it is counted in the row above".to_owned()));
    let others = part.also_within.iter().map(MechanismSet::names);
    clauses.extend(
        others.map(|other| format!("it is also in the share of {other}, and counted once")),
    );
    clauses.extend(part.alone.map(|alone| {
        format!("as the only mitigation it costs {} ({})", percent(alone.change), cost_range(alone))
    }));
    let mut notes = how(clauses, &part.origin);
    if part.active {
        notes.extend(risks(
            "Removal",
            &part.gives_up,
            "The kernel does not say what removal gives up.",
        ));
    }
    // A share that is counted in another row is in brackets.
    let saving = part.saving.map(|saving| share(saving.change)).unwrap_or_default();
    let saving = if is_inner { format!("({saving})") } else { saving };
    Row { is_inner, ..cost_row([part.name.clone(), saving], part.slowdown, part.verdict, notes) }
}

fn remainder_and_total(total: &Total, parts: &[&Part]) -> [Row; 2] {
    let rest = total.remainder;
    let range = rest
        .interval
        .map(|[low, high]| format!(" (95% interval {} to {})", share(low), share(high)));
    let mut remainder = Row::new(["not explained".to_owned(), share(rest.change)]);
    remainder.notes.push(format!("The whole less its parts{}.", range.unwrap_or_default()));
    // The remainder is drawn as long as a mitigation with the same share would be.
    if let Some(cost) = (rest.change < 1.0).then(|| rest.negated().inverted()) {
        remainder = remainder.with_bar(cost.change, cost.interval);
    }

    let named = |lost: &&Exposure| {
        let above = parts.iter().flat_map(|part| &part.gives_up);
        let mut same = above.filter(|other| other.vulnerability == lost.vulnerability);
        let is_named = |vector| same.clone().any(|other| other.vectors.contains(vector));
        lost.vectors.iter().all(is_named) && same.next().is_some()
    };
    let mut clauses = vec![format!("Removed as in the configuration {}", total.origin.config)];
    if !total.still_on.is_empty() {
        clauses.push(format!("still on, and not counted: {}", total.still_on.join(", ")));
    }
    let mut notes = how(clauses, &total.origin);
    notes.push("Removal gives up the protection of every part.".to_owned());
    notes.extend(
        total.gives_up.iter().filter(|lost| !named(lost)).map(|lost| sentence("It also", lost)),
    );
    let names = ["all together".to_owned(), share(total.saving.change)];
    [remainder, cost_row(names, total.slowdown, total.verdict, notes)]
}

fn risks(subject: &str, exposures: &[Exposure], otherwise: &str) -> Vec<String> {
    match exposures {
        [] => vec![otherwise.to_owned()],
        _ => exposures.iter().map(|lost| sentence(subject, lost)).collect(),
    }
}

/// The vulnerability, its CVEs, and who can then do what.
fn sentence(subject: &str, exposure: &Exposure) -> String {
    let Exposure { name, cves, attack, before, lost, certain, .. } = exposure;
    let cves = if cves.is_empty() { String::new() } else { format!(" ({})", cves.join(", ")) };
    let already = match before {
        Protection::Vulnerable => " (the kernel calls it vulnerable even now)",
        _ => "",
    };
    match certain {
        true => {
            format!(
                "{subject} gives up protection from {name}{cves}: {attack}{already}. Less covered: {lost}."
            )
        }
        false => format!("{subject} may give up protection from {name}{cves}: {lost}."),
    }
}
