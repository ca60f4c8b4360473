//! `spectax run`.

mod command;

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Ending;
use super::output::{note, print};
use super::progress::Bar;
use super::report::Presentation;
use crate::base::error::{Interrupted, Taken, Usage, usage};
use crate::base::text::{counted, listed, shell_join};
use crate::base::{interrupt, reaper};
use crate::experiment;
use crate::plan::{
    self, ConfigDefinition, GuestOptions, MachineOptions, Plan, PlanOptions, WorkloadRequest,
};
use crate::record::{Recorder, Run};
use crate::report::pages::dry_run::Preview;
use crate::state::State;
use crate::target::{self, Target};
use crate::workload::Spec;

#[derive(clap::Args)]
#[command(after_help = crate::cli::help::RUN_SHORT)]
#[command(after_long_help = crate::cli::help::RUN)]
pub struct Args {
    /// Workloads, suites or a study from `spectax list` [default: quick]
    ///
    /// Parameters follow a colon, as in pipe-stream:size=4k.
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<String>,
    /// The configurations to compare, baseline first.
    ///
    /// `spectax list` shows their names, and + combines them, as in off+ssbd. `auto` derives them
    /// from the machine's active mitigations, to show what each one costs.
    ///
    /// By default, `default` is compared with each per-process setting that the machine offers. To
    /// record a result for a later `spectax compare`, give only `default`.
    #[arg(long, value_name = "A,B,...", value_delimiter = ',')]
    #[arg(help_heading = "What to compare")]
    configs: Vec<String>,
    /// Define a configuration, as in fast:boot=pti=off.
    ///
    /// Repeat this option with the same name to add settings. The keys include `boot` for kernel
    /// parameters, `kernel`, `env` for an environment variable and `wrap` for a command prefix.
    #[arg(long, value_name = "NAME:KEY=VALUE")]
    #[arg(help_heading = "What to compare")]
    config: Vec<String>,
    /// Read workloads, configurations and options from a TOML file
    #[arg(long, value_name = "FILE")]
    #[arg(help_heading = "What to compare")]
    plan: Option<PathBuf>,
    /// Set a parameter in every workload that has it, or replace {KEY} in your command. A list such
    /// as A,B or a range such as 1..8 measures each value
    #[arg(long, value_name = "KEY=VALUE")]
    #[arg(hide_short_help = true, help_heading = "What to compare")]
    set: Vec<String>,
    #[command(flatten)]
    options: PlanOptions,
    /// Repeat the whole run N times, for `spectax compare`.
    ///
    /// -o then names a folder, to which one result file is added for each run.
    #[arg(long, value_name = "N", requires = "output", value_parser = clap::value_parser!(u16).range(1..))]
    runs: Option<u16>,
    /// The result file, which `spectax report` can read later.
    ///
    /// The default is a new file under $XDG_STATE_HOME/spectax. Give - to print the file in place
    /// of the report.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Continue the interrupted run in this result file.
    ///
    /// The run keeps its own plan, and continues in the folder where it was started.
    #[arg(long, value_name = "FILE", conflicts_with = "output")]
    resume: Option<PathBuf>,
    /// Show the schedule and its expected length, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask before changing or rebooting a real machine
    #[arg(long)]
    #[arg(hide_short_help = true, help_heading = "Real machines")]
    yes: bool,
    #[command(flatten)]
    command: command::CommandArgs,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    guest: GuestOptions,
    #[command(flatten)]
    machine: MachineOptions,
}

pub fn run(args: Args) -> Result<Ending> {
    interrupt::install()?;
    if args.dry_run {
        return preview(&args);
    }
    if let Some(warning) = target::host::unfinished().filter(|_| args.resume.is_none()) {
        note(&format!("spectax: {warning}"));
    }
    let runs = match (&args.resume, args.runs.zip(args.output.as_deref())) {
        (Some(path), _) => vec![measure(resume(path, &args)?, &args)?],
        (None, Some((count, folder))) => repeat(count, folder, &args)?,
        (None, None) => vec![measure(start(&args)?, &args)?],
    };
    args.command.warn_of_unread_input();
    let has_failed = runs.iter().any(has_failed);
    let ending = args.presentation.present(runs)?;
    Ok(if has_failed { Ending::Failed } else { ending })
}

fn has_failed(run: &Run) -> bool {
    experiment::has_failed(run) || run.trials.is_empty()
}

/// Adds `count` runs to `folder`, each with its own random order of trials. It stops after a run
/// that fails.
fn repeat(count: u16, folder: &Path, args: &Args) -> Result<Vec<Run>> {
    if folder.extension().is_some_and(|ending| ending == "jsonl") {
        return Err(usage("with --runs, -o names a folder, such as `before`"));
    }
    let (mut plan, mut runs) = (plan(args)?, Vec::new());
    while runs.len() < count.into() && !runs.last().is_some_and(has_failed) {
        let target = target::open(&plan)?;
        if target.restarts_controller() {
            return Err(usage("a reboot would end --runs: start each run by itself, or use ssh"));
        }
        std::fs::create_dir_all(folder).map_err(|error| {
            usage(format!("cannot make the folder {}: {error}", folder.display()))
        })?;
        let mut files = (1_u32..).map(|number| folder.join(format!("{number}.jsonl")));
        let file = files.find(|file| !file.exists()).unwrap_or_default();
        note(&format!("run {} of {count}: {}", runs.len() + 1, file.display()));
        runs.push(measure((create(Some(&file), &plan, args)?, target), args)?);
        plan.seed = plan.seed.wrapping_add(1);
    }
    Ok(runs)
}

fn create(path: Option<&Path>, plan: &Plan, args: &Args) -> Result<Recorder> {
    Recorder::create(path, plan, args.command.with_input(super::arguments()))
}

fn measure((mut recorder, mut target): (Recorder, Box<dyn Target>), args: &Args) -> Result<Run> {
    reaper::start()?;
    recorder.make_latest();
    crate::report::redact::keep_out_of_messages(recorder.run().plan.as_ref())?;
    let outcome = experiment::run(&mut recorder, target.as_mut(), args.yes, &mut Bar::new());
    let (path, trials) =
        (recorder.path().to_string_lossy().into_owned(), recorder.run().trials.len());
    if let Err(error) = outcome {
        // A file with no trials is discarded, unless a real machine may need it to be restored.
        let in_guest = recorder.run().plan.as_ref().is_some_and(|plan| plan.on.place.is_guest);
        let false_start =
            error.is::<Usage>() || error.is::<Taken>() || (in_guest && !error.is::<Interrupted>());
        if !(path == "-" || false_start && recorder.discard_if_new()) {
            let carry_on = shell_join(["spectax", "run", "--resume", &path]);
            note(&format!(
                "{} kept in {path}. To carry on:\n  {carry_on}",
                counted(trials, "trial")
            ));
        }
        return Err(error);
    }
    Ok(recorder.into_run())
}

fn start(args: &Args) -> Result<(Recorder, Box<dyn Target>)> {
    let report_endings = ["html", "md", "csv"].map(std::ffi::OsStr::new);
    if let Some(path) = args
        .output
        .as_ref()
        .filter(|path| path.extension().is_some_and(|ending| report_endings.contains(&ending)))
    {
        let path = shell_join([path.to_string_lossy()]);
        return Err(usage(format!(
            "here -o names the result file, such as run.jsonl; afterwards, `spectax report -o {path}` writes the report"
        )));
    }
    let plan = plan(args)?;
    let place = plan.on.place;
    let reboots_here = place.boots == plan::Boots::Always && !place.is_guest;
    if reboots_here && args.output.as_deref() == Some("-".as_ref()) {
        return Err(usage(
            "a run that reboots this machine carries on from its file: give -o a name",
        ));
    }
    let target = target::open(&plan)?;
    Ok((create(args.output.as_deref(), &plan, args)?, target))
}

fn resume(path: &Path, args: &Args) -> Result<(Recorder, Box<dyn Target>)> {
    let mut recorder = Recorder::open(path)?;
    let plan = recorder.run().plan.clone().unwrap_or_default();
    // Repeating the first command with --resume added is fine. Asking for something else is not.
    let asked = options(args)?;
    if !asked.is_auto() && !plan.agrees_with(&asked, &State::observe())? {
        return Err(usage(format!(
            "{} was started with other options than these: give --resume alone to continue it",
            path.display()
        )));
    }
    for ignored in plan.ignored_options(&asked) {
        note(&format!("warning: a resumed run keeps its own plan, and ignores {ignored}"));
    }
    if !recorder.run().complete {
        return_to_folder(&mut recorder, &plan)?;
    }
    let target = target::open(&plan)?;
    recorder.resume()?;
    Ok((recorder, target))
}

/// Changes to the folder in which the run was started. From any other, `./program` would be another
/// program, whose trials would be merged with the first one's.
fn return_to_folder(recorder: &mut Recorder, plan: &Plan) -> Result<()> {
    let file = shell_join([recorder.path().to_string_lossy()]);
    let Some(folder) = recorder.run().resumes_in.clone() else {
        return Err(usage(format!(
            "{file} was started by another release of spectax, whose trials may not match this \
             one's. Resume it with that release, or start a new run. `spectax report {file}` still \
             reads it, and `spectax restore` undoes any change that it left on a machine"
        )));
    };
    if std::env::current_dir().is_ok_and(|here| here == Path::new(&folder)) {
        return Ok(());
    }
    recorder.make_path_absolute()?;
    match std::env::set_current_dir(&folder) {
        Ok(()) => note(&format!("Carrying on in {folder}, where the run was started.")),
        // Microbenchmarks use no file of the user's.
        Err(_) if plan.workloads.iter().all(Spec::is_probe) && !plan.configs_need_files() => {}
        Err(error) => {
            return Err(usage(format!(
                "{file} was started in {folder}, which cannot be entered ({error}). Its commands \
                 could mean something else in another folder: put that one back, or start a new run"
            )));
        }
    }
    Ok(())
}

fn preview(args: &Args) -> Result<Ending> {
    let plan = match &args.resume {
        Some(path) => crate::record::read(path)?.plan.unwrap_or_default(),
        None => plan(args)?,
    };
    let guests = plan.on.place.is_guest.then(|| target::vm::doctor::checks(&plan.guest, false));
    let plan = crate::report::redact::masked_plan(plan)?;
    let preview =
        Preview::new(&plan, plan::schedule::forecast(&plan, target::session_overhead(&plan)));
    // The other formats describe results, so a dry run of a command that asks for one shows text.
    let format = Some(args.presentation.format()).filter(|format| format.has_notes());
    print(&format.unwrap_or_default().render(&preview, args.presentation.all)?)?;
    let guests = guests.unwrap_or_default();
    let names = Vec::from_iter(target::check::blocking(&guests).into_iter().map(|it| &it.name));
    if !names.is_empty() {
        note(&format!(
            "Warning: Guests cannot run on this machine yet. `spectax doctor` shows how to fix {}.",
            listed(&names, 4)
        ));
    }
    Ok(Ending::Done)
}

/// Makes the plan. Its defaults and `auto` depend on the state of the machine that will be
/// measured.
fn plan(args: &Args) -> Result<Plan> {
    let options = options(args)?;
    let plan = options.resolve(&State::observe())?;
    let place = plan.on.place;
    let elsewhere = if options.is_auto() {
        place.is_guest || place.is_remote
    } else {
        place.is_remote && !args.dry_run
    };
    if elsewhere { options.resolve(&target::open(&plan)?.observe()?) } else { Ok(plan) }
}

fn options(args: &Args) -> Result<PlanOptions> {
    let mut flags = PlanOptions {
        workloads: args
            .workloads
            .iter()
            .map(|text| WorkloadRequest::parse(text))
            .collect::<Result<_>>()?,
        overrides: args.set.iter().map(|text| plan::parse_override(text)).collect::<Result<_>>()?,
        names: args
            .configs
            .iter()
            .map(|name| name.trim().to_owned())
            .filter(|name| !name.is_empty())
            .collect(),
        definitions: args
            .config
            .iter()
            .map(|text| ConfigDefinition::parse(text))
            .collect::<Result<_>>()?,
        guest: args.guest.clone(),
        machine: args.machine.clone(),
        baselines: args.presentation.baselines.clone(),
        is_gated: args.presentation.has_gate(),
        directions: args.presentation.directions.clone(),
        ..args.options.clone()
    };
    let file = match (plan::study_plan::take_from(&mut flags)?, &args.plan) {
        (Some(_), Some(_)) => return Err(usage("a study has its own plan: leave out --plan")),
        (None, Some(path)) => Some(plan::file::read(path)?),
        (study, None) => study,
    };
    args.command.add_to(&mut flags, file.is_some())?;
    Ok(flags.or(file.unwrap_or_default()))
}
