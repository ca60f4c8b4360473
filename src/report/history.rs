//! A history as text and as CSV.

use anyhow::Result;

use super::rows::word;
use super::table::Table;
use super::{csv, html, json, text};
use crate::analysis::{DatedValue, History, Step, TimeSeries, day};
use crate::base::error::usage;
use crate::base::number::{interval, percent, quantity};
use crate::base::text::{counted, paragraph};
use crate::record::Source;
use crate::stats::median;

/// The text draws the newest runs, one character each.
const MOST_BARS: usize = 72;
const FEW_BARS: usize = 30;

pub fn render(history: &History, format: super::Format) -> Result<String> {
    match format {
        super::Format::Text => Ok(as_text(history)),
        super::Format::Json => json(history),
        super::Format::Csv => as_csv(history),
        super::Format::Html => html::history::render(history),
        _ => {
            Err(usage(format!("a history has no form in {format:?}: use text, json, csv or html")))
        }
    }
}

pub fn steps_of<'a>(
    history: &'a History,
    series: &'a TimeSeries,
) -> impl Iterator<Item = &'a Step> {
    history.steps.iter().filter(|step| step.subject == series.subject)
}

fn as_text(history: &History) -> String {
    let mut sections: Vec<String> =
        vec![history.summary.iter().map(|sentence| paragraph(sentence, "", "")).collect()];
    sections.extend(history.gate.as_ref().map(text::gate));
    let (whole, steady): (Vec<_>, Vec<_>) = (history.series.iter())
        .partition(|series| history.show_all || steps_of(history, series).next().is_some());
    sections.extend(whole.iter().map(|series| series_text(history, series)));
    let mut table = Table::new("<><");
    for series in &steady {
        let values = Vec::from_iter(series.runs.iter().map(|run| run.value));
        table.row([
            title(series),
            quantity(median(&values), &series.subject.unit),
            bars(series, FEW_BARS),
        ]);
    }
    sections.push(text::titled("With no step (--all lists the runs)", table.render("  ")));
    sections.push(text::bullets("Warnings", history.warnings.iter().cloned()));
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

fn title(TimeSeries { subject, .. }: &TimeSeries) -> String {
    match subject.source {
        Source::Measured => subject.to_string(),
        source => format!("{subject} ({})", word(source)),
    }
}

/// A row for each level, or with `--all` for each run.
fn series_text(history: &History, series: &TimeSeries) -> String {
    let subject = &series.subject;
    let mut table = Table::new("<>><");
    table.heading(paragraph(&title(series), "", "  "));
    table.heading(format!("  {}\n", bars(series, MOST_BARS)));
    let step_at = |file: &str| steps_of(history, series).find(|step| step.file == file);
    let together = |a: &DatedValue, b: &DatedValue| {
        !history.show_all && a.level.is_some() && a.level == b.level && step_at(&b.file).is_none()
    };
    for runs in series.runs.chunk_by(together) {
        let (first, last) = (&runs[0], &runs[runs.len() - 1]);
        let (dates, value) = match runs.len() {
            1 => (day(&first.at).to_owned(), first.value),
            _ => (
                format!("{} to {}", day(&first.at), day(&last.at)),
                first.level.unwrap_or(first.value),
            ),
        };
        let step = step_at(&first.file);
        let note = match step {
            Some(step) => format!(
                "{} ({}) {}",
                percent(step.change),
                interval(step.interval),
                word(step.verdict)
            ),
            None if first.level.is_none() && first.value > 0.0 => "outlier".to_owned(),
            None => String::new(),
        };
        table.row([dates, counted(runs.len(), "run"), quantity(value, &subject.unit), note]);
        if let Some(step) = step {
            let stalls = if step.stalls { ", in the mean alone" } else { "" };
            table.heading(paragraph(
                &format!("from {}{stalls}: {}", step.file, step.cause()),
                "    ",
                "      ",
            ));
        }
    }
    table.render("  ")
}

/// The bars span at least a tenth of the value, so that noise does not look like a change.
fn bars(series: &TimeSeries, most: usize) -> String {
    let bars = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let values =
        || series.runs[series.runs.len().saturating_sub(most)..].iter().map(|run| run.value);
    let (low, high) = (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max));
    let span = (high - low).max(0.1 * low.abs());
    values().map(|value| bars[(((value - low) / span * 7.0).round() as usize).min(7)]).collect()
}

/// A row for each run of each series. `change` and `changed` are filled where a step begins.
fn as_csv(history: &History) -> Result<String> {
    const HEADER: &str = "date,file,machine,workload,metric,config,value,unit,better,source,mean,level,\
        change,interval_low,interval_high,changed,gate_limit,gate";
    let gate = history.gate.as_ref().map(|gate| [gate.limit.to_string(), word(gate.result)]);
    let mut writer = ::csv::Writer::from_writer(Vec::new());
    writer.write_record(HEADER.split(','))?;
    for series in &history.series {
        let it = &series.subject;
        for run in &series.runs {
            let names = [&run.at, &run.file, &it.machine, &it.workload, &it.metric, &it.config];
            let mut cells = names.map(|name| csv::text(name)).to_vec();
            cells.extend([
                run.value.to_string(),
                csv::text(&it.unit),
                word(it.better),
                word(it.source),
            ]);
            cells.extend([
                run.mean.to_string(),
                run.level.map(|it| it.to_string()).unwrap_or_default(),
            ]);
            if let Some(step) = steps_of(history, series).find(|step| step.file == run.file) {
                cells.extend(csv::change(step.change, step.interval));
                cells.push(csv::text(&step.changed.join("; ")));
            }
            cells.resize(HEADER.split(',').count() - 2, String::new());
            writer.write_record(cells.into_iter().chain(gate.clone().unwrap_or_default()))?;
        }
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
