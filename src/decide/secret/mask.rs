//! Takes the secrets out of a shell's start-up file, which keeps its length and stays valid.
//!
//! An assignment becomes spaces, so that it does not overwrite a variable that the run was given, and a
//! command that has nothing left becomes `:`. A credential anywhere else, as in an alias, becomes `x`s.

use std::ops::Range;

use super::shell::{self, Syntax, Word};
use super::{credentials, name, value};

/// Commands whose arguments are assignments.
const DECLARERS: &[&str] =
    &["export", "declare", "typeset", "local", "readonly", "env", "set", "SETUVAR", ":"];

/// What only a policy can know to be a secret.
#[derive(Clone, Copy)]
pub enum Listed<'a> {
    Variable(&'a [u8]),
    /// The argument of `source`, as it is written.
    Source(&'a [u8]),
}

pub fn mask(original: &[u8], syntax: Syntax, is_listed: impl Fn(Listed) -> bool) -> Vec<u8> {
    let mut masker = Masker { original, text: original.to_vec(), syntax, is_listed };
    for at in credentials::in_code(original) {
        masker.cross_out(at);
    }
    // A compiled script has no lines.
    if !original.contains(&0) {
        shell::line_starts(original).for_each(|start| masker.line(start));
    }
    masker.text
}

struct Masker<'t, F> {
    original: &'t [u8],
    text: Vec<u8>,
    syntax: Syntax,
    is_listed: F,
}

impl<F: Fn(Listed) -> bool> Masker<'_, F> {
    fn line(&mut self, start: usize) {
        // The line break before it was part of a value that is gone.
        if start.checked_sub(1).is_some_and(|end| self.text[end] == b' ') {
            return;
        }
        let line = shell::line(self.original, start, self.syntax);
        for command in &line.commands {
            for (at, first) in self.removals(command) {
                // This line may continue an earlier one, which has dealt with the word.
                if self.text[at.start] != b' ' {
                    self.blank(at, first);
                }
            }
        }
        if let Some(comment) = line.comment.filter(|at| self.comment_has_secret(at.clone())) {
            self.blank(comment, b'#');
        }
    }

    fn comment_has_secret(&self, at: Range<usize>) -> bool {
        let text = &self.original[at];
        let marks = text.iter().take_while(|byte| b"# \t".contains(byte)).count();
        let commands = shell::line(text, marks, self.syntax).commands;
        commands.iter().any(|command| !self.removals(command).is_empty())
            || commands.iter().flatten().any(|word| value::is_random(&word.text))
            || credentials::shows_credential(text)
    }

    /// The words to blank, each with the byte that takes the place of its first.
    fn removals(&self, command: &[Word]) -> Vec<(Range<usize>, u8)> {
        let prefixes = command.iter().take_while(|word| word.assignment().is_some()).count();
        let (prefixes, rest) = command.split_at(prefixes);
        let mut gone: Vec<_> = prefixes.iter().filter(|word| self.assigns_secret(word)).collect();
        let mut is_empty = gone.len() == prefixes.len() && rest.is_empty();
        if let [program, arguments @ ..] = rest {
            let is_option = |word: &&Word| word.text.starts_with(b"-");
            let arguments: Vec<_> = arguments.iter().filter(|word| !is_redirection(word)).collect();
            let operands: Vec<_> = arguments.iter().copied().skip_while(is_option).collect();
            let declares = DECLARERS.iter().any(|name| program.text == name.as_bytes());
            let secrets = operands.iter().filter(|word| declares && self.assigns_secret(word));
            let secrets: Vec<_> = secrets.copied().collect();
            if self.sets_secret(program, &operands)
                || (!secrets.is_empty() && secrets.len() == operands.len())
            {
                is_empty = true;
                gone.insert(0, program);
                gone.extend(arguments);
            } else {
                gone.extend(secrets);
            }
        }
        let first = |index| if is_empty && index == 0 { b':' } else { b' ' };
        gone.iter().enumerate().map(|(index, word)| (word.at.clone(), first(index))).collect()
    }

    /// `NAME=value`, `${NAME:=value}`, and fish's stored `NAME:value`.
    fn assigns_secret(&self, word: &Word) -> bool {
        let skip = if word.text.starts_with(b"${") { 2 } else { 0 };
        let text = &word.text[skip..];
        let length = text.iter().take_while(|byte| !b"+:=".contains(byte)).count();
        let operator = match &text[length..] {
            [b'+' | b':', b'=', ..] => 2,
            [b':' | b'=', ..] => 1,
            _ => return false,
        };
        self.is_secret(&text[..length], word, skip + length + operator)
    }

    /// fish's `set NAME value`, csh's `setenv NAME value`, and pam_env's `NAME DEFAULT=value`.
    /// Also `source` of a file that is a secret as a whole, which would raise the session.
    fn sets_secret(&self, program: &Word, operands: &[&Word]) -> bool {
        match (&program.text[..], operands) {
            (b"set" | b"setenv" | b"set-env", [name, values @ ..]) => {
                values.iter().any(|value| self.is_secret(&name.text, value, 0))
            }
            (b"source" | b".", [file, ..]) => (self.is_listed)(Listed::Source(&file.text)),
            (name, _) => operands.iter().any(|word| match word.assignment() {
                Some((b"DEFAULT" | b"OVERRIDE", start)) => self.is_secret(name, word, start),
                _ => false,
            }),
        }
    }

    /// Whether giving `name` the word from `start` on would show or fetch a secret.
    fn is_secret(&self, name: &[u8], word: &Word, start: usize) -> bool {
        let value = &word.text[start..];
        if !shell::is_name(name) || value.is_empty() {
            return false;
        }
        // Functions have locals such as `key=$1` and `pass=2`, and must keep working.
        let is_local = !name.iter().any(u8::is_ascii_uppercase);
        if word.expansions.contains(&start) {
            let is_plain =
                value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"${}_".contains(byte));
            let fetches = name::is_secret(name) && !is_local && !is_plain;
            return (fetches && !value.starts_with(b"$HOME/"))
                || (self.is_listed)(Listed::Variable(name));
        }
        let is_code = is_local && (name::is_bare_key(name) || value.len() < 4);
        let name = if is_code { b"" } else { name };
        credentials::is_secret_variable(name, value) || (self.is_listed)(Listed::Variable(name))
    }

    fn blank(&mut self, at: Range<usize>, first: u8) {
        if let [head, tail @ ..] = &mut self.text[at] {
            *head = first;
            tail.fill(b' ');
        }
    }

    /// Leaves what gives the text around it its structure.
    fn cross_out(&mut self, at: Range<usize>) {
        for index in at {
            let is_kept = match self.original[index..] {
                [b'$', b'(' | b'{', ..] => true,
                [byte, ..] => b"'\"`\\(){}<>|&;# \t\r\n".contains(&byte),
                [] => true,
            };
            if !is_kept {
                self.text[index] = b'x';
            }
        }
    }
}

fn is_redirection(word: &Word) -> bool {
    matches!(word.text[..], [b'>' | b'<', ..] | [b'0'..=b'9', b'>' | b'<', ..])
}
