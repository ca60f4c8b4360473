//! `spectax status`, live and from dumps.

use std::process::Stdio;

use crate::support::{BINARY, Ran, Sandbox, repository, row};

const RUN: &str = "run getppid --configs default,seccomp --blocks 2";

/// The JSON of spectax among mounts of its own, which `setup` makes look like another system's.
fn disguised(setup: &str, line: &str) -> serde_json::Value {
    let (sandbox, script) = (Sandbox::new(), format!("{setup}; exec \"$0\" {line} --format json"));
    let mut command = sandbox.program("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-ec", &script, BINARY]);
    Ran::from(command.output().unwrap()).exits(0).json()
}

#[track_caller]
fn assert_warns(output: &serde_json::Value, text: &str) {
    assert!(output["warnings"].to_string().contains(text), "{:#}", output["warnings"]);
}

fn from(path: &std::path::Path, format: &str) -> Ran {
    Sandbox::new().run(&format!("status --from '{}' --format {format}", path.display())).exits(0)
}

#[test]
fn it_shows_what_sysfs_says() {
    let status = Sandbox::new().run("status --format json").exits(0).json();
    let files = std::fs::read_dir("/sys/devices/system/cpu/vulnerabilities").unwrap();
    let files: Vec<_> = files.map(Result::unwrap).collect();
    assert_eq!(status["vulnerabilities"].as_object().unwrap().len(), files.len());
    for file in files {
        let shown = &status["vulnerabilities"][file.file_name().to_str().unwrap()];
        assert_eq!(shown["raw"], std::fs::read_to_string(file.path()).unwrap().trim());
    }
    assert!(row(&status, "switches", &[("name", "seccomp")])["refused"].is_null());
}

#[test]
fn lscpu_and_its_own_json_give_the_same_protection_as_sysfs() {
    let sandbox = Sandbox::new();
    let live = sandbox.run("status --format json").exits(0);
    let lscpu = |args: &[&str]| std::process::Command::new("lscpu").args(args).output().unwrap();
    for dump in [live.stdout.clone().into_bytes(), lscpu(&[]).stdout, lscpu(&["--json"]).stdout] {
        let read = from(&sandbox.write("dump", dump), "json").json();
        for (file, entry) in live.json()["vulnerabilities"].as_object().unwrap() {
            assert_eq!(read["vulnerabilities"][file]["protection"], entry["protection"], "{file}");
        }
    }
}

#[test]
fn a_kernel_with_no_sysfs_folder_is_measured_and_the_gap_is_named() {
    let setup = "mount -t tmpfs none /sys/devices/system/cpu";
    let (status, report) = (disguised(setup, "status"), disguised(setup, RUN));
    assert_eq!(status["vulnerabilities"], serde_json::json!({}));
    assert!(row(&status, "switches", &[("name", "seccomp")])["refused"].is_null());
    assert!(row(&report, "comparisons", &[("config", "seccomp")])["change"].is_number());
    assert_warns(&status, "does not report its vulnerabilities");
    assert_warns(&report, "does not report its vulnerabilities");
}

#[test]
fn a_container_is_measured_and_told_what_takes_its_host() {
    let setup = "mount -n -t tmpfs none /run; touch /run/.containerenv";
    let (status, report) = (disguised(setup, "status"), disguised(setup, RUN));
    assert!(status["state"]["container"].is_string());
    assert_warns(&status, "running spectax on the host");
    assert_eq!(row(&report, "configs", &[("name", "seccomp")])["check"], "verified");
}

#[test]
fn wsl2_is_told_where_its_parameters_are_set() {
    let sandbox = Sandbox::new();
    let dump = "/proc/sys/kernel/osrelease:6.6.87.2-microsoft-standard-WSL2\n\
                meltdown:Mitigation: PTI\nHypervisor vendor: Microsoft\n";
    let status = from(&sandbox.write("dump", dump), "json").json();
    assert_eq!(status["active"], serde_json::json!(["pti"]));
    assert_warns(&status, ".wslconfig");
    assert_warns(&status, "its host's mitigations");
}

#[test]
fn the_text_of_a_dump() {
    let dump = repository("tests/fixtures/boots/6.12_skylake-server_default.txt");
    insta::assert_snapshot!(from(&dump, "text").stdout);
}

#[test]
fn every_dump_fits_100_columns() {
    let folders = [repository("tests/fixtures/boots"), repository("tests/fixtures/dumps")];
    for folder in folders {
        let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        for path in paths.filter(|path| path.extension().unwrap() == "txt") {
            for line in from(&path, "text").stdout.lines() {
                assert!(line.chars().count() <= 100, "{}: {line}", path.display());
            }
        }
    }
}

#[test]
fn unknown_files_are_kept_and_cannot_act_on_the_terminal() {
    let sandbox = Sandbox::new();
    let dump = sandbox.write(
        "dump",
        "mds:Not affected\nvulnerabilities/new_bug:Mitigation: \x1b]0;x\x07Magic\r\n",
    );
    let mut command = sandbox.command("status --from - --format json");
    let ran = Ran::from(command.stdin(std::fs::File::open(&dump).unwrap()).output().unwrap());
    assert_eq!(ran.json()["vulnerabilities"]["new_bug"]["protection"], "unknown");
    let text = from(&dump, "text").stdout;
    assert!(text.contains("Magic") && !text.contains(['\x1b', '\x07']), "{text}");
}

#[test]
fn many_dumps_are_grouped_and_the_odd_and_the_broken_are_named() {
    let sandbox = Sandbox::new();
    for (name, boot) in [
        ("db1", "skylake-server_nopti"),
        ("db2", "skylake-server_default"),
        ("db3", "skylake-server_pti-on"),
        ("web", "epyc_default"),
    ] {
        let dump = repository(&format!("tests/fixtures/boots/6.12_{boot}.txt"));
        std::fs::copy(dump, sandbox.path(name)).unwrap();
    }
    sandbox.write("torn", "ssh: connection refused\n");
    let fleet = sandbox.run("status --from . --format json").exits(0).json();
    assert_eq!(fleet["groups"][0]["machines"], serde_json::json!(["db2", "db3"]));
    let odd = row(&fleet, "groups", &[("compared_with", "db2")]);
    assert_eq!(odd["gives_up"][0]["vectors"], serde_json::json!(["user_kernel"]));
    row(&fleet, "unreadable", &[("file", "torn")]);
    insta::assert_snapshot!(sandbox.run("status --from db1 db2 db3 web torn").exits(0).stdout);
    sandbox.run("status --from torn missing").exits(2).says("none of the files");
}

#[test]
fn other_tools_dumps_give_the_right_mechanisms() {
    for (name, active) in [
        ("checker-output-a.txt", &["pti"][..]),
        ("wrapped-dump-a.txt", &["eibrs", "bhb-clear", "rsb-fill"]),
        ("other-dump-a.prom", &["pti", "verw"]),
        ("inxi-a.txt", &["retpoline", "safe-ret", "swapgs", "rsb-fill", "stibp"]),
        ("dmesg-a.txt", &["pti", "ibrs", "verw", "swapgs"]),
        ("sysfs-folder-a.d", &["pti", "ibrs"]),
    ] {
        let dump = repository("tests/fixtures/faults").join(name);
        assert_eq!(from(&dump, "json").json()["active"], serde_json::json!(active), "{name}");
    }
}

#[test]
fn a_dump_gives_its_cpu_and_says_that_it_is_partial() {
    let read = |name| from(&repository("tests/fixtures/faults").join(name), "json").json();
    for (file, name) in
        [("locale-cpu-a.txt", "AMD EPYC 7313 16-Core Processor"), ("inxi-a.txt", "AMD EPYC 7443")]
    {
        let state = &read(file)["state"];
        assert_eq!(["name", "family", "model"].map(|key| &state["cpu"][key]), [name, "25", "1"]);
        assert_eq!(state["smt_active"], true);
    }
    for file in ["dmesg-a.txt", "inxi-a.txt", "sysfs-folder-a.d"] {
        assert_warns(&read(file), "partial");
    }
}

#[test]
fn lscpu_gives_the_same_state_in_every_language() {
    let sandbox = Sandbox::new();
    let lscpu = |language: &str| {
        let mut lscpu = sandbox.program("lscpu");
        lscpu.env("LC_ALL", "C.UTF-8").env("LANGUAGE", language).output().unwrap().stdout
    };
    let state = |dump| from(&sandbox.write("dump", dump), "json").json()["state"].clone();
    let english = lscpu("en");
    let expected = state(english.clone());
    // Croatian and Galician each lack a colon, and Finnish is translated only in part.
    for language in ["de", "es", "fi", "fr", "gl", "hr", "ja", "pl", "pt_BR", "ru", "tr", "zh_CN"] {
        let dump = lscpu(language);
        assert_ne!(dump, english, "install util-linux-locales");
        assert_eq!(state(dump), expected, "{language}");
    }
}

#[test]
fn inxi_gives_the_same_protection_as_sysfs() {
    let sandbox = Sandbox::new();
    let live = sandbox.run("status --format json").exits(0).json();
    for flags in [&["-Ca"][..], &["-Ca", "-c0", "-y1"]] {
        let mut inxi = sandbox.program("inxi");
        let dump = inxi.args(flags).env("HOME", sandbox.path("")).output().unwrap().stdout;
        let read = from(&sandbox.write("dump", dump), "json").json();
        for (file, entry) in live["vulnerabilities"].as_object().unwrap() {
            assert_eq!(read["vulnerabilities"][file]["protection"], entry["protection"], "{file}");
        }
    }
}

#[test]
fn a_sosreport_is_one_machine_and_a_folder_of_them_is_a_fleet() {
    let sandbox = Sandbox::new();
    for (host, meltdown) in [("db1", "Mitigation: PTI"), ("db2", "Vulnerable")] {
        for (file, content) in [
            ("sys/devices/system/cpu/vulnerabilities/meltdown", meltdown),
            ("sys/devices/system/cpu/smt/active", "1"),
            ("proc/cpuinfo", "model name\t: Test CPU"),
            ("proc/sys/kernel/osrelease", "5.14.0"),
            ("sos_commands/processor/lscpu", "CPU(s): 8\nVulnerability Meltdown: Vulnerable"),
        ] {
            let path = sandbox.path(&format!("fleet/{host}/{file}"));
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{content}\n")).unwrap();
        }
    }
    std::os::unix::fs::symlink("/proc/cmdline", sandbox.path("fleet/db1/proc/cmdline")).unwrap();
    let status = from(&sandbox.path("fleet/db1"), "json").json();
    let state = &status["state"];
    assert_eq!(status["active"], serde_json::json!(["pti"]));
    assert_eq!([&state["cpu"]["name"], &state["kernel"]], ["Test CPU", "5.14.0"]);
    assert!(state["cpu"]["count"] == 8 && state["smt_active"] == true, "{state}");
    assert!(state["cmdline"].is_null(), "a link out of the folder was followed");

    for paths in ["fleet", "fleet/db1 fleet/db2"] {
        let fleet = sandbox.run(&format!("status --from {paths} --format json")).exits(0).json();
        let groups = fleet["groups"].as_array().unwrap().iter().map(|group| &group["machines"][0]);
        assert_eq!(Vec::from_iter(groups), ["db1", "db2"]);
    }
}

#[test]
fn bad_input_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("empty", "");
    sandbox.write("torn", "{\"lscpu\": [");
    sandbox.write("two", "meltdown:Mitigation: PTI\nmeltdown:Vulnerable\n");
    sandbox.run("status --from empty").exits(2).says("names no vulnerability");
    sandbox.run("status --from torn").exits(2).says("not valid JSON");
    sandbox.run("status --from two").exits(2).says("one machine's state at a time");
    sandbox.run("status --from missing").exits(2).says("cannot read missing");
    sandbox.run("status --pid 4194305").exits(2).says("no process 4194305");
}

#[test]
fn a_process_is_shown_with_its_children() {
    use std::io::{BufRead, BufReader};
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "sh -c 'echo $$; read line'; true"]);
    let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let child = BufReader::new(shell.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let status = Sandbox::new().run(&format!("status --pid {} --format json", shell.id()));
    shell.wait().unwrap();
    let threads = status.exits(0).json()["threads"].as_array().unwrap().clone();
    let pids: Vec<String> = threads.iter().map(|thread| thread["pid"].to_string()).collect();
    assert_eq!(pids, [shell.id().to_string(), child]);
    assert!(threads[1]["store_bypass"].is_string());
}
