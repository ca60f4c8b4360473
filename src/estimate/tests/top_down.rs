//! How the timings of the running kernel are divided among the mitigations.

use super::*;
use crate::estimate::calibrate::KernelTimings;
use crate::state::syscall_path::OtherWork;

/// A million empty calls of so many nanoseconds each, on a 4 GHz CPU where nothing else was slow.
pub fn timed(machine: State, nanoseconds: f64, change: impl Fn(&mut KernelTimings)) -> Profile {
    let free = serde_json::json!({"alone": 100.0, "added": exactly(0.0)});
    let mut kernel = serde_json::from_value(serde_json::json!({
        "pace": {"cycle": 0.25, "call": 1.25}, "empty_call_error": 0.0, "way_in": 50.0,
        "fault": exactly(0.0), "pipe": exactly(0.0), "pipe_switch": exactly(0.0),
        "aftermath": {"code": [free], "walk": free}, "other_work": [], "filters": 0,
    }))
    .unwrap();
    change(&mut kernel);
    let mut profile = writes("tcp", counts(), State { kernel: Some("6.12.1".into()), ..machine });
    (profile.timings.empty_call, profile.timings.kernel) = (Some(nanoseconds), Some(kernel));
    Profile { activity: examples::empty_calls(nanoseconds * 1e-9), ..profile }
}

/// The nanoseconds that a row takes from each of the million calls.
fn each(found: &Estimation, id: &str) -> f64 {
    row(found, id).cpu_seconds.best * 1e3
}

/// What is left of one call.
fn left(found: &Estimation) -> f64 {
    (1.0 - found.priced.total.unwrap().best) * found.counts.cpu_seconds * 1e3
}

fn published(found: &Estimation) -> Range {
    found.setting.empty_call.as_ref().unwrap().published.times(1e9)
}

#[test]
fn what_the_parts_leave_of_a_slow_call_is_unattributed_and_stays_in_the_total() {
    let found = here(&timed(state(&["verw"]), 1000.0, |_| ()), None);
    assert!(is_near(each(&found, "verw"), 100.0, 1e-6));
    assert!(is_near(left(&found), published(&found).best, 1e-6));
    let rest = row(&found, UNATTRIBUTED);
    assert!(rest.in_total && rest.likely_causes == ["verw"] && rest.costs == price::Origin::Kernel);
}

#[test]
fn parts_that_would_exceed_a_fast_call_are_lowered_to_fit_it() {
    let found = here(&timed(state(&["pti", "verw", "ibrs"]), 150.0, |_| ()), None);
    assert!(is_near(left(&found), published(&found).low, 1e-6));
    assert_eq!(each(&found, UNATTRIBUTED), 0.0);
    assert!(row(&found, "pti").basis.contains("lowered to fit"));
}

#[test]
fn a_slow_call_is_not_billed_to_mitigations_that_do_not_run_at_an_entry() {
    let found = here(&timed(state(&["retpoline"]), 1000.0, |_| ()), None);
    assert_eq!(found.priced.total.unwrap().best, 0.0);
    assert_eq!(here(&timed(state(&[]), 1000.0, |_| ()), None).priced.total, Some(Range::default()));
}

#[test]
fn other_work_on_the_path_is_named_and_left_out() {
    let with = |work| {
        here(&timed(state(&["verw"]), 1000.0, |kernel| kernel.other_work = vec![work]), None)
    };
    let tickless = with(OtherWork::ContextTracking);
    let [(name, cost)] = tickless.setting.empty_call.as_ref().unwrap().other_work[..] else {
        panic!()
    };
    assert!(
        name == "nohz_full"
            && is_near(left(&tickless), published(&tickless).best + cost.best * 1e9, 1e-6)
    );

    let sandboxed = with(OtherWork::Sandbox);
    assert!(
        is_near(left(&sandboxed), 900.0, 1e-6) && sandboxed.setting.warnings[0].contains("gVisor")
    );
}

#[test]
fn stacked_filters_are_billed_to_seccomp_only_if_the_way_in_had_time_for_them() {
    let found = |way_in| {
        let mut profile = timed(state(&["verw"]), 1000.0, |kernel| {
            (kernel.filters, kernel.way_in) = (100, way_in)
        });
        profile.machine.thread.seccomp_filters = Some(100);
        here(&profile, None)
    };
    let (run, skipped) = (found(850.0), found(50.0));
    assert!(each(&run, "seccomp") > 700.0 && !row(&run, "seccomp").in_total, "{run:#?}");
    assert!(each(&skipped, "seccomp") < 50.0 && each(&skipped, UNATTRIBUTED) > 750.0);
}

#[test]
fn the_kernels_own_thunks_outrank_their_copies_in_user_space() {
    let found = here(
        &timed(safe_ret(), 1000.0, |kernel| kernel.calls = Some([21.5, 30.0].map(exactly))),
        None,
    );
    // Ten returns lose 20 ns each beyond 1.5 ns of work, and the entry has a fence of 10 ns.
    assert!(is_near(each(&found, "safe-ret"), 210.0, 1e-6), "{found:#?}");
    assert_eq!(row(&found, "safe-ret").costs, price::Origin::Kernel);
}

#[test]
fn code_that_runs_cold_after_an_entry_is_billed_only_where_a_mitigation_cools_it() {
    let unattributed = |machine: State| {
        let mut profile =
            timed(machine, 150.0, |kernel| kernel.aftermath.code[0].added = exactly(300.0));
        // Each call is followed by 5 µs of the kernel's code and 5 µs of the program's.
        let (seconds, kernel_seconds) = (10.15, Some(5.075));
        profile.activity.counts =
            Counts { seconds, cpu_seconds: seconds, kernel_seconds, ..profile.activity.counts };
        each(&here(&profile, None), UNATTRIBUTED)
    };
    assert!(is_near(unattributed(state(&["pti"])), 600.0, 1e-6));
    assert!(unattributed(safe_ret()) < 50.0);
}

#[test]
fn costs_follow_the_speed_at_which_the_work_ran() {
    let slower = calibrate::Pace { cycle: 0.5, call: 2.5 };
    let mut profile = timed(state(&["verw"]), 1000.0, |kernel| kernel.pace_of_work = Some(slower));
    profile.activity = examples::empty_calls(2000e-9);
    assert!(is_near(each(&here(&profile, None), "verw"), 200.0, 1e-6));
}

#[test]
fn a_dump_with_the_time_of_its_empty_call_gets_the_answer_that_its_own_machine_would() {
    let own = timed(cpu("Skylake"), 900.0, |_| ());
    let machines = [("dump".to_owned(), own.machine.clone())];
    let other = timed(safe_ret(), 200.0, |_| ());
    let question = Question {
        machines: &machines,
        empty_call: Some(900e-9),
        ..Question::about(&other.machine)
    };
    let work = Work::Examples { profiles: vec![(other.clone(), 200e-9)], notes: Vec::new() };
    let Answer::Overview(overview) = question.answer(&work).unwrap() else { panic!() };
    let [from_dump, there] =
        [&overview.workloads[0].priced, &here(&own, None).priced].map(|it| it.total.unwrap());
    assert!(
        holds(from_dump, there.best) && is_near(from_dump.best, there.best, 0.05),
        "{from_dump:?}"
    );
}
