//! The tree keeps the shape that `docs/architecture.md` gives it.

use std::path::{Path, PathBuf};

use crate::support::{Sandbox, repository};

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn captures(pattern: &str, file: &Path) -> Vec<String> {
    let text = String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
    regex::Regex::new(pattern)
        .unwrap()
        .captures_iter(&text)
        .map(|found| found[1].to_owned())
        .collect()
}

#[test]
fn imports_go_one_way() {
    let layers = captures(r"(?m)^\| `(\w+)/` \|", &repository("docs/architecture.md"));
    assert_eq!(
        layers.len() + 1,
        std::fs::read_dir(repository("src")).unwrap().count(),
        "a folder is not in the table"
    );
    for (rank, layer) in layers.iter().enumerate() {
        for file in files(&repository("src").join(layer)).iter().filter(|file| {
            file.extension().is_some_and(|ending| ending == "rs") && !file.ends_with("tests.rs")
        }) {
            for used in captures(r"\bcrate::(\w+)", file) {
                assert!(layers[..=rank].contains(&used), "{} uses {used}", file.display());
            }
        }
    }
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let pages = files(&repository("docs"))
        .into_iter()
        .filter(|file| file.extension().is_some_and(|ending| ending == "md"));
    for page in pages.chain([repository("README.md")]) {
        for link in captures(r"\]\(([^):#]+)[)#]", &page) {
            assert!(page.with_file_name(&link).exists(), "{} links to {link}", page.display());
        }
    }
}

#[test]
fn the_manuals_plan_runs() {
    let sandbox = Sandbox::new();
    sandbox
        .write("plan.toml", &captures(r"(?s)```toml\n(.*?)```", &repository("docs/running.md"))[0]);
    let report = sandbox.run("run --plan plan.toml --blocks 2 --format json").exits(0).json();
    assert_eq!(crate::support::row(&report, "comparisons", &[("metric", "lines")])["change"], 1.0);
}
