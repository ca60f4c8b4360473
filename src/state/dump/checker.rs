//! The output of spectre-meltdown-checker, which quotes a sysfs file under each CVE.

use super::fields::Field;
use super::wrapped::is_status;
use crate::state::catalog::vulnerabilities;

pub const GAP: &str = "spectre-meltdown-checker quotes only the vulnerabilities that it knows, so \
                       this machine may pay for more. `lscpu` shows them all.";

/// Extracts the fields from spectre-meltdown-checker's output. Returns `None` for any other text.
pub fn fields(text: &str) -> Option<Vec<Field>> {
    let is_heading = |line: &str| line.starts_with("CVE-") && line.contains(" aka ");
    let lines: Vec<&str> = text.lines().map(str::trim).collect();
    if !lines.iter().any(|line| is_heading(line)) || !text.contains("STATUS:") {
        return None;
    }
    let field = Field::new;
    let mut fields = Vec::new();
    for line in &lines {
        fields.extend(line.strip_prefix("CPU is ").map(|name| field("Model name", name)));
        if let Some(uname) = line.strip_prefix("Kernel is Linux ") {
            let mut words = uname.split_whitespace();
            fields.extend(words.next().map(|release| field("/proc/sys/kernel/osrelease", release)));
            fields.extend(words.last().map(|arch| field("Architecture", arch)));
        }
    }
    for section in lines.chunk_by(|_, next| !is_heading(next)) {
        let cve = section[0].split(' ').next().unwrap_or_default();
        let entry = vulnerabilities().find(|entry| entry.cves.contains(&cve));
        let found = entry.zip(quoted(section));
        fields.extend(found.map(|(entry, text)| Field::file(entry.file, &text)));
    }
    Some(fields)
}

/// Finds the kernel's status string in one CVE's section. The verdict line comes last, because it
/// is often in the tool's own words.
fn quoted(section: &[&str]) -> Option<String> {
    let goes_on = |_: &&str, next: &&str| {
        !(next.is_empty() || next.starts_with(['*', '>']) || next.starts_with("STATUS:"))
    };
    let items: Vec<String> = section.chunk_by(goes_on).map(|lines| lines.join(" ")).collect();
    let after = |mark: &str| items.iter().find_map(|item| Some(item.split_once(mark)?.1.trim()));
    let in_brackets = |mark: &str| Some(after(mark)?.split_once('(')?.1.rsplit_once(')')?.0);
    let from_sysfs = in_brackets("according to the /sys interface:")
        .or_else(|| after("from the /sys interface:"))
        .filter(|text| is_status(text));
    // Early versions of the tool quote the sysfs file only in the verdict.
    let verdict = || in_brackets("STATUS:").filter(|text| text.starts_with("Mitigation: "));
    from_sysfs.or_else(verdict).map(str::to_owned)
}
