//! Facts about the running system that workloads need.

use std::path::Path;

use super::kernel_files::CPUS;
use crate::base::input::read_value;

/// The host name to record in results. `SPECTAX_HOSTNAME` overrides it, because a pod has a host
/// name of its own, and a job scheduler may have another name for a node.
pub fn host_name() -> Option<String> {
    let given = std::env::var("SPECTAX_HOSTNAME").ok().filter(|name| !name.is_empty());
    let own = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    Some(given.unwrap_or_else(own)).filter(|name| !name.is_empty() && name != "(none)")
}

/// The online CPUs. The list is empty if sysfs does not report them.
#[cfg(linux)]
pub fn online_cpus() -> Vec<u32> {
    super::kernel_files::cpu_list(&read_value(format!("{CPUS}/online")).unwrap_or_default())
}

/// Two labels for `cpu`. The first is equal for CPUs of the same core, and the second for CPUs of
/// the same socket.
pub fn core_and_socket(cpu: usize) -> Option<(String, String)> {
    let read = |name| read_value(format!("{CPUS}/cpu{cpu}/topology/{name}"));
    read("thread_siblings_list").zip(read("physical_package_id"))
}

/// The online hardware threads of `cpu`'s core, including `cpu`. The list is empty if sysfs does
/// not report them.
pub fn siblings(cpu: usize) -> Vec<usize> {
    let list = read_value(format!("{CPUS}/cpu{cpu}/topology/thread_siblings_list"));
    let threads = super::kernel_files::cpu_list(&list.unwrap_or_default());
    threads.into_iter().map(|thread| thread as usize).collect()
}

pub fn clock_source() -> Option<String> {
    read_value("/sys/devices/system/clocksource/clocksource0/current_clocksource")
}

/// The number of IPv4 TCP connections to `port`, including closed ones that still hold a local
/// port.
pub fn connections_to(port: u16) -> usize {
    rows_to(&read_value("/proc/net/tcp").unwrap_or_default(), port)
}

fn rows_to(table: &str, port: u16) -> usize {
    let suffix = format!(":{port:04X}");
    let remotes = table.lines().filter_map(|line| line.split_whitespace().nth(2));
    remotes.filter(|remote| remote.ends_with(&suffix)).count()
}

/// The type of the file system that holds `path`, such as `ext4`.
#[cfg(target_os = "linux")]
pub fn file_system(path: &Path) -> String {
    let found = || mounted_at(&read_value("/proc/self/mounts")?, &path.canonicalize().ok()?);
    found().unwrap_or_else(|| "unknown".into())
}

#[cfg(target_os = "macos")]
pub fn file_system(path: &Path) -> String {
    let Ok(volume) = rustix::fs::statfs(path) else { return "unknown".into() };
    volume.f_fstypename.iter().take_while(|&&c| c != 0).map(|&c| c as u8 as char).collect()
}

/// The file system type of the deepest mount that holds `path`. Of equally deep mounts, the last
/// one counts.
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

#[cfg(all(test, linux))]
mod tests {
    use super::*;

    #[test]
    fn only_the_client_side_of_a_connection_holds_a_port() {
        let clients = " 0: 0100007F:9C40 0100007F:1F90 06\n".repeat(5);
        let servers = " 0: 0100007F:1F90 0100007F:9C40 06\n".repeat(9);
        assert_eq!(rows_to(&(clients + &servers), 8080), 5);
    }

    #[test]
    fn the_deepest_and_latest_mount_names_the_file_system() {
        let mounts = "a / ext4 rw\nb /my\\040data xfs rw\nc /my\\040data btrfs rw\nd /my zfs rw\n";
        let of = |path| mounted_at(mounts, Path::new(path)).unwrap();
        assert_eq!([of("/my data/x"), of("/my/x"), of("/myth")], ["btrfs", "zfs", "ext4"]);
    }
}
