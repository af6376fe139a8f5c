//! Putting an entry into a policy as people write it.

use proptest::prelude::*;
use serde_yaml::Value;
use taintfs::load::config::{Entry, NewValue, PATHS, written_path};

use crate::*;

const HOSTS: [&str; 2] = ["taintfs", "hosts"];
const SHARED: [&str; 2] = ["taintfs", "shared"];

#[track_caller]
fn assert_edits(entry: &Entry, cases: &[(&str, &str)]) {
    for (old, new) in cases {
        assert_eq!(entry.put_in(old).as_deref(), Some(*new), "{old:?}");
        assert_eq!(entry.put_in(new).as_deref(), Some(*new), "{new:?}");
    }
}

#[test]
fn a_new_entry_follows_the_style_around_it() {
    let new = "taintfs:\n  hosts:\n    \"a.b\": PUBLIC\n";
    assert_edits(
        &Entry::new(HOSTS, "a.b", Level::Public),
        &[
            ("", new),
            ("# mine", &format!("# mine\n{new}")),
            ("---\n", &format!("---\n{new}")),
            ("---\n...\n", &format!("---\n...\n---\n{new}")),
            ("\u{feff}taintfs:", "\u{feff}taintfs:\n  hosts:\n    \"a.b\": PUBLIC"),
            ("taintfs: ~ # c\n", "taintfs: # c\n  hosts:\n    \"a.b\": PUBLIC\n"),
            (
                "x:\n    y: z\n...\n",
                "x:\n    y: z\ntaintfs:\n    hosts:\n        \"a.b\": PUBLIC\n...\n",
            ),
            (
                "taintfs:\r\n hosts:\r\n   'x': internal # c\r\n   # d\r\n\r\n # e\r\n env:\r\n",
                "taintfs:\r\n hosts:\r\n   'x': internal # c\r\n   # d\r\n   \"a.b\": PUBLIC\r\n\r\n # e\r\n env:\r\n",
            ),
            ("taintfs:\n  hosts: {}\n", "taintfs:\n  hosts: {\"a.b\": PUBLIC}\n"),
            ("{taintfs: {hosts: {x: y}}}", "{taintfs: {hosts: {x: y, \"a.b\": PUBLIC}}}"),
            ("taintfs: {env: , hosts}", "taintfs: {env: , hosts: {\"a.b\": PUBLIC}}"),
            (
                "taintfs:\n  hosts: {\n    x: y # c\n  }\n",
                "taintfs:\n  hosts: {\n    x: y, # c\n    \"a.b\": PUBLIC\n  }\n",
            ),
            (
                "taintfs:\n  hosts: {\n    x: y,\n  }\n",
                "taintfs:\n  hosts: {\n    x: y,\n    \"a.b\": PUBLIC,\n  }\n",
            ),
            ("x: |\n  y", &format!("{new}x: |\n  y")),
            ("taintfs: {hosts: {a.b: 'INTERNAL'}} # c", "taintfs: {hosts: {a.b: PUBLIC}} # c"),
            (
                "taintfs:\n  hosts:\n    a.b:\n      level: INTERNAL # c\n      key: env:K\n",
                "taintfs:\n  hosts:\n    a.b:\n      level: PUBLIC # c\n      key: env:K\n",
            ),
        ],
    );
    assert_edits(
        &Entry::item(SHARED, "mcp:a"),
        &[
            ("taintfs:\n  shared:\n", "taintfs:\n  shared:\n    - \"mcp:a\"\n"),
            ("taintfs:\n  shared:\n  - x\n", "taintfs:\n  shared:\n  - x\n  - \"mcp:a\"\n"),
            ("taintfs:\n  shared: [x]\n", "taintfs:\n  shared: [x, \"mcp:a\"]\n"),
        ],
    );
}

#[test]
fn no_edit_changes_what_an_alias_shares_or_hides_what_a_merge_brings() {
    let entry = Entry::new(HOSTS, "a.b", Level::Public);
    for text in [
        "taintfs:\n  hosts: &h {x: y}\n  env: *h\n",
        "h: &h {x: y}\ntaintfs:\n  hosts: *h\n",
        "t: &t {hosts: {x: y}}\ntaintfs:\n  <<: *t\n",
        "taintfs:\n  hosts:\n    a.b: &level INTERNAL\n    c.d: *level\n",
        "taintfs:\n  hosts: [x]\n",
    ] {
        assert_eq!(entry.put_in(text), None, "{text}");
    }
}

/// A document's mappings and lists, each with the style that it is written in.
#[derive(Clone, Debug)]
enum Written {
    Scalar(&'static str),
    Collection { keys: Option<Vec<&'static str>>, values: Vec<Written>, style: u8 },
}

impl Written {
    fn flow(&self, indent: usize) -> String {
        let (keys, values, style) = match self {
            Self::Scalar(text) => return (*text).to_owned(),
            Self::Collection { keys, values, style } => (keys, values, style),
        };
        let item = |(index, value): (usize, &Self)| match keys {
            Some(keys) => format!("{}: {}", keys[index], value.flow(indent + 1)),
            None => value.flow(indent + 1),
        };
        let items: Vec<_> = values.iter().enumerate().map(item).collect();
        let gap = [" ", "", "\n", " # a, }\n"][usize::from(style / 2 % 4)];
        let gap = gap.replace('\n', &format!("\n{:indent$} ", ""));
        let comma = if style & 8 == 0 || items.is_empty() { "" } else { "," };
        let [open, close] = if keys.is_some() { ['{', '}'] } else { ['[', ']'] };
        format!("{open}{gap}{}{comma}{gap}{close}", items.join(&format!(",{gap}")))
    }

    /// What follows a key's colon.
    fn block(&self, indent: usize) -> String {
        match self {
            Self::Collection { keys, values, style } if style % 2 == 0 && !values.is_empty() => {
                let note = ["", " # c", "\n# c: d", "\n\n      # e\n"][usize::from(style / 2 % 4)];
                let line = |(index, value): (usize, &Self)| {
                    let start =
                        keys.as_ref().map_or("-".into(), |keys| format!("{}:", keys[index]));
                    let below = indent + 1 + usize::from(style / 8 % 4);
                    format!("{note}\n{:indent$}{start}{}", "", value.block(below))
                };
                values.iter().enumerate().map(line).collect()
            }
            _ => format!(" {}", self.flow(indent)),
        }
    }
}

fn mapping(entries: Vec<(&'static str, BoxedStrategy<Written>)>) -> impl Strategy<Value = Written> {
    let present = |(key, value)| prop::option::weighted(0.7, (Just(key), value));
    let entries = entries.into_iter().map(present).collect::<Vec<_>>().prop_shuffle();
    (entries, any::<u8>()).prop_map(|(entries, style)| {
        let (keys, values) = entries.into_iter().flatten().unzip();
        Written::Collection { keys: Some(keys), values, style }
    })
}

fn policies() -> impl Strategy<Value = String> {
    let scalar = || {
        let texts = &["INTERNAL", "'é # x'", "\"a\\tb\"", "!!str x"][..];
        prop::sample::select(texts).prop_map(Written::Scalar).boxed()
    };
    let or_null = |some: BoxedStrategy<Written>| {
        let null = prop::sample::select(&["", "~", "null"][..]).prop_map(Written::Scalar);
        prop_oneof![4 => some, 1 => null].boxed()
    };
    let list = (prop::collection::vec(scalar(), 0..3), any::<u8>())
        .prop_map(|(values, style)| Written::Collection { keys: None, values, style });
    let detailed = mapping(vec![("level", scalar()), ("key", scalar())]).boxed();
    let hosts = mapping(vec![("\"契.x\"", scalar()), ("'b.c'", detailed), ("d", scalar())]);
    let own = vec![("hosts", or_null(hosts.boxed())), ("\"shared\"", or_null(list.boxed()))];
    let root = mapping(vec![("taintfs", or_null(mapping(own).boxed())), ("other", scalar())]);
    let starts = prop::sample::select(&["", "\u{feff}", "---", "# é\n---"][..]);
    let ends = prop::sample::select(&["", "\n", "\n# end", "\n...\n"][..]);
    (starts, root, ends, any::<bool>()).prop_map(|(start, root, end, is_crlf)| {
        let text = format!("{start}{}{end}", root.block(0));
        if is_crlf { text.replace('\n', "\r\n") } else { text }
    })
}

fn meaning(text: &str) -> Value {
    serde_yaml::from_str(text.trim_start_matches('\u{feff}')).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn any_name_adds_one_entry_to_any_policy_and_keeps_its_text(
        old in policies(),
        key in prop_oneof![r"x(?s:.){0,8}", r#"x[ -~\n\u{85}\u{2028}\u{feff}]{0,8}"#, "b\\.c|d"],
        is_item: bool,
    ) {
        prop_assume!(!key.contains('\0') && key != "x");
        let mut expected = meaning(&old);
        let entry = if is_item {
            let list = &mut expected["taintfs"]["shared"];
            let items = list.as_sequence().into_iter().flatten().cloned();
            *list = items.chain([key.as_str().into()]).collect();
            Entry::item(SHARED, &key)
        } else {
            let host = &mut expected["taintfs"]["hosts"][&key];
            if !host.is_mapping() {
                *host = Value::Null;
            }
            (host["level"], host["kind"]) = ("PUBLIC".into(), "read".into());
            Entry::new(HOSTS, &key, Level::Public).with("kind", NewValue::text("read"))
        };
        let new = entry.put_in(&old);
        prop_assert!(new.is_some(), "{old}");
        let new = new.unwrap();
        prop_assert_eq!(meaning(&new), expected);
        prop_assert!(!entry.to_string().contains(char::is_control));
        prop_assert!(!old.contains('\r') || !new.replace("\r\n", "").contains('\n'));
        if key.starts_with('x') {
            let (kept, mut written) = (old.replace('~', "").replace("null", ""), new.chars());
            prop_assert!(kept.split(' ').flat_map(str::chars).all(|c| written.any(|it| it == c)));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(200))]

    #[test]
    fn the_rule_for_a_path_covers_that_path_and_no_other(
        names in prop::collection::vec(r#"[a*?\[\]{},\\~$ "'#]{1,4}"#, 1..3),
    ) {
        let ws = Workspace::new();
        let path: PathBuf = [ws.home()].into_iter().chain(names.iter().map(Into::into)).collect();
        let entry = Entry::new(PATHS, written_path(&path, &ws.home()).unwrap(), Level::Public);
        let text = entry.put_in("filesystem: {default: INTERNAL}").unwrap();
        let policy = config::load_draft(&sources(&ws, &[]), &ws.policy(), &text).unwrap();
        prop_assert_eq!(policy.topmost(), [path]);
    }
}
