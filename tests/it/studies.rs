//! The five studies as commands.

use serde_json::Value;

use crate::support::{Sandbox, kernel, row};

fn expected_seconds(study: &str) -> f64 {
    let preview = Sandbox::new().run(&format!("run {study} --dry-run --format json"));
    preview.exits(0).json()["expected"]["seconds"].as_f64().unwrap()
}

#[test]
fn each_study_is_planned_for_half_an_hour_at_most_unless_its_original_size_is_asked_for() {
    for number in 1..=5 {
        let place = if number == 4 { "--on reboot" } else { "" };
        let seconds = expected_seconds(&format!("study-{number} {place}"));
        assert!((1.0..=1800.0).contains(&seconds), "study {number} takes {seconds} s");
    }
    assert!(expected_seconds("study-3:size=original") > 86_400.0);
}

#[test]
fn no_study_reboots_a_machine_that_was_not_named() {
    Sandbox::new().run("run study-4 --dry-run").exits(2).says("--on reboot");
    let no_image = "run study-1 --dry-run --kernel /no/such/image";
    Sandbox::new().run(no_image).exits(0).says("Guests cannot run").says("guest-kernel");
}

#[test]
fn a_study_and_a_plan_file_exclude_each_other() {
    Sandbox::new().run("run study-1 --plan mine.toml").exits(2).says("leave out --plan");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_guests_changes_stand_beside_the_published_ones_against_any_baseline() {
    let sandbox = Sandbox::new();
    let guest = format!("--accel tcg --cpu Nehalem --kernel {}", kernel("6.1"));
    let line = format!("run study-1 --configs none,both --blocks 1 {guest} -o r.jsonl");
    let text = sandbox.run(&line).exits(0).stdout;
    for part in ["In 2018", "+389%", "Open Telekom Cloud", "What differs", "(emulated)"] {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
    let report = |flags: &str| -> Value {
        sandbox.run(&format!("report r.jsonl --format json {flags}")).exits(0).json()
    };
    for (flags, published) in [("", 220.0 / 45.0), ("--baseline both", 45.0 / 220.0)] {
        let (report, getppid) = (report(flags), [("workload", "getppid")]);
        let beside = row(&report["study"], "rows", &getppid);
        assert_eq!(beside["published"][0], published - 1.0);
        assert_eq!(beside["here"]["change"], row(&report, "comparisons", &getppid)["change"]);
        // The guest has no sibling threads, and the published values are no trials.
        assert_eq!(report["study"]["rows"].as_array().unwrap().len(), 3);
        assert_eq!(row(&report, "measurements", &getppid)["trials"], 1);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_study_of_counters_first_speaks_of_the_hop_and_draws_four_statistics() {
    let sandbox = Sandbox::new();
    let here = "--on local --configs default,seccomp --set source=perf --set via=helper";
    sandbox.run(&format!("run study-5 {here} --blocks 2 -o r.jsonl")).exits(0);
    let report = sandbox.run("report r.jsonl --format json").exits(0).json();
    let first = report["summary"][0].as_str().unwrap();
    assert!(first.contains("a counter read through the helper") && first.contains("the hop"));
    // The study measured neither perf events nor seccomp.
    assert_eq!(report["study"]["rows"], Value::Array(Vec::new()));
    let page = sandbox.run("report r.jsonl --format html").exits(0).stdout;
    assert!(page.contains("Minimum, median, mean and maximum"));
}
