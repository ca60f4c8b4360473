//! Prometheus's text format, as the node exporter's textfile collector reads it.

use crate::analysis::{Comparison, CostChange, Measurement, Report};
use crate::base::text::plain;
use crate::report::words::{texts, word};

pub fn labels(pairs: &[(&str, &str)]) -> String {
    let label = |(name, value): &(&str, &str)| {
        format!("{name}=\"{}\"", plain(value).replace('\\', r"\\").replace('"', "\\\""))
    };
    pairs.iter().map(label).collect::<Vec<_>>().join(",")
}

fn measured(m: &Measurement) -> String {
    labels(&[
        ("machine", &m.machine),
        ("workload", &m.workload),
        ("metric", &m.metric),
        ("config", &m.config),
        ("unit", &m.unit),
        ("source", &word(m.source)),
    ])
}

fn compared(c: &Comparison) -> String {
    labels(&[
        ("machine", &c.machine),
        ("workload", &c.workload),
        ("metric", &c.metric),
        ("config", &c.config),
        ("baseline", &c.baseline),
        ("better", &word(c.better)),
        ("source", &word(c.source)),
    ])
}

pub fn gauge(name: &str, help: &str, samples: impl Iterator<Item = (String, f64)>) -> String {
    let lines: String =
        samples.map(|(labels, value)| format!("spectax_{name}{{{labels}}} {value}\n")).collect();
    if lines.is_empty() {
        return lines;
    }
    format!("# HELP spectax_{name} {help}\n# TYPE spectax_{name} gauge\n{lines}")
}

pub fn render(report: &Report) -> String {
    let (values, changes) = (report.measurements.iter(), report.comparisons.iter());
    let end = |at: usize| changes.clone().filter_map(move |c| Some((compared(c), c.interval?[at])));
    let verdict =
        |c| (format!("{},{}", compared(c), labels(&[("verdict", &word(c.verdict))])), 1.0);
    let checks = report.configs.iter();
    let checks = checks.map(|c| (labels(&[("config", &c.name), ("check", &word(c.check))]), 1.0));
    let counts = [("failures", report.failures.len()), ("warnings", report.warnings.len())];
    let counts = counts.into_iter().map(|(kind, count)| (labels(&[("kind", kind)]), count as f64));
    let notes = changes.clone().flat_map(|c| {
        let note =
            move |note: String| (format!("{},{}", compared(c), labels(&[("note", &note)])), 1.0);
        texts(c.caveats()).into_iter().map(note)
    });
    let costs = report.costs.iter().map(|cost| {
        let CostChange { workload, of, over, baseline, config, .. } = cost;
        let sides = labels(&[("config", config), ("baseline", baseline)]);
        (
            format!("{},{sides}", labels(&[("workload", workload), ("of", of), ("over", over)])),
            cost.change,
        )
    });
    let of_machine = |series: String, name: &str| format!("{series},{}", labels(&[("host", name)]));
    let host_values = values.clone().flat_map(|m| {
        m.by_machine.iter().map(move |(name, value)| (of_machine(measured(m), name), *value))
    });
    let host_changes = changes.clone().flat_map(|c| {
        c.by_machine.iter().map(move |(name, it)| (of_machine(compared(c), name), it.change))
    });
    let outliers = report.fleets.iter().flat_map(|fleet| {
        fleet.outliers.keys().map(|name| (labels(&[("machine", &fleet.name), ("host", name)]), 1.0))
    });
    let gate =
        report.gate.iter().map(|gate| (labels(&[("result", &word(gate.result))]), gate.limit));
    [
        gauge(
            "value",
            "The measured value, in the unit of its label.",
            values.clone().map(|m| (measured(m), m.value)),
        ),
        gauge(
            "trials",
            "The trials behind the value.",
            values.map(|m| (measured(m), m.trials as f64)),
        ),
        gauge(
            "change_ratio",
            "Value / baseline value - 1.",
            changes.clone().map(|c| (compared(c), c.change)),
        ),
        gauge("change_low_ratio", "The low end of the change's 95% interval.", end(0)),
        gauge("change_high_ratio", "The high end of the change's 95% interval.", end(1)),
        gauge(
            "mean_change_ratio",
            "The change in the mean, which counts rare stalls.",
            changes.clone().map(|c| (compared(c), c.mean_change)),
        ),
        gauge("host_value", "The value on one of several machines that are alike.", host_values),
        gauge("host_change_ratio", "The change on one of them.", host_changes),
        gauge("host_outlier_info", "One of them that stands apart.", outliers),
        gauge("note_info", "What qualifies the change.", notes),
        gauge("cost_change_ratio", "The change in one configuration's time over another's.", costs),
        gauge("gate_limit_ratio", "The limit of --fail-above, labelled with the result.", gate),
        gauge("verdict_info", "The verdict on the change.", changes.clone().map(verdict)),
        gauge("config_info", "What reading the configuration back showed.", checks),
        gauge("problems", "Failed measurements, and warnings.", counts),
    ]
    .concat()
}
