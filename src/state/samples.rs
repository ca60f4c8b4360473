//! The state dumps that unit tests share.

use std::path::Path;

use super::{State, parse_dump};

fn folder(path: &str) -> Option<Vec<(String, State)>> {
    let entries = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).ok()?;
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "txt"));
    paths.sort();
    let read = |path: &std::path::PathBuf| {
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        (name, parse_dump(&std::fs::read_to_string(path).unwrap()).unwrap())
    };
    Some(paths.iter().map(read).collect())
}

/// The dumps that were taken in real guests.
pub fn boots() -> Vec<(String, State)> {
    folder("tests/fixtures/boots").unwrap()
}

pub fn boot(name: &str) -> State {
    boots().into_iter().find(|(found, _)| found == name).unwrap().1
}

/// The state of a Skylake host that has KVM loaded but runs no guest.
pub fn kvm_host() -> State {
    let mut state = boot("6.12_skylake-server_default");
    let files = State::from_pairs([
        ("l1tf", "Mitigation: PTE Inversion; VMX: conditional cache flushes, SMT disabled"),
        ("itlb_multihit", "KVM: Mitigation: VMX disabled"),
        ("vmscape", "Mitigation: IBPB before exit to userspace"),
    ]);
    state.vulnerabilities.extend(files.vulnerabilities);
    let switches = [("vmentry_l1d_flush", "cond"), ("nx_huge_pages", "Y")];
    state.switches.extend(switches.map(|(key, value)| (key.into(), value.into())));
    state
}

/// The dumps that were written to cover the layouts and CPUs that guests cannot provide.
pub fn written() -> Vec<(String, State)> {
    folder("tests/fixtures/dumps").unwrap()
}

/// The dumps of other people's machines, if they are present beside the repository.
pub fn hosts() -> Option<Vec<(String, State)>> {
    folder("../shared/data/hosts")
}

/// Taken in guests whose CPUs claim the speculation controls that emulation lacks.
pub fn variant_boots() -> Vec<(String, State)> {
    folder("tests/fixtures/variant-boots").unwrap()
}
