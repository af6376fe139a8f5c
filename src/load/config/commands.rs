//! The commands of MCP servers and channels. They run outside the confinement, so a session must not be
//! able to change them, or to plant what the next load would find first.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::Loader;
use super::yaml::{Fault, Field};
use crate::decide::policy::{Command, Place};
use crate::os::real;

/// An argument with one of these extensions is frozen even before it exists.
const SCRIPT_EXTENSIONS: &[&str] = &[
    "sh", "bash", "py", "pyz", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php", "lua", "jar",
    "dll",
];

/// How much of a `#!` line the kernel reads.
const SHEBANG_SIZE: u64 = 256;

impl Loader<'_> {
    pub(super) fn command(
        &mut self,
        program: &Field<'_>,
        args: &[Field<'_>],
    ) -> Result<Command, Fault> {
        let name = program.text()?;
        if name.is_empty() {
            return Err(program.fault("the command is empty"));
        }
        let found = self.program(name, program)?;
        let mut engines = Vec::new();
        for interpreter in found.iter().flat_map(|(_, real)| interpreters(real)) {
            let found = self.program(&interpreter, program)?;
            engines.push(found.map_or_else(|| interpreter.into(), |(_, real)| real));
        }
        let mut command = Command {
            name: name.to_owned(),
            program: found.as_ref().map(|(path, _)| path.clone()),
            args: Vec::new(),
            scripts: found.into_iter().map(|(_, real)| real).collect(),
            code: Vec::new(),
            exposed: None,
        };
        for arg in args {
            let text = self.argument(arg, &mut command.scripts)?;
            command.args.push(text);
        }
        self.freeze_imports(&mut command, &engines);
        Ok(command)
    }

    /// Finds a program, freezing each place tried. Gives its path as found, which it may need to see as
    /// its own name, and its real path.
    fn program(
        &mut self,
        name: &str,
        field: &Field<'_>,
    ) -> Result<Option<(PathBuf, PathBuf)>, Fault> {
        let on_path = self.sources.search_path().iter().map(|dir| dir.join(name));
        let tries = if name.contains('/') { vec![self.absolute(name)] } else { on_path.collect() };
        for path in tries {
            let place = self.resolver.resolve(&path).map_err(|stuck| field.fault(stuck))?;
            self.freeze(&place);
            if self.resolver.is_program(&place.path) {
                return Ok(Some((path.components().collect(), place.path)));
            }
        }
        Ok(None)
    }

    /// Freezes the file that an argument names, alone or after `--option=`, and spells it in full.
    fn argument(&mut self, field: &Field<'_>, scripts: &mut Vec<PathBuf>) -> Result<String, Fault> {
        let text = field.text()?;
        let start =
            if text.starts_with('-') { text.find('=').map_or(text.len(), |at| at + 1) } else { 0 };
        let (option, written) = text.split_at(start);
        if !written.contains(['/', '.']) || written.contains("://") {
            return Ok(text.to_owned());
        }
        let is_path = ["/", "./", "../", "~/"].iter().any(|start| written.starts_with(start));
        let extension = written.rsplit_once('.').map(|(_, extension)| extension);
        let is_script = extension.is_some_and(|extension| SCRIPT_EXTENSIONS.contains(&extension))
            && (is_path || !written.contains(char::is_whitespace));
        let path = self.absolute(written);
        let place = match self.resolver.resolve(&path) {
            Ok(place) => place,
            Err(stuck) if is_script => return Err(field.fault(stuck)),
            Err(_) => Place::from(&path),
        };
        let exists = self.resolver.file(&place.path).is_some();
        if exists || is_script {
            self.freeze(&place);
        }
        if is_script && (exists || is_path) {
            scripts.push(place.path);
        }
        if !(exists || is_path) || written.starts_with('/') {
            return Ok(text.to_owned());
        }
        let path: PathBuf = path.components().collect();
        let full = path.to_str().ok_or_else(|| field.fault("the full path is not UTF-8"))?;
        Ok(format!("{option}{full}"))
    }
}

/// The programs that a script's `#!` line runs: its interpreter, and what `env` would look for.
fn interpreters(script: &Path) -> Vec<String> {
    let mut head = Vec::new();
    let file = real::open(script).and_then(|entry| File::open(real::proc_path(&entry)));
    // A program that may be executed but not read is no script.
    let _ = file.and_then(|file| file.take(SHEBANG_SIZE).read_to_end(&mut head));
    let head = String::from_utf8_lossy(&head);
    let line = head.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
    let mut words = line.split_whitespace();
    let first = words.next();
    let is_env = first.is_some_and(|first| first.ends_with("/env"));
    let second = words.find(|word| is_env && !word.starts_with('-') && !word.contains('='));
    first.into_iter().chain(second).map(str::to_owned).collect()
}
