//! Finds the CPU in the output of `lscpu` whose labels are translated. Its values are not
//! translated and come in a fixed order, so the labels are not needed.

use anyhow::Result;

use super::fields::Field;
use super::wrapped::{is_flags, is_status};
use super::{ARCHITECTURES, X86_VENDORS};
use crate::base::error::usage;
use crate::base::text::regex;

/// The English labels of some fields, by their index.
type Labels = Vec<(usize, &'static str)>;

/// Gives the English labels to the fields that describe the CPU. It is an error if they are
/// translated and in an order that is not known, since a guess could price the wrong CPU.
pub fn relabel(fields: &mut [Field]) -> Result<()> {
    let is_anchor = |field: &Field| {
        let value = field.value.as_str();
        (ARCHITECTURES.contains(&value) || X86_VENDORS.contains(&value))
            && !field.label.contains('/')
    };
    // Headings have no value, and root also sees the firmware's names for the CPU.
    let mut fields: Vec<&mut Field> = (fields.iter_mut())
        .skip_while(|field| !is_anchor(field))
        .take_while(|field| !is_flags(&field.value) && !is_status(&field.value))
        .filter(|field| !field.value.is_empty() && !regex!("(?i)bios|биос").is_match(&field.label))
        .collect();
    let is_english = |field: &&mut Field| {
        ["Architecture", "Vendor ID", "vendor_id"].contains(&field.label.as_str())
    };
    let anchors_are_english = fields.iter().filter(|field| is_anchor(field)).all(is_english);
    let has_name = fields.iter().any(|field| field.label.eq_ignore_ascii_case("model name"));
    if anchors_are_english && has_name {
        return Ok(());
    }

    let values: Vec<&str> = fields.iter().map(|field| field.value.as_str()).collect();
    match x86(&values).or_else(|| arm64(&values)) {
        Some(labels) => {
            let labels = [counts(&values), labels].concat();
            labels.into_iter().for_each(|(at, label)| fields[at].label = label.to_owned());
            Ok(())
        }
        None if anchors_are_english || has_name || fields.iter().all(|it| is_anchor(it)) => Ok(()),
        None => Err(usage(
            "this output of lscpu is translated, and its CPU cannot be told from the lines that it \
             has: give the whole output of `LC_ALL=C lscpu`",
        )),
    }
}

/// A letter for each value: `n` for a whole number, `l` for a list of CPUs, `w` for words.
fn shape(values: &[&str]) -> String {
    let letter = |value: &&str| match value {
        _ if value.parse::<u32>().is_ok() => 'n',
        _ if regex!(r"^\d+([-,]\d+)+$").is_match(value) => 'l',
        // An arm64 stepping, such as `r3p1`, is no name.
        _ if regex!(r"^(?:\p{Lu}|\d+\pL).*\pL|^\p{Lu}").is_match(value) => 'w',
        _ => '?',
    };
    values.iter().map(letter).collect()
}

/// The number of CPUs, which the list of those online follows. Before util-linux 2.37, the threads
/// per core come next, after the list of any that are offline.
fn counts(values: &[&str]) -> Labels {
    let shape = shape(values);
    let Some(found) = regex!("^[w?]+(n)[nl](?:[nl]?(n)nnn|l?(n)nn)?w").captures(&shape) else {
        return Labels::new();
    };
    let labels = ["CPU(s)", "Thread(s) per core", "Thread(s) per core"];
    found.iter().skip(1).zip(labels).filter_map(|(at, label)| Some((at?.start(), label))).collect()
}

fn x86(values: &[&str]) -> Option<Labels> {
    let vendor = values.iter().position(|value| X86_VENDORS.contains(value))?;
    let order: &[&str] = match shape(&values[vendor + 1..]) {
        shape if shape.starts_with("wnnnnnn") => &[
            "Model name",
            "CPU family",
            "Model",
            "Thread(s) per core",
            "Cores",
            "Sockets",
            "Stepping",
        ],
        shape if shape.starts_with("wnnn") => {
            &["Model name", "CPU family", "Model", "Thread(s) per core"]
        }
        // This is the order before util-linux 2.37.
        shape if shape.starts_with("nnwn") => &["CPU family", "Model", "Model name", "Stepping"],
        _ => return None,
    };
    let labels: Labels = (vendor + 1..).zip(order.iter().copied()).collect();
    // If lines were cut out, other numbers have moved into these places.
    let is_plausible = |&(at, label): &(usize, &str)| match (label, values[at].parse::<u32>()) {
        ("CPU family", Ok(family)) if values[vendor] == "GenuineIntel" => {
            matches!(family, 6 | 15..=19)
        }
        ("CPU family", Ok(family)) => matches!(family, 6 | 7 | 15..=32),
        ("Thread(s) per core", Ok(threads)) => matches!(threads, 1 | 2 | 4),
        _ => true,
    };
    labels.iter().all(is_plausible).then_some(labels)
}

fn arm64(values: &[&str]) -> Option<Labels> {
    let shape = shape(values);
    let order = regex!("^[w?]+n[nl]+(w)(?:(w)(n)(n)|(n)(w))");
    let found = order.captures(&shape).filter(|_| values[0] == "aarch64")?;
    let labels = ["Vendor ID", "Model name", "Model", "Thread(s) per core", "Model", "Model name"];
    Some(
        found
            .iter()
            .skip(1)
            .zip(labels)
            .filter_map(|(at, label)| Some((at?.start(), label)))
            .collect(),
    )
}
