//! The page of `spectax estimate`, and of `spectax` alone.

mod change;
mod details;
mod options;
mod payers;
mod words;

use crate::base::number::{quantity, rough_time};
use crate::estimate::{
    Answer, By, Estimation, Overview, PURE_COMPUTE, Priced, Range, Setting, Workload,
};
use crate::record::Source;
use crate::report::document::{Block, Document, NextStep, Note, Row, Section, Table};
use crate::report::{Export, Format, Page, export};
use crate::state::MechanismSet;
use options::Whose;
use words::{cores, label, largest, share_row, with_range};

/// The room that a line has for the largest parts of an example's total.
const PARTS_WIDTH: usize = 52;
/// A range is wide if its high end is this many times its low end.
const WIDE: f64 = 2.0;

impl Page for Answer {
    const EXPORTS: &'static [Export<Self>] = &[
        (Format::Prometheus, |answer| Ok(export::estimate::render(answer))),
        (Format::Folded, payers::folded),
    ];

    fn document(&self) -> Document {
        match self {
            Self::Workload(estimation) => of_workload(estimation),
            Self::Overview(overview) => of_overview(overview),
        }
    }
}

/// The machine and the day, in one line.
fn context(setting: &Setting) -> String {
    let cpu = match (&setting.cpu, setting.microarchitecture) {
        (Some(cpu), Some(core)) if !cpu.contains(core) => format!("{cpu} ({core})"),
        (cpu, _) => cpu.clone().unwrap_or("an unnamed CPU".to_owned()),
    };
    let host = setting.host.as_ref().map(|host| format!("{host}: ")).unwrap_or_default();
    let kernel = setting.kernel.as_ref().map(|it| format!(", kernel {it}")).unwrap_or_default();
    format!("{host}{cpu}{kernel}, {}", setting.date.split('T').next().unwrap_or_default())
}

fn document(answer: Vec<String>, setting: &Setting, sections: Vec<Section>) -> Document {
    let predating = setting.options.dump.as_ref().and_then(|dump| {
        let today = dump.total_under_current_kernel.map(with_range);
        options::predating(dump, today.map(|it| format!("A current kernel would pay {it}.")))
    });
    Document {
        verb: "estimate",
        answer: answer.into_iter().chain(predating).collect(),
        context: vec![context(setting)],
        sources: vec![Source::Estimated],
        sections,
        notes: setting.warnings.iter().map(|text| Note::new("Note", text)).collect(),
        next: setting.next.iter().map(|it| NextStep::new(&it.what, &it.command)).collect(),
        ..Document::default()
    }
}

fn left_out(priced: &Priced, setting: &Setting) -> Block {
    let unknown = priced.not_estimated.iter().map(|gap| gap.mechanism.names());
    let all = Vec::from_iter(unknown.chain(setting.total_leaves_out.iter().cloned()));
    Block::Paragraph(format!("Not counted: {}.", all.join("; ")))
}

fn of_overview(Overview { workloads, options_for, setting }: &Overview) -> Document {
    let with_totals = || workloads.iter().filter_map(|it| Some((&it.name, it.priced.total?)));
    let most = with_totals().max_by(|a, b| a.1.best.total_cmp(&b.1.best));
    let least = with_totals().min_by(|a, b| a.1.best.total_cmp(&b.1.best));
    let answer = match most.zip(least) {
        None if !setting.reports_mitigations => return of_unreported(workloads, setting),
        Some(_) if setting.protections.is_empty() => {
            "No mitigation is active that every process pays for.".to_owned()
        }
        Some(((heavy, most), (light, least))) => format!(
            "Mitigations take an estimated {} of {heavy}, and {} of {light}.",
            words::share(most.best),
            words::share(least.best)
        ),
        None => "What the mitigations cost here could not be estimated.".to_owned(),
    };
    let rows = workloads
        .iter()
        .map(|it| share_row(&it.name, it.priced.total, [largest(&it.priced, PARTS_WIDTH)]));
    let table = Table::new(&["Share of CPU time", ">Total", ">Range", "Largest parts"], rows);
    let (none, whose) = (Priced::default(), Whose::Example(options_for));
    let priced = workloads.iter().find(|it| it.name == *options_for).map_or(&none, |it| &it.priced);
    let shares = Section::new("", [table.into(), left_out(priced, setting)]);
    let [advice, every_option] = options::advice(&setting.options.advice, whose);
    let sections = options::asked(&setting.options, whose).into_iter().chain([shares, advice]);
    let details = [every_option, details::protections(setting), details::method(priced, setting)];
    let mut document = document(vec![answer], setting, sections.chain(details).collect());
    let own = "For your own program (or use --pid, --unit or --container for one that is running)";
    document.next.insert(0, NextStep::new(own, "spectax estimate -- COMMAND"));
    document
}

/// The page for a system that does not say which mitigations it uses, such as macOS. It gives the
/// times that were measured, which an update can be compared by.
fn of_unreported(workloads: &[Workload], setting: &Setting) -> Document {
    let time = |it: &Workload| rough_time(it.seconds_each);
    let measured = workloads.first().map(|it| format!("Here, {} takes {}.", it.name, time(it)));
    let unknown = "How much of that goes to mitigations cannot be estimated.".to_owned();
    let with_calls = workloads.iter().filter(|it| it.name != PURE_COMPUTE);
    let rows = with_calls.map(|it| Row::new([it.name.clone(), time(it)]));
    let times = Section::new("", [Table::new(&["Work", ">CPU time"], rows).into()]);
    document(measured.into_iter().chain([unknown]).collect(), setting, vec![times])
}

fn answer(estimation: &Estimation) -> Vec<String> {
    let Estimation { subject, priced, counts, .. } = estimation;
    let (Some(total), Some(largest)) = (priced.total, priced.parts().next()) else {
        return vec![match priced.not_estimated.is_empty() {
            _ if estimation.idle => format!(
                "There is nothing to estimate, because {subject} was idle: it used {} of CPU time in {}. Watch it under load.",
                quantity(counts.cpu_seconds, "s"),
                quantity(counts.seconds, "s")
            ),
            true if !estimation.setting.reports_mitigations => {
                format!("What mitigations cost {subject} cannot be estimated on this system.")
            }
            true => format!("No mitigation is known to be active for {subject}."),
            false => format!("No active mitigation's cost to {subject} could be estimated."),
        }];
    };
    let of_all = |spent: Range| {
        let (spent, used) = (cores(spent.best), cores(estimation.cores_used));
        format!(" That is {spent} of the {used} cores that it uses.")
    };
    let spent = estimation.cores().map(of_all).unwrap_or_default();
    let headline = format!(
        "Mitigations take an estimated {} of the CPU time of {subject}.{spent}",
        with_range(total)
    );
    let is_wide = counts.syscalls.is_none() && total.high > WIDE * total.low;
    let narrower = " The range is wide because its system calls could not be counted: running as root would narrow it.";
    let part = match largest.likely_causes.first() {
        Some(id) => format!(
            "The largest part cannot be attributed to one mitigation. Its likeliest cause is {}.",
            MechanismSet::from(id).names()
        ),
        None => format!("The largest part is {}.", label(largest)),
    };
    let unranked = match estimation.by {
        Some(By::Call) if estimation.calls.is_empty() => {
            "No system calls were sampled, so they cannot be ranked."
        }
        Some(By::Caller) if estimation.callers.is_empty() => {
            "No call stacks were sampled, so callers cannot be ranked."
        }
        _ => "",
    };
    let lines =
        [headline, format!("{part}{}", if is_wide { narrower } else { "" }), unranked.into()];
    lines.into_iter().filter(|line| !line.is_empty()).collect()
}

fn of_workload(estimation: &Estimation) -> Document {
    let Estimation { priced, setting, .. } = estimation;
    let parts = priced.estimates.iter().map(|row| {
        let remark = match (row.active, row.in_total) {
            (false, _) => "; it is off, and this is what it would add",
            (true, false) => "; not in the total",
            (true, true) => "",
        };
        let source = match (row.costs.words(), row.borrowed_from.is_empty()) {
            ("published", true) => "a published figure for this CPU".to_owned(),
            ("published", false) => "a published figure for another CPU".to_owned(),
            (words, true) => words.to_owned(),
            (words, false) => format!("{words} for another CPU"),
        };
        share_row(label(row), Some(row.share), [format!("{source}{remark}")])
    });
    let table = Table::new(&["Mitigation", ">Share", ">Range", "Source of its cost"], parts);
    let unattributed = priced.estimates.iter().any(|row| !row.likely_causes.is_empty()).then(|| {
        let text = "Unattributed time was measured in the kernel, but could not be assigned to one \
                    mitigation. The saving of an option includes the part that is likely to go with it.";
        Block::Paragraph(text.into())
    });
    let blocks = [Some(table.into()), unattributed, Some(left_out(priced, setting))];
    let blocks = blocks.into_iter().flatten().filter(|_| !estimation.idle);
    let whose = Whose::Workload { cores: estimation.cores_used };
    let [advice, every_option] = options::advice(&setting.options.advice, whose);
    let mut sections = Vec::from_iter(options::asked(&setting.options, whose));
    // A table of configurations or machines answers another question, and takes the screen.
    let is_detail = !setting.options.what_if.is_empty() || !setting.options.machines.is_empty();
    sections.extend(payers::sections(estimation, is_detail));
    let usual = [advice, Section::new("Cost by mitigation", blocks)];
    sections.extend(usual.map(|section| Section { is_detail, ..section }));
    sections.push(details::own_code(&estimation.exposure));
    sections.extend([
        every_option,
        details::protections(setting),
        details::method(priced, setting),
        details::counts(estimation),
    ]);
    sections.sort_by_key(|section| section.is_detail);
    let mut document = document(answer(estimation), setting, sections);
    let is_unknown = |id| priced.not_estimated.iter().any(|gap| gap.mechanism.contains(id));
    let step =
        estimation.next_for_user_code.iter().filter(|_| is_unknown("ssbd") || is_unknown("stibp"));
    document.next.extend(step.map(|it| NextStep::new(&it.what, &it.command)));
    document.next.retain(|_| !estimation.idle);
    document
}
