//! Takes metrics out of what a program prints.

use anyhow::{Context, Result, bail};
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Better, Series};
use crate::base::error::usage;
use crate::launch::Stream;

/// The most output that is kept for JSON pointers.
const JSON_LIMIT: usize = 16 << 20;

/// A metric in a program's output. Give either `regex` or `pointer`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub name: String,
    /// Tried on each line. The last match counts: its first group, or else all of it.
    pub regex: Option<String>,
    /// A JSON pointer into standard output.
    pub pointer: Option<String>,
    #[serde(default)]
    pub unit: String,
    pub better: Option<Better>,
}

impl Rule {
    /// Each must compile, and have a name that is its own and not in `taken`.
    pub fn check_all(rules: &[Self], taken: &[&str]) -> Result<()> {
        for (index, rule) in rules.iter().enumerate() {
            rule.compile()?;
            let name = rule.name.as_str();
            if taken.contains(&name) || rules[..index].iter().any(|other| other.name == name) {
                return Err(usage(format!(
                    "there is already a metric `{name}`: choose another name"
                )));
            }
        }
        Ok(())
    }

    /// `NAME=REGEX`.
    pub fn parse(text: &str) -> Result<Self> {
        let hint = || {
            usage(format!("--metric takes NAME=REGEX, as in 'tps=tps = ([0-9.]+)', not `{text}`"))
        };
        let (name, regex) = text.split_once('=').ok_or_else(hint)?;
        Ok(Self {
            name: name.to_owned(),
            regex: Some(regex.to_owned()),
            pointer: None,
            unit: String::new(),
            better: None,
        })
    }

    /// Its expression, if it has one; an error if the rule makes no sense.
    pub fn compile(&self) -> Result<Option<Regex>> {
        let bad = |why: String| usage(format!("metric `{}`: {why}", self.name));
        match (&self.regex, &self.pointer) {
            _ if self.name.is_empty() => Err(usage("a metric needs a name")),
            (Some(regex), None) => Regex::new(regex).map(Some).map_err(|e| bad(e.to_string())),
            (None, Some(pointer)) if pointer.is_empty() || pointer.starts_with('/') => Ok(None),
            (None, Some(_)) => Err(bad("a JSON pointer starts with `/`".into())),
            _ => Err(bad("give either `regex` or `pointer`".into())),
        }
    }
}

/// Applies rules to output as it streams by.
pub struct Scanner {
    rules: Vec<Rule>,
    regexes: Vec<Option<Regex>>,
    matched: Vec<Option<Vec<u8>>>,
    json: Vec<u8>,
}

impl Scanner {
    pub fn new(rules: &[Rule]) -> Result<Self> {
        let regexes = rules.iter().map(Rule::compile).collect::<Result<_>>()?;
        Ok(Self {
            rules: rules.to_vec(),
            regexes,
            matched: vec![None; rules.len()],
            json: Vec::new(),
        })
    }

    /// It has no rules, so the output need not be read.
    pub fn is_idle(&self) -> bool {
        self.rules.is_empty()
    }

    pub fn line(&mut self, stream: Stream, line: &[u8]) {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        for (regex, matched) in self.regexes.iter().zip(&mut self.matched) {
            let Some(regex) = regex.as_ref().filter(|regex| regex.is_match(line)) else { continue };
            if let Some(groups) = regex.captures_iter(line).last() {
                let number = groups.iter().skip(1).flatten().next().or(groups.get(0));
                *matched = number.map(|number| number.as_bytes().to_vec());
            }
        }
        if stream == Stream::Out
            && self.json.len() < JSON_LIMIT
            && self.regexes.iter().any(Option::is_none)
        {
            self.json.extend_from_slice(line);
            self.json.push(b'\n');
        }
    }

    /// One series for each rule, ready for the next run. A rule that found no number is an error.
    pub fn take(&mut self) -> Result<Vec<Series>> {
        let json = std::mem::take(&mut self.json);
        let matched = std::mem::replace(&mut self.matched, vec![None; self.rules.len()]);
        let series = |(rule, matched): (&Rule, Option<Vec<u8>>)| {
            let value = match (&rule.pointer, matched) {
                (Some(pointer), _) => at_pointer(&json, pointer),
                (None, Some(text)) => number(&String::from_utf8_lossy(&text)),
                (None, None) => Err(anyhow::anyhow!(
                    "no line of the output matches `{}`",
                    rule.regex.as_deref().unwrap_or_default()
                )),
            };
            let value = value.with_context(|| format!("metric `{}`", rule.name))?;
            Ok(Series {
                better: rule.better,
                ..Series::single(&rule.name, &rule.unit, Better::Lower, value)
            })
        };
        self.rules.iter().zip(matched).map(series).collect()
    }
}

fn at_pointer(output: &[u8], pointer: &str) -> Result<f64> {
    // Programs print notices before and after their JSON: start at the first line that opens it.
    let opens = |i: &usize| b"{[".contains(&output[*i]) && (*i == 0 || output[i - 1] == b'\n');
    let document = (0..output.len()).filter(opens).take(100).find_map(|start| {
        serde_json::Deserializer::from_slice(&output[start..])
            .into_iter::<serde_json::Value>()
            .next()?
            .ok()
    });
    match document.context("the output holds no JSON")?.pointer(pointer) {
        Some(serde_json::Value::String(text)) => number(text),
        Some(value) => value.as_f64().with_context(|| format!("`{pointer}` is not a number")),
        None => bail!("the output has nothing at `{pointer}`"),
    }
}

fn number(text: &str) -> Result<f64> {
    match text.trim().parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(number),
        _ => bail!(
            "`{text:.40}` is not a number: put ( ) around digits such as 1234.5, with no separators"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan(regex: Option<&str>, pointer: Option<&str>, output: &str) -> Result<f64> {
        let (regex, pointer) = (regex.map(Into::into), pointer.map(Into::into));
        let rules = [Rule { name: "m".into(), regex, pointer, unit: String::new(), better: None }];
        let mut scanner = Scanner::new(&rules)?;
        output.lines().for_each(|line| scanner.line(Stream::Out, line.as_bytes()));
        Ok(scanner.take()?[0].samples[0])
    }

    #[test]
    fn the_last_match_counts() {
        assert_eq!(
            scan(Some(r"tps = (\S+)"), None, "tps = 1\ntps = 2 tps = 3.5\nbye").unwrap(),
            3.5
        );
    }

    #[test]
    fn json_may_follow_a_notice() {
        let output = "[note] hello\n{\"jobs\": [{\"iops\": 12.5}]}\ndone";
        assert_eq!(scan(None, Some("/jobs/0/iops"), output).unwrap(), 12.5);
    }

    #[test]
    fn what_is_no_number_is_an_error() {
        for output in ["", "x=nan", "x=1,234"] {
            assert!(scan(Some(r"x=(\S+)"), None, output).is_err(), "{output}");
        }
    }
}
