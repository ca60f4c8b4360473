//! The page of `spectax doctor`.

use serde::Serialize;

use crate::base::text::counted;
use crate::report::Page;
use crate::report::document::{Document, Row, Section, Table};
use crate::target::check::{Check, Status, Topic};

#[derive(Serialize)]
pub struct Examination {
    pub checks: Vec<Check>,
}

impl Page for Examination {
    fn document(&self) -> Document {
        Document {
            verb: "doctor",
            answer: vec![answer(&self.checks)],
            sections: self.checks.chunk_by(|a, b| a.topic == b.topic).map(section).collect(),
            ..Document::default()
        }
    }
}

fn section(checks: &[Check]) -> Section {
    let title = match checks[0].topic {
        Topic::Measuring => "What can be measured",
        Topic::Noise => "What could disturb the figures",
        Topic::Guests => "Guests (--on vm)",
        Topic::Reboots => "Reboots (--on reboot, --on ssh://)",
    };
    let row = |check: &Check| {
        let status = match check.status {
            Status::Ok => "ok",
            Status::Warning => "warning",
            Status::Blocked => "BLOCKED",
        };
        let notes = check.fix.iter().map(|fix| format!("Fix: {fix}")).collect();
        Row { notes, ..Row::new([status, &check.name, &check.detail]) }
    };
    let table = Table { has_code: true, ..Table::new(&["", "", ""], checks.iter().map(row)) };
    Section::new(title, [table.into()])
}

fn answer(checks: &[Check]) -> String {
    let verdict = |topic, works: &str, fails: &str| {
        let mut own = checks.iter().filter(|check| check.topic == topic).peekable();
        own.peek()?;
        Some(
            if own.any(|check| check.status == Status::Blocked) { fails } else { works }.to_owned(),
        )
    };
    let warnings = checks.iter().filter(|check| check.status == Status::Warning).count();
    let sentences = [
        verdict(
            Topic::Measuring,
            "Runs on the machine as it is can go ahead.",
            "Runs are blocked.",
        ),
        verdict(Topic::Guests, "Nothing blocks guests.", "Guests are blocked."),
        verdict(Topic::Reboots, "Nothing blocks reboots.", "Reboots are blocked."),
        (warnings > 0).then(|| format!("{}.", counted(warnings, "warning"))),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
