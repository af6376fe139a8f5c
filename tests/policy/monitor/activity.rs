//! The label at which a read is recorded, in the notation of [`super::world`].

use std::path::PathBuf;

use taintfs::decide::level::Level::{Confidential, Internal, Public};
use taintfs::decide::monitor::{Links, Monitor};
use taintfs::decide::policy::{Area, Policy};

use super::world::{check, place};

/// After a file: its other names, `removed` if it has lost its own, and `incomplete` if it may have more.
#[test]
fn only_a_runs_reads_of_public_system_files_go_unrecorded() {
    let builder = Policy::builder(Public, "/h").rule("/w/notes", Internal);
    let builder = builder.rule("/w/secret", Confidential).area("/usr", Area::System);
    let policy = &builder.compartment("/acme").area("/acme/usr", Area::System).build();
    let table = "
        run CONFIDENTIAL:
        +/usr/bin/ls => none
        /usr/bin/ls => PUBLIC
        +/acme/usr/f => PUBLIC{acme}
        +/w/f => PUBLIC
        /w/f /w/notes/g => INTERNAL
        /w/f removed => PUBLIC
        /w/f incomplete => PUBLIC
        /w/f removed incomplete => CONFIDENTIAL
        run INTERNAL:
        /w/notes/f /w/secret/g => INTERNAL
        mount CONFIDENTIAL:
        +/usr/bin/ls => PUBLIC";
    check(table, |monitor, words| {
        let names = words.iter().skip(1).filter(|word| word.starts_with('/'));
        let (place, others) = (place(words[0]), &Vec::from_iter(names.map(PathBuf::from)));
        let last_seen = words.contains(&"removed").then_some(place.path);
        let links = Links { place, last_seen, others, incomplete: words.contains(&"incomplete") };
        let label = Monitor { policy, ..*monitor }.label_of_read(links);
        label.map_or("none".into(), |label| label.to_string())
    });
}
