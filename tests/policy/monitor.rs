//! Properties of the monitor under random policies, and tables of examples. `scripts/mutants.sh` runs these.

mod activity;
mod compartments;
mod copies;
mod credentials;
mod files;
mod gates;
mod git;
mod held;
mod hosts;
mod keys;
mod links;
mod project;
mod providers;
mod start;
mod system;
mod world;

use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use taintfs::decide::label::{Ceiling, Label};
use taintfs::decide::level::Level;
use taintfs::decide::monitor::{
    Flow, Kind, Monitor, Objection, Outlet, Place, Reason, Subject, Verdict,
};
use taintfs::decide::policy::Policy;

fn level() -> impl Strategy<Value = Level> {
    select(Level::ALL.to_vec())
}

/// Few names, so that rules and paths meet often.
fn relative() -> impl Strategy<Value = PathBuf> {
    prop::collection::vec(select(vec!["a", "b", "key"]), 1..4).prop_map(PathBuf::from_iter)
}

fn path() -> impl Strategy<Value = PathBuf> {
    relative().prop_map(|path| Path::new("/w").join(path))
}

fn label() -> impl Strategy<Value = Label> {
    let compartments = prop_oneof![Just(vec![]), subsequence(vec!["a", "b", "key"], 0..=2)];
    (level(), compartments)
        .prop_map(|(level, names)| Label { level, compartments: names.into_iter().collect() })
}

fn policy() -> impl Strategy<Value = Policy> {
    let rules = prop::collection::btree_map(path(), level(), 0..8);
    (level(), rules, level(), prop::collection::vec(path(), 0..3)).prop_map(
        |(default, rules, keys, compartments)| {
            let builder = Policy::builder(default, "/home/u").rule("**/key", keys);
            let builder =
                compartments.into_iter().fold(builder, |builder, path| builder.compartment(path));
            rules
                .into_iter()
                .fold(builder, |builder, (path, level)| builder.rule(path, level))
                .build()
        },
    )
}

fn subject() -> impl Strategy<Value = Subject> {
    let ceiling = prop_oneof![level().prop_map(Ceiling::from), label().prop_map(Ceiling)];
    (label(), ceiling)
        .prop_map(|(taint, ceiling)| Subject { taint, ceiling: Ceiling(ceiling.0.join(taint)) })
}

fn monitor(policy: &Policy, subject: Subject) -> Monitor<'_> {
    Monitor::new(policy, subject)
}

/// The taint after a verdict, or why it was refused.
fn outcome(subject: Subject, verdict: Verdict) -> Result<Label, Reason> {
    match verdict {
        Ok(()) => Ok(subject.taint),
        Err(Objection::Raise(cause)) => Ok(subject.taint.join(cause.label)),
        Err(Objection::Deny(reason, _)) => Err(reason),
        Err(Objection::Unread(_)) => panic!("there is no repository"),
    }
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_read_leaves_the_higher_level_or_is_above_the_ceiling(policy in policy(), subject in subject(), path in path()) {
        let label = policy.classify(&path).label();
        let expected = if subject.ceiling.allows(label) { Ok(label.join(subject.taint)) } else { Err(Reason::AboveCeiling) };
        prop_assert_eq!(outcome(subject, monitor(&policy, subject).read(Place::real(&path))), expected);
    }

    #[test]
    fn a_write_lies_between_taint_and_ceiling_and_a_refusal_names_its_rule(
        policy in policy(), subject in subject(), pre_reset_taint in label(), path in path(),
    ) {
        let class = policy.classify(&path);
        let allowed = subject.taint.join(pre_reset_taint).flows_to(class.label()) && subject.ceiling.allows(class.label());
        match (Monitor { pre_reset_taint, ..monitor(&policy, subject) }).write(Place::real(&path)) {
            Ok(()) => prop_assert!(allowed),
            Err(Objection::Deny(_, cause)) => prop_assert_eq!((allowed, cause.rule), (false, class.rule.to_string())),
            Err(Objection::Raise(_) | Objection::Unread(_)) => prop_assert!(false, "a write raised"),
        }
    }

    #[test]
    fn a_name_is_a_write_to_the_entry_and_its_directory(policy in policy(), subject in subject(), path in path()) {
        let monitor = monitor(&policy, subject);
        let both = path.ancestors().take(2).all(|path| monitor.write(Place::real(path)).is_ok());
        prop_assert_eq!(monitor.create(Place::real(&path), Kind::Other).is_ok(), both);
        prop_assert_eq!(monitor.remove(Place::real(&path)).is_ok(), both);
    }

    #[test]
    fn an_allowed_rename_lowers_no_descendant_and_writes_none_down(
        policy in policy(), subject in subject(), from in path(), to in path(), below in relative(),
    ) {
        let monitor = monitor(&policy, subject);
        let moves = |below: &Path| monitor.rename(Place::real(&from.join(below)), Place::real(&to.join(below)), Kind::Directory);
        // Only the descendant and the directories that lead to it exist.
        let mut existing = monitor.boundaries(&from, &to).into_iter().filter(|boundary| below.starts_with(boundary));
        let top = monitor.rename(Place::real(&from), Place::real(&to), Kind::Directory);
        if top.is_ok() && existing.all(|boundary| moves(&boundary).is_ok()) {
            let (old, new) = (policy.classify(&from.join(&below)).label(), policy.classify(&to.join(&below)).label());
            prop_assert!(subject.taint.flows_to(old) && old.flows_to(new));
        }
    }

    #[test]
    fn a_link_never_joins_two_levels(policy in policy(), subject in subject(), from in path(), to in path()) {
        let verdict = monitor(&policy, subject).link(Place::real(&from), Place::real(&to), Kind::Other, false);
        let across = policy.classify(&from).label() != policy.classify(&to).label();
        prop_assert_eq!(outcome(subject, verdict) == Err(Reason::LinkAcrossLevels), across);
    }

    #[test]
    fn no_symlink_is_made_on_the_way_to_a_rule(policy in policy(), path in path()) {
        let fresh = monitor(&policy, Subject::new(Level::Public, Level::Restricted));
        let on_the_way = policy.path_rules().iter().any(|(ruled, _)| ruled.starts_with(&path))
            || policy.compartment_places().iter().any(|(place, _)| place.starts_with(&path));
        prop_assert_eq!(fresh.create(Place::real(&path), Kind::Symlink).is_err(), on_the_way);
    }

    #[test]
    fn a_gate_is_judged_as_a_file_of_its_level_is(subject in subject(), level in level()) {
        let policy = Policy::builder(level, "/home/u").build();
        let outlet = Outlet { operation: "call", target: "server", level: Some(level), is_shared: false, rule: "" };
        let (file, place) = (monitor(&policy, subject), Place::real(Path::new("/w/a")));
        let gate = |flow| outcome(subject, subject.cross(flow, &outlet));
        prop_assert_eq!(gate(Flow::Receive), outcome(subject, file.read(place)));
        prop_assert_eq!(gate(Flow::Call).ok(), outcome(subject, file.write(place).and_then(|()| file.read(place))).ok());
        prop_assert_eq!(gate(Flow::Send).is_ok(), subject.taint.flows_to(level.into()));
        let shared = Outlet { is_shared: true, ..outlet };
        prop_assert_eq!(subject.cross(Flow::Send, &shared).is_ok(), subject.taint.level <= level);
        prop_assert_eq!(outcome(subject, subject.cross(Flow::Receive, &shared)), gate(Flow::Receive));
    }
}
