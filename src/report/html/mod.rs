//! One page that needs no script and no network. The charts are SVG, placed in percentages so
//! that they stretch to any width while their text keeps its size.

mod axis;
mod changes;
pub mod history;
mod plot;
mod states;
mod sweeps;
mod values;
pub(super) mod words;

use anyhow::Result;
use askama::Template;

use self::changes::Forest;
use self::words::{Prose, name};
use super::rows::{COSTS_TITLE, Index, caveats, ratios, word};
use crate::analysis::{Gate, Method, Report};
use crate::base::collections::grouped;
use crate::base::text::{counted, plain};
use crate::base::units::rough_duration;
use crate::record::Source;

/// Small enough to send by mail.
const MOST_BYTES: usize = 4_500_000;
const MOST_ROWS: usize = 2048;

/// How many rows a list on the page may have, and whether any list was cut.
struct RowLimit {
    rows: usize,
    cut: std::cell::Cell<bool>,
}

impl RowLimit {
    /// The first items that fit. `weight` is the number of rows that an item takes.
    fn take<T>(&self, items: impl IntoIterator<Item = T>, weight: impl Fn(&T) -> usize) -> Vec<T> {
        let mut used = 0;
        let fits = |item: &T| {
            let fits = used < self.rows;
            used += weight(item);
            self.cut.set(self.cut.get() || !fits);
            fits
        };
        items.into_iter().take_while(fits).collect()
    }

    /// For a list that is nested in another, and so must be much shorter.
    fn few<T>(&self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        self.take(items, |_| 16)
    }
}

#[derive(Template)]
#[template(path = "page.html", whitespace = "minimize")]
struct Page {
    title: String,
    answer: Prose,
    summary: Vec<Prose>,
    gate: Option<GateBox>,
    sources: Vec<(String, &'static str)>,
    facts: Vec<String>,
    caveats: Vec<(&'static str, Prose)>,
    skipped: Vec<Prose>,
    states_first: bool,
    states: states::States,
    changes: Vec<Forest>,
    other_changes: Vec<Forest>,
    costs: Vec<Forest>,
    shares: Vec<Forest>,
    shares_key: Option<&'static str>,
    ratios: Vec<RatioTable>,
    sweeps: Vec<sweeps::Curves>,
    workloads: Vec<values::WorkloadCharts>,
    has_spread: bool,
    fleets: Vec<FleetList>,
    next: Vec<(Prose, String)>,
    method: Prose,
    threshold: String,
    command: Option<String>,
    files: Vec<String>,
    cut: bool,
}

struct GateBox {
    result: String,
    headline: String,
    findings: Vec<(&'static str, String)>,
}

impl GateBox {
    fn new(gate: &Gate, findings: Vec<(&'static str, &str)>) -> Self {
        let findings = findings.into_iter().map(|(kind, what)| (kind, name(what))).collect();
        Self { result: word(gate.result), headline: gate.headline(), findings }
    }
}

struct RatioTable {
    caption: String,
    baselines: Vec<String>,
    /// The configuration, its value, and its ratios.
    rows: Vec<(String, String, Vec<String>)>,
}

struct FleetList {
    name: String,
    count: String,
    machines: String,
    outliers: Vec<(String, Prose)>,
}

pub fn render(report: &Report) -> Result<String> {
    let index = Index::new(report);
    let mut rows = MOST_ROWS;
    loop {
        let html = page(report, &index, &RowLimit { rows, cut: false.into() }).render()?;
        if html.len() <= MOST_BYTES || rows == 1 {
            return Ok(html + "\n");
        }
        rows /= 2;
    }
}

fn page<'a>(report: &'a Report, index: &Index<'a>, limit: &RowLimit) -> Page {
    let answer = report.summary.get(report.headline).map_or("spectax report", String::as_str);
    let summary = report.summary.iter().filter(|sentence| *sentence != answer);
    let (skipped, caveats): (Vec<_>, Vec<_>) =
        caveats(report).into_iter().partition(|(kind, _)| *kind == "Skipped");
    let styles = plot::Styles::new(report);
    Page {
        title: name(&answer.replace('`', "")),
        answer: Prose::new(answer),
        summary: limit.few(summary.map(|text| Prose::new(text))),
        gate: report.gate.as_ref().map(|gate| GateBox::new(gate, limit.few(gate.findings()))),
        sources: sources(report),
        facts: facts(report),
        caveats: limit.few(caveats.iter().map(|(kind, text)| (*kind, Prose::new(text)))),
        skipped: limit.few(skipped.iter().map(|(_, text)| Prose::new(text))),
        states_first: report.method.across_runs,
        states: states::States::new(report, limit),
        changes: changes::forests(report, index, true, limit),
        other_changes: changes::forests(report, index, false, limit),
        costs: changes::costs(report, limit),
        shares: changes::breakdown(report, limit),
        shares_key: super::shares::key(&report.breakdown),
        ratios: ratio_tables(report, index, limit),
        sweeps: sweeps::curves(report, index, &styles, limit),
        workloads: values::workloads(report, &styles, limit),
        has_spread: report.measurements.iter().any(|m| m.distribution.samples > 1),
        fleets: fleets(report, limit),
        next: limit.few(
            report.next.iter().map(|next| (Prose::new(&next.what), plain(&next.command).into())),
        ),
        method: Prose::new(&report.method.description),
        threshold: axis::short(report.method.threshold * 100.0, "") + "%",
        command: report.method.command.as_deref().map(|command| words::clipped(command, 100_000)),
        files: limit.few(report.method.files.iter().map(|file| name(file))),
        cut: limit.cut.get(),
    }
}

fn sources(report: &Report) -> Vec<(String, &'static str)> {
    let meaning = |source| match source {
        Source::Measured => "",
        Source::Emulated => "an emulated CPU shows no real costs",
        Source::Estimated => "worked out, not measured",
        Source::Imported => "measured by another tool",
    };
    let groups = grouped(report.measurements.iter().map(|m| m.source), |source| *source);
    groups.iter().map(|group| (word(group[0]), meaning(group[0]))).collect()
}

fn facts(report: &Report) -> Vec<String> {
    let Method { started, seconds, .. } = &report.method;
    let machines = match &grouped(&report.measurements, |m| &m.machine)[..] {
        [only] => Some(name(&only[0].machine)),
        _ => None,
    };
    let started = started.as_deref().map(|time| match time.split_once('T') {
        Some((day, time)) => name(&format!("{day} {} UTC", time.get(..5).unwrap_or(time))),
        None => name(time),
    });
    let length = seconds.map(|seconds| format!("ran for {}", rough_duration(seconds)));
    [machines, started, length].into_iter().flatten().collect()
}

fn ratio_tables<'a>(report: &'a Report, index: &Index<'a>, limit: &RowLimit) -> Vec<RatioTable> {
    let tables =
        limit.take(ratios(report, index), |table| table.rows.len() * table.baselines.len());
    let table = |ratios: super::rows::Ratios| RatioTable {
        caption: name(&format!("{}, on {}", ratios.of.workload, ratios.of.machine)),
        baselines: ratios.baselines.iter().map(|baseline| name(baseline)).collect(),
        rows: limit.few(
            ratios.rows.into_iter().map(|(m, cells)| (name(&m.config), words::value(m), cells)),
        ),
    };
    tables.into_iter().map(table).collect()
}

fn fleets(report: &Report, limit: &RowLimit) -> Vec<FleetList> {
    let fleet = |fleet: &crate::analysis::Fleet| FleetList {
        name: name(&fleet.name),
        count: counted(fleet.machines.len(), "machine"),
        machines: words::clipped(&fleet.machines.join(", "), 16 * limit.rows),
        outliers: limit
            .few(fleet.outliers.iter().map(|(machine, how)| (name(machine), Prose::new(how)))),
    };
    limit.few(report.fleets.iter().map(fleet))
}
