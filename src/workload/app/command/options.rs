//! The options that say how the user's command is run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::text::shell_join;

/// The options of the user's command. Each is stored in the result file only if it is set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CommandOptions {
    /// The tool whose output the command prints, or `none`. By default the tool is detected from
    /// the command line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parse: Option<String>,
    /// A script that runs, untimed, before every run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prepare: Option<String>,
    /// The number of untimed runs under each configuration. The default is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warmup: Option<u32>,
    /// The file that the command gets on its standard input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// Exit statuses that count as success, beside 0.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accept_exit: Vec<u8>,
    /// True if the configurations' runs are interleaved in time slices.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub interleave: bool,
    /// The parameter values for this step of a scan.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, String>,
    /// True if the command is `sh -c LINE` for a pipeline, every stage of which must succeed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub check_pipeline: bool,
}

impl CommandOptions {
    /// The command `argv` as it would be typed, with this step's values.
    pub fn line(&self, argv: &[String]) -> String {
        shell_join(argv.iter().map(|word| self.substitute(word)))
    }

    /// `text` with each parameter's value in place of `{NAME}`.
    pub fn substitute(&self, text: &str) -> String {
        let (mut done, mut copied) = (String::new(), 0);
        for (start, name) in placeholders(text) {
            if let Some(value) = self.parameters.get(name) {
                done.extend([&text[copied..start], value]);
                copied = start + name.len() + 2;
            }
        }
        done + &text[copied..]
    }
}

/// The offset and name of each `{NAME}`. `${NAME}` is left to the shell.
pub fn placeholders(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.match_indices('{').filter_map(|(start, _)| {
        let rest = &text[start + 1..];
        let length = rest.find(|c: char| !c.is_alphanumeric() && !"_-".contains(c))?;
        let closed = length > 0 && rest[length..].starts_with('}');
        (closed && !text[..start].ends_with('$')).then(|| (start, &rest[..length]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_scanned_names_are_replaced_and_only_once() {
        let parameters = [("n".into(), "{é}".into()), ("é".into(), "4".into())].into();
        let options = CommandOptions { parameters, ..CommandOptions::default() };
        assert_eq!(
            options.substitute("-j{n} {{é}} ${n} {print} {} {n"),
            "-j{é} {4} ${n} {print} {} {n"
        );
    }
}
