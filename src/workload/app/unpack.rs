//! Extracts an archive of many files with the system's own `tar` or `unzip`.

use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::support::generator::Generator;
use super::support::{self, disk, tree};
use crate::base::error::usage;
use crate::base::interrupt;
use crate::base::scratch::Scratch;
use crate::launch::{Program, SHORT_SLICE, interleave};
use crate::state::{memory, system};
use crate::workload::{
    App, Args, Builtin, Context, Kind, Measured, ProcessConfig, Type, metrics, param,
};

pub const BUILTIN: Builtin = Builtin {
    name: "unpack",
    summary: "Extracts an archive of many files",
    moved_by: crate::workload::micro::PROGRAM,
    params: &[
        param("files", Type::Count(1, 10_000_000), "4000", "Files in the generated archive"),
        param("size", Type::Size(1, 64 << 20), "8k", "The mean size of those files"),
        param("archive", Type::Text, "", "Your own tar or zip file, in place of the generated one"),
        disk::DIR,
        support::INTERLEAVE,
    ],
    check: |_| Ok(()),
    kind: Kind::App { open, seconds },
};

const FILES_IN_A_FOLDER: u64 = 50;
/// What a file takes on disk beside its content.
const OVERHEAD: u64 = 4096;

struct Unpack {
    program: PathBuf,
    zip: bool,
    archive: PathBuf,
    /// How many files must come out, where that is known.
    files: Option<u64>,
    /// About how much disk space the extracted files take, where that is known.
    bytes: Option<u64>,
    warm: bool,
    timeout: Duration,
    scratch: Scratch,
}

fn seconds(args: &Args) -> f64 {
    match args.optional("archive") {
        Some(path) => 0.5 + fs::metadata(path).map_or(0.0, |meta| meta.len() as f64 / 2e7),
        None => {
            let each = 1e-4 + args.size("size").unwrap_or(0) as f64 / 1e8;
            0.2 + args.count("files").unwrap_or(0) as f64 * each
        }
    }
}

fn open(args: &Args, context: &Context) -> Result<Box<dyn App>> {
    let parent = disk::parent(args)?;
    let (archive, generated, scratch) = match args.optional("archive") {
        Some(path) => {
            let Some(meta) = fs::metadata(path).ok().filter(|meta| meta.is_file()) else {
                return Err(usage(format!("archive: `{path}` is not a file")));
            };
            // The extracted size of the user's archive is not known before it has been read.
            (fs::canonicalize(path)?, None, disk::scratch(&parent, meta.len())?)
        }
        None => {
            support::program("gzip", "gzip")?;
            let (files, size) = (args.count("files")?, args.size("size")?);
            let bytes = files * (size * 3 / 2 + OVERHEAD);
            let scratch = disk::scratch(&parent, bytes)?;
            let archive = scratch.path().join("generated.tar.gz");
            generate(&archive, files, size as u32)?;
            (archive, Some((files, bytes)), scratch)
        }
    };
    let mut magic = [0; 4];
    let zip = File::open(&archive)?.read_exact(&mut magic).is_ok() && magic == *b"PK\x03\x04";
    let name = if zip { "unzip" } else { "tar" };
    let (program, timeout) = (support::program(name, name)?, context.timeout);
    let (files, bytes) = generated.unzip();
    Ok(Box::new(Unpack { program, zip, archive, files, bytes, warm: false, timeout, scratch }))
}

/// Writes an archive of text files whose sizes range from zero to twice `size`.
fn generate(path: &Path, files: u64, size: u32) -> Result<()> {
    let mut generator = Generator::default();
    let spread = 1 << 20;
    let text = generator.text(spread + 2 * size as usize);
    let compressed = GzEncoder::new(BufWriter::new(File::create(path)?), Compression::fast());
    let mut archive = tar::Builder::new(compressed);
    for index in 0..files {
        interrupt::check()?;
        let start = generator.below(spread as u32) as usize;
        let content = &text[start..][..generator.below(2 * size + 1) as usize];
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(1_515_000_000);
        let folder = index / FILES_IN_A_FOLDER;
        let name = format!("{}/{folder}/{index}.txt", folder / FILES_IN_A_FOLDER);
        archive.append_data(&mut header, name, content)?;
    }
    Ok(archive.into_inner()?.finish()?.flush()?)
}

impl App for Unpack {
    /// One untimed run brings the archive and the programs into the page cache.
    fn prepare(&mut self, process: &ProcessConfig) -> Result<()> {
        if !std::mem::replace(&mut self.warm, true) {
            self.trial(process)?;
        }
        Ok(())
    }

    fn trial(&mut self, process: &ProcessConfig) -> Result<Measured> {
        let command = self.command(process, 0)?;
        let measured = metrics::of_program(|| process.launcher.run(command, self.timeout, None))?;
        self.finish(process, 0, measured)
    }

    /// Interleaves only if all the files stay in the page cache, since write-back would continue
    /// during the pauses.
    fn interleaved(&mut self, processes: &[ProcessConfig]) -> Result<Option<Vec<Measured>>> {
        let total = self.bytes.map(|bytes| bytes * processes.len() as u64);
        let Some(total) = total.filter(|&total| total < memory::usable() / 20) else {
            return Ok(None);
        };
        disk::need_room(self.scratch.path(), total)?;
        let slots = || processes.iter().enumerate();
        let program = |(slot, process): (usize, &ProcessConfig)| {
            let tar = Program::new(&process.launcher, self.command(process, slot)?, self.timeout);
            Ok(Program { is_steady: true, ..tar })
        };
        let ran =
            interleave(slots().map(program).collect::<Result<_>>()?, SHORT_SLICE, |_| Ok(()))?;
        let measured =
            |(slot, it)| self.finish(it, slot, metrics::of_finished(&ran[slot].finished));
        slots().map(measured).collect::<Result<_>>().map(Some)
    }
}

impl Unpack {
    fn target(&self, slot: usize) -> PathBuf {
        self.scratch.path().join(format!("unpacked-{slot}"))
    }

    fn command(&self, process: &ProcessConfig, slot: usize) -> Result<Command> {
        let target = self.target(slot);
        tree::remove(&target)?;
        fs::create_dir(&target)?;
        let mut command = process.launcher.command(&self.program);
        command.args(if self.zip { ["-q", "-o"] } else { ["--no-same-owner", "-xf"] });
        command.arg(&self.archive).current_dir(&target);
        command.env_remove("TAR_OPTIONS").envs(&process.launcher.env);
        Ok(command)
    }

    fn finish(
        &self,
        process: &ProcessConfig,
        slot: usize,
        mut measured: Measured,
    ) -> Result<Measured> {
        let target = self.target(slot);
        if let Some(files) = self.files {
            let found = tree::list(&target)?.iter().filter(|(_, meta)| meta.is_file()).count();
            ensure!(found as u64 == files, "{found} files were unpacked, and not {files}");
        }
        ensure!(fs::read_dir(&target)?.next().is_some(), "the archive holds no files");
        // Removed at once, so that writing it back does not fall into another workload's trial.
        tree::remove(&target)?;
        measured.facts.insert("file-system".into(), system::file_system(self.scratch.path()));
        measured.warnings.extend(support::unused_compiler(process, "unpack"));
        Ok(measured)
    }
}
