//! Turns names and definitions into the plan's list of configurations.

use anyhow::Result;

use super::auto::{names, trust};
use super::presets::{PRESETS, Preset};
use super::{Boots, Config, On};
use crate::base::error::{nearest, unknown_name, usage};
use crate::state::State;

/// A configuration as it was typed. With settings it replaces a preset of the same name.
#[derive(Debug, Clone, PartialEq)]
pub struct ConfigDefinition {
    pub name: String,
    pub settings: Vec<(String, String)>,
}

impl ConfigDefinition {
    /// Parses the `NAME:KEY=VALUE` of `--config`.
    pub fn parse(text: &str) -> Result<Self> {
        let parts =
            text.split_once(':').and_then(|(name, setting)| Some((name, setting.split_once('=')?)));
        let Some((name, (key, value))) = parts else {
            return Err(usage(format!(
                "--config takes NAME:KEY=VALUE, as in small:env=N=100, not `{text}`; presets go in --configs"
            )));
        };
        let definition =
            Self { name: name.trim().into(), settings: vec![(key.trim().into(), value.into())] };
        definition.check_name()?;
        Config::default().set(key.trim(), value)?;
        Ok(definition)
    }

    pub fn check_name(&self) -> Result<()> {
        let name = self.name.as_str();
        if name.is_empty() || name.contains(',') {
            return Err(usage("a configuration needs a name, without commas"));
        }
        if ["default", "control", "auto"].contains(&name) && !self.settings.is_empty() {
            return Err(usage(format!(
                "`{name}` has a fixed meaning and takes no settings: choose another name"
            )));
        }
        Ok(())
    }

    /// Refuses an unknown name that has no settings, which is most likely a mistyped preset. A
    /// baseline may have such a name, unless it resembles a preset's.
    pub fn check_bare(&self, is_baseline: bool, others: &[Self]) -> Result<()> {
        let presets = || PRESETS.iter().map(|preset| preset.name);
        let known = |part: &&str| {
            *part == "auto"
                || Preset::find(part).is_some()
                || defined(others, part)
                || (!is_baseline && depends_on_machine(part, others))
        };
        match self.name.split('+').find(|part| !known(part)) {
            Some(part)
                if self.settings.is_empty()
                    && (!is_baseline || nearest(part, presets()).is_some()) =>
            {
                Err(unknown_name("configuration", part, presets()))
            }
            _ => Ok(()),
        }
    }
}

pub fn defined(definitions: &[ConfigDefinition], name: &str) -> bool {
    definitions.iter().any(|definition| definition.name == name && !definition.settings.is_empty())
}

/// The parts of `name` that stand for one of `auto`'s configurations. The user's own definition of a name comes
/// first, and so does a plan's baseline, which may have any name and no settings.
fn derived<'a>(name: &'a str, definitions: &[ConfigDefinition]) -> Vec<&'a str> {
    let is_users = |part: &str| {
        let mut all = definitions.iter().enumerate();
        all.any(|(at, it)| it.name == part && (at == 0 || !it.settings.is_empty()))
    };
    let parts = name.split('+').map(str::trim).filter(|part| Preset::find(part).is_none());
    parts.filter(|part| !is_users(part) && names::all().iter().any(|it| it.name == *part)).collect()
}

/// Whether what `name` stands for depends on the machine that is measured.
pub fn depends_on_machine(name: &str, definitions: &[ConfigDefinition]) -> bool {
    trust::stated(name).next().is_some() || !derived(name, definitions).is_empty()
}

/// `definitions`, and one more for each of `auto`'s names that is among `listed`.
pub fn with_derived(
    listed: &[String],
    definitions: &[ConfigDefinition],
    state: &State,
) -> Vec<ConfigDefinition> {
    let mut defined = definitions.to_vec();
    for name in listed.iter().flat_map(|name| derived(name, definitions)) {
        let settings = names::find(name, state).map(|config| config.settings()).unwrap_or_default();
        let pairs = settings.iter().filter_map(|setting| setting.split_once('='));
        let settings = pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        let definition = ConfigDefinition { name: name.to_owned(), settings };
        if !defined.contains(&definition) {
            defined.push(definition);
        }
    }
    defined
}

/// The configurations called `names`, in that order.
pub fn resolve(names: &[String], definitions: &[ConfigDefinition]) -> Result<Vec<Config>> {
    let mut configs: Vec<Config> = Vec::new();
    for name in names {
        if configs.iter().any(|config| config.name == *name) {
            return Err(usage(format!("`{name}` is listed twice: `control` repeats the baseline")));
        }
        let parts: Vec<&str> = if defined(definitions, name) {
            vec![name]
        } else {
            name.split('+').map(str::trim).collect()
        };
        let mut config = match configs.first().filter(|_| parts.contains(&"control")) {
            Some(baseline) => Config { control: parts.len() == 1, ..baseline.clone() },
            None => Config::default(),
        };
        config.name.clone_from(name);
        for part in parts {
            let own = || definitions.iter().filter(|definition| definition.name == part);
            if !defined(definitions, part) && Preset::find(part).is_some() {
                config.set("preset", part)?;
            } else if own().next().is_none() {
                let derived = names::all();
                let known = definitions.iter().map(|definition| definition.name.as_str());
                let known = known.chain(derived.iter().map(|config| config.name.as_str()));
                return Err(unknown_name(
                    "configuration",
                    part,
                    known.chain(PRESETS.iter().map(|p| p.name)),
                ));
            }
            own()
                .flat_map(|definition| &definition.settings)
                .try_for_each(|(key, value)| config.set(key, value))?;
        }
        configs.push(config);
    }
    Ok(configs)
}

/// The configurations that are compared when the user names none.
pub fn defaults(on: &On, state: &State) -> Result<Vec<Config>> {
    if on.place.boots == Boots::Always {
        return resolve(&["off".into(), "default".into()], &[]);
    }
    let thread = &state.thread;
    let towards = |name: &str, on: Option<bool>| {
        format!("{name}{}", if on == Some(true) { "-off" } else { "" })
    };
    let mut names = vec![
        "default".to_owned(),
        towards("ssbd", thread.ssbd()),
        towards("indirect-branch", thread.indirect_branch_restricted()),
        "seccomp".to_owned(),
    ];
    // Where seccomp also turns mitigations on, this separates their cost from the filter's.
    if state.vulnerabilities.values().any(|text| text.contains("seccomp")) {
        names.push("seccomp-spec-allow".to_owned());
    }
    if state.is_macos() {
        names = ["default", "macos-verw", "macos-no-smt"].map(String::from).into();
    }
    let mut configs = resolve(&names, &[])?;
    configs.iter_mut().skip(1).for_each(|config| config.optional = true);
    Ok(configs)
}

/// Refuses a configuration that the place cannot apply, whatever machine it turns out to be.
pub fn check_place(config: &Config, on: &On) -> Result<()> {
    let (name, machine) = (&config.name, &config.machine);
    match on.place.boots {
        Boots::Never if machine.boot != Default::default() => Err(usage(format!(
            "`{name}` needs a boot of its own: add --on vm for a guest, or --on reboot or --on ssh://HOST for a real machine"
        ))),
        _ if on.place.is_guest && (machine.guest.is_some() || !machine.switches.is_empty()) => {
            Err(usage(format!(
                "`{name}` has a run-time switch or a `guest`, which need a real machine: leave out --on vm, or use `boot`"
            )))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn configs(names: &str, definitions: &[&str]) -> Result<Vec<Config>> {
        let definitions: Vec<_> =
            definitions.iter().map(|text| ConfigDefinition::parse(text)).collect::<Result<_>>()?;
        resolve(&names.split(',').map(str::to_owned).collect::<Vec<_>>(), &definitions)
    }

    #[test]
    fn names_combine_and_control_repeats_the_baseline() {
        let list = configs("off+ssbd+x,control", &["x:boot=a=\"b c\" d", "x:env=N=1=2"]).unwrap();
        assert_eq!(list[0].machine.boot.params, ["mitigations=off", "a=\"b c\"", "d"]);
        assert_eq!(list[0].process.launcher.env["N"], "1=2");
        assert_eq!(list[0].process.launcher.switches.get("ssbd"), Some("on"));
        assert!(
            list[1].control
                && list[1].machine == list[0].machine
                && list[1].process == list[0].process
        );
    }

    #[test]
    fn a_definition_named_off_does_not_turn_protection_off() {
        assert!(configs("off", &["off:env=CACHE=0"]).unwrap()[0].machine.boot.params.is_empty());
    }

    #[test]
    fn mistakes_are_named() {
        let error = |names, definitions| configs(names, definitions).unwrap_err().to_string();
        assert!(error("default,sbsd", &[]).contains("did you mean `ssbd`"));
        assert!(error("x", &["x:bot=nopti"]).contains("did you mean `boot`"));
        assert!(error("x", &["x:boot=a \"--\""]).contains("no list of kernel parameters"));
        assert!(error("x", &["x:boot=a=\"b"]).contains("no list of kernel parameters"));
        assert!(error("ssbd,ssbd", &[]).contains("twice"));
        assert!(error("default", &["default:env=A=1"]).contains("fixed meaning"));
    }
}
