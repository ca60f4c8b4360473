//! Boots guests, and says why when one does not come up or dies.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use rustix::process::Signal;
use serde::de::DeserializeOwned;

use super::qemu::{Qemu, no_kvm, open_kvm};
use super::share::Share;
use super::{GuestSpec, VmTarget, initramfs, pin, pvh, zboot};
use crate::base::error::{BootFailed, Interrupted};
use crate::base::scratch::Scratch;
use crate::base::text::Tail;
use crate::base::units::rough_duration;
use crate::launch::Launcher;
use crate::plan::{Accel, Boot};
use crate::rpc::{Call, Client, TimedOut, Transport};
use crate::state::State;

/// The timeout of the first boot on KVM. Where KVM works, a guest is up in a few seconds, even when
/// nested.
const KVM_TIMEOUT: Duration = Duration::from_secs(30);
const BOOT_TIMEOUT: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// The most memory that guests which boot together may have between them.
const SHARED_MIB: u64 = 2048;

/// A running guest. Dropping it ends QEMU.
pub struct Guest {
    client: Client,
    console: PathBuf,
    _share: Option<Share>,
    _scratch: Scratch,
}

impl VmTarget {
    /// Returns a running guest for `boot`. Under emulation, the guests that are expected next are
    /// booted at the same time. All of them are up and idle before any is measured.
    pub(super) fn boot(&mut self, boot: &Boot) -> Result<Guest> {
        if let Some(place) = self.waiting.iter().position(|(other, _)| other == boot) {
            return self.waiting.remove(place).1;
        }
        self.waiting.clear();
        let first = self.start(boot)?;
        let mut others = std::mem::take(&mut self.expected);
        others.truncate(self.at_once() - 1);
        let started: Vec<_> = others.iter().map(|boot| self.start(boot)).collect();
        let first = self.finish(first);
        for (boot, guest) in others.into_iter().zip(started) {
            let guest = guest.and_then(|guest| self.finish(guest));
            self.waiting.push((boot, guest));
        }
        first
    }

    /// How many guests are booted at the same time. On KVM it is one, since a boot is quick and
    /// nothing else may run during a trial.
    pub(super) fn at_once(&self) -> usize {
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        let fit = (SHARED_MIB / self.memory_mib().max(1)) as usize;
        if self.accel() == Accel::Tcg { cpus.min(fit).max(1) } else { 1 }
    }

    fn memory_mib(&self) -> u64 {
        let default_mib = if self.spec.runs_programs { 2048 } else { 512 };
        self.spec.options.memory.map_or(default_mib, |bytes| bytes >> 20)
    }

    /// The file that QEMU loads for `kernel`. A kernel that needs unpacking is unpacked only once.
    fn loadable(&mut self, kernel: &Path) -> Result<PathBuf> {
        if let Some((path, _)) = self.kernels.get(kernel) {
            return Ok(path.clone());
        }
        let scratch = Scratch::new()?;
        let elf = scratch.path().join("vmlinux");
        let path = match self.accel() == Accel::Tcg && pvh::unpack(kernel, &elf).is_some() {
            true => elf,
            false => zboot::unpacked(kernel, scratch.path())?,
        };
        self.kernels.insert(kernel.to_owned(), (path.clone(), scratch));
        Ok(path)
    }

    fn start(&mut self, boot: &Boot) -> Result<Guest> {
        let (kernel, accel) = (self.kernel(boot)?, self.accel());
        if accel == Accel::Kvm && !self.has_booted {
            open_kvm()?;
        }
        let (loadable, memory_mib) = (self.loadable(&kernel)?, self.memory_mib());
        let GuestSpec { options, runs_programs, modules, devices, .. } = &self.spec;
        let modules: Vec<&str> = modules.iter().map(String::as_str).collect();
        let share = match (runs_programs, modules.as_slice()) {
            (true, modules) => Some(Share::start(&kernel, memory_mib, modules)?),
            (false, []) => None,
            (false, modules) => Some(Share::modules_only(&kernel, modules)?),
        };
        let scratch = Scratch::new()?;
        let [initramfs, console] = ["initramfs", "console"].map(|name| scratch.path().join(name));
        initramfs::write(&initramfs, share.as_ref().map_or(&[], |share| &share.files))
            .with_context(|| format!("cannot write {}", initramfs.display()))?;
        std::fs::write(&console, "")?;
        let qemu = Qemu {
            program: &self.qemu,
            accel,
            cpu: options.cpu.as_deref(),
            vcpus: options.vcpus.unwrap_or(1),
            memory_mib,
            kernel: &loadable,
            initramfs: &initramfs,
            probes_only: share.is_none(),
            params: &boot.params,
            console: &console,
        };
        let mut command = qemu.command();
        command.args(share.iter().flat_map(|share| &share.qemu_args)).args(devices);
        let client = Client::spawn("QEMU", &Launcher::default(), command, Signal::KILL)?;
        Ok(Guest { client, console, _share: share, _scratch: scratch })
    }

    fn finish(&mut self, mut guest: Guest) -> Result<Guest> {
        self.await_boot(&mut guest.client)
            .map_err(|error| self.explain(error, &Tail::of_file(&guest.console).text()))?;
        self.has_booted = true;
        pin::vcpus(guest.client.id())?;
        Ok(guest)
    }

    fn kvm_is_untested(&self) -> bool {
        self.accel() == Accel::Kvm && !self.has_booted
    }

    fn await_boot(&self, client: &mut Client) -> Result<()> {
        // KVM inside an emulated machine is as slow as the emulation, so it gets the long timeout.
        let is_quick = self.kvm_is_untested() && !State::observe().is_emulated();
        let timeout = self.spec.timeout.min(if is_quick { KVM_TIMEOUT } else { BOOT_TIMEOUT });
        let started = Instant::now();
        loop {
            match client.handshake(POLL_INTERVAL) {
                // After an internal error, QEMU keeps running but its guest is stopped for good.
                Err(_) if is_register_dump(&client.other_output()) => {
                    return Err(anyhow!("it stopped the guest with an internal error"));
                }
                Err(error) if error.is::<TimedOut>() && started.elapsed() < timeout => {}
                Err(error) if error.is::<TimedOut>() => {
                    return Err(anyhow!(
                        "it timed out with no answer after {}",
                        rough_duration(timeout.as_secs_f64())
                    ));
                }
                outcome => return outcome,
            }
        }
    }

    fn explain(&self, error: anyhow::Error, console: &str) -> anyhow::Error {
        let cause = without_feature_warnings(&format!("{error:#}"));
        let qemu_refused = cause.starts_with("QEMU ended with exit status: 1");
        match console {
            _ if error.is::<Interrupted>() => error,
            "" if self.kvm_is_untested()
                && (!qemu_refused || cause.to_lowercase().contains("kvm")) =>
            {
                no_kvm(&format!("no guest came up on it: {cause}"), "")
            }
            "" if qemu_refused => anyhow!("QEMU refused to start the guest: {cause}"),
            _ => BootFailed(format!("the guest did not boot: {}", with_console(&cause, console)))
                .into(),
        }
    }
}

fn is_register_dump(text: &str) -> bool {
    ["RIP=", "KVM internal error", "Code="].iter().any(|sign| text.contains(sign))
}

/// Removes the warnings that QEMU's emulation prints on every boot for each CPU feature that it
/// lacks.
fn without_feature_warnings(text: &str) -> String {
    text.lines()
        .filter(|line| !line.contains("doesn't support requested feature"))
        .collect::<Vec<_>>()
        .join("\n")
}

fn with_console(cause: &str, console: &str) -> String {
    // After a kernel panic QEMU exits with status 0, which would mislead the reader.
    let cause = cause.replace("QEMU ended with exit status: 0", "it panicked or powered off");
    if console.is_empty() {
        format!("{cause}; its console is empty")
    } else {
        format!("{cause}\nThe end of its console:{console}")
    }
}

impl Transport for Guest {
    fn call<Reply: DeserializeOwned>(&mut self, call: Call) -> Result<Reply> {
        self.client.call(call).map_err(|error| {
            if error.is::<Interrupted>() {
                return error;
            }
            let cause = without_feature_warnings(&format!("{error:#}"));
            BootFailed(format!(
                "the guest died: {}",
                with_console(&cause, &Tail::of_file(&self.console).text())
            ))
            .into()
        })
    }
}
