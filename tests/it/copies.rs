//! `--copies`, on this machine. `machines/siblings.rs` has the guests with sibling threads.

use crate::support::{Sandbox, lines_of, row};

fn value(report: &serde_json::Value, metric: &str) -> f64 {
    row(report, "measurements", &[("metric", metric)])["value"].as_f64().unwrap()
}

#[test]
fn copies_of_a_command_run_at_once_after_all_are_prepared() {
    let sandbox = Sandbox::new();
    // No copy ends until all have started, and none may start before the slowest is prepared.
    sandbox.write(
        "copy.sh",
        "test -e prepared.2; touch started.$SPECTAX_COPY; echo $SPECTAX_COPY >>log
         until test -e started.0 -a -e started.1 -a -e started.2; do sleep 0.01; done
         sleep 0.2; echo rate 1$SPECTAX_COPY delay $SPECTAX_COPY",
    );
    let line = "run --copies 3 --configs default --blocks 1 --warmup 0 --format json \
                --prepare 'sleep 0.$SPECTAX_COPY; touch prepared.$SPECTAX_COPY' \
                --metric 'rate=rate (\\d+)' --unit rate=op/s --metric 'delay=delay (\\d+)' \
                -- sh -e copy.sh";
    let report = sandbox.run(line).exits(0).json();
    let log = std::fs::read_to_string(sandbox.path("log")).unwrap();
    assert_eq!(log.lines().count(), 3);
    assert_eq!([value(&report, "rate"), value(&report, "delay")], [33.0, 1.0]);
    assert!((value(&report, "throughput") * value(&report, "wall") - 3.0).abs() < 1e-6);
    assert_eq!(report["measurements"][0]["workload"], "sh -e copy.sh:copies=3");
    sandbox.expect_nothing_left();
}

#[test]
fn a_copy_that_fails_before_it_is_timed_fails_the_trial_and_holds_up_no_other() {
    let sandbox = Sandbox::new();
    let line = "run --copies 3 --configs default --blocks 1 --warmup 0 \
                --prepare 'test $SPECTAX_COPY != 1' -- true";
    sandbox.run(line).exits(1).says("`prepare`");
    sandbox.expect_nothing_left();
}

#[test]
fn all_is_a_copy_for_each_cpu_and_a_resumed_run_keeps_it() {
    let (sandbox, cpus) = (Sandbox::new(), std::thread::available_parallelism().unwrap().get());
    let line = "run pipe-stream:size=64 --configs default,seccomp --blocks 1 --format json";
    let report = sandbox.run(&format!("{line} --copies all -o run.jsonl")).exits(0).json();
    let comparison = row(&report, "comparisons", &[("metric", "throughput")]);
    assert_eq!(comparison["workload"], format!("pipe-stream:size=64,copies={cpus}"));
    assert!(comparison["main"] == true && value(&report, "throughput") > 0.0);
    assert_eq!(lines_of(&sandbox.path("run.jsonl"), "trial").len(), 2);
    sandbox.run(&format!("{line} --copies all --resume run.jsonl")).exits(0);
    sandbox
        .run("run --copies 4095 --resume run.jsonl")
        .exits(2)
        .says("was started with other options");
    sandbox.expect_nothing_left();
}

#[test]
fn each_copy_of_a_service_has_a_server_and_a_port_of_its_own() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "plan.toml",
        r#"copies = 3
        [[workload]]
        name = "served"
        start = 'echo $SPECTAX_PORT >$SPECTAX_SCRATCH/port; exec sleep 600'
        ready = 'test -s $SPECTAX_SCRATCH/port'
        run = 'cat $SPECTAX_SCRATCH/port >>ports; echo 5'
        metric = [{ name = "rate", regex = '(\d+)', unit = "op/s", better = "higher" }]"#,
    );
    let line = "run --plan plan.toml --configs default --blocks 1 --format json";
    assert_eq!(value(&sandbox.run(line).exits(0).json(), "rate"), 15.0);
    let ports = std::fs::read_to_string(sandbox.path("ports")).unwrap();
    assert_eq!(std::collections::BTreeSet::from_iter(ports.lines()).len(), 3);
    sandbox.expect_nothing_left();
}

#[test]
fn a_bad_number_of_copies_is_refused() {
    for count in ["0", "4097", "many", "''"] {
        Sandbox::new().run(&format!("run getppid --copies {count}")).exits(2).says("1 to 4096");
    }
    Sandbox::new().run("run getppid --copies 2 --pin 0").exits(2).says("--pin");
}
