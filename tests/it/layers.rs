//! The tree keeps the shape that `docs/architecture.md` gives it.

use crate::support::{captures, files, repository};

#[test]
fn imports_go_one_way() {
    let layers = captures(r"(?m)^\| `(\w+)/` \|", include_str!("../../docs/architecture.md"));
    assert_eq!(
        layers.len() + 1,
        std::fs::read_dir(repository("src")).unwrap().count(),
        "a folder is not in the table"
    );
    for (rank, layer) in layers.iter().enumerate() {
        for file in files(&repository("src").join(layer)).iter().filter(|file| {
            file.extension().is_some_and(|ending| ending == "rs") && !file.ends_with("tests.rs")
        }) {
            for used in captures(r"\bcrate::(\w+)", &std::fs::read_to_string(file).unwrap()) {
                assert!(layers[..=rank].contains(&used), "{} uses {used}", file.display());
            }
        }
    }
}
