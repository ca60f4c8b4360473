//! Runs a configuration in a container, with a spectax runner as the container's first process.
//!
//! That runner starts and times the programs, so the container engine's own overhead is not
//! measured.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;

use super::portable::{OwnFiles, own_files};
use crate::base::dirs::through_loader;
use crate::base::error::{Interrupted, unavailable};
use crate::base::reaper::{self, Cleanup};
use crate::base::scratch::Scratch;
use crate::base::text::shell_join;
use crate::launch::Launcher;
use crate::rpc::Client;

const ENGINES: [&str; 2] = ["podman", "docker"];
/// The folder inside the container that holds spectax, and its loader and libraries if it has any.
const FOLDER: &str = "/.spectax/lib";

/// The running containers, keyed by the words of each one's `container` setting.
pub type Containers = BTreeMap<Vec<String>, Container>;

pub struct Container {
    // Fields are dropped in order, so the runner can exit by itself before the container is
    // removed.
    pub runner: Client,
    instance: Instance,
    /// The words that start spectax inside.
    spectax: Vec<PathBuf>,
}

/// The container as the engine knows it. It is removed when this is dropped, or spectax is killed.
struct Instance {
    engine: PathBuf,
    name: String,
    _cleanup: reaper::Registration,
    /// Holds the name.
    _scratch: Scratch,
}

impl Container {
    /// Starts the container that `words` describe as `[ENGINE] [OPTIONS] IMAGE`. `verb` is the
    /// subcommand that makes spectax serve as a runner inside it.
    pub fn start(words: &[String], verb: &str) -> Result<Self> {
        let (engines, words) = match words {
            [first, rest @ ..] if !rest.is_empty() && ENGINES.contains(&first.as_str()) => {
                (vec![first.as_str()], rest)
            }
            _ => (ENGINES.to_vec(), words),
        };
        let engine = engines.iter().find_map(|name| which::which(name).ok()).ok_or_else(|| {
            unavailable(format!("a container needs {}: install it", engines.join(" or ")))
        })?;
        let (image, options) =
            words.split_last().context("the container setting names no image")?;
        let instance = Instance::new(engine)?;
        let mut run = Command::new(&instance.engine);
        run.args(["run", "--rm", "--interactive", "--pull=never", "--log-driver=none"]);
        let (files, lib) = (own_files()?, Path::new(FOLDER));
        // The image may have another C library, or none, and it may have no shell.
        let spectax = match files.loader {
            Some(_) => through_loader(lib),
            None => vec![lib.join("spectax")],
        };
        for (source, target) in mounts(files, lib) {
            run.arg(format!("--volume={}:{}:ro", source.display(), target.display()));
        }
        let folder = std::env::current_dir()?;
        if folder != Path::new("/") {
            let folder = folder.display();
            run.args([format!("--volume={folder}:{folder}"), format!("--workdir={folder}")]);
        }
        // These options follow the user's, so that they override them. The stop signal is SIGKILL
        // because the first process of a container ignores SIGTERM.
        run.args(options).args(["--name", &instance.name, "--stop-signal=KILL"]);
        run.arg("--entrypoint").arg(&spectax[0]).arg(image).args(&spectax[1..]).arg(verb);
        let mut runner = Client::spawn("the container", &Launcher::default(), run, Signal::KILL)?;
        runner.grace = Duration::from_secs(10);
        match runner.handshake(runner.timeout) {
            Ok(()) => Ok(Self { runner, instance, spectax }),
            Err(error) if error.is::<Interrupted>() => Err(error),
            Err(error) => Err(unavailable(format!("cannot run the image {image}: {error:#}"))),
        }
    }

    /// Builds the command that starts another spectax process in the container.
    pub fn exec(&self, verb: &str) -> Command {
        let mut command = Command::new(&self.instance.engine);
        command.args(["exec", "--interactive", &self.instance.name]).args(&self.spectax).arg(verb);
        command
    }
}

impl Instance {
    fn new(engine: PathBuf) -> Result<Self> {
        let scratch = Scratch::new()?;
        // The scratch folder's name is random, so no other container has it.
        let name = scratch.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
        let script = shell_join([&*engine.to_string_lossy(), "rm", "--force", &name]);
        let cleanup =
            Cleanup::Shell { script, folder: "/".into(), env: BTreeMap::new(), user: None };
        Ok(Self { engine, name, _cleanup: reaper::register(cleanup)?, _scratch: scratch })
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        let mut remove = Command::new(&self.engine);
        remove.args(["rm", "--force", &self.name]).process_group(0);
        let _ = remove.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
    }
}

/// Each file that spectax needs, and its path in the folder `lib` of the container.
fn mounts(files: OwnFiles, lib: &Path) -> Vec<(PathBuf, PathBuf)> {
    let mut mounts = vec![(files.binary, lib.join("spectax"))];
    mounts.extend(files.loader.map(|loader| (loader, lib.join("loader"))));
    for library in files.libraries {
        mounts.push((library.clone(), lib.join(library.file_name().unwrap_or_default())));
    }
    mounts
}
