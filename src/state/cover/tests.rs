use crate::state::{State, parse_dump, samples};

const SMT: &str = "/sys/devices/system/cpu/smt/active:1";
const NO_SMT: &str = "/sys/devices/system/cpu/smt/active:0";

fn state(facts: &str, file: &str, text: &str) -> State {
    parse_dump(&format!("{facts}\nmeltdown:Not affected\nvulnerabilities/{file}:{text}")).unwrap()
}

/// Summarizes the lost protection, with a `?` where the loss is not certain.
fn lost(before: &State, after: &State) -> String {
    let lost = before.given_up(after).into_iter();
    lost.map(|lost| if lost.certain { lost.lost } else { "?".to_owned() }).collect()
}

#[test]
#[rustfmt::skip]
fn the_attack_vectors_are_compared_and_not_the_word_mitigation() {
    let (tsa, srso, v2, ssb) = ("tsa", "spec_rstack_overflow", "spectre_v2", "spec_store_bypass");
    let (users, guests) = ("user to kernel and user to user", "guest to host and guest to guest");
    let bare = "user to kernel (branches without retpolines) and guest to host (branches without retpolines)";
    let bare_and_threads = bare.replace(" and", ",") + " and across threads (now only on request)";
    for (facts, file, before, after, expected) in [
        (SMT, tsa, "Clear CPU buffers: user/kernel boundary", "Clear CPU buffers: VM", users),
        (SMT, tsa, "Clear CPU buffers: VM", "Clear CPU buffers: user/kernel boundary", guests),
        (SMT, tsa, "Clear CPU buffers", "Clear CPU buffers: VM", users),
        (SMT, tsa, "Clear CPU buffers: VM", "Clear CPU buffers", ""),
        (SMT, v2, "IBRS; IBPB: always-on", "IBRS; IBPB: conditional", "user to user (now only on request)"),
        (SMT, v2, "IBRS; IBPB: conditional", "IBRS; IBPB: always-on", ""),
        (SMT, v2, "IBRS; STIBP: forced", "IBRS; STIBP: disabled", "across threads"),
        (NO_SMT, v2, "IBRS; STIBP: forced", "IBRS; STIBP: disabled", ""),
        (NO_SMT, v2, "Enhanced IBRS", "Retpolines; RSB filling", bare),
        (SMT, v2, "Enhanced IBRS", "Retpolines; STIBP: conditional; RSB filling", &bare_and_threads),
        (SMT, v2, "Retpolines; STIBP: conditional; RSB filling", "Enhanced IBRS", ""),
        (SMT, v2, "IBRS; BHI: SW loop, KVM: SW loop", "IBRS; BHI: Vulnerable, KVM: SW loop", "user to kernel (BHI)"),
        (SMT, v2, "Enhanced IBRS; BHI: SW loop, KVM: SW loop", "Enhanced IBRS + Retpolines; BHI: Retpoline", ""),
        (SMT, v2, "CSV2, BHB", "CSV2, but not BHB", "user to kernel (BHB) and guest to host (BHB)"),
        ("CPU family: 24", srso, "Safe RET", "IBPB on VMEXIT only", "user to kernel"),
        ("", srso, "Safe RET", "IBPB on VMEXIT only", "user to kernel"),
        ("CPU family: 26", srso, "IBPB", "IBPB on VMEXIT only", ""),
        ("CPU family: 25", srso, "Safe RET", "IBPB", ""),
        (SMT, "retbleed", "IBRS", "Stuffing", ""),
        (SMT, "retbleed", "IBPB; SMT enabled with STIBP protection", "IBPB; SMT vulnerable", "across threads"),
        ("", "mds", "Clear CPU buffers; SMT disabled", "Clear CPU buffers; SMT vulnerable", "across threads"),
        (SMT, "tsx_async_abort", "Clear CPU buffers; SMT vulnerable", "TSX disabled", ""),
        (SMT, "indirect_target_selection", "Aligned branch/return thunks", "Vulnerable, KVM: Not affected", "user to kernel"),
        (SMT, ssb, "SSB disabled via prctl and seccomp", "SSB disabled via prctl", "user to user (now only on request)"),
        (SMT, tsa, "Clear CPU buffers", "Something new", "?"),
        (SMT, tsa, "Clear CPU buffers", "Clear CPU buffers: on Sundays", "?"),
        (SMT, tsa, "Something new", "Clear CPU buffers", "?"),
        (SMT, "new_bug", "One way", "Another way", "?"),
        (SMT, "new_bug", "One way", "One way", ""),
    ] {
        let [from, to] = [before, after].map(|text| state(facts, file, &format!("Mitigation: {text}")));
        assert_eq!(lost(&from, &to), expected, "{file}: {before} → {after}");
    }
}

#[test]
fn a_file_that_is_gone_is_a_doubt() {
    let before = state("", "tsa", "Mitigation: Clear CPU buffers");
    assert_eq!(lost(&before, &state("", "mds", "Not affected")), "?");
}

#[test]
fn the_l1d_flush_is_given_up_before_kvm_is_loaded_to_show_it() {
    let booted =
        |line: &str| state(&format!("/proc/cmdline:{line}"), "l1tf", "Mitigation: PTE Inversion");
    let trusting = "mitigations=auto,no_user_kernel,no_guest_host";
    for line in ["l1tf=off", trusting] {
        assert_eq!(lost(&booted("ro"), &booted(line)), "guest to host and across threads");
    }
    assert_eq!(lost(&booted("ro"), &booted(&format!("{trusting} l1tf=flush"))), "");
}

#[test]
fn no_state_gives_anything_up_against_itself() {
    let all = [samples::boots(), samples::written(), samples::hosts().unwrap_or_default()].concat();
    for (name, state) in all {
        assert_eq!(state.given_up(&state), [], "{name}");
    }
}
