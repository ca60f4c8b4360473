//! The page of `spectax report --history`.

use serde::Serialize;

use crate::analysis::{DatedValue, History, Subject, TimeSeries, day};
use crate::base::collections::grouped;
use crate::base::number::{interval, percent, quantity};
use crate::report::document::{Block, Document, Dot, Line, Plot, Row, Section, Table};
use crate::report::export::csv;
use crate::report::words::{self, label};
use crate::report::{Export, Format, Page};

/// A sparkline draws this many of the newest runs, one character each.
const MOST_BARS: usize = 30;
const DATE_TICKS: usize = 3;

#[derive(Serialize)]
pub struct Timeline {
    /// The answer, in a sentence or a few.
    summary: Vec<String>,
    #[serde(flatten)]
    pub history: History,
}

impl From<History> for Timeline {
    fn from(history: History) -> Self {
        Self { summary: words::of_history(&history), history }
    }
}

impl Page for Timeline {
    const EXPORTS: &'static [Export<Self>] =
        &[(Format::Csv, |page| csv::of_history(&page.history))];

    fn document(&self) -> Document {
        let history = &self.history;
        let stepped = history.series.iter().filter(|it| history.steps_of(it).next().is_some());
        let alike = grouped(&history.series, |TimeSeries { subject, .. }| {
            (&subject.machine, &subject.workload, &subject.metric, &subject.unit, subject.source)
        });
        let sources = grouped(history.series.iter().map(|it| it.subject.source), |source| *source);
        let overview = Table::new(
            &["Series", ">Newest", "The latest runs"],
            history.series.iter().map(overview),
        );
        Document {
            verb: "report --history",
            answer: self.summary.clone(),
            sources: sources.iter().map(|same| same[0]).collect(),
            banner: history.gate.as_ref().map(words::banner),
            sections: vec![
                Section::new("Steps", stepped.map(|series| levels(history, series, false))),
                Section::new("Over time", alike.iter().map(|series| chart(history, series))),
                Section::new("Overview", [overview.into()]),
                Section::new(
                    "Every run",
                    history.series.iter().map(|it| levels(history, it, true)),
                )
                .detail(),
            ],
            notes: words::warning_notes(&history.warnings).collect(),
            ..Document::default()
        }
    }
}

fn title(subject: &Subject) -> String {
    format!("{subject}{}", label(subject.source))
}

fn overview(series: &TimeSeries) -> Row {
    let newest = series.runs.last().map(|run| quantity(run.value, &series.subject.unit));
    Row::new([title(&series.subject), newest.unwrap_or_default(), sparkline(series)])
}

/// A table with a row for each level, or with `each_run` for each run.
fn levels(history: &History, series: &TimeSeries, each_run: bool) -> Block {
    let step_at = |run: &DatedValue| history.steps_of(series).find(|step| step.file == run.file);
    let together = |a: &DatedValue, b: &DatedValue| {
        !each_run && a.level.is_some() && a.level == b.level && step_at(b).is_none()
    };
    let row = |runs: &[DatedValue]| {
        let (first, last) = (&runs[0], &runs[runs.len() - 1]);
        let (dates, value) = match first.level.filter(|_| runs.len() > 1) {
            Some(level) => (format!("{} to {}", day(&first.at), day(&last.at)), level),
            None => (day(&first.at).to_owned(), first.value),
        };
        let count = if each_run { String::new() } else { runs.len().to_string() };
        let mut row = Row::new([dates, count, quantity(value, &series.subject.unit)]);
        if let Some(step) = step_at(first) {
            let stalls = if step.stalls { ", in the mean alone" } else { "" };
            row.cells.extend([
                percent(step.change),
                interval(step.interval),
                step.verdict.to_string(),
            ]);
            row.notes.push(format!("From {}{stalls}. {}", step.file, words::cause(step, 20)));
        } else if first.level.is_none() && first.value > 0.0 {
            row.cells.extend(["", "", "outlier"].map(str::to_owned));
        }
        row
    };
    let titles = ["Date", ">Runs", ">Value", ">Change", ">95% interval", "Verdict"];
    Table::new(&titles, series.runs.chunk_by(together).map(row))
        .captioned(title(&series.subject))
        .into()
}

/// The bars span at least a tenth of the value, so that noise does not look like a change.
fn sparkline(series: &TimeSeries) -> String {
    let bars = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let values =
        || series.runs[series.runs.len().saturating_sub(MOST_BARS)..].iter().map(|run| run.value);
    let (low, high) = (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max));
    let span = (high - low).max(0.1 * low.abs());
    values().map(|value| bars[(((value - low) / span * 7.0).round() as usize).min(7)]).collect()
}

/// A chart of one metric under each configuration. The runs are evenly spaced, so that a busy day
/// hides none of them.
fn chart(history: &History, all: &[&TimeSeries]) -> Block {
    let Subject { machine, workload, metric, unit, better, source, .. } = &all[0].subject;
    let mut runs = Vec::from_iter(all.iter().flat_map(|series| &series.runs));
    runs.sort_by_key(|run| run.index);
    runs.dedup_by_key(|run| run.index);
    let place = |run: &DatedValue| runs.partition_point(|other| other.index < run.index) as f64;
    let line = |series: &&TimeSeries| Line {
        name: series.subject.config.clone(),
        points: series.runs.iter().map(|run| Dot::at(place(run), run.value)).collect(),
    };
    let steps = Vec::from_iter(all.iter().flat_map(|series| history.steps_of(series)));
    let stepped = runs.iter().filter(|run| steps.iter().any(|step| step.file == run.file));
    let dated = runs.iter().step_by(runs.len().div_ceil(DATE_TICKS));
    let plot = Plot {
        x_labels: dated.map(|run| (place(run), day(&run.at).to_owned())).collect(),
        rules: stepped.map(|run| place(run) - 0.5).collect(),
        ..Plot::of_values(
            &words::metric(metric, *better),
            unit,
            "runs, by date",
            all.iter().map(line).collect(),
        )
    };
    let on = if machine.is_empty() { "" } else { ", on " };
    Block::Charts {
        title: format!("{workload}{on}{machine}{}", label(*source)),
        panels: vec![Block::Plot(plot)],
    }
}
