//! Keeps the series of one `.prom` file apart from those of the others in its folder.

use super::prometheus::labels;

/// `text` with the label `file="NAME"` on each of our series. node_exporter's textfile collector
/// merges all the files of a folder, and drops a series that two of them have.
pub fn labelled(text: &str, name: &str) -> String {
    let label = format!("{{{},", labels(&[("file", name)]));
    let line = |line: &str| match line.starts_with("spectax_") {
        true => line.replacen('{', &label, 1),
        false => line.to_owned(),
    };
    text.split_inclusive('\n').map(line).collect()
}
