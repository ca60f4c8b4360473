//! Gives a guest a read-only view of the host's root, and a disk of its own for working data.

mod modules;
mod virtiofs;

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use self::modules::Modules;
pub use self::virtiofs::program as daemon_program;
use crate::base::error::unavailable;
use crate::base::scratch::Scratch;
use crate::launch::Launcher;
use crate::runner::init::share::{FOLDER, Manifest, TAG, View};
use crate::workload::app::{default_data_folder, program};

/// The largest size of a guest's disk. The image is sparse, so it takes only the space that is
/// written.
const LARGEST_DISK: u64 = 1 << 40;

/// The environment variables that are not passed to a guest, because they refer to the host's
/// session.
const HOST_ONLY: [&str; 6] = [
    "TMPDIR",
    "SPECTAX_SELF",
    "SPECTAX_HOSTNAME",
    "XDG_RUNTIME_DIR",
    "SSH_AUTH_SOCK",
    "DBUS_SESSION_BUS_ADDRESS",
];

/// The QEMU arguments, files and daemon that share the host's files with one guest. This must
/// outlive QEMU.
#[derive(Default)]
pub struct Share {
    pub qemu_args: Vec<OsString>,
    /// The files to add to the initramfs, each with its path and contents.
    pub files: Vec<(String, Vec<u8>)>,
    daemon: Option<virtiofs::Daemon>,
    scratch: Vec<Scratch>,
}

impl Share {
    /// Prepares only kernel modules, for a guest that runs none of the host's programs. Modules
    /// that `kernel` lacks are left out.
    pub fn modules_only(kernel: &Path, modules: &[&str]) -> Result<Self> {
        Self::default().pack(&Modules::of(kernel), modules, None)
    }

    /// Shares the host's files with a guest that has `memory_mib` of memory and boots `kernel`. The
    /// guest also loads `extra_modules`.
    pub fn start(kernel: &Path, memory_mib: u64, extra_modules: &[&str]) -> Result<Self> {
        let modules = Modules::of(kernel);
        let mut share = Self::default();
        let mut wanted = vec!["virtio_pci", "overlay", "msr"];
        let nine_p = modules.may_have("9p") && modules.may_have("9pnet_virtio");
        let shared = match modules.may_have("virtiofs") {
            true => share.offer_virtiofs(memory_mib, nine_p && modules.known()),
            false => Err(unavailable("the kernel has no virtiofs")),
        };
        match shared {
            Ok(()) => wanted.push("virtiofs"),
            Err(_) if nine_p => wanted.extend(["9pnet_virtio", "9p"]),
            Err(error) => {
                return Err(unavailable(format!(
                    "the guest cannot see the host's programs: {error:#}, and {} has no 9p. Use a \
                     distribution's generic kernel (--kernel), with its modules beside it",
                    kernel.display()
                )));
            }
        }
        // If the kernel has no list of its modules, offer both virtiofs and 9p, and let the guest
        // use the one that it has.
        if share.daemon.is_none() || !modules.known() {
            share.offer_9p();
        }
        // Without a disk the guest falls back to memory, which trials record as `tmpfs`.
        let disk = modules.may_have("virtio_blk") && share.offer_disk().is_ok();
        if disk {
            wanted.extend(["virtio_blk", "crc32c_generic", "ext4"]);
        }
        wanted.extend(extra_modules);
        let text = |(name, value): (OsString, OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        let env = std::env::vars_os().filter_map(text);
        let env = env.filter(|(name, _)| !HOST_ONLY.contains(&name.as_str())).collect();
        let refuses_noatime = share.daemon.as_ref().is_some_and(|daemon| daemon.refuses_noatime);
        let view =
            View { disk, refuses_noatime, folder: std::env::current_dir()?.into_os_string(), env };
        share.pack(&modules, &wanted, Some(view))
    }

    fn pack(mut self, modules: &Modules, wanted: &[&str], view: Option<View>) -> Result<Self> {
        for (name, image) in modules.in_load_order(wanted)? {
            self.files.push((format!("{FOLDER}/{name}.ko"), image));
        }
        let modules = self.files.iter().map(|(path, _)| format!("/{path}")).collect();
        self.files.push((Manifest::path(), serde_json::to_vec(&Manifest { modules, view })?));
        Ok(self)
    }

    fn add(&mut self, flag: &str, value: impl Into<OsString>) {
        self.qemu_args.extend([flag.into(), value.into()]);
    }

    fn offer_virtiofs(&mut self, memory_mib: u64, has_alternative: bool) -> Result<()> {
        // The length of a socket's path is limited, so /tmp is used if TMPDIR is too long.
        let temporary = Some(std::env::temp_dir()).filter(|path| path.as_os_str().len() < 60);
        let scratch = Scratch::inside(&temporary.unwrap_or_else(|| "/tmp".into()))?;
        let socket = scratch.path().join("root.sock");
        self.daemon = Some(virtiofs::serve(&socket, scratch.path(), has_alternative)?);
        self.add("-chardev", with_path("socket,id=host-root,path=", &socket));
        self.add("-device", format!("vhost-user-fs-pci,chardev=host-root,tag={TAG}"));
        // The guest's memory must be shared, because the daemon reads and writes it directly.
        self.add("-object", format!("memory-backend-memfd,id=ram,size={memory_mib}M,share=on"));
        self.add("-machine", "memory-backend=ram");
        self.scratch.push(scratch);
        Ok(())
    }

    fn offer_9p(&mut self) {
        let export = "local,id=host-9p,path=/,readonly=on,security_model=none,multidevs=remap";
        self.add("-fsdev", export);
        self.add("-device", format!("virtio-9p-pci,fsdev=host-9p,mount_tag={TAG}"));
    }

    /// Gives the guest a new, sparse ext4 image that is a little smaller than the host's free
    /// space.
    fn offer_disk(&mut self) -> Result<()> {
        let mut format = Command::new(program("mke2fs", "e2fsprogs")?);
        let scratch = Scratch::inside(&default_data_folder())?;
        let volume = rustix::fs::statvfs(scratch.path())?;
        let size = (volume.f_bavail.saturating_mul(volume.f_frsize) / 10 * 9).min(LARGEST_DISK);
        let image = scratch.path().join("disk.img");
        File::create(&image)?.set_len(size >> 20 << 20)?;
        format.args(["-q", "-F", "-t", "ext4", "-m", "0", "-O", "^resize_inode", "-E"]);
        format.arg("lazy_itable_init=1,lazy_journal_init=1,nodiscard").arg(&image);
        Launcher::default().run(format, Duration::from_secs(120), None)?;
        self.add("-drive", with_path("if=none,id=scratch,format=raw,werror=report,file=", &image));
        self.add("-device", "virtio-blk-pci,drive=scratch");
        self.scratch.push(scratch);
        Ok(())
    }
}

/// Appends `path` to a QEMU option string. Commas in the path are doubled, which is how QEMU
/// escapes them.
pub fn with_path(options: &str, path: &Path) -> OsString {
    let pieces: Vec<&[u8]> = path.as_os_str().as_bytes().split(|&byte| byte == b',').collect();
    OsString::from_vec([options.as_bytes(), &pieces.join(&b",,"[..])].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comma_in_a_path_starts_no_option() {
        assert_eq!(with_path("id=a,file=", Path::new("/x,y z")), "id=a,file=/x,,y z");
    }
}
