//! One report on the result files of many machines.

use serde_json::{Value, json};

use crate::gate::result;
use crate::support::Sandbox;

/// Under `ssbd`, the job takes 10% longer. `node2` takes twice as long, under another governor.
fn fleet(machines: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    for number in 0..machines {
        let (wall, governor) = if number == 2 { (2.0, "powersave") } else { (1.0, "performance") };
        let state = json!({"cpu": {"name": "Test CPU"}, "governor": governor,
            "vulnerabilities": {"meltdown": "Not affected"}});
        let text = result(number, &[("job", "default", wall), ("job", "ssbd", wall * 1.1)])
            .replace(r#""state":null"#, &format!(r#""state":{state}"#))
            .replace(r#""ci""#, &format!(r#""node{number}""#));
        sandbox.write(&format!("{number:03}.jsonl"), text);
    }
    sandbox
}

#[test]
fn each_machine_has_a_row_and_an_odd_one_has_its_cause() {
    let sandbox = fleet(4);
    let report = sandbox.run("report . --format json").exits(0).json();
    let outliers = &report["fleets"][0]["outliers"];
    assert!(
        outliers["node2"].to_string().contains("governor: performance → powersave"),
        "{outliers}"
    );
    let csv = sandbox.run("report . --format csv").exits(0).stdout;
    let row = csv.lines().find(|row| row.starts_with("node2,job,wall,ssbd,2.2")).unwrap();
    assert!((row.split(',').nth(10).unwrap().parse::<f64>().unwrap() - 0.1).abs() < 0.001, "{row}");
    let gauges = sandbox.run("report . --format prometheus").exits(0).stdout;
    assert_eq!(gauges.matches(r#"host="node2"}"#).count(), 2 + 1 + 1, "{gauges}");
    let page = sandbox.run("report . --format html").exits(0).stdout;
    assert!(page.contains("4 machines, from the lowest") && page.contains(">node3</span>"));
}

#[test]
fn a_warning_names_its_machine_and_a_broken_file_is_left_out_unless_there_is_a_gate() {
    let sandbox = fleet(4);
    let text = std::fs::read_to_string(sandbox.path("001.jsonl")).unwrap();
    sandbox.write(
        "001.jsonl",
        text.replace(r#""block":0,"#, r#""block":0,"noise":{"total":1,"steal":0.5,"foreign":0},"#),
    );
    sandbox.write("003.jsonl", text.replace("node1", "node3").replace("verified", "unverified"));
    sandbox.write("broken.jsonl", &text[..40]);
    let warnings = sandbox.run("report . --format json").exits(0).json()["warnings"].to_string();
    for wanted in ["node1: The hypervisor", "node3: ssbd is unverified", "left out: ./broken.jsonl"]
    {
        assert!(warnings.contains(wanted), "no {wanted} in {warnings}");
    }
    sandbox.run("report . --fail-above 50%").exits(2).says("broken.jsonl");
}

#[test]
fn a_large_fleet_gives_the_figures_that_its_machines_give_in_a_small_one() {
    let figures = |machines| -> Vec<Value> {
        let report = fleet(machines).run("report . --format json").exits(0).json();
        assert_eq!(report["measurements"][0]["trials"], machines);
        let lists =
            ["measurements", "comparisons"].map(|list| report[list].as_array().unwrap().clone());
        lists.concat().iter().map(|row| row["by_machine"]["node1"].clone()).collect()
    };
    let few = figures(3);
    assert!(few.len() == 3 && !few.contains(&Value::Null));
    assert_eq!(few, figures(120));
}
