//! Seeded random policies, against the plainest reading of the rules and against the kernel.

use fastrand::Rng;
use taintfs::decide::policy::{Guard, wildcard_match};

use crate::common::size;
use crate::*;

fn word(rng: &mut Rng, letters: &[char]) -> String {
    (0..rng.usize(1..=3)).map(|_| *rng.choice(letters).unwrap()).collect()
}

fn path(rng: &mut Rng) -> PathBuf {
    let names = ["a", "b", "ab", "ba", "aab", "é"];
    ["/"].into_iter().chain((0..rng.usize(0..5)).map(|_| rng.choice(names).unwrap())).collect()
}

fn matches(pattern: &[u8], text: &[u8]) -> bool {
    match pattern {
        [] => text.is_empty(),
        [b'*', rest @ ..] => (0..=text.len()).any(|at| matches(rest, &text[at..])),
        [first, rest @ ..] => text.first() == Some(first) && matches(rest, &text[1..]),
    }
}

#[test]
fn wildcards_match_as_backtracking_does() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..20_000 {
        let pattern = word(&mut rng, &['a', 'b', '*']) + &word(&mut rng, &['a', 'b', '*']);
        let text = word(&mut rng, &['a', 'b']) + &word(&mut rng, &['a', 'b']);
        let (pattern, text) = (pattern.as_bytes(), &text.as_bytes()[rng.usize(0..3)..]);
        assert_eq!(wildcard_match(pattern, text), matches(pattern, text), "{pattern:?} {text:?}");
    }
}

#[test]
fn the_tree_agrees_with_a_scan_of_every_rule() {
    for seed in 0..size("POLICIES", 300) as u64 {
        let rng = &mut Rng::with_seed(seed);
        let level = |rng: &mut Rng| rng.choice(Level::ALL).unwrap();
        let default = level(rng);
        let rules: std::collections::BTreeMap<_, _> =
            (0..rng.usize(0..12)).map(|_| (path(rng), level(rng))).collect();
        let names: std::collections::BTreeMap<_, _> =
            (0..rng.usize(0..4)).map(|_| (word(rng, &['a', 'b', '*']), level(rng))).collect();
        let (frozen, hidden) = (path(rng).join("a"), path(rng).join("b"));

        let mut keys: Vec<_> = rules.iter().map(|(path, level)| (path.clone(), *level)).collect();
        keys.extend(names.iter().map(|(name, level)| (format!("**/{name}").into(), *level)));
        rng.shuffle(&mut keys);
        let builder = Policy::builder(default, "/")
            .guard(&frozen, Guard::Frozen)
            .guard(&hidden, Guard::Hidden);
        let policy =
            keys.iter().fold(builder, |builder, (key, level)| builder.rule(key, *level)).build();

        let tops = rules
            .keys()
            .filter(|rule| !rule.ancestors().skip(1).any(|dir| rules.contains_key(dir)));
        assert_eq!(policy.topmost(), tops.cloned().collect::<Vec<_>>(), "seed {seed}");
        for _ in 0..100 {
            let (path, other) = (path(rng), path(rng));
            let covering = rules.iter().filter(|(rule, _)| path.starts_with(rule));
            let base = covering
                .max_by_key(|(rule, _)| rule.iter().count())
                .map_or(default, |(_, level)| *level);
            let is_named = |name: &str| {
                let entries = path.ancestors().filter(|entry| !rules.contains_key(*entry));
                let mut parts = entries.filter_map(Path::file_name);
                parts.any(|part| matches(name.as_bytes(), part.as_encoded_bytes()))
            };
            let level = names
                .iter()
                .filter(|(name, _)| is_named(name))
                .fold(base, |high, (_, level)| high.max(*level));
            let named = rules.keys().any(|rule| rule.starts_with(&path));
            let leads_to_guard = frozen.starts_with(&path) || hidden.starts_with(&path);
            let guard = match () {
                () if path.starts_with(&hidden) => Guard::Hidden,
                () if path.starts_with(&frozen) => Guard::Frozen,
                () if leads_to_guard => Guard::Pinned,
                () => Guard::None,
            };
            let class = policy.classify(&path);
            assert_eq!(
                (class.level, class.rule.level, class.named, class.guard, class.on_rule_path),
                (level, level, named, guard, named || leads_to_guard),
                "seed {seed}, {path:?}"
            );
            let rest = other.strip_prefix("/").unwrap();
            let is_below = rest != Path::new("") && policy.classify(&path.join(rest)).on_rule_path;
            assert_eq!(
                policy.rule_paths_below(&path).iter().any(|found| found == rest),
                is_below,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn paths_resolve_where_the_kernel_takes_them() {
    let ws = Workspace::new();
    let wander = |rng: &mut Rng| -> PathBuf {
        (0..rng.usize(1..4)).map(|_| rng.choice(["a", "b", "l", "m", "..", "."]).unwrap()).collect()
    };
    let mut compared = 0;
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        let top = ws.path(seed.to_string());
        for dir in ["a/a", "a/b", "b", "a", "."] {
            fs::create_dir_all(top.join(dir)).unwrap();
            symlink(wander(rng), top.join(dir).join("l")).unwrap();
            symlink(top.join(wander(rng)), top.join(dir).join("m")).unwrap();
        }
        for _ in 0..40 {
            let path = top.join(wander(rng));
            if let Ok(real) = path.canonicalize() {
                assert_eq!(
                    config::real_path(&path, |_| true).unwrap(),
                    real,
                    "seed {seed}, {path:?}"
                );
                compared += 1;
            }
        }
    }
    assert!(compared > 300, "only {compared} paths existed");
}
