use super::simulated::{add_trial, nanoseconds, run, state};
use super::*;
use crate::analysis::{Options, Report, report};
use crate::record::Run;
use crate::report::pages::results::Results;
use crate::report::{Format, words};
use crate::stats::simulate::Simulation;
use crate::workload::Series;

const ALL: &[&str] = &["pti", "verw", "ibrs"];
const OPTIONS: Options = Options {
    baselines: Vec::new(),
    better: None,
    threshold: 0.01,
    main: None,
    fail_above: None,
    route: None,
};

/// The true time. PTI and VERW overlap, so the parts do not add up to the whole.
fn time(on: &[&str]) -> f64 {
    let cost = |id, cost| if on.contains(&id) { cost } else { 0.0 };
    let overlap = if on.contains(&"pti") { cost("verw", 12.0) } else { 0.0 };
    100.0 + cost("pti", 60.0) + cost("verw", 20.0) + cost("ibrs", 40.0) + cost("retpoline", 5.0)
        - overlap
}

fn design() -> Vec<(&'static str, Option<Role>, &'static [&'static str])> {
    let without = |ids: &str| Some(Role::Without(ids.into()));
    vec![
        ("default", None, ALL),
        ("without-pti", without("pti"), &["verw", "ibrs"]),
        ("without-verw", without("verw"), &["pti", "ibrs"]),
        ("without-spectre-v2", without("ibrs"), &["pti", "verw"]),
        ("without-retbleed", without("ibrs"), &["pti", "verw", "retpoline"]),
        ("bare", Some(Role::Bare), &[]),
        ("only-verw", Some(Role::Only("verw".into())), &["verw"]),
    ]
}

/// `trial` gives the series for a configuration's index, its true time and a block, or none.
fn measured(blocks: u32, mut trial: impl FnMut(usize, f64, u32) -> Option<Series>) -> Run {
    let mut run =
        run(design().into_iter().map(|(name, role, on)| (name, role, state(on))).collect());
    for block in 0..blocks {
        // Each block starts elsewhere, as a shuffled one would.
        for index in (0..7).map(|place| (place * (1 + block as usize % 6) + block as usize) % 7) {
            if let Some(series) = trial(index, time(design()[index].2), block) {
                add_trial(&mut run, "work", index, block, series);
            }
        }
    }
    run
}

fn broken_down(blocks: u32, trial: impl FnMut(usize, f64, u32) -> Option<Series>) -> Breakdown {
    report(&[measured(blocks, trial)], &OPTIONS).unwrap().breakdown
}

fn part<'a>(breakdown: &'a Breakdown, mechanism: &str) -> &'a Part {
    breakdown.parts.iter().find(|part| part.mechanism == mechanism.into()).unwrap()
}

fn jitter(index: usize, block: u32) -> f64 {
    1.0 + 1e-5 * ((index as u32 * 3 + block) % 4) as f64
}

#[test]
fn exact_answers_for_times_and_for_throughputs() {
    let rate = |time: f64| Series::single("tps", "1/s", Better::Higher, 1e6 / time);
    for series in [&nanoseconds as &dyn Fn(f64) -> Series, &rate] {
        let found = broken_down(4, |index, time, block| Some(series(time * jitter(index, block))));
        let close = |figure: Figure, truth: f64| {
            assert!((figure.change - truth).abs() < 1e-3, "{figure:?}")
        };
        assert_eq!(found.parts[0].mechanism, "pti".into());
        close(found.parts[0].slowdown, 208.0 / 160.0 - 1.0);
        close(found.parts[0].saving.unwrap(), 48.0 / 208.0);
        close(part(&found, "verw").alone.unwrap(), 0.2);
        close(found.totals[0].slowdown, 1.08);
        close(found.totals[0].remainder, 12.0 / 208.0);
        assert_eq!(found.parts[0].verdict, Verdict::Slower);
        assert_eq!(found.parts[0].gives_up[0].cves, ["CVE-2017-5754"]);
    }
}

#[test]
fn a_swap_is_named_and_is_not_counted_twice() {
    let found = broken_down(4, |index, time, block| Some(nanoseconds(time * jitter(index, block))));
    let swap = part(&found, "ibrs");
    assert_eq!(swap.replaced_by, ["retpoline"]);
    assert_eq!(swap.within, Some("ibrs+rsb-fill".into()));
    assert_eq!(swap.gives_up.iter().map(|lost| &lost.name).collect::<Vec<_>>(), ["Retbleed"]);
    let text = Format::Text
        .render(&Results::from(Report { breakdown: found, ..Report::default() }), false)
        .unwrap();
    insta::assert_snapshot!(text);
}

#[test]
fn stibp_that_two_parts_take_along_is_counted_once() {
    let zen_2 = |v2, retbleed| {
        crate::state::State::from_pairs([("spectre_v2", v2), ("retbleed", retbleed)])
    };
    let (both, retpolines) = ("Mitigation: Retpolines; STIBP: always-on", "Mitigation: Retpolines");
    let (thunk, off) = ("Mitigation: untrained return thunk", "Vulnerable");
    let without = |ids: &str| Some(Role::Without(ids.into()));
    let mut run = run(vec![
        ("default", None, zen_2(both, thunk)),
        ("without-spectre-v2", without("retpoline"), zen_2(off, thunk)),
        ("without-returns", without("return-thunk"), zen_2(retpolines, off)),
        ("without-spectre-v2-user", without("stibp"), zen_2(retpolines, thunk)),
        ("bare", Some(Role::Bare), zen_2(off, off)),
    ]);
    // Retpolines cost 10, the thunk 20 and STIBP 30.
    for (index, time) in [160.0, 120.0, 110.0, 130.0, 100.0].into_iter().enumerate() {
        for block in 0..4 {
            add_trial(&mut run, "work", index, block, nanoseconds(time * jitter(index, block)));
        }
    }
    let found = report(&[run], &OPTIONS).unwrap().breakdown;
    assert_eq!(part(&found, "stibp").also_within.len(), 1);
    assert!(found.totals[0].remainder.change.abs() < 1e-3, "{:?}", found.totals[0].remainder);
}

#[test]
fn one_host_in_two_states_has_a_breakdown_for_each() {
    let mut runs = [0.0, 40.0].map(|more| {
        measured(4, |index, time, block| Some(nanoseconds((time + more) * jitter(index, block))))
    });
    for state in runs[1].machines.iter_mut().flat_map(|machine| &mut machine.state) {
        state.vulnerabilities.insert("srbds".into(), "Not affected".into());
    }
    runs.iter_mut()
        .flat_map(|run| &mut run.machines)
        .flat_map(|m| &mut m.state)
        .for_each(|state| state.cpu.name = Some("Test CPU".into()));
    let totals = report(&runs, &OPTIONS).unwrap().breakdown.totals;
    assert_eq!(totals.len(), 2);
    for (total, truth) in totals.iter().zip([208.0 / 100.0, 248.0 / 140.0]) {
        assert!((1.0 + total.slowdown.change - truth).abs() < 1e-3, "{total:?}");
        assert!(total.remainder.interval.is_some());
    }
}

#[test]
fn the_summary_leads_with_the_largest_cost() {
    let with = Some(Role::With("pti".into()));
    let mut run = run(vec![("default", None, state(&[])), ("on", with, state(&["pti"]))]);
    for (workload, factor) in [("idle", 1.0), ("light", 1.1), ("calm", 1.0), ("heavy", 2.0)] {
        for (index, block) in (0..8).map(|n| (n % 2, n as u32 / 2)) {
            let time = [100.0, 100.0 * factor][index] * jitter(index, block);
            add_trial(&mut run, workload, index, block, nanoseconds(time));
        }
    }
    assert_eq!(
        words::of_report(&report(&[run], &OPTIONS).unwrap()).0,
        [
            "Turning on page-table isolation would slow heavy by +100% (+100% to +100%).",
            "Turning on page-table isolation would slow light by +10.0% (+10.0% to +10.0%).",
            "No single mitigation was shown to slow down idle and calm."
        ]
    );
}

#[test]
fn a_mitigation_that_speeds_things_up_is_reported_as_such() {
    let found = broken_down(4, |index, time, block| {
        Some(nanoseconds(if index == 2 { 230.0 } else { time } * jitter(index, block)))
    });
    let verw = part(&found, "verw");
    assert!(verw.verdict == Verdict::Faster && verw.slowdown.change < 0.0);
}

#[test]
fn intervals_cover_the_truth_on_a_badly_behaved_machine() {
    const REPEATS: u32 = 1000;
    // In the last case, `without-pti` and `bare` are retired early.
    for (blocks, retired) in [(5, 5), (12, 12), (20, 8)] {
        let mut simulation = Simulation::new(blocks.into());
        let mut covered = [0; 5];
        for _ in 0..REPEATS {
            let found = broken_down(blocks, |index, time, block| {
                let due = block < retired || ![1, 5].contains(&index);
                due.then(|| nanoseconds(simulation.trial(time)))
            });
            let figures = [
                (part(&found, "pti").slowdown, 208.0 / 160.0 - 1.0),
                (part(&found, "verw").slowdown, 208.0 / 200.0 - 1.0),
                (part(&found, "verw").alone.unwrap(), 0.2),
                (found.totals[0].slowdown, 1.08),
                (found.totals[0].remainder, 12.0 / 208.0),
            ];
            for (count, (figure, truth)) in covered.iter_mut().zip(figures) {
                let [low, high] = figure.interval.unwrap();
                *count += u32::from((low..=high).contains(&truth));
            }
        }
        assert!(covered.iter().all(|count| (930..=995).contains(count)), "{blocks}: {covered:?}");
    }
}

#[test]
fn under_guests_the_rows_are_the_hosts_and_a_change_in_the_guest_is_named() {
    let mut hosts = [(); 3].map(|()| crate::state::samples::kvm_host());
    hosts[1].vulnerabilities.insert("vmscape".into(), "Vulnerable".into());
    hosts[2].switches.insert("nx_huge_pages".into(), "N".into());
    let meant = || Some(Role::Without("unseen".into()));
    let mut run = run(vec![
        ("default", None, state(&["pti"])),
        ("without-vmscape", meant(), state(&["pti"])),
        ("without-nx-huge-pages", meant(), state(&[])),
    ]);
    for (index, host) in hosts.into_iter().enumerate() {
        run.plan.as_mut().unwrap().configs[index].set("guest", "default").unwrap();
        run.machines[index].host = Some(host);
        for block in 0..4 {
            let time = [120.0, 100.0, 119.0][index] * jitter(index, block);
            add_trial(&mut run, "work", index, block, nanoseconds(time));
        }
    }
    let found = report(&[run], &OPTIONS).unwrap().breakdown;
    let (barrier, pages) = (part(&found, "ibpb-vmm"), part(&found, "nx-huge-pages"));
    assert!((barrier.slowdown.change - 0.2).abs() < 1e-3 && barrier.origin.notes.is_empty());
    assert_eq!([barrier, pages].map(|it| &*it.gives_up[0].name), ["VMScape", "iTLB multihit"]);
    assert!(pages.origin.notes[0].to_string().ends_with("changed too: page-table isolation"));
}
