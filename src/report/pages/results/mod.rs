//! The page of `spectax run`, `report` and `compare`.

mod breakdown;
mod changes;
mod charts;
mod counters;
mod machines;
mod study;

use schemars::JsonSchema;
use serde::Serialize;

use crate::analysis::Report;
use crate::base::collections::grouped;
use crate::base::text::listed;
use crate::base::units::rough_duration;
use crate::report::document::{Block, Document, NextStep, Section, Table};
use crate::report::export::{csv, gobench, prometheus};
use crate::report::index::Index;
use crate::report::{Export, Format, Page, words};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Report")]
pub struct Results {
    /// The answer, in a sentence or a few.
    pub summary: Vec<String>,
    /// The index of the headline in `summary`, where a `compare` first says what changed.
    #[serde(skip)]
    headline: usize,
    #[serde(flatten)]
    pub report: Report,
}

impl From<Report> for Results {
    fn from(report: Report) -> Self {
        let (mut summary, headline) = words::of_report(&report);
        // The study of counters left open where the increase arises, so the answer to that leads.
        let leads = report.study.is_some() && report.failures.is_empty();
        let place = if leads { headline } else { summary.len() };
        summary.splice(place..place, counters::increases(&report));
        Self { summary, headline, report }
    }
}

impl Page for Results {
    const EXPORTS: &'static [Export<Self>] = &[
        (Format::Csv, |page| csv::of_report(&page.report)),
        (Format::Gobench, |page| Ok(gobench::render(&page.report))),
        (Format::Prometheus, |page| Ok(prometheus::render(&page.report))),
    ];

    fn document(&self) -> Document {
        let (report, index) = (&self.report, &Index::new(&self.report));
        let mut answer = self.summary.clone();
        answer.rotate_left(self.headline);
        let [differences, same] = machines::states(report);
        let mut sections = vec![
            breakdown::section(report),
            changes::gated(report, index),
            changes::others(report, index),
            changes::costs(report),
            changes::ratios(report, index),
            changes::values(report, index),
            machines::section(report),
            counters::statistics(report),
            charts::sweeps(report, index),
            charts::spreads(report, true),
            charts::spreads(report, false),
            workloads(report),
            machines::configs(report),
            Section::new("Not measured", [Block::List(words::skips(&report.skipped).collect())]),
        ];
        // In a `compare`, what differs between the sides comes before the figures that it explains.
        sections.insert(if report.method.across_runs { 0 } else { sections.len() }, differences);
        sections.extend([same, method(report)]);
        sections.splice(0..0, study::sections(report));
        let next = report.next.iter().map(|it| NextStep::new(&it.what, &it.command));
        let sources = grouped(report.measurements.iter().map(|m| m.source), |source| *source);
        Document {
            verb: "report",
            answer,
            context: machines::context(report).into_iter().chain(origin(report)).collect(),
            sources: sources.iter().map(|same| same[0]).collect(),
            banner: report.gate.as_ref().map(words::banner),
            sections,
            notes: words::notes(report),
            next: study::next(report).into_iter().chain(next).collect(),
        }
    }
}

/// The files, with when and for how long they were measured.
fn origin(report: &Report) -> Option<String> {
    let mut text = format!("From {}", listed(&report.method.files, 3));
    if let Some((day, time)) = report.method.started.as_ref().and_then(|it| it.split_once('T')) {
        text += &format!(", started on {day} at {} UTC", time.get(..5).unwrap_or(time));
    }
    let length = report.method.seconds.map(|it| format!("{} of measuring", rough_duration(it)));
    let trials = changes::trials(report).map(|trials| format!("{trials} of each"));
    let amounts = Vec::from_iter(length.into_iter().chain(trials));
    text.extend((!amounts.is_empty()).then(|| format!(" ({})", amounts.join(", "))));
    (!report.method.files.is_empty()).then_some(text)
}

/// What each workload is. The steps of a sweep share a row.
fn workloads(report: &Report) -> Section {
    let alike = grouped(&report.workloads, |info| &info.description);
    let rows = alike.iter().map(|same| {
        let names = Vec::from_iter(same.iter().map(|info| &info.name));
        (listed(&names, 2), &same[0].description)
    });
    Section::new("Workloads", [Table { has_code: true, ..Table::of_pairs(rows) }.into()])
}

fn method(report: &Report) -> Section {
    let mut blocks = vec![Block::Paragraph(report.method.description.to_string())];
    if let Some(command) = &report.method.command {
        blocks.extend([Block::Paragraph("To repeat it:".into()), Block::Command(command.clone())]);
    }
    Section::new("Method", blocks).detail()
}
