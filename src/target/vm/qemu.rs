//! Finds QEMU and builds its command line.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::share::with_path;
use crate::plan::Accel;
use crate::target::check::{install, with_fix};

const ARM: bool = cfg!(target_arch = "aarch64");

/// A boot parameter that skips the slowest steps of a boot which only programs and modules need.
/// They are entropy from timing jitter, keys, tracefs, and BPF's kernel functions, which parse all
/// the BTF. The kernel ignores names that it does not know.
pub const UNUSED_BY_PROBES: &str = "initcall_blacklist=jent_mod_init,load_system_certificate_list,\
    init_encrypted,trace_eval_init,tracer_init_tracefs,bpf_prog_test_run_init,\
    bpf_dummy_struct_ops_init,bpf_tcp_ca_kfunc_init,cpumask_kfunc_init";

pub fn find() -> Result<PathBuf> {
    let name = format!("qemu-system-{}", std::env::consts::ARCH);
    // Red Hat installs QEMU outside the PATH.
    which::which(&name).or_else(|_| which::which("/usr/libexec/qemu-kvm")).map_err(|_| {
        let package = if ARM { "qemu-system-arm" } else { "qemu-system-x86" };
        let package = if which::which("apt-get").is_ok() { package } else { "qemu-kvm" };
        with_fix(format!("guests need {name}"), install(package))
    })
}

pub fn open_kvm() -> Result<()> {
    let device = std::fs::File::options().read(true).write(true).open("/dev/kvm");
    device.map(drop).map_err(|error| {
        let step = match error.kind() {
            std::io::ErrorKind::PermissionDenied => {
                "run `sudo usermod -aG kvm $USER` and log in again"
            }
            _ => "enable virtualization in the firmware",
        };
        no_kvm(&format!("/dev/kvm cannot be opened ({error})"), &format!("{step}. Or "))
    })
}

/// Builds the error for a machine where KVM does not work. `first` is advice that goes before the
/// suggestion to use emulation.
pub fn no_kvm(why: &str, first: &str) -> anyhow::Error {
    with_fix(
        format!("KVM does not work here: {why}"),
        format!(
            "{first}`--accel tcg` emulates a CPU: the real kernel code, but not a real CPU's timings"
        ),
    )
}

pub struct Qemu<'a> {
    pub program: &'a Path,
    pub accel: Accel,
    pub cpu: Option<&'a str>,
    pub vcpus: u32,
    pub memory_mib: u64,
    pub kernel: &'a Path,
    pub initramfs: &'a Path,
    /// True if the guest runs no program and loads no module.
    pub probes_only: bool,
    pub params: &'a [String],
    /// The file that the guest's console is written to.
    pub console: &'a Path,
}

impl Qemu<'_> {
    /// Builds the command. The guest has no network, and its second serial port is connected to
    /// QEMU's standard input and output.
    pub fn command(&self) -> Command {
        let (accel, cpu) = match self.accel {
            Accel::Tcg => ("tcg", "max"),
            Accel::Kvm if ARM => ("kvm", "host"),
            // By default QEMU hides the CPU features that it cannot migrate, and the guest would
            // then mitigate more than its host.
            Accel::Kvm => ("kvm", "host,migratable=off"),
        };
        let mut command = Command::new(self.program);
        command.args("-nodefaults -no-user-config -no-reboot -display none -nic none".split(' '));
        // `debug-threads` names the vCPU threads, so that they can be found and pinned.
        command.args(["-name", "spectax,debug-threads=on"]);
        command.args(["-machine", if ARM { "virt,gic-version=max" } else { "pc" }]);
        command.args(["-accel", accel, "-cpu", self.cpu.unwrap_or(cpu)]);
        command.args(["-smp", &self.vcpus.to_string(), "-m", &format!("{}M", self.memory_mib)]);
        command.arg("-chardev").arg(with_path("file,id=console,path=", self.console));
        command.args(["-serial", "chardev:console", "-chardev", "stdio,id=data,signal=off"]);
        command.args(if ARM {
            ["-device", "pci-serial,chardev=data"]
        } else {
            ["-serial", "chardev:data"]
        });
        command.arg("-kernel").arg(self.kernel).arg("-initrd").arg(self.initramfs);
        command.arg("-append").arg(self.cmdline());
        command
    }

    /// The guest's kernel command line. `panic=-1` reboots at once on a panic, and `-no-reboot`
    /// then makes QEMU exit.
    fn cmdline(&self) -> String {
        // The timer check can fail in a guest whose host is busy.
        let ours = if ARM {
            "console=ttyAMA0 quiet panic=-1"
        } else {
            "console=ttyS0 quiet panic=-1 no_timer_check"
        };
        // Skip the crypto self-tests, which take a sixth of a boot.
        let mut words = vec![ours, "cryptomgr.notests"];
        words.extend(self.probes_only.then_some(UNUSED_BY_PROBES));
        words.extend(self.params.iter().map(String::as_str));
        words.join(" ")
    }
}
