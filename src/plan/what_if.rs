//! The state that each configuration would put a machine in, worked out without running it.

use anyhow::{Result, bail};

use super::auto::{self, Guests, Scope, names, trust};
use super::configs::{self, ConfigDefinition};
use super::{Config, PlanOptions, Role};
use crate::base::error::usage;
use crate::state::catalog::units;
use crate::state::{Finding, State, cmdline, unknown_parameter, verify_boot};

/// One configuration, and what it would do to a machine.
#[derive(Debug, Clone, PartialEq)]
pub struct WhatIf {
    pub name: String,
    /// Its kernel parameters, and then its other settings as `KEY=VALUE`.
    pub how: Vec<String>,
    /// How many of those are kernel parameters.
    pub boot_parameters: usize,
    pub role: Option<Role>,
    /// The predicted state, or the reason why there is none.
    pub state: Result<State, String>,
    /// Why the predicted state is not the one that the parameters ask for, if it is not.
    pub ignored: Option<String>,
}

/// Predicts the configurations that `--configs` names and `--config` defines, as `run` takes them.
/// Those that change nothing, such as `default`, are left out. With `runs_guests`, `auto` also
/// proposes the mitigations that only guests pay for. An error means bad usage.
pub fn what_if(
    names: &[String],
    definitions: &[String],
    state: &State,
    runs_guests: bool,
) -> Result<Vec<WhatIf>> {
    let names = names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
    let definitions = definitions.iter().map(|text| ConfigDefinition::parse(text));
    let flags = PlanOptions {
        names: names.collect(),
        definitions: definitions.collect::<Result<_>>()?,
        ..PlanOptions::default()
    };
    let PlanOptions { mut names, definitions, .. } = flags.or(PlanOptions::default());
    let is_defined = |name: &str| configs::defined(&definitions, name);
    let mut configs = Vec::new();
    if let Some(name) = names.iter().find(|name| name.split('+').any(|it| it.trim() == "auto")) {
        if name != "auto" {
            return Err(usage(format!("an estimate takes `auto` by itself, and not `{name}`")));
        }
        let guests = if runs_guests { Guests::Nested } else { Guests::None };
        configs = auto::propose_for(guests, state, Scope::Boot, false);
        configs.retain(|config| !is_defined(&config.name));
        names.retain(|name| name != "auto" && configs.iter().all(|it| it.name != *name));
    }
    for mut config in configs::resolve(&names, &configs::with_derived(&names, &definitions, state))?
    {
        let proposed = names::find(&config.name, state).filter(|_| !is_defined(&config.name));
        config.role = proposed.and_then(|proposed| proposed.role);
        trust::fit(&mut config, state);
        configs.push(config);
    }
    configs
        .retain(|config| config.name != "default" && !config.control && config.name != "control");
    Ok(configs.into_iter().map(|config| WhatIf::new(config, state)).collect())
}

impl WhatIf {
    fn new(config: Config, before: &State) -> Self {
        let params = &config.machine.boot.params;
        let state = predict(&config, before).map_err(|reason| reason.to_string());
        let ignored = state.as_ref().ok().and_then(|state| match verify_boot(params, state) {
            Finding::Contradicted(why) => Some(
                why.replace("did not take effect", "would not take effect")
                    .replace(" reads `", " would read `"),
            ),
            _ => None,
        });
        let others = config.settings().into_iter().filter(|it| !it.starts_with("boot="));
        let how = params.iter().cloned().chain(others).collect();
        Self {
            boot_parameters: params.len(),
            name: config.name,
            how,
            role: config.role,
            state,
            ignored,
        }
    }
}

fn predict(config: &Config, before: &State) -> Result<State> {
    const SMT: &str = "switching SMT changes how much work the cores can do, which only \
                       `spectax run` can measure";
    let mut params = cmdline::unquoted(&config.machine.boot.params.join(" "));
    if let Some(reason) = params.iter().find_map(|word| unknown_parameter(word)) {
        bail!("{}", reason.replace("checked", "predicted"));
    }
    let mut of_process = Vec::new();
    for setting in config.settings() {
        let unit = units().into_iter().find(|unit| unit.switch == Some(&setting));
        match (setting.split_once('=').unwrap_or_default(), unit) {
            (("boot", _), _) => {}
            (("smt", _), _) => bail!(SMT),
            // A run-time switch of KVM's does what the parameter of its unit does.
            (_, Some(unit)) => params.extend(unit.off_parameters().map(|[.., word]| word.into())),
            ((key @ ("ssbd" | "indirect-branch" | "seccomp"), value), _) => {
                of_process.push((key.to_owned(), value.to_owned()));
            }
            _ => bail!(
                "the effect of `{setting}` cannot be predicted, but `spectax run` measures it"
            ),
        }
    }
    let mut state = before.after_boot(&params)?;
    if state.smt_active != before.smt_active {
        bail!(SMT);
    }
    of_process.iter().try_for_each(|(key, value)| state.switch_thread(key, value))?;
    Ok(state)
}

#[cfg(test)]
mod tests;
