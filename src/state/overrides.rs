//! Decides which of a machine's own boot parameters a configuration's parameters replace.

use super::catalog::{Unit, is_mitigation_param, parameter_name, parameters, units};

/// These parameters change the speed of the hardware itself, so a configuration with `mitigations=`
/// keeps them.
const HARDWARE: [&str; 4] = ["nosmt", "nopcid", "noinvpcid", "tsx"];

/// Whether a boot with `params` must drop the machine's own parameter `own`. Every other parameter
/// has to stay, or the effect of dropping it would be attributed to `params`.
pub fn overrides(params: &[impl AsRef<str>], own: &str) -> bool {
    let name = parameter_name(own);
    let overridden_by = |new: &str| match new {
        "mitigations=off" | "mitigations=auto" | "mitigations=auto,nosmt" => {
            !HARDWARE.contains(&name.as_str())
        }
        _ => is_same_option(&parameter_name(new), &name) || depends_on(own, new),
    };
    is_mitigation_param(own) && params.iter().any(|new| overridden_by(new.as_ref()))
}

/// Whether two parameter names set the same option, as `pti` and `nopti` do.
fn is_same_option(a: &str, b: &str) -> bool {
    let spells = |words: &[&str], name: &str| words.iter().any(|word| parameter_name(word) == name);
    a == b || parameters().any(|(_, known)| spells(known.words, a) && spells(known.words, b))
}

/// Whether `request` needs a unit that the parameter `off` switches off. For example,
/// `retbleed=stuff` cannot work with `spectre_v2=off`.
fn depends_on(request: &str, off: &str) -> bool {
    let units = units();
    let ends = |unit: &Unit| unit.off_parameters().any(|[.., word]| word == off);
    let is_ended = |name| units.iter().any(|outer| outer.name == name && ends(outer));
    let inner = units.iter().filter(|unit| unit.within.is_some_and(is_ended));
    let mut names =
        inner.flat_map(|unit| unit.off_parameters()).map(|[.., word]| parameter_name(word));
    !request.ends_with("=off") && names.any(|name| name == parameter_name(request))
}
