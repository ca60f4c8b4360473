//! Each mitigation's share of the cost.

use crate::analysis::breakdown::Breakdown;
use crate::base::text::paragraph;
use crate::record::Source;
use crate::report::shares::{self, Place};
use crate::report::table::Table;

/// Empty for a run that is no breakdown.
pub fn render(breakdown: &Breakdown) -> String {
    let key = shares::key(breakdown).map(|key| paragraph(key, "", ""));
    shares::places(breakdown).iter().map(place).chain(key).collect::<Vec<_>>().join("\n")
}

fn place(place: &Place) -> String {
    let label = if place.origin.source == Source::Emulated { " (emulated)" } else { "" };
    let tables: String = place.tables.iter().map(table).collect();
    paragraph(&format!("Breakdown of {}{label}", place.title), "", "") + &tables
}

fn table(shares::Table { headings: [names, slowdown, share], rows }: &shares::Table) -> String {
    let mut table = Table::new("<>><>");
    table.row([names, slowdown, &"95% interval", &"", share]);
    for row in rows {
        let indent = if row.inner { "  " } else { "" };
        let name = format!("{indent}{}", row.id.as_ref().unwrap_or(&row.name));
        let [share, range] = row.share();
        let remark = match (&row.id, row.slowdown, row.share.and_then(|share| share.interval)) {
            (Some(_), ..) => format!("{}; {}", row.name, row.how),
            (_, None, Some(_)) => format!("{}; 95% interval {range}", row.how),
            _ => row.how.clone(),
        };
        table.row([name].into_iter().chain(row.figures()).chain([share]));
        for line in [&remark].into_iter().chain(&row.risks) {
            table.heading(paragraph(line, "      ", "        "));
        }
    }
    format!("\n{}", table.render("  "))
}
