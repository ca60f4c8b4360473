//! Starts virtiofsd so that the host's own kernel, or the daemon, refuses every write.
//!
//! A read-only mount inside the guest would not be enough, because root there could remount it.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use rustix::process::{Resource, Signal, getgroups, getrlimit};

use crate::base::text::Tail;
use crate::launch::{Launcher, Running};

const FOLDERS: &str = "/usr/libexec:/usr/lib/qemu:/usr/lib";

pub struct Daemon {
    running: Running,
    log: PathBuf,
    /// True if the daemon passes `O_NOATIME` on to the host, which refuses it for other users'
    /// files.
    pub refuses_noatime: bool,
}

impl Drop for Daemon {
    /// Reports a daemon that failed, since QEMU can only say that the socket closed.
    fn drop(&mut self) {
        if let Ok(Some(status)) = self.running.child.try_wait()
            && !status.success()
        {
            eprintln!("spectax: virtiofsd ended with {status}{}", Tail::of_file(&self.log).text());
        }
    }
}

pub fn program() -> Option<PathBuf> {
    which::which("virtiofsd").or_else(|_| which::which_in("virtiofsd", Some(FOLDERS), "/")).ok()
}

/// Serves the host's root on `socket`. If `has_alternative` says that 9p would work too, this fails
/// rather than rely on user namespaces, which many distributions restrict.
pub fn serve(socket: &Path, scratch: &Path, has_alternative: bool) -> Result<Daemon> {
    let program =
        program().context("virtiofsd is missing (the package virtiofsd, or qemu-system-common)")?;
    let help = Command::new(&program).arg("--help").output()?;
    let offers = |flag| String::from_utf8_lossy(&help.stdout).contains(flag);
    // QEMU shipped its own virtiofsd, written in C, up to version 7.2. Its successor has other
    // flags.
    let (from_qemu, root) = (!offers("--shared-dir"), crate::base::user::is_root());
    let mut command = Command::new(program);
    let view = if offers("--readonly") {
        command.arg("--readonly");
        PathBuf::from("/")
    } else if !root && (has_alternative || from_qemu && !getgroups()?.is_empty()) {
        bail!("this virtiofsd needs root (one with --readonly does not)");
    } else {
        read_only_view(&mut command, &scratch.join("root"))?
    };
    if from_qemu {
        let source = view.to_string_lossy().replace('\\', r"\\").replace(',', r"\,");
        command.args(["-f", "-o", &format!("source={source},sandbox=chroot,cache=always")]);
        command.args(["-o", "log_level=err"]);
    } else {
        command.arg("--shared-dir").arg(view).args(["--cache", "always", "--sandbox"]);
        command.arg(if root { "chroot" } else { "none" }).args(["--log-level", "error"]);
        // The guest would mount each announced submount on demand, which overlayfs refuses in a
        // lower layer.
        command.args(["--no-announce-submounts"].into_iter().filter(|flag| offers(flag)));
    }
    // The daemon keeps a file descriptor open for every file that the guest has seen.
    let most = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX).min(1_000_000);
    command.arg(format!("--rlimit-nofile={most}")).arg("--fd=0");
    command.stdin(OwnedFd::from(UnixListener::bind(socket)?));
    let log = scratch.join("virtiofsd.log");
    command.stdout(Stdio::null()).stderr(std::fs::File::create(&log)?);
    let running = (Launcher::default().spawn(&mut command, Signal::KILL))
        .context("cannot start virtiofsd read-only, which needs Linux 5.12 and mount namespaces")?;
    Ok(Daemon { running, log, refuses_noatime: from_qemu && !root })
}

#[cfg(not(linux))]
fn read_only_view(_: &mut Command, _: &Path) -> Result<PathBuf> {
    bail!("a read-only view needs Linux")
}

/// Makes `command` start in its own mount namespace, where `view` is a read-only bind mount of `/`.
/// Outside that namespace `view` stays an empty folder, so removing it is safe.
#[cfg(linux)]
fn read_only_view(command: &mut Command, view: &Path) -> Result<PathBuf> {
    use std::ffi::{CStr, CString};
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::process::CommandExt;

    use rustix::fs::{Mode, OFlags};
    use rustix::mount::{MountPropagationFlags as Spread, mount_bind_recursive, mount_change};
    use rustix::thread::{UnshareFlags, unshare_unsafe};

    std::fs::create_dir(view)?;
    let target = CString::new(view.as_os_str().as_bytes())?;
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    let identity: [(&CStr, String); 3] = [
        (c"/proc/self/setgroups", "deny".into()),
        (c"/proc/self/uid_map", format!("0 {} 1", user.as_raw())),
        (c"/proc/self/gid_map", format!("0 {} 1", group.as_raw())),
    ];
    let enter = move || {
        let flags = if user.is_root() { UnshareFlags::empty() } else { UnshareFlags::NEWUSER };
        // SAFETY: the table of descriptors, which is what other threads rely on, is not unshared.
        unsafe { unshare_unsafe(flags | UnshareFlags::NEWNS) }?;
        for (path, text) in identity.iter().filter(|_| !user.is_root()) {
            let file = rustix::fs::open(*path, OFlags::WRONLY, Mode::empty())?;
            rustix::io::write(file, text.as_bytes())?;
        }
        mount_change(c"/", Spread::PRIVATE | Spread::REC)?;
        mount_bind_recursive(c"/", &*target)?;
        // `struct mount_attr`: the flags to set, the flags to clear, propagation and a namespace.
        let attributes: [u64; 4] = [libc::MOUNT_ATTR_RDONLY, 0, 0, 0];
        let (call, size) = (libc::SYS_mount_setattr, size_of_val(&attributes));
        let (path, flags) = (target.as_ptr(), libc::AT_RECURSIVE);
        // SAFETY: the path and the attributes outlive the call, and `size` is the latter's own.
        match unsafe { libc::syscall(call, libc::AT_FDCWD, path, flags, &attributes, size) } {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        }
    };
    // SAFETY: `enter` only makes system calls, on strings that were made before the fork.
    unsafe { command.pre_exec(enter) };
    Ok(view.to_owned())
}
