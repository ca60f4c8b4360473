//! The shell for a user's line or script.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::Result;

use crate::base::error::usage;
use crate::launch::Launcher;

/// A bash script that fails if a stage of the last pipeline failed. Death by SIGPIPE does not
/// count, since that is how `yes | head` ends. Unlike `pipefail`, it changes nothing about how the
/// script before it runs.
const CHECK_PIPELINE: &str = r#"
set -- "${PIPESTATUS[@]}" $?
while [ $# -gt 2 ]; do
    case $1 in 0|141) shift ;; *) echo "a stage of the pipeline exited with $1" >&2; exit $1 ;; esac
done
exit $2"#;

/// Turns a command line into arguments. Only a line with shell syntax is given to a shell, since
/// the shell's start is timed too.
pub fn words(line: &str) -> Result<Vec<String>> {
    let assigns = line.split_whitespace().next().is_some_and(|word| word.contains('='));
    if assigns || line.contains(|c| "|&;<>()$`*?~\n".contains(c)) {
        return Ok(vec!["sh".into(), "-c".into(), line.into()]);
    }
    split(line)
}

/// Splits a command line as a shell would, without running one.
pub fn split(line: &str) -> Result<Vec<String>> {
    let words = shlex::split(line).filter(|words| !words.is_empty());
    words.ok_or_else(|| usage(format!("`{line}` is empty or has an unclosed quote")))
}

pub fn has_pipe(script: &str) -> bool {
    script.replace("||", "").contains('|')
}

/// The arguments that run `script` in a shell with `flags`, which must end in `c`. A POSIX shell
/// reports only the last stage of a pipeline, so a script with a pipeline runs in bash if that is
/// installed.
pub fn checked(flags: &str, script: &str) -> Vec<String> {
    static BASH: LazyLock<Option<PathBuf>> = LazyLock::new(|| which::which("bash").ok());
    match BASH.as_ref().filter(|_| has_pipe(script)) {
        Some(bash) => {
            let (bash, script) = (bash.to_string_lossy(), format!("{script}\n{CHECK_PIPELINE}"));
            // xpg_echo makes `echo` read backslashes, as dash's does.
            [&*bash, "--posix", "-O", "xpg_echo", flags, &script].map(String::from).into()
        }
        None => ["/bin/sh", flags, script].map(String::from).into(),
    }
}

/// Like [`checked`], but returns a command with the launcher's prefix and variables.
pub fn command(launcher: &Launcher, flags: &str, script: &str) -> Command {
    let words = checked(flags, script);
    let mut command = launcher.command(&words[0]);
    command.args(&words[1..]);
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_stage_fails_the_script_and_a_closed_pipe_does_not() {
        for (script, status) in [
            ("(exit 7) | cat | cat", 7),
            ("cd / && (exit 3) | cat # why", 3),
            ("true | (exit 5)", 5),
            ("yes | head -1", 0),
            ("n=$(false | wc -l); yes | head -1 && exit 4", 4),
            ("false | cat || true; true", 0),
            ("! true | false", 0),
        ] {
            let output = command(&Launcher::default(), "-ec", script).output().unwrap();
            assert_eq!(output.status.code(), Some(status), "{script}");
        }
    }
}
