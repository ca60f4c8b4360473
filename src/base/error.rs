//! The kinds of error that change what happens next. Any other error is a failed measurement.

use std::fmt;

/// Declares an error type that holds only a message, so that callers can recognize it by its type.
macro_rules! error_kind {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $name(pub String);

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }

        impl std::error::Error for $name {}
    };
}
pub(crate) use error_kind;

error_kind! {
    /// The command line or an input file is wrong. spectax exits with status 2.
    Usage
}

error_kind! {
    /// This machine cannot run a workload or a configuration, which is then reported as skipped
    /// rather than failed.
    Unavailable
}

error_kind! {
    /// A machine did not boot in one configuration, but can still be used for the others.
    BootFailed
}

error_kind! {
    /// Another experiment holds the machine, so this one has not begun.
    Taken
}

/// The run was stopped by the signal with this number.
#[derive(Debug)]
pub struct Interrupted(pub i32);

pub fn usage(message: impl Into<String>) -> anyhow::Error {
    Usage(message.into()).into()
}

pub fn unavailable(reason: impl Into<String>) -> anyhow::Error {
    Unavailable(reason.into()).into()
}

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stopped by signal {}", self.0)
    }
}

impl std::error::Error for Interrupted {}

/// Builds a usage error for an unknown name, and suggests the closest known name if there is one.
pub fn unknown_name<'a>(
    kind: &str,
    given: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> anyhow::Error {
    let known: Vec<&str> = known.into_iter().collect();
    let hint = match nearest(given, known.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if known.is_empty() => "there are none".to_owned(),
        None if known.len() <= 16 => format!("choose from {}", known.join(", ")),
        None => "`spectax list` shows them all".to_owned(),
    };
    usage(format!("unknown {kind} `{given}`: {hint}"))
}

/// The known name that `given` is most likely a typo of.
pub fn nearest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = given.to_lowercase();
    known
        .into_iter()
        .map(|name| (strsim::damerau_levenshtein(&given, &name.to_lowercase()), name))
        .filter(|(distance, name)| {
            *distance <= (name.len() / 3).max(1) || (given.len() > 2 && name.starts_with(&given))
        })
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typo_finds_its_name_and_nonsense_finds_none() {
        let known = ["getppid", "getpid", "pipe-stream", "ssbd"];
        assert_eq!(nearest("getpppid", known), Some("getppid"));
        assert_eq!(nearest("SBSD", known), Some("ssbd"));
        assert_eq!(nearest("pipe", known), Some("pipe-stream"));
        assert_eq!(nearest("zebra", known), None);
    }
}
