//! Configurations that have a name without being defined.

use std::sync::LazyLock;

use super::auto::trust::THREAT_MODELS;
use crate::launch::PROCESS_SWITCHES;

pub struct Preset {
    pub name: &'static str,
    pub summary: &'static str,
    /// A key and its value, as `--config` takes them.
    pub setting: Option<(&'static str, &'static str)>,
}

impl Preset {
    pub fn find(name: &str) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.name == name)
    }

    pub fn needs_boot(&self) -> bool {
        self.setting.is_some_and(|(key, _)| key == "boot")
    }
}

const ARM64: bool = cfg!(target_arch = "aarch64");

/// The name, kernel parameter and summary of each preset that needs a boot.
const BOOTS: [(&str, &str, &str); 5] = [
    ("off", "mitigations=off", "Every optional mitigation off"),
    ("pti-on", if ARM64 { "kpti=1" } else { "pti=on" }, "Page-table isolation forced on"),
    ("pti-off", if ARM64 { "kpti=0" } else { "pti=off" }, "Page-table isolation off"),
    ("nopcid", "nopcid", "No PCID, as on older x86 CPUs"),
    ("nosmt", "nosmt", "Simultaneous multithreading off"),
];

const SMT: [(&str, &str, &str); 2] = [
    ("smt-off", "off", "Sibling threads taken offline"),
    ("smt-on", "on", "Sibling threads brought online"),
];

pub static PRESETS: LazyLock<Vec<Preset>> = LazyLock::new(|| {
    let mut presets = vec![
        Preset { name: "default", summary: "Changes nothing", setting: None },
        Preset {
            name: "control",
            summary: "Repeats the baseline, to show the noise",
            setting: None,
        },
        Preset {
            name: "guest",
            summary: "In a guest; `auto+guest` breaks down its host's mitigations",
            setting: Some(("guest", "default")),
        },
    ];
    let switches = PROCESS_SWITCHES.iter().map(|switch| (switch.key, switch.presets));
    for (key, named) in
        switches.chain([("smt", &SMT[..]), ("boot", &BOOTS[..]), ("boot", &THREAT_MODELS[..])])
    {
        for &(name, value, summary) in named {
            presets.push(Preset { name, summary, setting: Some((key, value)) });
        }
    }
    presets
});
