//! What each file of a crate refers to, read from its syntax.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, UseTree};

/// Such as `["enforce", "gate"]`. The crate's root is empty.
pub type ModulePath = Vec<String>;

/// One file. Code under `#[cfg(test)]` is left out, except from the search for `unsafe`.
#[derive(Default)]
pub struct File {
    /// The name that each `use` binds, and its path. A glob's name is `*`.
    pub uses: Vec<(String, Vec<String>)>,
    /// The other paths in its code.
    paths: Vec<Vec<String>>,
    /// Its macro calls as `name!`, and its method calls with no argument as `name()`.
    pub calls: Vec<String>,
    pub has_unsafe: bool,
    children: Vec<String>,
}

pub enum Reference {
    /// The file that defines the item, whichever files export it again.
    Internal(ModulePath),
    /// The whole path, such as `std::fs::read`.
    External(String),
}

pub struct Crate(pub BTreeMap<ModulePath, File>);

impl Crate {
    pub fn read(src: &Path) -> Self {
        let (mut files, mut pending) = (BTreeMap::new(), vec![ModulePath::new()]);
        while let Some(module) = pending.pop() {
            let stem = module.iter().fold(src.to_owned(), |dir, name| dir.join(name));
            let candidates = [stem.join("lib.rs"), stem.join("mod.rs"), stem.with_extension("rs")];
            let text = candidates.iter().find_map(|path| fs::read_to_string(path).ok()).unwrap();
            let has_unsafe = flatten(text.parse().unwrap()).iter().any(|token| token == "unsafe");
            let mut file = File { has_unsafe, ..File::default() };
            file.visit_file(&syn::parse_file(&text).unwrap());
            pending.extend(file.children.iter().map(|child| with(&module, child)));
            files.insert(module, file);
        }
        Self(files)
    }

    pub fn references(&self, module: &ModulePath) -> Vec<Reference> {
        let file = &self.0[module];
        let paths = file.uses.iter().map(|(_, path)| path).chain(&file.paths);
        paths.map(|path| self.resolve(module, path, true)).collect()
    }

    /// `is_start` tells whether `path` was written in `module`, or is the rest of a longer one.
    fn resolve(&self, module: &ModulePath, path: &[String], is_start: bool) -> Reference {
        let Some((first, rest)) = path.split_first() else {
            return Reference::Internal(module.clone());
        };
        let file = &self.0[module];
        let is_child = file.children.contains(first);
        // `use parse::parse` binds a function with the name of its module or crate.
        let binding = file.uses.iter().find(|(name, bound)| {
            name == first && (rest.is_empty() && bound != path || !is_child && bound[0] != *first)
        });
        match (first.as_str(), binding) {
            ("crate", _) => self.resolve(&ModulePath::new(), rest, false),
            ("self", _) => self.resolve(module, rest, false),
            ("super", _) => self.resolve(&module[..module.len() - 1].to_vec(), rest, false),
            (_, Some((_, bound))) => self.resolve(module, &[bound, rest].concat(), true),
            _ if is_child => self.resolve(&with(module, first), rest, false),
            _ if is_start => Reference::External(path.join("::")),
            _ => Reference::Internal(module.clone()),
        }
    }
}

fn with(path: &[String], name: &impl ToString) -> Vec<String> {
    [path, &[name.to_string()]].concat()
}

fn flatten(tokens: TokenStream) -> Vec<String> {
    let expand = |token| match token {
        TokenTree::Group(group) => [vec!["(".into()], flatten(group.stream())].concat(),
        other => vec![other.to_string()],
    };
    tokens.into_iter().flat_map(expand).collect()
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

impl File {
    fn add_use(&mut self, prefix: &[String], tree: &UseTree) {
        let path =
            |name: &syn::Ident| if name == "self" { prefix.to_vec() } else { with(prefix, name) };
        match tree {
            UseTree::Path(step) => self.add_use(&with(prefix, &step.ident), &step.tree),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.add_use(prefix, tree)),
            UseTree::Name(leaf) => {
                let path = path(&leaf.ident);
                self.uses.push((path.last().unwrap().clone(), path));
            }
            UseTree::Rename(leaf) => self.uses.push((leaf.rename.to_string(), path(&leaf.ident))),
            UseTree::Glob(_) => self.uses.push(("*".into(), prefix.to_vec())),
        }
    }
}

impl Visit<'_> for File {
    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        match module.content {
            _ if is_for_tests(&module.attrs) => {}
            Some(_) => visit::visit_item_mod(self, module),
            None => self.children.push(module.ident.to_string()),
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if !is_for_tests(&item.attrs) {
            self.add_use(&[], &item.tree);
        }
    }

    /// `pub(in path)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|step| step.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        if call.args.is_empty() {
            self.calls.push(format!("{}()", call.method));
        }
        visit::visit_expr_method_call(self, call);
    }

    /// A macro's arguments are only tokens, so its paths are the words that `::` joins.
    fn visit_macro(&mut self, call: &syn::Macro) {
        self.calls.push(format!("{}!", call.path.segments.last().unwrap().ident));
        let words = flatten(call.tokens.clone()).join(" ").replace(" : : ", "::");
        let paths = words.split(' ').filter(|word| word.contains("::"));
        self.paths.extend(paths.map(|path| path.split("::").map(String::from).collect()));
        visit::visit_macro(self, call);
    }
}
