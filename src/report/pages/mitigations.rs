//! `spectax list mitigations`: how each one in the catalog is measured, or why it is not.

use serde::Serialize;

use crate::report::Page;
use crate::report::document::{self, Block, Document, Section, Table};
use crate::state::Paid;
use crate::state::catalog::{self, Arch, MECHANISMS, Measuring, Mechanism, OTHERS, Unit};

#[derive(Debug, Serialize)]
pub struct Mitigations {
    mitigations: Vec<Row>,
}

#[derive(Debug, Serialize)]
struct Row {
    id: &'static str,
    name: &'static str,
    against: Vec<&'static str>,
    /// The arguments of `spectax run` that measure it.
    run: Option<String>,
    /// The rows of `auto` that it is in.
    rows: Vec<String>,
    why_not: Option<&'static str>,
}

impl Row {
    fn new(id: &'static str, name: &'static str, files: &[&str], measuring: Measuring) -> Self {
        let against = files.iter().filter_map(|file| Some(catalog::vulnerability(file)?.name));
        let (run, why_not) = match measuring {
            Measuring::ByUnit => (None, None),
            Measuring::With(arguments) => (Some(arguments.to_owned()), None),
            Measuring::Never(reason) => (None, Some(reason)),
        };
        Self { id, name, against: against.collect(), run, rows: Vec::new(), why_not }
    }

    fn of(mechanism: &Mechanism) -> Self {
        let Mechanism { id, name, paid, measuring, .. } = *mechanism;
        let entries = catalog::vulnerabilities().filter(|entry| {
            let mut readings = entry.statuses.iter().chain(entry.fields);
            entry.mechanisms.contains(mechanism) || readings.any(|it| it.runs.contains(&id))
        });
        let mut row = Self::new(id, name, &Vec::from_iter(entries.map(|it| it.file)), measuring);
        let name = |unit: &Unit| {
            format!(
                "without-{}{}",
                unit.name,
                if unit.arch == Arch::Arm64 { " (arm64)" } else { "" }
            )
        };
        if measuring == Measuring::ByUnit && paid != Paid::OnRequest {
            let units = catalog::units().into_iter().filter(|unit| unit.mechanisms.contains(&id));
            row.rows = units.map(name).collect();
            let configs = if paid == Paid::VmExit { "auto+guest" } else { "auto" };
            row.run = (!row.rows.is_empty()).then(|| format!("--on reboot --configs {configs}"));
        }
        row
    }

    fn how(&self) -> String {
        match (&self.run, &self.rows[..]) {
            (Some(run), []) => format!("`{run}`"),
            (Some(run), rows) => format!("`{run}`: {}", rows.join(", ")),
            (None, _) => format!("Not measured: {}", self.why_not.unwrap_or("no way is known")),
        }
    }
}

impl Mitigations {
    pub fn all() -> Self {
        let others = OTHERS.iter().map(|it| Row::new(it.id, it.name, it.against, it.measuring));
        let mechanisms = MECHANISMS.iter().map(|mechanism| Row::of(mechanism));
        Self { mitigations: mechanisms.chain(others).collect() }
    }
}

impl Page for Mitigations {
    fn document(&self) -> Document {
        let row = |row: &Row| {
            let name = format!("{} (`{}`)", row.name, row.id);
            document::Row::new([name, row.against.join(", "), row.how()])
        };
        let titles = ["Mitigation", "Against", "Arguments, and the rows that they give"];
        let table =
            Table { has_code: true, ..Table::new(&titles, self.mitigations.iter().map(row)) };
        let places = "A mitigation gets its row of `auto` only where it is active. `--on ssh://HOST` \
            does the same as `--on reboot`, and so does `--on vm` for what a guest's kernel controls.";
        Document {
            verb: "list mitigations",
            answer: vec![
                "These are the arguments of `spectax run` that measure each mitigation.".into(),
            ],
            sections: vec![Section::new("", [Block::Paragraph(places.into()), table.into()])],
            ..Document::default()
        }
    }
}
