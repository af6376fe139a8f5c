//! An example on each side of each rule for what a run starts with, in the notation of [`super::world`].

use std::path::{Path, PathBuf};

use taintfs::decide::level::Level::{Confidential, Internal};
use taintfs::decide::monitor::gate::Variable;
use taintfs::decide::monitor::{Links, Monitor};
use taintfs::decide::policy::{
    Area, HostKind, HostPattern, ListedHost, Origin, Policy, Rule, key_files,
};

use super::world::{check, place, shown};

/// Home lies in a temporary directory.
fn policy() -> Policy {
    let mut builder = Policy::builder(Internal, "/tmp/h")
        .rule("/w/secret", Confidential)
        .rule("/tmp/named", Internal)
        .area("/tmp/cache", Area::Private);
    builder.add_compartment_parent(&"/tmp/clients".into());
    let environment = builder.environment();
    environment
        .variables
        .insert("LISTED".into(), Rule::new("LISTED", Confidential, Origin::Unstated));
    environment.key_files.push(("/tmp/h/.agent.json".into(), &key_files::ALL[0]));
    environment.start_up_paths.insert("/tmp/h/.bashrc".into());
    let (gates, pattern) = (builder.gates(), |host| HostPattern::new(host, None, String::new()));
    for host in ["api.anthropic.com", "gateway.example"] {
        gates.hosts.push(ListedHost::new(pattern(host), Confidential));
    }
    gates
        .hosts
        .push(ListedHost::new(HostPattern::new("*", Some(8080), String::new()), Confidential));
    gates.domains.push((pattern("web.example"), Confidential));
    builder.build()
}

/// After a variable's name: `secret` if it looks so, `requested` for `--env`, and `HOST:PORT` for its endpoint.
fn variable(words: &[&str]) -> Variable {
    let endpoint = words.iter().find_map(|word| word.split_once(':'));
    Variable {
        name: words[0].into(),
        looks_secret: words.contains(&"secret"),
        is_requested: words.contains(&"requested"),
        endpoint: endpoint.map(|(host, port)| (host.into(), port.parse().unwrap())),
    }
}

/// After a file's name: its other names, `removed` if it has lost its own, and `incomplete` if it may have more.
fn ask(monitor: &Monitor, words: &[&str]) -> String {
    let policy = &policy();
    let monitor = Monitor { policy, ..*monitor };
    let others =
        Vec::from_iter(words[2..].iter().filter(|word| word.starts_with('/')).map(PathBuf::from));
    let links = || Links {
        place: place(words[1]),
        last_seen: words.contains(&"removed").then_some(Path::new(words[1])),
        others: &others,
        incomplete: words.contains(&"incomplete"),
    };
    match words[0] {
        "withholds" => monitor.withholds(&variable(&words[1..])).to_string(),
        "replaces" => monitor.replaces(&variable(&words[1..])).to_string(),
        "get" => shown(monitor.read_variable(&variable(&words[1..]))),
        "off-path" => monitor.withholds_from_path(words[1].as_ref(), words[2].as_ref()).to_string(),
        "masks" => monitor.masks(links()).to_string(),
        "masks-keys" => monitor.masks_keys_of(links()).is_some().to_string(),
        "input" => shown(monitor.read_stream(links())),
        "output" => shown(monitor.write_stream(links())),
        _ => panic!("{words:?}"),
    }
}

#[test]
fn variables_and_start_up_files() {
    let table = "
        run PUBLIC:
        withholds EDITOR => false
        withholds TOKEN secret => true
        withholds TOKEN secret requested => false
        withholds LISTED secret => false
        withholds ANTHROPIC_API_KEY secret => true
        replaces ANTHROPIC_API_KEY secret => true
        replaces ANTHROPIC_API_KEY secret requested => false
        replaces ANTHROPIC_API_KEY secret gateway.example:443 => false
        replaces OPENAI_API_KEY secret => false
        withholds OPENAI_API_KEY secret => true
        withholds OPENAI_API_KEY secret gateway.example:443 => false
        withholds OPENAI_API_KEY secret web.example:443 => true
        withholds OPENAI_API_KEY secret any.example:8080 => true
        get EDITOR => ok
        get LISTED => raise CONFIDENTIAL
        off-path /w/secret/bin /w => true
        off-path /w/secret/bin /w/secret => false
        masks /tmp/h/.bashrc => true
        masks /w/f /tmp/h/.bashrc => true
        masks /w/f => false
        masks-keys /tmp/h/.agent.json => true
        masks-keys ^/tmp/h/.agent.json => false
        run PUBLIC ceiling=INTERNAL:
        withholds LISTED => true
        get LISTED requested => AboveCeiling
        mount PUBLIC:
        masks-keys /tmp/h/.agent.json => false
        masks /tmp/h/.bashrc => false";
    check(table, ask);
}

#[test]
fn streams_that_are_files() {
    let table = "
        run PUBLIC:
        input /tmp/f => ok
        input /tmp/f incomplete => ok
        input /tmp/f removed => ok
        input /tmp/f removed incomplete => raise INTERNAL
        input /tmp/f /w/f => raise INTERNAL
        input /tmp/h/f => raise INTERNAL
        input /tmp/named/f => raise INTERNAL
        input /tmp/cache/f => raise INTERNAL
        input /tmp/clients/acme/f => raise INTERNAL{acme}
        output /tmp/h/.profile => ok
        run CONFIDENTIAL:
        output /tmp/f => ok
        output /w/f => WriteDown
        output /w/secret/f => ok
        output /w/secret/f incomplete => UnknownNames";
    check(table, ask);
}

#[test]
fn a_temporary_directory_below_home_is_still_the_owners() {
    let policy = &Policy::builder(Internal, "/").build();
    let table = "run PUBLIC:\ninput /tmp/f => ok";
    check(table, |monitor, words| {
        let links =
            Links { place: place(words[1]), last_seen: None, others: &[], incomplete: false };
        shown(Monitor { policy, ..*monitor }.read_stream(links))
    });
}

#[test]
fn a_provider_that_is_a_tunnel_needs_its_real_key() {
    let mut builder = Policy::builder(Internal, "/h");
    let host = ListedHost::new(HostPattern::new("api.openai.com", None, String::new()), Internal);
    builder.gates().hosts.push(ListedHost { kind: HostKind::Any, ..host });
    let policy = &builder.build();
    check("run PUBLIC:\nOPENAI_API_KEY secret => false", |monitor, words| {
        Monitor { policy, ..*monitor }.withholds(&variable(words)).to_string()
    });
}
