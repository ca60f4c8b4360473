use std::os::unix::fs::PermissionsExt;

use super::super::fake::{CMDLINE, CUSTOM, FakeHost, GRUBENV, NEW_ENTRY};
use super::*;
use crate::base::error::Unavailable;

const DONE: Restored = Restored::Done { notes: Vec::new() };
const PTI: &str = "/sys/kernel/debug/x86/pti_enabled";

fn lease(max_boots: usize) -> Lease {
    let restore_after = Duration::from_secs(600);
    Lease { id: "one".into(), max_boots, remote: true, restore_after, ..Lease::default() }
}

fn boot(params: &str) -> Boot {
    Boot { params: params.split_whitespace().map(String::from).collect(), kernel: None }
}

fn values(pairs: &[(&str, &str)]) -> Values {
    pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()
}

fn claim(machine: &FakeHost, lease: &Lease) -> Result<Agent> {
    let mut agent = Agent::new(machine.system());
    agent.preflight(lease.clone(), Vec::new())?;
    agent.claim(lease.clone())?;
    Ok(agent)
}

fn boot_into(
    machine: &FakeHost,
    agent: &mut Agent,
    boot: &Boot,
    fails: bool,
) -> Result<BootStatus> {
    agent.arm(boot.clone())?;
    agent.reboot()?;
    machine.boot(fails);
    agent.confirm_boot(boot.clone(), Duration::ZERO)
}

/// Restores as the watchdog does, and gives the number of reboots that this took.
fn restore_fully(machine: &FakeHost) -> usize {
    let agent = Agent::new(machine.system());
    let is_restored = |_: &usize| {
        let needs_reboot = agent.restore(RebootBy::Watchdog).unwrap() == Restored::NeedsReboot;
        if needs_reboot {
            machine.boot(false);
        }
        !needs_reboot
    };
    (0..4).find(is_restored).unwrap()
}

#[test]
fn an_experiment_cut_off_at_any_program_is_undone_exactly() {
    for users_custom in [None, Some("menuentry 'mine' {\n}")] {
        for programs in 0..=40 {
            let machine = FakeHost::with_grub();
            users_custom.inspect(|text| machine.put(CUSTOM, text));
            let before = machine.contents();
            machine.programs_left.set(programs);
            let experiment = || {
                let mut agent = claim(&machine, &lease(9))?;
                for params in ["pti=on", "mitigations=off"] {
                    boot_into(&machine, &mut agent, &boot(params), false)?;
                    let running = machine.get("/proc/cmdline");
                    assert!(running.contains(params) && !running.contains("nopti"), "{running}");
                    agent.switch(values(&[("smt", "off"), ("pti_enabled", "0")]))?;
                }
                agent.restore(RebootBy::Controller)
            };
            let outcome = experiment();
            machine.programs_left.set(usize::MAX);
            assert!(restore_fully(&machine) <= 1);
            assert_eq!(machine.contents(), before, "cut after {programs} programs");
            let again = Agent::new(machine.system()).force_restore(RebootBy::Watchdog).unwrap();
            assert_eq!(again, Restored::Untouched);
            if programs < 10 || programs == 40 {
                assert_eq!(outcome.is_ok(), programs == 40, "{outcome:?}");
            }
        }
    }
}

#[test]
fn a_boot_that_fails_is_not_tried_again_and_the_others_go_on() {
    let machine = FakeHost::with_grub();
    let mut agent = claim(&machine, &lease(2)).unwrap();
    assert!(boot_into(&machine, &mut agent, &boot("bad"), true).unwrap_err().is::<BootFailed>());
    assert!(agent.arm(boot("bad")).unwrap_err().is::<BootFailed>());
    let old = Boot { kernel: Some("4.9.0".into()), ..Boot::default() };
    assert_ne!(boot_into(&machine, &mut agent, &old, false).unwrap(), BootStatus::NotRequested);
    assert_eq!(machine.get("/proc/sys/kernel/osrelease"), "4.9.0");
    assert_eq!(
        agent.confirm_boot(old.clone(), Duration::ZERO).unwrap(),
        BootStatus::NotRequested,
        "one boot, one trial"
    );
    assert!(agent.arm(old.clone()).unwrap_err().to_string().contains("2 boots"));
}

#[test]
fn a_loader_that_keeps_our_entry_selected_ends_the_run() {
    let machine = FakeHost::with_grub();
    let mut agent = claim(&machine, &lease(9)).unwrap();
    agent.arm(boot("pti=off")).unwrap();
    let armed = machine.get(GRUBENV);
    machine.boot(false);
    machine.put(GRUBENV, armed);
    assert!(agent.after_boot().unwrap_err().to_string().contains("did not clear"));
    assert!(!machine.get(GRUBENV).contains("next_entry"));
    assert!(agent.arm(boot("pti=on")).is_err());
}

#[test]
fn a_newer_default_kernel_is_left_for_the_original() {
    let machine = FakeHost::with_grub();
    let before = machine.contents();
    machine.put("/run/default", "BOOT_IMAGE=/vmlinuz-7.0.0 ro");
    boot_into(&machine, &mut claim(&machine, &lease(9)).unwrap(), &boot("pti=off"), false).unwrap();
    assert_eq!(restore_fully(&machine), 2);
    // If that boot had failed, it would have ended in the default entry.
    assert_eq!(machine.get("/proc/cmdline"), format!("{CMDLINE} panic=10"));
    machine.put("/proc/cmdline", CMDLINE);
    assert_eq!(machine.contents(), before);
}

fn in_an_experiments_boot() -> (FakeHost, Agent) {
    let machine = FakeHost::with_grub();
    let mut agent = claim(&machine, &lease(9)).unwrap();
    boot_into(&machine, &mut agent, &boot("mitigations=off"), false).unwrap();
    (machine, agent)
}

#[test]
fn a_kernel_that_is_installed_meanwhile_gets_the_original_parameters() {
    let (machine, _) = in_an_experiments_boot();
    machine.install_kernel();
    assert_eq!(machine.get(NEW_ENTRY), "options root=/dev/sda2 ro nopti\n");
    restore_fully(&machine);
    assert!(machine.system().list("/etc/kernel").is_empty());

    machine.put("/etc/kernel/cmdline", "mine");
    boot_into(&machine, &mut claim(&machine, &lease(9)).unwrap(), &boot("pti=off"), false).unwrap();
    restore_fully(&machine);
    assert_eq!(machine.get("/etc/kernel/cmdline"), "mine");
}

#[test]
fn an_entry_that_copied_the_running_parameters_is_mended_before_the_reboot() {
    let (machine, agent) = in_an_experiments_boot();
    let running = cmdline::join(&cmdline::words(&machine.get("/proc/cmdline")));
    machine.put(NEW_ENTRY, format!("title a\noptions {running} id=1\nlinux /a\n"));
    assert_eq!(agent.restore(RebootBy::Watchdog).unwrap(), Restored::NeedsReboot);
    assert_eq!(machine.get(NEW_ENTRY), "title a\noptions root=/dev/sda2 ro nopti id=1\nlinux /a\n");
    machine.boot(false);
    assert!(agent.restore(RebootBy::Watchdog).unwrap().message().contains(NEW_ENTRY));
}

#[test]
fn a_copy_that_cannot_be_mended_is_never_called_restored() {
    for file in ["/efi/EFI/Linux/new.efi", "/etc/default/grub", "/boot/efi/EFI/a/grub.cfg"] {
        let (machine, agent) = in_an_experiments_boot();
        machine.put(file, [b"\xff\0", machine.get("/proc/cmdline").as_bytes()].concat());
        assert_eq!(agent.restore(RebootBy::Watchdog).unwrap(), Restored::NeedsReboot);
        machine.boot(false);
        for _ in 0..2 {
            let error = agent.restore(RebootBy::Watchdog).unwrap_err().to_string();
            assert!(error.contains("NOT restored") && error.contains(file), "{error}");
        }
    }
}

#[test]
fn a_switch_that_was_set_by_hand_is_set_again_after_the_last_boot() {
    let (machine, smt) = (FakeHost::with_grub(), "/sys/devices/system/cpu/smt/control");
    machine.put(smt, "off");
    boot_into(&machine, &mut claim(&machine, &lease(9)).unwrap(), &boot("pti=off"), false).unwrap();
    restore_fully(&machine);
    assert_eq!(machine.get(smt), "off");
}

#[test]
fn smt_that_was_off_stays_off_unless_a_configuration_asks_for_it() {
    for (smt, own, asked, stays_off) in [
        ("off", "mitigations=auto,nosmt", "mitigations=off", true),
        ("off", "mds=full,nosmt", "mds=off", true),
        ("off", "", "", true),
        ("off", "mitigations=auto,nosmt", "mitigations=auto", false),
        ("on", "mitigations=auto,nosmt", "mitigations=off", false),
    ] {
        let machine = FakeHost::with_grub();
        machine.put("/proc/cmdline", format!("{CMDLINE} {own}"));
        machine.put("/sys/devices/system/cpu/smt/control", smt);
        boot_into(&machine, &mut claim(&machine, &lease(9)).unwrap(), &boot(asked), false).unwrap();
        assert_eq!(machine.get("/proc/cmdline").contains(" nosmt "), stays_off, "{own}: {asked}");
    }
}

#[test]
fn a_local_run_that_dies_as_it_asks_for_a_reboot_is_not_waited_for() {
    let machine = FakeHost::with_grub();
    let restore_after = Duration::from_secs(600);
    let agent = claim(&machine, &Lease { remote: false, restore_after, ..lease(9) }).unwrap();
    let rebooting_from = Some(agent.system.kernel().boot_id().unwrap());
    let journal = Journal { rebooting_from, ..agent.journal().unwrap().unwrap() };
    assert_eq!(agent.timeout(&journal).unwrap(), watchdog::REBOOT_BEGINS);
}

#[test]
fn the_watchdog_leaves_a_boot_that_nobody_reaches_and_keeps_the_experiment() {
    let machine = FakeHost::with_grub();
    let mut agent = claim(&machine, &lease(9)).unwrap();
    agent.arm(boot("no-network")).unwrap();
    agent.controller_lock = None;
    machine.boot(false);
    assert!(agent.after_boot().unwrap().is_none());
    let journal = agent.journal().unwrap().unwrap();
    assert_eq!(agent.timeout(&journal).unwrap(), journal.lease.restore_after);
    assert!(agent.take_over().unwrap());
    machine.boot(false);
    assert_eq!(machine.get("/proc/cmdline"), CMDLINE);
    agent.attach("one".into()).unwrap();
    let error = agent.confirm_boot(boot("no-network"), Duration::ZERO).unwrap_err();
    assert!(error.is::<BootFailed>() && error.to_string().contains("could not be reached"));
}

#[test]
fn a_local_run_goes_on_after_its_own_reboots_and_not_after_a_power_cut() {
    let machine = FakeHost::with_grub();
    let resume =
        ResumeInfo { file: "/r".into(), folder: "/".into(), env: Default::default(), yes: false };
    let mut agent =
        claim(&machine, &Lease { remote: false, resume: Some(resume), ..lease(9) }).unwrap();
    agent.arm(boot("pti=off")).unwrap();
    machine.boot(false);
    let resumed = watchdog::resume_command(&agent.after_boot().unwrap().unwrap());
    assert_eq!(Vec::from_iter(resumed.get_args()), ["run", "--resume", "/r"], "no --yes is added");
    agent.confirm_boot(boot("pti=off"), Duration::ZERO).unwrap();
    machine.boot(false);
    assert!(agent.after_boot().unwrap().is_none());
    assert!(!agent.take_over().unwrap() && !machine.system().has(JOURNAL));
}

#[test]
fn a_user_who_wants_no_reboot_gets_none_from_anybody() {
    let machine = FakeHost::with_grub();
    boot_into(&machine, &mut claim(&machine, &lease(9)).unwrap(), &boot("pti=off"), false).unwrap();
    let mut agent = Agent::new(machine.system());
    assert_eq!(agent.force_restore(RebootBy::User).unwrap(), Restored::LeftToUser);
    assert_eq!(agent.release("one".into(), RebootBy::Controller).unwrap(), Restored::LeftToUser);
    assert!(!agent.take_over().unwrap() && machine.system().has(JOURNAL));
    machine.boot(false);
    assert!(!agent.take_over().unwrap() && !machine.system().has(JOURNAL));
}

#[test]
fn each_session_starts_from_the_original_switches() {
    let machine = FakeHost::with_grub();
    let before = machine.contents();
    let mut agent = claim(&machine, &lease(0)).unwrap();
    agent.switch(values(&[("pti_enabled", "0")])).unwrap();
    assert_eq!(machine.get(PTI), "0");
    agent.switch(values(&[("ibrs_enabled", "1")])).unwrap();
    assert_eq!(machine.get(PTI), "1");
    // RHEL 7's kernel turns retpolines off when IBRS is switched on.
    machine.put("/sys/kernel/debug/x86/retp_enabled", "0");
    assert_eq!(agent.restore(RebootBy::Watchdog).unwrap(), DONE);
    assert_eq!(machine.contents(), before);
}

#[test]
fn a_switch_that_the_kernel_lacks_is_refused_with_nothing_written() {
    let machine = FakeHost::with_grub();
    machine.put("/sys/devices/system/cpu/smt/control", "notsupported");
    let mut agent = claim(&machine, &lease(0)).unwrap();
    for other in [("smt", "off"), ("ssbd_enabled", "1")] {
        let error = agent.switch(values(&[("pti_enabled", "0"), other])).unwrap_err();
        assert!(error.is::<Unavailable>() && machine.get(PTI) == "1", "{error}");
    }
}

#[test]
fn neither_a_container_nor_wsl2_is_rebooted() {
    for (path, text, max_boots, why) in [
        ("/run/.containerenv", "", 9, "container (podman)"),
        ("/run/systemd/container", "lxc", 9, "container (lxc)"),
        ("/proc/sys/kernel/osrelease", "6.6.87.2-microsoft-standard-WSL2", 9, ".wslconfig"),
    ] {
        let machine = FakeHost::with_grub();
        machine.put(path, text);
        let before = machine.contents();
        assert!(claim(&machine, &lease(max_boots)).is_err_and(|e| e.to_string().contains(why)));
        assert_eq!(machine.contents(), before);
    }
}

#[test]
fn one_experiment_holds_the_machine_even_without_its_controller() {
    let machine = FakeHost::with_grub();
    let local = Lease { remote: false, ..lease(0) };
    let first = claim(&machine, &local).unwrap();
    assert!(claim(&machine, &local).is_err_and(|error| error.to_string().contains("is running")));
    drop(first);
    let other = claim(&machine, &Lease { id: "two".into(), ..local.clone() });
    assert!(other.is_err_and(|error| error.to_string().contains("another experiment")));
    let mut agent = claim(&machine, &local).unwrap();
    assert_eq!(agent.release("two".into(), RebootBy::Watchdog).unwrap(), Restored::Untouched);
    assert!(machine.system().has(JOURNAL));
}

#[test]
fn the_journal_is_private_even_to_whoever_holds_a_leftover_of_it_open() {
    let machine = FakeHost::with_grub();
    let leftover = format!("{JOURNAL}.spectax-new");
    machine.put(&leftover, "");
    let held = File::open(machine.system().path(&leftover)).unwrap();
    claim(&machine, &lease(0)).unwrap();
    assert_eq!(held.metadata().unwrap().len(), 0);
    let mode = machine.system().path(JOURNAL).metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
}

#[test]
fn a_journal_that_others_could_have_written_is_not_obeyed() {
    let machine = FakeHost::with_grub();
    let agent = claim(&machine, &lease(0)).unwrap();
    let open = std::fs::Permissions::from_mode(0o777);
    std::fs::set_permissions(machine.system().path(FOLDER), open).unwrap();
    assert!(agent.restore(RebootBy::Watchdog).unwrap_err().to_string().contains("writable"));
}

#[test]
fn what_the_first_release_left_on_a_host_is_restored() {
    let journal = include_str!("../../../../tests/fixtures/unfinished-host/journal.json");
    for has_rebooted in [false, true] {
        let machine = FakeHost::with_grub();
        let before = machine.contents();
        machine.put(JOURNAL, journal);
        machine.put(CUSTOM, include_str!("../../../../tests/fixtures/unfinished-host/custom.cfg"));
        machine.put(GRUBENV, "saved_entry=0\nnext_entry=spectax-once\n");
        machine.put("/var/lib/spectax/experiment/spectax", "binary");
        machine.put("/etc/systemd/system/spectax-experiment.service", "");
        machine.put("/etc/systemd/system/multi-user.target.wants/spectax-experiment.service", "");
        // The earlier release's watchdog may still be running, and must be able to read what this
        // one saves.
        let saved = serde_json::to_value(Journal::load(&machine.system()).unwrap()).unwrap();
        assert_eq!(saved, journal.parse::<serde_json::Value>().unwrap());
        if has_rebooted {
            machine.boot(false);
        } else {
            machine.put("/sys/devices/system/cpu/smt/control", "off");
        }
        assert_eq!(restore_fully(&machine), usize::from(has_rebooted));
        assert_eq!(machine.contents(), before);
    }
}
