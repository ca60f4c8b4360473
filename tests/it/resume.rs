//! What `--resume` must not merge into a run.

use crate::support::{Ran, Sandbox, lines_of, repository};

/// A run of `sh prog` in the folder `first`, cut short after two of its six trials.
fn interrupted() -> Sandbox {
    let sandbox = Sandbox::new();
    for (folder, figure) in [("first", 1), ("other", 2)] {
        std::fs::create_dir(sandbox.path(folder)).unwrap();
        sandbox.write(&format!("{folder}/prog"), format!("echo {figure}\n"));
    }
    let line = r"run --configs default --blocks 6 -o ../r.jsonl --metric 'n=(\d)' -- sh prog";
    run_in(&sandbox, "first", line).exits(0);
    let whole = std::fs::read_to_string(sandbox.path("r.jsonl")).unwrap();
    let third = whole.match_indices("{\"trial\"").nth(2).unwrap().0;
    sandbox.write("r.jsonl", &whole[..third]);
    sandbox
}

fn run_in(sandbox: &Sandbox, folder: &str, line: &str) -> Ran {
    sandbox.command(line).current_dir(sandbox.path(folder)).output().unwrap().into()
}

#[test]
fn from_another_folder_it_runs_the_program_of_the_first() {
    let sandbox = interrupted();
    run_in(&sandbox, "other", "run --resume ../r.jsonl").exits(0).says("Carrying on in");
    let trials = lines_of(&sandbox.path("r.jsonl"), "trial");
    assert_eq!(Vec::from_iter(trials.iter().map(|it| &it["metrics"][1]["samples"][0])), [1.0; 6]);
    sandbox.run("report").exits(0);
}

#[test]
fn without_the_first_folder_it_refuses_and_leaves_the_file_alone() {
    let sandbox = interrupted();
    std::fs::remove_dir_all(sandbox.path("first")).unwrap();
    let before = std::fs::read(sandbox.path("r.jsonl")).unwrap();
    run_in(&sandbox, "other", "run --resume ../r.jsonl").exits(2).says("cannot be entered");
    assert_eq!(std::fs::read(sandbox.path("r.jsonl")).unwrap(), before);
}

#[test]
fn an_unfinished_run_of_the_first_release_is_refused_with_the_reason_and_still_reported() {
    let sandbox = Sandbox::new();
    let old = std::fs::read_to_string(repository("tests/fixtures/version-1/result.jsonl")).unwrap();
    sandbox.write("r.jsonl", &old[..old.rfind("{\"end\"").unwrap()]);
    sandbox.run("run --resume r.jsonl").exits(2).says("another release of spectax");
    let text = sandbox.run("report r.jsonl").exits(0).stdout;
    assert!(text.contains("The run is unfinished") && !text.contains("--resume"), "{text}");
}
