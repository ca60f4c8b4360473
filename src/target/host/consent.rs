//! Shows what an experiment will do to a machine, and asks the user to agree.

use std::io::{IsTerminal, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::agent::{Lease, Preflight, UNIT};
use crate::base::error::usage;
use crate::base::interrupt;
use crate::base::text::{counted, paragraph};
use crate::base::units::rough_duration;
use crate::plan::{Config, MachineConfig, Stop};
use crate::state::{State, overrides, protection_lost};
use crate::target::PendingRun;

pub fn summary(
    name: &str,
    pending: &PendingRun,
    lease: &Lease,
    preflight: &Preflight,
    state: &State,
) -> String {
    let point = |text: &str| paragraph(text, "  - ", "    ");
    let length = rough_duration(pending.length.as_secs_f64());
    let mut text = paragraph(&format!("This run changes {name}, for about {length}:"), "", "");
    if let Some(method) = &preflight.method {
        let reboots = match (pending.plan.stop, counted(pending.sessions + 1, "reboot")) {
            (Stop::Blocks(_), reboots) => format!("Up to {reboots}"),
            (_, reboots) => format!("About {reboots} (more if they are quick)"),
        };
        text +=
            &point(&format!("{reboots}, the last into the default entry, which is not changed."));
        text += &point(&format!("Each of the others is a one-shot boot by {method}."));
    }
    let configs = pending.plan.configs.iter().zip(&preflight.refusals);
    let configs: Vec<&Config> = configs.filter(|row| row.1.is_none()).map(|row| row.0).collect();
    let when = if lease.remote {
        format!(
            "{} after losing this controller",
            rough_duration(lease.restore_after.as_secs_f64())
        )
    } else {
        "if the run dies".into()
    };
    text += &point(&format!("Workloads run as root. {UNIT} restores the machine {when}."));
    text.extend(host_at_risk(state).as_deref().map(point));
    text.extend(preflight.warnings.iter().map(|check| point(&format!("Warning: {check}"))));
    for config in configs {
        let changes = changes(&config.machine);
        if changes.is_empty() {
            continue;
        }
        text += &format!("\n{}", paragraph(&format!("{}: {changes}", config.name), "  ", "    "));
        let dropped = dropped(&config.machine, &preflight.inherited);
        if !dropped.is_empty() {
            let line = format!("In place of the machine's own {}", dropped.join(" "));
            text += &paragraph(&line, "    ", "      ");
        }
        let lost = lost(&config.machine, &preflight.inherited, state);
        if lost.is_empty() {
            text += "    This is not known to remove any protection that the machine has now.\n";
        }
        for loss in lost {
            text += &paragraph(&format!("Unprotected meanwhile: {loss}"), "    ", "      ");
        }
    }
    text
}

/// A warning for a run in a container, which takes the journal and the watchdog with it when it
/// ends.
fn host_at_risk(state: &State) -> Option<String> {
    state.container.as_ref().map(|kind| {
        format!(
            "WARNING: this is a container ({kind}), and the switches are its host's. If the \
             container is killed, nothing restores them: it is safer to run on the host."
        )
    })
}

fn changes(machine: &MachineConfig) -> String {
    let kernel = machine.boot.kernel.iter().map(|kernel| format!("kernel {kernel}"));
    let switches = machine.switches.iter().map(|(key, value)| format!("{key}={value}"));
    kernel.chain(machine.boot.params.iter().cloned()).chain(switches).collect::<Vec<_>>().join(" ")
}

fn dropped(machine: &MachineConfig, inherited: &[String]) -> Vec<String> {
    let params = &machine.boot.params;
    inherited
        .iter()
        .filter(|own| overrides(params, own) && !params.contains(own))
        .cloned()
        .collect()
}

fn lost(machine: &MachineConfig, inherited: &[String], state: &State) -> Vec<String> {
    let mut params = machine.boot.params.clone();
    let mut others = Vec::new();
    for (key, value) in &machine.switches {
        let before = state.switches.get(key).map(String::as_str);
        // Translate each switch into the boot parameter that turns off the same protection.
        match (key.as_str(), value.as_str()) {
            _ if before == Some(value) => {}
            ("pti_enabled", "0") => params.push("pti=off".into()),
            ("ibrs_enabled" | "ibpb_enabled" | "retp_enabled", _) => {
                params.push("spectre_v2=off".into());
            }
            ("ssbd_enabled", value) if value != "1" => {
                params.push("spec_store_bypass_disable=off".into());
            }
            ("vmentry_l1d_flush", "never" | "cond") => params.push("l1tf=off".into()),
            ("nx_huge_pages", "N") => params.push("kvm.nx_huge_pages=off".into()),
            ("smt", value) if value != "off" => {
                others.push("attacks between sibling threads, which SMT being off prevents".into());
            }
            _ => {}
        }
    }
    let may_protect = |word: &&String| {
        word.contains("nosmt")
            || *word == "tsx=off"
            || !(word.starts_with("no") || word.ends_with("=off") || word.ends_with("=auto"))
    };
    let dropped = dropped(machine, inherited);
    others.extend(dropped.iter().filter(may_protect).map(|word| format!("what `{word}` adds")));
    if let Some(kernel) = &machine.boot.kernel {
        others.push(format!("whatever kernel {kernel} does not mitigate or fix"));
    }
    [protection_lost(&params, state), others].concat()
}

/// Fails unless the user says yes.
pub fn ask(question: &str) -> Result<()> {
    let input = std::io::stdin();
    if !input.is_terminal() {
        return Err(usage("nothing was changed: with no terminal to ask on, add --yes to agree"));
    }
    let _ = write!(std::io::stderr(), "{question} [y/N] ");
    // Wait for input first, because a blocking read would not return on Ctrl-C.
    while interrupt::readable(&[input.as_fd()], Instant::now() + Duration::from_secs(60))?
        .is_empty()
    {}
    let mut answer = String::new();
    input.read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(usage("nothing was changed")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consent_in_a_container_is_told_that_its_host_has_no_watchdog() {
        let plan = crate::plan::Plan::default();
        let (file, length) = ("r.jsonl".as_ref(), Duration::from_secs(9));
        let pending = PendingRun { plan: &plan, file, sessions: 2, length, yes: true };
        let lease = Lease::default();
        let warns = |container: Option<&str>| {
            let state = State { container: container.map(str::to_owned), ..State::default() };
            summary("it", &pending, &lease, &Preflight::default(), &state).contains("WARNING")
        };
        assert!(warns(Some("docker")) && !warns(None));
    }

    #[test]
    fn every_kind_of_loss_is_named_and_a_gain_is_none() {
        let state = State::from_pairs([("meltdown", "Mitigation: PTI")]);
        let losses = |key, value, inherited: &[String]| {
            let mut config = Config::default();
            config.set(key, value).unwrap();
            lost(&config.machine, inherited, &state).join("; ")
        };
        assert!(losses("boot", "pti=off", &[]).contains("Meltdown"));
        assert!(losses("pti_enabled", "0", &[]).contains("Meltdown"));
        assert!(losses("kernel", "4.9.0", &[]).contains("kernel 4.9.0"));
        let inherited = ["nosmt", "nopti", "tsx=off"].map(String::from);
        assert_eq!(losses("boot", "pti=on", &inherited), "");
        assert_eq!(losses("boot", "tsx=auto", &inherited), "what `tsx=off` adds");
        assert_eq!(losses("smt", "off", &["nosmt".into()]), "");
    }
}
