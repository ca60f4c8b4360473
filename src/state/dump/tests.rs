use super::*;
use crate::state::{Protection, samples};

fn active(text: &str) -> Vec<&'static str> {
    parse_dump(text).unwrap().active()
}

fn refusal(text: &str) -> String {
    parse_dump(text).unwrap_err().to_string()
}

#[test]
fn lines_wrapped_at_any_width_mean_the_same() {
    let all = [samples::boots(), samples::written(), samples::hosts().unwrap_or_default()].concat();
    let meaning = |state: &State| -> Vec<_> {
        let files = state.vulnerabilities.keys();
        files
            .map(|file| (file.clone(), state.protection(file), state.mechanisms_of(file)))
            .collect()
    };
    let distinct: std::collections::BTreeSet<_> =
        all.iter().map(|(_, s)| &s.vulnerabilities).collect();
    for files in distinct {
        for prefix in ["Vulnerability ", "/sys/devices/system/cpu/vulnerabilities/"] {
            let lines = || files.iter().map(|(file, text)| format!("{prefix}{file}: {text}"));
            let whole = meaning(&parse_dump(&Vec::from_iter(lines()).join("\n")).unwrap());
            for width in [68, 72, 80] {
                let options = textwrap::Options::new(width).break_words(false);
                let by_words = lines().map(|line| textwrap::fill(&line, &options));
                let by_columns = lines().map(|line| {
                    let letters: Vec<char> = line.chars().collect();
                    Vec::from_iter(letters.chunks(width).map(String::from_iter)).join("\n")
                });
                for text in [Vec::from_iter(by_words), Vec::from_iter(by_columns)] {
                    let text = text.join("\n");
                    assert_eq!(meaning(&parse_dump(&text).unwrap()), whole, "{text}");
                }
            }
        }
    }
}

#[test]
fn prose_and_prompts_are_not_taken_for_the_rest_of_a_line() {
    let line = "spec_store_bypass:Mitigation: Speculative Store Bypass disabled";
    for after in ["Thanks, Kim", "root@db:~#", "```", "Kernel: 6.1", "mds:Not affected"] {
        assert_eq!(active(&format!("{line}\n{after}")), ["ssbd"], "{after}");
    }
    let newer = "spectre_v2:Mitigation: IBRS; IBPB:\nconditional; Novelty: yes; RSB filling";
    assert_eq!(active(newer), ["ibrs", "rsb-fill"]);
    let json = r#"{"lscpu": [{"field": "Vulnerability Meltdown:", "data": "Mitigation; PTI"}]}"#;
    assert_eq!(active(&format!("```json\n{json}\n```")), ["pti"]);
    let state = parse_dump("Status: Vulnerable\nHost: db1\nmeltdown:Mitigation: PTI").unwrap();
    assert_eq!(Vec::from_iter(state.vulnerabilities.keys()), ["meltdown"]);
    assert_eq!(active("Flags: fpu vme\npcid pti\nVulnerability Mds: Not affected"), ["pti"]);
}

#[test]
fn cat_names_the_files_of_its_output() {
    let folder = "/sys/devices/system/cpu/vulnerabilities";
    let pasted = format!(
        "[kim@db ~]$ cat {folder}/meltdown\nMitigation: PTI\n# sudo cat /proc/cmdline\nro nosmt\n\
         kim@db:{folder}$ cat mds spectre_v2\nNot affected\nMitigation: IBRS; IBPB:\nconditional; RSB filling\n\
         $ cat {folder}/tsa\ncat: {folder}/tsa: No such file or directory\n"
    );
    let state = parse_dump(&pasted).unwrap();
    assert_eq!(Vec::from_iter(state.vulnerabilities.keys()), ["mds", "meltdown", "spectre_v2"]);
    assert_eq!(state.active(), ["pti", "ibrs", "rsb-fill"]);
    assert_eq!(state.mitigation_params(), ["nosmt"]);
    let unnamed = format!("$ cat {folder}/*\nKVM: Mitigation: VMX disabled\nMitigation: PTI\n");
    assert!(refusal(&unnamed).contains("`cat` of them all leaves the names out"));
}

#[test]
fn the_checker_is_read_by_what_it_quotes() {
    let output = "Kernel is Linux 5.4.0 #1 SMP x86_64\nCPU is Test CPU\n\n\
        CVE-2017-5754 [a title] aka 'another'\n\
        * Mitigated according to the /sys interface:  YES  (the kernel says so)\n\
        > STATUS:  NOT VULNERABLE  (Mitigation: PTI)\n\n\
        CVE-2017-5715 aka 'a title'\n\
        * Mitigated according to the /sys interface: \x1b[42m YES \x1b[0m (Mitigation: IBRS (kernel), IBPB:\n\
        conditional, RSB filling)\n> STATUS:  VULNERABLE  (its own reason)\n\n\
        CVE-2018-3640 aka 'one without a file'\n> STATUS:  VULNERABLE  (its own reason)\n\n\
        CVE-2018-3646 aka 'a title'\n* Information from the /sys interface: Not affected\n";
    let (state, notes) = read_dump(output).unwrap();
    assert_eq!(Vec::from_iter(state.vulnerabilities.keys()), ["l1tf", "meltdown", "spectre_v2"]);
    assert_eq!(
        (state.active(), state.kernel),
        (vec!["pti", "ibrs", "rsb-fill"], Some("5.4.0".into()))
    );
    assert_eq!(notes, [checker::GAP]);
    let silent = "CVE-2017-5754 aka 'a title'\n> STATUS:  NOT VULNERABLE  (its own reason)";
    assert!(refusal(silent).contains("names no vulnerability"));
}

#[test]
fn node_exporter_gives_back_the_kernels_words() {
    let series = |labels: &str| format!("node_cpu_vulnerabilities_info{{{labels}}} 1\n");
    let metrics = [
        r#"codename="meltdown",mitigation="PTI",state="mitigation""#,
        r#"state="not affected", instance="db:9100", codename="l1tf""#,
        r#"codename="mds",mitigation="Clear CPU buffers attempted, no microcode",state="vulnerable""#,
        r#"codename="itlb_multihit",mitigation="KVM: Mitigation: VMX disabled",state="unknown""#,
    ];
    let state = parse_dump(&metrics.map(series).concat()).unwrap();
    assert_eq!(state.active(), ["pti", "verw"]);
    let protection = ["l1tf", "mds", "itlb_multihit"].map(|file| state.protection(file));
    assert_eq!(
        protection,
        [Protection::NotAffected, Protection::Vulnerable, Protection::Mitigated]
    );
}

#[test]
fn a_dump_with_no_known_vulnerability_is_refused_and_a_part_of_one_is_noted() {
    for text in
        ["Status: Vulnerable", "new_bug:Not affected", "Flags: fpu pti", "meltdown: yes please"]
    {
        assert!(refusal(text).contains("names no vulnerability"), "{text}");
    }
    let (_, notes) = read_dump("meltdown:Not affected").unwrap();
    assert!(notes[0].contains("spectre_v1 and spectre_v2"), "{notes:?}");
}

#[test]
fn a_dump_is_partial_if_it_lacks_files_older_than_those_it_has() {
    let first = "meltdown:Not affected\nspectre_v1:Not affected\nspectre_v2:Not affected\n";
    assert_eq!(read_dump(first).unwrap().1, [""; 0]);
    let (_, notes) = read_dump(&format!("{first}retbleed:Not affected")).unwrap();
    assert!(notes[0].contains("partial") && notes[0].contains("mds"), "{notes:?}");
}

/// The CPU's name, family and model, and whether SMT is active.
fn cpu_of(text: &str) -> String {
    let State { cpu, smt_active, .. } = parse_dump(text).unwrap();
    let parts = [cpu.name, cpu.family, cpu.model, smt_active.map(|active| active.to_string())];
    parts.map(|part| part.unwrap_or("?".into())).join("|")
}

#[test]
fn translated_lscpu_is_read_by_the_order_of_its_values() {
    let lscpu = |values: &str| {
        let lines = values.split('|').map(|value| format!("Größe:   {value}\n"));
        lines.collect::<String>() + "Schwachstelle Meltdown: Not affected\n"
    };
    for (values, expected) in [
        (
            "x86_64|Little Endian|16|0-15|GenuineIntel|Intel Xeon|6|85|2|8|1|4",
            "Intel Xeon|6|85|true",
        ),
        (
            "x86_64|1|0|GenuineIntel|12th Gen Intel Core|6|151|1|1|1|2",
            "12th Gen Intel Core|6|151|false",
        ),
        ("x86_64|16|0-15|2|8|1|1|AuthenticAMD|23|1|AMD EPYC 7251|2", "AMD EPYC 7251|23|1|true"),
        ("x86_64|8|0-3|4-7|1|4|1|1|GenuineIntel|6|94|Intel Core|3", "Intel Core|6|94|false"),
        ("x86_64|2|0|1|1|1|1|1|GenuineIntel|6|94|Intel Core|3", "Intel Core|6|94|false"),
        ("aarch64|Little Endian|4|0-3|ARM|Cortex-A76|1|1|4|-|1|r4p1", "Cortex-A76|?|1|false"),
        ("aarch64|32|0-31|1|32|1|1|ARM|1|Neoverse-N1|r3p1", "Neoverse-N1|?|1|false"),
    ] {
        assert_eq!(cpu_of(&lscpu(values)), expected);
    }
    for cut_or_unknown in [
        "x86_64|16|0-15|GenuineIntel|Intel Xeon|85|2|8|1",
        "x86_64|GenuineIntel|Intel Xeon",
        "ppc64le|8|0-7|POWER9|2.2 (pvr 004e 1202)|4",
    ] {
        assert!(refusal(&lscpu(cut_or_unknown)).contains("LC_ALL=C"), "{cut_or_unknown}");
    }
}

#[test]
fn a_kernel_log_gives_its_last_boot_with_any_timestamps() {
    let boot = |release, lines: &str| format!("Linux version {release} (gcc) #1 SMP\n{lines}");
    let log = boot(
        "5.4.0",
        "Spectre V2 : Mitigation: IBRS\nKernel/User page tables isolation: enabled\n",
    ) + &boot(
        "6.12.1",
        "Spectre V2 : Spectre BHI mitigation: SW BHB clearing on syscall and VM exit\n\
             Spectre V2 : Mitigation: Enhanced / Automatic IBRS\n\
             Spectre V2 : mitigation: Enabling conditional Indirect Branch Prediction Barrier\n\
             MDS: Vulnerable\nMDS: Mitigation: Clear CPU buffers\n\
             smpboot: CPU0: Intel(R) Xeon(R) (family: 0x6, model: 0x6a, stepping: 0x6)\n",
    );
    for stamp in ["", "[    0.1] ", "[Mon Mar  2 10:00:00 2026] ", "Mar 02 10:00:00 db kernel: "] {
        let log: String = log.lines().map(|line| format!("{stamp}{line}\n")).collect();
        let (state, notes) = read_dump(&log).unwrap();
        assert_eq!(state.active(), ["eibrs", "verw", "bhb-clear"], "{log}");
        assert_eq!((state.kernel.unwrap(), notes), ("6.12.1".into(), vec![kernel_log::GAP.into()]));
        assert_eq!(cpu_of(&log), "Intel(R) Xeon(R)|6|106|?");
        // Where sysfs speaks too, the log adds nothing.
        assert_eq!(active(&format!("spectre_v2:Mitigation: Retpolines\n{log}")), ["retpoline"]);
    }
    assert!(refusal("Spectre V2 : Mitigation: IBRS\nSpectre V2 : Vulnerable").contains("twice"));
}

#[test]
fn the_log_of_a_real_boot_shows_no_mechanism_that_its_sysfs_lacks() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/boots");
    let mut shown = 0;
    for (name, state) in samples::boots() {
        let text = std::fs::read_to_string(format!("{folder}/{name}.txt")).unwrap();
        let log = Vec::from_iter(text.lines().filter(|line| line.starts_with("dmesg:"))).join("\n");
        let logged = parse_dump(&log).map(|state| state.active()).unwrap_or_default();
        assert!(logged.iter().all(|id| state.active().contains(id)), "{name}: {logged:?}");
        assert_eq!(logged.contains(&"pti"), state.active().contains(&"pti"), "{name}");
        shown += logged.len();
    }
    assert!(shown > 50, "{shown}");
}

#[test]
fn inxi_is_read_in_its_old_layout_too() {
    let text = "Machine:   Type: Laptop Mobo: Acme model: X1 serial: N/A\n\
        CPU:       Topology: Quad Core model: Intel Core i7-8550U bits: 64 type: MT MCP family: 6\n           \
        model-id: 8E (142) stepping: A (10) microcode: F4\n           \
        Vulnerabilities: Type: itlb_multihit status: KVM: VMX disabled\n           \
        Type: spectre_v2 mitigation: IBRS, IBPB: conditional,\n           RSB filling\n\
        Graphics:  Device-1: Intel UHD\n";
    let state = parse_dump(text).unwrap();
    assert_eq!(
        state.vulnerabilities["spectre_v2"],
        "Mitigation: IBRS, IBPB: conditional, RSB filling"
    );
    assert_eq!(state.protection("itlb_multihit"), Protection::Mitigated);
    assert_eq!(cpu_of(text), "Intel Core i7-8550U|6|142|true");
}
