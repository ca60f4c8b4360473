//! Runs spectax as a user would, in a folder of its own.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_spectax");

/// A working folder, which also holds the state and scratch folders.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        use std::os::unix::fs::PermissionsExt;
        let open = std::fs::Permissions::from_mode(0o755);
        let folder = tempfile::Builder::new().permissions(open).tempdir().unwrap();
        std::fs::create_dir(folder.path().join("tmp")).unwrap();
        Self(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// spectax with `line` split as a shell would.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(shlex::split(line).unwrap());
        command
    }

    /// Any program, in the sandbox.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path());
        command.env("XDG_STATE_HOME", self.path("state")).env("TMPDIR", self.path("tmp"));
        command
    }

    /// Like [`Sandbox::command`]. Where the tests run as root, the sandbox is given to `nobody`.
    pub fn as_ordinary_user(&self, line: &str) -> Command {
        use std::os::unix::process::CommandExt;
        const NOBODY: u32 = 65534;
        if !rustix::process::geteuid().is_root() {
            return self.command(line);
        }
        // The checkout may be closed to other users. `cp` holds the copy open, not this process,
        // whose other threads would hand the descriptor to their children and make it "busy".
        assert!(self.program("cp").args(["-u", BINARY, "spectax"]).status().unwrap().success());
        for folder in ["", "tmp", "state", "state/spectax"].map(|name| self.path(name)) {
            if folder.exists() {
                std::os::unix::fs::chown(folder, Some(NOBODY), Some(NOBODY)).unwrap();
            }
        }
        let mut command = self.program(self.path("spectax"));
        command.args(shlex::split(line).unwrap()).uid(NOBODY).gid(NOBODY);
        command.env("HOME", self.path("")).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command
    }

    /// The command lines of the live processes that were started from this sandbox.
    pub fn processes(&self) -> Vec<String> {
        let mark = format!("XDG_STATE_HOME={}\0", self.path("state").display());
        let read = |path: PathBuf| {
            String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
        };
        all_processes()
            .filter(|process| read(process.join("environ")).contains(&mark))
            .map(|process| read(process.join("cmdline")))
            .collect()
    }

    /// The names of the processes that work in this sandbox. It finds servers too, which write
    /// their titles over their environment.
    pub fn working_here(&self) -> Vec<String> {
        let inside = |process: &PathBuf| {
            std::fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd.starts_with(self.0.path()))
        };
        let name = |process: PathBuf| std::fs::read_to_string(process.join("comm"));
        all_processes().filter(inside).flat_map(name).map(|name| name.trim().to_owned()).collect()
    }

    /// No process and no scratch folder stays behind.
    #[track_caller]
    pub fn expect_nothing_left(&self) {
        let left = || {
            let files = std::fs::read_dir(self.path("tmp")).unwrap().flatten();
            let files = files.map(|file| file.path().display().to_string()).collect();
            [self.processes(), self.working_here(), files].concat()
        };
        assert!(eventually(|| left().is_empty()), "left behind: {:?}", left());
    }

    pub fn run(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Standard error holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// The first row of `report[list]` whose keys have all these values.
#[track_caller]
pub fn row<'a>(report: &'a Value, list: &str, wanted: &[(&str, &str)]) -> &'a Value {
    let rows = report[list].as_array().unwrap();
    let found = rows.iter().find(|row| wanted.iter().all(|(key, value)| row[key] == *value));
    found.unwrap_or_else(|| panic!("no {wanted:?} in {list}: {report:#}"))
}

/// The folders of `/proc`, most of which are processes.
pub fn all_processes() -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path())
}

/// Whether it comes to hold within two minutes.
pub fn eventually(mut holds: impl FnMut() -> bool) -> bool {
    let started = std::time::Instant::now();
    while !holds() {
        if started.elapsed().as_secs() >= 120 {
            return false;
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    true
}

#[track_caller]
pub fn wait_until(what: &str, holds: impl FnMut() -> bool) {
    assert!(eventually(holds), "gave up waiting until {what}");
}

/// The whole lines of one kind in a result file.
pub fn lines_of(file: &Path, kind: &str) -> Vec<Value> {
    let text = String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
    text.lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok()?.get(kind).cloned())
        .collect()
}

/// Every file below a folder.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// The first group of every match.
pub fn captures(pattern: &str, text: &str) -> Vec<String> {
    let pattern = regex::Regex::new(pattern).unwrap();
    pattern.captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// A file of this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A kernel image that `scripts/fetch-kernels` unpacked: `6.1`, `6.12` or `7.3`.
pub fn kernel(series: &str) -> String {
    let output = Command::new(repository("scripts/fetch-kernels")).arg(series).output().unwrap();
    Ran::from(output).exits(0).stdout.trim().to_owned()
}
