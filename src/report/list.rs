//! What `spectax list` prints: the registry as data, as text and as the reference page.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use crate::base::error::unknown_name;
use crate::base::text::paragraph;
use crate::base::units::rough_size;
use crate::plan::PRESETS;
use crate::plan::auto::names;
use crate::state::catalog::switch;
use crate::workload::{self, Builtin, Kind, Param, SUITES, Type};

#[derive(Debug, Serialize)]
pub struct Listing {
    workloads: Vec<Workload>,
    suites: Vec<Suite>,
    configs: Vec<Config>,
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
/// The room for a workload's name, and for a configuration's or a parameter's.
const SHORT: usize = 15;
const LONG: usize = 20;
/// The room for a name that `auto` proposes.
const LONGEST: usize = 23;

impl Listing {
    /// Everything, with the suites as they are where the mechanisms `active` are.
    pub fn new(active: &[&str]) -> Self {
        let suites = SUITES.iter().copied().flatten().map(|suite| Suite {
            name: suite.name,
            summary: suite.summary,
            members: (suite.members)(active),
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
        Self { workloads, suites: suites.collect(), configs: configs.collect() }
    }

    /// Only the things with these names; all of it if there are none.
    pub fn only(mut self, names: &[String]) -> Result<Self> {
        let workloads = self.workloads.iter().map(|workload| workload.name);
        let known = workloads.chain(self.suites.iter().map(|suite| suite.name));
        let known: Vec<&str> =
            known.chain(self.configs.iter().map(|config| &*config.name)).collect();
        if let Some(wrong) = names.iter().find(|name| !known.contains(&name.as_str())) {
            return Err(unknown_name("name", wrong, known));
        }
        let wanted = |name: &str| names.is_empty() || names.iter().any(|given| given == name);
        self.workloads.retain(|workload| wanted(workload.name));
        self.suites.retain(|suite| wanted(suite.name));
        self.configs.retain(|config| wanted(&config.name));
        Ok(self)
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

    /// A line for each thing.
    pub fn overview(&self) -> String {
        let mut text = String::from("SUITES\n");
        text.extend(self.suites.iter().map(|suite| line(SHORT, suite.name, suite.summary)));
        for (kind, title) in KINDS {
            text += &format!("\n{}", title.to_uppercase());
            for group in self.groups(kind) {
                text += &format!("\n{}", paragraph(&(moved(group[0].moved_by) + ":"), "", ""));
                text.extend(
                    group.iter().map(|workload| line(SHORT, workload.name, workload.summary)),
                );
            }
        }
        let kind = |it: &Config| (it.needs_boot, it.settings.keys().any(|k| switch(k).is_some()));
        for (wanted, title) in [
            ((false, false), "CONFIGURATIONS of a process"),
            ((false, true), "CONFIGURATIONS of the running machine, as root"),
            ((true, false), "CONFIGURATIONS of a boot, with --on vm, reboot or ssh://HOST"),
        ] {
            text += &format!("\n{title}\n");
            let configs = self.configs.iter().filter(|it| !it.from_auto && kind(it) == wanted);
            text.extend(configs.map(|config| line(LONG, &config.name, &config.summary)));
        }
        text += "\nCONFIGURATIONS that `auto` proposes where they apply; each can be named alone\n";
        let proposed =
            self.configs.iter().filter(|it| it.from_auto && !it.name.starts_with("only-"));
        text.extend(proposed.map(|config| line(LONGEST, &config.name, &config.summary)));
        text += &line(LONGEST, "only-NAME", "Turns off all but what without-NAME turns off");
        text + "\nParameters and members: spectax list NAME\n\
                For each mitigation:    spectax list mitigations\n\
                To measure:             spectax run WORKLOAD:KEY=VALUE --configs A,B\n"
    }

    /// All that is known of each thing.
    pub fn details(&self) -> String {
        let heading =
            |name: &str, summary: &str| paragraph(&format!("{name}: {summary}"), "", "  ");
        let workloads = self.workloads.iter().map(|workload| {
            let moved = paragraph(&(moved(workload.moved_by) + "."), "  ", "  ");
            let parameters = workload.parameters.iter().map(|parameter| {
                let name = format!("{}={}", parameter.name, parameter.default.unwrap_or_default());
                line(LONG, &name, &parameter.values)
                    + &paragraph(parameter.help, "      ", "      ")
            });
            heading(workload.name, workload.summary) + &moved + &parameters.collect::<String>()
        });
        let suites = self.suites.iter().map(|suite| {
            heading(suite.name, suite.summary) + &paragraph(&suite.members.join(" "), "  ", "  ")
        });
        let configs = self.configs.iter().map(|config| {
            let settings = config.settings.iter().map(|(key, value)| format!("  {key}={value}\n"));
            heading(&config.name, &config.summary) + &settings.collect::<String>()
        });
        workloads.chain(suites).chain(configs).collect::<Vec<_>>().join("\n")
    }

    pub fn markdown(&self) -> String {
        let mut page = String::from(
            "# Workloads, suites and configurations\n\n\
             `spectax list --format markdown` writes this page.\n\n\
             Parameters follow the name, as in `pipe-stream:size=4k,cpus=sibling`. A list sweeps \
             one: `pipe-stream:size=64,512,4k`.\n",
        );
        let suites = self.suites.iter();
        let suites =
            suites.map(|suite| [code([suite.name]), suite.summary.into(), code(&suite.members)]);
        page += &section("## Suites", ["Suite", "What it covers", "Members"], suites);
        for (kind, title) in KINDS {
            page += &format!("\n## {title}\n");
            for group in self.groups(kind) {
                let rows = group.iter().map(|workload| {
                    let names = workload.parameters.iter().map(|parameter| parameter.name);
                    [code([workload.name]), workload.summary.into(), code(names)]
                });
                let header = ["Workload", "What it measures", "Parameters"];
                page += &section(&(moved(group[0].moved_by) + ":"), header, rows);
            }
        }
        let header = ["Workload", "Parameter", "Default", "Values", "Meaning"];
        let parameters = self.workloads.iter().flat_map(|workload| {
            workload.parameters.iter().map(|Parameter { name, default, values, help }| {
                [code([workload.name]), code([name]), code(default), values.clone(), (*help).into()]
            })
        });
        page += &section("## Parameters", header, parameters);
        let configs = self.configs.iter().map(|config| {
            let settings = config.settings.iter().map(|(key, value)| format!("{key}={value}"));
            [code([&config.name]), config.summary.clone(), code(settings)]
        });
        page + &section("## Configurations", ["Name", "What it changes", "Settings"], configs)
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
        [] => "Moved by no switch".into(),
        _ => format!("Moved by {}", ids.join(", ")),
    }
}

fn line(room: usize, name: &str, summary: &str) -> String {
    paragraph(summary, &format!("  {name:room$} "), &" ".repeat(room + 3))
}

fn code(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| format!("`{}`", word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// A Markdown table under a line of text.
pub(super) fn section<const N: usize>(
    lead: &str,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let row = |cells: [String; N]| {
        format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
    };
    let rows: String = rows.map(row).collect();
    format!("\n{lead}\n\n{}|{}\n{rows}", row(header.map(String::from)), "---|".repeat(N))
}
