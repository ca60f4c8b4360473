//! The user's own service, described in a plan file.

mod builds;
mod trial;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::support::load::Apply;
use crate::base::error::usage;
use crate::base::units;
use crate::workload::rule::Rule;
use crate::workload::{App, Context, metrics, tools};

/// The keys of a `[[workload]]` table that has `run`, apart from `name`. Each step is a script for
/// `/bin/sh -e`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    /// Run once, before everything else.
    pub setup: Option<String>,
    /// Run once for each configuration, with its `CC` and `CFLAGS`, to fill `$SPECTAX_BUILD`.
    pub build: Option<String>,
    /// Run before each trial, while no server runs, to restore the starting state.
    pub reset: Option<String>,
    /// Starts the server for one trial, in the foreground or as a daemon.
    pub start: Option<String>,
    /// Tried until it succeeds, which shows that the server is ready.
    pub ready: Option<String>,
    /// How long `ready` is tried: a minute unless given.
    pub ready_timeout: Option<String>,
    /// Run against the ready server, untimed.
    pub warmup: Option<String>,
    /// The timed step.
    pub run: String,
    /// Stops the server. Whatever is left after it gets SIGTERM, then SIGKILL.
    pub stop: Option<String>,
    /// Which side gets a process configuration: `start` is the server, and `run` the client.
    #[serde(default)]
    pub apply: Apply,
    /// The user, by name or number, as whom root runs every step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// Where the steps run, from the plan file's own folder.
    #[serde(default)]
    pub folder: PathBuf,
    /// The tool whose output `run` prints, or `none`: the program that it starts, unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parse: Option<String>,
    /// Figures in the output of `run`. The first is the main metric.
    #[serde(default, rename = "metric")]
    pub metrics: Vec<Rule>,
}

impl Service {
    /// Checks the service when the plan is read, and resolves its folder against `folder`, which
    /// holds the plan file.
    pub fn resolve(&mut self, folder: &Path) -> Result<()> {
        self.folder = std::path::absolute(Path::new(".").join(folder).join(&self.folder))?;
        if self.run.trim().is_empty() {
            return Err(usage("`run` is empty: give the command to measure"));
        }
        let of_a_server = [
            ("ready", self.ready.is_some()),
            ("ready_timeout", self.ready_timeout.is_some()),
            ("stop", self.stop.is_some()),
            ("apply", self.apply == Apply::Server),
        ];
        match (&self.start, of_a_server.into_iter().find(|(_, given)| *given)) {
            (None, Some((key, _))) => return Err(usage(format!("`{key}` needs `start`"))),
            (Some(_), _) if self.ready.is_none() => {
                return Err(usage("`start` needs `ready`: a command that succeeds once it serves"));
            }
            _ => {}
        }
        let taken = [metrics::names(), vec!["server-cpu", "client-cpu"]].concat();
        self.parse.as_deref().map(tools::named).transpose()?;
        Rule::check_all(&self.metrics, &taken)?;
        self.ready_timeout().map(drop)
    }

    pub fn open(&self, context: &Context) -> Result<Box<dyn App>> {
        Ok(Box::new(trial::ServiceApp::new(self.clone(), context)?))
    }

    fn ready_timeout(&self) -> Result<Duration> {
        units::parse_duration(self.ready_timeout.as_deref().unwrap_or("60s"))
            .map_err(|error| usage(format!("ready_timeout: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(table: &str) -> Result<Service> {
        let mut service: Service = toml::from_str(table)?;
        service.resolve(Path::new("/plans")).map(|()| service)
    }

    #[test]
    fn steps_run_beside_the_plan() {
        assert_eq!(resolved("run = 'x'").unwrap().folder, Path::new("/plans"));
        assert_eq!(resolved("run = 'x'\nfolder = 'src'").unwrap().folder, Path::new("/plans/src"));
    }

    #[test]
    fn a_table_that_cannot_work_is_refused() {
        for (table, message) in [
            ("run = ' '", "`run` is empty"),
            ("run = 'x'\nstart = 'y'", "`start` needs `ready`"),
            ("run = 'x'\nstop = 'y'", "`stop` needs `start`"),
            ("run = 'x'\nstart = 'y'\nready = 'z'\nready_timeout = 'soon'", "ready_timeout"),
            ("run = 'x'\nmetric = [{name = 'wall', regex = '.'}]", "already a metric `wall`"),
        ] {
            let error = resolved(table).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
