//! Splits the kernel command line into words, and masks any secrets in it.

/// Splits a command line as the kernel does: at white space outside double quotes. A no-break space
/// counts as white space.
pub fn words(line: &str) -> Vec<&str> {
    let mut quoted = false;
    let gap = move |c: char| {
        quoted ^= c == '"';
        (c.is_ascii_whitespace() || c == '\u{a0}') && !quoted
    };
    line.split(gap).filter(|word| !word.is_empty()).collect()
}

/// The words as the kernel acts on them: `"pti=off"` and `pti="off"` are both `pti=off`.
pub fn unquoted(line: &str) -> Vec<String> {
    let bare = words(line).into_iter().map(|word| word.replace('"', ""));
    bare.filter(|word| !word.is_empty()).collect()
}

/// Picks the mitigation parameters from unquoted words. Words after `--` are for init, and are
/// ignored.
pub fn mitigation_params(words: &[String]) -> Vec<String> {
    let for_kernel = words.iter().take_while(|word| *word != "--");
    for_kernel.filter(|word| super::is_mitigation_param(word)).cloned().collect()
}

/// Replaces the values in `line` that may be secrets with `***`, since result files get shared.
pub fn masked(line: &str) -> String {
    const NAMES: [&str; 9] =
        ["pass", "pwd", "secret", "token", "key", "cred", "auth", "psk", "setenv"];
    let mask = |word: &str| {
        let Some((name, value)) = word.split_once('=') else { return word.to_owned() };
        // A value may hold settings of its own: `ds=nocloud;token=...`.
        let names = word.rsplit_once('=').map_or(name, |(names, _)| names).to_lowercase();
        let named = NAMES.iter().any(|part| names.contains(part)) || name.ends_with("pw");
        let in_address = value.contains('@') || (value.contains("://") && value.contains('?'));
        if (named || in_address) && !super::is_mitigation_param(word) {
            format!("{}=***", name.trim_start_matches('"'))
        } else {
            word.to_owned()
        }
    };
    words(line).into_iter().map(mask).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_the_rest_stays() {
        let line = "root=UUID=1-2 rd.iscsi.password=\"a b\" spec_store_bypass_disable=on \
                    url=https://me:pw@host/x ds=nocloud;token=abc rootpw=x quiet\n";
        let expected = "root=UUID=1-2 rd.iscsi.password=*** spec_store_bypass_disable=on \
                        url=*** ds=*** rootpw=*** quiet";
        assert_eq!(masked(line), expected);
        assert_eq!(masked(expected), expected);
    }

    proptest::proptest! {
        #![proptest_config(crate::base::testing::seeded(500))]

        #[test]
        fn quoted_words_come_back_and_a_secret_never_does(
            given in proptest::collection::vec("[a-cé=@ .]{1,6}", 0..5),
        ) {
            let line: String = given.iter().map(|word| format!("\"{word}\"\t ")).collect();
            assert_eq!(unquoted(&line), given);
            assert!(!masked(&format!("{line} my.token=\"x y\" {line}")).contains('x'));
        }
    }
}
