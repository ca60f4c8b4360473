//! The text that `perf report` prints, whole or as a few pasted rows.

use super::Samples;
use crate::base::parse::{ParseError, error_at, quoted};
use crate::base::text::regex;

/// The rows of one event, with what the lines above them say.
#[derive(Default)]
struct Table<'a> {
    event: Option<&'a str>,
    header: Option<&'a str>,
    rows: Vec<Row<'a>>,
}

struct Row<'a> {
    line: usize,
    /// The percentages before the symbol, as fractions.
    shares: Vec<f64>,
    is_kernel: bool,
    symbol: &'a str,
}

pub fn recognises(text: &str) -> bool {
    text.lines().any(|line| event(line).is_some() || row(0, line).is_some())
}

fn event(line: &str) -> Option<&str> {
    Some(regex!(r"Samples:.* of events? ['‘](.+?)['’]").captures(line)?.get(1)?.as_str())
}

/// A row starts with a percentage, and has `[k]` or `[.]` before its symbol. The interactive view
/// puts `+` or `-` first. The lines of a call graph have no such mark before their symbols.
fn row(line: usize, text: &str) -> Option<Row<'_>> {
    let pattern = regex!(r#"^[\s"+-]*(\d+(?:[.,]\d+)?\s?%.*?)\[([k.guH])\]\s+([^\s",;]+)"#);
    let (_, [figures, mode, symbol]) = pattern.captures(text)?.extract();
    let percentages = regex!(r"(\d+(?:[.,]\d+)?)\s?%").captures_iter(figures);
    let shares = percentages.filter_map(|it| it[1].replace(',', ".").parse::<f64>().ok());
    let shares = shares.map(|percent| percent / 100.0).collect();
    Some(Row { line, shares, is_kernel: matches!(mode, "k" | "g"), symbol })
}

pub fn read(text: &str) -> Result<Samples<'_>, ParseError> {
    let mut tables = vec![Table::default()];
    for (line, text) in (1..).zip(text.lines()) {
        if let Some(event) = event(text) {
            tables.push(Table { event: Some(event), ..Table::default() });
        } else if let Some(table) = tables.last_mut() {
            match row(line, text) {
                Some(row) => table.rows.push(row),
                None if regex!(r"^\W*(Overhead|Children|Self|Baseline|Samples)\b[^:]*$")
                    .is_match(text) =>
                {
                    table.header = Some(text);
                }
                None => {}
            }
        }
    }
    tables.retain(|table| !table.rows.is_empty());
    let is_time = |table: &&Table| {
        let first = |group: &str| {
            group.split(',').next().is_some_and(|it| regex!("cycles|clock").is_match(it))
        };
        table.event.is_none_or(first)
    };
    let Some(table) = tables.iter().find(is_time).or(tables.first()) else {
        return Err(error_at(
            1,
            "this output of perf report lists no symbols: run it with `--sort symbol`",
        ));
    };
    let column = table.own_column()?;
    let mut samples = Samples { event: table.event, ..Samples::default() };
    let mut total = 0.0;
    for row in &table.rows {
        let missing =
            || error_at(row.line, format!("{} has no Self percentage", quoted(row.symbol)));
        let share = *row.shares.get(column).ok_or_else(missing)?;
        // Each row may have been rounded up by half of its last digit.
        total += share - 0.00005;
        if total > 1.0 {
            return Err(error_at(
                row.line,
                "the rows add up to more than 100% here: give one report, made with `--no-children`",
            ));
        }
        samples.functions.extend(row.is_kernel.then_some((row.symbol, share)));
    }
    let listed = total + 0.0001 * table.rows.len() as f64;
    let warnings = [
        (!is_time(&table)).then(|| "The sampled event is not a measure of time, so these are not shares of time. Record `cycles` or `cpu-clock`.".to_owned()),
        (tables.len() > 1).then(|| format!("The file holds {} reports, and only one of them was read.", tables.len())),
        samples.functions.is_empty().then(|| "The profile has no samples in the kernel, where the mitigations run. Record it as root.".to_owned()),
        (listed < 0.95).then(|| format!(
            "The rows hold only {:.0}% of the samples, so mitigation functions may be missing from the rest.",
            table.rows.iter().map(|row| row.shares[column]).sum::<f64>() * 100.0
        )),
    ];
    samples.warnings.extend(warnings.into_iter().flatten());
    Ok(samples)
}

impl Table<'_> {
    /// Which of a row's percentages counts the samples in the function itself, without its callees.
    fn own_column(&self) -> Result<usize, ParseError> {
        let first = &self.rows[0];
        let Some(header) = self.header else {
            let is_children_and_self =
                |row: &Row| matches!(row.shares[..], [all, own] if all >= own);
            return match first.shares.len() {
                1 if self.rows.iter().all(|row| row.shares.len() == 1) => Ok(0),
                _ if self.rows.iter().all(is_children_and_self) => Ok(1),
                _ => Err(error_at(
                    first.line,
                    "the rows have several percentages: include the line with the columns' titles",
                )),
            };
        };
        let titles = regex!(r"\b(Children|Self|Overhead|sys|usr|Latency)\b").find_iter(header);
        let titles = Vec::from_iter(titles.map(|title| title.as_str()));
        let own = titles.iter().position(|title| ["Self", "Overhead"].contains(title));
        let own = own.ok_or_else(|| {
            error_at(
                first.line,
                "there is no column Self or Overhead: run `perf report --no-children`",
            )
        })?;
        // A group of events has one percentage for each event under every title.
        Ok(own * (first.shares.len() / titles.len()).max(1))
    }
}
