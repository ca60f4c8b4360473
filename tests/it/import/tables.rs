//! Columns and rows of a table that must never be taken for configurations.

use super::*;

fn configs(report: &Value) -> Vec<&str> {
    report["configs"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect()
}

#[test]
fn a_column_of_percentages_is_left_out_and_gives_the_scores_no_unit() {
    let report = of(text("faults/percent-column-a.md"), "");
    assert_eq!(configs(&report), ["Old kernel", "New kernel"]);
    assert_change(&report, &[("workload", "t:clients=4")], 0.05);
    assert_change(&report, &[("workload", "t:clients=64")], 0.1);
    assert!(report["measurements"].as_array().unwrap().iter().all(|row| row["unit"] == ""));
    assert!(warns(&report, "`Improvement`"));
}

#[test]
fn a_column_that_compares_two_others_is_left_out_whatever_its_name() {
    for name in ["Improvement", "Regression", "Gain", "Impact", "Penalty", "Zuwachs"] {
        for [get, set] in [
            ["5%", "12.5%"],
            ["+5.0", "+12.5"],
            ["5.0", "12.5"],
            ["-4.8", "-11.1"],
            ["1.05", "1.13"],
            ["1.05x", "1.13x"],
            ["0.95", "0.89"],
            ["0.05", "0.125"],
            ["3", "10"],
        ] {
            let table = format!("test,old,new,{name}\nget,60,63,{get}\nset,80,90,{set}\n");
            assert_eq!(configs(&of(&table, "")), ["old", "new"], "{table}");
        }
    }
    let with_total = "test,old,new,Gain\nget,60,63,5.0\nset,80,90,12.5\nTotal,140,153,17.5\n";
    assert_eq!(configs(&of(with_total, "")), ["old", "new"]);
    let against_first_row = of("kernel,nginx,Slowdown\nold,10,1.0\nnew,12,1.2\n", "");
    assert_change(&against_first_row, &[("baseline", "old"), ("config", "new")], 0.2);
}

#[test]
fn what_could_be_a_configuration_or_not_is_refused_with_the_flag_that_settles_it() {
    let coincidence = "a,b,c\n100,201,101\n";
    refused(coincidence, 1, "--columns");
    assert_eq!(configs(&of(coincidence, "--columns a,b,c")), ["a", "b", "c"]);

    let far_apart = "test,old,new,idle\nget,9000,9100,12\nset,8000,8300,7\n";
    refused(far_apart, 1, "--columns-are configs");
    assert_eq!(configs(&of(far_apart, "--columns old,new")), ["old", "new"]);
    assert_eq!(configs(&of(far_apart, "--columns-are configs")), ["old", "new", "idle"]);

    let sweep = "tasks,old,new\n4,10,11\n16,30,33\n";
    refused(sweep, 1, "rename it `size` or `threads`");
    assert_change(&of(sweep.replace("tasks", "threads"), ""), &[("workload", "t:threads=16")], 0.1);

    refused("config,value\nold,1200\nnew,1260\nGain,5%\n", 4, "both plain numbers and ones in `%`");
}

#[test]
fn measurements_that_are_percentages_are_still_read() {
    let report = of("test,old,new,Gain\nget,50%,60%,+20%\nset,40%,n/a,\n", "");
    assert_eq!(configs(&report), ["old", "new"]);
    assert_change(&report, &[("workload", "get")], 0.2);
    let metrics = of("config,time (s),cpu (%)\nold,2,50\nnew,3,75\n", "");
    assert_change(&metrics, &[("metric", "cpu")], 0.5);
}
