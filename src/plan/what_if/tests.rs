use super::*;
use crate::plan::On;
use crate::state::samples;

fn ask(names: &str, definitions: &[&str], state: &State) -> Result<Vec<WhatIf>> {
    let names = Vec::from_iter(names.split(',').map(str::to_owned));
    what_if(&names, &Vec::from_iter(definitions.iter().map(|it| (*it).to_owned())), state, false)
}

fn one(name: &str, definitions: &[&str], state: &State) -> WhatIf {
    let [only] = &ask(name, definitions, state).unwrap()[..] else { panic!("{name}") };
    only.clone()
}

fn cpu(name: &str) -> State {
    State::of_server_cpu(name).unwrap()
}

#[test]
fn all_that_auto_proposes_is_predicted_and_takes_effect() {
    for name in ["Skylake", "Ice Lake", "Zen 2", "Zen 4", "Graviton 3"] {
        let state = cpu(name);
        for it in ask("auto", &[], &state).unwrap() {
            let predicted = it.state.as_ref().unwrap();
            assert_eq!(it.ignored, None, "{name} {}", it.name);
            if let Some(Role::Without(mechanisms)) = &it.role {
                assert!(mechanisms.iter().all(|id| !predicted.active().contains(&id)), "{it:?}");
            }
        }
    }
}

#[test]
fn a_name_of_auto_means_the_same_by_itself_and_in_a_run() {
    let state = cpu("Zen 3");
    let proposed = ask("auto", &[], &state).unwrap();
    for name in ["srso-ibpb", "without-verw", "bare", "trusted-users", "ssbd"] {
        let alone = one(name, &[], &state);
        assert_eq!(Some(&alone), proposed.iter().find(|it| it.name == name));
        let flags = PlanOptions { names: vec![name.into()], ..PlanOptions::default() };
        let options = flags.or(PlanOptions { on: On::parse("vm").ok(), ..PlanOptions::default() });
        let plan = options.resolve(&state).unwrap();
        let settings = plan.config(name).unwrap().settings().join(" ");
        assert_eq!(settings.trim_start_matches("boot="), alone.how.join(" "));
    }
    assert_eq!(one("without-verw+ssbd", &[], &state).how, ["tsa=off", "ssbd=on"]);
    assert_eq!(one("bare", &["bare:boot=nopti"], &state).how, ["nopti"]);
}

#[test]
fn a_plans_baseline_called_bare_still_changes_nothing() {
    let baseline = [ConfigDefinition { name: "bare".into(), settings: Vec::new() }];
    let names = ["bare".to_owned()];
    let configs =
        configs::resolve(&names, &configs::with_derived(&names, &baseline, &cpu("Skylake")));
    assert!(configs.unwrap()[0].settings().is_empty());
}

#[test]
fn process_switches_show_in_the_thread() {
    let state = cpu("Ice Lake");
    let adds = |name: &str, definitions: &[&str], id| {
        one(name, definitions, &state).state.unwrap().active().contains(&id)
    };
    assert!(adds("ssbd", &[], "ssbd") && adds("indirect-branch", &[], "ibpb"));
    assert!(!adds("seccomp", &[], "ssbd"));
    let tied = ["tied:boot=spec_store_bypass_disable=seccomp"];
    assert!(adds("tied+seccomp", &tied, "ssbd") && !adds("tied+seccomp-spec-allow", &tied, "ssbd"));
}

#[test]
fn a_configuration_without_a_prediction_has_a_reason() {
    let state = cpu("Skylake");
    for (name, definitions, reason) in [
        ("off+ssbd", &[][..], "does not let a process switch `ssbd` on"),
        ("smt-off", &[], "switching SMT"),
        ("x", &["x:boot=mitigations=auto,nosmt"], "switching SMT"),
        ("x", &["x:boot=pit=off"], "did you mean `pti`"),
        ("x", &["x:boot=spectre_v2=retpolin"], "did you mean `spectre_v2=retpoline`"),
        ("x", &["x:env=A=1"], "`env=A=1` cannot be predicted"),
    ] {
        let error = one(name, definitions, &state).state.unwrap_err();
        assert!(error.contains(reason), "{name}: {error}");
    }
    let error = ask("srso-ibbp", &[], &state).unwrap_err().to_string();
    assert!(error.contains("did you mean `srso-ibpb`"), "{error}");
}

#[test]
fn a_parameter_that_the_kernel_would_overrule_is_named() {
    let state = samples::boot("6.12_skylake-server_default");
    let it = one("x", &["x:boot=mds=off"], &state);
    assert_eq!(it.state.unwrap().active(), state.active());
    assert!(it.ignored.unwrap().contains("turn them off together"));
}
