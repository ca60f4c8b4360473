//! A report for a ticket or a pull request, in GitHub's Markdown.

use super::rows::{COSTS_TITLE, Index, by_metric, caveats, ratios, word};
use super::shares;
use crate::analysis::{Comparison, CostChange, Gate, Measurement, Report};
use crate::base::collections::grouped;
use crate::base::number::{interval, percent, quantity};
use crate::base::text::listed;

pub(super) use super::render::markdown::{code_block, prose, text};

/// A header that starts with `>` is aligned to the right. Cells are already escaped.
pub(super) fn table(header: &[String], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let names = header.iter().map(|name| name.trim_start_matches('>').to_owned());
    let rule =
        header.iter().map(|name| if name.starts_with('>') { "--:" } else { "---" }.to_owned());
    line(names.collect())
        + &line(rule.collect())
        + &rows.into_iter().map(line).collect::<String>()
        + "\n"
}

fn header(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| (*name).to_owned()).collect()
}

fn section(title: &str, body: String) -> String {
    if body.is_empty() { body } else { format!("## {title}\n\n{body}") }
}

fn value(m: &Measurement) -> String {
    text(&quantity(m.value, &m.unit))
}

pub fn render(report: &Report) -> String {
    let index = Index::new(report);
    let summary: String = report.summary.iter().map(|sentence| prose(sentence) + "\n\n").collect();
    let caveats = caveats(report).into_iter().map(|(kind, what)| (kind.to_owned(), prose(&what)));
    let next = report
        .next
        .iter()
        .map(|next| format!("{}\n\n{}", prose(&next.what), code_block(&next.command)));
    let mut sections = [
        section("Which mitigation costs what", breakdown(report)),
        section("Changes", changes(report, &index)),
        section("What differs", states(report)),
        section(COSTS_TITLE, costs(report)),
        section("Ratios to each baseline", ratio_tables(report, &index)),
        section("Values", values(report, &index)),
        section("Workloads", workloads(report)),
        section("Machines", fleets(report)),
        section("Notes", bullets(caveats)),
        section("Not measured", next.collect()),
        section("Method", method(report)),
    ];
    if report.method.across_runs {
        sections.swap(1, 2);
    }
    let gate = report.gate.as_ref().map(gate).unwrap_or_default();
    format!("# spectax report\n\n{summary}{gate}{}", sections.concat()).trim_end().to_owned() + "\n"
}

fn bullets(items: impl Iterator<Item = (String, String)>) -> String {
    let list: String = items.map(|(lead, rest)| format!("- **{lead}:** {rest}\n")).collect();
    if list.is_empty() { list } else { list + "\n" }
}

fn gate(gate: &Gate) -> String {
    let findings = gate.findings().into_iter().map(|(kind, what)| (kind.to_owned(), text(what)));
    format!("**{}**\n\n{}", gate.headline(), bullets(findings))
}

fn workloads(report: &Report) -> String {
    bullets(report.workloads.iter().map(|info| (text(&info.name), prose(&info.description))))
}

fn costs(report: &Report) -> String {
    let row = |cost: &CostChange| {
        let sides = format!("{} → {}", cost.baseline, cost.config);
        let names = [&cost.workload, &cost.of, &cost.over, &sides].map(|name| text(name));
        let figures = [cost.before, cost.after, cost.change].map(percent);
        [&names[..], &figures, &[interval(cost.interval), word(cost.verdict)]].concat()
    };
    let names = ["Workload", "Cost of", "Over", "Sides", ">Before", ">After", ">Change"];
    let names = header(&[&names[..], &[">95% interval", "Verdict"]].concat());
    if report.costs.is_empty() {
        String::new()
    } else {
        table(&names, report.costs.iter().map(row))
    }
}

fn changes<'a>(report: &'a Report, index: &Index<'a>) -> String {
    let row = |c: &&'a Comparison| {
        let [before, after] = index
            .values(c)
            .map(|(values, unit)| values.map(|it| text(&quantity(it, unit))))
            .unwrap_or_default();
        let notes: String = c.notes().iter().map(|note| format!("; {}", text(note))).collect();
        let clear = c.verdict.is_change();
        let verdict = if clear { format!("**{}**", word(c.verdict)) } else { word(c.verdict) };
        let metric = format!("{} ({} is better)", text(&c.metric), word(c.better));
        vec![
            text(&c.workload),
            metric,
            text(&c.config),
            before,
            after,
            percent(c.figure().change),
            interval(c.figure().interval),
            verdict + &notes,
        ]
    };
    let names = header(&[
        "Workload",
        "Metric",
        "Configuration",
        ">Baseline",
        ">Value",
        ">Change",
        ">95% interval",
        "Verdict",
    ]);
    let group = |group: Vec<&'a Comparison>| {
        let (machine, baseline, source) =
            (text(&group[0].machine), text(&group[0].baseline), word(group[0].source));
        let (main, other): (Vec<_>, Vec<_>) = group.into_iter().partition(|c| c.gated);
        let mut out = format!("Against **{baseline}**, on {machine} ({source}):\n\n");
        out += &table(&names, main.iter().map(row));
        if !other.is_empty() {
            out += &format!("Other metrics:\n\n{}", table(&names, other.iter().map(row)));
        }
        out
    };
    grouped(&report.comparisons, |c| (&c.machine, &c.baseline, c.source))
        .into_iter()
        .map(group)
        .collect()
}

fn breakdown(report: &Report) -> String {
    let mut out = String::new();
    for section in shares::sections(&report.breakdown) {
        out += &format!("### {} ({})\n\n", text(&section.title), word(section.origin.source));
        out.extend(section.tables.iter().map(share_table));
    }
    out.extend(shares::key(&report.breakdown).map(|key| format!("{key}\n\n")));
    out
}

fn share_table(
    shares::ShareTable { headings: [names, slowdown, share], rows }: &shares::ShareTable,
) -> String {
    let slowdown = format!(">{slowdown}");
    let mut names = header(&[names, &slowdown, ">95% interval", "Verdict"]);
    if !share.is_empty() {
        names.extend([format!(">{share}"), ">95% interval".to_owned()]);
    }
    names.extend(header(&["How", "Protection"]));
    let row = |row: &shares::ShareRow| {
        let mut cells = vec![format!("{}{}", if row.inner { "↳ " } else { "" }, text(&row.name))];
        cells.extend(row.figures());
        cells.extend(row.share().into_iter().filter(|_| !share.is_empty()));
        cells.extend([text(&row.how), text(&row.risks.join(" "))]);
        cells
    };
    table(&names, rows.iter().map(row))
}

fn ratio_tables<'a>(report: &'a Report, index: &Index<'a>) -> String {
    let mut out = String::new();
    for ratios in ratios(report, index) {
        let mut names = header(&["Configuration", ">Value"]);
        names.extend(ratios.baselines.iter().map(|name| format!(">Of {}", text(name))));
        let rows = ratios
            .rows
            .into_iter()
            .map(|(m, cells)| [vec![text(&m.config), value(m)], cells].concat());
        out += &format!("{}, on {}:\n\n", text(&ratios.of.workload), text(&ratios.of.machine));
        out += &table(&names, rows);
    }
    out
}

/// The measurements that no table of changes has shown.
fn values<'a>(report: &'a Report, index: &Index<'a>) -> String {
    let alone = by_metric(report)
        .into_iter()
        .filter(|group| group.iter().all(|m| index.comparisons(m).is_empty()));
    let row = |m: &Measurement| {
        let names = [&m.machine, &m.workload, &m.metric, &m.config].map(|name| text(name));
        [&names[..], &[value(m), m.trials.to_string(), word(m.source)]].concat()
    };
    let rows: Vec<_> = alone.flatten().map(row).collect();
    let names =
        header(&["Machine", "Workload", "Metric", "Configuration", ">Value", ">Trials", "Source"]);
    if rows.is_empty() { String::new() } else { table(&names, rows) }
}

fn states(report: &Report) -> String {
    let mut out = String::new();
    for state in report.states.iter().filter(|state| state.rows.iter().any(|row| row.differs)) {
        let names: Vec<String> =
            [&state.machine].into_iter().chain(&state.configs).map(|name| text(name)).collect();
        let rows = state.rows.iter().filter(|row| row.differs).map(|row| {
            let values = row.values.iter().map(|value| value.as_deref().unwrap_or("unknown"));
            [&*row.item].into_iter().chain(values).map(text).collect()
        });
        out += &table(&names, rows);
    }
    out
}

fn fleets(report: &Report) -> String {
    let mut out = String::new();
    for fleet in &report.fleets {
        let machines = text(&listed(&fleet.machines, 20));
        out += &format!("- {}. Each of these is one trial: {machines}\n", text(&fleet.name));
        for (name, how) in &fleet.outliers {
            out += &format!("  - **Outlier** {}: {}\n", text(name), prose(how));
        }
    }
    if out.is_empty() { out } else { out + "\n" }
}

fn method(report: &Report) -> String {
    let command = report.method.command.as_deref();
    let repeat = command.map(|command| format!("To repeat it:\n\n{}", code_block(command)));
    format!("{}\n\n{}", prose(&report.method.description), repeat.unwrap_or_default())
}
