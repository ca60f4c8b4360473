//! The target that boots a kernel in QEMU for each configuration, with this binary as its init.

mod boot;
mod devices;
pub mod doctor;
mod initramfs;
mod pin;
mod pvh;
mod qemu;
mod relay;
pub mod share;
mod zboot;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use qemu::UNUSED_BY_PROBES;
pub use relay::{VERB, relay, relay_args};

use super::check::refusal;
use super::{PendingRun, Session, Target};
use crate::base::error::usage;
use crate::base::scratch::Scratch;
use crate::base::text::shell_join;
use crate::plan::{Accel, Boot, GuestOptions, MachineConfig, Plan};
use crate::runner::Runner;
use crate::state::State;
use crate::workload::{Spec, micro};

/// What the guests of a plan have in common.
#[derive(Default, Serialize, Deserialize)]
pub struct GuestSpec {
    options: GuestOptions,
    /// True if a workload or a command prefix runs programs, for which the guest needs the host's
    /// files.
    runs_programs: bool,
    /// The kernel modules that the probes need. `devices` has QEMU's arguments for their devices.
    modules: Vec<String>,
    devices: Vec<String>,
    timeout: Duration,
}

impl GuestSpec {
    pub fn of(plan: &Plan) -> Self {
        let builtins = || plan.workloads.iter().filter_map(Spec::builtin);
        let modules = builtins().flat_map(|(entry, args)| micro::modules(entry.name, &args));
        let names = BTreeSet::from_iter(builtins().map(|(entry, _)| entry.name));
        let vcpus = Some(plan.guest.cpus(&plan.workloads));
        Self {
            options: GuestOptions { vcpus, ..plan.guest.clone() },
            runs_programs: plan.configs_need_files()
                || plan.workloads.iter().any(|spec| !spec.is_probe()),
            modules: modules.map(|name| (*name).to_owned()).collect(),
            devices: names.into_iter().flat_map(devices::qemu_args).collect(),
            timeout: plan.timeout,
        }
    }
}

pub struct VmTarget {
    spec: GuestSpec,
    qemu: PathBuf,
    /// True once a guest has booted, which proves that the accelerator works.
    has_booted: bool,
    /// For each kernel, the file that QEMU loads, and the scratch folder for its unpacked copy.
    kernels: BTreeMap<PathBuf, (PathBuf, Scratch)>,
    expected: Vec<Boot>,
    /// Guests that were booted ahead of their turn.
    waiting: Vec<(Boot, Result<boot::Guest>)>,
}

pub fn open(plan: &Plan) -> Result<Box<dyn Target>> {
    let boots: Vec<_> = plan.configs.iter().map(|config| &config.machine.boot).collect();
    Ok(Box::new(VmTarget::new(GuestSpec::of(plan), &boots)?))
}

impl VmTarget {
    /// Fails at once if QEMU or one of the kernels in `boots` is missing.
    pub fn new(spec: GuestSpec, boots: &[&Boot]) -> Result<Self> {
        if !cfg!(linux) {
            return Err(usage("guests need a Linux host, since they run this binary"));
        }
        let target = Self {
            spec,
            qemu: qemu::find()?,
            has_booted: false,
            kernels: BTreeMap::new(),
            expected: Vec::new(),
            waiting: Vec::new(),
        };
        boots.iter().try_for_each(|boot| target.kernel(boot).map(drop))?;
        Ok(target)
    }

    fn accel(&self) -> Accel {
        self.spec.options.accel.unwrap_or_default()
    }

    fn kernel(&self, boot: &Boot) -> Result<PathBuf> {
        kernel_image(boot.kernel.as_deref().map(Path::new).or(self.spec.options.kernel.as_deref()))
    }

    pub fn session(&mut self, boot: &Boot) -> Result<Session> {
        let host = State::observe();
        let source = super::source(&host, self.spec.options.accel);
        Ok(Session {
            runner: Box::new(self.boot(boot)?),
            name: format!("guest of {}", super::host_name()),
            source,
            host: Some(host),
        })
    }
}

/// The kernel image that was `named`, or else the running kernel's. Fails if it cannot be read.
fn kernel_image(named: Option<&Path>) -> Result<PathBuf> {
    let path = named.map_or_else(running_kernel, |path| Ok(path.to_owned()))?;
    let name = shell_join([path.to_string_lossy()]);
    match std::fs::File::open(&path).and_then(|file| file.metadata()) {
        Ok(meta) if meta.is_file() && meta.len() > 0 => Ok(path),
        Ok(_) => {
            Err(refusal(format!("{name} is not a kernel image"), "give --kernel a vmlinuz file"))
        }
        Err(error) => Err(refusal(
            format!("cannot read the kernel {name} ({error})"),
            match error.kind() {
                // Ubuntu lets only root read its kernels. The modules of a copy are still found, by
                // the release in its header.
                std::io::ErrorKind::PermissionDenied => {
                    format!("run `sudo install -m 644 {name} vmlinuz`, and add --kernel vmlinuz")
                }
                _ => "name another with --kernel".into(),
            },
        )),
    }
}

fn running_kernel() -> Result<PathBuf> {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let places = [
        format!("/boot/vmlinuz-{release}"),
        format!("/lib/modules/{release}/vmlinuz"),
        format!("/boot/Image-{release}"),
    ];
    places.into_iter().map(PathBuf::from).find(|path| path.exists()).ok_or_else(|| {
        let why = format!("the running kernel, {release}, has no image in /boot or /lib/modules");
        let fix = "name one with --kernel FILE. To get one without installing it, download your \
                   distribution's kernel package and unpack it: on Debian or Ubuntu, run \
                   `apt-get download linux-image-VERSION` and `dpkg-deb -x linux-image-*.deb kernel`, \
                   and add --kernel kernel/boot/vmlinuz-VERSION. `apt-cache search ^linux-image` \
                   lists the versions";
        refusal(why, fix)
    })
}

impl Target for VmTarget {
    fn boots(&self) -> bool {
        true
    }

    fn session_overhead(&self) -> Duration {
        let slow = self.accel() == Accel::Tcg && self.spec.runs_programs;
        Duration::from_secs(if slow { 4 } else { 2 }) / self.at_once() as u32
    }

    fn observe(&mut self) -> Result<State> {
        self.boot(&Boot::default())?.observe()
    }

    fn begin(&mut self, _pending: &PendingRun) -> Result<()> {
        Ok(())
    }

    fn expect(&mut self, later: &[&MachineConfig]) {
        self.expected = later.iter().map(|machine| machine.boot.clone()).collect();
    }

    fn enter(&mut self, machine: &MachineConfig) -> Result<Session> {
        self.session(&machine.boot)
    }

    fn end(&mut self) -> Result<()> {
        self.waiting.clear();
        self.kernels.clear();
        Ok(())
    }
}
