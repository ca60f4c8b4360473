//! Reads the outcome of a decision from a state, and writes it to one.

use super::boot::Decided;
use crate::base::text::on_off;
use crate::state::State;
use crate::state::catalog::{Arch, Shows};
use crate::state::wording::Wording;

impl State {
    /// The text of the choice that this state shows, which is empty for a field that is left out.
    /// `None` if the state does not tell, or shows something that is no choice.
    pub(super) fn choice(&self, (entry, decision): Decided) -> Option<&'static str> {
        let mut texts = decision.choices.iter().map(|choice| choice.text);
        let mut exactly = |own: Option<&str>| texts.find(|text| Some(*text) == own);
        let file = entry.file;
        match decision.shows {
            Shows::Status => {
                // Kernels have spelled a status in several ways, so this goes by what runs.
                let runs = |state: &Self| state.status(file).map_or(&[][..], |it| it.runs);
                let own = runs(self);
                let mut probe = Self { cpu: self.cpu.clone(), ..Self::default() };
                let alike = texts.rev().filter(|text| {
                    probe.vulnerabilities.insert(file.to_owned(), (*text).to_owned());
                    runs(&probe) == own || self.says(file, &format!("^{text}$"))
                });
                let fit = |text: &&str| self.says(file, &format!("^{text}")).then_some(text.len());
                alike.max_by_key(fit)
            }
            Shows::Field(_) if self.says(file, HIDES_FIELDS) => None,
            Shows::Field(_) => {
                Some(texts.filter(|it| self.says(file, it)).max_by_key(|it| it.len()).unwrap_or(""))
            }
            Shows::Switch(key) => exactly(self.switches.get(key).map(String::as_str)),
            Shows::Pti => exactly(on_off(self.pti()).as_deref()),
            Shows::StoreBypass => exactly(self.thread.store_bypass.as_deref()),
            Shows::IndirectBranch => exactly(self.thread.indirect_branch.as_deref()),
        }
    }

    /// Records an outcome that shows outside the sysfs file. What was not observed stays unknown,
    /// apart from page-table isolation.
    pub(super) fn show(&mut self, shows: Shows, text: &str) {
        let place = match shows {
            Shows::Status | Shows::Field(_) => None,
            Shows::Switch(key) => self.switches.get_mut(key),
            Shows::StoreBypass => self.thread.store_bypass.as_mut(),
            Shows::IndirectBranch => self.thread.indirect_branch.as_mut(),
            Shows::Pti => return self.show_pti(text == "on"),
        };
        if let Some(place) = place {
            text.clone_into(place);
        }
    }

    fn show_pti(&mut self, on: bool) {
        let has_flag = self.family() == Some(Arch::X86) && !self.cpu.flags.is_empty();
        self.cpu.flags.retain(|flag| flag != "pti" && flag != "kaiser");
        self.cpu.flags.extend((has_flag && on).then(|| "pti".to_owned()));
        self.kpti_logged = (!has_flag).then_some(on);
    }

    /// Sets a sysfs file to a status and its fields.
    pub(super) fn show_file(&mut self, file: &str, status: &str, fields: &[&str]) {
        let are_hidden = Wording::new(status).matches(HIDES_FIELDS);
        let fields = fields.iter().copied().filter(|field| !field.is_empty() && !are_hidden);
        let separator = if self.family() == Some(Arch::Arm64) { ", " } else { "; " };
        let text = Vec::from_iter([status].into_iter().chain(fields)).join(separator);
        self.vulnerabilities.insert(file.to_owned(), text);
    }
}

/// The warnings about unprivileged eBPF take the place of the whole line.
const HIDES_FIELDS: &str = "unprivileged eBPF";
