//! What `spectax estimate` says can be done, and whether a reboot bears its figures out.

use serde_json::Value;

use crate::support::{Sandbox, kernel, repository, row};

const UNBUFFERED: &str = "dd if=/dev/zero of=copy bs=16 count=100000 status=none";
const BUFFERED: &str = "dd if=/dev/zero of=copy bs=4000 count=400 status=none";

fn figure(range: &Value, end: &str) -> f64 {
    range[end].as_f64().unwrap_or_else(|| panic!("no {end} in {range:#}"))
}

#[test]
fn the_estimate_inside_a_guest_holds_what_rebooting_it_measures() {
    let sandbox = Sandbox::new();
    let guest = format!("--on vm --accel tcg --cpu Skylake-Server --kernel {}", kernel("6.12"));
    let run =
        |what: &str| sandbox.run(&format!("run {guest} --format json {what}")).exits(0).json();
    let reboots = run("getppid --configs default,off --blocks 2");
    let truth = -figure(row(&reboots, "comparisons", &[("config", "off")]), "change");

    let metric = |end| {
        let series = format!(r#"_estimate_ratio.example="an empty system call".*end="{end}"."#);
        format!(r"--metric '{end}={series} (\S+)'")
    };
    let metrics = ["low", "best", "high"].map(metric).join(" ");
    let program = env!("CARGO_BIN_EXE_spectax");
    let inside = run(&format!(
        "--configs default --blocks 1 --warmup 0 {metrics} -- {program} estimate --format prometheus"
    ));
    let [low, best, high] = ["low", "best", "high"]
        .map(|end| figure(row(&inside, "measurements", &[("metric", end)]), "value"));
    assert!(low <= truth && truth <= high, "{truth} is not in {low} to {high}");
    assert!((best / truth - 1.0).abs() < 0.2, "{best} is far from {truth}");
}

#[test]
fn buffering_is_advised_and_two_profiles_show_what_it_saved() {
    let sandbox = Sandbox::new();
    // A CPU's name gives every build machine the same mitigations to price.
    let line = format!("estimate --cpu Skylake --format json -o before -- {UNBUFFERED}");
    let found = sandbox.run(&line).exits(0).json();
    if found["counts"]["syscalls"].is_null() {
        assert!(std::env::var_os("CI").is_none(), "CI must run this test as root");
        return;
    }
    let write = row(&found, "calls", &[("name", "write"), ("descriptor", "file")]);
    assert_eq!(write["bytes"], 16);
    let advice = found["advice"][0]["action"].as_str().unwrap();
    assert!(advice.starts_with("Buffer the") && advice.contains("16 bytes"), "{found:#}");

    sandbox.run(&format!("estimate -o after -- {BUFFERED}")).exits(0);
    let change = sandbox.run("compare before after --format json").exits(0).json();
    let write = row(&change, "calls", &[("name", "write"), ("descriptor", "file")]);
    assert!(
        figure(&write["before"], "count") > 50.0 * figure(&write["after"], "count"),
        "{change:#}"
    );
    assert_eq!(change["per"], "run");
    sandbox.run("compare before after --fail-above 5%").exits(2).says("estimates");
    sandbox.run("report before").exits(2).says("estimate --profile");
}

#[test]
fn configurations_and_machines_are_priced_with_no_reboot() {
    let sandbox = Sandbox::new();
    let profile = repository("tests/fixtures/version-1/dd.profile");
    let ask = |more: &str| sandbox.run(&format!("estimate --profile {} {more}", profile.display()));
    let json = |more: &str| ask(&format!("--format json {more}")).exits(0).json();

    let found = json("--cpu skylake --configs off,pti-off --config same:boot=mds=off");
    let saving = |name| figure(&row(&found, "what_if", &[("config", name)])["saving"], "best");
    assert!((saving("off") - figure(&found["total"], "best")).abs() < 1e-9);
    assert!(0.0 < saving("pti-off") && saving("pti-off") < saving("off"));
    // TAA keeps the buffers being cleared.
    assert_eq!(saving("same"), 0.0);

    let found = json("--cpu Skylake --cpu 'Sapphire Rapids' --cpu graviton3");
    assert_eq!(found["machines"][2]["name"], "Skylake", "{found:#}");

    let dump = repository("tests/fixtures/boots/6.12_skylake-server_default.txt");
    let found = json(&format!("--from {} --empty-call '0.9 usecs/op'", dump.display()));
    assert!((figure(&found["empty_call"], "seconds") - 0.9e-6).abs() < 1e-12);
    row(&found, "estimates", &[("mechanism", "unattributed"), ("costs", "kernel")]);

    ask("--cpu Skylaek").exits(2).says("Skylake");
    ask("--configs of").exits(2).says("off");
    ask("--empty-call 155ns").exits(2).says("--from");
}
