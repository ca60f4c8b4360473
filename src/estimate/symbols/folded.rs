//! Folded stacks, as flame graphs are made from: `main;read;vfs_read 120` on each line.

use super::Samples;
use crate::base::parse::{ParseError, error_at};
use crate::base::text::{counted, regex};

/// The lines that are neither empty nor comments, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let numbered = (1..).zip(text.lines().map(str::trim));
    numbered.filter(|(_, line)| !line.is_empty() && !line.starts_with(['#', '`']))
}

/// The stack of a line, and its weight.
fn stack(line: &str) -> Option<(&str, f64)> {
    let (frames, weight) = line.rsplit_once(char::is_whitespace)?;
    let is_plain = weight.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    Some((frames.trim_end(), weight.parse().ok().filter(|it: &f64| is_plain && *it < 1e30)?))
}

/// A table with semicolons has cells that are numbers, which the frames of a stack are not.
pub fn recognises(text: &str) -> bool {
    let is_number = |frame: &str| regex!(r#"^[\s"+-]*\d([^x]|$)"#).is_match(frame);
    let stacks = || lines(text).filter_map(|(_, line)| Some(stack(line)?.0));
    let named = || stacks().filter(|frames| !frames.split(';').any(is_number));
    2 * named().count() > lines(text).count() && named().any(|frames| frames.contains(';'))
}

pub fn read(text: &str) -> Result<Samples<'_>, ParseError> {
    let (mut samples, mut skipped) = (Samples::default(), Vec::new());
    for (number, line) in lines(text) {
        let Some((frames, weight)) = stack(line) else {
            skipped.push(number);
            continue;
        };
        // Some tools put the module first, or mark the kernel's frames.
        let leaf = frames.rsplit([';', '`']).next().unwrap_or_default();
        samples.functions.push((leaf.trim().trim_end_matches("_[k]"), weight));
    }
    if samples.functions.iter().all(|(leaf, _)| stack(leaf).is_some()) {
        return Err(error_at(
            1,
            "these stacks have two counts each: give one profile, not a difference",
        ));
    }
    let total: f64 = samples.functions.iter().map(|(_, weight)| weight).sum();
    if total == 0.0 {
        return Err(error_at(1, "these stacks hold no samples"));
    }
    samples.functions.iter_mut().for_each(|(_, weight)| *weight /= total);
    if let [number, ..] = skipped[..] {
        samples.warnings.push(format!(
            "Left out {} without a count at the end. The first is line {number}.",
            counted(skipped.len(), "line")
        ));
    }
    Ok(samples)
}
