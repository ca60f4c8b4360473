//! The page for a profile from `perf report` or for folded stacks.

use crate::estimate::SymbolShares;
use crate::record::Source;
use crate::report::Page;
use crate::report::document::{Block, Document, NextStep, Note, Row, Section, Table};

const WHY: [&str; 3] = [
    "Retpolines and return thunks make the CPU mispredict a branch or a return. A profiler bills \
     that delay to the function where execution continues, and not to the thunk.",
    "A timer takes no samples while interrupts are off, as they are on the way into and out of the \
     kernel. That time is billed to the code that runs next, often the C library's wrapper of a \
     system call.",
    "Page-table isolation, IBRS and buffer clearing are a few instructions inside the kernel's entry \
     code, and have no function of their own. The cache and TLB misses that follow them are spread \
     over all other code.",
];

/// A share with the two decimals that perf prints.
fn percent(share: f64) -> String {
    if share < 0.00005 { "under 0.01%".to_owned() } else { format!("{:.2}%", share * 100.0) }
}

impl Page for SymbolShares {
    fn document(&self) -> Document {
        let answer = if self.mechanisms.is_empty() {
            ["No sample in this profile is in a mitigation's own function.".to_owned(),
             "That does not show that mitigations are free: a profile misses most of their cost.".to_owned()]
        } else {
            [format!("Mitigation functions hold {} of this profile's samples.", percent(self.lower_bound)),
             "That is a lower bound on what mitigations cost, and the real cost can be many times as high.".to_owned()]
        };
        let rows = self.mechanisms.iter().map(|it| {
            let symbols = Vec::from_iter(it.symbols.keys().map(String::as_str)).join(", ");
            Row::new([it.name.to_owned(), percent(it.share), symbols]).with_bar(it.share, None)
        });
        let event = self.event.as_ref().map(|event| format!(", with samples of {event}"));
        Document {
            verb: "report",
            answer: answer.into(),
            context: vec![format!("Imported from {}{}.", self.input, event.unwrap_or_default())],
            sources: vec![Source::Imported],
            sections: vec![
                Section::new(
                    "",
                    [Table::new(&["Mitigation", ">Samples", "Functions"], rows).into()],
                ),
                Section::new(
                    "Why a profile shows too little",
                    [Block::List(WHY.map(String::from).into())],
                ),
            ],
            notes: self.warnings.iter().map(|text| Note::new("Warning", text)).collect(),
            next: vec![NextStep::new(
                "To estimate the whole cost, run this on the machine while the program is busy",
                "spectax estimate --pid PID",
            )],
            ..Document::default()
        }
    }
}
