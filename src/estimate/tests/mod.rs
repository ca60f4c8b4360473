//! Estimates for made-up profiles, whose right answers can be worked out by hand.

mod cost_files;
mod options;
mod top_down;

use proptest::prelude::*;

use super::calibrate::{Timing, Timings};
use super::price::UNATTRIBUTED;
use super::profile::{Activity, Call, Counts};
use super::*;
use crate::analysis::breakdown::simulated::state;
use crate::base::testing::seeded;
use crate::report::Format;
use crate::state::catalog::Arch;
use crate::state::kvm::Exits;
use crate::state::{Paid, State, mechanism, samples};

/// One second of CPU time, half of it in the kernel, with 100,000 entries from user mode.
fn counts() -> Counts {
    Counts {
        seconds: 2.0,
        cpu_seconds: 1.0,
        kernel_seconds: Some(0.5),
        syscalls: Some(90_000),
        reads_and_writes: Some(90_000),
        context_switches: Some(1000),
        page_faults: Some(9000),
        interrupts: Some(1000),
        interrupts_from_user: Some(1000),
        resident_bytes: Some(4 << 20),
        counted_share: 1.0,
        ..Counts::default()
    }
}

fn call(name: &str, kind: &str, bytes: u64, samples: u64) -> Call {
    Call {
        name: name.into(),
        kind: Some(kind.to_owned()).filter(|it| !it.is_empty()),
        samples,
        bytes,
    }
}

fn exactly(nanoseconds: f64) -> Timing {
    Timing { nanoseconds, error: 0.0 }
}

/// Every call is a small write to this kind of descriptor, and only sequences have been timed.
fn writes(kind: &str, counts: Counts, machine: State) -> Profile {
    let calls = counts.syscalls.map(|_| call("write", kind, 64, 1000)).into_iter().collect();
    let timed = [("verw", 100.0), ("retpoline", 8.0), ("safe-ret", 8.0), ("lfence", 10.0)];
    let sequences = timed.map(|(name, ns)| (name.into(), exactly(ns))).into();
    let machine = State { arch: machine.arch.clone().or(Some("x86_64".into())), ..machine };
    let activity = Activity { counts, calls, ..Activity::default() };
    let mut profile =
        Profile::new("it".into(), activity, machine, Timings { sequences, ..Timings::default() });
    profile.date = "2026-01-02T03:04:05Z".into();
    profile
}

fn ask(question: Question, profile: &Profile) -> Estimation {
    match question.answer(&Work::saved(profile.clone())).unwrap() {
        Answer::Workload(estimation) => *estimation,
        Answer::Overview(_) => unreachable!(),
    }
}

fn here(profile: &Profile, file: Option<&CostFile>) -> Estimation {
    ask(Question { file, ..Question::about(&profile.machine) }, profile)
}

/// Prices a profile from the table, on a machine that is known from a dump.
fn elsewhere(profile: &Profile, state: &State) -> Estimation {
    let mut profile = profile.clone();
    profile.machine.cpu.name = Some("the profile's own CPU".into());
    let machines = [("dump".to_owned(), state.clone())];
    ask(Question { machines: &machines, ..Question::about(&profile.machine) }, &profile)
}

fn safe_ret() -> State {
    State::from_pairs([("spec_rstack_overflow", "Mitigation: Safe RET")])
}

fn cpu(name: &str) -> State {
    State::of_server_cpu(name).unwrap()
}

#[track_caller]
fn row<'a>(estimation: &'a Estimation, id: &str) -> &'a Share {
    let found = estimation.priced.estimates.iter().find(|row| row.mechanism.contains(id));
    found.unwrap_or_else(|| panic!("no {id} in {estimation:#?}"))
}

fn is_near(found: f64, expected: f64, tolerance: f64) -> bool {
    (found / expected - 1.0).abs() < tolerance
}

fn holds(range: Range, value: f64) -> bool {
    (range.low..=range.high).contains(&value)
}

#[test]
fn a_timed_sequence_is_paid_at_every_entry_from_user_mode_and_at_no_other() {
    let many_on_idle_cpus = Counts { interrupts: Some(500_000), ..counts() };
    let found = here(&writes("tcp", many_on_idle_cpus, state(&["verw"])), None);
    let total = found.priced.total.unwrap();
    assert!(is_near(total.best, 100_000.0 * 100e-9, 1e-6), "{total:?}");
    assert_eq!((total, found.rates.syscalls), (row(&found, "verw").share, Some(45_000.0)));
}

#[test]
fn the_swapgs_fence_spares_entries_from_user_mode_with_pti_and_on_amd() {
    let fences = |mut machine: State, vendor: &str| {
        let v1 = "Mitigation: usercopy/swapgs barriers and __user pointer sanitization";
        machine.vulnerabilities.insert("spectre_v1".into(), v1.into());
        machine.cpu.vendor = Some(vendor.into());
        let found =
            here(&writes("tcp", Counts { interrupts: Some(1500), ..counts() }, machine), None);
        (row(&found, "swapgs").cpu_seconds.best / 10e-9).round()
    };
    assert_eq!(fences(state(&[]), "GenuineIntel"), 10_500.0);
    assert_eq!(
        [fences(state(&["pti"]), "GenuineIntel"), fences(state(&[]), "AuthenticAMD")],
        [500.0; 2]
    );
}

#[test]
fn a_core_with_ecbhb_runs_no_loop_and_an_older_revision_runs_a_long_one() {
    let profile = writes("tcp", counts(), state(&[]));
    let seconds = |name, revision: &str| {
        let mut machine = cpu(name);
        machine.cpu.stepping = Some(revision.into());
        row(&elsewhere(&profile, &machine), "bhb-clear").cpu_seconds.best
    };
    assert_eq!(seconds("Grace", "r0p1"), 0.0);
    assert!(seconds("Grace", "r0p0") > 2.0 * seconds("Graviton 2", "r3p1"));
    assert!(seconds("Graviton 2", "r3p1") > 0.0);
}

#[test]
fn the_same_number_of_calls_costs_more_where_each_returns_more_often() {
    let total = |kind| here(&writes(kind, counts(), safe_ret()), None).priced.total.unwrap();
    // A write to a TCP socket has about 230 returns, and a fault about 150.
    assert!(holds(total("tcp"), (90_000.0 * 230.0 + 9000.0 * 150.0) * 8e-9), "{:?}", total("tcp"));
    assert!(total("device").best < total("tcp").low / 2.0);
}

#[test]
fn calls_that_could_not_be_counted_give_a_wider_range_and_say_so() {
    let found = |syscalls| here(&writes("tcp", Counts { syscalls, ..counts() }, safe_ret()), None);
    let [counted, blind] =
        [Some(90_000), None].map(|syscalls| found(syscalls).priced.total.unwrap());
    assert!(0.0 < blind.low && blind.low < counted.low && counted.high < blind.high, "{blind:?}");
    let text =
        |syscalls| Format::Text.render(&Answer::Workload(found(syscalls).into()), false).unwrap();
    assert!(text(None).contains("as root") && !text(Some(90_000)).contains("as root"));
}

#[test]
fn mechanisms_that_share_a_sequence_are_counted_once() {
    let mut both = safe_ret();
    both.vulnerabilities.insert("retbleed".into(), "Mitigation: untrained return thunk".into());
    let total = |state| here(&writes("tcp", counts(), state), None).priced.total;
    assert_eq!(total(both), total(safe_ret()));
}

#[test]
fn a_figure_from_another_microarchitecture_is_named() {
    let profile = writes("tcp", counts(), state(&[]));
    let on = |model: &str| {
        let mut state = State { arch: Some("x86_64".into()), ..state(&["pti"]) };
        let cpu = ["GenuineIntel", "6", model].map(|text| Some(text.to_owned()));
        [state.cpu.vendor, state.cpu.family, state.cpu.model] = cpu;
        elsewhere(&profile, &state)
    };
    let (skylake, goldmont) = (on("94"), on("92"));
    let (own, borrowed) = (row(&skylake, "pti"), row(&goldmont, "pti"));
    // Two swaps of CR3 take 382 ticks at 2.81 GHz.
    assert!(holds(own.cpu_seconds, 100_000.0 * 136e-9) && own.basis.contains("Behrens"));
    assert_eq!([&own.borrowed_from[..], &borrowed.borrowed_from[..]], [&[][..], &["Skylake"]]);
}

#[test]
fn what_is_unknown_is_listed_and_is_never_zero() {
    let profile = writes("tcp", counts(), state(&["verw"]));
    let power = elsewhere(&profile, &State::from_pairs([("meltdown", "Mitigation: RFI Flush")]));
    assert_eq!(
        (power.priced.total, &power.priced.not_estimated[0].mechanism),
        (None, &"rfi-flush".into())
    );
    assert_eq!(elsewhere(&profile, &State::default()).priced.total, None);
    assert_eq!(elsewhere(&profile, &state(&[])).priced.total, Some(Range::default()));
}

#[test]
fn an_idle_service_is_said_to_be_idle_and_gets_no_share() {
    for cpu_seconds in [0.0, 0.004] {
        let few = Counts { cpu_seconds, syscalls: Some(30), page_faults: Some(0), ..counts() };
        let found = here(&writes("tcp", few, state(&["verw"])), None);
        assert!(found.idle && found.priced.total.is_none() && found.priced.estimates.is_empty());
        let text = Format::Text.render(&Answer::Workload(found.into()), false).unwrap();
        assert!(text.contains("was idle") && !text.contains('%'), "{text}");
    }
}

fn dumps() -> Vec<(String, State)> {
    let cpus = crate::state::server_cpus().map(|name| (name.to_owned(), cpu(name)));
    [samples::boots(), samples::written(), cpus.collect()].concat()
}

#[test]
fn every_x86_and_arm64_dump_gets_a_total_with_a_figure_for_all_that_the_kernel_runs() {
    let profile = writes("tcp", counts(), safe_ret());
    for (name, state) in dumps() {
        let Priced { total, estimates, not_estimated, .. } = elsewhere(&profile, &state).priced;
        let rows = estimates.iter().map(|row| &row.mechanism);
        let named = rows.chain(not_estimated.iter().map(|gap| &gap.mechanism));
        let mut named: Vec<&str> = named.flat_map(|set| set.iter()).collect();
        let mut active = state.active();
        named.sort_unstable();
        active.sort_unstable();
        assert_eq!(named, active, "{name}");
        assert!(total.map_or(!not_estimated.is_empty(), |total| total.high < 1.0), "{name}");
        let mut gaps = not_estimated.iter().flat_map(|gap| gap.mechanism.iter());
        let has_no_events =
            |id| id == "ssbd-kernel" || mechanism(id).unwrap().paid == Paid::UserCode;
        if matches!(state.family(), Some(Arch::X86 | Arch::Arm64)) {
            assert!(gaps.all(has_no_events), "{name}: {not_estimated:?}");
        }
    }
}

#[test]
fn the_first_screen_fits_whatever_is_active() {
    for name in
        ["Broadwell", "Skylake", "Ice Lake", "Sierra Forest", "Zen 2", "Zen 3", "Graviton 2"]
    {
        let state = cpu(name);
        let example = |name: &str| {
            (Profile { subject: name.into(), ..writes("tcp", counts(), state.clone()) }, 1e-6)
        };
        let names = [examples::EMPTY_CALL].into_iter().chain(examples::EXAMPLES.map(|it| it.name));
        let profiles = Vec::from_iter(names.map(example));
        let (here, none) = (profiles[0].0.machine.clone(), |_: &State, _| Ok(Vec::new()));
        let question = Question { what_if: Some(&none), ..Question::about(&here) };
        let mut answer = question.answer(&Work::Examples { profiles, notes: Vec::new() }).unwrap();
        let (what, command) = ("To measure it".into(), "spectax run".into());
        answer.setting().next = Some(next::Next { what, command });
        let text = Format::Text.render(&answer, false).unwrap();
        let widest = text.lines().map(|line| line.chars().count()).max().unwrap();
        assert!(text.lines().count() <= 30 && widest <= 100, "{name}:\n{text}");
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn every_share_is_ordered_and_leaves_some_of_the_cpu_time(
        kernel in 0.0..1.0,
        calls in proptest::option::of(0_u64..40_000_000),
        kind in proptest::sample::select(vec!["device", "file", "tcp"]),
        empty_call in proptest::option::of(10.0..20_000.0),
        has_pti: bool,
    ) {
        let state = if has_pti { state(&["pti", "verw", "ibrs"]) } else { safe_ret() };
        let counts =
            Counts { kernel_seconds: Some(kernel), syscalls: calls, reads_and_writes: calls, ..counts() };
        let mut profile = writes(kind, counts, state);
        profile.timings.empty_call = empty_call;
        let found = here(&profile, None);
        for Range { low, best, high } in found.priced.estimates.iter().map(|row| row.share).chain(found.priced.total) {
            prop_assert!(0.0 <= low && low <= best && best <= high && high < 1.0, "{found:#?}");
        }
        let parts: f64 = found.priced.parts().map(|row| row.share.best).sum();
        prop_assert!(is_near(parts, found.priced.total.unwrap().best, 1e-9), "{found:#?}");
    }
}

#[test]
fn a_profile_reads_back_and_a_damaged_one_is_refused() {
    let profile = top_down::timed(safe_ret(), 400.0, |_| ());
    let text = serde_json::to_string(&profile).unwrap();
    assert_eq!(Profile::parse(&text), Ok(profile));
    let refusal = |text: &str| Profile::parse(text).unwrap_err();
    assert!(refusal(&text[..text.len() / 2]).contains("no whole profile"));
    assert!(refusal("{}").contains("not a profile"));
    assert!(refusal(&text.replace(r#"profile":1"#, r#"profile":2"#)).contains("newer spectax"));
    assert!(refusal(&text.replace("0.25", "-0.25")).contains("negative"));
}

#[test]
fn a_profile_of_the_first_release_is_priced_from_its_empty_call() {
    let profile =
        Profile::parse(include_str!("../../../tests/fixtures/version-1/dd.profile")).unwrap();
    let found = here(&profile, None);
    let call = found.setting.empty_call.unwrap();
    assert_eq!(Some(call.seconds), profile.timings.empty_call.map(|it| it * 1e-9));
    assert!(holds(call.published, call.unmitigated.best), "{call:?}");
}

/// A monitor that makes next to no calls of its own.
fn monitor(machine: State) -> Profile {
    let vm_exits = Some(Exits { all: 200_000, to_monitor: 1000, l1d_flushes: 5000 });
    let (none, syscalls) = (Some(0), Some(1000));
    let quiet = Counts { page_faults: none, interrupts: none, context_switches: none, ..counts() };
    writes("device", Counts { vm_exits, syscalls, ..quiet }, machine)
}

#[test]
fn a_monitor_pays_for_each_kind_of_exit_and_another_process_for_none() {
    let found = here(&monitor(samples::kvm_host()), None);
    assert!(holds(row(&found, "ibpb-vmm").cpu_seconds, 1000.0 * 4537.0 / 2.81e9));
    let clearing = found.priced.parts().filter(|row| row.mechanism.to_string().contains("verw"));
    let clearing: f64 = clearing.map(|row| row.cpu_seconds.high).sum();
    assert!(is_near(clearing, 201_000.0 * 100e-9, 0.05), "{clearing}");
    let unknown = found.priced.not_estimated.iter().map(|gap| gap.mechanism.to_string());
    assert_eq!(Vec::from_iter(unknown), ["l1d-flush", "nx-huge-pages"]);

    let other = here(&writes("tcp", counts(), samples::kvm_host()), None);
    assert!(other.priced.estimates.iter().all(|row| !row.basis.contains("exit")));
    assert!(other.priced.not_estimated.is_empty());
}

#[test]
fn ibpb_on_entry_is_also_paid_at_each_vm_exit() {
    let machine = cpu("Zen 3").after_boot(&["spec_rstack_overflow=ibpb".into()]).unwrap();
    let found = here(&monitor(machine), None);
    let barriers = found.priced.parts().filter(|row| row.mechanism.to_string().starts_with("ibpb"));
    let at_exits = barriers.filter(|row| row.basis.contains("for each VM exit"));
    assert_eq!(at_exits.count(), 1, "{found:#?}");
}
