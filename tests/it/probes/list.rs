use crate::support::{Sandbox, row};

#[test]
fn the_markdown_reference_has_a_row_for_each_workload_and_parameter() {
    let page = Sandbox::new().run("list --format markdown").exits(0).stdout;
    assert!(
        page.contains(
            "
| `getppid` | The cheapest system call"
        ),
        "{page}"
    );
    assert!(
        page.contains(
            "
| `pipe-stream` | `size=512` |"
        ),
        "{page}"
    );
}

#[test]
fn everything_is_listed_within_100_columns() {
    let sandbox = Sandbox::new();
    let (text, json) =
        (sandbox.run("list").exits(0).stdout, sandbox.run("list --format json").json());
    let mut names = Vec::new();
    for list in ["workloads", "suites", "configs"] {
        names.extend(json[list].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()));
    }
    for name in &names {
        assert!(text.contains(&format!("  {name}  ")), "no line for {name}:\n{text}");
    }
    let details = sandbox.run(&format!("list {}", names.join(" "))).exits(0).stdout;
    assert_eq!(text.lines().chain(details.lines()).find(|line| line.chars().count() > 100), None);
    assert_eq!(row(&json, "workloads", &[("name", "getppid")])["moved_by"][0], "pti");
    assert_eq!(row(&json, "configs", &[("name", "pti-on")])["settings"]["boot"], "pti=on");
}

#[test]
fn an_application_is_moved_by_what_slows_user_code_too() {
    let json = Sandbox::new().run("list --format json").exits(0).json();
    let last = |name| {
        let ids = row(&json, "workloads", &[("name", name)])["moved_by"].as_array().unwrap();
        ids[ids.len() - 2..].to_vec()
    };
    for name in ["pgbench", "haproxy", "build", "unpack", "cpu"] {
        assert_eq!(last(name), ["ssbd", "stibp"], "{name}");
    }
    assert_eq!(last("pipe-stream"), ["rsb-fill", "ibpb"]);
    assert_eq!(last("getppid"), ["its-thunk", "ibpb-entry"]);
}

#[test]
fn a_name_gives_its_parameters_and_a_slip_gets_the_nearest() {
    let sandbox = Sandbox::new();
    let text = sandbox.run("list pipe-stream").exits(0).stdout;
    assert!(text.contains("size=512") && text.contains("cpus=same") && !text.contains("getppid"));
    sandbox.run("list getpppid").exits(2).says("did you mean `getppid`");
}

#[test]
fn a_package_gets_man_pages_and_completions_for_the_public_verbs() {
    let sandbox = Sandbox::new();
    sandbox.run("__manual share").exits(0);
    let read = |path| std::fs::read_to_string(sandbox.path("share").join(path)).unwrap();
    assert!(read("man/man1/spectax.1").contains("spectax\\-status"));
    for path in [
        "man/man1/spectax-run.1",
        "bash-completion/completions/spectax",
        "zsh/vendor-completions/_spectax",
        "fish/vendor_completions.d/spectax.fish",
    ] {
        assert!(read(path).contains("budget"), "{path}");
    }
}

#[test]
fn every_mitigation_has_a_command_that_plans_or_a_reason_and_the_manual_is_current() {
    let sandbox = Sandbox::new();
    let all = sandbox.run("list mitigations --format json").exits(0).json();
    let mut commands = std::collections::BTreeSet::new();
    for row in all["mitigations"].as_array().unwrap() {
        assert_ne!(row["run"].is_string(), row["why_not"].is_string(), "give it one: {row}");
        commands.extend(row["run"].as_str());
    }
    for arguments in commands {
        sandbox.run(&format!("run getppid --dry-run {arguments}")).exits(0);
    }
    let page = sandbox.run("list mitigations --format markdown").exits(0).stdout;
    let is_current = page == include_str!("../../../docs/reference/mitigations.md");
    assert!(
        is_current,
        "run: spectax list mitigations --format markdown >docs/reference/mitigations.md"
    );
}
