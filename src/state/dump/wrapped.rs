//! Decides whether a line continues a status string that an email or an issue tracker has wrapped,
//! or is unrelated prose.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use crate::state::catalog::vulnerabilities;
use crate::state::wording::Wording;

/// The words that occur in the kernel's status strings but in none of the catalog's patterns.
const OTHER_WORDS: &str = "speculative store bypass automatic always on forced fw generic asm amd \
    affected unknown dependent hypervisor status no mitigations running under xen pv detected \
    required locked only enabled mitigated conditional ept flush necessary loaded non based uarch \
    boundary private per thread hardware accelerated link stack return trampoline observable \
    speculation barrier and userspace kernel ori31 eieio";

static WORDS: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    let readings = vulnerabilities().flat_map(|entry| entry.statuses.iter().chain(entry.fields));
    readings.map(|reading| reading.pattern).chain([OTHER_WORDS]).flat_map(words).collect()
});

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}

/// Whether `text` starts like the contents of a vulnerability file.
pub fn is_status(text: &str) -> bool {
    Wording::new(text).matches(
        "^Not affected | ^Mitigation | ^Vulnerable | ^Unknown | ^KVM: Mitigation | ^KVM: Vulnerable \
         | ^Processor vulnerable",
    )
}

/// Whether a value is the list of an x86 or arm64 CPU's flags.
pub fn is_flags(value: &str) -> bool {
    value.starts_with("fpu ") || value.starts_with("fp asimd")
}

/// Whether `line` is a continuation of `value`. `was_full` says that the first word of `line` would
/// not have fitted on the line before.
pub fn continues(value: &str, line: &str, was_full: bool) -> bool {
    // No real value is this long, and the limit keeps joining lines from taking quadratic time.
    if line.is_empty() || value.len() > 8192 {
        return false;
    }
    if is_flags(value) {
        return line.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_' | ' '));
    }
    let is_whole = Wording::new(value).matches("^Not affected$");
    if is_whole || !is_status(&format!("{value} {line}")) {
        return false;
    }
    let is_prompt = line.contains(['$', '#', '@', '`', '~', '=']);
    // A terminal wraps in the middle of a word, so the first and last words may be fragments.
    let all: Vec<String> = words(line).collect();
    let is_known = |(at, word): (usize, &String)| {
        WORDS.contains(word)
            || (at == 0 && WORDS.iter().any(|known| known.ends_with(word)))
            || (at + 1 == all.len() && WORDS.iter().any(|known| known.starts_with(word)))
    };
    let known: Vec<bool> = all.iter().enumerate().map(is_known).collect();
    if is_prompt || known.is_empty() {
        return false;
    }
    // A newer kernel may use unknown words, so a line also counts if it has the shape of a status.
    let has_label = line.split_once(':').is_some_and(|(label, _)| !label.contains(';'));
    let in_mid_sentence = value.ends_with([';', ',']) || line.starts_with(char::is_lowercase);
    let has_the_shape = (known[0] && line.contains(';')) || (was_full && in_mid_sentence);
    !known.contains(&false) || (has_the_shape && !has_label)
}
