//! The state of a Linux machine, from `/proc` and `/sys`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use crate::base::input::read_value as read;
use crate::state::kernel_files::{CPUS, KernelFiles, cpu_list};
use crate::state::system::online_cpus;
use crate::state::{State, cmdline, container, cpuinfo};

pub fn fill(state: &mut State) {
    let files = KernelFiles::live();
    state.cmdline = files.cmdline().ok().map(|line| cmdline::masked(&line));
    let mut bogomips = None;
    // The first CPU is enough, and on a large machine the rest are slow to read.
    if let Ok(file) = File::open("/proc/cpuinfo") {
        let lines = BufReader::new(file).lines().map_while(Result::ok);
        for line in lines.take_while(|line| !line.is_empty()) {
            if let Some((label, value)) = line.split_once(':') {
                state.cpu.learn(label, value);
                bogomips =
                    bogomips.or((label.trim() == "BogoMIPS").then(|| value.trim().to_owned()));
            }
        }
    }
    state.cpu.count = Some(online_cpus().len() as u32).filter(|count| *count > 0);
    state.smt = read(format!("{CPUS}/smt/control"));
    if state.smt.as_deref() == Some("off") {
        state.cpu.offline = Some(files.offline_cpus().len() as u32);
    }
    state.smt_active = read(format!("{CPUS}/smt/active")).map(|text| text == "1").or_else(|| {
        Some(cpu_list(&read(format!("{CPUS}/cpu0/topology/thread_siblings_list"))?).len() > 1)
    });
    state.governor = read(format!("{CPUS}/cpu0/cpufreq/scaling_governor"));
    state.turbo = (read(format!("{CPUS}/intel_pstate/no_turbo")).map(|off| off == "0"))
        .or_else(|| Some(read(format!("{CPUS}/cpufreq/boost"))? == "1"));
    state.memory = Some(crate::state::memory::installed());
    state.vulnerabilities = files.vulnerabilities();
    state.switches = files.switches();
    state.hypervisor = hypervisor(state);
    state.container = container(Path::new("/"));
    if cfg!(target_arch = "aarch64") {
        state.kpti_logged = kernel_log().lines().fold(None, cpuinfo::kpti_in_log);
        if state.cpu.is_emulated_arm(state.hypervisor.as_deref(), bogomips.as_deref()) {
            state.hypervisor = Some("QEMU TCG".to_owned());
        }
    }
}

fn hypervisor(state: &State) -> Option<String> {
    if state.is_wsl2() {
        return Some("Microsoft (WSL2)".to_owned());
    }
    #[cfg(target_arch = "x86_64")]
    if state.flag("hypervisor") == Some(true) {
        let leaf = std::arch::x86_64::__cpuid(0x4000_0000);
        let bytes = [leaf.ebx, leaf.ecx, leaf.edx].map(u32::to_le_bytes).concat();
        let name = match String::from_utf8_lossy(&bytes).trim_matches(['\0', ' ']) {
            "KVMKVMKVM" | "Linux KVM Hv" => "KVM",
            "TCGTCGTCGTCG" => "QEMU TCG",
            "Microsoft Hv" => "Microsoft",
            "VMwareVMware" => "VMware",
            "XenVMMXenVMM" => "Xen",
            "VBoxVBoxVBox" => "VirtualBox",
            "bhyve bhyve" => "bhyve",
            _ => "unknown",
        };
        return Some(name.to_owned());
    }
    // Without x86's CPUID, only sysfs and the firmware's product name reveal a hypervisor.
    let firmware = || {
        let product = read("/sys/class/dmi/id/product_name")
            .or_else(|| read("/proc/device-tree/compatible"))?;
        let signs = ["Virtual", "QEMU", "KVM", "VMware", "Compute Engine", "dummy-virt"];
        signs.iter().any(|sign| product.contains(sign)).then(|| product.replace('\0', ""))
    };
    read("/sys/hypervisor/type").filter(|name| !name.is_empty()).or_else(firmware)
}

/// Reads the kernel log. The result is empty if `dmesg_restrict` forbids that.
fn kernel_log() -> String {
    const READ_ALL: libc::c_int = 3;
    let mut buffer = vec![0u8; 1 << 20];
    // SAFETY: the kernel writes at most the given length into the buffer.
    let length =
        unsafe { libc::klogctl(READ_ALL, buffer.as_mut_ptr().cast(), buffer.len() as libc::c_int) };
    buffer.truncate(usize::try_from(length).unwrap_or(0));
    String::from_utf8_lossy(&buffer).into_owned()
}
