//! A table in HTML, with its rows' bars drawn on one axis.

use askama::Template;

use super::axis::{Axis, range};
use super::{name, prose};
use crate::report::document::{Bar, Row, Scale, Table};

/// Up to this many samples are drawn one by one, and more as a histogram.
const FEW_SAMPLES: usize = 20;
const BINS: usize = 50;

#[derive(Template)]
#[template(path = "table.html", whitespace = "minimize")]
pub struct HtmlTable<'a> {
    table: &'a Table,
    /// `None` if no row has a bar.
    axis: Option<Axis>,
}

/// A bar's parts, in percent of the chart's width.
struct DrawnBar {
    zero: f64,
    best: f64,
    /// The start and the width of the rectangle between zero and the best value.
    length: Option<(f64, f64)>,
    whisker: Option<[f64; 2]>,
    /// The start and the width of the band of negligible changes.
    band: Option<(f64, f64)>,
    samples: Vec<f64>,
    outline: Option<String>,
}

impl<'a> HtmlTable<'a> {
    pub fn new(table: &'a Table) -> Self {
        let bars = table.rows.iter().filter_map(|row| row.bar.as_ref());
        let figures: Vec<_> = bars.map(|bar| (bar.best, extent(bar))).collect();
        Self { table, axis: (!figures.is_empty()).then(|| Axis::fitting(&table.scale, &figures)) }
    }

    fn cell(&self, text: &str) -> String {
        if self.table.has_code { prose(text) } else { name(text) }
    }

    fn repeated(&self, index: &usize) -> usize {
        let rows = &self.table.rows;
        self.table.repeated_cells(index.checked_sub(1).map(|above| &rows[above]), &rows[*index])
    }

    /// Whether the table has too many columns for a phone, where each row then takes several lines.
    fn is_wide(&self) -> bool {
        self.axis.is_some() || self.table.columns.len() > 3
    }

    fn drawn(&self, row: &Row) -> Option<DrawnBar> {
        let (axis, bar) = self.axis.as_ref().zip(row.bar.as_ref())?;
        let span = |from: f64, to: f64| {
            let (from, to) = (axis.at(from), axis.at(to));
            (from.min(to), ((to - from).abs() * 10.0).round() / 10.0)
        };
        let is_many = bar.percentiles.len() > FEW_SAMPLES;
        let samples = bar.percentiles.iter().filter(|_| !is_many);
        Some(DrawnBar {
            zero: axis.at(0.0),
            best: axis.at(bar.best),
            length: bar.percentiles.is_empty().then(|| span(0.0, bar.best)),
            whisker: bar.range.map(|ends| ends.map(|end| axis.at(end))),
            band: match self.table.scale {
                Scale::Change { negligible } => Some(span(-negligible, negligible)),
                _ => None,
            },
            samples: samples.map(|sample| axis.at(*sample)).collect(),
            outline: is_many.then(|| outline(&bar.percentiles, axis)),
        })
    }
}

/// The values that the axis must cover for this bar.
fn extent(bar: &Bar) -> Option<[f64; 2]> {
    let Some(last) = bar.percentiles.len().checked_sub(1) else {
        return bar.range.or(Some([0.0, bar.best]));
    };
    let [least, tenth, low, high, ninetieth, most] =
        [0, 10, 25, 75, 90, 100].map(|percent| bar.percentiles[percent * last / 100]);
    // A few wild samples among many would squeeze the rest into a line.
    let reach = if last < FEW_SAMPLES { f64::INFINITY } else { 3.0 * (high - low) };
    Some([least.max((low - reach).min(tenth)), most.min((high + reach).max(ninetieth))])
}

/// A histogram as an SVG path. The same share of the samples lies between each quantile and the next.
fn outline(percentiles: &[f64], axis: &Axis) -> String {
    let width = 100.0 / BINS as f64;
    let mut bins = [0.0; BINS];
    for pair in percentiles.windows(2) {
        let [from, to] = [pair[0], pair[1]].map(|value| axis.at(value).min(99.9) / width);
        let to = to.max(from + 1e-6);
        for (bin, share) in bins.iter_mut().enumerate() {
            *share += (to.min(bin as f64 + 1.0) - from.max(bin as f64)).max(0.0) / (to - from);
        }
    }
    let peak = range(bins).1.max(f64::MIN_POSITIVE);
    let mut heights: Vec<(usize, f64)> =
        bins.iter().map(|share| (100.0 - share / peak * 100.0).floor()).enumerate().collect();
    heights.dedup_by_key(|(_, height)| *height as i64);
    let steps: String =
        heights.iter().map(|(bin, top)| format!("H{}V{top}", *bin as f64 * width)).collect();
    format!("M0,100{steps}H100V100Z")
}
