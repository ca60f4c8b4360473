//! Reads a machine's state from a dump: pasted output of `lscpu`, of `grep` on sysfs, or of similar
//! tools.

mod checker;
mod exporter;
mod fields;
mod folder;
mod inxi;
mod kernel_log;
#[cfg(test)]
mod tests;
mod translated;
mod wrapped;

use anyhow::Result;

use super::catalog::{SWITCHES, Vulnerability, vulnerabilities, vulnerability};
use super::wording::Wording;
use super::{State, ThreadState, cmdline, cpuinfo};
use crate::base::error::usage;
use crate::base::text::listed;
use fields::Field;
pub use folder::text_of_folder;
use wrapped::{is_flags, is_status};

const ARCHITECTURES: [&str; 10] = [
    "x86_64",
    "i686",
    "i386",
    "aarch64",
    "armv7l",
    "ppc64le",
    "ppc64",
    "s390x",
    "riscv64",
    "loongarch64",
];

const X86_VENDORS: [&str; 4] = ["GenuineIntel", "AuthenticAMD", "HygonGenuine", "CentaurHauls"];
const HYPERVISORS: [&str; 6] = ["KVM", "Xen", "Microsoft", "VMware", "Oracle", "Parallels"];

/// Reads any of the forms in `docs/guides/status.md`. Also returns sentences on what the dump leaves out.
pub fn read_dump(text: &str) -> Result<(State, Vec<String>)> {
    let text = fields::undecorated(text);
    let mut notes = Vec::new();
    let mut fields = if text.trim_start().starts_with('{') {
        let json: serde_json::Value = serde_json::from_str(&text)
            .map_err(|error| usage(format!("the dump is not valid JSON: {error}")))?;
        if let Some(state) = json.get("state") {
            let state = serde_json::from_value(state.clone())
                .map_err(|error| usage(format!("the dump's `state` is damaged: {error}")))?;
            return Ok((state, notes));
        }
        fields::from_json(&json)
    } else if let Some(fields) = checker::fields(&text) {
        notes.push(checker::GAP.to_owned());
        fields
    } else {
        let plain = || fields::from_text(&kernel_log::without_log(&text));
        exporter::fields(&text).or_else(|| inxi::fields(&text)).unwrap_or_else(plain)
    };
    translated::relabel(&mut fields)?;
    let mut state = state_of(&fields)?;
    // The log says less than sysfs does, so it counts only where there is nothing else.
    if !names_a_vulnerability(&state) {
        fields.extend(kernel_log::fields(&text));
        state = state_of(&fields)?;
        notes = vec![kernel_log::GAP.to_owned()];
    }
    if !names_a_vulnerability(&state) && state.kpti_logged != Some(true) {
        return Err(usage(
            "the dump names no vulnerability that spectax knows: give the output of `lscpu`, or of \
             `grep . /sys/devices/system/cpu/vulnerabilities/*` (`cat` of them all leaves the \
             names out). A sosreport must be unpacked first",
        ));
    }
    let missing = missing_files(&state);
    if notes.is_empty() && !missing.is_empty() {
        let missing = listed(&missing, 4);
        notes.push(format!(
            "The dump is partial: it lacks {missing}, so this machine may pay for more."
        ));
    }
    Ok((state, notes))
}

fn names_a_vulnerability(state: &State) -> bool {
    state
        .vulnerabilities
        .iter()
        .any(|(file, text)| vulnerability(file).is_some() && is_status(text))
}

/// The files that the dump's kernel must have, and that the dump lacks. The folder began with the
/// three of 2017, and a kernel with a file from 2020 or later has all those from before 2020.
/// Later fixes did not reach every kernel, so their absence shows nothing.
fn missing_files(state: &State) -> Vec<&'static str> {
    let is_before = |year: &str, entry: &Vulnerability| {
        entry.cves.first().is_some_and(|cve| **cve < *format!("CVE-{year}"))
    };
    let mut present = state.vulnerabilities.keys().filter_map(|file| vulnerability(file));
    let year = if present.all(|entry| is_before("2020", entry)) { "2018" } else { "2020" };
    let expected = vulnerabilities().filter(|entry| is_before(year, entry)).map(|entry| entry.file);
    expected.filter(|file| !state.vulnerabilities.contains_key(*file)).collect()
}

#[cfg(test)]
pub fn parse_dump(text: &str) -> Result<State> {
    read_dump(text).map(|(state, _)| state)
}

fn state_of(fields: &[Field]) -> Result<State> {
    let mut state = State::default();
    let mut status = String::new();
    for (at, field) in fields.iter().enumerate() {
        // A vulnerability that spectax does not know is recognized by being next to one that it
        // knows.
        let mut near = fields.iter().take(at + 2).skip(at.saturating_sub(1));
        let is_new = is_status(&field.value) && near.any(|other| known_file(other).is_some());
        let new = || (field.listed || is_new).then(|| file_name(field)).flatten();
        if let Some(file) = known_file(field).or_else(new) {
            add_vulnerability(&mut state, file, &field.value)?;
        } else if field.label.ends_with("/status") {
            status += &format!("{}\n", field.value);
        } else {
            status += &format!("{}:{}\n", field.label, field.value);
            add_fact(&mut state, &field.label, &field.value);
        }
    }
    state.thread = ThreadState::parse(&status);
    if state.hypervisor.is_none() && state.flag("hypervisor") == Some(true) {
        state.hypervisor = Some("unknown".to_owned());
    }
    Ok(state)
}

/// Converts a field's label to a sysfs file name. Returns `None` for a line of the kernel log, such
/// as `RETBleed: Vulnerable`.
fn file_name(field: &Field) -> Option<String> {
    let name = field.label.trim_start_matches("./").to_lowercase().replace(' ', "_");
    (!name.starts_with('[') && name != "dmesg" && !name.contains('/')).then_some(name)
}

/// The sysfs file that a field stands for, if its label says so or is in the catalog.
fn known_file(field: &Field) -> Option<String> {
    if let Some((_, file)) = field.label.rsplit_once("vulnerabilities/") {
        // `grep: .../l1tf: Permission denied` has `grep` as its label, and does not get here.
        return Some(file.to_owned());
    }
    let name = file_name(field)?;
    if let Some(file) = name.strip_prefix("vulnerability_") {
        return Some(file.to_owned());
    }
    // `lscpu` translates its labels, but not the vulnerability names in them or the values.
    let is_in_label = |file: &str| {
        name.strip_suffix(file).is_some_and(|rest| rest.ends_with('_'))
            || name.strip_prefix(file).is_some_and(|rest| rest.starts_with('_'))
    };
    let mut known = vulnerabilities().map(|known| known.file);
    known
        .find(|file| name == *file || (is_in_label(file) && is_status(&field.value)))
        .map(str::to_owned)
}

fn add_vulnerability(state: &mut State, file: String, text: &str) -> Result<()> {
    match state.vulnerabilities.get(&file) {
        Some(earlier) if Wording::new(earlier) != Wording::new(text) => Err(usage(format!(
            "the dump gives {file} twice, as `{earlier}` and as `{text}`: give one machine's \
             state at a time"
        ))),
        Some(_) => Ok(()),
        None => {
            state.vulnerabilities.insert(file, text.to_owned());
            Ok(())
        }
    }
}

fn add_fact(state: &mut State, label: &str, value: &str) {
    let text = Some(value.to_owned());
    match label {
        "/proc/sys/kernel/osrelease" => state.kernel = text,
        "/proc/cmdline" => state.cmdline = Some(cmdline::masked(value)),
        "/proc/cpuinfo" => {
            if let Some((label, value)) = value.split_once(':') {
                state.cpu.learn(label, value);
            }
        }
        "Hypervisor vendor" => state.hypervisor = text,
        "CPU(s)" => state.cpu.count = value.parse().ok(),
        // In several languages that label is `CPU`, which on POWER stands before the CPU's name.
        "CPU" if value.parse::<u32>().is_ok() => state.cpu.count = value.parse().ok(),
        // A hybrid CPU has this line once for each kind of core.
        "Thread(s) per core" => {
            state.smt_active = state.smt_active.max(value.parse().ok().map(|count: u32| count > 1));
        }
        _ if label.ends_with("smt/control") => state.smt = text,
        _ if label.ends_with("smt/active") => state.smt_active = Some(value == "1"),
        _ if label.starts_with("/sys/") => {
            let switch = SWITCHES.iter().find(|switch| switch.file == label);
            state.switches.extend(switch.map(|switch| (switch.key.to_owned(), value.to_owned())));
        }
        _ if label == "dmesg" || label.starts_with('[') => {
            state.kpti_logged =
                cpuinfo::kpti_in_log(state.kpti_logged, &format!("{label} {value}"));
        }
        // The remaining facts are recognized by their values, so the language of the label does not
        // matter.
        _ if ARCHITECTURES.contains(&value) => state.arch = text,
        _ if X86_VENDORS.contains(&value) => state.cpu.learn("vendor_id", value),
        _ if HYPERVISORS.contains(&value) && label.to_lowercase() != "vendor id" => {
            state.hypervisor = text
        }
        _ if is_flags(value) => state.cpu.learn("flags", value),
        _ => state.cpu.learn(label, value),
    }
}
