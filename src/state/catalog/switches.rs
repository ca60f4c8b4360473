//! Run-time switches: the kernel files that change a mitigation for the whole machine without a
//! reboot.

#[derive(Debug)]
pub struct Switch {
    /// The switch's key in a configuration.
    pub key: &'static str,
    pub file: &'static str,
    /// The values that the file can show: first off, then on, and then any others.
    pub values: &'static [&'static str],
    /// The explanation to give when a kernel does not have the file.
    pub needs: &'static str,
}

impl Switch {
    /// Whether a switch that reads `value` cannot be changed until the next boot.
    pub fn is_stuck(&self, value: &str) -> bool {
        let stuck =
            ["forceoff", "notsupported", "notimplemented", "not required", "EPT disabled", "never"];
        stuck.contains(&value) && !self.values.contains(&value)
    }
}

pub fn switch(key: &str) -> Option<&'static Switch> {
    SWITCHES.iter().find(|switch| switch.key == key)
}

const fn rhel_7(key: &'static str, file: &'static str, values: &'static [&'static str]) -> Switch {
    Switch { key, file, values, needs: "only RHEL and CentOS 7 have it, with debugfs mounted" }
}

#[rustfmt::skip]
pub const SWITCHES: &[Switch] = &[
    Switch {
        key: "smt", file: "/sys/devices/system/cpu/smt/control",
        values: &["off", "on", "2", "4", "8"], needs: "this kernel has no SMT control",
    },
    rhel_7("pti_enabled", "/sys/kernel/debug/x86/pti_enabled", &["0", "1"]),
    rhel_7("ibrs_enabled", "/sys/kernel/debug/x86/ibrs_enabled", &["0", "1", "2", "3", "4"]),
    rhel_7("ibpb_enabled", "/sys/kernel/debug/x86/ibpb_enabled", &["0", "1", "2"]),
    rhel_7("retp_enabled", "/sys/kernel/debug/x86/retp_enabled", &["0", "1", "2"]),
    rhel_7("ssbd_enabled", "/sys/kernel/debug/x86/ssbd_enabled", &["0", "1", "2", "3"]),
    Switch {
        key: "vmentry_l1d_flush", file: "/sys/module/kvm_intel/parameters/vmentry_l1d_flush",
        values: &["never", "always", "cond"], needs: "it needs the kvm_intel module",
    },
    Switch {
        key: "nx_huge_pages", file: "/sys/module/kvm/parameters/nx_huge_pages",
        values: &["N", "Y"], needs: "it needs the kvm module",
    },
];
