//! Lines and marks on two axes.

use askama::Template;

use super::axis::{Axis, range};
use super::{name, prose};
use crate::report::document::{Dot, Plot};

/// The style sheet has this many combinations of colour, shape and dash.
const STYLES: usize = 8;
/// A line is drawn with at most this many points.
const MOST_POINTS: usize = 160;

#[derive(Template)]
#[template(path = "plot.html", whitespace = "minimize")]
pub struct HtmlPlot<'a> {
    plot: &'a Plot,
    x: Axis,
    y: Axis,
    lines: Vec<DrawnLine<'a>>,
}

/// A line whose places are in percent of the plot's width and height.
struct DrawnLine<'a> {
    name: &'a str,
    style: usize,
    points: String,
    whiskers: String,
    marks: Vec<(f64, f64)>,
}

impl<'a> HtmlPlot<'a> {
    pub fn new(plot: &'a Plot) -> Self {
        let dots = || plot.lines.iter().flat_map(|line| &line.points);
        let across = range(dots().map(|dot| dot.x));
        let x = match &plot.x_labels[..] {
            [] => Axis::of_values((0.0, across.1), "", 6),
            labels if plot.is_sweep => Axis::of_steps(labels),
            labels => Axis::of_places(across.1, labels),
        };
        let y = Axis::fitting(&plot.y, &Vec::from_iter(dots().map(|dot| (dot.y, dot.interval))));
        let mut lines = Vec::new();
        for (index, line) in plot.lines.iter().enumerate().filter(|(_, it)| !it.points.is_empty()) {
            // Lines with intervals stand a little apart, so that one whisker does not hide another.
            let shift = 3.0 * ((index as f64 + 0.5) / plot.lines.len() as f64 - 0.5);
            let place = |dot: &Dot| {
                let across = x.at(dot.x) + dot.interval.map_or(0.0, |_| shift);
                ((across * 10.0).round() / 10.0, y.down(dot.y))
            };
            let whisker = |dot: &Dot| {
                let [low, high] = dot.interval?.map(|end| y.down(end));
                Some(format!("M{},{low}V{high}", place(dot).0))
            };
            let dots = thinned(line.points.iter().copied());
            // A long line has a mark only now and then, which is enough to tell it from the others.
            let every = if dots.len() > 24 { dots.len() / 8 } else { 1 };
            lines.push(DrawnLine {
                name: &line.name,
                style: index % STYLES,
                points: dots.iter().map(place).map(|(x, y)| format!("{x},{y} ")).collect(),
                whiskers: dots.iter().filter_map(whisker).collect(),
                marks: dots.iter().skip(index % every).step_by(every).map(place).collect(),
            });
        }
        Self { plot, x, y, lines }
    }
}

/// Keeps the lowest and the highest point of each stretch of a long line, so that a spike is
/// still seen.
fn thinned(mut dots: impl ExactSizeIterator<Item = Dot>) -> Vec<Dot> {
    let stretch = dots.len().div_ceil(MOST_POINTS / 2);
    let mut kept = Vec::new();
    while let Some(first) = dots.next() {
        let (mut low, mut high) = (first, first);
        for dot in dots.by_ref().take(stretch - 1) {
            low = if dot.y < low.y { dot } else { low };
            high = if dot.y >= high.y { dot } else { high };
        }
        kept.extend(if low.x <= high.x { [low, high] } else { [high, low] });
    }
    kept.dedup_by(|a, b| (a.x, a.y) == (b.x, b.y));
    kept
}
