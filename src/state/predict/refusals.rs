//! The boots whose effect cannot be predicted, each with its reason.

use anyhow::{Result, bail};

use crate::state::catalog::{Arch, Expect, is_mitigation_param, parameter_name};
use crate::state::verify::{ended_by, lookup, unknown};
use crate::state::{Finding, State, overrides};

/// Parameters that set no mitigation, yet change what the kernel's choices depend on.
const INDIRECT: [&str; 7] =
    ["clearcpuid", "setcpuid", "dis_ucode_ldr", "maxcpus", "nr_cpus", "nokaslr", "nosmp"];

/// Whether kernels act on a word that has the name of a mitigation parameter.
pub fn is_obeyed(word: &str) -> bool {
    word.strip_prefix("mitigations=")
        .map_or_else(|| lookup(word).is_some(), |it| ended_by(it).is_some())
}

pub fn check(state: &State, params: &[String]) -> Result<()> {
    if state.vulnerabilities.is_empty() {
        bail!("this kernel does not report its mitigations");
    }
    let Some(arch) = state.family() else {
        bail!(
            "spectax predicts boots only for x86-64 and arm64, and this is not known to be either"
        );
    };
    let mut globals: Vec<_> = params.iter().filter(|it| it.starts_with("mitigations=")).collect();
    globals.dedup();
    if let [first, second, ..] = globals[..] {
        bail!("kernels differ in what they make of `{first}` with `{second}`: give only one");
    }
    // The parameter reached every kernel together with the MDS mitigation.
    let earlier = ["meltdown", "spectre_v1", "spectre_v2", "spec_store_bypass", "l1tf"];
    let is_old = state.vulnerabilities.keys().all(|file| earlier.contains(&file.as_str()));
    if !globals.is_empty() && arch == Arch::X86 && is_old && state.release() < Some([5, 2]) {
        bail!("the kernel may be older than `mitigations=`, since it does not report on MDS");
    }
    let dropped = state.mitigation_params().into_iter().filter(|own| overrides(params, own));
    for word in dropped.filter(|own| !params.contains(own)) {
        if word.ends_with("=force") && is_forcing(&word) || parameter_name(&word) == "tsx" {
            bail!("the machine was booted with `{word}`, which hides what it would do without");
        }
    }
    params.iter().try_for_each(|word| check_word(state, arch, word))
}

fn is_forcing(word: &str) -> bool {
    let forces = |expect: &Expect| matches!(expect, Expect::Forced(_));
    lookup(word).is_some_and(|(_, parameter)| parameter.expect.iter().any(forces))
}

fn check_word(state: &State, arch: Arch, word: &str) -> Result<()> {
    let name = parameter_name(word);
    if INDIRECT.contains(&name.as_str()) {
        bail!("`{word}` changes what the kernel finds in the CPU, which spectax cannot predict");
    }
    if is_mitigation_param(word) && !is_obeyed(word) {
        return match unknown(word) {
            // The kernel is certain to ignore a value that is one slip away from a known one.
            Finding::Contradicted(_) => Ok(()),
            _ => bail!("spectax does not know the value in `{word}`, which some kernels may take"),
        };
    }
    let Some((file, parameter)) = lookup(word).filter(|_| arch == Arch::X86) else { return Ok(()) };
    if is_forcing(word) && state.says(file, "^Not affected") {
        bail!("`{word}` forces a mitigation on a CPU that does not need it");
    }
    if name == "tsx" && state.says(file, "!^Not affected") {
        bail!("what `{word}` does depends on the microcode and on any hypervisor");
    }
    let hides_flag = parameter.expect.iter().any(|expect| matches!(expect, Expect::NoFlag(_)));
    if hides_flag && state.cpu.flags.is_empty() {
        bail!("`{word}` removes a flag of the CPU, and the dump does not list its flags");
    }
    Ok(())
}
