//! The user's own command: one run is one trial.

mod options;

use std::fs::File;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};

pub use options::{CommandOptions, placeholders};

use super::support::shell;
use crate::base::error::usage;
use crate::launch::{self, Finished, Interleaved, Launcher, RunOptions, SLICE};
use crate::state::memory::own_peak;
use crate::workload::metrics::{self, CPU_TIME, PEAK_MEMORY, TimedPart};
use crate::workload::rule::{Rule, Scanner};
use crate::workload::{App, Better, Context, LaunchOverhead, Measured, ProcessConfig, Series};

pub struct UserCommand {
    argv: Vec<String>,
    options: CommandOptions,
    scanner: Scanner,
    timeout: Duration,
    overhead: LaunchOverhead,
    /// True if the command uses so little memory that spectax's own hides its peak. Only the
    /// warm-up, which forks, then shows the peak.
    is_small: bool,
    /// Each warm-up's peak memory, until the first trial of its configuration has reported it.
    peaks: Vec<(ProcessConfig, u64)>,
    programs: Vec<(ProcessConfig, Program)>,
}

/// What one configuration runs.
struct Program {
    path: PathBuf,
    argv: Vec<String>,
    /// The CPU time and the wall time of its last warm-up, in which it ran with no pauses.
    alone: Option<[Duration; 2]>,
}

/// The share of its time for which an interleaved program must use the CPU. A wait would continue
/// while the program is paused, and so go unmeasured.
const LEAST_BUSY: f64 = 0.9;
/// The same share in each later trial, for a program that begins to wait after its warm-up. It is
/// lower so that a moment of other load does not end the interleaving.
const LEAST_BUSY_LATER: f64 = 0.8;
/// The share of its warm-up's CPU time that an interleaved program must use. A program that stops
/// after a fixed wall time uses at most half.
const LEAST_OF_WARM_UP: f64 = 0.6;

pub fn open(
    argv: &[String],
    rules: &[Rule],
    options: &CommandOptions,
    context: &Context,
) -> Result<Box<dyn App>> {
    Ok(Box::new(UserCommand {
        argv: argv.to_vec(),
        options: options.clone(),
        scanner: Scanner::new(rules, options.parse.as_deref(), argv)?,
        timeout: context.timeout,
        overhead: context.overhead,
        is_small: false,
        peaks: Vec::new(),
        programs: Vec::new(),
    }))
}

impl App for UserCommand {
    /// Runs the warm-up. It is not timed, so it can afford a `fork`, which reveals the peak memory
    /// of a small program.
    fn prepare(&mut self, process: &ProcessConfig) -> Result<()> {
        self.programs.push((process.clone(), self.find(process)?));
        let mut used = None;
        for _ in 0..self.options.warmup.unwrap_or(1) {
            let mut command = self.command(process)?;
            // SAFETY: the closure does nothing. Having one is what makes std fork.
            unsafe { command.pre_exec(|| Ok(())) };
            self.run_prepare(process)?;
            let Finished { usage, wall, .. } = self.run(process, command)?.0;
            used = Some(usage);
            if let Some((_, program)) = self.programs.last_mut() {
                program.alone = Some([usage.user + usage.system, wall]);
            }
        }
        let peak = used.map(|used| used.peak_bytes);
        self.is_small |= peak.is_some_and(|peak| peak < 2 * own_peak().unwrap_or(0));
        self.peaks.extend(peak.map(|peak| (process.clone(), peak)));
        Ok(())
    }

    fn trial(&mut self, process: &ProcessConfig) -> Result<Measured> {
        let command = self.command(process)?;
        self.run_prepare(process)?;
        let timed = TimedPart::start();
        let (finished, own) = self.run(process, command)?;
        timed.stop(Some(&finished));
        Ok(self.measured(process, metrics::of_finished(&finished).metrics, finished, own))
    }

    fn interleaved(&mut self, processes: &[ProcessConfig]) -> Result<Option<Vec<Measured>>> {
        ensure!(self.scanner.is_idle(), "the figures that it prints would include the pauses");
        ensure!(self.options.prepare.is_none(), "runs that need `prepare` would share their files");
        // Only a run with no pauses shows all of a command's waits.
        for process in processes {
            self.program(process)?.alone.map(|times| ensure_busy(times, LEAST_BUSY)).transpose()?;
        }
        let program = |process: &ProcessConfig| {
            let program =
                launch::Program::new(&process.launcher, self.command(process)?, self.timeout);
            let (input, accept_exit) = (self.input()?, &self.options.accept_exit);
            Ok(launch::Program {
                options: RunOptions { timeout: self.timeout, input, accept_exit },
                ..program
            })
        };
        let programs = processes.iter().map(program).collect::<Result<_>>()?;
        let ran = launch::interleave(programs, SLICE, |_| Ok(()))?;
        for (process, Interleaved { finished, .. }) in processes.iter().zip(&ran) {
            let used = finished.usage.user + finished.usage.system;
            ensure_busy([used, finished.wall], LEAST_BUSY_LATER)?;
            ensure!(
                self.program(process)?
                    .alone
                    .is_none_or(|[alone, _]| used >= alone.mul_f64(LEAST_OF_WARM_UP)),
                "the command did much less work than in its warm-up, as one does that ends by the clock"
            );
        }
        let measured = |(process, Interleaved { finished, .. })| {
            let metrics = metrics::of_finished(&finished).metrics;
            self.measured(process, metrics, finished, Measured::default())
        };
        Ok(Some(processes.iter().zip(ran).map(measured).collect()))
    }
}

fn ensure_busy([used, wall]: [Duration; 2], least: f64) -> Result<()> {
    ensure!(
        used >= wall.mul_f64(least),
        "the command waits or shares its CPU, and a wait would go unmeasured during the pauses"
    );
    Ok(())
}

impl UserCommand {
    /// Assembles the result of a trial. `own` holds the metrics that the command printed.
    fn measured(
        &mut self,
        process: &ProcessConfig,
        mut metrics: Vec<Series>,
        finished: Finished,
        own: Measured,
    ) -> Measured {
        if self.is_small {
            let unreported = self.peaks.iter().position(|(warmed, _)| warmed == process);
            let peak = unreported.map(|index| self.peaks.remove(index).1);
            let peak =
                peak.map(|peak| Series::single(PEAK_MEMORY, "B", Better::Lower, peak as f64));
            metrics.retain(|series| series.name != PEAK_MEMORY);
            metrics.splice(3..3, peak);
        }
        metrics.splice(1..1, own.metrics);
        if metrics.iter().all(|series| series.name != CPU_TIME) {
            let used = finished.usage.user + finished.usage.system;
            metrics.push(Series::single(CPU_TIME, "s", Better::Lower, used.as_secs_f64()));
        }
        let warnings = finished.warning.into_iter().chain(own.warnings).collect();
        Measured { thread: Some(finished.inherited), warnings, ..Measured::of(metrics) }
    }

    /// Searches PATH once, outside the timing. A command prefix does its own search.
    fn find(&self, process: &ProcessConfig) -> Result<Program> {
        let (argv, check_pipeline) = match &process.command {
            Some(line) => (shell::words(line)?, shell::has_pipe(line)),
            None => (self.argv.clone(), self.options.check_pipeline),
        };
        let mut argv: Vec<String> = argv.iter().map(|word| self.options.substitute(word)).collect();
        if let ([_, flags, line], true) = (&argv[..], check_pipeline) {
            argv = shell::checked(flags, line);
        }
        let name = argv.first().context("the command is empty")?;
        let path =
            process.launcher.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
        let found =
            which::which_in(name, path, ".").ok().filter(|_| process.launcher.wrap.is_empty());
        Ok(Program { path: found.unwrap_or_else(|| name.into()), argv, alone: None })
    }

    fn run_prepare(&self, process: &ProcessConfig) -> Result<()> {
        let Some(script) = &self.options.prepare else { return Ok(()) };
        let launcher = Launcher { env: process.launcher.env.clone(), ..Launcher::default() };
        let command = shell::command(&launcher, "-ec", &self.options.substitute(script));
        launcher.run(command, self.timeout, None).map(drop).context("`prepare`")
    }

    /// Opens the command's input file. This is done for each run, since `prepare` may have replaced
    /// the file.
    fn input(&self) -> Result<Option<File>> {
        let Some(path) = &self.options.input else { return Ok(None) };
        let path = self.options.substitute(path);
        let opened = match std::fs::metadata(&path) {
            Ok(meta) if meta.is_dir() || meta.file_type().is_fifo() => {
                Err(std::io::Error::other("every run reads it again, so it must be a file"))
            }
            _ => File::open(&path),
        };
        opened.map(Some).map_err(|error| usage(format!("cannot read the input {path}: {error}")))
    }

    fn program(&self, process: &ProcessConfig) -> Result<&Program> {
        let found = self.programs.iter().rfind(|(prepared, _)| prepared == process);
        Ok(&found.context("the command was not prepared")?.1)
    }

    fn command(&self, process: &ProcessConfig) -> Result<Command> {
        let Program { path, argv, .. } = self.program(process)?;
        let mut command = process.launcher.command(path);
        command.args(&argv[1..]);
        if process.launcher.wrap.is_empty() {
            command.arg0(&argv[0]);
        }
        // Any change to the environment makes std copy it during the timed start, so if one
        // configuration changes it, all of them must.
        if self.overhead.env {
            command.env_remove("SPECTAX_UNUSED");
        }
        Ok(command)
    }

    fn run(&mut self, process: &ProcessConfig, command: Command) -> Result<(Finished, Measured)> {
        let (input, accept_exit) = (self.input()?, &self.options.accept_exit);
        let options = RunOptions { timeout: self.timeout, input, accept_exit };
        let wanted = !self.scanner.is_idle();
        if !wanted && !self.overhead.switches {
            return Ok((process.launcher.run_directly(command, options)?, Measured::default()));
        }
        let mut read = |stream, line: &[u8]| self.scanner.line(stream, line);
        let finished = process.launcher.run(command, options, wanted.then_some(&mut read as _));
        // Taken after a failure too, so that nothing of this run's output is left for the next.
        let own = self.scanner.take();
        Ok((finished?, own?))
    }
}
