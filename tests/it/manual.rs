//! The manual's examples run, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::{Ran, Sandbox, captures, files, repository, row};

const PLANS: &str = r"(?s)```toml\n(.*?)```";
/// The user's own programs, as examples name them.
const PROGRAMS: [&str; 5] = ["make", "program", "your-program", "my-benchmark", "COMMAND"];
/// The verbs that have help. The empty one stands for `spectax` itself.
const VERBS: [&str; 9] =
    ["", "status", "list", "run", "report", "compare", "estimate", "doctor", "restore"];
/// A run is real if one block of it is expected to take less.
const SHORT_SECONDS: f64 = 2.0;

/// Each file in `folder` that has this ending, with its text.
fn texts(folder: &str, ending: &str) -> Vec<(PathBuf, String)> {
    let mut paths = files(&repository(folder));
    paths.retain(|path| path.extension().is_some_and(|its| its == ending));
    paths.into_iter().map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    let readme = repository("README.md");
    [vec![(readme.clone(), fs::read_to_string(readme).unwrap())], texts("docs", "md")].concat()
}

fn replace(text: &str, pattern: &str, with: &str) -> String {
    Regex::new(pattern).unwrap().replace_all(text, with).into_owned()
}

/// The code of a page, a command to a line: shell blocks, indented blocks and spans.
fn code(page: &str) -> String {
    let pieces = r"(?ms)^ *```sh\n(.*?)```|^ *```.*?```|^ {4}([^\n]*)|`([^`]+)`";
    let page = replace(page, r" *\\\n *", " ");
    let piece = |found: regex::Captures| match found.get(1).or(found.get(2)) {
        Some(block) => block.as_str().to_owned(),
        None => found.get(3).map_or(String::new(), |span| replace(span.as_str(), r"\s+", " ")),
    };
    Regex::new(pieces).unwrap().captures_iter(&page).map(piece).collect::<Vec<_>>().join("\n")
}

/// The arguments of each `spectax` in `code`, up to a pipe, a comment or a gap before some words.
fn examples(code: &str) -> Vec<String> {
    captures(r"(?m)(?:^|[ /])spectax ([a-z-].*?)(?:  |;| [|#>&]|$)", code)
}

/// Somebody who tries the examples of one page in turn. They have no root and no `ssh`, so that no
/// example can change this machine or reach another.
struct Reader<'a> {
    sandbox: Sandbox,
    page: &'a str,
}

impl<'a> Reader<'a> {
    fn new(page: &'a str) -> Self {
        let sandbox = Sandbox::new();
        let stand_ins = PROGRAMS.map(|name| (name, "/bin/true"));
        for (name, program) in stand_ins.into_iter().chain([("ssh", "/bin/false")]) {
            std::os::unix::fs::symlink(program, sandbox.path(name)).unwrap();
        }
        Self { sandbox, page }
    }

    /// Runs `line`, with `flags` after its own options.
    fn run(&self, line: &str, flags: &str) -> Ran {
        let (options, command) = line.split_at(line.find(" -- ").unwrap_or(line.len()));
        let mut spectax = self.sandbox.as_ordinary_user(&format!("{options} {flags}{command}"));
        spectax.env("PATH", format!("{}:/usr/bin:/bin", self.sandbox.path("").display()));
        spectax.stdin(fs::File::open(repository("tests/fixtures/dumps/rhel7.txt")).unwrap());
        spectax.output().unwrap().into()
    }

    fn mkdir(&self, name: impl AsRef<Path>) {
        let folder = self.sandbox.path("").join(name);
        fs::create_dir_all(&folder).unwrap();
        fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    }

    /// Makes a file that an example reads, going by its name. Any other word is left alone.
    fn provide(&self, name: &str) {
        let read = |path: &str| fs::read_to_string(repository(path)).unwrap();
        let measure = |what: &str| {
            self.run(&format!("run getppid --blocks 6 --configs {what}"), "").exits(0);
        };
        let content = match name.rsplit_once('.').unwrap_or((name, "")) {
            _ if name.starts_with('/') || self.sandbox.path(name).exists() => return,
            _ if name.ends_with('/') => {
                self.mkdir(name);
                return self.provide(&format!("{name}run.jsonl"));
            }
            _ if name.contains('/') && repository(name).is_file() => {
                self.mkdir(Path::new(name).parent().unwrap());
                read(name)
            }
            ("costs", "jsonl") => return measure("default,seccomp -o costs.jsonl"),
            (_, "jsonl") | ("FILE", "") => return measure(&format!("default -o {name}")),
            _ if name.contains('/') => return,
            (_, "profile") => {
                return drop(self.run(&format!("estimate -o {name} -- true"), "").exits(0));
            }
            (_, "lscpu") => read("tests/fixtures/dumps/zen3-french.txt"),
            (_, "toml") => captures(PLANS, self.page).remove(0),
            (_, "json") => read("tests/fixtures/import/hyperfine.json"),
            ("perf-report", "txt") => read("tests/fixtures/perf-report/no-children.txt"),
            (_, "txt") => read("tests/fixtures/import/go.txt"),
            ("haproxy-2018", "csv") => read("tests/fixtures/published/haproxy-2018.csv"),
            (_, "csv") => "unpatched,patched\n100,110\n101,112\n".into(),
            _ => return,
        };
        self.sandbox.write(name, content);
    }

    fn try_example(&self, example: &str) {
        let me = std::process::id().to_string();
        let line = replace(example, r#""\$\(.*\)"|\bPID\b|\b4242\b"#, &me).replace("$i", "1");
        let line = line.replace("./old", "./program").replace("./new", "./your-program");
        let line = replace(&line, "^list NAME", "list getppid");
        let line = replace(&line, r"(ssh://(\w+@)?)[\w.-]+", "${1}127.0.0.1");
        // The parser has seen every other option by the time it comes to this one.
        self.run(&line, "--help").exits(0);
        replace(&line, r" -o \S+| -- .*", "").split([' ', '=', ',']).for_each(|w| self.provide(w));
        match line.split(' ').next().unwrap() {
            "restore" | "doctor" => {}
            // A threat model is derived from a guest's state, even in a dry run.
            "run" if line.contains("trusted-") => {}
            "run" => self.try_run(&line),
            // A verb that is only mentioned.
            verb if verb == line => {}
            "estimate" if line.contains("--profile") => _ = self.run(&line, "").exits(0),
            // This machine need not have what they name.
            "estimate"
                if [" --unit", " --container", " --cgroup"].iter().any(|it| line.contains(it)) => {}
            "estimate" => {
                self.run(&replace(&line, r" --duration \S+", ""), "--duration 0.1s").exits(0);
            }
            verb => {
                if verb == "report" && !self.sandbox.path("state/spectax/latest").exists() {
                    self.provide("latest.jsonl");
                }
                let ran = self.run(&line, "");
                let is_crossed = ran.code == Some(3) && line.contains("--fail-above");
                assert!(ran.code == Some(0) || is_crossed, "{ran:#?}");
            }
        }
    }

    fn try_run(&self, line: &str) {
        let elsewhere = line.contains(" --on ");
        // Even in a dry run, `auto` visits its target to read the state.
        let line = match line.contains("auto") {
            true => replace(line, r" --(on|kernel|accel|cpu) \S+", ""),
            false => line.to_owned(),
        };
        let plain = replace(&line, r" --(dry-run|format \S+)", "");
        let preview = self.run(&plain, "--dry-run --format json").exits(0).json();
        let expected = |key: &str| preview["expected"][key].as_f64().unwrap();
        let is_short = expected("seconds") / expected("blocks") < SHORT_SECONDS;
        // A machine that runs tests has no Slurm, and its KVM need not work.
        let asks_more = ["--yes", "--resume", "--config ", "run exits", "srun"]
            .iter()
            .any(|flag| line.contains(flag));
        let is_here = !elsewhere && preview["on"] == "local" && !line.contains("--plan");
        if is_short && is_here && !asks_more && self.has_switches_of(&line) {
            // One block is always inconclusive.
            let short = replace(&line, r" --(budget|blocks) \S+| --fail-on-inconclusive", "");
            self.run(&short, "--blocks 1").exits(0);
        }
    }

    fn has_switches_of(&self, line: &str) -> bool {
        let status = self.run("status", "--format json").exits(0).json();
        let mut switches = status["switches"].as_array().unwrap().iter();
        switches.all(|it| it["refused"].is_null() || !line.contains(it["name"].as_str().unwrap()))
    }
}

/// Tries every example in `code`, and gives their number.
fn try_all(source: &Path, page: &str, code: &str) -> usize {
    let reader = Reader::new(page);
    let folders = captures(r"(?m)^mkdir (?:-p )?([\w ]+)$", code).join(" ");
    folders.split_whitespace().for_each(|name| reader.mkdir(name));
    let examples = examples(code);
    for example in &examples {
        println!("{}: spectax {example}", source.display());
        reader.try_example(example);
    }
    examples.len()
}

#[test]
fn examples_are_found_in_every_kind_of_code_and_not_in_prose() {
    let page = "spectax measures, as `spectax\nlist` shows.\n\n    a | spectax status --from - | b\n\n\
                ```text\nspectax says\n```\n\n\
                ```sh\nsudo spectax run a \\\n  --yes # or: spectax restore\n```\n";
    assert_eq!(examples(&code(page)), ["list", "status --from -", "run a --yes", "restore"]);
}

#[test]
fn the_examples_in_the_pages_run() {
    let tried: usize = pages().iter().map(|(path, page)| try_all(path, page, &code(page))).sum();
    assert!(tried > 80, "only {tried} were found");
}

#[test]
fn the_examples_in_the_help_and_in_the_plans_run() {
    for verb in VERBS {
        let help = Sandbox::new().run(&format!("{verb} --help")).exits(0).stdout;
        assert!(try_all(verb.as_ref(), "", help.split_once("Examples:").unwrap().1) > 0);
    }
    for (path, plan) in texts("examples", "toml") {
        let comments = captures(r"(?m)^#   (.*)", &plan).join("\n");
        assert!(try_all(&path, "", &comments) > 0, "{} does not say how to run it", path.display());
    }
}

#[test]
fn the_short_help_of_every_verb_fits_a_screen() {
    for verb in VERBS {
        let help = Sandbox::new().run(&format!("{verb} -h")).exits(0).stdout;
        let fits = help.lines().count() <= 40 && help.lines().all(|it| it.chars().count() <= 100);
        assert!(fits, "{help}");
    }
}

#[test]
fn the_plans_in_the_pages_are_sound_and_the_first_one_gives_its_figure() {
    for plan in pages().iter().flat_map(|(_, page)| captures(PLANS, page)) {
        let reader = Reader::new("");
        reader.sandbox.write("plan.toml", plan);
        reader.try_example("run --plan plan.toml");
    }
    let sandbox = Sandbox::new();
    sandbox
        .write("plan.toml", &captures(PLANS, include_str!("../../docs/reference/running.md"))[0]);
    let report = sandbox.run("run --plan plan.toml --blocks 2 --format json").exits(0).json();
    assert_eq!(row(&report, "comparisons", &[("metric", "lines")])["change"], 1.0);
}

#[test]
fn every_link_leads_somewhere() {
    for (path, page) in pages() {
        for link in captures(r"\]\(([^):#]+)[)#]", &page) {
            assert!(path.with_file_name(&link).exists(), "{} links to {link}", path.display());
        }
    }
}
