//! The flags of `spectax run` that describe the user's own command.

use std::io::Seek;
use std::os::fd::AsFd;

use anyhow::Result;

use crate::base::error::usage;
use crate::base::text::shell_join;
use crate::base::user::note;
use crate::plan::{ConfigDefinition, PlanOptions, WorkloadRequest};
use crate::workload::app::command::CommandOptions;
use crate::workload::app::shell;
use crate::workload::rule::Rule;

#[derive(clap::Args)]
#[command(next_help_heading = "Your own command")]
#[command(group = clap::ArgGroup::new("own").args(["words", "lines"]))]
pub struct CommandArgs {
    /// Your own command to measure, which is run without a shell
    #[arg(last = true, value_name = "COMMAND", help_heading = None)]
    words: Vec<String>,
    /// A command line to measure. Repeat it to compare commands.
    ///
    /// If configurations are given too, each command is measured under each of them instead.
    #[arg(short = 'c', long = "command", value_name = "LINE")]
    lines: Vec<String>,
    /// Read the command's output as that of a known tool, such as wrk, fio, stress-ng or unixbench,
    /// or give `none` [default: the tool that the command starts]
    #[arg(long, value_name = "TOOL", requires = "own")]
    #[arg(hide_short_help = true)]
    parse: Option<String>,
    /// Read a metric from the command's output.
    ///
    /// The value is the first capture group of the last match, as in 'tps=tps = ([0-9.]+)'.
    #[arg(long, value_name = "NAME=REGEX", requires = "own")]
    metric: Vec<String>,
    /// The unit of a metric defined with --metric, as in tps=tx/s
    #[arg(long, value_name = "NAME=UNIT")]
    #[arg(hide_short_help = true)]
    unit: Vec<String>,
    /// A shell script to run, untimed, before every run of the command
    #[arg(long, value_name = "CMD", requires = "own")]
    #[arg(hide_short_help = true)]
    prepare: Option<String>,
    /// The number of untimed runs of the command under each configuration [default: 1]
    #[arg(long, value_name = "N", requires = "own")]
    #[arg(hide_short_help = true)]
    warmup: Option<u32>,
    /// A file to give the command on standard input [default: the file that spectax's standard
    /// input is redirected from, if any]
    #[arg(long, value_name = "FILE", requires = "own")]
    #[arg(hide_short_help = true)]
    input: Option<String>,
    /// Exit statuses other than 0 that count as success
    #[arg(long, value_name = "N,...", value_delimiter = ',', requires = "own")]
    #[arg(hide_short_help = true)]
    accept_exit: Vec<u8>,
    /// Interleave the configurations in 20 ms slices. This gives narrower confidence intervals for
    /// a long, CPU-bound command whose runs share no files
    #[arg(long, requires = "own")]
    #[arg(hide_short_help = true)]
    interleave: bool,
}

impl CommandArgs {
    pub fn add_to(&self, flags: &mut PlanOptions, has_plan_file: bool) -> Result<()> {
        for text in &self.unit {
            let hint = || usage(format!("--unit takes NAME=UNIT, as in tps=tx/s, not `{text}`"));
            let (name, unit) = text.split_once('=').ok_or_else(hint)?;
            flags.units.push((name.to_owned(), unit.to_owned()));
        }
        let has_configs = has_plan_file || !flags.names.is_empty() || !flags.definitions.is_empty();
        let add =
            |name: &str, line: &str| self.request(name, shell::words(line)?, shell::has_pipe(line));
        match self.lines.as_slice() {
            [] if self.words.is_empty() => {}
            [] => flags.workloads.push(self.request(
                &shell_join(&self.words),
                self.words.clone(),
                false,
            )?),
            // Each line is a configuration of one workload, so that they are compared in pairs.
            [first, _, ..] if !has_configs => {
                flags.workloads.push(add("command", first)?);
                for line in &self.lines {
                    let settings = vec![("command".to_owned(), line.clone())];
                    flags.names.push(line.clone());
                    flags.definitions.push(ConfigDefinition { name: line.clone(), settings });
                }
            }
            lines => {
                for line in lines {
                    flags.workloads.push(add(line, line)?);
                }
            }
        }
        Ok(())
    }

    fn request(
        &self,
        name: &str,
        argv: Vec<String>,
        check_pipeline: bool,
    ) -> Result<WorkloadRequest> {
        let metrics = self.metric.iter().map(|text| Rule::parse(text)).collect::<Result<_>>()?;
        let options = CommandOptions {
            parse: self.parse.clone(),
            prepare: self.prepare.clone(),
            warmup: self.warmup,
            input: self.input.clone().or_else(redirected_file),
            accept_exit: self.accept_exit.clone(),
            interleave: self.interleave,
            check_pipeline,
            ..CommandOptions::default()
        };
        WorkloadRequest::command(name, argv, metrics, options, Vec::new())
    }

    /// Adds `--input FILE` to `arguments` if standard input is redirected from a file, so that the
    /// commands that a report suggests read it too.
    pub fn with_input(&self, mut arguments: Vec<String>) -> Vec<String> {
        if let Some(file) = redirected_file().filter(|_| self.is_given() && self.input.is_none()) {
            arguments.splice(1..1, ["--input".into(), file]);
        }
        arguments
    }

    fn is_given(&self) -> bool {
        !self.words.is_empty() || !self.lines.is_empty()
    }

    /// Warns if data is waiting on standard input. A pipe can be read only once, so no run of the
    /// command gets that data.
    pub fn warn_of_unread_input(&self) {
        let stdin = std::io::stdin();
        let waiting = !rustix::termios::isatty(&stdin)
            && rustix::io::ioctl_fionread(&stdin).is_ok_and(|bytes| bytes > 0);
        if self.is_given() && waiting && self.input.is_none() && redirected_file().is_none() {
            note(
                "warning: the command ran with no input, and did not get what is waiting on spectax's own: put that in a file, and give --input FILE",
            );
        }
    }
}

/// The file that standard input is redirected from, as in `spectax run -- sort < FILE`. A file that
/// has already been read from is ignored, since it belongs to something else, such as the script
/// that runs spectax.
fn redirected_file() -> Option<String> {
    let mut stdin = std::fs::File::from(std::io::stdin().as_fd().try_clone_to_owned().ok()?);
    let unread = stdin.metadata().ok()?.is_file() && stdin.stream_position().ok()? == 0;
    // Only on Linux does this link lead to the file's own name.
    let path =
        std::fs::canonicalize("/dev/stdin").ok().filter(|path| !path.starts_with("/dev/fd"))?;
    unread.then(|| path.into_os_string().into_string().ok())?
}
