//! Checks whether this machine can run guests.

use std::time::Duration;

use super::{GuestSpec, VmTarget, kernel_image, qemu, share};
use crate::plan::{Accel, Boot, GuestOptions};
use crate::runner::Runner;
use crate::state::State;
use crate::target::check::{Check, Outcome, Topic, blocked, blocking, install, ok, warning};

/// Checks for QEMU, KVM, a kernel and virtiofsd. With `boot`, it also boots a guest, which is the
/// only proof that KVM works.
pub fn checks(options: &GuestOptions, boot: bool) -> Vec<Check> {
    if !cfg!(linux) {
        let elsewhere = blocked("guests need a Linux host", "use --on ssh://HOST");
        return Topic::Guests.checks([("system", Some(elsewhere))]);
    }
    let found = |path: anyhow::Result<std::path::PathBuf>| {
        Some(path.map_or_else(Outcome::from, |path| ok(path.display().to_string())))
    };
    let kvm = || match qemu::open_kvm() {
        Err(error) => error.into(),
        Ok(()) if !boot && State::observe().lacks_virtualization() => qemu::no_kvm(
            "/dev/kvm opens, but the CPU shows neither vmx nor svm",
            "enable nested virtualization on this machine's host. Or ",
        )
        .into(),
        Ok(()) => ok("/dev/kvm opens (`doctor --on vm` boots a guest on it)"),
    };
    let virtiofsd = share::daemon_program().map(|path| ok(path.display().to_string()));
    let missing = || {
        warning("missing, so a guest needs 9p in its kernel to run programs", install("virtiofsd"))
    };
    let mut checks = Topic::Guests.checks([
        ("qemu", found(qemu::find())),
        ("kvm", (options.accel != Some(Accel::Tcg)).then(kvm)),
        ("guest-kernel", found(kernel_image(options.kernel.as_deref()))),
        ("virtiofsd", Some(virtiofsd.unwrap_or_else(missing))),
    ]);
    if boot && blocking(&checks).is_empty() {
        let booted = trial_boot(options).unwrap_or_else(Outcome::from);
        checks.extend(Topic::Guests.checks([("guest-boot", Some(booted))]));
    }
    checks
}

/// Whether KVM guests can run here with the default options.
pub enum Readiness {
    Ready,
    /// Only QEMU is missing, and this command installs it.
    After(String),
    Blocked,
}

pub fn readiness() -> Readiness {
    match blocking(&checks(&GuestOptions::default(), false)).as_slice() {
        [] => Readiness::Ready,
        [Check { name, fix: Some(fix), .. }] if name == "qemu" => Readiness::After(fix.clone()),
        _ => Readiness::Blocked,
    }
}

/// The fix for a check that rules reboots out. It names guests only where they can run.
pub fn instead_of_reboots() -> String {
    match readiness() {
        Readiness::Ready => "measure in guests, with --on vm".into(),
        Readiness::After(install) => format!("run `{install}`, and measure in guests with --on vm"),
        Readiness::Blocked => {
            "measure another machine of the same kind, with --on ssh://HOST".into()
        }
    }
}

fn trial_boot(options: &GuestOptions) -> anyhow::Result<Outcome> {
    let spec =
        GuestSpec { options: options.clone(), timeout: Duration::MAX, ..GuestSpec::default() };
    let guest = VmTarget::new(spec, &[])?.boot(&Boot::default())?.observe()?;
    Ok(match guest.unlike_host(&State::observe()) {
        Some(how) => warning(how, "measure the host itself, if `spectax doctor` allows reboots"),
        None => ok("a guest came up, with the host's mitigations"),
    })
}
