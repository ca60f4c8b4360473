//! A workload's parameters: declared once, checked before a run, read with their types.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

use crate::base::error::{unknown_name, usage};
use crate::base::units::{self, parse_flag};

#[derive(Debug)]
pub struct Param {
    pub name: &'static str,
    pub kind: Type,
    /// The default value, which is empty if the parameter is unset by default.
    pub default: &'static str,
    pub help: &'static str,
}

pub const fn param(
    name: &'static str,
    kind: Type,
    default: &'static str,
    help: &'static str,
) -> Param {
    Param { name, kind, default, help }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Type {
    /// A whole number between the two bounds, inclusive.
    Count(u64, u64),
    /// A number of bytes between the two bounds, such as `512` or `4k`.
    Size(u64, u64),
    Duration,
    Flag,
    Choice(&'static [&'static str]),
    /// A name or number whose meaning the workload checks. A comma-separated list of them is a
    /// sweep.
    Word,
    /// A path or other free text, in which a comma does not make a list.
    Text,
}

impl Param {
    pub fn check(&self, value: &str) -> Result<()> {
        let within = |number: u64, low: u64, high: u64| match number {
            number if (low..=high).contains(&number) => Ok(()),
            _ => Err(usage(format!("`{value}` is out of range: it goes from {low} to {high}"))),
        };
        match self.kind {
            Type::Count(low, high) => within(parse_count(value)?, low, high),
            Type::Size(low, high) => within(units::parse_size(value)?, low, high),
            Type::Duration => units::parse_duration(value).map(drop),
            Type::Flag => parse_flag(value).map(drop),
            Type::Choice(choices) if !choices.contains(&value) => {
                Err(unknown_name("value", value, choices.iter().copied()))
            }
            Type::Choice(_) | Type::Word | Type::Text => Ok(()),
        }
        .map_err(|error| usage(format!("{}: {error}", self.name)))
    }
}

fn parse_count(value: &str) -> Result<u64> {
    value.replace('_', "").parse().map_err(|_| usage(format!("`{value}` is not a whole number")))
}

/// One value for each parameter: the user's, or else the default.
#[derive(Debug, Clone, Default)]
pub struct Args(BTreeMap<String, String>);

impl Args {
    pub fn new(declared: &[Param], given: &BTreeMap<String, String>) -> Self {
        let defaults = declared.iter().map(|p| (p.name.to_owned(), p.default.to_owned()));
        Self(defaults.chain(given.clone()).filter(|(_, value)| !value.is_empty()).collect())
    }

    /// Every parameter that has a value.
    pub fn all(&self) -> &BTreeMap<String, String> {
        &self.0
    }

    pub fn optional(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn text(&self, name: &str) -> Result<&str> {
        self.optional(name).ok_or_else(|| usage(format!("the parameter `{name}` needs a value")))
    }

    pub fn count(&self, name: &str) -> Result<u64> {
        parse_count(self.text(name)?)
    }

    pub fn size(&self, name: &str) -> Result<u64> {
        units::parse_size(self.text(name)?)
    }

    pub fn duration(&self, name: &str) -> Result<Duration> {
        units::parse_duration(self.text(name)?)
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        parse_flag(self.text(name)?)
    }
}
