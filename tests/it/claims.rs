//! Files on which a report once said something false, and variations of them.

use serde_json::{Value, json};

use crate::support::{Sandbox, repository, row};

const FORMATS: [&str; 7] = ["text", "json", "html", "markdown", "csv", "gobench", "prometheus"];

/// The fixture `name` as r.jsonl, after `edit` has had each of its lines.
fn variation(name: &str, mut edit: impl FnMut(&mut Value)) -> Sandbox {
    let path = repository(&format!("tests/fixtures/faults/{name}-a.jsonl"));
    let line = |line| {
        let mut line: Value = serde_json::from_str(line).unwrap();
        edit(&mut line);
        format!("{line}\n")
    };
    let sandbox = Sandbox::new();
    sandbox.write(
        "r.jsonl",
        std::fs::read_to_string(path).unwrap().lines().map(line).collect::<String>(),
    );
    sandbox
}

fn json(sandbox: &Sandbox) -> Value {
    sandbox.run("report r.jsonl --format json").exits(0).json()
}

fn warns(report: &Value, text: &str) -> bool {
    report["warnings"].to_string().contains(text)
}

#[test]
fn stalls_on_one_side_decide_the_verdict_and_the_gate() {
    let sandbox = variation("stalls", |_| {});
    let report = json(&sandbox);
    let found = row(&report, "comparisons", &[("verdict", "slower"), ("stalls", "confirmed")]);
    let number = |pointer| found.pointer(pointer).unwrap().as_f64().unwrap();
    assert!(number("/change").abs() < 0.002 && (number("/mean_change") - 0.86).abs() < 0.01);
    assert!(0.05 < number("/mean_interval/0") && 0.86 < number("/mean_interval/1"));
    assert!(warns(&report, "rare stalls") && report["summary"][0].to_string().contains("+85."));
    for format in FORMATS {
        let ran =
            sandbox.run(&format!("report r.jsonl --fail-above 5% --format {format}")).exits(3);
        assert!(ran.stdout.contains("rare stalls"), "{}", ran.stdout);
    }
}

#[test]
fn the_same_stalls_on_both_sides_are_noise() {
    let sandbox = variation("stalls", |line| {
        let Some(trial) = line.get_mut("trial") else { return };
        if trial["config"] == "default" && trial["block"].as_u64().unwrap() % 7 == 5 {
            trial["metrics"][0]["samples"][0] = json!(0.07);
        }
    });
    let report = sandbox.run("report r.jsonl --fail-above 5% --format json").exits(0).json();
    let found = row(&report, "comparisons", &[("verdict", "negligible")]);
    assert!(found["stalls"].is_null() && report["gate"]["result"] == "passed");
}

#[test]
fn a_second_change_stands_beside_the_figure_in_every_format() {
    let sandbox = variation("second-change", |_| {});
    let report = json(&sandbox);
    assert!(warns(&report, "SMT: off → on") && report["summary"][0].to_string().contains("SMT"));
    for format in FORMATS {
        let text = sandbox.run(&format!("report r.jsonl --format {format}")).exits(0).stdout;
        assert!(text.contains("also changed: ") && text.contains("SMT: off → on"), "{text}");
    }
}

#[test]
fn any_second_change_is_named_and_the_subject_of_a_run_is_not() {
    for (pointer, value, named) in [
        ("/governor", json!("powersave"), "governor"),
        ("/cpu/microcode", json!("0x2"), "microcode"),
        ("/kernel", json!("7.4.0"), "kernel"),
    ] {
        let sandbox = variation("second-change", |line| {
            let Some(state) = line.pointer_mut("/machine/state") else { return };
            state["governor"] = json!("performance");
            if state["smt_active"] == true {
                *state.pointer_mut(pointer).unwrap() = value.clone();
            }
        });
        let report = json(&sandbox);
        assert!(warns(&report, named), "{}", report["warnings"]);
        assert!(report["comparisons"][0]["also_changed"].to_string().contains(named));
    }
    let only_smt = variation("second-change", |line| {
        if let Some(params) = line.pointer_mut("/plan/configs/1/setting/boot/params") {
            *params = json!([]);
        }
    });
    assert_eq!(json(&only_smt)["comparisons"][0]["also_changed"], json!([]));
}

#[test]
fn a_total_names_what_is_still_on_whether_known_or_not() {
    let sandbox = variation("unknown-mitigation", |_| {});
    let report = json(&sandbox);
    assert!(warns(&report, "new_sampling") && warns(&report, "not explained"));
    assert!(report["totals"][0]["still_on"].to_string().contains("Flush on return"));
    assert!(!report["summary"].to_string().contains("All together"));

    let known = variation("unknown-mitigation", |line| {
        if let Some(files) = line.pointer_mut("/machine/state/vulnerabilities") {
            (files["meltdown"], files["new_sampling"]) =
                ("Mitigation: PTI".into(), "Not affected".into());
        }
    });
    let report = json(&known);
    assert!(
        warns(&report, "meltdown") && !warns(&report, "new_sampling"),
        "{}",
        report["warnings"]
    );
}

#[test]
fn a_row_is_labelled_with_all_of_its_mechanisms() {
    let sandbox = variation("unknown-mitigation", |line| {
        let Some(files) = line.pointer_mut("/machine/state/vulnerabilities") else { return };
        if files["tsa"] == "Vulnerable" {
            files["spectre_v2"] = json!("Vulnerable; IBPB: disabled; STIBP: disabled");
        }
    });
    let name = json(&sandbox)["breakdown"][0]["name"].as_str().unwrap().to_owned();
    let text = sandbox.run("report r.jsonl").exits(0).stdout;
    assert!(name.matches('+').count() >= 2 && text.contains(&name), "{text}");
}

#[test]
fn redaction_hides_environment_values_and_leaves_other_words_whole() {
    let sandbox = Sandbox::new();
    let configs = "--configs default --config 'tsa-vm-only:env=PGPASSWORD=open sesame' \
                   --config tsa-vm-only:env=level=q7";
    let command =
        r#"env "key=it's mine" sh -c 'REDIS_PW=hunter2 true tsa=vm' --password swordfish"#;
    sandbox.run(&format!("run {configs} --blocks 2 -o r.jsonl -- {command}")).exits(0);
    let result = std::fs::read_to_string(sandbox.path("r.jsonl")).unwrap();
    let hostname = regex::Regex::new(r#""(hostname|name)":"[^"]*","(arch|source)""#).unwrap();
    sandbox.write("r.jsonl", &*hostname.replace_all(&result, r#""$1":"vm","$2""#));

    let secrets = ["open ", "sesame", "q7", "s mine", "hunter2", "swordfish"];
    let open = sandbox.run("report r.jsonl --format json").exits(0).stdout;
    // The others are evident credentials, which are masked even without --redact.
    assert_eq!(Vec::from_iter(secrets.iter().filter(|it| open.contains(*it))), [&"q7", &"s mine"]);
    for format in FORMATS {
        let text =
            sandbox.run(&format!("report r.jsonl --redact --format {format}")).exits(0).stdout;
        assert!(secrets.iter().all(|secret| !text.contains(secret)), "{text}");
        assert!(text.contains("tsa-vm-only"), "{text}");
    }
    let hidden = sandbox.run("report r.jsonl --redact --format json").exits(0).json();
    assert!(hidden["method"]["command"].to_string().contains("true tsa=vm"), "{hidden}");
    assert_eq!(hidden["comparisons"][0]["machine"], "host#1");
}
