use super::entries::{self, EMPTY, GUEST_HOST, INTO_KERNEL, KernelEntry, Off, Says};
use super::entries::{AFFECTED, mitigated, parameter, partial, unit, variant};
use super::entries::{asked, otherwise};
use super::*;
use crate::plan::auto::{Scope, propose};
use crate::report::Format;
use crate::report::pages::status::Status;
use crate::state::{Finding, State, protection_lost, samples, verify_boot};

/// A made-up vulnerability, which is in the catalog only during unit tests.
#[rustfmt::skip]
pub const MADE_UP: Vulnerability = Vulnerability {
    file: "made_up", name: "Made Up", cves: &["CVE-2099-0001"],
    attack: "a process or guest can read the kernel's diary", vectors: INTO_KERNEL,
    mechanisms: &[entries::mechanism("diary-lock", "diary locking", KernelEntry, "every entry")],
    statuses: &[
        partial("^Mitigation: Diary locked for guests", &[]).covers(GUEST_HOST),
        mitigated("^Mitigation: Diary locked", &["diary-lock"]),
    ],
    parameters: &[
        parameter(&["made_up=off"], &[Off]),
        parameter(&["made_up=vm"], &[Says("for guests")]).lowers(&[("made_up", "locked$")]),
    ],
    off: &[unit("diary", &["diary-lock"]).off(AFFECTED, "made_up=off")],
    variants: &[variant("diary-vm-only", "diary-lock", "locked$", &["made_up=vm"])
        .means("The diary is locked only for guests")],
    boot: &[entries::status("made_up", &[
        asked("off", "Vulnerable"),
        asked("vm", "Mitigation: Diary locked for guests"),
        otherwise("Mitigation: Diary locked"),
    ])],
    ..EMPTY
};

#[test]
fn one_entry_is_all_that_a_new_vulnerability_needs() {
    let reading = |text: &str| {
        let mut state = State { cmdline: None, ..samples::boot("6.12_epyc_default") };
        state.vulnerabilities.insert("made_up".into(), text.into());
        state
    };
    let (on, off) = (reading("Mitigation: Diary locked"), reading("Vulnerable"));

    let status = Status::new(on.clone(), Vec::new(), Vec::new());
    assert_eq!(status.vulnerabilities["made_up"].protection, Protection::Mitigated);
    assert!(status.active.contains(&"diary-lock"));
    let text = Format::Text.render(&status, true).unwrap();
    assert!(text.contains("diary locking") && !text.contains("does not know"), "{text}");

    let plan = propose(&on, Scope::Boot, false);
    let params = |name| &plan.iter().find(|c| c.name == name).unwrap().machine.boot.params;
    assert_eq!(params("without-diary"), &["made_up=off"]);
    assert_eq!(params("diary-vm-only"), &["made_up=vm"]);
    assert!(params("bare").contains(&"made_up=off".to_owned()));

    assert_eq!(verify_boot(params("without-diary"), &off), Finding::Holds);
    assert!(matches!(verify_boot(params("without-diary"), &on), Finding::Contradicted(_)));
    assert!(protection_lost(params("diary-vm-only"), &on)[0].contains("CVE-2099-0001"));

    let after = |state: &State, word: &str| state.after_boot(&[word.to_owned()]).unwrap();
    assert_eq!(after(&on, "made_up=off").vulnerabilities, off.vulnerabilities);
    assert!(!after(&on, "mitigations=off").active().contains(&"diary-lock"));
    assert!(after(&off, "mitigations=auto").active().contains(&"diary-lock"));

    for weaker in [off, reading("Mitigation: Diary locked for guests")] {
        let lost = on.given_up(&weaker);
        assert_eq!(lost.iter().map(|lost| lost.cves).collect::<Vec<_>>(), [["CVE-2099-0001"]]);
    }
}

#[test]
fn the_catalog_refers_only_to_what_it_holds() {
    let readings = vulnerabilities().flat_map(|entry| entry.statuses.iter().chain(entry.fields));
    let switched = units().into_iter().flat_map(|unit| unit.mechanisms);
    let replaced = variants().into_iter().map(|(_, variant)| &variant.replaces);
    let ids = readings.flat_map(|reading| reading.runs).chain(switched).chain(replaced);
    for id in ids.copied().chain(MECHANISM_ORDER.split(' ')) {
        assert_eq!(MECHANISMS.iter().filter(|known| known.id == id).count(), 1, "{id}");
    }
    let off = vulnerabilities().flat_map(|entry| entry.off).map(|off| &off.word);
    for word in off.chain(variants().into_iter().flat_map(|(_, variant)| variant.params)) {
        assert!(parameters().any(|(_, parameter)| parameter.words.contains(word)), "{word}");
    }
    for status in vulnerabilities().flat_map(|entry| entry.statuses) {
        let says_what_is_missing = status.covers.is_some() || status.level < Level::Full;
        assert!(status.protection == Protection::Mitigated || says_what_is_missing, "{status:?}");
    }
    for (file, _) in parameters().flat_map(|(_, parameter)| parameter.lowers) {
        assert!(vulnerability(file).is_some(), "{file}");
    }
}
