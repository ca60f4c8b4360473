//! Takes metrics out of what a program prints.

mod number;
mod scanner;

use anyhow::Result;
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use scanner::Scanner;

use super::Better;
use crate::base::error::usage;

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
    /// Checks that each rule compiles, and that its name is unique and not in `taken`.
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

    /// Parses the `NAME=REGEX` of `--metric`.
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

    /// Returns the rule's regular expression if it has one, or an error if the rule is invalid.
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
