//! Threat models, which say whom a machine's owner trusts, and so which mitigations can be turned
//! off.

use super::super::{Config, Role};
use crate::state::State;
use crate::state::catalog::vulnerabilities;

/// The name, kernel parameter and summary of each preset.
#[rustfmt::skip]
pub const THREAT_MODELS: [(&str, &str, &str); 3] = [
    ("trusted-guests", "mitigations=auto,no_guest_host,no_guest_guest", "No guests run, or only trusted ones"),
    ("trusted-users", "mitigations=auto,no_user_kernel,no_user_user", "No untrusted user or code runs"),
    ("trusted-threads", "mitigations=auto,no_cross_thread", "Whatever shares a core is trusted"),
];

/// The parameters of the threat models in a configuration's name.
pub fn stated(name: &str) -> impl Iterator<Item = &'static str> {
    let is_named = move |model: &str| name.split('+').any(|part| part.trim() == model);
    THREAT_MODELS.into_iter().filter(move |model| is_named(model.0)).map(|model| model.1)
}

/// Combines the threat models that `config` names into kernel parameters that the kernel in `state`
/// understands.
pub fn fit(config: &mut Config, state: &State) {
    let params = &mut config.machine.boot.params;
    let models: Vec<&str> =
        stated(&config.name).filter(|w| params.iter().any(|p| p == w)).collect();
    if !models.is_empty() {
        params.retain(|word| !models.contains(&word.as_str()));
        params.splice(0..0, words(&models, state));
        config.role = Some(Role::Variant("all".into()));
    }
}

pub(super) fn words(models: &[&str], state: &State) -> Vec<String> {
    let controls = models.iter().flat_map(|word| word.split(',').skip(1));
    if state.has_attack_vectors() {
        let own = state.boot_value("mitigations").unwrap_or_else(|| "auto".to_owned());
        let more = controls.filter(|control| !own.contains(control));
        return vec![format!(
            "mitigations={}",
            Vec::from_iter([&*own].into_iter().chain(more)).join(",")
        )];
    }
    // A kernel without attack-vector controls gets a parameter for each mitigation that those
    // controls would turn off.
    let trusted: Vec<&str> = controls.filter_map(|control| control.strip_prefix("no_")).collect();
    let mut words = Vec::new();
    for entry in vulnerabilities().filter(|entry| entry.ends_without(&trusted)) {
        let applies = entry.off.iter().filter(|off| {
            Some(off.unit.arch) == state.family()
                && state.says(entry.file, off.when)
                && state.says(entry.file, "!^Not affected & !^Unknown")
        });
        for word in applies.map(|off| off.word.to_owned()) {
            if !words.contains(&word) {
                words.push(word);
            }
        }
    }
    words
}
