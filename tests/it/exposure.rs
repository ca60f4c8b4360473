//! What `estimate` finds in a program's own code.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use crate::support::{Ran, Sandbox, row};

/// Spends a second of CPU time on the kind of instruction that its argument names.
const PROGRAM: &str = r#"
#include <time.h>
static int table[8];
int main(int count, char **words) {
    while (clock() < CLOCKS_PER_SEC)
        for (int i = 0; i < 100000; i++)
            if (words[1][0] == 'g')
                __asm__ volatile(".rept 4; vpxor %%ymm1, %%ymm1, %%ymm1; vpcmpeqd %%ymm2, %%ymm2, %%ymm2;"
                                 "vpgatherdd %%ymm2, (%0, %%ymm1, 4), %%ymm0; .endr"
                                 : : "r"(table) : "xmm0", "xmm1", "xmm2");
            else if (words[1][0] == 'r')
                __asm__ volatile("rdrand %%rax" : : : "rax", "cc");
            else
                __asm__ volatile("imul %%rax, %%rax" : : : "rax", "cc");
}"#;

#[test]
fn gathers_and_rdrand_are_found_only_in_the_programs_that_run_them() {
    let sandbox = Sandbox::new();
    sandbox.write("busy.c", PROGRAM);
    let built = sandbox.program("cc").args(["-O2", "-o", "busy", "busy.c"]).output().unwrap();
    Ran::from(built).exits(0);
    for (kind, expected) in [("gather", "gds"), ("rdrand", "srbds"), ("plain", "")] {
        let line = format!("estimate --format json -o {kind}.profile -- ./busy {kind}");
        let found = sandbox.run(&line).exits(0).json();
        for mechanism in ["gds", "srbds"] {
            let exposure = row(&found, "exposure", &[("mechanism", mechanism)]);
            assert_eq!(exposure["exposed"], mechanism == expected, "{kind}: {exposure}");
            let most = exposure["share"]["high"].as_f64().unwrap();
            assert_eq!(most > 0.2, mechanism == expected, "{kind}: {exposure}");
        }
    }
    sandbox.write(
        "other.txt",
        "/sys/devices/system/cpu/vulnerabilities/gather_data_sampling:Mitigation: Microcode\n",
    );
    let text = sandbox.run("estimate --profile gather.profile --from other.txt").exits(0).stdout;
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    assert!(
        text.contains("(GDS) It runs them for") && text.contains("machine slows them"),
        "{text}"
    );
}
