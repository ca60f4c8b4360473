//! `spectax estimate`, which is also what `spectax` alone does.

mod machines;

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::watching::Watching;
use super::{Ending, exporter, output};
use crate::base::error::usage;
use crate::base::{interrupt, units};
use crate::estimate::calibrate::Timings;
use crate::estimate::{
    Answer, CostFile, Question, Request, SavedProfile, SymbolShares, Work, exposure, next,
};
use crate::report::Format;
use crate::report::redact::Redactor;
use crate::state::State;
use crate::target::route::Route;
use crate::{plan, record};
use machines::{Machines, WhatIfArgs};

/// How long an exporter keeps its timings of the kernel. Taking them again after every watch would
/// use 5% of a core.
const LIFE_OF_TIMINGS: Duration = Duration::from_secs(15 * 60);

#[derive(clap::Args, Default)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("subject"))]
#[command(after_help = super::help::SEE_MORE, after_long_help = super::help::ESTIMATE)]
pub struct Args {
    #[command(flatten)]
    watching: Watching,
    /// Use a saved profile instead of watching a workload.
    ///
    /// A profile is the record of a workload's activity that -o saves. The text of `perf report`
    /// and folded stacks are also read, but they give only a lower bound on the cost.
    #[arg(long, value_name = "FILE", group = "subject", conflicts_with_all = ["duration", "exact"])]
    #[arg(help_heading = "What to watch")]
    profile: Option<PathBuf>,
    #[command(flatten)]
    what_if: WhatIfArgs,
    /// Take the costs of operations from a result file of `spectax run`, in which microbenchmarks
    /// ran with and without mitigations
    #[arg(long, value_name = "FILE", help_heading = "What if")]
    #[arg(hide_short_help = true)]
    costs: Option<PathBuf>,
    /// Use the file of --costs even if it is from another CPU or from an emulated guest
    #[arg(long, requires = "costs", help_heading = "What if")]
    #[arg(hide_short_help = true)]
    force: bool,
    /// Also save the workload's profile, or the estimate.
    ///
    /// The estimate is saved if FILE ends in .html, .md, .prom or .folded (stacks for a flame
    /// graph). Any other name saves the profile, for --profile and `spectax compare`.
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
    /// The format to print the estimate in
    #[arg(long, default_value = "text", ignore_case = true, help_heading = "Output")]
    #[arg(value_parser = Format::parser::<Answer>())]
    format: Format,
    /// Also show every option, the counts, and how each figure was calculated
    #[arg(long, help_heading = "Output")]
    all: bool,
    /// Hide host names, user names, paths and pods, so that the estimate can be shared
    #[arg(long, help_heading = "Output")]
    #[arg(hide_short_help = true)]
    redact: bool,
    /// With --system: keep watching, and serve the estimates to Prometheus on an address such as
    /// 127.0.0.1:9753
    #[arg(long, value_name = "ADDRESS", help_heading = "Output")]
    #[arg(conflicts_with_all = ["output", "format", "redact", "what-if"])]
    #[arg(hide_short_help = true)]
    listen: Option<SocketAddr>,
}

pub fn run(args: Args) -> Result<Ending> {
    // Every file and name is checked first, so that no watch is made in vain.
    let (here, mut machines) = (State::observe(), args.what_if.machines()?);
    let mut redactor = Redactor::of([], args.redact)?;
    machines.redact(&mut redactor);
    let WhatIfArgs { configs, config, empty_call, .. } = &args.what_if;
    let what_if = |state: &State, runs_guests| plan::what_if(configs, config, state, runs_guests);
    let question = Question {
        machines: &machines.named,
        empty_call: *empty_call,
        by: args.watching.by,
        what_if: Some(&what_if),
        ..Question::about(&here)
    };
    what_if(question.state(), false)?;
    let read = |path: &PathBuf| CostFile::new(&record::read(path)?, question.state(), args.force);
    let (file, request) = (args.costs.as_ref().map(read).transpose()?, args.request()?);
    if let Some(address) = args.listen {
        return args.export(address, file.as_ref()).map(|()| Ending::Done);
    }
    args.check_output(request.is_some() || args.profile.is_some())?;
    interrupt::install()?;

    let mut work = match (request, &args.profile) {
        (Some(request), _) => {
            announce(&request);
            Work::watch(request, &here, args.output.is_some(), Timings::take)?
        }
        (None, Some(path)) => match SavedProfile::read(path)? {
            SavedProfile::Own(profile) => Work::saved(*profile),
            SavedProfile::Sampled(shares) => return args.show_sampled(&shares, &machines),
        },
        (None, None) => Work::examples(&here)?,
    };
    // The redactor learns this machine's name from its state.
    redactor.state(&mut here.clone());
    if let Work::One { profile, .. } = &mut work {
        redactor.profile(profile);
    }
    let mut answer = Question { file: file.as_ref(), ..question }.answer(&work)?;
    answer.setting().warnings.extend(machines.notes.iter().cloned());
    redactor.estimate(&mut answer);
    if machines.named.is_empty() {
        args.suggest_measuring(&mut answer, &work, &here);
    }
    args.deliver(answer, &work)?;
    Ok(if matches!(work, Work::One { failed: true, .. }) { Ending::Failed } else { Ending::Done })
}

fn announce(request: &Request) {
    if let Some(limit) = request.limit.filter(|_| std::io::stderr().is_terminal()) {
        let (name, length) = (&request.name, units::rough_duration(limit.as_secs_f64()));
        output::note(&format!("Watching {name} for {length}; Ctrl-C ends it sooner."));
    }
}

/// The format that the name of a file for `-o` asks for. Any other name is for a profile.
fn format_of(path: &Path) -> Option<Format> {
    use Format::{Folded, Html, Markdown, Prometheus};
    Format::of_file(path).filter(|it| matches!(it, Html | Markdown | Prometheus | Folded))
}

impl Args {
    fn request(&self) -> Result<Option<Request>> {
        let repeated = self.listen.is_some();
        if repeated && !self.watching.system {
            return Err(usage("--listen serves estimates of the whole machine: add --system"));
        }
        Ok(self.watching.request()?.map(|request| Request { repeated, ..request }))
    }

    fn check_output(&self, has_workload: bool) -> Result<()> {
        let Some(path) = &self.output else { return Ok(()) };
        if !has_workload && format_of(path).is_none() {
            return Err(usage(
                "there is no workload whose profile -o could save: name one, or end the file's \
                 name in .html or .md",
            ));
        }
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        if !folder.is_dir() || path.is_dir() || path == "-" {
            return Err(usage(format!(
                "cannot write {}: -o takes a file in a folder that exists",
                path.display()
            )));
        }
        let inputs = self.costs.iter().chain(&self.what_if.from).chain(&self.profile);
        output::refuse_unless_estimate(path, &Vec::from_iter(inputs.cloned()))
    }

    /// Adds the `spectax run` commands that measure the same work, or else the costs of its
    /// operations.
    fn suggest_measuring(&self, answer: &mut Answer, work: &Work, here: &State) {
        let run = |words: &[&str]| next::measuring(here, &Route::here(), words);
        answer.setting().next = Some(match work {
            Work::Examples { .. } => run(&[]),
            Work::One { profile, .. } if profile.activity.counts.runs_guests() => {
                next::measuring_exits(&Route::for_host())
            }
            // A command's arguments can hold secrets, and an estimate gets sent to others.
            Work::One { profile, .. } if profile.is_of_command() => run(&["--", "COMMAND"]),
            Work::One { .. } => next::measuring_costs(here, &Route::here()),
        });
        if let Answer::Workload(estimation) = answer {
            estimation.next_for_user_code = exposure::measuring(here);
        }
    }

    /// Saves before it prints, so that a format that cannot be printed loses no profile.
    fn deliver(&self, mut answer: Answer, work: &Work) -> Result<()> {
        let saved = match (self.output.as_deref().map(|path| (path, format_of(path))), work) {
            (Some((path, Some(format))), _) => {
                format.render(&answer, self.all).and_then(|text| output::save_estimate(path, &text))
            }
            (Some((path, None)), Work::One { profile, .. }) => {
                output::save(path, &crate::report::json(profile)?)
            }
            _ => Ok(()),
        };
        output::print(&self.format.render(&answer, self.all)?)?;
        let warnings = answer.setting().warnings.iter().filter(|_| !self.format.has_notes());
        warnings.for_each(|text| output::note(&format!("Note: {text}")));
        saved
    }

    /// Prints the share of the mitigations' functions in another profiler's output.
    fn show_sampled(&self, shares: &SymbolShares, machines: &Machines) -> Result<Ending> {
        let has_configs = !self.what_if.configs.is_empty() || !self.what_if.config.is_empty();
        if has_configs || !machines.named.is_empty() || self.costs.is_some() {
            return Err(usage(
                "this profile does not count system calls, so it cannot be priced for another \
                 machine or configuration: use `spectax estimate --pid PID`",
            ));
        }
        if let Some(path) = &self.output {
            let unfit = || usage("-o can save this result only as a page, ending in .html or .md");
            let format = format_of(path).ok_or_else(unfit)?;
            output::save_estimate(path, &format.render(shares, self.all)?)?;
        }
        output::print(&self.format.render(shares, self.all)?).map(|()| Ending::Done)
    }

    fn export(&self, address: SocketAddr, file: Option<&CostFile>) -> Result<()> {
        let (mut said, mut kept) = (BTreeSet::new(), None::<(Instant, Vec<&str>, Timings)>);
        exporter::serve(address, || {
            // A mitigation can be switched between two watches.
            let here = State::observe();
            let active = here.active();
            kept.take_if(|(at, then, _)| at.elapsed() > LIFE_OF_TIMINGS || *then != active);
            let timings = || match &kept {
                Some((.., timings)) => Ok(timings.clone()),
                None => Ok(kept.insert((Instant::now(), active, Timings::take()?)).2.clone()),
            };
            let request = self.request()?.context("there is nothing to watch")?;
            let work = Work::watch(request, &here, false, timings)?;
            let mut answer = Question { file, ..Question::about(&here) }.answer(&work)?;
            Redactor::of([], false)?.estimate(&mut answer);
            for text in &answer.setting().warnings {
                // Each warning is printed only once, even if the figures in it change.
                if said.insert(text.replace(char::is_numeric, "")) {
                    output::note(&format!("Note: {text}"));
                }
            }
            Ok(answer)
        })
    }
}
