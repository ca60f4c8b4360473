//! Checks whether boot parameters took effect, and works out what protection they would give up.

use std::collections::BTreeSet;

use super::catalog::{
    Expect, Parameter, Protection, UNPRIVILEGED_EBPF, VECTORS, parameter_name, parameters, units,
    vulnerabilities, vulnerability,
};
use super::{Finding, State, cmdline};
use crate::base::error::nearest;

/// Checks that the `observed` state of a kernel shows the effect of every one of `params`.
pub fn verify_boot(params: &[String], observed: &State) -> Finding {
    let words = cmdline::unquoted(&params.join(" "));
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    // The machine's own parameters are not checked, but like any others they override
    // `mitigations=`.
    let booted = observed.mitigation_params();
    let all: Vec<&str> = words.iter().copied().chain(booted.iter().map(String::as_str)).collect();
    let (mut contradicted, mut unseen) = (Vec::new(), Vec::new());
    for (index, word) in words.iter().enumerate() {
        let name = parameter_name(word);
        if words[index + 1..].iter().any(|later| parameter_name(later) == name) {
            continue;
        }
        match verify_word(word, &all, observed) {
            Finding::Holds => {}
            Finding::Unseen(why) => unseen.push(why),
            Finding::Contradicted(why) => contradicted.push(why),
        }
    }
    match (contradicted.is_empty(), unseen.is_empty()) {
        (false, _) => Finding::Contradicted(contradicted.join("; ")),
        (true, false) => Finding::Unseen(unseen.join("; ")),
        (true, true) => Finding::Holds,
    }
}

fn verify_word(word: &str, all: &[&str], state: &State) -> Finding {
    // Compare the masked forms, since the recorded line has its secrets masked. The quotes keep a
    // value with spaces together as one word.
    let bare = |word: &str| cmdline::masked(&format!("\"{word}\"")).replace('"', "");
    if let Some(line) = &state.cmdline
        && !cmdline::unquoted(line).iter().any(|booted| bare(booted) == bare(word))
    {
        return Finding::Contradicted(format!(
            "`{}` is not on the kernel's command line",
            bare(word)
        ));
    }
    let expected = match (word.strip_prefix("mitigations="), lookup(word)) {
        (Some(value), _) => match global(value, all, state) {
            Some(expected) => expected,
            None => return unlisted(word, "off, auto and auto,nosmt, then any no_<vector>"),
        },
        (None, Some((file, found))) => found.expect.iter().map(|expect| (file, *expect)).collect(),
        (None, None) => return unknown(word),
    };
    let mut result = Finding::Holds;
    for (file, expect) in expected {
        match check(expect, file, state) {
            Finding::Holds => {}
            Finding::Unseen(why) => {
                result = Finding::Unseen(format!("`{word}` cannot be checked: {why}"));
            }
            Finding::Contradicted(why) => {
                let hint = hint(word, all);
                return Finding::Contradicted(format!("`{word}` did not take effect: {why}{hint}"));
            }
        }
    }
    result
}

pub(super) fn lookup(word: &str) -> Option<(&'static str, &'static Parameter)> {
    let value = word.find('=').map_or("", |at| &word[at..]);
    let word = parameter_name(word) + value;
    parameters().find(|(_, parameter)| parameter.words.contains(&word.as_str()))
}

/// The catalog's parameters with the same name as `word`, each with the name of its sysfs file.
fn spellings(word: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let name = parameter_name(word);
    let all = parameters().flat_map(|(file, known)| known.words.iter().map(move |w| (file, *w)));
    all.filter(move |(_, known)| parameter_name(known) == name)
}

/// The finding for a known parameter with an unknown value. That is not an error, since
/// distributions and newer kernels accept values that the catalog lacks.
fn unlisted(word: &str, choices: &str) -> Finding {
    Finding::Unseen(format!("`{word}` cannot be checked: spectax knows only {choices}"))
}

/// What is wrong with a word that the catalog does not know, or `None` if it knows the word.
pub fn unknown_parameter(word: &str) -> Option<String> {
    let is_known = word.starts_with("mitigations=") || lookup(word).is_some();
    match unknown(word) {
        Finding::Unseen(why) | Finding::Contradicted(why) if !is_known => Some(why),
        _ => None,
    }
}

pub(super) fn unknown(word: &str) -> Finding {
    let name = parameter_name(word);
    let known = || parameters().flat_map(|(_, parameter)| parameter.words).copied();
    let same_name: Vec<&str> = spellings(word).map(|(_, known)| known).collect();
    // Only a long value can be judged a typo. Short ones, such as `kpti=y` and `kpti=0`, are all
    // one letter apart.
    let is_slip = |known: &&&str| {
        known.len() > name.len() + 4 && strsim::damerau_levenshtein(word, known) == 1
    };
    if let Some(meant) = same_name.iter().find(is_slip) {
        return Finding::Contradicted(format!(
            "the kernel ignores `{word}`: did you mean `{meant}`?"
        ));
    } else if !same_name.is_empty() {
        return unlisted(word, &same_name.join(", "));
    }
    let names = known().filter_map(|word| word.split('=').next()).chain(["mitigations"]);
    let hint = nearest(&name, names).map(|meant| format!(" (did you mean `{meant}`?)"));
    Finding::Unseen(format!(
        "`{name}` is not a mitigation parameter that spectax knows, so its effect \
         cannot be checked{}",
        hint.unwrap_or_default()
    ))
}

/// The usual reason why `word` has no effect, to be appended to the message. It may be empty.
fn hint(word: &str, all: &[&str]) -> &'static str {
    let verw =
        ["mds=off", "tsx_async_abort=off", "mmio_stale_data=off", "reg_file_data_sampling=off"];
    if word.starts_with("mitigations=") && word.contains("no_") {
        " (attack-vector controls came with Linux 6.17)"
    } else if all.contains(&"mitigations=off") && !word.starts_with("mitigations=") {
        " (this kernel lets mitigations=off win: list the =off parameters instead)"
    } else if verw.contains(&word) {
        " (MDS, TAA, MMIO Stale Data and RFDS share one mechanism: turn them off together)"
    } else if word.ends_with("=stuff") {
        " (it needs spectre_v2=retpoline, and Linux 6.2 or later)"
    } else {
        ""
    }
}

/// The sysfs files whose mitigation `mitigations=VALUE` turns off, or `None` if the value is not
/// valid.
pub(super) fn ended_by(value: &str) -> Option<Vec<&'static str>> {
    let mut parts = value.split(',').peekable();
    let mode = parts.next().filter(|mode| matches!(*mode, "off" | "auto" | ""))?;
    parts.next_if(|part| *part == "nosmt" && mode == "auto");
    let vector = |part| str::strip_prefix(part, "no_").filter(|name| VECTORS.contains(name));
    let off: Vec<&str> = parts.map(vector).collect::<Option<_>>()?;
    let ended = vulnerabilities().filter(|known| mode == "off" || known.ends_without(&off));
    (!value.is_empty()).then(|| ended.map(|known| known.file).collect())
}

/// What each sysfs file must show under `mitigations=VALUE`. Files that another parameter controls
/// are left out.
fn global(value: &str, all: &[&str], state: &State) -> Option<Vec<(&'static str, Expect)>> {
    let about_file = |expect: &Expect| {
        use Expect::{Field, Forced, Off, Pti, Says};
        matches!(expect, Off | Says(_) | Field(_) | Forced(_) | Pti(_))
    };
    let others = all.iter().filter_map(|word| lookup(word));
    let others = others.filter(|(_, parameter)| parameter.expect.iter().any(about_file));
    let mut overridden: Vec<&str> = others.map(|(file, _)| file).collect();
    for unit in units() {
        let files = || unit.off_parameters().map(|[file, ..]| file);
        if files().any(|file| overridden.contains(&file)) {
            overridden.extend(files());
        }
    }
    let ended = ended_by(value)?;
    let expect = |file: &str| match (file, ended.contains(&file)) {
        // The firmware has locked this mitigation on, so no parameter can turn it off.
        (_, true) if state.says(file, "locked$") => None,
        // Only the status is checked, since IBPB and STIBP in the same file depend on other attack
        // vectors.
        ("spectre_v2", true) if value != "off" => Some(Expect::Says("^Vulnerable")),
        (_, true) => Some(Expect::Off),
        // Any x86 kernel that mitigates at all has the Spectre v1 fences.
        ("spectre_v1", false) => Some(Expect::Says("^Mitigation")),
        ("mds" | "l1tf", false) if value.contains("nosmt") && state.says(file, "") => {
            Some(Expect::Says("!SMT vulnerable"))
        }
        (_, false) => None,
    };
    let files = vulnerabilities().map(|entry| entry.file).filter(|f| !overridden.contains(f));
    Some(files.filter_map(|file| Some((file, expect(file)?))).collect())
}

fn check(expect: Expect, file: &str, state: &State) -> Finding {
    let judge = |seen: Option<bool>, otherwise: String, missing: &str| match seen {
        Some(true) => Finding::Holds,
        Some(false) => Finding::Contradicted(otherwise),
        None => Finding::Unseen(missing.to_owned()),
    };
    match expect {
        Expect::Field(_) if state.says(file, UNPRIVILEGED_EBPF) => Finding::Unseen(format!(
            "{file} hides it until the sysctl kernel.unprivileged_bpf_disabled is set to 2"
        )),
        Expect::Field(pattern) => check_file(Expect::Says(pattern), file, state),
        Expect::Off | Expect::Says(_) | Expect::Forced(_) => check_file(expect, file, state),
        Expect::Pti(wanted) => judge(
            state.pti().map(|on| on == wanted),
            format!("page-table isolation is {}", if wanted { "off" } else { "on" }),
            "only the kernel log shows page-table isolation here, and it could not be read",
        ),
        Expect::NoFlag(flag) => judge(
            state.flag(flag).map(|has| !has),
            format!("the CPU still has the {flag} flag"),
            "the CPU's flags are unknown",
        ),
        Expect::SmtOff => judge(
            state.smt_active.map(|active| !active),
            "sibling threads still run".to_owned(),
            "the kernel does not say whether SMT is active",
        ),
        Expect::Switch(key, values) => judge(
            state.switches.get(key).map(|value| values.contains(&value.as_str())),
            format!("{key} has another value"),
            "its module is not loaded",
        ),
        Expect::ForcedSsbd => judge(
            state.thread.store_bypass.as_deref().map(|words| words == "not vulnerable"),
            "threads can still run without SSBD".to_owned(),
            "no thread's controls were read",
        ),
        Expect::Offers(key) if state.thread.has(key) => Finding::Holds,
        Expect::Offers(key) => {
            Finding::Unseen(format!("its effect shows only with the `{key}` switch"))
        }
    }
}

fn check_file(expect: Expect, file: &str, state: &State) -> Finding {
    if state.vulnerabilities.is_empty() {
        return Finding::Unseen("this kernel does not report its mitigations".to_owned());
    }
    let Some(text) = state.vulnerabilities.get(file) else {
        return match expect {
            Expect::Off => Finding::Holds,
            _ => Finding::Contradicted(format!("this kernel does not report {file}")),
        };
    };
    let protection = state.protection(file);
    let holds = match expect {
        // A status such as "Unknown: Dependent on hypervisor status" is accepted below, because
        // this kernel does not control that mitigation.
        Expect::Off if protection == Protection::Unknown && !state.says(file, "^Unknown") => {
            return Finding::Unseen(format!("{file} reads `{text}`, which spectax does not know"));
        }
        Expect::Says(pattern) => protection == Protection::NotAffected || state.says(file, pattern),
        Expect::Forced(pattern) => state.says(file, pattern),
        _ => state.mechanisms_of(file).is_empty(),
    };
    if holds { Finding::Holds } else { Finding::Contradicted(format!("{file} reads `{text}`")) }
}

/// Describes the protection that a machine in `state` may lose when it is booted with `params`, in
/// one sentence for each vulnerability. When in doubt, it names too many rather than too few.
pub fn protection_lost(params: &[String], state: &State) -> Vec<String> {
    let mut files = BTreeSet::new();
    for word in &cmdline::unquoted(&params.join(" ")) {
        // Treat an unknown value like `off`, since a newer kernel may act on it.
        let ended = |value| ended_by(value).or_else(|| ended_by("off"));
        files.extend(word.strip_prefix("mitigations=").and_then(ended).unwrap_or_default());
        if word.starts_with("mitigations=") && word.contains("no_") {
            // These mitigations get weaker with each vector that is dropped, before they are turned
            // off.
            files.extend(["spectre_v2", "spec_rstack_overflow", "tsa"]);
        }
        let Some((file, parameter)) = lookup(word) else {
            files.extend(spellings(word).map(|(file, _)| file));
            continue;
        };
        files.extend(parameter.expect.contains(&Expect::Off).then_some(file));
        let lowered = parameter.lowers.iter().filter(|(file, pattern)| {
            state.vulnerabilities.is_empty() || state.says(file, pattern)
        });
        files.extend(lowered.map(|(file, _)| *file));
    }
    let at_stake = |file: &&str| {
        state.vulnerabilities.is_empty()
            || !state.mechanisms_of(file).is_empty()
            || state.says(file, "^Mitigation & !^Mitigation: PTE & !^Mitigation: Vulnerable")
    };
    let known = files.into_iter().filter(at_stake).filter_map(vulnerability);
    known
        .filter(|known| !known.cves.is_empty())
        .map(|known| format!("{} ({}): {}", known.name, known.cves.join(", "), known.attack))
        .collect()
}
