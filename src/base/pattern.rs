//! Regular expressions that are fixed in the source.

/// A regular expression that is compiled on first use.
macro_rules! static_regex {
    ($pattern:expr) => {{
        #[allow(clippy::expect_used, reason = "the pattern is fixed, and tests compile it")]
        static REGEX: std::sync::LazyLock<::regex::Regex> =
            std::sync::LazyLock::new(|| ::regex::Regex::new($pattern).expect("a valid pattern"));
        &*REGEX
    }};
}
pub(crate) use static_regex as regex;
