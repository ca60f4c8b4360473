//! Masks evident credentials. This is always done, in every format.

mod credentials;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use credentials::{is_credential_name, is_credential_value};

/// A shorter credential is masked only where something marks it, since elsewhere it is any word.
const SHORTEST_ANYWHERE: usize = 6;

/// Replaces credentials by `secret#1`, `secret#2` and so on. Equal credentials get equal numbers and
/// different ones get different numbers, so texts that differ only by a credential stay apart.
#[derive(Default)]
pub struct Secrets {
    numbers: HashMap<String, usize>,
    /// Every credential becomes `***`, since numbers here would not agree with a later report's.
    is_unnumbered: bool,
    /// The credentials seen so far, each after the text that marked it, such as `PGPASSWORD=`.
    known: BTreeSet<(String, String)>,
}

impl Secrets {
    /// Starts with the credentials in this process's environment, which a workload may print.
    pub fn of_environment() -> Self {
        let mut secrets = Self::default();
        for (name, value) in std::env::vars_os() {
            secrets.learn_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        secrets
    }

    /// Remembers the value of a variable or a field, if its name says that it is a credential.
    pub fn learn_variable(&mut self, name: &str, value: &str) {
        if is_credential_name(name) && is_credential_value(value) {
            self.remember(&format!("{name}="), value);
        }
    }

    /// Remembers the credentials in a command, so that they are also found where nothing marks them.
    pub fn learn_words(&mut self, words: &[String]) {
        for (index, offset) in credentials::in_words(words) {
            let (mark, value) = words[index].split_at(offset);
            self.remember(mark, value);
        }
        words.iter().for_each(|word| self.learn(word));
    }

    /// Remembers the credentials in a text, and in the commands that it may quote.
    pub fn learn(&mut self, text: &str) {
        let found = credentials::in_text(text);
        found.iter().for_each(|range| self.remember("", &text[range.clone()]));
        if !found.is_empty() && text.contains(['\'', '"', '\\']) {
            // Each round takes quotes away, so this ends.
            let words =
                shlex::split(text).filter(|words| words.iter().all(|word| word.len() < text.len()));
            self.learn_words(&words.unwrap_or_default());
        }
    }

    fn remember(&mut self, mark: &str, value: &str) {
        // A workload is named after its command, as a shell would quote it.
        for spelling in [value.to_owned(), value.replace('\'', r"'\''")] {
            self.known.insert((mark.to_owned(), spelling));
        }
    }

    /// A name or a command line, with its credentials masked.
    pub fn mask(&mut self, text: &str) -> String {
        // A password such as `postgres` is also a program's name, and masking that would reveal it.
        self.mask_with(text, |value| !value.chars().all(|c| c.is_ascii_lowercase()))
    }

    /// Like [`Self::mask`], for a text that may quote what a program has printed.
    pub fn mask_message(&mut self, text: &str) -> String {
        self.mask_with(text, |_| true)
    }

    /// Masks the arguments that only their neighbours mark, such as the one after `--password`.
    pub fn mask_arguments(&mut self, words: &mut [String]) {
        let mut found = credentials::in_words(words);
        found.sort_unstable();
        found.dedup_by_key(|(index, _)| *index);
        for (index, offset) in found {
            let value = words[index].split_off(offset);
            words[index] += &self.placeholder(&value);
        }
    }

    /// Masks the whole value of a variable or a field, if its name says that it is a credential.
    pub fn mask_variable(&mut self, name: &str, value: &mut String) {
        if is_credential_name(name) && is_credential_value(value) {
            *value = self.placeholder(value);
        }
    }

    fn mask_with(&mut self, text: &str, is_telling: fn(&str) -> bool) -> String {
        self.learn(text);
        let mut found = credentials::in_text(text);
        for (mark, value) in &self.known {
            let anywhere = value.len() >= SHORTEST_ANYWHERE && is_telling(value);
            found.extend(whole_words(text, value).filter(|range| {
                anywhere || (!mark.is_empty() && text[..range.start].ends_with(mark))
            }));
        }
        found.sort_by_key(|range| range.start);
        found.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });
        let (mut masked, mut done) = (String::new(), 0);
        for range in found {
            masked += &text[done..range.start];
            done = range.end;
            masked += &self.placeholder(&text[range]);
        }
        masked + &text[done..]
    }

    fn placeholder(&mut self, value: &str) -> String {
        if self.is_unnumbered {
            return "***".into();
        }
        let next = self.numbers.len() + 1;
        format!("secret#{}", self.numbers.entry(value.to_owned()).or_insert(next))
    }
}

/// The credentials that this process knows of: those of its arguments and its environment, and any
/// that it is told. Its messages pass through them, because standard error ends up in CI logs and
/// a program's output in the result file.
pub fn of_this_process() -> MutexGuard<'static, Secrets> {
    static OWN: LazyLock<Mutex<Secrets>> = LazyLock::new(|| {
        let mut secrets = Secrets { is_unnumbered: true, ..Secrets::of_environment() };
        let arguments = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
        secrets.learn_words(&Vec::from_iter(arguments));
        secrets.into()
    });
    OWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The places where `value` is not a part of a longer word, or of a placeholder.
fn whole_words(text: &str, value: &str) -> impl Iterator<Item = Range<usize>> {
    let ranges = text.match_indices(value).map(|(at, found)| at..at + found.len());
    let goes_on = |c: char| c.is_alphanumeric() || c == '#';
    ranges.filter(move |it| {
        !text[..it.start].ends_with(goes_on) && !text[it.end..].starts_with(goes_on)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::text::shell_join;

    /// Each credential starts with `zq`, and those with several parts have it in every part.
    const PLANTED: &[&str] = &[
        "PASSWORD=zq,a=zq ./app --password -zqzq",
        "curl -u zq: https://hooks.slack.com/services/zq/zq",
        "hey -a bob:zq http://api",
        "smbclient -U bob%zq //host/share",
        "env PGPASSWORD=zq psql",
        "env 'MYSQL_PWD=zq zq' mysql",
        r#"env "API_TOKEN=zq'zq" ./client"#,
        "STRIPE_KEY=zq AWS_SECRET_ACCESS_KEY=zq/zq+zq REDISCLI_AUTH=zq make",
        r#"export DB_PASS="zq zq"; ./load"#,
        "psql postgres://bob:zq@db/z",
        "psql 'postgres://bob:zq/zq@zq@db:5432/z'",
        "redis-cli -u redis://:zq@cache",
        "git clone https://zq0123456789abcdef0123456789@example.com/r",
        "psql 'host=db password=zq user=bob'",
        r#"psql "host=db password='zq zq' user=bob""#,
        "./app 'Server=db;UID=sa;PWD=zq;Encrypt=yes'",
        "./app 'Server=db;Password=zq;zq;User Id=sa'",
        "./app 'bob:zq@tcp(db:3306)/z'",
        "sqlplus scott/zq@orcl",
        "curl 'http://api/x?a=1&api_key=zq&b=2'",
        "curl -H 'Authorization: Basic zq' http://api",
        r#"wrk -H "authorization: Bearer zq" http://api"#,
        r#"curl -H 'Authorization: Digest username="zq", response="zq"' http://api"#,
        "curl -H 'Cookie: id=zq; other=zq' http://api",
        "curl -HX-API-Key:zq http://api",
        "curl --header 'X-Auth-Token: zq' http://api",
        "curl -u bob:zq http://api",
        "curl -su 'bob:zq zq' http://api",
        "curl --user=bob:zq -b id=zq http://api",
        "ab -n 9 -A bob:zq http://api/",
        "redis-server --requirepass zq",
        "redis-benchmark -n 9 -a zq",
        "mysql -uroot -pzq db",
        "sysbench --mysql-password=zq run",
        "./app --password 'zq zq' --token=zq",
        "./app '--password=zq zq'",
        "sshpass -p zq ssh -p 22 host",
        "java -Ddb.password=zq -jar x.jar",
        r#"curl -d '{"user": "bob", "password": "zq zq", "apiKey":"zq"}' http://api"#,
        r#"curl -d "{\"client_secret\":\"zq\"}" http://api"#,
        r#"psql -c "ALTER ROLE bob PASSWORD 'zq zq'""#,
        "./app ghp_zq0123456789abcdefzq eyJzq0123456789.zq0123456789.zq",
        "docker run -e 'DB_PASSWORD=zq zq' image",
        "spectax run --config 'a:env=PGPASSWORD=zq zq'",
    ];

    #[test]
    fn a_credential_is_masked_in_a_line_in_words_and_under_more_quotes() {
        let mut leaks = Vec::new();
        for &line in PLANTED {
            let mut words = shlex::split(line).unwrap();
            let quoted = [shell_join(&words), shell_join(["sh", "-c", line])];
            let texts = [line, &quoted[0], &quoted[1]].map(|text| Secrets::default().mask(text));
            let mut secrets = Secrets::default();
            secrets.learn_words(&words);
            secrets.mask_arguments(&mut words);
            let words = shell_join(words.iter().map(|word| secrets.mask(word)));
            leaks.extend(texts.into_iter().chain([words]).filter(|text| text.contains("zq")));
        }
        assert!(leaks.is_empty(), "{leaks:#?}");
    }

    #[test]
    fn only_the_credential_goes() {
        for (text, expected) in [
            (
                "PGPASSWORD=x psql postgres://bob:y@db/z",
                "PGPASSWORD=secret#1 psql postgres://bob:secret#2@db/z",
            ),
            ("sh -c 'TOKEN=a ./b c'", "sh -c 'TOKEN=secret#1 ./b c'"),
            ("wrk -H 'Cookie: a=b' -t2 url", "wrk -H 'Cookie: secret#1' -t2 url"),
            (r#"a -d '{"auth":{"token":"b"}}'"#, r#"a -d '{"auth":{"token":"secret#1"}}'"#),
            ("app:password=a,size=2", "app:password=secret#1,size=2"),
            ("PGPASSWORD=postgres postgres", "PGPASSWORD=secret#1 postgres"),
        ] {
            assert_eq!(Secrets::default().mask(text), expected);
            assert_eq!(Secrets::default().mask(expected), expected);
        }
        for text in [
            "spec_store_bypass_disable=prctl spec_store_bypass=seccomp PWD=/home",
            "llm --max-tokens 100 --tokenizer bpe --password-file f --no-password db",
            "docker run -u 1000:1000 -p 80:80 nginx:1.27@sha256:0123",
            "curl http://host:8080/to/me@example.com ssh://root@host:22",
            "spectax run --config auth:ssbd=on --config token:env=A=1 -- sort --key=2",
            r#"PGPASSWORD="$PASS" psql --password -h db"#,
            "mysql -p db; mkdir -p a; python -u x.py",
        ] {
            assert_eq!(Secrets::default().mask(text), text);
        }
    }

    #[test]
    fn a_known_credential_is_masked_where_a_program_prints_it() {
        let mut secrets = Secrets::default();
        secrets.learn_variable("PGPASSWORD", "swordfish");
        assert_eq!(
            secrets.mask_message("login with swordfish failed"),
            "login with secret#1 failed"
        );
    }

    proptest::proptest! {
        #![proptest_config(crate::base::testing::seeded(300))]

        #[test]
        fn any_value_is_masked_and_different_ones_stay_apart(a in r#"zq[ é'"\\;&=@:/]{0,4}zq"#, b in "zq[a-c]{1,3}") {
            let mut secrets = Secrets::default();
            let [a, b] = [a, b].map(|it| secrets.mask(&shell_join(["env", &format!("PW={it}"), "a", "--token", &it])));
            assert!(a != b && !a.contains("zq") && !b.contains("zq"), "{a} {b}");
        }

        #[test]
        fn no_text_causes_a_panic(text in r#"(token|-u|mysql -p|Cookie|://|[ é'"\\;=@:\n]){0,12}"#) {
            Secrets::default().mask(&text);
            Secrets::default().mask_arguments(&mut text.split(';').map(String::from).collect::<Vec<_>>());
        }
    }
}
