use super::samples::{boot, boots, hosts, written};
use super::*;

fn words(line: &str) -> Vec<String> {
    cmdline::words(line).into_iter().map(String::from).collect()
}

/// Summarizes each state on one line: the mechanisms that it pays for, and every file that is not
/// fully mitigated.
fn meanings(states: &[(String, State)]) -> String {
    let line = |(name, state): &(String, State)| {
        let with = |wanted| {
            let files =
                state.vulnerabilities.keys().filter(|file| state.protection(file) == wanted);
            files.cloned().collect::<Vec<_>>().join(" ")
        };
        let lists = [
            ("active", state.active().join(" ")),
            ("partial", with(Protection::Partial)),
            ("vulnerable", with(Protection::Vulnerable)),
            ("unknown", with(Protection::Unknown)),
        ];
        let lists = lists.iter().filter(|(_, list)| !list.is_empty());
        let lists: String = lists.map(|(label, list)| format!("  {label}: {list}\n")).collect();
        format!("{name}: {} files\n{lists}", state.vulnerabilities.len())
    };
    states.iter().map(line).collect()
}

#[test]
fn dumps_are_understood() {
    insta::assert_snapshot!(
        "our_own_dumps_are_understood",
        meanings(&[boots(), written()].concat())
    );
    if let Some(hosts) = hosts() {
        insta::assert_snapshot!("other_peoples_dumps_are_understood", meanings(&hosts));
    }
}

#[test]
fn wrapped_values_are_joined_as_they_were() {
    let (_, state) = written().into_iter().find(|(name, _)| name == "eibrs-wrapped").unwrap();
    assert_eq!(
        state.vulnerabilities["spectre_v2"],
        "Mitigation; Enhanced / Automatic IBRS; IBPB conditional; PBRSB-eIBRS SW sequence; \
         BHI SW loop, KVM SW loop"
    );
    assert_eq!(state.vulnerabilities["some_future_bug"], "Mitigation; Something new");
}

#[test]
fn colours_and_head_output_are_read() {
    let coloured = "\x1b[35m\x1b[Kmeltdown\x1b[m\x1b[K\x1b[36m\x1b[K:\x1b[m\x1b[KMitigation: PTI";
    for text in [coloured, "==> meltdown <==\nMitigation: PTI\n\n==> mds <==\nNot affected\n"] {
        assert_eq!(parse_dump(text).unwrap().active(), ["pti"]);
    }
}

#[test]
fn a_bare_name_from_grep_is_kept_whatever_it_says() {
    let state = parse_dump(">\u{a0}mds:Not affected\nnew_bug:Pending\nroot@db:~# exit\n").unwrap();
    assert_eq!(Vec::from_iter(state.vulnerabilities.keys()), ["mds", "new_bug"]);
    assert_eq!(state.protection("new_bug"), Protection::Unknown);
}

#[test]
fn a_modules_other_parameters_are_no_switches() {
    let folder = "/sys/module/kvm/parameters";
    let dump = format!("mds:Not affected\n{folder}/halt_poll_ns:200\n{folder}/nx_huge_pages:Y\n");
    assert_eq!(Vec::from_iter(parse_dump(&dump).unwrap().switches.keys()), ["nx_huge_pages"]);
}

#[test]
fn phoronix_wording_means_the_same() {
    let state = State::from_pairs([
        ("mds", "Vulnerable: Clear buffers attempted no microcode; SMT Host state unknown"),
        ("spec_store_bypass", "Mitigation of SSB disabled via prctl and seccomp"),
        (
            "spectre_v2",
            "Mitigation of Full generic retpoline IBPB: conditional IBRS_FW RSB filling",
        ),
    ]);
    assert_eq!(state.active(), ["retpoline", "verw", "rsb-fill"]);
    assert_eq!(state.protection("spec_store_bypass"), Protection::Partial);
}

#[test]
fn every_real_boot_gets_the_right_finding() {
    for (name, state) in boots() {
        let params = &words(state.cmdline.as_deref().unwrap())[3..];
        let finding = verify_boot(params, &state);
        let (series, asked) = (name.split('_').next().unwrap(), params.join(" "));
        let contradicted =
            |part: &str| matches!(&finding, Finding::Contradicted(why) if why.contains(part));
        let right = match (series, asked.as_str()) {
            ("6.12", "mitigations=off pti=on") => contradicted("isolation is off"),
            (_, "spectre_v2=ibrs") => contradicted("Mitigation: Retpolines"),
            (_, "spectre_v2=retpolin") => contradicted("did you mean `spectre_v2=retpoline`"),
            (_, "mds=off") => contradicted("turn them off together"),
            (_, "pit=off") => matches!(&finding, Finding::Unseen(why) if why.contains("`pti`")),
            _ => finding == Finding::Holds,
        };
        assert!(right, "{name}: {finding:?}");
    }
}

#[test]
fn a_request_is_judged_by_the_state() {
    let judge = |dump: &str, line: &str| {
        let state = State { cmdline: Some(cmdline::masked(line)), ..boot(dump) };
        match verify_boot(&words(line), &state) {
            Finding::Holds => "holds",
            Finding::Unseen(_) => "unseen",
            Finding::Contradicted(_) => "contradicted",
        }
    };
    let (epyc, skylake) = ("6.12_epyc_default", "6.12_skylake-server_default");
    assert_eq!(judge(epyc, "pti=off mds=full nopcid"), "holds");
    assert_eq!(judge(epyc, "pti=on pti=off"), "holds");
    assert_eq!(judge(epyc, "mitigations=auto,no_guest_host"), "holds");
    assert_eq!(judge(epyc, "transparent_hugepage=never"), "unseen");
    assert_eq!(judge(epyc, "acpi_osi=\"Windows 2020\" my.token=\"a b\""), "unseen");
    assert_eq!(judge(epyc, "\"mitigations=off\""), "contradicted");
    assert_eq!(judge("6.12_epyc_mitigations-off", "mitigations=\"off\""), "holds");
    for line in ["spectre_v2=ibrs_always", "kpti=y", "retbleed=ibpb,force", "mitigations=none"] {
        assert_eq!(judge(epyc, line), "unseen", "{line}");
    }
    for line in ["retbleed=unrt", "mitigations=off", "retbleed=off"] {
        assert_eq!(judge(epyc, line), "contradicted", "{line}");
    }
    assert_eq!(judge(skylake, "mitigations=auto,no_user_kernel"), "contradicted");
    assert_eq!(judge("6.12_epyc_mitigations-off", "mitigations=auto"), "contradicted");
    // A boot loader can drop the whole command line.
    assert!(matches!(verify_boot(&words("pti=off"), &boot(epyc)), Finding::Contradicted(_)));
    // Linux before 4.15 has no sysfs folder.
    assert!(matches!(verify_boot(&words("mds=off"), &State::default()), Finding::Unseen(_)));
}

#[test]
fn forced_kpti_on_arm64_shows_only_in_the_log() {
    let dump = |log: &str| {
        parse_dump(&format!("Architecture: aarch64\nmeltdown:Not affected\n{log}")).unwrap()
    };
    let forced = dump("[    0.0] CPU features: kernel page table isolation forced ON by KASLR");
    assert_eq!(forced.active(), ["pti"]);
    assert_eq!(verify_boot(&words("kpti=1"), &forced), Finding::Holds);
    assert!(matches!(verify_boot(&words("kpti=1"), &dump("")), Finding::Unseen(_)));
}

#[test]
fn without_sysfs_the_flags_show_pti_on_linux_and_nothing_on_macos() {
    let old = |flag: &str| {
        let flags = ["fpu", flag].map(str::to_owned).into();
        State { cpu: Cpu { flags, ..Cpu::default() }, ..State::default() }
    };
    assert_eq!(verify_boot(&words("pti=on"), &old("kaiser")), Finding::Holds);
    assert_eq!(verify_boot(&words("pti=off"), &old("pcid")), Finding::Holds);
    let kernel_build = Some("Darwin Kernel Version 17.3.0".to_owned());
    assert_eq!(State { kernel_build, ..old("pcid") }.pti(), None);
}

#[test]
fn only_differences_in_effect_count() {
    let differences = |a: &str, b: &str| boot(a).differences(&boot(b));
    let skylake = "6.12_skylake-server_default";
    assert_eq!(differences(skylake, "6.12_skylake-server_pti-on"), [""; 0]);
    assert_eq!(differences(skylake, "6.12_skylake-server_mds-off"), [""; 0]);
    assert_eq!(differences("6.12_epyc_default", "6.12_epyc_pti-on"), ["PTI: off → on"]);
    assert_eq!(State::observe(), State::observe());
}

#[test]
fn what_is_given_up() {
    let skylake = boot("6.12_skylake-server_default");
    let lost = skylake.given_up(&boot("6.12_skylake-server_nopti"));
    assert_eq!(lost.iter().map(|lost| lost.cves).collect::<Vec<_>>(), [["CVE-2017-5754"]]);
    assert!(boot("6.12_skylake-server_nopti").given_up(&skylake).is_empty());

    let names = |line: &str, state: &State| -> Vec<String> {
        let sentences = protection_lost(&words(line), state);
        sentences.iter().map(|text| text.split(" (CVE").next().unwrap().to_owned()).collect()
    };
    assert_eq!(names("spectre_v2=off", &skylake), ["ITS", "Spectre v2"]);
    assert_eq!(names("pti=off pti=on nopcid", &boot("6.12_epyc_default")), [""; 0]);
    for line in
        ["mitigations=off", "mitigations=\"off\"", "\"mitigations=off\"", "mitigations=off,x"]
    {
        assert_eq!(names(line, &skylake).len(), 6, "{line}");
    }
    assert_eq!(names("\"nopti\"", &skylake), ["Meltdown"]);
}

#[test]
fn tsa_without_microcode_is_attempted_only_in_a_guest() {
    let tsa = "tsa:Vulnerable: Clear CPU buffers attempted, no microcode";
    let active = |flags| parse_dump(&format!("Flags: fpu {flags}\n{tsa}")).unwrap().active();
    assert_eq!((active("hypervisor"), active("svm")), (vec!["verw"], vec![]));
}

#[test]
fn unprivileged_ebpf_hides_fields_that_still_cost() {
    let booted = |line: &str| {
        let mut state = parse_dump(&format!(
            "spectre_v2:Vulnerable: eIBRS with unprivileged eBPF\n/proc/cmdline:{line}\n\
             bugs : spectre_v2 bhi\nSpeculationIndirectBranch: conditional enabled"
        ))
        .unwrap();
        state.arch = Some("x86_64".into());
        state
    };
    let (on, off) = (booted("ro"), booted("spectre_bhi=off"));
    assert_eq!(on.mechanisms_of("spectre_v2"), ["eibrs", "bhi-hidden", "ibpb-opt-in"]);
    assert_eq!(off.active(), ["eibrs"]);
    assert_eq!(on.given_up(&off)[0].lost, "user to kernel (BHI) and guest to host (BHI)");
    assert_eq!(on.differences(&off).len(), 1);
    assert!(matches!(verify_boot(&words("spectre_bhi=off"), &off), Finding::Unseen(_)));
    let eibrs = "spectre_v2=eibrs";
    assert_eq!(verify_boot(&words(eibrs), &booted(eibrs)), Finding::Holds);
}

#[test]
fn arm64_runs_its_kernel_under_ssbd_and_can_force_it_on_threads() {
    let with = |thread: &str| {
        parse_dump(&format!(
            "Architecture: aarch64\nModel name: Neoverse-V2\nSpeculation_Store_Bypass: {thread}\n\
             spec_store_bypass:Mitigation: Speculative Store Bypass disabled via prctl"
        ))
        .unwrap()
    };
    let (dynamic, forced) = (with("thread vulnerable"), with("not vulnerable"));
    assert_eq!(dynamic.active(), ["ssbd-kernel"]);
    assert_eq!(forced.active(), ["ssbd", "ssbd-kernel"]);
    assert_eq!(forced.protection("spec_store_bypass"), Protection::Mitigated);
    assert_eq!(verify_boot(&words("ssbd=force-on"), &forced), Finding::Holds);
    assert!(matches!(verify_boot(&words("ssbd=force-on"), &dynamic), Finding::Contradicted(_)));
    assert_eq!(forced.given_up(&dynamic)[0].vectors, ["user_user"]);
    assert_eq!(dynamic.cpu.bhb_turns(), Some(132));
}

#[test]
fn before_linux_5_11_a_container_has_ibpb_and_stibp_unseen() {
    let active = |more: &str| {
        let files = "spectre_v2:Mitigation: IBRS, IBPB: conditional, STIBP: conditional\n\
                     spec_store_bypass:Mitigation: SSB disabled via prctl and seccomp";
        parse_dump(&format!("{files}\nSeccomp: 2\nSpeculation_Store_Bypass: thread {more}"))
            .unwrap()
            .active()
    };
    assert_eq!(active("force mitigated"), ["ibrs", "ibpb", "stibp", "ssbd"]);
    assert_eq!(active("vulnerable"), ["ibrs"]);
    assert_eq!(active("force mitigated\n/proc/cmdline:spectre_v2_user=prctl"), ["ibrs", "ssbd"]);
    let shown = "force mitigated\nSpeculationIndirectBranch: conditional enabled";
    assert_eq!(active(shown), ["ibrs", "ssbd"]);
}

proptest::proptest! {
    #![proptest_config(crate::base::testing::seeded(256))]

    #[test]
    fn no_text_makes_the_reader_panic(text in "([ >]{0,9}(Vulnerabilities|Mds|é：)?:? {0,3}\\PC{0,9}\n){0,9}") {
        let _ = parse_dump(&text).map(|state| state.active());
    }
}
