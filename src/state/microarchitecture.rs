//! Which core a CPU has. The model numbers are those of Linux 7.3's `intel-family.h` and
//! `amd.c`.

use super::{Cpu, State};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Arch {
    X86,
    Arm64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Vendor {
    Intel,
    Amd,
    /// Every maker of arm64 cores.
    Arm,
}

/// Each vendor's are in the order in which one core followed from another. The small cores stand
/// beside the large ones of their time.
const INTEL: &[(&str, &[u32])] = &[
    ("Nehalem", &[0x1a, 0x1e, 0x1f, 0x2e, 0x25, 0x2c, 0x2f]),
    ("Sandy Bridge", &[0x2a, 0x2d, 0x3a, 0x3e]),
    ("Silvermont", &[0x37, 0x4a, 0x4c, 0x4d, 0x5a, 0x75]),
    ("Haswell", &[0x3c, 0x3f, 0x45, 0x46]),
    ("Broadwell", &[0x3d, 0x47, 0x4f, 0x56]),
    ("Skylake", &[0x4e, 0x55, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6, 0x66]),
    ("Goldmont", &[0x5c, 0x5f, 0x7a, 0x86, 0x96, 0x9c]),
    ("Cascade Lake", &[]),
    ("Ice Lake client", &[0x7d, 0x7e]),
    ("Ice Lake server", &[0x6a, 0x6c]),
    ("Tiger Lake", &[0x8c, 0x8d, 0xa7]),
    ("Alder Lake", &[0x97, 0x9a, 0xb7, 0xba, 0xbf, 0xd7]),
    ("Gracemont", &[0xbe]),
    ("Crestmont", &[0xaf, 0xb6]),
    ("Sapphire Rapids", &[0x8f, 0xcf]),
    ("Meteor Lake", &[0xaa, 0xac, 0xb5]),
    ("Granite Rapids", &[0xad, 0xae]),
    ("Arrow Lake", &[0xbd, 0xc5, 0xc6]),
    ("Panther Lake", &[0xcc, 0xd5, 0xe5]),
    ("Clearwater Forest", &[0xdd]),
    ("Diamond Rapids", &[]),
    ("Nova Lake", &[]),
];
const AMD: &[&str] = &["Zen", "Zen 2", "Zen 3", "Zen 4", "Zen 5", "Zen 6"];

fn number(field: &Option<String>) -> Option<u32> {
    field.as_ref()?.parse().ok()
}

pub fn name(cpu: &Cpu) -> Option<&'static str> {
    if let Some(core) = cpu.arm_core_name() {
        return Some(core);
    }
    let (family, model) = (number(&cpu.family)?, number(&cpu.model)?);
    Some(match (cpu.vendor.as_deref()?, family, model) {
        ("GenuineIntel", 6, 0x55) if number(&cpu.stepping) >= Some(5) => "Cascade Lake",
        ("GenuineIntel", 6, _) => INTEL.iter().find(|(_, models)| models.contains(&model))?.0,
        ("GenuineIntel", 18, 0x01 | 0x03) => "Nova Lake",
        ("GenuineIntel", 19, 0x01) => "Diamond Rapids",
        ("AuthenticAMD", 0x17, 0x00..=0x2f | 0x50..=0x5f) | ("HygonGenuine", 0x18, _) => "Zen",
        ("AuthenticAMD", 0x17, _) => "Zen 2",
        ("AuthenticAMD", 0x19, 0x00..=0x0f | 0x20..=0x5f) => "Zen 3",
        ("AuthenticAMD", 0x19, _) => "Zen 4",
        ("AuthenticAMD", 0x1a, 0x00..=0x2f | 0x40..=0x4f | 0x60..=0x7f | 0xd0..=0xd7) => "Zen 5",
        ("AuthenticAMD", 0x1a, 0x50..=0x5f | 0x80..=0xaf | 0xc0..=0xcf | 0xd8..=0xef) => "Zen 6",
        _ => return None,
    })
}

/// The vendor of a microarchitecture, and its place among that vendor's. arm64 cores have no order.
pub fn place(name: &str) -> (Vendor, Option<usize>) {
    let intel = INTEL.iter().position(|(known, _)| *known == name);
    match (intel, AMD.iter().position(|known| *known == name)) {
        (Some(at), _) => (Vendor::Intel, Some(at)),
        (_, Some(at)) => (Vendor::Amd, Some(at)),
        _ => (Vendor::Arm, None),
    }
}

/// A dump may not name its CPU. Then what the CPU suffers from tells who made it.
pub fn vendor(state: &State) -> Option<Vendor> {
    let any = |files: &[&str]| {
        let affected =
            |file: &&str| state.says(file, "^Mitigation") || state.says(file, "^Vulnerable");
        files.iter().any(affected)
    };
    match state.cpu.vendor.as_deref() {
        Some("GenuineIntel") => Some(Vendor::Intel),
        Some("AuthenticAMD" | "HygonGenuine") => Some(Vendor::Amd),
        _ if state.family() == Some(Arch::Arm64) => Some(Vendor::Arm),
        _ if any(&["spec_rstack_overflow", "tsa"]) => Some(Vendor::Amd),
        _ if any(&["meltdown", "l1tf", "mds", "mmio_stale_data"]) => Some(Vendor::Intel),
        _ if state.says("spectre_v2", "Enhanced IBRS") => Some(Vendor::Intel),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cpu(vendor: &str, family: &str, model: &str, stepping: &str) -> Cpu {
        let [vendor, family, model, stepping] =
            [vendor, family, model, stepping].map(|text| Some(text.to_owned()));
        Cpu { vendor, family, model, stepping, ..Cpu::default() }
    }

    #[test]
    fn cores_that_share_a_number_are_told_apart() {
        assert_eq!(name(&cpu("GenuineIntel", "6", "85", "4")), Some("Skylake"));
        assert_eq!(name(&cpu("GenuineIntel", "6", "85", "7")), Some("Cascade Lake"));
        assert_eq!(name(&cpu("AuthenticAMD", "25", "1", "1")), Some("Zen 3"));
        assert_eq!(name(&cpu("AuthenticAMD", "25", "17", "1")), Some("Zen 4"));
        assert_eq!(name(&cpu("AuthenticAMD", "26", "80", "0")), Some("Zen 6"));
        assert_eq!(name(&cpu("GenuineIntel", "19", "1", "0")), Some("Diamond Rapids"));
        assert_eq!(name(&cpu("0x41", "8", "0xd4f", "1")), Some("Neoverse-V2"));
    }
}
