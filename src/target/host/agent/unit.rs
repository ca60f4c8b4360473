//! Installs and removes the watchdog: a root-owned copy of this binary, and its systemd unit.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::super::system::System;
use super::super::{VERB, WATCHDOG};
use super::journal;

pub const NAME: &str = "spectax-experiment.service";
pub const BINARY: &str = "/var/lib/spectax/experiment/spectax";
/// The folder for units that start again after a boot. It is read-only on NixOS, for example.
const LASTING: &str = "/etc/systemd/system";
/// The folder for units that last until the next boot, which is enough for run-time switches.
const TRANSIENT: &str = "/run/systemd/system";
const WANTS: &str = "multi-user.target.wants";

/// Whether the watchdog can be installed so that it starts again after each boot.
pub fn can_outlast_a_boot(system: &System) -> bool {
    let wants = format!("{LASTING}/{WANTS}");
    system.is_writable(LASTING) && (!system.has(&wants) || system.is_writable(&wants))
}

/// Installs and starts the watchdog. `reboots` says whether the experiment will reboot the machine.
pub fn install(system: &System, reboots: bool) -> Result<()> {
    copy_self(system)?;
    let runs = system.run(&[BINARY, "--version"]);
    runs.context("the copy of spectax that would restore the machine does not run")?;
    if !system.has_systemd() {
        let mut watchdog = Command::new(system.path(BINARY));
        watchdog.args([VERB, WATCHDOG]).process_group(0).current_dir("/");
        watchdog.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        return watchdog.spawn().map(drop).context("cannot start the watchdog");
    }
    // The unit starts the binary through a shell, because SELinux does not let systemd itself run a
    // file in /var/lib. If SELinux blocks that too, ExecStartPre fails, and the run stops before
    // anything is changed.
    let unit = format!(
        "[Unit]\n\
         Description=spectax experiment (`spectax restore` ends it)\n\
         ConditionPathExists={}\n\
         RequiresMountsFor={}\n\n\
         [Service]\n\
         ExecStartPre=/bin/sh -c 'exec {BINARY} --version'\n\
         ExecStart=/bin/sh -c 'exec {BINARY} {VERB} {WATCHDOG}'\n\
         SyslogIdentifier=spectax\n\
         Restart=on-failure\n\
         RestartSec=30\n",
        journal::FILE,
        journal::FOLDER
    );
    if reboots || can_outlast_a_boot(system) {
        system.replace(&file(LASTING), unit.as_bytes(), 0o644)?;
        std::fs::create_dir_all(system.path(LASTING).join(WANTS))?;
        system.remove(&link())?;
        system.link(&file(LASTING), &link())?;
    } else {
        system.replace(&file(TRANSIENT), unit.as_bytes(), 0o644)?;
    }
    system.run(&["systemctl", "daemon-reload"])?;
    let started = system.run(&["systemctl", "restart", NAME]);
    started.map(drop).context("systemd cannot start the watchdog that would restore the machine")
}

/// Copies spectax into the journal's folder. Over SSH, spectax may be a script that starts the
/// binary with the libraries in `lib` beside it, and then those are copied too.
fn copy_self(system: &System) -> Result<()> {
    let starter = std::env::var("SPECTAX_SELF").ok();
    let copy = |from: &str, to: &str| {
        let bytes = std::fs::read(system.path(from));
        system.replace(to, &bytes.with_context(|| format!("cannot read {from}"))?, 0o755)
    };
    if let Some((folder, _)) = starter.as_ref().and_then(|path| path.rsplit_once('/')) {
        std::fs::create_dir_all(system.path(journal::FOLDER).join("lib"))?;
        for name in system.list(&format!("{folder}/lib")) {
            copy(&format!("{folder}/lib/{name}"), &format!("{}/lib/{name}", journal::FOLDER))?;
        }
    }
    copy(starter.as_deref().unwrap_or("/proc/self/exe"), BINARY)
}

/// Removes the watchdog's unit. The watchdog process exits by itself when it finds no journal.
pub fn remove(system: &System) -> Result<()> {
    system.remove(&link())?;
    let files = [LASTING, TRANSIENT].map(file);
    let was_installed = files.iter().any(|file| system.has(file));
    files.iter().try_for_each(|file| system.remove(file))?;
    if was_installed {
        // A failure is harmless: systemd would only remember a unit that can no longer start.
        let _ = system.run(&["systemctl", "daemon-reload"]);
    }
    Ok(())
}

fn file(folder: &str) -> String {
    format!("{folder}/{NAME}")
}

fn link() -> String {
    format!("{LASTING}/{WANTS}/{NAME}")
}
