//! Process switches: the settings that an unprivileged thread can apply to itself and its children.

mod macos;
mod prctl;
mod seccomp;
pub(super) mod siblings;
mod speculation;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::error::unavailable;
use crate::base::units::parse_flag;
use crate::state::ThreadState;

/// Every process switch, in the order in which they are listed and applied.
pub static PROCESS_SWITCHES: &[ProcessSwitch] = &[
    speculation::SSBD,
    speculation::INDIRECT_BRANCH,
    speculation::L1D_FLUSH,
    siblings::CORE_SCHED,
    siblings::ONE_THREAD_PER_CORE,
    seccomp::SWITCH,
    macos::VERW,
    macos::NO_SMT,
];

/// The definition of one process switch: its names, and how to apply it and read it back.
pub struct ProcessSwitch {
    /// The switch's key in `--config` and in plan files.
    pub key: &'static str,
    pub help: &'static str,
    /// What the switch does, as the words that follow its key in `spectax status`.
    pub effect: &'static str,
    /// The ids of the mechanisms whose presence in a state dump shows that the machine offers the
    /// switch.
    pub offered_with: &'static [&'static str],
    /// The name, value and summary of each preset.
    pub presets: &'static [(&'static str, &'static str, &'static str)],
    /// The ways to turn the switch on, each as the user types it and as result files store it. This
    /// is empty for a plain `on` or `off` switch. A switch with modes cannot be turned off once it
    /// has been inherited.
    modes: &'static [(&'static str, &'static str)],
    /// Checks that a file can be applied, for a switch whose value may also be the path of a file.
    check_file: Option<fn(&str) -> Result<()>>,
    /// Applies a value to the calling thread, or fails with `Unavailable` and the reason.
    apply: fn(&str) -> Result<()>,
    /// Completes the calling thread's state with what `/proc` does not show about this switch.
    observe: fn(&mut ThreadState),
    is_on: fn(&ThreadState) -> Option<bool>,
}

impl ProcessSwitch {
    pub fn find(key: &str) -> Option<&'static Self> {
        PROCESS_SWITCHES.iter().find(|switch| switch.key == key)
    }

    /// The switches of the operating system that spectax is running on.
    pub fn of_this_system() -> impl Iterator<Item = &'static Self> {
        PROCESS_SWITCHES.iter().filter(|switch| switch.is_for_macos() != cfg!(linux))
    }

    pub fn is_for_macos(&self) -> bool {
        macos::FLAGS.iter().any(|(key, _)| *key == self.key)
    }
}

/// The value of each switch that a configuration sets. The others stay as inherited.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Map<String, Value>", into = "Map<String, Value>")]
pub struct Switches(BTreeMap<String, String>);

impl Switches {
    pub fn of(key: &str, on: bool) -> Self {
        Self([(key.to_owned(), on_off(on).to_owned())].into())
    }

    /// Sets a switch to a value as the user typed it.
    pub fn set(&mut self, switch: &ProcessSwitch, value: &str) -> Result<()> {
        let is_mode = switch.modes.iter().any(|(typed, _)| *typed == value);
        let is_path = value.contains(['/', '.']) || Path::new(value).is_file();
        let value = match (parse_flag(value), switch.check_file.filter(|_| is_path)) {
            _ if is_mode => value.to_owned(),
            (Err(_), Some(check)) => {
                check(value)?;
                std::path::absolute(value)?.to_string_lossy().into_owned()
            }
            (flag, _) => on_off(flag?).to_owned(),
        };
        match value.as_str() {
            "off" if !switch.modes.is_empty() => self.remove(switch.key),
            _ => _ = self.0.insert(switch.key.to_owned(), value),
        }
        Ok(())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn remove(&mut self, key: &str) {
        self.0.remove(key);
    }

    /// Whether any value is the path of a file, which must be readable where the trials run.
    pub fn reads_a_file(&self) -> bool {
        self.0.values().any(|value| value.starts_with('/'))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static ProcessSwitch, &str)> {
        PROCESS_SWITCHES.iter().filter_map(|switch| Some((switch, self.get(switch.key)?)))
    }

    /// Describes the first of these switches that did not take effect in `thread`.
    pub fn lacking(&self, thread: &ThreadState) -> Option<String> {
        self.iter().find_map(|(switch, value)| {
            let found = (switch.is_on)(thread).filter(|&on| on == (value == "off"))?;
            Some(format!(
                "{} should be {}, but it is {}",
                switch.key,
                on_off(!found),
                on_off(found)
            ))
        })
    }

    /// Applies the switches to the calling thread, and reads the thread's state back. Some of them
    /// cannot be undone.
    pub fn apply(&self) -> Result<ThreadState> {
        if let Some(key) = self.0.keys().find(|key| ProcessSwitch::find(key).is_none()) {
            return Err(unavailable(format!("this spectax has no switch `{key}`")));
        }
        if let Some((switch, _)) = self.iter().find(|(it, _)| it.is_for_macos() == cfg!(linux)) {
            let system = if switch.is_for_macos() { "macOS" } else { "Linux" };
            return Err(unavailable(format!("`{}` needs {system}", switch.key)));
        }
        self.iter().try_for_each(|(switch, value)| (switch.apply)(value))?;
        Ok(read_back())
    }
}

/// Reads the state of the calling thread, including the switches that `/proc` does not show.
pub fn read_back() -> ThreadState {
    let mut state = ThreadState::current();
    PROCESS_SWITCHES.iter().for_each(|switch| (switch.observe)(&mut state));
    state
}

/// Whether two threads have the same setting of every switch, and the same number of seccomp
/// filters.
pub fn same_switches(a: &ThreadState, b: &ThreadState) -> bool {
    a.seccomp_filters == b.seccomp_filters
        && PROCESS_SWITCHES.iter().all(|switch| (switch.is_on)(a) == (switch.is_on)(b))
}

fn on_off(on: bool) -> &'static str {
    if on { "on" } else { "off" }
}

/// In a result file, each switch is a key in snake case whose value is a boolean, a mode or a path.
impl From<Switches> for Map<String, Value> {
    fn from(switches: Switches) -> Self {
        let entry = |switch: &ProcessSwitch| {
            let stored = |value: &str| match switch.modes.iter().find(|(typed, _)| *typed == value)
            {
                Some((_, stored)) => Value::from(*stored),
                None if value.starts_with('/') => Value::from(value),
                None => Value::from(value == "on"),
            };
            Some((switch.key.replace('-', "_"), stored(switches.get(switch.key)?)))
        };
        PROCESS_SWITCHES.iter().filter_map(entry).collect()
    }
}

impl From<Map<String, Value>> for Switches {
    fn from(stored: Map<String, Value>) -> Self {
        let entry = |(key, value): (String, Value)| {
            let key = key.replace('_', "-");
            let modes = ProcessSwitch::find(&key).map_or(&[][..], |switch| switch.modes);
            let mode = modes.iter().find(|(_, stored)| value == *stored).map(|(typed, _)| *typed);
            Some((key, mode.or(value.as_bool().map(on_off)).or(value.as_str())?.to_owned()))
        };
        Self(stored.into_iter().filter_map(entry).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn switches_keep_the_spelling_of_version_1() {
        let text = r#"{"ssbd":null,"indirect_branch":false,"seccomp":"filter"}"#;
        let switches: Switches = serde_json::from_str(text).unwrap();
        let values: Vec<_> = switches.iter().map(|(switch, value)| (switch.key, value)).collect();
        assert_eq!(values, [("indirect-branch", "off"), ("seccomp", "on")]);
        assert_eq!(serde_json::to_string(&switches).unwrap(), text.replace(r#""ssbd":null,"#, ""));
    }

    #[test]
    fn a_thread_that_lacks_a_switch_is_found() {
        let on = ThreadState::parse("Seccomp: 2\nSpeculation_Store_Bypass: thread mitigated");
        let off = ThreadState::parse("Seccomp: 0\nSpeculation_Store_Bypass: thread vulnerable");
        for key in ["ssbd", "seccomp"] {
            let lacking = |thread| Switches::of(key, true).lacking(thread);
            assert_eq!(lacking(&off), Some(format!("{key} should be on, but it is off")));
            assert_eq!((lacking(&on), lacking(&ThreadState::default())), (None, None));
        }
        assert!(Switches::of("ssbd", false).lacking(&on).is_some() && !same_switches(&on, &off));
    }
}
