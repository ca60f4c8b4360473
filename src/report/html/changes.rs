//! Changes with their intervals, a row each, on one axis.

use askama::Template;

use super::Room;
use super::axis::{Axis, range};
use super::words::{clipped, name, transition};
use crate::analysis::{Comparison, Report, Verdict};
use crate::base::number::{interval, percent};
use crate::report::rows::{Index, grouped, word};
use crate::report::shares::{self, Share};

#[derive(Template)]
#[template(path = "forest.html", whitespace = "minimize")]
pub struct Forest {
    caption: String,
    source: String,
    headings: [&'static str; 3],
    axis: Axis,
    threshold: f64,
    rows: Vec<Row>,
}

struct Row {
    /// Two names, each with a line of small print.
    names: [(String, String); 2],
    change: f64,
    interval: Option<[f64; 2]>,
    verdict: Verdict,
    /// A line across the whole table.
    note: String,
}

impl Forest {
    fn new(
        caption: &str,
        source: String,
        headings: [&'static str; 3],
        threshold: f64,
        rows: Vec<Row>,
    ) -> Self {
        let (low, high) = range(rows.iter().map(|row| row.change).chain([-threshold, threshold]));
        // One wild interval should not squeeze every other row. It runs off the edge instead.
        let reach = high - low;
        let ends = rows.iter().filter_map(|row| row.interval).flatten();
        let ends = ends.map(|end| end.clamp(low - reach, high + reach));
        let axis = Axis::of_changes(range(ends.chain([low, high])));
        Self { caption: name(caption), source, headings, axis, threshold, rows }
    }

    /// The start and the width of the stretch between two changes.
    fn span(&self, from: f64, to: f64) -> (f64, f64) {
        let (from, to) = (self.axis.at(from), self.axis.at(to));
        (from.min(to), ((to - from).abs() * 10.0).round() / 10.0)
    }

    fn zero(&self) -> f64 {
        self.axis.at(0.0)
    }

    /// An end that ran off the chart gets no cap.
    fn caps(&self, row: &Row) -> Vec<f64> {
        let ends = row.interval.into_iter().flatten().map(|end| self.axis.at(end));
        ends.filter(|at| *at > 0.0 && *at < 100.0).collect()
    }

    fn band(&self) -> (f64, f64) {
        self.span(-self.threshold, self.threshold)
    }

    fn bar(&self, row: &Row) -> (f64, f64) {
        self.span(0.0, row.change)
    }

    fn place(&self, row: &Row) -> f64 {
        self.axis.at(row.change)
    }

    fn whisker(&self, row: &Row) -> Option<(f64, f64)> {
        row.interval.map(|[low, high]| (self.axis.at(low), self.axis.at(high)))
    }

    /// The first name is shown once for the rows that share it.
    fn repeats(&self, at: &usize) -> bool {
        *at > 0 && self.rows[at - 1].names[0] == self.rows[*at].names[0]
    }
}

impl Row {
    fn figures(&self) -> (String, String, String) {
        let interval = self.interval.map_or("no interval".to_owned(), |_| interval(self.interval));
        (percent(self.change), interval, word(self.verdict))
    }
}

/// A chart for each machine and baseline, of the main metrics or of the others.
pub fn forests<'a>(report: &'a Report, index: &Index<'a>, main: bool, room: &Room) -> Vec<Forest> {
    let row = |c: &'a Comparison| {
        let [before, after] = index.sides(c);
        let values = before.zip(after).map(|(before, after)| transition(before, after));
        let metric = name(&format!("{}, {} is better", c.metric, word(c.better)));
        Row {
            names: [(name(&c.workload), metric), (name(&c.config), values.unwrap_or_default())],
            change: c.change,
            interval: c.interval,
            verdict: c.verdict,
            note: String::new(),
        }
    };
    let one_machine = report.comparisons.windows(2).all(|pair| pair[0].machine == pair[1].machine);
    let forest = |group: Vec<&'a Comparison>| {
        let Comparison { machine, baseline, source, .. } = group[0];
        let caption = match one_machine {
            true => format!("Against {baseline}"),
            false => format!("{machine}: against {baseline}"),
        };
        let rows = group.into_iter().map(row).collect();
        let headings = ["Workload", "Configuration", "Change"];
        Forest::new(&caption, word(source), headings, report.method.threshold, rows)
    };
    let shown = room.take(report.comparisons.iter().filter(|c| c.main == main), |_| 1);
    grouped(shown, |c| (&c.machine, &c.baseline, c.source)).into_iter().map(forest).collect()
}

/// The same kind of chart, of what each mitigation costs.
pub fn breakdown(report: &Report, room: &Room) -> Vec<Forest> {
    let row = |share: Share| Row {
        names: [
            (name(&share.origin.workload), String::new()),
            (name(share.name), name(&share.remark)),
        ],
        change: share.slowdown.change,
        interval: share.slowdown.interval,
        verdict: share.verdict,
        note: clipped(share.note.trim(), 2000),
    };
    let forest = |table: shares::Table| {
        let source = word(table.rows[0].origin.source);
        let rows = room.take(table.rows, |_| 2).into_iter().map(row).collect();
        let headings = ["Workload", table.heading, "Slowdown"];
        Forest::new(&table.caption, source, headings, report.method.threshold, rows)
    };
    room.few(shares::tables(&report.breakdown)).into_iter().map(forest).collect()
}
