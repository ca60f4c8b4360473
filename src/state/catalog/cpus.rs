//! The common server CPUs. Each vulnerability's entry names those that it affects.
//!
//! The numbers are those of Linux 7.3's `intel-family.h`, `amd.c` and `cputype.h`.

use std::ops::RangeInclusive;

use crate::state::Cpu;
use crate::state::microarchitecture::{self, Arch, Vendor};

type Text = &'static str;

#[derive(Debug)]
pub struct ServerCpu {
    pub name: Text,
    /// Other names for it, separated by commas.
    pub aliases: Text,
    pub id: CpuId,
    /// The flags that matter to mitigations, and the names of its other [`super::FEATURES`], with
    /// current microcode. Each text holds several, separated by spaces.
    features: [Text; 2],
}

/// How a CPU identifies itself. The first of Intel's models is that of the server part.
#[derive(Debug)]
pub enum CpuId {
    /// The models of family 6, and their steppings. The last stepping is the common one.
    Intel(&'static [u32], RangeInclusive<u32>),
    /// The family and the model. Every CPU with the same core is taken to be like it.
    Amd(u32, u32),
    /// The implementer and the part, and the revision where it changes a mitigation.
    Arm(Text, Text, Option<Text>),
}

use CpuId::{Amd, Arm, Intel};

const ANY_STEPPING: RangeInclusive<u32> = 0..=15;
const INTEL: Text = "fpu pcid invpcid vmx ibrs ibpb stibp ssbd md_clear flush_l1d";
const AMD: Text = "fpu svm ibpb ssbd ibpb_brtype";
const ARM: Text = "asimd ssbs csv2 bhb";

const fn cpu(name: Text, aliases: Text, id: CpuId, features: [Text; 2]) -> ServerCpu {
    ServerCpu { name, aliases, id, features }
}

#[rustfmt::skip]
pub const SERVER_CPUS: &[ServerCpu] = &[
    cpu("Haswell", "Haswell-EP,Xeon E5 v3", Intel(&[0x3f], ANY_STEPPING), [INTEL, ""]),
    cpu("Broadwell", "Broadwell-EP,Xeon E5 v4,BDX", Intel(&[0x4f, 0x56], ANY_STEPPING), [INTEL, "rtm"]),
    cpu("Skylake", "Skylake-SP,Skylake-Server,SKX", Intel(&[0x55], 0..=4), [INTEL, "rtm"]),
    cpu("Cascade Lake", "Cascade Lake-SP,Cascadelake-Server,CLX", Intel(&[0x55], 5..=7),
        [INTEL, "ibrs_enhanced eibrs_pbrsb bhi rrsba"]),
    cpu("Ice Lake", "Ice Lake-SP,Icelake-Server,ICX", Intel(&[0x6a, 0x6c], ANY_STEPPING),
        [INTEL, "ibrs_enhanced eibrs_pbrsb bhi its_native_only"]),
    cpu("Sapphire Rapids", "SPR", Intel(&[0x8f], ANY_STEPPING), [INTEL, "ibrs_enhanced eibrs_pbrsb bhi bhi_ctrl"]),
    cpu("Emerald Rapids", "EMR", Intel(&[0xcf], ANY_STEPPING), [INTEL, "ibrs_enhanced eibrs_pbrsb bhi bhi_ctrl"]),
    cpu("Granite Rapids", "GNR", Intel(&[0xad, 0xae], ANY_STEPPING), [INTEL, "ibrs_enhanced bhi bhi_ctrl"]),
    cpu("Sierra Forest", "SRF", Intel(&[0xaf], ANY_STEPPING), [INTEL, "ibrs_enhanced bhi bhi_ctrl"]),
    cpu("Zen 1", "Zen,Naples,EPYC 7001", Amd(0x17, 0x01), [AMD, ""]),
    cpu("Zen 2", "Rome,EPYC 7002", Amd(0x17, 0x31), [AMD, "ibrs stibp"]),
    cpu("Zen 3", "Milan,Milan-X,EPYC 7003", Amd(0x19, 0x01),
        [AMD, "pcid invpcid ibrs stibp stibp_always_on verw_clear"]),
    cpu("Zen 4", "Genoa,Genoa-X,Bergamo,Siena,EPYC 8004,EPYC 9004", Amd(0x19, 0x11),
        [AMD, "pcid invpcid ibrs ibrs_enhanced stibp stibp_always_on verw_clear"]),
    cpu("Zen 5", "Turin,EPYC 9005", Amd(0x1a, 0x02),
        [AMD, "pcid invpcid ibrs ibrs_enhanced stibp stibp_always_on verw_clear srso_user_kernel_no \
               srso_bp_spec_reduce"]),
    cpu("Graviton 2", "Neoverse N1", Arm("0x41", "0xd0c", None), [ARM, ""]),
    cpu("Graviton 3", "Graviton 3E,Neoverse V1", Arm("0x41", "0xd40", None), [ARM, ""]),
    cpu("Graviton 4", "Neoverse V2", Arm("0x41", "0xd4f", Some("r0p1")), [ARM, ""]),
    cpu("Ampere Altra", "Altra,Altra Max", Arm("0x41", "0xd0c", None), [ARM, ""]),
    cpu("AmpereOne", "Ampere-1", Arm("0xc0", "0xac3", None), [ARM, ""]),
    cpu("Grace", "GH200", Arm("0x41", "0xd4f", Some("r0p0")), [ARM, ""]),
];

impl ServerCpu {
    /// The server CPU that `cpu` is, or whose core it shares.
    pub fn of(cpu: &Cpu) -> Option<&'static Self> {
        let number = |field: &Option<String>| field.as_ref()?.parse::<u32>().ok();
        let (vendor, family, model) =
            (cpu.vendor.as_deref(), number(&cpu.family), number(&cpu.model));
        let core = microarchitecture::name(cpu);
        SERVER_CPUS.iter().find(|known| match &known.id {
            Intel(models, steppings) => {
                let stepping_fits = number(&cpu.stepping).is_some_and(|it| steppings.contains(&it));
                (vendor, family) == (Some("GenuineIntel"), Some(6))
                    && model.is_some_and(|model| models.contains(&model))
                    && (stepping_fits || *steppings == ANY_STEPPING)
            }
            Amd(..) | Arm(..) => {
                core.is_some() && core == microarchitecture::name(&known.describe())
            }
        })
    }

    /// The CPU as a dump would describe it, without its flags.
    pub fn describe(&self) -> Cpu {
        let (vendor, family, model, stepping) = match &self.id {
            Intel(models, steppings) => {
                let stepping = (*steppings != ANY_STEPPING).then(|| steppings.end().to_string());
                ("GenuineIntel", 6, models[0].to_string(), stepping)
            }
            Amd(family, model) => ("AuthenticAMD", *family, model.to_string(), None),
            Arm(implementer, part, revision) => {
                (*implementer, 8, (*part).to_owned(), revision.map(String::from))
            }
        };
        Cpu {
            name: Some(self.name.to_owned()),
            vendor: Some(vendor.to_owned()),
            family: Some(family.to_string()),
            model: Some(model),
            stepping,
            ..Cpu::default()
        }
    }

    pub fn arch(&self) -> Arch {
        if matches!(self.id, Arm(..)) { Arch::Arm64 } else { Arch::X86 }
    }

    pub fn vendor(&self) -> Vendor {
        match self.id {
            Intel(..) => Vendor::Intel,
            Amd(..) => Vendor::Amd,
            Arm(..) => Vendor::Arm,
        }
    }

    pub fn features(&self) -> impl Iterator<Item = Text> {
        self.features.into_iter().flat_map(str::split_whitespace)
    }

    pub fn has(&self, feature: &str) -> bool {
        self.features().any(|own| own == feature)
    }

    /// Whether a list of an entry includes this CPU. A name in the list stands for every CPU whose
    /// name starts with it.
    pub fn is_among(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.name.starts_with(name))
    }
}

pub const EVERY_CPU: &[&str] = &[""];
/// The CPUs from before Intel's first fixes in hardware.
pub const UP_TO_SKYLAKE: &[&str] = &["Haswell", "Broadwell", "Skylake"];
pub const UP_TO_CASCADE_LAKE: &[&str] = &["Haswell", "Broadwell", "Skylake", "Cascade Lake"];
pub const UP_TO_ICE_LAKE: &[&str] =
    &["Haswell", "Broadwell", "Skylake", "Cascade Lake", "Ice Lake"];
