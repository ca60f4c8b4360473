//! The report for a terminal of 80 columns: the answer, the table, then what was not measured.

mod breakdown;
mod figures;
mod fold;

use unicode_width::UnicodeWidthStr;

use super::rows::{COSTS_TITLE, Index, word};
use super::table::Table;
use crate::analysis::{CostChange, Gate, Measurement, Report, StateTable};
use crate::base::number::{interval, percent};
use crate::base::text::{counted, listed, paragraph, plain, plain_lines};
use crate::base::units::rough_duration;
use crate::record::{Check, Skip};

const MOST_GATE_LINES: usize = 6;

pub fn render(report: &Report) -> String {
    let mut sections: Vec<String> =
        vec![report.summary.iter().map(|sentence| paragraph(sentence, "", "")).collect()];
    sections.extend(report.gate.as_ref().map(gate));
    if report.method.across_runs {
        for table in &report.states {
            sections.extend([
                changes(table, true, "What changed"),
                changes(table, false, "What else differs"),
            ]);
        }
    }
    sections.push(breakdown::render(&report.breakdown));
    let index = Index::new(report);
    for machine in report.measurements.chunk_by(|a, b| a.machine == b.machine) {
        sections.extend([about(report, machine), figures::render(report, machine, &index)]);
    }
    sections.push(costs(report));
    sections.push(checks(report));
    sections.push(bullets("Warnings", report.warnings.iter().cloned()));
    sections.push(titled("Failed", skip_lines(&report.failures)));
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

pub fn gate(gate: &Gate) -> String {
    let findings = gate.findings();
    let mut lines: Vec<String> =
        findings.iter().map(|(kind, what)| format!("{kind}: {what}")).collect();
    if lines.len() > MOST_GATE_LINES {
        let more =
            format!("and {} more, which --format json lists", lines.len() + 1 - MOST_GATE_LINES);
        lines.splice(MOST_GATE_LINES - 1.., [more]);
    }
    let lines = lines.iter().map(|line| paragraph(line, "  - ", "    "));
    format!("{}\n{}", gate.headline(), lines.collect::<String>())
}

fn costs(report: &Report) -> String {
    let (shown, folded): (Vec<_>, Vec<_>) = report.costs.iter().partition(|cost| {
        report.show_all || report.costs.len() <= fold::FEW || cost.verdict.is_change()
    });
    let mut table = Table::new(">>>><");
    if !shown.is_empty() {
        table.row(["before", "after", "change", "95% interval", "verdict"]);
    }
    for cost in shown {
        let CostChange { workload, of, over, baseline, config, .. } = cost;
        table.heading(paragraph(
            &format!("{workload}: {of} over {over}, from {baseline} to {config}"),
            "  ",
            "    ",
        ));
        let figures = [cost.before, cost.after, cost.change].map(percent);
        table.row(figures.into_iter().chain([interval(cost.interval), word(cost.verdict)]));
    }
    if !folded.is_empty() {
        table.heading(format!(
            "  No clear change in {}: --all shows them.\n",
            counted(folded.len(), "cost")
        ));
    }
    titled(COSTS_TITLE, table.render("    "))
}

pub fn titled(title: &str, body: String) -> String {
    if body.is_empty() { body } else { format!("{title}\n{body}") }
}

pub fn bullets(title: &str, items: impl Iterator<Item = String>) -> String {
    titled(title, items.map(|item| paragraph(&item, "  - ", "    ")).collect())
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
    // A group of machines is named after its CPU.
    let cpu = first("CPU").filter(|cpu| !name.starts_with(cpu));
    let facts: Vec<String> =
        cpu.into_iter().chain(first("kernel").map(|kernel| format!("kernel {kernel}"))).collect();
    let mut text = paragraph(
        &[name.clone(), facts.join(", ")].join(if facts.is_empty() { "" } else { ": " }),
        "",
        "  ",
    );
    if let Some((table, active)) = table.zip(row("active mitigations")) {
        let ids = |index: usize| {
            active.values[index]
                .iter()
                .flat_map(|ids| ids.split(", "))
                .filter(|id| *id != "none")
                .collect::<Vec<_>>()
        };
        let under =
            if active.differs { format!(" under {}", table.configs[0]) } else { String::new() };
        text += &paragraph(
            &format!("Mitigations{under}: {}", active.values[0].as_deref().unwrap_or("unknown")),
            "  ",
            "    ",
        );
        for (index, config) in table.configs.iter().enumerate().filter(|(index, _)| {
            active.values[*index].is_some() && report.breakdown.totals.is_empty()
        }) {
            let lacks = |word, from: usize, to: usize| {
                let missing: Vec<&str> =
                    ids(from).into_iter().filter(|id| !ids(to).contains(id)).collect();
                (!missing.is_empty()).then(|| format!("{word} {}", missing.join(", ")))
            };
            let changes: Vec<String> =
                lacks("adds", index, 0).into_iter().chain(lacks("drops", 0, index)).collect();
            if !changes.is_empty() {
                text +=
                    &paragraph(&format!("{config} {}", changes.join(" and ")), "    ", "      ");
            }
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
            paragraph(&format!("{}{meaning}: {}", word(check), listed(&names, 30)), "  ", "    ")
        })
    };
    titled("Configurations", all.into_iter().filter_map(line).collect())
}
