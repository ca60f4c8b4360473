//! The output of `inxi -Ca` or `inxi -Fa`, which forums ask people to paste.

use super::fields::Field;
use super::wrapped::continues;
use crate::base::text::regex;

/// Returns `None` unless `text` has inxi's list of vulnerabilities.
pub fn fields(text: &str) -> Option<Vec<Field>> {
    // Run without a terminal, inxi writes for IRC, and marks its keys by colour instead of a colon.
    let text = &regex!(r"\x03\d\d([^\x03]*?):?\x03").replace_all(text, "$1:").replace('\x03', "");
    let entry = regex!(r"Type:\s+([a-z0-9_]+)\s+(status|mitigation):\s+");
    let values = entry.split(text).skip(1);
    let file = |(found, rest): (regex::Captures, &str)| {
        let value = unwrapped(rest);
        // inxi removes the word `Mitigation`, wherever the kernel put it.
        let status = match (&found[2], value.strip_prefix("KVM: ")) {
            ("mitigation", _) => format!("Mitigation: {value}"),
            (_, Some(kvm)) if !kvm.starts_with("Vulnerable") && !kvm.starts_with("Mitigation") => {
                format!("KVM: Mitigation: {kvm}")
            }
            _ => value,
        };
        Field::file(&found[1], &status)
    };
    let mut fields: Vec<Field> = entry.captures_iter(text).zip(values).map(file).collect();
    if fields.is_empty() {
        return None;
    }
    fields.extend(facts(&Vec::from_iter(text.split_whitespace()).join(" ")));
    Some(fields)
}

/// The value at the start of `text`, with the lines that inxi or a mail wrapped it onto.
fn unwrapped(text: &str) -> String {
    let mut lines = text.lines();
    let mut value = lines.next().unwrap_or_default().trim().to_owned();
    for line in lines {
        let is_next_section = regex!(r"^\s*([A-Z][a-z]+:(\s|$)|$)").is_match(line);
        let is_indented = line.starts_with([' ', '\t']);
        if is_next_section || !(is_indented || continues(&value, line.trim(), false)) {
            break;
        }
        value += &format!(" {}", line.trim());
    }
    value
}

/// The kernel and the CPU, from the output joined into one line. The CPU's flags are left out,
/// since inxi shows only a few of them and the others would seem to be absent.
fn facts(text: &str) -> Vec<Field> {
    // Other sections describe their devices with the same keys.
    let cpu = regex!(r"\bCPU: (.*?) Vulnerabilities:").captures(text);
    let cpu = cpu.as_ref().and_then(|found| found.get(1)).map_or("", |section| section.as_str());
    let parameters = regex!(r"\bparameters: (.*?) (?:Desktop|Console|Distro):");
    // A number over 9 is in hexadecimal, with the decimal in brackets after it.
    let keys = [
        ("/proc/sys/kernel/osrelease", regex!(r"\bKernel: (\d\S+)"), text),
        ("Architecture", regex!(r"\bKernel: \S+ (?:arch: )?(\w+) bits:"), text),
        ("/proc/cmdline", parameters, text),
        ("Model name", regex!(r"\bmodel: (.*?) [a-z-]+: "), cpu),
        ("CPU family", regex!(r"\bfamily: (?:\w+ \((\d+)\)|(\d)\b)"), cpu),
        ("Model", regex!(r"\bmodel-id: (?:\w+ \((\d+)\)|(\d)\b)"), cpu),
        ("Stepping", regex!(r"\bstepping: (?:\w+ \((\d+)\)|(\d)\b)"), cpu),
        ("microcode", regex!(r"\bmicrocode: (0x\w+)"), cpu),
    ];
    let field = |(label, pattern, text): (&str, &regex::Regex, &str)| {
        let value = pattern.captures(text)?.iter().skip(1).flatten().next()?;
        Some(Field::new(label, value.as_str()))
    };
    let mut fields: Vec<Field> = keys.into_iter().filter_map(field).collect();
    fields
        .iter_mut()
        .filter(|it| it.label == "microcode")
        .for_each(|it| it.value.make_ascii_lowercase());
    for (brand, vendor) in [("model: Intel", "GenuineIntel"), ("model: AMD", "AuthenticAMD")] {
        fields.extend(cpu.contains(brand).then(|| Field::new("Vendor ID", vendor)));
    }
    let smt = match regex!(r"\bsmt: (\S+)").captures(cpu) {
        Some(found) => Some(&found[1] == "enabled"),
        None => regex!(r"\btype: MS?T\b").is_match(cpu).then_some(true),
    };
    fields.extend(smt.map(|active| Field::new("smt/active", if active { "1" } else { "0" })));
    fields
}
