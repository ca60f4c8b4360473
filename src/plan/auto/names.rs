//! The names that `auto` gives to its configurations, which can also be asked for one by one.

use super::{ActiveUnit, Scope, all_on, apply, config, propose, removals};
use crate::launch::Switches;
use crate::plan::{Config, Role};
use crate::state::State;
use crate::state::catalog::{self, Arch, units};

/// Every configuration that `auto` may propose on an architecture, apart from the presets, with the
/// parameters that it could need on any CPU.
fn on_any_cpu(arch: Arch) -> Vec<Config> {
    let own = units().into_iter().filter(|unit| unit.arch == arch).map(|unit| ActiveUnit {
        unit,
        paid: unit.mechanisms.to_vec(),
        off: unit.off_parameters().map(|[.., word]| word).collect(),
    });
    let mut configs = removals(&Vec::from_iter(own), true);
    for (_, variant) in catalog::variants().into_iter().filter(|_| arch == Arch::X86) {
        let role = Role::Variant(variant.replaces.into());
        configs.push(apply(config(variant.name, role), variant.params));
    }
    let mut unrestricted = config("without-indirect-branch", Role::Without("ibpb+stibp".into()));
    unrestricted.process.launcher.switches = Switches::of("indirect-branch", false);
    configs.extend([all_on(&State::default()), unrestricted]);
    configs
}

/// Each name once, as it is on x86 unless only arm64 has it.
pub fn all() -> Vec<Config> {
    let mut configs = on_any_cpu(Arch::X86);
    for config in on_any_cpu(Arch::Arm64) {
        if configs.iter().all(|known| known.name != config.name) {
            configs.push(config);
        }
    }
    configs.sort_by_key(|config| !matches!(config.role, Some(Role::Without(_))));
    configs
}

/// What one of [`all`] does, as a sentence.
pub fn summary(config: &Config) -> String {
    let name = config.name.as_str();
    let variant = catalog::variants().into_iter().find(|(_, it)| it.name == name);
    let unit = units().into_iter().find(|it| Some(it.name) == name.strip_prefix("without-"));
    match (&config.role, variant.map(|(_, it)| it.summary).or(unit.and_then(|it| it.summary))) {
        (_, Some(summary)) => summary.to_owned(),
        (Some(Role::Without(set)), _) => {
            let scope = if unit.is_none() { " for a process that inherited them" } else { "" };
            format!("Turns off {}{scope}", set.names().replace(" + ", " and "))
        }
        (Some(Role::Only(_)), _) => {
            format!("Keeps only what {} would turn off", name.replacen("only", "without", 1))
        }
        (Some(Role::Bare), _) => "Turns off every mitigation, each by its own parameter".to_owned(),
        _ => "Restores the kernel's defaults where mitigations were turned off".to_owned(),
    }
}

/// The configuration called `name` on a machine in `state`. Where `auto` would not propose it, it
/// has the parameters that it could need on any CPU.
pub fn find(name: &str, state: &State) -> Option<Config> {
    let fallback = on_any_cpu(state.family().unwrap_or(Arch::X86)).into_iter().chain(all());
    propose(state, Scope::Boot, true).into_iter().chain(fallback).find(|it| it.name == name)
}
