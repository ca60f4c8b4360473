//! Kernel command lines: taking the running one apart, and making an experiment's from it.

use anyhow::Result;

use crate::base::error::unavailable;
use crate::state::is_mitigation_param;

/// On every boot that an experiment asked for. The kernel takes a name with a dot for a module's
/// parameter, and passes it to nobody.
pub const MARKER: &str = "spectax.once=1";
/// A boot that fails must end in another, of the default entry.
const REBOOT_ON_PANIC: &str = "panic=10";
const REBOOT_IN_DRACUT: [&str; 2] = ["rd.shell=0", "rd.emergency=reboot"];
/// x86 and arm64 cut a line at 2048 bytes, and boot loaders put the image's name in front.
const LONGEST: usize = 1900;

/// The words as the kernel sees them: double quotes hold spaces together, and are dropped.
fn split(line: &str) -> Vec<String> {
    let by_grub = line.starts_with("BOOT_IMAGE=");
    let (mut words, mut word, mut quoted) = (Vec::new(), String::new(), false);
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match c {
            // GRUB adds these to what its entry says, and would add them again.
            '\\' if by_grub => word.extend(chars.next().filter(|next| *next != '"')),
            '"' => quoted = !quoted,
            c if c.is_ascii_whitespace() && !quoted => words.push(std::mem::take(&mut word)),
            c => word.push(c),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

/// The parameters of a running kernel, less those that its boot loader adds by itself.
pub fn words(line: &str) -> Vec<String> {
    let mut words = split(line);
    words.retain(|word| !word.starts_with("BOOT_IMAGE=") && !word.starts_with("initrd="));
    words
}

/// The image that GRUB says it booted.
pub fn image(line: &str) -> Option<String> {
    split(line).iter().find_map(|word| word.strip_prefix("BOOT_IMAGE=")).map(str::to_owned)
}

pub fn is_experiment(line: &str) -> bool {
    words(line).iter().any(|word| word == MARKER)
}

pub fn join(words: &[String]) -> String {
    let quote = |word: &String| match word.split_once('=') {
        _ if !word.contains(' ') => word.clone(),
        Some((key, value)) if !key.contains(' ') => format!("{key}=\"{value}\""),
        _ => format!("\"{word}\""),
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// The words of `home` that are left out when a configuration brings parameters of its own.
pub fn inherited(home: &[String]) -> Vec<String> {
    let for_kernel = home.iter().take_while(|word| *word != "--");
    for_kernel.filter(|word| is_mitigation_param(word)).cloned().collect()
}

/// The words for one boot. With no `params`, the mitigations stay as `home` has them.
pub fn for_experiment(home: &[String], params: &[String], dracut: bool) -> Result<Vec<String>> {
    if let Some(bad) = params.iter().find(|word| word.contains(char::is_control) || *word == "--") {
        return Err(unavailable(format!("{bad:?} cannot be a kernel parameter")));
    }
    // What follows `--` is for init.
    let (for_kernel, for_init) =
        home.split_at(home.iter().position(|word| word == "--").unwrap_or(home.len()));
    let kept = for_kernel.iter().filter(|word| params.is_empty() || !is_mitigation_param(word));
    let mut words = vec![MARKER.to_owned()];
    words.extend(kept.cloned());
    words.extend(params.iter().map(|word| word.replace('"', "")));
    words.push(REBOOT_ON_PANIC.into());
    words.extend(REBOOT_IN_DRACUT.into_iter().filter(|_| dracut).map(String::from));
    words.extend_from_slice(for_init);
    if join(&words).len() > LONGEST {
        return Err(unavailable("the command line would be longer than the kernel reads"));
    }
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(running: &str, params: &[&str]) -> Result<String> {
        let params: Vec<String> = params.iter().map(|word| (*word).into()).collect();
        for_experiment(&words(running), &params, false).map(|words| join(&words))
    }

    #[test]
    fn inherited_mitigation_parameters_make_way() {
        let running = "BOOT_IMAGE=/vmlinuz root=/dev/sda1 nopti mitigations=off quiet -- nopti";
        assert_eq!(
            line(running, &["pti=on"]).unwrap(),
            "spectax.once=1 root=/dev/sda1 quiet pti=on panic=10 -- nopti"
        );
        assert_eq!(inherited(&words(running)), ["nopti", "mitigations=off"]);
        assert!(line(running, &[]).unwrap().contains(" nopti mitigations=off "));
    }

    #[test]
    fn quoting_by_either_loader_gives_the_same_words() {
        let by_grub = words(r#"BOOT_IMAGE=/k "acpi_osi=Windows 2020" root=LABEL=a\\x20b"#);
        let by_efi = words(r#"initrd=\a\initrd acpi_osi="Windows 2020" root=LABEL=a\x20b"#);
        assert_eq!(by_grub, by_efi);
        assert_eq!(join(&by_grub), r#"acpi_osi="Windows 2020" root=LABEL=a\x20b"#);
    }

    #[test]
    fn what_would_break_out_of_an_entry_or_be_cut_off_is_refused() {
        for bad in ["a\nlinux /other", "--", &"x".repeat(2000)] {
            assert!(line("ro", &[bad]).is_err(), "{bad}");
        }
    }
}
