//! Parses the running kernel's command line, and builds an experiment's command line from it.

use anyhow::Result;

use crate::base::error::unavailable;
use crate::base::text::regex;
use crate::state::cmdline::unquoted;
use crate::state::overrides;

/// The parameter that marks every boot that an experiment requested. Its name has a dot, so the
/// kernel treats it as a module's parameter and does not pass it to init.
pub const MARKER: &str = "spectax.once=1";
/// Makes a kernel that panics reboot, which brings the machine back on its default entry.
const REBOOT_ON_PANIC: &str = "panic=10";
const REBOOT_IN_DRACUT: [&str; 2] = ["rd.shell=0", "rd.emergency=reboot"];
/// The longest command line that spectax builds. x86 and arm64 truncate it at 2048 bytes, and boot
/// loaders put the image's name in front.
const LONGEST: usize = 1900;

/// Removes the backslashes that GRUB adds to an entry's parameters, since it would add them again.
fn unescaped(line: &str) -> String {
    if !line.starts_with("BOOT_IMAGE=") {
        return line.to_owned();
    }
    let unescape = |piece: &str| piece.replace("\\\"", "").replace('\\', "");
    line.split(r"\\").map(unescape).collect::<Vec<_>>().join("\\")
}

/// The parameters of a running kernel, without those that its boot loader adds by itself.
pub fn words(line: &str) -> Vec<String> {
    let mut words = unquoted(&unescaped(line));
    words.retain(|word| !word.starts_with("BOOT_IMAGE=") && !word.starts_with("initrd="));
    words
}

/// The image that GRUB says it booted.
pub fn image(line: &str) -> Option<String> {
    unquoted(&unescaped(line))
        .iter()
        .find_map(|word| word.strip_prefix("BOOT_IMAGE="))
        .map(str::to_owned)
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

/// Whether `params` take `,nosmt` off one of the machine's own parameters.
pub fn asks_for_smt(original: &[String], params: &[String]) -> bool {
    let without =
        original.iter().filter(|own| own.contains(",nosmt")).map(|own| own.replace(",nosmt", ""));
    without.into_iter().any(|word| params.contains(&word))
}

/// The words for the kernel, and those from `--` on, which are for init.
fn split_at_init(words: &[String]) -> (&[String], &[String]) {
    words.split_at(words.iter().position(|word| word == "--").unwrap_or(words.len()))
}

/// The parameters that turn a failed boot into a boot of the default entry.
fn failsafe(dracut: bool) -> Vec<String> {
    let in_dracut = REBOOT_IN_DRACUT.into_iter().filter(|_| dracut);
    [REBOOT_ON_PANIC].into_iter().chain(in_dracut).map(String::from).collect()
}

/// The words for the one-shot boot that brings back an `original` which is not the default entry.
pub fn for_restoring(original: &[String], dracut: bool) -> Vec<String> {
    let ((for_kernel, for_init), failsafe) = (split_at_init(original), failsafe(dracut));
    let added = if for_kernel.ends_with(&failsafe) { &[] } else { &failsafe[..] };
    [for_kernel, added, for_init].concat()
}

/// Whether `running` is `original`, as it was or as [`for_restoring`] makes it.
pub fn is_restored(running: &[String], original: &[String]) -> bool {
    running == original || [false, true].iter().any(|it| running == for_restoring(original, *it))
}

/// The parameters for one boot of an experiment. They are `original` with `params` in place of
/// those that they override, between [`MARKER`] and the parameters that reboot after a failure.
pub fn for_experiment(original: &[String], params: &[String], dracut: bool) -> Result<Vec<String>> {
    let params: Vec<String> = params.iter().map(|word| word.replace('"', "")).collect();
    if let Some(bad) = params.iter().find(|word| word.contains(char::is_control) || *word == "--") {
        return Err(unavailable(format!("{bad:?} cannot be a kernel parameter")));
    }
    let (for_kernel, for_init) = split_at_init(original);
    let kept = for_kernel.iter().filter(|word| !overrides(&params, word));
    let mut words = vec![MARKER.to_owned()];
    words.extend(kept.cloned());
    words.extend_from_slice(&params);
    words.extend(failsafe(dracut));
    words.extend_from_slice(for_init);
    if join(&words).len() > LONGEST {
        return Err(unavailable("the command line would be longer than the kernel reads"));
    }
    Ok(words)
}

/// Replaces each command line from [`for_experiment`] in `text` with the `original` parameters.
/// Returns `None` if `text` has none.
pub fn without_experiment(text: &str, original: &str) -> Option<String> {
    let ours = regex!(r"spectax\.once=1 .*panic=10( rd\.shell=0 rd\.emergency=reboot)?");
    let for_kernel = Vec::from_iter(words(original).into_iter().take_while(|word| word != "--"));
    ours.is_match(text)
        .then(|| ours.replace_all(text, ::regex::NoExpand(&join(&for_kernel))).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(running: &str, params: &[&str]) -> Result<String> {
        let params: Vec<String> = params.iter().map(|word| (*word).into()).collect();
        for_experiment(&words(running), &params, false).map(|words| join(&words))
    }

    #[test]
    fn only_what_a_configuration_overrides_makes_way() {
        let hardware = "nosmt tsx=off nopcid";
        for (own, asked, expected) in [
            ("nopti mds=off", "pti=on", "mds=off pti=on"),
            ("mitigations=auto,nosmt", "pti=off", "mitigations=auto,nosmt pti=off"),
            ("mitigations=off", "pti=on", "mitigations=off pti=on"),
            ("pti=on spectre_v2=on", "mitigations=off", "mitigations=off"),
            ("nopti mitigations=off", "mitigations=auto", "mitigations=auto"),
            ("nopti", "mitigations=auto,no_guest_host", "nopti mitigations=auto,no_guest_host"),
            ("retbleed=stuff spectre_bhi=off", "spectre_v2=off", "spectre_bhi=off spectre_v2=off"),
            ("nospectre_v2 nopti", "spectre-v2=on", "nopti spectre-v2=on"),
            ("nopti", "", "nopti"),
        ] {
            let running = format!("BOOT_IMAGE=/vmlinuz ro {hardware} {own} -- nopti");
            assert_eq!(
                line(&running, &Vec::from_iter(asked.split_whitespace())).unwrap(),
                format!("spectax.once=1 ro {hardware} {expected} panic=10 -- nopti")
            );
        }
        assert_eq!(line("tsx=off", &["tsx=on"]).unwrap(), "spectax.once=1 tsx=on panic=10");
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
        for bad in ["a\nlinux /other", "--", "\"--\"", &"x".repeat(2000)] {
            assert!(line("ro", &[bad]).is_err(), "{bad}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::base::testing::seeded(500))]

        #[test]
        fn words_come_back_through_either_loader(
            given in proptest::collection::vec(r"[aé= '\\]{1,6}", 0..5),
        ) {
            assert_eq!(words(&join(&given)), given);
            let as_grub_does = |word: &String| {
                let escaped = word.replace('\\', r"\\").replace('\'', r"\'");
                if word.contains(' ') { format!(" \"{escaped}\"") } else { format!(" {escaped}") }
            };
            let line: String = given.iter().map(as_grub_does).collect();
            assert_eq!(words(&format!("BOOT_IMAGE=/k{line}")), given);
        }
    }
}
