use super::*;

fn fixture(name: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/perf-report");
    std::fs::read_to_string(folder.join(name)).unwrap()
}

fn read(text: &str) -> Result<SymbolShares> {
    assert!(SymbolShares::recognises(text), "{text}");
    SymbolShares::parse(text, "file")
}

fn percent(text: &str) -> String {
    format!("{:.2}", read(text).unwrap().lower_bound * 100.0)
}

#[test]
fn every_layout_of_one_recording_gives_the_same_share() {
    for name in ["children.txt", "no-children.txt", "columns.txt", "quiet.txt", "stacks.folded"] {
        let found = read(&fixture(name)).unwrap();
        assert_eq!(format!("{:.2}", found.lower_bound * 100.0), "0.01", "{name}");
        assert_eq!((found.mechanisms[0].mechanism, found.warnings), ("safe-ret", vec![]), "{name}");
    }
}

#[test]
fn only_a_functions_own_samples_in_the_kernel_count() {
    let rows = "+ 40,00%  2,00%  db  [kernel.vmlinux]  [k] __x86_indirect_thunk_rax\n\
                + 3,00%  3,00%  db  db  [.] __x86_indirect_thunk_rax\n\
                + 1,00%  1,00%  web  [kernel.vmlinux]  [k] __x86_indirect_thunk_rax\n";
    assert_eq!(percent(rows), "3.00");
    assert!(read(rows).unwrap().warnings[0].contains("only 6% of the samples"));
    let stacks = "db;clear_bhb_loop_[k];nmi_[k] 5\ndb;vmlinux`clear_bhb_loop+0x1f 2\n\
                  db;std::map<int, 4> find;clear_bhb_loop_[k] 1\ndb 12\n";
    assert_eq!(percent(stacks), "15.00");
}

#[test]
fn the_event_that_measures_time_is_the_one_read() {
    let report =
        |event, share| format!("# Samples: 1K of event '{event}'\n{share}% [k] its_return_thunk\n");
    assert_eq!(percent(&(report("branch-misses", 70) + &report("cycles:P", 2))), "2.00");
    assert!(
        read(&report("branch-misses", 70)).unwrap().warnings[0].contains("not a measure of time")
    );
    let group = "# Samples: 1K of events 'anon group { cycles, branch-misses }'\n\
                 # Children  Self  Symbol\n 9.00% 60.00% 4.00% 50.00% [k] its_return_thunk\n";
    assert_eq!(percent(group), "4.00");
}

#[test]
fn a_profile_that_cannot_show_the_mitigations_says_so() {
    let warning = |text| read(text).unwrap().warnings.join(" ");
    assert!(warning("100.00% db db [.] main").contains("no samples in the kernel"));
    assert!(warning("100.00% db [unknown] [k] 0xffffffff8110410b").contains("has no name"));
}

#[test]
fn what_is_ambiguous_is_refused_with_its_cause() {
    for (text, cause) in [
        (
            "# Samples: 3K of event 'cycles'\n# Overhead  Shared Object\n 52.54%  libc.so.6\n",
            "--sort symbol",
        ),
        ("# Children  Symbol\n 50.00% [k] srso_safe_ret\n", "no column Self"),
        ("90.00% [k] do_syscall_64\n80.00% [k] srso_safe_ret\n", "line 2: the rows add up"),
        ("1.00% 2.00% 3.00% [k] srso_safe_ret\n", "columns' titles"),
        ("a;srso_safe_ret 1 2\na;b 3 4\n", "two counts"),
        ("a;b 0\n", "no samples"),
    ] {
        let error = read(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_table_with_semicolons_is_no_profile() {
    for table in ["name;time\nold;1 234\nnew;1 240\n", "time;kernel\n1,5;Linux 6\n1,7;Linux 7\n"] {
        assert!(!SymbolShares::recognises(table), "{table}");
    }
}

#[test]
fn every_symbol_belongs_to_a_known_mechanism() {
    for (id, _) in vulnerabilities().flat_map(|entry| entry.symbols) {
        assert!(mechanism(id).is_some(), "{id}");
    }
}
