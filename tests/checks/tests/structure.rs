//! Modules import one way, and code is shared through crates.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;

use checks::{Crate, Edge, crate_roots, files, workspace};
use proc_macro2::{TokenStream, TokenTree};

/// The modules of `llama-hip`, top to bottom. None uses a layer above its own.
const LAYERS: &[&[&str]] = &[
    &["worker", "testing"],
    &["chat", "engine", "session", "throughput", "embed"],
    &["generate"],
    &["model"],
    &["template", "constraint", "sample", "text", "media"],
    &["load"],
    &["plan"],
    &["model_options", "weights", "device", "source"],
    &["native"],
    &["background"],
    &["error", "cancel", "builder", "lock", "os_path"],
];

fn name(module: &[String]) -> String {
    if module.is_empty() {
        "crate".into()
    } else {
        module.join("::")
    }
}

/// The shortest circle through each module: between files, and between sibling subtrees.
fn circles(edges: &BTreeSet<Edge>) -> BTreeSet<String> {
    let mut graph = BTreeMap::<String, BTreeMap<String, BTreeSet<String>>>::new();
    for Edge { from, to, item } in edges {
        let mut add = |from, to, item| {
            graph
                .entry(from)
                .or_default()
                .entry(to)
                .or_default()
                .insert(item)
        };
        add(name(from), name(to), item.clone());
        if let Some(fork) = from.iter().zip(to).position(|(a, b)| a != b) {
            let subtree = |module: &[String]| name(&module[..=fork]) + "::*";
            add(
                subtree(from),
                subtree(to),
                format!("{item} in {}", name(from)),
            );
        }
    }
    let through = |start| {
        let mut seen = BTreeSet::new();
        let mut queue = VecDeque::from([(start, Vec::new())]);
        while let Some((from, steps)) = queue.pop_front() {
            for (to, items) in graph.get(from).into_iter().flatten() {
                let mut steps = [&steps[..], &[format!("  {from} -> {to}: {items:?}\n")]].concat();
                if to == start {
                    let first = (0..steps.len()).min_by_key(|&step| &steps[step]).unwrap();
                    steps.rotate_left(first);
                    return Some(steps.concat());
                } else if seen.insert(to) {
                    queue.push_back((to, steps));
                }
            }
        }
        None
    };
    graph.keys().filter_map(through).collect()
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let roots = crate_roots(workspace());
    assert!(roots.contains(&workspace().join("llama-hip/src/lib.rs")));
    let mut report = String::new();
    for root in roots {
        for circle in circles(&Crate::read(&root).edges()) {
            report += &format!(
                "{}\n{circle}",
                root.strip_prefix(workspace()).unwrap().display()
            );
        }
    }
    assert!(report.is_empty(), "circles:\n{report}");
}

#[test]
fn the_library_uses_no_layer_from_below() {
    let library = Crate::read(&workspace().join("llama-hip/src/lib.rs"));
    let layer = |module: &String| {
        LAYERS
            .iter()
            .position(|layer| layer.contains(&module.as_str()))
    };
    let unplaced = library.top_level().filter(|module| layer(module).is_none());
    let mut faults: Vec<_> = unplaced
        .map(|module| format!("{module} is not in LAYERS"))
        .collect();
    for Edge { from, to, item } in library.edges() {
        if let (Some(user), Some(used)) = (from.first().and_then(layer), to.first().and_then(layer))
            && used < user
        {
            faults.push(format!(
                "{} uses {}::{item}, above it",
                name(&from),
                name(&to)
            ));
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

fn has_path_attribute(tokens: TokenStream) -> bool {
    let mut in_attribute = false;
    tokens.into_iter().any(|token| {
        let follows_hash = in_attribute;
        in_attribute = matches!(&token, TokenTree::Punct(mark) if "#!".contains(mark.as_char()));
        let TokenTree::Group(group) = token else {
            return false;
        };
        let text = group.to_string().replace(' ', "");
        let is_path =
            text.starts_with("[path=") || text.starts_with("[cfg_attr(") && text.contains(",path=");
        follows_hash && is_path || has_path_attribute(group.stream())
    })
}

#[test]
fn no_module_is_included_by_its_path() {
    let mut sources = files(workspace());
    sources.retain(|file| {
        file.extension().is_some_and(|extension| extension == "rs")
            && has_path_attribute(fs::read_to_string(file).unwrap().parse().unwrap())
    });
    assert!(sources.is_empty(), "path attributes in {sources:#?}");
}

#[test]
fn path_attributes_are_told_from_other_code() {
    let has = |code: &str| has_path_attribute(code.parse().unwrap());
    assert!(has(r#"mod a { #[path = "c.rs"] mod b; }"#));
    assert!(has(r#"#[cfg_attr(unix, path = "c.rs")] mod b;"#));
    assert!(!has("#[cfg(unix)] fn f() { let path = 1; }"));
}

fn circles_in(files: &[(&str, &str)]) -> Vec<String> {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("a")).unwrap();
    for (name, code) in files {
        fs::write(dir.path().join(name), code).unwrap();
    }
    Vec::from_iter(circles(&Crate::read(&dir.path().join("lib.rs")).edges()))
}

#[test]
fn a_circle_is_found_behind_a_reexport_and_inside_a_macro() {
    let with_b = |b| {
        let lib = "mod a; mod b; pub use a::A as Renamed; pub use b::*;";
        circles_in(&[
            ("lib.rs", lib),
            ("a.rs", "pub struct A(crate::B);"),
            ("b.rs", b),
        ])
    };
    let found = with_b("pub struct B; fn f() { vec![crate::Renamed::new()]; }");
    assert!(
        found.contains(&"  a -> b: {\"B\"}\n  b -> a: {\"A\"}\n".into()),
        "{found:?}"
    );
    assert!(with_b("pub struct B; #[cfg(test)] mod tests { use crate::Renamed; }").is_empty());
}

#[test]
fn a_circle_is_found_between_subtrees_whose_files_have_none() {
    let found = circles_in(&[
        ("lib.rs", "mod a; mod b;"),
        ("a.rs", "pub mod low; use crate::b::B;"),
        ("a/low.rs", "pub struct Low;"),
        ("b.rs", "use super::a::low; pub struct B(low::Low);"),
    ]);
    assert_eq!(
        found,
        ["  a::* -> b::*: {\"B in a\"}\n  b::* -> a::*: {\"Low in b\"}\n"]
    );
}
