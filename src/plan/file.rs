//! Reads a plan file. Every error has the file and the line.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::configs::Definition;
use super::keys::split_words;
use super::workloads::{self, Wanted};
use super::{Accel, Config, Draft, GuestOptions, MachineOptions, On};
use crate::base::error::{nearest, unknown_name, usage};
use crate::base::{input, units};
use crate::workload::app::service::Service;
use crate::workload::{Spec, What};

const SIZE_LIMIT: u64 = 4 << 20;

type Table = Spanned<BTreeMap<Spanned<String>, Value>>;

/// A spectax plan: workloads × configurations. Flags on the command line override its keys.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "spectax plan")]
pub(super) struct File {
    /// Where to measure: local, vm, reboot or ssh://[USER@]HOST[:PORT].
    #[schemars(with = "Option<String>")]
    on: Option<Spanned<String>>,
    /// How long to measure: "30s", or a number of seconds.
    #[schemars(with = "Option<super::schema::Scalar>")]
    budget: Option<Spanned<Value>>,
    /// How many times to run every configuration, in place of a budget.
    #[schemars(with = "Option<std::num::NonZeroU32>")]
    blocks: Option<Spanned<std::num::NonZeroU32>>,
    seed: Option<u64>,
    /// The longest that one trial may take.
    #[schemars(with = "Option<super::schema::Scalar>")]
    timeout: Option<Spanned<Value>>,
    /// The CPU that microbenchmarks are pinned to.
    pin: Option<usize>,
    /// The configurations that the others are compared with, if not the first.
    #[serde(default)]
    baselines: Vec<String>,
    /// The kernel image that guests boot.
    kernel: Option<PathBuf>,
    accel: Option<Accel>,
    /// QEMU's CPU model.
    cpu: Option<String>,
    vcpus: Option<std::num::NonZeroU8>,
    /// The guests' memory: "2G".
    #[schemars(with = "Option<String>")]
    memory: Option<Spanned<String>>,
    #[serde(default)]
    machine: MachineOptions,
    #[serde(default)]
    #[schemars(with = "Vec<super::schema::Workload>")]
    workload: Vec<Table>,
    #[serde(default)]
    #[schemars(with = "Vec<super::schema::Config>")]
    config: Vec<Table>,
}

struct Source<'a> {
    path: &'a Path,
    text: &'a str,
    /// Relative paths in the plan start here.
    folder: PathBuf,
}

pub fn read(path: &Path) -> Result<Draft> {
    parse(path, &input::read_text(path, SIZE_LIMIT)?)
}

fn parse(path: &Path, text: &str) -> Result<Draft> {
    let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
    let source = Source { path, text, folder };
    let file: File = toml::from_str(text).map_err(|error| {
        source.error(error.span().map_or(0, |span| span.start), &explain(error.message()))
    })?;
    if file.workload.is_empty() && file.config.is_empty() {
        return Err(source
            .error(0, "the plan is empty: add a [[workload]] or [[config]] table with a `name`"));
    }
    if let (Some(_), Some(blocks)) = (&file.budget, &file.blocks) {
        return Err(source.error(blocks.span().start, "give either `budget` or `blocks`"));
    }
    let duration = |value: &Value| units::parse_duration(&scalar(value)?);
    let mut definitions = Vec::new();
    for table in &file.config {
        definitions.push(source.config(table, &definitions)?);
    }
    Ok(Draft {
        workloads: file
            .workload
            .iter()
            .map(|table| source.workload(table))
            .collect::<Result<_>>()?,
        names: definitions.iter().map(|definition| definition.name.clone()).collect(),
        definitions,
        on: source.optional(&file.on, |text| On::parse(text))?,
        budget: source.optional(&file.budget, duration)?,
        blocks: file.blocks.map(|blocks| blocks.get_ref().get()),
        seed: file.seed,
        timeout: source.optional(&file.timeout, duration)?,
        pin: file.pin,
        baselines: file.baselines,
        guest: GuestOptions {
            kernel: file.kernel.map(|kernel| source.folder.join(kernel)),
            accel: file.accel,
            cpu: file.cpu,
            vcpus: file.vcpus.map(|count| count.get().into()),
            memory: source.optional(&file.memory, |text| units::parse_size(text))?,
        },
        machine: MachineOptions {
            ssh_config: file.machine.ssh_config.as_ref().map(|path| source.folder.join(path)),
            remote_binary: file.machine.remote_binary.as_ref().map(|path| source.folder.join(path)),
            ..file.machine
        },
        ..Draft::default()
    })
}

impl Source<'_> {
    fn error(&self, offset: usize, cause: &str) -> anyhow::Error {
        let number = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        let line = self.text.lines().nth(number - 1).unwrap_or_default().trim();
        let quotes =
            if line.contains(['“', '”', '‘', '’']) { " (use straight quotes)" } else { "" };
        usage(format!(
            "{}:{number}: {cause}{quotes}\n  line {number} | {line:.100}",
            self.path.display()
        ))
    }

    fn at<T, S>(&self, place: &Spanned<S>, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.error(place.span().start, &format!("{error:#}")))
    }

    fn optional<T, S>(
        &self,
        value: &Option<Spanned<S>>,
        parse: impl Fn(&S) -> Result<T>,
    ) -> Result<Option<T>> {
        value.as_ref().map(|value| self.at(value, parse(value.get_ref()))).transpose()
    }

    /// The table's name with its place, and its other keys in the order written.
    fn split<'t>(
        &self,
        table: &'t Table,
    ) -> Result<(Spanned<String>, Vec<(&'t Spanned<String>, &'t Value)>)> {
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

    fn config(&self, table: &Table, earlier: &[Definition]) -> Result<Definition> {
        let (name, keys) = self.split(table)?;
        let mut definition = Definition { name: name.get_ref().clone(), settings: Vec::new() };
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

    fn workload(&self, table: &Table) -> Result<Wanted> {
        let (name, keys) = self.split(table)?;
        let has = |wanted: &str| keys.iter().any(|(key, _)| key.get_ref() == wanted);
        if has("run") {
            let mut service: Service = self.typed(&name, &keys)?;
            self.at(&name, service.settle(&self.folder))?;
            let what = What::Service(Box::new(service));
            return Ok(Wanted::Ready(Spec { name: name.into_inner(), what, optional: false }));
        }
        if has("command") {
            let super::schema::Command { command, metric } = self.typed(&name, &keys)?;
            let argv = match command {
                super::schema::Words::Line(line) => shell_or_words(&line),
                super::schema::Words::List(words) if words.is_empty() => {
                    Err(usage("`command` is empty"))
                }
                super::schema::Words::List(words) => Ok(words),
            };
            return self.at(
                &name,
                argv.and_then(|argv| Wanted::command(Some(name.get_ref().clone()), argv, metric)),
            );
        }
        let Wanted::Named { name: builtin, mut params } =
            self.at(&name, Wanted::parse(name.get_ref()))?
        else {
            return Err(self.error(name.span().start, "this is no workload's name"));
        };
        let mut places = vec![&name];
        let inline = params.len();
        for (key, value) in &keys {
            let values = match value {
                Value::Array(items) => items.iter().map(scalar).collect(),
                value => scalar(value).map(|text| vec![text]),
            };
            params.push((key.get_ref().clone(), self.at(key, values)?));
            places.push(key);
        }
        let try_first = |count: usize| {
            let wanted =
                Wanted::Named { name: builtin.clone(), params: params[..inline + count].to_vec() };
            workloads::expand(std::slice::from_ref(&wanted), &Vec::new(), &[]).map(|_| wanted)
        };
        // The fault lies with the first key that brings it about.
        try_first(keys.len()).or_else(|error| {
            let same = |count: &usize| {
                try_first(*count).is_err_and(|e| e.to_string() == error.to_string())
            };
            self.at(places[(0..keys.len()).find(same).unwrap_or(keys.len())], Err(error))
        })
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

/// A line that needs a shell gets one; a plain one is run as it is, which times it better.
fn shell_or_words(line: &str) -> Result<Vec<String>> {
    let assigns = line.split_whitespace().next().is_some_and(|word| word.contains('='));
    if assigns || line.contains(|c| "|&;<>()$`*?~\n".contains(c)) {
        return Ok(vec!["sh".into(), "-c".into(), line.into()]);
    }
    split_words(line)
}

fn scalar(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        Value::Boolean(flag) => Ok(if *flag { "on" } else { "off" }.to_owned()),
        other => Err(usage(format!("expected text or a number here, not a {}", other.type_str()))),
    }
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
        Value::Array(items) if key == "wrap" => Ok(vec![crate::base::text::shell_join(
            items.iter().map(word).collect::<Result<Vec<_>>>()?,
        )]),
        Value::Array(items) => items.iter().map(scalar).collect(),
        value => Ok(vec![scalar(value)?]),
    }
}

/// serde's complaint about an unknown key or value, with the nearest right one.
fn explain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match (
        message.starts_with("unknown field"),
        message.starts_with("unknown variant"),
        quoted.next(),
    ) {
        (true, _, Some(key)) => unknown_name("key", key, quoted).to_string(),
        (_, true, Some(value)) => unknown_name("value", value, quoted).to_string(),
        _ => message.trim().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> String {
        parse(Path::new("p.toml"), text).unwrap_err().to_string()
    }

    #[test]
    fn every_error_has_its_line_and_cause() {
        for (text, line, cause) in [
            ("seed = 1\nbudgte = \"1s\"\n", 2, "did you mean `budget`"),
            ("[[workload]]\nname = \"getppid\n", 2, ""),
            ("[[workload]]\nname = \"getpppid\"\n", 2, "did you mean `getppid`"),
            (
                "[[workload]]\nname = \"pipe-stream\"\ncpus = \"same\"\nsise = 1\n",
                4,
                "did you mean `size`",
            ),
            (
                "[[workload]]\nname = \"pipe-stream\"\nsize = [1, -1]\ncpus = \"same\"\n",
                3,
                "not a size",
            ),
            (
                "[[workload]]\nname = \"x\"\ncommand = \"true\"\n[[workload.metric]]\nname = \"m\"\nregx = \"a\"\n",
                6,
                "`regex`",
            ),
            ("[[config]]\nname = \"a\"\n\nenvv = \"A=1\"\n", 4, "did you mean `env`"),
            ("[[config]]\nname = \"default\"\n[[config]]\nname = \"secomp\"\n", 4, "`seccomp`"),
            ("\n[[config]]\nssbd = true\n", 2, "needs a `name`"),
            ("budget = \"soon\"\n[[config]]\nname = \"ssbd\"\n", 1, "not a length of time"),
            ("", 1, "empty"),
        ] {
            let error = error(text);
            assert!(
                error.starts_with(&format!("p.toml:{line}: ")) && error.contains(cause),
                "{error}"
            );
        }
    }

    #[test]
    fn values_may_be_typed_in_the_natural_ways() {
        let text = "[[config]]\nname = \"a\"\nenv = { N = 100 }\nwrap = [\"nice\", \"a b\"]\nssbd = true\n";
        let settings = parse(Path::new("p.toml"), text).unwrap().definitions.remove(0).settings;
        let expected = [("env", "N=100"), ("wrap", "nice 'a b'"), ("ssbd", "on")];
        assert_eq!(settings, expected.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }

    proptest::proptest! {
        #![proptest_config(proptest::prelude::ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn any_mix_of_plan_lines_is_read_or_placed(
            text in r#"((\[\[(workload|config|workload\.metric)\]\]|(name|size|command|run|env|boot|é|regex) = ("(getppid|pipe-stream|é:|\\u0000|)"|-?[0-9]{1,20}|\[\]|\{\}))\n){0,8}"#
        ) {
            if let Err(error) = parse(Path::new("p.toml"), &text) {
                assert!(error.to_string().starts_with("p.toml:"), "{error}");
            }
        }
    }
}
