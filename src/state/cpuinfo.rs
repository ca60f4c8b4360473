//! The fields that describe a CPU, as `/proc/cpuinfo` and `lscpu` name them.

use super::Cpu;

impl Cpu {
    /// Records one field of a CPU listing, unless an earlier CPU in the listing has already given
    /// it.
    pub(super) fn learn(&mut self, label: &str, value: &str) {
        let value = value.trim();
        let words = || value.split_whitespace().map(str::to_owned).collect();
        let field = match label.trim().to_lowercase().as_str() {
            "vendor_id" | "vendor id" | "cpu implementer" => &mut self.vendor,
            "model name" | "cpu" | "uarch" => &mut self.name,
            "cpu family" | "cpu architecture" => &mut self.family,
            "model" | "cpu part" | "machine type" => &mut self.model,
            "stepping" | "cpu revision" => &mut self.stepping,
            "microcode" | "microcode version" => &mut self.microcode,
            "flags" | "features" if self.flags.is_empty() => return self.flags = words(),
            "bugs" if self.bugs.is_empty() => return self.bugs = words(),
            _ => return,
        };
        if field.is_none() && !matches!(value, "" | "-" | "unknown") {
            *field = Some(value.to_owned());
        }
    }

    /// The CPU's name for display. arm64 kernels give only numbers, so there the name is looked up.
    pub fn title(&self) -> Option<String> {
        let numbers = || {
            let parts = [&self.vendor, &self.model].into_iter().flatten().map(String::as_str);
            Some(parts.collect::<Vec<_>>().join(" model ")).filter(|text| !text.is_empty())
        };
        self.name.clone().or_else(|| self.arm_core().map(|core| core.1.to_owned())).or_else(numbers)
    }

    /// Whether this arm64 CPU is emulated by QEMU. arm64 has no register that names the hypervisor,
    /// so this relies on indirect signs. `board` is the firmware's name for the machine.
    #[cfg(any(test, linux))]
    pub(super) fn is_emulated_arm(&self, board: Option<&str>, bogomips: Option<&str>) -> bool {
        match (self.vendor.as_deref(), self.model.as_deref(), board) {
            // QEMU's `-cpu max` has vendor 0 and the part number 'Q'.
            (Some("0x00"), Some("0x051"), _) => true,
            // This is QEMU on Apple's hypervisor, which may hide the vendor.
            (Some("0x00" | "0x61"), ..) => false,
            // Under KVM the board would be called "KVM Virtual Machine".
            (.., Some("QEMU Virtual Machine")) => true,
            // Without firmware, the only sign is the emulated timer, which runs at 62.5 MHz.
            (.., Some("linux,dummy-virt")) => bogomips == Some("125.00"),
            _ => false,
        }
    }

    /// The number of iterations of the loop with which Linux clears this arm64 core's branch
    /// history.
    pub fn bhb_turns(&self) -> Option<u8> {
        self.arm_core().map(|core| core.2).filter(|turns| *turns > 0)
    }

    /// Whether this is an arm64 core for which Linux runs no loop to clear the branch history,
    /// though sysfs says "BHB". Neoverse V2 has ECBHB from revision r0p1, and the cores after it
    /// are in none of the kernel's lists of cores that need the loop. Cortex-A53 and A55 are not
    /// affected, so with them "BHB" is about the larger cores beside them.
    pub fn needs_no_bhb_loop(&self) -> bool {
        let is_first_revision = matches!(self.stepping.as_deref(), None | Some("0" | "r0p0"));
        self.arm_core().is_some_and(|(_, name, turns)| match *name {
            "Cortex-A53" | "Cortex-A55" => false,
            "Neoverse-V2" => !is_first_revision,
            _ => *turns == 0,
        })
    }

    pub(super) fn arm_core_name(&self) -> Option<&'static str> {
        self.arm_core().map(|core| core.1)
    }

    fn arm_core(&self) -> Option<&'static (&'static str, &'static str, u8)> {
        let id = self.vendor.as_ref().zip(self.model.as_ref()).map(|(a, b)| format!("{a} {b}"));
        let is_it = |core: &&(&str, &str, u8)| {
            id.as_deref() == Some(core.0) || self.name.as_deref() == Some(core.1)
        };
        ARM_CORES.iter().find(is_it)
    }
}

/// The known arm64 cores. Each has its implementer and part number, the name that `lscpu` gives it,
/// and the number of iterations of its BHB loop.
#[rustfmt::skip]
const ARM_CORES: &[(&str, &str, u8)] = &[
    ("0x41 0xd03", "Cortex-A53", 0), ("0x41 0xd05", "Cortex-A55", 0),
    ("0x41 0xd07", "Cortex-A57", 8), ("0x41 0xd08", "Cortex-A72", 8),
    ("0xc0 0xac3", "Ampere-1", 11),
    ("0x41 0xd0b", "Cortex-A76", 24), ("0x41 0xd0c", "Neoverse-N1", 24), ("0x41 0xd0d", "Cortex-A77", 24),
    ("0x41 0xd40", "Neoverse-V1", 32), ("0x41 0xd41", "Cortex-A78", 32), ("0x41 0xd44", "Cortex-X1", 32),
    ("0x41 0xd47", "Cortex-A710", 32), ("0x41 0xd48", "Cortex-X2", 32), ("0x41 0xd49", "Neoverse-N2", 32),
    ("0x41 0xd4d", "Cortex-A715", 38), ("0x41 0xd81", "Cortex-A720", 38),
    ("0x41 0xd4e", "Cortex-X3", 132), ("0x41 0xd4f", "Neoverse-V2", 132),
    ("0x41 0xd84", "Neoverse-V3", 0), ("0x41 0xd8e", "Neoverse-N3", 0), ("0xc0 0xac4", "Ampere-1a", 0),
];

/// Updates `so_far`, which says whether KPTI is on, with one more line of an arm64 kernel's log.
pub fn kpti_in_log(so_far: Option<bool>, line: &str) -> Option<bool> {
    if line.contains("page table isolation forced ON") || line.contains("isolation (KPTI)") {
        Some(true)
    } else if line.contains("page table isolation forced OFF") {
        Some(false)
    } else if line.contains("Booting Linux on physical CPU") {
        // This is the first line of the boot, so KPTI is off unless a later line says otherwise.
        Some(false)
    } else {
        so_far
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_emulated_arm_guest_is_told_from_one_on_a_real_cpu() {
        for (vendor, part, board, bogomips, expected) in [
            ("0x00", "0x051", "linux,dummy-virt", "2000.00", true),
            ("0x41", "0xd08", "linux,dummy-virt", "125.00", true),
            ("0x41", "0xd0c", "QEMU Virtual Machine", "125.00", true),
            ("0x41", "0xd0c", "KVM Virtual Machine", "50.00", false),
            ("0x41", "0xd0c", "linux,dummy-virt", "50.00", false),
            ("0x61", "0x000", "QEMU Virtual Machine", "48.00", false),
        ] {
            let cpu =
                Cpu { vendor: Some(vendor.into()), model: Some(part.into()), ..Cpu::default() };
            assert_eq!(
                cpu.is_emulated_arm(Some(board), Some(bogomips)),
                expected,
                "{part} {board}"
            );
        }
    }
}
