//! Each mitigation's share of the cost.

use super::table::Table;
use crate::analysis::Verdict;
use crate::analysis::breakdown::{Breakdown, Figure, Origin, Part, Total, Variant};
use crate::base::number::{interval, percent};
use crate::base::text::paragraph;
use crate::record::Source;
use crate::state::{Exposure, Protection};

const KEY: &str = "Slowdown is the time with a mitigation over the time without it. Share is how much \
    of the baseline's time its removal gives back; shares add up, and slowdowns do not.";

/// Empty for a run that is no breakdown.
pub fn text(breakdown: &Breakdown) -> String {
    let origins = breakdown.parts.iter().map(|part| &part.origin);
    let mut places: Vec<&Origin> = Vec::new();
    for origin in origins.chain(breakdown.variants.iter().map(|variant| &variant.origin)) {
        if !places.iter().any(|place| place.same_place(origin)) {
            places.push(origin);
        }
    }
    if places.is_empty() {
        return String::new();
    }
    let several_machines = places.iter().any(|place| place.machine != places[0].machine);
    let mut sections: Vec<String> =
        places.iter().map(|place| workload(breakdown, place, several_machines)).collect();
    if breakdown.parts.iter().any(|part| part.active) {
        sections.push(paragraph(KEY, "", ""));
    }
    sections.push(protection(breakdown));
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

fn workload(breakdown: &Breakdown, place: &Origin, name_machine: bool) -> String {
    let parts: Vec<&Part> =
        breakdown.parts.iter().filter(|part| part.origin.same_place(place)).collect();
    let variants: Vec<&Variant> =
        breakdown.variants.iter().filter(|variant| variant.origin.same_place(place)).collect();
    let total = breakdown.totals.iter().find(|total| total.origin.same_place(place));
    let on = if name_machine { format!(" on {}", place.machine) } else { String::new() };
    let label = if place.source == Source::Emulated { " (emulated)" } else { "" };
    let heading = format!("Breakdown of {}{on}{label}", place.workload);
    paragraph(&heading, "", "") + &other_ways(&variants) + &shares(&parts, total)
}

fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Slower => "slower",
        Verdict::Faster => "faster",
        Verdict::Negligible => "negligible",
        Verdict::Inconclusive => "inconclusive",
    }
}

fn cells(name: String, figure: Figure, judged: Verdict) -> Vec<String> {
    vec![name, percent(figure.change), interval(figure.interval), verdict(judged).to_owned()]
}

fn remark(text: &str) -> String {
    paragraph(text, "      ", "      ")
}

fn names(exposures: &[Exposure]) -> String {
    exposures.iter().map(|exposure| exposure.name).collect::<Vec<_>>().join(", ")
}

fn other_ways(variants: &[&Variant]) -> String {
    if variants.is_empty() {
        return String::new();
    }
    let mut table = Table::new("<>><");
    table.row(["Other ways to mitigate", "Time", "95% interval", ""]);
    for variant in variants {
        table.row(cells(variant.origin.config.clone(), variant.slowdown, variant.verdict));
        let protection = match names(&variant.gives_up) {
            none if none.is_empty() => "the kernel reports no less protection".to_owned(),
            some => format!("lowers protection from {some}"),
        };
        table.heading(remark(&format!("{}: {protection}", variant.origin.how)));
    }
    format!("\n{}", table.render("  "))
}

fn shares(parts: &[&Part], total: Option<&Total>) -> String {
    if parts.is_empty() {
        return String::new();
    }
    let share = |figure: Figure| percent(figure.change).trim_start_matches('+').to_owned();
    let mut table = Table::new("<>><>");
    let any_share = parts.iter().any(|part| part.active);
    table.row(["Mitigation", "Slowdown", "95% interval", "", if any_share { "Share" } else { "" }]);
    let add = |table: &mut Table, part: &Part| {
        let first = part.mechanism.split('+').next().unwrap_or_default();
        let more = if part.mechanism.contains('+') { " +" } else { "" };
        let indent = if part.within.is_some() { "  " } else { "" };
        let mut row = cells(format!("{indent}{first}{more}"), part.slowdown, part.verdict);
        let bracketed = |text| if part.within.is_some() { format!("({text})") } else { text };
        row.extend(part.saving.map(share).map(bracketed));
        table.row(row);
        table.heading(remark(&details(part)));
    };
    for part in parts.iter().filter(|part| part.active && part.within.is_none()) {
        add(&mut table, part);
        let inner = parts.iter().filter(|inner| inner.within.as_ref() == Some(&part.mechanism));
        inner.for_each(|inner| add(&mut table, inner));
    }
    if let Some(total) = total {
        table.row(["not explained", "", "", "", &share(total.remainder)]);
        let range = interval(total.remainder.interval);
        table.heading(remark(&format!("the whole less its parts; 95% interval {range}")));
        let mut row = cells("all together".to_owned(), total.slowdown, total.verdict);
        row.push(share(total.saving));
        table.row(row);
    }
    parts.iter().filter(|part| !part.active).for_each(|part| add(&mut table, part));
    format!("\n{}", table.render("  "))
}

fn details(part: &Part) -> String {
    if !part.active {
        return format!("{} is off now: this is what turning it on would cost", part.name);
    }
    let mut text = format!("{}; removed by {}", part.name, part.origin.how);
    if !part.replaced_by.is_empty() {
        text += &format!(", which brings in {}", part.replaced_by.join(" + "));
    }
    if !part.gives_up.is_empty() {
        text += &format!("; protects from {}", names(&part.gives_up));
    }
    if let Some(alone) = part.alone {
        text += &format!("; alone {}", percent(alone.change));
        text.extend(alone.interval.map(|ends| format!(" ({})", interval(Some(ends)))));
    }
    text
}

/// Each vulnerability that any row names, once.
fn protection(breakdown: &Breakdown) -> String {
    let parts = breakdown.parts.iter().flat_map(|part| &part.gives_up);
    let variants = breakdown.variants.iter().flat_map(|variant| &variant.gives_up);
    let mut all: Vec<&Exposure> = Vec::new();
    for exposure in parts.chain(variants).chain(breakdown.totals.iter().flat_map(|t| &t.gives_up)) {
        if all.iter().all(|earlier| earlier.vulnerability != exposure.vulnerability) {
            all.push(exposure);
        }
    }
    let line = |exposure| paragraph(&gives_up(std::slice::from_ref(exposure)), "  ", "    ");
    let lines: String = all.into_iter().map(line).collect();
    if lines.is_empty() { lines } else { format!("Without that protection\n{lines}") }
}

/// A sentence for each: the vulnerability, its CVEs, and who can then do what.
pub fn gives_up(exposures: &[Exposure]) -> String {
    let sentence = |exposure: &Exposure| {
        let Exposure { name, attack, .. } = exposure;
        let already = match exposure.before {
            Protection::Vulnerable => " (the kernel calls it vulnerable even now)",
            _ => "",
        };
        format!("{name} ({}): {attack}{already}.", exposure.cves.join(", "))
    };
    exposures.iter().map(sentence).collect::<Vec<_>>().join(" ")
}
