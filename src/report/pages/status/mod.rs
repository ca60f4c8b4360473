//! The page of `spectax status`.

mod fleet;
mod model;

pub use fleet::{Fleet, Unreadable};
pub use model::{Status, SwitchLevel, SwitchOffer};

use crate::base::text::counted;
use crate::report::Page;
use crate::report::document::{Block, Document, NextStep, Note, Row, Section, Table};
use crate::state::process::Thread;
use crate::state::{Paid, Protection, State, ThreadState};

/// Past this many threads, a process's threads that are alike share a line.
const MOST_THREADS: usize = 60;

impl Page for Status {
    fn document(&self) -> Document {
        let sections = vec![
            Section::new("", [machine(&self.state).into()]),
            threads(&self.threads, &self.state),
            mechanisms(self),
            vulnerabilities(self),
            switches(self),
        ];
        let notes = self.warnings.iter().map(|text| Note::new("Note", text)).collect();
        Document {
            verb: "status",
            answer: vec![answer(self)],
            sections,
            notes,
            next: self.next.iter().map(|it| NextStep::new(&it.what, &it.command)).collect(),
            ..Document::default()
        }
    }
}

fn answer(status: &Status) -> String {
    let who = match status.threads.first() {
        Some(first) => format!("Process {} ({})", first.pid, first.name),
        None => "An ordinary process".to_owned(),
    };
    match status.active.len() {
        0 if status.vulnerabilities.is_empty() => "What is mitigated here is unknown.".to_owned(),
        0 => format!("{who} pays for no mitigation that the kernel reports."),
        count => {
            format!(
                "{who} pays for {}: {}.",
                counted(count, "mitigation"),
                status.active.join(", ")
            )
        }
    }
}

fn machine(state: &State) -> Table {
    let cpu = &state.cpu;
    let joined = |parts: &[Option<String>]| {
        Some(parts.iter().flatten().cloned().collect::<Vec<_>>().join(", "))
            .filter(|s| !s.is_empty())
    };
    let named = |label: &str, value: &Option<String>| Some(format!("{label} {}", value.as_ref()?));
    let count = cpu.count.map(|count| counted(count as usize, "CPU"));
    let model = joined(&[
        named("family", &cpu.family),
        named("model", &cpu.model),
        named("stepping", &cpu.stepping),
    ]);
    let own = state.mitigation_params();
    let boot = state.cmdline.as_ref().map(|_| match own.is_empty() {
        true => "no mitigation parameters".to_owned(),
        false => own.join(" "),
    });
    let smt = match (state.smt_active, state.smt.as_deref()) {
        (Some(true), _) => Some("on"),
        (_, Some("notsupported")) => Some("none"),
        (Some(false), _) => Some("off"),
        (None, control) => control,
    };
    let pcid = state.flag("fpu").filter(|x86| *x86).map(|_| {
        match (cpu.flags.contains("pcid"), cpu.flags.contains("invpcid")) {
            (true, true) => "yes, with INVPCID",
            (true, false) => "yes, without INVPCID",
            (false, _) => "no",
        }
    });
    let guest = state.hypervisor.as_ref().map(|name| format!("guest of {name} hypervisor"));
    let container = state.container.as_ref().map(|name| format!("{name} container"));
    let seen = state.flag("fpu").map(|_| "no hypervisor seen".to_owned());
    let clears_history = state.active().contains(&"bhb-clear");
    let rows = [
        ("CPU", joined(&[cpu.title(), count, state.arch.clone()])),
        ("Model", model),
        ("BHB loop", cpu.bhb_turns().filter(|_| clears_history).map(|n| format!("{n} turns"))),
        ("Microcode", cpu.microcode.clone()),
        ("Kernel", state.kernel.clone()),
        ("Booted with", boot),
        ("SMT", smt.map(str::to_owned)),
        ("PCID", pcid.map(str::to_owned)),
        ("Virtualization", joined(&[guest.or(seen), container])),
    ];
    Table::of_pairs(rows.into_iter().filter_map(|(label, text)| Some((label, text?))))
}

fn threads(threads: &[Thread], machine: &State) -> Section {
    let alike = |a: &Thread, b: &Thread| {
        threads.len() > MOST_THREADS && a.pid == b.pid && a.state == b.state
    };
    let row = |group: &[Thread]| {
        let Thread { pid, tid, name, state } = &group[0];
        let tid =
            if group.len() > 1 { format!("{tid}+{}", group.len() - 1) } else { tid.to_string() };
        Row::new([[pid.to_string(), tid, name.clone()], controls(state, machine)].concat())
    };
    let titles = [">PID", ">TID", "Name", "SSBD", "Indirect branch", "Seccomp"];
    let table = Table::new(&titles, threads.chunk_by(alike).map(row));
    Section::new("Threads, with those of its descendants (on = mitigated)", [table.into()])
}

fn controls(state: &ThreadState, machine: &State) -> [String; 3] {
    let position = |on: Option<bool>, words: &Option<String>| {
        let words = words.as_deref().unwrap_or_default();
        match on {
            Some(true) if words.contains("force") => "on, forced",
            Some(true) => "on",
            Some(false) if words.starts_with("not ") => "not affected",
            Some(false) => "off",
            None => "unknown",
        }
    };
    let seccomp = match (state.seccomp, state.seccomp_filters) {
        (Some(0), _) => "no".to_owned(),
        (Some(1), _) => "strict".to_owned(),
        (Some(_), Some(count)) => counted(count as usize, "filter"),
        (Some(_), None) => "filtered".to_owned(),
        (None, _) => "unknown".to_owned(),
    };
    let ssbd = match machine.forces_ssbd() {
        true => "on, forced",
        false => position(state.ssbd(), &state.store_bypass),
    };
    let branches = match machine.seccomp_restricts(state) {
        true => "on, by seccomp",
        false => position(state.indirect_branch_restricted(), &state.indirect_branch),
    };
    [ssbd.to_owned(), branches.to_owned(), seccomp]
}

fn mechanisms(status: &Status) -> Section {
    use Paid::{ContextSwitch, KernelCode, KernelEntry, OnRequest, UserCode, VmExit};
    let table = |paid: Paid| {
        let here = status.mechanisms.iter().filter(|found| found.paid == paid);
        let only = if paid == VmExit { ", only while it runs guests" } else { "" };
        Table::of_pairs(here.map(|it| (it.name, it.when)))
            .captioned(format!("{}{only}", paid.words()))
            .into()
    };
    let places = [KernelEntry, KernelCode, ContextSwitch, UserCode, VmExit, OnRequest];
    Section::new("Where the cost falls", places.map(table))
}

fn vulnerabilities(status: &Status) -> Section {
    use Protection::{Mitigated, NotAffected, Partial, Unknown, Vulnerable};
    let with = |wanted| status.vulnerabilities.iter().filter(move |(_, v)| v.protection == wanted);
    let kinds = [
        (Vulnerable, "Vulnerable"),
        (Unknown, "Protection unknown"),
        (Partial, "Partly mitigated, or only on request"),
        (Mitigated, "Mitigated"),
    ];
    let tables = kinds.map(|(protection, caption)| {
        Table::of_pairs(with(protection).map(|(file, it)| (file, &it.raw)))
            .captioned(caption)
            .into()
    });
    let spared: Vec<&str> = with(NotAffected).map(|(file, _)| file.as_str()).collect();
    let spared = (!spared.is_empty()).then(|| format!("Not affected: {}", spared.join(", ")));
    Section::new("Vulnerabilities", tables.into_iter().chain(spared.map(Block::Paragraph)))
}

fn switches(status: &Status) -> Section {
    let levels = [
        (
            SwitchLevel::Process,
            "For one process, without root: `spectax run --configs default,NAME`",
        ),
        (SwitchLevel::Runtime, "For the machine, as root: `spectax run --config NAME:KEY=VALUE`"),
        (SwitchLevel::Boot, "At boot, which takes a guest or a reboot"),
    ];
    let row = |switch: &SwitchOffer| {
        let how = match (&switch.refused, switch.level) {
            (Some(why), _) => format!("not on offer: {why}"),
            (None, SwitchLevel::Runtime) => format!("currently set to {}", switch.how),
            (None, _) => switch.how.clone(),
        };
        (switch.name.clone(), how)
    };
    let tables = levels.map(|(level, caption)| {
        let offers = status.switches.iter().filter(|switch| switch.level == level);
        Table::of_pairs(offers.map(row)).captioned(caption).into()
    });
    Section::new("What can be switched", tables)
}
