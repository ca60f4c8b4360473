//! Checks for anything that would disturb the measurements.

use std::time::Duration;

use super::super::system::System;
use crate::base::interrupt;
use crate::state::State;
use crate::target::check::{Check, Outcome, Topic, ok, warning};

/// The share of all CPU time above which other work affects the measurements.
const BUSY: f64 = 0.15;
/// Services that set CPU governors and sysctls some time after a boot. Some go on changing them.
const TUNERS: [&str; 4] =
    ["tuned.service", "power-profiles-daemon.service", "tlp.service", "auto-cpufreq.service"];
/// Units that install updates automatically. They catch up on missed runs soon after a boot.
const UPDATERS: [&str; 4] = [
    "apt-daily-upgrade.timer",
    "dnf-automatic.timer",
    "dnf-automatic-install.timer",
    "yum-cron.service",
];

pub fn checks(system: &System, state: &State) -> Vec<Check> {
    let list = ["systemctl", "list-units", "--plain", "--no-legend", "--state=active"];
    let listed =
        system.has_systemd().then(|| system.run(&[&list[..], &TUNERS, &UPDATERS].concat()));
    let listed = listed.and_then(Result::ok).unwrap_or_default();
    let active = |units: [&str; 4], effect: &str| {
        let units =
            Vec::from_iter(units.into_iter().filter(|unit| listed.contains(unit))).join(" ");
        let fix = format!("sudo systemctl disable --now {units}");
        (!units.is_empty()).then(|| warning(format!("{units} {effect}"), fix))
    };
    Topic::Noise.checks([
        ("load", load(system)),
        ("virtualization", virtualization(state)),
        ("governor", state.governor.as_deref().map(governor)),
        ("tuning", active(TUNERS, "may change the machine's settings in mid-run")),
        ("automatic-updates", active(UPDATERS, "may install updates in mid-run")),
        ("connection-tracking", connection_tracking(system)),
    ])
}

fn load(system: &System) -> Option<Outcome> {
    let before = system.kernel().cpu_times()?;
    interrupt::sleep(Duration::from_millis(300)).ok()?;
    let after = system.kernel().cpu_times()?;
    let share = 1.0 - (after.idle - before.idle) / (after.total - before.total);
    let detail = format!("other work takes {:.0}% of the CPU time", 100.0 * share.max(0.0));
    Some(if share > BUSY {
        warning(detail, "find that work with `top`, and stop it")
    } else {
        ok(detail)
    })
}

fn virtualization(state: &State) -> Option<Outcome> {
    let name = state.hypervisor.as_ref()?;
    Some(match state.is_emulated() {
        true => warning("the CPU is emulated, so timings show no real costs", "use a real CPU"),
        false => ok(format!("a guest of {name}: the host's own mitigations cannot be seen")),
    })
}

fn governor(name: &str) -> Outcome {
    match name {
        "performance" => ok(name),
        _ => warning(
            format!("`{name}` lets the clock speed follow the load"),
            "sudo cpupower frequency-set --governor performance",
        ),
    }
}

fn connection_tracking(system: &System) -> Option<Outcome> {
    let table = system.kernel().connection_table().filter(|table| !table.suits_a_flood())?;
    Some(warning(
        format!(
            "the firewall tracks {} connections at most, so `haproxy` has to pause between trials",
            table.most
        ),
        format!("sudo sysctl net.netfilter.nf_conntrack_max={}", table.ample()),
    ))
}
