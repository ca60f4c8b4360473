//! The text that ends each verb's help. `tests/it/manual.rs` runs every example in it.

pub const MAIN_SHORT: &str = "\
With no command, it does what `spectax estimate` does. `spectax --help` shows examples.";

pub const MAIN: &str = "\
With no command, it does what `spectax estimate` does. Each command's --help has more examples.

Examples:
  Estimate what the mitigations cost a running service, without a reboot:
    spectax estimate --unit postgresql

  Find the functions in a process that pay the most:
    spectax estimate --pid 4242 --by caller

  Predict what turning off page-table isolation would save that process:
    spectax estimate --pid 4242 --configs without-pti

  Measure what each mitigation costs a system call, by booting a guest without it:
    spectax run getppid --on vm --configs auto

  Fail a CI job unless a new build is shown to be at most 5% slower than the old one:
    spectax run -c ./old -c ./new --fail-above 5% --fail-on-inconclusive";

pub const SEE_MORE: &str = "Use --help for all options and for examples.";

pub const ESTIMATE: &str = "\
With nothing to watch, it estimates the cost for a few common kinds of work.

Examples:
  Watch a service for 30 seconds under its usual load, and estimate what mitigations cost it:
    spectax estimate --unit postgresql --duration 30s

  Do the same for one run of a command:
    spectax estimate -- make

  Find the functions in a process whose system calls pay the most:
    spectax estimate --pid 4242 --by caller

  Predict what turning off page-table isolation would save that process:
    spectax estimate --pid 4242 --configs without-pti

  Predict the saving of every configuration that applies to this machine:
    spectax estimate --pid 4242 --configs auto

  Save a process's profile, and later price the same work on another CPU:
    spectax estimate --pid 4242 -o db.profile
    spectax estimate --profile db.profile --cpu \"Sapphire Rapids\"

  Rank the services and containers of the whole machine by what they pay:
    spectax estimate --system --by cgroup";

pub const RUN_SHORT: &str = "\
A trial measures one workload under one configuration, and a block is one trial of each such pair.
Use --help for all options and for examples.";

pub const RUN: &str = "\
Exit status:
  0  The run finished, and --fail-above, if given, did not fail.
  1  A measurement or a requested configuration failed.
  2  An option or an input file was wrong.
  3  The limit of --fail-above was crossed.

Examples:
  Run a few microbenchmarks under the settings that a process can switch without a reboot:
    spectax run

  Measure your own command with and without Speculative Store Bypass Disable (SSBD):
    spectax run --configs default,ssbd -- make

  Measure what each mitigation costs a system call, by booting a guest without it:
    spectax run getppid --on vm --configs auto

  See how long it would take to measure PostgreSQL on another machine, with real reboots:
    spectax run pgbench --on ssh://db1 --configs off,default --dry-run

  Fail a CI job unless a new build is shown to be at most 5% slower than the old one:
    spectax run -c ./old -c ./new --fail-above 5% --fail-on-inconclusive";

pub const REPORT: &str = "\
Examples:
  Write the latest run as a web page that you can send to others:
    spectax report -o report.html

  Combine the result files of many machines into one table:
    spectax report fleet/ --format csv

  Find the day on which a nightly benchmark got slower:
    spectax report --history nightly/

  Analyse your own table of measurements, taking its column `unpatched` as the baseline:
    spectax report times.csv --baseline unpatched";

pub const COMPARE: &str = "\
Examples:
  Compare a run from before an update with one from after it:
    spectax compare before.jsonl after.jsonl

  Compare two folders of runs, as `spectax run --runs` writes them, and save a web page:
    spectax compare unpatched=old/ patched=new/ -o report.html

  Fail a CI job, with exit status 3, if the new runs are more than 5% worse than the old ones:
    spectax compare old=a.jsonl,b.jsonl new=c.jsonl,d.jsonl --fail-above 5%

  See how a workload's estimated cost changed between two saved profiles:
    spectax compare before.profile after.profile";

pub const STATUS: &str = "\
Examples:
  Show the mitigations that are active on this machine:
    spectax status

  Show those of another machine, from the saved output of its `lscpu`:
    spectax status --from other.lscpu

  Check which mitigations a running process has inherited:
    spectax status --pid 4242";

pub const LIST: &str = "\
Examples:
  List everything that can be measured, and the configurations to measure it under:
    spectax list

  Show the parameters of one workload:
    spectax list pgbench

  Show how each mitigation is measured:
    spectax list mitigations";

pub const DOCTOR: &str = "\
Examples:
  Check this machine before you measure on it:
    spectax doctor

  Check that another machine can be rebooted safely for an experiment:
    spectax doctor --on ssh://db1";

pub const RESTORE: &str = "\
Examples:
  Undo the changes that an interrupted experiment left on this machine:
    spectax restore

  Undo them on another machine, but leave its reboot for later:
    spectax restore --on ssh://db1 --no-reboot";
