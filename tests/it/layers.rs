//! The tree keeps the shape that `docs/how-it-works/architecture.md` gives it.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use crate::support::{captures, files, repository};

/// Code by module path, such as `crate::state::model`.
type Modules = BTreeMap<String, String>;

/// Without tests and comments.
fn modules() -> Modules {
    let ignored =
        Regex::new(r"(?m)^\s*//.*|(?s:^#\[cfg\((all\()?test[^\n]*\nmod \w+ \{.*)").unwrap();
    let module = |file: &std::path::PathBuf| {
        let path = file.strip_prefix(repository("src")).ok()?.to_str()?.strip_suffix(".rs")?;
        let name = format!("crate::{}", path.trim_end_matches("/mod").replace('/', "::"));
        let code = ignored.replace_all(&std::fs::read_to_string(file).ok()?, "").into_owned();
        (!name.contains("tests") && !name.ends_with("::fake")).then_some((name, code))
    };
    files(&repository("src")).iter().filter_map(module).collect()
}

#[test]
fn imports_go_one_way() {
    let layers =
        captures(r"(?m)^\| `(\w+)/` \|", include_str!("../../docs/how-it-works/architecture.md"));
    assert_eq!(
        layers.len() + 1,
        std::fs::read_dir(repository("src")).unwrap().count(),
        "a folder is not in the table"
    );
    for (rank, layer) in layers.iter().enumerate() {
        for file in files(&repository("src").join(layer)).iter().filter(|file| {
            let is_test = file.ends_with("tests.rs") || file.parent().unwrap().ends_with("tests");
            file.extension().is_some_and(|ending| ending == "rs") && !is_test
        }) {
            for used in captures(r"\bcrate::(\w+)", &std::fs::read_to_string(file).unwrap()) {
                assert!(layers[..=rank].contains(&used), "{} uses {used}", file.display());
            }
        }
    }
}

#[test]
fn only_state_reads_proc_and_sys() {
    // These are run, linked to, written or looked for, and never read.
    let not_read =
        Regex::new(r"^./proc/(self(/(exe|fd|setgroups|[ug]id_map)|$)|sys/vm/drop_caches)");
    let (not_read, mut found) = (not_read.unwrap(), Vec::new());
    for (module, code) in modules().iter().filter(|(name, _)| !name.starts_with("crate::state")) {
        let uses = captures(r#"("/?(?:proc|sys)/[^"]*|\bprocfs\w*::)"#, code);
        found.extend(
            uses.iter()
                .filter(|path| !not_read.is_match(path))
                .map(|path| format!("{module}: {path}")),
        );
    }
    assert!(found.is_empty(), "{found:#?}");
}

/// `a::{b, c::{d}}` gives `a::b` and `a::c::d`.
fn flatten(tree: &str, innermost: &Regex) -> Vec<String> {
    let mut tree: String = tree.replace(" as ", "@").split_whitespace().collect();
    while let Some(group) = innermost.captures(&tree) {
        let paths = group[2].split_terminator(',').map(|leaf| format!("{}{leaf}", &group[1]));
        tree = tree.replacen(&group[0], &paths.collect::<Vec<_>>().join(","), 1);
    }
    tree.split(',').map(|path| path.split('@').next().unwrap().to_owned()).collect()
}

/// The module that defines what `path` names in `module`, whatever re-exports lie between.
fn home(module: &str, path: &str, paths: &BTreeMap<&str, Vec<String>>) -> String {
    let mut at = module.to_owned();
    for segment in path.split("::") {
        let (child, ending) = (format!("{at}::{segment}"), format!("::{segment}"));
        let imported = || paths.get(at.as_str())?.iter().find(|path| path.ends_with(&ending));
        at = match segment {
            "crate" => segment.to_owned(),
            "super" => at.rsplit_once("::").map_or("crate", |(parent, _)| parent).to_owned(),
            _ if paths.contains_key(child.as_str()) => child,
            _ if at == module => return at,
            _ => return imported().map_or(at.clone(), |path| home(&at, path, paths)),
        };
    }
    at
}

/// The modules that import each other in a circle. A module may use what those above it define.
fn circles(modules: &Modules) -> BTreeSet<Vec<String>> {
    let named = Regex::new(r"\buse ([^;\x22]*::[^;\x22]*);|\b((?:crate|super)(?:::\w+)+)").unwrap();
    let innermost = Regex::new(r"([\w:]*)\{([^{}]*)\}").unwrap();
    let paths_in = |code| {
        let trees = named.captures_iter(code).map(|found| found.extract::<1>().1[0]);
        trees.flat_map(|tree| flatten(tree, &innermost)).collect()
    };
    let paths: BTreeMap<&str, Vec<String>> =
        modules.iter().map(|(name, code)| (name.as_str(), paths_in(code))).collect();
    let imports = |module: &str| -> BTreeSet<String> {
        let homes = paths[module].iter().map(|path| home(module, path, &paths));
        homes.filter(|home| !format!("{module}::").starts_with(&format!("{home}::"))).collect()
    };
    let imports: BTreeMap<&str, _> = paths.keys().map(|name| (*name, imports(name))).collect();
    let mut circles = BTreeSet::new();
    for start in modules.keys() {
        let (mut seen, mut routes) = (BTreeSet::new(), vec![vec![start.clone()]]);
        while let Some(route) = routes.pop() {
            for next in &imports[route.last().unwrap().as_str()] {
                if next == start {
                    circles.insert(route.clone());
                } else if next > start && seen.insert(next) {
                    routes.push([&route[..], std::slice::from_ref(next)].concat());
                }
            }
        }
    }
    circles
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let sample = [
        ("crate::a", "pub use b::B; pub use c::{C, D};"),
        ("crate::a::b", "use super::{C as E, b::{self}};"),
        ("crate::a::c", "fn f() { crate::a::d::g() }"),
        ("crate::a::d", "use crate::a::B;"),
    ];
    let sample = sample.map(|(name, code)| (name.to_owned(), code.to_owned()));
    assert_eq!(
        Vec::from_iter(circles(&sample.into())),
        [["crate::a::b", "crate::a::c", "crate::a::d"]]
    );
    let found = circles(&modules());
    assert!(found.is_empty(), "{found:#?}");
}
