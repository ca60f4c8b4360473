//! Inputs that once got past `--fail-above`, or were given a wrong answer.

use serde_json::json;

use crate::gate::result;
use crate::support::{Ran, Sandbox, lines_of, repository, row};

/// A history with one run a day of a command that takes these many seconds.
fn nightly(walls: &[f64]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (day, wall) in (1..).zip(walls) {
        let wall = wall * (1.0 + 0.005 * f64::from(day * day).sin());
        let file = result(day as usize, &[("job", "default", wall)]);
        sandbox.write(&format!("{day:02}.jsonl"), file.replace("01-03T", &format!("01-{day:02}T")));
    }
    sandbox
}

fn gated(sandbox: &Sandbox) -> Ran {
    sandbox.run("report --history . --fail-above 5%")
}

fn fault(name: &str) -> String {
    format!("'{}'", repository("tests/fixtures/faults").join(name).display())
}

#[test]
fn a_history_in_which_each_run_is_5_percent_slower_than_the_last_fails() {
    let ramp = Vec::from_iter((0..20).map(|day| 1.05_f64.powi(day)));
    let text = gated(&nightly(&ramp)).exits(3).stdout;
    assert!(text.lines().next().unwrap().contains("slower"), "{text}");
}

#[test]
fn two_good_runs_and_then_eight_at_50_percent_more_fail() {
    let walls = [vec![1.0; 2], vec![1.5; 8]].concat();
    gated(&nightly(&walls)).exits(3).says("against the runs from 2018-01-01");
    // A single good run may be an outlier, so it neither convicts nor lets the gate pass.
    gated(&nightly(&walls[1..])).exits(0).says("could not tell").says("01.jsonl");
}

#[test]
fn one_outlier_in_seven_runs_neither_hides_a_regression_nor_makes_one() {
    for (place, outlier) in (0..7).flat_map(|place| [(place, 2.0), (place, 0.5)]) {
        for (newest, status) in [(1.5, 3), (1.0, 0)] {
            let mut walls = [vec![1.0; 7], vec![newest]].concat();
            walls[place] = outlier;
            gated(&nightly(&walls)).exits(status);
        }
    }
}

#[test]
fn on_a_busy_machine_cpu_time_fails_the_gate_until_the_regression_is_fixed() {
    let nights = |count: usize| -> String {
        (1..=count).map(|night| fault(&format!("nightly-a/{night:02}.jsonl")) + " ").collect()
    };
    let sandbox = Sandbox::new();
    let gate = |files: &str| sandbox.run(&format!("report --history {files} --fail-above 5%"));
    for count in 4..=12 {
        let ran = gate(&nights(count)).exits(if count < 9 { 0 } else { 3 });
        assert_eq!(
            ran.stderr.lines().any(|it| it.starts_with("Crossed") && it.contains("cpu-time")),
            count >= 9,
            "{}",
            ran.stderr
        );
    }
    let old = std::fs::read_to_string(repository("tests/fixtures/faults/nightly-a/07.jsonl"));
    let fixed = old.unwrap().replace("2027-01-02T", "2027-01-03T").replace("[0.17", "[0.16");
    sandbox.write("fixed.jsonl", fixed);
    gate(&(nights(12) + "fixed.jsonl")).exits(0);
}

#[test]
fn on_a_busy_machine_the_headline_is_the_cpu_time() {
    let [old, new] = ["nightly-a/01.jsonl", "nightly-a/09.jsonl"].map(fault);
    let text =
        Sandbox::new().run(&format!("compare old={old} new={new} --fail-above 5%")).exits(3).stdout;
    assert!(text.starts_with("./w.sh is slower under new than under old: cpu-time +3"), "{text}");
}

#[test]
fn a_newest_run_that_was_killed_before_it_measured_anything_is_exit_1() {
    let sandbox = nightly(&[1.0; 8]);
    gated(&sandbox).exits(0).says("passed");
    let whole = result(0, &[("job", "default", 1.0)]).replace("01-03T", "01-09T");
    for lines in [1, 3] {
        sandbox.write("09.jsonl", whole.split_inclusive('\n').take(lines).collect::<String>());
        gated(&sandbox).exits(1).says("09.jsonl measured nothing");
        sandbox.run("compare 01.jsonl 09.jsonl --fail-above 5%").exits(1).says("measured nothing");
        sandbox.run("compare 01.jsonl 09.jsonl").exits(1);
    }
}

#[test]
fn a_new_side_that_lacks_a_configuration_is_exit_1() {
    let (sandbox, both) = (Sandbox::new(), [("x", "default", 1.0), ("x", "ssbd", 1.1)]);
    sandbox.write("both.jsonl", result(0, &both));
    sandbox.write("one.jsonl", result(1, &both[..1]));
    let gate = |sides| sandbox.run(&format!("compare {sides} --fail-above 30%"));
    gate("both.jsonl one.jsonl").exits(1).says("one lacks the configuration ssbd");
    gate("one.jsonl both.jsonl").exits(0).says("passed");
}

#[test]
fn a_benchmark_that_got_quicker_by_failing_is_exit_1_and_not_faster() {
    let sandbox = Sandbox::new();
    for (name, seconds, status) in [("old.json", 1.0, 0), ("new.json", 0.01, 1)] {
        let times = [1.0, 1.01, 0.99].map(|factor| seconds * factor);
        let command = json!({"command": "job", "times": times, "exit_codes": vec![status; 3]});
        sandbox.write(name, json!({"results": [command]}).to_string());
    }
    let wrk = ["errors-gate-base-a.txt", "errors-gate-a.txt"].map(fault).join(" ");
    for sides in ["old.json new.json", &wrk] {
        for gate in ["--fail-above 5%", ""] {
            let text = sandbox.run(&format!("compare {sides} {gate}")).exits(1).stdout;
            assert!(text.starts_with("Failed") && !text.contains("faster"), "{text}");
        }
    }
}

#[test]
fn latency_that_rises_at_a_fixed_rate_leads_and_fails() {
    let sides = ["fixed-rate-base-a.txt", "fixed-rate-a.txt"].map(fault).join(" ");
    let text = Sandbox::new().run(&format!("compare {sides} --fail-above 5%")).exits(3).stdout;
    assert!(text.lines().next().unwrap().contains("latency +1100%"), "{text}");
}

/// A table in which `metric` halves.
fn halving(metric: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let rows = (0..10)
        .map(|n| format!("job,{metric},{},{}\n", ["old", "new"][n % 2], (1000 + n) >> (n % 2)));
    sandbox.write("t.csv", format!("workload,metric,config,value\n{}", rows.collect::<String>()));
    sandbox
}

#[test]
fn a_rate_that_halves_is_slower_whatever_it_is_called() {
    for metric in ["req_per_s", "Mbps", "GFLOPS", "speed"] {
        let report =
            halving(metric).run("report t.csv --fail-above 5% --format json").exits(3).json();
        row(&report, "comparisons", &[("better", "higher"), ("verdict", "slower")]);
    }
}

#[test]
fn a_direction_is_never_guessed() {
    let sandbox = halving("widgets");
    let text = sandbox.run("report t.csv").exits(0).stdout;
    assert!(text.starts_with("job is lower under new") && !text.contains("faster"), "{text}");
    let refused =
        sandbox.run("report t.csv --fail-above 5% --format json").exits(2).says("--better");
    assert!(refused.json()["comparisons"][0]["better"].is_null());
    sandbox.run("report t.csv --fail-above 5% --better higher").exits(3);
    sandbox.run("report t.csv --fail-above 5% --better widgets=lower").exits(0).says("passed");
}

#[test]
fn one_trial_never_decides_a_gate() {
    let sandbox = Sandbox::new();
    let line = r"run --config a:env=N=100 --config b:env=N=150 --configs a,b --fail-above 5%";
    let command = r"--metric 'time=(\d+)' -- sh -c 'echo $N'";
    sandbox.run(&format!("{line} --blocks 1 {command}")).exits(0).says("One trial cannot tell");
    sandbox.run(&format!("{line} --budget 1ms -o r.jsonl {command}")).exits(3);
    assert_eq!(lines_of(&sandbox.path("r.jsonl"), "trial").len(), 10, "it takes five blocks");
}

#[test]
fn single_values_are_shown_and_marked_as_having_no_interval() {
    let sandbox = Sandbox::new();
    let rows: String = (0..8).map(|n| format!("w{n},200,{}\n", 97 + 10 * n)).collect();
    sandbox.write("t.csv", format!("workload,old,new\n{rows}"));
    let text = sandbox.run("report t.csv").exits(0).stdout;
    assert!(text.lines().next().unwrap().contains("-51.5%"), "{text}");
    assert_eq!(text.lines().filter(|line| line.ends_with("%   no interval")).count(), 8, "{text}");
    assert!(!text.to_lowercase().contains("no clear change"), "{text}");
}

#[test]
fn a_sweep_reads_a_minute_as_a_minute_and_a_mebibyte_as_a_mebibyte() {
    let sandbox = Sandbox::new();
    let names = [
        "pgbench:duration=1m",
        "pgbench:duration=90",
        "x:wait=30s",
        "x:wait=1m",
        "x2:n=4k",
        "x2:n=1m",
    ];
    sandbox.write("r.jsonl", result(0, &names.map(|name| (name, "default", 1.0))));
    let report = sandbox.run("report r.jsonl --format json").exits(0).json();
    let values = |sweep: usize| {
        [0, 1].map(|step| report["sweeps"][sweep]["steps"][step]["value"].as_f64().unwrap())
    };
    assert_eq!([0, 1, 2].map(values), [[60.0, 90.0], [30.0, 60.0], [4096.0, 1048576.0]]);
}
