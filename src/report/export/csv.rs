//! Reports and histories as CSV. New columns go at the end, since scripts count them.

use anyhow::Result;

use crate::analysis::{Gate, History, Measurement, Report};
use crate::base::text::plain;
use crate::report::index::Index;
use crate::report::words::{texts, word};

const REPORT_HEADER: &str = "machine,workload,metric,config,value,unit,trials,better,source,baseline,\
    change,interval_low,interval_high,verdict,mean_change,mean_interval_low,mean_interval_high,notes";
const HISTORY_HEADER: &str = "date,file,machine,workload,metric,config,value,unit,better,source,mean,\
    level,change,interval_low,interval_high,changed";

/// A spreadsheet runs a cell that starts like a formula. Some also split cells at semicolons,
/// whatever the quotes say, so the same goes for what follows one.
fn text(name: &str) -> String {
    let guard = |part: &str| match part.trim_start_matches([' ', '"']).chars().next() {
        Some('=' | '+' | '-' | '@' | '＝' | '＋' | '－' | '＠') => format!("'{part}"),
        _ => part.to_owned(),
    };
    plain(name).split(';').map(guard).collect::<Vec<_>>().join(";")
}

fn change(change: f64, interval: Option<[f64; 2]>) -> Vec<String> {
    let [low, high] = interval.map(|ends| ends.map(|end| end.to_string())).unwrap_or_default();
    vec![change.to_string(), low, high]
}

/// Fills each row up to the header's length, and ends it with the gate's limit and result.
fn write(header: &str, rows: Vec<Vec<String>>, gate: Option<&Gate>) -> Result<String> {
    let gate = gate.map(|gate| [gate.limit.to_string(), word(gate.result)]).unwrap_or_default();
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(header.split(',').chain(["gate_limit", "gate"]))?;
    for mut cells in rows {
        cells.resize(header.split(',').count(), String::new());
        writer.write_record(cells.iter().chain(&gate))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// A row for each measurement and baseline, then for each machine of a fleet, then for each cost.
pub fn of_report(report: &Report) -> Result<String> {
    let index = Index::new(report);
    let measured = |m: &Measurement, machine: &String, value: f64, trials: String| {
        let names = [machine, &m.workload, &m.metric, &m.config].map(|it| text(it));
        let figures = [value.to_string(), text(&m.unit), trials, word(m.better), word(m.source)];
        [&names[..], &figures].concat()
    };
    let mut rows = Vec::new();
    for m in &report.measurements {
        let cells = measured(m, &m.machine, m.value, m.trials.to_string());
        rows.extend(index.comparisons(m).is_empty().then(|| cells.clone()));
        for c in index.comparisons(m) {
            let [baseline, verdict, notes] =
                [text(&c.baseline), word(c.verdict), text(&texts(c.caveats()).join("; "))]
                    .map(|it| vec![it]);
            let (typical, mean) =
                (change(c.change, c.interval), change(c.mean_change, c.mean_interval));
            rows.push([cells.clone(), baseline, typical, verdict, mean, notes].concat());
        }
    }
    for m in &report.measurements {
        for (machine, value) in &m.by_machine {
            let mut cells = measured(m, machine, *value, String::new());
            let own =
                index.comparisons(m).first().and_then(|c| Some((c, c.by_machine.get(machine)?)));
            if let Some((c, figure)) = own {
                cells.push(text(&c.baseline));
                cells.extend(change(figure.change, figure.interval));
            }
            rows.push(cells);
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
        rows.push([cells, change(cost.change, cost.interval), vec![word(cost.verdict)]].concat());
    }
    write(REPORT_HEADER, rows, report.gate.as_ref())
}

/// A row for each run of each series. `change` and `changed` are filled where a step begins.
pub fn of_history(history: &History) -> Result<String> {
    let mut rows = Vec::new();
    for series in &history.series {
        let it = &series.subject;
        for run in &series.runs {
            let names = [&run.at, &run.file, &it.machine, &it.workload, &it.metric, &it.config];
            let mut cells = names.map(|name| text(name)).to_vec();
            cells.extend([run.value.to_string(), text(&it.unit), word(it.better), word(it.source)]);
            cells.extend([
                run.mean.to_string(),
                run.level.map(|it| it.to_string()).unwrap_or_default(),
            ]);
            if let Some(step) = history.steps_of(series).find(|step| step.file == run.file) {
                cells.extend(change(step.change, step.interval));
                cells.push(text(&step.changed.join("; ")));
            }
            rows.push(cells);
        }
    }
    write(HISTORY_HEADER, rows, history.gate.as_ref())
}
