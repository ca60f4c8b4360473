//! The keys of a configuration, the same in `--config` and in a plan file.

use anyhow::Result;

use super::machine::check_switch;
use super::presets::{PRESETS, Preset};
use super::{Boot, Config};
use crate::base::error::{unknown_name, usage};
use crate::base::text::shell_join;
use crate::launch::{PROCESS_SWITCHES, ProcessSwitch};
use crate::state::catalog::{SWITCHES, switch};
use crate::state::cmdline;
use crate::workload::app::shell;

/// Each key with what it does.
pub fn keys() -> impl Iterator<Item = (&'static str, &'static str)> {
    let process = PROCESS_SWITCHES.iter().map(|switch| (switch.key, switch.help));
    let machine = SWITCHES.iter().map(|switch| (switch.key, "A run-time switch"));
    KEYS.iter().copied().chain(process).chain(machine)
}

const KEYS: &[(&str, &str)] = &[
    ("preset", "Start from this preset, or from several joined by +"),
    ("boot", "Kernel parameters"),
    ("kernel", "Another kernel to boot"),
    ("guest", "Run in a guest with these kernel parameters; `default` for none"),
    ("guest-kernel", "The kernel image of that guest"),
    ("env", "NAME=VALUE: an environment variable"),
    ("wrap", "A command prefix"),
    ("container", "[podman|docker] [OPTIONS] IMAGE: run inside a container"),
    ("command", "A line to run in place of your own command"),
    ("cc", "The compiler, for a workload that is built from source"),
    ("cflags", "Flags for that compiler"),
];

impl Config {
    /// Adds one setting. Lists grow, and anything else is replaced.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        if value.contains('\0') {
            return Err(usage(format!("`{key}` cannot hold a NUL character")));
        }
        let launcher = &mut self.process.launcher;
        if let Some(switch) = ProcessSwitch::find(key) {
            return launcher.switches.set(switch, value);
        }
        match key {
            "preset" => value.split('+').try_for_each(|name| self.add_preset(name.trim()))?,
            "boot" => self.machine.boot.add(value)?,
            "kernel" => self.machine.boot.kernel = Some(value.to_owned()),
            "guest" if value == "default" => _ = self.machine.guest.get_or_insert_default(),
            "guest" => self.machine.guest.get_or_insert_default().add(value)?,
            "guest-kernel" => {
                self.machine.guest.get_or_insert_default().kernel = Some(value.to_owned())
            }
            "env" => match value.split_once('=').filter(|(name, _)| !name.is_empty()) {
                Some((name, value)) => _ = launcher.env.insert(name.to_owned(), value.to_owned()),
                None => return Err(usage(format!("`env` takes NAME=VALUE, not `{value}`"))),
            },
            "wrap" => launcher.wrap.extend(shell::split(value)?),
            "container" => {
                launcher.container = shell::split(value)?;
                if launcher.container.last().is_some_and(|image| image.starts_with('-')) {
                    return Err(usage(format!(
                        "`container` must end with the image, but `{value}` ends with an option"
                    )));
                }
            }
            "command" => {
                self.process.command = Some(shell::words(value).map(|_| value.to_owned())?)
            }
            "cc" => self.process.cc = Some(value.to_owned()),
            "cflags" => {
                let before = self.process.cflags.take();
                self.process.cflags =
                    Some(before.map_or(value.to_owned(), |flags| format!("{flags} {value}")));
            }
            _ => {
                let unknown = || unknown_name("configuration key", key, keys().map(|(key, _)| key));
                let value = check_switch(switch(key).ok_or_else(unknown)?, value)?;
                self.machine.switches.insert(key.to_owned(), value);
            }
        }
        Ok(())
    }

    /// The configuration's settings as `KEY=VALUE`, which [`Config::set`] would turn into the same
    /// configuration.
    pub fn settings(&self) -> Vec<String> {
        let (machine, launcher) = (&self.machine, &self.process.launcher);
        let words = |words: &[String]| (!words.is_empty()).then(|| words.join(" "));
        let guest = machine.guest.as_ref();
        let boots = [
            ("boot", words(&machine.boot.params)),
            ("kernel", machine.boot.kernel.clone()),
            ("guest", guest.map(|boot| words(&boot.params).unwrap_or("default".into()))),
            ("guest-kernel", guest.and_then(|boot| boot.kernel.clone())),
        ];
        let process = launcher.switches.iter().map(|(s, value)| (s.key, Some(value.to_owned())));
        let programs = [
            ("wrap", words(&launcher.wrap).map(|_| shell_join(&launcher.wrap))),
            ("container", words(&launcher.container).map(|_| shell_join(&launcher.container))),
            ("command", self.process.command.clone()),
            ("cc", self.process.cc.clone()),
            ("cflags", self.process.cflags.clone()),
        ];
        let single = boots.into_iter().chain(process).chain(programs);
        let single = single.filter_map(|(key, value)| Some(format!("{key}={}", value?)));
        let switches = machine.switches.iter().map(|(key, value)| format!("{key}={value}"));
        single
            .chain(switches)
            .chain(launcher.env.iter().map(|(name, value)| format!("env={name}={value}")))
            .collect()
    }

    fn add_preset(&mut self, name: &str) -> Result<()> {
        let unknown = || unknown_name("preset", name, PRESETS.iter().map(|preset| preset.name));
        let preset = Preset::find(name).ok_or_else(unknown)?;
        preset.setting.iter().try_for_each(|(key, value)| self.set(key, value))
    }
}

impl Boot {
    fn add(&mut self, line: &str) -> Result<()> {
        let unfit = |word: &String| word == "--" || word.contains(char::is_control);
        if line.matches('"').count() % 2 == 1 || cmdline::unquoted(line).iter().any(unfit) {
            return Err(usage(format!(
                "`{line}` is no list of kernel parameters: it has an unclosed quote, a control character or `--`"
            )));
        }
        self.params.extend(cmdline::words(line).into_iter().map(str::to_owned));
        Ok(())
    }
}
