//! Appends to a result file, and keeps the run that it describes.

use std::fs::{self, File, OpenOptions};
use std::io::{BufReader, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow};

use super::Run;
use super::latest::{latest, set_latest};
use super::line::{FORMAT, Header, Line, VERSION};
use crate::base::error::usage;
use crate::base::{dirs, interrupt};
use crate::plan::Plan;

/// The shortest time between two syncs. Every line is written at once, which is enough to survive
/// `kill -9`. A sync takes longer than the shortest trials and would disturb the next one, so such
/// trials share a sync.
const SYNC_EVERY: Duration = Duration::from_millis(250);

pub struct Recorder {
    file: File,
    path: PathBuf,
    /// True if this process created the file.
    is_new: bool,
    /// The run that was the latest before this one.
    previous: Option<PathBuf>,
    synced: Instant,
    run: Run,
}

/// Takes over standard output for the result file. Anything printed afterwards, such as the report,
/// is discarded, because it would corrupt the file.
fn take_standard_output() -> std::io::Result<File> {
    let own = std::io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(File::create("/dev/null")?)?;
    Ok(own.into())
}

impl Recorder {
    /// Starts a new file, by default in the state folder. It never overwrites one. `-` is standard output.
    pub fn create(path: Option<&Path>, plan: &Plan, command: Vec<String>) -> Result<Self> {
        let started = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let path = match path {
            Some(path) => path.to_owned(),
            None => {
                let folder = dirs::state()?;
                fs::create_dir_all(&folder).map_err(|error| {
                    usage(format!("cannot make {}: {error}; name a file with -o", folder.display()))
                })?;
                folder.join(format!(
                    "{}-{}.jsonl",
                    started.replace([':', '-'], ""),
                    std::process::id()
                ))
            }
        };
        let is_device =
            path == *"-" || fs::metadata(&path).is_ok_and(|meta| meta.file_type().is_char_device());
        let file = match path == *"-" {
            true => take_standard_output(),
            // The plan may hold the values of `env`, so the file is private.
            false => OpenOptions::new().append(true).create_new(!is_device).mode(0o600).open(&path),
        };
        let file = file.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => usage(format!(
                "{} exists, and results are never overwritten: choose another name, or continue that run with --resume",
                path.display()
            )),
            _ => usage(format!("cannot create {}: {error}", path.display())),
        })?;
        let (format, spectax) = (FORMAT.to_owned(), env!("CARGO_PKG_VERSION").to_owned());
        let plan = plan.clone().into();
        let directory = std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned();
        let directory = Some(directory);
        let header =
            Header { format, version: VERSION, spectax, started, command, directory, plan };
        let line = serde_json::to_vec(&header)?;
        let run = header.into_run(path.display().to_string());
        let mut recorder =
            Self { file, path, is_new: !is_device, previous: None, synced: Instant::now(), run };
        if let Err(error) = recorder.write(line).and_then(|()| recorder.sync()) {
            // Without its header the file is of no use, and its name would stay taken.
            recorder.discard_if_new();
            return Err(error);
        }
        if !is_device {
            recorder.claim()?;
        }
        Ok(recorder)
    }

    /// Locks and reads a result file so that its run can be resumed. The file is not changed yet.
    pub fn open(path: &Path) -> Result<Self> {
        let file = OpenOptions::new().read(true).append(true).open(path);
        let file =
            file.map_err(|error| usage(format!("cannot resume {}: {error}", path.display())))?;
        let mut recorder = Self {
            file,
            path: path.to_owned(),
            is_new: false,
            previous: None,
            synced: Instant::now(),
            run: Run::default(),
        };
        recorder.lock()?;
        recorder.run =
            super::read::read_from(BufReader::new(&recorder.file), &path.display().to_string())?;
        Ok(recorder)
    }

    /// Resumes the run that [`Self::open`] read.
    pub fn resume(&mut self) -> Result<()> {
        self.claim()?;
        if self.run.complete {
            return Ok(());
        }
        self.run.warnings.clear();
        self.end_torn_line()?;
        self.append(Line::Resume { retry: self.run.gave_up })
    }

    fn end_torn_line(&mut self) -> Result<()> {
        use std::os::unix::fs::FileExt;
        let mut last = [0];
        self.file.read_exact_at(&mut last, self.file.metadata()?.len().saturating_sub(1))?;
        if last == *b"\n" { Ok(()) } else { self.write(Vec::new()) }
    }

    fn lock(&self) -> Result<()> {
        // Some network file systems have no locks.
        let is_ours = || !matches!(self.file.try_lock(), Err(fs::TryLockError::WouldBlock));
        // A child of the last writer holds its lock until it has started its program.
        match interrupt::wait_until(Duration::from_secs(1), Duration::from_millis(20), is_ours)? {
            true => Ok(()),
            false => Err(usage(format!("another spectax is writing {}", self.path.display()))),
        }
    }

    /// Keeps other runs out, and makes the file's name survive a power cut.
    fn claim(&mut self) -> Result<()> {
        self.lock()?;
        let path = std::path::absolute(&self.path)?;
        let _ = path.parent().map(|folder| File::open(folder).and_then(|folder| folder.sync_all()));
        Ok(())
    }

    /// Makes this the run that `spectax report` reads by default, unless it goes to a device.
    pub fn make_latest(&mut self) {
        if let Some(path) = std::path::absolute(&self.path).ok().filter(|path| path.is_file()) {
            self.previous = set_latest(Some(&path));
        }
    }

    pub fn append(&mut self, line: Line) -> Result<()> {
        self.write(serde_json::to_vec(&line)?)?;
        self.run.apply(line).map_err(|cause| anyhow!(cause))?;
        if self.synced.elapsed() >= SYNC_EVERY { self.sync() } else { Ok(()) }
    }

    fn write(&mut self, mut line: Vec<u8>) -> Result<()> {
        line.push(b'\n');
        self.file.write_all(&line).with_context(|| self.cannot_write())
    }

    pub fn sync(&mut self) -> Result<()> {
        let synced = self.file.sync_data();
        self.synced = Instant::now();
        match synced {
            // A device has nothing to sync.
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
            synced => synced.with_context(|| self.cannot_write()),
        }
    }

    fn cannot_write(&self) -> String {
        format!("cannot write {} (is the disk full?)", self.path.display())
    }

    /// Removes a file that this process made and that holds no trial, so that its name is free again.
    pub fn discard_if_new(&self) -> bool {
        let gone = self.is_new && self.run.trials.is_empty() && fs::remove_file(&self.path).is_ok();
        if gone && latest().is_err() {
            set_latest(self.previous.as_deref());
        }
        gone
    }

    /// Lets the file be found after the working folder has changed.
    pub fn make_path_absolute(&mut self) -> Result<()> {
        self.path = std::path::absolute(&self.path)?;
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    /// Brings each metric of the run in memory to one unit. The file keeps what was printed.
    pub fn unify_units(&mut self) {
        super::units::unify(std::slice::from_mut(&mut self.run));
    }

    pub fn into_run(mut self) -> Run {
        self.unify_units();
        self.run
    }
}
