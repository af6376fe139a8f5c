//! Works out which paths a word in a start-up file stands for, without running anything.

use foldhash::HashMap;

/// The most values that one word or variable stands for.
const MAX_VALUES: usize = 64;
const MAX_LENGTH: usize = 1024;

/// Every value that each variable was seen to get. Home is written `~`.
#[derive(Default)]
pub(super) struct Variables(HashMap<String, Vec<String>>);

impl Variables {
    pub fn assign(&mut self, name: &str, word: &str) {
        let values = self.expand(word);
        let known = self.0.entry(name.to_owned()).or_default();
        // The latest come first, because loops use one name again and again.
        known.retain(|value| !values.contains(value));
        known.splice(..0, values);
        known.truncate(MAX_VALUES);
    }

    /// Expands `$NAME`, `${NAME:-default}` and `{a,b}`. A word that needs more stands for nothing.
    pub fn expand(&self, word: &str) -> Vec<String> {
        let (mut pending, mut done) = (vec![word.to_owned()], Vec::new());
        for _ in 0..4 * MAX_VALUES {
            let Some(word) = pending.pop() else { break };
            match word.find(['$', '{']) {
                _ if word.len() > MAX_LENGTH => {}
                None => done.push(word),
                Some(at) => {
                    let (choices, rest) = self.choices(&word[at..]).unwrap_or_default();
                    let joined = |choice: &&str| [&word[..at], choice, rest].concat();
                    pending.extend(choices.iter().rev().map(joined));
                }
            }
        }
        done
    }

    /// What the expansion at the start of `text` may become, and the text after it.
    fn choices<'t>(&'t self, text: &'t str) -> Option<(Vec<&'t str>, &'t str)> {
        let values = |name: &str| self.0.get(name).into_iter().flatten().map(String::as_str);
        if let Some(list) = text.strip_prefix('{') {
            return list.split_once('}').map(|(list, rest)| (list.split(',').collect(), rest));
        }
        let Some(braced) = text.strip_prefix("${") else {
            let text = text.strip_prefix('$')?;
            let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let (name, rest) = text.split_at(end.unwrap_or(text.len()));
            return Some((values(name).collect(), rest));
        };
        let mut depth = 1;
        let end = braced.find(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth == 0
        })?;
        let (inner, rest) = (&braced[..end], &braced[end + 1..]);
        let (name, default) = inner.split_once('-').map_or((inner, None), |(a, b)| (a, Some(b)));
        Some((values(name.trim_end_matches(':')).chain(default).collect(), rest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_stand_for_each_value_that_they_may_have() {
        let mut variables = Variables::default();
        variables.assign("HOME", "~");
        variables.assign("file", "$HOME/.{path,extra}");
        assert_eq!(variables.expand("${file}.sh"), ["~/.path.sh", "~/.extra.sh"]);
        assert_eq!(variables.expand("${UNSET:-${HOME}/.config}/a"), ["~/.config/a"]);
        for word in ["$UNSET/a", "$(dirname $0)/a", "${0:h}/a", "{a", "$"] {
            assert_eq!(variables.expand(word), [""; 0], "{word}");
        }
    }
}
