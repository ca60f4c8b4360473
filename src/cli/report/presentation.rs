//! How runs are judged and shown, for every verb that makes a report.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::analysis::{self, Gate, GateResult, History, Options, Report, Side};
use crate::base::error::{unknown_name, usage};
use crate::base::units::parse_percent;
use crate::cli::{Ending, output};
use crate::estimate::change::Change;
use crate::estimate::{Profile, SymbolShares};
use crate::record::Run;
use crate::report::document::Note;
use crate::report::pages::history::Timeline;
use crate::report::pages::results::Results;
use crate::report::redact::Redactor;
use crate::report::{Format, words};
use crate::state::system::host_name;
use crate::target::route::Route;
use crate::workload::{Better, Series};

const TWO_PROFILES: &str =
    "give exactly two profiles to compare, as in `before.profile after.profile`";

#[derive(clap::Args)]
#[command(next_help_heading = "Report")]
pub struct Presentation {
    /// The format of the report [default: text]
    #[arg(long, value_parser = Format::parser::<Results>(), ignore_case = true)]
    format: Option<Format>,
    /// The configuration that the others are compared with.
    ///
    /// The default is the first one. Repeat this option to compare with several.
    #[arg(long = "baseline", value_name = "NAME")]
    pub baselines: Vec<String>,
    /// Whether `higher` or `lower` is better, for one metric or for all whose direction is not
    /// known
    #[arg(long = "better", value_name = "[METRIC=]WAY", value_parser = parse_direction)]
    #[arg(hide_short_help = true)]
    pub directions: Vec<(Option<String>, Better)>,
    /// Changes smaller than this are reported as negligible
    #[arg(long, value_name = "PERCENT", default_value = "1%", value_parser = parse_percent)]
    #[arg(hide_short_help = true)]
    threshold: f64,
    /// Exit with status 3 if a workload is worse by more than this.
    ///
    /// This is a gate for CI. It fails when a change from the baseline is both above the limit and
    /// statistically significant. If the measurements are too noisy to tell, the result is
    /// inconclusive and the exit status is 0, unless you add --fail-on-inconclusive.
    ///
    /// On a busy machine, the gate judges both a command's wall time and its CPU time, and fails if
    /// either crosses the limit. Give --main to judge only one. A run with a gate takes at least five
    /// trials of each configuration, even if that exceeds --budget.
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,
    /// Also exit with status 3 if the result of --fail-above is inconclusive
    #[arg(long, requires = "fail_above")]
    #[arg(hide_short_help = true)]
    fail_on_inconclusive: bool,
    /// The main metric, which the report leads with and --fail-above judges [default: the first
    /// metric that you defined, or else the workload's own]
    #[arg(long, value_name = "NAME")]
    #[arg(hide_short_help = true)]
    main: Option<String>,
    /// Also show the rows with no change, and all details
    #[arg(long)]
    pub all: bool,
    /// Leave host names, user names, paths and environment values out of the report
    #[arg(long)]
    #[arg(hide_short_help = true)]
    pub(super) redact: bool,
}

/// Where a report goes, and in what format.
pub(super) struct Destination<'a> {
    format: Format,
    /// The file to write, or `None` for standard output.
    file: Option<&'a Path>,
}

impl Presentation {
    /// Prints the report on `runs`.
    pub fn present(&self, mut runs: Vec<Run>) -> Result<Ending> {
        let options = self.prepare(runs.iter_mut().collect(), Vec::new())?;
        self.deliver(analysis::report(&runs, &options)?, &self.destination(None, &[])?)
    }

    /// The direction that `--better` gives to all metrics that have none.
    pub(super) fn better(&self) -> Option<Better> {
        self.directions.iter().rfind(|(name, _)| name.is_none()).map(|(_, better)| *better)
    }

    /// Gives the metrics that `--better` names their direction, whatever the files say.
    fn direct(&self, runs: &mut [&mut Run]) -> Result<()> {
        let mut all: Vec<&mut Series> = Vec::new();
        for run in runs {
            all.extend(run.trials.iter_mut().flat_map(|trial| &mut trial.measured.metrics));
            all.extend(run.columns.iter_mut().map(|column| &mut column.series));
        }
        for (name, better) in &self.directions {
            let Some(name) = name else { continue };
            if !all.is_empty() && all.iter().all(|series| series.name != *name) {
                let known: BTreeSet<&str> = all.iter().map(|series| &*series.name).collect();
                return Err(unknown_name("metric", name, known));
            }
            all.iter_mut()
                .filter(|series| series.name == *name)
                .for_each(|series| series.better = Some(*better));
        }
        Ok(())
    }

    pub fn has_gate(&self) -> bool {
        self.fail_above.is_some()
    }

    pub fn format(&self) -> Format {
        self.format.unwrap_or_default()
    }

    /// Refuses a file whose format is unclear, or that holds measurements.
    pub(super) fn destination<'a>(
        &self,
        file: Option<&'a Path>,
        inputs: &[PathBuf],
    ) -> Result<Destination<'a>> {
        let Some(path) = file.filter(|path| *path != "-") else {
            return Ok(Destination { format: self.format(), file: None });
        };
        let name = path.display();
        output::refuse_to_overwrite(path, inputs)?;
        let format = self.format.or(Format::of_file(path)).ok_or_else(|| {
            let extensions = Format::extensions_of::<Results>();
            usage(format!("the name {name} does not say which format to write: add --format, or use {extensions}"))
        })?;
        Ok(Destination { format, file })
    }

    /// Prepares `runs` for the analysis, and returns its options. Every run passes through here, so
    /// this is where text that must not reach a report is hidden. `names` are the names of the
    /// sides of a `compare`.
    pub(super) fn prepare(
        &self,
        mut runs: Vec<&mut Run>,
        names: Vec<&mut String>,
    ) -> Result<Options> {
        self.direct(&mut runs)?;
        let (mut baselines, mut main) = (self.baselines.clone(), self.main.clone());
        let route = if let [run] = &runs[..] { route_for(run) } else { None };
        let mut redactor = Redactor::of(runs.iter().map(|run| &**run), self.redact)?;
        names.into_iter().for_each(|name| redactor.text(name));
        runs.into_iter().try_for_each(|run| redactor.run(run))?;
        baselines.iter_mut().chain(&mut main).for_each(|name| redactor.text(name));
        let Self { threshold, fail_above, .. } = *self;
        Ok(Options { baselines, better: self.better(), threshold, main, fail_above, route })
    }

    pub(super) fn compare(&self, mut sides: Vec<Side>) -> Result<Report> {
        let (names, runs): (Vec<_>, Vec<_>) =
            sides.iter_mut().map(|Side { name, runs }| (name, runs)).unzip();
        let options = self.prepare(runs.into_iter().flatten().collect(), names)?;
        analysis::compare(sides, &options)
    }

    pub(super) fn deliver(&self, report: Report, to: &Destination) -> Result<Ending> {
        let page = Results::from(report);
        let report = &page.report;
        let skipped = words::skips(&report.skipped).map(|text| Note::new("Skipped", text));
        let notes = words::notes(report).into_iter().chain(skipped);
        let ending =
            self.send(&to.format.render(&page, self.all)?, to, notes, report.gate.as_ref())?;
        // Even without a gate, failures that leave nothing to report are not a success.
        let has_failed = match report.method.across_runs {
            true => {
                report.comparisons.is_empty()
                    && (!report.failures.is_empty() || report.has_empty_run())
            }
            false => report.measurements.is_empty() && !report.failures.is_empty(),
        };
        Ok(if has_failed && ending == Ending::Done { Ending::Failed } else { ending })
    }

    pub(super) fn deliver_history(&self, history: History, to: &Destination) -> Result<Ending> {
        let page = Timeline::from(history);
        let History { warnings, gate, .. } = &page.history;
        self.send(
            &to.format.render(&page, self.all)?,
            to,
            words::warning_notes(warnings),
            gate.as_ref(),
        )
    }

    /// Prints what changed between two profiles of `spectax estimate`.
    pub(super) fn compare_profiles(
        &self,
        sides: Vec<(String, Vec<PathBuf>)>,
        to: &Destination,
    ) -> Result<Ending> {
        if self.has_gate() {
            return Err(usage(
                "profiles give estimates, which --fail-above does not judge: gate on `spectax run`",
            ));
        }
        let mut redactor = Redactor::of([], self.redact)?;
        let mut read = |(mut name, paths): (String, Vec<PathBuf>)| {
            let [path] = &paths[..] else { return Err(usage(TWO_PROFILES)) };
            let mut profile = Profile::read(path)?;
            redactor.profile(&mut profile);
            redactor.text(&mut name);
            Ok((name, profile))
        };
        let [before, after] = sides.try_into().map_err(|_| usage(TWO_PROFILES))?;
        let change = Change::between(&[read(before)?, read(after)?]);
        self.send(&to.format.render(&change, self.all)?, to, std::iter::empty(), None)
    }

    pub(super) fn deliver_profile(
        &self,
        shares: &SymbolShares,
        to: &Destination,
    ) -> Result<Ending> {
        if self.has_gate() {
            return Err(usage(
                "a profile gives only a lower bound, which --fail-above cannot judge",
            ));
        }
        self.send(&to.format.render(shares, self.all)?, to, std::iter::empty(), None)
    }

    /// Writes a finished report, and repeats on standard error what its reader might miss.
    fn send(
        &self,
        text: &str,
        to: &Destination,
        notes: impl Iterator<Item = Note>,
        gate: Option<&Gate>,
    ) -> Result<Ending> {
        match to.file {
            None => output::print(text)?,
            Some(path) => output::save(path, text)?,
        }
        let say = |Note { kind, text }| output::note(&format!("{kind}: {text}"));
        if !to.format.has_notes() || to.file.is_some() {
            notes.for_each(say);
        }
        let Some(gate) = gate else { return Ok(Ending::Done) };
        // On a terminal, the text report has just shown the gate's result.
        if to.file.is_some() || to.format != Format::Text || !std::io::stdout().is_terminal() {
            let banner = words::banner(gate);
            output::note(&banner.headline);
            banner.reasons.into_iter().for_each(say);
        }
        match gate.result {
            _ if !gate.crossed.is_empty() => Ok(Ending::Crossed),
            _ if gate.needs_direction() => Err(usage(
                "--fail-above does not guess which way is better: add --better higher or --better lower",
            )),
            GateResult::Failed => Ok(Ending::Failed),
            GateResult::Inconclusive if self.fail_on_inconclusive => Ok(Ending::Crossed),
            GateResult::Inconclusive | GateResult::Passed => Ok(Ending::Done),
        }
    }
}

/// The doctor's verdict on how to go on from a local run, if that run was made on this machine.
fn route_for(run: &Run) -> Option<Route> {
    let plan = run.plan.as_ref().filter(|plan| plan.on.is_local())?;
    let is_here = run.machines.first()?.state.as_ref()?.hostname == host_name();
    is_here.then(|| if analysis::is_about_host(plan) { Route::for_host() } else { Route::here() })
}

fn parse_direction(text: &str) -> Result<(Option<String>, Better)> {
    let (name, way) = text.rsplit_once('=').map_or((None, text), |(name, way)| (Some(name), way));
    let better = clap::ValueEnum::from_str(way, true)
        .map_err(|_| unknown_name("direction", way, ["higher", "lower"]))?;
    Ok((name.map(str::to_owned), better))
}
