//! Answers what the catalog's choices ask about a boot, from a state and a command line.

use std::cell::RefCell;

use crate::state::State;
use crate::state::catalog::{
    ANY, Arch, Boot, Decision, FEATURES, ServerCpu, Shows, Vulnerability, parameter_name,
    vulnerabilities,
};
use crate::state::wording::Wording;

/// What to assume where a state leaves a question open.
#[derive(Debug, Default)]
pub(super) struct Assumptions {
    /// The questions to answer with no. All others get a yes.
    pub denied: Vec<String>,
    /// Whether a guest has every feature of its CPU, which a hypervisor need not pass on.
    pub guests_have_all: bool,
    /// The open questions that came up.
    pub asked: RefCell<Vec<String>>,
}

impl Assumptions {
    fn answer(&self, question: &str) -> bool {
        let mut asked = self.asked.borrow_mut();
        if !asked.iter().any(|earlier| earlier == question) {
            asked.push(question.to_owned());
        }
        !self.denied.iter().any(|denied| denied == question)
    }
}

#[derive(Debug, Clone)]
pub(super) struct Booting<'a> {
    /// The machine as it was observed.
    pub(super) machine: &'a State,
    pub(super) assumptions: &'a Assumptions,
    /// The words of the command line that set mitigations.
    pub(super) words: Vec<String>,
    /// Words that stand for the defaults of this kernel's build, where they are not the usual ones.
    pub(super) defaults: Vec<String>,
    /// Whether SMT is on, if this boot changes that.
    pub(super) smt: Option<bool>,
    /// True if the kernel is a current one, and not the one that `machine` was observed under.
    pub(super) is_upgrade: bool,
}

/// A decision, with the entry that it belongs to.
pub(super) type Decided = (&'static Vulnerability, &'static Decision);

impl Boot for Booting<'_> {
    fn has(&self, name: &str) -> bool {
        let state = self.machine;
        match (name, self.smt) {
            ("smt", Some(on)) => return on,
            ("smt_possible", _) if self.forces_smt_off() => return false,
            _ if state.cpu.flags.contains(name) || state.cpu.bugs.contains(name) => return true,
            _ => {}
        }
        let feature = FEATURES.iter().find(|feature| feature.name == name);
        debug_assert!(feature.is_some(), "{name} is not among the catalog's features");
        let Some(feature) = feature else { return false };
        let from_model = || {
            let has = ServerCpu::of(&state.cpu)?.has(name);
            let is_certain = !has || self.assumptions.guests_have_all || !self.has("hypervisor");
            is_certain.then_some(has)
        };
        let is_of_cpu = !["hypervisor", "smt", "smt_possible", "kaslr_kpti"].contains(&name);
        (feature.seen)(state)
            .or_else(|| state.flag(name).filter(|_| feature.is_flag))
            .or_else(|| is_of_cpu.then(from_model)?)
            .unwrap_or_else(|| self.assumptions.answer(feature.question))
    }

    fn since(&self, release: [u32; 2]) -> bool {
        let state = self.machine;
        let has_file = |file: &str| state.vulnerabilities.contains_key(file);
        // Red Hat's kernels keep their number while they take in much from later ones.
        let backports = state.kernel.as_deref().is_some_and(|kernel| kernel.contains(".el"));
        match state.release() {
            Some(own) if own >= release || !backports => own >= release,
            _ if release > [6, 15] && !has_file("old_microcode") => false,
            None if release <= [6, 14] && has_file("ghostwrite") => true,
            _ => self.assumptions.answer(&format!(
                "the kernel behaves like Linux {}.{} or later",
                release[0], release[1]
            )),
        }
    }

    fn has_attack_vectors(&self) -> bool {
        self.machine.family() == Some(Arch::X86)
            && (self.machine.has_attack_vectors() || self.since([6, 17]))
    }

    fn affected(&self, file: &str) -> bool {
        self.was(file, "!^Not affected")
    }

    fn was(&self, file: &str, pattern: &str) -> bool {
        self.machine.says(file, pattern)
    }

    fn prints(&self, file: &str, pattern: &str) -> bool {
        self.is_upgrade || self.was(file, pattern) || self.was(file, "eBPF")
    }

    fn observed(&self) -> &State {
        self.machine
    }

    fn shows(&self, name: &str, pattern: &str) -> bool {
        self.find(name).is_some_and(|it| Wording::new(self.outcome(it)).matches(pattern))
    }

    fn asks(&self, name: &str, values: &str) -> bool {
        self.find(name).is_some_and(|it| values.split(' ').any(|value| value == self.request(it)))
    }

    fn names(&self, name: &str) -> bool {
        let is_in = |words, decision| value_in(words, decision).is_some_and(|it| it != "auto");
        self.find(name).is_some_and(|(_, it)| is_in(&self.words, it) || is_in(&self.defaults, it))
    }

    fn trusts(&self, vectors: &[&str]) -> bool {
        let named = |vector: &&str| {
            self.global().split(',').any(|part| part.strip_prefix("no_") == Some(vector))
        };
        let all_named = !vectors.is_empty() && vectors.iter().all(named);
        self.is_all_off() || (all_named && self.has_attack_vectors())
    }
}

impl Booting<'_> {
    fn is_all_off(&self) -> bool {
        self.global() == "off" || (self.global().starts_with("off,") && self.has_attack_vectors())
    }

    /// The value of `mitigations=`.
    pub(super) fn global(&self) -> &str {
        let value = self.words.iter().rev().find_map(|word| word.strip_prefix("mitigations="));
        value.unwrap_or("auto")
    }

    pub(super) fn forces_smt_off(&self) -> bool {
        self.words.iter().any(|word| word == "nosmt=force")
            || (self.affected("l1tf") && self.asks("l1tf", "full,force"))
    }

    /// Whether the command line switches SMT off, outright or because a vulnerability calls for it.
    pub(super) fn ends_smt(&self) -> bool {
        let with_smt = Self { smt: Some(true), ..self.clone() };
        let everywhere = self.global() == "auto,nosmt"
            || (self.global().starts_with("auto,nosmt,") && self.has_attack_vectors());
        let calls_for_it = |file: &str| {
            let is_own = |word: &String| parameter_name(word) == file && word.ends_with(",nosmt");
            let is_asked = everywhere || self.words.iter().any(is_own);
            let is_exposed = |it: Decided| {
                let text = with_smt.outcome(it);
                it.0.file == file && ["SMT vulnerable", "SMT Host state unknown"].contains(&text)
            };
            is_asked && !self.asks(file, "off") && self.decisions().any(is_exposed)
        };
        let for_l1tf = || {
            let is_asked = self.words.iter().any(|word| word == "l1tf=flush,nosmt") || everywhere;
            self.asks("l1tf", "full full,force") || (is_asked && !self.asks("l1tf", "off"))
        };
        self.words.iter().any(|word| parameter_name(word) == "nosmt")
            || (self.affected("l1tf") && for_l1tf())
            || vulnerabilities().any(|entry| calls_for_it(entry.file))
    }

    /// The decisions of this machine's architecture.
    pub(super) fn decisions(&self) -> impl Iterator<Item = Decided> + use<> {
        let arch = self.machine.family();
        let all = vulnerabilities().flat_map(|entry| entry.boot.iter().map(move |it| (entry, it)));
        all.filter(move |(_, decision)| decision.arch.is_none() || decision.arch == arch)
    }

    fn find(&self, name: &str) -> Option<Decided> {
        self.decisions().find(|(entry, decision)| match decision.shows {
            Shows::Status => entry.file == name,
            Shows::Field(own) => own == name,
            Shows::Pti => name == "pti",
            _ => false,
        })
    }

    /// The value that a decision is asked for, once `mitigations=` has had its say.
    pub(super) fn request(&self, (entry, decision): Decided) -> &str {
        let own = value_in(&self.words, decision)
            .filter(|value| !self.is_all_off() || (decision.outranks_off)(self, value));
        let is_ended = || self.trusts(decision.vectors.unwrap_or(entry.vectors));
        match own {
            Some("auto") if !self.is_all_off() && is_ended() => "off",
            Some(value) => value,
            None if is_ended() => "off",
            None => value_in(&self.defaults, decision).unwrap_or("auto"),
        }
    }

    /// The text that a decision comes out as, which is empty if the kernel shows none.
    pub(super) fn outcome(&self, (entry, decision): Decided) -> &'static str {
        if matches!(decision.shows, Shows::Status | Shows::Field(_)) && !self.affected(entry.file) {
            return "";
        }
        let request = self.request((entry, decision));
        let chosen = decision.choices.iter().find(|choice| {
            (choice.values == ANY || choice.values.split(' ').any(|value| value == request))
                && (choice.provided)(self)
        });
        chosen.map_or("", |choice| choice.text)
    }
}

/// The value that some words of a command line give to a decision's parameter.
pub(super) fn value_in<'a>(words: &'a [String], decision: &Decision) -> Option<&'a str> {
    let own = || {
        let is_own = |name: String| decision.parameters.split(' ').any(|own| own == name);
        words.iter().filter(move |word| is_own(parameter_name(word)))
    };
    // The parameters that start with `nospec` win wherever they stand.
    let word = own().find(|word| word.starts_with("nospec")).or_else(|| own().next_back())?;
    Some(word.split_once('=').map_or("off", |(_, value)| value.trim_end_matches(",nosmt")))
}
