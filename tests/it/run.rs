//! `spectax run` on this machine.

use std::os::unix::process::CommandExt;

use crate::support::{Ran, Sandbox, lines_of, repository, row};

#[test]
fn the_main_job_needs_no_root_and_accounts_for_every_switch() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.as_ordinary_user("run --blocks 2 --format json");
    let report = Ran::from(command.output().unwrap()).exits(0).json();
    for workload in ["placebo", "getppid", "pipe-stream", "pipe-pingpong"] {
        row(
            &report,
            "comparisons",
            &[("workload", workload), ("config", "seccomp"), ("source", "measured")],
        );
    }
    assert_eq!(report["configs"].as_array().unwrap()[0]["name"], "default");
    for config in &report["configs"].as_array().unwrap()[1..] {
        let list = if config["check"] == "refused" {
            ("skipped", "name")
        } else {
            ("comparisons", "config")
        };
        row(&report, list.0, &[(list.1, config["name"].as_str().unwrap())]);
    }
    let text = Ran::from(sandbox.as_ordinary_user("report").output().unwrap()).exits(0).stdout;
    assert!(text.contains("the filter's own cost"), "{text}");
    assert!(
        text.lines().all(|line| line.chars().count() <= 100 || line.contains("spectax")),
        "{text}"
    );
}

#[test]
fn a_command_really_gets_its_configuration() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "show",
        "echo n=${N:-1} filters=$(awk '/^Seccomp_filters/ { print $2 + 1 }' /proc/self/status)",
    );
    let report = sandbox
        .run(r"run --configs default,seccomp,big,wrapped,control --config big:env=N=3 --config 'wrapped:wrap=env N=5'
               --blocks 4 --metric 'n=n=(\d+)' --metric 'filters=filters=(\d+)' --format json -- sh show")
        .exits(0)
        .json();
    let value = |metric, config| {
        row(&report, "measurements", &[("metric", metric), ("config", config)])["value"]
            .as_f64()
            .unwrap()
    };
    assert_eq!(
        ["default", "big", "wrapped", "control"].map(|config| value("n", config)),
        [1.0, 3.0, 5.0, 1.0]
    );
    assert_eq!(value("filters", "seccomp"), value("filters", "default") + 1.0);
    assert_eq!(value("filters", "control"), value("filters", "default"), "a switch must not leak");
    let checks = report["configs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|config| config["check"].as_str().unwrap());
    assert_eq!(
        checks.collect::<Vec<_>>(),
        ["verified", "verified", "verified", "unverified", "same"]
    );
    let comparison = row(&report, "comparisons", &[("metric", "n"), ("config", "big")]);
    assert!(comparison["change"] == 2.0 && comparison["verdict"] == "higher", "{comparison}");
    assert!(
        report["measurements"][0]["metric"] == "wall" && report["measurements"][0]["trials"] == 4
    );
    assert!(value("page-faults", "default") > 10.0);
}

#[test]
fn cpu_time_leaves_out_waiting_and_gives_way_to_a_users_metric_of_its_name() {
    let value = |flags: &str, metric| {
        let line = format!(
            "run --configs default --blocks 1 --format json {flags} -- sh -c 'echo 77; sleep 0.5'"
        );
        let report = Sandbox::new().run(&line).json();
        row(&report, "measurements", &[("metric", metric)])["value"].as_f64().unwrap()
    };
    assert!((1e-6..0.5).contains(&value("", "cpu-time")));
    assert_eq!(value("--metric 'cpu-time=([0-9]+)'", "cpu-time"), 77.0);
}

#[test]
fn peak_memory_is_the_commands_own_whether_small_or_large() {
    for (command, trials, range) in
        [("true", 1, 2e5..3e6), ("dd if=/dev/zero bs=100M count=1", 2, 104e6..110e6)]
    {
        let report = Sandbox::new()
            .run(&format!("run --configs default --blocks 2 --format json -- {command}"))
            .exits(0)
            .json();
        let peak = row(&report, "measurements", &[("metric", "peak-memory")]);
        assert!(
            range.contains(&peak["value"].as_f64().unwrap()) && peak["trials"] == trials,
            "{peak}"
        );
    }
}

#[test]
fn a_prefix_that_drops_a_variable_is_a_mismatch() {
    let line = "run getppid --configs default,x --config x:env=A=1 --config 'x:wrap=env -u A' --blocks 2 --format json";
    let report = Sandbox::new().run(line).exits(1).says("variable A").json();
    assert_eq!(row(&report, "configs", &[("name", "x")])["check"], "mismatch");
    assert_eq!(report["comparisons"], serde_json::json!([]));
}

#[test]
fn a_prefix_that_talks_does_not_disturb_a_microbenchmark() {
    let line = r#"run getppid --config "x:wrap=sh -c 'printf hello; exec \"\$@\"' sh" --blocks 2 --format json"#;
    row(&Sandbox::new().run(line).exits(0).json(), "comparisons", &[("config", "x")]);
}

#[test]
fn a_seed_fixes_the_order_and_a_dry_run_shows_it_without_running() {
    let sandbox = Sandbox::new();
    let line = |more| {
        format!(
            "run {more} --config a:env=X=a --config b:env=X=b --blocks 12 -- sh -c 'echo $X >> order'"
        )
    };
    let planned = |seed| {
        sandbox.run(&line(format!("--dry-run --format json --seed {seed}"))).exits(0).json()["schedule"].clone()
    };
    let schedule = planned(5);
    assert_ne!(schedule, planned(6));
    assert!(sandbox.run(&line("--dry-run".into())).exits(0).stdout.contains("That takes about"));
    assert!(!sandbox.path("order").exists() && !sandbox.path("state").exists());
    sandbox.run(&line("--seed 5".into())).exits(0);
    let steps = schedule.as_array().unwrap().iter().flat_map(|block| block.as_array().unwrap());
    let order = std::fs::read_to_string(sandbox.path("order")).unwrap();
    let after_warm_up: Vec<&str> = order.lines().skip(2).collect();
    assert_eq!(
        after_warm_up,
        steps.map(|step| step["config"].as_str().unwrap()).collect::<Vec<_>>()
    );
}

#[test]
fn a_plan_file_says_the_same_as_flags() {
    let sandbox = Sandbox::new();
    let plan = "seed = 3\nblocks = 2\n[[workload]]\nname = 'pipe-stream'\nsize = [64, '1k']\n\
                [[config]]\nname = 'default'\n[[config]]\nname = 'x'\nseccomp = true\nenv = { N = 1 }\n";
    sandbox.write("plan.toml", plan);
    let flags =
        "pipe-stream:size=64,1k --config x:seccomp=on --config x:env=N=1 --seed 3 --blocks 2";
    let preview =
        |line: &str| sandbox.run(&format!("run {line} --dry-run --format json")).exits(0).json();
    assert_eq!(preview("--plan plan.toml"), preview(flags));
    let report = sandbox.run("run --plan plan.toml --format json").exits(0).json();
    assert_eq!(report["sweeps"][0]["steps"][1]["value"], 1024.0);
    sandbox.write("plan.toml", format!("baselines = ['default', 'x']\n{plan}"));
    assert_eq!(
        preview("--plan plan.toml --configs x,control")["plan"]["baselines"],
        serde_json::json!(["x"])
    );
}

#[test]
fn a_report_made_later_is_the_one_that_the_run_printed() {
    let sandbox = Sandbox::new();
    let mut command = sandbox
        .command("run getppid --configs default,seccomp --blocks 3 -o r.jsonl --format json");
    let first = Ran::from(command.env("PASSWORD", "hunter2").output().unwrap()).exits(0).json();
    assert_eq!(first, sandbox.run("report r.jsonl --format json").exits(0).json());
    assert_eq!(
        first["comparisons"],
        sandbox.run("report --format json").exits(0).json()["comparisons"]
    );
    assert!(!std::fs::read_to_string(sandbox.path("r.jsonl")).unwrap().contains("hunter2"));
    assert_eq!(lines_of(&sandbox.path("r.jsonl"), "trial").len(), 6);
}

#[test]
fn bad_usage_names_its_cause_and_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    sandbox.write("taken.jsonl", "mine");
    sandbox.write(
        "bad.toml",
        "[[workload]]\nname = 'getppid'\n\n[[config]]\nname = 'x'\nssdb = true\n",
    );
    for (line, cause) in [
        ("getpppid", "did you mean `getppid`"),
        ("--configs default,secomp", "did you mean `seccomp`"),
        ("--configs default,pti-on", "--on vm"),
        ("--configs default,control --baseline contrl", "did you mean `control`"),
        ("--accel tcg", "--on vm"),
        ("--on vm --kernel nowhere", "cannot read the kernel"),
        ("--budget 0s", "length of time"),
        ("--metric 'x=(' -- true", "metric `x`"),
        ("--plan bad.toml", "bad.toml:6: unknown configuration key `ssdb`: did you mean `ssbd`"),
        ("getppid --pin 9999", "cannot pin"),
        ("getppid -o taken.jsonl", "never overwritten"),
        ("--resume taken.jsonl", "not a spectax result file"),
    ] {
        sandbox.run(&format!("run {line}")).exits(2).says(cause);
    }
    assert_eq!(std::fs::read_to_string(sandbox.path("taken.jsonl")).unwrap(), "mine");
    let kept = std::fs::read_dir(sandbox.path("state/spectax"))
        .unwrap()
        .flatten()
        .filter(|entry| entry.path().is_file());
    assert_eq!(kept.count(), 0);
    sandbox.run("run placebo --configs default --blocks 1").exits(0);
    sandbox.run("run getppid --pin 9999").exits(2);
    assert!(sandbox.run("report").exits(0).stdout.contains("placebo"), "a false start is no run");
}

#[test]
fn escape_sequences_in_names_and_output_do_not_reach_the_terminal() {
    let ran = Sandbox::new()
        .run("run --config 'a\x1b[2J:env=A=1' -- sh -c 'printf \"\\033]0;x\" >&2; exit 1'")
        .exits(1);
    assert!(!(ran.stdout + &ran.stderr).contains('\x1b'));
}

#[test]
fn the_progress_bar_shows_the_time_left_on_a_terminal() {
    let sandbox = Sandbox::new();
    let line = format!(
        "'{}' run --configs default --blocks 6 -o r.jsonl -- sleep 0.1",
        crate::support::BINARY
    );
    let mut script = sandbox.program("script");
    script.args(["-qec", &line, "/dev/null"]).env("TERM", "xterm").process_group(0);
    assert!(Ran::from(script.output().unwrap()).exits(0).stdout.contains("s left"));
}

/// These two files must open for ever: add others beside them, and never change them.
#[test]
fn files_of_format_version_1_open_whole() {
    let sandbox = Sandbox::new();
    for name in ["result.jsonl", "plan.toml"] {
        sandbox
            .write(name, std::fs::read(repository("tests/fixtures/version-1").join(name)).unwrap());
    }
    let report = sandbox.run("report result.jsonl --format json").exits(0).json();
    let recorded = lines_of(&sandbox.path("result.jsonl"), "trial");
    let main = report["measurements"].as_array().unwrap().iter().filter(|row| row["main"] == true);
    assert_eq!(main.map(|row| row["trials"].as_u64().unwrap()).sum::<u64>(), recorded.len() as u64);
    assert_eq!(
        row(&report, "comparisons", &[("metric", "size"), ("config", "big")])["change"],
        2.0
    );
    assert_eq!(row(&report, "configs", &[("name", "missing")])["check"], "refused");
    let preview =
        |source| sandbox.run(&format!("run {source} --dry-run --format json")).exits(0).json();
    let (planned, resumed) = (preview("--plan plan.toml"), preview("--resume result.jsonl"));
    assert!(["workloads", "configs", "schedule"].iter().all(|key| planned[key] == resumed[key]));
}

#[test]
fn compare_lines_up_a_workload_whose_parameters_changed_and_says_so() {
    let sandbox = Sandbox::new();
    for (file, size) in [("a", 64), ("b", 128)] {
        let line = format!(
            r"run pipe-stream:size={size} --configs default --blocks 2 -o {file} --metric 'n=\d+' -- echo {size}"
        );
        sandbox.run(&line).exits(0);
    }
    let report = sandbox.run("compare a b --format json").exits(0).json();
    assert_eq!(
        row(&report, "comparisons", &[("workload", "command"), ("metric", "n")])["change"],
        1.0
    );
    row(&report, "comparisons", &[("workload", "pipe-stream")]);
    assert_eq!(
        row(&report["states"][0], "rows", &[("item", "pipe-stream: parameters")])["differs"],
        true
    );
}

#[test]
fn a_precision_ends_the_run_or_the_report_says_that_it_did_not() {
    let sandbox = Sandbox::new();
    let metric = r"--configs default,control --metric 'n=(\d+)' --better lower";
    let steady = format!("run {metric} --precision 1% -o r.jsonl -- echo n=7");
    assert!(!sandbox.run(&steady).exits(0).stdout.contains("Not known"));
    assert_eq!(lines_of(&sandbox.path("r.jsonl"), "trial").len(), 20);
    sandbox
        .run("run --resume r.jsonl --precision 2%")
        .exits(2)
        .says("was started with other options");

    sandbox.write("plan.toml", "precision = '0.1%'\nblocks = 12\n[[config]]\nname = 'default'");
    let noisy = format!("run --plan plan.toml {metric} -- shuf -n 1 -i 1-9999");
    let ran = sandbox.run(&noisy).exits(0).says("±0.1% will take about");
    assert!(ran.stdout.contains("Not known to ±0.1%"), "{}", ran.stdout);
    sandbox.run("run --precision 0.01").exits(2).says("try 1%");
    sandbox.run("run getppid --configs default --precision 1%").exits(2).says("two configurations");
}

#[test]
fn the_commands_that_compare_suggests_take_the_runs_that_it_asks_for() {
    let sandbox = Sandbox::new();
    let line = r"--configs default --blocks 2 --metric 'n=n=(\d+)' --better lower -- echo n=7";
    sandbox.run(&format!("run -o old.jsonl {line}")).exits(0);
    sandbox.run(&format!("run --runs 1 -o new {line}")).exits(0);
    let report = sandbox.run("compare old.jsonl new --format json").exits(0).json();
    assert!(report["warnings"].to_string().contains("6 runs a side"), "{}", report["warnings"]);
    for next in report["next"].as_array().unwrap() {
        sandbox.run(next["command"].as_str().unwrap().strip_prefix("spectax ").unwrap()).exits(0);
    }
    let report = sandbox.run("compare old new --format json").exits(0).json();
    for side in ["old", "new"] {
        assert_eq!(row(&report, "measurements", &[("config", side)])["trials"], 12);
    }
    sandbox.run("run --runs 2").exits(2).says("--output");
    sandbox.run("run --runs 2 -o r.jsonl").exits(2).says("folder");
}
