//! The libraries' public items, from rustdoc's JSON, as one line for each thing a user can rely on.
//!
//! cargo-semver-checks would report an item as removed once another crate of ours defines it.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::Value;

use crate::assert_kept;
use crate::tree::{OURS, RELEASE, Succeed, Tree, read_json};

const RUSTDOC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/promises/rustdoc-json");
/// Traits that stable Rust cannot name.
const UNSTABLE: [&str; 4] = [
    "Freeze",
    "StructuralPartialEq",
    "TrivialClone",
    "UnsafeUnpin",
];
/// Bounds on a parameter that a blanket implementation makes take all that the release's did.
const WIDENED: [(&str, &str); 2] = [
    ("trait(ToSource)", "trait(AsRef [OsStr])"),
    ("impl ToSource", "impl AsRef<OsStr>"),
];

#[test]
#[ignore = "builds the release"]
fn public_items_and_features() {
    let narrowed = |line: &String| {
        (WIDENED.iter()).fold(line.clone(), |line, (new, old)| line.replace(new, old))
    };
    let ours = api(&OURS);
    assert_kept(
        &api(&RELEASE),
        &(&ours | &ours.iter().map(narrowed).collect()),
    );
}

fn api(tree: &Tree) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    let mut cargo = tree.cargo("doc");
    cargo.args(["--no-deps", "--lib", "--all-features"]);
    cargo.env("RUSTDOC", RUSTDOC);
    let mut libraries = Vec::new();
    for package in &tree.packages {
        let name = package["name"].as_str().unwrap();
        // The other crates pin this one exactly, and no user names it.
        if name == "ggml-hip-build" {
            continue;
        }
        let features = package["features"].as_object().unwrap().keys();
        lines.extend(features.map(|feature| format!("{name}: feature {feature}")));
        let defaults = list(&package["features"]["default"]);
        lines.extend(defaults.map(|feature| format!("{name}: default feature {feature}")));
        if list(&package["targets"]).any(|target| target["kind"][0] == "lib") {
            cargo.args(["--package", name]);
            libraries.push(name.replace('-', "_"));
        }
    }
    cargo.text();
    let read = |name: String| {
        (
            name.clone(),
            read_json(&tree.target.join(format!("doc/{name}.json"))),
        )
    };
    &lines | &flatten(&libraries.into_iter().map(read).collect())
}

fn flatten(crates: &BTreeMap<String, Value>) -> BTreeSet<String> {
    let mut walk = Walk {
        crates,
        lines: BTreeSet::new(),
    };
    for (name, doc) in crates {
        walk.item(doc, item(doc, &doc["root"]), name);
    }
    walk.lines
}

#[test]
fn breaks_are_told_from_additions() {
    // Code before and after a change, and whether that breaks a user.
    #[rustfmt::skip]
    let changes = [
        ("pub fn f() {}", "", true),
        ("pub fn f(_: Vec<u8>) {}", "pub fn f(_: Vec<i8>) {}", true),
        ("pub const fn f() {}", "pub fn f() {}", true),
        ("pub const C: u8 = 1;", "pub const C: u16 = 1;", true),
        ("pub struct S; impl S { pub fn f(&self) {} }", "pub struct S; impl S { pub fn f(&mut self) {} }", true),
        ("#[derive(Clone)] pub struct S;", "pub struct S;", true),
        ("pub struct S(u8);", "pub struct S(std::cell::Cell<u8>);", true),
        ("pub struct S { pub a: u8, b: u8 }", "pub struct S { a: u8, b: u8 }", true),
        ("pub struct S { pub a: u8 }", "pub struct S { pub a: u8, b: u8 }", true),
        ("pub enum E { A }", "pub enum E { A, B }", true),
        ("pub enum E { A { a: u8 } }", "pub enum E { A { a: u8, b: u8 } }", true),
        ("#[non_exhaustive] pub enum E { A, B }", "#[non_exhaustive] pub enum E { A }", true),
        ("#[non_exhaustive] pub enum E { A }", "#[non_exhaustive] pub enum E { B, A }", false),
        ("pub struct S { a: u8 }", "#[derive(Clone)] pub struct S { a: u8, pub b: u8 }", false),
        ("pub fn f(a: u8) {}", "mod m { pub const fn f(b: u8) {} } pub use m::*; pub fn g() {}", false),
    ];
    let [before, after] = [0, 1].map(|side| {
        let dir = tempfile::tempdir().unwrap();
        let modules = changes.iter().enumerate();
        let modules = modules.map(|(n, it)| format!("pub mod m{n} {{ {} }}", [it.0, it.1][side]));
        std::fs::write(dir.path().join("x.rs"), String::from_iter(modules)).unwrap();
        Command::new(RUSTDOC)
            .current_dir(&dir)
            .args(["--edition=2024", "x.rs"])
            .text();
        flatten(&[("x".into(), read_json(&dir.path().join("doc/x.json")))].into())
    });
    for (n, change) in changes.iter().enumerate() {
        let is_broken = before
            .difference(&after)
            .any(|line| line.starts_with(&format!("x::m{n}::")));
        assert_eq!(is_broken, change.2, "{change:?}");
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn item<'a>(doc: &'a Value, id: &Value) -> &'a Value {
    &doc["index"][id.to_string()]
}

fn name(item: &Value) -> &str {
    item["name"].as_str().unwrap()
}

struct Walk<'a> {
    crates: &'a BTreeMap<String, Value>,
    lines: BTreeSet<String>,
}

impl<'a> Walk<'a> {
    fn say(&mut self, path: &str, fact: impl AsRef<str>) {
        self.lines.insert(format!("{path}: {}", fact.as_ref()));
    }

    /// The definition of `id`, in whichever of our crates has it.
    fn definition(&self, doc: &'a Value, id: &Value) -> Option<(&'a Value, &'a Value)> {
        if !item(doc, id).is_null() {
            return Some((doc, item(doc, id)));
        }
        let wanted = &doc["paths"][id.to_string()];
        let home = self.crates.get(wanted["path"][0].as_str()?)?;
        let mut paths = home["paths"].as_object()?.iter();
        let (id, _) =
            paths.find(|(_, it)| it["path"] == wanted["path"] && it["kind"] == wanted["kind"])?;
        Some((home, home["index"].get(id)?))
    }

    fn members(&mut self, doc: &'a Value, ids: &Value, parent: &str) {
        for member in list(ids).map(|id| item(doc, id)).filter(|it| !it.is_null()) {
            let Some(import) = member["inner"].get("use") else {
                self.item(doc, member, &format!("{parent}::{}", name(member)));
                continue;
            };
            let path = format!("{parent}::{}", name(import));
            match self.definition(doc, &import["id"]) {
                Some((doc, it)) if import["is_glob"] == true => self.item(doc, it, parent),
                Some((doc, it)) => self.item(doc, it, &path),
                None => self.say(&path, "a re-export"),
            }
        }
    }

    fn item(&mut self, doc: &'a Value, it: &Value, path: &str) {
        let (kind, inner) = it["inner"].as_object().unwrap().iter().next().unwrap();
        match kind.as_str() {
            "module" => self.members(doc, &inner["items"], path),
            "struct" | "union" | "enum" | "variant" => {
                self.say(path, format!("{kind} {}", spell(&inner["generics"])));
                self.parts(doc, it, inner, path);
                list(&inner["impls"]).for_each(|id| self.implementation(doc, id, path));
            }
            "trait" => {
                let members = list(&inner["items"]).map(|id| item(doc, id));
                let required = members.filter(|it| it["inner"]["function"]["has_body"] != true);
                let required = BTreeSet::from_iter(required.map(name));
                self.say(
                    path,
                    format!("trait {} requiring {required:?}", spell(&inner["bounds"])),
                );
                self.members(doc, &inner["items"], path);
            }
            "constant" | "assoc_const" => {
                self.say(path, format!("const {}", spell(&inner["type"])))
            }
            _ => self.say(path, format!("{kind} {}", spell(inner))),
        }
        if inner["header"]["is_const"] == true {
            self.say(path, "const fn");
        }
    }

    /// Fields or variants. Where a user can list them all, one more is a break.
    fn parts(&mut self, doc: &'a Value, it: &Value, inner: &Value, path: &str) {
        let shape = &inner["kind"];
        let holder = shape.get("plain").or(shape.get("struct")).unwrap_or(inner);
        let ids = shape
            .get("tuple")
            .or(holder.get("variants"))
            .unwrap_or(&holder["fields"]);
        self.members(doc, ids, path);
        let is_open = list(&it["attrs"]).any(|attribute| attribute == "non_exhaustive")
            || holder["has_stripped_fields"] == true
            || holder["has_stripped_variants"] == true
            || list(ids).any(Value::is_null);
        if !is_open {
            let names = BTreeSet::from_iter(list(ids).map(|id| name(item(doc, id))));
            self.say(path, format!("has exactly {names:?}"));
        }
    }

    fn implementation(&mut self, doc: &'a Value, id: &Value, path: &str) {
        let block = &item(doc, id)["inner"]["impl"];
        let of = spell(&block["trait"]);
        if block["trait"].is_null() {
            self.members(doc, &block["items"], path);
        } else if block["blanket_impl"].is_null()
            && block["is_negative"] == false
            && !UNSTABLE.contains(&&*of)
        {
            let header = format!(
                "impl {of} for {} {}",
                spell(&block["for"]),
                spell(&block["generics"])
            );
            for member in list(&block["items"]).map(|id| item(doc, id)) {
                if let Some(alias) = member["inner"].get("assoc_type") {
                    self.say(
                        path,
                        format!("{header} {} = {}", name(member), spell(alias)),
                    );
                }
            }
            self.say(path, header);
        }
    }
}

/// A signature or type, without what a caller cannot see: ids, parameters' names and modules.
fn spell(value: &Value) -> String {
    let part = |(key, value): (&String, &Value)| {
        let text = match (key.as_str(), value) {
            ("id" | "has_body" | "is_const" | "expr", _) => return None,
            ("abi", abi) if abi == "Rust" => return None,
            ("path", Value::String(path)) => return path.rsplit("::").next().map(Into::into),
            (
                "resolved_path" | "primitive" | "generic" | "type" | "angle_bracketed" | "args"
                | "sig",
                _,
            ) => {
                return Some(spell(value)).filter(|text| !text.is_empty());
            }
            ("inputs", Value::Array(inputs)) => {
                let unnamed = |input: &Value| {
                    input
                        .get(1)
                        .filter(|_| input[0] != "self")
                        .unwrap_or(input)
                        .clone()
                };
                spell(&inputs.iter().map(unnamed).collect())
            }
            _ => spell(value),
        };
        (!text.is_empty()).then(|| format!("{key}({text})"))
    };
    match value {
        Value::Null | Value::Bool(false) => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(values) if values.is_empty() => String::new(),
        Value::Array(values) => {
            format!("[{}]", Vec::from_iter(values.iter().map(spell)).join(", "))
        }
        Value::Object(fields) => Vec::from_iter(fields.iter().filter_map(part)).join(" "),
        _ => value.to_string(),
    }
}
