//! How runs are judged and shown, for every verb that makes a report.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::analysis::{self, Gate, GateResult, History, Options, Report, Side};
use crate::base::error::{unknown_name, usage};
use crate::base::units::parse_percent;
use crate::cli::{Ending, output};
use crate::estimate::SymbolShares;
use crate::record::Run;
use crate::report::redact::Redactor;
use crate::report::{Format, caveats};
use crate::workload::{Better, Series};

#[derive(clap::Args)]
#[command(next_help_heading = "Report")]
pub struct Presentation {
    /// The form of the report [default: text]
    #[arg(long, value_parser = Format::parser::<Report>(), ignore_case = true)]
    format: Option<Format>,
    /// The configuration that the others are compared with; repeat for several [default: the first]
    #[arg(long = "baseline", value_name = "NAME")]
    pub baselines: Vec<String>,
    /// Which way is good, higher or lower: for one metric, or for all that do not say
    #[arg(long = "better", value_name = "[METRIC=]WAY", value_parser = parse_direction)]
    pub directions: Vec<(Option<String>, Better)>,
    /// Changes smaller than this are negligible
    #[arg(long, value_name = "PERCENT", default_value = "1%", value_parser = parse_percent)]
    threshold: f64,
    /// Exit with status 3 when a workload is worse than the baseline by more than this
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,
    /// Also exit with status 3 when --fail-above cannot tell
    #[arg(long, requires = "fail_above")]
    fail_on_inconclusive: bool,
    /// The metric to lead with and to gate [default: the first of your own, or else the workload's]
    #[arg(long, value_name = "NAME")]
    main: Option<String>,
    /// Show the rows that found no change too, which the text leaves out
    #[arg(long)]
    all: bool,
    /// Leave host names, user names, paths and environment values out of the report
    #[arg(long)]
    pub(super) redact: bool,
}

/// Where a report goes, and in what form.
pub(super) struct Destination<'a> {
    format: Format,
    /// `None` is standard output.
    file: Option<&'a Path>,
}

impl Presentation {
    /// Prints the report on `runs`.
    pub fn present(&self, runs: &[Run]) -> Result<Ending> {
        self.deliver(&self.analyse(runs.into(), analysis::report)?, &self.destination(None, &[])?)
    }

    /// The direction of the metrics that do not say.
    pub(super) fn better(&self) -> Option<Better> {
        self.directions.iter().rfind(|(name, _)| name.is_none()).map(|(_, better)| *better)
    }

    /// Gives the metrics that `--better` names their direction, whatever the files say.
    fn direct<'a>(&self, runs: impl Iterator<Item = &'a mut Run>) -> Result<()> {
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

    pub(super) fn has_gate(&self) -> bool {
        self.fail_above.is_some()
    }

    pub fn is_json(&self) -> bool {
        self.format == Some(Format::Json)
    }

    /// Refuses a file whose format is unclear, or that holds measurements.
    pub(super) fn destination<'a>(
        &self,
        file: Option<&'a Path>,
        inputs: &[PathBuf],
    ) -> Result<Destination<'a>> {
        let Some(path) = file.filter(|path| *path != "-") else {
            return Ok(Destination { format: self.format.unwrap_or_default(), file: None });
        };
        let name = path.display();
        output::refuse_to_overwrite(path, inputs)?;
        let format = self.format.or(Format::of_file(path)).ok_or_else(|| {
            let extensions = Format::extensions_of::<Report>();
            usage(format!("the name {name} shows no format: add --format, or use {extensions}"))
        })?;
        Ok(Destination { format, file })
    }

    fn options(&self, redactor: Option<&mut Redactor>) -> Options {
        let (mut baselines, mut main) = (self.baselines.clone(), self.main.clone());
        if let Some(redactor) = redactor {
            baselines.iter_mut().chain(&mut main).for_each(|name| redactor.text(name));
        }
        let Self { threshold, fail_above, all: show_all, .. } = *self;
        Options { baselines, better: self.better(), threshold, main, fail_above, show_all }
    }

    fn redactor<'a>(&self, runs: impl Iterator<Item = &'a Run>) -> Result<Option<Redactor>> {
        let users =
            ["USER", "LOGNAME", "SUDO_USER"].map(|name| std::env::var(name).unwrap_or_default());
        if self.redact { Redactor::new(runs, &users) } else { Redactor::for_credentials(runs) }
            .map(Some)
    }

    /// `analyse` is given the runs and options, redacted if that was asked for.
    pub(super) fn analyse<T>(
        &self,
        mut runs: Cow<[Run]>,
        analyse: fn(&[Run], &Options) -> Result<T>,
    ) -> Result<T> {
        if self.directions.iter().any(|(name, _)| name.is_some()) {
            self.direct(runs.to_mut().iter_mut())?;
        }
        let mut redactor = self.redactor(runs.iter())?;
        if let Some(redactor) = &mut redactor {
            runs.to_mut().iter_mut().try_for_each(|run| redactor.run(run))?;
        }
        analyse(&runs, &self.options(redactor.as_mut()))
    }

    pub(super) fn compare(&self, mut sides: Vec<Side>) -> Result<Report> {
        self.direct(sides.iter_mut().flat_map(|side| &mut side.runs))?;
        let mut redactor = self.redactor(sides.iter().flat_map(|side| &side.runs))?;
        if let Some(redactor) = &mut redactor {
            for side in &mut sides {
                redactor.text(&mut side.name);
                side.runs.iter_mut().try_for_each(|run| redactor.run(run))?;
            }
        }
        analysis::compare(sides, &self.options(redactor.as_mut()))
    }

    pub(super) fn deliver(&self, report: &Report, to: &Destination) -> Result<Ending> {
        self.send(&to.format.render(report, self.all)?, to, &caveats(report), report.gate.as_ref())
    }

    pub(super) fn deliver_history(&self, history: &History, to: &Destination) -> Result<Ending> {
        let text = crate::report::history::render(history, to.format)?;
        let warnings: Vec<_> = history.warnings.iter().map(|it| ("Warning", it.clone())).collect();
        self.send(&text, to, &warnings, history.gate.as_ref())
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
        self.send(&to.format.render(shares, self.all)?, to, &[], None)
    }

    fn send(
        &self,
        text: &str,
        to: &Destination,
        caveats: &[(&str, String)],
        gate: Option<&Gate>,
    ) -> Result<Ending> {
        match to.file {
            None => output::print(text)?,
            Some(path) => output::save(path, text)?,
        }
        if !to.format.has_notes() || to.file.is_some() {
            caveats.iter().for_each(|(kind, what)| output::note(&format!("{kind}: {what}")));
        }
        let Some(gate) = gate else { return Ok(Ending::Done) };
        // On a terminal, the text has just said the same.
        if to.file.is_some() || to.format != Format::Text || !std::io::stdout().is_terminal() {
            output::note(&format!("--fail-above: {}", gate.headline()));
            gate.findings()
                .iter()
                .for_each(|(kind, what)| output::note(&format!("{kind}: {what}")));
        }
        Ok(self.ending(gate))
    }

    fn ending(&self, gate: &Gate) -> Ending {
        match gate.result {
            GateResult::Failed if gate.crossed.is_empty() => Ending::Failed,
            GateResult::Failed => Ending::Crossed,
            GateResult::Inconclusive if self.fail_on_inconclusive => Ending::Crossed,
            GateResult::Inconclusive | GateResult::Passed => Ending::Done,
        }
    }
}

fn parse_direction(text: &str) -> Result<(Option<String>, Better)> {
    let (name, way) = text.rsplit_once('=').map_or((None, text), |(name, way)| (Some(name), way));
    let better = clap::ValueEnum::from_str(way, true)
        .map_err(|_| unknown_name("direction", way, ["higher", "lower"]))?;
    Ok((name.map(str::to_owned), better))
}
