//! Faults at seeded random points of one long experiment, which is resumed after each.
//! `points.sh` says what a point is. `SPECTAX_FAULT_SEED` chooses other ones.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rustix::process::{Pid, Signal, kill_process};

use super::guest::{Guest, PLAIN, UEFI};
use crate::support::{BINARY, Ran, Sandbox, lines_of, repository};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    ControllerKilled,
    AgentKilled,
    /// Over SSH the controller goes first, so that the watchdog has work to be killed in.
    WatchdogKilled,
    PowerCut,
    ConnectionDropped,
    PanicAtBoot,
    DiskFull,
    SecondController,
}
use Fault::*;

const ON_THE_MACHINE: [Fault; 6] =
    [ControllerKilled, WatchdogKilled, PowerCut, PanicAtBoot, DiskFull, SecondController];
const ONLY_OVER_SSH: [Fault; 2] = [AgentKilled, ConnectionDropped];

/// Four trials in each boot, and more boots than any test lets it have.
const RUN: &str = "run --configs default,off --blocks 100 --seed 1 --settle 1ms --set w=1..4 \
                   --warmup 0 --metric 'serial==(\\d+)' --yes -o r.jsonl";
const WORKLOAD: &str = "-- /usr/local/sbin/work {w}";
/// About how many points lead to the first reboot, and from a boot's first trial into the next boot.
const POINTS_OF_A_START: usize = 10;
const POINTS_OF_A_BOOT: usize = 16;
/// systemd restarts a failed watchdog after 15 of them.
const TICKS_WITHOUT_A_WATCHDOG: usize = 20;

const INTERRUPT: &str = "kill -INT $holder";
const SECOND_RUN: &str = "rm -f /root/second.jsonl; answer=$(env -i /usr/local/bin/spectax run getppid \
    --configs default,off --on reboot --yes -o /root/second.jsonl 2>&1); \
    echo $answer | grep -q 'taken by another experiment'";
/// Root may use the reserved blocks too, and `fallocate` leaves the last few.
const FILL: &str = "for top in / /efi/; do fallocate -l $(($(stat -fc '%a * %S' $top))) ${top}filler; \
    cat /dev/zero >>${top}filler; done";
const EMPTY: &str = "rm -f /filler /efi/filler";
/// Prints whatever runs beside the guest's own services, if it has not gone within ten seconds.
const STRAY_PROCESSES: &str = "for try in 1 2 3 4 5 6 7 8 9 10; do \
    all=$(ps -eo args) || exit 1; stray=$(echo \"$all\" | grep -E '[s]pectax|[/]usr/local/sbin/[^d]') || exit 0; \
    sleep 1; done; echo \"$stray\"";
const NO_ENTRY_OF_OURS: &str = "! grep -rs spectax /boot/grub/grubenv /boot/grub/*.cfg /efi/loader \
    | grep . && ! ls /sys/firmware/efi/efivars | grep OneShot";

#[derive(Debug, Clone, Copy)]
struct Injection {
    /// `None` ends the run as Ctrl-C would.
    fault: Option<Fault>,
    /// Points count from the run's first finished trial. Otherwise, from its first change.
    after_a_trial: bool,
    /// It strikes at this point, or at the first later one where it can.
    point: usize,
    /// A fault from outside the guest comes this long after its point.
    delay: Duration,
}

/// One start or resumption of the run, until the machine is back.
struct Attempt {
    injection: Injection,
    /// The controller, or the `ssh` that starts it.
    starter: Child,
    points: usize,
    /// The serial number and the configuration of the trial that began last.
    trial: Option<(usize, String)>,
    trials_finished: usize,
    /// The last point at which the fault was tried.
    place: String,
    /// How many trials had finished when the fault struck.
    struck: Option<usize>,
}

struct Bench {
    guest: Guest,
    controller: Sandbox,
    over_ssh: bool,
    lines: Receiver<String>,
    answers: File,
    trials_begun: usize,
    /// The configuration that each finished trial was booted in, by serial number.
    finished: BTreeMap<usize, String>,
    results: String,
}

impl Bench {
    fn new(hardware: &str, over_ssh: bool) -> Self {
        let controller = Sandbox::new();
        let run = |program, args: &[&str]| {
            Ran::from(controller.program(program).args(args).output().unwrap()).exits(0)
        };
        // Each resumption copies it into the guest.
        run("strip", &["-o", "spectax", BINARY]);
        run("mkfifo", &["points.in", "points.out"]);
        let open = |name| File::options().read(true).write(true).open(controller.path(name));
        let (answers, output) = (open("points.in").unwrap(), open("points.out").unwrap());
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            let mut lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        let port = controller.path("points");
        let guest = Guest::with(&format!("{hardware} -serial pipe:{}", port.display()));
        guest.copy_in(controller.path("spectax").to_str().unwrap(), "/usr/local/bin/spectax");
        guest.copy_in(repository("tests/it/machines/points.sh").to_str().unwrap(), "/root/points");
        guest.shell("/root/points").exits(0);
        let (finished, results) = Default::default();
        Self { guest, controller, over_ssh, lines, answers, trials_begun: 0, finished, results }
    }

    fn start(&self) -> Child {
        let line = match (self.results.is_empty(), self.over_ssh) {
            (false, _) => "run --resume r.jsonl --yes".into(),
            (_, true) => format!("{RUN} {} --restore-after 40s {WORKLOAD}", self.guest.on()),
            (_, false) => format!("{RUN} --on reboot {WORKLOAD}"),
        };
        let mut command = self.guest.ssh(&format!("spectax {line}"));
        if self.over_ssh {
            command = self.controller.program(self.controller.path("spectax"));
            command.args(shlex::split(&line).unwrap());
        }
        let log = File::create(self.controller.path("log")).unwrap();
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn().unwrap()
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.controller.path("log")).unwrap()
    }

    /// Runs until the controller and the watchdog are gone. Says where the fault struck, if it did.
    fn attempt(&mut self, injection: Injection) -> Option<String> {
        let mut attempt = Attempt {
            injection,
            starter: self.start(),
            points: 0,
            trial: None,
            trials_finished: 0,
            place: String::new(),
            struck: None,
        };
        let (deadline, mut unwatched) = (Instant::now() + Duration::from_secs(1800), 0);
        loop {
            assert!(Instant::now() < deadline, "the machine is not back:\n{}", self.log());
            let has_ended = attempt.starter.try_wait().unwrap().is_some();
            let Ok(line) = self.lines.recv_timeout(Duration::from_secs(1)) else { continue };
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["point", boot, machine, pid, ref name @ ..] => {
                    let script = self.at_point(&mut attempt, boot, machine, &name.join(" "), pid);
                    if let Some(script) = script {
                        self.answer(pid, &script);
                    }
                }
                ["struck"] => self.note_struck(&mut attempt),
                ["admitted", ..] => panic!("a second controller was not refused: {line}"),
                ["tick", "original", "free"] if has_ended => break,
                ["tick", "original", "unwatched"] if has_ended => unwatched += 1,
                _ => {}
            }
            if unwatched == TICKS_WITHOUT_A_WATCHDOG {
                // The manual allows this before the watchdog's first start and after its removal.
                self.guest.shell(NO_ENTRY_OF_OURS).exits(0);
                let restore = format!("{EMPTY}; spectax restore >/dev/null");
                attempt.starter = self.guest.ssh(&restore).spawn().unwrap();
                attempt.place += ", which left a journal for `spectax restore`";
                unwatched += 1;
            }
        }
        attempt.starter.wait().unwrap();
        attempt.struck.map(|_| attempt.place)
    }

    fn answer(&self, pid: &str, script: &str) {
        (&self.answers).write_all(format!("\n{pid} {script}\n").as_bytes()).unwrap();
    }

    /// The script that the guest is to run at this point, unless it has had its answer.
    fn at_point(
        &mut self,
        attempt: &mut Attempt,
        boot: &str,
        machine: &str,
        name: &str,
        pid: &str,
    ) -> Option<String> {
        let Injection { fault, after_a_trial, point, delay } = attempt.injection;
        let mut script = self.count_trials(attempt, boot, name);
        if let Some(finished) = attempt.struck {
            let has_survived = name == "trial" && attempt.trials_finished > finished;
            if has_survived && self.over_ssh {
                signal(attempt, Signal::INT);
            } else if has_survived {
                script += &format!("locked && {INTERRUPT}");
            }
            return Some(script);
        }
        if machine == "free" || after_a_trial && attempt.trials_finished == 0 {
            return Some(script);
        }
        attempt.points += 1;
        if attempt.points <= point {
            return Some(script);
        }
        attempt.place = format!("`{name}` in the {boot} boot");
        match (fault, self.over_ssh) {
            (Some(PowerCut), _) | (Some(ControllerKilled), true) => {
                if !delay.is_zero() {
                    self.answer(pid, &script);
                    std::thread::sleep(delay);
                }
                if fault == Some(PowerCut) || attempt.starter.try_wait().unwrap().is_none() {
                    attempt.struck = Some(attempt.trials_finished);
                }
                if fault == Some(PowerCut) {
                    self.guest.cut_power();
                    self.guest.power_on();
                } else {
                    signal(attempt, Signal::KILL);
                }
                return delay.is_zero().then_some(script);
            }
            (Some(WatchdogKilled), true) => signal(attempt, Signal::KILL),
            _ => {}
        }
        Some(script + &self.in_the_guest(fault))
    }

    /// A trial has finished once the run goes on to another, or arms the next boot.
    fn count_trials(&mut self, attempt: &mut Attempt, boot: &str, name: &str) -> String {
        if (name == "trial" || name.contains("spectax-once"))
            && let Some((serial, config)) = attempt.trial.take()
        {
            attempt.trials_finished += 1;
            self.finished.insert(serial, config);
        }
        if name != "trial" {
            return String::new();
        }
        self.trials_begun += 1;
        attempt.trial = Some((self.trials_begun, boot.into()));
        format!("echo serial={}; ", self.trials_begun)
    }

    /// A script that says `struck` and causes the fault, if it can happen at this point.
    fn in_the_guest(&self, fault: Option<Fault>) -> String {
        let end_run = if self.over_ssh { ":" } else { INTERRUPT };
        let (possible, act) = match fault {
            None => ("locked".into(), end_run),
            Some(ControllerKilled | AgentKilled) => ("locked".into(), "kill -9 $holder"),
            Some(WatchdogKilled) => (
                "grep -q $UNIT /proc/self/cgroup".into(),
                "systemctl kill --kill-whom=main --signal=KILL $UNIT",
            ),
            Some(ConnectionDropped) => ("locked".into(), "ss -Kt 'sport = 22' >/dev/null"),
            Some(PanicAtBoot) => (
                "test $boot != original -a ! -s /run/spectax-controller.lock".into(),
                "sleep 0.2; echo c >/proc/sysrq-trigger",
            ),
            Some(DiskFull) => ("true".into(), FILL),
            Some(SecondController) => (
                format!("locked && {{ {SECOND_RUN} && locked || say admitted $answer; }}"),
                end_run,
            ),
            Some(PowerCut) => unreachable!("it is cut from outside"),
        };
        format!("if {possible}; then say struck; {act}; fi")
    }

    fn note_struck(&self, attempt: &mut Attempt) {
        attempt.struck = Some(attempt.trials_finished);
        if self.over_ssh && matches!(attempt.injection.fault, None | Some(SecondController)) {
            signal(attempt, Signal::INT);
        }
    }

    /// No process is left, every boot entry is as it was, and every finished trial is there.
    fn check(&mut self) {
        self.controller.expect_nothing_left();
        // After a power cut, the watchdog can finish before sshd has started.
        self.guest.await_shell("true");
        assert_eq!(self.guest.shell(&format!("{EMPTY}; {STRAY_PROCESSES}")).exits(0).stdout, "");
        self.guest.assert_as_found();
        if !self.over_ssh {
            self.controller.write("r.jsonl", self.guest.shell("cat r.jsonl").stdout);
        }
        let file = self.controller.path("r.jsonl");
        // A run that failed before its first trial has removed its file.
        let results = std::fs::read_to_string(&file).unwrap_or_default();
        assert!(results.starts_with(&self.results), "the result file was rewritten:\n{results}");
        let trials = if results.is_empty() { Vec::new() } else { lines_of(&file, "trial") };
        self.results = results;
        let (mut recorded, mut slots) = (BTreeMap::new(), BTreeSet::new());
        for trial in &trials {
            let serial = crate::support::row(trial, "metrics", &[("name", "serial")]);
            recorded.insert(serial["samples"][0].as_f64().unwrap() as usize, &trial["config"]);
            let slot = ["block", "workload", "config"].map(|key| trial[key].to_string());
            assert!(slots.insert(slot), "taken twice: {trial}");
        }
        for (serial, config) in &self.finished {
            let found = recorded.get(serial).and_then(|config| config.as_str());
            assert_eq!(found, Some(config.as_str()), "trial {serial} in:\n{}", self.results);
        }
    }

    /// That the run gets to the fault's point shows that it has resumed after the last one.
    fn inject(&mut self, injection: Injection) {
        // On a busy machine the watchdog can run out of patience with a controller that is only slow.
        for _ in 0..3 {
            let place = self.attempt(injection);
            let name = std::thread::current().name().unwrap_or_default().to_owned();
            println!("{name}: {injection:?} struck at {place:?}\n{}", self.log());
            self.check();
            if place.is_some() {
                return;
            }
        }
        panic!("the run does not resume");
    }
}

fn signal(attempt: &mut Attempt, signal: Signal) {
    if attempt.starter.try_wait().unwrap().is_none() {
        kill_process(Pid::from_child(&attempt.starter), signal).unwrap();
    }
}

/// Each fault that can happen there, twice.
fn survives_faults(hardware: &str, over_ssh: bool, stream: u64) {
    let seed = std::env::var("SPECTAX_FAULT_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(stream);
    let mut faults = [&ON_THE_MACHINE[..], if over_ssh { &ONLY_OVER_SSH } else { &[] }].concat();
    faults = faults.repeat(2);
    faults.shuffle(&mut random);
    let mut bench = Bench::new(hardware, over_ssh);
    for (index, fault) in faults.into_iter().enumerate() {
        let after_a_trial = index % 3 != 0;
        let points = if after_a_trial { POINTS_OF_A_BOOT } else { POINTS_OF_A_START };
        let delay = Duration::from_millis(random.random_range(0..4000_u64).saturating_sub(2000));
        let point = random.random_range(0..points);
        bench.inject(Injection { fault: Some(fault), after_a_trial, point, delay });
    }
    bench.inject(Injection { fault: None, after_a_trial: true, point: 0, delay: Duration::ZERO });
    let report = bench.controller.run("report r.jsonl --format json").json();
    assert_eq!(report["failures"], serde_json::json!([]));
}

#[test]
#[ignore = "reboots a guest some 30 times"]
fn grub_over_ssh() {
    survives_faults(PLAIN, true, 0);
}

#[test]
#[ignore = "reboots a guest some 30 times"]
fn systemd_boot_over_ssh() {
    survives_faults(UEFI, true, 1);
}

#[test]
#[ignore = "reboots a guest some 20 times"]
fn grub_on_the_machine() {
    survives_faults(PLAIN, false, 2);
}

#[test]
#[ignore = "reboots a guest some 20 times"]
fn systemd_boot_on_the_machine() {
    survives_faults(UEFI, false, 3);
}
