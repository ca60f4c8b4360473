//! Regressions that `--fail-above` must stop, and what the text shows first.

use serde_json::{Value, json};

use crate::support::{Sandbox, row};

/// A result file of commands. Each row is a workload, a configuration and its wall time, where
/// zero is a failure. `seed` varies the noise, so that two files are not copies.
pub fn result(seed: usize, rows: &[(&str, &str, f64)]) -> String {
    let (mut workloads, mut configs, mut lines) = (Vec::new(), Vec::new(), Vec::new());
    lines.push(json!({"machine": {"name": "ci", "source": "measured", "state": null}}));
    for (index, &(workload, config, wall)) in rows.iter().enumerate() {
        let spec = json!({"name": workload, "kind": "command", "argv": [workload], "metrics": []});
        workloads.extend((!workloads.contains(&spec)).then_some(spec));
        if !configs.contains(&json!({"name": config})) {
            configs.push(json!({"name": config}));
            lines.push(json!({"check": {"name": config, "check": "verified"}}));
        }
        if wall == 0.0 {
            let reason = "it exited with status 1";
            lines.push(json!({"drop": {"workload": workload, "config": config, "failed": true, "reason": reason}}));
            continue;
        }
        for block in 0..8 {
            let value = wall * (1.0 + 1e-4 * ((block * (index + 1)) % 5 + seed) as f64);
            let metrics =
                json!([{"name": "wall", "unit": "s", "better": "lower", "samples": [value]}]);
            lines.push(json!({"trial": {"workload": workload, "config": config, "machine": 0,
                "block": block, "metrics": metrics}}));
        }
    }
    let header = json!({"format": "spectax-result", "version": 1, "spectax": "0.1.0",
        "started": "2018-01-03T12:00:00Z", "command": ["run"],
        "plan": {"workloads": workloads, "configs": configs}});
    let end = json!({"end": {"complete": true}});
    [header].iter().chain(&lines).chain([&end]).map(|line| format!("{line}\n")).collect()
}

fn before_and_after(old: &[(&str, &str, f64)], new: &[(&str, &str, f64)]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("old.jsonl", result(0, old));
    sandbox.write("new.jsonl", result(1, new));
    sandbox
}

#[test]
fn the_users_own_metric_leads_and_is_gated() {
    let sandbox = Sandbox::new();
    let line = "run --config a:env=N=1000 --config b:env=N=150 --configs a,b --blocks 3 -o r.jsonl \
                --metric 'eps=eps: (\\d+)' --better higher --fail-above 5% --format json \
                -- sh -c 'echo eps: $N'";
    let report = sandbox.run(line).exits(3).json();
    assert!(report["summary"][0].to_string().contains("eps -85.0%"), "{}", report["summary"]);
    assert_eq!(report["comparisons"][0]["metric"], "wall", "the order stays");
    assert_eq!(row(&report, "comparisons", &[("metric", "eps")])["main"], true);

    let other = "report r.jsonl --better higher --main page-faults --fail-above 50% --format json";
    assert!(sandbox.run(other).exits(0).json()["summary"][0].to_string().contains("page-faults"));
    sandbox.run("report r.jsonl --main epz").exits(2).says("eps");
}

#[test]
fn a_wall_time_that_the_command_fixes_is_pointed_out() {
    for (seconds, expected) in [("1", true), ("5", false)] {
        let sandbox = Sandbox::new();
        let file = result(0, &[("bench", "a", 1.01), ("bench", "b", 1.01)]);
        sandbox.write(
            "r.jsonl",
            file.replace(r#"["bench"]"#, &format!(r#"["bench","--time={seconds}"]"#)),
        );
        let report = sandbox.run("report r.jsonl --format json").exits(0).json();
        assert_eq!(report["warnings"].to_string().contains("fixed by the command"), expected);
    }
}

#[test]
fn a_workload_that_failed_or_is_missing_on_the_new_side_fails_it() {
    let both = [("x", "default", 1.0), ("y", "default", 1.0)];
    let failed = [("x", "default", 1.0), ("y", "default", 0.0)];
    let gate = "compare old.jsonl new.jsonl --fail-above 20%";
    before_and_after(&both, &both).run(gate).exits(0).says("passed");
    before_and_after(&both, &failed).run(gate).exits(1).says("failed in new.jsonl");
    before_and_after(&both, &both[..1]).run(gate).exits(1).says("new has no wall for y");
    before_and_after(&failed, &both).run(gate).exits(0);

    let inside = [("x", "a", 1.0), ("x", "b", 1.0), ("y", "a", 1.0), ("y", "b", 0.0)];
    before_and_after(&inside, &[]).run("report old.jsonl --fail-above 20%").exits(1);
}

#[test]
fn a_mitigation_that_became_three_times_dearer_fails_it_in_every_format() {
    let sandbox = before_and_after(
        &[("x", "default", 1.0), ("x", "ssbd", 1.1)],
        &[("x", "default", 1.0), ("x", "ssbd", 1.3)],
    );
    let run = |format| {
        sandbox
            .run(&format!("compare old.jsonl new.jsonl --fail-above 5% --format {format}"))
            .exits(3)
    };
    let report = run("json").json();
    let near = |value: &Value, truth: f64| (value.as_f64().unwrap() - truth).abs() < 0.001;
    assert!(near(&row(&report, "comparisons", &[("workload", "x")])["change"], 0.0));
    assert!(near(
        &row(&report, "comparisons", &[("workload", "x under ssbd")])["change"],
        0.2 / 1.1
    ));
    let cost = row(&report, "costs", &[("of", "ssbd"), ("over", "default"), ("verdict", "slower")]);
    assert!(near(&cost["before"], 0.1) && near(&cost["after"], 0.3));
    for (format, gate, cost) in [
        ("text", "The gate at 5% failed.", "+10.0%  +30.0%"),
        ("markdown", "**The gate at 5% failed.**", "| +10.0% | +30.0% |"),
        ("html", "The gate at 5% failed.", "data-title=\"After\">+30.0%"),
        ("csv", ",0.05,failed\n", "cost of ssbd over default"),
        ("gobench", "# The gate at 5% failed.", "x_under_ssbd"),
        (
            "prometheus",
            "spectax_gate_limit_ratio{result=\"failed\"} 0.05",
            "spectax_cost_change_ratio{",
        ),
    ] {
        let text = run(format).stdout;
        assert!(text.contains(gate) && text.contains(cost), "{text}");
    }
}

#[test]
fn twenty_steady_baselines_convict_a_run_that_one_could_not() {
    let sandbox = before_and_after(&[("x", "default", 1.0)], &[("x", "default", 1.07)]);
    let alone = "compare old.jsonl new.jsonl --fail-above 5%";
    sandbox.run(alone).exits(0).says("could not tell");
    sandbox.run(&format!("{alone} --fail-on-inconclusive")).exits(3);
    sandbox.run("compare old.jsonl new.jsonl --fail-on-inconclusive").exits(2).says("--fail-above");

    std::fs::create_dir(sandbox.path("main")).unwrap();
    for day in 0..20 {
        let wall = 0.99 + 0.001 * (day * 7 % 20) as f64;
        sandbox.write(&format!("main/{day}.jsonl"), result(0, &[("x", "default", wall)]));
    }
    sandbox.run("compare main new.jsonl --fail-above 5%").exits(3);
    sandbox.run("compare main old.jsonl --fail-above 5% --fail-on-inconclusive").exits(0);
}

#[test]
fn the_text_folds_rows_that_found_nothing() {
    let names = ["w1", "w2", "w3", "w4", "w5", "w6", "w7"];
    let slower = |name| if name == "w3" { 1.5 } else { 1.0 };
    let rows = names.map(|name| [(name, "default", 1.0), (name, "b", slower(name))]).concat();
    let sandbox = before_and_after(&rows, &[]);
    let text = sandbox.run("report old.jsonl").exits(0).stdout;
    assert!(text.starts_with("Against default, b is slower in 1 of 7 workloads (w3"), "{text}");
    assert!(text.contains("w3        wall") && !text.contains("w4"), "{text}");
    assert!(text.contains("6 negligible"), "{text}");
    let all = sandbox.run("report old.jsonl --all").exits(0).stdout;
    assert!(names.iter().all(|name| all.contains(&format!("{name}        wall"))), "{all}");
}
