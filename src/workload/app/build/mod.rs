//! A parallel, clean build: of a generated C project, or of a copy of the user's tree.

mod project;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result, ensure};

use super::support::{self, disk, shell, tree};
use crate::base::error::usage;
use crate::base::scratch::Scratch;
use crate::launch::{Launcher, Program, SLICE, interleave};
use crate::state::system;
use crate::workload::{
    App, Args, Builtin, Context, Kind, Measured, ProcessConfig, Type, metrics, param,
};

pub const BUILTIN: Builtin = Builtin {
    name: "build",
    summary: "A parallel, clean build of a C project, or of your own tree",
    moved_by: crate::workload::micro::PROGRAM,
    params: &[
        param("files", Type::Count(1, 5000), "80", "Source files in the generated project"),
        param("jobs", Type::Count(1, 4096), "", "Parallel jobs (one for each CPU)"),
        param("tree", Type::Text, "", "Your own source folder, a copy of which is built"),
        param("command", Type::Text, "", "The shell command that builds your tree (make -j$JOBS)"),
        param(
            "clean",
            Type::Text,
            "",
            "Run once in the copy, untimed (make clean, unless `command` is given)",
        ),
        disk::DIR,
        support::INTERLEAVE,
    ],
    check,
    kind: Kind::App { open, seconds },
};

const MAKE: &str = "make -j\"$JOBS\"";
/// The disk space to allow for one generated source file and its object file.
const BYTES_A_FILE: u64 = 32 << 10;

type Contents = Vec<(PathBuf, Option<SystemTime>)>;

struct Build {
    script: String,
    jobs: u64,
    /// What the generated project's program prints.
    answer: Option<u32>,
    /// The compilers that have had their untimed build.
    warm: Vec<Option<String>>,
    timeout: Duration,
    scratch: Scratch,
}

fn check(args: &Args) -> Result<()> {
    let given = |name: &&str| args.optional(name).is_some();
    match ["command", "clean"].into_iter().find(given) {
        Some(name) if !given(&"tree") => Err(usage(format!("`{name}` needs `tree`"))),
        _ => Ok(()),
    }
}

fn seconds(args: &Args) -> f64 {
    match args.optional("tree") {
        Some(_) => 60.0,
        None => {
            0.3 + 0.05 * args.count("files").unwrap_or(0) as f64
                / args.count("jobs").unwrap_or(support::cpus()) as f64
        }
    }
}

fn open(args: &Args, context: &Context) -> Result<Box<dyn App>> {
    let parent = disk::parent(args)?;
    if args.optional("command").is_none() {
        support::program("make", "make")?;
    }
    let build = |scratch, answer| Build {
        script: args.optional("command").unwrap_or(MAKE).to_owned(),
        jobs: args.count("jobs").unwrap_or(context.threads),
        answer,
        warm: Vec::new(),
        timeout: context.timeout,
        scratch,
    };
    let Some(source) = args.optional("tree") else {
        support::program("cc", "gcc")?;
        let files = args.count("files")?;
        let scratch = disk::scratch(&parent, files * BYTES_A_FILE)?;
        let answer = project::generate(&scratch.path().join("clean"), files)?;
        return Ok(Box::new(build(scratch, Some(answer))));
    };
    let source = users_tree(source, &parent)?;
    let bytes: u64 = tree::list(&source)?.iter().map(|(_, meta)| meta.len()).sum();
    // The clean copy, the one that is built, and as much again for what the build makes.
    let build = build(disk::scratch(&parent, 3 * bytes)?, None);
    build.clean_copy(&source, args)?;
    Ok(Box::new(build))
}

fn users_tree(path: &str, parent: &Path) -> Result<PathBuf> {
    let bad = |why: &str| Err(usage(format!("tree: `{path}` {why}")));
    match fs::canonicalize(path) {
        Ok(tree) if parent.canonicalize()?.starts_with(&tree) => {
            bad("holds the folder for working data: choose another with `dir`")
        }
        // CMake writes absolute paths, so even a copy would clean and build the original.
        Ok(tree) if tree.join("CMakeCache.txt").exists() => {
            bad("was configured by CMake: name the source folder, and run cmake in `clean`")
        }
        Ok(tree) if tree.is_dir() => Ok(tree),
        _ => bad("is not a folder"),
    }
}

impl Build {
    fn folder(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// Makes the clean copy of the user's tree. It is cleaned in the folder where the builds will
    /// run, since a configure step may record that path.
    fn clean_copy(&self, source: &Path, args: &Args) -> Result<()> {
        tree::copy(source, &self.folder("work"))?;
        let clean = |script| {
            Launcher::default().run(
                self.shell(&ProcessConfig::default(), script, &self.folder("work")),
                self.timeout,
                None,
            )
        };
        match (args.optional("clean"), args.optional("command")) {
            (Some(script), _) => _ = clean(script).context("`clean` failed")?,
            // A tree need not have this target, and a build that does nothing is caught later.
            (None, None) => _ = clean("make clean"),
            (None, Some(_)) => {}
        }
        Ok(fs::rename(self.folder("work"), self.folder("clean"))?)
    }

    fn shell(&self, process: &ProcessConfig, script: &str, work: &Path) -> Command {
        let mut command = shell::command(&process.launcher, "-c", script);
        command.current_dir(work);
        // A compiler cache, or the job server of a `make` above us, would change the work.
        command.env("JOBS", self.jobs.to_string()).env("CCACHE_DISABLE", "1");
        let generated = self.answer.map(|_| ["CC", "CFLAGS"]).into_iter().flatten();
        for name in generated.chain(["MAKEFLAGS", "MFLAGS", "MAKELEVEL"]) {
            command.env_remove(name);
        }
        // The configuration's variables are set last. If they were overridden, it would appear to
        // cost nothing.
        command.envs(&process.launcher.env).envs(support::compiler_variables(process));
        command
    }

    fn fresh_copy(&self, work: &Path) -> Result<Contents> {
        tree::remove(work)?;
        tree::copy(&self.folder("clean"), work)?;
        contents(work)
    }

    fn finish(
        &self,
        process: &ProcessConfig,
        work: &Path,
        before: Contents,
        mut measured: Measured,
    ) -> Result<Measured> {
        self.check_output(work, before)?;
        tree::remove(work)?;
        measured.facts.insert("file-system".into(), system::file_system(self.scratch.path()));
        let jobs = process.launcher.env.get("JOBS").cloned();
        measured.facts.insert("jobs".into(), jobs.unwrap_or_else(|| self.jobs.to_string()));
        measured.warnings.extend(super::daemons::script_warning(&self.script));
        Ok(measured)
    }

    /// Checks that the build made what it should, given what was there before it.
    fn check_output(&self, work: &Path, before: Contents) -> Result<()> {
        let Some(answer) = self.answer else {
            let made = contents(work)? != before;
            ensure!(made, "the build made no file, so the tree was built already: set `clean`");
            return Ok(());
        };
        let program = Command::new(work.join(project::PROGRAM));
        let (_, printed) = (Launcher::default().capture(program, self.timeout))
            .context("the built program does not run (is `dir` mounted noexec?)")?;
        ensure!(printed.trim() == answer.to_string(), "the built program gives a wrong result");
        Ok(())
    }
}

/// Every file below `root`, with the time of its last change.
fn contents(root: &Path) -> Result<Contents> {
    let files = tree::list(root)?.into_iter().filter(|(_, meta)| meta.is_file());
    Ok(files.map(|(path, meta)| (path, meta.modified().ok())).collect())
}

impl App for Build {
    /// One untimed build with each compiler brings it into the page cache.
    fn prepare(&mut self, process: &ProcessConfig) -> Result<()> {
        if !self.warm.contains(&process.cc) {
            self.trial(process)?;
            self.warm.push(process.cc.clone());
        }
        Ok(())
    }

    fn trial(&mut self, process: &ProcessConfig) -> Result<Measured> {
        let work = self.folder("work");
        let before = self.fresh_copy(&work)?;
        let command = self.shell(process, &self.script, &work);
        let measured = metrics::of_program(|| process.launcher.run(command, self.timeout, None));
        self.finish(process, &work, before, measured.context("the build failed")?)
    }

    /// Interleaves only builds of the generated project. The user's own tree may depend on its
    /// path, or fill the memory.
    fn interleaved(&mut self, processes: &[ProcessConfig]) -> Result<Option<Vec<Measured>>> {
        if self.answer.is_none() {
            return Ok(None);
        }
        let work = |slot| self.folder(&format!("work-{slot}"));
        let program = |(slot, process): (usize, &ProcessConfig)| {
            self.fresh_copy(&work(slot))?;
            let command = self.shell(process, &self.script, &work(slot));
            Ok(Program::new(&process.launcher, command, self.timeout))
        };
        let programs = processes.iter().enumerate().map(program).collect::<Result<_>>()?;
        let ran = interleave(programs, SLICE, |_| Ok(()))?;
        let measured = |(slot, process): (usize, _)| {
            let measured = metrics::of_finished(&ran[slot].finished);
            self.finish(process, &work(slot), Contents::new(), measured)
        };
        processes.iter().enumerate().map(measured).collect::<Result<_>>().map(Some)
    }
}
