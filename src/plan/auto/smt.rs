//! The configurations that `auto` adds for SMT, if SMT is off or the kernel reports that it leaves
//! the machine vulnerable.

use super::config;
use crate::launch::Switches;
use crate::plan::{Boots, Config, On, Role};
use crate::state::State;

/// The SMT configurations for a machine in `state`. `has_copies` is true if the run has `--copies`.
pub fn rows(state: &State, on: &On, has_copies: bool, is_root: bool) -> Vec<Config> {
    // A plain local run changes nothing but its own processes, even as root.
    let may_switch = on.place.boots != Boots::Never || (is_root && has_copies);
    let switched = |mut config: Config, value: &str| {
        config.machine.switches.insert("smt".into(), value.into());
        config
    };
    let of_process = |key: &str, role: fn(_) -> Role, mechanism: &str| {
        let mut config = config(key, role(mechanism.into()));
        config.process.launcher.switches = Switches::of(key, true);
        config
    };
    let is_exposed = state.vulnerabilities.keys().any(|file| state.says(file, "SMT vulnerable"));
    let (row, cheaper) = match state.smt.as_deref() {
        Some("off" | "forceoff") if may_switch && !on.place.is_guest => (
            switched(config("smt-on", Role::Without("nosmt".into())), "on"),
            switched(of_process("core-sched", Role::Variant, "nosmt"), "on"),
        ),
        _ if is_exposed => {
            let mut off = config("smt-off", Role::With("nosmt".into()));
            if on.place.is_guest {
                off.machine.boot.params.push("nosmt".into());
            } else if may_switch {
                off = switched(off, "off");
            } else {
                off = of_process("one-thread-per-core", Role::With, "one-thread-per-core");
            }
            (off, of_process("core-sched", Role::With, "core-sched"))
        }
        _ => return Vec::new(),
    };
    // With one program, core scheduling has nothing to keep apart.
    [row].into_iter().chain(has_copies.then_some(cheaper)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_row_goes_the_other_way_by_whatever_means_the_place_has() {
        let rows = |(control, suffix): (&str, &str), on, has_copies, is_root| {
            let mds = format!("Mitigation: Clear CPU buffers; SMT {suffix}");
            let state = State { smt: Some(control.into()), ..State::from_pairs([("mds", mds)]) };
            let rows = rows(&state, &On::parse(on).unwrap(), has_copies, is_root);
            Vec::from_iter(rows.iter().map(|row| row.settings().join(" "))).join(", ")
        };
        let (exposed, off) = (("on", "vulnerable"), ("off", "disabled"));
        assert_eq!(rows(exposed, "local", true, true), "smt=off, core-sched=on");
        assert_eq!(rows(exposed, "local", true, false), "one-thread-per-core=on, core-sched=on");
        assert_eq!(rows(exposed, "local", false, true), "one-thread-per-core=on");
        assert_eq!(rows(exposed, "vm", false, false), "boot=nosmt");
        assert_eq!(rows(off, "ssh://host", true, false), "smt=on, core-sched=on smt=on");
        assert_eq!(rows(off, "reboot", false, true), "smt=on");
        assert_eq!(rows(off, "local", false, true), "");
        assert_eq!(rows(("on", "Host state unknown"), "reboot", true, true), "");
    }
}
