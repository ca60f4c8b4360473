//! What workloads need to know of the machine that they run on.

use std::path::Path;

/// The machine's memory in bytes; 0 if the system does not say.
pub fn memory() -> u64 {
    // SAFETY: `sysconf` takes and returns plain integers.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    pages.max(0) as u64 * rustix::param::page_size() as u64
}

/// The type of the file system that holds `path`, such as `ext4`.
#[cfg(target_os = "linux")]
pub fn file_system(path: &Path) -> String {
    let found = || {
        let mounts = std::fs::read("/proc/self/mounts").ok()?;
        mounted_at(&String::from_utf8_lossy(&mounts), &path.canonicalize().ok()?)
    };
    found().unwrap_or_else(|| "unknown".into())
}

#[cfg(not(target_os = "linux"))]
pub fn file_system(path: &Path) -> String {
    let Ok(volume) = rustix::fs::statfs(path) else { return "unknown".into() };
    volume.f_fstypename.iter().take_while(|&&c| c != 0).map(|&c| c as u8 as char).collect()
}

/// Of the mounts above `path` the deepest counts, and of equally deep ones the last.
#[cfg(target_os = "linux")]
fn mounted_at(mounts: &str, path: &Path) -> Option<String> {
    let above = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        let escapes = [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", r"\")];
        let unescape = |text: String, (from, to)| text.replace(from, to);
        let point = escapes.into_iter().fold(fields.next()?.to_owned(), unescape);
        path.starts_with(&point).then_some((point.len(), fields.next()?))
    });
    above.max_by_key(|(depth, _)| *depth).map(|(_, kind)| kind.to_owned())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn the_deepest_and_latest_mount_names_the_file_system() {
        let mounts = "a / ext4 rw\nb /my\\040data xfs rw\nc /my\\040data btrfs rw\nd /my zfs rw\n";
        let of = |path| mounted_at(mounts, Path::new(path)).unwrap();
        assert_eq!([of("/my data/x"), of("/my/x"), of("/myth")], ["btrfs", "zfs", "ext4"]);
    }
}
