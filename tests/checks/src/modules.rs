//! Which module of a crate names which other's items, outside tests.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

type Names = Vec<String>;

/// A use, in module `from`, of an `item` that module `to` defines.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct Edge {
    pub from: Names,
    pub to: Names,
    pub item: String,
}

/// A crate's files by their module paths, without test code.
#[derive(Debug, Default)]
pub struct Crate(BTreeMap<Names, Module>);

impl Crate {
    /// Reads the crate whose root file is `root`.
    pub fn read(root: &Path) -> Self {
        let mut this = Self::default();
        this.add(Vec::new(), root, root.parent().unwrap());
        this
    }

    fn add(&mut self, name: Names, file: &Path, dir: &Path) {
        let text = fs::read_to_string(file).unwrap_or_else(|e| panic!("{file:?}: {e}"));
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(&text).unwrap_or_else(|e| panic!("{file:?}: {e}")));
        for child in &module.children {
            let dir = dir.join(child);
            let places = [dir.with_extension("rs"), dir.join("mod.rs")];
            // A module that lies elsewhere has a path attribute, which has a check of its own.
            if let Some(file) = places.iter().find(|file| file.is_file()) {
                self.add(
                    [&name[..], std::slice::from_ref(child)].concat(),
                    file,
                    &dir,
                );
            }
        }
        self.0.insert(name, module);
    }

    /// The modules directly below the root.
    pub fn top_level(&self) -> impl Iterator<Item = &String> {
        self.0[&Vec::new()].children.iter()
    }

    /// Every use of one module by another. A re-export is no use, and is seen through.
    pub fn edges(&self) -> BTreeSet<Edge> {
        let mut edges = BTreeSet::new();
        for (from, module) in &self.0 {
            for path in &module.paths {
                if let Some((to, Some(item))) = self.resolve(from, path, 0)
                    && to != *from
                {
                    edges.insert(Edge {
                        from: from.clone(),
                        to,
                        item,
                    });
                }
            }
        }
        edges
    }

    /// The module that `path` leads to from `start`, and the item in it if it names one.
    fn resolve(
        &self,
        start: &Names,
        path: &[String],
        depth: u8,
    ) -> Option<(Names, Option<String>)> {
        let Some((name, rest)) = path.split_first() else {
            return Some((start.clone(), None));
        };
        // `use anyhow::anyhow` leads to itself.
        let module = self.0.get(start).filter(|_| depth < 16)?;
        let import = module.imports.get(name);
        let next = match name.as_str() {
            "crate" => Vec::new(),
            "self" => start.clone(),
            "super" => start.split_last()?.1.to_vec(),
            _ if module.children.contains(name) && !(rest.is_empty() && import.is_some()) => {
                [start, &path[..1]].concat()
            }
            _ if module.items.contains(name) => return Some((start.clone(), Some(name.clone()))),
            _ => {
                let imported = import.map(|import| [import, rest].concat());
                let globbed = module.globs.iter().map(|glob| [glob, path].concat());
                let globbed = globbed.filter(|_| depth < 3 && import.is_none());
                let mut paths = imported.into_iter().chain(globbed);
                return paths.find_map(|path| self.resolve(start, &path, depth + 1));
            }
        };
        self.resolve(&next, rest, depth)
    }
}

/// One file, with any inline modules in it.
#[derive(Debug, Default)]
struct Module {
    children: BTreeSet<String>,
    items: BTreeSet<String>,
    imports: BTreeMap<String, Names>,
    globs: Vec<Names>,
    paths: BTreeSet<Names>,
    inline_depth: usize,
}

impl Module {
    /// `path` as the file's top level would write it.
    fn outside(&self, mut path: Names) -> Names {
        let supers = path.iter().take_while(|name| *name == "super").count();
        path.split_off(supers.min(self.inline_depth))
    }

    fn import(&mut self, mut path: Names, tree: &UseTree, is_reexport: bool) {
        let (name, alias) = match tree {
            UseTree::Path(tree) => {
                path.push(tree.ident.to_string());
                return self.import(path, &tree.tree, is_reexport);
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|tree| self.import(path.clone(), tree, is_reexport));
            }
            UseTree::Glob(_) => return self.globs.push(self.outside(path)),
            UseTree::Name(tree) => (&tree.ident, None),
            UseTree::Rename(tree) => (&tree.ident, Some(tree.rename.to_string())),
        };
        path.extend((name != "self").then(|| name.to_string()));
        let alias = alias.unwrap_or_else(|| path.last().unwrap().clone());
        let path = self.outside(path);
        if !is_reexport {
            self.paths.insert(path.clone());
        }
        self.imports.entry(alias).or_insert(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(item) => (&item.attrs, Some(&item.ident)),
            Item::Enum(item) => (&item.attrs, Some(&item.ident)),
            Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
            Item::Impl(item) => (&item.attrs, None),
            Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
            Item::Mod(item) => (&item.attrs, item.content.as_ref().map(|_| &item.ident)),
            Item::Static(item) => (&item.attrs, Some(&item.ident)),
            Item::Struct(item) => (&item.attrs, Some(&item.ident)),
            Item::Trait(item) => (&item.attrs, Some(&item.ident)),
            Item::Type(item) => (&item.attrs, Some(&item.ident)),
            Item::Union(item) => (&item.attrs, Some(&item.ident)),
            Item::Use(item) => (&item.attrs, None),
            _ => return visit::visit_item(self, item),
        };
        if !attributes.iter().any(is_for_tests) {
            self.items.extend(name.map(ToString::to_string));
            visit::visit_item(self, item);
        }
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if item.content.is_none() {
            self.children.insert(item.ident.to_string());
        }
        self.inline_depth += 1;
        visit::visit_item_mod(self, item);
        self.inline_depth -= 1;
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(
            Vec::new(),
            &item.tree,
            !matches!(item.vis, Visibility::Inherited),
        );
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let names = path
            .segments
            .iter()
            .map(|segment| segment.ident.to_string());
        self.paths.insert(self.outside(names.collect()));
        visit::visit_path(self, path);
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        if !attribute.path().is_ident("doc") {
            visit::visit_attribute(self, attribute);
        }
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let mut path = Vec::new();
        let mut continues = false;
        for token in tokens.clone() {
            let is_colon = matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':');
            if !is_colon && !continues {
                self.paths.insert(self.outside(std::mem::take(&mut path)));
            }
            match token {
                TokenTree::Punct(mark) if is_colon => continues |= mark.spacing() == Spacing::Joint,
                TokenTree::Punct(_) | TokenTree::Literal(_) => {}
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.visit_token_stream(&group.stream()),
            }
            continues &= is_colon;
        }
        self.paths.insert(self.outside(path));
    }
}

fn is_for_tests(attribute: &Attribute) -> bool {
    let Ok(list) = attribute.meta.require_list() else {
        return false;
    };
    let condition = list.tokens.to_string().replace(' ', "");
    list.path.is_ident("cfg")
        && (condition == "test" || condition == "doctest" || condition.starts_with("all(test,"))
}
