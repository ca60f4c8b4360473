use std::os::unix::fs::PermissionsExt;

use super::super::standin::{CMDLINE, CUSTOM, GRUBENV, Standin};
use super::*;
use crate::base::error::Unavailable;

const HOME: Restored = Restored::Home { notes: Vec::new() };
const PTI: &str = "/sys/kernel/debug/x86/pti_enabled";

fn terms(most_boots: usize) -> Terms {
    let restore_after = Duration::from_secs(600);
    Terms { id: "one".into(), most_boots, remote: true, restore_after, ..Terms::default() }
}

fn boot(params: &str) -> Boot {
    Boot { params: params.split_whitespace().map(String::from).collect(), kernel: None }
}

fn values(pairs: &[(&str, &str)]) -> Values {
    pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()
}

fn claim(machine: &Standin, terms: &Terms) -> Result<Steward> {
    let mut steward = Steward::new(machine.system());
    steward.claim(terms)?;
    Ok(steward)
}

fn visit(machine: &Standin, steward: &Steward, boot: &Boot, fails: bool) -> Result<Arrival> {
    steward.arm(boot)?;
    steward.reboot()?;
    machine.boot(fails);
    steward.arrive(boot, Duration::ZERO)
}

/// Restores as the guard does, and gives the number of reboots that this took.
fn come_home(machine: &Standin) -> usize {
    let steward = Steward::new(machine.system());
    let is_home = |_: &usize| {
        let away = steward.restore(Return::Guard).unwrap() == Restored::Away;
        if away {
            machine.boot(false);
        }
        !away
    };
    (0..4).find(is_home).unwrap()
}

#[test]
fn an_experiment_cut_off_at_any_program_is_undone_exactly() {
    for users_custom in [None, Some("menuentry 'mine' {\n}")] {
        for programs in 0..=30 {
            let machine = Standin::with_grub();
            users_custom.inspect(|text| machine.put(CUSTOM, text));
            let before = machine.contents();
            machine.fuse.set(programs);
            let experiment = || {
                let steward = claim(&machine, &terms(9))?;
                for params in ["pti=on", "mitigations=off"] {
                    visit(&machine, &steward, &boot(params), false)?;
                    let running = machine.get("/proc/cmdline");
                    assert!(running.contains(params) && !running.contains("nopti"), "{running}");
                    steward.switch(&values(&[("smt", "off"), ("pti_enabled", "0")]))?;
                }
                steward.restore(Return::Controller)
            };
            let outcome = experiment();
            machine.fuse.set(usize::MAX);
            assert!(come_home(&machine) <= 1);
            assert_eq!(machine.contents(), before, "cut after {programs} programs");
            let again = Steward::new(machine.system()).evict(Return::Guard).unwrap();
            assert_eq!(again, Restored::Untouched);
            if programs < 10 || programs == 30 {
                assert_eq!(outcome.is_ok(), programs == 30, "{outcome:?}");
            }
        }
    }
}

#[test]
fn a_boot_that_fails_is_not_tried_again_and_the_others_go_on() {
    let machine = Standin::with_grub();
    let steward = claim(&machine, &terms(2)).unwrap();
    assert!(visit(&machine, &steward, &boot("bad"), true).unwrap_err().is::<BootFailed>());
    assert!(steward.arm(&boot("bad")).unwrap_err().is::<BootFailed>());
    let old = Boot { kernel: Some("4.9.0".into()), ..Boot::default() };
    assert_ne!(visit(&machine, &steward, &old, false).unwrap(), Arrival::Not);
    assert_eq!(machine.get("/proc/sys/kernel/osrelease"), "4.9.0");
    assert_eq!(steward.arrive(&old, Duration::ZERO).unwrap(), Arrival::Not, "one boot, one trial");
    assert!(steward.arm(&old).unwrap_err().to_string().contains("2 boots"));
}

#[test]
fn a_loader_that_keeps_our_entry_selected_ends_the_run() {
    let machine = Standin::with_grub();
    let steward = claim(&machine, &terms(9)).unwrap();
    steward.arm(&boot("pti=off")).unwrap();
    let armed = machine.get(GRUBENV);
    machine.boot(false);
    machine.put(GRUBENV, armed);
    assert!(steward.wake().unwrap_err().to_string().contains("did not clear"));
    assert!(!machine.get(GRUBENV).contains("next_entry"));
    assert!(steward.arm(&boot("pti=on")).is_err());
}

#[test]
fn a_newer_default_kernel_is_left_for_the_original() {
    let machine = Standin::with_grub();
    let before = machine.contents();
    machine.put("/run/default", "BOOT_IMAGE=/vmlinuz-7.0.0 ro");
    visit(&machine, &claim(&machine, &terms(9)).unwrap(), &boot("pti=off"), false).unwrap();
    assert_eq!(come_home(&machine), 2);
    assert_eq!(machine.contents(), before);
}

#[test]
fn a_switch_that_was_set_by_hand_is_set_again_after_the_last_boot() {
    let (machine, smt) = (Standin::with_grub(), "/sys/devices/system/cpu/smt/control");
    machine.put(smt, "off");
    visit(&machine, &claim(&machine, &terms(9)).unwrap(), &boot("pti=off"), false).unwrap();
    machine.put(smt, "on");
    come_home(&machine);
    assert_eq!(machine.get(smt), "off");
}

#[test]
fn the_guard_leaves_a_boot_that_nobody_reaches_and_keeps_the_experiment() {
    let machine = Standin::with_grub();
    let mut steward = claim(&machine, &terms(9)).unwrap();
    steward.arm(&boot("no-network")).unwrap();
    steward.seat = None;
    machine.boot(false);
    assert!(steward.wake().unwrap().is_none());
    let journal = steward.journal().unwrap().unwrap();
    assert_eq!(steward.patience(&journal).unwrap(), journal.terms.restore_after);
    assert!(steward.take_over().unwrap());
    machine.boot(false);
    assert_eq!(machine.get("/proc/cmdline"), CMDLINE);
    steward.attach("one").unwrap();
    let error = steward.arrive(&boot("no-network"), Duration::ZERO).unwrap_err();
    assert!(error.is::<BootFailed>() && error.to_string().contains("could not be reached"));
}

#[test]
fn a_local_run_goes_on_after_its_own_reboots_and_not_after_a_power_cut() {
    let machine = Standin::with_grub();
    let carry = Carry { file: "/r".into(), folder: "/".into(), env: Default::default() };
    let steward =
        claim(&machine, &Terms { remote: false, carry: Some(carry), ..terms(9) }).unwrap();
    steward.arm(&boot("pti=off")).unwrap();
    machine.boot(false);
    assert!(steward.wake().unwrap().is_some());
    steward.arrive(&boot("pti=off"), Duration::ZERO).unwrap();
    machine.boot(false);
    assert!(steward.wake().unwrap().is_none());
    assert!(!steward.take_over().unwrap() && !machine.system().has(JOURNAL));
}

#[test]
fn a_user_who_wants_no_reboot_gets_none_from_anybody() {
    let machine = Standin::with_grub();
    visit(&machine, &claim(&machine, &terms(9)).unwrap(), &boot("pti=off"), false).unwrap();
    let steward = Steward::new(machine.system());
    assert_eq!(steward.evict(Return::User).unwrap(), Restored::Held);
    assert_eq!(steward.restore_own("one", Return::Controller).unwrap(), Restored::Held);
    assert!(!steward.take_over().unwrap() && machine.system().has(JOURNAL));
    machine.boot(false);
    assert!(!steward.take_over().unwrap() && !machine.system().has(JOURNAL));
}

#[test]
fn each_visit_starts_from_the_original_switches() {
    let machine = Standin::with_grub();
    let before = machine.contents();
    let steward = claim(&machine, &terms(0)).unwrap();
    steward.switch(&values(&[("pti_enabled", "0")])).unwrap();
    assert_eq!(machine.get(PTI), "0");
    steward.switch(&values(&[("ibrs_enabled", "1")])).unwrap();
    assert_eq!(machine.get(PTI), "1");
    // As RHEL 7's kernel does when IBRS is switched on.
    machine.put("/sys/kernel/debug/x86/retp_enabled", "0");
    assert_eq!(steward.restore(Return::Guard).unwrap(), HOME);
    assert_eq!(machine.contents(), before);
}

#[test]
fn a_switch_that_the_kernel_lacks_is_refused_with_nothing_written() {
    let machine = Standin::with_grub();
    machine.put("/sys/devices/system/cpu/smt/control", "notsupported");
    let steward = claim(&machine, &terms(0)).unwrap();
    for other in [("smt", "off"), ("ssbd_enabled", "1")] {
        let error = steward.switch(&values(&[("pti_enabled", "0"), other])).unwrap_err();
        assert!(error.is::<Unavailable>() && machine.get(PTI) == "1", "{error}");
    }
}

#[test]
fn neither_a_container_nor_wsl2_is_rebooted() {
    for (path, text, most_boots, why) in [
        ("/run/.containerenv", "", 9, "container (podman)"),
        ("/run/systemd/container", "lxc", 9, "container (lxc)"),
        ("/proc/sys/kernel/osrelease", "6.6.87.2-microsoft-standard-WSL2", 9, ".wslconfig"),
    ] {
        let machine = Standin::with_grub();
        machine.put(path, text);
        let before = machine.contents();
        assert!(claim(&machine, &terms(most_boots)).is_err_and(|e| e.to_string().contains(why)));
        assert_eq!(machine.contents(), before);
    }
}

#[test]
fn one_experiment_holds_the_machine_even_without_its_controller() {
    let machine = Standin::with_grub();
    let local = Terms { remote: false, ..terms(0) };
    let first = claim(&machine, &local).unwrap();
    assert!(claim(&machine, &local).is_err_and(|error| error.to_string().contains("is running")));
    drop(first);
    let other = claim(&machine, &Terms { id: "two".into(), ..local.clone() });
    assert!(other.is_err_and(|error| error.to_string().contains("another experiment")));
    let steward = claim(&machine, &local).unwrap();
    assert_eq!(steward.restore_own("two", Return::Guard).unwrap(), Restored::Untouched);
    assert!(machine.system().has(JOURNAL));
}

#[test]
fn a_journal_that_others_could_have_written_is_not_obeyed() {
    let machine = Standin::with_grub();
    let steward = claim(&machine, &terms(0)).unwrap();
    let open = std::fs::Permissions::from_mode(0o777);
    std::fs::set_permissions(machine.system().path(FOLDER), open).unwrap();
    assert!(steward.restore(Return::Guard).unwrap_err().to_string().contains("writable"));
}
