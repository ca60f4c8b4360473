//! One row for each measurement and baseline.

use anyhow::Result;

use super::rows::{Index, word};
use crate::analysis::Report;
use crate::base::text::plain;

/// New columns go at the end: scripts count them.
const HEADER: &str = "machine,workload,metric,config,value,unit,trials,better,source,baseline,change,\
    interval_low,interval_high,verdict,mean_change,mean_interval_low,mean_interval_high,notes,\
    gate_limit,gate";

/// A spreadsheet runs a cell that starts like a formula. Some also split cells at semicolons,
/// whatever the quotes say, so the same goes for what follows one.
pub fn text(name: &str) -> String {
    let guard = |part: &str| match part.trim_start_matches([' ', '"']).chars().next() {
        Some('=' | '+' | '-' | '@' | '＝' | '＋' | '－' | '＠') => format!("'{part}"),
        _ => part.to_owned(),
    };
    plain(name).split(';').map(guard).collect::<Vec<_>>().join(";")
}

pub fn change(change: f64, interval: Option<[f64; 2]>) -> Vec<String> {
    let [low, high] = interval.map(|ends| ends.map(|end| end.to_string())).unwrap_or_default();
    vec![change.to_string(), low, high]
}

pub fn render(report: &Report) -> Result<String> {
    let index = Index::new(report);
    let gate = report.gate.as_ref().map(|gate| [gate.limit.to_string(), word(gate.result)]);
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(HEADER.split(','))?;
    let mut write = |mut cells: Vec<String>| {
        cells.resize(HEADER.split(',').count() - 2, String::new());
        writer.write_record(cells.into_iter().chain(gate.clone().unwrap_or_default()))
    };
    for m in &report.measurements {
        let mut cells = [&m.machine, &m.workload, &m.metric, &m.config].map(|it| text(it)).to_vec();
        cells.extend([m.value.to_string(), text(&m.unit), m.trials.to_string()]);
        cells.extend([word(m.better), word(m.source)]);
        if index.comparisons(m).is_empty() {
            write(cells.clone())?;
        }
        for c in index.comparisons(m) {
            let [baseline, verdict, notes] =
                [text(&c.baseline), word(c.verdict), text(&c.notes().join("; "))]
                    .map(|it| vec![it]);
            let (typical, mean) =
                (change(c.change, c.interval), change(c.mean_change, c.mean_interval));
            write([cells.clone(), baseline, typical, verdict, mean, notes].concat())?;
        }
    }
    // Machines that were taken together also have a row each, with no verdict.
    for m in &report.measurements {
        for (machine, value) in &m.by_machine {
            let mut cells =
                [machine, &m.workload, &m.metric, &m.config].map(|it| text(it)).to_vec();
            cells.extend([
                value.to_string(),
                text(&m.unit),
                String::new(),
                word(m.better),
                word(m.source),
            ]);
            let own =
                index.comparisons(m).first().and_then(|c| Some((c, c.by_machine.get(machine)?)));
            if let Some((c, figure)) = own {
                cells.extend(
                    [vec![text(&c.baseline)], change(figure.change, figure.interval)].concat(),
                );
            }
            write(cells)?;
        }
    }
    for (cost, m) in report.costs.iter().zip(report.measurements.first().into_iter().cycle()) {
        let metric = format!("cost of {} over {}", cost.of, cost.over);
        let mut cells =
            [&m.machine, &cost.workload, &metric, &cost.config].map(|it| text(it)).to_vec();
        cells.extend([
            (1.0 + cost.after).to_string(),
            "ratio".into(),
            String::new(),
            "lower".into(),
        ]);
        cells.extend([word(m.source), text(&cost.baseline)]);
        write([cells, change(cost.change, cost.interval), vec![word(cost.verdict)]].concat())?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
