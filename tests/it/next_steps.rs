//! Each verb suggests only what `spectax doctor` allows on this machine.

use serde_json::Value;

use crate::support::{Ran, Sandbox};

#[test]
fn no_verb_suggests_a_place_that_the_doctor_blocks() {
    for is_ordinary in [false, true] {
        let sandbox = Sandbox::new();
        let json = |line: &str| -> Value {
            let line = line.replace("JSON", "--format json");
            let mut command =
                if is_ordinary { sandbox.as_ordinary_user(&line) } else { sandbox.command(&line) };
            Ran::from(command.output().unwrap()).exits(0).json()
        };
        let doctor = json("doctor JSON");
        let suggested =
            [json("estimate JSON -- true"), json("run JSON --configs default --blocks 1 -- true")];
        let suggested = suggested.map(|output| output["next"].to_string());
        let is_blocked = |topic: &str| {
            let mut checks = doctor["checks"].as_array().unwrap().iter();
            checks
                .any(|it| it["topic"] == topic && it["status"] == "blocked" && it["name"] != "qemu")
        };
        for steps in &suggested {
            assert!(!(steps.contains("--on vm") && is_blocked("guests")), "{steps}");
            let by_loader = steps.contains("--on reboot") && !steps.contains("kexec");
            assert!(!(by_loader && is_blocked("reboots")), "{steps}");
        }
    }
}
