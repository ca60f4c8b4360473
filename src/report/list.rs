//! What `spectax list` prints: the registry as data, as text and as the reference page.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::Page;
use super::document::{Block, Document, NextStep, Row, Section, Table};
use crate::base::error::unknown_name;
use crate::base::units::rough_size;
use crate::plan::PRESETS;
use crate::plan::auto::names;
use crate::plan::studies::STUDIES;
use crate::state::catalog::switch;
use crate::workload::{self, Builtin, Kind, Param, SUITES, Type};

#[derive(Debug, Serialize)]
pub struct Listing {
    workloads: Vec<Workload>,
    suites: Vec<Suite>,
    studies: Vec<Study>,
    configs: Vec<Config>,
    /// Whether to show parameters, members and settings.
    #[serde(skip)]
    has_details: bool,
    #[serde(skip)]
    marks_code: bool,
}

#[derive(Debug, Serialize)]
struct Workload {
    name: &'static str,
    kind: &'static str,
    summary: &'static str,
    moved_by: &'static [&'static str],
    parameters: Vec<Parameter>,
}

#[derive(Debug, Serialize)]
struct Parameter {
    name: &'static str,
    default: Option<&'static str>,
    values: String,
    help: &'static str,
}

#[derive(Debug, Serialize)]
struct Suite {
    name: &'static str,
    summary: &'static str,
    members: Vec<String>,
}

#[derive(Debug, Serialize)]
struct Study {
    name: &'static str,
    title: &'static str,
    credit: &'static str,
    /// What is not as it was in the study.
    differences: &'static [&'static str],
}

#[derive(Debug, Serialize)]
struct Config {
    name: String,
    summary: String,
    needs_boot: bool,
    settings: BTreeMap<String, String>,
    /// True for a name that `--configs auto` proposes. Its settings are those for any x86 CPU, and
    /// a run uses only those that its machine needs.
    from_auto: bool,
}

const KINDS: [(&str, &str); 2] = [("probe", "Microbenchmarks"), ("app", "Applications")];
const CONFIG_GROUPS: [&str; 4] = [
    "Configurations of a process",
    "Configurations of the running machine, as root",
    "Configurations of a boot, with `--on vm`, `--on reboot` or `--on ssh://HOST`",
    "Configurations that `auto` proposes where they apply, which can also be named alone",
];

impl Listing {
    /// Everything, with the suites as they are where the mechanisms `active` are.
    pub fn new(active: &[&str]) -> Self {
        let suites = SUITES.iter().copied().flatten().map(|suite| Suite {
            name: suite.name,
            summary: suite.summary,
            members: (suite.members)(active),
        });
        let studies = STUDIES.iter().map(|study| Study {
            name: study.name,
            title: study.title,
            credit: study.credit,
            differences: study.differences,
        });
        let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
        let configs = PRESETS.iter().map(|preset| Config {
            name: preset.name.to_owned(),
            summary: preset.summary.to_owned(),
            needs_boot: preset.needs_boot(),
            settings: preset.setting.into_iter().map(owned).collect(),
            from_auto: false,
        });
        let configs = configs.chain(names::all().into_iter().map(|config| Config {
            summary: names::summary(&config),
            needs_boot: !config.machine.boot.params.is_empty(),
            settings:
                config.settings().iter().filter_map(|it| it.split_once('=')).map(owned).collect(),
            name: config.name,
            from_auto: true,
        }));
        let workloads = workload::all().map(Workload::new).collect();
        Self {
            workloads,
            suites: suites.collect(),
            studies: studies.collect(),
            configs: configs.collect(),
            has_details: false,
            marks_code: false,
        }
    }

    /// Only the things with these names; all of it if there are none.
    pub fn only(mut self, names: &[String]) -> Result<Self> {
        let workloads = self.workloads.iter().map(|workload| workload.name);
        let known = workloads.chain(self.suites.iter().map(|suite| suite.name));
        let known = known.chain(self.studies.iter().map(|study| study.name));
        let known: Vec<&str> =
            known.chain(self.configs.iter().map(|config| &*config.name)).collect();
        if let Some(wrong) = names.iter().find(|name| !known.contains(&name.as_str())) {
            return Err(unknown_name("name", wrong, known));
        }
        let wanted = |name: &str| names.is_empty() || names.iter().any(|given| given == name);
        self.workloads.retain(|workload| wanted(workload.name));
        self.suites.retain(|suite| wanted(suite.name));
        self.studies.retain(|study| wanted(study.name));
        self.configs.retain(|config| wanted(&config.name));
        Ok(Self { has_details: !names.is_empty(), ..self })
    }

    /// Workloads of one kind, with those that the same mechanisms move put together.
    fn groups(&self, kind: &str) -> Vec<Vec<&Workload>> {
        let mut groups: Vec<Vec<&Workload>> = Vec::new();
        for workload in self.workloads.iter().filter(|workload| workload.kind == kind) {
            match groups.iter_mut().find(|group| group[0].moved_by == workload.moved_by) {
                Some(group) => group.push(workload),
                None => groups.push(vec![workload]),
            }
        }
        groups.sort_by_key(|group| group[0].moved_by.is_empty());
        groups
    }

    /// Turns the listing into the reference page, which has every detail and marks names as code.
    pub fn for_reference(self) -> Self {
        Self { has_details: true, marks_code: true, ..self }
    }

    fn code(&self, words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        let mark = if self.marks_code { "`" } else { "" };
        Vec::from_iter(words.into_iter().map(|it| format!("{mark}{}{mark}", it.as_ref()))).join(" ")
    }

    /// A table whose columns past the first two are shown only with the details.
    fn table<const N: usize>(
        &self,
        titles: [&str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) -> Table {
        let titles = if self.has_details { &titles[..] } else { &["", ""] };
        Table { has_code: true, ..Table::new(titles, rows.map(Row::new)) }
    }

    fn workloads(&self, (kind, title): (&str, &str)) -> Section {
        let tables = self.groups(kind).into_iter().map(|group| {
            let rows = group.iter().map(|it| [self.code([it.name]), it.summary.to_owned()]);
            self.table(["Workload", "What it measures"], rows).captioned(moved(group[0].moved_by))
        });
        Section::new(title, tables.map(Block::from))
    }

    fn parameters(&self) -> Section {
        let all = self.workloads.iter().filter(|_| self.has_details);
        let rows = all.flat_map(|workload| {
            workload.parameters.iter().map(|Parameter { name, default, values, help }| {
                let setting = format!("{name}={}", default.unwrap_or_default());
                let meaning = format!("{}. Values: {values}.", help.trim_end_matches('.'));
                [self.code([workload.name]), self.code([setting]), meaning]
            })
        });
        let table = self.table(["Workload", "Parameter and default", "Meaning"], rows);
        Section::new("Parameters", [Table { grouping: 1, ..table }.into()])
    }

    fn configs(&self) -> impl Iterator<Item = Section> {
        let group = |it: &Config| match it {
            Config { from_auto: true, .. } => 3,
            Config { needs_boot: true, .. } => 2,
            _ => usize::from(it.settings.keys().any(|key| switch(key).is_some())),
        };
        CONFIG_GROUPS.into_iter().enumerate().map(move |(index, title)| {
            let rows = self.configs.iter().filter(|it| group(it) == index).map(|config| {
                let settings = config.settings.iter().map(|(key, value)| format!("{key}={value}"));
                [self.code([&config.name]), config.summary.clone(), self.code(settings)]
            });
            Section::new(title, [self.table(["Name", "What it changes", "Settings"], rows).into()])
        })
    }
}

impl Page for Listing {
    fn document(&self) -> Document {
        let suites = self.suites.iter();
        let suites =
            suites.map(|it| [self.code([it.name]), it.summary.into(), self.code(&it.members)]);
        let suites = self.table(["Suite", "What it covers", "Members"], suites);
        let mut sections = vec![Section::new("Suites", [suites.into()])];
        let studies = self.studies.iter().map(|it| {
            [
                self.code([it.name]),
                format!("{}, by {}", it.title, it.credit),
                it.differences.join(" "),
            ]
        });
        let studies = self.table(["Study", "Its subject", "What differs today"], studies);
        sections
            .push(Section::new("Studies of 2018, which `spectax run` repeats", [studies.into()]));
        sections.extend(KINDS.map(|kind| self.workloads(kind)));
        sections.push(self.parameters());
        sections.extend(self.configs());
        let introduction = [
            "These are the workloads, suites and configurations that `spectax run` takes. \
             `spectax list --format markdown` writes this page.",
            "Parameters follow the name, as in `pipe-stream:size=4k,cpus=sibling`. A list sweeps \
             one: `pipe-stream:size=64,512,4k`.",
        ];
        let next = [
            NextStep::new("For the parameters, members or settings of one", "spectax list NAME"),
            NextStep::new("For how each mitigation is measured", "spectax list mitigations"),
            NextStep::new("To measure", "spectax run WORKLOAD:KEY=VALUE --configs A,B"),
        ];
        Document {
            verb: "list",
            answer: introduction.into_iter().filter(|_| self.marks_code).map(Into::into).collect(),
            sections,
            next: next.into_iter().filter(|_| !self.has_details).collect(),
            ..Document::default()
        }
    }
}

impl Workload {
    fn new(entry: &Builtin) -> Self {
        Self {
            name: entry.name,
            kind: KINDS[usize::from(matches!(entry.kind, Kind::App { .. }))].0,
            summary: entry.summary,
            moved_by: entry.moved_by,
            parameters: entry.params.iter().map(Parameter::new).collect(),
        }
    }
}

impl Parameter {
    fn new(param: &Param) -> Self {
        let values = match param.kind {
            Type::Count(low, high) => format!("{low} to {high}"),
            Type::Size(low, high) => format!("{} to {}", rough_size(low), rough_size(high)),
            Type::Duration => "a length of time".into(),
            Type::Flag => "on, off".into(),
            Type::Choice(choices) => choices.join(", "),
            Type::Word => "a name or a number".into(),
            Type::Text => "text".into(),
        };
        let default = Some(param.default).filter(|default| !default.is_empty());
        Self { name: param.name, default, values, help: param.help }
    }
}

fn moved(ids: &[&str]) -> String {
    match ids {
        [] => "Affected by no switch".into(),
        _ => format!("Affected by {}", ids.join(", ")),
    }
}
