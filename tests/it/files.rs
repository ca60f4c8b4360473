//! The files that `-o` names are kept whole, with their modes, and other people's are left alone.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::support::{BINARY, Ran, Sandbox, files, repository};

fn with_result() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("r.jsonl", fs::read(repository("tests/fixtures/version-1/result.jsonl")).unwrap());
    sandbox
}

/// Runs spectax with `line` after the shell command `first`.
fn after(sandbox: &Sandbox, first: &str, line: &str) -> Ran {
    let script = format!("{first}; exec \"$0\" {line}");
    sandbox.program("sh").args(["-c", &script, BINARY]).output().unwrap().into()
}

#[test]
fn an_estimate_replaces_only_its_own_files() {
    let sandbox = Sandbox::new();
    for (name, content) in [
        ("export.json", r#"{"results": [{"command": "a", "times": [1]}]}"#),
        ("notes.md", "## What spectax estimate said\n"),
        ("index.html", "<!DOCTYPE html><title>Mine</title>"),
        ("backup.prom", "# HELP backup_age Its age.\nbackup_age 1\n"),
    ] {
        let (path, line) = (sandbox.write(name, content), format!("estimate -o {name} -- true"));
        sandbox.run(&line).exits(2).says("did not write it");
        assert_eq!(fs::read_to_string(&path).unwrap(), content);
        // An empty file is what `mktemp` makes.
        sandbox.write(name, "");
        sandbox.run(&line).exits(0);
        sandbox.run(&line).exits(0);
    }
}

#[test]
fn a_file_size_limit_is_an_error_that_leaves_the_old_file_and_no_other() {
    let sandbox = with_result();
    let page = sandbox.write("page.html", "old");
    let before = files(&sandbox.path("")).len();
    after(&sandbox, "ulimit -f 1", "report r.jsonl -o page.html").exits(2).says("too large");
    assert_eq!(fs::read_to_string(page).unwrap(), "old");
    assert_eq!(files(&sandbox.path("")).len(), before);
    after(&sandbox, "ulimit -f 1", "report r.jsonl --format html >out").exits(1).says("too large");
}

#[test]
fn a_rewritten_file_keeps_its_mode_under_any_umask() {
    let sandbox = with_result();
    for (mode, umask) in [(0o644, "umask 077"), (0o600, "umask 0")] {
        let path = sandbox.write("a.prom", "");
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        after(&sandbox, umask, "report r.jsonl -o a.prom").exits(0);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, mode);
    }
}
