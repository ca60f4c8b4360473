//! The files that switch something for a whole machine while it runs.

/// Configuration key and file.
pub const SWITCH_FILES: [(&str, &str); 8] = [
    ("smt", "/sys/devices/system/cpu/smt/control"),
    ("vmentry_l1d_flush", "/sys/module/kvm_intel/parameters/vmentry_l1d_flush"),
    ("nx_huge_pages", "/sys/module/kvm/parameters/nx_huge_pages"),
    ("pti_enabled", "/sys/kernel/debug/x86/pti_enabled"),
    ("ibrs_enabled", "/sys/kernel/debug/x86/ibrs_enabled"),
    ("retp_enabled", "/sys/kernel/debug/x86/retp_enabled"),
    ("ibpb_enabled", "/sys/kernel/debug/x86/ibpb_enabled"),
    ("ssbd_enabled", "/sys/kernel/debug/x86/ssbd_enabled"),
];

pub fn switch_file(key: &str) -> Option<&'static str> {
    SWITCH_FILES.iter().find(|(known, _)| *known == key).map(|(_, file)| *file)
}
