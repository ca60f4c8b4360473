//! Matches the kernel's status strings however a tool has rewritten them.
//!
//! `lscpu` drops colons and wraps in the middle of a word. Phoronix drops commas and the word
//! "CPU", and abbreviates. Only letters and digits survive all of that, so only those are compared.

/// A status string, reduced to what every spelling of it shares.
#[derive(Debug, PartialEq)]
pub struct Wording(String);

impl Wording {
    pub fn new(text: &str) -> Self {
        let letters = text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        Self(
            letters
                .replace("mitigationof", "mitigation")
                .replace("speculativestorebypass", "ssb")
                .replace("cpu", ""),
        )
    }

    /// Whether the status matches any of `patterns`, which are joined by ` | `. A pattern consists
    /// of phrases joined by ` & `, all of which must be present. `^` anchors a phrase to the start,
    /// `$` anchors it to the end, and `!` requires it to be absent. The empty pattern matches
    /// everything.
    pub fn matches(&self, patterns: &str) -> bool {
        patterns.split(" | ").any(|pattern| self.matches_all(pattern))
    }

    fn matches_all(&self, pattern: &str) -> bool {
        pattern.split(" & ").all(|phrase| {
            let wanted = Self::new(phrase).0;
            let found = match (phrase.contains('^'), phrase.ends_with('$')) {
                (true, true) => self.0 == wanted,
                (true, false) => self.0.starts_with(&wanted),
                (false, true) => self.0.ends_with(&wanted),
                (false, false) => self.0.contains(&wanted),
            };
            found != phrase.starts_with('!')
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_lscpu_and_phoronix_agree() {
        let kernel = Wording::new("Mitigation: Clear CPU buffers; SMT vulnerable");
        assert_eq!(kernel, Wording::new("Mitigation; Clear CPU buffers; SM T vulnerable"));
        assert_eq!(kernel, Wording::new("Mitigation of Clear buffers; SMT vulnerable"));
        assert!(kernel.matches("^Mitigation & SMT vulnerable$ & !attempted"));
        assert!(!kernel.matches("^Vulnerable") && !kernel.matches("^Mitigation$"));
    }
}
