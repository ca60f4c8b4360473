//! The lines about mitigations that an x86 kernel logs as it boots, from `dmesg` or the journal.

use super::fields::Field;
use super::wrapped::is_status;
use crate::base::text::regex;

pub const GAP: &str = "This is a kernel log, so the state is partial. A log shows only what the \
                       kernel chose at boot, and leaves out some mitigations, so this machine may \
                       pay for more. `lscpu` shows them all.";

/// How the kernel begins its lines about each sysfs file.
const PREFIXES: [(&str, &str); 14] = [
    ("Spectre V1 : ", "spectre_v1"),
    ("Spectre V2 : ", "spectre_v2"),
    ("Speculative Store Bypass: ", "spec_store_bypass"),
    ("RETBleed: ", "retbleed"),
    ("Speculative Return Stack Overflow: ", "spec_rstack_overflow"),
    ("ITS: ", "indirect_target_selection"),
    ("VMSCAPE: ", "vmscape"),
    ("SRBDS: ", "srbds"),
    ("GDS: ", "gather_data_sampling"),
    ("Transient Scheduler Attacks: ", "tsa"),
    ("MDS: ", "mds"),
    ("TAA: ", "tsx_async_abort"),
    ("MMIO Stale Data: ", "mmio_stale_data"),
    ("Register File Data Sampling: ", "reg_file_data_sampling"),
];

/// These share one mitigation, so the kernel logs them again when another of them turns it on.
const LOGGED_TWICE: [&str; 4] =
    ["mds", "tsx_async_abort", "mmio_stale_data", "reg_file_data_sampling"];

/// Further lines about Spectre v2, and how its sysfs file says the same. Of those for one
/// control, the first that is in the log counts.
const SPECTRE_V2_FIELDS: [&[(&str, &str)]; 6] = [
    &[
        ("Enabling conditional Indirect Branch", "IBPB: conditional"),
        ("Enabling always-on Indirect Branch", "IBPB: always-on"),
        ("Enabling Indirect Branch Prediction Barrier", "IBPB"),
    ],
    &[("Restricted Speculation for firmware", "IBRS_FW")],
    &[
        ("STIBP always-on protection", "STIBP: always-on"),
        ("STIBP protection", "STIBP: forced"),
        ("STIBP via", "STIBP: conditional"),
    ],
    &[("Filling RSB on context switch", "RSB filling")],
    &[("Retire a single CALL on VMEXIT", "PBRSB-eIBRS: SW sequence")],
    &[
        ("BHB clearing on syscall", "BHI: SW loop, KVM: SW loop"),
        ("BHB clearing on VM exit only", "BHI: Vulnerable, KVM: SW loop"),
    ],
];

/// The file that a line of the log is about, and what it says. Any timestamp may come before.
fn message(line: &str) -> Option<(&'static str, &str)> {
    PREFIXES.iter().find_map(|(prefix, file)| {
        let (before, text) = line.split_once(prefix)?;
        let is_start = regex!(r"(^|\]|:|>|\d)\s*$").is_match(before);
        is_start.then_some((*file, text.trim()))
    })
}

/// `text` without the lines that [`fields`] reads. Without a timestamp they look like sysfs files.
pub fn without_log(text: &str) -> String {
    Vec::from_iter(text.lines().filter(|line| message(line).is_none())).join("\n")
}

/// What the log says of its last boot, in the words of the sysfs files.
pub fn fields(text: &str) -> Vec<Field> {
    let text =
        regex!(r"Linux version \d").find_iter(text).last().map_or(text, |at| &text[at.start()..]);
    let mut statuses: Vec<(&str, String)> = Vec::new();
    // The line about IBPB starts with the same word as a status, but in lower case.
    let is_status = |text: &str| is_status(text) && text.starts_with(char::is_uppercase);
    for (file, status) in text.lines().filter_map(message).filter(|(_, text)| is_status(text)) {
        statuses.retain(|(earlier, _)| *earlier != file || !LOGGED_TWICE.contains(&file));
        let mut status = status.to_owned();
        for choices in SPECTRE_V2_FIELDS.iter().filter(|_| file == "spectre_v2") {
            let found = choices.iter().find(|(logged, _)| text.contains(logged));
            status.extend(found.map(|(_, field)| format!("; {field}")));
        }
        statuses.push((file, status));
    }
    let mut fields: Vec<Field> =
        statuses.iter().map(|(file, text)| Field::file(file, text)).collect();

    // A CPU that Meltdown does not affect has isolation only if it is forced.
    if text.contains("page tables isolation: enabled") {
        fields.push(match text.contains("page tables isolation: force enabled") {
            true => Field::new("dmesg", "page table isolation forced ON"),
            false => Field::file("meltdown", "Mitigation: PTI"),
        });
    }
    for (label, pattern) in [
        ("/proc/sys/kernel/osrelease", regex!(r"Linux version (\d\S+)")),
        ("/proc/cmdline", regex!(r"Kernel command line: (.*)")),
        ("Hypervisor vendor", regex!(r"Hypervisor detected: (.*)")),
        ("Model name", regex!(r"smpboot: CPU0: (.*) \(family")),
    ] {
        fields.extend(pattern.captures(text).map(|found| Field::new(label, found[1].trim())));
    }
    let numbers = regex!(r"CPU0: .*\(family: 0x(\w+), model: 0x(\w+), stepping: 0x(\w+)\)");
    if let Some((_, numbers)) = numbers.captures(text).map(|found| found.extract::<3>()) {
        for (label, hex) in ["CPU family", "Model", "Stepping"].into_iter().zip(numbers) {
            fields
                .extend(u32::from_str_radix(hex, 16).map(|it| Field::new(label, &it.to_string())));
        }
    }
    for (brand, vendor) in [("CPU0: Intel", "GenuineIntel"), ("CPU0: AMD", "AuthenticAMD")] {
        fields.extend(text.contains(brand).then(|| Field::new("Vendor ID", vendor)));
    }
    fields
}
