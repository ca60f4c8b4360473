//! A fake machine: a tree of files, and programs that act on that tree alone.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::agent::{Agent, HostAgent, Lease, RebootBy};
use super::cmdline;
use super::system::System;
use crate::plan::Boot;

pub const CMDLINE: &str = "BOOT_IMAGE=/vmlinuz-6.1.0 root=/dev/sda2 ro nopti";
pub const GRUBENV: &str = "/boot/grub/grubenv";
pub const CUSTOM: &str = "/boot/grub/custom.cfg";
pub const NEW_ENTRY: &str = "/boot/loader/entries/new.conf";
pub const HEADER: &str = "if [ \"${next_entry}\" ] ; then\n save_env next_entry\nfi\n\
                          source ${config_directory}/custom.cfg\n";
const MENU: &str = "menuentry 'Debian' {\n\tsavedefault\n\tinsmod ext2\n\tset root='hd0,gpt1'\n\
                    \tif [ x$feature_platform_search_hint = xy ]; then\n\
                    \t  search --fs-uuid --set=root --hint=hd0 abc\n\telse\n\
                    \t  search --fs-uuid --set=root abc\n\tfi\n\
                    \tlinux\t/vmlinuz-6.1.0 root=/dev/sda2 ro nopti\n\
                    \tinitrd\t/ucode.img /initrd.img-6.1.0\n}\n\
                    menuentry 'Old' {\n\tlinux16 /vmlinuz-4.9.0 ro\n\tinitrd16 /initrd-4.9.0\n}\n";

pub struct FakeHost {
    tree: tempfile::TempDir,
    /// How many more programs may run before all of them fail, which simulates a power cut.
    pub programs_left: Rc<Cell<usize>>,
}

impl FakeHost {
    pub fn with_grub() -> Self {
        // Keep the tree in memory if possible, since every step is synced to disk.
        let tree = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let machine = Self { tree, programs_left: Rc::new(usize::MAX.into()) };
        for program in ["grub-editenv", "grub-probe", "bootctl", "kexec"] {
            machine.put(&format!("/usr/sbin/{program}"), "");
        }
        for (path, text) in [
            ("/boot/grub/grub.cfg", format!("{HEADER}{MENU}").as_str()),
            (GRUBENV, "saved_entry=0\n"),
            ("/run/systemd/system/.keep", ""),
            ("/etc/systemd/system/other.service", ""),
            ("/proc/self/exe", "binary"),
            ("/proc/sys/kernel/random/boot_id", "0"),
            ("/proc/sys/kernel/osrelease", "6.1.0"),
            ("/proc/cmdline", CMDLINE),
            ("/sys/devices/system/cpu/smt/control", "on"),
            ("/sys/kernel/debug/x86/pti_enabled", "1"),
            ("/sys/kernel/debug/x86/ibrs_enabled", "0"),
            ("/sys/kernel/debug/x86/retp_enabled", "1"),
        ] {
            machine.put(path, text);
        }
        machine
    }

    pub fn system(&self) -> System {
        self.system_with(|_| Ok(()))
    }

    /// Like `system`, but calls `before` ahead of each program and each write. Its argument says
    /// whether that step needs disk space.
    pub fn system_with(&self, before: impl Fn(bool) -> std::io::Result<()> + 'static) -> System {
        let (root, programs_left) = (self.tree.path().to_owned(), Rc::clone(&self.programs_left));
        let before = Rc::new(before);
        let on_write = Rc::clone(&before);
        let runner = move |words: &[&str]| {
            before(words[0] == "grub-editenv")?;
            ensure!(
                programs_left.replace(programs_left.get().saturating_sub(1)) > 0,
                "the power is cut"
            );
            run(&root, words)
        };
        let mut system = System::new(self.tree.path().into(), Box::new(runner));
        system.on_write = Rc::new(move || on_write(true));
        system
    }

    /// Writes a boot entry as kernel-install does.
    pub fn install_kernel(&self) {
        let named = self.system().value("/etc/kernel/cmdline");
        let line = named.unwrap_or_else(|| self.get("/proc/cmdline"));
        self.put(NEW_ENTRY, format!("options {}\n", cmdline::join(&cmdline::words(&line))));
    }

    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.system().path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn get(&self, path: &str) -> String {
        self.system().text(path).unwrap().unwrap_or_default()
    }

    /// Simulates a boot through GRUB. With `fails`, the one-shot entry fails and the default entry
    /// boots.
    pub fn boot(&self, fails: bool) {
        let id: u32 = self.get("/proc/sys/kernel/random/boot_id").parse().unwrap();
        self.put("/proc/sys/kernel/random/boot_id", (id + 1).to_string());
        self.put("/sys/devices/system/cpu/smt/control", "on");
        let env = self.get(GRUBENV);
        self.put(GRUBENV, env.replace("next_entry=spectax-once", "next_entry="));
        let custom = self.get(CUSTOM);
        let ours = custom.lines().find_map(|line| line.split_once("if linux")?.1.split_once(' '));
        let line = match ours.filter(|_| env.contains("=spectax-once") && !fails) {
            Some((_, rest)) => format!("BOOT_IMAGE={}", rest.split(';').next().unwrap()),
            None => self.system().value("/run/default").unwrap_or(CMDLINE.into()),
        };
        let release = line.split(' ').next().unwrap().split_once('-').unwrap().1;
        self.put("/proc/sys/kernel/osrelease", release);
        self.put("/proc/cmdline", line.replace('\'', ""));
    }

    /// The contents of every file that outlasts a boot, of the switches, and of the command line.
    pub fn contents(&self) -> BTreeMap<PathBuf, String> {
        fn walk(path: PathBuf, found: &mut BTreeMap<PathBuf, String>) {
            match fs::read_dir(&path) {
                Ok(entries) => entries.for_each(|entry| walk(entry.unwrap().path(), found)),
                Err(_) if path.symlink_metadata().is_err() => {}
                Err(_) => {
                    drop(found.insert(path.clone(), fs::read_to_string(path).unwrap_or_default()))
                }
            }
        }
        let mut found = BTreeMap::new();
        for top in ["boot", "efi", "etc", "var", "sys", "proc/cmdline"] {
            walk(self.tree.path().join(top), &mut found);
        }
        found
    }
}

/// Arms a boot on a machine with this command line, whose GRUB menu and BLS entry are `files`.
/// However far that gets, restoring must leave the machine as it was.
pub fn arm_and_restore(cmdline: &str, files: &str) -> Result<()> {
    let machine = FakeHost::with_grub();
    machine.put("/proc/cmdline", cmdline);
    machine.put("/boot/grub/grub.cfg", format!("{HEADER}{files}"));
    machine.put("/boot/loader/entries/a.conf", files);
    let before = machine.contents();
    let mut agent = Agent::new(machine.system());
    let boot = Boot { params: vec!["pti=off".into()], kernel: None };
    let armed =
        agent.claim(Lease { max_boots: 1, ..Lease::default() }).and_then(|()| agent.arm(boot));
    assert_eq!(armed.is_ok(), machine.get(CUSTOM).contains(" 'pti=off' 'panic=10'"));
    agent.restore(RebootBy::Watchdog).unwrap();
    assert_eq!(machine.contents(), before);
    armed
}

/// Simulates a program. `grub-editenv` edits its file, and any other program prints the file under
/// `/run/says` that is named after its first two words.
fn run(root: &Path, words: &[&str]) -> Result<String> {
    if let ["grub-editenv", file, verb, what] = words {
        let file = root.join(&file[1..]);
        let text = fs::read_to_string(&file)?;
        let mut lines: Vec<&str> = text.lines().filter(|l| !l.starts_with("next_entry=")).collect();
        lines.extend((*verb == "set").then_some(*what));
        fs::write(file, lines.join("\n") + "\n")?;
    }
    let name = words.iter().take(2).copied().collect::<Vec<_>>().join(" ").replace('/', "_");
    Ok(fs::read_to_string(root.join("run/says").join(name)).unwrap_or_default())
}
