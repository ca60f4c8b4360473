//! A host that is reached with the system's `ssh`, and the copy of spectax that is put there.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::Signal;

use crate::base::error::{error_kind, usage};
use crate::base::reaper::{self, Cleanup};
use crate::base::text::{Tail, shell_join};
use crate::base::{interrupt, units};
use crate::launch::Launcher;
use crate::plan::MachineOptions;
use crate::plan::place::Address;
use crate::runner::{STARTER, own_files};

const OPTIONS: [&str; 6] = [
    // Nobody is there to answer a prompt after the fifth reboot.
    "BatchMode=yes",
    "ConnectTimeout=20",
    "ServerAliveInterval=15",
    "ServerAliveCountMax=4",
    "ClearAllForwardings=yes",
    "ControlMaster=no",
];

// These scripts stay on one line and avoid `'`, `\` and `!`, so that any login shell passes them on
// unchanged.
const DESCRIBE: &str = "echo; echo spectax: $(uname -s) $(uname -m) $(id -u) \
                    $(cat /proc/sys/kernel/random/boot_id 2>/dev/null || echo -) \
                    $(test -O \"$1\" && test -x \"$1/spectax\" && echo present || echo absent) \
                    $(test -e \"$2\" && echo taken || echo free)";
/// Makes the folder for the copy of spectax. /var/tmp is tried first, because it outlasts a reboot
/// and servers that drop root can still read it. If it is `noexec`, the home folder is used.
const MAKE_FOLDER: &str = "for top in /var/tmp \"$HOME\"; do \
                           d=$(mktemp -d \"$top/spectax.XXXXXXXX\") || continue; \
                           echo : >\"$d/spectax\"; chmod 755 \"$d\" \"$d/spectax\"; \
                           \"$d/spectax\" 2>/dev/null && break; rm -r \"$d\"; done; \
                           rm \"$d/spectax\" && echo && echo \"spectax: $d\"";
/// Copies the binary from standard input. A truncated copy is not made executable, and so counts as
/// absent.
const COPY: &str = "cat >\"$1/spectax\" && test $(wc -c <\"$1/spectax\") -eq \"$2\" && \
                    chmod 755 \"$1/spectax\" && echo && echo spectax: -";
const ADD_LIBRARY: &str = "mkdir -p \"$1/lib\" && cat >\"$1/lib/$2\" && echo && echo spectax: -";
const ADD_STARTER: &str = "mv \"$1/spectax\" \"$1/lib\" && cat >\"$1/spectax\" && \
                           chmod -R 755 \"$1\" && echo && echo spectax: -";
const VERSION: &str = "find \"$1\" -exec sync {} + 2>/dev/null; \
                       v=$(\"$1/spectax\" --version) && echo && echo spectax: $v";
const REMOVE: &str = "test -O \"$1\" && rm -rf \"$1/lib\" \"$1/spectax\" && rmdir \"$1\"";

/// The copies that one [`SshHost`] has left for the next, by host name. spectax connects once to
/// complete the plan from the host's state, and again to run it. The reaper removes a copy that is
/// not reused.
static SPARE_COPIES: Mutex<BTreeMap<String, (String, reaper::Registration)>> =
    Mutex::new(BTreeMap::new());

error_kind! {
    /// The login user is not root, and `sudo` is missing or asks for a password.
    NeedsRoot
}

pub struct SshHost {
    pub name: String,
    /// `ssh` and all its arguments up to the remote command.
    ssh: Vec<String>,
    binary: Option<PathBuf>,
    copy: Option<(String, reaper::Registration)>,
    is_root: bool,
    /// True if the host had an experiment's journal when it was last reached.
    pub is_taken: bool,
}

/// What the [`DESCRIBE`] script reports about a host.
struct Description {
    system: String,
    arch: String,
    boot: String,
    has_copy: bool,
}

impl SshHost {
    pub fn new(
        Address { user, host, port }: &Address,
        options: &MachineOptions,
        reboots: bool,
    ) -> Result<Self> {
        let mut ssh = vec!["ssh".to_owned(), "-T".into()];
        if let Some(file) = &options.ssh_config {
            let whole = std::fs::metadata(file).and_then(|_| std::path::absolute(file));
            let file = whole.map_err(|e| usage(format!("cannot read {}: {e}", file.display())))?;
            ssh.extend(["-F".into(), file.display().to_string()]);
        }
        // A shared SSH connection does not survive a reboot, and a client that tries to reuse it
        // hangs.
        let options_given = OPTIONS.into_iter().chain(reboots.then_some("ControlPath=none"));
        ssh.extend(options_given.map(|option| format!("-o{option}")));
        ssh.extend(user.iter().flat_map(|user| ["-l".into(), user.into()]));
        ssh.extend(port.map(|port| format!("-p{port}")));
        ssh.extend(["--".into(), host.into()]);
        let binary = options.remote_binary.clone();
        Ok(Self { name: host.into(), ssh, binary, copy: None, is_root: false, is_taken: false })
    }

    /// Copies spectax to the host unless it is already there, and returns the host's boot ID.
    pub fn connect(&mut self) -> Result<String> {
        let spare = || SPARE_COPIES.lock().ok()?.remove(&self.name);
        self.copy = self.copy.take().or_else(spare);
        let description = self.describe().with_context(|| {
            format!("cannot reach {0}: `ssh {0} true` must work without a prompt", self.name)
        })?;
        self.ensure_copy(description)
    }

    pub fn leave_copy(&mut self) {
        if let Ok(mut spare) = SPARE_COPIES.lock() {
            spare.extend(self.copy.take().map(|copy| (self.name.clone(), copy)));
        }
    }

    /// Like [`SshHost::connect`], but for a host that is rebooting. It waits for a boot whose ID is
    /// not `left`, or until the watchdog has restored the host without a reboot.
    pub fn await_boot(&mut self, left: Option<&str>, timeout: Duration) -> Result<String> {
        let deadline = Instant::now() + timeout;
        let mut was_taken = false;
        loop {
            let why = match self.describe() {
                Ok(description)
                    if Some(description.boot.as_str()) != left || was_taken && !self.is_taken =>
                {
                    match self.ensure_copy(description) {
                        Ok(boot) => return Ok(boot),
                        Err(error) => error,
                    }
                }
                Ok(_) => {
                    was_taken = self.is_taken;
                    anyhow!("it has not rebooted")
                }
                Err(error) => error,
            };
            interrupt::sleep(Duration::from_secs(2))?;
            if Instant::now() > deadline {
                let waited = units::rough_duration(timeout.as_secs_f64());
                return Err(why.context(format!(
                    "{} is not back after {waited} (--boot-timeout). If it hangs, reset it: it \
                     then boots its default entry",
                    self.name
                )));
            }
        }
    }

    /// Builds the command that runs spectax on the host. Call [`SshHost::connect`] first.
    pub fn spectax(&self, as_root: bool, args: &[impl AsRef<str>]) -> Command {
        let binary = format!("{}/spectax", self.folder());
        let sudo = ["sudo", "-n"].into_iter().filter(|_| as_root && !self.is_root);
        self.command(sudo.chain([binary.as_str()]).chain(args.iter().map(AsRef::as_ref)))
    }

    pub fn check_sudo(&self) -> Result<()> {
        let ran = run(self.spectax(true, &["--version"]), b"");
        ran.map(drop).with_context(|| {
            NeedsRoot(format!(
                "this needs root on {}: log in as root, or allow `sudo -n`",
                self.name
            ))
        })
    }

    fn folder(&self) -> &str {
        self.copy.as_ref().map_or("", |copy| &copy.0)
    }

    fn command<'a>(&self, words: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = Command::new(&self.ssh[0]);
        command.args(&self.ssh[1..]).arg(shell_join(words));
        command
    }

    /// Runs a script on the host, with spectax's folder and `name` as its arguments and `input` as
    /// its input. Returns the rest of the output line that starts with `spectax:`.
    fn script(&self, script: &str, name: &str, input: &[u8]) -> Result<String> {
        let output = run(self.command(["sh", "-c", script, "sh", self.folder(), name]), input)?;
        let line = output.lines().find_map(|line| line.strip_prefix("spectax: "));
        line.map(String::from).context("the host did not run the command that was sent over SSH")
    }

    fn describe(&mut self) -> Result<Description> {
        let line = self.script(DESCRIBE, super::agent::JOURNAL, b"")?;
        let [system, arch, uid, boot, copy, journal] = line.split(' ').collect::<Vec<_>>()[..]
        else {
            bail!("cannot tell what kind of machine this is: {line}");
        };
        let (system, arch, boot) = (system.into(), arch.into(), boot.into());
        (self.is_root, self.is_taken) = (uid == "0", journal == "taken");
        Ok(Description { system, arch, boot, has_copy: copy == "present" })
    }

    fn ensure_copy(&mut self, description: Description) -> Result<String> {
        if description.has_copy {
            return Ok(description.boot);
        }
        let path = self.binary.clone().map_or_else(std::env::current_exe, Ok)?;
        let bytes = std::fs::read(&path)
            .map_err(|error| usage(format!("cannot read {}: {error}", path.display())))?;
        check_fit(&path, &bytes, &description.system, &description.arch)?;
        let failure = format!("cannot copy spectax to {}", self.name);
        // Register the folder with the reaper before the slow copy begins.
        let folder = self.script(MAKE_FOLDER, "", b"").context(failure.clone())?;
        let remove = shell_join(["sh", "-c", REMOVE, "sh", &folder]);
        let script = shell_join(self.ssh.iter().chain([&remove]));
        let cleanup =
            Cleanup::Shell { user: None, script, folder: "/".into(), env: Default::default() };
        self.copy = Some((folder, reaper::register(cleanup)?));
        self.script(COPY, &bytes.len().to_string(), &bytes).context(failure)?;
        let version = self.script(VERSION, "", b"").or_else(|error| self.add_libraries(error));
        let version = version.with_context(|| {
            format!(
                "spectax does not run on {}: name a static build with --remote-binary",
                self.name
            )
        })?;
        let ours = concat!("spectax ", env!("CARGO_PKG_VERSION"));
        if version != ours {
            return Err(usage(format!("--remote-binary is `{version}`, and must be `{ours}`")));
        }
        Ok(description.boot)
    }

    /// Copies this process's loader and libraries to a host whose own libraries cannot run the
    /// binary. Returns the version that the binary then prints.
    fn add_libraries(&self, failure: anyhow::Error) -> Result<String> {
        let needs = own_files()?;
        let Some(loader) = needs.loader.filter(|_| self.binary.is_none()) else {
            return Err(failure);
        };
        self.script(ADD_LIBRARY, "loader", &std::fs::read(loader)?)?;
        for library in needs.libraries {
            let name = library.file_name().unwrap_or_default().to_string_lossy();
            self.script(ADD_LIBRARY, &name, &std::fs::read(&library)?)?;
        }
        self.script(ADD_STARTER, "", STARTER.as_bytes())?;
        self.script(VERSION, "", b"")
    }
}

impl Drop for SshHost {
    fn drop(&mut self) {
        if self.copy.is_some() {
            let mut remove = self.command(["sh", "-c", REMOVE, "sh", self.folder()]);
            let _ = remove.stdin(Stdio::null()).output();
        }
    }
}

/// Runs ssh to completion, and returns its output. The output goes to files rather than pipes, so
/// that a proxy command that outlives ssh delays nothing. The files are unlinked, so `kill -9`
/// leaves none behind.
fn run(mut command: Command, input: &[u8]) -> Result<String> {
    // The timeout allows for a link as slow as 10 kB a second.
    let timeout = Duration::from_secs(90 + input.len() as u64 / 10_000);
    let source = tempfile::tempfile()?;
    source.write_all_at(input, 0)?;
    let (mut output, errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(source).stdout(output.try_clone()?).stderr(errors.try_clone()?);
    let mut ssh = Launcher::default().spawn(&mut command, Signal::TERM)?;
    let deadline = Instant::now() + timeout;
    let status = loop {
        interrupt::check()?;
        ensure!(Instant::now() < deadline, "ssh got no answer in time");
        if let Some(status) = ssh.wait_for(Duration::from_millis(200)) {
            break status;
        }
    };
    ensure!(status.success(), "ssh ended with {status}{}", Tail::of_open(errors).text());
    output.rewind()?;
    let mut bytes = Vec::new();
    output.take(1 << 20).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Refuses a binary that is built for another system or architecture than the host's `uname`
/// reports.
fn check_fit(path: &Path, bytes: &[u8], system: &str, arch: &str) -> Result<()> {
    let built_for = match (bytes.get(..4), bytes.get(4..8), bytes.get(18..20)) {
        (Some(b"\x7fELF"), _, Some([62, 0])) => ("Linux", "x86_64"),
        (Some(b"\x7fELF"), _, Some([183, 0])) => ("Linux", "aarch64"),
        (Some(b"\xcf\xfa\xed\xfe"), Some([7, 0, 0, 1]), _) => ("Darwin", "x86_64"),
        (Some(b"\xcf\xfa\xed\xfe"), Some([12, 0, 0, 1]), _) => ("Darwin", "arm64"),
        // The architecture is not recognized, so running the binary will show whether it fits.
        (Some(b"\x7fELF" | b"\xca\xfe\xba\xbe"), ..) => return Ok(()),
        _ => return Err(usage(format!("{} is not a spectax binary", path.display()))),
    };
    if built_for != (system, arch) {
        return Err(usage(format!(
            "the host is {system} on {arch}, and {} is built for {} on {}: name a build for the \
             host with --remote-binary",
            path.display(),
            built_for.0,
            built_for.1
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_must_fit_its_host() {
        let arm = [b"\x7fELF".as_slice(), &[0; 14], &[183, 0]].concat();
        let fit = |bytes, system, arch| check_fit(Path::new("b"), bytes, system, arch);
        assert!(fit(&arm, "Linux", "aarch64").is_ok());
        let error = fit(&arm, "Linux", "x86_64").unwrap_err().to_string();
        assert!(error.contains("Linux on aarch64") && error.contains("--remote-binary"), "{error}");
        assert!(fit(b"#!/bin/sh", "Linux", "x86_64").is_err());
    }

    #[test]
    fn scripts_need_no_quoting_that_differs_between_shells() {
        for script in [DESCRIBE, MAKE_FOLDER, COPY, ADD_LIBRARY, ADD_STARTER, VERSION, REMOVE] {
            assert!(!script.contains(['\'', '\\', '!', '\n']), "{script}");
        }
    }
}
