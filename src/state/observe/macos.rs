//! The state of a Mac, from `sysctl`. XNU reports capabilities, and no vulnerabilities.

use std::ffi::{CString, c_char, c_int, c_void};

use crate::state::{State, cmdline};

// The libc crate declares this only for macOS, and `scripts/check-macos` supplies it on Linux.
unsafe extern "C" {
    fn sysctlbyname(
        name: *const c_char,
        value: *mut c_void,
        length: *mut usize,
        new_value: *mut c_void,
        new_length: usize,
    ) -> c_int;
}

fn sysctl(name: &str) -> Option<Vec<u8>> {
    let name = CString::new(name).ok()?;
    let mut buffer = vec![0u8; 4096];
    let mut length = buffer.len();
    let (into, nothing) = (buffer.as_mut_ptr().cast(), std::ptr::null_mut());
    // SAFETY: the name ends in a NUL, and the kernel writes at most `length` bytes.
    let result = unsafe { sysctlbyname(name.as_ptr(), into, &mut length, nothing, 0) };
    buffer.truncate(length);
    (result == 0).then_some(buffer)
}

fn text(name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&sysctl(name)?).trim_matches(['\0', ' ']).to_owned())
}

fn number(name: &str) -> Option<u32> {
    Some(u32::from_le_bytes(*sysctl(name)?.first_chunk()?))
}

pub fn fill(state: &mut State) {
    let decimal = |name| number(name).map(|value| value.to_string());
    let cpu = &mut state.cpu;
    cpu.name = text("machdep.cpu.brand_string");
    cpu.vendor = text("machdep.cpu.vendor");
    cpu.family = decimal("machdep.cpu.family");
    cpu.model = decimal("machdep.cpu.model");
    cpu.stepping = decimal("machdep.cpu.stepping");
    cpu.microcode = number("machdep.cpu.microcode_version").map(|value| format!("{value:#x}"));
    cpu.count = number("hw.logicalcpu");
    for list in ["machdep.cpu.features", "machdep.cpu.leaf7_features"].into_iter().filter_map(text)
    {
        cpu.flags.extend(list.split_whitespace().map(str::to_lowercase));
    }
    for feature in ["CSV2", "CSV3", "SSBS", "SB", "SPECRES", "DIT"] {
        if number(&format!("hw.optional.arm.FEAT_{feature}")) == Some(1) {
            cpu.flags.insert(feature.to_lowercase());
        }
    }
    // This says whether the kernel clears the CPU's buffers for a process that asks for it.
    cpu.flags.extend((number("kern.tcsm_available") == Some(1)).then(|| "tcsm".to_owned()));
    state.kernel_build = text("kern.version");
    state.smt_active = cpu.count.zip(number("hw.physicalcpu")).map(|(all, cores)| all > cores);
    state.cmdline = text("kern.bootargs").map(|line| cmdline::masked(&line));
    if number("sysctl.proc_translated") == Some(1) {
        state.hypervisor = Some("Rosetta".to_owned());
    } else if number("kern.hv_vmm_present") == Some(1) {
        state.hypervisor = Some("unknown".to_owned());
    }
}
