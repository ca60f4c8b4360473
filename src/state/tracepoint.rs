//! Finds the tracepoints that every system call passes.

use std::io::{self, Read};
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags, openat};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tracepoint {
    pub id: u64,
    /// Where a sample holds the number of the call. Its first argument or its result follows.
    pub offset: usize,
}

impl Tracepoint {
    /// `name` is `sys_enter` or `sys_exit`.
    pub fn find(name: &str) -> io::Result<Self> {
        let path = format!("events/raw_syscalls/{name}/format");
        let read = |folder| std::fs::read_to_string(format!("{folder}/{path}"));
        let text = read("/sys/kernel/tracing")
            .or_else(|_| from_private_mount(&path))
            .or_else(|error| read("/sys/kernel/debug/tracing").map_err(|_| error))?;
        Self::parse(&text).ok_or_else(|| io::Error::other("its format is not understood"))
    }

    fn parse(format: &str) -> Option<Self> {
        let id = format.lines().find_map(|line| line.strip_prefix("ID: "))?.parse().ok()?;
        let (_, field) = format.split_once("field:long id;")?;
        let offset = field.trim_start().strip_prefix("offset:")?.split(';').next()?.parse().ok()?;
        Some(Self { id, offset })
    }
}

/// Mounts tracefs or debugfs, which containers and small guests leave unmounted. The mount is not
/// attached to any path, so no other process sees it, and it ends when its descriptor is closed.
pub(super) fn private_mount(kind: &str) -> io::Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_create(&context)?;
    Ok(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_RDONLY)?)
}

fn from_private_mount(path: &str) -> io::Result<String> {
    let root = private_mount("tracefs")?;
    let file = openat(&root, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
    let mut text = String::new();
    std::fs::File::from(file).read_to_string(&mut text)?;
    Ok(text)
}
