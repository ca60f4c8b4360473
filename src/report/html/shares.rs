//! What each mitigation costs, with what removing it would give up.

use super::Room;
use super::changes::{Forest, Row};
use super::words::{clipped, name};
use crate::analysis::breakdown::{Figure, Origin, Part, Total, Variant};
use crate::analysis::{Report, Verdict};
use crate::base::number::percent;
use crate::report::breakdown::gives_up;
use crate::report::rows::{grouped, word};
use crate::state::Exposure;

fn row(
    origin: &Origin,
    title: (&str, String),
    figure: Figure,
    verdict: Verdict,
    note: &str,
) -> Row {
    Row {
        names: [(name(&origin.workload), String::new()), (name(title.0), name(&title.1))],
        change: figure.change,
        interval: figure.interval,
        verdict,
        note: clipped(note, 2000),
    }
}

fn risk(lead: &str, exposures: &[Exposure]) -> String {
    if exposures.is_empty() { String::new() } else { format!("{lead} {}", gives_up(exposures)) }
}

fn variant(variant: &Variant) -> (&Origin, Row) {
    let Variant { origin, slowdown, verdict, .. } = variant;
    let note = risk("Gives up:", &variant.gives_up);
    (origin, row(origin, (&origin.config, origin.how.clone()), *slowdown, *verdict, &note))
}

fn part(part: &Part) -> (&Origin, Row) {
    let remark = match (&part.within, part.active) {
        (_, false) => "not on: what it would cost".to_owned(),
        (Some(outer), _) => format!("also counted in {outer}"),
        (None, _) => part.origin.how.clone(),
    };
    let mut note = risk("Removing it gives up:", &part.gives_up);
    if !part.replaced_by.is_empty() {
        note = format!("The kernel puts {} in its place. {note}", part.replaced_by.join(", "));
    }
    (&part.origin, row(&part.origin, (&part.name, remark), part.slowdown, part.verdict, &note))
}

fn total(total: &Total) -> (&Origin, Row) {
    let note = format!(
        "Of the baseline's time, {} goes to them all, and {} to none of the parts above. {}",
        percent(total.saving.change).trim_start_matches('+'),
        percent(total.remainder.change).trim_start_matches('+'),
        risk("Removing them gives up:", &total.gives_up)
    );
    let title = ("All together", total.origin.how.clone());
    (&total.origin, row(&total.origin, title, total.slowdown, total.verdict, &note))
}

/// For each machine: the other ways to mitigate, and then the parts with their totals.
pub fn forests(report: &Report, room: &Room) -> Vec<Forest> {
    let breakdown = &report.breakdown;
    let parts = breakdown.parts.iter().map(part).chain(breakdown.totals.iter().map(total));
    let parts = grouped(parts, |(origin, _)| (&origin.machine, &origin.workload));
    let lists = [
        ("other ways to mitigate", "Variant", breakdown.variants.iter().map(variant).collect()),
        (
            "the cost of each mitigation",
            "Mitigation",
            parts.into_iter().flatten().collect::<Vec<_>>(),
        ),
    ];
    let mut forests = Vec::new();
    for (what, heading, rows) in lists {
        for group in grouped(room.take(rows, |_| 2), |(origin, _)| &origin.machine) {
            let (caption, source) =
                (format!("{}: {what}", group[0].0.machine), word(group[0].0.source));
            let rows = group.into_iter().map(|(_, row)| row).collect();
            let headings = ["Workload", heading, "Slowdown"];
            forests.push(Forest::new(&caption, source, headings, report.method.threshold, rows));
        }
    }
    forests
}
