//! An example on each side of each rule for system directories.

use std::path::{Path, PathBuf};

use taintfs::decide::level::Level::Internal;
use taintfs::decide::monitor::{Monitor, system_exceptions, system_places};
use taintfs::decide::policy::{Area, Builder, Guard, Policy};

use super::world::{check, place, shown};

fn machine() -> Builder {
    Policy::builder(Internal, "/h").area("/usr", Area::System)
}

#[test]
fn what_a_rule_or_a_working_directory_names_stays_with_the_main_connection() {
    let exceptions = |builder: Builder, workdir: &str| {
        Vec::from_iter(system_exceptions(&builder.build(), "/usr".as_ref(), workdir.as_ref()))
    };
    assert_eq!(system_places(&machine().build()), [Path::new("/usr")]);
    assert_eq!(
        exceptions(machine().guard("/usr/bin/x", Guard::Frozen), "/h"),
        Vec::<PathBuf>::new()
    );
    assert_eq!(exceptions(machine(), "/usr/src/x"), [Path::new("/usr/src")]);
    assert_eq!(
        exceptions(machine().rule("/usr/local/x", Internal), "/h"),
        [Path::new("/usr/local")]
    );
    assert_eq!(
        exceptions(machine().guard("/usr/var/x", Guard::Hidden), "/h"),
        [Path::new("/usr/var")]
    );
    assert_eq!(exceptions(machine().rule("/usr", Internal), "/h"), [Path::new("/usr")]);
}

#[test]
fn a_system_directory_in_a_compartment_is_not_public() {
    let mut builder = machine().area("/c/acme/bin", Area::System);
    builder.add_compartment_parent(&"/c".into());
    let policy = &builder.build();
    let table = "run PUBLIC:\n+/usr/f => ok\n+/c/acme/bin/f => raise INTERNAL{acme}";
    check(table, |monitor, words| shown(Monitor { policy, ..*monitor }.read(place(words[0]))));
}
