//! Pairs Go benchmarks that ran with different numbers of CPUs.
//!
//! Go ends a benchmark's name with GOMAXPROCS, unless that is 1. Switching SMT off changes it, and
//! `Fill-16` must still be compared with `Fill-8`.

use std::collections::{BTreeMap, BTreeSet};

use super::Loaded;
use crate::base::text::listed;

/// Splits a benchmark's name into the bare name and the CPU count, which is 1 if it is absent.
pub fn split(name: &str) -> (&str, u32) {
    let ending = name.rsplit_once('-').and_then(|(bare, count)| Some((bare, count.parse().ok()?)));
    ending.unwrap_or((name, 1))
}

/// Removes the CPU counts from the names if each side of the comparison uses one count throughout
/// and the sides' counts differ. A side is a file if `by_file` is true, and otherwise a
/// configuration.
pub fn pair(files: &mut [Loaded], by_file: bool) {
    let side = |file: usize, config: &str| (if by_file { file } else { 0 }, config.to_owned());
    let mut names: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
    let mut order = Vec::new();
    for (index, file) in files.iter().enumerate().filter(|(_, file)| file.names_cpu_count) {
        for column in &file.run.columns {
            let key = side(index, &column.config);
            let known = names.entry(key.clone()).or_default();
            order.extend(known.is_empty().then_some(key));
            known.insert(&column.workload);
        }
    }
    // With one CPU, or with `-cpu 1,2,4`, the endings differ and belong to the names.
    let count = |names: &BTreeSet<&str>| {
        let endings: BTreeSet<u32> = names.iter().map(|name| split(name).1).collect();
        endings.first().copied().filter(|_| endings.len() == 1).unwrap_or(1)
    };
    let counts: BTreeMap<_, u32> =
        names.iter().map(|(key, names)| (key.clone(), count(names))).collect();
    let bare = |key, name| if counts[key] > 1 { split(name).0 } else { name };
    let mut seen_with = BTreeMap::new();
    let helps = names.iter().any(|(key, names)| {
        names
            .iter()
            .any(|name| *seen_with.entry(bare(key, name)).or_insert(counts[key]) != counts[key])
    });
    if !helps {
        return;
    }

    for (index, file) in files.iter_mut().enumerate().filter(|(_, file)| file.names_cpu_count) {
        for column in &mut file.run.columns {
            if counts[&side(index, &column.config)] > 1 {
                column.workload.truncate(split(&column.workload).0.len());
            }
        }
    }
    let mut shown: Vec<String> = order.iter().map(|key| counts[key].to_string()).collect();
    shown.dedup();
    files[0].run.warnings.push(format!(
        "The CPU count (GOMAXPROCS) went from {} to {}; Go's benchmarks are paired without it.",
        shown[0],
        listed(&shown[1..], 6)
    ));
}
