//! One workload of a plan, after sweeps have been expanded.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use super::app::command::CommandOptions;
use super::app::service::Service;
use super::metrics::is_process_metric;
use super::rule::Rule;
use super::{App, Args, Builtin, Context, Kind, Probe, app};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// The workload's name in reports, which is unique in the plan, such as `getppid` or
    /// `pipe-stream:size=4k`.
    pub name: String,
    #[serde(flatten)]
    pub kind: SpecKind,
    /// True if the workload came with a suite or a default, so that it is skipped on a machine that
    /// cannot run it.
    #[serde(default)]
    pub optional: bool,
    /// How many copies of the workload run at once, to measure the throughput of a busy machine.
    #[serde(default)]
    pub copies: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum SpecKind {
    /// `params` holds the defaults too, so that a later release cannot change their meaning.
    Builtin {
        workload: String,
        params: BTreeMap<String, String>,
    },
    Command {
        argv: Vec<String>,
        metrics: Vec<Rule>,
        options: CommandOptions,
    },
    Service(Box<Service>),
}

/// Rough seconds for one trial, where the workload itself cannot say.
const PROBE_SECONDS: f64 = 0.015;
const PROBE_COPIES_SECONDS: f64 = 0.6;
const COMMAND_SECONDS: f64 = 0.1;
const SERVICE_SECONDS: f64 = 6.0;

impl Spec {
    /// The workload's registry entry and parameters, if it is built in.
    pub fn builtin(&self) -> Option<(&'static Builtin, Args)> {
        let SpecKind::Builtin { workload, params } = &self.kind else { return None };
        super::find(workload).map(|entry| (entry, Args::new(entry.params, params)))
    }

    /// The metrics that the user defined for the workload.
    pub fn rules_mut(&mut self) -> &mut [Rule] {
        match &mut self.kind {
            SpecKind::Builtin { .. } => &mut [],
            SpecKind::Command { metrics, .. } => metrics,
            SpecKind::Service(service) => &mut service.metrics,
        }
    }

    /// The index of a trial's main metric. A command's first metric is its wall time, but a
    /// benchmark often runs for a fixed time, so a metric from its output takes precedence.
    pub fn main_metric<'a>(&self, mut names: impl Iterator<Item = &'a str>) -> usize {
        let SpecKind::Command { metrics: rules, .. } = &self.kind else { return 0 };
        let is_named = |name| rules.iter().any(|rule| rule.name == name);
        names.position(|name| is_named(name) || !is_process_metric(name)).unwrap_or(0)
    }

    /// Whether the workload is a microbenchmark, whose trials are interleaved in slices between
    /// worker processes.
    pub fn is_probe(&self) -> bool {
        self.builtin().is_some_and(|(entry, _)| matches!(entry.kind, Kind::Probe(_)))
    }

    /// Whether the workload may interleave its configurations' trials. See [`App::interleaved`].
    pub fn interleaves(&self) -> bool {
        let wanted = match (&self.kind, self.builtin()) {
            (SpecKind::Command { options, .. }, _) => options.interleave,
            (_, Some((entry, args))) => {
                let name = app::INTERLEAVE.name;
                entry.params.iter().any(|param| param.name == name)
                    && args.flag(name).unwrap_or(true)
            }
            _ => false,
        };
        wanted && self.copies.is_none() && cfg!(linux)
    }

    /// Whether the workload runs a KVM guest, so that the machine pays the costs of a host.
    pub fn runs_a_guest(&self) -> bool {
        self.builtin().is_some_and(|(entry, _)| super::micro::runs_a_guest(entry.name))
    }

    /// Whether the workload runs both a server and its client.
    pub fn has_server(&self) -> bool {
        let chooses_side = |entry: &Builtin| entry.params.iter().any(|param| param.name == "apply");
        matches!(self.kind, SpecKind::Service(_))
            || self.builtin().is_some_and(|it| chooses_side(it.0))
    }

    /// About how long one trial takes.
    pub fn seconds(&self) -> f64 {
        match (&self.kind, self.builtin()) {
            (_, Some((Builtin { kind: Kind::App { seconds, .. }, .. }, args))) => seconds(&args),
            (SpecKind::Builtin { .. }, _) if self.copies.is_some() => PROBE_COPIES_SECONDS,
            (SpecKind::Builtin { .. }, _) => PROBE_SECONDS,
            (SpecKind::Command { .. }, _) => COMMAND_SECONDS,
            (SpecKind::Service(_), _) => SERVICE_SECONDS,
        }
    }

    pub fn open_probe(&self, context: &Context) -> Result<Box<dyn Probe>> {
        match self.builtin() {
            Some((Builtin { kind: Kind::Probe(open), .. }, args)) => open(&args, context),
            _ => Err(anyhow!("`{}` is not a microbenchmark in this version of spectax", self.name)),
        }
    }

    pub fn open_app(&self, context: &Context) -> Result<Box<dyn App>> {
        if let Some(count) = self.copies {
            let one = Self { copies: None, ..self.clone() };
            let is_command = matches!(self.kind, SpecKind::Command { .. });
            return super::copies::open(count, is_command, context, |it| one.open_app(it));
        }
        match (&self.kind, self.builtin()) {
            (_, Some((Builtin { kind: Kind::App { open, .. }, .. }, args))) => open(&args, context),
            (SpecKind::Command { argv, metrics, options }, _) => {
                app::command::open(argv, metrics, options, context)
            }
            (SpecKind::Service(service), _) => service.open(context),
            (SpecKind::Builtin { .. }, _) => {
                Err(anyhow!("this spectax has no workload `{}`", self.name))
            }
        }
    }
}
