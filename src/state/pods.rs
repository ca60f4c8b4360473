//! Finds the Kubernetes names of the containers on this node, without asking the API server.

use serde::Serialize;

/// The kubelet keeps a link here for each container: `POD_NAMESPACE_CONTAINER-ID.log`.
const LINKS: &str = "/var/log/containers";
/// The shortest start of a container id that is accepted, which is as much as engines print. The
/// kubelet truncates a long link name, and with it the id.
const SHORTEST_ID: usize = 12;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PodContainer {
    pub namespace: String,
    pub pod: String,
    pub container: String,
}

/// The containers on this node, each with its id or the start of its id.
pub struct Pods(Vec<(String, PodContainer)>);

impl Pods {
    pub fn on_this_node() -> Self {
        let links = std::fs::read_dir(LINKS).into_iter().flatten().flatten();
        Self(links.filter_map(|link| parse(link.file_name().to_str()?)).collect())
    }

    /// Finds the container whose id is in the cgroup name `name`. The cgroup of conmon, CRI-O's
    /// monitor, has the id in its name too, and is skipped.
    pub fn in_cgroup(&self, name: &str) -> Option<PodContainer> {
        let found = self.0.iter().find(|(id, _)| name.contains(id) && !name.contains("conmon"));
        found.map(|(_, names)| names.clone())
    }
}

/// Parses a link's name into a container id and its names. Kubernetes allows no underscore in the
/// name of a pod, a namespace or a container.
fn parse(link: &str) -> Option<(String, PodContainer)> {
    let (names, id) = link.strip_suffix(".log")?.rsplit_once('-')?;
    let names: Vec<String> = names.split('_').map(str::to_owned).collect();
    let [pod, namespace, container] = names.try_into().ok()?;
    let is_id = id.len() >= SHORTEST_ID && id.bytes().all(|c| c.is_ascii_hexdigit());
    is_id.then(|| (id.to_owned(), PodContainer { namespace, pod, container }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_of_either_driver_gets_its_names() {
        let id = "4f2a90c1d7e35b68".repeat(4);
        let links = [format!("db-0_shop_my-sql-{}.log", &id[..20]), "a_b_cut-4f.log".into()];
        let pods = Pods(links.iter().filter_map(|link| parse(link)).collect());
        let names =
            |cgroup: String| pods.in_cgroup(&cgroup).map(|it| [it.namespace, it.pod, it.container]);
        assert_eq!(names(format!("/kubepods/pod1/{id}")).unwrap(), ["shop", "db-0", "my-sql"]);
        assert!(names(format!("/kubepods.slice/crio-{id}.scope/container")).is_some());
        assert_eq!(names(format!("/kubepods.slice/crio-conmon-{id}.scope")), None);
        assert_eq!(names(format!("/kubepods/pod1/{}", id.replace('a', "b"))), None);
    }
}
