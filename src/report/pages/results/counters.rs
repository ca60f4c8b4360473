//! What a report adds for the `counters` workload: where an increase arises, and its statistics.

use crate::analysis::{Comparison, Measurement, Report, Verdict};
use crate::base::collections::grouped;
use crate::base::number::{figure, quantity};
use crate::report::document::{Block, Row, Scale, Section, Table};
use crate::report::index::Index;
use crate::report::words::label;

const STATISTICS: [&str; 4] = ["minimum", "median", "mean", "maximum"];

fn is_counters(workload: &str) -> bool {
    workload.split(':').next() == Some("counters")
}

/// A sentence for each access through the helper, on how its increase divides between the hop to
/// the helper and the access itself. If the MSR device was measured, only it is described.
pub fn increases(report: &Report) -> Vec<String> {
    let is_timed_access = |row: &&Comparison| {
        row.metric == "hop" && is_counters(&row.workload) && !row.workload.contains("access=none")
    };
    let mut hops = Vec::from_iter(report.comparisons.iter().filter(is_timed_access));
    let is_msr = |row: &&Comparison| row.workload.contains("source=msr");
    if hops.iter().any(is_msr) {
        hops.retain(is_msr);
    }
    if hops.is_empty() {
        return Vec::new();
    }
    let index = Index::new(report);
    // With more rows than a read and a write, the tables are easier to follow than sentences.
    hops.into_iter().take(2).filter_map(|hop| increase(report, &index, hop)).collect()
}

fn increase<'a>(report: &'a Report, index: &Index<'a>, hop: &'a Comparison) -> Option<String> {
    let Comparison { machine, workload, baseline, config, .. } = hop;
    let beside = |metric: &str| {
        report.comparisons.iter().find(|it| {
            (&it.machine, &it.workload, &it.baseline) == (machine, workload, baseline)
                && (&it.config, it.metric.as_str()) == (config, metric)
        })
    };
    let added = |row| index.values(row).map(|([before, after], _)| after - before);
    let whole = beside("median")?;
    let kind = if workload.contains("access=write") { "write" } else { "read" };
    let subject = format!("a counter {kind} through the helper{}", label(hop.source));
    let (to_hop, to_access) = (added(hop)?, added(beside("access")?)?);
    let is_increase = match whole.interval {
        Some(_) => whole.verdict == Verdict::Slower,
        None => whole.change > 0.0,
    };
    if !is_increase || to_hop + to_access <= 0.0 {
        return Some(format!(
            "Against {baseline}, {config} shows no clear increase in {subject}, so there is \
             nothing to divide between the hop and the access."
        ));
    }
    let caveat = if whole.interval.is_none() { ", with no interval" } else { "" };
    Some(format!("Of what {config} adds to {subject}, {}{caveat}.", shares(to_hop, to_access)))
}

/// How an increase divides between two parts, which are in nanoseconds and have a positive sum.
fn shares(to_hop: f64, to_access: f64) -> String {
    let [hop, access] = [to_hop, to_access].map(|part| quantity(part, "ns"));
    if to_access <= 0.0 {
        return format!("all is the hop to the helper ({hop}), and none the access itself");
    }
    if to_hop <= 0.0 {
        return format!("all is the access itself ({access}), and none the hop to the helper");
    }
    let share = (100.0 * to_hop / (to_hop + to_access)).round();
    let rest = 100.0 - share;
    format!("{share}% is the hop to the helper ({hop}) and {rest}% the access itself ({access})")
}

/// A chart for each way of access, with its minimum, median, mean and maximum in cycles.
pub fn statistics(report: &Report) -> Section {
    let all = report.measurements.iter().filter(|m| is_counters(&m.workload));
    let chart = |group: Vec<&Measurement>| {
        let of = |name| group.iter().filter(move |m| m.metric == name);
        let rows = STATISTICS.into_iter().flat_map(of).filter_map(|m| statistic(m));
        let table = Table::new(&["Statistic", "Configuration", ">Cycles"], rows);
        let table = Table { grouping: 1, scale: Scale::Value { unit: "cycles".into() }, ..table };
        let title =
            format!("{}, on {}{}", group[0].workload, group[0].machine, label(group[0].source));
        (!table.rows.is_empty()).then(|| Block::Charts { title, panels: vec![table.into()] })
    };
    let groups = grouped(all, |m| (&m.machine, &m.workload));
    let mut blocks = Vec::from_iter(groups.into_iter().filter_map(chart));
    if !blocks.is_empty() {
        let key = "Each statistic is taken over the single accesses of a trial, and the figure is \
                   that of a typical trial. The whisker runs from the lowest trial to the highest.";
        blocks.insert(0, Block::Key(key.to_owned()));
    }
    Section::new("Minimum, median, mean and maximum", blocks)
}

fn statistic(m: &Measurement) -> Option<Row> {
    let cycles = m.cycles?;
    let trials = || m.points.iter().map(|point| point.value * cycles / m.value);
    let range = trials().reduce(f64::min).zip(trials().reduce(f64::max)).map(<[f64; 2]>::from);
    let row = Row::new([m.metric.clone(), m.config.clone(), figure(cycles)]);
    Some(row.with_bar(cycles, range.filter(|_| m.points.len() > 1)))
}

#[test]
fn an_increase_is_divided_and_no_share_is_negative() {
    let both = "75% is the hop to the helper (300 ns) and 25% the access itself (100 ns)";
    assert_eq!(shares(300.0, 100.0), both);
    assert!(shares(300.0, -20.0).starts_with("all is the hop"));
    assert!(shares(-20.0, 300.0).starts_with("all is the access"));
}
