//! Holds the crate's imports to the order of its layers, and its files to having no circle among them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// From the lowest.
const LAYERS: [&str; 8] = [
    "runtime",
    "expr",
    "spill",
    "primitives",
    "operators",
    "exchange",
    "plan",
    "executor",
];

type Module = Vec<String>;

/// The source of each module, without its comments and tests.
fn read_modules(folder: &Path, parent: &Module, modules: &mut BTreeMap<Module, String>) {
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let mut module = parent.clone();
        match name {
            "lib" | "layers" | "tests" => continue,
            "mod" => {}
            _ => module.push(name.to_owned()),
        }
        if path.is_dir() {
            read_modules(&path, &module, modules);
            continue;
        }
        let source = std::fs::read_to_string(&path).unwrap();
        let code = source
            .lines()
            .take_while(|line| !line.starts_with("mod tests {"));
        let code = code.filter(|line| !line.trim_start().starts_with("//"));
        modules.insert(module, Vec::from_iter(code).join("\n"));
    }
}

/// The paths that some text starts with: one, or one for each name in its braces.
fn expand(text: &str) -> Vec<Vec<&str>> {
    let end = text
        .find(|c: char| !c.is_alphanumeric() && c != '_' && c != ':')
        .unwrap_or(text.len());
    let prefix: Vec<&str> = text[..end]
        .split("::")
        .filter(|name| !name.is_empty())
        .collect();
    let Some(group) = text[end..].strip_prefix('{') else {
        return vec![prefix];
    };
    let items = group[..group.find('}').unwrap()].split(',');
    let paths = items.flat_map(|item| expand(item.trim()));
    paths.map(|rest| [&prefix[..], &rest].concat()).collect()
}

/// The modules that each module names.
fn imports(modules: &BTreeMap<Module, String>) -> BTreeMap<Module, BTreeSet<Module>> {
    let of_module = |module: &Module, source: &str| {
        let mut found = BTreeSet::new();
        let parent = &module[..module.len() - 1];
        for (start, base) in [
            ("crate::", &[][..]),
            ("super::", parent),
            ("use ", &module[..]),
        ] {
            for (at, _) in source.match_indices(start) {
                for path in expand(&source[at + start.len()..]) {
                    let mut target: Module = base
                        .iter()
                        .cloned()
                        .chain(path.iter().map(ToString::to_string))
                        .collect();
                    while !target.is_empty() && !modules.contains_key(&target) {
                        target.pop();
                    }
                    if !target.is_empty() && target != *module {
                        found.insert(target);
                    }
                }
            }
        }
        found
    };
    modules
        .iter()
        .map(|(module, source)| (module.clone(), of_module(module, source)))
        .collect()
}

/// The modules that are in a circle, or import one that is.
fn in_circles(mut imports: BTreeMap<Module, BTreeSet<Module>>) -> Vec<Module> {
    loop {
        let left: BTreeSet<Module> = imports.keys().cloned().collect();
        imports.retain(|_, targets| !targets.is_disjoint(&left));
        if imports.len() == left.len() {
            return imports.into_keys().collect();
        }
    }
}

fn imports_of_this_crate() -> BTreeMap<Module, BTreeSet<Module>> {
    let mut modules = BTreeMap::new();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    read_modules(&folder, &Module::new(), &mut modules);
    imports(&modules)
}

#[test]
fn no_import_leads_upwards() {
    let layer = |module: &Module| {
        let found = LAYERS.iter().position(|layer| *layer == module[0]);
        found.unwrap_or_else(|| panic!("{module:?} is in no layer"))
    };
    for (module, targets) in imports_of_this_crate() {
        for target in targets {
            assert!(
                layer(&target) <= layer(&module),
                "{module:?} imports {target:?}"
            );
        }
    }
}

#[test]
fn no_import_leads_in_a_circle() {
    assert_eq!(in_circles(imports_of_this_crate()), Vec::<Module>::new());
}

#[test]
fn a_circle_through_a_parent_is_found() {
    let module = |path: &str| -> Module { path.split('/').map(String::from).collect() };
    let sources = [
        ("a", "pub use b::B;"),
        ("a/b", "use super::{C, d};"),
        ("a/d", ""),
        ("e", "use crate::a::d::D;"),
    ];
    let modules = sources
        .iter()
        .map(|(path, source)| (module(path), source.to_string()))
        .collect();
    assert_eq!(in_circles(imports(&modules)), [module("a"), module("a/b")]);
}
