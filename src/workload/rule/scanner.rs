//! Applies a workload's rules, and the reader of a known tool, to what it prints.

use anyhow::{Context, Result, bail};
use regex::bytes::Regex;

use super::Rule;
use super::number::{Matched, Quantity};
use crate::base::parse::units;
use crate::launch::Stream;
use crate::workload::tools::{self, Tool};
use crate::workload::{Better, Measured, Series};

/// The most output that is kept for JSON pointers, and for a tool's reader.
const OUTPUT_LIMIT: usize = 16 << 20;

pub struct Scanner {
    rules: Vec<Rule>,
    regexes: Vec<Option<Regex>>,
    /// For each rule, the last line that matched.
    lines: Vec<Option<Vec<u8>>>,
    tool: Option<&'static Tool>,
    /// True if the user named the tool, so that output that its reader cannot read is an error.
    is_asked_for: bool,
    /// Standard output. It is kept apart from standard error, so that a notice cannot land inside
    /// JSON.
    out: Vec<u8>,
    err: Vec<u8>,
}

impl Scanner {
    /// Creates a scanner. If `parse` names no tool, the tool is the one that `argv` starts, if any.
    pub fn new(rules: &[Rule], parse: Option<&str>, argv: &[String]) -> Result<Self> {
        let tool = match parse {
            Some(name) => tools::named(name)?,
            None => tools::started_by(argv),
        };
        Ok(Self {
            rules: rules.to_vec(),
            regexes: rules.iter().map(Rule::compile).collect::<Result<_>>()?,
            lines: vec![None; rules.len()],
            tool,
            is_asked_for: parse.is_some(),
            out: Vec::new(),
            err: Vec::new(),
        })
    }

    /// Whether the scanner looks for nothing, so that the output need not be read.
    pub fn is_idle(&self) -> bool {
        self.rules.is_empty() && self.tool.is_none()
    }

    pub fn line(&mut self, stream: Stream, line: &[u8]) {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        for (regex, last) in self.regexes.iter().zip(&mut self.lines) {
            if regex.as_ref().is_some_and(|regex| regex.is_match(line)) {
                line.clone_into(last.get_or_insert_default());
            }
        }
        if self.tool.is_some() || self.regexes.iter().any(Option::is_none) {
            let kept = if stream == Stream::Out { &mut self.out } else { &mut self.err };
            // Results come at the end, after any amount of progress.
            if kept.len() > 2 * OUTPUT_LIMIT {
                kept.drain(..OUTPUT_LIMIT);
            }
            kept.extend(line.iter().chain(b"\n"));
        }
    }

    /// Returns the user's metrics and then the tool's, and resets the scanner for the next run. A
    /// rule that found no number is an error.
    pub fn take(&mut self) -> Result<Measured> {
        let (out, err) = (std::mem::take(&mut self.out), std::mem::take(&mut self.err));
        let lines = std::mem::replace(&mut self.lines, vec![None; self.rules.len()]);
        let mut measured = Measured::default();
        for ((rule, regex), line) in self.rules.iter().zip(&self.regexes).zip(lines) {
            let matched = match regex {
                Some(regex) => last_match(regex, line.as_deref()),
                None => at_pointer(&out, rule.pointer.as_deref().unwrap_or_default()),
            };
            let quantity = matched.and_then(|matched| matched.read(&rule.unit));
            let quantity = quantity.with_context(|| format!("metric `{}`", rule.name))?;
            measured
                .warnings
                .extend(quantity.warning.map(|text| format!("Metric `{}`: {text}.", rule.name)));
            measured.metrics.push(series(rule, quantity));
        }
        let Some(tool) = self.tool else { return Ok(measured) };
        match tool.runs(&String::from_utf8_lossy(&[err, out].concat())).map(|runs| tool.measure(&runs)) {
            // Users who wrote their own rules may well be counting those errors.
            Ok(Err(_)) if !self.is_asked_for && !self.rules.is_empty() => {
                measured.warnings.push(format!("{} counted many errors, or did not finish.", tool.name));
            }
            Ok(parsed) => {
                let parsed = parsed?;
                let is_free = |series: &Series| self.rules.iter().all(|rule| rule.name != series.name);
                measured.metrics.extend(parsed.metrics.into_iter().filter(is_free));
                measured.warnings.extend(parsed.warnings);
            }
            Err(error) if self.is_asked_for => return Err(error.context(format!("--parse {}", tool.name))),
            // `pgbench -i` and `fio --output=FILE` are commands like any other.
            Err(_) if self.rules.is_empty() => measured.warnings.push(format!(
                "No result of {0} could be read from the output, so the command was only timed; --parse {0} says why.",
                tool.name
            )),
            Err(_) => {}
        }
        Ok(measured)
    }
}

/// Turns a number into a series in the rule's unit, if the printed unit converts to it. Otherwise
/// the printed unit is kept, so that a change of unit between trials is noticed.
fn series(rule: &Rule, Quantity { value, unit, .. }: Quantity) -> Series {
    // wrk prints `2.38MB` for what is `MB/s`.
    let numerator = rule.unit.split('/').next().unwrap_or_default();
    let factor = units::conversion(&unit, &rule.unit).or(units::conversion(&unit, numerator));
    let (value, unit) = match factor {
        Some(factor) => (value * factor, &rule.unit),
        None if unit.is_empty() => (value, &rule.unit),
        None => (value, &unit),
    };
    Series { better: rule.better, ..Series::single(&rule.name, unit, Better::Lower, value) }
}

fn last_match(regex: &Regex, line: Option<&[u8]>) -> Result<Matched> {
    let found = line.and_then(|line| regex.captures_iter(line).last());
    let (line, groups) =
        line.zip(found).with_context(|| format!("no line of the output matches `{regex}`"))?;
    let whole = groups.get_match();
    let group = groups.iter().skip(1).flatten().next().unwrap_or(whole);
    // The line is decoded piece by piece, so that the offsets stay right around bytes that are not
    // UTF-8.
    let ends = [0, whole.start(), group.start(), group.end(), whole.end(), line.len()];
    let mut text = String::new();
    let [start, from, to, end, _] = std::array::from_fn(|at| {
        text += &String::from_utf8_lossy(&line[ends[at]..ends[at + 1]]);
        text.len()
    });
    Ok(Matched { line: text, whole: start..end, group: from..to })
}

fn at_pointer(output: &[u8], pointer: &str) -> Result<Matched> {
    // Programs print notices before and after their JSON: start at the first line that opens it.
    let opens = |i: &usize| b"{[".contains(&output[*i]) && (*i == 0 || output[i - 1] == b'\n');
    let document = (0..output.len()).filter(opens).take(100).find_map(|start| {
        serde_json::Deserializer::from_slice(&output[start..])
            .into_iter::<serde_json::Value>()
            .next()?
            .ok()
    });
    match document.context("the output holds no JSON")?.pointer(pointer) {
        Some(serde_json::Value::String(text)) => Ok(Matched::all_of(text)),
        Some(serde_json::Value::Number(number)) => Ok(Matched::all_of(&number.to_string())),
        Some(_) => bail!("`{pointer}` is not a number"),
        None => bail!("the output has nothing at `{pointer}`"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan(rule: Rule, output: &str) -> Result<(f64, String, bool)> {
        let mut scanner = Scanner::new(&[rule], None, &[])?;
        output.lines().for_each(|line| scanner.line(Stream::Out, line.as_bytes()));
        let Measured { metrics, warnings, .. } = scanner.take()?;
        Ok((metrics[0].samples[0], metrics[0].unit.clone(), !warnings.is_empty()))
    }

    fn rule(regex: &str) -> Rule {
        Rule::parse(&format!("m={regex}")).unwrap()
    }

    #[test]
    fn a_number_is_read_whole_and_with_its_unit() {
        for (regex, output, value, unit, warned) in [
            (r"tps = (\S+)", "tps = 1\ntps = 2 tps = 3.5\nbye", 3.5, "", false),
            (r"rate: ([0-9.]+)", "rate: 950 per second", 950.0, "", false),
            (r"rate: ([0-9.]+)", "The rate: 950.", 950.0, "", false),
            (r"rate: ([0-9.,]+)", "rate: 1,140.5, done", 1140.5, "", false),
            (r"rate: ([0-9.,]+)", "rate: 1,140", 1140.0, "", true),
            (r"rate: ([0-9.,]+)", "rate: 1.140,5", 1140.5, "", false),
            (r"rate: (\d+)", "rate: 12,5", 12.0, "", true),
            (r"rate: (\d+)", "rate: 12.5", 12.5, "", true),
            (r"rate: ([0-9.]+)", "rate: 1.2e+06", 1.2e6, "", true),
            (r"(\d+) ms", "12.5 ms", 12.5, "ms", true),
            (r".*(\d+) ms", "took 125 ms", 125.0, "ms", true),
            (r"^(\d+),", "950,120", 950.0, "", false),
            (r"^x,(\d+)", "x,950,120", 950.0, "", false),
            (r"Latency +([0-9.]+)", "Latency 800.00us 1.20ms", 800.0, "µs", false),
            (r"Latency +(\S+)", "Latency 1.20ms 3.00ms", 1.2, "ms", false),
            (r"Req/Sec +([0-9.]+)", "Req/Sec 1.75k", 1750.0, "", false),
        ] {
            assert_eq!(
                scan(rule(regex), output).unwrap(),
                (value, unit.into(), warned),
                "{regex} on {output}"
            );
        }
    }

    #[test]
    fn what_is_no_whole_number_is_an_error() {
        for (regex, output, cause) in [
            (r"x=(\S+)", "", "no line"),
            (r"x=(\S+)", "x=nan", "not a number"),
            (r"x=(\S+)", "x=1.2.3", "not a number"),
            (r"x=(\S+)", "x=0m1.5s", "not a number"),
            (r"x=([0-9.]+)", "x=1,140 per second", "inside a number"),
            (r"([0-9.]+) rows", "got 1,140 rows", "inside a number"),
        ] {
            let error = format!("{:#}", scan(rule(regex), output).unwrap_err());
            assert!(error.contains(cause), "{regex} on {output}: {error}");
        }
    }

    #[test]
    fn a_printed_unit_is_converted_to_the_rules() {
        for (unit, output, value) in
            [("ms", "t=800us", 0.8), ("KB/s", "t=2MB", 2048.0), ("kops", "t=3k", 3.0)]
        {
            let rule = Rule { unit: unit.into(), ..rule("t=([0-9.]+)") };
            assert_eq!(scan(rule, output).unwrap(), (value, unit.into(), false));
        }
    }

    #[test]
    fn json_may_follow_a_notice() {
        let rule = Rule { regex: None, pointer: Some("/jobs/0/iops".into()), ..rule("") };
        let output = "[note] hello\n{\"jobs\": [{\"iops\": 12.5}]}\ndone";
        assert_eq!(scan(rule, output).unwrap().0, 12.5);
    }

    #[test]
    fn a_tool_is_chosen_only_where_it_is_the_program() {
        for (line, tool) in [
            ("/usr/bin/wrk -d1s URL", Some("wrk")),
            ("taskset -c 1 fio job.fio", Some("fio")),
            ("sh -c 'cd /x && PGPORT=1 pgbench -S 2>&1'", Some("pgbench")),
            ("sh -c 'wrk URL | tail -1'", None),
            ("make fio", None),
            ("mpirun -np 2 ./osu_latency", Some("osu")),
            ("perf bench numa mem", Some("perf-bench")),
            ("perf record ls", None),
            ("./getppid1_threads -s 5", Some("will-it-scale")),
        ] {
            assert_eq!(tools::started_by(&shlex::split(line).unwrap()).map(|tool| tool.name), tool);
        }
    }
}
