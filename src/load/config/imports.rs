//! The code that a command loads besides its own file. It is frozen with the command. Where that would
//! freeze a place that sessions work in, the command is marked so that it never starts.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Loader, defaults};
use crate::decide::policy::{Command, Guard, Zone};
use crate::os::real;

/// Programs whose scripts load nothing unless they say so.
const SHELLS: &[&str] =
    &["sh", "bash", "dash", "ash", "ksh", "mksh", "zsh", "fish", "busybox", "awk", "gawk", "sed"];
const JAVASCRIPT: &[&str] =
    &["node", "nodejs", "npx", "tsx", "ts-node", "bun", "deno", "js", "mjs", "cjs", "ts", "mts"];
/// Programs whose first operand is code, whatever its name.
const INTERPRETERS: &[&str] = &[
    "python", "pypy", "node", "nodejs", "npx", "tsx", "ts-node", "bun", "ruby", "perl", "php",
    "lua",
];
/// Programs, and their options, that take the directory of a project to run.
const RUNNERS: &[&str] =
    &["uv", "uvx", "poetry", "pdm", "pipx", "npm", "npx", "pnpm", "yarn", "bun"];
const PROJECT_OPTIONS: &[&str] =
    &["--directory", "--project", "--from", "--spec", "--prefix", "--dir", "--cwd", "-C"];
const SEARCH_PATHS: &[&str] = &["PYTHONPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB"];
/// A script in one of these, beside a manifest, imports from the whole package.
const PACKAGE_PARTS: &[&str] = &["bin", "build", "dist", "lib", "out", "src"];
const MANIFESTS: &[&str] = &["package.json", "pyproject.toml", "Gemfile", "composer.json"];

impl Loader<'_> {
    /// `interpreters` are the real paths of the programs on the program's `#!` line.
    pub(super) fn freeze_imports(&mut self, command: &mut Command, interpreters: &[PathBuf]) {
        self.freeze_packages(command);
        let Some(program) = command.program.clone() else { return };
        let scripts = command.scripts.clone();
        let Some((real, scripts)) = scripts.split_first() else { return };
        let engine = interpreters.last().unwrap_or(real);
        let is =
            |names: &[&str]| names.contains(&family(&program)) || names.contains(&family(engine));

        let has_extension = |script: &Path, names: &[&str]| {
            script.extension().and_then(OsStr::to_str).is_some_and(|found| names.contains(&found))
        };
        let mut code: Vec<_> =
            scripts.iter().filter(|script| !has_extension(script, SHELLS)).cloned().collect();
        if !interpreters.is_empty() && !SHELLS.contains(&family(engine)) {
            code.push(real.clone());
        }
        let takes_code = INTERPRETERS.contains(&family(&program));
        let operand = command.args.iter().find(|arg| !arg.starts_with('-')).filter(|_| takes_code);
        let projects = project_options(&command.args).filter(|_| is(RUNNERS));
        for path in operand
            .map(String::as_str)
            .into_iter()
            .chain(projects)
            .filter(|path| path.starts_with('/'))
        {
            let place = self.resolver.resolve_as_far_as_possible(Path::new(path));
            self.builder.freeze_links(&place);
            code.push(place.path);
        }

        for path in code {
            let dir = if is_dir(&path) { &path } else { path.parent().unwrap_or(&path) };
            let package = dir.parent().filter(|parent| {
                PACKAGE_PARTS.contains(&family(dir))
                    && MANIFESTS.iter().any(|name| exists(&parent.join(name)))
                    && !self.is_worked_in(parent)
            });
            self.freeze_code(package.unwrap_or(dir), command);
            if is(JAVASCRIPT) || has_extension(&path, JAVASCRIPT) {
                self.freeze_what_node_searches(dir);
            }
        }
        // An interpreter that the owner has installed, as conda does, keeps its library beside `bin`.
        let bin = engine.parent().filter(|dir| dir.ends_with("bin") && is(INTERPRETERS));
        if let Some(library) = bin.map(|bin| bin.with_file_name("lib")).filter(|lib| exists(lib)) {
            self.freeze_code(&library, command);
        }
    }

    /// Freezes the directories that a server's variable tells an interpreter to search.
    pub(super) fn freeze_search_path(&mut self, name: &str, value: &str, command: &mut Command) {
        for dir in
            value.split(':').filter(|dir| SEARCH_PATHS.contains(&name) && dir.starts_with('/'))
        {
            self.freeze_code(Path::new(dir), command);
        }
    }

    /// Freezes the virtual environment or `node_modules` that a command comes from, the `node_modules`
    /// in home, where Node looks on behalf of anything that npx has fetched, and what tools find by
    /// walking up from their working directory.
    fn freeze_packages(&mut self, command: &Command) {
        let mut places = vec![self.absolute("~/node_modules")];
        places.extend(defaults::FOUND_FROM_ROOT.iter().map(PathBuf::from));
        for file in command.program.iter().chain(&command.scripts) {
            let modules = file.ancestors().filter(|dir| dir.ends_with("node_modules")).last();
            let venv = file.ancestors().nth(2).filter(|dir| exists(&dir.join("pyvenv.cfg")));
            places.extend(modules.into_iter().chain(venv).map(Path::to_owned));
        }
        for path in places {
            let place = self.resolver.resolve_as_far_as_possible(&path);
            self.freeze(&place);
        }
    }

    /// Node tries `node_modules` in every directory above a script, and the nearest `package.json` can
    /// redirect any import.
    fn freeze_what_node_searches(&mut self, dir: &Path) {
        let mut places: Vec<_> = dir.ancestors().map(|dir| dir.join("node_modules")).collect();
        let manifests: Vec<_> = dir.ancestors().map(|dir| dir.join("package.json")).collect();
        let nearest = manifests.iter().position(|path| exists(path)).unwrap_or(manifests.len());
        places.extend(manifests.into_iter().take(nearest + 1));
        for path in places {
            let place = self.resolver.resolve_as_far_as_possible(&path);
            if self.builder.policy().classify(&path).zone == Zone::Ordinary {
                self.freeze(&place);
            }
        }
    }

    fn freeze_code(&mut self, dir: &Path, command: &mut Command) {
        let place = self.resolver.resolve_as_far_as_possible(dir);
        self.builder.freeze_links(&place);
        let class = self.builder.policy().classify(&place.path);
        if class.zone != Zone::Ordinary {
            return;
        }
        if class.guard < Guard::Frozen && self.is_worked_in(&place.path) {
            command.exposed.get_or_insert(place.path);
        } else {
            self.freeze(&place);
            if !command.code.contains(&place.path) {
                command.code.push(place.path);
            }
        }
    }

    /// Whether the real `dir` is or holds home or a place that the policy names, or is shared like `/tmp`.
    fn is_worked_in(&self, dir: &Path) -> bool {
        let class = self.builder.policy().classify(dir);
        let is_writable_area = class.zone_depth + 1 == dir.components().count();
        self.home.starts_with(dir)
            || class.named
            || class.leads_to_private
            || is_writable_area
            || mode(dir).is_some_and(|mode| mode & libc::S_ISVTX != 0)
    }
}

/// A file's name without its version: `python` for `/usr/bin/python3.12`.
fn family(path: &Path) -> &str {
    let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

fn project_options(args: &[String]) -> impl Iterator<Item = &str> {
    let apart = args.iter().zip(args.iter().skip(1)).map(|(name, value)| (&**name, &**value));
    let options = apart.chain(args.iter().filter_map(|arg| arg.split_once('=')));
    options.filter(|(name, _)| PROJECT_OPTIONS.contains(name)).map(|(_, value)| value)
}

fn mode(path: &Path) -> Option<u32> {
    Some(File::from(real::open(path).ok()?).metadata().ok()?.mode())
}

fn exists(path: &Path) -> bool {
    mode(path).is_some()
}

fn is_dir(path: &Path) -> bool {
    mode(path).is_some_and(|mode| mode & libc::S_IFMT == libc::S_IFDIR)
}
