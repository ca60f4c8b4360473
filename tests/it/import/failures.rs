//! Imported runs whose figures would mislead: failed runs, fixed rates, and unlike runs in one file.

use super::*;

fn gate(old: &str, new: &str) -> crate::support::Ran {
    let sandbox = Sandbox::new();
    sandbox.write("old", old);
    sandbox.write("new", new);
    sandbox.run("compare old new --fail-above 5% --format json")
}

/// The gate must end with status 1, compare nothing, and list a failure with this reason.
#[track_caller]
fn assert_failed(old: &str, new: &str, reason: &str) {
    let report = gate(old, new).exits(1).json();
    assert_eq!(report["comparisons"], serde_json::json!([]));
    assert!(report["failures"].to_string().contains(reason), "{report:#}");
}

#[test]
fn a_load_test_whose_requests_failed_has_no_rate() {
    let [old, new] = ["base-a", "a"].map(|name| text(&format!("faults/errors-gate-{name}.txt")));
    assert_failed(&old, &new, "320000 operations and 320000 errors");
    let few = of(new.replace("responses: 320000", "responses: 32"), "");
    assert_eq!(figure(&few, "measurements", &[("metric", "rate")]), 16000.0);

    let pgbench = |failed, tps| {
        format!(
            "pgbench (15.8)\nnumber of transactions actually processed: 100\n\
             number of failed transactions: {failed}\ntps = {tps} (without initial connection time)\n"
        )
    };
    assert_failed(&pgbench(0, 50), &pgbench(900, 500), "900 errors");
}

#[test]
fn the_failed_runs_of_hyperfine_have_no_time() {
    let export = |times: &str, codes: &str| {
        format!(r#"{{"results": [{{"command": "a", "times": {times}, "exit_codes": {codes}}}]}}"#)
    };
    let old = export("[2, 2, 2]", "[0, 0, 0]");
    assert_failed(&old, &export("[0.1, 0.1, 0.1]", "[1, 1, null]"), "3 of 3 runs");

    let report = gate(&old, &export("[0.1, 2, 0.1]", "[1, 0, 1]")).exits(1).json();
    assert_change(&report, &[("metric", "time")], 0.0);
    assert!(report["failures"].to_string().contains("2 of 3 runs"), "{report:#}");
}

#[test]
fn at_a_fixed_rate_latency_is_the_main_metric() {
    let [old, new] = ["base-a", "a"].map(|name| text(&format!("faults/fixed-rate-{name}.txt")));
    let report = gate(&old, &new).exits(3).json();
    assert_change(&report, &[("metric", "latency")], 11.0);
    assert_eq!(row(&report, "comparisons", &[("metric", "latency")])["main"], true);

    let limited = text("faults/fio-a.json").replacen(r#""rw""#, r#""rate_iops": "9", "rw""#, 1);
    assert_eq!(row(&of(limited, ""), "measurements", &[("metric", "read-latency")])["main"], true);
}

#[test]
fn fio_runs_on_different_disks_are_not_pooled() {
    let iops = |report: &Value, workload| {
        figure(report, "measurements", &[("workload", workload), ("metric", "read-iops")]).round()
    };
    let both = of(text("faults/fio-devices-a.txt"), "");
    assert_eq!([iops(&both, "job:disk=nvme0n1"), iops(&both, "job:disk=sdb")], [400_000.0, 400.0]);

    let on = |disk, iops| {
        format!(
            r#"{{"fio version": "3", "jobs": [{{"jobname": "job", "read": {{"iops": {iops}, "bw": 1}}}}],
            "disk_util": [{{"name": "{disk}"}}]}}"#
        ) + "\n"
    };
    let both = of(on("sda", 900) + &on("sdb", 400), "");
    assert_eq!([iops(&both, "job:disk=sda"), iops(&both, "job:disk=sdb")], [900.0, 400.0]);
}

#[test]
fn boot_parameters_in_only_one_phoronix_file_are_a_change() {
    let [old, new] = ["base", "a"].map(|name| fixture(&format!("faults/pts-boot-{name}.xml")));
    let report = json(&Sandbox::new(), &format!("compare {old} {new}"));
    assert_change(&report, &[], 0.3);
    let parameters = row(&report["states"][0], "rows", &[("item", "boot parameters")]);
    assert_eq!(parameters["differs"], true);
    assert_eq!(parameters["values"], serde_json::json!(["none", "iommu.strict=1 nopcid"]));
}
