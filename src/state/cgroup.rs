//! Finds and reads cgroups, on machines that mount version 1, version 2 or both.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use procfs_core::FromBufRead;
use procfs_core::process::MountInfos;

use super::container_names;
use super::process::proc_number;
use super::stat::seconds;
use crate::base::error::usage;
use crate::base::input::read_value;
use crate::base::text::listed;

/// The hierarchies in which service managers and container runtimes place processes. The empty name
/// stands for version 2.
const PLACING: [&str; 4] = ["", "name=systemd", "cpu", "cpuacct"];
/// Anything shorter, such as `db` or `db1`, is a name, even if some container's id starts like it.
const SHORTEST_ID: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cgroup {
    /// The cgroup's path in the form of `/proc/PID/cgroup`, starting from the highest cgroup that
    /// is mounted.
    pub name: String,
    /// One of the controllers of the cgroup's hierarchy. It is empty for version 2.
    controller: String,
    folder: PathBuf,
    /// The name of the root of this process's cgroup namespace, which `/proc/PID/cgroup` calls `/`.
    namespace: PathBuf,
}

/// The root of each mounted hierarchy, with those that account for CPU time first.
#[derive(Debug)]
pub struct Hierarchies(Vec<Cgroup>);

impl Hierarchies {
    pub fn mounted() -> Result<Self> {
        let read = |name| read_value(format!("/proc/self/{name}")).unwrap_or_default();
        let found = Self::parse(&read("mountinfo"), &read("cgroup"));
        if found.0.is_empty() {
            return Err(usage("no cgroups are mounted here: use --pid or --system"));
        }
        Ok(found)
    }

    fn parse(mountinfo: &str, own: &str) -> Self {
        let order = ["", "cpuacct", "name=systemd", "cpu", "memory", "pids", "cpuset", "freezer"];
        let mounts = MountInfos::from_buf_read(mountinfo.as_bytes()).map(|all| all.0);
        let mounts = mounts.unwrap_or_default();
        let root = |controller: &str| {
            let option = controller.split('=').next().unwrap_or_default();
            let all = mounts.iter().filter(|mount| match mount.fs_type.as_str() {
                "cgroup2" => controller.is_empty(),
                "cgroup" => mount.super_options.contains_key(option),
                _ => false,
            });
            let roots = all.filter_map(|mount| {
                let (name, folder) = (mount.root.clone(), mount.mount_point.clone());
                let controller = controller.to_owned();
                Cgroup { name, controller, folder, namespace: "/".into() }.with_namespace(own)
            });
            // A container that is given its host's cgroups also has its own mounted. Take the
            // highest mount.
            roots.min_by_key(|it| (it.depth(), it.namespace == Path::new("/")))
        };
        Self(order.into_iter().filter_map(root).collect())
    }

    /// The folders of this process's cgroups and of all their visible ancestors.
    pub(super) fn around_self(&self) -> Vec<PathBuf> {
        let listing = read_value("/proc/self/cgroup").unwrap_or_default();
        let mut folders = Vec::new();
        for (root, own) in self.0.iter().filter_map(|it| Some((it, it.named_in(&listing)?))) {
            let above = own.folder.ancestors().take_while(|it| it.starts_with(&root.folder));
            folders.extend(above.map(Path::to_owned));
        }
        folders
    }

    /// Finds a cgroup by the path of its folder, or by its name in any hierarchy.
    pub fn by_path(&self, path: &Path) -> Result<Cgroup> {
        let real = path.canonicalize().ok();
        let by_folder = |root: &Cgroup| root.join(real.as_ref()?.strip_prefix(&root.folder).ok()?);
        let by_name = |root: &Cgroup| {
            let prefixes = ["/sys/fs/cgroup", &root.name, "/", ""];
            root.join(prefixes.iter().find_map(|prefix| path.strip_prefix(prefix).ok())?)
        };
        let found = self.0.iter().find_map(by_folder);
        found.or_else(|| populated(self.0.iter().filter_map(by_name))).ok_or_else(|| {
            let path = path.display();
            usage(format!("there is no cgroup {path}: /proc/PID/cgroup shows a process's cgroup"))
        })
    }

    pub fn by_unit(&self, name: &str) -> Result<Cgroup> {
        let is_unit = |own: &str| own == name || own.strip_suffix(".service") == Some(name);
        self.search(is_unit, "unit", name)?.ok_or_else(|| {
            let stem = name.trim_end_matches(".service");
            let all = self.0.iter().flat_map(Cgroup::tree);
            let mut alike = all.filter(|it| it.last_name().starts_with(stem));
            let hint = match alike.find(|it| it.last_name().ends_with(".service")) {
                Some(alike) => format!("did you mean `{}`?", alike.last_name()),
                None => "`systemctl list-units` lists the running units".to_owned(),
            };
            usage(format!("no unit `{name}` is running: {hint}"))
        })
    }

    /// From a container's name, or else from its id or the start of that.
    pub fn by_container(&self, given: &str) -> Result<Cgroup> {
        // Kubernetes gives `containerd://ID`.
        let bare = given.split_once("://").map_or(given, |(_, id)| id);
        let id = container_names::id_of(bare);
        self.by_container_id(id.as_deref().unwrap_or(bare))?.ok_or_else(|| {
            usage(format!(
                "no container `{given}` is running: give its name, or at least {SHORTEST_ID} \
                 characters of its id, as `docker ps`, `podman ps` or `crictl ps` shows them"
            ))
        })
    }

    /// Runtimes name a container's cgroup `ID`, `RUNTIME-ID.scope` or `lxc.payload.NAME`.
    fn by_container_id(&self, id: &str) -> Result<Option<Cgroup>> {
        let is_container = |own: &str| {
            let last = own.trim_end_matches(".scope").rsplit(['-', ':']).next().unwrap_or(own);
            let is_long_id = last.len() >= 32 && last.bytes().all(|c| c.is_ascii_hexdigit());
            let starts = id.len() >= SHORTEST_ID && last.starts_with(&id.to_lowercase());
            let own = own.trim_end_matches(".scope").trim_start_matches("lxc.payload.");
            !id.is_empty()
                && !own.contains("conmon")
                && (own == id || last == id || (is_long_id && starts))
        };
        self.search(is_container, "container", id)
    }

    /// Finds the matching cgroup that is nearest the root, because a container may hold units with
    /// the same names as its host's.
    fn search(
        &self,
        is_it: impl Fn(&str) -> bool,
        kind: &str,
        name: &str,
    ) -> Result<Option<Cgroup>> {
        let mut found = Vec::new();
        for root in &self.0 {
            let mut matches = root.tree();
            matches.retain(|it| is_it(it.last_name()));
            let least = matches.iter().map(Cgroup::depth).min();
            matches.retain(|it| Some(it.depth()) == least);
            if matches.len() > 1 {
                let names = listed(&matches.iter().map(|it| &it.name).collect::<Vec<_>>(), 4);
                return Err(usage(format!(
                    "more than one {kind} matches `{name}`: give one of {names} to --cgroup"
                )));
            }
            found.extend(matches);
        }
        Ok(populated(found.into_iter()))
    }

    /// The most specific cgroup of a process in any hierarchy, or `None` if the process has ended.
    pub fn of_process(&self, pid: u32) -> Option<Cgroup> {
        self.placed(&read_value(format!("/proc/{pid}/cgroup"))?)
    }

    fn placed(&self, listing: &str) -> Option<Cgroup> {
        let own = self.0.iter().filter_map(|root| root.named_in(listing));
        // `max_by_key` takes the last of equal items, so reverse them to prefer a hierarchy that
        // accounts for CPU time.
        own.rev().max_by_key(|it| {
            let places = PLACING.contains(&it.controller.as_str());
            (it.depth() > 0, places, it.depth(), it.controller == "cpuacct")
        })
    }
}

/// The first candidate that has a process in it, or else the first candidate.
fn populated(candidates: impl Iterator<Item = Cgroup>) -> Option<Cgroup> {
    candidates.min_by_key(|it| it.processes().is_empty())
}

impl Cgroup {
    /// Finds where this process's cgroup namespace lies within this mount. A mount from above the
    /// namespace has a name such as `/../..`, and the kernel does not say which cgroup below it is
    /// the namespace's root. So each candidate is searched for this process.
    fn with_namespace(self, own: &str) -> Option<Self> {
        let levels = self.name.split('/').filter(|part| *part == "..").count();
        if levels == 0 {
            return Some(self);
        } else if levels != self.depth() {
            return None;
        }
        let root = Self { name: "/".into(), ..self };
        let mut candidates = vec![root.clone()];
        for _ in 0..levels {
            candidates = candidates.iter().flat_map(Self::children).collect();
        }
        let mut roots =
            candidates.into_iter().map(|it| Self { namespace: it.name.into(), ..root.clone() });
        roots.find(|root| {
            root.named_in(own).is_some_and(|it| it.processes().contains(&std::process::id()))
        })
    }

    /// The cgroup at or below this one that `listing`, the text of a `/proc/PID/cgroup`, names.
    fn named_in(&self, listing: &str) -> Option<Self> {
        self.join(self.name_in(listing)?.strip_prefix(&self.name).ok()?)
    }

    fn join(&self, below: &Path) -> Option<Self> {
        let folder = self.folder.join(below);
        let name: PathBuf = Path::new(&self.name).join(below).components().collect();
        let name = name.to_string_lossy().into_owned();
        let exists = folder.join("cgroup.procs").exists();
        exists.then(|| Self { name, folder, ..self.clone() })
    }

    fn last_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    fn depth(&self) -> usize {
        self.name.split('/').filter(|part| !part.is_empty()).count()
    }

    /// This cgroup and all its descendants.
    fn tree(&self) -> Vec<Self> {
        [self.clone()].into_iter().chain(self.children().flat_map(|child| child.tree())).collect()
    }

    fn children(&self) -> impl Iterator<Item = Self> {
        let entries = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.filter_map(|entry| self.join(entry.file_name().as_ref()))
    }

    /// Whether this cgroup's CPU time includes that of other cgroups. A root's always does, since
    /// it covers the cgroups of every hierarchy.
    pub fn holds_others(&self) -> bool {
        self.depth() == 0 || self.children().next().is_some()
    }

    /// The ids of the processes in this cgroup and its descendants.
    pub fn processes(&self) -> Vec<u32> {
        let lists = self.tree().into_iter().map(|it| read_value(it.folder.join("cgroup.procs")));
        let text = lists.flatten().collect::<Vec<_>>().join("\n");
        text.lines().filter_map(|line| line.parse().ok()).filter(|pid| *pid > 0).collect()
    }

    /// Whether a process is in this cgroup or a descendant, or `None` if the process has ended.
    pub fn holds(&self, pid: u32) -> Option<bool> {
        let listing = read_value(format!("/proc/{pid}/cgroup"))?;
        Some(self.name_in(&listing).is_some_and(|name| name.starts_with(&self.name)))
    }

    /// The name that `listing`, the text of a `/proc/PID/cgroup`, gives for this cgroup's
    /// hierarchy. Returns `None` if that cgroup is outside what is mounted here.
    fn name_in(&self, listing: &str) -> Option<PathBuf> {
        let given = listing.lines().find_map(|line| {
            let (controllers, name) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|it| it == self.controller).then_some(name)
        })?;
        let mut name = self.namespace.clone();
        for part in Path::new(given).components() {
            match part {
                Component::ParentDir => name.pop().then_some(())?,
                Component::Normal(part) => name.push(part),
                _ => {}
            }
        }
        Some(name)
    }

    /// The user and system CPU seconds of this cgroup and its descendants, if its hierarchy
    /// accounts for CPU time.
    pub fn cpu_seconds(&self) -> Option<(f64, f64)> {
        let read = |file| read_value(self.folder.join(file));
        if let Some(stat) = read("cpu.stat").filter(|_| self.controller.is_empty()) {
            let time = |key| Some(proc_number(&stat, key)? as f64 / 1e6);
            return time("user_usec").zip(time("system_usec"));
        }
        let stat = read("cpuacct.stat")?;
        proc_number(&stat, "user").map(seconds).zip(proc_number(&stat, "system").map(seconds))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "4f2a90c1d7e35b6880aa17c2f09d4e6b3c5a7e9f1b2d4c6e8a0b1c3d5e7f9a0b";

    /// Fakes a machine that mounts both versions, with a process in each of `cgroups`.
    fn hybrid(folder: &Path, cgroups: &[&str]) -> Hierarchies {
        for cgroup in cgroups {
            std::fs::create_dir_all(folder.join(cgroup)).unwrap();
            for above in Path::new(cgroup).ancestors().filter(|it| !folder.join(it).eq(folder)) {
                let pids = if above == *cgroup { "7\n" } else { "" };
                std::fs::write(folder.join(above).join("cgroup.procs"), pids).unwrap();
            }
        }
        let at = folder.display();
        Hierarchies::parse(
            &format!(
                "30 24 0:26 / {at}/unified rw - cgroup2 cgroup2 rw\n\
             31 24 0:27 / {at}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n\
             32 24 0:28 / {at}/memory rw - cgroup cgroup rw,memory"
            ),
            "",
        )
    }

    #[test]
    fn a_container_with_its_hosts_cgroups_names_them_as_the_host_does() {
        let folder = tempfile::tempdir().unwrap();
        hybrid(folder.path(), &["unified/pods/a", "unified/pods/b", "unified/pods/c", "unified/d"]);
        let host = folder.path().join("unified");
        std::fs::write(host.join("pods/b/cgroup.procs"), std::process::id().to_string()).unwrap();
        let own = format!("30 24 0:26 / {}/pods/b rw - cgroup2 cgroup2 rw", host.display());
        let both = format!("{own}\n31 24 0:26 /../.. {} ro - cgroup2 cgroup2 rw", host.display());
        let placed = |mounts, name| {
            Hierarchies::parse(mounts, "0::/").placed(&format!("0::{name}")).map(|it| it.name)
        };
        for (given, name) in [("/", "/pods/b"), ("/../c", "/pods/c"), ("/../../d", "/d")] {
            assert_eq!(placed(&both, given).as_deref(), Some(name));
        }
        assert_eq!(placed(&own, "/../c"), None);
    }

    #[test]
    fn units_and_containers_are_found_as_their_managers_name_them() {
        let folder = tempfile::tempdir().unwrap();
        let all = hybrid(
            folder.path(),
            &[
                "unified/system.slice/postgresql@15-main.service",
                "unified/system.slice/redis.service",
                "unified/lxc.payload.web/system.slice/redis.service",
                &format!("unified/machine.slice/libpod-conmon-{ID}.scope"),
                &format!("unified/machine.slice/libpod-{ID}.scope"),
                &format!("cpu,cpuacct/docker/{}", ID.replace("4f2a", "4f77")),
                &format!("cpu,cpuacct/docker/{}", ID.replace("4f2a9", "4f778")),
                &format!("cpu,cpuacct/docker/{}", ID.replace("4f2a", "db10")),
            ],
        );
        let name = |found: Result<Cgroup>| found.map_or_else(|it| it.to_string(), |it| it.name);
        assert_eq!(name(all.by_unit("redis")), "/system.slice/redis.service");
        assert!(name(all.by_unit("postgresql")).contains("mean `postgresql@15-main.service`?"));
        assert_eq!(name(all.by_container("4f2a90")), format!("/machine.slice/libpod-{ID}.scope"));
        assert!(name(all.by_container("containerd://4f779")).starts_with("/docker/4f77"));
        assert_eq!(name(all.by_container("web")), "/lxc.payload.web");
        assert!(name(all.by_container("4f77")).contains("more than one container"));
        assert!(name(all.by_container("db1")).contains("no container `db1`"));
        for path in ["system.slice/", "/system.slice", "/sys/fs/cgroup/system.slice"] {
            assert_eq!(all.by_path(path.as_ref()).unwrap().processes(), [7, 7], "{path}");
        }
        assert_eq!(name(all.by_path(&folder.path().join("cpu,cpuacct/docker"))), "/docker");
        assert!(name(all.by_path("/etc".as_ref())).contains("no cgroup"));
    }

    #[test]
    fn a_process_goes_by_the_hierarchy_that_says_most() {
        let folder = tempfile::tempdir().unwrap();
        let all = hybrid(folder.path(), &["unified/a/b", "cpu,cpuacct/c/d", "memory/e/f/g"]);
        let placed = |two: &str, cpu: &str| {
            all.placed(&format!("2:memory:/e/f/g\n1:cpu,cpuacct:{cpu}\n0::{two}")).unwrap().name
        };
        assert_eq!(placed("/a/b", "/c"), "/a/b");
        assert_eq!(placed("/a/b", "/c/d"), "/c/d");
        assert_eq!(placed("/", "/"), "/e/f/g");
    }
}
