//! A breakdown as tables: what each mitigation costs, beside what removing it would give up.

use super::breakdown::gives_up;
use super::rows::grouped;
use crate::analysis::Verdict;
use crate::analysis::breakdown::{Breakdown, Figure, Origin, Part, Total, Variant};
use crate::base::number::percent;
use crate::state::Exposure;

pub struct Table<'a> {
    pub caption: String,
    /// What each row is.
    pub heading: &'static str,
    pub rows: Vec<Share<'a>>,
}

pub struct Share<'a> {
    pub origin: &'a Origin,
    pub name: &'a str,
    /// How it was switched.
    pub remark: String,
    pub slowdown: Figure,
    pub verdict: Verdict,
    /// Whole sentences.
    pub note: String,
}

fn risk(lead: &str, exposures: &[Exposure]) -> String {
    let names: Vec<&str> = exposures.iter().map(|exposure| exposure.name).collect();
    if names.is_empty() {
        String::new()
    } else {
        format!("{lead} protection against {}.", names.join(", "))
    }
}

fn variant(variant: &Variant) -> Share<'_> {
    let Variant { ref origin, slowdown, verdict, .. } = *variant;
    let (remark, note) = (origin.how.clone(), risk("It gives up", &variant.gives_up));
    Share { origin, name: &origin.config, remark, slowdown, verdict, note }
}

fn part(part: &Part) -> Share<'_> {
    let Part { ref origin, ref name, slowdown, verdict, .. } = *part;
    let notes = [
        (!part.active).then(|| "It is not on: this is what it would cost.".to_owned()),
        part.within.as_ref().map(|outer| format!("It is also counted in {outer}.")),
        (!part.replaced_by.is_empty())
            .then(|| format!("The kernel puts {} in its place.", part.replaced_by.join(", "))),
        Some(risk("Removing it gives up", &part.gives_up)),
    ];
    let note = notes.into_iter().flatten().collect::<Vec<_>>().join(" ");
    Share { origin, name, remark: origin.how.clone(), slowdown, verdict, note }
}

fn total(total: &Total) -> Share<'_> {
    let Total { ref origin, slowdown, verdict, saving, remainder, .. } = *total;
    let share = |change: f64| percent(change).replace('+', "");
    let note = format!(
        "They take {} of the baseline's time, and the parts add up to {}. {}",
        share(saving.change),
        share(saving.change - remainder.change),
        risk("Removing them gives up", &total.gives_up)
    );
    Share { origin, name: "All together", remark: String::new(), slowdown, verdict, note }
}

/// For each machine: the other ways to mitigate, and then the parts with their totals.
pub fn tables(breakdown: &Breakdown) -> Vec<Table<'_>> {
    let variants: Vec<Share> = breakdown.variants.iter().map(variant).collect();
    let parts = breakdown.parts.iter().map(part).chain(breakdown.totals.iter().map(total));
    let parts = grouped(parts, |row| (&row.origin.machine, &row.origin.workload));
    let mut tables = Vec::new();
    for (what, heading, rows) in [
        ("Other ways to mitigate", "Variant", variants),
        ("The cost of each mitigation", "Mitigation", parts.into_iter().flatten().collect()),
    ] {
        for rows in grouped(rows, |row| &row.origin.machine) {
            tables.push(Table {
                caption: format!("{what}, on {}", rows[0].origin.machine),
                heading,
                rows,
            });
        }
    }
    tables
}

/// A sentence on each vulnerability that the tables name.
pub fn exposures(breakdown: &Breakdown) -> Vec<String> {
    let variants = breakdown.variants.iter().flat_map(|row| &row.gives_up);
    let parts = breakdown.parts.iter().flat_map(|row| &row.gives_up);
    let all = variants.chain(parts).chain(breakdown.totals.iter().flat_map(|row| &row.gives_up));
    let groups = grouped(all, |exposure| exposure.vulnerability);
    groups.iter().map(|group| gives_up(std::slice::from_ref(group[0]))).collect()
}
