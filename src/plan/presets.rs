//! Configurations that have a name without being defined.

pub struct Preset {
    pub name: &'static str,
    pub summary: &'static str,
    /// As `--config` takes them.
    pub settings: &'static [(&'static str, &'static str)],
}

impl Preset {
    pub fn find(name: &str) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.name == name)
    }

    pub fn needs_boot(&self) -> bool {
        self.settings.iter().any(|(key, _)| *key == "boot")
    }
}

const ARM: bool = cfg!(target_arch = "aarch64");
const PTI_ON: &str = if ARM { "kpti=1" } else { "pti=on" };
const PTI_OFF: &str = if ARM { "kpti=0" } else { "pti=off" };

const fn preset(
    name: &'static str,
    summary: &'static str,
    settings: &'static [(&'static str, &'static str)],
) -> Preset {
    Preset { name, summary, settings }
}

pub static PRESETS: &[Preset] = &[
    preset("default", "Changes nothing", &[]),
    preset("control", "The baseline again, to show the noise", &[]),
    preset("ssbd", "Speculative store bypass disabled (SSBD)", &[("ssbd", "on")]),
    preset("ssbd-off", "SSBD off, where it was inherited", &[("ssbd", "off")]),
    preset(
        "indirect-branch",
        "Indirect branches restricted (STIBP, IBPB)",
        &[("indirect-branch", "on")],
    ),
    preset(
        "indirect-branch-off",
        "That restriction off, where it was inherited",
        &[("indirect-branch", "off")],
    ),
    preset("seccomp", "An allow-all seccomp filter, as in a container", &[("seccomp", "on")]),
    preset(
        "seccomp-spec-allow",
        "The filter, with no mitigation tied to it",
        &[("seccomp", "spec-allow")],
    ),
    preset("off", "Every optional mitigation off", &[("boot", "mitigations=off")]),
    preset("pti-on", "Page-table isolation forced on", &[("boot", PTI_ON)]),
    preset("pti-off", "Page-table isolation off", &[("boot", PTI_OFF)]),
    preset("nopcid", "No PCID, as on older x86 CPUs", &[("boot", "nopcid")]),
    preset("nosmt", "Simultaneous multithreading off", &[("boot", "nosmt")]),
];
