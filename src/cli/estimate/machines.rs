//! The options of `spectax estimate` that ask about other configurations and other machines.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::base::error::usage;
use crate::cli::status::{dumps, names_of_dumps, read_with_notes};
use crate::report::redact::Redactor;
use crate::state::{State, server_cpus};

#[derive(clap::Args, Default)]
#[group(id = "what-if", multiple = true)]
#[command(next_help_heading = "What if")]
pub struct WhatIfArgs {
    /// Predict what these configurations would save, without rebooting.
    ///
    /// A configuration is a named set of mitigation settings, such as `without-pti` or `off`.
    /// `spectax list` shows the names, and `auto` stands for all that apply to the machine.
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub configs: Vec<String>,
    /// Define a configuration to predict by its kernel parameters, as in fast:boot=pti=off
    #[arg(long, value_name = "NAME:boot=PARAMETERS")]
    #[arg(hide_short_help = true)]
    pub config: Vec<String>,
    /// Price the work on the machine that a dump, such as lscpu's output, describes.
    ///
    /// Repeat this option, or give a folder of dumps, to compare machines.
    #[arg(long, value_name = "DUMP")]
    pub from: Vec<PathBuf>,
    /// Price the work on a server CPU, such as "Sapphire Rapids".
    ///
    /// The CPU is taken to have its default mitigations. Repeat this option, or give `all`, to
    /// compare CPUs.
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    cpu: Vec<String>,
    /// The time of an empty system call on the machine of --from, as `perf bench syscall basic`
    /// prints it there
    #[arg(long, value_name = "TIME", value_parser = parse_empty_call, requires = "from")]
    #[arg(hide_short_help = true)]
    pub empty_call: Option<f64>,
}

/// The machines of `--from` and `--cpu`.
#[derive(Default)]
pub struct Machines {
    pub named: Vec<(String, State)>,
    /// Sentences that say what the machines' dumps lack.
    pub notes: Vec<String>,
}

impl Machines {
    /// Hides the machines' host names, and the names of their dumps, which are usually named after
    /// their hosts.
    pub fn redact(&mut self, redactor: &mut Redactor) {
        for (name, state) in &mut self.named {
            redactor.state(state);
            if state.cpu.name.as_ref() != Some(name) {
                let file = name.clone();
                redactor.name("dump", name);
                self.notes.iter_mut().for_each(|note| *note = note.replace(&file, name));
            }
        }
    }
}

impl WhatIfArgs {
    pub fn machines(&self) -> Result<Machines> {
        let (paths, mut found) = (dumps(&self.from)?, Machines::default());
        let is_one = paths.len() + self.cpu.len() == 1;
        for (path, name) in paths.iter().zip(names_of_dumps(&paths)) {
            match read_with_notes(path).with_context(|| path.display().to_string()) {
                Ok((state, notes)) => {
                    let prefix = if is_one { String::new() } else { format!("{name}: ") };
                    found.notes.extend(notes.iter().map(|note| format!("{prefix}{note}")));
                    found.named.push((name, state));
                }
                // A folder of dumps often holds other files too.
                Err(error) if !is_one && !self.from.contains(path) => {
                    found.notes.push(format!("A file was left out: {error:#}"));
                }
                Err(error) => return Err(error),
            }
        }
        let cpus = match self.cpu.iter().any(|name| name.eq_ignore_ascii_case("all")) {
            true => Vec::from_iter(server_cpus()),
            false => self.cpu.iter().map(String::as_str).collect(),
        };
        for name in cpus {
            let state = State::of_server_cpu(name)?;
            found.named.push((state.cpu.title().unwrap_or_default(), state));
        }
        match (found.named.len(), found.notes.first()) {
            (0, Some(note)) => Err(usage(format!("--from names no dump that can be read. {note}"))),
            (2.., _) if self.empty_call.is_some() => Err(usage(
                "--empty-call is a time measured on one machine: give only that machine's dump",
            )),
            _ => Ok(found),
        }
    }
}

/// Takes `155ns`, `0.155us`, or `0.155 usecs/op` as perf prints it, and gives seconds.
fn parse_empty_call(text: &str) -> Result<f64> {
    let text = text.trim().trim_end_matches("/op").to_lowercase();
    let in_unit = |(unit, size): (&str, f64)| {
        Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * size)
    };
    let units = [("ns", 1e-9), ("usecs", 1e-6), ("us", 1e-6), ("µs", 1e-6)];
    let seconds = units.into_iter().find_map(in_unit).filter(|it| (1e-8..=1e-3).contains(it));
    seconds.ok_or_else(|| usage("give a time from 10 ns to 1000 us with its unit, as in 155ns"))
}

#[test]
fn an_empty_call_is_read_as_perf_prints_it_and_needs_its_unit() {
    for text in ["155ns", "155 NS", "0.155us", "0.155000 usecs/op"] {
        assert!((parse_empty_call(text).unwrap() - 155e-9).abs() < 1e-15, "{text}");
    }
    assert!(["155", "0.155", "0.155ns", "nan us"].iter().all(|it| parse_empty_call(it).is_err()));
}
