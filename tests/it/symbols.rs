//! Profiles that users already have: the text of `perf report`, and folded stacks.

use crate::support::{Sandbox, repository, row};

#[test]
fn a_perf_report_gives_a_lower_bound_and_the_way_to_the_whole_cost() {
    let sandbox = Sandbox::new();
    let text = std::fs::read(repository("tests/fixtures/faults/perf-report-a.txt")).unwrap();
    sandbox.write("perf.txt", text);
    for verb in ["report", "estimate --profile"] {
        let page = sandbox.run(&format!("{verb} perf.txt")).exits(0).stdout;
        for words in ["8.50%", "lower bound", "Safe RET", "spectax estimate --pid"] {
            assert!(page.contains(words), "{page}");
        }
        let found = sandbox.run(&format!("{verb} perf.txt --format json")).exits(0).json();
        let safe_ret = row(&found, "mechanisms", &[("mechanism", "safe-ret")]);
        assert_eq!(safe_ret["symbols"]["srso_alias_safe_ret"], 0.05);
    }
    sandbox.run("report perf.txt --fail-above 1%").exits(2).says("lower bound");
    sandbox.run("compare a=perf.txt b=perf.txt").exits(2).says("by itself");
}
