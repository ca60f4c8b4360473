use super::super::fake::{CUSTOM, FakeHost, GRUBENV, HEADER};
use super::*;

fn arm(machine: &FakeHost, kernel: &str, words: &[&str]) -> Result<Loader> {
    let system = machine.system();
    let loader = Loader::find(&system, None)?;
    let words: Vec<String> = words.iter().map(|word| (*word).into()).collect();
    loader.arm(&system, &BootEntry::choose(&loader.entries(&system)?, kernel)?, &words)?;
    Ok(loader)
}

#[track_caller]
fn refuses(machine: &FakeHost, why: &str) {
    let error = format!("{:#}", arm(machine, "6.1.0", &[]).unwrap_err());
    assert!(error.contains(why), "{error}");
}

fn set_variable(machine: &FakeHost, name: &str, text: &str) {
    let bytes =
        [6, 0, 0, 0].into_iter().chain(text.encode_utf16().chain([0]).flat_map(u16::to_le_bytes));
    let path = format!("/sys/firmware/efi/efivars/{name}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f");
    machine.put(&path, bytes.collect::<Vec<u8>>());
}

fn with_systemd_boot() -> FakeHost {
    let machine = FakeHost::with_grub();
    set_variable(&machine, "LoaderInfo", "systemd-boot 252");
    set_variable(&machine, "LoaderEntrySelected", "z.conf");
    machine.put("/run/says/bootctl --print-esp-path", "/efi\n");
    machine.put("/run/says/bootctl --print-boot-path", "/efi\n");
    machine.put("/efi/loader/entries/rescue.conf", "linux /vmlinuz-6.1.0\ninitrd /rescue");
    machine.put("/efi/loader/entries/z+2-1.conf", "linux /linux\ninitrd /ucode\ninitrd /initrd");
    for file in ["vmlinuz-6.1.0", "rescue", "linux", "ucode", "initrd"] {
        machine.put(&format!("/efi/{file}"), "");
    }
    machine
}

#[test]
fn a_grub_entry_finds_its_disk_saves_no_default_and_keeps_words_as_text() {
    let machine = FakeHost::with_grub();
    arm(&machine, "/boot/vmlinuz-6.1.0", &["a=$b;c", "it's so"]).unwrap();
    let expected = "menuentry 'spectax (one boot)' --unrestricted --id spectax-once {
\tinsmod ext2
\tset root='hd0,gpt1'
\tsearch --fs-uuid --set=root abc
\tif linux /vmlinuz-6.1.0 'a=$b;c' 'it'\\''s so'; then set loaded=1; else reboot; fi
\tif initrd /ucode.img /initrd.img-6.1.0; then set loaded=1; else reboot; fi
}";
    assert!(machine.get(CUSTOM).contains(expected), "{}", machine.get(CUSTOM));
}

#[test]
fn rhel_7_keeps_its_own_commands_and_an_unknown_kernel_names_the_known() {
    let machine = FakeHost::with_grub();
    let error = arm(&machine, "5.0", &[]).unwrap_err().to_string();
    assert!(error.contains("found: 4.9.0, 6.1.0"), "{error}");
    arm(&machine, "4.9.0", &[]).unwrap();
    let entry = machine.get(CUSTOM);
    assert!(entry.contains("linux16 /vmlinuz-4.9.0;") && entry.contains("initrd16 /"), "{entry}");
}

#[test]
fn a_users_own_build_is_not_taken_for_the_installed_kernel_of_its_name() {
    let chosen = |name| BootEntry::choose(&[BootEntry::of_image("/vmlinuz-6.1.0")], name).is_ok();
    assert!(chosen("/boot/vmlinuz-6.1.0") && chosen("(hd0,gpt2)/vmlinuz-6.1.0"));
    assert!(chosen("vmlinuz-6.1.0") && !chosen("/home/me/build/vmlinuz-6.1.0"));
}

#[test]
fn a_bls_kernel_boots_with_no_new_bls_file() {
    let machine = FakeHost::with_grub();
    machine.put("/boot/grub/grub.cfg", format!("{HEADER}insmod blscfg\nblscfg\n"));
    let entry =
        "title Fedora\nlinux /vmlinuz-6.1.0\ninitrd /ucode\ninitrd /initramfs $tuned_initrd";
    machine.put("/boot/loader/entries/abc-6.1.0.conf", entry);
    arm(&machine, "6.1.0", &["ro"]).unwrap();
    assert!(machine.get(CUSTOM).contains("if initrd /ucode /initramfs $tuned_initrd;"));
    assert_eq!(machine.system().list("/boot/loader/entries").len(), 1);
}

#[test]
fn what_others_add_to_custom_cfg_meanwhile_stays() {
    let machine = FakeHost::with_grub();
    let loader = arm(&machine, "6.1.0", &[]).unwrap();
    machine.put(CUSTOM, machine.get(CUSTOM) + "set timeout=3\n");
    loader.disarm(&machine.system()).unwrap();
    assert_eq!(machine.get(CUSTOM), "set timeout=3\n");
}

#[test]
fn grub_is_refused_where_once_might_be_for_ever() {
    for (path, text, why) in [
        ("/run/says/grub-probe --target=abstraction", "lvm\n", "on lvm"),
        ("/run/says/grub-probe --target=abstraction", "diskfilter\nmdraid1x\n", "on raid"),
        ("/run/says/grub-probe --target=fs", "btrfs\n", "on btrfs"),
        ("/boot/grub/grub.cfg", "menuentry 'by hand' {\n}", "does not clear next_entry"),
        (GRUBENV, "next_entry=rescue\n", "`rescue` next"),
        ("/sys/kernel/kexec_loaded", "1", "kexec -u"),
    ] {
        let machine = FakeHost::with_grub();
        machine.put(path, text);
        let before = machine.contents();
        refuses(&machine, why);
        assert_eq!(machine.contents(), before);
    }
}

#[test]
fn systemd_boot_copies_the_entry_that_is_running() {
    let machine = with_systemd_boot();
    let before = machine.contents();
    let loader = arm(&machine, "6.1.0", &["a=b c"]).unwrap();
    assert_eq!(
        machine.get("/efi/loader/entries/a-spectax-once.conf"),
        "title spectax (one boot)\nlinux /linux\ninitrd /ucode\ninitrd /initrd\noptions a=\"b c\"\n"
    );
    loader.disarm(&machine.system()).unwrap();
    assert_eq!(machine.contents(), before);
}

#[test]
fn systemd_boot_is_refused_a_new_default_and_a_sealed_image() {
    let machine = with_systemd_boot();
    machine.put("/run/says/bootctl --no-pager", "title: spectax (one boot) (default)\n");
    refuses(&machine, "would become");
    set_variable(&machine, "StubInfo", "systemd-stub 252");
    let secure = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";
    machine.put(secure, [6, 0, 0, 0, 1]);
    refuses(&machine, "Secure Boot");
}

#[test]
fn systemd_boot_is_given_no_entry_whose_initrd_is_missing() {
    let machine = with_systemd_boot();
    for file in ["/efi/initrd", "/efi/rescue"] {
        std::fs::remove_file(machine.system().path(file)).unwrap();
    }
    refuses(&machine, "no installed kernel");
}
