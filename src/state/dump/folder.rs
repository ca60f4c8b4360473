//! A machine's state as a folder: a copy of its `vulnerabilities` folder, or an unpacked sosreport.

use std::path::{Path, PathBuf};

use super::wrapped::is_status;
use crate::base::input::read_text;
use crate::state::catalog::{SWITCHES, vulnerabilities};
use crate::state::kernel_files::CPUS;

/// Room for the `/proc/cpuinfo` of the largest machines.
const LARGEST_FILE: u64 = 16 << 20;
const SOS_LSCPU: &str = "sos_commands/processor/lscpu";

/// The files of the machine that `root` describes, as `grep .` would print them. Returns `None` if
/// `root` is any other folder, such as one with a dump for each machine of a fleet.
pub fn text_of_folder(root: &Path) -> Option<String> {
    let root = root.canonicalize().ok().filter(|root| root.is_dir())?;
    let read = |path: PathBuf| {
        // A link that leaves the folder would lead to the state of this machine instead.
        let path =
            path.canonicalize().ok().filter(|path| path.starts_with(&root) && path.is_file())?;
        read_text(&path, LARGEST_FILE).ok()
    };
    let in_tree = |path: &str| root.join(path.trim_start_matches('/'));
    let holds_statuses = |folder: &PathBuf| {
        let mut texts = vulnerabilities().filter_map(|known| read(folder.join(known.file)));
        texts.any(|text| is_status(&text) && text.trim().lines().count() == 1)
    };
    let parents = [root.clone(), in_tree(CPUS)];
    let folders = [root.clone()].into_iter().chain(parents.map(|it| it.join("vulnerabilities")));
    let lscpu = read(in_tree(SOS_LSCPU));

    let mut files: Vec<(String, PathBuf)> = Vec::new();
    let mut text = match folders.into_iter().find(holds_statuses) {
        Some(folder) => {
            for entry in folder.read_dir().ok()?.flatten() {
                let name = entry.file_name().to_string_lossy().into_owned();
                let is_file = read(entry.path()).is_some_and(|text| is_status(&text));
                files.extend(is_file.then(|| (format!("vulnerabilities/{name}"), entry.path())));
            }
            // sysfs has the kernel's own words, so only the lines above lscpu's are of use.
            let lscpu = lscpu.unwrap_or_default();
            let is_fact =
                |line: &&str| !line.split_once(':').is_some_and(|(_, value)| is_status(value));
            Vec::from_iter(lscpu.lines().take_while(is_fact)).join("\n")
        }
        None => lscpu?,
    };
    let smt = ["control", "active"].map(|name| format!("{CPUS}/smt/{name}"));
    let others = ["/proc/sys/kernel/osrelease", "/proc/cmdline", "/proc/cpuinfo"].into_iter();
    let others =
        others.chain(smt.iter().map(String::as_str)).chain(SWITCHES.iter().map(|it| it.file));
    files.extend(others.map(|path| (path.to_owned(), in_tree(path))));
    for (label, path) in files {
        // The first CPU of `/proc/cpuinfo` is enough, and a blank line ends it.
        for line in read(path).unwrap_or_default().lines().take_while(|line| !line.is_empty()) {
            text += &format!("\n{label}:{line}");
        }
    }
    Some(text)
}
