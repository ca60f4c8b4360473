//! `spectax status`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::report::files;
use super::{Ending, output};
use crate::base::error::usage;
use crate::base::input::read_text;
use crate::estimate::next;
use crate::launch::{Launcher, ProcessSwitch, Switches};
use crate::report::Format;
use crate::report::pages::status::{Fleet, Status, SwitchLevel, SwitchOffer, Unreadable};
use crate::state::{self, State, process};
use crate::target::route::Route;

/// The size limit for a dump, which leaves room for a whole `/proc/cpuinfo` and a kernel log.
const LARGEST_DUMP: u64 = 16 << 20;

#[derive(clap::Args)]
#[command(after_long_help = super::help::STATUS)]
pub struct Args {
    /// Read other machines' states from saved output, such as that of `lscpu`, `inxi -Ca` or
    /// `dmesg`, or from a sosreport's folder. Give one for each machine, a folder of them, or - for
    /// standard input
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "pid")]
    from: Vec<PathBuf>,
    /// Show the mitigation settings of this process and its descendants, thread by thread
    #[arg(long, value_name = "PID")]
    pid: Option<u32>,
    /// The format to print the status in
    #[arg(long, default_value = "text", value_parser = Format::parser::<Status>())]
    format: Format,
}

pub fn run(args: Args) -> Result<Ending> {
    let status = match &args.from[..] {
        [] => observe(args.pid)?,
        [path] if !path.is_dir() || is_one_machine(path) => {
            let (state, notes) =
                read_with_notes(path).with_context(|| path.display().to_string())?;
            of_dump(state, notes)
        }
        paths => return fleet(&dumps(paths)?, args.format),
    };
    output::print(&args.format.render(&status, true)?)?;
    Ok(Ending::Done)
}

/// Reads one machine's dump, which is a file or a folder. Also returns notes on what it leaves out.
pub(super) fn read_with_notes(path: &Path) -> Result<(State, Vec<String>)> {
    match state::text_of_folder(path) {
        Some(text) => state::read_dump(&text),
        None => state::read_dump(&read_text(path, LARGEST_DUMP)?),
    }
}

fn is_one_machine(path: &Path) -> bool {
    state::text_of_folder(path).is_some()
}

/// One path for each machine. A folder that is not itself a machine's dump stands for those in it.
pub(super) fn dumps(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let (mut folders, mut others) = (BTreeSet::new(), Vec::new());
    for path in paths {
        if is_one_machine(path) {
            folders.insert(path.clone());
            continue;
        }
        let entries = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let (machines, rest): (Vec<_>, Vec<_>) = entries.partition(|entry| is_one_machine(entry));
        if machines.is_empty() || rest.iter().any(|entry| entry.is_file()) {
            others.push(path.clone());
        }
        folders.extend(machines);
    }
    Ok(files::listed(&others)?.into_iter().chain(folders).collect())
}

/// The name of each dump for a reader. `db1/lscpu.txt` and `db2/lscpu.txt` keep their folders.
pub(super) fn names_of_dumps(paths: &[PathBuf]) -> impl Iterator<Item = String> {
    let share_a_folder = paths.windows(2).all(|pair| pair[0].parent() == pair[1].parent());
    paths.iter().map(move |path| {
        path.file_name()
            .filter(|_| share_a_folder)
            .unwrap_or(path.as_os_str())
            .display()
            .to_string()
    })
}

fn of_dump(state: State, notes: Vec<String>) -> Status {
    let switches = inferred_switches(&state);
    let mut status = Status::new(state, switches, Vec::new());
    status.warnings.splice(0..0, notes);
    status
}

/// Prints the status of several machines. A file that cannot be read is reported, and does not stop
/// the others.
fn fleet(paths: &[PathBuf], format: Format) -> Result<Ending> {
    let mut fleet = Fleet::default();
    for (path, file) in paths.iter().zip(names_of_dumps(paths)) {
        match read_with_notes(path) {
            Ok((state, notes)) => fleet.add(file, state, |state| of_dump(state, notes)),
            Err(error) => fleet.unreadable.push(Unreadable { file, reason: format!("{error:#}") }),
        }
    }
    if let ([], [Unreadable { file, reason }, ..]) = (&fleet.groups[..], &fleet.unreadable[..]) {
        return Err(usage(format!("none of the files can be read. {file}: {reason}")));
    }
    output::print(&format.render(&fleet.compared(), true)?)?;
    Ok(Ending::Done)
}

fn observe(pid: Option<u32>) -> Result<Status> {
    let mut state = State::observe();
    let threads = pid.map(process::find_process).transpose()?.map(process::threads);
    let threads = threads.unwrap_or_default();
    if let Some(main) = threads.first() {
        state.thread = main.state.clone();
    }
    let tried = process_switches().map(|(mut switch, _, switches)| {
        let launcher = Launcher { switches, ..Launcher::default() };
        switch.refused = launcher.try_switches().err().map(|error| error.to_string());
        switch
    });
    let mut status = Status::new(state, tried.collect(), threads);
    status.next = Some(next::measuring(&status.state, &Route::here(), &[]));
    status.warnings.splice(0..0, crate::target::host::unfinished());
    Ok(status)
}

/// The process switches that a dump's machine offers. Its kernel cannot be asked, so they are
/// inferred from its active mechanisms.
fn inferred_switches(state: &State) -> Vec<SwitchOffer> {
    let shown = |ids: &[&str]| state.mechanisms().iter().any(|found| ids.contains(&found.id));
    process_switches().filter(|(_, ids, _)| shown(ids)).map(|(switch, ..)| switch).collect()
}

/// Each process switch, with the mechanisms that show that it is available and the setting that
/// turns it on.
fn process_switches() -> impl Iterator<Item = (SwitchOffer, &'static [&'static str], Switches)> {
    ProcessSwitch::of_this_system().map(|switch| {
        let (name, how) = (switch.key.to_owned(), switch.effect.to_owned());
        let shown = SwitchOffer { name, level: SwitchLevel::Process, how, refused: None };
        (shown, switch.offered_with, Switches::of(switch.key, true))
    })
}
