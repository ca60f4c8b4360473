//! The charts of a report: sweeps over a parameter, and each metric's samples and trials.

use std::collections::HashMap;

use crate::analysis::{Measurement, Point, Report, Sweep};
use crate::base::collections::grouped;
use crate::base::number::quantity;
use crate::base::text::counted;
use crate::report::document::{Bar, Block, Dot, Line, Plot, Row, Scale, Section, Table};
use crate::report::index::{Index, by_metric};
use crate::report::words::{self, label};

/// Up to this many machines are all named along an axis. Of more, only the two at the ends are.
const FEW_MACHINES: usize = 4;

/// The workload, with its machine if the report has several.
fn title(report: &Report, name: &str, m: &Measurement) -> String {
    let ends = [report.measurements.first(), report.measurements.last()];
    let is_only = ends.into_iter().flatten().all(|end| end.machine == m.machine);
    let on = if is_only { String::new() } else { format!(", on {}", m.machine) };
    format!("{name}{on}{}", label(m.source))
}

fn values_plot(m: &Measurement, x_title: impl Into<String>, lines: Vec<Line>) -> Plot {
    Plot::of_values(&words::metric(&m.metric, m.better), &m.unit, x_title, lines)
}

/// A line for each configuration. One without points keeps its place, and so the others their look.
fn lines<'a, T>(configs: &'a [T], line: impl Fn(&'a T) -> (&'a str, Vec<Dot>)) -> Vec<Line> {
    configs.iter().map(line).map(|(name, points)| Line { name: name.to_owned(), points }).collect()
}

pub fn sweeps<'a>(report: &'a Report, index: &Index<'a>) -> Section {
    let mut by_workload: HashMap<&str, Vec<&Measurement>> = HashMap::new();
    for measurement in report.measurements.iter().filter(|m| m.main) {
        by_workload.entry(&measurement.workload).or_default().push(measurement);
    }
    let charts = |sweep: &'a Sweep| {
        let steps = sweep.steps.iter().flat_map(|step| {
            by_workload.get(&*step.workload).into_iter().flatten().map(|m| (step.value, *m))
        });
        grouped(steps, |(_, m)| &m.machine).into_iter().map(move |steps| Block::Charts {
            title: title(report, &sweep.name, steps[0].1),
            panels: sweep_plots(sweep, &grouped(steps, |(_, m)| &m.config), index),
        })
    };
    Section::new("Sweeps", report.sweeps.iter().flat_map(charts))
}

/// The values and the changes of a sweep. `configs` has each configuration's measurements, with the
/// parameter's value.
fn sweep_plots<'a>(
    sweep: &Sweep,
    configs: &[Vec<(f64, &'a Measurement)>],
    index: &Index<'a>,
) -> Vec<Block> {
    let through = |dot: &dyn Fn(f64, &'a Measurement) -> Option<Dot>| {
        lines(configs, |steps| {
            (&steps[0].1.config, steps.iter().filter_map(|(x, m)| dot(*x, m)).collect())
        })
    };
    let values = through(&|x, m| Some(Dot::at(x, m.value)));
    let mut plots = vec![values_plot(configs[0][0].1, &sweep.parameter, values)];
    if let Some(first) = configs.iter().flatten().find_map(|(_, m)| index.comparisons(m).first()) {
        let changes = through(&|x, m| {
            let figure =
                index.comparisons(m).iter().find(|it| it.baseline == first.baseline)?.figure();
            Some(Dot { x, y: figure.change, interval: figure.interval })
        });
        let title = format!("Change against {}, with 95% intervals", first.baseline);
        plots.push(Plot::new(title, &sweep.parameter, Scale::Change { negligible: 0.0 }, changes));
    }
    let labels = Vec::from_iter(sweep.steps.iter().map(|step| (step.value, step.label.clone())));
    let on_steps = |plot| Block::Plot(Plot { x_labels: labels.clone(), is_sweep: true, ..plot });
    plots.into_iter().map(on_steps).collect()
}

/// The distribution of the samples and the course of the trials, of the main or the other metrics.
pub fn spreads(report: &Report, main: bool) -> Section {
    let chart = |group: Vec<&Measurement>| {
        let first = group[0];
        let titles = ["Configuration", ">Value"];
        let scale = Scale::Value { unit: first.unit.clone() };
        let table = Table { scale, ..Table::new(&titles, group.iter().map(|m| spread(m))) };
        let course =
            if first.by_machine.is_empty() { over_time(&group) } else { Some(by_machine(&group)) };
        Block::Charts {
            title: title(report, &format!("{}: {}", first.workload, first.metric), first),
            panels: [table.into()].into_iter().chain(course.map(Block::Plot)).collect(),
        }
    };
    let groups = by_metric(report).into_iter().filter(|group| group[0].main == main);
    let mut blocks = Vec::from_iter(groups.map(chart));
    if !main {
        return Section::new("The spread of the other metrics", blocks).detail();
    }
    if report.measurements.iter().any(|m| m.distribution.samples > 1) {
        let key = "The shape or the ticks show the distribution of the samples, the whisker their \
                   middle half, and the mark the value that is reported. Samples beyond an axis are \
                   stacked at its end. Where machines are taken together, each is one sample.";
        blocks.insert(0, Block::Key(key.to_owned()));
    }
    Section::new("Values and their spread", blocks)
}

fn spread(m: &Measurement) -> Row {
    let row = Row::new([m.config.clone(), quantity(m.value, &m.unit)]);
    let (samples, all) = (m.distribution.samples, &m.distribution.percentiles);
    if samples < 2 || all.len() < 101 {
        return row.with_bar(m.value, None);
    }
    // Up to 101 samples can each be read back from the percentiles.
    let last = samples.min(101) as usize - 1;
    let percentiles = (0..=last).map(|rank| all[(100 * rank + last / 2) / last]).collect();
    let [least, median, most] = [0, 50, 100].map(|at| quantity(all[at], &m.unit));
    let trials = counted(m.trials, if m.by_machine.is_empty() { "trial" } else { "machine" });
    let note = format!("{trials}, {samples} samples: min {least}, median {median}, max {most}");
    let bar = Bar { best: m.value, range: Some([all[25], all[75]]), percentiles };
    Row { bar: Some(bar), notes: vec![note], ..row }
}

fn over_time(group: &[&Measurement]) -> Option<Plot> {
    // Times that go back belong to several runs, which share no time axis.
    let is_timed = group
        .iter()
        .all(|m| m.points.iter().all(|p| p.at.is_some()) && m.points.is_sorted_by_key(|p| p.at));
    let dot = |(n, point): (usize, &Point)| {
        Dot::at(point.at.filter(|_| is_timed).unwrap_or(n as f64 + 1.0), point.value)
    };
    let lines = lines(group, |m| (&m.config, m.points.iter().enumerate().map(dot).collect()));
    let x_title = if is_timed { "Trials over time, in seconds" } else { "Trials in their order" };
    group.iter().any(|m| m.points.len() > 1).then(|| values_plot(group[0], x_title, lines))
}

/// The machines in the order of their values under the first configuration.
fn by_machine(group: &[&Measurement]) -> Plot {
    let mut ranked = Vec::from_iter(&group[0].by_machine);
    ranked.sort_by(|a, b| a.1.total_cmp(b.1));
    let lines = lines(group, |m| {
        let dot = |place: usize| Some(Dot::at(place as f64, *m.by_machine.get(ranked[place].0)?));
        (&m.config, (0..ranked.len()).filter_map(dot).collect())
    });
    let count = ranked.len();
    let named = (0..count).filter(|place| count <= FEW_MACHINES || [0, count - 1].contains(place));
    let x_labels = named.map(|place| (place as f64, ranked[place].0.chars().take(12).collect()));
    let x_title =
        format!("{}, from the lowest under {}", counted(count, "machine"), group[0].config);
    Plot { x_labels: x_labels.collect(), ..values_plot(group[0], x_title, lines) }
}
