//! Feeds every parser mutated copies of the fixtures, and what it accepts to every output format.
//! Anything may be refused; nothing may panic, print NaN or reach the terminal as an escape sequence.
//!
//! `SPECTAX_FUZZ_SECONDS=180 cargo test fuzz` runs each for that long, from a fresh seed.

use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use anyhow::Result;
use clap::ValueEnum;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::analysis::{self, Options, Side};
use crate::base::input::read_text;
use crate::base::units::parse_duration;
use crate::estimate::{Profile, Question, Work};
use crate::plan::{self, ConfigDefinition, On, PlanOptions, WorkloadRequest};
use crate::record::import::{self, ImportOptions};
use crate::report::Format;
use crate::report::pages::{dry_run::Preview, results::Results, status::Status};
use crate::state::{State, parse_dump, protection_lost, samples, verify_boot};

const QUICK_ROUNDS: u64 = 200;
const NUMBERS: [&str; 9] =
    ["0", "-1", "1e308", "-1e308", "1e-320", "4294967295", "18446744073709551615", "0.0", "2"];
const PIECES: [&str; 16] = [
    "\n", ",", ";", "\t", ":", "\"", "=", " ", "é", "\u{202e}", "\x1b[2J", "\\u001b", "\0", "[",
    "{", "\u{a0}",
];

fn mutate(bytes: &mut Vec<u8>, corpus: &[Vec<u8>], random: &mut ChaCha8Rng) {
    let at = random.random_range(0..=bytes.len());
    let run = |test: fn(&u8) -> bool| {
        let start = at + bytes[at..].iter().take_while(|byte| !test(byte)).count();
        start..start + bytes[start..].iter().take_while(|byte| test(byte)).count()
    };
    let line = bytes[..at].iter().rposition(|&b| b == b'\n').map_or(0, |end| end + 1)
        ..(run(|&b| b == b'\n').start + 1).min(bytes.len());
    let (range, with) = match random.random_range(0..9) {
        0..=2 => (
            run(|b| b.is_ascii_digit() || *b == b'.'),
            NUMBERS.choose(random).unwrap().as_bytes().to_vec(),
        ),
        3 => (at..at, PIECES.choose(random).unwrap().as_bytes().to_vec()),
        4 => (run(u8::is_ascii_alphanumeric), Vec::new()),
        5 => (line, Vec::new()),
        6 => (line.end..line.end, bytes[line].to_vec()),
        7 => (at..bytes.len(), vec![random.random()]),
        _ => {
            let lines: Vec<&[u8]> =
                corpus.choose(random).unwrap().split_inclusive(|&b| b == b'\n').collect();
            (line, lines.choose(random).unwrap().to_vec())
        }
    };
    bytes.splice(range, with);
}

/// Feeds mutated copies of `samples` to `read`, which returns the text that a user would see.
fn fuzz(samples: &[&str], read: impl Fn(&Path) -> Result<String> + std::panic::RefUnwindSafe) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = |sample: &&str| match std::fs::read_dir(root.join(sample)) {
        Ok(entries) => entries.map(|entry| entry.unwrap().path()).collect(),
        Err(_) => vec![root.join(sample)],
    };
    let mut paths: Vec<PathBuf> = samples.iter().flat_map(files).collect();
    paths.retain(|path| path.extension().is_some_and(|ending| ending != "md" && ending != "c"));
    paths.sort();
    let corpus: Vec<Vec<u8>> = paths.iter().map(|path| std::fs::read(path).unwrap()).collect();
    let seconds: Option<u64> =
        std::env::var("SPECTAX_FUZZ_SECONDS").ok().map(|text| text.parse().unwrap());
    let seed = seconds.map_or(1, |_| SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs());
    let (mut random, started) = (ChaCha8Rng::seed_from_u64(seed), Instant::now());
    let file = tempfile::NamedTempFile::new().unwrap();
    let (mut rounds, mut accepted) = (0, 0);
    while seconds.map_or(rounds < QUICK_ROUNDS, |seconds| started.elapsed().as_secs() < seconds) {
        let mut bytes = corpus.choose(&mut random).unwrap().clone();
        (0..random.random_range(1..5)).for_each(|_| mutate(&mut bytes, &corpus, &mut random));
        std::fs::write(file.path(), &bytes).unwrap();
        let path = file.path();
        match std::panic::catch_unwind(|| read(path)) {
            Ok(Ok(text)) if !text.contains('\x1b') && !text.contains("NaN") => accepted += 1,
            Ok(Err(_)) => {}
            outcome => panic!("{} gives {outcome:?}", file.keep().unwrap().1.display()),
        }
        rounds += 1;
    }
    println!("{samples:?}: {accepted} of {rounds} inputs were accepted");
    assert!(accepted > rounds / 20 && accepted < rounds, "the mutations miss the parser");
}

fn report_in_every_format(path: &Path) -> Result<String> {
    let options = Options { threshold: 0.01, fail_above: Some(0.05), ..Options::default() };
    let runs = import::align(vec![import::load(path, &ImportOptions::default())?], false)?;
    let sides = ["a", "b"].map(|name| Side { name: name.into(), runs: runs.clone() });
    let reports = [analysis::report(&runs, &options)?]
        .into_iter()
        .chain(analysis::compare(sides.into(), &options));
    let every = |report| {
        let report = Results::from(report);
        Format::value_variants()
            .iter()
            .filter(|format| **format != Format::Folded)
            .map(|format| format.render(&report, true))
            .collect::<Result<String>>()
    };
    reports.map(every).collect()
}

/// The schedule that `--dry-run` shows. The parameters of each boot in it are also checked against
/// the state.
fn preview(draft: PlanOptions, state: &State) -> Result<String> {
    let plan = draft.or(PlanOptions::default()).resolve(state)?;
    for params in plan.configs.iter().map(|config| &config.machine.boot.params) {
        drop((verify_boot(params, state), protection_lost(params, state)));
    }
    Format::Text
        .render(&Preview::new(&plan, plan::schedule::forecast(&plan, Default::default())), true)
}

#[test]
fn state_dumps() {
    fuzz(&["tests/fixtures/dumps", "tests/fixtures/boots"], |path| {
        let state = parse_dump(&read_text(path, 1 << 20)?)?;
        let (names, on) = (vec!["auto".into()], On::parse("vm").ok());
        let auto =
            preview(PlanOptions { names, on, seed: Some(1), ..PlanOptions::default() }, &state)?;
        Ok(auto + &Format::Text.render(&Status::new(state, Vec::new(), Vec::new()), true)?)
    });
}

#[test]
fn plans() {
    fuzz(&["examples", "tests/fixtures/version-1/plan.toml"], |path| {
        preview(plan::file::read(path)?, &State::default())
    });
}

#[test]
fn values_of_flags() {
    let state = samples::boot("6.12_skylake-server_default");
    fuzz(&["tests/fixtures/fuzz/flags.txt"], |path| {
        let mut flags = PlanOptions::default();
        for line in read_text(path, 1 << 20)?.lines() {
            match line.split_once(' ').unwrap_or_default() {
                ("workload", text) => flags.workloads.push(WorkloadRequest::parse(text)?),
                ("set", text) => flags.overrides.push(plan::parse_override(text)?),
                ("config", text) => flags.definitions.push(ConfigDefinition::parse(text)?),
                ("configs", text) => flags.names.extend(text.split(',').map(String::from)),
                ("on", text) => flags.on = Some(On::parse(text)?),
                ("budget", text) => flags.budget = Some(parse_duration(text)?),
                _ => {}
            }
        }
        preview(flags, &state)
    });
}

#[test]
fn boot_loaders_files() {
    fuzz(&["tests/fixtures/fuzz/boot.txt"], |path| {
        let text = read_text(path, 1 << 20)?;
        let (cmdline, files) = text.split_once('\n').unwrap_or_default();
        crate::target::host::arm_and_restore(cmdline, files).map(|()| String::new())
    });
}

#[test]
fn result_files() {
    fuzz(&["tests/fixtures/version-1/result.jsonl"], report_in_every_format);
}

#[test]
fn profiles() {
    let there = [("dump".to_owned(), samples::boot("6.12_skylake-server_default"))];
    fuzz(&["tests/fixtures/estimate"], |path| {
        let profile = Profile::read(path)?;
        let (own, work) = (profile.machine.clone(), Work::saved(profile));
        let mut text = String::new();
        for machines in [&[][..], &there] {
            let answer = Question { machines, ..Question::about(&own) }.answer(&work)?;
            text.extend(Format::value_variants().iter().flat_map(|it| it.render(&answer, true)));
        }
        Ok(text)
    });
}

#[test]
fn sampled_profiles() {
    fuzz(&["tests/fixtures/perf-report"], |path| {
        match crate::estimate::SavedProfile::read(path)? {
            crate::estimate::SavedProfile::Sampled(it) => {
                crate::report::Format::Text.render(&it, true)
            }
            crate::estimate::SavedProfile::Own(_) => Ok(String::new()),
        }
    });
}

#[test]
fn tables() {
    fuzz(&["tests/fixtures/published"], report_in_every_format);
}

#[test]
fn other_tools_results() {
    fuzz(&["tests/fixtures/import", "tests/fixtures/described"], report_in_every_format);
}
