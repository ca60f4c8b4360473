//! Hides host names, user names, paths and environment values, for `--redact`.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use anyhow::Result;
use regex::{Captures, Regex};

use super::values::{Values, whole_words};
use crate::plan::place::Address;
use crate::record::import::UNKNOWN_MACHINE;
use crate::record::{Machine, Run, Source};
use crate::workload::SpecKind;

/// Patterns for private text. The name of the capture group is the kind of placeholder.
const PATTERNS: [&str; 8] = [
    r#"\b[a-z][a-z0-9+.-]*://(?<url>[^\s'"`]*[^\s'"`.,:;)])"#,
    r"(?<user>\b[A-Za-z_][\w.-]*)@[A-Za-z]",
    r#"(?:^|[\s='"]|-u)(?<user>[A-Za-z_][\w.@-]*):secret#"#,
    r#"(?:^|[\s=:,'"`(<>]|-[A-Za-z])(?<path>(?:~\w*|\.{1,2})?/[^\s'"`,:;()<>]*[^\s'"`,:;()<>.])"#,
    r#"(?:^|[\s='"`])(?<path>[\w.-]+(?:/[\w.-]+)*/[\w.-]*\w\.[A-Za-z]\w*)(?:$|[\s'"`,:;)])"#,
    r"(?:^|[^\w.])(?<host>(?:\d{1,3}\.){3}\d{1,3})(?:$|[^\w.-]|\.\s|\.$)",
    r#"(?i)(?:\b\w*host(?:name)?=|--host(?:name)? |--machine-name[= ]|@|\s-h )(?<host>[A-Za-z][\w.-]*\w)"#,
    r#"(?i)(?:\b\w*user(?:name)?=|--user(?:name)? |\s-U |sudo -u )(?<user>[A-Za-z_][\w.-]*)"#,
];

/// Kernel parameters whose values name a disk, a network or a machine.
const PRIVATE_PARAMETERS: &str = r"(?:^|\s)(?:root|resume|ip|nfsroot|BOOTIF|BOOT_IMAGE|initrd|netconsole|cryptdevice|ds|rd\.[\w.]+|[\w.]*machine_id)=(?<value>\S+)";

/// After `--on` these are keywords, even where a host is called the same.
pub const PLACES: [&str; 3] = ["local", "vm", "reboot"];

pub struct Identities {
    patterns: Rc<[Regex]>,
    parameters: Rc<Regex>,
    words: Regex,
    pub values: Values,
    placeholders: HashMap<String, String>,
    counts: HashMap<String, usize>,
    /// Known paths and names that are not one word, longest first.
    phrases: Vec<String>,
    /// Built-in names, which stay even if a host has the same name.
    reserved: HashSet<String>,
}

impl Identities {
    /// `users` are names to look for besides those that the runs give.
    pub fn new(runs: &[&Run], users: &[String]) -> Result<Self> {
        let mut identities = Self {
            patterns: PATTERNS.into_iter().map(Regex::new).collect::<Result<_, _>>()?,
            parameters: Regex::new(PRIVATE_PARAMETERS)?.into(),
            words: Regex::new(r"[\p{L}\p{N}]+")?,
            values: Values::new()?,
            placeholders: HashMap::new(),
            counts: HashMap::new(),
            phrases: Vec::new(),
            reserved: HashSet::from(["default".to_owned(), UNKNOWN_MACHINE.to_owned()]),
        };
        users.iter().for_each(|user| identities.learn("user", user));
        runs.iter().for_each(|run| identities.learn_run(run));
        Ok(identities)
    }

    pub fn placeholder(&mut self, kind: &str, secret: &str) -> String {
        let number = || {
            let count = self.counts.entry(kind.to_owned()).or_default();
            *count += 1;
            format!("{kind}#{count}")
        };
        self.placeholders.entry(secret.to_owned()).or_insert_with(number).clone()
    }

    pub fn learn(&mut self, kind: &str, secret: &str) {
        // These name nobody, and are everyday words in a kernel's parameters.
        if ["", "-", "root", "localhost"].contains(&secret)
            || self.placeholders.contains_key(secret)
        {
            return;
        }
        let placeholder = self.placeholder(kind, secret);
        let short = secret.split_once('.').map(|(short, _)| short);
        let short = short.filter(|short| kind == "host" && short.contains(char::is_alphabetic));
        for name in [secret].into_iter().chain(short) {
            self.placeholders.entry(name.to_owned()).or_insert_with(|| placeholder.clone());
            if !name.chars().all(char::is_alphanumeric) {
                let longer = self.phrases.partition_point(|phrase| phrase.len() >= name.len());
                self.phrases.insert(longer, name.to_owned());
            }
        }
    }

    fn learn_run(&mut self, run: &Run) {
        self.learn("file", &run.origin);
        for Machine { name, source, state, host } in &run.machines {
            for state in [state, host].into_iter().flatten() {
                self.learn("host", state.hostname.as_deref().unwrap_or_default());
            }
            let cpu = state.as_ref().and_then(|state| state.cpu.name.as_ref());
            if *source == Source::Imported && name != UNKNOWN_MACHINE && Some(name) != cpu {
                self.learn("host", name);
            }
        }
        for pair in run.command.windows(2) {
            let files = ["-o", "--output", "--plan", "--kernel", "--resume", "--ssh-config"];
            if files.contains(&pair[0].as_str()) || pair[1].starts_with('/') {
                self.learn("path", &pair[1]);
            }
        }
        let Some(plan) = &run.plan else { return };
        self.learn("host", plan.machine.name.as_deref().unwrap_or_default());
        if let Some(Address { user, host, .. }) = &plan.on.address {
            self.learn("host", host);
            self.learn("user", user.as_deref().unwrap_or_default());
        }
        for config in &plan.configs {
            let launcher = &config.process.launcher;
            self.values.learn_command(&launcher.wrap);
            self.learn_command(&launcher.container);
            config.process.command.iter().for_each(|line| self.learn_line(line));
            for (name, value) in &launcher.env {
                self.values.learn(name, value);
                let named = |kind: &&str| name.to_lowercase().contains(kind);
                ["host", "user"].into_iter().filter(named).for_each(|kind| self.learn(kind, value));
            }
        }
        for spec in &plan.workloads {
            match &spec.kind {
                SpecKind::Builtin { workload, .. } => drop(self.reserved.insert(workload.clone())),
                SpecKind::Command { argv, options, .. } => {
                    self.learn_command(argv);
                    options.prepare.iter().for_each(|line| self.learn_line(line));
                    self.learn("path", options.input.as_deref().unwrap_or_default());
                }
                SpecKind::Service(service) => {
                    let name = service.user.as_deref().filter(|user| user.parse::<u32>().is_err());
                    self.learn("user", name.unwrap_or_default());
                }
            }
        }
    }

    fn learn_command(&mut self, argv: &[String]) {
        self.values.learn_command(argv);
        let is_path = |word: &&String| word.contains('/') && !word.contains(['=', ';', '|', ':']);
        argv.iter().filter(is_path).for_each(|word| self.learn("path", word));
    }

    fn learn_line(&mut self, line: &str) {
        self.learn_command(&shlex::split(line).unwrap_or_default());
    }

    /// Replaces the named group of each match.
    fn replace(&mut self, pattern: &Regex, text: &str) -> String {
        let kind = pattern.capture_names().flatten().next().unwrap_or_default();
        let hide = |found: &Captures| {
            let (all, secret) = (found.get_match(), found.name(kind).unwrap_or(found.get_match()));
            if secret.as_str().starts_with("127.") || text[secret.end()..].starts_with('#') {
                return all.as_str().to_owned();
            }
            let (before, after) =
                (&text[all.start()..secret.start()], &text[secret.end()..all.end()]);
            format!("{before}{}{after}", self.placeholder(kind, secret.as_str()))
        };
        pattern.replace_all(text, hide).into_owned()
    }

    /// A kernel command line, without the values that name a disk, a network or a machine.
    pub fn hide_parameters(&mut self, cmdline: &str) -> String {
        self.replace(&self.parameters.clone(), cmdline)
    }

    /// `text` with placeholders. `mask` hides its credentials, once whole variables are hidden.
    pub fn hide(&mut self, text: &str, mask: impl FnOnce(&str) -> String) -> String {
        if self.reserved.contains(text) {
            return text.to_owned();
        }
        let mut clean = mask(&self.values.hide_known(text));
        for phrase in self
            .phrases
            .iter()
            .filter(|phrase| text.contains(*phrase) && phrase.contains(['/', ' ']))
        {
            clean = whole_words(&clean, phrase, &self.placeholders[phrase]);
        }
        // Twice, because a match can use up the space that the next one starts with.
        let patterns = self.patterns.clone();
        for pattern in patterns.iter().chain(patterns.iter()) {
            clean = self.replace(pattern, &clean);
        }
        clean = self.values.hide_assignments(&clean);
        for phrase in self.phrases.iter().filter(|phrase| text.contains(*phrase)) {
            clean = whole_words(&clean, phrase, &self.placeholders[phrase]);
        }
        let hide = |word: &Captures| {
            let (start, end) = (word.get_match().start(), word.get_match().end());
            let is_placeholder = clean[end..].starts_with('#') || clean[..start].ends_with('#');
            let is_place = PLACES.contains(&&word[0])
                && ["--on ", "--on="].iter().any(|flag| clean[..start].ends_with(flag));
            // A name such as `vm` or `build` is also a part of `tsa=vm` and `xnu-build`.
            let is_everyday = word[0].chars().all(char::is_alphabetic)
                && (word[0].len() <= 4 || crate::workload::find(&word[0]).is_some());
            let goes_on = |rest: &str| rest.starts_with(char::is_alphanumeric);
            let is_part = clean[..start].ends_with(['-', '_', '=', '.'])
                || clean[end..].strip_prefix(['-', '_', '=', '.']).is_some_and(goes_on);
            self.placeholders
                .get(&word[0])
                .filter(|_| !(is_placeholder || is_place || (is_everyday && is_part)))
                .map_or(&word[0], String::as_str)
                .to_owned()
        };
        self.words.replace_all(&clean, hide).into_owned()
    }
}
