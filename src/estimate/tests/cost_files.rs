//! Costs that `spectax run` measured, given with `--costs`.

use super::*;
use crate::analysis::breakdown::simulated::{add_trial, nanoseconds, run};
use crate::record::{Check, Run, Source};
use crate::workload::{Better, Series, Spec, SpecKind};

#[track_caller]
fn assert_share(estimation: &Estimation, id: &str, low: f64, high: f64) {
    let found = row(estimation, id).share;
    assert!(is_near(found.low, low, 1e-3) && is_near(found.high, high, 1e-3), "{found:?}");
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
    assert_eq!(origins, ["from the cost file", "timed in user space", "published"]);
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

#[test]
fn a_rate_of_several_copies_gives_the_same_cost_as_the_time_of_one() {
    let mut run = cost_run(&[("getppid", "0", 50.0, 250.0)]);
    assert_share(&from_file(&run, &["pti"]), "pti", 0.02, 0.02);
    run.plan.as_mut().unwrap().workloads[0].copies = Some(4);
    for series in run.trials.iter_mut().flat_map(|trial| &mut trial.measured.metrics) {
        *series = Series::single("throughput", "op/s", Better::Higher, 4e9 / series.samples[0]);
    }
    assert_share(&from_file(&run, &["pti"]), "pti", 0.02, 0.02);
}
