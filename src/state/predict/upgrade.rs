//! What a current kernel does on a machine that ran an older one, or on a CPU known only by name.

use anyhow::{Result, ensure};

use super::boot::Booting;
use super::in_every_case;
use crate::base::error::{nearest, usage};
use crate::base::text::listed;
use crate::state::catalog::{
    Arch, CpuId, EVERY_CPU, FEATURES, SERVER_CPUS, ServerCpu, Vulnerability, vulnerabilities,
};
use crate::state::{State, microarchitecture};

/// The release whose defaults the catalog holds.
const CURRENT_KERNEL: &str = "7.3";

/// A vulnerability that affects a CPU, and that its kernel did not know of.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Predated {
    /// The sysfs file that a current kernel reports it in.
    pub file: &'static str,
    pub name: &'static str,
}

/// The names that [`State::of_server_cpu`] takes, without their aliases.
pub fn server_cpus() -> impl Iterator<Item = &'static str> {
    SERVER_CPUS.iter().map(|cpu| cpu.name)
}

/// A CPU's name without its letter case, its punctuation and the names of its maker and brand.
fn plain(name: &str) -> String {
    let name = name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let brands = ["intel", "xeon", "amd", "epyc", "aws", "nvidia", "ampere"];
    brands.iter().fold(&*name, |rest, brand| rest.trim_start_matches(brand)).to_owned()
}

impl State {
    /// The default state of a server CPU under a current kernel: on bare metal, with current
    /// microcode, and with SMT on if the CPU has it.
    pub fn of_server_cpu(name: &str) -> Result<Self> {
        let names = |cpu: &ServerCpu| [cpu.name].into_iter().chain(cpu.aliases.split(','));
        let is_named = |cpu: &&ServerCpu| names(cpu).any(|own| plain(own) == plain(name));
        let cpu = SERVER_CPUS.iter().find(is_named).ok_or_else(|| {
            // A name with another digit is another CPU, and no slip.
            let meant = nearest(name, SERVER_CPUS.iter().flat_map(names));
            let meant = meant.filter(|_| !name.contains(|c: char| c.is_ascii_digit()));
            let hint = meant.map(|meant| format!(" (did you mean `{meant}`?)")).unwrap_or_default();
            usage(format!(
                "unknown CPU `{name}`{hint}: choose from {}, or give a dump of the machine with --from",
                Vec::from_iter(server_cpus()).join(", ")
            ))
        })?;
        let is_x86 = cpu.arch() == Arch::X86;
        let has_smt = is_x86 && cpu.name != "Sierra Forest";
        let bare = Self {
            arch: Some(if is_x86 { "x86_64" } else { "aarch64" }.to_owned()),
            cmdline: Some(String::new()),
            cpu: cpu.describe(),
            smt: Some(if has_smt { "on" } else { "notsupported" }.to_owned()),
            smt_active: Some(has_smt),
            ..Self::default()
        };
        bare.under_current_kernel()
    }

    /// The vulnerabilities that affect this CPU and that the state's kernel did not know of. It is
    /// empty if the CPU is none of the catalog's.
    pub fn predates(&self) -> Vec<Predated> {
        let Some(cpu) = ServerCpu::of(&self.cpu) else { return Vec::new() };
        let missing = vulnerabilities().filter(|entry| self.is_news(cpu, entry.file));
        let mut found = Vec::from_iter(missing.map(|it| Predated { file: it.file, name: it.name }));
        let file = "spectre_v2";
        if cpu.arch() == Arch::Arm64 {
            found.retain(|it| it.file != file);
        }
        let is_intel_guest = matches!(cpu.id, CpuId::Intel(..)) && self.is_guest();
        for (name, affects) in [
            ("PBRSB", cpu.has("eibrs_pbrsb") && self.flag("ibrs_enhanced") != Some(false)),
            ("BHI", cpu.has("bhi") || is_intel_guest),
            ("BHB", cpu.has("bhb")),
        ] {
            if affects && !self.says(file, &format!("{name} | eBPF | ^Vulnerable$")) {
                found.push(Predated { file, name });
            }
        }
        found
    }

    /// The state of the same machine under a current kernel, with the same parameters. The error is
    /// the reason why it cannot be predicted.
    pub fn under_current_kernel(&self) -> Result<Self> {
        let Some(cpu) = ServerCpu::of(&self.cpu) else {
            let maker = microarchitecture::vendor(self);
            let is_related = |cpu: &&ServerCpu| match maker {
                Some(maker) => cpu.vendor() == maker,
                None => Some(cpu.arch()) == self.family(),
            };
            let is_missing = |entry: &&Vulnerability| {
                let mut related = SERVER_CPUS.iter().filter(is_related);
                !self.vulnerabilities.contains_key(entry.file)
                    && (entry.affects == EVERY_CPU || related.any(|it| it.is_among(entry.affects)))
            };
            let missing = Vec::from_iter(vulnerabilities().filter(is_missing).map(|it| it.name));
            // A kernel that reports on everything is as good as a current one.
            ensure!(
                missing.is_empty(),
                "the dump does not report on {}, which may affect its CPU",
                listed(&missing, missing.len())
            );
            return Ok(self.clone());
        };
        let upgraded = self.before_first_boot(cpu);
        in_every_case(&Self::default(), true, |assumptions| {
            let mut words = self.own_boot(assumptions).words;
            // Any other value that a dump implies may be no more than an older kernel's default.
            words.retain(|word| self.cmdline.is_some() || word.ends_with("=off"));
            let (machine, defaults) = (&upgraded, Vec::new());
            let boot =
                Booting { machine, assumptions, words, defaults, smt: None, is_upgrade: true };
            // On arm64, KASLR can force page-table isolation, and only a boot shows whether it does.
            let is_x86 = cpu.arch() == Arch::X86;
            boot.show(|(entry, _)| is_x86 || entry.file != "meltdown")
        })
    }

    fn is_guest(&self) -> bool {
        self.hypervisor.is_some() || self.flag("hypervisor") == Some(true)
    }

    /// Whether a vulnerability affects this machine, although the state does not say so.
    fn is_news(&self, cpu: &ServerCpu, file: &str) -> bool {
        let affects = vulnerabilities().any(|entry| {
            let cpus = entry.affects_guests.filter(|_| self.is_guest()).unwrap_or(entry.affects);
            entry.file == file && cpu.is_among(cpus)
        });
        // Intel's CPUs tell the kernel what spares them. Others were added to its lists later on.
        let was_listed_later = !matches!(cpu.id, CpuId::Intel(..))
            && file != "spec_store_bypass"
            && self.says(file, "^Not affected");
        affects && (was_listed_later || !self.vulnerabilities.contains_key(file))
    }

    /// This machine as a current kernel finds it. A file is empty until that kernel has chosen.
    fn before_first_boot(&self, cpu: &ServerCpu) -> Self {
        let mut state = self.clone();
        (state.kernel, state.kernel_build) = (Some(CURRENT_KERNEL.to_owned()), None);
        for file in vulnerabilities().map(|entry| entry.file) {
            let text = state.vulnerabilities.entry(file.to_owned());
            let text = text.or_insert_with(|| "Not affected".to_owned());
            if self.is_news(cpu, file) {
                text.clear();
            }
        }
        let is_flag = |name: &&str| FEATURES.iter().all(|it| it.name != *name || it.is_flag);
        // Kernels before 6.3 do not list AMD's automatic IBRS, which a guest may not be given.
        let is_missed = |name: &&str| {
            self.cpu.flags.is_empty() || (*name == "ibrs_enhanced" && !self.is_guest())
        };
        state.cpu.flags.extend(cpu.features().filter(is_flag).filter(is_missed).map(String::from));
        if matches!(cpu.id, CpuId::Intel(..)) && self.is_guest() && !self.says("spectre_v2", "BHI")
        {
            state.cpu.bugs.insert("bhi".to_owned());
        }
        state
    }
}
