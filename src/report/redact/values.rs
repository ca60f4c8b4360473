//! Hides the values of environment variables, for `--redact`.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::Result;
use regex::{Captures, Regex};

/// A value as a shell takes it: quoted, quoted inside single quotes, or up to the next space.
const VALUE: &str = r#"(?<value>'\\''.*?'\\''|'[^']*'|"[^"]*"|[^\s'"]+)"#;
/// A shorter value, such as `1` or `new`, is hidden only beside its name: elsewhere it is a word.
const DISTINCTIVE: usize = 8;

pub struct Values {
    assignment: Rc<Regex>,
    placeholder: Regex,
    numbers: HashMap<String, usize>,
    /// Text to look for and what to put in its place, longest first.
    known: Vec<(String, String)>,
}

impl Values {
    pub fn new() -> Result<Self> {
        let name = r"(?:\b[A-Z_][A-Z0-9_]*=|\benv=\w+=)".to_owned();
        Ok(Self {
            assignment: Regex::new(&(name + VALUE))?.into(),
            placeholder: Regex::new(r#"^['"\\]*[a-z]+#\d+['"\\]*$"#)?,
            numbers: HashMap::new(),
            known: Vec::new(),
        })
    }

    /// The same for the same value, so that what differed still differs.
    pub fn placeholder(&mut self, value: &str) -> String {
        let next = self.numbers.len() + 1;
        format!("value#{}", self.numbers.entry(value.to_owned()).or_insert(next))
    }

    /// Remembers a variable, whose value may hold spaces and quotes, or turn up in a message.
    pub fn learn(&mut self, name: &str, value: &str) {
        if value.is_empty() {
            return;
        }
        let placeholder = self.placeholder(value);
        // A workload is named after its command, as a shell would quote it.
        for spelling in [value.to_owned(), value.replace('\'', r"'\''")] {
            self.known.push((format!("{name}={spelling}"), format!("{name}={placeholder}")));
            if value.len() >= DISTINCTIVE {
                self.known.push((spelling, placeholder.clone()));
            }
        }
        self.known.sort_by(|a, b| b.0.len().cmp(&a.0.len()).then(a.cmp(b)));
        self.known.dedup();
    }

    /// Remembers the `NAME=X` that `env` and `sudo` take.
    pub fn learn_command(&mut self, argv: &[String]) {
        let sets_variables =
            |word: &String| matches!(word.rsplit('/').next(), Some("env" | "sudo"));
        for (index, word) in argv.iter().enumerate() {
            // What follows `sh -c` is a script, even if it starts like an assignment.
            let is_variable = |name: &str| {
                name.chars().all(|c| c.is_alphanumeric() || c == '_')
                    && argv[..index].iter().any(sets_variables)
                    && argv[index - 1] != "-c"
            };
            if let Some((name, value)) = word.split_once('=').filter(|it| is_variable(it.0)) {
                self.learn(name, value);
            }
        }
    }

    pub fn hide_known(&self, text: &str) -> String {
        let hide = |text: String, (known, placeholder): &(String, String)| {
            whole_words(&text, known, placeholder)
        };
        self.known.iter().fold(text.to_owned(), hide)
    }

    /// For assignments that stand only in a script or a message.
    pub fn hide_assignments(&mut self, text: &str) -> String {
        let assignment = self.assignment.clone();
        let hide = |found: &Captures| {
            let (all, value) = (&found[0], &found["value"]);
            match self.placeholder.is_match(value) {
                true => all.to_owned(),
                false => all[..all.len() - value.len()].to_owned() + &self.placeholder(value),
            }
        };
        assignment.replace_all(text, hide).into_owned()
    }
}

/// Replaces `phrase` where it is not a part of a longer word.
pub fn whole_words(text: &str, phrase: &str, placeholder: &str) -> String {
    let (mut clean, mut done) = (String::new(), 0);
    for (at, _) in text.match_indices(phrase) {
        let end = at + phrase.len();
        let goes_on = |c: char| c.is_alphanumeric() || c == '/';
        if !text[..at].ends_with(goes_on) && !text[end..].starts_with(goes_on) {
            clean.extend([&text[done..at], placeholder]);
            done = end;
        }
    }
    clean + &text[done..]
}
