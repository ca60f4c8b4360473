//! Finds a container's id from its name, which only its engine knows.

use std::process::{Command, Stdio};

/// The id of the running container that has exactly this name in Docker or Podman.
pub fn id_of(name: &str) -> Option<String> {
    // Engines print ids with 12 digits or more, and asking one takes a moment.
    if name.len() >= 12 && name.bytes().all(|c| c.is_ascii_hexdigit()) {
        return None;
    }
    ["docker", "podman"].into_iter().find_map(|engine| ask(engine, name))
}

fn ask(engine: &str, name: &str) -> Option<String> {
    let mut inspect = Command::new(engine);
    inspect.args(["container", "inspect", "--format={{.Id}} {{.Name}}", "--", name]);
    let answer = inspect.stdin(Stdio::null()).output().ok()?.stdout;
    let answer = String::from_utf8_lossy(&answer);
    let (id, own_name) = answer.trim().split_once(' ')?;
    // An engine also takes a name for the start of an id. Docker puts a slash before names.
    (own_name.trim_start_matches('/') == name).then(|| id.to_owned())
}
