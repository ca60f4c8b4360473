//! Checks every described tool against its sample in `tests/fixtures/described`.
//!
//! A sample is the tool's output, followed by a line for each figure that must be read from it:
//! `=> WORKLOAD | METRIC | VALUES | UNIT | Higher`, or `Lower`. A run that must fail has
//! `=> WORKLOAD | failed`. Further samples of a tool are named `NAME.anything.txt`.

use super::*;
use crate::workload::tools::{Reader, Tool, recognise};

fn samples(tool: &Tool) -> Vec<(String, Vec<String>)> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/described");
    let files = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
    let prefix = format!("{}.", tool.name);
    let own = files.filter(|file| file.file_name().to_string_lossy().starts_with(&prefix));
    let split = |text: String| {
        let mut parts = text.split("\n=> ").map(str::to_owned);
        (parts.next().unwrap(), parts.map(|line| line.trim().to_owned()).collect())
    };
    own.map(|file| split(std::fs::read_to_string(file.path()).unwrap())).collect()
}

/// What is read from `text`, in the form that a sample states it.
fn figures(tool: &Tool, text: &str) -> Vec<String> {
    assert_eq!(
        Vec::from_iter(recognise(text).iter().map(|found| found.name)),
        [tool.name],
        "{text}"
    );
    let runs = tool.read(text).unwrap();
    let mut found: Vec<(String, Vec<String>, String)> = Vec::new();
    for (run, name) in runs.iter().zip(ToolRun::workload_names(&runs)) {
        if run.aborted || run.failure(tool.name).is_some() {
            found.push((format!("{name} | failed"), Vec::new(), String::new()));
            continue;
        }
        for Series { name: metric, unit, better, samples, .. } in &run.metrics {
            let (key, value) = (format!("{name} | {metric} | "), samples[0].to_string());
            match found.iter_mut().find(|(known, ..)| *known == key) {
                Some((_, values, _)) => values.push(value),
                None => {
                    found.push((key, vec![value], format!(" | {unit} | {:?}", better.unwrap())))
                }
            }
        }
    }
    found.into_iter().map(|(key, values, kind)| key + &values.join(" ") + &kind).collect()
}

#[test]
fn every_tool_has_a_sample_whose_figures_are_read_however_it_was_pasted() {
    for tool in TOOLS {
        let samples = samples(tool);
        assert!(!samples.is_empty(), "{} has no sample", tool.name);
        for (text, expected) in samples {
            let indented: String = text.lines().map(|line| format!("    {line} \n\n")).collect();
            let in_prose = format!("Here is what I got:\n```\n{text}\n```\nThanks\n");
            for text in
                [text.replace("  ", " \t"), text.replace("  ", " \u{a0}"), indented, in_prose, text]
            {
                assert_eq!(figures(tool, &text), expected, "{text}");
            }
        }
    }
}

#[test]
fn every_pattern_compiles_and_has_a_number_for_each_figure() {
    for tool in TOOLS {
        let Reader::Described(format) = tool.reader else { panic!("{}", tool.name) };
        let patterns = [format.sign, format.skip, format.start, format.results, format.failure];
        patterns.iter().chain(format.settings).for_each(|pattern| drop(compiled(pattern)));
        for line in format.lines {
            compiled(line.within);
            let unnamed = compiled(line.pattern).capture_names().filter(Option::is_none).count();
            assert_eq!(unnamed - 1, line.figures.len(), "{}", line.pattern);
        }
    }
}

#[test]
fn a_damaged_line_of_results_is_an_error_that_names_it() {
    for text in [
        "# OSU MPI Latency Test\n\n# Size Latency (us)\n1 0.2\n2 0.3o\n",
        "Pipe Throughput 9.0 lps (10.0 s, 7 samples)\n\n\nProcess Creation 8.0 lps (30.0 s,\n2 samples)\n",
        "Simple read: 0.2 microseconds\n\n\n\nSimple write: 0.1.2 microseconds\n",
        "Latency percentiles (usec)\n\n\n50.0th: 9 13\n99.0th: 12 19\n",
    ] {
        assert_eq!(recognise(text)[0].read(text).unwrap_err().line, 5, "{text}");
    }
}
