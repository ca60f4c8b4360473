//! The sections of an estimate on what could be changed: the advice, other configurations and
//! other machines.

use super::words::{cores, losses, share, share_row, with_range};
use crate::base::text::listed;
use crate::estimate::{Advice, MachineCost, Options, Outcome, Range};
use crate::report::document::{Block, Row, Section, Table};
use crate::state::MechanismSet;

/// Whose savings the sections show.
#[derive(Clone, Copy)]
pub enum Whose<'a> {
    /// A workload, which uses so many cores.
    Workload { cores: f64 },
    /// One of the examples, by its name.
    Example(&'a str),
}

impl Whose<'_> {
    fn title(self, title: &str) -> String {
        match self {
            Self::Workload { .. } => title.to_owned(),
            Self::Example(name) => format!("{title}, with the figures for {name}"),
        }
    }

    fn cores(self, saving: Option<Range>) -> String {
        match (self, saving) {
            (Self::Workload { cores: used }, Some(saving)) => cores(saving.best * used),
            _ => String::new(),
        }
    }
}

/// The sections that the user asked for, which stand before the advice.
pub fn asked(options: &Options, whose: Whose) -> [Section; 2] {
    [machines(&options.machines, whose), what_if(&options.what_if, whose)]
}

/// The best few options of each kind, and with `--all` every one.
pub fn advice(advice: &[Advice], whose: Whose) -> [Section; 2] {
    let most = if matches!(whose, Whose::Example(_)) { 2 } else { 3 };
    let (keeping, giving_up): (Vec<_>, Vec<_>) =
        advice.iter().partition(|it| it.gives_up.is_empty());
    let table = |caption: &str, options: &[&Advice]| {
        let row = |it: &&Advice| {
            let action = format!("{} {}", it.action, losses(&it.gives_up));
            let saving = format!("saves {}", share(it.saving.best));
            let spared = Some(whose.cores(Some(it.saving))).filter(|it| !it.is_empty());
            Row::new([
                saving,
                spared.map(|it| format!("{it} cores")).unwrap_or_default(),
                action.trim_end().to_owned(),
            ])
        };
        Block::from(
            Table {
                has_code: true,
                ..Table::new(&["", ">", ""], options.iter().take(most).map(row))
            }
            .captioned(caption),
        )
    };
    let blocks = [
        table("Keeping every protection:", &keeping),
        table("Giving up protection, which spectax lists and does not recommend:", &giving_up),
    ];
    let in_full = |it: &Advice| {
        let lost = it.gives_up.iter().map(|lost| {
            format!("It exposes you to {} ({}): {}.", lost.name, lost.lost, lost.attack)
        });
        Row { notes: lost.collect(), ..Row::new([with_range(it.saving), it.action.clone()]) }
    };
    let all =
        Table { has_code: true, ..Table::new(&["Saving", "Option"], advice.iter().map(in_full)) };
    [
        Section::new(whose.title("What you can do"), blocks),
        Section::new("Every option", [all.into()]).detail(),
    ]
}

fn what_if(outcomes: &[Outcome], whose: Whose) -> Section {
    let row = |it: &Outcome| {
        let names = |verb: &str, set: &MechanismSet| {
            let names = set.names();
            let names = listed(&Vec::from_iter(names.split(" + ")), usize::MAX);
            (set.iter().len() > 0).then(|| format!("{verb} {names}"))
        };
        let effects = [names("turns off", &it.ends), names("turns on", &it.starts)];
        let effects = Vec::from_iter(effects.into_iter().flatten()).join(", and ");
        let (of_boot, others) = it.how.split_at(it.boot_parameters);
        let how = match [of_boot.join(" "), others.join(" ")] {
            [boot, process] if boot.is_empty() && process.is_empty() => "It".to_owned(),
            [boot, process] if process.is_empty() => format!("Booting with `{boot}`"),
            [boot, process] if boot.is_empty() => format!("The run-time setting `{process}`"),
            [boot, process] => format!("Booting with `{boot}` and then setting `{process}`"),
        };
        let is_same = it.saving == Some(Range::default()) && it.notes.is_empty();
        let effects =
            if effects.is_empty() && is_same { "changes no mitigation here" } else { &effects };
        let changes = [
            (!effects.is_empty()).then(|| format!("{how} {effects}.")),
            Some(losses(&it.gives_up)),
            it.saving
                .filter(|it| it.best < 0.0)
                .map(|_| "The saving is negative because it adds cost.".to_owned()),
        ];
        let notes = it.notes.iter().map(|note| Some(format!("Note: {note}.")));
        let row = share_row(&it.config, it.saving, [whose.cores(it.saving)]);
        Row { notes: joined(changes.into_iter().chain(notes)), ..row }
    };
    let columns = ["Configuration", ">Saving", ">Range", ">Cores"];
    let table = Table { has_code: true, ..Table::new(&columns, outcomes.iter().map(row)) };
    Section::new(
        whose.title("What other configurations would save, as a share of today's CPU time"),
        [table.into()],
    )
}

/// Says which vulnerabilities a dump predates. `sequel` says what that does to the total.
pub fn predating(machine: &MachineCost, sequel: Option<String>) -> Option<String> {
    let names = listed(&machine.predates, usize::MAX);
    let sentences = [
        (!names.is_empty()).then(|| format!("The dump predates {names}.")),
        sequel,
        machine.doubt.as_ref().map(|why| format!("A current kernel may cost more, because {why}.")),
    ];
    joined(sentences).pop()
}

/// The sentences as one note, or no note if there is none.
fn joined(sentences: impl IntoIterator<Item = Option<String>>) -> Vec<String> {
    let all = Vec::from_iter(sentences.into_iter().flatten().filter(|it| !it.is_empty()));
    (!all.is_empty()).then(|| all.join(" ")).into_iter().collect()
}

fn machines(machines: &[MachineCost], whose: Whose) -> Section {
    let row = |it: &MachineCost| {
        let core = it.microarchitecture.filter(|core| !it.name.contains(core)).unwrap_or_default();
        let as_dumped = it.total.filter(|_| it.total_under_current_kernel.is_some());
        let as_dumped =
            as_dumped.map(|total| format!("Its own kernel pays {}.", with_range(total)));
        let unknown = (it.not_estimated.iter().len() > 0)
            .then(|| format!("This leaves out {}.", it.not_estimated.names()));
        let notes = joined([predating(it, as_dumped), unknown]);
        let spent = it.cores.filter(|_| matches!(whose, Whose::Workload { .. }));
        let spent = spent.map(|it| cores(it.best)).unwrap_or_default();
        Row { notes, ..share_row(&it.name, it.total_today(), [spent, core.to_owned()]) }
    };
    let limit = "This compares what the mitigations cost, from published figures, and not how fast the CPUs are.";
    let table = Table::new(
        &["Machine", ">Share", ">Range", ">Cores", "Microarchitecture"],
        machines.iter().map(row),
    );
    let blocks = [table.into(), Block::Paragraph(limit.into())];
    let title = whose.title("Share of CPU time on other machines, under a current kernel");
    Section::new(title, blocks.into_iter().filter(|_| machines.len() > 1))
}
