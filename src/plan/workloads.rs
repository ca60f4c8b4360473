//! Turns typed workloads into the plan's list: suites and sweeps are expanded.

use std::collections::BTreeMap;

use anyhow::Result;

use super::scan;
use crate::base::error::{unknown_name, usage};
use crate::workload::app::command::CommandOptions;
use crate::workload::rule::Rule;
use crate::workload::{self, Args, Builtin, SUITES, Spec, SpecKind, Suite, Type};

/// Parameter names, each with one value or a list to sweep.
pub type ParamLists = Vec<(String, Vec<String>)>;

/// A workload or a suite as it was asked for.
#[derive(Debug, Clone, PartialEq)]
pub enum WorkloadRequest {
    Named {
        name: String,
        params: ParamLists,
    },
    /// A command or a service. `params` are the lists that a command scans.
    Own {
        spec: Spec,
        params: ParamLists,
    },
}

impl WorkloadRequest {
    /// Parses `NAME` or `NAME:KEY=VALUE,KEY=VALUE,VALUE`.
    pub fn parse(text: &str) -> Result<Self> {
        let (name, params) = text.split_once(':').unwrap_or((text, ""));
        Ok(Self::Named { name: name.trim().to_owned(), params: parse_params(params)? })
    }

    pub fn command(
        name: &str,
        argv: Vec<String>,
        metrics: Vec<Rule>,
        options: CommandOptions,
        params: ParamLists,
    ) -> Result<Self> {
        Rule::check_all(&metrics, &workload::metrics::names())?;
        options.parse.as_deref().map(workload::tools::named).transpose()?;
        let kind = SpecKind::Command { argv, metrics, options };
        let spec = Spec { name: name.to_owned(), kind, optional: false, copies: None };
        check_keys(&params, &scan::placeholders(&spec), "{NAME} of the command")?;
        Ok(Self::Own { spec, params })
    }
}

/// Splits at each comma that has no backslash before it.
fn split_list(text: &str) -> Vec<String> {
    let mut pieces: Vec<String> = Vec::new();
    for piece in text.split(',') {
        match pieces.last_mut().filter(|last| last.ends_with('\\')) {
            Some(last) => last.replace_range(last.len() - 1.., &format!(",{piece}")),
            None => pieces.push(piece.to_owned()),
        }
    }
    pieces
}

/// Parses a list of parameters. A piece with no `=` is another value for the parameter before it.
fn parse_params(text: &str) -> Result<ParamLists> {
    let mut params = ParamLists::new();
    for piece in split_list(text).iter().filter(|piece| !piece.trim().is_empty()) {
        match (piece.split_once('='), params.last_mut()) {
            (Some((key, value)), _) => params.push((key.trim().into(), vec![value.into()])),
            (None, Some((_, values))) => values.push(piece.into()),
            (None, None) => return Err(usage(format!("a parameter is KEY=VALUE, not `{piece}`"))),
        }
    }
    Ok(params)
}

/// `KEY=VALUE` or `KEY=VALUE,VALUE`. There is only one key, so a value may hold `=`.
pub fn parse_override(text: &str) -> Result<(String, Vec<String>)> {
    let (key, values) = text
        .split_once('=')
        .ok_or_else(|| usage(format!("--set takes KEY=VALUE, not `{text}`")))?;
    Ok((key.trim().to_owned(), split_list(values)))
}

fn suites() -> impl Iterator<Item = &'static Suite> {
    SUITES.iter().copied().flatten()
}

/// Expands the suites and sweeps in `wanted` into single workloads. `overrides` replace the
/// parameter of every workload that has it. `active` holds the ids of the active mechanisms, on
/// which some suites depend.
pub fn expand(
    wanted: &[WorkloadRequest],
    overrides: &ParamLists,
    active: &[&str],
) -> Result<Vec<Spec>> {
    let mut specs: Vec<Spec> = Vec::new();
    let mut declared = Vec::new();
    for one in wanted {
        let (name, params) = match one {
            WorkloadRequest::Own { spec, params } => {
                let names = scan::placeholders(spec);
                let given =
                    params.iter().chain(overrides).filter(|(key, _)| names.contains(&&**key));
                for step in scan::steps(spec, given.cloned().collect())? {
                    add(&mut specs, step)?;
                }
                declared.extend(names);
                continue;
            }
            WorkloadRequest::Named { name, params } => (name, params),
        };
        let members = members(name, active)?;
        let own: Vec<&str> =
            members.iter().flat_map(|(entry, _)| entry.params).map(|p| p.name).collect();
        check_keys(params, &own, &format!("parameter of {name}")).map_err(|error| match params
            .len()
        {
            1 => error,
            _ => usage(format!(r"{error} (a comma inside a value is written `\,`)")),
        })?;
        declared.extend(own);
        for (entry, fixed) in members {
            let applies = |(key, _): &&(String, _)| entry.params.iter().any(|p| p.name == key);
            let layers = fixed.iter().chain(params).chain(overrides).filter(applies);
            for spec in sweep(entry, layers.cloned().collect())? {
                add(&mut specs, Spec { optional: entry.name != name, ..spec })?;
            }
        }
    }
    check_keys(overrides, &declared, "parameter for --set")?;
    Ok(specs)
}

fn check_keys(params: &ParamLists, known: &[&str], kind: &str) -> Result<()> {
    match params.iter().find(|(key, _)| !known.contains(&key.as_str())) {
        Some((key, _)) => Err(unknown_name(
            kind,
            key,
            known.iter().copied().collect::<std::collections::BTreeSet<_>>(),
        )),
        None => Ok(()),
    }
}

/// A suite's workloads with their parameters, or the one workload of that name.
fn members(name: &str, active: &[&str]) -> Result<Vec<(&'static Builtin, ParamLists)>> {
    if let Some(entry) = workload::find(name) {
        return Ok(vec![(entry, ParamLists::new())]);
    }
    let Some(suite) = suites().find(|suite| suite.name == name) else {
        let known = workload::all().map(|entry| entry.name).chain(suites().map(|suite| suite.name));
        let error = unknown_name("workload", name, known.chain(super::studies::Study::names()));
        return Err(usage(format!("{error} (a command of your own goes after `--`)")));
    };
    let member = |text: &String| {
        let (name, params) = text.split_once(':').unwrap_or((text, ""));
        let entry = workload::find(name).ok_or_else(|| anyhow::anyhow!("no workload `{name}`"))?;
        Ok((entry, parse_params(params)?))
    };
    (suite.members)(active).iter().map(member).collect()
}

/// One workload for each combination of the listed values.
fn sweep(entry: &Builtin, given: BTreeMap<String, Vec<String>>) -> Result<Vec<Spec>> {
    let in_entry = |error: anyhow::Error| usage(format!("{}: {error:#}", entry.name));
    let mut lists = ParamLists::new();
    for param in entry.params {
        let values = match given.get(param.name) {
            Some(values) if param.kind == Type::Text => vec![values.join(",")],
            Some(values) => scan::with_ranges(values).map_err(in_entry)?,
            None => continue,
        };
        values.iter().try_for_each(|value| param.check(value)).map_err(in_entry)?;
        lists.push((param.name.to_owned(), values));
    }
    let spec = |chosen: Vec<(String, String)>| {
        let args = Args::new(entry.params, &chosen.iter().cloned().collect());
        (entry.check)(&args).map_err(in_entry)?;
        let name = scan::name(entry.name, &chosen);
        let kind =
            SpecKind::Builtin { workload: entry.name.to_owned(), params: args.all().clone() };
        Ok(Spec { name, kind, optional: false, copies: None })
    };
    scan::combinations(&lists).map_err(in_entry)?.into_iter().map(spec).collect()
}

/// Names each step of a built-in workload's sweep by only the parameters that tell the steps apart.
pub fn shorten_names(specs: &mut [Spec]) {
    let all = Vec::from_iter(specs.iter().map(Spec::builtin));
    for (spec, own) in specs.iter_mut().zip(&all) {
        let Some((entry, args)) = own else { continue };
        let steps = || all.iter().flatten().filter(|(other, _)| other.name == entry.name);
        let varies =
            |key: &str| steps().any(|(_, other)| other.optional(key) != args.optional(key));
        let keys = entry.params.iter().map(|param| param.name);
        let shown = keys.filter(|key| varies(key) && spec.name.contains(&format!("{key}=")));
        let chosen = shown.filter_map(|key| Some((key.to_owned(), args.optional(key)?.to_owned())));
        if steps().count() > 1 {
            spec.name = scan::name(entry.name, &Vec::from_iter(chosen));
        }
    }
}

/// Suites overlap, so a repeated workload is added once. Different ones cannot share a name.
fn add(specs: &mut Vec<Spec>, spec: Spec) -> Result<()> {
    match specs.iter_mut().find(|other| other.name == spec.name) {
        Some(other) if other.kind == spec.kind => other.optional &= spec.optional,
        Some(_) => {
            return Err(usage(format!("two workloads are named `{}`: rename one", spec.name)));
        }
        None => specs.push(spec),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(texts: &[&str], overrides: &str) -> Result<Vec<String>> {
        let wanted: Vec<_> =
            texts.iter().map(|text| WorkloadRequest::parse(text)).collect::<Result<_>>()?;
        Ok(expand(&wanted, &parse_params(overrides)?, &[])?
            .into_iter()
            .map(|spec| spec.name)
            .collect())
    }

    #[test]
    fn a_list_sweeps_and_set_overrides_it() {
        let asked = ["pipe-stream:cpus=same,size=64,4k", "getppid", "getppid"];
        let swept = ["pipe-stream:size=64,cpus=same", "pipe-stream:size=4k,cpus=same", "getppid"];
        assert_eq!(names(&asked, "").unwrap(), swept);
        assert_eq!(names(&asked, "size=8").unwrap(), ["pipe-stream:size=8,cpus=same", "getppid"]);
    }

    #[test]
    fn a_path_is_kept_as_it_was_typed() {
        let overrides = vec![parse_override("dir=/my data, two,x=1").unwrap()];
        let specs = expand(&[WorkloadRequest::parse("unpack").unwrap()], &overrides, &[]).unwrap();
        assert_eq!(specs[0].builtin().unwrap().1.optional("dir"), Some("/my data, two,x=1"));
    }

    #[test]
    fn a_value_may_hold_a_comma_before_what_looks_like_a_key() {
        let asked = WorkloadRequest::parse(r"build:tree=/a,b,command=cc -Wl\,-z\,x=1,jobs=1..2");
        let specs = expand(&[asked.unwrap()], &Vec::new(), &[]).unwrap();
        let args = specs[1].builtin().unwrap().1;
        let values = ["tree", "command", "jobs"].map(|name| args.text(name).unwrap());
        assert_eq!(values, ["/a,b", "cc -Wl,-z,x=1", "2"]);
        let error = names(&["build:tree=a,command=cc -Wl,x=1"], "").unwrap_err().to_string();
        assert!(error.contains(r"`\,`"), "{error}");
    }

    #[test]
    fn mistakes_are_named() {
        let error = |text, overrides| names(&[text], overrides).unwrap_err().to_string();
        assert!(error("getpppid", "").contains("did you mean `getppid`"));
        assert!(error("pipe-stream:sise=1", "").contains("did you mean `size`"));
        assert!(error("pipe-stream:size=0", "").contains("out of range"));
        assert!(error("pipe-stream", "scale=1").contains("--set"));
    }
}
