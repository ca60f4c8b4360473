//! Checks what this machine can measure.

use crate::launch::{Launcher, ProcessSwitch, Switches};
use crate::state::State;
use crate::state::catalog::switch;
use crate::target::check::{Check, Outcome, Topic, ok, warning};
use crate::workload::app::{pgbench, program};

pub fn checks(state: &State) -> Vec<Check> {
    let outcomes = [
        ("mitigations", Some(mitigations(state))),
        ("process-switches", Some(process_switches())),
        ("run-time-switches", run_time_switches(state)),
        ("applications", Some(applications())),
    ];
    Topic::Measuring.checks(outcomes)
}

fn mitigations(state: &State) -> Outcome {
    match (state.vulnerabilities.is_empty(), state.active().join(", ")) {
        (true, _) if state.is_macos() => ok("macOS does not report them"),
        (true, _) => warning(
            "the kernel does not report its mitigations, so no configuration can be verified",
            "use Linux 4.15 or later, with /sys mounted",
        ),
        (_, active) if active.is_empty() => ok("none is active"),
        (_, active) => ok(active),
    }
}

fn process_switches() -> Outcome {
    let (mut offered, mut refused) = (Vec::new(), Vec::new());
    for key in ProcessSwitch::of_this_system().map(|switch| switch.key) {
        let launcher = Launcher { switches: Switches::of(key, true), ..Launcher::default() };
        if launcher.try_switches().is_ok() { &mut offered } else { &mut refused }.push(key);
    }
    let [offered, refused] = [offered, refused].map(|keys| keys.join(", "));
    match (offered.is_empty(), refused.is_empty()) {
        (true, _) => warning("the kernel offers none", "`spectax status` says why"),
        (_, true) => ok(offered),
        _ => ok(format!("{offered} (not {refused}: `spectax status` says why)")),
    }
}

fn run_time_switches(state: &State) -> Option<Outcome> {
    let free =
        state.switches.iter().filter(|(key, now)| switch(key).is_some_and(|s| !s.is_stuck(now)));
    let keys: Vec<&str> = free.map(|(key, _)| key.as_str()).collect();
    (!keys.is_empty()).then(|| ok(format!("{}, as root", keys.join(", "))))
}

fn applications() -> Outcome {
    let has = |name| program(name, name).is_ok();
    let needs = [
        ("pgbench", "postgresql", pgbench::is_installed()),
        ("haproxy", "haproxy wrk", has("haproxy") && has("wrk")),
        ("build", "gcc make", has("cc") && has("make")),
    ];
    let missing = needs.iter().filter(|need| !need.2).map(|need| (need.0, need.1));
    let (workloads, packages): (Vec<_>, Vec<_>) = missing.unzip();
    if workloads.is_empty() {
        return ok("pgbench, haproxy and build have their programs");
    }
    warning(
        format!("programs are missing for {}", workloads.join(", ")),
        crate::target::check::install(&packages.join(" ")),
    )
}
