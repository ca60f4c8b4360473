//! What `perf stat` prints: as text, with `-x` or with `-j`. With `-r` its counts are means, and
//! only `--table` gives the time of each run.

use serde_json::Value;

use super::collect::{Collector, SeriesKey};
use super::{ImportOptions, Importer, Loaded, ParseError, error_at, quoted};
use crate::base::parse::{Decimal, json, number, number_with};
use crate::base::text::regex;
use crate::workload::Better;

pub const IMPORTER: Importer = Importer { name: "perf stat", detect, read };

const TITLE: &str = "Performance counter stats for ";
const SPLIT: &str = "perf stat's counts by interval or by CPU are not separate trials: leave out -I, -A and --per-*";

/// Matches a row of `perf stat -x`. It has optional fields that say when or where the count was
/// taken, then the count, unit and event. After them come the spread of `-r`, the counter's running
/// time and its share of the run.
fn separated() -> &'static regex::Regex {
    regex!(
        r#"(?mx)^(.*?[,;\t|])?? ([\d.]+|\d+,\d\d|<not\ \w+>) [,;\t|] (\pL*) [,;\t|] ([A-Za-z][^;\t|"\n]*?)
           (?:[,;\t|][\d.,]+%)? [,;\t|]\d+ [,;\t|]\d{1,3}[.,]\d\d [,;\t|]"#
    )
}

fn is_json(text: &str) -> bool {
    json::has_keys(text, &["counter-value", "event"])
}

fn detect(head: &str) -> bool {
    // Only perf starts a file with such a row. A table would have a header.
    let first = head.lines().find(|line| !line.trim().is_empty() && !line.starts_with('#'));
    let known = regex!(r"[,;\t|](task-clock|context-switches|page-faults|cycles|instructions)\b");
    let is_row = |line| separated().is_match(line);
    head.contains(TITLE)
        || is_json(head)
        || regex!(r"(?m)^#\s+time\s.*counts\s+unit\s+events").is_match(head)
        || first.is_some_and(is_row)
        || head.lines().take(200).any(|line| known.is_match(line) && is_row(line))
}

fn read(text: &str, _: &ImportOptions) -> Result<Loaded, ParseError> {
    let mut collector = Collector::new(false);
    if is_json(text) {
        for (line, row) in json::documents::<Value>(text)? {
            add_json(&mut collector, &row).map_err(|cause| error_at(line, cause))?;
        }
    } else if text.contains(TITLE) {
        read_text(&mut collector, text)?;
    } else if separated().is_match(text) {
        for (index, line) in text.lines().enumerate() {
            // A further ratio of the counter above has a row that starts with empty fields.
            let is_counter = regex!(r"^[^#,;\t|]+([,;\t|][^,;\t|]*){5}").is_match(line);
            let added = match separated().captures(line) {
                Some(row) if row.get(1).is_some() => Err(SPLIT.to_owned()),
                Some(row) => add(&mut collector, IMPORTER.name, [&row[2], &row[3], &row[4]], None),
                None if is_counter => {
                    Err(format!("{} is not a row of perf stat's output", quoted(line)))
                }
                None => Ok(()),
            };
            added.map_err(|cause| error_at(index + 1, cause))?;
        }
    } else {
        return Err(error_at(1, SPLIT));
    }
    Ok(Loaded { generic_name: Some("command"), ..collector.finish(None).into() })
}

fn add_json(collector: &mut Collector, row: &Value) -> Result<(), String> {
    let parts = ["interval", "cpu", "core", "die", "socket", "node", "thread", "cgroup"];
    if parts.iter().any(|key| row.get(key).is_some()) {
        return Err(SPLIT.to_owned());
    }
    match ["counter-value", "unit", "event"].map(|key| row[key].as_str()) {
        [Some(count), unit, Some(event)] => {
            add(collector, IMPORTER.name, [count, unit.unwrap_or_default(), event], None)
        }
        _ => Ok(()),
    }
}

fn read_text(collector: &mut Collector, text: &str) -> Result<(), ParseError> {
    let title = regex!(r"stats for '?(.*?)'?(?: \(\d+ runs\))?:\s*$");
    let counter = regex!(
        r"^\s*(\S+\s+(?:\d+\s+)?)??(\d[\d.,'’\u{a0}\u{202f}]*)\s+(?:(msec|ns|Joules|MiB|Bytes) +)?([A-Za-z]\S*)"
    );
    // perf prints the elapsed time last, but it must be the first metric, so the counts are held
    // back until it has been read.
    let (mut command, mut counts, mut runs) = (None, Vec::<[&str; 3]>::new(), Vec::new());
    for (index, line) in text.lines().enumerate() {
        let at = |cause| error_at(index + 1, cause);
        if let Some(found) = title.captures(line) {
            (command, counts, runs) = (found.get(1), Vec::new(), Vec::new());
        }
        let Some(name) = command.map(|command| command.as_str()) else { continue };
        if let Some(run) = regex!(r"^\s*([\d.,]+) \([-+][\d.,]+\)").captures(line) {
            runs.push(number(&run[1]).map_err(at)?);
        } else if let Some(mean) = regex!(r"^\s*(\S+).* seconds time elapsed").captures(line) {
            if runs.is_empty() {
                runs.push(number(&mean[1]).map_err(at)?);
                if line.contains("+-") && collector.warnings.is_empty() {
                    let warning = "a mean gives no interval: add --table to perf stat -r.";
                    collector.warnings.push(warning.to_owned());
                }
            }
            collector
                .add(&SeriesKey::new(name, "time", "s", Better::Lower), runs.drain(..))
                .map_err(at)?;
            // Counts are grouped as in the user's locale, whose decimal mark the time shows.
            let mark = if mean[1].contains(',') { Decimal::Comma } else { Decimal::Point };
            for count in counts.drain(..) {
                add(collector, name, count, Some(mark)).map_err(at)?;
            }
            command = None;
        } else if let Some(found) =
            counter.captures(line).filter(|_| !line.trim_start().starts_with(['#', '<', '(']))
        {
            if found.get(1).is_some() {
                return Err(at(SPLIT.to_owned()));
            }
            counts.push([2, 3, 4].map(|group| found.get(group).map_or("", |part| part.as_str())));
        }
    }
    let cut_short = |name: regex::Match| {
        let cause =
            format!("the counts of {} end before their elapsed time", quoted(name.as_str()));
        Err(error_at(text.lines().count(), cause))
    };
    command.map_or(Ok(()), cut_short)
}

/// Adds one counter. `mark` is the decimal mark, where the counts may have grouped thousands.
fn add(
    collector: &mut Collector,
    name: &str,
    [count, unit, event]: [&str; 3],
    mark: Option<Decimal>,
) -> Result<(), String> {
    if count.starts_with('<') {
        return Ok(());
    }
    let value = mark.map_or_else(|| number(count), |mark| number_with(count, mark))?;
    let (value, unit) = match unit {
        // Some releases give the clocks no unit: old ones count milliseconds, and new ones nanoseconds.
        "" if regex!("^(task|cpu)-clock").is_match(event) => {
            (if value.fract() == 0.0 { value / 1e6 } else { value }, "ms")
        }
        "" => (value, "count"),
        unit => (value, unit),
    };
    collector.add(&SeriesKey::new(name, event, unit, Better::Lower), [value])
}
