//! `spectax estimate`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::Ending;
use super::output::{self, Plain};
use crate::activity::{Subject, watch};
use crate::analysis::estimate::{CostFile, Spot, estimate, probes_for, uncovered};
use crate::base::error::Interrupted;
use crate::base::text::shell_join;
use crate::base::{interrupt, units};
use crate::state::State;
use crate::{experiment, record, report};

const USUAL_DURATION: Duration = Duration::from_secs(10);
/// For each probe that is timed on the spot.
const PROBE_BUDGET: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("subject").required(true))]
pub struct Args {
    /// Watch this running process and its descendants
    #[arg(long, value_name = "PID", group = "subject")]
    pid: Option<u32>,
    /// Watch the whole machine
    #[arg(long, group = "subject")]
    system: bool,
    /// How long to watch; a command is ended then [default: 10s, or until the command ends]
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    duration: Option<Duration>,
    /// Count every system call of a busy process or machine, though that slows it down
    #[arg(long)]
    exact: bool,
    /// Take costs from a result file with probes that ran with and without mitigations
    #[arg(long, value_name = "FILE")]
    costs: Option<PathBuf>,
    /// Use a cost file that is from another CPU, or emulated
    #[arg(long, requires = "costs")]
    force: bool,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: Plain,
    /// Run this command once and watch it; its output goes to standard error
    #[arg(last = true, value_name = "COMMAND", group = "subject")]
    command: Vec<String>,
}

pub fn run(args: Args) -> Result<Ending> {
    let mut state = State::observe();
    let read = |path: &PathBuf| CostFile::new(&record::read(path)?, &state, args.force);
    let file = args.costs.as_ref().map(read).transpose()?;
    let usual = args.duration.or(Some(USUAL_DURATION));
    let (name, subject, limit) = match args.pid {
        Some(pid) => (format!("process {pid}"), Subject::Process(pid), usual),
        None if args.system => ("this machine".to_owned(), Subject::Machine, usual),
        None => {
            let name = format!("`{}`", shell_join(args.command.first()));
            (name, Subject::Command(args.command), args.duration)
        }
    };
    interrupt::install()?;
    if let Some(limit) = limit.filter(|_| std::io::IsTerminal::is_terminal(&std::io::stderr())) {
        let length = units::rough_duration(limit.as_secs_f64());
        output::note(&format!("Watching {name} for {length}; Ctrl-C ends it sooner."));
    }
    let mut watched = watch(&subject, limit, args.exact)?;
    if let Some(status) = watched.failure {
        watched
            .notes
            .insert(0, format!("{name} failed with {status}: the figures are of that run."));
    }
    state.thread = watched.thread;

    // Afterwards, so that the probes are neither counted nor in the subject's way.
    let spot = match measure(&probes_for(&uncovered(&state, file.as_ref()))) {
        Err(error) if !error.is::<Interrupted>() => {
            watched.notes.push(format!("Costs could not be measured here: {error:#}."));
            Spot::default()
        }
        spot => spot?,
    };
    let mut estimation = estimate(name, watched.activity, &state, file.as_ref(), &spot);
    estimation.warnings.splice(0..0, watched.notes);
    match args.format {
        Plain::Text => output::print(&report::estimate::text(&estimation))?,
        Plain::Json => output::print_json(&estimation)?,
    }
    Ok(if watched.failure.is_some() { Ending::Failed } else { Ending::Done })
}

fn measure(probes: &[&str]) -> Result<Spot> {
    if probes.is_empty() {
        return Ok(Spot::default());
    }
    experiment::measure_quietly(probes, PROBE_BUDGET * probes.len() as u32).map(Spot)
}
