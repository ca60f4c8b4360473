//! Reads a plan file. Every error has the file and the line.

pub mod schema;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use toml::Spanned;

use super::{Accel, GuestOptions, MachineOptions, PlanOptions, typed};
use crate::base::error::{unknown_name, usage};
use crate::base::input;
use tables::SpannedTable;

const SIZE_LIMIT: u64 = 4 << 20;

/// The keys of a plan file beside those that [`PlanOptions`] declares.
#[derive(Deserialize, JsonSchema)]
struct File {
    /// The kernel image that guests boot.
    kernel: Option<PathBuf>,
    accel: Option<Accel>,
    /// QEMU's CPU model.
    cpu: Option<String>,
    vcpus: Option<std::num::NonZeroU8>,
    /// The guests' memory, such as "2G".
    #[serde(default, deserialize_with = "typed::size")]
    #[schemars(with = "Option<String>")]
    memory: Option<u64>,
    #[serde(default)]
    #[schemars(with = "Vec<schema::Workload>")]
    workload: Vec<SpannedTable>,
    #[serde(default)]
    #[schemars(with = "Vec<schema::Config>")]
    config: Vec<SpannedTable>,
}

struct PlanText<'a> {
    path: &'a Path,
    text: &'a str,
    /// Relative paths in the plan start here.
    folder: PathBuf,
}

pub fn read(path: &Path) -> Result<PlanOptions> {
    parse(path, &input::read_text(path, SIZE_LIMIT)?)
}

pub(super) fn parse(path: &Path, text: &str) -> Result<PlanOptions> {
    let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
    let source = PlanText { path, text, folder };
    let keys: BTreeMap<Spanned<String>, IgnoredAny> = source.read()?;
    let schema = schema::schema();
    let known = schema.get("properties").and_then(|keys| keys.as_object()).into_iter().flatten();
    let known = Vec::from_iter(known.map(|(key, _)| key.as_str()));
    if let Some(key) = keys.keys().find(|key| !known.contains(&key.get_ref().as_str())) {
        return source.at(key, Err(unknown_name("key", key.get_ref(), known)));
    }
    let (options, file): (PlanOptions, File) = (source.read()?, source.read()?);
    if file.workload.is_empty() && file.config.is_empty() {
        return Err(source
            .error(0, "the plan is empty: add a [[workload]] or [[config]] table with a `name`"));
    }
    if let Some(blocks) =
        keys.keys().find(|key| key.get_ref() == "blocks" && options.budget.is_some())
    {
        return Err(source.error(blocks.span().start, "give either `budget` or `blocks`"));
    }
    let mut definitions = Vec::new();
    for table in &file.config {
        definitions.push(source.config(table, &definitions)?);
    }
    Ok(PlanOptions {
        workloads: file
            .workload
            .iter()
            .map(|table| source.workload(table))
            .collect::<Result<_>>()?,
        names: definitions.iter().map(|definition| definition.name.clone()).collect(),
        definitions,
        guest: GuestOptions {
            kernel: file.kernel.map(|kernel| source.folder.join(kernel)),
            accel: file.accel,
            cpu: file.cpu,
            vcpus: file.vcpus.map(|count| count.get().into()),
            memory: file.memory,
        },
        machine: MachineOptions {
            ssh_config: options.machine.ssh_config.as_ref().map(|path| source.folder.join(path)),
            remote_binary: options
                .machine
                .remote_binary
                .as_ref()
                .map(|path| source.folder.join(path)),
            ..options.machine
        },
        ..options
    })
}

impl PlanText<'_> {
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

    fn read<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(self.text).map_err(|error| {
            self.error(error.span().map_or(0, |span| span.start), &explain(error.message()))
        })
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
