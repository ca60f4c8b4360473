//! Derives the configurations of `--configs auto` from a machine's observed state.

pub mod names;
pub mod smt;
#[cfg(test)]
mod tests;
pub mod trust;

use super::{Config, Role};
use crate::launch::Switches;
use crate::state::catalog::{self, Arch, Unit, units};
use crate::state::{MechanismSet, State, mechanism};

/// What the target can change. Every scope includes the process switches.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scope {
    Process,
    /// The target can also use RHEL 7's switches in debugfs, which need root and consent.
    Runtime,
    /// The target can also change boot parameters.
    Boot,
}

/// Whether the workloads are guests of the machine, or run guests on it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Guests {
    None,
    /// The guests run on a real machine, so KVM's run-time switches are used in place of their boot
    /// parameters.
    OfRealMachine,
    /// The machine is itself a guest of ours, which is only ever switched at boot.
    Nested,
}

/// `default`, then each configuration that can change something on a machine in `state`, with
/// its role. `alone` adds one for each mitigation with all the others off.
///
/// These are proposals. A kernel can lack a variant that its CPU qualifies for, so the state of
/// each still has to be checked.
pub fn propose(state: &State, scope: Scope, alone: bool) -> Vec<Config> {
    propose_for(Guests::None, state, scope, alone)
}

/// As [`propose`], and for guests also the mitigations that only they pay for.
pub fn propose_for(guests: Guests, state: &State, scope: Scope, alone: bool) -> Vec<Config> {
    let mut configs = vec![Config { name: "default".to_owned(), ..Config::default() }];
    match scope {
        Scope::Process => {}
        Scope::Runtime => configs.extend(removals(&runtime_units(state, guests), alone)),
        Scope::Boot => configs.extend(boots(state, guests, alone)),
    }
    for config in process_switches(state) {
        if configs.iter().all(|earlier| earlier.name != config.name) {
            configs.push(config);
        }
    }
    configs
}

/// A unit that runs on this machine, and the words that turn it off.
struct ActiveUnit {
    unit: &'static Unit,
    /// The unit's mechanisms that the workloads pay for.
    paid: Vec<&'static str>,
    off: Vec<&'static str>,
}

/// The units that are active on a machine in `state`. `off` returns the words that turn off a unit
/// for which no switch of KVM's can be used.
fn active_units(
    state: &State,
    guests: Guests,
    off: impl Fn(&Unit) -> Vec<&'static str>,
) -> Vec<ActiveUnit> {
    let is_paid =
        |id: &&str| mechanism(id).is_some_and(|m| m.paid.by_process(guests != Guests::None));
    let can_be_written = |word: &&str| {
        guests == Guests::OfRealMachine
            && as_switch(word).is_some_and(|(key, _)| state.switches.contains_key(key))
    };
    let running: Vec<&str> = state.mechanisms().iter().map(|found| found.id).collect();
    let active = |unit: &'static Unit| {
        let own = || unit.mechanisms.iter().copied().filter(|id| running.contains(id));
        let off = unit.switch.filter(can_be_written).map_or_else(|| off(unit), |word| vec![word]);
        let active = ActiveUnit { unit, paid: own().filter(is_paid).collect(), off };
        (own().next().is_some() && !active.off.is_empty()).then_some(active)
    };
    units()
        .into_iter()
        .filter(|unit| Some(unit.arch) == state.family())
        .filter_map(active)
        .collect()
}

fn config(name: impl Into<String>, role: Role) -> Config {
    Config { name: name.into(), role: Some(role), optional: true, ..Config::default() }
}

/// The configurations that turn off each unit by itself and all of them together. With `alone`,
/// there are also those that leave only one on.
fn removals(running: &[ActiveUnit], alone: bool) -> Vec<Config> {
    let off = |wanted: &dyn Fn(&ActiveUnit) -> bool| {
        let mut words = Vec::new();
        for word in running.iter().filter(|active| wanted(active)).flat_map(|active| &active.off) {
            if !words.contains(word) {
                words.push(*word);
            }
        }
        words
    };
    let paid_for = || running.iter().filter(|active| !active.paid.is_empty());
    let without = |active: &ActiveUnit| {
        let role = Role::Without(active.paid.iter().collect());
        apply(config(format!("without-{}", active.unit.name), role), &active.off)
    };
    let mut configs: Vec<Config> = paid_for().map(without).collect();
    if configs.len() < 2 {
        return configs;
    }
    configs.push(apply(config("bare", Role::Bare), &off(&|_| true)));
    let outer = || paid_for().filter(|active| active.unit.within.is_none());
    for kept in outer().filter(|_| alone) {
        let name = kept.unit.name;
        let mut others =
            off(&|active| active.unit.name != name && active.unit.within != Some(name));
        // Units can share a parameter: SRSO's ends both Safe RET and the barriers for guests.
        others.retain(|word| !kept.off.contains(word));
        let only = config(format!("only-{name}"), Role::Only(kept.paid.iter().collect()));
        configs.push(apply(only, &others));
    }
    configs
}

fn runtime_units(state: &State, guests: Guests) -> Vec<ActiveUnit> {
    let on = |key: &&str| state.switches.get(*key).is_some_and(|value| value != "0");
    active_units(state, guests, |unit| unit.debugfs.iter().copied().filter(on).collect())
}

/// The key and value of a run-time switch. A key alone is one of RHEL 7's, which 0 turns off.
fn as_switch(word: &str) -> Option<(&str, &str)> {
    Some(word.split_once('=').unwrap_or((word, "0")))
        .filter(|(key, _)| catalog::switch(key).is_some())
}

/// Adds `words`, each a run-time switch or a boot parameter, to `config`. The machine's own
/// parameters are not added, since the target keeps them. If they were, they would be checked too,
/// and one that cannot be checked would leave every configuration unverified.
fn apply(mut config: Config, words: &[&str]) -> Config {
    for word in words {
        match as_switch(word) {
            Some((key, value)) => _ = config.machine.switches.insert(key.into(), value.into()),
            None => config.machine.boot.params.push((*word).to_owned()),
        }
    }
    config
}

fn boots(state: &State, guests: Guests, alone: bool) -> Vec<Config> {
    let inherited = state.mitigation_params();
    let all_on = all_on(state);
    // What another parameter does next to `mitigations=off` depends on the kernel, so no
    // configuration adds one to it.
    if inherited.iter().any(|word| word == "mitigations=off") {
        return vec![all_on];
    }
    let running = active_units(state, guests, |unit| {
        let needed = unit.off_parameters().filter(|[file, pattern, _]| state.says(file, pattern));
        needed.map(|[.., word]| word).collect()
    });
    let mut configs = removals(&running, alone);
    if state.family() == Some(Arch::X86) {
        for (config, words) in variants(state) {
            if words.iter().any(|word| !inherited.contains(word)) {
                configs.push(apply(config, &words.iter().map(String::as_str).collect::<Vec<_>>()));
            }
        }
    }
    // No kernel leaves these off unless it was told to.
    let is_disabled =
        |file: &&str| state.says(file, "^Vulnerable") && state.mechanisms_of(file).is_empty();
    if state.family().is_some() && ["meltdown", "spectre_v1", "spectre_v2"].iter().any(is_disabled)
    {
        configs.push(all_on);
    }
    configs
}

/// The configuration that restores the kernel's default mitigations. It leaves SMT off if it was
/// off, since its return would be mistaken for the effect of a mitigation.
fn all_on(state: &State) -> Config {
    let no_smt = state.boot_value("mitigations").is_some_and(|value| value.contains(",nosmt"));
    let mut config = config("all-on", Role::With("all".into()));
    config.machine.boot.params =
        vec![format!("mitigations=auto{}", if no_smt { ",nosmt" } else { "" })];
    config
}

fn variants(state: &State) -> Vec<(Config, Vec<String>)> {
    let active = state.active();
    let applies = catalog::variants().into_iter().filter(|(file, variant)| {
        active.contains(&variant.replaces)
            && state.says(file, variant.when)
            && variant.flag.is_none_or(|flag| state.flag(flag) != Some(false))
    });
    let mut found = Vec::new();
    for (_, variant) in applies {
        let words = variant.params.iter().map(|word| (*word).to_owned()).collect();
        found.push((config(variant.name, Role::Variant(variant.replaces.into())), words));
    }
    if state.has_attack_vectors() && !active.is_empty() {
        // Trusting sibling threads by itself ends only STIBP, which has a row of its own.
        for (name, word, _) in &trust::THREAT_MODELS[..2] {
            found.push((config(*name, Role::Variant("all".into())), trust::words(&[word], state)));
        }
    }
    found
}

/// A configuration that flips each mitigation that the kernel lets a thread choose for itself.
fn process_switches(state: &State) -> Vec<Config> {
    let offered = |id: &str| state.mechanisms().iter().any(|found| found.id == id);
    let ssbd = match state.thread.store_bypass.as_deref() {
        Some("thread vulnerable") => Some(true),
        Some("thread mitigated") => Some(false),
        None => offered("ssbd-opt-in").then_some(true),
        Some(_) => None,
    };
    let barriers: Vec<&str> =
        ["ibpb", "stibp"].into_iter().filter(|id| offered(&format!("{id}-opt-in"))).collect();
    let indirect_branch = match state.thread.indirect_branch.as_deref() {
        Some("conditional enabled") => Some(true),
        Some("conditional disabled") => Some(false),
        None => (!barriers.is_empty()).then_some(true),
        Some(_) => None,
    };
    let switched = |name: &str, mechanisms: MechanismSet, on: bool| {
        let mut config = if on {
            config(name, Role::With(mechanisms))
        } else {
            config(format!("without-{name}"), Role::Without(mechanisms))
        };
        config.process.launcher.switches = Switches::of(name, on);
        config
    };
    let first = ssbd.map(|on| switched("ssbd", "ssbd".into(), on));
    // The thread can have the control where sysfs shows no barrier.
    let barriers = if barriers.is_empty() { vec!["ibpb"] } else { barriers };
    let second =
        indirect_branch.map(|on| switched("indirect-branch", barriers.iter().collect(), on));
    first.into_iter().chain(second).collect()
}
