use crate::state::catalog::{SERVER_CPUS, ServerCpu, variants, vulnerabilities};
use crate::state::{State, cmdline, samples, server_cpus};

fn after(state: &State, line: &str) -> anyhow::Result<State> {
    state.after_boot(&cmdline::unquoted(line))
}

fn cpu(name: &str) -> State {
    State::of_server_cpu(name).unwrap()
}

fn active(state: &State) -> String {
    state.active().join(" ")
}

/// The recorded boots, with the default boot of the same kernel and CPU, and their parameters.
fn recorded() -> Vec<(String, State, State, String)> {
    let mut all = [samples::boots(), samples::variant_boots()].concat();
    // The emulated Cascade Lake lacks the RRSBA of a real one, so it must not pass for one.
    for (_, state) in all.iter_mut().filter(|(name, _)| name.contains("cascade")) {
        state.cpu.model = Some("106".into());
        state.cpu.flags.insert("ibrs_enhanced".into());
    }
    let with_default = |(name, state): &(String, State)| {
        let machine = Vec::from_iter(name.splitn(3, '_').take(2)).join("_");
        let default = &all.iter().find(|it| it.0 == format!("{machine}_default")).unwrap().1;
        let own = default.cmdline.as_deref().unwrap().trim();
        let params = state.cmdline.as_deref().unwrap().strip_prefix(own).unwrap().trim().to_owned();
        (name.clone(), default.clone(), state.clone(), params)
    };
    all.iter().map(with_default).collect()
}

/// How a predicted state differs from the recorded one.
fn errors(name: &str, predicted: anyhow::Result<State>, recorded: &State) -> Vec<String> {
    let Ok(predicted) = predicted else { return vec![format!("{name}: {predicted:?}")] };
    let mut found = predicted.differences(recorded);
    if (predicted.mechanisms(), &predicted.thread) != (recorded.mechanisms(), &recorded.thread) {
        found.push(format!("{} {:?}", active(&predicted), predicted.thread));
    }
    found.iter().map(|it| format!("{name}: {it}")).collect()
}

#[test]
fn every_recorded_boot_is_predicted_from_the_default_one() {
    let check = |(name, default, state, params): &(String, State, State, String)| {
        errors(name, after(default, params), state)
    };
    let (all, none) = (recorded(), Vec::<String>::new());
    assert!(all.len() >= 60);
    assert_eq!(Vec::from_iter(all.iter().flat_map(check)), none);
}

#[test]
fn the_default_boot_is_predicted_from_every_other_even_without_its_command_line() {
    let mut found = Vec::new();
    for (name, default, state, params) in recorded() {
        // With everything off, nothing shows that the emulated Zen 3 lacks a real one's microcode.
        if name == "6.12_zen3-ibpb_mitigations-off" {
            continue;
        }
        // This parameter outlasts `mitigations=auto`, and only the command line shows why SMT is off.
        if !params.contains("nosmt=force") {
            found.extend(errors(&name, after(&state, "mitigations=auto"), &default));
        }
        if !params.contains("nosmt") {
            let dump = State { cmdline: None, ..state };
            found.extend(errors(
                &format!("{name} dump"),
                after(&dump, "mitigations=auto"),
                &default,
            ));
        }
    }
    assert_eq!(found, Vec::<String>::new());
}

#[test]
fn what_a_dump_has_switched_off_stays_off() {
    let all = samples::variant_boots();
    let off = &all.iter().find(|it| it.0 == "6.12_skylake-ibrs_spectre_v2-off").unwrap().1;
    let dump = State { cmdline: None, ..off.clone() };
    assert_eq!(active(&after(&dump, "retbleed=off pti=off").unwrap()), "verw swapgs");
}

#[test]
fn one_mitigation_can_replace_another_or_take_others_along() {
    for (name, line, expected) in [
        ("Skylake", "retbleed=off", "pti retpoline verw swapgs rsb-fill gds"),
        ("Skylake", "mds=off tsx_async_abort=off", "pti ibrs verw swapgs rsb-fill gds"),
        ("Ice Lake", "spectre_v2=off", "swapgs gds"),
        ("Ice Lake", "spectre_v2=eibrs,retpoline", "eibrs retpoline its-thunk swapgs gds"),
        (
            "Cascade Lake",
            "spectre_v2=eibrs,retpoline",
            "eibrs retpoline bhb-clear its-thunk swapgs gds",
        ),
        ("Sapphire Rapids", "pti=on", "pti eibrs bhi-dis swapgs"),
        (
            "Zen 3",
            "mitigations=auto,no_user_kernel,no_user_user",
            "retpoline safe-ret rsb-fill stibp",
        ),
        ("Graviton 3", "nospectre_bhb", "ssbd-kernel"),
        ("Graviton 3", "nospectre_v2 pti=on", "bhb-clear ssbd-kernel"),
        ("Graviton 3", "ssbd=force-on", "bhb-clear ssbd ssbd-kernel"),
        ("Graviton 3", "mitigations=off kpti=1 ssbd=force-on", "pti"),
    ] {
        assert_eq!(active(&after(&cpu(name), line).unwrap()), expected, "{name} {line}");
    }
    assert_eq!(after(&cpu("Skylake"), "nopcid").unwrap().flag("pcid"), Some(false));
    let lost = cpu("Skylake").given_up(&after(&cpu("Skylake"), "retbleed=off").unwrap());
    assert_eq!(Vec::from_iter(lost.iter().map(|it| &*it.vulnerability)), ["retbleed"]);
}

#[test]
fn kpti_that_kaslr_forces_outlasts_mitigations_off() {
    let state = State { kpti_logged: Some(true), ..cpu("Ampere Altra") };
    assert_eq!(active(&after(&state, "mitigations=off").unwrap()), "pti");
    assert_eq!(active(&after(&state, "mitigations=off kpti=0").unwrap()), "");
}

#[test]
fn what_cannot_be_predicted_has_a_reason() {
    let skylake = cpu("Skylake");
    let mut guest = after(&cpu("Sapphire Rapids"), "mitigations=off").unwrap();
    guest.hypervisor = Some("KVM".into());
    let unnumbered = State { kernel: None, ..skylake.clone() };
    for (state, line, reason) in [
        (&skylake, "spectre_v2=ibrs_always", "does not know the value"),
        (&skylake, "tsx=off", "depends on the microcode"),
        (&skylake, "clearcpuid=ibrs", "changes what the kernel finds"),
        (&skylake, "mitigations=off mitigations=auto", "give only one"),
        (&cpu("Zen 4"), "retbleed=force", "does not need it"),
        (&guest, "mitigations=auto", "whether the CPU has BHI_DIS_S"),
        (&unnumbered, "mitigations=off mds=full", "Linux 6.17 or later"),
        (&State::default(), "nopti", "does not report"),
    ] {
        let error = after(state, line).unwrap_err().to_string();
        assert!(error.contains(reason), "{line}: {error}");
    }
}

#[test]
fn a_file_that_the_catalog_lacks_may_lose_its_protection() {
    let mut state = cpu("Zen 4");
    state.vulnerabilities.insert("future".into(), "Mitigation: Something".into());
    let lost = |line| state.given_up(&after(&state, line).unwrap());
    assert!(lost("mitigations=off").iter().any(|it| it.vulnerability == "future" && !it.certain));
    assert!(lost("tsa=off").iter().all(|it| it.vulnerability == "tsa"));
}

#[test]
fn server_cpus_have_their_defaults() {
    let describe = |name| {
        let state = cpu(name);
        assert!(state.predates().is_empty(), "{name}");
        let affected = state.vulnerabilities.iter().filter(|(_, text)| *text != "Not affected");
        let files: String = affected.map(|(file, text)| format!("  {file}: {text}\n")).collect();
        format!("{name}: {} (pcid {:?})\n{files}", active(&state), state.flag("pcid"))
    };
    insta::assert_snapshot!(server_cpus().map(describe).collect::<String>());
}

#[test]
fn a_cpu_is_found_by_any_of_its_names() {
    for (given, name) in [
        ("sapphire-rapids", "Sapphire Rapids"),
        ("AMD EPYC Milan", "Zen 3"),
        ("GENOA", "Zen 4"),
        ("Graviton3", "Graviton 3"),
        ("zen", "Zen 1"),
        ("ampere one", "AmpereOne"),
    ] {
        assert_eq!(cpu(given).cpu.name.as_deref(), Some(name));
    }
    let error = |name| State::of_server_cpu(name).unwrap_err().to_string();
    assert!(error("Saphire Rapids").contains("did you mean `Sapphire Rapids`"));
    assert!(error("Zen 6").contains("Zen 5, Graviton 2") && !error("Zen 6").contains("mean"));
    assert!(error("AMD").contains("unknown CPU"));
}

#[test]
fn an_old_dump_names_what_it_predates_and_a_current_kernel_pays_for_it() {
    let mut old = State::from_pairs([
        ("meltdown", "Not affected"),
        (
            "spec_store_bypass",
            "Mitigation; Speculative Store Bypass disabled via prctl and seccomp",
        ),
        ("spectre_v1", "Mitigation; __user pointer sanitization"),
        (
            "spectre_v2",
            "Mitigation; Full AMD retpoline, IBPB conditional, STIBP disabled, RSB filling",
        ),
    ]);
    (old.cpu, old.smt_active) = (cpu("Naples").cpu, Some(true));
    let names = |state: &State| Vec::from_iter(state.predates().iter().map(|it| it.name));
    assert_eq!(names(&old), ["Retbleed", "SRSO", "VMScape"]);
    assert_eq!(old.under_current_kernel().unwrap().vulnerabilities, cpu("Naples").vulnerabilities);
    old.hypervisor = Some("KVM".into());
    assert_eq!(names(&old), ["Retbleed", "SRSO"]);

    let mut old = cpu("Ice Lake");
    old.vulnerabilities
        .insert("spectre_v2".into(), "Mitigation: Enhanced IBRS, IBPB: conditional".into());
    assert_eq!(names(&old), ["PBRSB", "BHI"]);
    assert!(old.under_current_kernel().unwrap().active().contains(&"bhb-clear"));
    old.cpu.model = Some("1".into());
    old.vulnerabilities.remove("retbleed");
    let reason = old.under_current_kernel().unwrap_err().to_string();
    assert!(reason.contains("does not report on Retbleed, which"), "{reason}");
}

#[test]
fn a_current_kernel_is_predicted_from_an_older_one() {
    let all = recorded();
    let state = |name: &str| &all.iter().find(|it| it.0 == name).unwrap().2;
    for (old, new) in [
        ("6.1_skylake-ibrs_default", "7.3_skylake-ibrs_default"),
        ("6.12_skylake-ibrs_retbleed-off", "7.3_skylake-ibrs_retbleed-off"),
        ("6.12_skylake-ibrs_spectre_v2-on", "7.3_skylake-ibrs_spectre_v2-on"),
        ("6.12_zen2-ibpb_spec_rstack_overflow-ibpb", "7.3_zen2-ibpb_spec_rstack_overflow-ibpb"),
    ] {
        let predicted = state(old).under_current_kernel().unwrap();
        assert_eq!(predicted.mechanisms(), state(new).mechanisms(), "{old}");
    }
}

#[test]
fn the_catalog_names_only_cpus_and_features_that_it_holds() {
    for entry in vulnerabilities() {
        for name in entry.affects.iter().chain(entry.affects_guests.unwrap_or_default()) {
            assert!(SERVER_CPUS.iter().any(|cpu| cpu.is_among(&[name])), "{name}");
        }
    }
    for known in SERVER_CPUS {
        let found = ServerCpu::of(&known.describe()).unwrap();
        assert!(found.features().eq(known.features()), "{}", known.name);
    }
    // Asking every condition of every choice finds a feature's misspelled name.
    let (state, assumptions) = (State::default(), super::Assumptions::default());
    let boot = state.own_boot(&assumptions);
    for choice in vulnerabilities().flat_map(|it| it.boot).flat_map(|it| it.choices) {
        (choice.provided)(&boot);
    }
    assert!(variants().iter().all(|(_, variant)| !variant.summary.is_empty()));
}

#[test]
fn other_peoples_machines_agree_with_the_predictions() {
    let Some(hosts) = samples::hosts() else { return };
    let host = |name: &str| &hosts.iter().find(|it| it.0.contains(name)).unwrap().1;
    let default = host("skylake-8160-default");
    for (line, name) in [("mitigations=off", "8160-mitigations-off"), ("spectre_v2=off", "v2-off")]
    {
        assert_eq!(errors(name, after(default, line), host(name)), Vec::<String>::new());
    }
    for (name, dump) in [("Skylake", "8160-default"), ("Zen 2", "zen2-ryzen")] {
        assert_eq!(cpu(name).active(), host(dump).active());
    }
}
