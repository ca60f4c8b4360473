//! The Phoronix Test Suite's `composite.xml`. Each of its systems is a configuration.

use std::collections::BTreeMap;

use roxmltree::{Document, Error, Node, ParsingOptions};

use super::collect::{Collector, ONLY_CONFIG, SeriesKey, UNKNOWN_MACHINE};
use super::{ImportOptions, Importer, Loaded, ParseError, error_at, quoted, units};
use crate::base::parse::line_of;
use crate::record::Skip;
use crate::state::{State, cmdline};
use crate::workload::Better;

pub const IMPORTER: Importer = Importer { name: "Phoronix", detect, read };

const END: &str = "</PhoronixTestSuite>";
const MOST_NODES: u32 = 5_000_000;
/// Parts of a system's description that could explain a difference, with our names for them.
const FACTS: [(&str, &str); 5] = [
    ("File-System", "file system"),
    ("OS", "operating system"),
    ("Compiler", "compiler"),
    ("Memory", "memory"),
    ("Disk", "disk"),
];

/// Accepts any XML, so that XML from other sources gets a better message than the table reader
/// could give.
fn detect(head: &str) -> bool {
    ["<?xml", "<!", "<Phoronix", "<html"].iter().any(|start| head.trim_start().starts_with(start))
        || head.contains("\n<PhoronixTestSuite>")
}

fn children<'a>(node: Node<'a, 'a>, tag: &str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children().filter(move |child| child.has_tag_name(tag))
}

fn text_of<'a>(node: Node<'a, 'a>, tag: &str) -> &'a str {
    children(node, tag).next().and_then(|child| child.text()).unwrap_or_default().trim()
}

struct TestedSystem<'a> {
    name: &'a str,
    state: State,
    facts: BTreeMap<String, String>,
}

fn read(text: &str, options: &ImportOptions) -> Result<Loaded, ParseError> {
    if !text.contains("<PhoronixTestSuite") {
        return Err(error_at(
            1,
            "this is XML or HTML, but not a result of the Phoronix Test Suite",
        ));
    }
    // The XML may be surrounded by the text of an email or by a Markdown code fence.
    let start = ["<?xml", "<!DOCTYPE", "<Phoronix"]
        .iter()
        .filter_map(|tag| text.find(tag))
        .min()
        .unwrap_or(0);
    let end = text.rfind(END).map_or(text.len(), |at| at + END.len()).max(start);
    let above = line_of(text, &text[start..]) - 1;
    let limits = ParsingOptions { nodes_limit: MOST_NODES, ..ParsingOptions::default() };
    let document = Document::parse_with_options(&text[start..end], limits).map_err(|error| {
        let (line, damaged) =
            (above + error.pos().row as usize, format!("the XML is damaged: {error}"));
        match error {
            Error::NodesLimitReached => error_at(
                line,
                format!("the XML has more than {MOST_NODES} nodes, which is the limit"),
            ),
            Error::AttributesLimitReached | Error::NamespacesLimitReached => {
                error_at(line, format!("the XML is too large: {error}"))
            }
            Error::DtdDetected => error_at(line, "XML with a DTD is not read: remove the DOCTYPE"),
            Error::UnexpectedEndOfStream | Error::UnclosedRootNode => {
                error_at(text.lines().count(), damaged)
            }
            _ => error_at(line, damaged),
        }
    })?;
    let at = |node: Node, cause| {
        error_at(above + document.text_pos_at(node.range().start).row as usize, cause)
    };
    let root = document.root_element();

    let systems: Vec<TestedSystem> = children(root, "System").map(system).collect();
    // Systems with different CPUs are still compared, as the file's author meant them to be.
    let mut cpus: Vec<_> = systems.iter().map(|system| system.state.cpu.name.as_deref()).collect();
    cpus.dedup();
    let machine = match cpus[..] {
        [Some(cpu)] => cpu,
        [_, _, ..] => "unlike machines",
        _ => UNKNOWN_MACHINE,
    };
    let mut collector = Collector::new(false);
    for system in &systems {
        let config = if systems.len() == 1 { ONLY_CONFIG } else { system.name };
        collector
            .describe(machine, config, system.state.clone())
            .map_err(|cause| at(root, cause))?;
    }
    for result in children(root, "Result") {
        add(&mut collector, result, machine, &systems).map_err(|(node, cause)| at(node, cause))?;
    }
    if collector.is_empty() {
        return Err(at(root, "no test in this file has a result".to_owned()));
    }
    collector.guard_baselines(options);
    Ok(collector.finish(options.better).into())
}

fn system<'a>(node: Node<'a, 'a>) -> TestedSystem<'a> {
    let json: serde_json::Value = serde_json::from_str(text_of(node, "JSON")).unwrap_or_default();
    let note = |key: &str| json[key].as_str().map(str::to_owned);
    let parts = [text_of(node, "Hardware"), text_of(node, "Software")].map(|list| list.split(", "));
    let parts: BTreeMap<&str, &str> =
        parts.into_iter().flatten().filter_map(|part| part.split_once(": ")).collect();

    let security = note("security").unwrap_or_default();
    let mut state = State::from_pairs(security_pairs(&security));
    if let Some(kernel) = parts.get("Kernel") {
        let (release, arch) = kernel.split_once(" (").unzip();
        state.kernel = Some(release.unwrap_or(kernel).to_owned());
        state.arch = arch.and_then(|arch| arch.split(')').next()).map(str::to_owned);
    }
    if let Some(processor) = parts.get("Processor") {
        let name = processor.split(" @ ").next().and_then(|name| name.split(" (").next());
        state.cpu.name = name.map(str::to_owned);
        // `(2 Cores / 4 Threads)` or `(8 Cores)`.
        let counts = processor.rsplit(['(', '/']).next().unwrap_or_default();
        state.cpu.count = counts.split_whitespace().next().and_then(|count| count.parse().ok());
    }
    state.cpu.microcode = note("cpu-microcode");
    state.governor = note("cpu-scaling-governor");
    // Phoronix leaves this note out when it has no parameters to report.
    let none = || note("security").map(|_| "none".to_owned());
    state.cmdline = note("kernel-parameters").map(|line| cmdline::masked(&line)).or_else(none);
    let fact = |(key, name): (&str, &str)| Some((name.to_owned(), (*parts.get(key)?).to_owned()));
    let mut facts: BTreeMap<String, String> = FACTS.into_iter().filter_map(fact).collect();
    // Versions of 2018 list the mitigations without the names of the vulnerabilities.
    if state.vulnerabilities.is_empty() && !security.is_empty() {
        facts.insert("security".to_owned(), security.clone());
    }
    TestedSystem { name: text_of(node, "Identifier"), state, facts }
}

/// `a: x + b: y + z` gives `a` with `x`, and `b` with `y + z`.
fn security_pairs(security: &str) -> Vec<(&str, String)> {
    let mut pairs: Vec<(&str, String)> = Vec::new();
    let is_name = |name: &str| name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    for part in security.split(" + ") {
        match (part.split_once(": ").filter(|(name, _)| is_name(name)), pairs.last_mut()) {
            (Some((name, text)), _) => pairs.push((name, text.to_owned())),
            (None, Some((_, text))) => *text += &format!(" + {part}"),
            (None, None) => {}
        }
    }
    pairs
}

fn add<'a>(
    collector: &mut Collector,
    result: Node<'a, 'a>,
    machine: &str,
    systems: &[TestedSystem],
) -> Result<(), (Node<'a, 'a>, String)> {
    let workload = match (text_of(result, "Title"), text_of(result, "Description")) {
        (title, "") => title.to_owned(),
        (title, description) => format!("{title}: {description}"),
    };
    let skip = |reason: String| Skip { name: workload.clone(), reason };
    if !["BAR_GRAPH", ""].contains(&text_of(result, "DisplayFormat")) {
        collector.skipped.push(skip("it is a trace or a pass mark, not a measurement".to_owned()));
        return Ok(());
    }
    let unit = text_of(result, "Scale");
    let better = match text_of(result, "Proportion") {
        "HIB" => Some(Better::Higher),
        "LIB" => Some(Better::Lower),
        _ => None,
    };
    // A test may give several results under one description, each in its own unit.
    let metric = if units::time(unit).is_some() { "time" } else { unit };

    for entry in children(result, "Data").flat_map(|data| children(data, "Entry")) {
        let name = text_of(entry, "Identifier");
        let system = systems.iter().find(|system| system.name == name);
        let config = if systems.len() == 1 && system.is_some() { ONLY_CONFIG } else { name };
        let key = SeriesKey { machine, workload: &workload, metric, config, unit, better };
        let runs = match (text_of(entry, "RawString"), text_of(entry, "Value")) {
            (_, "") => {
                collector.skipped.push(skip(format!("it has no result on {name}")));
                collector.missing(&key).map_err(|cause| (entry, cause))?;
                continue;
            }
            ("", value) => value,
            (runs, _) => runs,
        };
        let values = collector.values(&key).map_err(|cause| (entry, cause))?;
        values.facts = system.map(|system| system.facts.clone()).unwrap_or_default();
        let version = Some(text_of(result, "AppVersion")).filter(|version| !version.is_empty());
        let title = text_of(result, "Title");
        values
            .facts
            .extend(version.map(|version| (format!("{title} version"), version.to_owned())));
        for run in runs.split(':').filter(|run| !run.is_empty()) {
            let value = run.trim().parse().map_err(|_| format!("{} is not a number", quoted(run)));
            value.and_then(|value| values.push(value, None)).map_err(|cause| (entry, cause))?;
        }
    }
    Ok(())
}
