//! The page of `spectax compare` for two profiles.

use super::words::{between, share, with_range};
use crate::base::number::{count, rough_time as time};
use crate::base::units::rough_size;
use crate::estimate::change::{CallChange, Calls, Change, Unit, Version};
use crate::record::Source;
use crate::report::Page;
use crate::report::document::{Document, Note, Row, Scale, Section, Table};

const MOST_CALLS: usize = 10;

impl Page for Change {
    fn document(&self) -> Document {
        let per = if self.per == Unit::Run { "in each run" } else { "in each second" };
        let answer = match (
            self.before.mitigation_seconds.zip(self.after.mitigation_seconds),
            self.change,
        ) {
            (Some((before, after)), change) => format!(
                "The estimated time spent on mitigations went from {} to {} {per}{}.",
                time(before.best),
                time(after.best),
                change.map(|it| format!(", a change of {}", with_range(it))).unwrap_or_default()
            ),
            (None, _) => {
                "The time spent on mitigations could not be estimated for both profiles.".to_owned()
            }
        };
        let columns = ["Profile", ">Mitigations", ">Range", ">CPU time", ">Share", ">System calls"];
        let versions = Table::new(&columns, [&self.before, &self.after].map(version));
        let rows = self
            .calls
            .iter()
            .enumerate()
            .map(|(at, it)| Row { is_detail: at >= MOST_CALLS, ..call(it) });
        let calls = Table::new(&["Call", ">Before", ">After", ">Cost before", ">Cost after"], rows);
        Document {
            verb: "compare",
            answer: vec![answer],
            sources: vec![Source::Estimated],
            sections: vec![
                Section::new(
                    format!("Time and calls {per}"),
                    [Table { scale: Scale::Value { unit: "s".into() }, ..versions }.into()],
                ),
                Section::new("The calls whose cost changed most", [calls.into()]),
            ],
            notes: self.warnings.iter().map(|text| Note::new("Note", text)).collect(),
            ..Document::default()
        }
    }
}

fn version(version: &Version) -> Row {
    let (spent, unknown) = (version.mitigation_seconds, || "unknown".to_owned());
    let row = Row::new([
        version.name.clone(),
        spent.map_or_else(unknown, |it| time(it.best)),
        spent.map(|it| between(it, time)).unwrap_or_default(),
        time(version.cpu_seconds),
        version.total.map_or_else(unknown, |it| share(it.best)),
        version.syscalls.map_or_else(unknown, count),
    ]);
    spent.into_iter().fold(row, |row, it| row.with_bar(it.best, Some([it.low, it.high])))
}

fn call(change: &CallChange) -> Row {
    let name =
        change.descriptor.iter().fold(change.name.clone(), |name, kind| format!("{name} ({kind})"));
    let calls = |it: Calls| match it.bytes {
        0 => count(it.count),
        bytes => format!("{} of {}", count(it.count), rough_size(bytes)),
    };
    let sides = [change.before, change.after];
    Row::new(
        [name]
            .into_iter()
            .chain(sides.map(calls))
            .chain(sides.map(|it| time(it.mitigation_seconds))),
    )
}
