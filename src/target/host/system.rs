//! The files and programs of the machine that is being changed. Tests give it a fake tree.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::base::input::read_value;
use crate::launch::Launcher;
use crate::state::{KernelFiles, State, container};

type RunProgram = Box<dyn Fn(&[&str]) -> Result<String>>;

pub struct System {
    root: PathBuf,
    run: RunProgram,
    /// A hook that is called in the middle of every write, so that a test can fail or interrupt it.
    #[cfg(test)]
    pub on_write: std::rc::Rc<dyn Fn() -> std::io::Result<()>>,
}

impl System {
    pub fn real() -> Self {
        Self::new("/".into(), Box::new(run_program))
    }

    pub fn new(root: PathBuf, run: RunProgram) -> Self {
        Self {
            root,
            run,
            #[cfg(test)]
            on_write: std::rc::Rc::new(|| Ok(())),
        }
    }

    fn is_fake(&self) -> bool {
        self.root != Path::new("/")
    }

    pub fn is_root(&self) -> bool {
        self.is_fake() || crate::base::user::is_root()
    }

    pub fn state(&self) -> State {
        if !self.is_fake() {
            return State::observe();
        }
        let (kernel, cmdline) = (self.kernel().release().ok(), self.kernel().cmdline().ok());
        let (switches, container) = (self.kernel().switches(), container(&self.root));
        State { kernel, cmdline, switches, container, ..State::default() }
    }

    /// Runs a program, and gives its standard output.
    pub fn run(&self, words: &[&str]) -> Result<String> {
        (self.run)(words)
    }

    /// The first of these programs that is installed.
    pub fn program<'a>(&self, names: &[&'a str]) -> Option<&'a str> {
        let installed = |name| PROGRAM_FOLDERS.iter().any(|at| self.has(&format!("{at}/{name}")));
        names.iter().copied().find(|name| installed(*name))
    }

    pub fn path(&self, absolute: &str) -> PathBuf {
        self.root.join(absolute.trim_start_matches('/'))
    }

    pub fn has(&self, path: &str) -> bool {
        self.path(path).exists()
    }

    /// Even for root, this is false on a read-only file system.
    pub fn is_writable(&self, path: &str) -> bool {
        rustix::fs::access(self.path(path), rustix::fs::Access::WRITE_OK).is_ok()
    }

    /// A file's trimmed text, if it can be read.
    pub fn value(&self, path: &str) -> Option<String> {
        read_value(self.path(path))
    }

    /// Reads a file's exact text. Returns `None` only if the file does not exist.
    pub fn text(&self, path: &str) -> Result<Option<String>> {
        match fs::read_to_string(self.path(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).with_context(|| format!("cannot read {path}")),
        }
    }

    /// The names in a folder, sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.filter_map(|e| e.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    /// Writes to one of the kernel's files.
    pub fn write_kernel_file(&self, path: &str, value: &str) -> std::io::Result<()> {
        File::options()
            .write(true)
            .truncate(true)
            .open(self.path(path))?
            .write_all(value.as_bytes())
    }

    /// Replaces a file atomically, so that a power cut leaves either the old or the new contents.
    /// An existing file keeps its mode, and a symbolic link stays a link.
    pub fn replace(&self, path: &str, content: &[u8], mode: u32) -> Result<()> {
        let write = || {
            let target = self.target(path);
            let kept = fs::metadata(&target).map(|meta| meta.permissions());
            let temporary = temporary_for(&target);
            // The file is private from its first moment. Whoever had opened it before a change of
            // mode could read all that is written later, and so could the holder of a leftover.
            let _ = fs::remove_file(&temporary);
            let mut file =
                File::options().write(true).create_new(true).mode(0o600).open(&temporary)?;
            // An error is ignored, because FAT has no file modes and refuses to set them.
            let _ = file.set_permissions(kept.unwrap_or(fs::Permissions::from_mode(mode)));
            #[cfg(test)]
            (self.on_write)()?;
            file.write_all(content)?;
            file.sync_all()?;
            fs::rename(temporary, &target)?;
            sync_folder_of(&target)
        };
        write().with_context(|| format!("cannot write {path}"))
    }

    /// Makes `path` a symbolic link to `target`, durably.
    pub fn link(&self, target: &str, path: &str) -> std::io::Result<()> {
        #[cfg(test)]
        (self.on_write)()?;
        std::os::unix::fs::symlink(self.path(target), self.path(path))?;
        sync_folder_of(&self.path(path))
    }

    /// Removes a file and any half-written replacement of it, durably. It is no error if the file
    /// is already gone.
    pub fn remove(&self, path: &str) -> Result<()> {
        let file = self.path(path);
        let _ = fs::remove_file(temporary_for(&file));
        match fs::remove_file(&file) {
            // A read-only file system refuses before it looks for the file.
            Err(_) if file.symlink_metadata().is_err_and(|it| it.kind() == ErrorKind::NotFound) => {
                Ok(())
            }
            removed => removed.and_then(|()| sync_folder_of(&file)),
        }
        .with_context(|| format!("cannot remove {path}"))
    }

    /// Flushes to disk what another program wrote to a file.
    pub fn sync(&self, path: &str) -> Result<()> {
        let target = self.target(path);
        let synced = File::open(&target).and_then(|file| file.sync_all());
        synced.and_then(|()| sync_folder_of(&target)).with_context(|| format!("cannot sync {path}"))
    }

    fn target(&self, path: &str) -> PathBuf {
        fs::canonicalize(self.path(path)).unwrap_or_else(|_| self.path(path))
    }

    pub fn kernel(&self) -> KernelFiles<'_> {
        KernelFiles(&self.root)
    }

    pub fn has_systemd(&self) -> bool {
        self.has("/run/systemd/system")
    }
}

/// The only folders in which root's programs are looked for. PATH is not used, because `su` and
/// `ssh` often leave `sbin` out of it. The last folder is where NixOS has them.
const PROGRAM_FOLDERS: [&str; 7] = [
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
    "/run/current-system/sw/bin",
];

fn run_program(words: &[&str]) -> Result<String> {
    let (program, args) = words.split_first().context("no program to run")?;
    let mut command = Command::new(program);
    command.args(args).env("PATH", PROGRAM_FOLDERS.join(":")).env("LC_ALL", "C");
    // SELinux keeps GRUB's programs out of home folders, and they fail if they start in one.
    command.current_dir("/");
    // Without these variables, `systemctl reboot` may do a kexec or a soft reboot, which skip the
    // boot loader.
    command.env("SYSTEMCTL_SKIP_AUTO_KEXEC", "1").env("SYSTEMCTL_SKIP_AUTO_SOFT_REBOOT", "1");
    Ok(Launcher::default().capture(command, Duration::from_secs(300))?.1)
}

fn temporary_for(file: &Path) -> PathBuf {
    file.with_added_extension("spectax-new")
}

fn sync_folder_of(file: &Path) -> std::io::Result<()> {
    file.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}
