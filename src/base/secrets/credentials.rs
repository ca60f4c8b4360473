//! Finds evident credentials in a text, or in the words of a command.
//!
//! A credential is evident from what stands before it, such as `PGPASSWORD=` or `-u bob:`, or from
//! its own shape, such as a JSON Web Token's. When in doubt, a value counts as one.

use std::ops::Range;

use crate::base::pattern::regex;

/// What comes before a credential in the syntax of one program, mostly a one-letter option. MySQL's
/// `-p` must have no space after it.
const PROGRAM_OPTIONS: &str = r"(?x-u) \b (?:
      (?:mysql|mariadb) (?u:[^|;\n]*?) \s'? -p
    | (?:redis-|valkey-|keydb-|memtier_) (?u:[^|;\n]*?) \s -a \s+
    | (?:sshpass) \s+ -p \s*
    | (?:mongo|cqlsh|cypher-shell|login\b) (?u:[^|;\n]*?) \s -p \s+
    | (?:sqlcmd|bcp|ipmitool|mosquitto_) (?u:[^|;\n]*?) \s -P \s*
    | sqlplus (?:\s+-[A-Za-z]+)* \s+ '? \w+ /
    | smbclient (?u:[^|;\n]*?) \s -U \s* '? [\w.\\/-]+ %
    | hooks\.slack\.com/services/
    | ldap (?u:[^|;\n]*?) \s -w \s+
    | curl \s (?:(?u:[^|;\n]*?) \s)? -b \s+
    | ab \s (?:(?u:[^|;\n]*?) \s)? -[AC] \s+
    | (?:https?|hey|oha) \s (?:(?u:[^|;\n]*?) \s)? -a \s+
    | (?:requirepass|masterauth|AUTH|Bearer|(?i:identified\ by)) \s+
)";

/// Patterns whose group is the whole credential: logins in addresses, and well-known tokens.
const SHAPES: &str = r#"(?x)
      :// [^\s/:@'"]* : ([^\s"]+) @
    | :// ([0-9A-Za-z_-]{20,}) @
    | (?:^|[\s='"]) [0-9A-Za-z_.-]+ : ([^\s'"=/:]+) @ [0-9A-Za-z(]
    | :thin:[0-9A-Za-z_]+ / ([^\s'"@/]+) @
    | (?-u:\b) ( (?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_live_|hf_|AKIA|AIza) [0-9A-Za-z_-]{16,}
               | eyJ [0-9A-Za-z_-]{8,} \. [0-9A-Za-z_.-]{8,} )
    | PRIVATE\ KEY----- ([^-]+) -----END
"#;

/// Whether a variable, option, header or field of this name holds a credential.
pub fn is_credential_name(name: &str) -> bool {
    let snake = regex!("([a-z0-9])([A-Z][a-z])").replace_all(name, "${1}_$2");
    let snake = snake.to_lowercase().replace(['-', '.'], "_");
    let holds = regex!(
        r"(?x) (?:password|passwd|passphrase|secret|token|api_?key|credentials?|authorization|cookie) [0-9]* (?:_|$)
        | (?:^|_) (?:pass|pw|auth|psk|bearer|sig|signature|authenticate) [0-9]* $
        | (?:require|ssh|store|key|db|pg)pass$ | masterauth$ | _pwd$
        | (?:access|account|private|secret|license|signing|encryption|master|subscription|auth)_?key$"
    );
    // These say where a credential is or what it is like, as in `--password-file`.
    let describes = regex!(
        r"^_*(?:no|skip|ask|max|min|num|per)_|_(?:file|path|dir|stdin|fd|env|name|type|length|size|count|limit|ttl|timeout|url|jar|encryption)$"
    );
    // `PWD` is the working folder, and `Pwd` is a key of a connection string.
    let is_special = matches!(name, "Pwd" | "pwd") || name.ends_with("_KEY");
    is_special || (holds.is_match(&snake) && !describes.is_match(&snake))
}

/// Whether a value is worth hiding. A switch, a reference to a variable and a placeholder are not.
pub fn is_credential_value(value: &str) -> bool {
    let harmless = regex!(
        r"^(?:|(?i:on|off|true|false|yes|no|none|null)|\$[A-Z_][A-Z0-9_]*|\$\{[0-9A-Za-z_]+\}|\$\(.*|\*\*\*|[a-z]+#[0-9]+)$"
    );
    !harmless.is_match(value)
}

/// The start of a value that the text before it marks as a credential.
struct Start {
    at: usize,
    extent: Extent,
}

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    /// One value of a list, as in a connection string, a URL's query or a JSON object.
    Value,
    /// Up to the next space, as the value of a variable or an option.
    Word,
    /// The rest of an argument, spaces included, as in an HTTP header.
    Argument,
}

fn starts(text: &str) -> Vec<Start> {
    let mut found = Vec::new();
    let named = regex!(r#"([0-9A-Za-z_.-]+)(?:(\\*["']\]? *[:=] *)|( *= *)|(: *)|( +))"#);
    for parts in named.captures_iter(text) {
        let (name, at) = (&parts[1], parts.get_match().end());
        let (before, rest) = (&text[..parts.get_match().start()], &text[at..]);
        let is_connection_key = name == "PWD" && before.ends_with(';');
        if !is_connection_key && !is_credential_name(name) {
            continue;
        }
        let is_header = regex!("(?i)^x-|authorization$|cookie$|-(?:key|token)$").is_match(name);
        let extent = match (parts.get(3), parts.get(4), parts.get(5)) {
            // In `PASSWORD= make`, the variable is empty.
            (Some(sign), ..) if sign.as_str().starts_with("= ") => continue,
            (_, Some(_), _) if is_header => Extent::Argument,
            // A configuration may be called `auth`, as in `--config auth:ssbd=on`.
            (_, Some(colon), _) if colon.len() == 1 || name.len() <= 4 => continue,
            // A name and a space mark a value in an option, and in SQL's `PASSWORD 'x'`.
            (.., Some(_)) if !name.starts_with('-') && !rest.starts_with('\'') => continue,
            (.., Some(_)) if regex!(r"^-(?:-|[A-Za-z](?:\s|$))").is_match(rest) => continue,
            _ if parts.get(2).is_some() && rest.starts_with(['{', '[']) => continue,
            _ if !is_connection_key && regex!("^-|^[A-Z0-9_]+$").is_match(name) => Extent::Word,
            _ => Extent::Value,
        };
        found.push(Start { at, extent });
    }
    let after_options = regex!(PROGRAM_OPTIONS).find_iter(text);
    found.extend(after_options.map(|option| Start { at: option.end(), extent: Extent::Word }));
    let logins = regex!(r#"(?:^|\s)(?:-[A-Za-z]*u *|--(?:proxy-)?user[ =]+)['"\\]*([^\s:'"=]*):"#);
    for login in logins.captures_iter(text) {
        let at = login.get_match().end();
        // `-u 1000:1000` is a user and a group, and `-u http://host` is an address.
        if login[1].parse::<u32>().is_err() && !text[at..].starts_with("//") {
            // With an empty password, the user's name is an API key.
            let is_key = !text[at..].starts_with(|c: char| !c.is_whitespace());
            found.push(Start {
                at: if is_key { at - 1 - login[1].len() } else { at },
                extent: Extent::Word,
            });
        }
    }
    found
}

/// The credentials in any text: a command line, a script, a name or a message.
pub fn in_text(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::from_iter(starts(text).iter().map(|start| value(text, start)));
    for parts in regex!(SHAPES).captures_iter(text) {
        let Some(part) = parts.iter().skip(1).flatten().next() else { continue };
        // A port with a path after it is no password, and neither is the tag of an image.
        let is_other = regex!("^[0-9]+[/?]").is_match(part.as_str())
            || text[part.end()..].starts_with("@sha256:");
        found.extend((!is_other).then(|| part.range()));
    }
    found.retain(|range| is_credential_value(&text[range.clone()]));
    found
}

/// The credentials that fill an argument of a command to its end, which may hold spaces and quotes.
/// Each is the index of the argument, and the offset in it.
pub fn in_words(words: &[String]) -> Vec<(usize, usize)> {
    let locate = |start: &Start| {
        let mut offset = start.at;
        let index = words.iter().position(|word| {
            let is_inside = offset <= word.len();
            offset -= if is_inside { 0 } else { word.len() + 1 };
            is_inside
        })?;
        let (before, value) = words[index].split_at(offset);
        let previous = index.checked_sub(1).map_or("", |it| words[it].as_str());
        // `PW=x cmd` after `sh -c` or `ssh HOST` is a script, and `PW=x y` after `env` is a value.
        let is_variable = regex!("^[0-9A-Za-z_]+=$").is_match(before)
            && previous != "-c"
            && words[..index]
                .iter()
                .any(|word| regex!("(?:^|/)(?:env|sudo|export)$|^-e$|^--env$").is_match(word));
        let is_option =
            regex!(r#"^(?:|-[^\s=]*=?|\S*env=[0-9A-Za-z_]+=|[^\s='"]*: ?|[0-9A-Za-z_]+[/%])$"#)
                .is_match(before)
                && (start.extent == Extent::Argument || !before.ends_with(' '));
        ((is_variable || is_option) && is_credential_value(value)).then_some((index, offset))
    };
    starts(&words.join(" ")).iter().filter_map(locate).collect()
}

/// Where the value that begins at `start` ends, without its quotes.
fn value(text: &str, start: &Start) -> Range<usize> {
    // The first is how a shell spells a single quote inside single quotes.
    const QUOTES: [&str; 4] = [r"'\''", r#"\""#, "\"", "'"];
    let rest = &text[start.at..];
    if let Some(quote) = QUOTES.into_iter().find(|quote| rest.starts_with(quote)) {
        let inside = &rest[quote.len()..];
        let is_escaped = |at: usize| match quote {
            "'" => {
                inside[at..].starts_with(QUOTES[0])
                    || inside[..at].ends_with(r"'\")
                    || inside[..at].ends_with(r"'\'")
            }
            _ => inside[..at].ends_with('\\'),
        };
        let end = inside.match_indices(quote).map(|(at, _)| at).find(|at| !is_escaped(*at));
        // With no second quote, the first one closes what came before, as in `grep 'token='`.
        return start.at + quote.len()..start.at + quote.len() + end.unwrap_or(0);
    }
    let ends = match start.extent {
        Extent::Argument => regex!(r#"\\?['"`](?:\s|$|[,;)}\]\\])|\n"#),
        Extent::Word => regex!(r#"\s|\\?['"`](?:\s|$|[,;)}\]\\])|[;,](?:\s|$)"#),
        Extent::Value => regex!(
            r#"\s|\\?['"`](?:\s|$|[,;)}\]\\])|[;&,](?:[\s&"]|$|[A-Za-z][0-9A-Za-z_ -]*=)|\}+(?:$|['"])"#
        ),
    };
    let goes_on = |end: &::regex::Match| {
        rest[..end.start()].ends_with('\\')
            || rest[end.start()..]
                .strip_prefix(QUOTES[0])
                .is_some_and(|it| it.starts_with(char::is_alphanumeric))
    };
    let end = ends.find_iter(rest).find(|end| !goes_on(end));
    start.at..start.at + end.map_or(rest.len(), |end| end.start())
}
