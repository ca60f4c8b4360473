//! The state that a machine would be in after another boot.
//!
//! The catalog says what a kernel chooses. Those choices are worked out twice, for the machine's
//! own command line and for the new one, and only what differs is changed in the observed state. So
//! whatever is particular to a distribution's kernel survives where the parameters do not touch it.

mod boot;
mod refusals;
mod shown;
#[cfg(test)]
mod tests;
mod thread;
mod upgrade;

use anyhow::{Result, bail};

use boot::{Assumptions, Booting, Decided, value_in};
pub use upgrade::server_cpus;

use super::catalog::{ANY, Arch, Boot, Shows, vulnerabilities, vulnerability};
use super::{State, cmdline, overrides};

impl State {
    /// The state that this machine would show if it were booted with `params`. It keeps those of
    /// its own parameters that a measured run would keep. The error is the reason why the state
    /// cannot be predicted.
    pub fn after_boot(&self, params: &[String]) -> Result<Self> {
        let params = cmdline::unquoted(&params.join(" "));
        if params.is_empty() {
            return Ok(self.clone());
        }
        refusals::check(self, &params)?;
        let predicted = in_every_case(self, false, |assumptions| {
            let before = self.own_boot(assumptions);
            before.followed_by(&params).show_changes(&before, &params)
        })?;
        let line = cmdline::words(self.cmdline.as_deref().unwrap_or_default());
        let at_init = line.iter().position(|word| *word == "--").unwrap_or(line.len());
        let others = line[..at_init].iter().copied().filter(|it| !super::is_mitigation_param(it));
        let asked = params.iter().map(String::as_str).filter(|it| !super::is_mitigation_param(it));
        let words = others.chain(predicted.cmdline.as_deref()).chain(asked);
        Ok(Self { cmdline: Some(Vec::from_iter(words).join(" ").trim().to_owned()), ..predicted })
    }

    /// The major and minor number of the kernel's release.
    pub(super) fn release(&self) -> Option<[u32; 2]> {
        super::kernel_version(self.kernel.as_deref()?)
    }

    /// Whether the kernel is known to take `mitigations=auto,no_<vector>`. Sysfs does not say, so
    /// this goes by the release, or by their being in use under an unknown or backporting one.
    pub fn has_attack_vectors(&self) -> bool {
        let in_use = self.boot_value("mitigations").is_some_and(|value| value.contains(",no_"));
        // Kernels that have the controls also have this file, and older ones ignore them.
        let is_obeyed = in_use && self.vulnerabilities.contains_key("old_microcode");
        self.family() == Some(Arch::X86) && (self.release() >= Some([6, 17]) || is_obeyed)
    }

    /// The boot that led to this state. Where the command line does not explain what is shown, the
    /// kernel's build or a parameter that the dump leaves out must have asked for it.
    fn own_boot<'a>(&'a self, assumptions: &'a Assumptions) -> Booting<'a> {
        let mut words = self.mitigation_params();
        words.retain(|word| refusals::is_obeyed(word));
        let is_all_off = self.says("spectre_v1", "^Vulnerable") && self.active().is_empty();
        if self.cmdline.is_none() && is_all_off {
            words.push("mitigations=off".to_owned());
        }
        let defaults = Vec::new();
        let mut boot =
            Booting { machine: self, assumptions, words, defaults, smt: None, is_upgrade: false };
        for it @ (entry, decision) in boot.decisions() {
            let is_set = !decision.parameters.is_empty() && boot.decides(it);
            let Some(shown) = self.choice(it).filter(|shown| is_set && *shown != boot.outcome(it))
            else {
                continue;
            };
            let mut choices = decision.choices.iter();
            let Some(choice) = choices.find(|it| it.text == shown && it.values != ANY) else {
                continue;
            };
            let first = |list: &'static str| list.split(' ').next().unwrap_or(entry.file);
            boot.defaults.push(match first(decision.parameters) {
                name if name.starts_with("no") => name.to_owned(),
                name => format!("{name}={}", first(choice.values)),
            });
        }
        if self.cmdline.is_none() {
            let implied = std::mem::take(&mut boot.defaults);
            boot.words.extend(implied.into_iter().filter(|_| !is_all_off));
        }
        boot
    }
}

/// Runs a prediction under each answer to the questions that the state leaves open, and gives the
/// result if the answers make no difference to what a process pays for or to what is given up.
fn in_every_case(
    before: &State,
    guests_have_all: bool,
    predict: impl Fn(&Assumptions) -> State,
) -> Result<State> {
    let mut assumptions = Assumptions { guests_have_all, ..Assumptions::default() };
    let predicted = predict(&assumptions);
    let effect = |state: &State| {
        let given_up = before.given_up(state).into_iter().filter(|lost| lost.certain);
        (state.active(), Vec::from_iter(given_up.map(|lost| lost.vulnerability)))
    };
    let (expected, open) = (effect(&predicted), assumptions.asked.take());
    let one_by_one = open.iter().map(|question| vec![question.clone()]);
    for denied in one_by_one.chain((open.len() > 1).then(|| open.clone())) {
        assumptions.denied = denied;
        if effect(&predict(&assumptions)) != expected {
            bail!(
                "the outcome depends on whether {}, which is not known for this machine",
                assumptions.denied.join(", or whether ")
            );
        }
    }
    Ok(predicted)
}

impl Booting<'_> {
    /// The next boot of the same machine, with `params`.
    fn followed_by(&self, params: &[String]) -> Self {
        let kept = self.words.iter().filter(|own| !overrides(params, own));
        let added = params.iter().filter(|word| super::is_mitigation_param(word));
        let words = kept.chain(added.filter(|word| refusals::is_obeyed(word))).cloned().collect();
        let mut next = Self { words, ..self.clone() };
        next.smt = match (self.ends_smt(), next.ends_smt()) {
            (false, true) => Some(false),
            (true, false) if self.machine.smt.as_deref() == Some("off") => Some(true),
            _ => None,
        };
        next
    }

    /// False for a sysfs file that is missing, or in which this kernel has no say.
    fn decides(&self, (entry, decision): Decided) -> bool {
        !matches!(decision.shows, Shows::Status | Shows::Field(_))
            || self.was(entry.file, "!^Not affected & !^Unknown")
    }

    /// The observed state, with what this boot decides otherwise than `before`. Its command line
    /// holds only the words that set mitigations.
    fn show_changes(&self, before: &Self, params: &[String]) -> State {
        let mut state = self.show(|it @ (_, decision)| {
            let is_in_file = matches!(decision.shows, Shows::Status | Shows::Field(_));
            let is_asked_anew = value_in(params, decision).is_some()
                || (is_in_file && self.request(it) != before.request(it));
            let outcome = self.outcome(it);
            outcome != before.outcome(it)
                || (is_asked_anew && self.machine.choice(it) != Some(outcome))
        });
        if self.global() != before.global() {
            let is_unknown = |file: &str| vulnerability(file).is_none_or(|it| it.boot.is_empty());
            for (file, text) in &mut state.vulnerabilities {
                if is_unknown(file) && self.was(file, "^Mitigation") {
                    "Unknown: spectax cannot predict this file".clone_into(text);
                }
            }
        }
        state
    }

    /// The observed state, with the outcomes of the decisions that `is_new` picks.
    fn show(&self, is_new: impl Fn(Decided) -> bool) -> State {
        let machine = self.machine;
        let mut state = State { cmdline: Some(self.words.join(" ")), ..machine.clone() };
        for entry in vulnerabilities() {
            let own = self.decisions().filter(|it| it.0.file == entry.file && self.decides(*it));
            let (mut status, mut fields, mut has_new_field) = (None, Vec::new(), false);
            let mut has_new_status = false;
            for it @ (_, decision) in own {
                // Which fields there are depends on the status, so a new one renews them all.
                let is_field = matches!(decision.shows, Shows::Field(_));
                let new = ((is_field && has_new_status) || is_new(it)).then(|| self.outcome(it));
                match decision.shows {
                    Shows::Status => (has_new_status, status) = (new.is_some(), Some((it, new))),
                    Shows::Field(_) => {
                        has_new_field |= new.is_some();
                        fields.extend(new.or_else(|| machine.choice(it)));
                    }
                    shows => new.into_iter().for_each(|text| state.show(shows, text)),
                }
            }
            if let Some((it, new)) = status.filter(|_| has_new_status || has_new_field) {
                let as_observed = || {
                    let text = machine.vulnerabilities[entry.file].replacen("n;", "n:", 1);
                    text.split([';', ',']).next().unwrap_or_default().to_owned()
                };
                let text = new.or_else(|| machine.choice(it)).map_or_else(as_observed, Into::into);
                state.show_file(entry.file, &text, &fields);
            }
        }
        self.show_hardware(&mut state);
        state
    }

    /// Records the features of the CPU that this boot takes away.
    fn show_hardware(&self, state: &mut State) {
        let is_given = |word: &str| self.words.iter().any(|own| own == word);
        for (flag, word) in [("pcid", "nopcid"), ("invpcid", "noinvpcid")] {
            state.cpu.flags.retain(|own| own != flag || !is_given(word));
        }
        if let Some(on) = self.smt {
            state.smt_active = Some(on);
            let off = if self.forces_smt_off() { "forceoff" } else { "off" };
            for control in state.smt.iter_mut().chain(state.switches.get_mut("smt")) {
                if !control.starts_with("not") {
                    (if on { "on" } else { off }).clone_into(control);
                }
            }
        }
    }
}
