//! The sections that put a run beside the study that it repeats.

use crate::analysis::{RepeatedStudy, Report, StudyRow};
use crate::base::collections::grouped;
use crate::base::number::{interval, percent};
use crate::report::document::{Block, NextStep, Row, Section, Table};
use crate::report::words::label;

/// The two sets of figures side by side, and what differs between the two experiments.
pub fn sections(report: &Report) -> Vec<Section> {
    let Some(RepeatedStudy { title, credit, rows, differences, .. }) = &report.study else {
        return Vec::new();
    };
    let one_machine = rows.iter().all(|row| row.machine == rows[0].machine);
    let tables = grouped(rows, |row| (&row.machine, &row.baseline, row.source));
    let tables = tables.iter().map(|rows| table(rows, one_machine).into());
    let note = match rows.is_empty() {
        true => "None of its figures corresponds to what was measured here.",
        false => "Its figures are shown for comparison only, and enter no interval or verdict.",
    };
    let credit = Block::Paragraph(format!("The study is by {credit}. {note}"));
    vec![
        Section::new(format!("{title}: here and in 2018"), tables.chain([credit])),
        Section::new("What differs from the study", [Block::List(differences.clone())]),
    ]
}

fn table(rows: &[&StudyRow], one_machine: bool) -> Table {
    let StudyRow { machine, baseline, config, source, .. } = rows[0];
    let one_config = rows.iter().all(|row| row.config == *config);
    let row = |row: &&StudyRow| {
        let config = if one_config { String::new() } else { row.config.clone() };
        let here = row.here.map(|it| percent(it.change)).unwrap_or_default();
        let ends = row.here.and_then(|it| it.interval).map(|it| interval(Some(it)));
        let names = [row.workload.clone(), row.metric.clone(), config];
        Row::new([names, [here, ends.unwrap_or_default(), published(row.published)]].concat())
    };
    let titles = ["Workload", "Metric", "Configuration", ">Here", ">95% interval", ">In 2018"];
    let who = if one_config { format!("{config} against") } else { "Against".to_owned() };
    let on = if one_machine { String::new() } else { format!(", on {machine}") };
    let table = Table { grouping: 2, ..Table::new(&titles, rows.iter().map(row)) };
    table.captioned(format!("{who} {baseline}{on}{}", label(*source)))
}

fn published([low, high]: [f64; 2]) -> String {
    match low == high {
        true if low == 0.0 => "no change".to_owned(),
        true => percent(low),
        false => interval(Some([low, high])),
    }
}

/// How to get the other half of a before-and-after study.
pub fn next(report: &Report) -> Option<NextStep> {
    let is_half = report.study.as_ref()?.rows.iter().any(|row| row.here.is_none());
    let purpose = "Run the study again after the update, and then compare the two result files";
    is_half.then(|| NextStep::new(purpose, "spectax compare BEFORE.jsonl AFTER.jsonl"))
}
