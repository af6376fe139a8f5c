//! Examples for the rules in which compartments make a difference.

use taintfs::decide::label::{Ceiling, Label};
use taintfs::decide::level::Level::{Confidential, Public, Restricted};
use taintfs::decide::monitor::gate::channel;
use taintfs::decide::monitor::{Monitor, Objection, Subject};
use taintfs::decide::policy::{Channel, Policy, Purpose};

use super::world::{place, shown};

fn policy() -> Policy {
    let mut builder = Policy::builder(Confidential, "/h").compartment("/c/*");
    builder.set_purpose(&"/c/acme/tools".into(), Purpose::Public);
    builder.build()
}

fn acme(policy: &Policy) -> Label {
    policy.classify("/c/acme/f".as_ref()).label()
}

#[test]
fn a_write_at_the_same_level_may_not_leave_its_compartment() {
    let policy = policy();
    let monitor =
        Monitor::new(&policy, Subject { taint: acme(&policy), ceiling: Ceiling(Label::TOP) });
    assert_eq!(shown(monitor.write(place("/c/globex/f"))), "LeavesCompartment");
    // Installed programs in a compartment are not shown to other projects, so they need not be read-only.
    assert_eq!(shown(monitor.write(place("/c/acme/tools/f"))), "ok");
}

#[test]
fn an_unknown_name_may_be_in_any_compartment() {
    let policy = policy();
    let verdict =
        Monitor::new(&policy, Subject::new(Public, Restricted)).read_unknown_name(place("/f"));
    assert!(matches!(verdict, Err(Objection::Raise(cause)) if cause.label == Label::TOP));
}

#[test]
fn only_a_shared_channel_takes_a_compartments_data() {
    let (with, without) = (policy(), Policy::builder(Confidential, "/h").build());
    let takes = |policy, is_shared| {
        let (recipients, deliver, rule) = Default::default();
        let channel = Channel { level: Confidential, recipients, deliver, is_shared, rule };
        channel::ceiling(policy, &channel).allows(acme(&with))
    };
    assert_eq!(
        [takes(&with, true), takes(&with, false), takes(&without, false)],
        [true, false, true]
    );
}
