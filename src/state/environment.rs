//! Detects the environments that limit what spectax can see or change: a container, WSL2, or a
//! kernel that does not report its vulnerabilities.

use std::path::Path;

use super::State;
use crate::base::input::read_value;

/// Detects a container from the files under `root`, and returns its kind, such as `docker`.
pub fn container(root: &Path) -> Option<String> {
    let read = |path: &str| read_value(root.join(path));
    let marks = [
        ("run/secrets/kubernetes.io", "kubernetes"),
        ("dev/termination-log", "kubernetes"),
        (".dockerenv", "docker"),
        ("run/.containerenv", "podman"),
    ];
    let marked = marks.into_iter().find(|(path, _)| root.join(path).exists());
    // A machine whose disk was made from a container image still has the marker file.
    let is_whole_machine = || {
        read("proc/2/comm").as_deref() == Some("kthreadd")
            && read("proc/1/mountinfo") == read("proc/self/mountinfo")
    };
    // Podman writes no marker file on a read-only root, but it sets this variable.
    let variable = || {
        let environment = read("proc/self/environ")?;
        environment.split('\0').any(|it| it == "container=podman").then(|| "podman".to_owned())
    };
    let marked = marked.map(|(_, name)| name.to_owned()).or_else(variable);
    let marked = marked.filter(|_| !is_whole_machine());
    marked.or_else(|| read("run/systemd/container").filter(|name| name != "wsl"))
}

impl State {
    pub fn is_wsl2(&self) -> bool {
        self.kernel.as_deref().is_some_and(|release| release.contains("microsoft-standard"))
    }

    pub fn is_macos(&self) -> bool {
        self.kernel_build.as_deref().is_some_and(|build| build.starts_with("Darwin"))
    }

    /// A note for the user, if the kernel does not report its vulnerabilities.
    pub fn unreported(&self) -> Option<String> {
        if self.is_macos() {
            return Some(
                "macOS does not report its mitigations, and those that it turns on for every \
                 process cannot be turned off."
                    .to_owned(),
            );
        }
        self.vulnerabilities.is_empty().then(|| {
            "This system does not report its vulnerabilities: that needs Linux 4.15 or a backport, \
             with /sys mounted. Mitigations may still be on, and slow it down."
                .to_owned()
        })
    }

    /// A note for the user, if the kernel cannot be rebooted from here, as in a container or in
    /// WSL2.
    pub fn borrowed_kernel(&self) -> Option<String> {
        if self.is_wsl2() {
            return Some(
                "This is WSL2, whose kernel Windows boots: set kernelCommandLine in .wslconfig, \
                 run again, and use `spectax compare`."
                    .to_owned(),
            );
        }
        self.container.as_ref().map(|kind| {
            format!(
                "This is a container ({kind}) on its host's kernel: boot parameters and run-time \
                 switches can be measured only by running spectax on the host."
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_is_told_from_a_machine_made_of_its_image_and_from_wsl() {
        let root = tempfile::tempdir().unwrap();
        let with = |path: &str, text: &str| {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
            container(root.path())
        };
        assert_eq!(with("run/systemd/container", "lxc\n").as_deref(), Some("lxc"));
        assert_eq!(with("run/systemd/container", "wsl\n"), None);
        assert_eq!(with(".dockerenv", "").as_deref(), Some("docker"));
        assert_eq!(with("proc/2/comm", "kthreadd\n"), None);
        // The host's processes are visible, as with `docker run --pid=host`.
        assert_eq!(with("proc/1/mountinfo", "the host's").as_deref(), Some("docker"));
    }
}
