//! Plans with mistakes, and plans typed in unusual ways.

use super::*;

fn error(text: &str) -> String {
    parse(Path::new("p.toml"), text).unwrap_err().to_string()
}

#[test]
fn every_error_has_its_line_and_cause() {
    for (text, line, cause) in [
        ("seed = 1\nbudgte = \"1s\"\n", 2, "did you mean `budget`"),
        ("[[workload]]\nname = \"getppid\n", 2, ""),
        ("[[workload]]\nname = \"getpppid\"\n", 2, "did you mean `getppid`"),
        (
            "[[workload]]\nname = \"pipe-stream\"\ncpus = \"same\"\nsise = 1\n",
            4,
            "did you mean `size`",
        ),
        (
            "[[workload]]\nname = \"pipe-stream\"\nsize = [1, -1]\ncpus = \"same\"\n",
            3,
            "not a size",
        ),
        (
            "[[workload]]\nname = \"x\"\ncommand = \"true\"\n[[workload.metric]]\nname = \"m\"\nregx = \"a\"\n",
            6,
            "`regex`",
        ),
        ("[[config]]\nname = \"a\"\n\nenvv = \"A=1\"\n", 4, "did you mean `env`"),
        ("[[config]]\nname = \"default\"\n[[config]]\nname = \"secomp\"\n", 4, "`seccomp`"),
        ("\n[[config]]\nssbd = true\n", 2, "needs a `name`"),
        ("budget = \"soon\"\n[[config]]\nname = \"ssbd\"\n", 1, "not a length of time"),
        ("", 1, "empty"),
    ] {
        let error = error(text);
        assert!(error.starts_with(&format!("p.toml:{line}: ")) && error.contains(cause), "{error}");
    }
}

#[test]
fn values_may_be_typed_in_the_natural_ways() {
    let text =
        "[[config]]\nname = \"a\"\nenv = { N = 100 }\nwrap = [\"nice\", \"a b\"]\nssbd = true\n";
    let settings = parse(Path::new("p.toml"), text).unwrap().definitions.remove(0).settings;
    let expected = [("env", "N=100"), ("wrap", "nice 'a b'"), ("ssbd", "on")];
    assert_eq!(settings, expected.map(|(key, value)| (key.to_owned(), value.to_owned())));
}

proptest::proptest! {
    #![proptest_config(crate::base::testing::seeded(256))]

    #[test]
    fn any_mix_of_plan_lines_is_read_or_placed(
        text in r#"((\[\[(workload|config|workload\.metric)\]\]|(name|size|command|run|env|boot|é|regex) = ("(getppid|pipe-stream|é:|\\u0000|)"|-?[0-9]{1,20}|\[\]|\{\}))\n){0,8}"#
    ) {
        if let Err(error) = parse(Path::new("p.toml"), &text) {
            assert!(error.to_string().starts_with("p.toml:"), "{error}");
        }
    }
}
