//! The report for a terminal of 80 columns: the answer, the table, then what was not measured.

use unicode_width::UnicodeWidthStr;

use super::number::{figure, interval, percent, quantity};
use super::table::Table;
use crate::analysis::{Comparison, Measurement, Report, StateTable};
use crate::base::text::{WIDTH, counted, listed, paragraph, plain, plain_lines};
use crate::base::units::rough_duration;
use crate::record::{Check, Skip, Source};

pub fn render(report: &Report) -> String {
    let mut sections: Vec<String> =
        vec![report.summary.iter().map(|sentence| paragraph(sentence, "", "")).collect()];
    if report.method.across_runs {
        for table in &report.states {
            sections.extend([
                changes(table, true, "What changed"),
                changes(table, false, "What else differs"),
            ]);
        }
    }
    sections.push(super::breakdown::text(&report.breakdown));
    for machine in report.measurements.chunk_by(|a, b| a.machine == b.machine) {
        sections.extend([about(report, machine), figures(report, machine)]);
    }
    sections.push(checks(report));
    sections.push(bullets("Warnings", report.warnings.iter().cloned()));
    sections.push(skips("Failed", &report.failures));
    let next = report.next.iter().map(|next| {
        format!(
            "{}      {}\n",
            paragraph(&format!("{}:", next.what), "  - ", "    "),
            plain(&next.command)
        )
    });
    sections.push(titled("Not measured", skip_lines(&report.skipped) + &next.collect::<String>()));
    let length = report
        .method
        .seconds
        .map_or(String::new(), |seconds| format!(" ({} of measuring)", rough_duration(seconds)));
    sections.push(paragraph(
        &format!("From {}{length}", listed(&report.method.files, 3)),
        "",
        "  ",
    ));
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

fn titled(title: &str, body: String) -> String {
    if body.is_empty() { body } else { format!("{title}\n{body}") }
}

fn bullets(title: &str, items: impl Iterator<Item = String>) -> String {
    titled(title, items.map(|item| paragraph(&item, "  - ", "    ")).collect())
}

fn skips(title: &str, skips: &[Skip]) -> String {
    titled(title, skip_lines(skips))
}

/// A reason's later lines are a program's own output, and stay as they were.
fn skip_lines(skips: &[Skip]) -> String {
    let lines = |alike: &[Skip]| {
        let names: Vec<&String> = alike.iter().map(|skip| &skip.name).collect();
        let (first, rest) = alike[0].reason.split_once('\n').unwrap_or((&alike[0].reason, ""));
        let rest: String = plain_lines(rest).lines().map(|line| format!("    {line}\n")).collect();
        paragraph(&format!("{}: {first}", listed(&names, 8)), "  - ", "    ") + &rest
    };
    skips.chunk_by(|a, b| a.reason == b.reason).map(lines).collect()
}

fn changes(table: &StateTable, mitigation: bool, title: &str) -> String {
    let width = table.configs.iter().map(|name| name.width()).max().unwrap_or(0).min(20);
    let mut text = String::new();
    for row in table.rows.iter().filter(|row| row.differs && row.mitigation == mitigation) {
        text += &paragraph(&row.item, "  ", "  ");
        for (name, value) in table.configs.iter().zip(&row.values) {
            let lead = format!("    {:width$}  ", plain(name));
            text +=
                &paragraph(value.as_deref().unwrap_or("unknown"), &lead, &" ".repeat(width + 6));
        }
    }
    titled(title, text)
}

/// The machine, what it pays for under the first configuration, and the kind of figure.
fn about(report: &Report, measurements: &[Measurement]) -> String {
    let name = &measurements[0].machine;
    let table = report
        .states
        .iter()
        .find(|table| table.machine == *name)
        .filter(|_| !report.method.across_runs);
    let row = |item: &str| table?.rows.iter().find(|row| row.item == item);
    let first = |item: &str| row(item)?.values.first()?.clone();
    let facts: Vec<String> =
        [first("CPU"), first("kernel").map(|kernel| format!("kernel {kernel}"))]
            .into_iter()
            .flatten()
            .collect();
    let mut text = paragraph(
        &[name.clone(), facts.join(", ")].join(if facts.is_empty() { "" } else { ": " }),
        "",
        "  ",
    );
    if let Some((table, active)) = table.zip(row("active mitigations")) {
        let shown =
            if active.differs && table.configs.len() <= 4 { table.configs.len() } else { 1 };
        for (config, value) in table.configs.iter().zip(&active.values).take(shown) {
            let under = if active.differs { format!(" under {config}") } else { String::new() };
            text += &paragraph(
                &format!("Mitigations{under}: {}", value.as_deref().unwrap_or("unknown")),
                "  ",
                "    ",
            );
        }
    }
    if let Some(clock) = measurements.iter().find_map(|measurement| measurement.clock.as_ref()) {
        text += &paragraph(
            &format!("Cycles: {}, {:.2} GHz", clock.name, clock.hertz / 1e9),
            "  ",
            "    ",
        );
    }
    for fleet in report.fleets.iter().filter(|fleet| fleet.name == *name) {
        text += &paragraph(
            &format!("Each of these is one trial: {}", listed(&fleet.machines, 8)),
            "  ",
            "    ",
        );
        text.extend(
            fleet.outliers.iter().map(|(machine, how)| {
                paragraph(&format!("Outlier {machine}: {how}"), "  ", "    ")
            }),
        );
    }
    text
}

fn figures(report: &Report, measurements: &[Measurement]) -> String {
    let comparisons: Vec<&Comparison> =
        report.comparisons.iter().filter(|row| row.machine == measurements[0].machine).collect();
    if comparisons.is_empty() {
        return values_only(measurements);
    }
    let mut baselines: Vec<&String> = comparisons.iter().map(|row| &row.baseline).collect();
    baselines.sort();
    baselines.dedup();
    let mut by_row = std::collections::HashMap::<_, Vec<&Comparison>>::new();
    comparisons.iter().for_each(|row| {
        by_row.entry((&row.workload, &row.metric, &row.config)).or_default().push(row)
    });
    // Cycles are the first thing to go when the names are long.
    let layout = |with_cycles: bool| {
        let mut table = Table::new("<>>>><");
        let has_cycles =
            with_cycles && measurements.iter().any(|measurement| measurement.cycles.is_some());
        table.row([
            "",
            "value",
            if has_cycles { "cycles" } else { "" },
            "change",
            "95% interval",
            "verdict",
        ]);
        for row in
            measurements.chunk_by(|a, b| (&a.workload, &a.metric) == (&b.workload, &b.metric))
        {
            table.heading(paragraph(&heading(row), "", "  "));
            for measurement in row {
                let cycles =
                    measurement.cycles.filter(|_| has_cycles).map_or(String::new(), figure);
                let own = [
                    format!("  {}", measurement.config),
                    quantity(measurement.value, &measurement.unit),
                    cycles,
                ];
                let against = by_row
                    .get(&(&measurement.workload, &measurement.metric, &measurement.config))
                    .map_or(&[][..], Vec::as_slice);
                match against {
                    [only] if baselines.len() == 1 => {
                        table.row(own.into_iter().chain(outcome(only)))
                    }
                    _ => {
                        table.row(own);
                        for comparison in against {
                            let lead = [
                                format!("    against {}", comparison.baseline),
                                String::new(),
                                String::new(),
                            ];
                            table.row(lead.into_iter().chain(outcome(comparison)));
                        }
                    }
                }
            }
        }
        table.render("")
    };
    Some(layout(true))
        .filter(|text| text.lines().all(|line| line.width() <= WIDTH))
        .unwrap_or_else(|| layout(false))
}

fn outcome(comparison: &Comparison) -> [String; 3] {
    [
        percent(comparison.change),
        interval(comparison.interval),
        format!("{:?}", comparison.verdict).to_lowercase(),
    ]
}

fn heading(row: &[Measurement]) -> String {
    let Measurement { workload, metric, better, main, .. } = &row[0];
    let mut notes = Vec::new();
    if *better == crate::workload::Better::Higher {
        notes.push("higher is better".to_owned());
    }
    if *main {
        let (fewest, most) = row
            .iter()
            .fold((usize::MAX, 0), |(low, high), m| (low.min(m.trials), high.max(m.trials)));
        notes.push(if fewest == most {
            counted(most, "trial")
        } else {
            format!("{fewest} to {most} trials")
        });
        notes.extend(row.iter().find_map(|measurement| label(measurement.source)));
    }
    let notes = if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(", ")) };
    if *main { format!("{workload}: {metric}{notes}") } else { format!(" {metric}{notes}") }
}

fn label(source: Source) -> Option<String> {
    (source != Source::Measured).then(|| format!("{source:?}").to_lowercase())
}

/// With nothing to compare, a line for each figure is enough.
fn values_only(measurements: &[Measurement]) -> String {
    let several =
        measurements.iter().any(|measurement| measurement.config != measurements[0].config);
    let mut table = Table::new("<<<>>><");
    let has_cycles = measurements.iter().any(|measurement| measurement.cycles.is_some());
    table.row(["", "", "", "value", if has_cycles { "cycles" } else { "" }, "trials"]);
    for m in measurements {
        let long = m.workload.width() > 36;
        if m.main && long {
            table.heading(paragraph(&m.workload, "", "  "));
        }
        table.row([
            if m.main && !long { m.workload.clone() } else { String::new() },
            m.metric.clone(),
            if several { m.config.clone() } else { String::new() },
            quantity(m.value, &m.unit),
            m.cycles.map_or(String::new(), figure),
            m.trials.to_string(),
            label(m.source).unwrap_or_default(),
        ]);
    }
    table.render("")
}

fn checks(report: &Report) -> String {
    let all = [Check::Verified, Check::Same, Check::Unverified, Check::Mismatch, Check::Refused];
    let line = |check: Check| {
        let names: Vec<&String> = report
            .configs
            .iter()
            .filter(|config| config.check == check)
            .map(|config| &config.name)
            .collect();
        let meaning = if check == Check::Same { " (as the baseline)" } else { "" };
        (!names.is_empty()).then(|| {
            paragraph(
                &format!(
                    "{}{meaning}: {}",
                    format!("{check:?}").to_lowercase(),
                    listed(&names, 30)
                ),
                "  ",
                "    ",
            )
        })
    };
    titled("Configurations", all.into_iter().filter_map(line).collect())
}
