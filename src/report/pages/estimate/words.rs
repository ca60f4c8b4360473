//! An estimate's figures as people read them, with no more digits than they deserve.

use crate::base::number::percent;
use crate::base::text::listed;
use crate::estimate::{Priced, Range, Share};
use crate::report::document::Row;
use crate::state::{Exposure, MechanismSet};

/// A fraction as a percentage. Only exactly nothing reads `0%`, which says that a thing is free.
pub fn share(fraction: f64) -> String {
    match percent(fraction).trim_start_matches('+') {
        _ if fraction == 0.0 => "0%".to_owned(),
        "0.00%" => "<0.01%".to_owned(),
        _ if fraction.abs() >= 0.0995 => format!("{:.0}%", 100.0 * fraction),
        text => text.to_owned(),
    }
}

pub fn cores(count: f64) -> String {
    match count.abs() {
        ..0.0005 => "<0.001".to_owned(),
        ..0.095 => format!("{count:.3}"),
        _ => format!("{count:.2}"),
    }
}

/// The ends of a range: `3.1% to 12%`.
pub fn between(range: Range, words: impl Fn(f64) -> String) -> String {
    match (words(range.low), words(range.high)) {
        (low, high) if low == high => high,
        (low, high) if low.starts_with('<') || range.low == 0.0 => format!("up to {high}"),
        (low, high) => format!("{low} to {high}"),
    }
}

/// A share with its range, for a sentence: `7.0% (3.1% to 12%)`.
pub fn with_range(range: Range) -> String {
    match (share(range.best), between(range, share)) {
        (best, ends) if best == ends => best,
        (best, ends) => format!("{best} ({ends})"),
    }
}

/// A row of a name, a share, its range and any further cells, with a bar for the share.
pub fn share_row(
    name: impl Into<String>,
    range: Option<Range>,
    more: impl IntoIterator<Item = String>,
) -> Row {
    let figures =
        range.map_or(["unknown".into(), String::new()], |it| [share(it.best), between(it, share)]);
    let row = Row::new([name.into()].into_iter().chain(figures).chain(more));
    range.into_iter().fold(row, |row, it| row.with_bar(it.best, Some([it.low, it.high])))
}

/// A mechanism's name without its explanation: `buffer clearing (VERW)` gives `VERW`.
pub fn short(name: &str) -> &str {
    let last = name.rsplit(" + ").next().unwrap_or_default();
    last.rsplit_once('(').map_or(last, |(_, brief)| brief.trim_end_matches(')'))
}

/// The name of a row of an estimate. A set from a cost file can be long, and its ids are shorter.
pub fn label(row: &Share) -> String {
    match row.likely_causes.first() {
        Some(id) => {
            format!("{} (likeliest cause: {})", row.name, short(&MechanismSet::from(id).names()))
        }
        None if row.name.len() > 40 => row.mechanism.to_string(),
        None => row.name.clone(),
    }
}

/// The largest parts of a total, as far as they fit in `width` characters.
pub fn largest(priced: &Priced, width: usize) -> String {
    let floor = priced.total.unwrap_or_default().best / 40.0;
    let mut parts = Vec::new();
    for row in priced.parts().filter(|row| row.share.best > floor) {
        parts.push(format!("{} {}", short(&row.name), share(row.share.best)));
        if parts.join(", ").len() > width {
            parts.pop();
            break;
        }
    }
    parts.join(", ")
}

/// The protection that is lost, in a sentence. Where the attacks differ, it gives only their names.
pub fn losses(lost: &[Exposure]) -> String {
    let names = listed(&Vec::from_iter(lost.iter().map(|it| &it.name)), usize::MAX);
    let is_one_attack = lost.windows(2).all(|pair| pair[0].attack == pair[1].attack);
    match lost {
        [] => String::new(),
        [only] => format!("This exposes you to {names} ({}): {}.", only.lost, only.attack),
        [first, ..] if is_one_attack => format!("This exposes you to {names}: {}.", first.attack),
        _ => format!("This exposes you to {names}."),
    }
}
