//! The metrics of node_exporter's `cpu_vulnerabilities` collector.

use regex::Regex;

use super::fields::Field;
use super::wrapped::is_status;

const METRIC: &str = "node_cpu_vulnerabilities_info";

/// Extracts the fields from node_exporter's metrics. Returns `None` if `text` does not have them.
pub fn fields(text: &str) -> Option<Vec<Field>> {
    if !text.contains(METRIC) {
        return None;
    }
    // A quoted value may hold any character, including line breaks where an email wrapped it.
    let value = r#""((?:[^"\\]|\\.)*)""#;
    let series =
        Regex::new(&format!(r#"({METRIC}|node_uname_info)\{{((?:[^"}}]|{value})*)\}}"#)).ok()?;
    let pair = Regex::new(&format!(r"(\w+)\s*=\s*{value}")).ok()?;
    let mut fields = Vec::new();
    for found in series.captures_iter(text) {
        let label = |name: &str| {
            let pair = pair.captures_iter(&found[2]).find(|pair| &pair[1] == name);
            pair.map(|pair| pair[2].replace('\n', " ")).unwrap_or_default()
        };
        if &found[1] == METRIC {
            fields.push(Field::file(
                &label("codename"),
                &status(&label("state"), &label("mitigation")),
            ));
        } else {
            fields.push(Field::new("/proc/sys/kernel/osrelease", &label("release")));
            fields.push(Field::new("Architecture", &label("machine")));
        }
    }
    Some(fields)
}

/// Rebuilds the kernel's status string. The exporter moves its first word into the `state` label,
/// unless it does not know that word.
fn status(state: &str, rest: &str) -> String {
    let mut word = state.chars();
    let word: String = word.next().into_iter().flat_map(char::to_uppercase).chain(word).collect();
    match rest {
        "" => word,
        _ if state == "unknown" && is_status(rest) => rest.to_owned(),
        _ => format!("{word}: {}", rest.trim_start_matches([';', ',', ' '])),
    }
}
