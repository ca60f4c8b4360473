//! `build` and `unpack`.

use super::*;

fn shell(sandbox: &Sandbox, script: &str) -> String {
    Ran::from(sandbox.program("sh").args(["-ec", script]).output().unwrap()).exits(0).stdout
}

#[test]
fn every_build_is_clean_and_gets_its_compiler() {
    let sandbox = Sandbox::new();
    let log = open_log(&sandbox);
    let cc = script(&sandbox, "cc", &format!(r#"echo "$*" >>{log}; exec cc "$@""#));
    let configs = format!("--config own:cc={cc} --config own:cflags=-DMINE --configs own");
    sandbox.run(&format!("run build:files=3 {configs} --blocks 2 -o run.jsonl")).exits(0);
    // A warm-up and two trials, each of four objects and the link.
    assert_eq!(fs::read_to_string(log).unwrap().matches("-DMINE").count(), 3 * 5);
    let kind = shell(&sandbox, "findmnt -no FSTYPE -T tmp | tail -1");
    let recorded = fs::read_to_string(sandbox.path("run.jsonl")).unwrap();
    assert!(recorded.contains(&format!(r#""file-system":"{}""#, kind.trim())), "{recorded}");
    sandbox.expect_nothing_left();
}

#[test]
fn a_configurations_variables_win_over_those_of_the_workload() {
    let sandbox = Sandbox::new();
    let log = open_log(&sandbox);
    let note = format!(r#"echo "$JOBS $TAR_OPTIONS" >>{log}; exec "$@""#);
    let note = script(&sandbox, "note", &note);
    let config =
        format!("--config x:env=JOBS=77 --config x:env=TAR_OPTIONS=-m --config x:wrap={note}");
    sandbox.run(&format!("run build unpack --set files=1 {config} --configs x {ONCE}")).exits(0);
    // A warm-up and a trial of each.
    assert_eq!(fs::read_to_string(log).unwrap(), "77 -m\n".repeat(4));
}

#[test]
fn the_users_tree_is_built_in_a_copy() {
    let sandbox = Sandbox::new();
    let log = open_log(&sandbox);
    fs::create_dir(sandbox.path("my tree")).unwrap();
    let makefile = format!("out: in\n\techo built >>{log}\n\tcp in out\nclean:\n\trm -f out\n");
    sandbox.write("my tree/Makefile", makefile);
    let listing = "cd 'my tree'; ls -l --full-time";
    let before = shell(&sandbox, &format!("touch 'my tree/in' 'my tree/out'; {listing}"));
    sandbox.run("run 'build:tree=my tree' --configs default --blocks 2").exits(0);
    assert_eq!(fs::read_to_string(log).unwrap(), "built\n".repeat(3));

    let unclean = sandbox.run("run 'build:tree=my tree,command=make' --configs default --blocks 1");
    assert_fails(&unclean, "built already");
    assert_eq!(shell(&sandbox, listing), before);
    sandbox.expect_nothing_left();
}

#[test]
fn the_users_archives_are_unpacked_and_kept() {
    let sandbox = Sandbox::new();
    shell(
        &sandbox,
        "mkdir -p d/locked; echo x >d/locked/f; chmod 555 d/locked
        tar cJf 'my files.tar.xz' d; zip -qr files.zip d; chmod 755 d/locked; echo x >broken.tar",
    );
    let run = |archive| -> Ran {
        let line = format!("run 'unpack:archive={archive}' --configs default {ONCE}");
        sandbox.as_ordinary_user(&line).output().unwrap().into()
    };
    for archive in ["my files.tar.xz", "files.zip"] {
        assert!(value(&run(archive).exits(0).json(), "unpack", "wall", "default") > 0.0);
        assert!(sandbox.path(archive).exists());
    }
    assert_fails(&run("broken.tar"), "tar");
    assert_fails(&run("absent.tar"), "is not a file");
    sandbox.expect_nothing_left();
}
