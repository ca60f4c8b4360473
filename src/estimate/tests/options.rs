//! The advice, other configurations and machines, callers, and the change between two profiles.

use super::change::Change;
use super::profile::Caller;
use super::*;

fn with_options(profile: &Profile, configs: &[&str], machines: &[(String, State)]) -> Estimation {
    let names = Vec::from_iter(configs.iter().map(|name| name.to_string()));
    let what_if = |state: &State, guests| crate::plan::what_if(&names, &[], state, guests);
    ask(
        Question { machines, what_if: Some(&what_if), ..Question::about(&profile.machine) },
        profile,
    )
}

/// A million calls in a second on a Skylake, with no faults or switches.
fn making(calls: Vec<Call>) -> Profile {
    let none = Some(0);
    let counts =
        Counts { syscalls: Some(1_000_000), page_faults: none, context_switches: none, ..counts() };
    let mut profile = writes("file", counts, cpu("Skylake"));
    profile.activity.calls = calls;
    profile
}

fn actions(profile: &Profile) -> String {
    with_options(profile, &[], &[])
        .setting
        .options
        .advice
        .iter()
        .map(|it| format!("{}\n", it.action))
        .collect()
}

#[test]
fn the_text_of_an_estimate() {
    let profile = making(vec![call("read", "file", 16, 900), call("getpid", "", 0, 100)]);
    let screens = [&[][..], &["off"]].map(|configs| {
        let answer = Answer::Workload(with_options(&profile, configs, &[]).into());
        Format::Text.render(&answer, false).unwrap()
    });
    insta::assert_snapshot!(screens.join("\n"));
}

#[test]
fn only_a_stream_of_small_reads_or_writes_is_offered_for_buffering() {
    let is_offered = |calls| actions(&making(calls)).contains("Buffer");
    assert!(is_offered(vec![call("read", "file", 16, 1000)]));
    assert!(is_offered(vec![call("sendto", "tcp", 16, 1000)]));
    for unbufferable in [
        vec![call("read", "file", 65_536, 1000)],
        vec![call("pread64", "file", 16, 1000)],
        vec![call("epoll_wait", "", 0, 1000)],
        vec![call("read", "file", 16, 500), call("openat", "", 0, 500)],
        vec![call("write", "file", 16, 500), call("fdatasync", "", 0, 500)],
        vec![call("read", "tcp", 16, 500), call("write", "tcp", 16, 500)],
    ] {
        assert!(!is_offered(unbufferable.clone()), "{unbufferable:?}");
    }
    let server = actions(&making(vec![
        call("read", "tcp", 16, 400),
        call("write", "tcp", 16, 400),
        call("epoll_wait", "", 0, 200),
    ]));
    assert!(
        server.contains("Pipeline") && server.contains("400,000") && !server.contains("epoll"),
        "{server}"
    );
}

#[test]
fn options_that_keep_protection_come_first_and_the_others_name_their_loss() {
    let advice = with_options(&making(vec![call("read", "file", 16, 1000)]), &[], &[])
        .setting
        .options
        .advice;
    assert!(
        advice[0].action.starts_with("Buffer")
            && advice.is_sorted_by_key(|it| !it.gives_up.is_empty())
    );
    let pti = advice.iter().find(|it| it.action.contains("`pti=off`")).unwrap();
    assert_eq!(Vec::from_iter(pti.gives_up.iter().map(|it| &*it.name)), ["Meltdown"]);
    assert!(
        advice.iter().filter(|it| it.action.contains("=off")).all(|it| !it.gives_up.is_empty())
    );
}

#[test]
fn a_configuration_saves_what_it_ends_less_what_replaces_it() {
    let found = with_options(
        &making(vec![call("write", "tcp", 64, 1000)]),
        &["off", "without-retbleed", "ssbd", "nosmt"],
        &[],
    );
    let [off, swap, ssbd, smt] = &found.setting.options.what_if[..] else { panic!() };
    assert!(is_near(off.saving.unwrap().best, found.priced.total.unwrap().best, 1e-9));
    assert!(swap.ends.contains("ibrs") && swap.starts.contains("retpoline"));
    assert!(swap.saving.unwrap().best < 0.9 * row(&found, "ibrs").share.best);
    assert_eq!((ssbd.saving, smt.saving), (None, None));
}

#[test]
fn the_unattributed_time_may_or_may_not_go_with_one_of_its_causes() {
    let profile = top_down::timed(cpu("Skylake"), 5000.0, |_| ());
    let found = with_options(&profile, &["pti-off"], &[]);
    let (saving, pti) =
        (found.setting.options.what_if[0].saving.unwrap(), row(&found, "pti").share);
    assert!(
        saving.low <= pti.best && saving.high >= row(&found, UNATTRIBUTED).share.low,
        "{saving:?}"
    );
}

#[test]
fn an_old_dump_is_ranked_by_what_a_current_kernel_would_pay() {
    let mut old = cpu("Zen 2");
    old.vulnerabilities
        .retain(|file, _| ["meltdown", "spectre_v1", "spectre_v2"].contains(&&**file));
    old.kernel = Some("5.4.0".into());
    let machines = [("old".to_owned(), old), ("new".to_owned(), cpu("Sapphire Rapids"))];
    let found = with_options(&making(vec![call("write", "tcp", 64, 1000)]), &[], &machines);
    let [first, second] = &found.setting.options.machines[..] else { panic!() };
    assert_eq!((&*first.name, first.predates.len()), ("new", 0));
    assert!(second.predates.contains(&"Retbleed") && second.predates.contains(&"SRSO"));
    assert!(second.total_under_current_kernel.unwrap().best > 2.0 * second.total.unwrap().best);
}

#[test]
fn a_dump_that_may_be_too_cheap_does_not_win_and_each_machine_has_its_own_cores() {
    let mut unnamed = cpu("Sapphire Rapids");
    unnamed.cpu.model = None;
    unnamed.vulnerabilities.remove("vmscape");
    let named = ["Grace", "Graviton 4"].map(|name| (name.to_owned(), cpu(name)));
    let machines = [&[("unnamed".to_owned(), unnamed)], &named[..]].concat();
    let found = with_options(&making(vec![call("write", "tcp", 64, 1000)]), &[], &machines);
    let ranked = &found.setting.options.machines;
    let names = Vec::from_iter(ranked.iter().map(|it| &*it.name));
    // Graviton 4 has a later revision of the same core, which needs no loop to clear the BHB.
    assert_eq!(names, ["Graviton 4", "Grace", "unnamed"]);
    assert!(ranked[0].total.unwrap().best < ranked[1].total.unwrap().best / 2.0);
    assert_eq!(
        ranked[2].doubt.as_deref(),
        Some("the dump does not report on VMScape, which may affect its CPU")
    );
    // The work is the same on each, apart from the mitigations.
    let work = |it: &MachineCost| it.cores.unwrap().best * (1.0 / it.total.unwrap().best - 1.0);
    assert!((work(&ranked[1]) / work(&ranked[2]) - 1.0).abs() < 1e-9);
}

#[test]
fn a_caller_gets_its_share_of_the_cost_with_the_error_of_its_sample() {
    let mut profile = making(vec![call("write", "file", 16, 100)]);
    let caller = |name: &str, samples| Caller {
        stack: vec!["main".into(), name.into(), "__libc_write".into()],
        call: call("write", "file", 16, samples),
    };
    profile.activity.callers = vec![caller("rare", 10), caller("chatty", 90)];
    let found = here(&profile, None);
    let Range { low, best, high } = found.callers[0].share;
    // Wilson's interval for 90 of 100 is 0.826 to 0.945.
    assert!(is_near(low, 0.826, 0.01) && is_near(best, 0.9, 1e-9) && is_near(high, 0.945, 0.01));
    let answer = Answer::Workload(found.into());
    assert!(Format::Text.render(&answer, false).unwrap().contains(" in chatty, called by main\n"));
    let folded = Format::Folded.render(&answer, false).unwrap();
    assert!(folded.starts_with("main;chatty;__libc_write;write (system call) "), "{folded}");
}

#[test]
fn two_runs_are_compared_by_their_seconds_where_the_share_hides_the_fix() {
    let run = |name: &str, part: f64| {
        let mut profile = making(vec![call("read", "file", 16, 1000)]);
        let (seconds, syscalls) = (part, Some((1e6 * part) as u64));
        let (kernel_seconds, interrupts) = (Some(part / 2.0), None);
        profile.activity.counts = Counts {
            seconds,
            cpu_seconds: part,
            kernel_seconds,
            syscalls,
            interrupts,
            ..profile.activity.counts
        };
        (name.to_owned(), Profile { subject: "`it`".into(), ..profile })
    };
    let change = Change::between(&[run("before", 1.0), run("after", 0.2)]);
    assert!(is_near(change.after.total.unwrap().best, change.before.total.unwrap().best, 0.01));
    assert!(is_near(change.change.unwrap().best, -0.8, 0.01), "{change:#?}");
    assert_eq!([change.calls[0].before.count, change.calls[0].after.count], [1e6, 2e5]);
}
