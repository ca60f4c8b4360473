use proptest::prelude::*;

use super::costs::Machine;
use super::profile::{Activity, Call, Counts};
use super::timing::{Timing, Timings};
use super::*;
use crate::analysis::breakdown::simulated::{add_trial, nanoseconds, run, state};
use crate::base::testing::seeded;
use crate::record::{Check, Run, Source};
use crate::report::estimate::Format;
use crate::state::catalog::Arch;
use crate::state::kvm::Exits;
use crate::state::{Paid, State, mechanism, samples};
use crate::workload::{Spec, SpecKind};

/// One second of CPU time, half of it in the kernel, with 100,000 entries into it.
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
        interrupts_from_user: None,
        resident_bytes: Some(4 << 20),
        counted_share: 1.0,
        vm_exits: None,
    }
}

/// Every call is a small write to this kind of descriptor.
fn writes(kind: &str, counts: Counts, machine: State) -> Profile {
    let call = Call { name: "write".into(), kind: Some(kind.into()), samples: 1000, bytes: 64 };
    let calls = counts.syscalls.map(|_| call).into_iter().collect();
    let timed = [("verw", 100.0), ("retpoline", 8.0), ("safe-ret", 8.0), ("lfence", 10.0)];
    let timing = |(name, ns): (&str, f64)| (name.into(), Timing { nanoseconds: ns, error: 0.0 });
    let sequences = timed.map(timing).into();
    let timings = Timings { empty_call: Some(150.0), sequences, ..Timings::default() };
    let machine = State { arch: Some("x86_64".into()), ..machine };
    let mut profile = Profile::new(
        "it".into(),
        Activity { counts, calls, ..Activity::default() },
        machine,
        timings,
    );
    profile.date = "2026-01-02T03:04:05Z".into();
    profile
}

fn here(profile: &Profile, file: Option<&CostFile>) -> Estimation {
    Estimation::new(
        profile,
        Machine { state: &profile.machine, timings: Some(&profile.timings), file },
    )
}

fn elsewhere(profile: &Profile, state: &State) -> Estimation {
    Estimation::new(profile, Machine { state, timings: None, file: None })
}

fn safe_ret() -> State {
    State::from_pairs([("spec_rstack_overflow", "Mitigation: Safe RET")])
}

#[track_caller]
fn row<'a>(estimation: &'a Estimation, id: &str) -> &'a Share {
    let found = estimation.priced.estimates.iter().find(|row| row.mechanism.contains(id));
    found.unwrap_or_else(|| panic!("no {id} in {estimation:#?}"))
}

#[track_caller]
fn assert_share(estimation: &Estimation, id: &str, low: f64, high: f64) {
    let found = row(estimation, id).share;
    let is_near = |a: f64, b: f64| (a / b - 1.0).abs() < 1e-3;
    assert!(is_near(found.low, low) && is_near(found.high, high), "{found:?}");
}

fn holds(range: Range, value: f64) -> bool {
    (range.low..=range.high).contains(&value)
}

#[test]
fn a_timed_sequence_is_paid_at_every_entry() {
    let found = here(&writes("tcp", counts(), state(&["verw"])), None);
    let total = found.priced.total.unwrap();
    assert!(holds(total, 100_000.0 * 100e-9) && total.high < 2.0 * total.low, "{total:?}");
    assert_eq!((total, found.rates.syscalls), (row(&found, "verw").share, Some(45_000.0)));
}

#[test]
fn a_retpoline_may_cost_less_than_its_timing_and_so_may_intels_bhb_loop() {
    let mut machine = State::from_pairs([("spectre_v2", "Mitigation: Retpolines; BHI: SW loop")]);
    machine.cpu.vendor = Some("GenuineIntel".into());
    let mut profile = writes("tcp", counts(), machine);
    profile.timings.sequences.insert("bhb-clear".into(), Timing { nanoseconds: 60.0, error: 0.0 });
    profile.timings.sequences.insert("retpoline".into(), Timing { nanoseconds: 20.0, error: 0.0 });
    let [returns, indirect_calls] = [1e7, 1e6].map(Range::exactly);
    profile.activity.branches = Some(super::profile::Branches { returns, indirect_calls });
    let found = here(&profile, None);
    // Skylake's costs in real programs were about this much of their timings.
    assert!(holds(row(&found, "retpoline").cpu_seconds, 0.7 * 1e6 * 20e-9));
    assert!(holds(row(&found, "bhb-clear").cpu_seconds, 0.8 * 90_000.0 * 60e-9));
}

#[test]
fn on_amd_a_retpoline_and_verw_may_cost_well_over_their_timings() {
    let mut machine = state(&["retpoline", "verw"]);
    machine.cpu.vendor = Some("AuthenticAMD".into());
    let mut profile = writes("tcp", counts(), machine);
    let [returns, indirect_calls] = [1e7, 1e6].map(Range::exactly);
    profile.activity.branches = Some(super::profile::Branches { returns, indirect_calls });
    let found = here(&profile, None);
    // Zen 3's costs in real programs reached this much of their timings.
    assert!(holds(row(&found, "retpoline").cpu_seconds, 1.6 * 1e6 * 8e-9));
    assert!(holds(row(&found, "verw").cpu_seconds, 1.7 * 100_000.0 * 100e-9));
}

#[test]
fn the_same_number_of_calls_costs_more_where_each_returns_more_often() {
    let total = |kind| here(&writes(kind, counts(), safe_ret()), None).priced.total.unwrap();
    // A write to a TCP socket has about 230 returns, and a fault about 150.
    assert!(holds(total("tcp"), (90_000.0 * 230.0 + 9000.0 * 150.0) * 8e-9), "{:?}", total("tcp"));
    assert!(total("device").high < total("tcp").low);
}

#[test]
fn calls_that_could_not_be_counted_give_a_wider_range() {
    let total = |syscalls| {
        here(&writes("tcp", Counts { syscalls, ..counts() }, safe_ret()), None)
            .priced
            .total
            .unwrap()
    };
    let (counted, blind) = (total(Some(90_000)), total(None));
    assert!(0.0 < blind.low && blind.low < counted.low && counted.high < blind.high, "{blind:?}");
}

#[test]
fn mechanisms_that_share_a_sequence_are_counted_once() {
    let mut both = safe_ret();
    both.vulnerabilities.insert("retbleed".into(), "Mitigation: untrained return thunk".into());
    let total = |state| here(&writes("tcp", counts(), state), None).priced.total;
    assert_eq!(total(both), total(safe_ret()));
}

#[test]
fn a_figure_from_another_microarchitecture_is_named_and_wider() {
    let profile = writes("tcp", counts(), state(&[]));
    let on = |model: &str| {
        let mut state = State { arch: Some("x86_64".into()), ..state(&["pti"]) };
        let cpu = ["GenuineIntel", "6", model].map(|text| Some(text.to_owned()));
        [state.cpu.vendor, state.cpu.family, state.cpu.model] = cpu;
        elsewhere(&profile, &state)
    };
    let (skylake, goldmont) = (on("94"), on("92"));
    let (own, borrowed) = (row(&skylake, "pti"), row(&goldmont, "pti"));
    // Two swaps of CR3, of 191 cycles at 2.6 GHz.
    assert!(holds(own.cpu_seconds, 100_000.0 * 147e-9) && own.basis.contains("published (Behrens"));
    assert_eq!([&own.borrowed_from[..], &borrowed.borrowed_from[..]], [&[][..], &["Skylake"]]);
    assert!(borrowed.share.low < own.share.low && own.share.high < borrowed.share.high);
    assert!(goldmont.setting.warnings.concat().contains("another microarchitecture"));
}

#[test]
fn the_published_figure_for_eibrs_comes_with_a_warning() {
    let profile = writes("tcp", counts(), state(&[]));
    let warns = |cpu: [&str; 3], (id, text): (&str, &str)| {
        let mut state = State::from_pairs([("spectre_v2", text)]);
        state.arch = Some("x86_64".into());
        [state.cpu.vendor, state.cpu.family, state.cpu.model] = cpu.map(|it| Some(it.to_owned()));
        let found = elsewhere(&profile, &state);
        assert_eq!(row(&found, id).costs, price::Origin::Published);
        found.setting.warnings.concat().contains("eIBRS runs low")
    };
    let (ice_lake, zen_4) = (["GenuineIntel", "6", "106"], ["AuthenticAMD", "25", "17"]);
    let eibrs = ("eibrs", "Mitigation: Enhanced / Automatic IBRS");
    assert!(warns(ice_lake, eibrs) && !warns(zen_4, eibrs));
    assert!(!warns(ice_lake, ("retpoline", "Mitigation: Retpolines")));
}

#[test]
fn what_is_unknown_is_listed_and_is_never_zero() {
    let profile = writes("tcp", counts(), state(&["verw"]));
    let arm = elsewhere(&profile, &State::from_pairs([("spectre_v2", "Mitigation: CSV2, BHB")]));
    assert_eq!(
        (arm.priced.total, &arm.priced.not_estimated[0].mechanism),
        (None, &"bhb-clear".into())
    );
    assert_eq!(elsewhere(&profile, &State::default()).priced.total, None);
    assert_eq!(elsewhere(&profile, &state(&[])).priced.total, Some(Range::default()));
    let idle =
        here(&writes("tcp", Counts { cpu_seconds: 0.0, ..counts() }, state(&["verw"])), None);
    assert!(idle.priced.not_estimated[0].reason.contains("no CPU time"));
}

fn dumps() -> Vec<(String, State)> {
    [samples::boots(), samples::written(), samples::hosts().unwrap_or_default()].concat()
}

#[test]
fn every_dump_gets_a_total_or_is_told_what_is_missing() {
    let profile = writes("tcp", counts(), safe_ret());
    let (mut x86, mut whole) = (0, 0);
    for (name, state) in dumps() {
        let Priced { total, estimates, not_estimated } = elsewhere(&profile, &state).priced;
        let rows = estimates.iter().map(|row| &row.mechanism);
        let named = rows.chain(not_estimated.iter().map(|gap| &gap.mechanism));
        let mut named: Vec<&str> = named.flat_map(|set| set.iter()).collect();
        let mut active = state.active();
        named.sort_unstable();
        active.sort_unstable();
        assert_eq!(named, active, "{name}");
        assert!(total.map_or(!not_estimated.is_empty(), |total| total.high < 1.0), "{name}");
        let mut gaps = not_estimated.iter().flat_map(|gap| gap.mechanism.iter());
        if state.family() == Some(Arch::X86) {
            x86 += 1;
            whole += u32::from(gaps.all(|id| mechanism(id).unwrap().paid == Paid::UserCode));
        }
    }
    assert!(whole * 10 >= x86 * 8, "{whole} of {x86}");
}

#[test]
fn the_first_screen_fits_whatever_is_active() {
    for (name, state) in dumps() {
        let example = |example: &examples::Example| {
            let mut profile = writes("tcp", counts(), state.clone());
            profile.subject = example.name.into();
            (profile, 1e-6)
        };
        let all: Vec<_> = examples::EXAMPLES.iter().map(example).collect();
        let machine = Machine { state: &state, timings: Some(&all[0].0.timings), file: None };
        let mut overview = Overview::new(&all, machine);
        overview.setting.next = Some(next::measuring(
            &state,
            &crate::target::route::Route::Reboots { kexec: false },
            &[],
        ));
        let text = Format::Text.render(&Answer::Overview(overview.into())).unwrap();
        let widest = text.lines().map(|line| line.chars().count()).max().unwrap();
        assert!(text.lines().count() <= 30 && widest <= 100, "{name}:\n{text}");
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn no_total_exceeds_the_kernels_time_less_its_bare_entries(
        kernel in 0.0..1.0,
        calls in proptest::option::of(0_u64..4_000_000),
        kind in proptest::sample::select(vec!["device", "file", "tcp"]),
        has_pti: bool,
    ) {
        let state = if has_pti { state(&["pti", "verw", "ibrs"]) } else { safe_ret() };
        let counts =
            Counts { kernel_seconds: Some(kernel), syscalls: calls, reads_and_writes: calls, ..counts() };
        let found = here(&writes(kind, counts, state), None);
        let entries = calls.unwrap_or(0) as f64 + 10_000.0;
        // Ticks may miss the entries' own sequences, and the last interrupts.
        let measured = if has_pti { 1.0 } else { (kernel + entries * 15e-9 + 0.01).min(1.0) };
        let room = (measured - entries * 26e-9).max(measured / 2.0);
        for range in found.priced.estimates.iter().map(|row| row.share).chain(found.priced.total) {
            prop_assert!(0.0 <= range.low && range.low <= range.high, "{found:#?}");
            prop_assert!(range.high < room, "{found:#?}");
        }
    }
}

#[test]
fn the_text_of_an_estimate() {
    let profile = writes("tcp", counts(), samples::boot("6.12_skylake-server_default"));
    let answer = Answer::Workload(here(&profile, None).into());
    insta::assert_snapshot!(Format::Text.render(&answer).unwrap());
}

#[test]
fn a_profile_reads_back_and_a_damaged_one_is_refused() {
    let profile = writes("tcp", counts(), safe_ret());
    let text = serde_json::to_string(&profile).unwrap();
    assert_eq!(Profile::parse(&text), Ok(profile));
    let refusal = |text: &str| Profile::parse(text).unwrap_err();
    assert!(refusal(&text[..text.len() / 2]).contains("no whole profile"));
    assert!(refusal("{}").contains("not a profile"));
    assert!(refusal(&text.replace(r#"profile":1"#, r#"profile":2"#)).contains("newer spectax"));
    assert!(refusal(&text.replace("0.5", "-0.5")).contains("negative"));
}

/// Probes as (name, size, nanoseconds without PTI, nanoseconds with it).
fn cost_run(probes: &[(&str, &str, f64, f64)]) -> Run {
    let mut run = run(vec![("default", None, state(&["pti"])), ("pti-off", None, state(&[]))]);
    for (workload, size, without, with) in probes {
        let name = format!("{workload}:size={size}");
        let params = [("size".to_owned(), (*size).to_owned())].into();
        let kind = SpecKind::Builtin { workload: (*workload).to_owned(), params };
        run.plan.as_mut().unwrap().workloads.push(Spec {
            copies: None,
            name: name.clone(),
            kind,
            optional: false,
        });
        for block in 0..4 {
            add_trial(&mut run, &name, 0, block, nanoseconds(with + 0.001 * f64::from(block)));
            add_trial(&mut run, &name, 1, block, nanoseconds(*without));
        }
    }
    run
}

fn from_file(run: &Run, on: &[&str]) -> Estimation {
    let file = CostFile::new(run, &state(on), false).unwrap();
    here(&writes("file", counts(), state(on)), Some(&file))
}

#[test]
fn only_probes_that_could_stand_for_the_subject_widen_the_range() {
    let run = cost_run(&[
        ("getppid", "0", 50.0, 250.0),
        ("working-set", "1M", 2000.0, 2500.0),
        // More memory than the subject has, and more time for each call than it spends.
        ("working-set", "16M", 5000.0, 9000.0),
        ("working-set", "2M", 50_000.0, 58_000.0),
    ]);
    assert_share(&from_file(&run, &["pti"]), "pti", 0.02, 0.05);
    let off = from_file(&run, &[]);
    assert_eq!((row(&off, "pti").active, off.priced.total), (false, Some(Range::default())));
}

#[test]
fn a_switch_costs_what_its_two_calls_do_not_explain() {
    let run = cost_run(&[("getppid", "0", 50.0, 250.0), ("context-switch", "0", 1000.0, 2400.0)]);
    assert_share(&from_file(&run, &["pti"]), "pti", 0.021, 0.021);
}

#[test]
fn a_cost_file_outranks_the_table_and_leaves_it_the_rest() {
    let found = from_file(&cost_run(&[("getppid", "0", 50.0, 250.0)]), &["pti", "verw", "ibrs"]);
    let origins = ["pti", "verw", "ibrs"].map(|id| row(&found, id).costs.words());
    assert_eq!(origins, ["cost file", "timed", "published"]);
}

#[test]
fn a_file_that_says_nothing_of_this_machine_is_refused_unless_forced() {
    let good = cost_run(&[("getppid", "0", 50.0, 250.0)]);
    let refusal = |change: &dyn Fn(&mut Run), force| {
        let mut run = good.clone();
        change(&mut run);
        CostFile::new(&run, &state(&["pti"]), force).err().map(|error| error.to_string())
    };
    let emulated =
        |run: &mut Run| run.machines.iter_mut().for_each(|m| m.source = Source::Emulated);
    let foreign = |run: &mut Run| {
        run.machines
            .iter_mut()
            .for_each(|m| m.state.as_mut().unwrap().cpu.model = Some("85".into()));
    };
    assert!(refusal(&emulated, false).unwrap().contains("emulated"));
    assert!(refusal(&foreign, false).unwrap().contains("another CPU"));
    assert_eq!((refusal(&emulated, true), refusal(&foreign, true)), (None, None));
    assert!(
        refusal(&|run| run.configs[1].check = Check::Mismatch, true).unwrap().contains("no probe")
    );
}

#[test]
fn costs_from_another_product_of_this_model_come_with_a_warning() {
    let run = cost_run(&[("getppid", "0", 50.0, 250.0)]);
    let warns = |name: &str| {
        let (mut run, mut here) = (run.clone(), state(&["pti"]));
        (here.cpu.model, here.cpu.name) = (Some("85".into()), Some("Xeon Gold 6154".into()));
        for machine in &mut run.machines {
            let cpu = &mut machine.state.as_mut().unwrap().cpu;
            (cpu.model, cpu.name) = (here.cpu.model.clone(), Some(name.into()));
        }
        CostFile::new(&run, &here, false).unwrap().warnings().concat().contains(name)
    };
    assert!(warns("Xeon Bronze 3104") && !warns("Xeon Gold 6154"));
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
    assert!(holds(row(&found, "ibpb-vmm").cpu_seconds, 1000.0 * 4537.0 / 2.6e9));
    let clearing = found.priced.parts().filter(|row| row.mechanism.to_string().contains("verw"));
    let clearing: Range = clearing.map(|row| row.cpu_seconds).sum();
    assert!(clearing.high < 1.5 * 201_000.0 * 100e-9 && clearing.high > 200_000.0 * 100e-9);
    let unknown = found.priced.not_estimated.iter().map(|gap| gap.mechanism.to_string());
    assert_eq!(Vec::from_iter(unknown), ["l1d-flush", "nx-huge-pages"]);

    let other = here(&writes("tcp", counts(), samples::kvm_host()), None);
    assert!(other.priced.estimates.iter().all(|row| !row.basis.contains("exit")));
    assert!(other.priced.not_estimated.is_empty());
}

#[test]
fn a_cost_file_prices_a_flush_by_kvms_count_of_them() {
    let mut run =
        cost_run(&[("kvm-exit", "0", 900.0, 900.0), ("kvm-monitor-exit", "0", 3000.0, 5000.0)]);
    let (host, mut without) = (samples::kvm_host(), samples::kvm_host());
    let never = "Mitigation: PTE Inversion; VMX: vulnerable";
    without.vulnerabilities.insert("l1tf".into(), never.into());
    (run.machines[0].state, run.machines[1].state) = (Some(host.clone()), Some(without));
    run.machines.iter_mut().for_each(|machine| machine.source = Source::Emulated);
    let file = CostFile::new(&run, &host, true).unwrap();
    let flushes = row(&here(&monitor(host.clone()), Some(&file)), "l1d-flush").cpu_seconds;
    assert!((flushes.high / (5000.0 * 2000e-9) - 1.0).abs() < 1e-3, "{flushes:?}");
    let other = here(&writes("tcp", counts(), host), Some(&file)).priced;
    assert!(other.estimates.iter().all(|row| !row.mechanism.contains("l1d-flush")));
}
