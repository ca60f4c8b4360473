//! The tables of changes, costs, ratios and values.

use crate::analysis::{Comparison, CostChange, Figure, Measurement, Report, Verdict};
use crate::base::collections::grouped;
use crate::base::number::{figure, interval, percent, quantity};
use crate::base::text::counted;
use crate::report::document::{Block, Column, Row, Scale, Section, Table};
use crate::report::index::{Index, by_metric};
use crate::report::words::{self, label, texts};
use crate::workload::metrics::is_process_metric;

/// With no more rows than this, each is an answer that the user asked for, and none is a detail.
const FEW: usize = 6;

/// A row that ends in a change, its interval and its verdict, and has the bar for them.
fn judged(names: Vec<String>, figure: Figure, verdict: Verdict) -> Row {
    let outcome = match figure.interval {
        Some(_) => [percent(figure.change), interval(figure.interval), verdict.to_string()],
        None => [percent(figure.change), "no interval".to_owned(), String::new()],
    };
    let row = Row::new(names.into_iter().chain(outcome));
    Row { verdict: Some(verdict), ..row.with_bar(figure.change, figure.interval) }
}

/// A table of [`judged`] rows, whose first columns are `names`.
fn judged_table(report: &Report, mut names: Vec<Column>, rows: Vec<Row>) -> Table {
    names.extend([Column::figures("Change"), Column::figures("95% interval")]);
    names.push(Column::words("Verdict"));
    let scale = Scale::Change { negligible: report.method.threshold };
    Table { scale, grouping: 1, ..Table::with_columns(names, rows) }
}

/// A row without an interval has not been shown to be unchanged, so it counts as a finding.
fn has_finding(row: &Comparison) -> bool {
    row.verdict.is_change() || row.follows_mean() || (row.gated && row.interval.is_none())
}

/// The changes in the metrics that lead the report, and that a gate would judge.
pub fn gated<'a>(report: &'a Report, index: &Index<'a>) -> Section {
    let are_few = report.comparisons.iter().filter(|row| row.main).count() <= FEW;
    let rows = report.comparisons.iter().filter(|row| row.gated);
    let mut blocks = tables(report, index, rows, |row| are_few || has_finding(row));
    let threshold = (report.method.threshold * 1e8).round() / 1e6;
    let key = format!(
        "The whisker is the 95% interval. A change inside the grey band of ±{threshold}% is negligible."
    );
    blocks.extend((!blocks.is_empty()).then_some(Block::Key(key)));
    Section::new("Changes", blocks)
}

pub fn others<'a>(report: &'a Report, index: &Index<'a>) -> Section {
    let rows = || report.comparisons.iter().filter(|row| !row.gated);
    let is_alone = report.comparisons.iter().filter(|row| row.main).count() <= FEW
        && report.comparisons.iter().all(|row| row.workload == report.comparisons[0].workload);
    let is_shown =
        |row: &Comparison| has_finding(row) || is_alone && !is_process_metric(&row.metric);
    let section = Section::new("Changes in other metrics", tables(report, index, rows(), is_shown));
    Section { is_detail: !rows().any(is_shown), ..section }
}

/// A table for each machine and baseline.
fn tables<'a>(
    report: &'a Report,
    index: &Index<'a>,
    rows: impl Iterator<Item = &'a Comparison>,
    is_shown: impl Fn(&Comparison) -> bool,
) -> Vec<Block> {
    let one_machine =
        report.comparisons.iter().all(|it| it.machine == report.comparisons[0].machine);
    let table = |rows: Vec<&'a Comparison>| {
        let Comparison { machine, baseline, config, source, .. } = rows[0];
        let one_config = rows.iter().all(|row| row.config == *config);
        let row = |c: &&'a Comparison| {
            let config = if one_config { String::new() } else { c.config.clone() };
            let values = index.values(c).map(|(values, unit)| values.map(|it| quantity(it, unit)));
            let names = [c.workload.clone(), words::metric(&c.metric, c.better), config];
            let row =
                judged([&names[..], &values.unwrap_or_default()].concat(), c.figure(), c.verdict);
            Row { notes: texts(c.caveats()), is_detail: !is_shown(c), ..row }
        };
        let mut columns = Vec::from(["Workload", "Metric", "Configuration"].map(Column::words));
        columns.extend(["Baseline", "Value"].map(Column::figures));
        let who = if one_config { format!("{config} against") } else { "Against".to_owned() };
        let on = if one_machine { String::new() } else { format!(", on {machine}") };
        let table = judged_table(report, columns, rows.iter().map(row).collect());
        Table { grouping: 2, ..table.captioned(format!("{who} {baseline}{on}{}", label(*source))) }
            .into()
    };
    grouped(rows, |c| (&c.machine, &c.baseline, c.source)).into_iter().map(table).collect()
}

/// For a `compare`: how each configuration's cost changed.
pub fn costs(report: &Report) -> Section {
    let row = |cost: &&CostChange| {
        let of = format!("{} over {}", cost.of, cost.over);
        let names = vec![cost.workload.clone(), of, percent(cost.before), percent(cost.after)];
        let row =
            judged(names, Figure { change: cost.change, interval: cost.interval }, cost.verdict);
        Row { is_detail: report.costs.len() > FEW && !cost.verdict.is_change(), ..row }
    };
    let table = |costs: Vec<&CostChange>| {
        let mut columns = Vec::from(["Workload", "Cost of"].map(Column::words));
        columns.extend(["Before", "After"].map(Column::figures));
        let caption = format!("From {} to {}", costs[0].baseline, costs[0].config);
        judged_table(report, columns, costs.iter().map(row).collect()).captioned(caption).into()
    };
    let tables = grouped(&report.costs, |cost| &cost.config).into_iter().map(table);
    Section::new("What each configuration costs, before and after", tables)
}

/// Each configuration's value as a share of each baseline's, where there are several baselines.
pub fn ratios<'a>(report: &'a Report, index: &Index<'a>) -> Section {
    let table = |group: Vec<&'a Measurement>| {
        let against = |m: &'a Measurement, baseline: &str| {
            index.comparisons(m).iter().copied().find(|c| c.baseline == baseline)
        };
        let configs = group.iter().map(|m| &*m.config);
        let baselines =
            Vec::from_iter(configs.filter(|it| group.iter().any(|m| against(m, it).is_some())));
        let row = |m: &&'a Measurement| {
            let shares = baselines.iter().map(|baseline| match against(m, baseline) {
                Some(c) => format!("{:.1}%", (1.0 + c.figure().change) * 100.0),
                None if m.config == *baseline => "100%".to_owned(),
                None => String::new(),
            });
            Row::new([m.config.clone(), quantity(m.value, &m.unit)].into_iter().chain(shares))
        };
        let mut columns = vec![Column::words("Configuration"), Column::figures("Value")];
        columns.extend(baselines.iter().map(|name| Column::figures(format!("Of {name}"))));
        let caption = format!("{}, on {}", group[0].workload, group[0].machine);
        let table =
            || Table::with_columns(columns, group.iter().map(row)).captioned(caption).into();
        (baselines.len() > 1).then(table)
    };
    let main = by_metric(report).into_iter().filter(|group| group[0].main);
    Section::new("Ratios to each baseline", main.filter_map(table))
}

/// Every measurement. Those of a workload that the tables of changes show are details.
pub fn values<'a>(report: &'a Report, index: &Index<'a>) -> Section {
    let machines = grouped(&report.measurements, |m| (&m.machine, m.source));
    let mut is_detail = true;
    let mut table = |all: &Vec<&'a Measurement>| {
        let has_configs = all.iter().any(|m| m.config != all[0].config);
        let mut rows = Vec::new();
        for workload in all.chunk_by(|a, b| a.workload == b.workload) {
            let is_compared = workload.iter().any(|m| !index.comparisons(m).is_empty());
            is_detail &= is_compared;
            rows.extend(workload.iter().map(|m| {
                let config = if has_configs { m.config.clone() } else { String::new() };
                let (value, cycles) = (quantity(m.value, &m.unit), m.cycles.map(figure));
                let names = [m.workload.clone(), m.metric.clone(), config];
                let figures = [value, cycles.unwrap_or_default(), m.trials.to_string()];
                Row { is_detail: is_compared, ..Row::new([names, figures].concat()) }
            }));
        }
        let titles = ["Workload", "Metric", "Configuration", ">Value", ">Cycles", ">Trials"];
        let clock = all.iter().find_map(|m| m.clock.as_ref());
        let clock = clock.map(|it| {
            format!("Cycles are those of the {}, at {:.2} GHz.", it.name, it.hertz / 1e9)
        });
        let caption = match (machines.len(), label(all[0].source)) {
            (1, label) if label.is_empty() => String::new(),
            (_, label) => format!("{}{label}", all[0].machine),
        };
        let table = Table { grouping: 2, ..Table::new(&titles, rows).captioned(caption) };
        [table.into(), Block::Paragraph(clock.unwrap_or_default())]
    };
    let section = Section::new("Values", machines.iter().flat_map(&mut table));
    Section { is_detail, ..section }
}

/// How many trials the main figures rest on, as in `8 to 12 trials`.
pub fn trials(report: &Report) -> Option<String> {
    let counts = || report.measurements.iter().filter(|m| m.main).map(|m| m.trials);
    let (fewest, most) = counts().min().zip(counts().max())?;
    Some(if fewest == most { counted(most, "trial") } else { format!("{fewest} to {most} trials") })
}
