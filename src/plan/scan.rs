//! Lists of parameter values, spread into one workload for each combination.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::base::error::usage;
use crate::workload::app::command;
use crate::workload::{Spec, SpecKind};

const MOST_STEPS: usize = 10_000;

/// Each parameter's name and value.
type Combination = Vec<(String, String)>;

fn too_many() -> anyhow::Error {
    usage(format!("a sweep needs from 1 to {MOST_STEPS} steps"))
}

/// `values`, with each `1..8` written out.
pub fn with_ranges(values: &[String]) -> Result<Vec<String>> {
    let mut all = Vec::new();
    for value in values.iter().map(|value| value.trim()) {
        let range = value.split_once("..").and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
        match range {
            Some((first, last)) => {
                all.extend((first..=last).take(MOST_STEPS + 1).map(|step: i64| step.to_string()));
            }
            None => all.push(value.to_owned()),
        }
        if all.len() > MOST_STEPS || range.is_some_and(|(first, last)| first > last) {
            return Err(too_many());
        }
    }
    Ok(all)
}

pub fn combinations(lists: &[(String, Vec<String>)]) -> Result<Vec<Combination>> {
    let mut combinations = vec![Combination::new()];
    for (key, values) in lists {
        if values.is_empty() || combinations.len() * values.len() > MOST_STEPS {
            return Err(too_many());
        }
        let with = |before: &Combination, value: &String| {
            [before.clone(), vec![(key.clone(), value.clone())]].concat()
        };
        combinations = combinations
            .iter()
            .flat_map(|before| values.iter().map(|value| with(before, value)))
            .collect();
    }
    Ok(combinations)
}

/// The name of one step of a sweep, such as `pipe-stream:size=4k,cpus=same`.
pub fn name(base: &str, chosen: &Combination) -> String {
    let shown: Vec<String> = chosen.iter().map(|(key, value)| format!("{key}={value}")).collect();
    if shown.is_empty() { base.to_owned() } else { format!("{base}:{}", shown.join(",")) }
}

/// The names of the parameters that a command refers to as `{NAME}`.
pub fn placeholders(spec: &Spec) -> Vec<&str> {
    let SpecKind::Command { argv, options, .. } = &spec.kind else { return Vec::new() };
    let texts = argv.iter().chain(&options.prepare).chain(&options.input);
    texts.flat_map(|text| command::placeholders(text)).map(|(_, name)| name).collect()
}

/// A command once for each combination of the `given` values.
pub fn steps(spec: &Spec, given: BTreeMap<String, Vec<String>>) -> Result<Vec<Spec>> {
    let lists = given.into_iter().map(|(key, values)| Ok((key, with_ranges(&values)?)));
    let step = |chosen: Combination| {
        let mut step = Spec { name: name(&spec.name, &chosen), ..spec.clone() };
        if let SpecKind::Command { options, .. } = &mut step.kind {
            options.parameters = chosen.into_iter().collect();
        }
        step
    };
    Ok(combinations(&lists.collect::<Result<Vec<_>>>()?)?.into_iter().map(step).collect())
}
