//! Makes untrusted text safe to show in a terminal or pass to a shell, and wraps and formats
//! messages.

use std::borrow::Cow;
use std::collections::VecDeque;

pub(crate) use super::pattern::regex;

/// Text is laid out for a terminal of this many columns.
pub const WIDTH: usize = 80;

/// Puts `text` on one line, and escapes control characters and those that change the text
/// direction.
pub fn plain(text: &str) -> Cow<'_, str> {
    let acts =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return text.into();
    }
    let spell = |c: char| match c {
        '\t' | '\n' | '\r' => " ".to_owned(),
        c if acts(c) => c.escape_unicode().to_string(),
        c => c.to_string(),
    };
    text.chars().map(spell).collect::<String>().into()
}

/// Like [`plain`], but keeps line breaks.
pub fn plain_lines(text: &str) -> String {
    text.lines().map(plain).collect::<Vec<_>>().join("\n")
}

/// Passes `text` through [`plain`], wraps it to [`WIDTH`] and ends it with a line break. Words are
/// never split.
pub fn paragraph(text: &str, first_indent: &str, later_indent: &str) -> String {
    wrapped(text, WIDTH, first_indent, later_indent)
}

/// Like [`paragraph`], but wraps to `width` columns.
pub fn wrapped(text: &str, width: usize, first_indent: &str, later_indent: &str) -> String {
    let options = textwrap::Options::new(width)
        .initial_indent(first_indent)
        .subsequent_indent(later_indent)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(&plain(text), options) + "\n"
}

/// Joins words into a POSIX shell command line, quoted so that the shell reads the same words back.
pub fn shell_join<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let quote = |word: &str| {
        let bare = |c: char| c.is_ascii_alphanumeric() || "%+,-./:=@_".contains(c);
        if !word.is_empty() && word.chars().all(bare) {
            word.to_owned()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// Formats a count with its noun in the singular or plural: `1 trial`, `2 trials`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Joins names as `a, b and c`. If there are more than `most`, it ends as in `a, b and 5 more`.
pub fn listed<S: AsRef<str>>(names: &[S], most: usize) -> String {
    let mut names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    let more = format!("{} more", (names.len() + 1).saturating_sub(most));
    if names.len() > most {
        names.splice(most - 1.., [more.as_str()]);
    }
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}

/// Keeps the last few kilobytes of a stream of any length, for use in error messages.
#[derive(Debug, Default)]
pub struct Tail(VecDeque<u8>);

impl Tail {
    const BYTES: usize = 4096;
    const LINES: usize = 20;

    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend(&bytes[bytes.len().saturating_sub(Self::BYTES)..]);
        self.0.drain(..self.0.len().saturating_sub(Self::BYTES));
    }

    /// The last lines that are not blank, indented to stand under an error message.
    pub fn text(&self) -> String {
        let bytes: Vec<u8> = self.0.iter().copied().collect();
        let text = super::secrets::of_this_process().mask_message(&String::from_utf8_lossy(&bytes));
        let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        let last = &lines[lines.len().saturating_sub(Self::LINES)..];
        last.iter().map(|line| format!("\n  | {}", plain(line.trim_end()))).collect()
    }

    /// Reads the end of a log file. The result is empty if the file cannot be read.
    pub fn of_file(path: &std::path::Path) -> Self {
        std::fs::File::open(path).map(Self::of_open).unwrap_or_default()
    }

    pub fn of_open(mut file: std::fs::File) -> Self {
        use std::io::{Read, Seek, SeekFrom};
        let mut bytes = Vec::new();
        let _ = file
            .seek(SeekFrom::End(-(Self::BYTES as i64)))
            .or_else(|_| file.seek(SeekFrom::Start(0)));
        let _ = file.take(Self::BYTES as u64).read_to_end(&mut bytes);
        Self(bytes.into())
    }
}

/// Formats a flag as `on` or `off`. An unknown value stays `None`.
pub fn on_off(on: Option<bool>) -> Option<String> {
    Some(if on? { "on" } else { "off" }.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_are_spelled_out() {
        assert_eq!(plain("a\x1b[2Jb\u{9b}\u{202e}\nc"), r"a\u{1b}[2Jb\u{9b}\u{202e} c");
    }

    #[test]
    fn a_shell_gets_the_same_words_back() {
        let words = ["a b", "it's", "$(id)", "", "k=v,w", "*"];
        let script = format!("printf '%s\\n' {}", shell_join(words));
        let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap().lines().collect::<Vec<_>>(), words);
    }

    #[test]
    fn a_tail_keeps_only_the_end() {
        let mut tail = Tail::default();
        (0..10_000).for_each(|n| tail.push(format!("line {n}\n").as_bytes()));
        assert!(tail.0.len() <= Tail::BYTES);
        assert!(tail.text().starts_with("\n  | line 9980\n") && tail.text().ends_with("9999"));
    }
}
