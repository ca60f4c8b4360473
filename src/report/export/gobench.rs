//! Go's benchmark format, a line for each trial, for `benchstat -col /config`.

use std::collections::BTreeMap;

use crate::analysis::{Measurement, Report};
use crate::base::collections::grouped;
use crate::base::number::percent;
use crate::base::text::plain;
use crate::report::index::Index;
use crate::report::words::{banner, texts, word};

/// Fields end at white space.
fn field(text: &str) -> String {
    plain(text).replace(char::is_whitespace, "_")
}

/// The unit that a metric has in this format, and the factor to it. A workload's first metric has
/// the bare unit.
fn unit(m: &Measurement, is_first: bool) -> (String, f64) {
    let times = [("ns", 1.0), ("µs", 1e3), ("ms", 1e6), ("s", 1e9)];
    let (unit, factor) = match times.into_iter().find(|(name, _)| *name == m.unit) {
        Some((_, factor)) => ("ns/op".to_owned(), factor),
        None if m.unit.is_empty() => return (field(&m.metric), 1.0),
        None => (field(&m.unit), 1.0),
    };
    match is_first || m.metric == m.unit {
        true => (unit, factor),
        false => (format!("{}-{unit}", field(&m.metric)), factor),
    }
}

/// A slash would start another part of the name. benchstat takes a final
/// `-8` for the number of CPUs, so a name that ends like that gets a
/// real one after it.
fn name(m: &Measurement) -> String {
    let [workload, config] = [&m.workload, &m.config].map(|part| field(part).replace('/', "|"));
    let name = format!("BenchmarkSpectax/workload={workload}/config={config}");
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    if stem.len() < name.len() && stem.ends_with('-') { name + "-1" } else { name }
}

pub fn render(report: &Report) -> String {
    // A unit has one direction for the whole file, so one that has both here is given none.
    let mut directions = BTreeMap::new();
    for metrics in grouped(&report.measurements, |m| (&m.machine, &m.workload)) {
        for m in &metrics {
            let unit = unit(m, m.metric == metrics[0].metric).0;
            directions.entry(unit).or_insert(m.better).take_if(|better| Some(*better) != m.better);
        }
    }
    let declared =
        |(unit, better): (_, Option<_>)| Some(format!("Unit {unit} better={}\n", word(better?)));
    let mut out: String = directions.into_iter().filter_map(declared).collect();
    // Readers of this format skip lines that they do not know.
    out.extend(report.gate.iter().map(|gate| format!("# {}\n", banner(gate).headline)));

    let index = Index::new(report);
    for machine in grouped(&report.measurements, |m| (&m.machine, m.source)) {
        out += &format!(
            "machine: {}\nsource: {}\n",
            plain(&machine[0].machine),
            word(machine[0].source)
        );
        for metrics in grouped(machine, |m| (&m.workload, &m.config)) {
            let start = name(metrics[0]) + " 1";
            let units: Vec<_> =
                metrics.iter().map(|m| unit(m, m.metric == metrics[0].metric)).collect();
            let rows = metrics.iter().filter(|m| m.main).flat_map(|m| index.comparisons(m));
            for (c, note) in
                rows.flat_map(|c| texts(c.caveats()).into_iter().map(move |note| (c, note)))
            {
                let change = percent(c.figure().change);
                out += &format!("# {change} against {}: {}\n", plain(&c.baseline), plain(&note));
            }
            for trial in 0..metrics.iter().map(|m| m.points.len()).max().unwrap_or(0) {
                out += &start;
                for (m, (unit, factor)) in metrics.iter().zip(&units) {
                    out.extend(
                        m.points.get(trial).map(|at| format!(" {} {unit}", at.value * factor)),
                    );
                }
                out.push('\n');
            }
        }
    }
    out
}
