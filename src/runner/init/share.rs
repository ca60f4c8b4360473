//! The guest's side of sharing the host's files: loads kernel modules, and mounts the host's
//! folders.
//!
//! The guest keeps the initramfs as its root. Each top-level folder of the host is bind-mounted
//! into it, so this program, `/proc`, `/sys` and `/dev` stay where they are.

use std::collections::BTreeMap;
use std::ffi::OsString;

use serde::{Deserialize, Serialize};

#[cfg(linux)]
pub use linux::enter;

/// The folder of the initramfs that holds the manifest, the modules and our mounts.
pub const FOLDER: &str = "spectax";
/// The virtiofs or 9p mount tag under which QEMU offers the host's root.
pub const TAG: &str = "host";

/// The host's instructions to the guest, which it puts in the initramfs.
#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    /// The files of the kernel modules to load, in order.
    pub modules: Vec<String>,
    pub view: Option<View>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct View {
    /// True if the first virtio disk holds an empty ext4 file system for the guest to write to.
    pub disk: bool,
    /// True if the host refuses `O_NOATIME` on files that belong to other users. Those are the
    /// files that do not belong to root in the guest.
    pub refuses_noatime: bool,
    /// The user's working directory on the host, which the guest enters with the variables in
    /// `env`.
    pub folder: OsString,
    pub env: BTreeMap<String, String>,
}

impl Manifest {
    /// The path of the manifest, relative to the root of the initramfs.
    pub fn path() -> String {
        format!("{FOLDER}/share.json")
    }
}

#[cfg(linux)]
mod linux {
    use std::ffi::{CStr, CString};
    use std::fs::{self, File, Permissions};
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::path::{Path, PathBuf};

    use anyhow::{Context, Result, anyhow};
    use rustix::mount::{MountFlags, mount, mount_bind};
    use rustix::net::{AddressFamily, SocketType, socket};
    use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

    use super::{FOLDER, Manifest, TAG, View};

    /// The top-level folders that the guest keeps for itself instead of taking them from the host.
    const OWN: [&str; 5] = ["proc", "sys", "dev", "run", FOLDER];

    /// Set-user-ID bits are ignored. When an unprivileged user shares the host's files, root's
    /// appear to belong to `nobody`, and such a program would run as that user.
    const NO_SET_ID: MountFlags = MountFlags::NOSUID;

    /// Brings up the network interfaces, loads the manifest's modules and mounts the host's files.
    /// Call it after `/proc`, `/sys` and `/dev` are mounted, and before a second thread starts.
    pub fn enter() -> Result<()> {
        // A failure is ignored, so that a kernel without networking can still run the other
        // workloads.
        let _ = link_up("lo");
        let Ok(bytes) = fs::read(Path::new("/").join(Manifest::path())) else { return Ok(()) };
        let Manifest { modules, view } = serde_json::from_slice(&bytes)?;
        // A module may fail to load without harm, such as the KVM module for the other CPU vendor.
        let refused: String = modules.iter().filter_map(|path| load(path).err()).collect();
        // These interfaces exist only for the `virtio-net` microbenchmark.
        let _ = link_up("eth0").and_then(|()| link_up("eth1"));
        view.map_or(Ok(()), |view| mount_view(&view)).map_err(|error| anyhow!("{error:#}{refused}"))
    }

    fn load(path: &str) -> Result<(), String> {
        let loaded = File::open(path).and_then(|f| Ok(rustix::system::finit_module(f, c"", 0)?));
        let _ = fs::remove_file(path);
        loaded.map_err(|error| format!("; {path} did not load: {error}"))
    }

    fn link_up(name: &str) -> Result<()> {
        let socket = socket(AddressFamily::INET, SocketType::DGRAM, None)?;
        // SAFETY: `ifreq` is plain integers, for which zeroes are valid.
        let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
        for (place, byte) in request.ifr_name.iter_mut().zip(name.bytes()) {
            *place = byte as libc::c_char;
        }
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        // SAFETY: this request reads one `ifreq`, which outlives the call.
        match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) } {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error().into()),
        }
    }

    fn mount_view(view: &View) -> Result<()> {
        let at = |name| folder(Path::new("/").join(FOLDER).join(name), 0o755);
        let (host, disk, merged) = (at("host")?, at("disk")?, at("view")?);
        let read_only = MountFlags::RDONLY | NO_SET_ID;
        // `cache=loose` caches files indefinitely, so that a warmed-up program never waits for the
        // host.
        let nine_p = c"trans=virtio,version=9p2000.L,cache=loose,msize=262144";
        mount(TAG, &host, "virtiofs", read_only, None)
            .or_else(|_| mount(TAG, &host, "9p", read_only, nine_p))
            .context("cannot mount the host's root: the kernel needs virtiofs or 9p")?;
        if !view.disk || attach("/dev/vda", &disk, "ext4", c"noinit_itable").is_err() {
            attach("tmpfs", &disk, "tmpfs", c"size=75%")?;
        }
        // The overlay sends all writes to the guest's disk. Without overlayfs, only TMPDIR is
        // writable.
        let (upper, work) = (folder(disk.join("upper"), 0o755)?, folder(disk.join("work"), 0o700)?);
        let [lower, upper, work] = [&host, &upper, &work].map(|path| path.display());
        let layers = CString::new(format!("lowerdir={lower},upperdir={upper},workdir={work}"))?;
        let root = if overlay(&merged, &layers, view).is_ok() { merged } else { host };
        bind_top_level(&root)?;
        populate_dev()?;

        // The working directory and the entries of PATH may be under a folder that was not taken
        // from the host, such as `/run`.
        let search = std::env::split_paths(view.env.get("PATH").map_or("", String::as_str));
        for path in search.chain([PathBuf::from(&view.folder)]).filter(|path| !path.exists()) {
            let source = root.join(path.strip_prefix("/").unwrap_or(&path));
            if path.is_absolute() && source.is_dir() && fs::create_dir_all(&path).is_ok() {
                let _ = mount_bind(source, &path);
            }
        }
        let temporary = folder(disk.join("tmp"), 0o1777)?.to_string_lossy().into_owned();
        for (name, value) in view.env.iter().chain([(&"TMPDIR".to_owned(), &temporary)]) {
            if !name.contains('=') {
                // SAFETY: this is the only thread, as `enter` requires.
                unsafe { std::env::set_var(name, value) };
            }
        }
        std::env::set_current_dir(&view.folder)
            .with_context(|| format!("cannot enter {} in the guest", view.folder.display()))
    }

    fn folder(path: PathBuf, mode: u32) -> Result<PathBuf> {
        fs::create_dir_all(&path)?;
        fs::set_permissions(&path, Permissions::from_mode(mode))?;
        Ok(path)
    }

    fn attach(source: &str, target: &Path, kind: &str, options: &CStr) -> Result<()> {
        mount(source, target, kind, NO_SET_ID, options)
            .with_context(|| format!("cannot mount {kind} on {}", target.display()))
    }

    /// Mounts the overlay, without `CAP_FOWNER` if the host refuses `O_NOATIME`. Overlayfs opens
    /// lower files with that flag whenever the process that mounted it was allowed to.
    fn overlay(target: &Path, layers: &CStr, view: &View) -> Result<()> {
        let all = capabilities(None)?;
        let mut fewer = all;
        fewer.effective.set(CapabilitySet::FOWNER, !view.refuses_noatime);
        set_capabilities(None, fewer)?;
        let mounted = attach("overlay", target, "overlay", layers);
        set_capabilities(None, all)?;
        mounted
    }

    fn bind_top_level(root: &Path) -> Result<()> {
        let mut entries: Vec<_> = fs::read_dir(root)?.collect::<Result<_, _>>()?;
        entries.retain(|entry| !OWN.iter().any(|own| entry.file_name() == *own));
        // Symbolic links are made last, since they may point into the folders.
        entries.sort_by_key(|entry| entry.path().is_symlink());
        for entry in entries {
            let (source, target) = (entry.path(), Path::new("/").join(entry.file_name()));
            if source.is_symlink() && !target.exists() {
                symlink(fs::read_link(source)?, target)?;
            } else if source.is_dir() && fs::create_dir_all(&target).is_ok() {
                mount_bind(source, &target)
                    .with_context(|| format!("cannot bind {}", target.display()))?;
            }
        }
        // Servers that drop root privileges must still be able to reach their files.
        for own in ["/", "/run", &format!("/{FOLDER}")] {
            folder(own.into(), 0o755)?;
        }
        Ok(())
    }

    /// Adds what programs expect in `/dev` besides devices: `pts`, `fd` and the standard streams.
    fn populate_dev() -> Result<()> {
        let _ = attach("devpts", &folder("/dev/pts".into(), 0o755)?, "devpts", c"");
        for (name, link) in [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")] {
            let _ = symlink(format!("/proc/self/fd{link}"), format!("/dev/{name}"));
        }
        Ok(())
    }
}
