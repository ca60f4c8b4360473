//! Takes private text out of runs before they are analysed, so that no format can show it.
//!
//! Credentials are always masked. `--redact` also hides host names, user names, paths and
//! environment values. Each text gets a placeholder of its own, so that what differed still differs.

mod estimate;
mod identities;
mod values;

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::base::secrets::{self, Secrets};
use crate::plan::Plan;
use crate::record::{Machine, Run, StoredPlan};
use crate::state::State;
use crate::workload::Series;
use identities::{Identities, PLACES};

/// Keys of a plan whose values are keywords, which must still parse afterwards.
const KEYWORDS: [&str; 5] = ["kind", "on", "accel", "better", "boot-method"];
/// Keys of a plan that hold regular expressions, in which `token=(\d+)` is no credential.
const RULES: [&str; 2] = ["metrics", "metric"];

pub struct Redactor {
    secrets: Secrets,
    /// `None` without `--redact`.
    identities: Option<Identities>,
    /// What each text became. A name must become the same wherever it stands.
    cache: HashMap<String, String>,
}

impl Redactor {
    /// A redactor for `runs` that masks credentials, and with `redact` all else that is private.
    pub fn of<'a>(runs: impl IntoIterator<Item = &'a Run>, redact: bool) -> Result<Self> {
        let runs = Vec::from_iter(runs);
        let users =
            ["USER", "LOGNAME", "SUDO_USER"].map(|name| std::env::var(name).unwrap_or_default());
        let identities = redact.then(|| Identities::new(&runs, &users)).transpose()?;
        let (mut secrets, mut last) = (Secrets::of_environment(), None);
        for run in runs {
            // The runs of a fleet mostly have one plan.
            let own = Some((
                &run.command,
                run.plan.as_ref().map(|plan| (&plan.workloads, &plan.configs)),
            ));
            if std::mem::replace(&mut last, own) != own {
                secrets.learn_words(&run.command);
                learn_json(
                    &mut secrets,
                    "",
                    &serde_json::to_value(run.plan.clone().map(StoredPlan::from))?,
                );
            }
        }
        Ok(Self { secrets, identities, cache: HashMap::new() })
    }

    /// Hides what is private in a name or a command line.
    pub fn text(&mut self, text: &mut String) {
        if let Some(done) = self.cache.get(text) {
            return text.clone_from(done);
        }
        let clean = match &mut self.identities {
            Some(identities) => identities.hide(text, |text| self.secrets.mask(text)),
            None => self.secrets.mask(text),
        };
        self.cache.insert(std::mem::replace(text, clean.clone()), clean);
    }

    /// Like [`Self::text`], for a text that may quote what a program has printed.
    pub fn message(&mut self, text: &mut String) {
        self.text(text);
        *text = self.secrets.mask_message(text);
    }

    /// Hides what is private in the arguments of a command.
    pub fn words(&mut self, words: &mut [String]) {
        self.secrets.mask_arguments(words);
        let mut after_on = false;
        for word in words {
            if !(std::mem::replace(&mut after_on, word == "--on")
                && PLACES.contains(&word.as_str()))
            {
                self.text(word);
            }
        }
    }

    pub fn run(&mut self, run: &mut Run) -> Result<()> {
        let Run {
            origin,
            command,
            plan,
            configs,
            machines,
            trials,
            columns,
            skipped,
            failures,
            warnings,
            seen,
            dropped,
            settled: _,
            started: _,
            resumes_in: _,
            complete: _,
            gave_up: _,
        } = run;
        self.text(origin);
        self.words(command);
        for (mut config, machine) in std::mem::take(seen) {
            self.text(&mut config);
            seen.insert(config, machine);
        }
        for config in configs {
            self.text(&mut config.name);
            config.reason.iter_mut().for_each(|reason| self.message(reason));
        }
        for Machine { name, state, host, .. } in machines {
            self.text(name);
            [state, host].into_iter().flatten().for_each(|state| self.state(state));
        }
        for trial in trials {
            let measured = &mut trial.measured;
            let names = [&mut trial.workload, &mut trial.config];
            self.measurement(names, &mut measured.metrics, &mut measured.facts);
            measured.warnings.iter_mut().for_each(|warning| self.message(warning));
        }
        for column in columns {
            let names = [&mut column.workload, &mut column.config];
            self.measurement(names, std::slice::from_mut(&mut column.series), &mut column.facts);
        }
        for drop in dropped {
            drop.workload.iter_mut().chain(&mut drop.config).for_each(|name| self.text(name));
            self.message(&mut drop.reason);
        }
        for skip in skipped.iter_mut().chain(failures) {
            self.text(&mut skip.name);
            self.message(&mut skip.reason);
        }
        warnings.iter_mut().for_each(|warning| self.message(warning));
        let mut stored = serde_json::to_value(plan.take().map(StoredPlan::from))?;
        self.json("", &mut stored);
        let stored: Option<StoredPlan> =
            serde_json::from_value(stored).context("cannot redact the run")?;
        *plan = stored.map(Into::into);
        Ok(())
    }

    fn measurement(
        &mut self,
        names: [&mut String; 2],
        metrics: &mut [Series],
        facts: &mut BTreeMap<String, String>,
    ) {
        let metrics = metrics.iter_mut().map(|series| &mut series.name);
        names.into_iter().chain(metrics).for_each(|name| self.text(name));
        facts.iter_mut().for_each(|(key, value)| self.field(key, value));
    }

    /// Hides a value by what its key says about it, and else by what it looks like.
    fn field(&mut self, key: &str, value: &mut String) {
        self.secrets.mask_variable(key, value);
        match ["host", "user"].into_iter().find(|kind| key.starts_with(kind)) {
            Some(kind) => self.name(kind, value),
            None => self.text(value),
        }
    }

    /// Hides a name that nothing in it marks as private. With `--redact`, it becomes `KIND#1`.
    pub fn name(&mut self, kind: &str, name: &mut String) {
        match &mut self.identities {
            Some(identities) => *name = identities.placeholder(kind, name),
            None => self.text(name),
        }
    }

    /// Hides what is private in a machine's state, and its host name in any later text.
    pub fn state(&mut self, state: &mut State) {
        if let Some(identities) = &mut self.identities {
            identities.learn("host", state.hostname.as_deref().unwrap_or_default());
            state.cmdline = state.cmdline.as_ref().map(|line| identities.hide_parameters(line));
        }
        let texts =
            [&mut state.hostname, &mut state.cmdline, &mut state.kernel, &mut state.kernel_build];
        texts.into_iter().flatten().for_each(|text| self.text(text));
    }

    /// Hides what is private in every string of a stored plan. `key` is the key that holds `value`.
    fn json(&mut self, key: &str, value: &mut Value) {
        match value {
            Value::String(_) if KEYWORDS.contains(&key) => {}
            Value::String(text) => self.field(key, text),
            Value::Array(_) if RULES.contains(&key) && self.identities.is_none() => {}
            Value::Array(items) => match strings(items) {
                Some(mut words) => {
                    self.words(&mut words);
                    *value = words.into();
                }
                None => items.iter_mut().for_each(|item| self.json("", item)),
            },
            Value::Object(fields) => {
                for (name, field) in fields {
                    match (self.identities.as_mut().filter(|_| key == "env"), field.as_str()) {
                        (Some(identities), Some(text)) => {
                            *field = identities.values.placeholder(text).into()
                        }
                        _ => self.json(name, field),
                    }
                }
            }
            _ => {}
        }
    }
}

/// Keeps the credentials of a plan out of this process's messages from now on.
pub fn keep_out_of_messages(plan: Option<&Plan>) -> Result<()> {
    let stored = serde_json::to_value(plan.cloned().map(StoredPlan::from))?;
    learn_json(&mut secrets::of_this_process(), "", &stored);
    Ok(())
}

/// A plan with its credentials masked, for showing it before it has run.
pub fn masked_plan(plan: Plan) -> Result<Plan> {
    let mut run = Run { plan: Some(plan), ..Run::default() };
    Redactor::of([&run], false)?.run(&mut run)?;
    Ok(run.plan.unwrap_or_default())
}

/// Learns the credentials in every string of a stored plan. `key` is the key that holds `value`.
fn learn_json(secrets: &mut Secrets, key: &str, value: &Value) {
    match value {
        Value::String(text) => {
            secrets.learn_variable(key, text);
            secrets.learn(text);
        }
        Value::Array(_) if RULES.contains(&key) => {}
        Value::Array(items) => match strings(items) {
            Some(words) => secrets.learn_words(&words),
            None => items.iter().for_each(|item| learn_json(secrets, "", item)),
        },
        Value::Object(fields) => fields.iter().for_each(|(key, it)| learn_json(secrets, key, it)),
        _ => {}
    }
}

fn strings(items: &[Value]) -> Option<Vec<String>> {
    items.iter().map(|item| item.as_str().map(String::from)).collect()
}
