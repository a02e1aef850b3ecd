//! The rules for imports that `docs/architecture.md` gives.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

/// A module of `src/` imports only from those before it. A folder that is named by itself does not
/// count as part of its parent.
#[rustfmt::skip]
const LAYERS: [&str; 28] = [
    "untrusted", "diagnostic", "json", "event", "policy", "sys", "request", "field", "redact",
    "select", "detect", "cloud", "storage", "input::formats",
    "pipeline", "parquet", "dataset", "state", "input", "output", "query",
    "dataset::write", "dataset::upkeep", "commands", "serve", "run", "ui", "cli",
];

/// In these, not even `mod.rs` may be part of a circle.
const STRICT_FOLDERS: [&str; 3] = ["input::formats", "redact", "commands::report"];

/// For each module, as in `input::spool`, the modules that it imports from.
type Imports = BTreeMap<String, BTreeSet<String>>;

/// The paths that a `use` tree such as `a::{b, c::d}` names.
fn flatten(tree: &str) -> Vec<String> {
    let (mut open, mut paths, mut path) = (vec![String::new()], Vec::new(), String::new());
    for character in tree.chars().chain([',']).filter(|character| !character.is_whitespace()) {
        let prefix = open.last().unwrap().clone();
        match character {
            '{' => open.push(prefix + &std::mem::take(&mut path)),
            ',' | '}' if !path.is_empty() => paths.push(prefix + &std::mem::take(&mut path)),
            ',' | '}' => {}
            other => path.push(other),
        }
        if character == '}' {
            open.pop();
        }
    }
    paths
}

fn parent(module: &str) -> &str {
    module.rsplit_once("::").map_or("", |(parent, _)| parent)
}

/// Takes the text of each module. Comments and unit tests do not count.
fn imports(sources: &BTreeMap<String, String>) -> Imports {
    let comment = Regex::new(r"(?m)^\s*//.*$").unwrap();
    let named = Regex::new(
        r"(?m)^\s*(?:pub(?:\(\w+\))? )?use ([\w\s:,{}*]+);|\b((?:crate|super)(?:::\w+)+)",
    )
    .unwrap();
    let imports_of = |(module, text): (&String, &String)| {
        let code = comment.replace_all(text.split("\nmod tests {").next().unwrap(), "");
        let trees = named.captures_iter(&code).map(|found| found.extract::<1>().1[0]);
        let targets = trees.flat_map(flatten).filter_map(|path| {
            let (mut base, mut rest) = (module.as_str(), path.trim_start_matches("self::"));
            if let Some(from_root) = rest.strip_prefix("crate::") {
                (base, rest) = ("", from_root);
            }
            while let Some(above) = rest.strip_prefix("super::") {
                (base, rest) = (parent(base), above);
            }
            let whole = format!("{base}::{rest}");
            let mut target = whole.trim_start_matches(':');
            while !target.is_empty() && !sources.contains_key(target) {
                target = parent(target);
            }
            (!target.is_empty() && target != module).then(|| target.to_owned())
        });
        (module.clone(), targets.collect())
    };
    sources.iter().map(imports_of).collect()
}

fn violations(imports: &Imports) -> Vec<String> {
    let layer = |module: &str| {
        let mut folders = std::iter::successors(Some(module), |it| Some(it.rsplit_once("::")?.0));
        let place = folders.find_map(|folder| LAYERS.iter().position(|layer| *layer == folder));
        place.unwrap_or_else(|| panic!("{module} has no place among the layers"))
    };
    let mut found = Vec::new();
    for (module, targets) in imports {
        let later = targets.iter().filter(|target| layer(target) > layer(module));
        found.extend(later.map(|target| format!("{module} imports {target}")));
        if is_in_circle(imports, module) {
            found.push(format!("{module} is in a circle"));
        }
    }
    found
}

fn is_in_circle(imports: &Imports, start: &str) -> bool {
    let (mut reached, mut next) = (BTreeSet::new(), vec![start]);
    while let Some(module) = next.pop() {
        // Elsewhere, a folder's files may use the types that its `mod.rs` defines.
        let is_strict = STRICT_FOLDERS.iter().any(|folder| module.starts_with(folder));
        let counts = |target: &&String| is_strict || !module.starts_with(&format!("{target}::"));
        for target in imports[module].iter().filter(counts) {
            if reached.insert(target.as_str()) {
                next.push(target);
            }
        }
    }
    reached.contains(start)
}

#[test]
fn no_import_runs_against_the_layers_or_in_a_circle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = BTreeMap::new();
    for entry in walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap) {
        let name = entry.path().strip_prefix(&root).unwrap().to_str().unwrap();
        let Some(name) = name.strip_suffix(".rs") else { continue };
        if !["lib", "main", "harness"].contains(&name) && !name.ends_with("/tests") {
            let module = name.trim_end_matches("/mod").replace('/', "::");
            sources.insert(module, std::fs::read_to_string(entry.path()).unwrap());
        }
    }
    assert!(sources.contains_key("pipeline::worker"));
    assert_eq!(violations(&imports(&sources)), [""; 0]);
}

#[test]
fn each_way_to_break_the_rules_is_found() {
    let sources = [
        ("sys", "fn f() { crate::run::start() }"),
        ("json", "use crate::{sys, run::{self, start}};\n// use crate::input::formats;"),
        ("redact", "use env::plan;"),
        ("redact::env", "use super::Redactor;"),
        ("dataset", "use crate::dataset::write::Publisher;"),
        ("dataset::write", "use crate::state::State;"),
        ("state", ""),
        ("run", "use a::A;"),
        ("run::a", "use super::{Done, b::B};"),
        ("run::b", "use crate::run::a::A;"),
    ];
    let sources = sources.map(|(module, text)| (module.to_owned(), text.to_owned()));
    let expected = [
        "dataset imports dataset::write",
        "json imports run",
        "json imports sys",
        "redact is in a circle",
        "redact::env is in a circle",
        "run::a is in a circle",
        "run::b is in a circle",
        "sys imports run",
    ];
    assert_eq!(violations(&imports(&sources.into())), expected);
}
