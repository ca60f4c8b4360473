//! The share of a profiler's samples that fell in the kernel's mitigation code. The profile is
//! the text of `perf report`, or folded stacks.

mod folded;
mod perf_report;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::Profile;
use crate::base::error::usage;
use crate::base::input::read_text;
use crate::base::parse::{ParseError, undecorated};
use crate::state::catalog::vulnerabilities;
use crate::state::mechanism;

/// The folded stacks of a busy machine can be this large.
const LARGEST_FILE: u64 = 1 << 30;

/// What a file given to `--profile` holds.
pub enum SavedProfile {
    Own(Box<Profile>),
    Sampled(SymbolShares),
}

impl SavedProfile {
    pub fn read(path: &Path) -> Result<Self> {
        let (text, origin) = (read_text(path, LARGEST_FILE)?, path.display());
        if text.starts_with("PERFILE2") {
            return Err(usage(format!(
                "{origin} is a recording of perf's: give the output of `perf report --stdio` instead"
            )));
        }
        if SymbolShares::recognises(&text) {
            return SymbolShares::parse(&text, &origin.to_string()).map(Self::Sampled);
        }
        let profile = Profile::parse(&text).map_err(|why| usage(format!("{origin} {why}")))?;
        Ok(Self::Own(Box::new(profile)))
    }
}

#[derive(Debug, PartialEq, Serialize)]
pub struct SymbolShares {
    /// `perf report` or `folded stacks`.
    pub input: &'static str,
    /// The event that was sampled, if the profile names it.
    pub event: Option<String>,
    /// The fraction of the samples whose own function exists only for a mitigation.
    pub lower_bound: f64,
    /// The largest share comes first.
    pub mechanisms: Vec<MechanismShare>,
    pub warnings: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct MechanismShare {
    pub mechanism: &'static str,
    pub name: &'static str,
    pub share: f64,
    /// The share of each of its functions.
    pub symbols: BTreeMap<String, f64>,
}

/// What either kind of profile says.
#[derive(Default)]
struct Samples<'a> {
    event: Option<&'a str>,
    /// The fraction of all samples in each function that may be the kernel's. A name may repeat.
    functions: Vec<(&'a str, f64)>,
    warnings: Vec<String>,
}

impl SymbolShares {
    /// Whether `text` is a profile of either kind.
    pub fn recognises(text: &str) -> bool {
        let head = undecorated(&text[..text.floor_char_boundary(1 << 20)]);
        perf_report::recognises(&head) || folded::recognises(&head)
    }

    /// Reads a text that [`Self::recognises`]. Errors name the file as `origin`.
    pub fn parse(text: &str, origin: &str) -> Result<Self> {
        let text = undecorated(text);
        let (input, samples) = match perf_report::recognises(&text) {
            true => ("perf report", perf_report::read(&text)),
            false => ("folded stacks", folded::read(&text)),
        };
        let samples = samples.map_err(|error: ParseError| usage(format!("{origin}, {error}")))?;
        Ok(Self::new(input, samples))
    }

    fn new(input: &'static str, Samples { event, functions, mut warnings }: Samples) -> Self {
        let mut found: BTreeMap<&str, BTreeMap<String, f64>> = BTreeMap::new();
        let mut unnamed = 0.0;
        for (function, share) in functions.into_iter().filter(|(_, share)| *share > 0.0) {
            // Profilers add an offset or a note, and compilers a suffix such as `.isra.0`.
            let name = function.split(['+', '.', ' ']).next().unwrap_or_default();
            if let Some(id) = mechanism_of(name) {
                *found.entry(id).or_default().entry(name.to_owned()).or_default() += share;
            } else if name.starts_with("0xffff") || function.starts_with("[kernel") {
                unnamed += share;
            }
        }
        if unnamed >= 0.001 {
            warnings.push(format!(
                "{:.1}% of the samples are in kernel code that has no name here, and some of that \
                 may be mitigations. Run perf as root, so that it can read the kernel's symbols.",
                unnamed * 100.0
            ));
        }
        let share = |(id, symbols): (&'static str, BTreeMap<String, f64>)| MechanismShare {
            mechanism: id,
            name: mechanism(id).map_or(id, |known| known.name),
            share: symbols.values().sum(),
            symbols,
        };
        let mut mechanisms = Vec::from_iter(found.into_iter().map(share));
        mechanisms.sort_by(|a, b| b.share.total_cmp(&a.share));
        let lower_bound = mechanisms.iter().fold(0.0, |sum, it| sum + it.share);
        Self { input, event: event.map(str::to_owned), lower_bound, mechanisms, warnings }
    }
}

/// The id of the mechanism that a function of the kernel exists for.
fn mechanism_of(function: &str) -> Option<&'static str> {
    let is_it = |symbol: &&str| match symbol.strip_suffix('*') {
        Some(start) => function.starts_with(start),
        None => function == *symbol,
    };
    let mut all = vulnerabilities().flat_map(|entry| entry.symbols);
    all.find(|(_, symbols)| symbols.iter().any(is_it)).map(|(id, _)| *id)
}
