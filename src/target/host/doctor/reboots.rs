//! Checks for anything that would make a reboot unsafe.

use super::super::loader::Loader;
use super::super::system::System;
use super::super::{LINUX_ONLY, agent, cmdline, kernel_updates, ostree, reboot};
use super::encryption;
use crate::plan::machine::BootMethod;
use crate::state::State;
use crate::target::check::{Check, Outcome, Topic, blocked, ok, warning};
use crate::target::vm::doctor::instead_of_reboots;

/// The disk space needed for the watchdog's copy of spectax, the journal and some results.
const SPACE_NEEDED: u64 = 100 << 20;

pub fn checks(
    system: &System,
    state: &State,
    method: Option<BootMethod>,
    unfinished: bool,
) -> Vec<Check> {
    // Each of these makes the other checks meaningless.
    let obstacle = match state.borrowed_kernel() {
        _ if !cfg!(any(test, linux)) => {
            Some(("system", blocked(LINUX_ONLY, "use --on ssh://HOST")))
        }
        Some(why) => Some(("own-kernel", blocked(why.trim_end_matches('.'), instead_of_reboots()))),
        None if unfinished || state.cmdline.as_deref().is_some_and(cmdline::is_experiment) => {
            Some(("experiment", blocked("an experiment is not finished", "sudo spectax restore")))
        }
        // Root would be of no help on a machine without systemd.
        None if !system.has_systemd() => Some(("boot-loader", boot_loader(system, method))),
        None if !system.is_root() => {
            Some(("root", blocked("reboots, and their checks, need root", "sudo spectax doctor")))
        }
        None => None,
    };
    if let Some((name, outcome)) = obstacle {
        return Topic::Reboots.checks([(name, Some(outcome))]);
    }
    Topic::Reboots.checks([
        ("boot-loader", Some(boot_loader(system, method))),
        ("watchdog", watchdog(system)),
        ("staged-update", staged_update(system, state)),
        ("boot-entries", Some(boot_entries(system))),
        ("encryption", Some(encryption::check(system))),
        ("inhibitors", Some(inhibitors(system))),
        ("kexec-on-reboot", kexec_on_reboot(system)),
        ("disk-space", disk_space(system)),
        ("selinux", selinux(system)),
    ])
}

fn boot_loader(system: &System, method: Option<BootMethod>) -> Outcome {
    Loader::find(system, method).map_or_else(Outcome::from, |loader| ok(loader.describe()))
}

fn watchdog(system: &System) -> Option<Outcome> {
    let why = "/etc/systemd/system is read-only, so the watchdog that restores the machine would \
               not start after a boot";
    (!agent::can_outlast_a_boot(system)).then(|| blocked(why, instead_of_reboots()))
}

fn staged_update(system: &System, state: &State) -> Option<Outcome> {
    ostree::check(system, &cmdline::words(state.cmdline.as_ref()?)).err().map(Outcome::from)
}

fn boot_entries(system: &System) -> Outcome {
    match kernel_updates::copies(system).as_slice() {
        [] => ok("none has an experiment's parameters"),
        copies => {
            let (detail, fix) = kernel_updates::describe(copies);
            blocked(detail, fix)
        }
    }
}

fn inhibitors(system: &System) -> Outcome {
    match reboot::inhibitor(system) {
        None => ok("no program blocks a reboot"),
        Some(lock) => blocked(
            format!("a program has asked that the machine not be rebooted ({lock})"),
            "wait for it, or end it: `systemd-inhibit --list` shows it",
        ),
    }
}

/// The init scripts of Debian's and Ubuntu's kexec-tools can boot the running command line again at
/// every reboot. That takes `LOAD_KEXEC=true` and two units: one loads the kernel, and the other
/// starts it. Debian 12 masks the second, and Debian 13 has neither.
fn kexec_on_reboot(system: &System) -> Option<Outcome> {
    system.program(&["kexec"])?;
    let snippets = system.list("/etc/default/kexec.d").into_iter();
    let snippets = snippets.map(|name| format!("/etc/default/kexec.d/{name}"));
    let setting = |file: String| {
        let text = system.value(&file)?;
        let value = text.lines().rev().find_map(|line| line.trim().strip_prefix("LOAD_KEXEC="))?;
        Some((value.trim_start_matches(['"', '\'']).starts_with("true"), file))
    };
    let (is_on, file) =
        ["/etc/default/kexec".into()].into_iter().chain(snippets).rev().find_map(setting)?;
    let show = ["systemctl", "show", "--property=LoadState", "kexec-load.service", "kexec.service"];
    let lacks_a_unit = || {
        system
            .run(&show)
            .is_ok_and(|units| units.contains("=masked") || units.contains("=not-found"))
    };
    (is_on && !lacks_a_unit()).then(|| {
        blocked(
            "LOAD_KEXEC=true turns a reboot into a kexec, which keeps the running parameters",
            format!("sudo sed -i 's/LOAD_KEXEC=.*/LOAD_KEXEC=false/' {file}"),
        )
    })
}

fn disk_space(system: &System) -> Option<Outcome> {
    [("/var/lib", SPACE_NEEDED), ("/boot", 64 << 10)].into_iter().find_map(|(folder, needed)| {
        let volume = rustix::fs::statvfs(system.path(folder)).ok()?;
        let free = volume.f_bfree.saturating_mul(volume.f_frsize);
        let fix = format!("free {} KiB there", needed >> 10);
        (free < needed).then(|| blocked(format!("{folder} has only {} KiB free", free >> 10), fix))
    })
}

fn selinux(system: &System) -> Option<Outcome> {
    system.kernel().enforces_selinux().then(|| {
        warning(
            "under SELinux, a run that systemd resumes after a boot may be denied its programs",
            "run from another machine, with --on ssh://HOST",
        )
    })
}
