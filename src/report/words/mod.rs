//! The sentences for what the analysis finds. Every format takes them from here, so the text and
//! the JSON say the same.

mod gate;
mod summary;
mod warnings;

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

pub use gate::banner;
pub use summary::{of_history, of_report};

use super::document::Note;
use crate::analysis::{
    Caveat, Comparison, Design, Figure, Outlier, Reason, Report, Step, Subject, Verdict, Warning,
};
use crate::base::number::{interval, percent};
use crate::base::text::listed;
use crate::record::{Check, Skip, Source};
use crate::workload::Better;

/// Makes each of these types appear in the JSON as its sentence.
macro_rules! serialize_as_sentence {
    ($($name:ty),*) => {$(
        impl Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                String::schema_name()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                String::json_schema(generator)
            }
        }
    )*};
}

serialize_as_sentence!(Caveat, Design, Outlier, Reason, Warning);

/// A source, a check or a direction as the JSON spells it. An unknown direction is `unknown`.
pub fn word(value: impl Serialize) -> String {
    serde_json::to_value(value).unwrap_or_default().as_str().unwrap_or("unknown").to_owned()
}

/// ` (emulated)` and the like, to follow any figure that was not measured on a real CPU.
pub fn label(source: Source) -> String {
    if source == Source::Measured { String::new() } else { format!(" ({})", word(source)) }
}

/// A metric's name, with its direction unless that is the usual one.
pub fn metric(name: &str, better: Option<Better>) -> String {
    match better {
        Some(Better::Higher) => format!("{name} (higher is better)"),
        _ => name.to_owned(),
    }
}

/// The interval of a cost. One that includes zero gives only an upper bound.
pub fn cost_range(figure: Figure) -> String {
    match figure.interval {
        Some([low, high]) if low < 0.0 && high > 0.0 => format!("up to {}", percent(high)),
        ends => interval(ends),
    }
}

pub fn texts<T: ToString>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

/// The metric and its change, with the interval and the caveats.
fn change(row: &Comparison) -> String {
    let Figure { change, interval: ends } = row.figure();
    let range =
        ends.map_or("no interval".to_owned(), |_| format!("95% interval {}", interval(ends)));
    let notes = [vec![range], texts(row.caveats())].concat();
    format!("{} {} ({})", row.metric, percent(change), notes.join("; "))
}

/// What changed in the recorded state at a step of a history.
pub fn cause(step: &Step, most: usize) -> String {
    match step.changed.as_slice() {
        [] => "Nothing that was recorded changed there.".to_owned(),
        changed => format!("What changed there: {}.", listed(changed, most)),
    }
}

/// What a reader must know before trusting a report's figures.
pub fn notes(report: &Report) -> Vec<Note> {
    let configs = report.configs.iter().filter_map(|config| {
        let kind = match config.check {
            Check::Refused => "Refused",
            Check::Mismatch => "Not applied",
            Check::Verified | Check::Same | Check::Unverified => return None,
        };
        let reason = config.reason.as_deref().unwrap_or(kind);
        let mut skips = report.failures.iter().chain(&report.skipped);
        let said = skips.any(|skip| skip.name == config.name && skip.reason == reason);
        (!said).then(|| Note::new(kind, format!("{}: {reason}", config.name)))
    });
    let failures = skips(&report.failures).map(|text| Note::new("Failed", text));
    configs.chain(failures).chain(warning_notes(&report.warnings)).collect()
}

pub fn warning_notes(warnings: &[Warning]) -> impl Iterator<Item = Note> {
    warnings.iter().map(|warning| Note::new("Warning", warning.to_string()))
}

/// One sentence for each reason, with the names that it applies to.
pub fn skips(skips: &[Skip]) -> impl Iterator<Item = String> {
    skips.chunk_by(|a, b| a.reason == b.reason).map(|alike| {
        let names = Vec::from_iter(alike.iter().map(|skip| &skip.name));
        format!("{}: {}", listed(&names, 8), alike[0].reason)
    })
}

impl Display for Verdict {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl Display for Subject {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self { machine, workload, metric, config, .. } = self;
        let on = if machine.is_empty() { "" } else { " on " };
        write!(f, "{workload} {metric} under {config}{on}{machine}")
    }
}

impl Display for Caveat {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::ByMean(None) => write!(f, "by the mean, with rare stalls"),
            Self::ByMean(Some(typical)) => {
                write!(f, "by the mean, with rare stalls; a typical trial is {}", percent(*typical))
            }
            Self::MayStall(None) => write!(f, "rare stalls may change this"),
            Self::MayStall(Some(mean)) => {
                write!(f, "with rare stalls, the mean is {}", percent(*mean))
            }
            Self::AlsoChanged(changes) => write!(f, "also changed: {}", changes.join(", ")),
            Self::GuestChanged(mechanisms) => {
                write!(f, "the guest's own mitigations changed too: {}", mechanisms.names())
            }
        }
    }
}

impl Display for Outlier {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let what = match &self.ratio_of {
            Some([config, baseline]) => &format!("ratio of {config} to {baseline}"),
            None => &self.metric,
        };
        let (workload, percent) = (&self.workload, self.distance * 100.0);
        write!(f, "Its {what} in {workload} is {percent:+.0}% from the group's median.")?;
        match &self.against {
            Some((other, changes)) if changes.is_empty() => {
                write!(f, " No recorded cause sets it apart from {other}.")
            }
            Some((other, changes)) => write!(f, " From {other} to it: {}.", listed(changes, 4)),
            None => Ok(()),
        }
    }
}

impl Display for Design {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Interleaved => {
                "Every configuration ran once per block, in random order. A trial is a fresh \
                 process or boot, and its value is the mean of the middle half of its samples. A \
                 change is the trimmed mean of the blocks' log ratios, with a 95% interval from \
                 Student's t. Verdicts follow the mean where stalls clearly hit one side more."
            }
            Self::Imported => {
                "Each imported value counts as one trial. A change is the difference between \
                 trimmed means of logarithms, block by block where the file has blocks, with a \
                 95% interval from Student's t."
            }
            Self::AcrossRuns => {
                "The sides were not interleaved, so each run counts as one trial. The 95% interval \
                 comes from the spread between runs, where a side has three or more. Otherwise it \
                 allows for a drift of 3% a run, or for more if the placebo or the runs' own \
                 trials show more."
            }
        })?;
        f.write_str(" Verdicts are corrected for the number of rows (Holm).")
    }
}
