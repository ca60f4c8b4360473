//! The one reader of tools that print labelled lines. Each is an entry in `entries.rs`.

mod entries;
mod format;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

use regex::{Captures, Regex};

pub use entries::TOOLS;
pub use format::Format;
use format::Line;

use super::{ToolRun, with_settings};
use crate::base::parse::{ParseError, csv, error_at, line_of, number, quoted, units};
use crate::workload::Series;

/// The named groups that have matched, and their texts.
type Groups = BTreeMap<String, String>;

impl Format {
    /// `head` is the start of a file, and `tidy` is the same after [`tidied`].
    pub fn recognises(&self, head: &str, tidy: &str) -> bool {
        compiled(self.sign).is_match(tidy) || self.is_csv(head)
    }

    fn is_csv(&self, text: &str) -> bool {
        !self.columns.is_empty() && csv::header(text, self.columns).is_some()
    }

    /// Every run in the output of `tool`, in order.
    pub fn read(&self, tool: &str, text: &str) -> Result<Vec<ToolRun>, ParseError> {
        let (text, line_numbers) = match self.is_csv(text) {
            true => self.csv_as_lines(text)?,
            false => tidied(text),
        };
        let line_breaks = |skipped: &Captures| "\n".repeat(skipped[0].matches('\n').count());
        let text = compiled(self.skip).replace_all(&text, line_breaks);

        let start = compiled(self.start);
        let starts = start.find_iter(&text).map(|found| found.start());
        let bounds: Vec<usize> = [0].into_iter().chain(starts).chain([text.len()]).collect();
        let (mut runs, mut last_report) = (Vec::new(), None);
        for (index, ends) in bounds.windows(2).enumerate() {
            let section = &text[ends[0]..ends[1]];
            let mut groups = Groups::new();
            for pattern in [self.start].iter().chain(self.settings) {
                groups.extend(named_groups(pattern, section));
            }
            let elapsed = groups.remove("elapsed").and_then(|seconds| number(&seconds).ok());
            if let Some((Some(earlier), from)) = last_report
                && elapsed > Some(earlier)
            {
                runs.truncate(from);
            }
            last_report = Some((elapsed, runs.len()));

            let mut found = self.read_run(tool, section, &groups).map_err(|(part, cause)| {
                error_at(line_numbers.get(line_of(&text, part) - 1).copied().unwrap_or(1), cause)
            })?;
            let failure = compiled(self.failure).find(section).map(|line| quoted(line.as_str()));
            // The text before the first start is a run only if it holds a result.
            if found.is_empty() && (index > 0 || failure.is_some()) {
                let name = groups.get("test").map_or(tool, String::as_str);
                found.push(ToolRun { aborted: failure.is_none(), ..ToolRun::named(name) });
            }
            let with_failure = |run| ToolRun { reported_failure: failure.clone(), ..run };
            runs.extend(found.into_iter().map(with_failure));
        }
        Ok(runs)
    }

    fn csv_as_lines(&self, text: &str) -> Result<(String, Vec<usize>), ParseError> {
        let (mut lines, mut line_numbers) = (String::new(), Vec::new());
        csv::read(text, self.columns, |row| {
            let cells = self.columns.iter().map(|name| Ok(row.number(name)?.to_string()));
            lines += &(cells.collect::<Result<Vec<_>, String>>()?.join(" ") + "\n");
            line_numbers.push(row.line);
            Ok(())
        })?;
        Ok((lines, line_numbers))
    }

    /// The tests in the text of one run. An error comes with the part of `text` that caused it.
    fn read_run<'a>(
        &self,
        tool: &str,
        text: &'a str,
        groups: &Groups,
    ) -> Result<Vec<ToolRun>, (&'a str, String)> {
        let (mut runs, mut places) = (Vec::new(), HashMap::new());
        let line_end = |part: &str| {
            let end = part.as_ptr() as usize - text.as_ptr() as usize + part.len();
            text[end..].find('\n').map_or(text.len(), |rest| end + rest)
        };
        let mut lines_read = HashSet::new();
        for line in self.lines {
            let (pattern, mut repeats) = (compiled(line.pattern), HashMap::new());
            let blocks: Vec<&str> = match line.within {
                "" => vec![text],
                within => compiled(within).find_iter(text).map(|block| block.as_str()).collect(),
            };
            for block in blocks {
                let mut groups = groups.clone();
                groups.extend(named_groups(line.within, block));
                for found in pattern.captures_iter(block) {
                    let whole = found.get_match().as_str();
                    let run = line.read(tool, &pattern, &found, groups.clone());
                    let run = run.map_err(|cause| (whole, cause))?;
                    lines_read.insert(line_end(whole));
                    // The nth match of each kind of line belongs to a test's nth trial.
                    let test = (run.name.clone(), run.settings.clone());
                    let trial = *repeats.entry(test.clone()).and_modify(|n| *n += 1).or_insert(0);
                    let place = *places.entry((test, trial)).or_insert(runs.len());
                    match runs.get_mut(place) {
                        Some(earlier) => add_new_metrics(earlier, run.metrics),
                        None => runs.push(run),
                    }
                }
            }
        }
        let results = compiled(self.results);
        let mut results = results.find_iter(text).map(|found| found.as_str());
        if let Some(line) = results.find(|line| !lines_read.contains(&line_end(line))) {
            let cause = format!(
                "{} looks like a result of {tool}, but cannot be read. Give the output as the tool \
                 printed it",
                quoted(line)
            );
            return Err((line, cause));
        }
        runs.retain(|run| !run.metrics.is_empty());
        Ok(runs)
    }
}

fn add_new_metrics(run: &mut ToolRun, mut metrics: Vec<Series>) {
    metrics.retain(|series| run.value(&series.name).is_none());
    run.metrics.extend(metrics);
}

impl Line {
    /// The figures in one match of this line's `pattern`. `groups` come from the text around it.
    fn read(
        &self,
        tool: &str,
        pattern: &Regex,
        found: &Captures,
        mut groups: Groups,
    ) -> Result<ToolRun, String> {
        let (mut numbers, mut parameters) = (Vec::new(), Vec::new());
        for (name, text) in pattern.capture_names().zip(found.iter()).skip(1) {
            match (name, text.map(|text| text.as_str())) {
                (_, None) => {}
                (None, Some(text)) => numbers.push(number(text)?),
                (Some(name @ ("test" | "part" | "unit")), Some(text)) => {
                    groups.insert(name.to_owned(), text.to_owned());
                }
                (Some(name), Some(text)) => parameters.push(format!("{name}={text}")),
            }
        }
        let [test, part, unit] = ["test", "part", "unit"].map(|name| groups.remove(name));
        let test = test.as_deref().unwrap_or(if self.test.is_empty() { tool } else { self.test });
        let name = part.map_or(test.to_owned(), |part| format!("{test}/{part}"));
        let mut run = ToolRun::named(&with_settings(&name, &parameters));
        run.settings.extend(groups);
        // These tools print zero or -1 for what they did not measure.
        for (figure, value) in self.figures.iter().zip(numbers).filter(|(_, value)| *value > 0.0) {
            let unit = match figure.unit {
                format::AS_PRINTED => units::canonical(unit.as_deref().unwrap_or_default()),
                unit => unit,
            };
            let value = value * figure.factor;
            run.metrics.push(Series::single(figure.metric, unit, figure.better, value));
        }
        Ok(run)
    }
}

/// Removes blank lines and indentation, and leaves one space between words. Also returns the
/// original number of each line.
pub fn tidied(text: &str) -> (String, Vec<usize>) {
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let tidy = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ") + "\n";
    lines.map(|(line, number)| (tidy(line), number)).unzip()
}

/// The named groups in the first match of `pattern`.
fn named_groups(pattern: &'static str, text: &str) -> Groups {
    let pattern = compiled(pattern);
    let Some(found) = pattern.captures(text) else { return Groups::new() };
    let group = |name: &str| Some((name.to_owned(), found.name(name)?.as_str().to_owned()));
    pattern.capture_names().flatten().filter_map(group).collect()
}

/// Compiles a pattern of a [`Format`] on its first use. The empty pattern matches nothing.
#[allow(clippy::expect_used, reason = "the patterns are fixed, and a test compiles them all")]
fn compiled(pattern: &'static str) -> Regex {
    const NUMBER: &str = r"-?[0-9](?:[0-9.,]*[0-9])?(?:e[-+]?[0-9]+)?";
    static COMPILED: Mutex<BTreeMap<&str, Regex>> = Mutex::new(BTreeMap::new());
    let compile = || {
        let pattern = if pattern.is_empty() { r"[^\s\S]" } else { pattern };
        let pattern = pattern.replace("{n}", "({_})").replace("{_}", NUMBER);
        Regex::new(&format!("(?im){pattern}")).expect("a valid pattern")
    };
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    compiled.entry(pattern).or_insert_with(compile).clone()
}
