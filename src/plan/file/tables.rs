//! The `[[workload]]` and `[[config]]` tables of a plan file.

use std::collections::BTreeMap;

use anyhow::Result;
use toml::{Spanned, Value};

use super::{PlanText, explain, schema};
use crate::base::error::{nearest, unknown_name, usage};
use crate::plan::typed::scalar;
use crate::plan::{Config, ConfigDefinition, WorkloadRequest, workloads};
use crate::workload::app::command::CommandOptions;
use crate::workload::app::service::Service;
use crate::workload::app::shell;
use crate::workload::{Spec, SpecKind};

pub type SpannedTable = Spanned<BTreeMap<Spanned<String>, Value>>;
type Keys<'t> = Vec<(&'t Spanned<String>, &'t Value)>;

impl PlanText<'_> {
    /// The table's name with its place, and its other keys in the order written.
    fn split<'t>(&self, table: &'t SpannedTable) -> Result<(Spanned<String>, Keys<'t>)> {
        let (named, mut rest): (Vec<_>, Vec<_>) =
            table.get_ref().iter().partition(|(key, _)| key.get_ref() == "name");
        rest.sort_by_key(|(key, _)| key.span().start);
        match named.first() {
            Some((key, Value::String(name))) => {
                Ok((Spanned::new(key.span(), name.trim().to_owned()), rest))
            }
            Some((key, _)) => Err(self.error(key.span().start, "`name` must be text in quotes")),
            None => match rest.iter().find(|(key, _)| nearest(key.get_ref(), ["name"]).is_some()) {
                Some((key, _)) => self.at(key, Err(unknown_name("key", key.get_ref(), ["name"]))),
                None => Err(self.error(table.span().start, "this table needs a `name`")),
            },
        }
    }

    pub fn config(
        &self,
        table: &SpannedTable,
        earlier: &[ConfigDefinition],
    ) -> Result<ConfigDefinition> {
        let (name, keys) = self.split(table)?;
        let mut definition =
            ConfigDefinition { name: name.get_ref().clone(), settings: Vec::new() };
        for (place, value) in keys {
            let key = place.get_ref();
            for mut text in self.at(place, setting_values(key, value))? {
                if key.ends_with("kernel") && self.folder.join(&text).is_file() {
                    text = self.folder.join(text).to_string_lossy().into_owned();
                }
                self.at(place, Config::default().set(key, &text))?;
                definition.settings.push((key.clone(), text));
            }
        }
        if earlier.iter().any(|other| other.name == definition.name) {
            return Err(self.error(name.span().start, "another configuration has this name"));
        }
        self.at(
            &name,
            definition
                .check_name()
                .and_then(|()| definition.check_bare(earlier.is_empty(), earlier)),
        )?;
        Ok(definition)
    }

    pub fn workload(&self, table: &SpannedTable) -> Result<WorkloadRequest> {
        let (name, keys) = self.split(table)?;
        let has = |wanted: &str| keys.iter().any(|(key, _)| key.get_ref() == wanted);
        if has("run") {
            let mut service: Service = self.typed(&name, &keys)?;
            self.at(&name, service.resolve(&self.folder))?;
            let kind = SpecKind::Service(Box::new(service));
            let spec = Spec { name: name.into_inner(), kind, optional: false, copies: None };
            return Ok(WorkloadRequest::Own { spec, params: Vec::new() });
        }
        // Beside `tree`, `command` is a parameter of the workload `build`.
        if has("command") && !has("tree") {
            let table = self.typed(&name, &keys)?;
            return self.at(&name, Self::command(name.get_ref(), table));
        }
        let WorkloadRequest::Named { name: builtin, mut params } =
            self.at(&name, WorkloadRequest::parse(name.get_ref()))?
        else {
            return Err(self.error(name.span().start, "this is not the name of a workload"));
        };
        let mut places = vec![&name];
        let inline = params.len();
        for (key, value) in &keys {
            params.push((key.get_ref().clone(), self.at(key, scalars(value))?));
            places.push(key);
        }
        let try_first = |count: usize| {
            let wanted = WorkloadRequest::Named {
                name: builtin.clone(),
                params: params[..inline + count].to_vec(),
            };
            workloads::expand(std::slice::from_ref(&wanted), &Vec::new(), &[]).map(|_| wanted)
        };
        // The error points at the first key that causes it.
        try_first(keys.len()).or_else(|error| {
            let same = |count: &usize| {
                try_first(*count).is_err_and(|e| e.to_string() == error.to_string())
            };
            self.at(places[(0..keys.len()).find(same).unwrap_or(keys.len())], Err(error))
        })
    }

    fn command(name: &str, table: schema::Command) -> Result<WorkloadRequest> {
        let schema::Command {
            command,
            metric,
            parse,
            prepare,
            warmup,
            input,
            accept_exit,
            interleave,
            parameters,
        } = table;
        let mut options = CommandOptions {
            parse,
            prepare,
            warmup,
            input,
            accept_exit,
            interleave,
            ..Default::default()
        };
        let argv = match command {
            schema::Words::Line(line) => {
                options.check_pipeline = shell::has_pipe(&line);
                shell::words(&line)?
            }
            schema::Words::List(words) if words.is_empty() => {
                return Err(usage("`command` is empty"));
            }
            schema::Words::List(words) => words,
        };
        let scan = parameters.iter().map(|(key, values)| Ok((key.clone(), scalars(values)?)));
        WorkloadRequest::command(name, argv, metric, options, scan.collect::<Result<_>>()?)
    }

    /// The keys as a typed value, with an error placed at the key that it names.
    fn typed<T: serde::de::DeserializeOwned>(
        &self,
        name: &Spanned<String>,
        keys: &[(&Spanned<String>, &Value)],
    ) -> Result<T> {
        let table: toml::Table =
            keys.iter().map(|(key, value)| (key.get_ref().clone(), (*value).clone())).collect();
        table.try_into().map_err(|error: toml::de::Error| {
            let text = error.to_string();
            let blamed = text
                .strip_prefix("unknown field `")
                .or(text.rsplit_once("in `").map(|(_, key)| key));
            let key = blamed.and_then(|rest| rest.split(['`', '.']).next()).unwrap_or("name");
            let start =
                keys.iter().map(|(key, _)| key.span().start).fold(name.span().start, usize::min);
            let mut lines = self.text[start..].split_inclusive('\n');
            let is_key = |line: &str| line.split('=').next().is_some_and(|left| left.trim() == key);
            let offset = lines
                .clone()
                .position(is_key)
                .map_or(0, |count| lines.by_ref().take(count).map(str::len).sum());
            self.error(start + offset, &explain(error.message()))
        })
    }
}

/// One value, or a list of them.
fn scalars(value: &Value) -> Result<Vec<String>> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(scalar).collect()
}

/// A key's value as the texts that `--config` would take, one after another.
fn setting_values(key: &str, value: &Value) -> Result<Vec<String>> {
    let word = |value: &Value| match value {
        Value::Boolean(flag) => Ok(flag.to_string()),
        value => scalar(value),
    };
    match value {
        Value::Table(table) if key == "env" => {
            table.iter().map(|(name, value)| Ok(format!("{name}={}", word(value)?))).collect()
        }
        Value::Array(items) if matches!(key, "wrap" | "container") => {
            Ok(vec![crate::base::text::shell_join(
                items.iter().map(word).collect::<Result<Vec<_>>>()?,
            )])
        }
        value => scalars(value),
    }
}
